"""Dialogs that select one item from a list that is filtered as the user types."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from recommendare import limits
from recommendare.errors import RecommendareError
from recommendare.text import normalize_text
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.prompts import CHOICE_HINT
from recommendare_tui.paths import unquote_path
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare


class Picker[T](Dialog[T]):
    """A text input above `rows`, which shows the result of `search(core, query)`.

    While the query is empty, the row with `cursor_key` is highlighted.
    """

    BINDINGS = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    def __init__(
        self,
        title: str,
        placeholder: str,
        rows: RowList[T],
        search: Callable[[Recommendare, str], Sequence[T]],
        cursor_key: Hashable = None,
    ) -> None:
        super().__init__(title, CHOICE_HINT)
        self.rows = rows
        self.rows.can_focus = False
        self._input = Input(placeholder=placeholder, compact=True, max_length=limits.MAX_FIELD_LENGTH)
        self._search, self._cursor_key = search, cursor_key

    def compose_body(self) -> ComposeResult:
        yield from (self._input, self.rows)

    def on_mount(self) -> None:
        self.update_rows()

    def on_input_changed(self) -> None:
        self.update_rows()

    def on_input_submitted(self) -> None:
        if self.rows.current is not None:
            self.close(self.rows.current)

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        self.close(event.item)

    def action_move(self, row_count: int) -> None:
        self.rows.action_move(row_count)

    @task(Blocking.RESULTS, exclusive=True)
    async def update_rows(self) -> None:
        """Search for the current query."""
        query = self._input.value
        try:
            items = await get_workspace(self).fetch(lambda core: self._search(core, query))
        except RecommendareError as error:
            # The rows of an earlier query must not be selected.
            self.rows.show([], empty_text=str(error))
            return
        cursor_key = None if query else self._cursor_key
        self.rows.show(items, empty_text="Nothing matches.", from_top=True, cursor_key=cursor_key)


def filter_by_name[T](items: Iterable[T], get_name: Callable[[T], str], query: str) -> list[T]:
    """Return the items whose name contains `query`, ignoring case, with prefix matches first."""
    query = query.strip().casefold()
    matches = [item for item in items if query in get_name(item).casefold()]
    return sorted(matches, key=lambda item: not get_name(item).casefold().startswith(query))


async def pick_path(title: str) -> Path | None:
    """Ask for an existing file or directory, with completion."""
    entry = await _PathPicker(title).ask()
    return entry.path if entry else None


class _PathEntry(NamedTuple):
    path: Path
    label: str
    is_expandable: bool


class _PathPicker(Picker[_PathEntry]):
    BINDINGS = [Binding("tab", "complete_path", show=False, priority=True)]

    def __init__(self, title: str) -> None:
        rows = RowList((Column(flex=1), Column(width=9)), _format_path_cells, lambda entry: entry.label)
        super().__init__(title, "Type or paste a path", rows, lambda core, text: _list_path_entries(text))

    def action_complete_path(self) -> None:
        if entry := self.rows.current:
            separator = os.sep if entry.path.is_dir() and entry.path.name else ""
            self._input.value = f"{entry.path}{separator}"
            self._input.cursor_position = len(self._input.value)


def _list_path_entries(text: str) -> list[_PathEntry]:
    """List the directory that `text` names, filtered by the partial name at its end."""
    directory, partial_name = os.path.split(os.path.expanduser(unquote_path(text)))  # noqa: PTH111
    try:
        paths = sorted(Path(directory).iterdir(), key=lambda path: path.name.casefold())
        if not partial_name.startswith("."):
            paths = [path for path in paths if not path.name.startswith(".")]
        entries = [
            _PathEntry(path, normalize_text(path.name), path.is_dir())
            for path in filter_by_name(paths, lambda path: path.name, partial_name)
        ]
    except OSError, ValueError:
        return []
    if partial_name:
        return sorted(entries, key=lambda entry: entry.path.name != partial_name)
    current = Path(directory).resolve()
    return [
        _PathEntry(current, f"this folder: {normalize_text(str(current))}", is_expandable=False),
        _PathEntry(current.parent, "..", is_expandable=True),
        *entries,
    ]


def _format_path_cells(entry: _PathEntry) -> list[Cell]:
    return [f"{entry.label}/", format_muted("Tab opens")] if entry.is_expandable else [entry.label, ""]
