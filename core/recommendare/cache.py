"""The in-memory cache for computed values that `functools` cannot key or invalidate."""

import operator
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any


class Cache:
    """A bounded, thread-safe cache with least-recently-used eviction.

    Args:
        max_size: The maximum number of entries. With 1, only the latest value is retained.
    """

    def __init__(self, max_size: int = 256) -> None:
        if max_size < 1:
            raise ValueError(f"max_size must be at least 1, got {max_size}.")
        self._max_size = max_size
        self._entries: OrderedDict[Hashable, tuple[Any, tuple[object, ...]]] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], *, depends_on: tuple[object, ...] = ()
    ) -> T:
        """Return the value cached under `key`, computing and storing it on a miss.

        `compute` runs outside the lock, so it may use this cache. Threads that miss at the same
        time each compute the value, and all receive the one that was stored first. Exceptions
        are not cached.

        Args:
            key: Identifies the value.
            compute: Builds the value.
            depends_on: The objects that the value is derived from, such as arrays. They are
                compared by identity, and the entry is recomputed when any of them is replaced.
        """
        with self._lock:
            if entry := self._find_entry(key, depends_on):
                return entry[0]
        value = compute()
        with self._lock:
            if entry := self._find_entry(key, depends_on):
                return entry[0]
            self._entries[key] = (value, depends_on)
            if len(self._entries) > self._max_size:
                self._entries.popitem(last=False)
        return value

    def clear(self) -> None:
        """Remove every entry."""
        with self._lock:
            self._entries.clear()

    def _find_entry(
        self, key: Hashable, depends_on: tuple[object, ...]
    ) -> tuple[Any, tuple[object, ...]] | None:
        """Return the entry and mark it as recently used, or discard it if it is stale."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        if len(entry[1]) != len(depends_on) or not all(map(operator.is_, entry[1], depends_on, strict=True)):
            del self._entries[key]
            return None
        self._entries.move_to_end(key)
        return entry
