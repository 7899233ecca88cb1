"""After any sequence of changes, the classic methods equal a computation from scratch."""

from copy import deepcopy
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommendare import Recommendare, User
from recommendare.models.algorithms import cosine, slope_one
from tests.support.libraries import GENRES, create_library, generate_ratings, get_movie_ids
from tests.support.oracle import Oracle

PREDICTORS = ("cosine", "slope-one", "hybrid", "baseline")
ACTIONS = ["rate"] * 4 + ["unrate", "unrate", "register", "likes", "add movie", "delete", "undo", "undo"]
STEPS = st.tuples(
    st.sampled_from(ACTIONS),
    st.integers(0, 9),
    st.integers(0, 9),
    st.sampled_from([5, 0, 4.2, 1, 4, 2.5]),
    st.fixed_dictionaries(
        {"likes": st.lists(st.sampled_from(GENRES), unique=True, max_size=2).map(sorted)},
        optional={
            "age": st.sampled_from([0, 30, 99]),
            "gender": st.sampled_from("FMX"),
            "occupation": st.sampled_from(["cook", "pilot"]),
        },
    ),
)


def create_library_and_oracle(rows, movies, users, has_demographics, home=None):
    users = users if has_demographics else [User(user.id) for user in users]
    ages, ratings = [user.age for user in users], [rating for *_, rating in rows]
    oracle = Oracle(
        users={
            user.id: {"age": user.age, "gender": user.gender, "occupation": user.occupation} for user in users
        },
        movies={movie.id: movie.genres for movie in movies},
        ratings={user.id: {movie: rating for id, movie, rating in rows if id == user.id} for user in users},
        age_range=(min(ages), max(ages)) if has_demographics else None,
        rating_range=(min(ratings), max(ratings)),
    )
    return create_library(rows, movies, users, home=home), oracle


def select_from_end(choices, index):
    """Small indices, which hypothesis favours, select what was added last."""
    return list(choices)[-1 - index % len(choices)]


def apply_step(r, states, step):
    """Apply one action to the library, and push the oracle's state for each saved change."""
    action, user_index, movie_index, rating, profile = step
    oracle, change_count = deepcopy(states[-1]), len(r.history(99))
    user, movie = select_from_end(oracle.users, user_index), select_from_end(oracle.movies, movie_index)
    if action == "rate":
        r.user_rate_movie(user, movie, rating)
        oracle.ratings[user][movie] = rating
    elif action == "unrate" and oracle.ratings[user]:
        movie = select_from_end(oracle.ratings[user], movie_index)
        r.remove_rating(user, movie)
        del oracle.ratings[user][movie]
    elif action == "register":
        user = r.register_user(profile)
        oracle.users[user], oracle.ratings[user] = dict(profile), {}
    elif action == "likes":
        r.update_user_likes(user, profile["likes"])
        oracle.users[user]["likes"] = profile["likes"]
    elif action == "add movie":
        movie = r.add_movie({"title": f"New {len(oracle.movies)}", "genres": profile["likes"]})
        oracle.movies[movie] = profile["likes"]
    elif action == "delete" and r.user(user).added:
        r.delete_user(user)
        del oracle.users[user], oracle.ratings[user]
    elif action == "undo" and len(states) > 1:
        r.undo()
        states.pop()
        return
    if len(r.history(99)) > change_count:
        states.append(oracle)
    else:
        assert oracle.ratings == states[-1].ratings


