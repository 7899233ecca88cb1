"""The change log: a map of everything that users entered, stored as an append-only log of batches.

A batch is one log entry, so it is atomic. Concurrency is optimistic: a writer reads to the end of the
log, plans its batch from that state, and appends at exactly the next position. If another writer took
the position, it reads on and plans again, so no update is lost and no id is allocated twice.

An entry is `CHECKSUM PREVIOUS_CHECKSUM PAYLOAD`. The payload is a JSON object with an `id` and one of:

    batches   a list of [id, label, id of the batch that it undoes, changes]
    blob      the id of a blob that holds such a list, with its `checksum`
    turn      [seconds, Unix time of expiry]: a lease, with which a slow writer makes the others wait

An entry whose PREVIOUS_CHECKSUM is not that of its predecessor was planned on an entry that a crashed
server lost. It was never confirmed, and is ignored.
"""

import hashlib
import json
import logging
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, pairwise
from typing import Any, NamedTuple

from recommendare.errors import (
    CorruptionError,
    RemovedError,
    StoreError,
    StoreUnavailableError,
    UnconfirmedError,
)
from recommendare.results import Edit
from recommendare.storage.backends import MAX_BLOCK_BYTES, Store
from recommendare.storage.ids import check_not_expired, generate_id

logger = logging.getLogger(__name__)

_WRITE_TIMEOUT_SECONDS = 60
# A writer whose attempt takes longer would lose every race with fast writers, so it takes a lease.
_SLOW_ATTEMPT_SECONDS = 0.05
_MAX_LEASE_SECONDS = 20
# Every catch-up reads the last entry again, so larger batches go into a blob.
_MAX_INLINE_BYTES = 16_000
_INITIAL_CHECKSUM = "-"


class Change(NamedTuple):
    """Sets `table[owner][key]` to a JSON value. None deletes the key."""

    table: str
    owner: str
    key: str
    value: Any

    @property
    def address(self) -> Address:
        return self[:3]


@dataclass
class Batch:
    """Changes that are committed together. The last two fields are computed during replay, not stored."""

    id: str
    label: str
    undoes: str | None
    changes: list[Change]
    previous_values: list[Any] = field(default_factory=list)
    is_undone: bool = False

    @property
    def is_undoable(self) -> bool:
        """A batch without a label is a tombstone, which a backup keeps for a deleted user's batch."""
        return bool(self.label) and not (self.is_undone or self.undoes)


type Address = tuple[str, str, str]
"""A table, an owner and a key."""

type PlannedBatch = tuple[str, list[Change]]
"""The label that the history shows, and the changes."""

type _Payload = dict[str, Any]


class _Entry(NamedTuple):
    checksum: str
    previous_checksum: str
    payload: _Payload


class _Lease(NamedTuple):
    batch_id: str = ""
    monotonic_expiry: float = 0.0


