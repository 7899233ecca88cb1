"""`factors` on planted data, and its arithmetic against independent computations."""

from dataclasses import replace

import numpy as np
import pytest

from recommendare import Movie, User
from recommendare.errors import CancelledError
from recommendare.models import Checkpoint, Factors, TrainingData
from recommendare.models.algorithms.baseline import Baseline
from recommendare.progress import ignore_progress
from tests.support.libraries import create_library, generate_ratings
from tests.support.planted import (
    compute_rmse,
    create_pool,
    create_viewer,
    generate_planted_data,
    sum_last_column,
)

MOVIES = np.arange(80)
IS_HORROR = MOVIES % 4 == 2


@pytest.fixture(scope="module")
def planted():
    return generate_planted_data()


@pytest.fixture(scope="module")
def model(planted):
    return planted.pool.get(Factors)


def test_recovers_planted_factors(planted, model):
    unrated = (~planted.is_rated).nonzero()
    expected = planted.noiseless_ratings[unrated]
    assert compute_rmse(model.predict_pairs(*unrated) - expected) < 0.3
    assert compute_rmse(planted.pool.get(Baseline).predict_pairs(*unrated) - expected) > 0.7


def test_fold_in_equals_gaussian_process_mean(model):
    """The reference uses a kernel between movies, where the model solves for a vector of coefficients."""
    tables, links, rated = model.parameters.factors, model.parameters.links, np.array([3, 10, 11, 42, 70])
    viewer = create_viewer(dict(zip(rated, (7, 2, 9, 5.5, 4), strict=True)))
    mean, std, _ = tables.statistics
    design, learned = tables.design[:-1].astype(float), tables.implicit_factors.shape[1]
    prior_mean, variance_sums = np.zeros((2, design.shape[1]))
    prior_mean[:learned] = tables.count_priors[5] + tables.implicit_factors[rated].sum(axis=0) / 5**0.5
    variance_sums[1:learned] = tables.variances[rated, 1:].sum(axis=0)
    covariance = np.linalg.inv(tables.prior_precision + np.diag(variance_sums))
    expected = tables.biases[:-1] + design @ covariance @ tables.prior_precision @ prior_mean
    kernel = design @ covariance @ design[rated].T
    ratings = (viewer.values - mean) / std
    expected += kernel @ np.linalg.solve(kernel[rated] + np.eye(5), ratings - expected[rated])

    assert links.movies.tolist() == MOVIES.tolist()
    weights = np.zeros((80, 80))
    np.put_along_axis(weights, links.targets[:-1], links.weights[:-1], axis=1)
    expected += 0.7 * (ratings - expected[rated]) @ weights[rated] / (weights[rated].sum(axis=0) + 4)
    assert model.predict(viewer, MOVIES) == pytest.approx(mean + std * expected, abs=1e-4)


def test_contributions_account_for_whole_effect_of_ratings(model):
    """The remainder of a prediction depends on the number of ratings, but not on their movies or values."""
    first, second = (
        model.predict(viewer, MOVIES) - model.compute_contributions(viewer, MOVIES).sum(axis=1)
        for viewer in (create_viewer({1: 9, 2: 3, 30: 6}, 4), create_viewer({5: 1, 44: 8, 70: 8}, 4))
    )
    assert first == pytest.approx(second, abs=1e-4)


def test_explanation_terms_sum_to_prediction(planted, model):
    viewer = planted.data.get_viewer(8)
    summary, ratings = model.workings(viewer, 17)
    assert sum_last_column(summary) == pytest.approx(model.predict(viewer, np.array([17]))[0], abs=0.021)
    assert sum_last_column(ratings) == pytest.approx(float(summary.rows[-1][1]), abs=0.05)


def test_batch_predictions_equal_single_user_predictions(planted, model):
    users = np.array([7, 0, 299, 7])
    single = np.array(
        [model.predict_moments(planted.data.get_viewer(user), MOVIES) for user in users.tolist()]
    )
    cells = np.meshgrid(range(4), MOVIES, indexing="ij")
    batch = np.stack(model.predict_batch(users).predict_moments(*cells), axis=1)
    assert model.score_people(users) == pytest.approx(single[:, 0], abs=1e-3)
    assert batch.dtype == np.float32
    assert batch == pytest.approx(single, abs=1e-3)