def assert_matches_oracle(r, oracle, users, count, k, **table_limits):
    movies, settings_by_name = list(oracle.movies), {"slope-one": table_limits, "hybrid": table_limits}
    for user in users:
        assert r.ratings(user) == oracle.ratings[user]
        neighbours = r.neighbours(user, 999)
        assert [neighbour.person.id for neighbour in neighbours] == oracle.find_nearest_users(user)
        assert [neighbour.similarity for neighbour in neighbours] == pytest.approx(
            [oracle.compute_similarity(user, neighbour.person.id) for neighbour in neighbours]
        )
        for name in PREDICTORS:
            predictions = r.predict(user, movies, name, neighbours=k, **settings_by_name.get(name, {}))
            expected = [oracle.predict_rating(name, user, movie, k) for movie in movies]
            assert predictions == pytest.approx(expected, abs=1e-6), name
        for name, recommend in (("fast", oracle.recommend_fast), ("best", oracle.recommend_best)):
            recommendations = r.recommend(user, count, name, neighbours=k, **table_limits)
            assert get_movie_ids(recommendations) == recommend(user, count, k), name
    for movie, other in zip(movies[-3:], movies, strict=False):
        deviation = r.deviation(movie, other)
        expected = oracle.compute_deviation(movie, other)
        assert (deviation.value, deviation.count) == pytest.approx(expected, abs=1e-6)
    pairs = list(product(oracle.users, movies[::3]))
    expected = [oracle.predict_rating("slope-one", *pair, k) for pair in pairs]
    assert r.predict_many(pairs, "slope-one", **table_limits) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("has_demographics", [True, False])
@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(STEPS, min_size=6, max_size=14), st.integers(1, 5), st.integers(1, 3))
def test_results_match_oracle_after_random_changes(tmp_path_factory, has_demographics, seed, steps, count, k):
    rows, movies, users = generate_ratings(seed, 5, 7, rating_values=(0, 1, 3, 4, 4.5, 5))
    home = tmp_path_factory.mktemp("library")
    r, oracle = create_library_and_oracle([(1, 7, 0), *rows], movies, users, has_demographics, home)
    states = [oracle]
    with r:
        for step in steps:
            apply_step(r, states, step)
            # A request between steps fills every cache that the next step must invalidate.
            user = select_from_end(states[-1].users, step[1])
            assert get_movie_ids(r.best_recommender(user, count, k)) == states[-1].recommend_best(
                user, count, k
            )
            assert get_movie_ids(r.fast_recommender(user, count, k)) == states[-1].recommend_fast(
                user, count, k
            )
        user_ids = list(states[-1].users)
        assert_matches_oracle(r, states[-1], user_ids[-3:], count, k)
    with Recommendare(home=home) as reopened:
        assert_matches_oracle(reopened, states[-1], [user_ids[0], user_ids[-1]], count, k)


@pytest.mark.parametrize("has_demographics", [True, False])
@pytest.mark.parametrize("max_table_size", [0, 99])
def test_large_library_code_paths_match_oracle(monkeypatch, has_demographics, max_table_size):
    """Blocks are tiny, and there are enough users for `cosine` to search the nearest few first."""
    monkeypatch.setattr("recommendare.data.sparse.BLOCK_NNZ", 16)
    monkeypatch.setattr(cosine, "INITIAL_SEARCH_FACTOR", 1)
    monkeypatch.setattr(cosine, "SEARCH_GROWTH_FACTOR", 2)
    monkeypatch.setattr(slope_one, "MIN_DENSE_ROW_DENSITY", 0.5)
    monkeypatch.setattr(slope_one, "BATCH_BLOCK_RATINGS", 100)
    table_limits = {"max_table_movies": max_table_size, "max_batch_table_size": max_table_size}
    r, oracle = create_library_and_oracle(*generate_ratings(1, 50, 12), has_demographics)
    states = [oracle]
    with r:
        assert_matches_oracle(r, oracle, [7], 3, 2, **table_limits)
        for action, user, movie in [
            ("register", 0, 0),
            ("add movie", 0, 0),
            ("unrate", 4, 0),
            ("rate", 4, 11),
        ]:
            apply_step(r, states, (action, user, movie, 5, {"likes": ["Drama"], "age": 40}))
            apply_step(r, states, ("rate", 0, movie, 4.2, {}))
        oracle = states[-1]
        users = list(oracle.users)
        assert_matches_oracle(r, oracle, [users[-1], users[-5]], 3, 2, **table_limits)
        for movie in oracle.movies:
            expected = pytest.approx(oracle.predict_rating("hybrid", users[-5], movie, 3))
            assert r.predict(users[-5], [movie], "hybrid", **table_limits)[0] == expected
            assert r.predict_rating(users[-5], movie) == expected
