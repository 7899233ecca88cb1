"""The thread pool for parallel work within one call.

Threads are enough: NumPy, SciPy, polars and socket I/O release the GIL.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import batched

lazy from threadpoolctl import threadpool_limits

from recommendare.progress import Progress, ignore_progress

MAX_CPU_WORKERS = 4
_PROGRESS_INTERVAL_SECONDS = 0.3


def get_cpu_worker_count() -> int:
    """Return the number of threads to use for CPU-bound work."""
    return min(os.process_cpu_count() or 1, MAX_CPU_WORKERS)


class ParallelExecutor(Executor):
    """A `concurrent.futures.Executor` that can run inline and reports progress while it waits.

    Leaving its `with` block cancels the tasks that have not started and waits for the running ones.

    Args:
        max_workers: The number of threads. With 0, every task runs on the calling thread.
        progress: Called by `set_stage`, `run` and `run_all`, always on the calling thread. An exception
            that it raises, such as `CancelledError`, propagates from those methods.
    """

    def __init__(self, max_workers: int, progress: Progress = ignore_progress) -> None:
        self._pool = ThreadPoolExecutor(max_workers, "recommendare") if max_workers else None
        self._progress = progress
        self._stage: tuple[str, float, float] = ("Starting", 0, 0)

    def submit[**P, T](self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._pool is not None:
            return self._pool.submit(function, *args, **kwargs)
        future: Future[T] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait, cancel_futures=cancel_futures)

    def set_stage(self, stage: str, done: float = 0, total: float = 0) -> None:
        """Report this progress now, and repeat it while `run` or `run_all` waits."""
        self._stage = stage, done, total
        self._progress(*self._stage)

    def run[T](self, function: Callable[[], T]) -> T:
        """Return `function()`. For a long step that cannot be split, during which progress must go on."""
        return self._gather([function])[0]

    def run_all[T](self, function: Callable[[T], object], items: Sequence[T], chunk_size: int = 1) -> None:
        """Call `function` on every item, `chunk_size` items to a task.

        The calls must write to disjoint memory, so that the result does not depend on the thread count.
        """

        def run_chunk(chunk: tuple[T, ...]) -> None:
            for item in chunk:
                function(item)

        self._gather([partial(run_chunk, chunk) for chunk in batched(items, chunk_size, strict=False)])

    def _gather[T](self, tasks: list[Callable[[], T]]) -> list[T]:
        if self._pool is None:
            results = []
            for task in tasks:
                results.append(task())
                self._progress(*self._stage)
            return results
        futures = [self._pool.submit(task) for task in tasks]
        while wait(futures, _PROGRESS_INTERVAL_SECONDS).not_done:
            self._progress(*self._stage)
        results = [future.result() for future in futures]
        self._progress(*self._stage)
        return results


@contextmanager
def create_cpu_executor(
    progress: Progress = ignore_progress, *, threaded: bool
) -> Iterator[ParallelExecutor]:
    """Yield an executor for dense linear algebra: inline, or if `threaded` with a thread for each core.

    Threads limit BLAS to one thread each, so that the cores are not oversubscribed.
    """
    if not threaded:
        yield ParallelExecutor(0, progress)
        return
    with threadpool_limits(1), ParallelExecutor(get_cpu_worker_count(), progress) as executor:
        yield executor


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], min_items: int = 4) -> Iterator[R]:
    """Yield `function(item)` in order, computing a bounded number of results ahead on all cores.

    Fewer than `min_items` items are mapped on the calling thread.
    """
    if len(items) < min_items:
        yield from map(function, items)
        return
    worker_count = get_cpu_worker_count()
    with ParallelExecutor(worker_count) as executor:
        yield from executor.map(function, items, buffersize=2 * worker_count)
