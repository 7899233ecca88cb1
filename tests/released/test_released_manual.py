"""A program that follows the manual of release 0.1.0 keeps working.

`examples/` holds that manual's code blocks verbatim, and `names.json` the names that it shows. Neither may
change. `tests/durability/test_formats.py` opens the stores and backups that the release wrote.
"""

import doctest
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import recommendare
from recommendare import Recommendare

EXAMPLES = Path(__file__).with_name("examples")
NAMES = json.loads(Path(__file__).with_name("names.json").read_text(encoding="utf-8"))
FORMAT_1_BACKUP = Path(__file__).parents[1] / "durability/formats/1/backup.zip"
PROGRAM = Path(sys.executable).with_name("recommendare")
# The output that CHANGELOG.md lists as changed: Slope One's first reason agrees with the prediction.
CHANGED_OUTPUT = (
    "you gave The Matrix 5, and others rate this +0.5 against it",
    "you gave The Matrix and 1 more a weighted mean of 4.00, and others rate this +0.67 against them",
)


def read_example(name):
    return (EXAMPLES / f"{name}.txt").read_text(encoding="utf-8")


def run_program(arguments, plugin_directory, expected_status=0):
    search_path = os.pathsep.join(filter(None, [str(plugin_directory), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path}
    result = subprocess.run(
        [PROGRAM, *shlex.split(arguments)], env=environment, capture_output=True, text=True
    )
    assert result.returncode == expected_status, result.stderr
    return result.stdout


def install_plugin(directory, module, group, entry_point, source=None):
    metadata = directory / f"{module}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{entry_point}\n")
    (directory / f"{module}.py").write_text(source or read_example(module), encoding="utf-8")
    return directory


@pytest.mark.parametrize("page", ["python", "friends", "evaluation", "your-data"])
def test_commands_and_doctests_give_the_documented_output(page, run):
    text = read_example(page).replace(*CHANGED_OUTPUT)
    for arguments in re.findall(r"(?m)^\$ recommendare (.*)", text):
        result = run(arguments)
        assert result.status == 0, result.err
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = runner.run(doctest.DocTestParser().get_doctest(text, {}, page, None, 0))
    assert results.attempted >= 3
    assert results.failed == 0


def test_import_example_runs():
    rows = "Title,Year,Rating\nToy Story,1995,5\nJaws,1975,3\nTitanic,1997,2\nUnknown Title,2001,4\n"
    Path("ratings.csv").write_text(rows)
    # The example's archive and movie id stand for the reader's own.
    example = (
        read_example("importing").replace("letterboxd.zip", "ratings.csv").replace("{3: 1343}", "{3: 3}")
    )
    with Recommendare() as r:
        r.load("demo", prepare=False)
        r.register_user({"name": "Kim"})
        r.load("classroom")
        user_id = r.register_user({"name": "Sam"})
        exec(example, {"r": r, "me": user_id})
        assert sorted(r.ratings(user_id).values()) == [2, 3, 4, 5]
        assert [r.find_user(name).name for name in ("Ann", "Kim")] == ["Ann", "Kim"]
    assert "Toy Story" in Path("me.json").read_text()
    assert Path("picks.csv").stat().st_size > 0


def test_movie_algorithm_plugin_runs_on_a_format_1_library(tmp_path):
    entry_point = "genre-taste = genre_taste:GenreTaste"
    plugins = install_plugin(tmp_path / "site", "genre_taste", "recommendare.algorithms", entry_point)
    with Recommendare() as r:
        r.restore(FORMAT_1_BACKUP)
    picks = json.loads(run_program("recommend Sam -a genre-taste -n 3 --json", plugins))
    assert [1 <= pick["predicted_rating"] <= 5 and not pick["fallback"] for pick in picks] == [True] * 3
    report = run_program("evaluate -a genre-taste,baseline --sweep damping=1,5,25 --json", plugins)
    assert [result["algorithm"] for result in json.loads(report)["results"]].count("genre-taste") == 3


@pytest.mark.parametrize("member", ["predict_pairs", "score_people", "ceilings"])
def test_optional_plugin_member_is_called(member, tmp_path):
    source = (
        read_example("genre_taste")
        + f"\n    def {member}(self, *arguments):\n        raise KeyError('{member}')\n"
    )
    entry_point = "genre-taste = genre_taste:GenreTaste"
    plugins = install_plugin(tmp_path / "site", "genre_taste", "recommendare.algorithms", entry_point, source)
    with Recommendare() as r:
        r.load("classroom", prepare=False)
    assert member in run_program("evaluate -a genre-taste --workers 1 --json", plugins, expected_status=1)


def test_friend_algorithm_plugin_runs(tmp_path):
    entry_point = "close-knit = close_knit:close_knit"
    plugins = install_plugin(tmp_path / "site", "close_knit", "recommendare.friend_algorithms", entry_point)
    report = run_program("evaluate --graph romeo-and-juliet -a influence,close-knit --json", plugins)
    assert [result["algorithm"] for result in json.loads(report)["results"]] == ["influence", "close-knit"]


def test_screen_example_imports_resolve():
    namespace = {}
    exec(read_example("changes_page"), namespace)
    assert issubclass(namespace["ChangesPage"], namespace["Page"])


def test_documented_members_and_keywords_exist():
    for qualified_name, keywords in NAMES["members"].items():
        class_name, member_name = qualified_name.split(".")
        member = getattr(getattr(recommendare, class_name), member_name)
        if keywords:
            assert set(keywords) <= inspect.signature(member).parameters.keys(), qualified_name


def test_documented_commands_and_flags_exist(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for command, flags in NAMES["commands"].items():
        result = run(f"{command} --help")
        assert result.status == 0, command
        assert set(flags) <= set(re.findall(r"--[a-z-]+", result.out)), command


def test_documented_algorithms_and_settings_exist(run):
    algorithms = {algorithm["name"]: algorithm for algorithm in json.loads(run("algorithms --json").out)}
    for name, settings in NAMES["algorithms"].items():
        assert set(settings) <= algorithms[name]["settings"].keys(), name
