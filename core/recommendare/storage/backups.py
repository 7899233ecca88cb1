"""Backup and restore. A backup is one zip file, with the same layout for either store.

recommendare.json   the manifest: the format, the time, the current library, the runs' records, and the items
N/changes.json      every batch of item N's log, in order, with deleted users redacted
N/arrays            its data set or graph, as an array file
N/models/M          its fitted models, without which results would differ after a restore

Nothing in a backup is executed or extracted to a path. A restore first stages everything under new ids,
which nothing references, and opens it to verify it. One atomic batch of records then publishes all of it.
"""

import json
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypedDict

from recommendare import limits
from recommendare.errors import (
    CorruptionError,
    FormatError,
    NameTakenError,
    NotFoundError,
    RecommendareError,
    StoreError,
    StoreUnavailableError,
    format_unknown_name,
)
from recommendare.files import write_atomically
from recommendare.progress import Progress
from recommendare.results.stores import Backup, BackupItem, LostDataset, RestoreSummary
from recommendare.storage import schema
from recommendare.storage.array_store import verify_chunks
from recommendare.storage.backends import FORMAT_VERSION, MAX_BLOCK_BYTES, check_format_version
from recommendare.storage.change_log import Batch, ChangeLog, deserialize_batches, serialize_batches
from recommendare.storage.ids import check_not_expired, generate_id
from recommendare.storage.model_repository import ModelRecord, format_model_key, read_model_records
from recommendare.storage.repositories import RUN_PREFIX, GraphRepository, LibraryRepository
from recommendare.storage.schema import DATASET_KEY, USER_TABLE, DatasetPointer
from recommendare.storage.stored_objects import (
    LIBRARY_PREFIX,
    OBJECT_PREFIXES,
    StoredObject,
    collect_garbage,
    find_stored_object,
    list_stored_objects,
)
from recommendare.storage.undo import format_undo_label
from recommendare.text import format_count, normalize_text

logger = logging.getLogger(__name__)

_MANIFEST_NAME = "recommendare.json"
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError)


class _ManifestItem(TypedDict):
    """A library or graph. `changes` counts its edits, and a model's `blob` is the name of a zip member."""

    key: str
    folder: str  # The directory in the zip. The stored format fixes this key.
    record: dict[str, Any]
    changes: int
    models: dict[str, ModelRecord]


