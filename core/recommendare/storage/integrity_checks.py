"""The checks that `doctor` makes inside a store. They read every byte that is in use, and repair nothing."""

import shlex
from collections.abc import Iterator

from recommendare.errors import CorruptionError
from recommendare.progress import Progress
from recommendare.results import LibraryInfo
from recommendare.results.friends import GraphInfo
from recommendare.results.stores import Finding
from recommendare.storage.model_repository import read_model_records
from recommendare.storage.repositories import LibraryRepository, parse_info
from recommendare.storage.schema import DatasetPointer, count_edits
from recommendare.storage.stored_objects import StoredObject, list_stored_objects
from recommendare.text import format_count


def check_store_integrity(repository: LibraryRepository, progress: Progress) -> Iterator[Finding]:
    """Yield findings on the store, on each library, graph and saved model, and on the cache."""
    store = repository.store
    progress("Examining the store", 0, 0)
    yield Finding("Store", "ok", f"{store.location}, format {store.format_version}: {store.check_health()}")
    if not (objects := list_stored_objects(store)):
        yield Finding("Libraries", "ok", "None yet", repository.empty_store_advice)
    for done_count, stored in enumerate(objects):
        progress("Examining libraries and graphs", done_count, len(objects))
        yield from _check_object(repository, stored)
    for directory in repository.array_store.find_damaged_directories():
        advice = f"Delete {shlex.quote(str(directory))}. It is fetched from the store again."
        yield Finding("Cache", "warning", "A copy of a data set or model is damaged", advice)


def _check_object(repository: LibraryRepository, stored: StoredObject) -> Iterator[Finding]:
    subject, is_library = f"{stored.kind.capitalize()} {stored.name}", stored.kind == "library"
    try:
        if not stored.read_log():
            return
        parse_info(LibraryInfo if is_library else GraphInfo, stored.key, stored.record)
        pointer = stored.pointer or DatasetPointer(blob="", fingerprint="")
        is_intact = repository.array_store.is_intact_in_store(pointer["blob"])
    except CorruptionError:
        advice = "It is left as it is, until you delete it or `recommendare restore` a backup in its place."
        yield Finding(subject, "problem", "Its record or its log of changes is damaged", advice)
        return
    changes = format_count(count_edits(stored.change_log.batches.values()), "change")
    if is_intact:
        yield Finding(subject, "ok", f"Whole, with {changes}")
    else:
        if repository.array_store.is_intact_in_cache(pointer["blob"]):
            advice = (
                "This machine has a whole copy: `recommendare backup FILE`, then `recommendare restore FILE`."
            )
        else:
            command = "load" if is_library else "friends load"
            advice = (
                f"Load the same files again: recommendare {command} SOURCE --name {shlex.quote(stored.name)}"
            )
        yield Finding(subject, "problem", f"The data that was loaded is damaged; {changes} kept", advice)
    if is_library:
        yield _check_models(repository, stored, pointer["fingerprint"])


def _check_models(repository: LibraryRepository, stored: StoredObject, fingerprint: str) -> Finding:
    subject = f"Models of {stored.name}"
    blob_ids = {
        name: record["blob"]
        for name, record in read_model_records(repository.store, stored.change_log.log_id).items()
        if record.get("fingerprint") == fingerprint
    }
    is_intact = repository.array_store.is_intact_in_store
    if damaged_names := [name for name, blob_id in blob_ids.items() if not is_intact(blob_id)]:
        advice = "Nothing is lost: a model is fitted again when it is needed."
        return Finding(subject, "warning", f"Damaged: {', '.join(damaged_names)}", advice)
    return Finding(subject, "ok", ", ".join(blob_ids) or "None saved yet. Each is fitted at its first use")