class OwnedLock:
    """A reentrant lock that can tell whether the calling thread holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._owner_stack: list[int] = []

    def __enter__(self) -> None:
        self._lock.acquire()
        self._owner_stack.append(threading.get_ident())

    def __exit__(self, *exception: object) -> None:
        self._owner_stack.pop()
        self._lock.release()

    def is_held_by_current_thread(self) -> bool:
        return threading.get_ident() in self._owner_stack


class ChangeLog:
    """One log of a store, and the map that results from replaying it. Thread-safe.

    Attributes:
        record_key: The key of the record that references this log, if it has one yet. No write is
            confirmed once that record is gone or references another log.
        lock: Guards `tables`, `batches` and the state of the listeners. The log never holds it during
            store I/O, so an unresponsive server does not block readers.
        batches: Every batch by its id, oldest first. `blob_ids` are the blobs that hold the large ones.
        listeners: Called in order, with `lock` held: with each batch's changes once they are in `tables`,
            or with None when `tables` is about to be rebuilt.
    """

    def __init__(self, store: Store, log_id: str, record_key: str | None = None) -> None:
        self.log_id = log_id
        self.record_key = record_key
        self.lock = OwnedLock()
        self.tables: dict[str, dict[str, dict[str, Any]]] = {}
        self.batches: dict[str, Batch] = {}
        self.blob_ids: set[str] = set()
        self.listeners: list[Callable[[list[Change] | None], None]] = []
        self._store = store
        # Serializes this object's reads and writes of the log. It is always acquired before `lock`.
        self._io_lock = threading.RLock()
        self._entry_count = 0
        self._last_checksum = _INITIAL_CHECKSUM
        self._lease = _Lease()
        self._unconfirmed_ids: list[str] = []

    def get_table(self, name: str) -> dict[str, dict[str, Any]]:
        """An owner stays in its table after all its keys are deleted, so its id is never reused."""
        return self.tables.get(name, {})

    def get_value(self, table: str, owner: str, key: str) -> Any:
        return self.get_table(table).get(owner, {}).get(key)

    def catch_up(self) -> bool:
        """Apply the entries that are new in the store, and return whether there were any.

        Does nothing if the caller holds `lock`, so that the map is constant within a critical section.

        Raises:
            RemovedError: The library or graph has been deleted or replaced.
            CorruptionError: An entry is missing, or fails its checksum.
        """
        if self.lock.is_held_by_current_thread():
            return False
        with self._io_lock:
            try:
                return self._read_new_entries()
            except CorruptionError:
                # A concurrent deletion or restore looks like damage.
                self.check_not_removed()
                return self._read_new_entries()

    def commit(
        self,
        plan: Callable[[], PlannedBatch],
        *,
        undoes: str | None = None,
        prefetch: Callable[[], object] | None = None,
    ) -> Edit | None:
        """Append one batch, which is durable on return. The caller must not hold `lock`.

        Args:
            plan: Computes the batch from the current state, with `lock` held. It is called again after
                each lost race, and may raise to abort.
            undoes: The id of the batch that this one reverses.
            prefetch: Called before `plan`, without `lock`, to read what `plan` needs from the store.

        Returns:
            The edit, or None if the plan changes nothing.

        Raises:
            UnconfirmedError: The store stopped responding after the entry was sent.
            RemovedError: The library or graph has been deleted or replaced.
        """
        batch_id = generate_id()

        def create_batches() -> list[Batch]:
            if prefetch:
                prefetch()
            with self.lock:
                label, planned = plan()
                final = {change.address: change for change in planned}
                changes = [
                    change for address, change in final.items() if change.value != self.get_value(*address)
                ]
            return [Batch(batch_id, label, undoes, changes)] if changes or undoes else []

        written = self._write(batch_id, create_batches)
        return Edit(batch_id, written[0].label) if written else None

    def initialize(self, history: Sequence[Batch]) -> None:
        """Write a complete history as the single entry of a new log."""
        self._write(history[-1].id, lambda: history)

    def pop_late_edits(self) -> list[Edit]:
        """Return, once each, the writes that raised `UnconfirmedError` and have appeared in the log since."""
        with self.lock:
            arrived_ids = [id for id in self._unconfirmed_ids if id in self.batches]
            self._unconfirmed_ids = [id for id in self._unconfirmed_ids if id not in arrived_ids]
            return [Edit(id, self.batches[id].label) for id in arrived_ids]

    def purge(self) -> None:
        """Delete a log that no record references. Garbage collection deletes what a failure leaves."""
        with suppress(StoreError):
            self._store.delete_log(self.log_id)
            for blob_id in self.blob_ids:
                self._store.delete_blob(blob_id)

    def check_not_removed(self) -> None:
        """Raise `RemovedError` unless the record `record_key` still references this log."""
        if self.record_key is None:
            return
        record = self._store.read_record(self.record_key)
        if record is None or parse_record(self.record_key, record)["log"] != self.log_id:
            kind, _, name = self.record_key.partition(":")
            raise RemovedError(
                f"The {kind} {name!r} has been deleted, or replaced by a backup, since it was opened here."
            )

    def _write(self, batch_id: str, create_batches: Callable[[], Sequence[Batch]]) -> Sequence[Batch]:
        """Retry until the log contains `batch_id`, or `create_batches` returns nothing."""
        deadline = time.monotonic() + _WRITE_TIMEOUT_SECONDS
        attempt_count, attempt_seconds = 0, 0.0
        batches: Sequence[Batch] = []
        for iteration in count():
            if iteration:
                time.sleep(random.uniform(0, 0.004 if self._is_write_allowed(batch_id) else 0.03))
            with self._io_lock:
                self.catch_up()
                if batch_id not in self.batches and self._is_write_allowed(batch_id):
                    is_starved = attempt_count > 1 and attempt_seconds > _SLOW_ATTEMPT_SECONDS
                    if is_starved and self._lease.batch_id != batch_id:
                        seconds = min(3 * attempt_seconds + 1, _MAX_LEASE_SECONDS)
                        logger.debug("Requesting a lease of %.1f s on the log %s", seconds, self.log_id)
                        self._append({"id": batch_id, "turn": [seconds, time.time() + seconds]})
                    else:
                        start_time = time.monotonic()
                        if not (batches := create_batches()):
                            break
                        payload = {"id": batch_id} | _create_payload(self._store, batches)
                        attempt_count, attempt_seconds = attempt_count + 1, time.monotonic() - start_time
                        self._send(payload)
                if batch_id in self.batches:
                    break
            if time.monotonic() > deadline + 3 * attempt_seconds:
                raise StoreUnavailableError("The store is too busy with other writers. Try again.")
        # The write is durable by now, so an outage that begins here must not be reported as its failure.
        with suppress(StoreUnavailableError):
            self.check_not_removed()
        return batches

    def _is_write_allowed(self, batch_id: str) -> bool:
        holder_id, expiry = self._lease
        return holder_id == batch_id or time.monotonic() > expiry

    def _send(self, payload: _Payload) -> None:
        """Try to append a batch's entry, and read back whichever entry took the position."""
        if blob_id := payload.get("blob"):
            check_not_expired(blob_id)
        position = self._entry_count
        try:
            self._append(payload)
            self.catch_up()
        except StoreUnavailableError as error:
            with self.lock:
                self._unconfirmed_ids.append(payload["id"])
            raise UnconfirmedError(f"{error} The change was sent, so it may yet arrive.") from None
        # Delete the blob only if another entry took the position. Behind a gap, ours may still be applied.
        if blob_id and blob_id not in self.blob_ids and self._entry_count > position:
            with suppress(StoreError):
                self._store.delete_blob(blob_id)

    def _append(self, payload: _Payload) -> None:
        self._store.append(self.log_id, self._entry_count, _encode_entry(payload, self._last_checksum))

    def _read_new_entries(self) -> bool:
        start, last_checksum = self._entry_count, self._last_checksum
        # The last known entry is read again: a crashed server can lose one that was read but not confirmed.
        entries = _read_entries(self._store, self.log_id, max(start - 1, 0))
        has_diverged = start > 0 and not (entries and entries[0].checksum == last_checksum)
        if has_diverged:
            logger.info("The last entry read from the log %s is gone; replaying the log", self.log_id)
            start, last_checksum = 0, _INITIAL_CHECKSUM
            entries = _read_entries(self._store, self.log_id, 0)
        if not entries and (has_diverged or self.record_key):
            raise _create_log_error(self._store)
        if not (new_entries := entries[1:] if start else entries):
            return False

        decoded = []
        for entry in new_entries:
            if entry.previous_checksum == last_checksum:
                decoded.append((entry.payload, _read_batches(self._store, entry.payload)))
            last_checksum = entry.checksum
        with self.lock:
            if has_diverged:
                self.tables, self.batches, self.blob_ids = {}, {}, set()
                self._notify(None)
            for payload, batches in decoded:
                self._apply_entry(payload, batches)
            self._entry_count, self._last_checksum = start + len(new_entries), last_checksum
        return True

    def _apply_entry(self, payload: _Payload, batches: list[Batch]) -> None:
        self._lease = _Lease()
        if "turn" in payload:
            seconds, expiry = payload["turn"]
            self._lease = _Lease(payload["id"], time.monotonic() + min(seconds, expiry - time.time()))
        if "blob" in payload:
            self.blob_ids.add(payload["blob"])
        for batch in batches:
            if batch.id not in self.batches:
                self._apply_batch(batch)

    def _apply_batch(self, batch: Batch) -> None:
        for table, owner, key, value in batch.changes:
            row = self.tables.setdefault(table, {}).setdefault(owner, {})
            batch.previous_values.append(row.pop(key, None))
            if value is not None:
                row[key] = value
        if batch.undoes in self.batches:
            self.batches[batch.undoes].is_undone = True
        self.batches[batch.id] = batch
        self._notify(batch.changes)

    def _notify(self, changes: list[Change] | None) -> None:
        for listener in self.listeners:
            listener(changes)


