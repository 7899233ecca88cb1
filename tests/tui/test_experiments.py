from dataclasses import replace
from functools import partialmethod

import pytest

from recommendare import Recommendare
from tests.evaluation.cases import load_all_rows
from tests.support.app import run_app
from tests.support.experiments import install_stub_algorithms, write_rating_file


async def run_experiment(app):
    await app.press("enter")
    await app.wait_for_state(lambda: not app.app.screen.page.is_job_running)


async def select_algorithms(app, *names):
    """Select exactly `names` in the algorithm dialog."""
    # The first "a" opens the dialog, the second selects all, and the third selects none.
    keys = ["a", "a", "a"]
    for algorithm in app.workspace.options.algorithms:
        keys += ["space", "down"] if algorithm.name in names else ["down"]
    await app.press_without_delay(*keys, "enter")


async def test_compare_friend_algorithms_without_a_library():
    async with run_app() as app:
        await app.press("C")
        assert "5 same, 6 different" in app.screen_text
        await app.press("full_stop")
        assert "Friends for Montague" in app.screen_text
        await app.press("u")
        await app.type_text("Merc")
        await app.press("enter", "right")
        assert "Rank 1 by influence" in app.screen_text and "1/4 Escalus + 1/3 Paris" in app.screen_text


async def test_evaluate_friend_algorithms_without_a_library(tmp_path):
    async with run_app() as app:
        await app.press("E")
        await run_experiment(app)
        assert "too close to call" in app.screen_text
        await app.press("right")
        assert "▾Mean rank" in app.screen_text
        assert app.screen_text.index("2.36") < app.screen_text.index("2.79")
        await app.press("S")
        assert app.screen_text.index("2.36") > app.screen_text.index("2.79")
        await app.press("V")
        assert "Where hidden friends came" in app.screen_text
        await app.press("X", "enter")
        assert "influence" in next(tmp_path.glob("r*.csv")).read_text()
        await app.press("question_mark")
        assert "Mean reciprocal rank" in app.screen_text and "nDCG" not in app.screen_text


async def test_saved_sweep_can_be_opened_plotted_and_repeated(classroom):
    classroom.evaluate(["cosine"], sweep="neighbours=1,3", folds=2)
    async with run_app(size=(120, 40)) as app:
        await app.press("E", "h")
        await app.type_text("time")
        await app.press("enter")
        assert "no real times" in app.screen_text
        await app.press("enter", "H", "enter")
        assert "nDCG by neighbours" in app.screen_text
        await run_experiment(app)
        assert "the same figures" in app.screen_text


@pytest.mark.parametrize("theme", ["ansi-light", "ansi-dark", "textual-light"])
async def test_sweep_plot_renders_in_each_theme(classroom, theme):
    classroom.evaluate(["cosine", "hybrid"], sweep="neighbours=1,3", folds=2)
    async with run_app() as app:
        app.app.theme = theme
        await app.press("E", "H", "enter")
        assert "nDCG by neighbours" in app.screen_text
        assert app.screen_text.count("◆") > 1


async def test_run_does_not_block_other_pages_and_escape_saves_finished_results(
    classroom, monkeypatch, tmp_path
):
    # Use worker processes, as a large data set would.
    monkeypatch.setattr(Recommendare, "evaluate", partialmethod(Recommendare.evaluate, workers=2))
    with install_stub_algorithms(monkeypatch, tmp_path / "site"):
        async with run_app(size=(100, 40)) as app:
            await app.press("E", "a")
            assert "Takes a minute" in app.screen_text
            await app.press("escape")
            page = app.app.screen.page
            page.plan = replace(page.plan, algorithms=("baseline", "broken", "slow"))
            await app.press("enter")
            await app.wait_for_state(lambda: page.run and len(page.run.results) == 2)
            assert "[/] oops" in app.screen_text
            await app.press("O")
            assert "Nearest neighbours" in app.screen_text
            await app.press("E", "escape")
            await app.wait_for_state(lambda: not page.is_job_running)
            assert "Stopped, and kept" in app.screen_text
    with Recommendare() as core:
        assert core.find_run("last").unfinished == ("slow",)


async def test_compare_uses_edited_algorithm_settings(classroom):
    names = [algorithm.name for algorithm in classroom.algorithms()]
    async with run_app(size=(120, 30)) as app:
        await app.press("C", "a")
        await app.press_without_delay(*["down"] * names.index("cosine"))
        await app.press("e")
        await app.type_text("1")
        await app.press("enter", "enter")
        await app.wait_for_state(lambda: "cosine:neighbours=1" in app.screen_text)
        assert "Everyone:" in app.screen_text


async def test_warm_and_cold_users_are_both_visible_at_80_columns(tmp_path):
    with Recommendare() as core:
        load_all_rows(core, tmp_path)
        core.evaluate(["popular", "baseline"], "time", count=2)
    async with run_app() as app:
        await app.press("E", "H", "enter")
        text = " ".join(app.screen_text.split())
        assert "Warm nDCG Warm RMSE Cold nDCG Cold RMSE" in text
        assert "popular 0.6309 · 1.0000 ·" in text
        await app.press("right", "right")
        assert "Cold nDCG: higher is better" in app.screen_text


async def test_grid_sweep_has_a_plot_per_setting(classroom):
    classroom.evaluate(["serendipity"], sweep=["neighbours=1,3", "seed=0,1"], folds=2)
    async with run_app(size=(120, 40)) as app:
        await app.press("E", "H", "enter")
        assert "nDCG by neighbours" in app.screen_text
        await app.press("V")
        assert "nDCG by seed" in app.screen_text
        await select_algorithms(app, "cosine")
        await app.wait_for_state(lambda: "sweep neighbours=1,3 ─" in app.screen_text)


async def test_reason_for_missing_list_metrics_is_first_in_the_verdict(classroom):
    classroom.evaluate(["baseline", "slope-one", "cosine", "hybrid"], folds=2, count=0)
    async with run_app() as app:
        await app.press("E", "H", "enter")
        assert "│ No list metrics: count" in app.screen_text.split("Verdict")[1].splitlines()[1]


async def test_files_protocol_prompts_for_both_files(classroom, tmp_path):
    for name in ("train.csv", "test.csv"):
        write_rating_file(tmp_path / name, [(1, 1, 4), (2, 1, 3)])
    async with run_app() as app:
        await app.press("E", "h")
        for text in ("files", "train.csv", "test.csv"):
            await app.type_text(text)
            await app.press("enter")
        assert "files · train.csv · test.csv" in app.screen_text


async def test_run_picker_deletes_a_run_after_confirmation(classroom):
    classroom.evaluate(["baseline"], folds=2)
    async with run_app() as app:
        await app.press("E", "H", "delete", "n")
        assert len(classroom.runs()) == 1
        await app.press("delete", "y")
        assert not classroom.runs() and "Nothing matches." in app.screen_text
