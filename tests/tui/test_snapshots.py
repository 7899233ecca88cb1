"""Compares the text of each main screen, at two terminal sizes, with a saved snapshot.

After an intended change, run with `UPDATE_SNAPSHOTS=1` and review the diff.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from recommendare import Recommendare
from tests.support.app import run_app

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
# Slope One on the classroom data, and the Romeo and Juliet graph, give the same numbers on every machine.
KEYS_BY_SCREEN = {
    "picks": ["P"],
    "rate": ["R"],
    "people": ["O"],
    "friends": ["F"],
    "evaluate": ["E"],
    "compare": ["C", "G", *"romeo", "enter"],
    "data": ["D"],
    "help": ["P", "question_mark"],
    "filters": ["f"],
    "register": ["n"],
}


@pytest.fixture(scope="module")
def template_home(tmp_path_factory):
    """A home directory with the classroom library loaded and fitted, which each test copies."""
    directory = tmp_path_factory.mktemp("template_home")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("RECOMMENDARE_MONGODB_URI", raising=False)
        with Recommendare(home=directory) as core:
            core.load("classroom")
    return directory


def normalize_screen(text):
    """Remove trailing spaces, and the store's path, whose length differs between runs."""
    text = re.sub(r"╰─* SQLite · .*", "╰─ SQLite · (its path)", text)
    return re.sub(r" +$", "", text, flags=re.MULTILINE) + "\n"


@pytest.mark.parametrize(("width", "height"), [(80, 24), (160, 40)])
@pytest.mark.parametrize("screen", KEYS_BY_SCREEN)
async def test_screen_matches_snapshot(template_home, home, screen, width, height):
    shutil.copytree(template_home, home)
    async with run_app((width, height), user="Ana") as app:
        app.workspace.update_options(algorithm="slope-one")
        await app.press(*KEYS_BY_SCREEN[screen])
        await app.wait_for_state(lambda: "prepar" not in app.screen_text.lower())
        actual = normalize_screen(app.screen_text)
    snapshot = SNAPSHOT_DIRECTORY / f"{screen}-{width}x{height}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(actual, encoding="utf-8")
    assert actual == snapshot.read_text(encoding="utf-8")