def parse_record(key: str, record: str) -> dict[str, Any]:
    """Parse the record of a library or graph: a JSON object whose `log` is the id of its change log."""
    with suppress(ValueError, KeyError, TypeError):
        if isinstance((fields := json.loads(record))["log"], str):
            return fields
    raise create_record_error(key)


def create_record_error(key: str) -> CorruptionError:
    kind, _, name = key.partition(":")
    return CorruptionError(f"The record of the {kind} {name!r} is damaged. Run `recommendare doctor`.")


def serialize_batches(batches: Sequence[Batch]) -> bytes:
    rows = [(batch.id, batch.label, batch.undoes, batch.changes) for batch in batches]
    return json.dumps(rows, allow_nan=False, separators=(",", ":")).encode()


def deserialize_batches(rows: list[Any]) -> list[Batch]:
    """The inverse of `serialize_batches`, from parsed JSON."""
    return [
        Batch(id, label, undoes, [Change(*change) for change in changes])
        for id, label, undoes, changes in rows
    ]


def write_new_blob(store: Store, content: bytes) -> str:
    blob_id, starts = generate_id(), range(0, len(content), MAX_BLOCK_BYTES)
    store.write_blob(blob_id, (content[start : start + MAX_BLOCK_BYTES] for start in starts))
    return blob_id


