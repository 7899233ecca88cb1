"""The data sets and the graph that ship with the package. The movies are real and the users synthetic."""

import json
from collections.abc import Callable
from importlib.resources import files

import numpy as np

from recommendare.data import Dataset, IdColumn, RatingTable, build_dataset
from recommendare.io.edge_lists import EdgeList
from recommendare.records import Movie, User
lazy from recommendare_data.catalogue import read_demo_movies
lazy from recommendare_data.generator import generate_users


def load_demo() -> Dataset:
    """Return well-known movies, rated by users that are generated deterministically."""
    movies = read_demo_movies()
    users = generate_users(movies)
    attributes = zip(users.ages, users.genders, users.occupations, strict=True)
    return build_dataset(
        "demo",
        _convert_matrix(users.ratings),
        [
            Movie(movie.id, movie.title, movie.year, movie.genres, movie.other_titles, movie.imdb_id)
            for movie in movies
        ],
        [
            User(user_id, age=age, gender=gender, occupation=occupation)
            for user_id, (age, gender, occupation) in enumerate(attributes, 1)
        ],
        tags={(movie.id, tag): 1 for movie in movies for tag in movie.tags},
        friendships=[(first + 1, second + 1) for first, second in users.friendships],
        top=5.0,
        generated=True,
    )


def load_classroom() -> Dataset:
    """Return six users and eight movies, few enough to compute by hand."""
    document = json.loads(files("recommendare_data").joinpath("classroom.json").read_bytes())
    return build_dataset(
        "classroom",
        _convert_matrix(np.array(document["stars"])),
        [Movie(**fields | {"genres": tuple(fields["genres"])}) for fields in document["films"]],
        [User(**fields) for fields in document["people"]],
        friendships=document["friendships"],
        top=5.0,
        generated=True,
    )


def load_romeo_and_juliet() -> EdgeList:
    """Return the graph of the play's characters."""
    lines = files("recommendare_data").joinpath("romeo_and_juliet.tsv").read_text("utf-8").splitlines()
    names = [name for line in lines for name in line.split("\t")]
    return EdgeList.from_names(names, np.arange(len(names)).reshape(-1, 2))


def _convert_matrix(ratings: np.ndarray) -> RatingTable:
    """`ratings` has shape (user_count, movie_count), with 0 for unrated. Ids count from 1."""
    users, movies = ratings.nonzero()
    return RatingTable(IdColumn(users + 1), IdColumn(movies + 1), ratings[users, movies].astype(np.float32))


BUNDLED_DATASETS: dict[str, Callable[[], Dataset]] = {"demo": load_demo, "classroom": load_classroom}
