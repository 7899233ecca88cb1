"""Builds a `Dataset` from the tables and records that a reader produced."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recommendare import limits
from recommendare.data.arrays import Column, IdMap, StringArray, is_integer_id
from recommendare.data.dataset import (
    TITLE_SEPARATOR,
    ZERO_RATING,
    Dataset,
    DatasetMetadata,
    MovieArrays,
    RatingArrays,
    TagArrays,
    UserArrays,
)
from recommendare.errors import FormatError
from recommendare.memory import require_memory
from recommendare.parallel import ParallelExecutor
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id, Movie, Scale, User
from recommendare.text import clean_field, format_count

# Genres are dense columns and choices on screen. Rarer labels beyond this number become tags.
_MAX_GENRES = 64
_STAGE, _STEP_COUNT = "Arranging ratings", 5
_BYTES_PER_RATING, _BYTES_PER_RECORD = 32, 600


@dataclass(frozen=True)
class IdColumn:
    """One id for each rating. `codes` are the integer ids or, if there are `labels`, indices into those."""

    codes: np.ndarray
    labels: Sequence[str] | None = None


@dataclass(frozen=True)
class RatingTable:
    """Ratings in file order.

    Attributes:
        times: Unix seconds.
        folds: The publisher's test folds, from 1.
        titles: Titles by movie id, if the ratings file has them.
        notes: What the reader assumed.
        value_column: The file's name for the `values` column.
    """

    users: IdColumn
    movies: IdColumn
    values: np.ndarray
    times: np.ndarray | None = None
    folds: np.ndarray | None = None
    titles: Mapping[str, str] | None = None
    notes: tuple[str, ...] = ()
    value_column: str = ""


@dataclass(frozen=True)
class TagTable:
    """How often each tag was applied to each movie, in COO form.

    Attributes:
        coordinates: Shape (2, entries): indices into `movie_ids` and into `names`.
    """

    movie_ids: Sequence[Id]
    names: Sequence[str]
    coordinates: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_counts(cls, counts: Mapping[tuple[Id, str], int]) -> TagTable:
        """Create a table from counts by (movie id, tag)."""
        coordinates = np.tile(np.arange(len(counts)), (2, 1))
        movie_ids, names = [id for id, _ in counts], [name for _, name in counts]
        return cls(movie_ids, names, coordinates, np.array(list(counts.values()), np.int32))


def build_dataset(
    name: str,
    ratings: RatingTable,
    movies: Sequence[Movie] = (),
    users: Sequence[User] = (),
    *,
    tags: TagTable | Mapping[tuple[Id, str], int] | None = None,
    friendships: Iterable[tuple[Id, Id]] = (),
    top: float | None = None,
    generated: bool = False,
    notes: Iterable[str] = (),
    shift: float = 0.0,
    progress: Progress = ignore_progress,
) -> Dataset:
    """Index, sort and deduplicate ratings, and combine them with the movie and user records.

    Movies and users that occur only in `ratings` get empty records. `generated`, `notes` and `shift` are
    copied to the `DatasetMetadata`.

    Args:
        tags: A table, or counts by (movie id, tag).
        friendships: Pairs of user ids. Self-loops and pairs with an unknown id are dropped.
        top: The maximum of the rating scale; by default the highest rating.

    Raises:
        FormatError: There are no ratings, or they are outside 0 to `top`.
        LimitError: The data exceeds a size limit or the available memory.
    """
    progress(_STAGE, 0, _STEP_COUNT)
    scale = _infer_scale(ratings.values, top)
    required_bytes = _BYTES_PER_RATING * len(ratings.values) + _BYTES_PER_RECORD * (len(movies) + len(users))
    require_memory(required_bytes, f"Arranging {len(ratings.values):,} ratings")
    user_ids, rows = _factorize_ids(ratings.users, [user.id for user in users])
    progress(_STAGE, 1, _STEP_COUNT)
    movie_ids, columns = _factorize_ids(ratings.movies, [movie.id for movie in movies])
    limits.check_limit(limits.MAX_USERS, len(user_ids), "people")
    limits.check_limit(limits.MAX_MOVIES, len(movie_ids), "films")
    shape = (len(user_ids), len(movie_ids))
    progress(_STAGE, 2, _STEP_COUNT)

    # Sorting the ratings releases the GIL, so it overlaps with the pure Python work on the records.
    with ParallelExecutor(1) as executor:
        rating_future = executor.submit(_build_rating_arrays, ratings, rows, columns, shape)
        aligned_movies = _align_records(movies, movie_ids, Movie(""))
        genres = _collect_labels((genre for movie in aligned_movies for genre in movie.genres), _MAX_GENRES)
        genders = _collect_labels(user.gender for user in users)
        occupations = _collect_labels(user.occupation for user in users)
        movie_arrays = _build_movie_arrays(movie_ids, aligned_movies, genres)
        tag_table = tags if isinstance(tags, TagTable) else TagTable.from_counts(tags or {})
        tag_arrays = _build_tag_arrays(movie_ids, aligned_movies, tag_table, genres)
        progress(_STAGE, 3, _STEP_COUNT)
        aligned_users = _align_records(users, user_ids, User(""))
        user_arrays = _build_user_arrays(user_ids, aligned_users, genres, genders, occupations)
        friendship_pairs = _build_friendship_pairs(IdMap(user_ids), friendships)
        progress(_STAGE, 4, _STEP_COUNT)
        rating_arrays = rating_future.result()

    rating_count, notes = len(rating_arrays.values), [*ratings.notes, *notes]
    if duplicate_count := len(ratings.values) - rating_count:
        duplicates = format_count(duplicate_count, "repeated rating")
        notes.append(f"{duplicates} of the same film by the same person: the latest wins.")
    metadata = DatasetMetadata(
        name, scale, *shape, rating_count, genres, genders, occupations, generated, notes, shift
    )
    return Dataset(metadata, rating_arrays, movie_arrays, user_arrays, tag_arrays, friendship_pairs)


def _infer_scale(values: np.ndarray, top: float | None) -> Scale:
    if not len(values):
        raise FormatError("There are no ratings in it.")
    limits.check_limit(limits.MAX_RATINGS, len(values), "ratings")
    lowest, highest = (float(f"{value:.7g}") for value in (values.min(), values.max()))
    top = highest if top is None else top
    if not (0 <= lowest <= highest <= top < 1e30 and top > 0):
        raise FormatError(
            f"Ratings must run from 0 up to a top mark ({top:g}); these run from {lowest:g} to {highest:g}."
        )
    return Scale(lowest, highest, top)


def _factorize_ids(column: IdColumn, record_ids: list[Id]) -> tuple[Column, np.ndarray]:
    """Return the sorted union of the column's ids and `record_ids`, and each rating's index in it."""
    unique_codes, inverse = _find_unique(column.codes)
    if column.labels is None and _are_integer_ids(unique_codes, record_ids):
        ids = np.union1d(unique_codes.astype(np.int64), np.array(record_ids, np.int64))
        return ids, ids.searchsorted(unique_codes).astype(np.int32)[inverse]
    labels = column.labels
    keys = [str(code) if labels is None else clean_field(labels[code]) for code in unique_codes.tolist()]
    all_keys = set(keys).union(clean_field(str(id)) for id in record_ids)
    if all(map(is_integer_id, all_keys)):
        ids = np.sort(np.array([int(key) for key in all_keys], np.int64))
        return ids, ids.searchsorted([int(key) for key in keys]).astype(np.int32)[inverse]
    indices = {key: index for index, key in enumerate(sorted(all_keys))}
    return StringArray.from_strings(indices), np.array([indices[key] for key in keys], np.int32)[inverse]


def _are_integer_ids(codes: np.ndarray, record_ids: list[Id]) -> bool:
    """Return whether the ids can stay integers, which avoids converting each to a string and back."""
    if not all(type(id) is int for id in record_ids):
        return False
    extremes = (extreme(ids) for ids in (codes.tolist(), record_ids) if ids for extreme in (min, max))
    return all(is_integer_id(str(id)) for id in extremes)


def _find_unique(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with the inverse, in linear time where the codes are small enough to index a table."""
    if codes.min() < 0 or codes.max() > 10_000_000 + len(codes):
        return np.unique(codes, return_inverse=True)
    is_present = np.zeros(int(codes.max()) + 1, bool)
    is_present[codes] = True
    return np.flatnonzero(is_present), (is_present.cumsum(dtype=np.int32) - 1)[codes]