def test_low_ratings_lower_similar_movies(model):
    ratings = {1: 7, 3: 6}
    before = model.predict(create_viewer(ratings), MOVIES)
    change = model.predict(create_viewer(ratings | {2: 1, 6: 1}), MOVIES) - before
    assert change[IS_HORROR].mean() < change[~IS_HORROR].mean() - 0.5
    assert change[IS_HORROR].mean() < -0.5


def test_reasons_are_contributions_of_similar_movies(model):
    viewer, movies = create_viewer({2: 9, 3: 1}), np.array([6, 7])
    (positive, *_), (negative, *_) = model.reasons(viewer, movies)
    contributions = model.compute_contributions(viewer, movies)
    assert (positive.movie_id, positive.weight) == (2, pytest.approx(contributions[0, 0]))
    assert (negative.movie_id, negative.weight) == (3, pytest.approx(contributions[1, 1]))
    assert negative.weight < 0 < positive.weight
    assert all(model.reasons(create_viewer({}), MOVIES))


def test_ratings_reduce_information_gain_of_similar_movies(model):
    before = model.compute_information_gain(create_viewer({}), MOVIES)
    ratios = model.compute_information_gain(create_viewer({2: 5, 6: 5, 10: 5}), MOVIES) / before
    assert 0 < ratios[IS_HORROR].mean() < 0.8 * ratios[~IS_HORROR].mean() < 0.8


def test_intervals_cover_80_percent_and_widen_for_noisy_users():
    is_noisy = np.arange(500) % 2 == 1
    planted = generate_planted_data(500, noise=np.where(is_noisy, 0.9, 0.3)[:, None])
    model, viewers = planted.pool.get(Factors), map(planted.data.get_viewer, range(500))
    lower, upper = np.stack([model.predict_intervals(viewer, MOVIES) for viewer in viewers], axis=1)
    is_covered = (lower <= planted.ratings) & (planted.ratings <= upper)
    assert 0.77 <= is_covered[~planted.is_rated].mean() <= 0.83
    assert (upper - lower)[is_noisy].mean() > 1.2 * (upper - lower)[~is_noisy].mean()


def test_leave_one_out_predictions_match_refits():
    """A movie with few raters is biased toward each of them, which the formula must remove.

    The reference refits without each rating. Errors on other movies would be another sample, about 3% apart.
    """
    planted = generate_planted_data(40, 300, density=0.25, noise=0.6)
    data, model = planted.data, planted.pool.get(Factors)
    (users, movies), ratings = planted.is_rated.nonzero(), planted.ratings[planted.is_rated]
    records = [data.films[movie] for movie in range(300)], [data.users[user] for user in range(40)]
    folds, refitted = np.random.default_rng(0).integers(20, size=len(ratings)), np.empty(len(ratings))
    for fold in range(20):
        is_test = folds == fold
        pool = create_pool(users[~is_test], movies[~is_test], ratings[~is_test], *records, top=10)
        refitted[is_test] = pool.get(Factors).predict_pairs(users[is_test], movies[is_test])
    leave_one_out = np.concatenate([model.predict_leave_one_out(data.get_viewer(user)) for user in range(40)])
    in_sample = model.predict_pairs(users, movies)
    assert compute_rmse(leave_one_out - ratings) == pytest.approx(compute_rmse(refitted - ratings), rel=0.02)
    assert compute_rmse(leave_one_out - refitted) < compute_rmse(in_sample - refitted) / 1.5
    assert compute_rmse(in_sample - ratings) < 0.9 * compute_rmse(refitted - ratings)


def test_links_pass_residuals_between_correlated_movies():
    """Each movie has a sequel that its raters rate alike, which is more than a few factors can represent."""
    rng = np.random.default_rng(0)
    ratings = (rng.normal(5, 1, (400, 60)).repeat(2, axis=1) + rng.normal(0, 0.3, (400, 120))).clip(0.5, 10)
    is_rated = rng.random(ratings.shape) < 0.4
    model = create_pool(*is_rated.nonzero(), ratings[is_rated], top=10).get(Factors)
    for movie in range(0, 120, 14):
        high, low = (model.predict(create_viewer({movie: rating}), np.arange(120)) for rating in (8, 2))
        change = high - low
        change[movie] = 0
        assert change.argmax() == movie + 1


