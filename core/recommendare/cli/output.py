"""Prints a command's result as text, tables or JSON. Text is never interpreted as markup."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table as RichTable
lazy from rich.text import Text

from recommendare.records import Movie
from recommendare.results import LibraryInfo
from recommendare.text import normalize_text

_NUMERIC_CELL_PATTERN = re.compile(r"([-+−]?[\d.,]{1,13}[*%]?)?")


@dataclass(frozen=True)
class Table:
    """A table that wraps to fit the terminal. With no `rows`, `placeholder` replaces it and its `note`.

    A cell of None is blank, and a list or tuple is joined with commas.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    note: str = ""
    placeholder: str = ""


def make_field_table(values_by_name: dict[str, object]) -> Table:
    """Return a table of names and values that omits the blank values."""
    return Table((), [(name, value) for name, value in values_by_name.items() if _format_cell(value)])


def make_paragraph(lines: Iterable[str], title: str = "") -> Table:
    """Return a section of plain text, to print among tables."""
    return Table((), (), title, "\n".join(lines))


@dataclass(frozen=True)
class Output:
    """Prints `data` if `json` is set, else its readable form. Both disclose a generated `library`."""

    json: bool
    library: LibraryInfo | None = None

    def say(self, data: object, sentence: str, notes: Iterable[str] = ()) -> None:
        """Print unwrapped lines, so that a path or command in them can be copied."""
        if self.json:
            self._print_json(data)
            return
        for line in (self._add_library_label(sentence), *notes):
            print(normalize_text(line))

    def show(self, data: object, heading: str, *tables: Table) -> None:
        """Print a heading and tables."""
        if self.json:
            self._print_json(data)
            return
        console = Console()
        console.print(Text(normalize_text(self._add_library_label(heading)), "bold"))
        for table in tables:
            console.print()
            _print_table(console, table)

    def _add_library_label(self, text: str) -> str:
        return f"{text} · {self.library.label}" if self.library else text

    def _print_json(self, data: object) -> None:
        if self.library and self.library.generated:
            print(f"The people and ratings of {self.library.name!r} are generated.", file=sys.stderr)
        print(json.dumps(to_json_value(data), indent=2, allow_nan=False))


def to_json_value(value: Any) -> Any:
    """Convert dataclasses to dicts, paths to strings, and non-finite floats to None, recursively."""
    if is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def serialize_movie(movie: Movie) -> dict[str, Any]:
    """Return the JSON fields that identify a movie in a list of results."""
    return {"movie_id": movie.id, "title": movie.title, "year": movie.year}


def _print_table(console: Console, table: Table) -> None:
    if table.title:
        console.print(Text(normalize_text(table.title), "bold"))
    if table.rows:
        console.print(_build_rich_table(table))
    footer = table.note if table.rows else table.placeholder or table.note
    for line in footer.splitlines():
        console.print(Text(normalize_text(line)))


def _build_rich_table(table: Table) -> RichTable:
    rows = [[_format_cell(value) for value in row] for row in table.rows]
    rich_table = RichTable(
        box=box.SIMPLE_HEAD,
        show_header=bool(table.columns),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for index, cells in enumerate(zip(*rows, strict=True)):
        is_numeric = all(map(_NUMERIC_CELL_PATTERN.fullmatch, cells))
        rich_table.add_column(
            Text(table.columns[index] if table.columns else ""),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric,
            overflow="fold",
        )
    for row in rows:
        rich_table.add_row(*map(Text, row))
    return rich_table


def _format_cell(value: object) -> str:
    if isinstance(value, tuple | list):
        value = ", ".join(map(str, value))
    return "" if value is None else normalize_text(str(value))
