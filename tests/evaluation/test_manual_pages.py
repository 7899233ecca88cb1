"""Runs the examples in friends.md, evaluation.md and extending.md."""

import doctest
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import networkx as nx
import pytest

from recommendare import FriendRecommender, RecommendareError
from recommendare.graph.registry import ENTRY_POINT_GROUP
from tests.support.experiments import get_reproducible_results, install_plugin


def read_code_blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def install_example(index, module, monkeypatch, directory):
    source, project = (read_code_blocks("extending.md", language)[index] for language in ("python", "toml"))
    ((group, entry_points),) = tomllib.loads(project)["project"]["entry-points"].items()
    assert len(source.splitlines()) <= 25
    return install_plugin(monkeypatch, directory, module, source, entry_points, group)


@pytest.mark.parametrize("page", ["friends.md", "evaluation.md"])
def test_commands_and_doctests_run_as_shown(page, run):
    (commands,), (session,) = read_code_blocks(page, "console"), read_code_blocks(page, "python")
    for command in commands.splitlines():
        completed = run(command.removeprefix("$ recommendare "))
        assert completed.status == 0, completed.err
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(doctest.DocTestParser().get_doctest(session, {}, page, None, 0))
    assert result.attempted > 5 and not result.failed


def test_movie_plugin_example_works(small_library, monkeypatch, tmp_path):
    with install_example(0, "genre_taste", monkeypatch, tmp_path / "site"):
        assert "genre-taste" in [algorithm.name for algorithm in small_library.algorithms()]
        assert len(small_library.compare(1, ["genre-taste", "baseline"], 5).lists["genre-taste"]) == 5
        movie = small_library.add_movie({"title": "Added after the fit", "genres": ["Drama"]})
        assert 1 <= small_library.predict(1, [movie], "genre-taste")[0] <= 5
        run = small_library.evaluate(["genre-taste"], sweep="damping=0.5,25", folds=2, workers=2)
    (_, noisy), (_, damped) = run.curves("rmse")["genre-taste"]
    assert damped < noisy


def test_friend_plugin_example_works(small_library, monkeypatch, tmp_path):
    with install_example(1, "close_knit", monkeypatch, tmp_path / "site"):
        assert small_library.friend_algorithms()[-1].summary == "A mutual friend with n friends counts 1/√n"
        best = small_library.suggest_friends("Mercutio", algorithm="close-knit").suggestions[0]
        assert (best.person.id, best.score) == ("Capulet", pytest.approx(4**-0.5 + 3**-0.5))
        assert "close-knit" in small_library.compare("Juliet", "all", graph="romeo-and-juliet").lists
        run = small_library.evaluate("all", "removal")
    assert run["close-knit"].metrics["discards"] == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [("-c.their_degrees", "0 or more"), ("1", "each candidate"), ("c.x", "AttributeError")],
)
def test_faulty_friend_plugin_is_named_in_error(body, message, monkeypatch, tmp_path):
    module, source = tmp_path.name, f"def score(c):\n    'A faulty scorer'\n    return {body}\n"
    with (
        install_plugin(
            monkeypatch, tmp_path / "site", module, source, {"faulty": f"{module}:score"}, ENTRY_POINT_GROUP
        ),
        pytest.raises(RecommendareError, match=f"faulty .*{message}"),
    ):
        FriendRecommender(nx.path_graph(4), "faulty").suggest(0)


def test_script_needs_no_main_guard(small_library, tmp_path):
    (tmp_path / "script.py").write_text(
        "from recommendare import Recommendare\n"
        "print('started')\n"
        "Recommendare().evaluate(['baseline'], folds=2, workers=2)\n"
    )
    completed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert (completed.stdout, completed.stderr) == ("started\n", "")
    assert get_reproducible_results(small_library.find_run("last")) == get_reproducible_results(
        small_library.evaluate(["baseline"], folds=2, workers=1)
    )
