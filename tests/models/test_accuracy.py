"""Regression tests of accuracy on ml-100k's first published fold. An intended change updates the values."""

import pytest

from recommendare import Recommendare

EXPECTED_METRICS = {
    "factors": {"rmse": 0.8737, "mae": 0.6846, "ndcg": 0.2273, "fallback": 0},
    "ease": {"ndcg": 0.4780, "precision": 0.3982, "recall": 0.2388},
    "item-knn": {"rmse": 0.9233, "mae": 0.7257, "ndcg": 0.1390, "fallback": 0.0019},
    "content": {"rmse": 0.9387, "mae": 0.7384, "ndcg": 0.1762},
}
# Rounding differs between BLAS builds, and one swapped pair of movies moves a list metric far more than RMSE.
ERROR_TOLERANCE = 0.0003
LIST_TOLERANCE = 0.002


@pytest.mark.parametrize("algorithm", EXPECTED_METRICS)
def test_accuracy_on_ml_100k_fold_1(test_data, algorithm):
    directory = test_data / "ml-100k"
    with Recommendare() as r:
        r.load(directory, prepare=False)
        run = r.evaluate([algorithm], train=directory / "u1.base", test=directory / "u1.test", workers=1)
    for metric, expected in EXPECTED_METRICS[algorithm].items():
        tolerance = ERROR_TOLERANCE if metric in ("rmse", "mae", "fallback") else LIST_TOLERANCE
        assert run[algorithm].metrics[metric] == pytest.approx(expected, abs=tolerance), metric
