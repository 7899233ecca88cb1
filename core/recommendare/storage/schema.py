"""The tables of a library's change log, and how their entries are applied to the data in memory.

table   owner          key         value
base    ""             dataset     a `DatasetPointer`: writing it publishes a data set
base    ""             source      the data set's `SourceId`
base    "invalidated"  a blob id   {fingerprint, scale, film, person}: what replacing that blob invalidated
base    "spent"        a table     the highest id allocated there before a restore
film    movie id       movie       the fields of a movie that was added here
film    movie id       carried     the fields of a movie that a reloaded data set no longer has
person  user id        added       true for a user who registered here
person  user id        carried     the fields of a user that a reloaded data set no longer has
person  user id        a field     its value
rating  user id        movie id    [rating, Unix time], or false if the rating was removed
mark    user id        movie id    "seen", "dismissed", "watchlist" or "unseen"
listed  user id        movie id    {list name: position from 1, or 0}; in format 1, a list of the names
kept    user id        a row key   an imported row that matched no movie, or {film: id} once one was chosen
origin  user id        identity    the library and id with which a migrated user was first created
origin  user id        a log id    a digest of the rows that were migrated from that library
origin  user id        import      a unique id, which marks the batch as an import
friend  user id        user id     true, or false if the data set's own friendship was removed
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any, TypedDict

from recommendare.data import IdMap, MovieData, is_integer_id
from recommendare.records import Movie, User
from recommendare.storage.change_log import Address, Batch, Change, ChangeLog

BASE_TABLE = "base"
MOVIE_TABLE = "film"
USER_TABLE = "person"
RATING_TABLE = "rating"
MARK_TABLE = "mark"
LIST_TABLE = "listed"
KEPT_TABLE = "kept"
ORIGIN_TABLE = "origin"
FRIEND_TABLE = "friend"

DATASET_KEY = (BASE_TABLE, "", "dataset")
SOURCE_KEY = (BASE_TABLE, "", "source")
INVALIDATIONS_OWNER = "invalidated"
_RESERVED_IDS_OWNER = "spent"

EXISTENCE_KEYS = {MOVIE_TABLE: "movie", USER_TABLE: "added"}
"""By table, the key whose entry creates a movie or user, and whose deletion deletes it."""

# By table, the tables that its owners and its keys refer to. Any other table is owned by users.
_FOREIGN_KEYS: dict[str, tuple[str | None, str | None]] = {
    BASE_TABLE: (None, None),
    MOVIE_TABLE: (MOVIE_TABLE, None),
    RATING_TABLE: (USER_TABLE, MOVIE_TABLE),
    MARK_TABLE: (USER_TABLE, MOVIE_TABLE),
    LIST_TABLE: (USER_TABLE, MOVIE_TABLE),
    FRIEND_TABLE: (USER_TABLE, USER_TABLE),
}

# Far above the ids of public data sets. A reload is rejected if its data set uses an allocated id.
_FIRST_ALLOCATED_ID = 1_000_000_001


class DatasetPointer(TypedDict):
    """The id of the blob that holds a data set or graph, and the checksum of its content."""

    blob: str
    fingerprint: str


type Reference = tuple[str, str]
"""`MOVIE_TABLE` or `USER_TABLE`, and an id."""


def allocate_id(change_log: ChangeLog, table: str, ids: IdMap) -> str:
    """Return an id for a new user or movie that neither the data set nor the log has ever used."""
    allocated = (
        int(owner)
        for owner in change_log.get_table(table)
        if is_integer_id(owner) and not _is_base_id(ids, owner)
    )
    reserved = change_log.get_value(BASE_TABLE, _RESERVED_IDS_OWNER, table) or 0
    new_id = max([_FIRST_ALLOCATED_ID - 1, reserved, *allocated]) + 1
    while ids.find_index(new_id) is not None:
        new_id += 1
    return str(new_id)


def plan_id_reservation(change_log: ChangeLog) -> list[Change]:
    """Return the changes that keep a log which replaces `change_log` from allocating its ids again."""
    max_ids = dict(change_log.get_table(BASE_TABLE).get(_RESERVED_IDS_OWNER, {}))
    for table, owner, _, _ in filter(is_existence_change, iter_changes(change_log.batches.values())):
        max_ids[table] = max(max_ids.get(table, 0), int(owner))
    return [Change(BASE_TABLE, _RESERVED_IDS_OWNER, table, max_id) for table, max_id in max_ids.items()]


def iter_entries(change_log: ChangeLog) -> Iterator[Change]:
    """Yield the current state of the map, as the changes that would create it."""
    for table, rows in change_log.tables.items():
        for owner, row in rows.items():
            yield from (Change(table, owner, key, value) for key, value in row.items())


def iter_changes(batches: Iterable[Batch]) -> Iterator[Change]:
    return (change for batch in batches for change in batch.changes)


def list_written_values(batches: Iterable[Batch], address: Address) -> list[Any]:
    """Return every value that was ever written at `address`, oldest first."""
    return [change.value for change in iter_changes(batches) if change.address == address]


def get_references(change: Change) -> list[Reference]:
    """Return the users and movies that a change refers to."""
    tables = _FOREIGN_KEYS.get(change.table, (USER_TABLE, None))
    references = [(table, id) for table, id in zip(tables, (change.owner, change.key), strict=True) if table]
    if change.table == KEPT_TABLE and isinstance(change.value, dict) and (id := change.value.get("film")):
        references.append((MOVIE_TABLE, str(id)))
    return references


def collect_references(changes: Iterable[Change]) -> set[Reference]:
    return {reference for change in changes for reference in get_references(change)}


def is_existence_change(change: Change) -> bool:
    return change.key == EXISTENCE_KEYS.get(change.table)


def is_user_existence_change(change: Change) -> bool:
    return change.table == USER_TABLE and is_existence_change(change)


def has_rating_value(change: Change) -> bool:
    """Return whether a change holds a value on the rating scale. The removal of a rating does not."""
    return change.table == RATING_TABLE and bool(change.value)


def has_base_change(changes: Iterable[Change]) -> bool:
    """Return whether a batch comes from a load or a restore, as opposed to a user's edit."""
    return any(change.table == BASE_TABLE for change in changes)


