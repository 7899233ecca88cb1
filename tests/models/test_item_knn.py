"""`item-knn` against its definition, written with dense matrices."""

import numpy as np
import pytest

from recommendare.models.algorithms.item_knn import ItemKnn
from tests.support.planted import (
    compute_rmse,
    create_pool,
    create_viewer,
    generate_planted_data,
    sum_last_column,
)

MOVIES = np.arange(40)


@pytest.fixture(scope="module")
def planted():
    return generate_planted_data(200, 40)


def predict_by_definition(planted, user, k):
    is_rated, mean = planted.is_rated, planted.ratings[planted.is_rated].mean()
    centred, user_biases = (planted.ratings - mean) * is_rated, np.zeros((len(is_rated), 1))
    for _ in range(4):
        movie_biases = ((centred - user_biases) * is_rated).sum(axis=0) / (is_rated.sum(axis=0) + 5)
        user_biases = (((centred - movie_biases) * is_rated).sum(axis=1) / (is_rated.sum(axis=1) + 8))[
            :, None
        ]
    residuals = (centred - movie_biases - user_biases) * is_rated
    norms = np.sqrt((residuals**2).sum(axis=0) + 40 * np.mean(residuals[is_rated] ** 2))
    for movie, similarities in enumerate(residuals.T @ residuals / np.outer(norms, norms)):
        rated = [
            other for other in np.flatnonzero(is_rated[user]) if other != movie and similarities[other] > 0
        ]
        nearest = sorted(rated, key=similarities.__getitem__, reverse=True)[:k]
        offset = similarities[nearest] @ residuals[user, nearest] / (similarities[nearest].sum() + 0.2)
        yield mean + movie_biases[movie] + user_biases[user, 0] + offset if nearest else np.nan


@pytest.mark.parametrize("k", [1, 3, 10**30])
def test_predictions_match_definition(planted, k):
    model = planted.pool.get(ItemKnn, neighbours=k)
    for user in (0, 57):
        expected = pytest.approx(list(predict_by_definition(planted, user, k)), abs=1e-4, nan_ok=True)
        assert model.predict(planted.data.get_viewer(user), MOVIES).tolist() == expected
        assert model.predict_pairs(np.full(40, user), MOVIES).tolist() == expected


def test_low_rating_lowers_nearest_movie_and_is_a_reason(planted):
    model, viewer = planted.pool.get(ItemKnn), create_viewer({2: 1, 3: 9})
    nearest = model.parameters.neighbours[2, :1]
    assert model.predict(viewer, nearest) < model.predict(create_viewer({2: 9, 3: 1}), nearest) - 1
    assert any(reason.movie_id == 2 and reason.weight < 0 for reason in model.reasons(viewer, nearest)[0])


def test_explanation_terms_sum_to_prediction(planted):
    model, viewer = planted.pool.get(ItemKnn, neighbours=3), planted.data.get_viewer(5)
    summary, neighbours = model.workings(viewer, 9)
    assert sum_last_column(summary) == pytest.approx(model.predict(viewer, np.array([9]))[0], abs=0.016)
    assert len(neighbours.rows) == 3
    assert sum_last_column(neighbours) == pytest.approx(float(summary.rows[-1][1]), abs=0.021)


def test_truncated_neighbour_lists_still_score_every_movie(planted):
    model = planted.pool.get(ItemKnn, max_neighbour_movies=25, max_table_size=400)
    users, movies = (~planted.is_rated).nonzero()
    errors = model.predict_pairs(users, movies) - planted.noiseless_ratings[users, movies]
    is_predicted = ~np.isnan(errors)
    assert model.parameters.neighbours.shape == (40, 10)
    assert set(movies[is_predicted]) == set(MOVIES)
    assert compute_rmse(errors[is_predicted]) < 0.75 * planted.noiseless_ratings.std()


@pytest.mark.filterwarnings("error")
def test_constant_ratings_give_no_neighbours():
    model = create_pool([0, 0, 1, 1], [0, 1, 0, 1], [3] * 4).get(ItemKnn)
    assert np.isnan(model.predict(create_viewer({0: 3}), np.arange(2))).all()
