"""Publishing a data set as the base of a new or existing library, atomically, and keeping users' edits."""

import hashlib
import logging
import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from recommendare.data import Dataset, build_search_index, compare_ratings, has_same_content
from recommendare.errors import CorruptionError, StoreError, StoreUnavailableError
from recommendare.models import Checkpoint, FittedModel, ModelPool
from recommendare.parallel import ParallelExecutor
from recommendare.progress import Progress
from recommendare.storage import schema
from recommendare.storage.change_log import Change, PlannedBatch
from recommendare.storage.ids import check_not_expired
from recommendare.storage.library import Library, create_movie_data
from recommendare.storage.reloading import plan_reload
from recommendare.storage.repositories import LibraryRepository, iter_candidate_names
from recommendare.storage.schema import DATASET_KEY, SOURCE_KEY, DatasetPointer
from recommendare.storage.stored_objects import collect_garbage
from recommendare.text import clean_field, format_count

logger = logging.getLogger(__name__)

type SourceId = dict[str, str] | None
"""`{name}` for a bundled or downloaded data set, `{path, host}` for a file or directory, else None."""


class Publication(NamedTuple):
    """`notes` say what the load replaced, or why the library did not get its default name."""

    library: Library
    notes: tuple[str, ...]


class _ReplacedBase(NamedTuple):
    """`dataset` is None if the old blob held the same data set."""

    blob_id: str
    dataset: Dataset | None


class _NameLostError(Exception):
    """Another process has given the chosen name to another source in the meantime."""


def identify_named_source(name: str) -> SourceId:
    return {"name": name}


def identify_path(path: Path) -> SourceId:
    """Uses digests, because a path can hold a login name and backups get shared. A pipe has no identity."""
    if not (path.is_file() or path.is_dir()):
        return None
    real_path = os.path.normcase(path.resolve())
    return {"path": _compute_digest(real_path), "host": _compute_digest(socket.gethostname())}


def publish_dataset(
    repository: LibraryRepository,
    name: str | None,
    dataset: Dataset,
    source_id: SourceId,
    progress: Progress,
    *,
    prepare: bool = False,
) -> Publication:
    """Store `dataset`, and then make it a library's base with one write.

    Args:
        name: The library to create or replace. None replaces only a library with the same source or
            content, and otherwise chooses an unused name.
        prepare: Fit the default algorithm before publishing, so that cancelling the fit changes nothing.

    Raises:
        NameTakenError: The library's entries would change their meaning. See `plan_reload`.
    """
    array_store = repository.array_store
    default_name = clean_field(dataset.metadata.name) or "library"
    blob_id = array_store.save(dataset.to_arrays(), progress)
    try:
        staged = _StagedDataset(repository, dataset, blob_id, source_id)
        staged.build_indexes(progress)
        chosen_name = name or staged.choose_name(default_name)
        checkpoints = staged.fit_default_model(repository.find(chosen_name), progress) if prepare else {}
    except BaseException:
        array_store.discard(blob_id)
        raise

    try:
        while True:
            check_not_expired(blob_id)
            library = repository.find(chosen_name) or staged.create_library(chosen_name)
            try:
                replaced = staged.replace_base(library, is_named=name is not None)
                break
            except _NameLostError:
                chosen_name = staged.choose_name(default_name)
    except StoreUnavailableError:
        # The pointer may still be written, so the blob has to stay.
        raise
    except Exception:
        with suppress(StoreError):
            if not (current := repository.find(chosen_name)) or current.pointer != staged.pointer:
                array_store.discard(blob_id)
        raise

    logger.info("Loaded %d ratings into the library %r", dataset.metadata.rating_count, library.name)
    notes = _format_notes(library.name, name or default_name, replaced, dataset)
    if replaced:
        repository.update_record(library)
        array_store.discard(replaced.blob_id)
    collect_garbage(repository.store, array_store)
    with library.lock_data():
        for model, checkpoint in checkpoints.items():
            library.models.training.add_checkpoint(model, checkpoint)
    return Publication(library, notes)


