"""Searching TMDB for a movie, to fill in the add-movie form."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, Static

from recommendare import limits
from recommendare.errors import RecommendareError
from recommendare.results.details import TMDB_NOTICE, TmdbMatch
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.form import FormValues
from recommendare_tui.tasks import Blocking, SerialExecutor, task
from recommendare_tui.widgets.columns import Column
from recommendare_tui.widgets.movie_pane import TMDB_DEBOUNCE_SECONDS
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
from recommendare_tui.workspace import get_workspace


class TmdbSearch(Dialog[FormValues]):
    """Closes with the selected movie's title, year and ids.

    Not a `Picker`, because network requests must not occupy the workspace's read thread.
    """

    DEFAULT_CSS = "TmdbSearch RowList { height: 10; margin: 1 0; }"
    BINDINGS = [Binding("up", "move(-1)", show=False), Binding("down", "move(1)", show=False)]

    def __init__(self, query: str) -> None:
        super().__init__("Find a film at TMDB", "↑↓ move · Enter fills in the form · Esc goes back")
        self._input = Input(query, "Type a title", compact=True, max_length=limits.MAX_FIELD_LENGTH)
        self._rows = RowList[TmdbMatch](
            (Column(flex=1), Column(width=4), Column(flex=1)),
            lambda match: [match.title, str(match.year or ""), format_muted(match.overview)],
            lambda match: match.tmdb_id,
        )
        self._rows.can_focus = False
        self._workspace, self._executor = get_workspace(self), SerialExecutor("tmdb-search")

    def compose_body(self) -> ComposeResult:
        yield from (self._input, self._rows, Static(format_muted(TMDB_NOTICE)))

    def on_unmount(self) -> None:
        self._executor.close()

    @task(Blocking.RESULTS, exclusive=True)
    async def on_input_changed(self, event: Input.Changed) -> None:
        if not event.value.strip():
            self._rows.show([])
            return
        self._rows.show([], empty_text="Searching…")
        await asyncio.sleep(TMDB_DEBOUNCE_SECONDS)
        try:
            matches = await self._workspace.fetch(lambda core: core.search_tmdb(event.value), self._executor)
            self._rows.show(matches, empty_text="Nothing matches.", from_top=True)
        except RecommendareError as error:
            self._show_error(error)

    def on_input_submitted(self) -> None:
        if match := self._rows.current:
            self._select_match(match)

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        self._select_match(event.item)

    def action_move(self, row_count: int) -> None:
        self._rows.action_move(row_count)

    @task()
    async def _select_match(self, match: TmdbMatch) -> None:
        self._rows.show([], empty_text=Content(f"Fetching {match.title}…"))
        try:
            values = await self._workspace.fetch(lambda core: core.tmdb_fields(match.tmdb_id), self._executor)
            self.close(values)
        except RecommendareError as error:
            self._show_error(error)

    def _show_error(self, error: RecommendareError) -> None:
        self._rows.show([], empty_text=Content(f"{error} Esc goes back, to type the film in yourself."))
