from pathlib import Path

import pytest

from recommendare import Movie
from tests.support.libraries import create_library

MOVIES = [
    Movie(1, "Heat", 1995, imdb_id=113277, tmdb_id=949),
    Movie(2, "Cape Fear", 1962, imdb_id=55824),
    Movie(3, "Cape Fear", 1991, imdb_id=101540),
    Movie(4, "Amelie", 2001, other_titles=("Le Fabuleux destin d'Amélie Poulain",), imdb_id=211915),
    Movie(5, "Star Wars: Episode IV - A New Hope", 1977),
    Movie(6, "Toy Story 2", 1999),
    Movie(7, "Alien", 1979),
    Movie(8, "=1+1", 2013),
    Movie(9, "Emma", 1996, imdb_id=116191),
    Movie(10, "Emma", 1996, imdb_id=118308),
    Movie(11, "Tron: Legacy", 2010),
    Movie(12, "The Transporter Refuelled", 2015),
    Movie(13, "Kill Bill: Vol. 1", 2003),
    Movie(14, "Ready Player One"),
    Movie(15, "Edge of Tomorrow", 2014),
    Movie(16, "Get Out", 2017),
    Movie(17, "Creep 2", 2017),
]


@pytest.fixture
def r():
    """User 1 has rated Heat 3 in the data set."""
    with create_library([(1, 1, 3), (2, 2, 5), (2, 1, 0.5)], MOVIES) as library:
        yield library


@pytest.fixture
def sam(r):
    return r.register_user({"name": "Sam"})


@pytest.fixture
def write():
    def write_file(text, name="history.csv", encoding="utf-8"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding=encoding)
        return Path(name).resolve()

    return write_file
