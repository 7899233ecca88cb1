from decimal import Decimal

import numpy as np
import pytest

from recommendare import Recommendare, RecommendareError, User

INVALID_CALLS = [
    *[
        ("user_rate_movie", (1, 2, rating), "rating")
        for rating in (0, -1, 5.1, np.nan, np.inf, "4", None, True, 10**400)
    ],
    ("user_rate_movie", (99, 2, 3), "no person"),
    ("user_rate_movie", (1, 99, 3), "no film"),
    ("rate_movies", (1, [(2, 3)]), "dictionary"),
    ("remove_rating", (1, 2), "has not rated"),
    ("register_user", ({"agee": 3},), "Did you mean 'age'"),
    ("register_user", ({"age": -1},), "age"),
    ("register_user", ({"age": 20.5},), "age"),
    ("register_user", ({"sex": "F", "gender": "M"},), "twice"),
    ("register_user", ({"name": "x" * 5000},), "limit"),
    ("register_user", ("Sam",), "dictionary"),
    ("update_user_likes", (1, ["Dramma"]), "Did you mean 'Drama'"),
    ("update_user_likes", (1, 5), "list of genres"),
    ("delete_user", (1,), "data set"),
    ("add_movie", ({"year": 2000},), "title"),
    ("add_movie", ({"title": "X", "year": 20},), "year"),
    *[("recommend", (1, count), "count") for count in (0, -1, 2.5, "3")],
    ("recommend", (None,), "no person"),
    ("recommend", (1, 3, "slopeone"), "Did you mean 'slope-one'"),
    ("best_recommender", (1, 3, 0), "neighbours"),
    ("serendipity_recommender", (1, 3, 3, -1), "seed"),
    ("predict", (1, 2), "list"),
    ("predict_many", ([1, 2],), "pairs"),
    ("predict_many", ([(1, 2, 3)],), "pairs"),
    ("predict_many", ([(1, 99)],), "no film"),
    ("history", (-1,), "count"),
    ("load", ("clasroom",), "Did you mean 'classroom'"),
    ("load", ("missing/directory",), "missing"),
    ("load", ("classroom", " "), "name"),
    ("use", ("nowhere",), "Unknown library"),
    *[
        (method_name, ("~no-such-user/file.zip",), "no-such-user")
        for method_name in ("load", "load_graph", "get_graph_info", "read_history", "preview_restore")
    ],
]


@pytest.fixture
def r():
    with Recommendare() as library:
        library.load("classroom")
        yield library


def test_invalid_input_raises_a_specific_error_and_changes_nothing(r):
    before = r.info(), r.libraries()
    for method_name, arguments, message in INVALID_CALLS:
        with pytest.raises(RecommendareError, match=message):
            getattr(r, method_name)(*arguments)
    with pytest.raises(RecommendareError, match="Did you mean 'neighbours'"):
        r.recommend(1, neighbors=3)
    assert (r.info(), r.libraries(), r.history()) == (*before, [])


def test_user_fields_and_ids_are_normalized(r):
    fields = {"Name": " Sam\x1b ", "SEX": "female", "age": "30", "occupation": "Student", "zip_code": 3848920}
    user_id = r.register_user(fields | {"likes": ["sci fi", "DRAMA"]})
    assert r.user(str(user_id)) == User(
        user_id, "Sam", 30, "F", "student", "3848920", ("Drama", "Sci-Fi"), True
    )
    r.update_user_likes(user_id, (genre for genre in ["Comedy"]))
    r.rate_movies(np.int64(user_id), {np.int32(4): np.float32(5), "2": Decimal("4.2")})
    assert r.ratings(user_id) == {2: 4.2, 4: 5}
    assert (r.user(user_id).likes, r.profile(user_id).earned_likes) == (("Comedy",), ("Horror", "Sci-Fi"))


def test_add_movie_returns_the_existing_id_for_a_duplicate(r):
    assert r.add_movie({"title": "the matrix", "year": 1999}) == 3
    remake_id = r.add_movie({"title": "The Matrix", "year": 2030})
    assert r.add_movie({"title": "The Matrix", "year": "2030"}) == remake_id != 3
    assert r.info().films == 9
