"""Execution of trials in a thread, in local worker processes, or on a Dask cluster.

Each executor is a context manager that runs in the background and posts `TrialEvent`s to a queue. Leaving
the block cancels the remaining trials without waiting for them, so its threads are daemon threads.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from queue import SimpleQueue
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which `threadpool_limits` must find loaded.)
from threadpoolctl import threadpool_limits
lazy import distributed
lazy from distributed.worker import thread_state

from recommendare import memory
from recommendare.errors import CancelledError, RecommendareError
from recommendare.evaluation.evaluator import Evaluator, Trial, TrialResult, run_trial
from recommendare.progress import Progress

logger = logging.getLogger(__name__)

# Below this `work_size`, starting a process takes longer than it saves.
_MIN_PARALLEL_WORK_SIZE = 20_000
_BYTES_PER_WORKER = 500_000_000
_BYTES_PER_RATING = 200
_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 30


class ClusterError(RecommendareError):
    title = "Cluster problem"


class TrialEvent(NamedTuple):
    """The progress of a trial. Its last event has the `result`."""

    trial_index: int
    fraction_done: float
    result: TrialResult | None = None


type EventQueue = SimpleQueue[TrialEvent | ClusterError]


def get_default_worker_count(evaluator: Evaluator) -> int:
    """Return one worker for each core, limited by the available memory."""
    if evaluator.work_size < _MIN_PARALLEL_WORK_SIZE:
        return 1
    worker_bytes = _BYTES_PER_WORKER + _BYTES_PER_RATING * evaluator.work_size
    return max(1, min(os.process_cpu_count() or 1, memory.get_available_memory() // worker_bytes))


@contextmanager
def run_locally(
    evaluator: Evaluator, trials: Sequence[Trial], events: EventQueue, worker_count: int
) -> Iterator[None]:
    """Run the trials in one thread if `worker_count` is 1, and otherwise in worker processes."""
    pending, cancelled = deque(enumerate(trials)), threading.Event()

    def post_progress(trial_index: int, stage: str, done: float, total: float) -> None:
        if cancelled.is_set():
            raise CancelledError
        events.put(TrialEvent(trial_index, done / total))

    def run_pending(run: Callable[[Trial, Progress], TrialResult]) -> None:
        with suppress(IndexError, CancelledError):
            while True:
                trial_index, trial = pending.popleft()
                post_progress(trial_index, "Starting", 0, 1)
                events.put(TrialEvent(trial_index, 1.0, run(trial, partial(post_progress, trial_index))))

    process_count = min(worker_count, len(trials)) if worker_count > 1 else 0
    processes = [_WorkerProcess(evaluator) for _ in range(process_count)]
    logger.info("Running %d trials in %d worker processes", len(trials), process_count)
    # One BLAS thread makes floating-point sums independent of the worker count.
    with threadpool_limits(1):
        try:
            for run in [process.run_trial for process in processes] or [partial(run_trial, evaluator)]:
                threading.Thread(target=run_pending, args=(run,), daemon=True).start()
            yield
        finally:
            cancelled.set()
            for process in processes:
                process.close()


# Not a library's pool. In loky and `concurrent.futures`, one killed worker fails every pending task. Pebble
# and `concurrent.futures` need a `__main__` guard. loky cannot start inside the app, where stderr has no
# file descriptor.
class _WorkerProcess:
    """A subprocess that runs `serve_trials`. It starts on first use, and again after it has died."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def run_trial(self, trial: Trial, progress: Progress) -> TrialResult:
        process = self._process
        try:
            requests = [trial] if process else [self._evaluator, trial]
            process = process or self._start()
            assert process.stdin and process.stdout
            for request in requests:
                pickle.dump(request, process.stdin)
            process.stdin.flush()
            while not isinstance(response := pickle.load(process.stdout), TrialResult):
                progress(*response)
        except OSError, EOFError, ValueError, pickle.UnpicklingError:
            logger.debug("The worker for %s exited", trial.spec.label, exc_info=True)
            self._kill()
            return TrialResult(error="The worker process exited with no result, possibly for lack of memory.")
        return response

    def close(self) -> None:
        self._is_closed = True
        self._kill()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve_trials; serve_trials()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                # Ctrl+C must reach only the parent, which then kills its workers.
                start_new_session=True,
            )
            return self._process

    def _kill(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def serve_trials() -> None:
    """Run a worker process: read a pickled evaluator from stdin, then trials, until the parent exits."""
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a model prints must not corrupt the responses.

    def send(response: object) -> None:
        try:
            pickle.dump(response, responses)
            responses.flush()
        except OSError:
            raise CancelledError from None

    progress = _throttle_progress(lambda *arguments: send(arguments), 0.1)
    with threadpool_limits(1), suppress(EOFError, CancelledError):
        evaluator = pickle.load(sys.stdin.buffer)
        while True:
            send(run_trial(evaluator, pickle.load(sys.stdin.buffer), progress))


def _throttle_progress(progress: Progress, interval_seconds: float) -> Progress:
    last_time = 0.0

    def report(stage: str, done: float, total: float) -> None:
        nonlocal last_time
        if time.monotonic() - last_time > interval_seconds:
            last_time = time.monotonic()
            progress(stage, done, total)

    return report


@contextmanager
def run_on_cluster(
    evaluator: Evaluator, trials: Sequence[Trial], events: EventQueue, address: str
) -> Iterator[None]:
    """Run the trials on the Dask scheduler at `address`, which reschedules those of a lost worker."""
    cancelled = threading.Event()

    def run_client() -> None:
        try:
            _submit_and_poll(evaluator, trials, events, address, cancelled)
        except ImportError:
            events.put(ClusterError("A cluster needs Dask: pip install 'recommendare[cluster]'."))
        except ClusterError as error:
            events.put(error)
        except Exception as error:
            host = address.rpartition("@")[2][:80]  # Without credentials.
            events.put(ClusterError(f"The Dask scheduler at {host} cannot be used ({type(error).__name__})."))

    # Connecting and disconnecting can take seconds, which must not delay cancellation.
    client_thread = threading.Thread(target=run_client, daemon=True)
    client_thread.start()
    try:
        yield
    finally:
        cancelled.set()
        client_thread.join(0.7)


def _submit_and_poll(
    evaluator: Evaluator,
    trials: Sequence[Trial],
    events: EventQueue,
    address: str,
    cancelled: threading.Event,
) -> None:
    topic = f"recommendare-{uuid.uuid4().hex}"
    with distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client:
        client.subscribe_topic(topic, lambda event: events.put(TrialEvent(*event[1])))
        with warnings.catch_warnings():
            # Scattered data would be lost with its worker. The scheduler can recompute a task.
            warnings.filterwarnings("ignore", "Sending large graph")
            pickled = pickle.dumps(evaluator)
            remote = client.submit(_load_evaluator, pickled, version("recommendare"), key=topic)
        futures = {
            index: client.submit(_run_cluster_trial, remote, pickle.dumps(trial), index, topic, pure=False)
            for index, trial in enumerate(trials)
        }
        workers_seen_time = time.monotonic()
        while futures and not cancelled.wait(0.05):
            for index in [index for index, future in futures.items() if future.done()]:
                events.put(TrialEvent(index, 1.0, _get_cluster_result(futures.pop(index))))
            if time.monotonic() - workers_seen_time > 1 and client.nthreads():
                workers_seen_time = time.monotonic()
            elif time.monotonic() - workers_seen_time > _WORKER_TIMEOUT_SECONDS:
                raise ClusterError(f"The cluster has had no workers for {_WORKER_TIMEOUT_SECONDS} seconds.")


def _get_cluster_result(future: Any) -> TrialResult:
    try:
        return future.result()
    except distributed.KilledWorker:
        return TrialResult(error="Every worker that ran the trial died, possibly for lack of memory.")
    except ImportError:
        raise ClusterError("Recommendare must be installed on the cluster's workers.") from None


def _load_evaluator(pickled: bytes, client_version: str) -> Evaluator:
    if (worker_version := version("recommendare")) != client_version:
        raise ClusterError(f"A worker has Recommendare {worker_version}, not {client_version}.")
    return pickle.loads(pickled)


def _run_cluster_trial(
    evaluator: Evaluator, pickled_trial: bytes, trial_index: int, topic: str
) -> TrialResult:
    worker, task_key = distributed.get_worker(), thread_state.key
    publish = _throttle_progress(
        lambda _, done, total: worker.log_event(topic, (trial_index, float(done / total))), 0.5
    )

    def report(stage: str, done: float, total: float) -> None:
        if getattr(worker.state.tasks.get(task_key), "state", "cancelled") == "cancelled":
            raise CancelledError
        publish(stage, done, total)

    # The limit is never restored, because the worker's other threads may be running trials too.
    threadpool_limits(1)
    with suppress(CancelledError):
        return run_trial(evaluator, pickle.loads(pickled_trial), report)
    return TrialResult(error="The trial was cancelled.")
