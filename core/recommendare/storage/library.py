"""An open library: its change log, and the data and models in memory that follow the log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from recommendare.data import Arrays, Dataset, MovieData
from recommendare.errors import NotFoundError, StoreError, StoreUnavailableError
from recommendare.models import ModelPool, TrainingManager, TrainingPolicy
from recommendare.results import Edit
from recommendare.storage import schema
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.backends import Store
from recommendare.storage.change_log import Change, ChangeLog, PlannedBatch
from recommendare.storage.model_repository import ModelRepository
from recommendare.storage.schema import DATASET_KEY, RATING_TABLE, DatasetPointer
from recommendare.storage.undo import iter_undoable, undo_edit


class _FetchedData(NamedTuple):
    pointer: DatasetPointer
    arrays: Arrays
    model_repository: ModelRepository


class Library:
    """A data set with users' edits applied to it. `LibraryRepository` creates and opens libraries.

    Use `data` and `models` only inside `lock_data`, or inside a plan that is given to `commit`.
    """

    def __init__(
        self, name: str, log_id: str, store: Store, array_store: ArrayStore, policy: TrainingPolicy
    ) -> None:
        self.name = name
        self.array_store = array_store
        self.change_log = ChangeLog(store, log_id)
        self.change_log.listeners.append(self._apply_changes)
        self._store, self._policy = store, policy
        self._rating_change_count = 0
        self._models: ModelPool | None = None
        self._fetched: _FetchedData | None = None
        self._fetch_lock = threading.Lock()

    @property
    def pointer(self) -> DatasetPointer | None:
        return self.change_log.get_value(*DATASET_KEY)

    @property
    def models(self) -> ModelPool:
        if self._models is None:
            fetched = self.fetch_data()
            data = create_movie_data(self.array_store, fetched.pointer["blob"], fetched.arrays)
            schema.apply_all_entries(data, self.change_log)
            self._models = ModelPool(data, TrainingManager(data, fetched.model_repository, self._policy))
        return self._models

    @property
    def data(self) -> MovieData:
        return self.models.data

    @contextmanager
    def lock_data(self) -> Iterator[None]:
        """Hold the change log's lock, with the current data set already fetched."""
        while True:
            fetched = self.fetch_data()
            with self.change_log.lock:
                if self._require_pointer() == fetched.pointer:
                    yield
                    return

    def fetch_data(self) -> _FetchedData:
        """Read from the store what `models` needs, so that no thread does that while it holds the lock."""
        while True:
            pointer = self._require_pointer()
            if (fetched := self._fetched) and fetched.pointer == pointer:
                return fetched
            try:
                with self._fetch_lock:
                    if not (self._fetched and self._fetched.pointer == pointer):
                        arrays = self.array_store.open(pointer["blob"])
                        self._fetched = _FetchedData(pointer, arrays, self._create_model_repository(pointer))
            except StoreUnavailableError:
                raise
            except StoreError:
                # Another process may have replaced the data set, and deleted this blob meanwhile.
                self.change_log.catch_up()
                if self._require_pointer() == pointer:
                    self.change_log.check_not_removed()
                    raise

    def open_dataset(self) -> Dataset:
        """Return the stored data set alone, without the cost of applying the log to it."""
        return Dataset.from_arrays(self.fetch_data().arrays)

    def get_rating_times(self) -> dict[tuple[str, str], int]:
        """Return the Unix time of each rating that was entered here, by user id and movie id."""
        return {
            (user_id, movie_id): entry[1]
            for user_id, row in self.change_log.get_table(RATING_TABLE).items()
            for movie_id, entry in row.items()
            if entry
        }

    def commit(self, plan: Callable[[], PlannedBatch]) -> Edit | None:
        """Like `ChangeLog.commit`. `plan` may use `data` and `models`."""
        return self.change_log.commit(plan, prefetch=self.fetch_data)

    def list_undoable(self) -> list[Edit]:
        """Return the edits that can be undone, latest first. Loading a data set is not one."""
        return list(iter_undoable(self.change_log))

    def undo(self, edit_id: str | None = None, table: str | None = None) -> Edit:
        """Reverse an edit, by default the latest, and return it. See `undo_edit`."""
        return undo_edit(
            self.change_log, edit_id, table=table, get_data=lambda: self.data, prefetch=self.fetch_data
        )

    def close(self) -> None:
        """Stop the background training."""
        if self._models is not None:
            self._models.training.stop()

    def _require_pointer(self) -> DatasetPointer:
        with self.change_log.lock:
            if (pointer := self.pointer) is None:
                raise NotFoundError(f"The library {self.name!r} has been deleted.")
            return pointer

    def _create_model_repository(self, pointer: DatasetPointer) -> ModelRepository:
        return ModelRepository(
            self._store,
            self.array_store,
            self.change_log,
            pointer["fingerprint"],
            get_change_count=lambda: self._rating_change_count,
            is_blocking=self._policy.wait,
        )

    def _apply_changes(self, changes: list[Change] | None) -> None:
        if changes is None:
            self._rating_change_count = 0
        else:
            self._rating_change_count += sum(change.table == RATING_TABLE for change in changes)
        if changes is None or schema.has_base_change(changes):
            self.close()
            self._models = None
        elif self._models is not None:
            schema.apply_changes(self._models.data, self.change_log, changes)


def create_movie_data(array_store: ArrayStore, blob_id: str, arrays: Arrays) -> MovieData:
    """Return the data set in `arrays` with no edits applied. What it derives is cached beside its blob."""
    return MovieData(Dataset.from_arrays(arrays), partial(array_store.get_derived, blob_id))
