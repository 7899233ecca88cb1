"""Proxies that add a guarantee to any `Store`: atomic multi-record writes, and fast failure in an outage."""

import json
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from recommendare.errors import CorruptionError, StoreUnavailableError
from recommendare.storage.backends import Store
from recommendare.storage.change_log import write_new_blob

logger = logging.getLogger(__name__)

_PENDING_KEY = "pending"
_RECORD_METHODS = frozenset(
    {"read_record", "read_records", "write_record", "claim_record", "swap_record", "delete_record"}
)
_RESET_TIMEOUT_SECONDS = 10


class AtomicBatchStore:
    """Adds an atomic write of several records to a store that has no transactions.

    The batch is written to a blob, and the record `pending` is claimed to reference it. That claim is the
    commit point. Every access to a record first rolls a pending batch forward, so no reader sees part of
    one, even if its writer was killed.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._store, name)
        return partial(self._call_after_roll_forward, attribute) if name in _RECORD_METHODS else attribute

    def write_batch(self, records: dict[str, str], replaced_log_ids: list[str]) -> None:
        """Write `records` and delete the replaced logs, all or nothing.

        The deletion is how a process that follows one of those logs detects the replacement.
        """
        blob_id = write_new_blob(self._store, json.dumps([records, replaced_log_ids]).encode())
        while self._store.claim_record(_PENDING_KEY, blob_id) != blob_id:
            self._roll_forward()
        self._roll_forward()

    def _call_after_roll_forward(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self._roll_forward()
        return method(*arguments)

    def _roll_forward(self) -> None:
        """Apply the pending batch, if any. Several processes may do this concurrently."""
        store = self._store
        if (blob_id := store.read_record(_PENDING_KEY)) is None:
            return
        try:
            records, replaced_log_ids = json.loads(b"".join(store.read_blob(blob_id)))
        except ValueError:
            if store.read_record(_PENDING_KEY) != blob_id:
                return
            raise CorruptionError(f"An unfinished restore in {store.location} is damaged.") from None
        logger.debug("Applying the batch %s of %d records", blob_id, len(records))
        for key, record in records.items():
            while (current := store.read_record(key)) != record:
                # If another process has finished the batch, `current` is newer than `record`.
                if store.read_record(_PENDING_KEY) != blob_id:
                    return
                if current is None:
                    store.claim_record(key, record)
                else:
                    store.swap_record(key, current, record)
        for log_id in replaced_log_ids:
            store.delete_log(log_id)
        store.swap_record(_PENDING_KEY, blob_id, None)
        store.delete_blob(blob_id)


class _Outage(NamedTuple):
    message: str
    retry_time: float


class CircuitBreaker:
    """After one call has timed out, fails the following calls at once.

    The circuit closes when `probe` succeeds. For a program that never probes, a call is let through
    after a reset timeout.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._outage: _Outage | None = None

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._store, name)
        is_guarded = callable(attribute) and name != "close"
        return partial(self._call_if_closed, attribute) if is_guarded else attribute

    def probe(self) -> None:
        """During an outage, try the store once. Raises `StoreUnavailableError` if it is still down."""
        if self._outage:
            self._call(self._store.read_record, "")

    def _call_if_closed(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if (outage := self._outage) and time.monotonic() < outage.retry_time:
            raise StoreUnavailableError(outage.message)
        return self._call(method, *arguments)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = method(*arguments)
        except StoreUnavailableError as error:
            logger.info("The store is unavailable: %s", error)
            self._outage = _Outage(str(error), time.monotonic() + _RESET_TIMEOUT_SECONDS)
            raise
        self._outage = None
        return result
