"""Reading a user's ratings, marks, lists and kept rows, as `HistoryRow`s that any catalogue can match.

A kept row is an imported row that matched no movie. Its entry in the `kept` table holds the row's fields
and, under `rejected`, the ids of the movies that the user has ruled out. Once the user chooses a movie for
it, the entry is `{"film": id}`.
"""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from operator import itemgetter
from typing import Any

from recommendare.records import Id
from recommendare.results.histories import MARKS, HistoryRow, MatchDecision
from recommendare.storage import schema
from recommendare.storage.change_log import ChangeLog
from recommendare.storage.library import Library
from recommendare.storage.schema import KEPT_TABLE, LIST_TABLE, MARK_TABLE, RATING_TABLE
from recommendare.text import round_rating, split_words

_DEFAULT_ROW_FIELDS = asdict(HistoryRow())
# The `data_set` of an exported row is a name. For a movie without a title, " #DIGEST" suffixes follow.
_DIGEST_LENGTH = 10
_DIGEST_SEPARATOR = re.compile(rf" #(?=[0-9a-f]{{{_DIGEST_LENGTH}}}\b)")


def get_timed_ratings(library: Library, user_index: int) -> dict[str, tuple[float, int]]:
    """Return each of a user's current ratings with its Unix time (0 if unknown), by movie id."""
    data, ratings = library.data, {}
    if user_index < data.users.ids.base_count:
        base = data.dataset.ratings
        span = slice(*base.indptr[user_index : user_index + 2])
        movie_indices, values = base.movie_indices[span].tolist(), base.values[span].tolist()
        times = [0] * len(values) if base.times is None else base.times[span].tolist()
        for movie_index, value, time in zip(movie_indices, values, times, strict=True):
            ratings[str(data.films.ids[movie_index])] = (round_rating(value), max(int(time), 0))
    for movie_id, entry in _get_user_entries(library, RATING_TABLE, user_index).items():
        if entry:
            ratings[movie_id] = (entry[0], entry[1])
        else:
            ratings.pop(movie_id, None)
    return ratings


def get_profile_rows(library: Library, user_index: int, *, entered_only: bool = False) -> list[HistoryRow]:
    """Return the user's rated, marked and listed movies, and kept rows. `entered_only` omits base ratings."""
    data = library.data
    entered, all_marks, listed = (
        _get_user_entries(library, table, user_index) for table in (RATING_TABLE, MARK_TABLE, LIST_TABLE)
    )
    marks = {movie_id: mark for movie_id, mark in all_marks.items() if mark in MARKS}
    ratings = get_timed_ratings(library, user_index)
    if entered_only:
        ratings = {movie_id: rating for movie_id, rating in ratings.items() if movie_id in entered}
    dataset_name = data.dataset.metadata.name
    name_with_digests = " #".join((dataset_name, *_get_digests(library.change_log, current_only=True)))

    rows = []
    for movie_id in dict.fromkeys([*ratings, *marks, *listed]):
        movie = data.films.get_record(movie_id)
        positions = get_list_positions(listed.get(movie_id))
        dataset_label = dataset_name if movie.title else name_with_digests
        row = HistoryRow(
            movie.title,
            movie.year,
            mark=marks.get(movie_id, ""),
            lists=tuple(positions),
            positions=tuple(positions.values()) if any(positions.values()) else (),
            other_titles=movie.other_titles,
            imdb_id=movie.imdb_id,
            tmdb_id=movie.tmdb_id,
            # In another library, the id of an added movie means another movie.
            movie_id="" if movie.added else movie_id,
            data_set="" if movie.added else dataset_label,
        )
        if movie_id in ratings:
            rating, time = ratings[movie_id]
            row = replace(
                row, rating=rating, out_of=data.scale.top, time=time, scale_starts_at_zero=rating == 0
            )
        rows.append(row)
    return [*rows, *get_kept_rows(library.change_log, str(data.users.ids[user_index])).values()]


