"""Delimited text: parsing records with `csv`, inferring an unknown dialect, and writing safe CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

lazy import polars as pl

from recommendare.io.columns import Header, normalize_name
from recommendare.io.source_files import MAX_RECORD_BYTES, SourceFile

# In order of preference: the later ones also occur inside cells.
SEPARATORS = ("::", "\t", ";", ",", "|", " ")
SAMPLE_RECORD_COUNT = 200
MAX_HEADER_INDEX = 50
UNCLOSED_QUOTE = "a quotation mark is never closed."

_UNIT_SEPARATOR = "\x1f"
_COMMENT = re.compile(r"[#%](?:[\s#%]|$)")
_WRAPPED_IN_QUOTES = re.compile(r'\s*"([^"]*)"\s*')
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)")
_DECLARED_SEPARATOR = re.compile(rb'\s*"?sep=(.)"?[^\n]*', re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|graphml)", re.IGNORECASE)
# A spreadsheet evaluates a cell that starts with = + - or @, even after white space, unless an apostrophe
# precedes it. Text that already looks escaped gets another apostrophe, so that unescaping is exact.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")

# The default limit of 128 KiB is less than a long review.
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Record(NamedTuple):
    """One row of delimited text. It can span several lines; `line` is the number of its first, from 1."""

    line: int
    cells: list[str]
    is_comment: bool = False
    has_unclosed_quote: bool = False


def get_delimiter(separator: str) -> str:
    """Return the single character that stands for `separator` after `normalize_separators`."""
    return _UNIT_SEPARATOR if separator == "::" else separator


def normalize_separators(text: bytes, separator: str) -> bytes:
    """Reduce `::` and runs of white space to one character, as CSV parsers require."""
    if separator == "::":
        return text.replace(b"::", _UNIT_SEPARATOR.encode())
    if separator == " ":
        # polars is several times faster than `re` on a large file.
        collapsed = pl.Series([text.decode()]).str.replace_all(r"[ \t]{2,}|\t", " ")
        return collapsed.str.replace_all(r"(?m)^ | $", "").item().encode()
    return text


class RecordParser:
    """Iterates over the non-blank records of the output of `normalize_separators`, with cells stripped.

    Quoting follows RFC 4180. A record that violates it is parsed again with `\\"` as an escape, and then
    with its quotation marks as plain text; `column_count`, if known, chooses among those parses. Unless
    `is_final`, a record that continues past the end of `text` is left in `remainder`.
    """

    def __init__(
        self,
        text: bytes,
        separator: str,
        *,
        first_line: int = 1,
        column_count: int = 0,
        is_final: bool = True,
    ) -> None:
        self._cursor = _LineCursor(text.decode().removesuffix("\n").split("\n"))
        self._first_line, self._column_count, self._is_final = first_line, column_count, is_final
        self._delimiter = get_delimiter(separator)
        options: dict[str, Any] = {"delimiter": self._delimiter, "skipinitialspace": True, "strict": True}
        self._unquoted = csv.reader(self._cursor, quoting=csv.QUOTE_NONE, **options)
        self._standard = self._unquoted if separator == "::" else csv.reader(self._cursor, **options)
        self._escaped = csv.reader(self._cursor, escapechar="\\", **options)
        self.remainder = b""

    def __iter__(self) -> Iterator[Record]:
        cursor = self._cursor
        while (start := cursor.index) < len(cursor.lines):
            is_comment = bool(_COMMENT.match(cursor.lines[start]))
            cells = self._parse_unquoted(start) if is_comment else self._parse_record(start)
            is_unterminated = cells is None and cursor.is_exhausted
            if is_unterminated and not self._is_final:
                self.remainder = "\n".join([*cursor.lines[start:], ""]).encode()
                return
            stripped = [cell.strip() for cell in (self._parse_unquoted(start) if cells is None else cells)]
            if any(stripped) or cells is None:
                yield Record(self._first_line + start, stripped, is_comment, cells is None)
            if is_unterminated:
                return

    def _parse_record(self, start: int) -> list[str] | None:
        """Return None if a quotation mark is not closed."""
        cursor = self._cursor
        cells = self._parse_with(self._standard, start)
        end, is_exhausted = cursor.index, cursor.is_exhausted
        if cells is not None and self._column_count in (0, len(cells)):
            return cells
        if any('\\"' in line for line in cursor.lines[start:end]):
            escaped = self._parse_with(self._escaped, start)
            if escaped is not None and (cells is None or len(escaped) == self._column_count):
                return escaped
            is_exhausted |= cursor.is_exhausted
        cursor.index, cursor.is_exhausted = end, is_exhausted
        if cells is not None or is_exhausted:
            return cells
        # Balanced quotes as in `"Crocodile" Dundee` are text. Tab-separated files often have no quoting.
        is_balanced = end == start + 1 and cursor.lines[start].count('"') % 2 == 0
        return self._parse_unquoted(start) if is_balanced or self._delimiter == "\t" else None

    def _parse_unquoted(self, start: int) -> list[str]:
        cells = self._parse_with(self._unquoted, start) or []
        return [match[1] if (match := _WRAPPED_IN_QUOTES.fullmatch(cell)) else cell for cell in cells]

    def _parse_with(self, reader: Iterator[list[str]], start: int) -> list[str] | None:
        self._cursor.index, self._cursor.is_exhausted = start, False
        try:
            return next(reader)
        except csv.Error:
            return None


class _LineCursor:
    """A line iterator that can be rewound, so that several `csv` readers can try one record."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.index, self.is_exhausted = lines, 0, False

    def __iter__(self) -> _LineCursor:
        return self

    def __next__(self) -> str:
        if self.index == len(self.lines):
            self.is_exhausted = True
            raise StopIteration
        self.index += 1
        return self.lines[self.index - 1] + "\n"


