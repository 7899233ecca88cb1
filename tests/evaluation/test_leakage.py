"""No test rating reaches a model, the splits are as documented, and the library is not modified."""

from dataclasses import replace

import numpy as np
import pytest

from recommendare import Recommendare
from recommendare.data import IdColumn, RatingTable, build_dataset
from recommendare.errors import FormatError, InputError
from recommendare.evaluation import LibrarySnapshot, MovieEvaluator
from recommendare.evaluation.evaluator import Trial
from recommendare.evaluation.plans import expand_model_specs
from recommendare.evaluation.splits import Fold, get_rating_users, split_ratings
from recommendare.models import BUILTIN_MODELS, Pipeline, rank_for_users
from recommendare.progress import ignore_progress
from recommendare.results.experiments import Plan
from tests.support.experiments import get_reproducible_results, write_rating_file
from tests.support.libraries import create_library, generate_ratings


def build_timed_dataset(**options):
    rows, movies, users = generate_ratings(3, 30, 24, rating_values=(2, 3, 4))
    user_ids, movie_ids, values = map(np.array, zip(*rows, strict=True))
    rng = np.random.default_rng(0)
    times, folds = rng.integers(1, 13, len(rows)), rng.integers(1, 4, len(rows))
    table = RatingTable(IdColumn(user_ids), IdColumn(movie_ids), values, times, folds)
    return build_dataset("timed", table, movies, users, top=5, **options)


def replace_test_ratings(dataset, plan):
    """Both new values are outside the training range, and a rating of 5 also implies liked genres."""
    values, is_test = dataset.ratings.values.copy(), split_ratings(dataset, plan, 0).is_test
    values[is_test] = np.resize([5, 5, 0.5], is_test.sum())
    metadata = replace(dataset.metadata, scale=replace(dataset.metadata.scale, lowest=0.5, highest=5))
    return replace(dataset, metadata=metadata, ratings=replace(dataset.ratings, values=values))


def record_model_outputs(dataset, plan):
    """Return the predictions and all users' lists from inside real trials, and the last squared error."""
    outputs, predict = [], Pipeline.predict_pair_ratings

    def record_predictions(pipeline, users, movies):
        predictions = predict(pipeline, users, movies)
        outputs.append(predictions.values.tolist())
        return predictions

    def record_lists(pipeline, users, count, progress):
        lists = rank_for_users(pipeline, np.arange(len(pipeline.data.users)), count)
        outputs.append([movies.tolist() for movies in lists])
        return [lists[user] for user in users]

    evaluator = MovieEvaluator(dataset, plan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pipeline, "predict_pair_ratings", record_predictions)
        patch.setattr("recommendare.evaluation.movies.rank_for_users", record_lists)
        results = [evaluator.evaluate(Trial(spec, 0), ignore_progress) for spec in expand_model_specs(plan)]
    return outputs, results[-1].ratios["rmse"][0].sum()


@pytest.mark.parametrize("protocol", ["k-fold", "newcomer"])
def test_model_outputs_do_not_depend_on_test_ratings(protocol):
    plan = Plan((*(model.name for model in BUILTIN_MODELS), "cosine:neighbours=9"), protocol, given=3)
    dataset = build_timed_dataset()
    outputs, error = record_model_outputs(dataset, plan)
    new_outputs, new_error = record_model_outputs(replace_test_ratings(dataset, plan), plan)
    assert len(outputs) > len(BUILTIN_MODELS)
    assert outputs == new_outputs
    assert error != new_error


@pytest.mark.parametrize("protocol", ["k-fold", "publisher", "time", "latest", "newcomer"])
def test_training_data_does_not_depend_on_test_ratings(protocol):
    plan, dataset = Plan(protocol=protocol), build_timed_dataset()
    altered = replace_test_ratings(dataset, plan)
    fold, altered_fold = (Fold(data, split_ratings(data, plan, 0)) for data in (dataset, altered))
    fold.register_newcomers()
    altered_fold.register_newcomers()
    assert fold.data.dataset.metadata == altered_fold.data.dataset.metadata
    np.testing.assert_equal(fold.data.dataset.to_arrays(), altered_fold.data.dataset.to_arrays())
    ratings = fold.data.ratings.matrix().toarray()
    np.testing.assert_equal(ratings, altered_fold.data.ratings.matrix().toarray())
    assert not ratings[fold.user_indices[fold.test_users], fold.test_movies].any()
    assert np.count_nonzero(ratings) + len(fold.test_movies) == dataset.metadata.rating_count


def test_k_fold_tests_each_rating_once_and_depends_on_seed():
    dataset, plan = build_timed_dataset(), Plan(protocol="k-fold", folds=4)
    is_test = np.array([split_ratings(dataset, plan, fold).is_test for fold in range(4)])
    assert (is_test.sum(axis=0) == 1).all()
    assert np.ptp(is_test.sum(axis=1)) <= 1
    assert (split_ratings(dataset, replace(plan, seed=1), 0).is_test != is_test[0]).any()


