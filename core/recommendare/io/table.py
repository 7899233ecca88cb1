"""`Table`, which reads typed columns in batches, and its streamed formats: delimited text and JSON lines."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from recommendare import limits
from recommendare.errors import LimitError
from recommendare.io import cells, delimited
from recommendare.io.cells import LINE, TimeParser
from recommendare.io.columns import Column, Header, collect_names
from recommendare.io.delimited import UNCLOSED_QUOTE, Dialect, RecordParser
from recommendare.io.source_files import SourceFile, iter_text_chunks, parse_json, read_head
from recommendare.memory import require_memory
from recommendare.parallel import ParallelExecutor
from recommendare.progress import Progress, ignore_progress
from recommendare.text import strip_control_codes

logger = logging.getLogger(__name__)

type ColumnMap = Mapping[Column, int]
"""The columns to read, with their indices in the table."""
type Batches = Generator[pl.DataFrame]

_COMMENT_LINE = re.compile(rb"^[#%][\s#%]", re.MULTILINE)
# Bytes for each cell at the peak of a load, when the ratings are being sorted. Measured.
_BYTES_PER_NUMBER, _OVERHEAD_BYTES_PER_STRING = 12, 28
# Later lines can be longer than the first, so an estimated row count must exceed the limit by this factor.
_ESTIMATE_MARGIN = 1.25


class Table(ABC):
    """A table whose header and first rows can be inspected before it is read, which happens once.

    Attributes:
        sample: The first rows, as text.
        title_lines: The numbers of the lines above the table.
        row_count, last_line: The number of rows that `read` has read so far, and the line of the last.
        ends_mid_line: Set by `read` if the last line has no line ending. Editors save files that way, but
            it is also how a truncated file ends.
    """

    def __init__(self, header: Header, sample: list[list[str]], title_lines: Sequence[int] = ()) -> None:
        self.file, self.header, self.sample, self.title_lines = header.file, header, sample, title_lines
        self.row_count = self.last_line = 0
        self.ends_mid_line = False

    def get_sample_values(self, index: int) -> list[str]:
        """Return the non-empty cells of one column of the sample."""
        return [row[index] for row in self.sample if index < len(row) and row[index]]

    def read(
        self,
        columns: ColumnMap,
        progress: Progress = ignore_progress,
        stage: str = "Reading",
        *,
        process_batch: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows,
        day_first: bool | None = None,
    ) -> pl.DataFrame:
        """Return `LINE` and `columns`, under their declared names. Times are Unix seconds.

        `process_batch` receives each batch without its time columns. It can validate the rows, and drop or
        downcast columns to save memory, but must keep every row. `day_first` is passed to `TimeParser`.
        """
        time_parsers = {
            column.name: TimeParser(self.file, column.name, day_first)
            for column in columns
            if column.type == "time"
        }
        batches = []
        with closing(self._iter_batches(columns, progress, stage)) as raw_batches:
            for rows in raw_batches:
                self.row_count += rows.height
                self.last_line = rows[LINE][-1] if rows.height else self.last_line
                rows = self._convert_cells(rows, columns)
                for parser in time_parsers.values():
                    parser.add_batch(rows)
                batches.append(process_batch(rows.drop(time_parsers)))
        frame = pl.concat(batches, how="vertical_relaxed", rechunk=False)
        logger.debug("Read %d rows from %s", frame.height, self.file.label)
        return frame.hstack([parser.finish() for parser in time_parsers.values()])

    def read_by_key(self, columns: ColumnMap, key: Column, progress: Progress, stage: str) -> pl.DataFrame:
        """Like `read`, for a table with one row for each `key`. Only identical duplicates are accepted."""
        rows = self.read(columns, progress, stage)
        if rows.is_empty():
            raise self.file.create_error("there are no rows in it.")
        rows = rows.unique([column.name for column in columns], keep="first", maintain_order=True)
        is_duplicate = ~rows[key.name].is_first_distinct()
        cells.reject_rows(self.file, rows, is_duplicate, key.name, "is listed twice, with different values.")
        return rows

    @abstractmethod
    def _iter_batches(self, columns: ColumnMap, progress: Progress, stage: str) -> Batches:
        """Yield at least one frame of `LINE` and the columns, each as strings or as numbers of its type."""

    def _convert_cells(self, rows: pl.DataFrame, columns: Collection[Column]) -> pl.DataFrame:
        id_names = [column.name for column in columns if column.type == "id"]
        text_names = rows.drop(id_names).select(pl.col(pl.String)).columns
        rows = rows.with_columns(cells.parse_ids(self.file, rows, name) for name in id_names)
        rows = rows.with_columns(cells.parse_texts(self.file, rows, name) for name in text_names)
        for column in columns:
            if not column.nullable and rows[column.name].has_nulls():
                line = rows[LINE].filter(rows[column.name].is_null())[0]
                raise self.file.create_error(f"the {column.name} is missing.", line)
            if column.type == "integer":
                rows = rows.with_columns(cells.parse_integers(self.file, rows, column.name))
            elif column.type == "number":
                rows = rows.with_columns(cells.parse_numbers(self.file, rows, column.name))
        return rows


class _SizeEstimator:
    """Extrapolates from the first batches, so that a table that is too large fails before it is all read."""

    def __init__(self, label: str, progress: Progress) -> None:
        self._label, self._progress = label, progress
        self._fraction_read = self._byte_count = 0.0
        self._row_count = self._batch_count = 0

    def report_progress(self, stage: str, done: float, total: float) -> None:
        self._fraction_read = done / total if total else 0
        self._progress(stage, done, total)

    def add_batch(self, rows: pl.DataFrame) -> None:
        """Count a batch that ends at the last reported position."""
        self._row_count += rows.height
        self._batch_count += 1
        for column in rows.drop(LINE):
            if column.dtype == pl.String:
                self._byte_count += column.estimated_size() + len(column) * _OVERHEAD_BYTES_PER_STRING
            else:
                self._byte_count += len(column) * _BYTES_PER_NUMBER
        # Check whenever the batch count has doubled, during the first half of the file.
        if self._batch_count.bit_count() == 1 and 0 < self._fraction_read < 0.5:
            total_rows = int(float(f"{self._row_count / self._fraction_read:.2g}"))
            if total_rows > _ESTIMATE_MARGIN * limits.MAX_RATINGS:
                raise LimitError(
                    f"{self._label} has about {total_rows:,} rows, over the limit of {limits.MAX_RATINGS:,}."
                )
            remaining_bytes = self._byte_count / self._fraction_read - self._byte_count
            require_memory(remaining_bytes, f"Reading {self._label}, about {total_rows:,} rows,")


class _TextTable(Table):
    """A table that is streamed from a text file."""

    _next_line = 1

    @abstractmethod
    def _parse_chunk(self, chunk: bytes, columns: ColumnMap) -> pl.DataFrame:
        """Parse the chunk that starts at `_next_line`, and advance that."""

    def _iter_batches(self, columns: ColumnMap, progress: Progress, stage: str) -> Batches:
        """Parse each chunk of the file on a thread, while this one converts the last and reads the next."""
        estimator = _SizeEstimator(self.file.label, progress)
        pending: Future[pl.DataFrame] | None = None
        chunks = iter_text_chunks(self.file, estimator.report_progress, stage)
        with closing(chunks), ParallelExecutor(1) as executor:
            for chunk in chunks:
                self.ends_mid_line = not chunk.endswith(b"\n")
                previous, pending = pending, executor.submit(self._parse_chunk, chunk, columns)
                if previous:
                    estimator.add_batch(rows := previous.result())
                    yield rows
            if pending:
                yield pending.result()


class DelimitedTable(_TextTable):
    """CSV and the like. polars parses a chunk in which each line is one row, and `csv` any other chunk."""

    def __init__(self, file: SourceFile, dialect: Dialect) -> None:
        super().__init__(dialect.create_header(file), dialect.sample, dialect.title_lines)
        self.dialect = dialect
        # The start of a quoted record that continues in the next chunk.
        self._remainder = b""

    def _iter_batches(self, columns: ColumnMap, progress: Progress, stage: str) -> Batches:
        yield from super()._iter_batches(columns, progress, stage)
        if self._remainder:
            raise self.file.create_error(UNCLOSED_QUOTE, self._next_line)

    def _infer_dtype(self, column: Column, index: int) -> pl.DataType:
        """Let the CSV parser convert a numeric column if its sample needs no clean-up."""
        pattern = re.compile(r"[-\d.]*" if column.type == "number" else r"-?\d*")
        if column.type in ("text", "id") or not all(map(pattern.fullmatch, self.get_sample_values(index))):
            return pl.String()
        return pl.Float64() if column.type == "number" else pl.Int64()

    def _parse_chunk(self, chunk: bytes, columns: ColumnMap) -> pl.DataFrame:
        while self._next_line < self.dialect.first_line and chunk:
            chunk = chunk.partition(b"\n")[2]
            self._next_line += 1
        chunk = self._remainder + delimited.normalize_separators(chunk, self.dialect.separator)
        newline_count = _count_character(chunk, "\n")
        frame, self._remainder = self._parse_with_polars(chunk, columns, newline_count), b""
        if frame is None:
            frame = self._parse_with_csv(chunk, columns)
        self._next_line += newline_count - self._remainder.count(b"\n")
        return frame

    def _parse_with_polars(self, chunk: bytes, columns: ColumnMap, newline_count: int) -> pl.DataFrame | None:
        """Return None for an irregular chunk: polars pads short rows, accepts stray quotes, names no line."""
        if not chunk.endswith(b"\n") or ((b"#" in chunk or b"%" in chunk) and _COMMENT_LINE.search(chunk)):
            return None
        delimiter = delimited.get_delimiter(self.dialect.separator)
        if has_quotes := self.dialect.separator != "::" and b'"' in chunk:
            terminators = rf"\x{ord(delimiter):02x}\n"
            single_line_cells = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"{terminators}]*)[{terminators}])*\z'
            if not pl.Series([chunk.decode()]).str.contains(single_line_cells).item():
                return None
        dtypes = {index: self._infer_dtype(column, index) for column, index in columns.items()}
        schema = {str(index): dtypes.get(index, pl.String()) for index in range(self.dialect.width)}
        quote = '"' if has_quotes else None
        try:
            frame = pl.read_csv(chunk, has_header=False, separator=delimiter, quote_char=quote, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != newline_count:
            return None
        if frame[:, -1].has_nulls():
            has_blank_row = frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            has_short_row = _count_character(chunk, delimiter) != frame.height * (frame.width - 1)
            if has_quotes or has_blank_row or has_short_row:
                return None
        selected = {column.name: pl.col(str(index)) for column, index in columns.items()}
        return frame.select(**selected).with_row_index(LINE, self._next_line)

    def _parse_with_csv(self, chunk: bytes, columns: ColumnMap) -> pl.DataFrame:
        width, records = self.dialect.width, []
        parser = RecordParser(
            chunk, self.dialect.separator, first_line=self._next_line, column_count=width, is_final=False
        )
        for record in parser:
            line, values, is_comment, has_unclosed_quote = record
            if has_unclosed_quote:
                raise self.file.create_error(UNCLOSED_QUOTE, line)
            if len(values) >= width and not (is_comment or any(values[width:])):
                records.append(record)
            elif not values[0].startswith(("#", "%")):
                ends_file = not chunk.endswith(b"\n")
                problem = delimited.describe_column_mismatch(width, len(values), ends_file=ends_file)
                raise self.file.create_error(problem, line)
        self._remainder = parser.remainder
        texts = {column.name: [record.cells[i] for record in records] for column, i in columns.items()}
        schema = {LINE: pl.UInt32} | dict.fromkeys(texts, pl.String)
        return pl.DataFrame({LINE: [record.line for record in records]} | texts, schema=schema)


def open_delimited(file: SourceFile, columns: Sequence[Column]) -> tuple[DelimitedTable, ColumnMap]:
    """Open delimited text whose columns are known, and match them. The map is the argument of `read`."""
    head, is_final = read_head(file)
    dialect = delimited.infer_dialect(file, head, collect_names(columns), is_final=is_final)
    table = DelimitedTable(file, dialect)
    return table, table.header.match(columns)


class JsonLinesTable(_TextTable):
    """One JSON object on each line. The columns are the keys of the objects in `head`, the first lines."""

    def __init__(self, file: SourceFile, head: bytes) -> None:
        lines = islice(_split_lines(head, 1).items(), delimited.SAMPLE_RECORD_COUNT)
        objects = [_parse_json_object(file, line, number) for number, line in lines]
        keys = list(dict.fromkeys(key for fields in objects for key in fields))
        sample = [[format_cell(fields.get(key)) for key in keys] for fields in objects]
        super().__init__(Header(file, keys, len(keys)), sample)

    def _parse_chunk(self, chunk: bytes, columns: ColumnMap) -> pl.DataFrame:
        keys = {column.name: self.header.names[index] for column, index in columns.items()}
        lines = _split_lines(chunk, self._next_line)
        self._next_line += _count_character(chunk, "\n")
        frame = self._parse_lines(chunk, lines, keys.values())
        selected = [frame[key].alias(name) for name, key in keys.items()]
        return pl.DataFrame([pl.Series(LINE, list(lines), pl.UInt32), *selected])

    def _parse_lines(self, chunk: bytes, lines: Mapping[int, bytes], keys: Collection[str]) -> pl.DataFrame:
        schema = dict.fromkeys(keys, pl.String)
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            frame = pl.read_ndjson(chunk, schema=schema) if lines else pl.DataFrame(schema=schema)
            if frame.height == len(lines):
                return frame
        # polars names no line in its errors, and rejects the NaN that Python writes.
        objects = [_parse_json_object(self.file, line, number) for number, line in lines.items()]
        return pl.DataFrame({key: [format_cell(fields.get(key)) for fields in objects] for key in schema})


def format_cell(value: object) -> str:
    """Return a JSON or DataFrame value as a text file would hold it."""
    return "" if value is None else strip_control_codes(str(value))


def _split_lines(chunk: bytes, first_line: int) -> dict[int, bytes]:
    return {number: line for number, line in enumerate(chunk.split(b"\n"), first_line) if line.strip()}


def _parse_json_object(file: SourceFile, line: bytes, line_number: int) -> dict[str, Any]:
    if not isinstance(value := parse_json(file, line, line_number), dict):
        raise file.create_error("each line of a JSON lines file must be an object.", line_number)
    return value


def _count_character(chunk: bytes, character: str) -> int:
    """NumPy is several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))
