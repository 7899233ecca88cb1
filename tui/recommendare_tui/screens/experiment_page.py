"""The base of the Compare and Evaluate pages: the choice of data, and a cancellable background job."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from recommendare.errors import CancelledError, RecommendareError
from recommendare.results.friends import LIBRARY, ROMEO_AND_JULIET
from recommendare.text import format_count
from recommendare_tui.dialogs.pickers import Picker, filter_by_name
from recommendare_tui.keys import key
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import SerialExecutor, task
from recommendare_tui.widgets.columns import Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
lazy from recommendare import Recommendare

_GRAPH_PREFERENCE = "graph of experiments"
# Lets a stopped job save its finished results before the store closes.
_SHUTDOWN_TIMEOUT_SECONDS = 2


class _DataSource(NamedTuple):
    graph: str | None
    label: str
    size: str


class ExperimentPage(Page):
    """A page that runs one long job at a time, on the library's ratings or on a friend graph.

    A job is a Textual worker that awaits `workspace.fetch(function, self.executor)` inside `track_job`.
    It has its own thread and blocks no key, so that the other pages stay responsive.
    """

    BINDINGS = [
        key("graph", "choose_data", "films/friends", "Choose between films and friends", hint=True),
        key("back", "stop", "stop", "Stop, and keep what is finished", hint=True),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.executor = SerialExecutor(id)
        self.is_job_running = False
        self._stop_requested = threading.Event()

    @property
    def graph(self) -> str | None:
        """The selected graph's name, or None for movies. Without a library it is always a graph."""
        name = self.workspace.preferences.get(_GRAPH_PREFERENCE, "")
        if self.workspace.library:
            return name or None
        return ROMEO_AND_JULIET if name in ("", LIBRARY) else name

    @graph.setter
    def graph(self, name: str | None) -> None:
        self.workspace.preferences.set(_GRAPH_PREFERENCE, name or "")

    @contextmanager
    def track_job(self) -> Iterator[None]:
        """Mark a job as running during the block, and report its cancellation or failure."""
        self._stop_requested.clear()
        self.is_job_running = True
        self.refresh_bindings()
        try:
            yield
        except CancelledError:
            self.workspace.set_status("Stopped")
        except RecommendareError as error:
            self.workspace.set_status("")
            self.workspace.report_error(error)
        finally:
            self.is_job_running = False
        self.show_job_result()

    def raise_if_stopped(self, *_progress: object) -> None:
        """Raise `CancelledError` once the user has stopped the job. It can serve as a progress callback."""
        if self._stop_requested.is_set():
            raise CancelledError

    def show_job_result(self) -> None:
        """Update the page and its bindings after a job succeeds, fails or is stopped."""
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.is_job_running if action == "stop" else not (self.is_job_running and action == "run")

    def on_unmount(self) -> None:
        self._stop_requested.set()
        self.executor.close(timeout=_SHUTDOWN_TIMEOUT_SECONDS)

    def action_stop(self) -> None:
        self._stop_requested.set()

    @task()
    async def action_choose_data(self) -> None:
        library = self.workspace.library

        def search_sources(core: Recommendare, query: str) -> list[_DataSource]:
            sources = []
            if library:
                size = format_count(library.ratings, "rating")
                sources.append(_DataSource(None, f"Films in {library.label}", size))
            for graph in core.graphs():
                label = library.label if library and graph.name == LIBRARY else graph.label
                size = format_count(graph.friendships, "friendship")
                sources.append(_DataSource(graph.name, f"Friends in {label}", size))
            return filter_by_name(sources, lambda source: source.label, query)

        rows = RowList[_DataSource](
            (Column(flex=1), Column(width=24, align_right=True)),
            lambda source: [source.label, format_muted(source.size)],
            lambda source: source.graph or "",
        )
        picker = Picker("Films or friends?", "Type a name", rows, search_sources, self.graph or "")
        if source := await picker.ask():
            self.graph = source.graph
            self.reload()
