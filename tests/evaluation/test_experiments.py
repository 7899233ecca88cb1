"""Workers, cancellation, failures, sweeps, plan validation and saved runs."""

import csv
import json
import time

import pytest

from recommendare import Recommendare
from recommendare.errors import CancelledError, InputError, LimitError, NotFoundError
from tests.support.experiments import get_reproducible_results


def test_results_are_independent_of_workers_and_failing_models(small_library, stub_algorithms):
    names = ["serendipity", "broken", "factors"]
    serial = small_library.evaluate(names, folds=2, seed=4, workers=1)
    parallel = small_library.evaluate([*names, "crashing"], folds=2, seed=4, workers=2)
    assert get_reproducible_results(parallel)[:3] == get_reproducible_results(serial)
    assert parallel.verdicts == serial.verdicts
    assert "KeyError" in serial["broken"].error
    assert "worker process exited" in parallel["crashing"].error


@pytest.mark.parametrize("workers", [1, 2])
def test_cancellation_keeps_finished_results(small_library, stub_algorithms, workers):
    def watch(run, unfinished):
        if run.results and unfinished[0].fraction_done > 0:
            raise CancelledError

    start = time.monotonic()
    run = small_library.evaluate(["baseline", "slow"], folds=2, workers=workers, watch=watch)
    assert time.monotonic() - start < 30, "the slow trials were waited for"
    assert ([result.label for result in run.results], run.unfinished) == (["baseline"], ("slow",))
    assert small_library.runs() == [run]


def test_sweep_equals_separate_runs(small_library):
    run = small_library.evaluate(["cosine", "baseline"], sweep="neighbours=1, 20", count=0)
    single = small_library.evaluate(["cosine"], settings={"neighbours": 20}, count=0)
    (curve,) = run.curves("rmse").values()
    assert [result.label for result in run.results] == [
        "cosine:neighbours=1",
        "cosine:neighbours=20",
        "baseline",
    ]
    assert curve[1] == (20, single.results[0].metrics["rmse"])
    assert curve[0][1] > curve[1][1]


@pytest.mark.parametrize(
    "sweep",
    [
        ["neighbours=1,3", "seed=5,6"],
        "neighbours = 1, 3; seed=5 6",
        ["neighbours=1", "seed=5,6 neighbours=3,1"],
    ],
)
def test_multiple_sweeps_form_grid(small_library, sweep):
    run = small_library.evaluate(["serendipity", "cosine", "baseline"], sweep=sweep, folds=2, count=2)
    assert run.plan.sweep == "neighbours=1,3 seed=5,6"
    assert [result.label for result in run.results] == [
        *(f"serendipity:neighbours={k},seed={seed}" for k in (1, 3) for seed in (5, 6)),
        "cosine:neighbours=1",
        "cosine:neighbours=3",
        "baseline",
    ]
    single = small_library.evaluate(["serendipity:neighbours=3,seed=6"], folds=2, count=2)
    assert get_reproducible_results(run)[3] == get_reproducible_results(single)[0]
    novelty = single.results[0].metrics["novelty"]
    assert run.curves("novelty")["serendipity:seed=6"][1] == (3, novelty)
    assert run.curves("novelty", "seed")["serendipity:neighbours=3"][1] == (6, novelty)


def test_sweep_includes_explicit_setting(small_library):
    run = small_library.evaluate(
        ["cosine"], settings={"neighbours": 9}, sweep="neighbours=1,3", folds=2, count=0
    )
    assert [result.settings["neighbours"] for result in run.results] == [1, 3, 9]


def test_oversized_grid_is_rejected(small_library):
    values = ",".join(map(str, range(1, 1001)))
    with pytest.raises(LimitError, match="1,000,000 combinations"):
        small_library.create_plan(
            algorithms=["serendipity"], sweep=[f"neighbours={values}", f"seed={values}"]
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"algorithms": ["slope-on"]}, "Did you mean 'slope-one'"),
        ({"algorithms": ["cosine:neighbors=2"]}, "Did you mean 'neighbours'"),
        ({"algorithms": ["cosine:neighbours=0"]}, "1 or more"),
        ({"algorithms": ["baseline"], "sweep": "neighbours=1,2"}, "Unknown setting"),
        ({"sweep": "neighbours"}, "a setting and its values"),
        ({"sweep": ["neighbours=1", "seed="]}, "a setting and its values"),
        ({"algorithms": ["cosine"], "sweep": ["neighbours=1", "seed=1"]}, "Unknown setting.*'seed'"),
        ({"algorithms": ["cosine:neighbours=1,neighbours=2"]}, "neighbours is given twice"),
        ({"protocol": "kfold"}, "Did you mean 'k-fold'"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"folds": 101}, "folds must be an integer from 1 to 100; got 101"),
        ({"seed": "x"}, "seed must be an integer"),
        ({"folds": 1}, "2 folds or more"),
        ({"given": 3}, "does not use the option given; got 3"),
        ({"protocol": "newcomer", "given": 500}, "no ratings to test on"),
        ({"train": "a.csv"}, "both a training file and a test file"),
        ({"protocol": "removal", "algorithms": ["blend"]}, "Unknown friend algorithm"),
    ],
)
def test_invalid_plan_is_rejected(small_library, fields, message):
    with pytest.raises(InputError, match=message):
        small_library.evaluate(**fields)
    assert small_library.runs() == []


def test_run_is_reopened_repeated_exported_and_deleted(small_library, tmp_path):
    small_library.evaluate(["popular"], count=1)
    run = small_library.evaluate(["serendipity", "popular"], seed=7, folds=2)
    with Recommendare() as reopened:
        assert reopened.find_run("last") == reopened.find_run(run.id[:8]) == run
        repeat = reopened.repeat(run.id)
    assert get_reproducible_results(repeat) == get_reproducible_results(run)
    assert repeat.notes[0] == f"A repeat of run {run.id}: the same figures."

    ndcg = run["popular"].metrics["ndcg"]
    rows = list(csv.DictReader(small_library.export_run(run, tmp_path / "a.csv").read_text().splitlines()))
    assert (float(rows[1]["ndcg"]), rows[1]["rmse"], rows[1]["seed"]) == (ndcg, "", "7")
    assert (
        json.loads(small_library.export_run(run, tmp_path / "a.json").read_text())["results"][1]["ndcg"]
        == ndcg
    )
    assert f"| popular | {ndcg:.4f} |" in small_library.export_run(run, tmp_path / "a.md").read_text()
    with pytest.raises(InputError, match="exists already"):
        small_library.export_run(repeat, tmp_path / "a.md")
    small_library.delete_run(run)
    with pytest.raises(NotFoundError):
        small_library.find_run(run.id)
