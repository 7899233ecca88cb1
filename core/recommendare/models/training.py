"""The life cycle of fitted parameters: loaded or fitted at first use, and refitted in the background."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from recommendare.data import Arrays, MovieData
from recommendare.errors import CancelledError, LimitError, NotReadyError
from recommendare.memory import require_memory, trim_heap
from recommendare.models.base import FittedModel, TrainingData
from recommendare.progress import Progress, ignore_progress
from recommendare.results import TrainingProgress

logger = logging.getLogger(__name__)

type ProgressFactory = Callable[[], AbstractContextManager[Progress]]
type _FitKey = tuple[str, frozendict[str, Any]]

# A checkpoint is stale once both this many ratings and this fraction of all ratings have changed.
_STALE_CHANGE_COUNT = 50
_STALE_CHANGE_FRACTION = 0.02
# Waiting this long for a fit avoids showing a substitute list that is replaced at once.
_START_TIMEOUT_SECONDS = 0.5
_STOP_TIMEOUT_SECONDS = 5
_MEMORY_ADVICE = "Free some, or choose an algorithm that needs no preparing, such as best."


class Checkpoint(NamedTuple):
    """The result of a fit, and the library's number of rating changes when the fit started."""

    parts: Arrays
    change_count: int


class ModelStore(Protocol):
    """Persists checkpoints across processes."""

    def get_change_count(self) -> int:
        """Return the library's current number of rating changes."""

    def load(self, name: str, revision: int) -> Checkpoint | None:
        """Return the saved checkpoint, or None if it is missing, damaged or of another revision."""

    def save(self, name: str, revision: int, checkpoint: Checkpoint, /) -> Checkpoint:
        """Save `checkpoint`, and return an equal one, which may be memory-mapped."""


@dataclass(frozen=True)
class TrainingPolicy:
    """When fits run."""

    wait: bool = True  # A request fits a missing model. If not, it starts the fit and raises `NotReadyError`.
    refit: bool = True  # A stale checkpoint starts a background fit.


