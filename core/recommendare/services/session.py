"""The open store and library that all services share."""

import logging
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

from recommendare.config import Settings
from recommendare.data import MovieData
from recommendare.models import TrainingPolicy
from recommendare.results import Edit
from recommendare.storage import CircuitBreaker, Library, LibraryRepository, PlannedBatch
from recommendare.storage.backends import Store

logger = logging.getLogger(__name__)


class Session:
    """Owns the store connection and the open library, and serializes access to that library.

    Args:
        settings: The resolved configuration.
        backend: The open store. The session closes it.
        live: Whether each read first applies other programs' changes, and waits for models.
        refit: Whether models are refitted as ratings accumulate.

    Attributes:
        repository: The libraries in the store.
    """

    def __init__(self, settings: Settings, backend: Store, *, live: bool, refit: bool) -> None:
        self.settings = settings
        self.backend = backend
        self.live = live
        self._thread_state = threading.local()
        self._circuit_breaker = CircuitBreaker(backend)
        self.repository = LibraryRepository(
            backend if live else self._circuit_breaker,
            settings.directories,
            TrainingPolicy(wait=live, refit=refit),
        )
        self._library: Library | None = None
        self._open_lock = threading.Lock()

    @property
    def last_edit(self) -> Edit | None:
        """What the calling thread's latest write saved, or None if it changed nothing."""
        return getattr(self._thread_state, "last_edit", None)

    @last_edit.setter
    def last_edit(self, edit: Edit | None) -> None:
        self._thread_state.last_edit = edit

    @property
    def store(self) -> Store:
        """The backend, wrapped as the repositories use it."""
        return self.repository.store

    @property
    def library(self) -> Library:
        """The open library. The first access opens the current one, or raises `NoLibraryError`."""
        if library := self._library:
            return library
        with self._open_lock:
            if self._library is None:
                self._library = self.repository.open_current()
                logger.debug("Opened the current library %r", self._library.name)
            return self._library

    @property
    def library_if_open(self) -> Library | None:
        return self._library

    @property
    def download_directory(self) -> Path:
        return self.settings.directories.cache / "downloads"

    def set_library(self, library: Library | None) -> None:
        """Close the open library and use `library`. With None, the next access opens the current one."""
        previous, self._library = self._library, library
        if previous:
            previous.close()

    @contextmanager
    def read(self) -> Generator[Library]:
        """Yield the open library with its lock held; if `live`, after bringing it up to date."""
        library = self.library
        if self.live:
            library.change_log.catch_up()
        with library.lock_data():
            if self.live:
                library.models.training.collect_finished()
            yield library

    @contextmanager
    def read_data(self) -> Generator[MovieData]:
        """Like `read`, for callers that need only the library's data."""
        with self.read() as library:
            yield library.data

    def write(self, plan: Callable[[Library], PlannedBatch]) -> None:
        """Commit the batch that `plan` returns. It is called again if another writer commits first."""
        library = self.library
        self.last_edit = library.commit(lambda: plan(library))

    def write_with_result[T](self, plan: Callable[[Library], tuple[PlannedBatch, T]]) -> T:
        """Like `write`, and return the value that `plan` computed along with the committed batch."""
        results = []

        def plan_batch(library: Library) -> PlannedBatch:
            batch, result = plan(library)
            results.append(result)
            return batch

        self.write(plan_batch)
        return results[-1]

    def refresh(self) -> bool:
        """Apply other programs' changes and finished fits. Return whether there were any."""
        self._circuit_breaker.probe()
        return self.library.change_log.catch_up() | self.refresh_models()

    def refresh_models(self) -> bool:
        """Start using the models whose background fit has finished. Return whether there were any."""
        library = self.library
        with library.lock_data():
            return library.models.training.collect_finished()

    def close(self) -> None:
        self.set_library(None)
        self.store.close()
