"""Merging a matched history into a user's profile. Where the two conflict, the later action wins."""

import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from recommendare.data import MovieMatcher, is_same_movie
from recommendare.records import Movie
from recommendare.results.histories import (
    ALREADY_HERE,
    DISMISSED,
    MARKS,
    SEEN,
    WATCHLIST,
    HistoryRow,
    ImportRow,
)
from recommendare.storage.change_log import Change, ChangeLog
from recommendare.storage.ids import generate_id, get_timestamp
from recommendare.storage.library import Library
from recommendare.storage.profiles import (
    get_decision,
    get_kept_rows,
    get_list_positions,
    get_row_key,
    get_timed_ratings,
    serialize_kept_row,
)
from recommendare.storage.schema import KEPT_TABLE, LIST_TABLE, MARK_TABLE, ORIGIN_TABLE, RATING_TABLE

# An import only advances a mark in this order, so two exports that disagree do not undo each other.
_MARK_ORDER = (WATCHLIST, DISMISSED, SEEN)
_RATING_TOLERANCE = 1e-5
# Exports give local dates, which are read as UTC. A local day starts up to 14 hours earlier.
_MAX_ZONE_OFFSET_SECONDS = 14 * 3600


class ProfileMerge:
    """Accumulates in `changes` what importing rows does to the profile of the user with the id `owner`."""

    def __init__(self, library: Library, owner: str) -> None:
        self.owner = owner
        self.changes: list[Change] = []
        self._change_log, self._scale = library.change_log, library.data.scale
        self._precedence = _Precedence(library.change_log, owner)
        self._overruled_movie_ids: set[str] = set()
        user_index = library.data.users.find_index(owner)
        self._timed_ratings = {} if user_index is None else get_timed_ratings(library, user_index)

    @property
    def overruled_count(self) -> int:
        """The number of movies for which a later action in the library took precedence over the import."""
        return len(self._overruled_movie_ids)

    def count_changes(self) -> tuple[int, int, int, int]:
        """Return the numbers of ratings, marks, listed movies and kept rows that are set."""
        counts = Counter(
            table
            for table, _, _, value in self.changes
            if value is not None and not (table == KEPT_TABLE and "film" in value)
        )
        return counts[RATING_TABLE], counts[MARK_TABLE], counts[LIST_TABLE], counts[KEPT_TABLE]

    def add_rows(self, rows: Iterable[ImportRow], chosen_indices: Container[int] = ()) -> Self:
        """Merge matched rows, and keep the others. The matches at `chosen_indices` are remembered."""
        kept_rows = get_kept_rows(self._change_log, self.owner)
        rows_by_movie_id: dict[str, HistoryRow] = {}
        mismatched_rows_by_movie_id: dict[str, HistoryRow] = {}
        unmatched_rows: dict[str, HistoryRow] = {}
        rejected_ids: dict[str, list[str]] = defaultdict(list)
        for index, match in enumerate(rows):
            if match.status == "skipped":
                continue
            if match.replaced_id is not None:
                mismatched_rows_by_movie_id[str(match.replaced_id)] = match.row
            key = get_row_key(match.row)
            row = kept_rows[key].merge_with(match.row) if key in kept_rows else match.row
            if match.movie:
                movie_id = str(match.movie.id)
                rows_by_movie_id[movie_id] = rows_by_movie_id.get(movie_id, row).merge_with(row)
                if index in chosen_indices or key in kept_rows:
                    is_remembered = index in chosen_indices or match.rejected_ids
                    self._set_entry(KEPT_TABLE, key, {"film": movie_id} if is_remembered else None)
            else:
                unmatched_rows[key] = unmatched_rows.get(key, row).merge_with(row)
                rejected_ids[key] += map(str, match.rejected_ids)

        for key, row in unmatched_rows.items():
            self._set_entry(KEPT_TABLE, key, serialize_kept_row(row, list(dict.fromkeys(rejected_ids[key]))))
        for movie_id, row in rows_by_movie_id.items():
            self._merge_row(movie_id, row)
        for movie_id, row in mismatched_rows_by_movie_id.items():
            if movie_id not in rows_by_movie_id:
                self._retract_row(movie_id, row)
        return self

    def annotate_rows(self, rows: Iterable[ImportRow]) -> tuple[ImportRow, ...]:
        """Return the rows that were given to `add_rows`, with `is_new` and `note` set."""
        changed_row_keys = {change.key for change in self.changes if change.table == KEPT_TABLE}
        changed_movie_ids = {change.key for change in self.changes if change.table != KEPT_TABLE}

        def annotate_row(match: ImportRow) -> ImportRow:
            if not match.movie:
                is_new = match.status != "skipped" and get_row_key(match.row) in changed_row_keys
                return replace(match, is_new=is_new)
            is_new = str(match.movie.id) in changed_movie_ids
            if str(match.movie.id) in self._overruled_movie_ids:
                return replace(match, is_new=is_new, note="changed here later")
            return replace(match, is_new=is_new, note=match.note or ("" if is_new else ALREADY_HERE))

        return tuple(map(annotate_row, rows))

    def _merge_row(self, movie_id: str, row: HistoryRow) -> None:
        mark = self._get_entry(MARK_TABLE, movie_id)
        has_new_rating = row.rating is not None and self._merge_rating(movie_id, row)
        if row.mark and (mark not in MARKS or _MARK_ORDER.index(mark) < _MARK_ORDER.index(row.mark)):
            self._merge_mark(movie_id, row.mark, row.time)
        elif has_new_rating and mark == WATCHLIST and row.mark != WATCHLIST:
            self._merge_mark(movie_id, None, row.time)
        old_positions = get_list_positions(self._get_entry(LIST_TABLE, movie_id))
        positions = old_positions | {
            name: position or old_positions.get(name, 0) for name, position in row.list_positions.items()
        }
        if positions != old_positions:
            self._set_entry(LIST_TABLE, movie_id, positions)

    def _merge_rating(self, movie_id: str, row: HistoryRow) -> bool:
        """Return whether the rating changes. An undated rating counts as older than any dated one."""
        rating = row.convert_rating(self._scale)
        assert rating is not None
        old_rating, old_time = self._timed_ratings.get(movie_id, (None, 0))
        if old_rating is not None and abs(old_rating - rating) < _RATING_TOLERANCE:
            return False
        if old_time > row.time or not self._precedence.allows_rating(movie_id, rating, row.time):
            self._overruled_movie_ids.add(movie_id)
            return False
        # A date in the future would take precedence over whatever the user enters next.
        self._set_entry(RATING_TABLE, movie_id, [rating, min(row.time, int(time.time()))])
        return True

    def _merge_mark(self, movie_id: str, mark: str | None, row_time: int) -> None:
        if self._precedence.allows_mark(movie_id, mark, row_time):
            self._set_entry(MARK_TABLE, movie_id, mark)
        else:
            self._overruled_movie_ids.add(movie_id)

    def _retract_row(self, movie_id: str, row: HistoryRow) -> None:
        """Remove what an earlier import of `row` set on a movie that it was wrongly matched to."""
        entry, is_imported = self._get_entry(RATING_TABLE, movie_id), self._precedence.is_imported
        if entry and entry[0] == row.convert_rating(self._scale) and is_imported(RATING_TABLE, movie_id):
            self._set_entry(RATING_TABLE, movie_id, None)
        if self._get_entry(MARK_TABLE, movie_id) == row.mark and is_imported(MARK_TABLE, movie_id):
            self._set_entry(MARK_TABLE, movie_id, None)
        if row.lists:
            positions = get_list_positions(self._get_entry(LIST_TABLE, movie_id))
            remaining = {name: position for name, position in positions.items() if name not in row.lists}
            self._set_entry(LIST_TABLE, movie_id, remaining or None)

    def _get_entry(self, table: str, key: str) -> Any:
        return self._change_log.get_value(table, self.owner, key)

    def _set_entry(self, table: str, key: str, value: object) -> None:
        if value != self._get_entry(table, key):
            self.changes.append(Change(table, self.owner, key, value))