def test_leave_one_out_prediction_is_independent_of_its_own_rating(planted, model):
    viewer = planted.data.get_viewer(3)
    ratings = dict(zip(viewer.films.tolist(), viewer.values.tolist(), strict=True))
    before = model.predict_leave_one_out(viewer)
    after = model.predict_leave_one_out(create_viewer(ratings | {int(viewer.films[4]): 10.0}, 3))
    assert after[4] == pytest.approx(before[4], abs=1e-3)
    assert after[5] != pytest.approx(before[5], abs=1e-3)


def test_stated_likes_and_added_movies_apply_without_refit():
    planted = generate_planted_data(150)
    model, data = planted.pool.get(Factors), planted.data
    parts = model.parts
    for genre in ("Horror", "Comedy"):
        data.films.set_record(data.films.ids.add_id(genre), Movie(genre, genre, 1990, (genre,)))
    data.users.set_record(data.users.ids.add_id("fan"), User("fan", age=99, gender="X", likes=("Horror",)))
    data.invalidate()
    added_movies, viewer = np.array([80, 81]), data.get_viewer(150)
    gain = model.predict(viewer, MOVIES) - model.predict(create_viewer({}), MOVIES)
    assert gain[IS_HORROR].mean() > gain[~IS_HORROR].mean() + 0.25
    assert "you like Horror" in map(str, model.reasons(viewer, added_movies)[0])
    horror, comedy = model.predict(create_viewer({2: 9, 6: 9, 0: 2, 4: 2}), added_movies)
    assert horror > comedy + 2
    assert model.parts is parts


@pytest.mark.parametrize("scale", [0.1, 10])
def test_predictions_are_invariant_to_rating_scale(planted, model, scale):
    scaled_model, unrated = (
        generate_planted_data(scale=scale).pool.get(Factors),
        (~planted.is_rated).nonzero(),
    )
    assert scaled_model.predict_pairs(*unrated) / scale == pytest.approx(
        model.predict_pairs(*unrated), abs=0.01
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("users", "movies", "ratings"),
    [
        ([0], [0], [3]),
        (np.arange(1500) // 30, np.arange(1500) % 30, [4] * 1500),
        (np.arange(1500), np.arange(1500), np.arange(1500) % 2),
        ([0] * 1200, np.arange(1200), np.arange(1200) % 101),
        (np.arange(1200), [0] * 1200, np.arange(1200) % 5 + 1),
    ],
    ids=["one rating", "constant", "diagonal", "one user", "one movie"],
)
def test_degenerate_data_gives_bounded_predictions(users, movies, ratings):
    pool = create_pool(users, movies, ratings)
    model, viewer = pool.get(Factors), pool.data.get_viewer(0)
    means, deviations = model.predict_moments(viewer, np.arange(len(pool.data.films)))
    for predictions in (means, model.predict_leave_one_out(viewer)):
        assert min(ratings) - 0.5 <= predictions.min() <= predictions.max() <= max(ratings) + 0.5
    assert 0 < deviations.min() <= deviations.max() < max(ratings)


def test_fit_succeeds_after_all_ratings_are_removed():
    with create_library([(1, 1, 4), (1, 2, 2)]) as r:
        r.remove_rating(1, 1)
        r.remove_rating(1, 2)
        assert len(r.recommend(1, algorithm="factors")) == 2


def test_checkpoint_records_entered_ratings_that_fit_saw():
    with create_library(*generate_ratings(0, 20, 24)) as r:
        r.rate_movies(r.register_user(), {1: 5, 20: 1, 21: 5})
        r.prepare("factors")
        pool = r.session.library.models
        model, viewer = pool.get(Factors), pool.data.get_viewer(20)
        corrected_rmse = compute_rmse(model.predict_leave_one_out(viewer) - viewer.values)
        without_edits = replace(model.parameters, edits=replace(model.parameters.edits, values=np.zeros(3)))
        pool.training.add_checkpoint(model, Checkpoint(without_edits.to_arrays(), 3))
        assert corrected_rmse > compute_rmse(model.predict_leave_one_out(viewer) - viewer.values)


def test_threaded_fit_equals_serial_fit_and_can_be_cancelled(monkeypatch, planted, model):
    serial_design, training = model.parameters.factors.design, TrainingData.from_data(planted.data)
    monkeypatch.setattr("recommendare.models.linalg.MIN_PARALLEL_RATINGS", 0)
    assert model.fit(training, ignore_progress)["films.design"] == pytest.approx(serial_design, abs=1e-3)

    def cancel(stage, done, total):
        if stage == "Learning tastes":
            raise CancelledError

    with pytest.raises(CancelledError):
        model.fit(training, cancel)