class TrainingManager:
    """Supplies the fitted parameters of the models of one `MovieData`. Call it from one thread at a time.

    Without a `store`, changes are not counted and nothing is refitted.

    Attributes:
        preparation: The progress of the running background fit, if there is one.
        progress_factory: Entered around each fit that a request waits for.
    """

    def __init__(
        self, data: MovieData, store: ModelStore | None = None, policy: TrainingPolicy | None = None
    ) -> None:
        self.policy = policy or TrainingPolicy()
        self.preparation: TrainingProgress | None = None
        self.progress_factory: ProgressFactory = lambda: nullcontext(ignore_progress)
        self._data = data
        self._store = store
        self._checkpoints: dict[_FitKey, Checkpoint] = {}
        self._background_fits: dict[_FitKey, Future[Checkpoint]] = {}
        self._failed_refits: set[_FitKey] = set()
        self._background_lock = threading.Lock()
        self._stopped = False

    def get_parts(self, model: FittedModel) -> Arrays:
        """Return the model's fitted arrays, and start a background refit if they are stale.

        Raises:
            NotReadyError: If there are none yet and the policy is not to wait.
            LimitError: If the fit needs more memory than is available.
        """
        key = _get_fit_key(model)
        if key not in self._checkpoints and not self._load_if_saved(model):
            if self.policy.wait:
                with self.progress_factory() as progress:
                    return self.prepare(model, progress).parts
            if not self._start_fit(model).done():
                raise NotReadyError(f"{model.name} is still being prepared.")
            self._collect_fit(key)
        if self.policy.refit and key not in self._failed_refits and self._is_stale(self._checkpoints[key]):
            self._start_fit(model)
        return self._checkpoints[key].parts

    def start_missing(self, models: Iterable[FittedModel]) -> None:
        """Start background fits of all `models` that have no checkpoint, and wait briefly for them.

        Without this, each retry of a request would start only the next model that it lacks.
        """
        unloaded = [model for model in models if not self._load_if_saved(model)]
        missing = [model for model in unloaded if _get_fit_key(model) not in self._background_fits]
        wait([self._start_fit(model) for model in missing], _START_TIMEOUT_SECONDS)

    def prepare(
        self, model: FittedModel, progress: Progress = ignore_progress, *, exact: bool = False
    ) -> Checkpoint:
        """Fit on this thread, unless the checkpoint is fresh. With `exact`, any change makes it stale."""
        key = _get_fit_key(model)
        if key in self._background_fits:
            self._collect_fit(key)
        if not self._load_if_saved(model) or self._is_stale(self._checkpoints[key], exact=exact):
            training = TrainingData.from_data(self._data)
            self._checkpoints[key] = self._fit(model, training, self._get_change_count(), progress)
        return self._checkpoints[key]

    def add_checkpoint(self, model: FittedModel, checkpoint: Checkpoint) -> None:
        """Save and use a checkpoint that was fitted elsewhere on the same data set."""
        self._checkpoints[_get_fit_key(model)] = self._save(model, checkpoint)

    def collect_finished(self) -> bool:
        """Switch to finished background fits, and return whether any did. Call it only between requests."""
        finished_keys = [key for key, future in self._background_fits.items() if future.done()]
        for key in finished_keys:
            if not self._background_fits[key].exception():
                self._collect_fit(key)
            elif key in self._checkpoints:
                # The old checkpoint stays in use. Without one, the next request raises the failure.
                self._failed_refits.add(key)
                del self._background_fits[key]
        return any(key in self._checkpoints for key in finished_keys)

    def stop(self) -> None:
        """Cancel background fits, and wait so that the process does not exit in the middle of one."""
        self._stopped = True
        wait(list(self._background_fits.values()), _STOP_TIMEOUT_SECONDS)

    def _collect_fit(self, key: _FitKey) -> None:
        self._checkpoints[key] = self._background_fits.pop(key).result()

    def _get_change_count(self) -> int:
        return self._store.get_change_count() if self._store else 0

    def _is_stale(self, checkpoint: Checkpoint, *, exact: bool = False) -> bool:
        rating_count = self._data.dataset.metadata.rating_count
        threshold = 1 if exact else max(_STALE_CHANGE_COUNT, _STALE_CHANGE_FRACTION * rating_count)
        return self._get_change_count() - checkpoint.change_count >= threshold

    def _load_if_saved(self, model: FittedModel) -> bool:
        """Return whether the model has a checkpoint, after trying the store."""
        key = _get_fit_key(model)
        if key not in self._checkpoints and key not in self._background_fits and (saved := self._load(model)):
            self._checkpoints[key] = saved
        return key in self._checkpoints

    def _get_store(self, model: FittedModel) -> ModelStore | None:
        """Only fits with default settings are saved, so that trying settings does not fill the store."""
        _, fit_settings = _get_fit_key(model)
        return self._store if self._store and fit_settings.items() <= model.defaults.items() else None

    def _load(self, model: FittedModel) -> Checkpoint | None:
        return store.load(model.name, model.revision) if (store := self._get_store(model)) else None

    def _save(self, model: FittedModel, checkpoint: Checkpoint) -> Checkpoint:
        store = self._get_store(model)
        return store.save(model.name, model.revision, checkpoint) if store else checkpoint

    def _fit(
        self, model: FittedModel, training: TrainingData, change_count: int, progress: Progress
    ) -> Checkpoint:
        job = f"Preparing {model.name}"
        require_memory(model.estimate_fit_memory(training), job, _MEMORY_ADVICE)
        start_time = time.perf_counter()
        try:
            checkpoint = Checkpoint(model.fit(training, progress), change_count)
            logger.info("Fitted %s in %.2f s", model.name, time.perf_counter() - start_time)
            return self._save(model, checkpoint)
        except MemoryError:
            raise LimitError(f"{job} ran out of memory. {_MEMORY_ADVICE}") from None
        finally:
            trim_heap()

    def _start_fit(self, model: FittedModel) -> Future[Checkpoint]:
        key = _get_fit_key(model)
        if key not in self._background_fits:
            logger.debug("Starting a background fit of %s", model.name)
            future = self._background_fits[key] = Future()
            arguments = (future, model, TrainingData.from_data(self._data), self._get_change_count())
            # Not an executor, whose threads would block the exit of a program that never calls `stop`.
            threading.Thread(target=self._fit_in_background, args=arguments, daemon=True).start()
        return self._background_fits[key]

    def _fit_in_background(
        self, future: Future[Checkpoint], model: FittedModel, training: TrainingData, change_count: int
    ) -> None:
        def report_progress(stage: str, done: float, total: float) -> None:
            if self._stopped:
                raise CancelledError
            self.preparation = TrainingProgress(model.name, stage, done, total)

        with self._background_lock:
            try:
                report_progress("Starting", 0, 0)
                # Another process on the same store may have saved a fresh checkpoint meanwhile.
                checkpoint = self._load(model)
                if checkpoint is None or self._is_stale(checkpoint):
                    checkpoint = self._fit(model, training, change_count, report_progress)
                future.set_result(checkpoint)
            except BaseException as error:
                if not isinstance(error, CancelledError):
                    logger.info("The background fit of %s failed", model.name, exc_info=True)
                future.set_exception(error)
            finally:
                self.preparation = None


def _get_fit_key(model: FittedModel) -> _FitKey:
    """Models with equal keys share a checkpoint."""
    settings = model.settings.items()
    return model.name, frozendict(item for item in settings if item[0] not in model.scoring_settings)
