"""Fitted models in the store, so that other processes and machines need not fit them again.

A model is derived data: one that cannot be saved or loaded is fitted again, and is never an error.
"""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict

from recommendare.errors import StoreError
from recommendare.models import Checkpoint
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.backends import Store
from recommendare.storage.change_log import ChangeLog
from recommendare.storage.ids import ID_PATTERN

logger = logging.getLogger(__name__)

MODEL_PREFIX = "model:"


class ModelRecord(TypedDict):
    """`fingerprint` is the data set's, and `changes` counts the rating changes that the fit includes."""

    blob: str
    fingerprint: str
    revision: int
    changes: int


class ModelRepository:
    """The `ModelStore` of one library and data set.

    Args:
        get_change_count: Returns the number of rating changes in the library's log.
        is_blocking: If false, a thread that holds the log's lock loads only what is cached on this machine.
    """

    def __init__(
        self,
        store: Store,
        array_store: ArrayStore,
        change_log: ChangeLog,
        fingerprint: str,
        *,
        get_change_count: Callable[[], int],
        is_blocking: bool,
    ) -> None:
        self.get_change_count = get_change_count
        self._store, self._array_store, self._change_log = store, array_store, change_log
        self._fingerprint, self._is_blocking = fingerprint, is_blocking
        self._key_prefix = format_model_key(change_log.log_id)
        self._prefetched_records: dict[str, str] = {}
        if not is_blocking:
            with suppress(StoreError):
                self._prefetched_records = store.read_records(self._key_prefix)

    def load(self, name: str, revision: int) -> Checkpoint | None:
        is_io_allowed = self._is_blocking or not self._change_log.lock.is_held_by_current_thread()
        read_record = self._store.read_record if is_io_allowed else self._prefetched_records.get
        open_arrays = self._array_store.open if is_io_allowed else self._array_store.open_cached
        try:
            record = _parse_record(read_record(self._key_prefix + name))
            if record and (record["fingerprint"], record["revision"]) == (self._fingerprint, revision):
                arrays = open_arrays(record["blob"])
                return None if arrays is None else Checkpoint(arrays, int(record["changes"]))
        except (StoreError, ValueError, KeyError, TypeError) as error:
            logger.info("Cannot load the model %s: %s", name, error)
        return None

    def save(self, name: str, revision: int, checkpoint: Checkpoint) -> Checkpoint:
        """Returns the checkpoint with its arrays memory-mapped, so that only pages in use take memory."""
        key, change_count = self._key_prefix + name, checkpoint.change_count
        try:
            blob_id = self._array_store.save(checkpoint.parts)
            old_record = _parse_record(self._store.read_record(key))
            record = ModelRecord(
                blob=blob_id, fingerprint=self._fingerprint, revision=revision, changes=change_count
            )
            self._store.write_record(key, json.dumps(record))
            if old_record:
                self._array_store.discard(old_record["blob"])
            return Checkpoint(self._array_store.open(blob_id), change_count)
        except StoreError as error:
            logger.info("Cannot save the model %s: %s", name, error)
            return checkpoint


def format_model_key(log_id: str, name: str = "") -> str:
    """A model depends on the order in which users and movies were added, so it belongs to one log."""
    return f"{MODEL_PREFIX}{log_id}:{name}"


def read_model_records(store: Store, log_id: str) -> dict[str, ModelRecord]:
    """Return a library's model records by model name, without the damaged ones."""
    prefix = format_model_key(log_id)
    return {
        key.removeprefix(prefix): record
        for key, text in store.read_records(prefix).items()
        if (record := _parse_record(text))
    }


def delete_model_records(store: Store, array_store: ArrayStore, log_id: str) -> None:
    for key, text in store.read_records(format_model_key(log_id)).items():
        store.delete_record(key)
        if record := _parse_record(text):
            array_store.discard(record["blob"])


def _parse_record(text: str | None) -> ModelRecord | None:
    with suppress(ValueError, KeyError, TypeError):
        if text and ID_PATTERN.fullmatch((record := json.loads(text))["blob"]):
            return record
    return None
