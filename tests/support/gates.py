"""Blocks calls to the core, so that a test controls when each result arrives."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

from recommendare import Recommendare
from recommendare.models import Factors

_TIMEOUT_SECONDS = 60


class Gate:
    """A one-shot latch. The event `reached` is set once a call waits on it."""

    def __init__(self):
        self.reached = threading.Event()
        self._opened = threading.Event()
        self._error = None

    def open(self, error=None):
        """Release the blocked call and all later ones. With `error`, they raise it."""
        self._error = error
        self._opened.set()

    def wait(self):
        self.reached.set()
        assert self._opened.wait(_TIMEOUT_SECONDS)
        if self._error:
            raise self._error


@contextmanager
def gate_method(name):
    """Block the `Recommendare` method `name` until the yielded gate opens, except on the main thread."""
    gate, method = Gate(), getattr(Recommendare, name)

    def call_through_gate(*args, **kwargs):
        if threading.current_thread() is not threading.main_thread():
            gate.wait()
        return method(*args, **kwargs)

    with patch.object(Recommendare, name, call_through_gate):
        try:
            yield gate
        finally:
            gate.open()


@contextmanager
def block_factors_fit():
    """Hold the fit of `factors` at 50% progress, cancellably, until the yielded event is set."""
    release_event, fit = threading.Event(), Factors.fit

    def fit_after_release(model, training, progress):
        while not release_event.wait(0.01):
            progress("Waiting", 1, 2)
        return fit(model, training, progress)

    with patch.object(Factors, "fit", fit_after_release):
        try:
            yield release_event
        finally:
            release_event.set()