def create_import_marker(owner: str) -> Change:
    """Return the change that every import's batch includes, which tells it from the user's own edits."""
    return Change(ORIGIN_TABLE, owner, "import", generate_id())


def plan_kept_row_matches(library: Library, movie: Movie) -> list[Change]:
    """Plan to move every user's kept rows about `movie`, which is being added, onto that movie."""
    change_log, changes = library.change_log, []
    for owner in change_log.get_table(KEPT_TABLE):
        rows = [row for row in get_kept_rows(change_log, owner).values() if is_same_movie(row, movie)]
        # A row without the exact year stays unmatched if it could also be another movie.
        rows = [row for row in rows if row.year == movie.year] or [
            row for row in rows if not MovieMatcher(library.data).match_row(row).candidates
        ]
        if len({row.year for row in rows}) == 1:
            matches = []
            for row in rows:
                rejected_ids = get_decision(change_log, owner, row).rejected_ids
                matches.append(ImportRow(row, None, "matched", movie, rejected_ids=rejected_ids))
            changes += ProfileMerge(library, owner).add_rows(matches).changes
    return changes


class _Write(NamedTuple):
    """A past write of a rating or mark. `is_manual` is false if an import made it."""

    time: int
    old_value: Any
    new_value: Any
    is_manual: bool


