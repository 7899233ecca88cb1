"""The metrics, against manual calculations, scikit-learn and the public API."""

from math import log2, sqrt

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from recommendare import Recommendare
from tests.support.experiments import write_rating_file
from tests.support.libraries import create_library, generate_ratings, get_movie_ids


def evaluate_files(r, directory, train, test, algorithms, **fields):
    files = {
        "train": write_rating_file(directory / "train.csv", train),
        "test": write_rating_file(directory / "test.csv", test),
    }
    return r.evaluate(algorithms, **files, **fields)


def test_metrics_match_manual_calculation(tmp_path, stub_algorithms):
    # Movies 1 to 4 have 3, 2, 1 and 0 likes, so user 4 gets 1, 2, 3 and user 3 gets 2, 3, 4.
    train = [
        (1, 1, 5),
        (2, 1, 5),
        (3, 1, 5),
        (1, 2, 4),
        (2, 2, 4),
        (1, 3, 4),
        (1, 4, 1),
        (4, 5, 3),
        (3, 5, 3),
    ]
    test = [(4, 1, 2), (4, 2, 5), (4, 4, 4), (3, 2, 4), (2, 3, 1)]
    with create_library(train) as r:
        run = evaluate_files(r, tmp_path, train, test, ["popular", "constant"], count=3)
    metrics = run["popular"].metrics
    assert metrics["ndcg"] == pytest.approx((1 / log2(3) / (1 + 1 / log2(3)) + 1) / 2)
    assert [metrics[name] for name in ("precision", "recall", "mrr", "duds", "coverage")] == pytest.approx(
        [1 / 3, (1 / 2 + 1) / 2, (1 / 2 + 1) / 2, 1 / 2, 4 / 5]
    )
    assert metrics["novelty"] == pytest.approx(
        np.mean([log2(4 / rater_count) for rater_count in (3, 2, 1, 2, 1, 1)])
    )
    assert run["popular"].ranks == {"1": 1, "2": 1, "3": 0}
    assert "rmse" not in metrics
    predicted = run["constant"].metrics
    assert (predicted["rmse"], predicted["mae"]) == pytest.approx((sqrt(11 / 5), 7 / 5))


def test_padding_is_not_a_hit_and_fallbacks_are_counted(tmp_path):
    train, test = [(1, 1, 5), (1, 2, 3), (2, 1, 4)], [(2, 2, 5), (2, 3, 1)]
    with create_library(train + test) as r:
        metrics = evaluate_files(r, tmp_path, train, test, ["slope-one"], count=10)["slope-one"].metrics
    assert (metrics["precision"], metrics["recall"], metrics["fallback"]) == (0.1, 1, 0.5)


@pytest.mark.parametrize("algorithm", ["slope-one", "best", "factors"])
def test_metrics_match_scikit_learn(algorithm, tmp_path):
    rows, movies, users = generate_ratings(2, 40, 30)
    train, test = [row for index, row in enumerate(rows) if index % 4], rows[::4]
    with create_library(train, movies, users) as r:
        metrics = evaluate_files(r, tmp_path, train, test, [algorithm], count=5)[algorithm].metrics
        actual, predicted = [row[2] for row in test], r.predict_many([row[:2] for row in test], algorithm)
        test_users = sorted({user for user, _, rating in test if rating >= 4})
        relevant, scores = np.zeros((2, len(test_users), 31))
        for row, user in enumerate(test_users):
            relevant[row, [movie for rater, movie, rating in test if rater == user and rating >= 4]] = 1
            scores[row, get_movie_ids(r.recommend(user, 5, algorithm))] = [5, 4, 3, 2, 1]
    assert metrics["rmse"] == pytest.approx(
        sklearn_metrics.root_mean_squared_error(actual, predicted), abs=1e-5
    )
    assert metrics["mae"] == pytest.approx(sklearn_metrics.mean_absolute_error(actual, predicted), abs=1e-5)
    assert metrics["ndcg"] == pytest.approx(sklearn_metrics.ndcg_score(relevant, scores, k=5))
    assert metrics["precision"] == pytest.approx(
        sklearn_metrics.precision_score(relevant, scores > 0, average="samples")
    )
    assert metrics["recall"] == pytest.approx(
        sklearn_metrics.recall_score(relevant, scores > 0, average="samples")
    )


def test_ml_100k_u1_and_publisher_folds_match_reference_values(test_data):
    directory = test_data / "ml-100k"
    with Recommendare(live=False) as r:
        r.load(directory)
        run = r.evaluate(["slope-one"], train=directory / "u1.base", test=directory / "u1.test", count=0)
        assert round(run["slope-one"].metrics["rmse"], 4) == 0.9506
        run = r.evaluate(["popular"], workers=1)
    assert run.plan.protocol == "publisher"
    assert run["popular"].metrics["ndcg"] == pytest.approx(0.205, abs=0.001)


def test_removal_of_every_edge_matches_textbook_example():
    with Recommendare() as r:
        run = r.evaluate(protocol="removal", trials=0)
    common, influence = (result.metrics for result in run.results)
    assert (common["mean_rank"], influence["mean_rank"]) == pytest.approx((39 / 14, 33 / 14))
    assert common["discards"] == influence["discards"] == 3
    assert influence["hit_rate"] == pytest.approx(14 / 17)
    assert influence["wins"] + influence["losses"] + influence["ties"] == 14
    assert influence["wins"] > influence["losses"]


@pytest.mark.parametrize(("protocol", "trials"), [("removal", 100), ("hidden-tenth", None)])
def test_experiment_metrics_equal_friend_trials_metrics(protocol, trials, tmp_path):
    pairs = np.random.default_rng(0).integers(40, size=(200, 2))
    (graph := tmp_path / "graph.txt").write_text("".join(f"{source} {target}\n" for source, target in pairs))
    with Recommendare() as r:
        metrics = r.evaluate(["jaccard"], protocol, graph=graph, seed=3)["jaccard"].metrics
        (expected,) = r.friend_trials(graph, ["jaccard"], trials, protocol=protocol, seed=3)
    assert [metrics[name] for name in ("mrr", "mean_rank", "hit_rate", "discards")] == pytest.approx(
        [expected.mrr, expected.mean_rank, expected.hit_rate, expected.discarded]
    )