def describe_column_mismatch(expected_count: int, actual_count: int, *, ends_file: bool) -> str:
    """`ends_file` means that the record is the last, and has no line ending."""
    problem = f"expected {expected_count} columns and found {actual_count}."
    if actual_count > expected_count:
        return f"{problem} A value that contains the separator needs quotation marks."
    return f"{problem} The file ends in the middle of this line." if ends_file else problem


def is_total_label(cell: str) -> bool:
    """Return whether `cell` labels a summary row, as spreadsheets have below a table."""
    return cell.lower().rstrip(":") in ("total", "totals", "grand total", "sum", "average", "mean")


@dataclass(frozen=True)
class Dialect:
    """The layout of a delimited file.

    `names` are the cells of its header row, if any. The data starts at line `first_line` with the rows in
    `sample`, and `title_lines` are the numbers of the lines above the table.
    """

    separator: str
    width: int
    names: list[str]
    first_line: int
    sample: list[list[str]]
    title_lines: list[int]

    def create_header(self, file: SourceFile) -> Header:
        return Header(file, self.names, self.width, self.first_line - 1 if self.names else self.first_line)


def reject_markup(file: SourceFile, head: bytes) -> None:
    if _MARKUP.match(head):
        raise file.create_error("it is HTML or XML, not a table. Save it as CSV.")


def parse_samples(head: bytes, *, is_final: bool) -> Iterator[tuple[str, list[Record]]]:
    """Yield each candidate separator with the first records under it. A `sep=` line leaves only one."""
    separators: tuple[str, ...] = SEPARATORS
    declaration = _DECLARED_SEPARATOR.match(head)
    if declaration and (separator := declaration[1].decode("latin-1")) in SEPARATORS:
        separators, head = (separator,), b"\n" * declaration[0].count(b"\n") + head[declaration.end() :]
    for separator in separators:
        parser = RecordParser(normalize_separators(head, separator), separator, is_final=is_final)
        non_blank = (record for record in parser if "".join(record.cells).strip(" ,;|"))
        yield separator, list(islice(non_blank, SAMPLE_RECORD_COUNT))