class _Precedence:
    """Decides whether an imported row may change a rating or mark. A `row_time` of 0 is unknown.

    It reads the log and not the map, because a deleted entry keeps no time.
    """

    def __init__(self, change_log: ChangeLog, owner: str) -> None:
        self._change_log, self._owner = change_log, owner

    def allows_rating(self, movie_id: str, rating: float, row_time: int) -> bool:
        """The caller compares `row_time` with the time of a current rating."""
        writes = self._writes.get((RATING_TABLE, movie_id), [])
        if writes and writes[-1].new_value is False and row_time <= writes[-1].time:
            return False
        overwrites = [
            write
            for write in writes
            if write.old_value and abs(write.old_value[0] - rating) < _RATING_TOLERANCE
        ]
        return _is_clearly_later(row_time, overwrites)

    def allows_mark(self, movie_id: str, mark: str | None, row_time: int) -> bool:
        writes = self._writes.get((MARK_TABLE, movie_id), [])
        if writes and (writes[-1].is_manual or writes[-1].new_value is None) and row_time <= writes[-1].time:
            return False
        return _is_clearly_later(row_time, [write for write in writes if mark and write.old_value == mark])

    def is_imported(self, table: str, movie_id: str) -> bool:
        """Return whether the current entry came from an import."""
        writes = self._writes.get((table, movie_id))
        return bool(writes and not writes[-1].is_manual)

    @cached_property
    def _writes(self) -> dict[tuple[str, str], list[_Write]]:
        """By table and movie id, oldest first. An undone batch and its undo are both left out."""
        writes = defaultdict(list)
        for batch in self._change_log.batches.values():
            if batch.is_undone or batch.undoes:
                continue
            is_import = any(change.table == ORIGIN_TABLE for change in batch.changes)
            for (table, owner, key, value), old_value in zip(
                batch.changes, batch.previous_values, strict=True
            ):
                if owner == self._owner and table in (RATING_TABLE, MARK_TABLE):
                    # Format 1 did not mark imports, but a user sets only one mark at a time.
                    is_manual = not is_import and (table == RATING_TABLE or len(batch.changes) == 1)
                    writes[table, key].append(_Write(get_timestamp(batch.id), old_value, value, is_manual))
        return writes


def _is_clearly_later(row_time: int, overwrites: list[_Write]) -> bool:
    """A row that repeats a value which the user overwrote is most likely the same row imported again."""
    times = [write.time for write in overwrites if write.is_manual]
    return not times or max(times) + _MAX_ZONE_OFFSET_SECONDS < row_time <= time.time()
