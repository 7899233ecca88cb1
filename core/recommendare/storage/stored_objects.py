"""Libraries and graphs as the store sees them, and garbage collection of what none of them references.

Each is a record, which references a change log, whose `DatasetPointer` references a blob. Anything new is
written first and referenced last, so a killed process leaves only unreferenced logs, blobs and cache files.
"""

import logging
from contextlib import suppress
from typing import Any

from recommendare.errors import CorruptionError, RemovedError, StoreError
from recommendare.files import ORPHAN_AGE_SECONDS, remove_stale_temp_files
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.backends import Store
from recommendare.storage.change_log import ChangeLog, create_record_error, parse_record
from recommendare.storage.ids import ID_PATTERN, is_older_than
from recommendare.storage.model_repository import MODEL_PREFIX, delete_model_records
from recommendare.storage.schema import DATASET_KEY, DatasetPointer

logger = logging.getLogger(__name__)

LIBRARY_PREFIX = "library:"
GRAPH_PREFIX = "graph:"
OBJECT_PREFIXES = (LIBRARY_PREFIX, GRAPH_PREFIX)


class StoredObject:
    """The record and log of a library or graph, without its data. It can be deleted even if it is damaged.

    `fields`, the parsed record, and `change_log` are empty until `read_log` is called.
    """

    def __init__(self, store: Store, key: str, record: str) -> None:
        self.key, self.record = key, record
        self.kind, _, self.name = key.partition(":")
        self.fields: dict[str, Any] = {}
        self.change_log = ChangeLog(store, "", key)
        self._store = store

    @property
    def pointer(self) -> DatasetPointer | None:
        return self.change_log.get_value(*DATASET_KEY)

    def read_log(self) -> bool:
        """Catch up with the log. Returns False if the object has been deleted or replaced meanwhile."""
        self.fields = parse_record(self.key, self.record)
        if not ID_PATTERN.fullmatch(self.fields["log"]):
            raise create_record_error(self.key)
        self.change_log.log_id = self.fields["log"]
        try:
            self.change_log.catch_up()
        except RemovedError:
            return False
        return True

    def delete(self, array_store: ArrayStore) -> None:
        """Delete the record, which is the commit point, and then everything that it referenced."""
        with suppress(CorruptionError):
            self.read_log()
        self._store.delete_record(self.key)
        logger.info("Deleted the %s %r", self.kind, self.name)
        self.purge(array_store)

    def purge(self, array_store: ArrayStore) -> None:
        """Delete the log, models and data set, once the record no longer references them."""
        if self.change_log.log_id:
            self.change_log.purge()
            with suppress(StoreError):
                delete_model_records(self._store, array_store, self.change_log.log_id)
        if self.pointer:
            array_store.discard(self.pointer["blob"])


def find_stored_object(store: Store, key: str) -> StoredObject | None:
    record = store.read_record(key)
    return None if record is None else StoredObject(store, key, record)


def list_stored_objects(store: Store) -> list[StoredObject]:
    return [
        StoredObject(store, key, record)
        for prefix in OBJECT_PREFIXES
        for key, record in store.read_records(prefix).items()
    ]


def collect_garbage(
    store: Store, array_store: ArrayStore, min_age_seconds: float = ORPHAN_AGE_SECONDS
) -> None:
    """Delete the unreferenced model records, logs, blobs and cache files.

    It follows an operation that has succeeded, so it raises no `StoreError`. It deletes nothing while any
    library or graph is damaged, because the references are then unknown. Anything younger than
    `min_age_seconds` is kept, because another process may be about to reference it.
    """
    array_store.retry_deletions()
    try:
        model_keys, log_ids, blob_ids = _find_garbage(store, array_store, min_age_seconds)
        logger.debug("Garbage: %d models, %d logs, %d blobs", len(model_keys), len(log_ids), len(blob_ids))
        for key in model_keys:
            store.delete_record(key)
        for log_id in log_ids:
            store.delete_log(log_id)
        for blob_id in blob_ids:
            array_store.discard(blob_id)
        for directory in array_store.get_cache_directories().values():
            remove_stale_temp_files(directory)
    except StoreError as error:
        logger.info("Garbage collection stopped: %s", error)


def _find_garbage(
    store: Store, array_store: ArrayStore, min_age_seconds: float
) -> tuple[list[str], list[str], list[str]]:
    """Return the keys of model records, the log ids and the blob ids."""
    all_blob_ids = {*store.list_blobs(), *array_store.get_cache_directories()}
    blob_ids = {id for id in all_blob_ids if is_older_than(id, min_age_seconds)}
    log_ids = {id for id in store.list_logs() if is_older_than(id, min_age_seconds)}
    records = store.read_records("")

    referenced_ids, model_keys = set(), []
    for key, record in records.items():
        if key.startswith(OBJECT_PREFIXES) and (stored := StoredObject(store, key, record)).read_log():
            referenced_ids |= {stored.change_log.log_id, *stored.change_log.blob_ids}
            if stored.pointer:
                referenced_ids.add(stored.pointer["blob"])
    for key, record in records.items():
        log_id = key.split(":")[1] if key.startswith(MODEL_PREFIX) else ""
        if is_older_than(log_id, min_age_seconds) and log_id not in referenced_ids:
            model_keys.append(key)
        else:
            # The scan is conservative: an id in any record is a reference, even if the record is damaged.
            referenced_ids.update(ID_PATTERN.findall(record))
    return model_keys, sorted(log_ids - referenced_ids), sorted(blob_ids - referenced_ids)
