"""The immutable data set of a library: its typed arrays, their serialization, and comparison.

Users and movies are indexed in id order.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from recommendare.data.arrays import Arrays, Column, StringArray, read_column, serialize_column
from recommendare.data.sparse import partition_rows
from recommendare.records import Scale

ZERO_RATING = 1e-20
"""The stored value of a rating of 0, since sparse arithmetic treats a true zero as a missing entry."""

TITLE_SEPARATOR = "\t"

# The storage format: the attribute of Dataset under each key. The fingerprint depends on the order too.
_COLUMN_PATHS = {
    "people.ids": "users.ids",
    "films.ids": "movies.ids",
    "ratings.starts": "ratings.indptr",
    "ratings.films": "ratings.movie_indices",
    "ratings.values": "ratings.values",
    "ratings.times": "ratings.times",
    "ratings.folds": "ratings.folds",
    "films.titles": "movies.titles",
    "films.other_titles": "movies.other_titles",
    "films.years": "movies.years",
    "films.imdb": "movies.imdb_ids",
    "films.tmdb": "movies.tmdb_ids",
    "films.genres": "movies.genres",
    "films.twins": "movies.canonical_indices",
    "tags.starts": "tags.indptr",
    "tags.tags": "tags.tag_indices",
    "tags.counts": "tags.counts",
    "tags.names": "tags.names",
    "people.names": "users.names",
    "people.zip_codes": "users.zip_codes",
    "people.ages": "users.ages",
    "people.genders": "users.genders",
    "people.occupations": "users.occupations",
    "people.likes": "users.likes",
}
_OPTIONAL_KEYS = ("ratings.times", "ratings.folds")
# The stored keys of the fields of DatasetMetadata, in field order.
_METADATA_KEYS = (
    *("name", "scale", "people", "films", "ratings"),
    *("genres", "genders", "occupations", "generated", "notes", "shift"),
)


@dataclass(frozen=True)
class DatasetMetadata:
    """The name, size and category labels of a data set.

    Attributes:
        generated: Whether the users and ratings are synthetic, which must be stated wherever they show.
        notes: What the reader assumed, dropped or merged, as sentences for the user.
        shift: The offset added to each rating, where the source's scale has negative values.
    """

    name: str
    scale: Scale
    user_count: int
    movie_count: int
    rating_count: int
    genres: list[str]
    genders: list[str]
    occupations: list[str]
    generated: bool
    notes: list[str]
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class RatingArrays:
    """The (users, movies) rating matrix in CSR form, with optional columns parallel to `values`.

    Attributes:
        times: Unix seconds, or None if the source has none.
        folds: The publisher's test fold of each rating, from 1, or None.
    """

    indptr: np.ndarray
    movie_indices: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None
    folds: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class MovieArrays:
    """One row for each movie. An unknown value is 0 or empty.

    Attributes:
        other_titles: The alternative titles, joined by `TITLE_SEPARATOR`.
        genres: Boolean, shape (movies, genres).
        canonical_indices: The index of the first movie with the same title, year and IMDb id.
    """

    ids: Column
    titles: StringArray
    other_titles: StringArray
    years: np.ndarray
    imdb_ids: np.ndarray
    tmdb_ids: np.ndarray
    genres: np.ndarray
    canonical_indices: np.ndarray


@dataclass(frozen=True, eq=False)
class UserArrays:
    """One row for each user. An unknown value is -1 or empty.

    Attributes:
        genders: Indices into `DatasetMetadata.genders`.
        occupations: Indices into `DatasetMetadata.occupations`.
        likes: The stated likes: boolean, shape (users, genres).
    """

    ids: Column
    names: StringArray
    zip_codes: StringArray
    ages: np.ndarray
    genders: np.ndarray
    occupations: np.ndarray
    likes: np.ndarray

    def select(self, indices: np.ndarray) -> UserArrays:
        """Return the rows at `indices`, which must be ascending integers."""

        def select_strings(column: StringArray) -> StringArray:
            return StringArray.from_strings(map(column.tolist().__getitem__, indices.tolist()))

        return UserArrays(
            select_strings(self.ids) if isinstance(self.ids, StringArray) else self.ids[indices],
            select_strings(self.names),
            select_strings(self.zip_codes),
            *(column[indices] for column in (self.ages, self.genders, self.occupations, self.likes)),
        )


@dataclass(frozen=True, eq=False)
class TagArrays:
    """The (movies, tags) matrix of how often each tag was applied, in CSR form."""

    indptr: np.ndarray
    tag_indices: np.ndarray
    counts: np.ndarray
    names: StringArray


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set, ready to be stored or used by models.

    Attributes:
        friendships: Pairs of user indices, the lower first, shape (friendships, 2).
    """

    metadata: DatasetMetadata
    ratings: RatingArrays
    movies: MovieArrays
    users: UserArrays
    tags: TagArrays
    friendships: np.ndarray

    @property
    def has_demographics(self) -> bool:
        return bool(self.metadata.genders or self.metadata.occupations or self.users.ages.max() >= 0)

    def create_rating_matrix(self) -> csr_array:
        """Return the (users, movies) matrix, sharing memory with `ratings`."""
        ratings, shape = self.ratings, (self.metadata.user_count, self.metadata.movie_count)
        return csr_array((ratings.values, ratings.movie_indices, ratings.indptr), shape=shape)

    def to_arrays(self) -> Arrays:
        """Serialize for storage, without copying."""
        arrays: Arrays = {}
        for key, path in _COLUMN_PATHS.items():
            if (column := attrgetter(path)(self)) is not None:
                arrays |= serialize_column(column, key)
        metadata = json.dumps(dict(zip(_METADATA_KEYS, asdict(self.metadata).values(), strict=True)))
        return arrays | {"friendships": self.friendships, "facts": np.frombuffer(metadata.encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Deserialize what `to_arrays` returned, without copying."""
        stored = {"shift": 0.0} | json.loads(arrays["facts"].tobytes())
        stored["scale"] = Scale(**stored["scale"])
        groups: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, path in _COLUMN_PATHS.items():
            if key in arrays or key not in _OPTIONAL_KEYS:
                group, field = path.split(".")
                groups[group][field] = read_column(arrays, key)
        return cls(
            DatasetMetadata(*(stored[key] for key in _METADATA_KEYS)),
            RatingArrays(**groups["ratings"]),
            MovieArrays(**groups["movies"]),
            UserArrays(**groups["users"]),
            TagArrays(**groups["tags"]),
            arrays["friendships"],
        )


class RatingDifference(NamedTuple):
    """How many of the old data set's ratings are missing from the new one, and how many differ."""

    removed_count: int
    changed_count: int


def has_same_content(old: Dataset, new: Dataset) -> bool:
    """Compare two data sets, ignoring the name and the notes, which vary with the reader's version."""
    if replace(old.metadata, name="", notes=[]) != replace(new.metadata, name="", notes=[]):
        return False
    old_arrays, new_arrays = old.to_arrays(), replace(new, metadata=old.metadata).to_arrays()
    return all(
        name in new_arrays and np.array_equal(array, new_arrays[name]) for name, array in old_arrays.items()
    )


def compare_ratings(old: Dataset, new: Dataset) -> RatingDifference:
    """Compare the ratings of two data sets by user id and movie id."""
    user_map = _map_indices(old.users.ids, new.users.ids)
    movie_map = _map_indices(old.movies.ids, new.movies.ids)
    old_matrix, new_matrix = old.create_rating_matrix(), new.create_rating_matrix()
    shared_users = np.flatnonzero(user_map >= 0)
    row_nnz = np.diff(old_matrix.indptr)[shared_users] + np.diff(new_matrix.indptr)[user_map[shared_users]]
    retained_count = changed_count = 0
    # Working in blocks bounds the temporary arrays to tens of megabytes.
    for start, stop in partition_rows(row_nnz.cumsum()):
        users = shared_users[start:stop]
        old_block, new_block = old_matrix[users].tocoo(), new_matrix[user_map[users]].tocoo()
        if not new_block.nnz:
            continue
        movies = movie_map[old_block.col]
        old_keys = old_block.row.astype(np.int64) * new_matrix.shape[1] + movies
        new_keys = new_block.row.astype(np.int64) * new_matrix.shape[1] + new_block.col
        matches = new_keys.searchsorted(old_keys).clip(max=len(new_keys) - 1)
        is_retained = (movies >= 0) & (new_keys[matches] == old_keys)
        retained_count += int(is_retained.sum())
        changed_count += int((is_retained & (new_block.data[matches] != old_block.data)).sum())
    return RatingDifference(old_matrix.nnz - retained_count, changed_count)


def _map_indices(old_ids: Column, new_ids: Column) -> np.ndarray:
    """Return the index in `new_ids` of each of `old_ids`, or -1."""
    new_indices = {str(id): index for index, id in enumerate(new_ids.tolist())}
    return np.array([new_indices.get(str(id), -1) for id in old_ids.tolist()], np.int64)
