"""The behaviour that every registered algorithm must have."""

from dataclasses import replace
from itertools import product

import pytest

from recommendare import Movie, Recommendare
from tests.support.libraries import create_library, generate_ratings, get_movie_ids

MOVIE_COUNT = 24
DUPLICATES = {2, 3}


@pytest.fixture(params=Recommendare.algorithms(), ids=lambda algorithm: algorithm.name)
def options(request):
    return {"algorithm": request.param.name, "seed": 1}


def create_library_with_duplicates(home=None):
    rows, movies, users = generate_ratings(0, 20, MOVIE_COUNT)
    movies[2] = replace(movies[1], id=3)
    return create_library(rows, movies, users, home=home)


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    with create_library_with_duplicates(tmp_path_factory.mktemp("contract")) as library:
        yield library


def test_lists_are_full_sorted_and_exclude_rated_movies(r, options):
    for user, count in product((1, 5, 20), (1, 6, 10**30)):
        rated = set(r.ratings(user))
        eligible = set(range(1, MOVIE_COUNT + 1)) - rated - (DUPLICATES if rated & DUPLICATES else set())
        distinct_count = len(eligible) - 1 if eligible >= DUPLICATES else len(eligible)
        picks = r.recommend(user, count, **options)
        assert len(set(get_movie_ids(picks))) == len(picks) == min(count, distinct_count)
        assert set(get_movie_ids(picks)) <= eligible
        assert [pick.score for pick in picks] == sorted((pick.score for pick in picks), reverse=True)


def test_lists_are_deterministic(r, options):
    expected = r.recommend(4, 8, **options)
    with Recommendare(home=r.settings.directories.data) as other:
        other.recommend(9, 3, **options)
        assert other.recommend("4", 8, **options) == expected
    assert r.recommend(4, 8, reasons=False, **options) == [replace(pick, reasons=()) for pick in expected]


def test_recommend_predict_and_explain_give_same_clipped_rating(r, options):
    for pick in r.recommend(6, 99, **options):
        explanation = r.explain(6, pick.movie_id, **options)
        assert 1 <= pick.predicted_rating <= 5
        assert [pick.predicted_rating] == r.predict(6, [pick.movie_id], **options)
        assert (explanation.predicted_rating, explanation.fallback) == (pick.predicted_rating, pick.fallback)
        assert sum(explanation.histogram) == explanation.rating_count
        assert explanation.workings
        assert pick.reasons


def test_predict_many_equals_predict(r, options):
    users, movies = [9, 2, 17, 4, 2], [*range(MOVIE_COUNT, 0, -1), 5]
    expected = [prediction for user in users for prediction in r.predict(user, movies, **options)]
    assert r.predict_many(product(users, movies), **options) == pytest.approx(expected, abs=1e-5)
    assert r.predict_many([], **options) == r.predict(1, [], **options) == []


def test_user_and_movie_added_after_fit_are_scored(options):
    with create_library_with_duplicates() as r:
        r.recommend(1, **options)
        user, movie = r.register_user(), r.add_movie({"title": "Arrival", "genres": ["Sci-Fi"]})
        listed = get_movie_ids(r.recommend(user, 99, **options))
        assert (len(listed), movie in listed, len(DUPLICATES & set(listed))) == (MOVIE_COUNT, True, 1)
        assert r.explain(user, movie, **options).workings
        r.rate_movies(user, {2: 5, movie: 1})
        assert set(get_movie_ids(r.recommend(user, 99, **options))) == set(listed) - DUPLICATES - {movie}
        assert 1 <= r.predict(1, [movie], **options)[0] <= 5


def test_library_with_one_user_and_no_genres(options):
    with create_library([(1, 1, 4)], [Movie(2)]) as r:
        assert [(pick.movie_id, pick.predicted_rating) for pick in r.recommend(1, **options)] == [(2, 4)]
        assert r.explain(1, 1, **options).own_rating == 4
        r.user_rate_movie(1, 2, 3)
        assert r.recommend(1, **options) == []
        r.remove_rating(1, 1)
        r.remove_rating(1, 2)
        assert len(r.recommend(1, **options)) == 2
        assert r.predict_many([(1, 2)], **options) == [4]
