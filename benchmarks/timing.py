"""Timers. The peers' environment imports them too, so this module uses only the standard library."""

import time
from collections.abc import Callable, Iterable
from statistics import median


def time_call[T](function: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """Return the call's wall-clock seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def time_call_with_cpu[T](function: Callable[[], T]) -> tuple[float, float, T]:
    """Return the call's wall-clock seconds, its CPU seconds and its result."""
    start = time.process_time()
    seconds, result = time_call(function)
    return seconds, time.process_time() - start, result


def time_median[T](function: Callable[[T], object], inputs: Iterable[T]) -> float:
    """Return the median seconds of one call for each input."""
    return median(time_call(function, value)[0] for value in inputs)