def _create_payload(store: Store, batches: Sequence[Batch]) -> _Payload:
    content = serialize_batches(batches)
    if len(content) <= _MAX_INLINE_BYTES:
        return {"batches": json.loads(content)}
    return {"blob": write_new_blob(store, content), "checksum": _compute_checksum(content)}


def _read_batches(store: Store, payload: _Payload) -> list[Batch]:
    if "blob" not in payload:
        return deserialize_batches(payload.get("batches", []))
    content = b"".join(store.read_blob(payload["blob"]))
    if _compute_checksum(content) != payload["checksum"]:
        raise _create_log_error(store)
    return deserialize_batches(json.loads(content))


def _read_entries(store: Store, log_id: str, start: int) -> list[_Entry]:
    """Return the entries from position `start` up to the first gap."""

    def decode(text: str) -> _Entry:
        if entry := _decode_entry(text):
            return entry
        raise _create_log_error(store)

    texts = store.read_log(log_id, start)
    if None not in texts:
        return [decode(text) for text in texts if text is not None]
    # A writer may have committed behind the reader's cursor. A gap that a second read shows is permanent.
    entries = [decode(text) if text else None for text in store.read_log(log_id, start)[: len(texts)]]
    gap_index = entries.index(None) if None in entries else len(entries)
    # No writer appends to an entry behind a gap, so a linked pair there means that an entry was lost later.
    for first, second in pairwise(entries[gap_index:]):
        if first and second and second.previous_checksum == first.checksum:
            raise _create_log_error(store)
    return [entry for entry in entries[:gap_index] if entry]


def _encode_entry(payload: _Payload, previous_checksum: str) -> str:
    body = f"{previous_checksum} {json.dumps(payload, separators=(',', ':'))}"
    return f"{_compute_checksum(body.encode())} {body}"


@lru_cache(maxsize=1)
def _decode_entry(text: str) -> _Entry | None:
    """Return None if the checksum is wrong. Cached, because polling reads the same last entry each time."""
    checksum, _, body = text.partition(" ")
    if _compute_checksum(body.encode()) != checksum:
        return None
    previous_checksum, _, payload = body.partition(" ")
    return _Entry(checksum, previous_checksum, json.loads(payload))


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _create_log_error(store: Store) -> CorruptionError:
    return CorruptionError(
        f"A change log in {store.location} is damaged. It was left as it is: "
        "`recommendare doctor` says which, and `recommendare restore` replaces it with a backup."
    )