def get_lists(library: Library, user_index: int) -> dict[str, list[Id]]:
    """Return the movie ids of each of a user's lists in their order, by list name."""
    movies = library.data.films
    lists: dict[str, list[tuple[int, Id]]] = {}
    for movie_id, entry in _get_user_entries(library, LIST_TABLE, user_index).items():
        for name, position in get_list_positions(entry).items():
            lists.setdefault(name, []).append((position, movies.ids[movies.get_index(movie_id)]))
    return {
        name: [movie_id for _, movie_id in sorted(lists[name], key=itemgetter(0))]
        for name in sorted(lists, key=str.casefold)
    }


def get_list_positions(entry: dict[str, int] | list[str] | None) -> dict[str, int]:
    """Read an entry of the `listed` table. Format 1 stored only the names, so their positions are 0."""
    return entry if isinstance(entry, dict) else dict.fromkeys(entry or (), 0)


def get_kept_rows(change_log: ChangeLog, owner: str) -> dict[str, HistoryRow]:
    """Return the kept rows of the user with the id `owner` that still have no movie, by row key."""
    rows = {}
    for key, entry in change_log.get_table(KEPT_TABLE).get(owner, {}).items():
        if "film" not in entry:
            fields = schema.deserialize_fields(entry)
            fields.pop("rejected", None)
            rows[key] = HistoryRow(**fields)
    return rows


def get_decision(change_log: ChangeLog, owner: str | None, row: HistoryRow) -> MatchDecision:
    """Return the movie that the user has chosen for `row` before, and those that they have ruled out."""
    entries = change_log.get_table(KEPT_TABLE).get(owner or "")
    entry = entries.get(get_row_key(row), {}) if entries else {}
    return MatchDecision(entry.get("film"), tuple(entry.get("rejected", ())))


def get_row_key(row: HistoryRow) -> str:
    """Return a key that is equal for all rows about one movie from one site."""
    if row.uri:
        return row.uri
    if row.imdb_id:
        return f"tt{row.imdb_id}"
    if row.tmdb_id:
        return f"tmdb{row.tmdb_id}"
    if row.title or row.other_titles:
        title = row.title or row.other_titles[0]
        return f"{' '.join(split_words(title)) or title}|{row.year or ''}"
    return f"{row.data_set}#{row.movie_id}"


def serialize_kept_row(row: HistoryRow, rejected_ids: list[str]) -> dict[str, Any]:
    """Return the row's entry in the `kept` table, which omits the fields that have their defaults."""
    entry = {
        name: list(value) if isinstance(value, tuple) else value
        for name, default in _DEFAULT_ROW_FIELDS.items()
        if (value := getattr(row, name)) != default
    }
    return entry | {"rejected": rejected_ids} if rejected_ids else entry


def create_dataset_predicate(library: Library) -> Callable[[str], bool]:
    """Return a test of whether a row's `data_set` uses this library's movie ids.

    Unrelated data sets can share a name, so digests decide where the row has any.
    """
    # Deferred, because it scans the whole log and most histories name no data set.
    get_known_digests = cache(lambda: set(_get_digests(library.change_log)))

    def is_same_dataset(label: str) -> bool:
        name, *digests = _DIGEST_SEPARATOR.split(label)
        if digests:
            return not get_known_digests().isdisjoint(digests)
        return name == library.data.dataset.metadata.name

    return is_same_dataset


def _get_digests(change_log: ChangeLog, *, current_only: bool = False) -> list[str]:
    """Return the digests of the data set's content and of its path, now and before each reload."""
    addresses = (schema.DATASET_KEY, schema.SOURCE_KEY)
    values = [change_log.get_value(*address) for address in addresses]
    if not current_only:
        for address in addresses:
            values += schema.list_written_values(change_log.batches.values(), address)
    return [
        value[key][:_DIGEST_LENGTH]
        for value in filter(None, values)
        for key in ("fingerprint", "path")
        if key in value
    ]


def _get_user_entries(library: Library, table: str, user_index: int) -> dict[str, Any]:
    return library.change_log.get_table(table).get(str(library.data.users.ids[user_index]), {})
