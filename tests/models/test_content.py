"""`content` on a catalogue that is small enough to predict each order."""

import numpy as np
import pytest

from recommendare import Movie, User
from recommendare.models.algorithms.baseline import Baseline
from recommendare.models.algorithms.content import Content
from tests.support.planted import (
    compute_rmse,
    create_pool,
    create_viewer,
    generate_planted_data,
    sum_last_column,
)

CATALOGUE = [
    Movie(0, "Seen", 1982, ("Horror",)),
    Movie(1, "Same tag", 1985, ("Horror",)),
    Movie(2, "Same decade", 1985, ("Horror",)),
    Movie(3, "Same genre", 1935, ("Horror",)),
    Movie(4, "Unknown comedy", 1935, ("Comedy",)),
    Movie(5, "Liked comedy", 1935, ("Comedy",)),
]
MOVIES = np.arange(6)


@pytest.fixture(scope="module")
def model():
    users, tags = [User(0), User(1, likes=("Horror",))], {(0, "arctic"): 3, (1, "arctic"): 3}
    return create_pool([0], [5], [5], CATALOGUE, users, tags=tags).get(Content)


def test_score_is_monotonic_in_shared_features(model):
    assert (np.diff(model.score(create_viewer({0: 5}), MOVIES[1:5])) < 0).all()
    assert (np.diff(model.score(create_viewer({0: 1}), MOVIES[1:5])) > 0).all()


def test_like_count_breaks_ties(model):
    unrated, liked = model.score(create_viewer({0: 5}), MOVIES[4:])
    assert liked > unrated


def test_stated_likes_apply_without_ratings(model):
    viewer = model.data.get_viewer(1)
    assert model.score(viewer, MOVIES).argmax() < 4
    assert str(model.reasons(viewer, MOVIES[3:4])[0][0]) == "you like Horror"


def test_reasons_name_features_and_rated_movie(model):
    viewer = create_viewer({0: 5})
    ((feature_reason, movie_reason),) = model.reasons(viewer, MOVIES[2:3])
    assert (feature_reason.text, movie_reason.movie_id) == ("you like Horror and the 1980s", 0)
    assert feature_reason.weight < movie_reason.weight == pytest.approx(model.score(viewer, MOVIES[2:3])[0])


def test_explanation_terms_sum_to_score_and_prediction(model):
    viewer, movies = create_viewer({0: 5, 4: 1}), MOVIES[1:2]
    score_step, prediction_step = model.workings(viewer, 1)
    assert "“arctic”" in [name for name, _ in score_step.rows]
    assert sum_last_column(score_step) == pytest.approx(model.score(viewer, movies)[0], abs=0.03)
    assert sum_last_column(prediction_step) == pytest.approx(model.predict(viewer, movies)[0], abs=0.03)


def test_recovers_planted_genre_preferences():
    planted = generate_planted_data(100)
    unrated = (~planted.is_rated).nonzero()
    content_rmse, baseline_rmse = (
        compute_rmse(
            planted.pool.get(model_type).predict_pairs(*unrated) - planted.noiseless_ratings[unrated]
        )
        for model_type in (Content, Baseline)
    )
    assert content_rmse < 0.9 * baseline_rmse
