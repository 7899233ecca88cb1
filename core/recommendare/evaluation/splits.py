"""Train/test splits of ratings, and the training data of a fold. No split reads a rating's value.

To add a protocol, list it in `measures.PROTOCOLS`, and add a case to `describe_protocol` and `split_ratings`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recommendare.data import Catalogue, Dataset, MovieData, RatingArrays, UserTable
from recommendare.errors import InputError
from recommendare.records import Scale
from recommendare.results.experiments import Plan
from recommendare.text import format_count, round_rating

_TRAIN_FRACTION = 0.8


class Split(NamedTuple):
    is_test: np.ndarray
    """Shape (ratings,). The other ratings are training data."""
    is_newcomer: np.ndarray
    """Shape (users,): the users who register after the models are fitted."""


def get_rating_users(dataset: Dataset) -> np.ndarray:
    """Return the user index of each rating."""
    return np.repeat(np.arange(dataset.metadata.user_count), np.diff(dataset.ratings.indptr))


def get_default_protocol(dataset: Dataset) -> str:
    return "k-fold" if dataset.ratings.folds is None else "publisher"


def get_unsupported_reason(dataset: Dataset, protocol: str) -> str | None:
    """Return why `protocol` cannot split `dataset`, or None if it can."""
    if protocol == "publisher" and dataset.ratings.folds is None:
        return "This data set came with no folds of its own. Use k-fold."
    if protocol in ("time", "latest") and dataset.ratings.times is None:
        return "This data set has no real times to split by. Use k-fold."
    return None


def describe_protocol(dataset: Dataset, plan: Plan) -> tuple[int, str]:
    """Return the fold count and a short description, or raise `InputError` if the plan cannot be used."""
    if reason := get_unsupported_reason(dataset, str(plan.protocol)):
        raise InputError(reason, "protocol")
    match plan.protocol:
        case "k-fold":
            if plan.folds < 2:
                raise InputError(f"k-fold needs 2 folds or more; got {plan.folds}.", "folds")
            return plan.folds, f"{plan.folds} random folds"
        case "publisher" if dataset.ratings.folds is not None:
            fold_count = int(dataset.ratings.folds.max())
            return fold_count, f"the publisher's {fold_count} folds"
        case "newcomer":
            ratings, draws = format_count(plan.given, "rating"), format_count(plan.folds, "draw")
            return plan.folds, f"newcomers with {ratings}, {draws}"
        case "time":
            return 1, "the latest fifth of all ratings"
        case "latest":
            return 1, "each person's latest fifth"
        case _:
            return 1, "your training and test files"


def split_ratings(dataset: Dataset, plan: Plan, fold: int) -> Split:
    """Return the split of one fold, counted from 0. Raise `InputError` if either side would be empty."""
    users, indptr, times = get_rating_users(dataset), dataset.ratings.indptr, dataset.ratings.times
    is_newcomer = np.zeros(dataset.metadata.user_count, bool)
    # In the time-ordered protocols, ratings that share a timestamp stay together, on the training side.
    match plan.protocol:
        case "k-fold":
            is_test = np.random.default_rng(plan.seed).permutation(len(users)) % plan.folds == fold
        case "time" if times is not None:
            is_test = times > np.quantile(times, _TRAIN_FRACTION, method="inverted_cdf")
        case "latest" if times is not None:
            last_train_rows = indptr[:-1] + np.ceil(np.diff(indptr) * _TRAIN_FRACTION - 1e-9).astype(int) - 1
            is_test = times > times[np.lexsort((times, users))][last_train_rows[users]]
        case "newcomer":
            ids = dataset.users.ids
            is_newcomer = (ids if isinstance(ids, np.ndarray) else np.arange(1, len(ids) + 1)) % 5 == 0
            sort_keys = np.random.default_rng(plan.seed + fold).random(len(users))
            positions = np.empty(len(users), int)
            positions[np.lexsort((sort_keys, users))] = np.arange(len(users)) - indptr[users]
            is_test = is_newcomer[users] & (positions >= plan.given)
        case _:
            is_test = np.asarray(dataset.ratings.folds) == fold + 1
    if not is_test.any():
        raise InputError(f"The protocol {plan.protocol} leaves no ratings to test on.", "protocol")
    if (is_test | is_newcomer[users]).all():
        raise InputError(f"The protocol {plan.protocol} leaves no ratings to train on.", "protocol")
    return Split(is_test, is_newcomer)


class Fold:
    """The training data and the test ratings of a split.

    Attributes:
        data: The training data, which is all that a model receives.
        user_indices: Maps a user's index in the full data set to the index in `data`. Newcomers are last.
        test_users: The user of each test rating, as an index into the full data set.
    """

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self._dataset, self._split, self._rating_users = dataset, split, get_rating_users(dataset)
        self.data = MovieData(self._build_training_dataset())
        self.user_indices = split.is_newcomer.argsort(kind="stable").argsort()
        self.test_users = self._rating_users[split.is_test]
        self.test_movies = dataset.ratings.movie_indices[split.is_test].astype(np.intp)
        self.test_values = dataset.ratings.values[split.is_test].astype(np.float64)

    def register_newcomers(self) -> None:
        """Add the newcomers and their training ratings as live edits. Call this after fitting."""
        data, ratings, (is_test, is_newcomer) = self.data, self._dataset.ratings, self._split
        if not is_newcomer.any():
            return
        users = UserTable(self._dataset, Catalogue(self._dataset))
        for index in np.flatnonzero(is_newcomer).tolist():
            user = users[index]
            data.users.set_record(data.users.ids.add_id(str(user.id)), replace(user, added=True))
        rows = is_newcomer[self._rating_users] & ~is_test
        user_indices = self.user_indices[self._rating_users[rows]].tolist()
        movie_indices, values = ratings.movie_indices[rows].tolist(), ratings.values[rows].tolist()
        for user_index, movie_index, value in zip(user_indices, movie_indices, values, strict=True):
            data.rating_edits.set_rating(user_index, movie_index, value)
        data.invalidate()

    def _build_training_dataset(self) -> Dataset:
        """Pass each part explicitly, so that nothing derived from test ratings can leak."""
        dataset, ratings, is_known = self._dataset, self._dataset.ratings, ~self._split.is_newcomer
        rows = ~self._split.is_test & is_known[self._rating_users]
        counts = np.bincount(self._rating_users[rows], minlength=len(is_known))[is_known]
        values = ratings.values[rows]
        # The scale is recomputed too, because a loaded table's maximum may be its highest rating.
        lowest, highest = round_rating(values.min()), round_rating(values.max())
        scale = Scale(lowest, highest, highest or 1.0)
        return Dataset(
            metadata=replace(
                dataset.metadata, scale=scale, user_count=len(counts), rating_count=len(values), notes=[]
            ),
            ratings=RatingArrays(
                indptr=np.append(0, counts.cumsum()).astype(np.int32),
                movie_indices=ratings.movie_indices[rows],
                values=values,
                times=None if ratings.times is None else ratings.times[rows],
            ),
            movies=dataset.movies,
            users=dataset.users.select(np.flatnonzero(is_known)),
            tags=dataset.tags,
            friendships=np.zeros((0, 2), np.int32),
        )
