"""Paths as terminals paste them on drag and drop."""

import sys
from pathlib import Path

import pytest
from textual import events

from recommendare_tui.paths import unquote_path
from tests.support.app import run_app

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="backslashes are separators on Windows")


@needs_posix
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"my\ films/Sam\'s\ \(1\)\ \&\ é.csv ", "my films/Sam's (1) & é.csv"),
        (r"'my films/Sam'\''s (1) & é.csv' ", "my films/Sam's (1) & é.csv"),
        ('"my films/Sam\'s (1) & é.csv"', "my films/Sam's (1) & é.csv"),
        ("my films/Sam's (1) & é.csv", "my films/Sam's (1) & é.csv"),
        (r"my\ films/new\ file.csv", "my films/new file.csv"),
        (r"my\ fi", "my fi"),
        ("my\\", "my"),
        ("'my fi", "my fi"),
        (r"a\ b.csv", r"a\ b.csv"),
        (r"a\\\ b.csv", r"a\ b.csv"),
        (r"a\ b", r"a\ b"),
        (r"my\ films/new\name.csv", r"my films/new\name.csv"),
        (r"~/my\ films/", "~/my films/"),
        (r"C:\Users\Sam\(1).csv", r"C:\Users\Sam\(1).csv"),
    ],
)
def test_unquote_path(text, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("my films").mkdir()
    for name in ("my films/Sam's (1) & é.csv", r"a\ b.csv", "a b.csv"):
        Path(name).touch()
    assert unquote_path(text) == expected


@needs_posix
def test_unquote_path_unescapes_name_of_new_file(tmp_path):
    assert unquote_path(rf"{tmp_path}/new\ file.csv") == f"{tmp_path}/new file.csv"


@pytest.mark.parametrize("path", [r"C:\My Films\(old)\.a.csv", r"\\server\share\_a.csv"])
def test_unquote_path_keeps_windows_backslashes(path):
    assert unquote_path(path, separator="\\") == unquote_path(f'"{path}" ', separator="\\") == path


@needs_posix
async def test_pasted_paths_work_for_load_and_backup(tmp_path):
    (directory := tmp_path / "my films").mkdir()
    (directory / "a (1).csv").write_text("user,item,rating\n1,1,4\n1,2,2\n2,1,5\n")
    async with run_app() as app:
        app.send_keys("o")
        app.app.post_message(events.Paste(rf"{tmp_path}/my\ films/a\ \(1\).csv "))
        await app.press("enter")
        assert app.workspace.library.ratings == 3
        app.send_keys("D", "B")
        app.app.post_message(events.Paste(rf"{tmp_path}/my\ films/all\ data.zip"))
        await app.press("enter")
    assert (directory / "all data.zip").is_file()