class _StagedDataset:
    """A data set whose blob is written, and that no library references yet."""

    def __init__(
        self, repository: LibraryRepository, dataset: Dataset, blob_id: str, source_id: SourceId
    ) -> None:
        array_store = repository.array_store
        self._repository, self._dataset, self._source_id = repository, dataset, source_id
        self._data = create_movie_data(array_store, blob_id, array_store.open(blob_id))
        self.pointer = DatasetPointer(blob=blob_id, fingerprint=array_store.get_fingerprint(blob_id))

    def build_indexes(self, progress: Progress) -> None:
        """The rating indexes are built by NumPy, which releases the GIL, so they overlap the title index."""
        base = self._data.ratings.base
        progress("Indexing", 0, 2)
        with ParallelExecutor(1) as executor:
            rating_indexes = executor.submit(lambda: (base.by_movie, base.totals))
            build_search_index(self._data)
            progress("Indexing", 1, 2)
            rating_indexes.result()
        progress("Indexing", 2, 2)

    def fit_default_model(
        self, existing: Library | None, progress: Progress
    ) -> dict[FittedModel, Checkpoint]:
        if existing and existing.pointer:
            if self._has_same_fingerprint(existing):
                return {}
            # A data set that would be rejected is rejected before the time is spent on the fit.
            plan_reload(existing, self._data)
        pool = ModelPool(self._data)
        models = pool.list_fitted_models(pool.get_pipeline(None))
        return {model: pool.training.prepare(model, progress) for model in models}

    def choose_name(self, default_name: str) -> str:
        """Of `default_name`, `default_name-2` and so on, return the matching library or an unused name."""
        pattern = re.compile(rf"{re.escape(default_name)}(-[0-9]+)?")
        used_names = [name for name in self._repository.list_names() if pattern.fullmatch(name)]
        libraries = []
        for name in used_names:
            if library := self._repository.find(name):
                # The source outranks the content: a file may be edited into a copy of another library's.
                if self._is_current_source(library):
                    return name
                libraries.append(library)
        if library := next(filter(self._matches_library, libraries), None):
            return library.name
        return next(name for name in iter_candidate_names(default_name) if name not in used_names)

    def create_library(self, name: str) -> Library:
        changes = [Change(*DATASET_KEY, self.pointer), Change(*SOURCE_KEY, self._source_id)]
        return self._repository.create(name, self._data.dataset, changes)

    def replace_base(self, library: Library, *, is_named: bool) -> _ReplacedBase | None:
        """Point `library` at the staged blob. Returns its former base, or None if it had no other."""
        replaced = None

        def plan() -> PlannedBatch:
            nonlocal replaced
            changes = [Change(*DATASET_KEY, self.pointer)]
            if library.pointer is None or library.pointer == self.pointer:
                return "", changes
            if not (is_named or self._matches_library(library)):
                raise _NameLostError
            # An identical copy at another path must not take a library away from its source.
            if is_named or library.change_log.get_value(*SOURCE_KEY) is None or self._was_source(library):
                changes.append(Change(*SOURCE_KEY, self._source_id))
            if self._has_same_fingerprint(library):
                replaced = _ReplacedBase(library.pointer["blob"], None)
            else:
                changes += plan_reload(library, self._data)
                replaced = _ReplacedBase(library.pointer["blob"], library.data.dataset)
            return f"Loaded {self._dataset.metadata.name}", changes

        def prefetch() -> None:
            # An identical data set repairs a damaged blob, so it must not need that blob.
            if library.pointer and not self._has_same_fingerprint(library):
                with suppress(CorruptionError):
                    library.fetch_data()

        library.change_log.commit(plan, prefetch=prefetch)
        return replaced

    def _matches_library(self, library: Library) -> bool:
        """Whether `library` has the same source, or would lose nothing to this copy or earlier source."""
        if library.pointer is None or self._has_same_fingerprint(library) or self._is_current_source(library):
            return True
        with suppress(CorruptionError):
            stored = library.open_dataset()
            # Format 1 recorded no source, but only the bundled data sets are generated.
            if stored.metadata.generated and self._dataset.metadata.generated:
                return stored.metadata.name == self._dataset.metadata.name
            if self._was_source(library):
                return not any(compare_ratings(stored, self._dataset))
            return has_same_content(stored, self._dataset)
        return False

    def _has_same_fingerprint(self, library: Library) -> bool:
        return library.pointer is not None and library.pointer["fingerprint"] == self.pointer["fingerprint"]

    def _is_current_source(self, library: Library) -> bool:
        return self._is_same_source(library.change_log.get_value(*SOURCE_KEY))

    def _was_source(self, library: Library) -> bool:
        source_ids = schema.list_written_values(library.change_log.batches.values(), SOURCE_KEY)
        return any(map(self._is_same_source, source_ids))

    def _is_same_source(self, stored_id: SourceId) -> bool:
        if not (stored_id and self._source_id):
            return False
        # Only MongoDB is shared between machines. A container that uses SQLite may get a new host name daily.
        keys = ("name", "path") if self._repository.store.kind == "SQLite" else ("name", "path", "host")
        return all(stored_id.get(key) == self._source_id.get(key) for key in keys)


def _format_notes(
    name: str, requested_name: str, replaced: _ReplacedBase | None, dataset: Dataset
) -> tuple[str, ...]:
    if replaced is None and name != requested_name:
        return (
            f"The library {requested_name!r} has another source and is unchanged, so this one is {name!r}. "
            "To replace a library's data set, give its name with --name.",
        )
    if replaced is None or replaced.dataset is None:
        return ()
    old = replaced.dataset.metadata
    removed_count, changed_count = compare_ratings(replaced.dataset, dataset)
    return (
        f"Replaced the data set of {name!r}, which had {format_count(old.rating_count, 'rating')} of "
        f"{format_count(old.movie_count, 'film')} by {format_count(old.user_count, 'person', 'people')}: "
        f"{format_count(removed_count, 'rating')} removed and {changed_count:,} changed. "
        "What people entered is kept.",
    )


def _compute_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
