"""The classic methods on examples whose results can be computed manually."""

from math import sqrt

import pytest

from recommendare import Movie, Recommendare, User
from tests.support.libraries import create_library, generate_ratings, get_movie_ids

TABLE = {1: (4, 3, 4), 2: (5, 2, None), 3: (None, 3.5, 4), 4: (5, None, 3)}
ROWS = [
    (user, movie, rating)
    for user, row in TABLE.items()
    for movie, rating in zip("ABC", row, strict=True)
    if rating
]


def test_slope_one_matches_documented_example():
    with create_library(ROWS) as r:
        assert r.predict(2, ["C"], "slope-one") == r.predict_many([(2, "C")], "slope-one") == [3.375]
        assert (r.deviation("C", "A").value, r.deviation("C", "A").count) == (-1, 2)
        assert r.explain(2, "C", "slope-one").workings[0].rows == (
            ("Item A", "5", "-1.00", "2"),
            ("Item B", "2", "+0.75", "2"),
        )


def get_reason_texts(r, user, algorithm):
    return {pick.movie_id: list(map(str, pick.reasons)) for pick in r.recommend(user, 9, algorithm)}


def test_slope_one_reason_sums_to_prediction():
    # For C, A implies 5 - 2 = 3 with weight 2, and B and D each imply 4 + 1 = 5 with weight 2.
    rows = [(1, "A", 5), (1, "B", 4), (1, "D", 4)]
    rows += [(user, *rating) for user in (2, 3) for rating in (("A", 5), ("B", 2), ("C", 3), ("D", 2))]
    with create_library([*rows, (3, "E", 2), (4, "B", 2), (4, "E", 3), (5, "E", 2)]) as r:
        assert r.predict(1, ["C"], "slope-one") == pytest.approx([13 / 3])
        assert get_reason_texts(r, 1, "slope-one")["C"] == [
            "you gave Item A and 2 more a weighted mean of 4.33, and others rate this +0.00 against them"
        ]
        # For E: (5 + 4·2 + 4) / 4 = 4.25, and (-3 + 0 + 1 + 0) / 4 = -0.5.
        assert r.predict(1, ["E"], "slope-one") == [3.75]
        assert get_reason_texts(r, 1, "slope-one")["E"] == [
            "you gave Item B and 2 more a weighted mean of 4.25, and others rate this -0.50 against them"
        ]
        assert get_reason_texts(r, 5, "slope-one")["C"] == [
            "you gave Item E 2, and others rate this +1.00 against it"
        ]


@pytest.mark.parametrize("algorithm", ["hybrid", "best", "fast", "serendipity"])
def test_hybrid_reason_states_both_unclipped_components(algorithm):
    # User 1 is the only neighbour. Slope One adds user 1's deviations, 3 and 1, to user 2's rating of 5.
    with create_library([(1, 1, 1), (1, 2, 4), (1, 3, 2), (2, 1, 5)]) as r:
        reasons = get_reason_texts(r, 2, algorithm)
        assert r.predict(2, [2, 3], algorithm) == [5, 4]
        assert reasons[3][0] == "the mean of 2.00 from similar people and 6.00 from Slope One"
        assert reasons[3][1] == "you gave Item 1 5, and others rate this +1.00 against it"
        assert reasons[2][0] == "the mean of 4.00 from similar people and 8.00 from Slope One (clipped to 5)"
        assert get_reason_texts(r, 2, "slope-one")[3] == [f"{reasons[3][1]} (clipped to 5)"]


def test_cosine_reason_states_prediction():
    users = [User(user, gender="F") for user in (1, 2, 3)]
    with create_library([(1, 1, 3), (2, 2, 2), (3, 2, 3)], users=users) as r:
        assert get_reason_texts(r, 1, "cosine")[2][:2] == [
            "its most similar raters give it a weighted mean of 2.50",
            "Person 2 (similarity 1.00) gave it 2",
        ]


def test_hybrid_reason_names_only_defined_component():
    with create_library([(1, 1, 4), (2, 2, 3)], users=[User(1, gender="F"), User(2, gender="F")]) as r:
        assert get_reason_texts(r, 1, "hybrid")[2][0] == "3.00 from similar people alone"


def test_age_is_min_max_scaled_by_loaded_range():
    users = [User(1, age=24, gender="M"), User(2, age=7, gender="M"), User(3, age=73)]
    with create_library(ROWS, users=users) as r:
        norm = sqrt(1 + (17 / 66) ** 2)
        assert r.similarity(1, 3) == pytest.approx(17 / 66 / norm)
        assert r.similarity(1, r.register_user({"age": 99, "sex": "m"})) == pytest.approx(
            (1 + 17 / 66) / norm / sqrt(2)
        )
        assert r.similarity(1, 4) == 0


def test_lists_are_ranked_before_clipping():
    rows = [(1, 1, 1), (1, 2, 4), (1, 3, 5), (2, 1, 5), (3, 2, 3)]
    with create_library(rows) as r:
        picks = r.recommend(2, 2, "slope-one")
        assert [(p.movie_id, p.score, p.predicted_rating) for p in picks] == [(3, 9, 5), (2, 8, 5)]


def test_hybrid_falls_back_to_baseline_and_sets_flag():
    with create_library(ROWS, [Movie("D", "Unseen")]) as r:
        assert r.explain(1, "D", "hybrid").fallback
        assert r.predict_rating(1, "D") == r.predict(1, ["D"], "baseline")[0]


def test_serendipity_samples_liked_movies_of_neighbours():
    with create_library(*generate_ratings(3, 20, 60)) as r:
        liked = {
            movie
            for neighbour in r.neighbours(1, 3)
            for movie, rating in r.ratings(neighbour.person.id).items()
            if rating >= 4
        }
        draws = [get_movie_ids(r.serendipity_recommender(1, 2, 3, seed=seed)) for seed in range(60)]
        assert {movie for draw in draws for movie in draw} == liked - set(r.ratings(1))
        assert get_movie_ids(r.serendipity_recommender(1, 2, 3, seed=0)) == draws[0]


def test_slope_one_rmse_search_and_duplicates_on_ml_100k(test_data, tmp_path):
    source = test_data / "ml-100k"
    (directory := tmp_path / "u1").mkdir()
    for name, original in [("u.item", "u.item"), ("u.user", "u.user"), ("u.data", "u1.base")]:
        (directory / name).write_bytes((source / original).read_bytes())
    test_rows = [line.split() for line in (source / "u1.test").read_text().splitlines()]
    with Recommendare() as r:
        assert "unknown" not in r.load(directory).genres
        predictions = r.predict_many([row[:2] for row in test_rows], "slope-one")
        errors = [
            (prediction - float(row[2])) ** 2 for prediction, row in zip(predictions, test_rows, strict=True)
        ]
        assert sqrt(sum(errors) / len(errors)) == pytest.approx(0.9506, abs=0.00005)
        assert r.search_movies("12 monk")[0].movie.title == "Twelve Monkeys"
        assert r.search_movies("se7en")[0].movie.id == 11
        user = r.register_user()
        r.user_rate_movie(user, 246, 5)
        assert 268 not in get_movie_ids(r.recommend(user, 2000, "popular", reasons=False))
