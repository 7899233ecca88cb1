"""`open_table`, which detects a table's format, and the formats that are held in memory as one frame."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
lazy from scipy import sparse

from recommendare import limits
from recommendare.errors import InputError
from recommendare.files import expand_path
from recommendare.io.cells import LINE
from recommendare.io.columns import Column, Header
from recommendare.io.delimited import SAMPLE_RECORD_COUNT, infer_dialect
from recommendare.io.matrix_market import is_matrix_market, read_matrix_market
from recommendare.io.source_files import SourceFile, parse_json, read_head, read_text, translate_read_errors
from recommendare.io.table import Batches, ColumnMap, DelimitedTable, JsonLinesTable, Table, format_cell
from recommendare.memory import require_memory
from recommendare.progress import Progress
from recommendare.text import normalize_text

IN_MEMORY_LABEL = "The table"
_BATCH_ROW_COUNT = 1_000_000
_MAX_JSON_BYTES = 10**9
_JSON_START = re.compile(rb"""\s*(?:\[\s*[\[\]{]|\{\s*["'}])""")


def open_table(source: Any, known_names: Collection[str], label: str = IN_MEMORY_LABEL) -> Table:
    """Open a path or `SourceFile`, whose format is detected from its content, or in-memory data.

    In-memory data is a pandas or polars frame, a mapping of columns, a sequence of arrays or of rows, a 2-D
    array or a sparse matrix; messages call it `label`. `known_names` identify a header row in text.
    """
    if isinstance(source, str | PathLike):
        source = SourceFile.from_path(expand_path(source))
    if not isinstance(source, SourceFile):
        return FrameTable(SourceFile.from_bytes(label, b""), *_convert_to_frame(source))
    if is_parquet(source):
        return FrameTable(source, _read_parquet(source))
    head, is_final = read_head(source)
    if is_matrix_market(head):
        return FrameTable(source, _read_rating_matrix(source))
    if is_json_lines(head):
        return JsonLinesTable(source, head)
    if _JSON_START.match(head):
        return FrameTable(source, _read_json_array(source))
    if is_pajek(head):
        raise source.create_error("it is a Pajek graph. Load it with `recommendare friends load`.")
    return DelimitedTable(source, infer_dialect(source, head, known_names, is_final=is_final))


def is_parquet(file: SourceFile) -> bool:
    return file.starts_with(b"PAR1")


def is_json_lines(head: bytes) -> bool:
    return bool(re.match(rb"""\s*\{[ \t]*["'][^\n]*\}[ \t]*(?:\n|$)""", head))


def is_pajek(head: bytes) -> bool:
    return bool(re.search(rb"^[ \t]*\*vertices\b", head, re.IGNORECASE | re.MULTILINE))


class FrameTable(Table):
    """A polars frame. Without `has_names`, its column names are placeholders."""

    def __init__(self, file: SourceFile, frame: pl.DataFrame, has_names: bool = True) -> None:
        header = Header(replace(file, row_noun="row"), frame.columns if has_names else [], frame.width)
        first_rows = frame.head(SAMPLE_RECORD_COUNT).rows()
        super().__init__(header, [list(map(format_cell, row)) for row in first_rows])
        self._frame = frame

    def _iter_batches(self, columns: ColumnMap, progress: Progress, stage: str) -> Batches:
        for start in range(0, max(self._frame.height, 1), _BATCH_ROW_COUNT):
            progress(stage, start, self._frame.height)
            rows = self._frame.slice(start, _BATCH_ROW_COUNT)
            values = {column.name: self._cast(rows.to_series(i), column) for column, i in columns.items()}
            yield pl.DataFrame(values).with_row_index(LINE, start + 1)

    def _cast(self, values: pl.Series, column: Column) -> pl.Series:
        """Return numbers if both `values` and `column` are numeric, and otherwise strings."""
        try:
            if values.dtype.is_float():
                values = values.fill_nan(None)
            if column.type == "time" and values.dtype.is_temporal():
                return values.cast(pl.Datetime("ms")).dt.epoch("s")
            if column.type == "number" and (values.dtype.is_numeric() or values.dtype == pl.Boolean):
                return values.cast(pl.Float64)
            if column.type != "text" and values.dtype.is_numeric():
                integers = values.cast(pl.Int64, strict=False)
                if (integers == values).sum() == values.count():
                    return integers
            if values.dtype == pl.List:
                return values.cast(pl.List(pl.String)).list.join("|")
            return values.cast(pl.String)
        except pl.exceptions.PolarsError:
            problem = f"the {column.name} column contains neither numbers nor text."
            raise self.file.create_error(problem) from None


def _read_parquet(file: SourceFile) -> pl.DataFrame:
    limits.check_limit(limits.MAX_FILE_BYTES, file.size, f"bytes in {file.label}")
    try:
        with translate_read_errors(file.label), file.open() as stream:
            scan = pl.scan_parquet(stream)
            row_count = scan.select(pl.len()).collect().item()
            limits.check_limit(limits.MAX_RATINGS, row_count, f"rows in {file.label}")
            return scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise file.wrap_error("this Parquet file is damaged or cut off", error) from None


def _read_json_array(file: SourceFile) -> pl.DataFrame:
    require_memory(10 * file.size, f"Reading {file.label}", "Save it as JSON lines or CSV.")
    objects = parse_json(file, read_text(file, _MAX_JSON_BYTES, "JSON"))
    if not (isinstance(objects, list) and objects and all(isinstance(fields, dict) for fields in objects)):
        raise file.create_error("a JSON table must be an array of objects, or have one object on each line.")
    keys = dict.fromkeys(key for fields in objects[:SAMPLE_RECORD_COUNT] for key in fields)
    return pl.DataFrame(
        {normalize_text(key): [format_cell(fields.get(key)) for fields in objects] for key in keys}
    )


def _read_rating_matrix(file: SourceFile) -> pl.DataFrame:
    matrix = read_matrix_market(file)
    if matrix.values is None or matrix.is_symmetric:
        cause = "is symmetric" if matrix.is_symmetric else "is a pattern, with no values"
        raise file.create_error(f"its matrix {cause}. If it is a graph, use `recommendare friends load`.")
    return pl.DataFrame({"user": matrix.rows, "item": matrix.columns, "rating": matrix.values})


def _convert_to_frame(data: Any) -> tuple[pl.DataFrame, bool]:
    """Return the frame, and whether `data` had column names."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect(), True
    if sparse.issparse(data):
        entries = data.tocoo()
        data = {"user": entries.row, "item": entries.col, "rating": entries.data}
    # pandas is not a dependency, so its objects are recognised by their attributes.
    if hasattr(data, "reset_index") and any(data.index.names):
        data = data.reset_index(drop=set(data.index.names) <= set(getattr(data, "columns", ())))
    try:
        columns = _split_columns(data)
        if len({len(values) for _, values in columns}) <= 1:
            frame = pl.DataFrame([_convert_to_series(values).alias(str(name)) for name, values in columns])
            return frame, any(isinstance(name, str) for name, _ in columns)
    except (TypeError, ValueError, KeyError, OverflowError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"Cannot load this {type(data).__name__}: {cause}. Pass a path, a DataFrame, a dictionary of "
            "columns, or the arrays (users, items, ratings).",
            "source",
        ) from None
    lengths = ", ".join(f"{len(values):,}" for _, values in columns[:10])
    raise InputError(f"The columns must have equal lengths; got {lengths}.", "source")


def _split_columns(data: Any) -> list[tuple[object, Any]]:
    """Return the name, or else the index, and the values of each column."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return list(enumerate(data.T))
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        return list(data.items())
    if not isinstance(data, list | tuple) or not data:
        raise TypeError("it is not a table")
    first = data[0]
    if isinstance(first, Mapping):
        return [(name, [row.get(name) for row in data]) for name in first]
    if isinstance(first, str):
        raise TypeError("its rows are text")
    # Tuples are rows. So are the lists in a list, unless there are at most four, and they are longer.
    is_row_major = isinstance(first, tuple) or (
        isinstance(data, list) and isinstance(first, list) and (len(data) > 4 or len(first) <= 4)
    )
    return list(enumerate(zip(*data, strict=True) if is_row_major else data))


def _convert_to_series(values: Any) -> pl.Series:
    """`pl.from_pandas` would need pyarrow for strings."""
    if hasattr(values, "isna"):
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = values.to_numpy() if is_plain else values.astype(object).where(~values.isna(), None).tolist()
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("datetime64[ms]")
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    return pl.Series(values, strict=False)
