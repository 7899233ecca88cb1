"""Synthetic ratings with known latent factors, and helpers for testing models without a store."""

from typing import NamedTuple

import numpy as np

from recommendare import Movie, User
from recommendare.data import IdColumn, MovieData, RatingTable, Viewer, build_dataset
from recommendare.models import ModelPool

GENRES = ("Comedy", "Drama", "Horror", "Western")


class PlantedData(NamedTuple):
    """Ids equal indices, and movie m has genre m % 4. The arrays have shape (users, movies)."""

    data: MovieData
    pool: ModelPool
    noiseless_ratings: np.ndarray
    ratings: np.ndarray
    is_rated: np.ndarray


def create_pool(user_ids, movie_ids, ratings, movies=(), users=(), *, times=None, **dataset_options):
    columns = IdColumn(np.array(user_ids)), IdColumn(np.array(movie_ids)), np.array(ratings, np.float32)
    table = RatingTable(*columns, times=times)
    return ModelPool(MovieData(build_dataset("planted", table, movies, users, **dataset_options)))


def generate_planted_data(user_count=300, movie_count=80, *, density=0.35, noise=0.4, scale=1.0):
    """Each user has a coefficient for each genre and for two latent factors. `noise` may be a column."""
    rng = np.random.default_rng(7)
    factors = np.column_stack([np.eye(4)[np.arange(movie_count) % 4], rng.normal(0, 0.7, (movie_count, 2))])
    noiseless = rng.normal(0, 0.6, (user_count, 6)) @ factors.T + rng.normal(5, 0.3, movie_count)
    ratings = (noiseless + noise * rng.standard_normal(noiseless.shape)).clip(0.5, 10) * scale
    is_rated = rng.random(noiseless.shape) < density
    movies = [Movie(id, f"Film {id}", 1960 + id % 50, (GENRES[id % 4],)) for id in range(movie_count)]
    users = [User(id, age=20 + id % 40, gender="FM"[id % 2]) for id in range(user_count)]
    pool = create_pool(*is_rated.nonzero(), ratings[is_rated], movies, users, top=10 * scale)
    return PlantedData(pool.data, pool, noiseless * scale, ratings, is_rated)


def create_viewer(ratings, user_index=-1):
    movies = sorted(ratings)
    return Viewer(
        user_index, np.array(movies, np.intp), np.array([ratings[movie] for movie in movies], float)
    )


def compute_rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def sum_last_column(step):
    """Return the sum of the terms that an `ExplanationStep` displays."""
    return sum(float(row[-1]) for row in step.rows)
