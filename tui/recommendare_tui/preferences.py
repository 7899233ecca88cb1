"""What the app remembers between runs: the theme, the page, the user and the recommendation options."""

import logging
import random
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from recommendare.config import find_directories
from recommendare.errors import InputError, StoreError
from recommendare.files import JsonStateFile
from recommendare.filters import NO_FILTERS, Filters
from recommendare.results import AlgorithmInfo, LibraryInfo
from recommendare_tui.tasks import SerialExecutor

logger = logging.getLogger(__name__)

MAX_PICK_COUNT = 500
_MIN_DEFAULT_PICK_COUNT = 20
_ROWS_OUTSIDE_LIST = 5


class Preferences:
    """A key-value store in `app.json`, written in the background."""

    def __init__(self) -> None:
        self._file = JsonStateFile(find_directories().data / "app.json")
        self._values = self._file.read()
        self._executor = SerialExecutor("preferences")
        self._last_write: Future[None] | None = None

    def get[T](self, key: str, default: T) -> T:
        """Return the stored value, or `default` if there is none of the same type as `default`."""
        value = self._values.get(key)
        return value if isinstance(value, type(default)) else default

    def set(self, key: str, value: object) -> None:
        """Store a JSON-serializable value."""
        if self._values.get(key) != value:
            self._values[key] = value
            if self._last_write:
                self._last_write.cancel()
            self._last_write = self._executor.submit(self._write_file)

    def close(self, timeout: float) -> None:
        self._executor.close(timeout)

    def _write_file(self) -> None:
        try:
            self._file.update(dict(self._values))
        except StoreError as error:
            logger.info("Preferences were not saved: %s", error)


class RecommendationOptions:
    """The selected algorithm, its settings, the list length and the filters, stored in `preferences`."""

    def __init__(self, preferences: Preferences, get_screen_height: Callable[[], int]) -> None:
        self._preferences = preferences
        self._get_screen_height = get_screen_height
        self._seed = random.randrange(10**6)
        self.algorithms: list[AlgorithmInfo] = []
        """The default first. Empty until the core is open."""

    @property
    def algorithm(self) -> AlgorithmInfo:
        name = self._preferences.get("algorithm", "")
        return next((info for info in self.algorithms if info.name == name), self.algorithms[0])

    @property
    def count(self) -> int:
        """The list length. By default, enough to fill the screen."""
        default = max(self._get_screen_height() - _ROWS_OUTSIDE_LIST, _MIN_DEFAULT_PICK_COUNT)
        return min(max(self._preferences.get("count", default), 1), MAX_PICK_COUNT)

    @property
    def neighbours(self) -> int | None:
        """The neighbour count, or None if the algorithm has no such setting."""
        default = self.algorithm.settings.get("neighbours")
        return default and max(self._preferences.get(self._neighbours_key, default), 1)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for `recommend`, `predict` and `explain`."""
        needs_seed = self.algorithm.settings.get("seed", 0) is None
        return {
            "algorithm": self.algorithm.name,
            "neighbours": self.neighbours,
            "seed": self._seed if needs_seed else None,
        }

    def update(
        self, *, algorithm: str | None = None, count: int | None = None, neighbours: int | None = None
    ) -> None:
        if algorithm:
            self._preferences.set("algorithm", algorithm)
            # Selecting `serendipity` again draws a new sample.
            self._seed += 1
        if count:
            self._preferences.set("count", count)
        if neighbours:
            self._preferences.set(self._neighbours_key, neighbours)

    def get_filters(self, library: LibraryInfo) -> Filters:
        """Return the filters stored for `library`, unless they are invalid or name a genre that it lacks."""
        with suppress(TypeError, InputError):
            filters = Filters(**self._preferences.get(f"filters in {library.name}", dict[str, Any]()))
            if {*filters.genres, *filters.without} <= {*library.genres}:
                return filters
        return NO_FILTERS

    def set_filters(self, library: LibraryInfo, filters: Filters) -> None:
        self._preferences.set(f"filters in {library.name}", asdict(filters))

    @property
    def _neighbours_key(self) -> str:
        """Algorithms with the same default share the setting, so that their lists are comparable."""
        return f"neighbours in place of {self.algorithm.settings.get('neighbours')}"