def test_time_splits_keep_equal_timestamps_together():
    dataset = build_timed_dataset()
    times, users = dataset.ratings.times, get_rating_users(dataset)
    is_test = split_ratings(dataset, Plan(protocol="time"), 0).is_test
    assert times[is_test].min() > times[~is_test].max()
    assert 0.1 < is_test.mean() <= 0.2
    is_test = split_ratings(dataset, Plan(protocol="latest"), 0).is_test
    for user in np.unique(users[is_test]):
        rows = users == user
        assert times[rows & is_test].min() > times[rows & ~is_test].max()
        assert is_test[rows].mean() <= 0.2


def test_newcomers_are_absent_from_fit_and_then_have_given_ratings():
    dataset = build_timed_dataset()
    fold = Fold(dataset, split_ratings(dataset, Plan(protocol="newcomer", given=3), 0))
    assert fold.data.users.ids.tolist() == [user_id for user_id in range(1, 31) if user_id % 5]
    fold.register_newcomers()
    viewers = [fold.data.get_viewer(fold.data.users.get_index(user_id)) for user_id in range(5, 31, 5)]
    assert [len(viewer.films) for viewer in viewers] == [3] * 6


@pytest.mark.parametrize(("protocol", "reason"), [("time", "no real times"), ("publisher", "no folds")])
def test_unsupported_protocol_is_rejected(small_library, protocol, reason):
    assert reason in small_library.list_protocols()[protocol]
    with pytest.raises(InputError, match=reason):
        small_library.evaluate(["baseline"], protocol)


def test_edits_are_evaluated_like_loaded_data(small_library, tmp_path):
    r, (rows, movies, users) = small_library, generate_ratings(1, 40, 30)
    original = r.evaluate(["hybrid"], count=0)
    user_id, movie_id = r.register_user({"age": 30}), r.add_movie({"title": "Arrival"})
    edits = [(user_id, movie_id, 5), (user_id, 2, 1), (*rows[0][:2], 4.5)]
    for row in edits:
        r.user_rate_movie(*row)
    user, movie = replace(r.user(user_id), added=False), replace(r.movie(movie_id), added=False)
    with create_library(
        rows[1:] + edits, [*movies, movie], [*users, user], home=tmp_path / "other"
    ) as loaded:
        expected = get_reproducible_results(loaded.evaluate(["hybrid"]))
    assert get_reproducible_results(r.evaluate(["hybrid"])) == expected
    assert "the data has changed" in r.repeat(original).notes[0]
    while r.history():
        r.undo()
    assert r.evaluate(["baseline"], count=0).fingerprint == original.fingerprint


def test_edited_ratings_are_latest_and_tags_are_excluded():
    plan = Plan(protocol="time")
    with Recommendare() as r:
        r.load(build_timed_dataset(tags={(1, "twist"): 2}), "timed", prepare=False)
        r.user_rate_movie(1, 24, 5)
        assert "Tags are left out" in r.evaluate(["baseline"], "time").notes[-1]
        dataset = LibrarySnapshot(r.session.library.data, {("1", "24"): 2_000_000_000}).build_dataset(plan)
    assert not len(dataset.tags.tag_indices)
    assert dataset.ratings.values[split_ratings(dataset, plan, 0).is_test].max() == 5


def test_experiment_writes_only_its_run(small_library):
    r = small_library
    r.user_rate_movie(1, 30, 5)
    store, log_id = r.session.store, r.session.library.change_log.log_id

    def read_state():
        records = {key: value for key, value in store.read_records("").items() if not key.startswith("run:")}
        return records, store.list_blobs(), store.read_log(log_id, 0), r.recommend(1, 5, "hybrid"), r.info()

    expected = read_state()
    r.evaluate(["factors", "hybrid"], "newcomer", folds=1)
    assert read_state() == expected


def test_files_are_made_disjoint_and_must_match_library(small_library, tmp_path):
    rows = generate_ratings(1, 40, 30)[0]
    train_rows, test_rows = rows[1::2], [*rows[::2], (1, 999, 4)]

    def evaluate_on(rows):
        train, test = (
            write_rating_file(tmp_path / "a.csv", rows),
            write_rating_file(tmp_path / "b.csv", test_rows),
        )
        return small_library.evaluate(["slope-one"], train=train, test=test)

    overlapping = evaluate_on(train_rows + test_rows[:50])
    assert get_reproducible_results(overlapping) == get_reproducible_results(evaluate_on(train_rows))
    assert "50 ratings in both files: left out of training." in overlapping.notes
    with pytest.raises(InputError, match="not in this library"):
        evaluate_on([(f"x{user}{movie}", movie, rating) for user, movie, rating in train_rows])
    with pytest.raises(FormatError, match=f"line {len(train_rows) + 2}: the rating 9 is outside"):
        evaluate_on([*train_rows, (1, 1, 9)])
