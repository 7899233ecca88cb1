"""Small synthetic libraries, loaded without a file."""

import random

import numpy as np

from recommendare import Movie, Recommendare, User
from recommendare.data import IdColumn, RatingTable, build_dataset

GENRES = ("Comedy", "Drama", "Horror", "Sci-Fi")


def create_rating_table(rows, **columns):
    """Convert (user, movie, rating) rows, whose ids may be integers or strings."""
    user_ids, movie_ids, values = zip(*rows, strict=True)
    return RatingTable(
        _create_id_column(user_ids), _create_id_column(movie_ids), np.array(values, np.float32), **columns
    )


def load_rows(r, rows, movies=(), users=(), *, name="made-up", top=5.0):
    """Load (user, movie, rating) rows into `r`, without fitting a model."""
    dataset = build_dataset(name, create_rating_table(rows), movies, users, top=top)
    return r.load(dataset, name, prepare=False)


def create_library(rows, movies=(), users=(), *, home=None, top=5.0):
    r = Recommendare(home=home)
    load_rows(r, rows, movies, users, top=top)
    return r


def generate_ratings(seed, user_count, movie_count, *, density=0.4, rating_values=(1, 2, 3, 3.5, 4, 5)):
    """Return seeded (rows, movies, users). Movies with low ids get the most ratings."""
    rng = random.Random(seed)
    rows = [
        (user, movie, rng.choice(rating_values))
        for user in range(1, user_count + 1)
        for movie in range(1, movie_count + 1)
        if rng.random() < 2 * density * (1 - movie / movie_count)
    ]
    movies = [
        Movie(id, f"Film {id}", 1950 + id % 70, tuple(sorted(rng.sample(GENRES, rng.randrange(3)))))
        for id in range(1, movie_count + 1)
    ]
    movies[0] = Movie(1, "Film 1", 1951, GENRES)
    users = [
        User(id, age=18 + id * 7 % 45, gender=rng.choice("FM"), occupation=rng.choice(["cook", "vet", ""]))
        for id in range(1, user_count + 1)
    ]
    return rows, movies, users


def get_movie_ids(recommendations):
    return [recommendation.movie_id for recommendation in recommendations]


def _create_id_column(ids):
    labels, codes = np.unique([str(id) for id in ids], return_inverse=True)
    return IdColumn(codes, labels.tolist())
