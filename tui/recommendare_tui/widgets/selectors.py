"""Compact form inputs that select from a fixed set of labels.

Textual's `SelectionList` and `RadioSet` take one line per label, so two lists of 19 genres do not fit in 24
rows, and they show the selection by colour alone.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from math import ceil
from typing import Any

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.style import Style
from textual.widget import Widget

from recommendare_tui.widgets.columns import Column, format_row
from recommendare_tui.widgets.text import format_checkbox

_MAX_LABEL_WIDTH = 14


class CheckboxGrid(Widget, can_focus=True):
    """Selects any number of short labels, such as genres. A letter jumps to the next label with it."""

    BINDINGS = [
        Binding("left", "move(-1)", show=False),
        Binding("right", "move(1)", show=False),
        Binding("up", "move_rows(-1)", show=False),
        Binding("down", "move_rows(1)", show=False),
        Binding("space", "toggle_label", show=False),
    ]

    def __init__(self, labels: Sequence[str], selected: Iterable[str] = ()) -> None:
        super().__init__()
        self._labels, self._selected = labels, set(selected)
        self._cursor = 0
        self._cell_width = min(max(map(len, labels)), _MAX_LABEL_WIDTH) + 2
        self._column_count = 1

    @property
    def value(self) -> list[str]:
        """The selected labels, in display order."""
        return [label for label in self._labels if label in self._selected]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._column_count = max(1, (width + 1) // (self._cell_width + 1))
        return ceil(len(self._labels) / self._column_count)

    def render(self) -> Content:
        cells = [format_checkbox(label, label in self._selected) for label in self._labels]
        if self.has_focus:
            cells[self._cursor] = cells[self._cursor].stylize("reverse")
        return Content("\n").join(
            format_row(row, [Column()] * len(row), [self._cell_width] * len(row))
            for row in batched(cells, self._column_count, strict=False)
        )

    def action_move(self, offset: int) -> None:
        self._cursor = max(0, min(self._cursor + offset, len(self._labels) - 1))
        self.refresh()

    def action_move_rows(self, row_count: int) -> None:
        """Beyond the first or last row, the focus moves to the adjacent field."""
        last_row = (len(self._labels) - 1) // self._column_count
        if 0 <= self._cursor // self._column_count + row_count <= last_row:
            self.action_move(row_count * self._column_count)
        elif row_count < 0:
            self.screen.focus_previous()
        else:
            self.screen.focus_next()

    def action_toggle_label(self) -> None:
        self._selected ^= {self._labels[self._cursor]}
        self.refresh()

    def on_key(self, event: events.Key) -> None:
        if event.character and event.character.isalnum():
            event.stop()
            count, letter = len(self._labels), event.character.casefold()
            indices = ((self._cursor + offset) % count for offset in range(1, count))
            matches = (index for index in indices if self._labels[index].casefold().startswith(letter))
            self.action_move(next(matches, self._cursor) - self._cursor)

    def on_click(self, event: events.Click) -> None:
        column = event.x // (self._cell_width + 1)
        index = event.y * self._column_count + column
        if column < self._column_count and index < len(self._labels):
            self._cursor = index
            self.action_toggle_label()


class RadioRow(Widget, can_focus=True):
    """Selects one of a few values on one line. `options` maps each label to its value."""

    ALLOW_SELECT = False
    BINDINGS = [Binding("left", "move(-1)", show=False), Binding("right,space", "move(1)", show=False)]

    def __init__(self, options: Mapping[str, Any], value: Any) -> None:
        super().__init__()
        self._labels, self._values = list(options), list(options.values())
        self._index = self._values.index(value) if value in self._values else 0

    @property
    def value(self) -> Any:
        return self._values[self._index]

    def render(self) -> Content:
        style = "bold $text-success reverse" if self.has_focus else "bold $text-success"
        buttons = [
            Content.styled(f"● {label}", style) if index == self._index else Content(f"○ {label}")
            for index, label in enumerate(self._labels)
        ]
        return Content("  ").join(
            button.stylize(Style.from_meta({"index": index})) for index, button in enumerate(buttons)
        )

    def action_move(self, offset: int) -> None:
        self._index = (self._index + offset) % len(self._values)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        self._index = event.style.meta.get("index", self._index)
        self.refresh()
