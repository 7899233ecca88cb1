"""The callback through which every long operation reports progress and is cancelled."""

from collections.abc import Callable

type Progress = Callable[[str, float, float], None]
"""Called with `(stage, done, total)`; a `total` of 0 means unknown. Raise `CancelledError` to cancel."""


def ignore_progress(stage: str, done: float, total: float) -> None:
    """The default callback, which does nothing."""
