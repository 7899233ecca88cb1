"""Surprise's rating predictors. `train` and `test` are lists of `[user_id, movie_id, rating]`."""

import heapq
from functools import partial

import surprise
from surprise import model_selection

from benchmarks.timing import time_call, time_call_with_cpu, time_median

ALGORITHMS = {
    "BaselineOnly": partial(surprise.BaselineOnly, verbose=False),
    "SVD": partial(surprise.SVD, random_state=0),
    "KNNBaseline": partial(
        surprise.KNNBaseline, sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False
    ),
    "SlopeOne": surprise.SlopeOne,
}


def _build_trainset(train: list) -> surprise.Trainset:
    ratings = [rating for _, _, rating in train]
    dataset = surprise.Dataset(surprise.Reader(rating_scale=(min(ratings), max(ratings))))
    return dataset.construct_trainset([(*row, None) for row in train])


def predict_ratings(algorithm: str, train: list, test: list) -> tuple[float, float, list[float]]:
    """Return the seconds and CPU seconds of fitting and predicting, and the predictions."""
    trainset = _build_trainset(train)
    return time_call_with_cpu(lambda: [row.est for row in ALGORITHMS[algorithm]().fit(trainset).test(test)])


def _recommend_top_ten(model: surprise.AlgoBase, user_id: str) -> list[tuple[float, str]]:
    """Surprise has no such call: its FAQ predicts every unseen item, and sorts."""
    trainset = model.trainset
    seen = {item for item, _ in trainset.ur[trainset.to_inner_uid(user_id)]}
    unseen = (trainset.to_raw_iid(item) for item in trainset.all_items() if item not in seen)
    return heapq.nlargest(10, ((model.predict(user_id, item).est, item) for item in unseen))


def time_slope_one(train: list, test: list, user_ids: list[str]) -> dict:
    fit_seconds, model = time_call(surprise.SlopeOne().fit, _build_trainset(train))
    test_seconds, predictions = time_call(model.test, test)
    return {
        "fit": fit_seconds,
        "test": test_seconds,
        "top_ten": time_median(partial(_recommend_top_ten, model), user_ids),
        "predictions": [row.est for row in predictions],
    }


def cross_validate(path: str, algorithms: list[str], job_count: int) -> tuple[float, list[float]]:
    """Return the seconds of five-fold cross-validation on ml-100k's `u.data`, and each algorithm's RMSE."""
    dataset = surprise.Dataset.load_from_file(path, surprise.Reader("ml-100k"))
    folds = model_selection.KFold(5, random_state=0)

    def compute_rmse(algorithm: str) -> float:
        scores = model_selection.cross_validate(ALGORITHMS[algorithm](), dataset, cv=folds, n_jobs=job_count)
        return float(scores["test_rmse"].mean())

    return time_call(lambda: [compute_rmse(algorithm) for algorithm in algorithms])
