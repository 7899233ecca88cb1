import pytest

from recommendare import Movie, User
from recommendare.errors import AmbiguousError, NotFoundError
from tests.support.libraries import create_library

MOVIES = [
    Movie(1, "Twelve Monkeys", 1995),
    Movie(2, "12 Angry Men", 1957),
    Movie(3, "Seven", 1995, other_titles=("Se7en",)),
    Movie(4, "The Matrix", 1999),
    Movie(5, "Amélie", 2001),
    Movie(6, "Spider-Man", 2002),
    Movie(7, "The Seventh Seal", 1957),
    Movie(8, "1917", 2019),
    Movie(9, "8 1/2", 1963),
    Movie(10, "Rocky II", 1979),
    Movie(11, "Heat", 1995),
    Movie(12, "Heat", 1972),
    Movie(13, "Monkey Business", 1952),
    Movie(812, "[REC]", 2007),
    Movie(1917, "千と千尋の神隠し", 2001),
]
USERS = [User(1, "Zoë", occupation="cook"), User(2, "Sam"), User(12, "sam", occupation="film critic")]


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    rows = [(1, 11, 4), (1, 13, 3), (2, 13, 5)]
    with create_library(rows, MOVIES, USERS, home=tmp_path_factory.mktemp("search")) as library:
        yield library


def search_ids(r, query, **options):
    return [row.movie.id for row in r.search_movies(query, **options)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("12 monk", 1),
        ("twel", 1),
        ("12 monkeys", 1),
        ("twelve angry", 2),
        ("Se7en", 3),
        ("seven", 3),
        ("Matrix, The", 4),
        ("matirx", 4),
        ("AMELIE", 5),
        ("spiderman", 6),
        ("seven seal", 7),
        ("rocky 2", 10),
        ("rocky two", 10),
        ("heat", 11),
        ("heat 1972", 12),
        ("[rec]", 812),
        ("千と", 1917),
    ],
)
def test_search_ranks_expected_movie_first(r, query, expected):
    assert search_ids(r, query)[0] == expected


def test_search_rejects_unrelated_queries(r):
    assert search_ids(r, "one") == [9]
    assert search_ids(r, "zzzz") == search_ids(r, ".*") == []


def test_empty_query_orders_by_rating_count(r):
    assert search_ids(r, "", count=2) == [13, 11]
    assert [row.own_rating for row in r.search_movies(user=1, among=r.ratings(1))] == [3, 4]


@pytest.mark.parametrize(
    ("query", "expected"), [(7, 7), ("812", 812), ("id:1917", 1917), ("heat (1972)", 12), ("12 Monkeys", 1)]
)
def test_find_movie_resolves_unique_id_or_title(r, query, expected):
    assert r.find_movie(query).id == expected


def test_find_raises_for_ambiguous_or_unknown_query(r):
    for find, query in [(r.find_movie, "1917"), (r.find_movie, "Heat"), (r.find_user, "SAM")]:
        with pytest.raises(AmbiguousError, match=r"id:.*\n.*id:"):
            find(query)
    with pytest.raises(NotFoundError, match="The Matrix"):
        r.find_movie("Matirx")


@pytest.mark.parametrize(
    ("query", "expected"), [("zoe", [1]), ("crit", [12]), (1, [1, 12]), ("sam fi", [12])]
)
def test_search_users_matches_id_name_or_occupation(r, query, expected):
    assert [row.person.id for row in r.search_users(query)] == expected