def write_backup(
    repository: LibraryRepository, path: Path, library_name: str | None, progress: Progress
) -> Backup:
    """Write the whole store, or only the library `library_name`, to `path` atomically."""
    objects = {stored.key: stored for stored in list_stored_objects(repository.store)}
    keys = _select_keys(list(objects), library_name)
    manifest: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "current": repository.get_current_name(),
        "runs": {} if library_name else repository.store.read_records(RUN_PREFIX),
    }
    if not (objects or manifest["runs"]):
        raise NotFoundError(f"There is nothing to back up in {repository.store.location}.")
    with (
        write_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        manifest["items"] = [
            _write_item(repository, archive, str(index), objects[key], progress)
            for index, key in enumerate(keys)
        ]
        archive.writestr(_MANIFEST_NAME, json.dumps(manifest))
    logger.info("Backed up %d libraries and graphs to %s", len(keys), path)
    return _summarize_manifest(path, manifest)


def _write_item(
    repository: LibraryRepository,
    archive: zipfile.ZipFile,
    directory: str,
    stored: StoredObject,
    progress: Progress,
) -> _ManifestItem:
    def copy_blob(blob_id: str, member_name: str) -> None:
        with archive.open(member_name, "w", force_zip64=True) as file:
            for chunk in repository.array_store.read_encoded(blob_id):
                progress(f"Backing up {stored.name}", 0, 0)
                file.write(chunk)

    subject = f"{stored.kind} {stored.name!r}"
    replaced_error = StoreError(f"Another program replaced the {subject} just now. Back up again.")
    pointer = None
    try:
        if not stored.read_log():
            raise replaced_error
        pointer = stored.pointer
        copy_blob(pointer["blob"] if pointer else "", f"{directory}/arrays")
    except CorruptionError:
        if pointer and (not stored.read_log() or stored.pointer != pointer):
            raise replaced_error from None
        raise CorruptionError(
            f"The {subject} is damaged, so no backup was made. `recommendare doctor` says "
            "what to do, and --library backs up another library by itself."
        ) from None

    history = stored.change_log.batches.values()
    batches = _redact_deleted_users(history)
    archive.writestr(f"{directory}/changes.json", serialize_batches(batches))
    # A model's age is measured in rating changes, and must not depend on the redaction.
    redacted_count = schema.count_rating_changes(history) - schema.count_rating_changes(batches)
    model_records, models = read_model_records(repository.store, stored.change_log.log_id), {}
    for index, (name, record) in enumerate(model_records.items()):
        # A damaged model is fitted again, after a restore as before it.
        with suppress(CorruptionError, KeyError, TypeError):
            member_name, change_count = f"{directory}/models/{index}", record["changes"] - redacted_count
            copy_blob(record["blob"], member_name)
            models[name] = record | {"blob": member_name, "changes": change_count}
    changes = schema.count_edits(batches)
    return _ManifestItem(
        key=stored.key, folder=directory, record=stored.fields, changes=changes, models=models
    )


def _redact_deleted_users(history: Iterable[Batch]) -> list[Batch]:
    """Return a history that replays to the same state, and holds nothing that a deleted user entered.

    A user whose registration was undone counts as deleted. A batch about deleted users alone becomes a
    tombstone: it keeps its id, so that a restore can tell which changes a backup has, and loses its
    label, so that it cannot be undone.
    """
    batches = list(history)
    deletion_indices = _find_deletions(batches)
    if not deletion_indices:
        return batches
    names_by_user_id: dict[str, set[str]] = {id: set() for id in deletion_indices}
    redacted: dict[str, Batch] = {}
    for index, batch in enumerate(batches):
        changes, batch_user_ids, is_tombstone = [], set(), True
        for change in batch.changes:
            # After the deletion, the id can only mean a user of a reloaded data set.
            deleted_ids = {
                id
                for table, id in schema.get_references(change)
                if table == USER_TABLE and index <= deletion_indices.get(id, -1)
            }
            batch_user_ids |= deleted_ids
            if not deleted_ids:
                changes.append(change)
                is_tombstone = False
            elif schema.is_user_existence_change(change):
                # This keeps the id reserved, and also the user's index, which fitted models depend on.
                changes.append(change._replace(value=None))
            elif (change.table, change.key) == (USER_TABLE, "name") and change.value:
                names_by_user_id[change.owner].add(change.value)
        if batch.undoes in redacted:
            undone_label = redacted[batch.undoes].label
            label = format_undo_label(undone_label) if undone_label else ""
        elif is_tombstone:
            label = ""
        else:
            label, names = batch.label, {name for id in batch_user_ids for name in names_by_user_id[id]}
            for name in sorted(names, key=len, reverse=True):
                label = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "a deleted person", label)
        redacted[batch.id] = Batch(batch.id, label, batch.undoes, changes)
    return list(redacted.values())


def _find_deletions(batches: list[Batch]) -> dict[str, int]:
    """Return the index of the batch that finally deleted each user, by user id."""
    deletion_indices: dict[str, int] = {}
    for index, batch in enumerate(batches):
        for change in filter(schema.is_user_existence_change, batch.changes):
            if change.value is None:
                deletion_indices[change.owner] = index
            else:
                deletion_indices.pop(change.owner, None)
    return deletion_indices


