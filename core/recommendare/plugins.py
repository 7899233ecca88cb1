"""Discovery of algorithms that other installed packages register as entry points."""

import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any
lazy from importlib.metadata import entry_points

logger = logging.getLogger(__name__)


def load_plugins[T](group: str, adapt: Callable[[str, Any], T]) -> Iterator[T]:
    """Yield `adapt(name, object)` for each entry point in `group`; skip with a warning any that raises."""
    for entry_point in entry_points(group=group):
        try:
            plugin = adapt(entry_point.name, entry_point.load())
        except Exception as error:
            logger.debug("Loading the entry point %s failed", entry_point.value, exc_info=True)
            warnings.warn(f"The algorithm {entry_point.value} cannot be used: {error}", stacklevel=1)
        else:
            yield plugin
