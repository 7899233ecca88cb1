"""Matrix Market files, which hold ratings or the adjacency matrix of a graph."""

import re
from io import BytesIO
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.io import mminfo, mmread

from recommendare import limits
from recommendare.io.source_files import SourceFile, iter_text_chunks
from recommendare.memory import require_memory

# Network Repository's files have only one percent sign.
_BANNER = re.compile(rb"\s*%%?MatrixMarket([^\n]*)", re.IGNORECASE)
# Some of its graphs give the size only in a comment, which leaves a plain edge list.
_NO_SIZE_LINE = re.compile(rb"[^\n]*coordinate[^\n]*\n(?:[ \t]*(?:%[^\n]*)?\n)*\d+[ \t]+\d+[ \t]*\n")
_COMMA_OUTSIDE_COMMENT = re.compile(rb"^[^%\n,]*,", re.MULTILINE)


class Matrix(NamedTuple):
    """A sparse matrix in coordinate form, with indices from 1 as in the file.

    `values` is None for a pattern matrix. A symmetric matrix has only its lower triangle.
    """

    shape: tuple[int, int]
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None
    is_symmetric: bool


def is_matrix_market(head: bytes) -> bool:
    return bool(_BANNER.match(head)) and not _NO_SIZE_LINE.match(head)


def read_matrix_market(file: SourceFile) -> Matrix:
    require_memory(4 * file.size, f"Reading {file.label}")
    buffer = _read_normalized_text(file)
    byte_count = buffer.tell()
    try:
        buffer.seek(0)
        row_count, column_count, entry_count, _, field, symmetry = mminfo(buffer)
        limits.check_limit(limits.MAX_USERS, max(row_count, column_count), f"rows or columns in {file.label}")
        # scipy allocates what the size line declares before it reads an entry.
        if entry_count > byte_count:
            raise file.create_error(f"it declares {entry_count:,} entries, more than it can contain.")
        if field == "complex":
            raise file.create_error("it contains complex numbers.")
        buffer.seek(0)
        matrix = sparse.coo_array(mmread(buffer, spmatrix=False))
    except (ValueError, OverflowError, RuntimeError) as error:
        raise file.wrap_error("it is not valid Matrix Market", error) from None
    if is_symmetric := symmetry != "general":
        matrix = sparse.tril(matrix, format="coo")
    values = None if field == "pattern" else matrix.data
    rows, columns = (np.add(indices, 1, out=indices) for indices in matrix.coords)
    return Matrix((row_count, column_count), rows, columns, values, is_symmetric)


def _read_normalized_text(file: SourceFile) -> BytesIO:
    """Return the only full copy of the text. scipy truncates 4.5 under the type `integer`, and 4,5 always."""
    buffer = BytesIO()
    for chunk in iter_text_chunks(file):
        if not buffer.tell() and (banner := _BANNER.match(chunk)):
            qualifiers = banner[1].lower().replace(b"integer", b"real")
            chunk = b"%%MatrixMarket" + qualifiers + chunk[banner.end() :]
        if b"," in chunk and (comma := _COMMA_OUTSIDE_COMMENT.search(chunk)):
            line = buffer.getvalue().count(b"\n") + chunk.count(b"\n", 0, comma.start()) + 1
            raise file.create_error("Matrix Market has no commas. Write decimals with a point.", line)
        buffer.write(chunk)
    buffer.write(b"\n")
    return buffer
