"""Slope One's cached table must give exactly the results of its passes over the ratings."""

import pytest

from recommendare.models.algorithms.slope_one import SlopeOne, TableSums
from tests.support.libraries import create_library, generate_ratings


def collect_results(r, users, **settings):
    r.prepare("slope-one", **settings)
    recommendations = [pick for user in users for pick in r.recommend(user, 30, "slope-one", **settings)]
    return (
        [(pick.movie_id, pick.score, *map(str, pick.reasons)) for pick in recommendations],
        [r.explain(user, 7, "slope-one", **settings).workings for user in users],
    )


def uses_table(r, **settings):
    pool = r.session.library.models
    return isinstance(pool.get(SlopeOne, **settings).get_sums(pool.data.get_viewer(0)), TableSums)


@pytest.mark.parametrize(
    ("rating_values", "limits", "expects_table"),
    [
        ((0, 1, 2.5, 4, 5), {}, True),
        ((1, 2.5, 5), {"MAX_FLOAT32_SUM": 1}, True),
        ((1, 2.5, 5), {"MAX_EDITED_USERS": 1}, False),
        ((0.7, 3.3, 4.9), {}, False),
    ],
    ids=["half stars", "sums too large for float32", "many edited users", "tenths"],
)
def test_table_results_equal_sparse_results_after_edits(monkeypatch, rating_values, limits, expects_table):
    for name, value in limits.items():
        monkeypatch.setattr(f"recommendare.models.algorithms.slope_one.{name}", value)
    rows, movies, users = generate_ratings(3, 30, 20, rating_values=rating_values)
    with create_library(rows, movies, users) as r:
        r.prepare("slope-one")
        user, movie = r.register_user(), r.add_movie({"title": "New"})
        r.rate_movies(user, {1: 4.2, 2: 0.5, 3: 5, movie: 4})
        r.rate_movies(2, {movie: 1, 4: 5})
        r.remove_rating(*rows[0][:2])
        expected = collect_results(r, (user, 2, 9), max_table_movies=0)
        assert collect_results(r, (user, 2, 9)) == expected
        assert (uses_table(r), uses_table(r, max_table_movies=0)) == (expects_table, False)