def _build_rating_arrays(
    table: RatingTable, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> RatingArrays:
    order = _sort_and_deduplicate(rows, columns, shape[1], table.times)
    indptr = rows[order].searchsorted(np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)
    values = np.maximum(table.values[order].astype(np.float32, copy=False), np.float32(ZERO_RATING))
    times = None
    # A time that is the same for every rating is a placeholder, and carries no order.
    if table.times is not None and (earliest := table.times.min()) < (latest := table.times.max()):
        times = table.times[order].astype(np.uint32 if earliest >= 0 and latest < 2**32 else np.int64)
    folds = None if table.folds is None else table.folds[order].astype(np.uint8)
    return RatingArrays(indptr, columns[order], values, times, folds)


def _sort_and_deduplicate(
    rows: np.ndarray, columns: np.ndarray, column_count: int, times: np.ndarray | None
) -> np.ndarray | slice:
    """Return the ratings to retain, in CSR order. Among duplicates the latest wins, then the last line."""
    keys = rows.astype(np.int64)
    keys *= column_count
    keys += columns
    if (keys[1:] > keys[:-1]).all():
        return slice(None)
    line_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + line_bits < 64:
        # Sorting composite (key, line number) integers is several times faster than `argsort`.
        keys <<= line_bits
        keys |= np.arange(len(keys), dtype=np.int32)
        keys.sort()
        order = keys & (2**line_bits - 1)
        keys >>= line_bits
    else:
        order = keys.argsort()
        keys = keys[order]
    is_last = np.append(keys[1:] != keys[:-1], True)
    # Only the few duplicates need their times and line numbers compared.
    duplicates = np.flatnonzero(~(is_last & np.roll(is_last, 1)))
    lines = order[duplicates]
    sort_keys = (lines, keys[duplicates]) if times is None else (lines, times[lines], keys[duplicates])
    order[duplicates] = lines[np.lexsort(sort_keys)]
    del keys  # Lowers the peak memory of the next line.
    return order[is_last]


def _align_records[R: (Movie, User)](records: Sequence[R], ids: Column, default: R) -> list[R]:
    """Return the record of each id, or `default`."""
    records_by_id = {clean_field(str(record.id)): record for record in records}
    return [records_by_id.get(str(id), default) for id in ids.tolist()]


def _collect_labels(labels: Iterable[str], max_count: int | None = None) -> list[str]:
    """Return the most frequent labels, ignoring case, each in its most frequent spelling, sorted."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if cleaned := clean_field(label):
            spellings.setdefault(cleaned.casefold(), cleaned)
    return sorted(list(spellings.values())[:max_count], key=str.casefold)


def _encode_labels(labels: Sequence[str], categories: list[str]) -> np.ndarray:
    """Return each label's index in `categories`, or -1."""
    indices = {category.casefold(): index for index, category in enumerate(categories)}
    codes = {label: indices.get(clean_field(label).casefold(), -1) for label in set(labels)}
    return np.array([codes[label] for label in labels], np.int32)


def _encode_genre_lists(genre_lists: Sequence[tuple[str, ...]], genres: list[str]) -> np.ndarray:
    """Return the multi-hot encoding, shape (lists, genres)."""
    rows = np.repeat(np.arange(len(genre_lists)), [len(names) for names in genre_lists])
    codes = _encode_labels([name for names in genre_lists for name in names], genres)
    encoded = np.zeros((len(genre_lists), len(genres)), bool)
    encoded[rows[codes >= 0], codes[codes >= 0]] = True
    return encoded


def _build_movie_arrays(ids: Column, movies: list[Movie], genres: list[str]) -> MovieArrays:
    titles = [clean_field(movie.title) for movie in movies]
    first_indices: dict[tuple[str, int, int | None], int] = {}
    canonical_indices = [
        first_indices.setdefault((title, movie.year, movie.imdb_id), index) if title and movie.year else index
        for index, (title, movie) in enumerate(zip(titles, movies, strict=True))
    ]
    other_titles = (TITLE_SEPARATOR.join(map(clean_field, movie.other_titles)) for movie in movies)
    return MovieArrays(
        ids=ids,
        titles=StringArray.from_strings(titles),
        other_titles=StringArray.from_strings(other_titles),
        years=np.array([movie.year or 0 for movie in movies], np.int16),
        imdb_ids=np.array([movie.imdb_id or 0 for movie in movies], np.int64),
        tmdb_ids=np.array([movie.tmdb_id or 0 for movie in movies], np.int64),
        genres=_encode_genre_lists([movie.genres for movie in movies], genres),
        canonical_indices=np.array(canonical_indices, np.int32),
    )


def _build_tag_arrays(ids: Column, movies: list[Movie], tags: TagTable, genres: list[str]) -> TagArrays:
    movie_indices = {str(id): index for index, id in enumerate(ids.tolist())}
    rows = np.array([movie_indices.get(str(id), -1) for id in tags.movie_ids], np.int32)[tags.coordinates[0]]
    rows, label_indices, counts = (array[rows >= 0] for array in (rows, tags.coordinates[1], tags.counts))
    labels = list(tags.names)
    if len(genres) == _MAX_GENRES:
        rare_genres = [
            (index, genre)
            for index, movie in enumerate(movies)
            for genre in movie.genres
            if genre not in genres
        ]
        rows = np.r_[rows, np.array([index for index, _ in rare_genres], np.int32)]
        label_indices = np.r_[label_indices, len(labels) + np.arange(len(rare_genres))]
        counts = np.r_[counts, np.ones(len(rare_genres), np.int32)]
        labels += [genre for _, genre in rare_genres]
    used = np.bincount(label_indices, minlength=len(labels)).tolist()
    frequencies: Counter[str] = Counter()
    for label, frequency in zip(labels, used, strict=True):
        frequencies[label] += frequency
    names = _collect_labels(+frequencies)  # Unary plus drops the unused labels.
    columns = _encode_labels(labels, names)[label_indices]
    is_valid = columns >= 0
    matrix = csr_array((counts[is_valid], (rows[is_valid], columns[is_valid])), (len(movies), len(names)))
    return TagArrays(matrix.indptr, matrix.indices, matrix.data, StringArray.from_strings(names))


def _build_user_arrays(
    ids: Column, users: list[User], genres: list[str], genders: list[str], occupations: list[str]
) -> UserArrays:
    return UserArrays(
        ids=ids,
        names=StringArray.from_strings(clean_field(user.name) for user in users),
        zip_codes=StringArray.from_strings(clean_field(user.zip_code) for user in users),
        ages=np.array([-1 if user.age is None else user.age for user in users], np.int16),
        genders=_encode_labels([user.gender for user in users], genders),
        occupations=_encode_labels([user.occupation for user in users], occupations),
        likes=_encode_genre_lists([user.likes for user in users], genres),
    )


def _build_friendship_pairs(user_ids: IdMap, friendships: Iterable[tuple[Id, Id]]) -> np.ndarray:
    edges = ((user_ids.find_index(first), user_ids.find_index(second)) for first, second in friendships)
    pairs = {(min(u, v), max(u, v)) for u, v in edges if u is not None and v is not None and u != v}
    return np.array(sorted(pairs), np.int32).reshape(-1, 2)
