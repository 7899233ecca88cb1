"""Column layout for rows of text. A cell is `Content` or plain text, and is never parsed as markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from textual.content import Content

from recommendare_tui.widgets.text import MUTED_STYLE

Cell = Content | str

_SERIES_TITLE = re.compile(r"(?P<series>.+?)(?:: (?:The )?| and the | (?=\d$))(?P<episode>.+)")
_MIN_SERIES_WIDTH = 12
# In a wider table, numbers are too far from their labels to read across.
_PREFERRED_TABLE_WIDTH = 46


@dataclass(frozen=True)
class Column:
    """The layout of one column.

    Attributes:
        title: The header. A list whose columns have no titles has no header row.
        width: The minimum width in cells.
        flex: The column's weight when the remaining width is divided.
        align_right: Whether cells are padded on the left.
        min_row_width: The column is hidden in narrower rows.
        is_movie_title: Whether truncation keeps the end of a title, which tells a series' movies apart.
    """

    title: str = ""
    width: int = 0
    flex: int = 0
    align_right: bool = False
    min_row_width: int = 0
    is_movie_title: bool = False


def compute_widths(columns: Sequence[Column], row_width: int) -> list[int]:
    """Return each column's width, or 0 if it is hidden. Columns are one cell apart."""
    visible = [column for column in columns if column.min_row_width <= row_width]
    spare_width = max(0, row_width - sum(column.width + 1 for column in visible) + 1)
    total_flex = sum(column.flex for column in visible) or 1
    return [
        column.width + spare_width * column.flex // total_flex if column.min_row_width <= row_width else 0
        for column in columns
    ]


def format_row(cells: Sequence[Cell], columns: Sequence[Column], widths: Sequence[int]) -> Content:
    """Truncate or pad each cell to its width, and join them."""
    parts = []
    for cell, column, width in zip(cells, columns, widths, strict=True):
        if width:
            text = Content(cell) if isinstance(cell, str) else cell
            if column.is_movie_title and len(text) > width:
                text = _shorten_series_name(text, width)
            text = text.truncate(width, ellipsis=True)
            padding = width - text.cell_length
            parts.append(text.pad_left(padding) if column.align_right else text.pad_right(padding))
    return Content(" ").join(parts)


def format_header(columns: Sequence[Column], widths: Sequence[int]) -> Content:
    return format_row([column.title for column in columns], columns, widths).stylize(MUTED_STYLE)


def format_table(titles: Sequence[str], rows: Sequence[Sequence[Cell]], max_width: int) -> list[Content]:
    """Return the lines of a table with a flexible first column, and a header if there are `titles`."""
    all_rows = [titles, *rows] if titles else rows
    sizes = [max(map(len, cells)) for cells in zip(*all_rows, strict=True)]
    first_title, *other_titles = titles or [""] * len(sizes)
    columns = [Column(first_title, 4, flex=1)]
    columns += [
        Column(title, size, align_right=True) for title, size in zip(other_titles, sizes[1:], strict=True)
    ]
    natural_width = sum(sizes) + len(sizes) + 2
    widths = compute_widths(columns, min(max_width, max(natural_width, _PREFERRED_TABLE_WIDTH)))
    lines = [format_row(row, columns, widths) for row in rows]
    return [format_header(columns, widths), *lines] if titles else lines


def _shorten_series_name(title: Content, width: int) -> Content:
    """Elide the end of the series' name, as in `Harry Potter… Goblet of Fire`."""
    if not (match := _SERIES_TITLE.fullmatch(title.plain)):
        return title
    series_length = match.end("series")
    min_length = min(_MIN_SERIES_WIDTH, width * 4 // 9)
    kept_length = min(max(width - len(match["episode"]) - 2, min_length), series_length)
    if series_length <= _MIN_SERIES_WIDTH and title.plain[kept_length:].startswith(": "):
        return title
    return title[:kept_length].rstrip() + "… " + title[match.start("episode") :]
