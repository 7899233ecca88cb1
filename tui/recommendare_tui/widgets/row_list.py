"""A list with columns and a cursor, and the search box that filters one."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual
from textual.widgets import Input

from recommendare import limits
from recommendare_tui.keys import key
from recommendare_tui.widgets.columns import Cell, Column, compute_widths, format_header, format_row


@dataclass
class _RowMessage(Message):
    rows: RowList[Any]
    item: Any

    @property
    def control(self) -> RowList[Any]:
        return self.rows


# Not `DataTable` or `OptionList`: they format every row on each update, and have no flexible columns.
class RowList[T](ScrollView, can_focus=True):
    """A list of items, of which only the visible rows are formatted.

    `format_cells` returns an item's cells, one per column. `get_key` identifies it across calls to `show`.
    """

    COMPONENT_CLASSES = {"row-list--cursor"}
    BINDINGS = [
        Binding("up", "move(-1)", show=False, priority=True),
        Binding("down", "move(1)", show=False, priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("home", "first_row", show=False, priority=True),
        Binding("end", "last_row", show=False, priority=True),
        Binding("enter", "select", show=False, priority=True),
    ]

    class Highlighted(_RowMessage):
        """Posted when the cursor moves or the rows change. `item` is None if the list is empty."""

    class Selected(_RowMessage):
        """Posted on Enter or a double click."""

    def __init__(
        self,
        columns: Sequence[Column],
        format_cells: Callable[[T], Sequence[Cell]],
        get_key: Callable[[T], Hashable],
        *,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.columns = columns
        self.items: Sequence[T] = []
        self.cursor = 0
        self.auto_links = False
        self._cell_formatter = format_cells
        self._key_function = get_key
        self._empty_text = Content()

    @property
    def current(self) -> T | None:
        """The highlighted item."""
        return self.items[self.cursor] if self.items else None

    @property
    def header_height(self) -> int:
        return 1 if any(column.title for column in self.columns) else 0

    @property
    def page_size(self) -> int:
        """The number of rows that fit in the view."""
        return max(self.scrollable_content_region.height - self.header_height, 1)

    def show(
        self,
        items: Sequence[T],
        *,
        empty_text: Cell = "",
        from_top: bool = False,
        cursor_key: Hashable = None,
        keep_current: bool = False,
    ) -> None:
        """Replace the items. By default the cursor follows its item, or keeps its index if that is gone.

        `from_top` moves it to the first row, and `cursor_key` to the item with that key, if there is one.
        `keep_current` keeps the highlighted item in its row if non-empty `items` lacks it.
        """
        get_key = self._key_function
        if cursor_key is None and self.items and not from_top:
            current = self.items[self.cursor]
            cursor_key = get_key(current)
            if keep_current and items and cursor_key not in map(get_key, items):
                items = [*items[: self.cursor], current, *items[self.cursor :]]
        self.items = items
        self._empty_text = Content(empty_text) if isinstance(empty_text, str) else empty_text
        self.virtual_size = Size(0, len(items) + self.header_height)
        matches = (index for index, item in enumerate(items) if get_key(item) == cursor_key)
        self.move_cursor(next(matches, 0 if from_top else self.cursor))

    def move_cursor(self, index: int) -> None:
        """Highlight the row at `index`, clamped to the list."""
        self.cursor = max(0, min(index, len(self.items) - 1))
        self._scroll_to_cursor()
        self.refresh()
        self.post_message(self.Highlighted(self, self.current))

    def action_move(self, row_count: int) -> None:
        self.move_cursor(self.cursor + row_count)

    def action_page(self, page_count: int) -> None:
        self.move_cursor(self.cursor + page_count * self.page_size)

    def action_first_row(self) -> None:
        self.action_move(-len(self.items))

    def action_last_row(self) -> None:
        self.action_move(len(self.items))

    async def action_select(self) -> None:
        if self.items:
            self.post_message(self.Selected(self, self.current))

    async def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None or offset.y < self.header_height:
            return
        index = offset.y - self.header_height + self.scroll_offset.y
        if index == self.cursor and event.chain > 1:
            await self.action_select()
        elif index < len(self.items):
            self.move_cursor(index)

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    def render_line(self, y: int) -> Strip:
        width, style = self.scrollable_content_region.width, self.visual_style
        if not self.items:
            return self._render_empty_text_line(y, width)
        index = y - self.header_height + self.scroll_offset.y
        widths = compute_widths(self.columns, width - 2)
        text = Content()
        if y < self.header_height:
            text = " " + format_header(self.columns, widths)
        elif index < len(self.items):
            text = format_row(self._cell_formatter(self.items[index]), self.columns, widths)
            if index == self.cursor:
                # Cell colours may lack contrast with the cursor's, and the marker is visible under NO_COLOR.
                text, style = Content("▸" + text.plain), self.get_visual_style("row-list--cursor")
            else:
                text = " " + text
        # A row is one line without links, so it skips Textual's wrapping, which dominates key latency.
        return Strip(text.render_segments(style)).adjust_cell_length(width, style.rich_style)

    def _render_empty_text_line(self, y: int, width: int) -> Strip:
        style = self.visual_style
        lines = Visual.to_strips(self, self._empty_text, max(width - 4, 1), None, style)
        margin = Strip.blank(2, style.rich_style)
        line = Strip.join([margin, lines[y - 1]]) if 0 < y <= len(lines) else margin
        return line.adjust_cell_length(width, style.rich_style)

    def _scroll_to_cursor(self) -> None:
        top = min(max(self.scroll_offset.y, self.cursor - self.page_size + 1), self.cursor)
        self.scroll_to(y=top, animate=False, immediate=True, force=True)


class SearchBox(Input):
    """A one-line search. Enter, Down and Escape move the focus to `results`."""

    BINDING_GROUP_TITLE = "While searching"
    BINDINGS = [
        key("enter", "submit", "to the list", "Go to the list", hint=True),
        Binding("down", "focus_results(1)", show=False),
        Binding("escape", "focus_results(0)", show=False),
    ]

    def __init__(self, placeholder: str, results: RowList[Any]) -> None:
        super().__init__(placeholder=placeholder, compact=True, max_length=limits.MAX_FIELD_LENGTH)
        self._results = results

    def start_editing(self) -> None:
        """Take the focus at once, with the text selected."""
        self.screen.set_focus(self)
        self.select_all()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        """`Input` does not claim these keys, so the page's priority bindings would take them."""
        return key in ("slash", "backspace", "delete") or super().check_consume_key(key, character)

    async def action_submit(self) -> None:
        self.action_focus_results(0)

    def action_focus_results(self, row_count: int) -> None:
        self.screen.set_focus(self._results)
        self._results.action_move(row_count)
