"""implicit's ALS. `train` is a list of `[user_id, movie_id, rating]`; `source` is a MovieLens directory."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.timing import time_call, time_median

# The best of five settings tried on ml-100k.
TUNED_SETTINGS = {"regularization": 20, "alpha": 0.6}
CSV_OPTIONS = {
    "ratings.csv": {},
    "ratings.dat": {"sep": ":", "header": None, "usecols": [0, 2, 4, 6]},
    "u.data": {"sep": "\t", "header": None},
}


def _fit_als(matrix: csr_matrix, factors: int, settings: dict) -> AlternatingLeastSquares:
    # implicit runs its own threads, and asks that BLAS does not.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, iterations=15, random_state=0, **settings)
        model.fit(matrix, show_progress=False)
    return model


def _build_matrix(train: list) -> tuple[np.ndarray, np.ndarray, csr_matrix]:
    users, movies, ratings = zip(*train, strict=True)
    user_ids, rows = np.unique(users, return_inverse=True)
    movie_ids, columns = np.unique(movies, return_inverse=True)
    return user_ids, movie_ids, csr_matrix((np.array(ratings, np.float32), (rows, columns)))


def _recommend_batch(model: AlternatingLeastSquares, matrix: csr_matrix, fold_in: bool = False) -> np.ndarray:
    return model.recommend(np.arange(matrix.shape[0]), matrix, N=10, recalculate_user=fold_in)[0]


def _recommend_with_fold_in(model: AlternatingLeastSquares, row: csr_matrix) -> np.ndarray:
    return model.recommend(0, row, N=10, recalculate_user=True)[0]


def recommend_for_everyone(train: list) -> dict[str, list[str]]:
    user_ids, movie_ids, matrix = _build_matrix(train)
    top_tens = _recommend_batch(_fit_als(matrix, 32, TUNED_SETTINGS), matrix)
    return dict(zip(user_ids.tolist(), movie_ids[top_tens].tolist(), strict=True))


def recommend_for_histories(train: list, histories: list[dict[str, float]]) -> list[list[str]]:
    """Return a top ten for each history of a user who is not in `train`."""
    _, movie_ids, matrix = _build_matrix(train)
    model = _fit_als(matrix, 32, TUNED_SETTINGS)
    movie_indices = {movie_id: index for index, movie_id in enumerate(movie_ids.tolist())}
    top_tens = []
    for history in histories:
        row = np.zeros((1, len(movie_ids)), np.float32)
        for movie_id in history.keys() & movie_indices.keys():
            row[0, movie_indices[movie_id]] = history[movie_id]
        top_tens.append(movie_ids[_recommend_with_fold_in(model, csr_matrix(row))].tolist())
    return top_tens


def time_tuned_model(train: list, timed_user_ids: list[str]) -> dict[str, float]:
    user_ids, _, matrix = _build_matrix(train)
    model = _fit_als(matrix, 32, TUNED_SETTINGS)
    rows = [matrix[index] for index in user_ids.searchsorted(timed_user_ids)]
    return {
        "fold_in": time_median(lambda row: _recommend_with_fold_in(model, row), rows),
        "batch": min(time_call(_recommend_batch, model, matrix)[0] for _ in range(3)),
        "batch_fold_in": min(time_call(_recommend_batch, model, matrix, True)[0] for _ in range(3)),
        "fit_64_factors": time_call(_fit_als, matrix, 64, TUNED_SETTINGS)[0],
    }


def _read_ratings(source: str, max_rows: int | None = None) -> pd.DataFrame:
    name = next(name for name in CSV_OPTIONS if Path(source, name).exists())
    return pd.read_csv(Path(source, name), nrows=max_rows, **CSV_OPTIONS[name])


def _read_binary_matrix(source: str, movie_count: int = 0, max_rows: int | None = None) -> csr_matrix:
    table = _read_ratings(source, max_rows)
    rows = table.iloc[:, 0].to_numpy() - 1
    columns, movie_ids = table.iloc[:, 1].factorize()
    shape = (rows.max() + 1, movie_count or len(movie_ids))
    return csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def time_pandas_read(source: str) -> float:
    return time_call(_read_ratings, source)[0]


def time_fit(source: str) -> float:
    return time_call(_fit_als, _read_binary_matrix(source), 64, {})[0]


@cache
def _fit_first_users(
    source: str, movie_count: int, max_users: int
) -> tuple[AlternatingLeastSquares, csr_matrix]:
    """The time of a list depends on the catalogue's size and not on the fit, so a part of the file serves."""
    matrix = _read_binary_matrix(source, movie_count, 1_500_000)[:max_users]
    return _fit_als(matrix, 64, {}), matrix


def count_batch_users(source: str, movie_count: int, max_users: int) -> int:
    return _fit_first_users(source, movie_count, max_users)[1].shape[0]


def time_lists(source: str, movie_count: int, max_users: int, user_indices: list[int]) -> tuple[float, float]:
    """Return the median seconds of one list with fold-in, and the seconds of the whole batch."""
    model, matrix = _fit_first_users(source, movie_count, max_users)
    rows = [matrix[index] for index in user_indices]
    single_seconds = time_median(lambda row: _recommend_with_fold_in(model, row), rows)
    return single_seconds, time_call(_recommend_batch, model, matrix)[0]