class BackupReader:
    """An open backup. With `library_name`, it reads as if that library were all that the backup held."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, library_name: str | None) -> None:
        self._path, self._archive = path, archive
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        limits.check_limit(limits.MAX_UNPACKED_BYTES, unpacked_bytes, "bytes unpacked")
        if _MANIFEST_NAME not in archive.namelist():
            raise FormatError(f"{path} is a zip, but not a backup. `recommendare load` takes data sets.")
        manifest = json.loads(archive.read(_MANIFEST_NAME))
        check_format_version(manifest["format"], str(path))
        items = {item["key"]: item for item in manifest["items"]}
        self.items: list[_ManifestItem] = [items[key] for key in _select_keys(list(items), library_name)]
        self.runs: dict[str, str] = {} if library_name else manifest["runs"]
        self.summary = _summarize_manifest(path, manifest | {"items": self.items, "runs": self.runs})
        # A restore writes these keys, so they must not reach any other record.
        for item in self.summary.items:
            is_valid_name = item.name and item.name == normalize_text(item.name)
            if not (is_valid_name and f"{item.kind}:" in OBJECT_PREFIXES):
                raise ValueError(f"Invalid item: {item}.")
        if not all(key.startswith(RUN_PREFIX) and isinstance(run, str) for key, run in self.runs.items()):
            raise ValueError("Invalid run record.")

    def read_batches(self, item: _ManifestItem) -> list[Batch]:
        return deserialize_batches(json.loads(b"".join(self.read_member(f"{item['folder']}/changes.json"))))

    def read_member(self, name: str) -> Iterator[bytes]:
        with _translate_read_errors(self._path), self._archive.open(name) as file:
            while chunk := file.read(MAX_BLOCK_BYTES):
                yield chunk


@contextmanager
def open_backup(path: Path, library_name: str | None) -> Iterator[BackupReader]:
    """Open a backup. Malformed content raises `FormatError`, wherever in the `with` block it is found."""
    with _translate_read_errors(path), zipfile.ZipFile(path) as archive:
        yield BackupReader(path, archive, library_name)


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except RecommendareError:
        raise
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror or 'it is damaged'}.") from None
    except _ARCHIVE_ERRORS + _CONTENT_ERRORS:
        logger.debug("Malformed backup %s", path, exc_info=True)
        raise FormatError(f"{path} is not a whole backup: it is damaged or of another type.") from None


def _select_keys(keys: list[str], library_name: str | None) -> list[str]:
    if library_name is None:
        return keys
    if (key := f"{LIBRARY_PREFIX}{library_name}") not in keys:
        names = [key.removeprefix(LIBRARY_PREFIX) for key in keys if key.startswith(LIBRARY_PREFIX)]
        raise NotFoundError(format_unknown_name("library", library_name, names))
    return [key]


def _summarize_manifest(path: Path, manifest: dict[str, Any]) -> Backup:
    items = []
    for item in manifest["items"]:
        kind, _, name = item["key"].partition(":")
        items.append(BackupItem(kind, name, int(item["changes"])))
    names = [item.name for item in items if item.kind == "library"]
    current_name = manifest["current"] if manifest["current"] in names else next(iter(names), None)
    created = datetime.fromisoformat(manifest["made"]).isoformat()
    return Backup(path, created, tuple(items), len(manifest["runs"]), current_name)


def preview_restore(
    repository: LibraryRepository, backup: BackupReader
) -> tuple[RestoreSummary, dict[str, StoredObject]]:
    """Return what a restore would lose, and the libraries and graphs that it would replace, by key."""
    replaced, replaced_items, lost_datasets = {}, [], []
    for item in backup.items:
        if not (stored := find_stored_object(repository.store, item["key"])):
            continue
        replaced[stored.key], lost_count, batches = stored, None, backup.read_batches(item)
        with suppress(CorruptionError):
            stored.read_log()
            lost_count = _count_lost_edits(stored.change_log, batches)
            backup_pointer = schema.list_written_values(batches, DATASET_KEY)[-1]
            if not stored.pointer or stored.pointer["fingerprint"] != backup_pointer["fingerprint"]:
                sizes = (_format_size(stored.kind, record) for record in (stored.fields, item["record"]))
                lost_datasets.append(LostDataset(stored.kind, stored.name, *sizes))
        replaced_items.append(BackupItem(stored.kind, stored.name, lost_count))
    return RestoreSummary(backup.summary, tuple(replaced_items), tuple(lost_datasets)), replaced


def _count_lost_edits(change_log: ChangeLog, backup_batches: list[Batch]) -> int:
    """A batch that the backup holds only in redacted form is lost too, if its user has been restored."""
    change_counts = {batch.id: len(batch.changes) for batch in backup_batches}
    tombstone_ids = {batch.id for batch in backup_batches if not batch.label}
    return schema.count_edits(
        batch
        for batch in _redact_deleted_users(change_log.batches.values())
        if len(batch.changes) > change_counts.get(batch.id, -1) or (batch.label and batch.id in tombstone_ids)
    )


def _format_size(kind: str, record: dict[str, Any]) -> str:
    field, noun = ("ratings", "rating") if kind == "library" else ("friendships", "friendship")
    # A damaged record must not block the restore that replaces it.
    with suppress(LookupError, TypeError, ValueError):
        return format_count(record["info"][field], noun)
    return "unknown size"


def restore_backup(
    repository: LibraryRepository, backup: BackupReader, replace: bool, progress: Progress
) -> RestoreSummary:
    """Restore `backup` atomically. Raises `NameTakenError` if a name is in use and `replace` is false."""

    def check_replacements() -> tuple[RestoreSummary, dict[str, StoredObject]]:
        summary, replaced = preview_restore(repository, backup)
        if replaced and not replace:
            raise NameTakenError(f"Nothing was restored: replacing was not allowed. {summary.warning}")
        return summary, replaced

    # This id is at least as old as everything that is staged.
    start_id, records = generate_id(), dict(backup.runs)
    summary, replaced = check_replacements()
    with ExitStack() as rollback:
        try:
            for item in backup.items:
                existing = replaced.get(item["key"])
                records |= _stage_item(repository, backup, item, existing, rollback, progress)
            # Other processes may have written meanwhile.
            summary, replaced = check_replacements()
        except StoreUnavailableError:
            # Each deletion would time out too, so the staged data is left to garbage collection.
            rollback.pop_all()
            raise
        check_not_expired(start_id)
        rollback.pop_all()
    try:
        repository.store.write_batch(records, [stored.change_log.log_id for stored in replaced.values()])
    except StoreUnavailableError as error:
        raise StoreUnavailableError(
            f"{error} Either all of the backup was restored, or none of it."
        ) from None
    logger.info("Restored %d libraries and graphs, replacing %d", len(backup.items), len(replaced))
    for stored in replaced.values():
        stored.purge(repository.array_store)
    collect_garbage(repository.store, repository.array_store)
    return summary


def _stage_item(
    repository: LibraryRepository,
    backup: BackupReader,
    item: _ManifestItem,
    replaced: StoredObject | None,
    rollback: ExitStack,
    progress: Progress,
) -> dict[str, str]:
    """Write an item's blobs and log under new ids, and return the records that will publish it."""
    store, array_store = repository.store, repository.array_store
    kind, _, name = item["key"].partition(":")
    stage = f"Restoring {name}"

    def read_verified(member_name: str) -> Iterator[bytes]:
        for chunk in verify_chunks(backup.read_member(member_name)):
            progress(stage, 0, 0)
            yield chunk

    def copy_member(member_name: str) -> str:
        chunks = read_verified(member_name)
        blob_id = array_store.save_encoded(chunks, lambda _, done, total: progress(stage, done, total))
        rollback.callback(array_store.discard, blob_id)
        return blob_id

    blob_id = copy_member(f"{item['folder']}/arrays")
    pointer = DatasetPointer(blob=blob_id, fingerprint=array_store.get_fingerprint(blob_id))
    batches = backup.read_batches(item)
    for batch in batches:
        batch.changes = [
            change._replace(value=pointer) if change.address == DATASET_KEY else change
            for change in batch.changes
        ]
    if replaced and (reservation := schema.plan_id_reservation(replaced.change_log)):
        batches.append(Batch(generate_id(), "Restored", None, reservation))
    change_log = ChangeLog(store, generate_id())
    rollback.callback(change_log.purge)
    change_log.initialize(batches)
    if change_log.get_value(*DATASET_KEY) != pointer:
        raise ValueError(f"The log of {name!r} has no data set.")

    record = json.dumps(item["record"] | {"log": change_log.log_id})
    (repository if kind == "library" else GraphRepository(store, array_store)).verify_record(name, record)
    records = {item["key"]: record}
    for model_name, model_record in item["models"].items():
        key = format_model_key(change_log.log_id, model_name)
        records[key] = json.dumps(model_record | {"blob": copy_member(model_record["blob"])})
    return records
