"""Timestamps reach the models, warm and cold users are separated, and a missing metric has a reason."""

import csv
import json
from math import log2, sqrt

import pytest

from recommendare import Recommendare
from recommendare.models import TrainingData
from recommendare.results.experiments import UserGroup
from tests.evaluation.cases import TEST_ROWS, TRAIN_ROWS, load_all_rows, write_split
from tests.support.experiments import get_reproducible_results


@pytest.fixture
def library(tmp_path):
    with Recommendare() as r:
        load_all_rows(r, tmp_path)
        yield r


def drop_times(rows):
    return [row[:3] for row in rows]


@pytest.mark.parametrize("test_rows", [TEST_ROWS, drop_times(TEST_ROWS)])
def test_model_is_fitted_with_training_file_timestamps(library, tmp_path, monkeypatch, test_rows):
    trainings, build_training = [], TrainingData.from_data

    def record_training(data):
        trainings.append(build_training(data))
        return trainings[-1]

    monkeypatch.setattr(TrainingData, "from_data", record_training)
    library.evaluate(["blend"], workers=1, **write_split(tmp_path, TRAIN_ROWS, test_rows))
    assert trainings[-1].times.tolist() == [row[3] for row in sorted(TRAIN_ROWS)]
    library.evaluate(["blend"], workers=1, **write_split(tmp_path, drop_times(TRAIN_ROWS), test_rows))
    assert trainings[-1].times is None


def test_pair_in_both_files_is_tested_even_if_training_row_is_later(library, tmp_path, stub_algorithms):
    files = write_split(tmp_path, [*TRAIN_ROWS, (4, 3, 1, 1_800_000_000)], TEST_ROWS[:1])
    assert library.evaluate(["constant"], **files)["constant"].metrics["rmse"] == 5 - 3


def test_time_reports_warm_and_cold_users_separately(library, stub_algorithms):
    run = library.evaluate(["popular", "constant"], "time", count=2)
    assert run.user_groups == (UserGroup("warm", 1, 1, 1), UserGroup("cold", 1, 2, 1))
    # User 4 gets movies 2 and 3 and likes 3. User 5 gets movies 1 and 2, likes 1 and dislikes 2.
    expected = {"ndcg": 1 / log2(3), "mrr": 0.5, "duds": 0, "coverage": 0.4, "novelty": 1}
    expected |= {"cold_ndcg": 1, "cold_mrr": 1, "cold_duds": 1, "cold_coverage": 0.4, "cold_novelty": 0.5}
    assert {name: run["popular"].metrics[name] for name in expected} == pytest.approx(expected)
    assert run["popular"].ranks == {"1": 0, "2": 1}
    # A constant 3 against user 4's 5, and against user 5's 4 and 1.
    expected = {"rmse": 2, "mae": 2, "cold_rmse": sqrt(5 / 2), "cold_mae": 1.5}
    assert {name: run["constant"].metrics[name] for name in expected} == pytest.approx(expected)
    assert [verdict.text.split(" is ")[0] for verdict in run.headlines] == ["Warm nDCG", "Cold nDCG"]
    assert library.find_run(run.id) == run


def test_every_output_shows_both_groups(library, run):
    text = " ".join(run("evaluate -a popular --protocol time -n 2 --sort cold_ndcg").out.split())
    assert "Warm: people with training ratings (1) Algorithm Warm nDCG" in text
    assert "Cold: people with no training ratings (1) Algorithm Cold nDCG" in text
    markdown = run("runs export").out
    assert markdown.index("## Warm") < markdown.index("| 0.6309 |") < markdown.index("## Cold")
    (row,) = csv.DictReader(run("runs export --format csv").out.splitlines())
    assert (float(row["ndcg"]), float(row["cold_ndcg"])) == pytest.approx((1 / log2(3), 1))
    assert "those with none (1 person, 2 test ratings)" in row["notes"]
    record = json.loads(run("runs show --json").out)
    assert (record["results"][0]["cold_ndcg"], record["user_groups"][1]["rating_count"]) == (1, 2)


def test_files_split_at_cutoff_equal_time_protocol(library, tmp_path):
    algorithms = ["blend", "baseline"]
    from_files = library.evaluate(algorithms, **write_split(tmp_path))
    assert get_reproducible_results(from_files) == get_reproducible_results(
        library.evaluate(algorithms, "time")
    )


def test_other_files_stay_pooled_and_count_cold_users(library, tmp_path):
    files = write_split(tmp_path, drop_times(TRAIN_ROWS), drop_times(TEST_ROWS))
    run = library.evaluate(["popular"], count=2, **files)
    assert run["popular"].metrics["ndcg"] == pytest.approx((1 / log2(3) + 1) / 2)
    assert run.notes == ("The figures include people with no training ratings: 1 of 2 tested.",)


@pytest.mark.parametrize(
    ("test_rows", "count", "metric", "expected_note"),
    [
        (TEST_ROWS, 0, "ndcg", "No list metrics: count, the list length, is 0."),
        (TEST_ROWS, 0, "rmse", "popular only ranks, so with a count of 0 it has no metrics."),
        ([(4, 2, 3.5)], 2, "ndcg", "No list metrics: nobody tested has a test rating of 4 or more"),
        (TEST_ROWS[::2], 2, "cold_ndcg", "No Cold list metrics: nobody in that group has a test rating of 4"),
        (TEST_ROWS[1:], 2, "ndcg", "those with training ratings (0 people, 0 test ratings)"),
    ],
)
def test_missing_metric_has_note(library, tmp_path, test_rows, count, metric, expected_note):
    run = library.evaluate(["popular"], count=count, **write_split(tmp_path, TRAIN_ROWS, test_rows))
    assert metric not in run["popular"].metrics
    assert expected_note in " ".join(run.notes)
