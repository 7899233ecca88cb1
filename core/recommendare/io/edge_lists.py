"""`EdgeList`, which every graph reader returns, and the reader for tables with one edge in each row."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from unicodedata import normalize

import numpy as np
lazy import polars as pl

from recommendare import limits
from recommendare.data import is_integer_id
from recommendare.io.columns import Column, Header, split_names
from recommendare.io.source_files import SourceFile
from recommendare.memory import require_memory
from recommendare.progress import Progress
from recommendare.text import clean_field, find_collisions, format_count
lazy from recommendare.io.cells import factorize
lazy from recommendare.io.table import DelimitedTable
lazy from recommendare.io.table_formats import open_table

_BYTES_PER_ROW = 100
_NODE_NOUNS = ("user", "person", "node", "name", "id", "character", "actor", "member", "vertex")
# Space-separated names of the two endpoint columns, in order of preference.
_ENDPOINT_NAMES = [
    *split_names("source target|from to|src dst|sourceid targetid|fromid toid|fromnodeid tonodeid"),
    *split_names("truster trustee|trustor trustee|follower followee|follower followed"),
    *(f"{noun}{suffix} friend{suffix}" for noun in _NODE_NOUNS for suffix in ("", "id")),
    *(
        f"{noun}{labels[0]}{suffix} {noun}{labels[1]}{suffix}"
        for noun, labels, suffix in product((*_NODE_NOUNS, "friend"), ("12", "ab"), ("", "id"))
    ),
]
# Two names on separate lines, such as "Student A" and "Student B". The group is their common prefix.
_ENUMERATED_NAMES = re.compile(r"([^\W\d]{3}\D*)(?:[Aa]\n\1[Bb]|1\n(?:\1)2)")
_ENDPOINTS = (Column("first person"), Column("second person"))
_WEIGHT = Column("weight", aliases=("trust", "trustvalue", "sign", "value", "rating"), nullable=True)


@dataclass(frozen=True)
class EdgeList:
    """The edges of a graph as a file gives them, self-loops and duplicates included.

    Attributes:
        ids: The sorted node ids: an array if all are integers.
        pairs: Indices into `ids`, with shape (edge_count, 2).
        notes: What the reader assumed or dropped.
    """

    ids: np.ndarray | list[str]
    pairs: np.ndarray
    notes: tuple[str, ...] = ()

    @classmethod
    def from_names(cls, names: Sequence[str], pairs: np.ndarray, notes: Iterable[str] = ()) -> EdgeList:
        """`names` can be unsorted and can repeat. `pairs` are indices into them."""
        names = [clean_field(name) or ascii(name) for name in names]
        if all(map(is_integer_id, names)):
            integer_ids, indices = np.unique(np.array(names, np.int64), return_inverse=True)
            return cls(integer_ids, indices[pairs], tuple(notes))
        index_by_name = {name: index for index, name in enumerate(sorted(set(names)))}
        indices = np.array([index_by_name[name] for name in names])
        return cls(list(index_by_name), indices[pairs], (*notes, *_describe_similar_names(index_by_name)))


def drop_negative_edges(pairs: np.ndarray, is_negative: np.ndarray, notes: list[str]) -> np.ndarray:
    """Return `pairs` without the edges of negative weight, and append their count to `notes`."""
    if not (count := int(is_negative.sum())):
        return pairs
    notes.append(f"Left out {format_count(count, 'row')} with a negative weight, which means distrust.")
    return pairs[~is_negative]


def _describe_similar_names(names: Iterable[str]) -> list[str]:
    """`Bob` and `bob` can be a typing error or two ids, so they are reported but not merged."""
    if not (collisions := list(find_collisions(names, lambda name: normalize("NFKC", name).casefold()))):
        return []
    first, second = (name[:40] for name in collisions[0])
    note = f"{first!r} and {second!r} differ only in the form of their letters, but count as two people."
    return [f"{note} So do {len(collisions) - 1:,} more." if len(collisions) > 1 else note]


def read_edge_list(file: SourceFile, progress: Progress) -> EdgeList:
    """Read a table whose endpoints are in columns with known names, or else in the first two."""
    table = open_table(file, [name for pair in _ENDPOINT_NAMES for name in pair.split()])
    named_indices = _find_endpoint_columns(table.header)
    if not named_indices and isinstance(table, DelimitedTable):
        table = _correct_header(table)
    columns = _match_columns(table.header, named_indices)
    rows = table.read(columns, progress)
    if rows.is_empty():
        raise file.create_error("it holds no friendships.")
    limits.check_limit(2 * limits.MAX_FRIENDSHIPS, rows.height, "rows of friendships")
    require_memory(_BYTES_PER_ROW * rows.height, "Loading this graph")

    notes = [f"Line {line} was skipped as a title." for line in table.title_lines[:3]]
    if table.header.names and not named_indices:
        used = " and ".join(table.header.format_column(columns[column]) for column in _ENDPOINTS)
        notes.append(f"The people were read from the columns {used}.")
    elif table.header.width > 2 and not named_indices:
        notes.append("The people were read from the first two columns.")

    codes, names = factorize(pl.concat([rows[column.name] for column in _ENDPOINTS]))
    pairs = codes.astype(np.int32).reshape(2, -1).T
    # Spreadsheets and pandas write 7 as 7.0.
    if (integers := names.str.replace(r"^(-?\d+)[.,]00?$", "$1")).str.contains(r"^-?\d+$").all():
        names = integers
    if _WEIGHT in columns:
        is_negative = rows[_WEIGHT.name].str.contains(r"^[-−][\d.,]*[1-9][\d.,]*$").fill_null(False)
        pairs = drop_negative_edges(pairs, is_negative.to_numpy(), notes)
    return EdgeList.from_names(names.to_list(), pairs, notes)


def _find_endpoint_columns(header: Header) -> tuple[int, int] | None:
    for first_name, second_name in map(str.split, _ENDPOINT_NAMES):
        if (first := header.find([first_name])) and (second := header.find([second_name])):
            return first[0], second[0]
    return None


def _match_columns(header: Header, named_indices: tuple[int, int] | None) -> dict[Column, int]:
    # pandas writes its index as the first column, with no name.
    start = 1 if header.names and header.width > 2 and not header.names[0] else 0
    columns = dict(zip(_ENDPOINTS, named_indices or (start, start + 1), strict=True))
    if header.names:
        weight_index = min((indices[0] for indices in header.iter_matches(_WEIGHT.names)), default=None)
    else:
        weight_index = 2 if header.width > 2 else None
    if header.width < 2 or weight_index in columns.values():
        problem = f"two columns must name people, such as source and target. {header.describe()}"
        raise header.file.create_error(problem, header.line)
    return columns if weight_index is None else columns | {_WEIGHT: weight_index}


def _correct_header(table: DelimitedTable) -> DelimitedTable:
    """Dialect inference relies on numeric columns to find a header, and an edge list may have none."""
    dialect = table.dialect
    endpoints = [row[:2] for row in dialect.sample]
    # A header that names a node from the rows below it is the first edge.
    if {name for pair in endpoints for name in pair}.intersection(dialect.names[:2]):
        dialect = replace(dialect, names=[], first_line=dialect.first_line - 1)
    if (
        not dialect.names
        and len(endpoints) > 1
        and len(endpoints[0]) == 2
        and (match := _ENUMERATED_NAMES.fullmatch("\n".join(endpoints[0])))
        and not any(name.startswith(match[1]) for pair in endpoints[1:] for name in pair)
    ):
        dialect = replace(dialect, names=dialect.sample[0], first_line=dialect.first_line + 1)
    return DelimitedTable(table.file, dialect)
