"""The data set of a movie experiment, copied from a library or read from training and test files."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import batched

import numpy as np

from recommendare.data import Dataset, IdColumn, IdMap, MovieData, RatingTable, build_dataset
from recommendare.errors import InputError
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Movie, User
from recommendare.results.experiments import Plan
from recommendare.text import format_count
lazy from recommendare.io import read_ratings

DEFAULT_MAX_USERS = 20_000
_MOVIE_BATCH_SIZE = 5_000


def sample_sorted(values: np.ndarray, max_count: int, seed: int) -> np.ndarray:
    """Return a sorted random sample of at most `max_count` of the sorted `values`. 0 means all."""
    if not max_count or len(values) <= max_count:
        return values
    return np.sort(np.random.default_rng([seed, len(values)]).choice(values, max_count, replace=False))


class LibrarySnapshot:
    """A library at one point in time. Construction is fast and needs the library's lock; no method does.

    `edit_times` has the timestamp of each rating in the overlay, by (user id, movie id).
    """

    def __init__(
        self,
        data: MovieData,
        edit_times: Mapping[tuple[str, str], float],
        progress: Progress = ignore_progress,
    ) -> None:
        self._data, self._edit_times, self._progress = data, edit_times, progress
        self._edits = data.ratings.overlay.edits
        self._users, self._movies = np.flatnonzero(data.users.present), np.flatnonzero(data.films.present)
        self._user_overlay, self._movie_overlay = dict(data.users.overlay), dict(data.films.overlay)

    def build_dataset(self, plan: Plan) -> Dataset:
        """Return the ratings of the plan's sample of users, with the library's movies and user attributes.

        With the protocol `files`, the ratings come from the files, and those of the test file are fold 1.

        Raises:
            InputError: If a file is missing or belongs to another library, or the users have no ratings.
            FormatError: If a file cannot be parsed, or has a rating outside the library's scale.
        """
        max_users = DEFAULT_MAX_USERS if plan.people is None else plan.people
        if plan.protocol != "files":
            users = sample_sorted(self._users, max_users, plan.seed)
            notes = _describe_sample(users, self._users)
            return self._assemble(self._merge_edits(users), users.tolist(), notes)
        if not (plan.train and plan.test):
            raise InputError("Give both a training file and a test file.", "test" if plan.train else "train")
        train, test = self._read_file(plan.train), self._read_file(plan.test)
        return self._merge_files(train, test, max_users, plan.seed)

    def _merge_edits(self, users: np.ndarray) -> RatingTable:
        """Return the current ratings of `users`: the base ratings with the overlay applied."""
        base, edits = self._data.dataset.ratings, self._edits
        base_users = users[users < len(base.indptr) - 1]
        counts = np.diff(base.indptr)[base_users]
        offsets = base.indptr[base_users] - (counts.cumsum() - counts)
        rows = np.repeat(offsets, counts) + np.arange(counts.sum())
        row_users = np.repeat(base_users, counts)
        edited_pairs = _encode_pairs(edits.users, edits.movies)
        is_edited = np.isin(_encode_pairs(row_users, base.movie_indices[rows]), edited_pairs)
        row_users, rows = row_users[~is_edited], rows[~is_edited]

        is_added = (edits.values > 0) & np.isin(edits.users, users)
        added_users, added_movies = edits.users[is_added], edits.movies[is_added]
        user_ids = list(map(str, self._data.users.ids.tolist()))
        movie_ids = list(map(str, self._data.films.ids.tolist()))
        added_pairs = zip(added_users.tolist(), added_movies.tolist(), strict=True)
        times = [self._edit_times[user_ids[user], movie_ids[movie]] for user, movie in added_pairs]
        # An added rating is in none of the publisher's folds, so it is always training data.
        folds = np.zeros(len(times), np.uint8)
        return RatingTable(
            IdColumn(np.concatenate([row_users, added_users]), user_ids),
            IdColumn(np.concatenate([base.movie_indices[rows], added_movies]), movie_ids),
            np.concatenate([base.values[rows], edits.values[is_added].astype(np.float32)]),
            None if base.times is None else np.concatenate([base.times[rows], np.array(times, np.int64)]),
            None if base.folds is None else np.concatenate([base.folds[rows], folds]),
        )

    def _read_file(self, path: str) -> RatingTable:
        # A scale that extended below 0 was shifted up when the library was loaded.
        shift = self._data.dataset.metadata.shift
        low, high = 0 - shift, self._data.scale.top - shift
        message = f"is outside this library's scale of {low:g} to {high:g}."
        table = read_ratings(path, self._progress, bounds=(low - 1e-6, high + 1e-6), bounds_message=message)
        return replace(table, values=table.values + np.float32(shift))

    def _merge_files(self, train: RatingTable, test: RatingTable, max_users: int, seed: int) -> Dataset:
        user_codes, user_ids = _concatenate_ids(train.users, test.users)
        movie_codes, movie_ids = _concatenate_ids(train.movies, test.movies)
        notes = [
            *_check_known_ids("people", user_ids, self._data.users.ids),
            *_check_known_ids("films", movie_ids, self._data.films.ids),
        ]
        folds = np.repeat([0, 1], [len(train.values), len(test.values)])
        # A test file without timestamps gets zeros, which no model sees.
        train_times = np.zeros(len(train.values), np.int64) if train.times is None else train.times
        test_times = np.zeros(len(test.values), np.int64) if test.times is None else test.times
        times = np.concatenate([train_times, test_times])
        all_users, pairs = np.arange(len(user_ids)), _encode_pairs(user_codes, movie_codes)
        sample = sample_sorted(all_users, max_users, seed)
        # Of duplicate pairs, keep the test file's row, and within a file the latest. `build_dataset` would
        # prefer a later training rating to the test rating.
        rows = np.lexsort((times, folds))[::-1]
        rows = rows[np.isin(user_codes[rows], sample)]
        rows = rows[np.unique(pairs[rows], return_index=True)[1]]
        if overlap_count := len(np.intersect1d(pairs[folds == 0], pairs[folds == 1])):
            notes.append(f"{format_count(overlap_count, 'rating')} in both files: left out of training.")
        table = RatingTable(
            IdColumn(user_codes[rows], user_ids),
            IdColumn(movie_codes[rows], movie_ids),
            np.concatenate([train.values, test.values])[rows],
            times=None if train.times is None else times[rows],
            folds=folds[rows],
        )
        indices = (self._data.users.ids.find_index(user_ids[code]) for code in sample.tolist())
        users = np.intersect1d([index for index in indices if index is not None], self._users).astype(int)
        return self._assemble(table, users.tolist(), notes + _describe_sample(sample, all_users))

    def _assemble(self, table: RatingTable, user_indices: list[int], notes: list[str]) -> Dataset:
        data, metadata = self._data, self._data.dataset.metadata
        if not len(table.values):
            raise InputError("The selected people have no ratings to test on.", "people")

        def report_progress(*_: object) -> None:
            self._progress("Splitting the data", 0, 0)

        movies: list[Movie] = []
        for batch in batched(self._movies.tolist(), _MOVIE_BATCH_SIZE, strict=False):
            report_progress()
            movies += [self._movie_overlay.get(index) or data.films[index] for index in batch]
        users = [self._user_overlay.get(index) or data.users.get_base_record(index) for index in user_indices]
        if not data.dataset.has_demographics:
            # As in the library, one registered user's age must not change the basis of similarity.
            users = [User(user.id, likes=user.likes) for user in users]
        if len(data.dataset.tags.tag_indices):
            notes = [*notes, "Tags are left out: people tag the films they rate, test films included."]
        dataset = build_dataset(
            metadata.name, table, movies, users, top=metadata.scale.top, progress=report_progress
        )
        return replace(dataset, metadata=replace(dataset.metadata, generated=metadata.generated, notes=notes))


def _encode_pairs(users: np.ndarray, movies: np.ndarray) -> np.ndarray:
    return users.astype(np.int64) << 32 | movies


def _concatenate_ids(*columns: IdColumn) -> tuple[np.ndarray, list[str]]:
    """Return the concatenated codes, and the ids that they index. Unused ids are dropped."""
    code_by_id: dict[str, int] = {}
    parts = []
    for column in columns:
        distinct, inverse = np.unique(column.codes, return_inverse=True)
        ids = (str(code) if column.labels is None else column.labels[code] for code in distinct.tolist())
        codes = [code_by_id.setdefault(key, len(code_by_id)) for key in ids]
        parts.append(np.array(codes, np.int32)[inverse])
    return np.concatenate(parts), list(code_by_id)


def _check_known_ids(kind: str, file_ids: list[str], library_ids: IdMap) -> list[str]:
    """Return a note on the ids that the library lacks, or raise `InputError` if it lacks most of them."""
    unknown = set(file_ids) - set(map(str, library_ids.tolist()))
    if len(unknown) > len(file_ids) / 2:
        raise InputError(
            f"Most {kind} in those files, such as {min(unknown)[:80]!r}, are not in this library. "
            "Load the training file, or use the library that it belongs to.",
            "train",
        )
    note = f"{kind.capitalize()} not in the library, known only by their ratings: {len(unknown):,}."
    return [note] if unknown else []


def _describe_sample(sample: np.ndarray, population: np.ndarray) -> list[str]:
    note = f"A random sample: {len(sample):,} of {len(population):,} people."
    return [note] if len(sample) < len(population) else []