def count_rating_changes(batches: Iterable[Batch]) -> int:
    return sum(change.table == RATING_TABLE for change in iter_changes(batches))


def count_edits(batches: Iterable[Batch]) -> int:
    return sum(not has_base_change(batch.changes) for batch in batches)


def serialize_fields(record: Movie | User) -> dict[str, Any]:
    """Return a record's fields as JSON values, without `id` and `added`."""
    fields = asdict(record)
    del fields["id"], fields["added"]
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}


def deserialize_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return JSON fields with their lists converted back to tuples."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def apply_all_entries(data: MovieData, change_log: ChangeLog) -> None:
    """Apply the whole map to `data`, which must hold the data set alone."""
    # Deleted movies and users are included, so that every process assigns the same indices.
    for table in EXISTENCE_KEYS:
        owners = change_log.get_table(table)
        apply_changes(data, change_log, [Change(table, owner, "", None) for owner in owners])
    other_entries = [entry for entry in iter_entries(change_log) if entry.table not in EXISTENCE_KEYS]
    apply_changes(data, change_log, other_entries)


def apply_changes(data: MovieData, change_log: ChangeLog, changes: list[Change]) -> None:
    """Update `data` with changes that the map of `change_log` already contains."""
    for table, apply_row in ((MOVIE_TABLE, _apply_movie), (USER_TABLE, _apply_user)):
        for owner in dict.fromkeys(change.owner for change in changes if change.table == table):
            apply_row(data, owner, change_log.get_table(table)[owner])
    for table, owner, key, value in changes:
        if table in (RATING_TABLE, MARK_TABLE):
            user_index, movie_index = data.users.ids.find_index(owner), data.films.ids.find_index(key)
            if user_index is not None and movie_index is not None:
                apply_value = _apply_rating if table == RATING_TABLE else _apply_mark
                apply_value(data, user_index, movie_index, value)
    data.invalidate()


def _is_base_id(ids: IdMap, id: str) -> bool:
    return (index := ids.find_index(id)) is not None and index < ids.base_count


def _get_or_add_index(ids: IdMap, id: str) -> int:
    return ids.add_id(id) if (index := ids.find_index(id)) is None else index


def _apply_movie(data: MovieData, movie_id: str, row: dict[str, Any]) -> None:
    ids = data.films.ids
    if _is_base_id(ids, movie_id):
        return
    index, fields = _get_or_add_index(ids, movie_id), row.get("movie") or row.get("carried")
    movie = Movie(ids[index], added="movie" in row, **deserialize_fields(fields)) if fields else None
    data.films.set_record(index, movie)


def _apply_user(data: MovieData, user_id: str, row: dict[str, Any]) -> None:
    index, fields = _get_or_add_index(data.users.ids, user_id), dict(row)
    carried = fields.pop("carried", None)
    if index >= data.users.ids.base_count:
        if carried is None and not fields.get("added"):
            data.users.set_record(index, None)
            return
        fields = (carried or {}) | fields
    # None would delete the entry, so a cleared age is stored as false.
    if fields.get("age") is False:
        fields["age"] = None
    data.users.set_record(index, replace(data.users.get_base_record(index), **deserialize_fields(fields)))


def _apply_rating(data: MovieData, user_index: int, movie_index: int, value: Any) -> None:
    if value is None:
        data.rating_edits.restore_rating(user_index, movie_index)
    elif value is False:
        data.rating_edits.remove_rating(user_index, movie_index)
    else:
        data.rating_edits.set_rating(user_index, movie_index, value[0])


def _apply_mark(data: MovieData, user_index: int, movie_index: int, value: Any) -> None:
    marks = data.marks.setdefault(user_index, {})
    marks.pop(movie_index, None)
    if value is not None:
        marks[movie_index] = value
