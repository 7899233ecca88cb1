import pytest

from recommendare import Movie
from recommendare.results.histories import History, HistoryRow
from tests.support.libraries import create_library

MOVIES = [Movie(1, "Spider-Man", 2002), Movie(2, "Seven", 1995), Movie(3, "The Matrix", 1999)]


@pytest.fixture
def r():
    with create_library([(1, 1, 3), (1, 2, 5)], MOVIES) as library:
        yield library


def search_ids(r, query):
    return [row.movie.id for row in r.search_movies(query)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("spiderman", [1]), ("spi", [1]), ("7", [2]), ("matirx", [3]), ("Matrix, The", [3]), ("zzz", [])],
)
def test_search_tolerates_spacing_prefixes_numbers_typos_and_articles(r, query, expected):
    assert search_ids(r, query) == expected


def test_search_and_matching_follow_added_and_removed_movies(r):
    def find_movie():
        [row] = r.preview_import(History("", (HistoryRow("Past Lives", 2023),))).rows
        return search_ids(r, "past lives"), row.movie and row.movie.id

    r.add_movie({"title": "Aftersun", "year": 2022})
    assert find_movie() == ([], None)
    movie_id = r.add_movie({"title": "Past Lives", "year": 2023})
    assert find_movie() == ([movie_id], movie_id)
    r.undo()
    assert find_movie() == ([], None)