# Neither `csv.Sniffer` nor CleverCSV finds a header below a title, or a separator of two characters (`::`).
# `csv.Sniffer` also takes the decimal comma of `1;2;4,5` for the separator.
def infer_dialect(file: SourceFile, head: bytes, known_names: Collection[str], *, is_final: bool) -> Dialect:
    """Return the most plausible dialect for the output of `read_head`. `known_names` identify a header."""
    reject_markup(file, head)
    known_keys = set(map(normalize_name, known_names))
    candidates = [
        _score_dialect(records, separator, known_keys)
        for separator, records in parse_samples(head, is_final=is_final)
        if not all(record.is_comment for record in records)
    ]
    if not candidates:
        raise file.create_error("the file is empty." if is_final else UNCLOSED_QUOTE)
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _score_dialect(
    records: list[Record], separator: str, known_keys: set[str]
) -> tuple[tuple[float, ...], Dialect]:
    """Return a sort key for the plausibility of `separator`, and the dialect that it implies."""
    rows = [record for record in records if not record.is_comment]
    width_counts = Counter(len(row.cells) for row in rows)
    width = max(width_counts, key=lambda width: (width_counts[width], width))
    known_name_count, header = _find_header_by_names(records, known_keys, width)
    header = header or _find_header_by_content(rows, width)
    if header:
        top_line, width = header.line, len(header.cells)
        first_line = top_line + 1 + "".join(header.cells).count("\n")
    else:
        top_line = first_line = next((row for row in rows if not _is_title(row.cells, width)), rows[0]).line
    sample = [row.cells for row in rows if row.line >= first_line]
    complete_rows = [cells for cells in sample if len(cells) == width]
    complete_share = len(complete_rows) / len(sample) if sample else 1
    numeric_share = sum(map(_count_numbers, complete_rows)) / max(1, width * len(complete_rows))
    is_table = width > 1 and complete_share > 0.3
    score = (is_table, known_name_count, complete_share >= 0.75, numeric_share, complete_share, width > 1)
    title_lines = [row.line for row in rows if row.line < top_line]
    return score, Dialect(separator, width, header.cells if header else [], first_line, sample, title_lines)


def _count_numbers(cells: Collection[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def _is_title(cells: list[str], width: int) -> bool:
    if len(cells) != width and cells[0].startswith(("#", "%")):
        return True
    return width > 1 and not any(cells[1:]) and cells[0][:1].isalpha()


def _find_header_by_names(
    records: list[Record], known_keys: set[str], width: int
) -> tuple[int, Record | None]:
    """Return the highest count of known names, and its record. One name suffices only in the first record."""
    max_count, header, data_widths = 0, None, set()
    for index, record in enumerate(records[:MAX_HEADER_INDEX]):
        cells = record.cells
        if number_count := _count_numbers(cells):
            if number_count > 1:
                data_widths.add(len(cells))
            continue
        count = len(known_keys.intersection(map(normalize_name, cells)))
        if count > max_count and (count > 1 or (len(cells) == width and index == 0)):
            # A header repeated further down, as in concatenated files, must not hide the rows above it.
            if len(cells) in data_widths:
                break
            max_count, header = count, record
    return max_count, header


def _find_header_by_content(rows: list[Record], width: int) -> Record | None:
    """Return the first complete row if no cell of it starts with a digit and it heads a numeric column."""
    complete_rows = [row for row in rows if len(row.cells) == width and not _is_title(row.cells, width)]
    if len(complete_rows) < 2:
        return None
    first, *others = complete_rows
    if any(_NUMBER.fullmatch(name) or name[:1].isdigit() or name.lower() == "nan" for name in first.cells):
        return None
    columns = zip(first.cells, *(row.cells for row in others), strict=True)
    return first if any(name and _count_numbers(cells) == len(cells) for name, *cells in columns) else None


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as CSV in which no string is a spreadsheet formula. None becomes an empty cell."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def escape_formula(text: str) -> str:
    """Return a cell that a spreadsheet displays as `text` and does not evaluate."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
