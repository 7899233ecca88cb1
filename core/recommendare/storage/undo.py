"""Undo for libraries and graphs: appending the reverse of any batch, if the resulting state is valid."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from recommendare.data import MovieData
from recommendare.errors import InputError, NotFoundError
from recommendare.results import Edit
from recommendare.storage import schema
from recommendare.storage.change_log import Address, Change, ChangeLog, PlannedBatch
from recommendare.storage.schema import BASE_TABLE, DATASET_KEY, INVALIDATIONS_OWNER, MOVIE_TABLE, USER_TABLE


class _PreviousValue(NamedTuple):
    """A value, and the index of the batch that overwrote it."""

    value: Any
    batch_index: int


def iter_undoable(change_log: ChangeLog, table: str | None = None) -> Iterator[Edit]:
    """Yield the edits that can be undone, latest first; with `table`, those that change only that table."""
    for batch in reversed(change_log.batches.values()):
        if (
            batch.is_undoable
            and not schema.has_base_change(batch.changes)
            and (table is None or all(change.table == table for change in batch.changes))
        ):
            yield Edit(batch.id, batch.label)


def undo_edit(
    change_log: ChangeLog,
    edit_id: str | None,
    *,
    table: str | None = None,
    get_data: Callable[[], MovieData] | None = None,
    prefetch: Callable[[], object] | None = None,
) -> Edit:
    """Reverse an edit, and return it. A key that a later batch has overwritten keeps its value.

    Args:
        edit_id: None means the latest edit; with `table`, the latest that changes only that table.
        get_data: Returns the library's data, against which the restored values are validated.

    Raises:
        NotFoundError: There is no such edit to undo.
        InputError: A restored value would be invalid, or would not mean what it meant when it was entered.
    """
    with change_log.lock:
        edit = next((edit for edit in iter_undoable(change_log, table) if edit_id in (None, edit.id)), None)
    if edit is None:
        raise NotFoundError("There is nothing to undo.")

    def plan() -> PlannedBatch:
        reversal = _Reversal(change_log, edit.id)
        if get_data:
            reversal.validate(get_data())
        return format_undo_label(edit.label), reversal.changes

    change_log.commit(plan, undoes=edit.id, prefetch=prefetch)
    return edit


def format_undo_label(label: str) -> str:
    return f"Undid: {label}"


class _Reversal:
    """The changes that undo one batch."""

    def __init__(self, change_log: ChangeLog, batch_id: str) -> None:
        batch = change_log.batches.get(batch_id)
        if batch is None or batch.is_undone:
            raise NotFoundError(f"The change {batch_id} does not exist, or has been undone already.")
        self._change_log, self._label = change_log, batch.label
        stacks = _replay_writes(change_log, {change.address for change in batch.changes})
        self._restored = {
            address: stack[batch_id] for address, stack in stacks.items() if next(reversed(stack)) == batch_id
        }
        self.changes = [Change(*address, previous.value) for address, previous in self._restored.items()]

    def validate(self, data: MovieData) -> None:
        self._check_reloads()
        # Format 1 recorded no invalidations, so the values themselves are checked as well.
        for change in filter(schema.has_rating_value, self.changes):
            if (rating := change.value[0]) > data.scale.top:
                raise self._create_error(f"the rating {rating:g} is above the maximum, {data.scale.top:g}")
        self._check_references({MOVIE_TABLE: data.films.find_index, USER_TABLE: data.users.find_index})

    def _check_reloads(self) -> None:
        """No value may be restored that a reload has invalidated since the value was overwritten."""
        fingerprint = self._change_log.get_value(*DATASET_KEY)["fingerprint"]
        changes_by_batch_index = defaultdict(list)
        for address, previous in self._restored.items():
            if previous.value is not None:
                changes_by_batch_index[previous.batch_index].append(Change(*address, previous.value))
        for batch_index, changes in changes_by_batch_index.items():
            references = schema.collect_references(changes)
            for invalidation in _list_invalidations(self._change_log, batch_index):
                if reason := _explain_invalidation(invalidation, changes, references):
                    # The data set that this reload replaced may have been loaded again since.
                    if invalidation["fingerprint"] == fingerprint:
                        break
                    raise self._create_error(f"the data set has been replaced since, by one {reason}")

    def _check_references(self, find_index: dict[str, Callable[[str], int | None]]) -> None:
        """No entry may be left that refers to a user or movie that does not exist."""
        will_exist = {
            (change.table, change.owner): change.value is not None
            for change in filter(schema.is_existence_change, self.changes)
        }
        for (table, id), is_restored in will_exist.items():
            if is_restored and find_index[table](id) is not None:
                raise self._create_error(f"the id {id} now belongs to a {table} of the data set")
        remaining = [change for change in self.changes if change.value is not None]
        if not all(will_exist.values()):
            entries = schema.iter_entries(self._change_log)
            remaining += [entry for entry in entries if entry.address not in self._restored]
        for table, id in schema.collect_references(remaining):
            if not will_exist.get((table, id), find_index[table](id) is not None):
                raise InputError(f"Cannot undo “{self._label}”: a later change concerns the same {table}.")

    def _create_error(self, reason: str) -> InputError:
        return InputError(f"Cannot undo “{self._label}”: {reason}. Other changes can be undone by their ids.")


def _replay_writes(
    change_log: ChangeLog, addresses: set[Address]
) -> dict[Address, dict[str, _PreviousValue]]:
    """For each address, the batches that wrote it and are not undone, in order, with what each restores."""
    stacks: dict[Address, dict[str, _PreviousValue]] = defaultdict(dict)
    for batch_index, batch in enumerate(change_log.batches.values()):
        if not batch.undoes:
            for change, previous_value in zip(batch.changes, batch.previous_values, strict=True):
                if (address := change.address) in addresses:
                    stacks[address][batch.id] = _PreviousValue(previous_value, batch_index)
        elif undone := change_log.batches.get(batch.undoes):
            for change in undone.changes:
                if undone.id in (stack := stacks.get(change.address, {})):
                    batch_ids = list(stack)
                    later_ids = batch_ids[batch_ids.index(undone.id) + 1 :]
                    previous = stack.pop(undone.id)
                    # Undoing the next writer must not restore the undone value, but the one before it.
                    if later_ids:
                        stack[later_ids[0]] = previous
    return stacks


def _list_invalidations(change_log: ChangeLog, first_batch_index: int) -> list[dict[str, Any]]:
    if not change_log.get_table(BASE_TABLE).get(INVALIDATIONS_OWNER):
        return []
    changes = schema.iter_changes(islice(change_log.batches.values(), first_batch_index, None))
    return [
        value for table, owner, _, value in changes if (table, owner) == (BASE_TABLE, INVALIDATIONS_OWNER)
    ]


def _explain_invalidation(
    invalidation: dict[str, Any], changes: list[Change], references: set[schema.Reference]
) -> str | None:
    """Return why `invalidation` covers `changes`, as a clause for an error message, or None."""
    if invalidation.get("scale") and any(map(schema.has_rating_value, changes)):
        return "with another rating scale"
    invalid = {(table, id) for table in (MOVIE_TABLE, USER_TABLE) for id in invalidation.get(table, ())}
    if conflicts := references & invalid:
        table, id = min(conflicts)
        return f"in which the id {id} is missing or means another {table}"
    return None
