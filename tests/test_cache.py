import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recommendare.cache import Cache


def test_hit_returns_cached_value_even_if_none():
    cache = Cache()
    assert cache.get_or_compute("key", lambda: None) is None
    assert cache.get_or_compute("key", lambda: "recomputed") is None


def test_least_recently_used_entry_is_evicted():
    cache = Cache(max_size=2)
    for key in ("a", "b", "a", "c"):
        cache.get_or_compute(key, lambda: "original")
    assert len(cache) == 2
    assert cache.get_or_compute("a", lambda: "recomputed") == "original"
    assert cache.get_or_compute("b", lambda: "recomputed") == "recomputed"


def test_dependencies_are_compared_by_identity():
    cache, array = Cache(), np.arange(3)
    value = cache.get_or_compute("key", object, depends_on=(array,))
    assert cache.get_or_compute("key", object, depends_on=(array,)) is value
    assert cache.get_or_compute("key", object, depends_on=(array.copy(),)) is not value
    assert len(cache) == 1


def test_exception_is_not_cached():
    cache = Cache()
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0)
    assert cache.get_or_compute("key", lambda: 1) == 1


def test_compute_may_use_the_same_cache():
    cache = Cache()
    assert cache.get_or_compute("outer", lambda: cache.get_or_compute("inner", lambda: 1) + 1) == 2


def test_clear_removes_all_entries():
    cache = Cache()
    cache.get_or_compute("key", object)
    cache.clear()
    assert len(cache) == 0


def test_concurrent_misses_receive_the_same_value():
    cache, barrier = Cache(), threading.Barrier(4)

    def compute():
        barrier.wait(timeout=30)
        return object()

    with ThreadPoolExecutor(4) as executor:
        values = list(executor.map(lambda _: cache.get_or_compute("key", compute), range(4)))
    assert len(set(values)) == 1


def test_max_size_must_be_positive():
    with pytest.raises(ValueError, match="max_size"):
        Cache(0)
