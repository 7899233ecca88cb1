"""`read_graph`, which detects a graph's format, and the readers of GraphML, GML, Pajek and Matrix Market."""

import re
from pathlib import Path
from typing import Any

import numpy as np
lazy import networkx as nx

from recommendare import limits
from recommendare.io.delimited import Record, RecordParser, normalize_separators
from recommendare.io.edge_lists import EdgeList, drop_negative_edges, read_edge_list
from recommendare.io.matrix_market import is_matrix_market, read_matrix_market
from recommendare.io.source_files import SourceFile, is_zip, iter_text_chunks, read_head, read_text
from recommendare.io.table_formats import is_json_lines, is_pajek, is_parquet
from recommendare.memory import require_memory
from recommendare.progress import Progress, ignore_progress
from recommendare.text import normalize_text

# GraphML, GML and Pajek are parsed in memory, at many times the size of the file.
_MAX_DOCUMENT_BYTES = 500 * 10**6
_MEMORY_FACTOR = 30
_GML_START = re.compile(r"^[ \t]*graph\s*\[", re.MULTILINE)
# networkx ends each row of an edge list with a dictionary, whose spaces would split it into columns.
_EDGE_ATTRIBUTES = re.compile(rb"[ \t,;]\{(?:'[^\n]{0,2000})?\}$", re.MULTILINE)

_PAJEK_EDGE_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
_PAJEK_OBJECTS = ("*network", "*partition", "*vector", "*permutation", "*cluster", "*hierarchy")
_PAJEK_RELATION = re.compile(r"\d+:")
_PAJEK_WEIGHT = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


def read_graph(path: Path, progress: Progress = ignore_progress) -> EdgeList:
    """Read an edge list, GraphML, GML, Pajek or Matrix Market. The format is detected from the content.

    Raises:
        FormatError: If the file is not a valid graph.
        LimitError: If it exceeds a limit or the available memory.
    """
    file = SourceFile.from_path(path)
    if is_zip(path):
        raise file.create_error("it is a zip or a workbook. Unpack it, or save it as CSV.")
    if is_parquet(file):
        return read_edge_list(file, progress)
    head, _ = read_head(file)
    if is_matrix_market(head):
        return _read_adjacency_matrix(file)
    if is_pajek(head):
        return _PajekParser(file).parse(_read_document(file, "Pajek", progress))
    if b"<graphml" in head or head.lstrip().startswith(b"<?xml"):
        return _read_with_networkx(file, "GraphML", progress)
    if _GML_START.search(head.decode()):
        return _read_with_networkx(file, "GML", progress)
    if is_json_lines(head) and b'"nodes"' not in head:
        return read_edge_list(file, progress)
    if head.lstrip().startswith((b"{", b"[{", b"<!", b"<html")):
        raise file.create_error("it is not an edge list, GraphML, GML, Pajek or Matrix Market.")
    if _EDGE_ATTRIBUTES.search(head):
        chunks = (_EDGE_ATTRIBUTES.sub(b"", chunk) for chunk in iter_text_chunks(file, progress))
        file = SourceFile.from_bytes(file.label, b"".join(chunks))
    return read_edge_list(file, progress)


def _read_adjacency_matrix(file: SourceFile) -> EdgeList:
    matrix = read_matrix_market(file)
    row_count, column_count = matrix.shape
    if row_count != column_count or not row_count:
        raise file.create_error(
            f"its matrix has {row_count:,} rows and {column_count:,} columns, but a graph's is square. "
            "If it contains ratings, use `recommendare load`."
        )
    pairs = np.column_stack((matrix.rows, matrix.columns)) - 1
    notes: list[str] = []
    if matrix.values is not None:
        is_edge = matrix.values != 0
        pairs = drop_negative_edges(pairs[is_edge], matrix.values[is_edge] < 0, notes)
    return EdgeList(np.arange(1, row_count + 1), pairs, tuple(notes))


def _read_document(file: SourceFile, format_name: str, progress: Progress) -> bytes:
    text = read_text(file, _MAX_DOCUMENT_BYTES, format_name, progress)
    require_memory(_MEMORY_FACTOR * len(text), f"Reading this {format_name}", "Save it as an edge list.")
    return text


def _read_with_networkx(file: SourceFile, format_name: str, progress: Progress) -> EdgeList:
    text = _read_document(file, format_name, progress).decode().lstrip()
    # Parsed as a multigraph, because networkx would otherwise reject or merge the duplicates that we count.
    try:
        if format_name == "GraphML":
            graph = nx.parse_graphml(text, force_multigraph=True)
        else:
            text = re.sub(r"(?m)^[ \t]*multigraph\s+\d", "", text)
            graph = nx.parse_gml(_GML_START.sub(r"\g<0> multigraph 1 ", text, count=1), label=None)
    except Exception as error:  # These parsers raise many types of exception for invalid input.
        raise file.wrap_error(f"it is not valid {format_name}", error) from None
    if not len(graph):
        raise file.create_error("it holds no people.")
    indices = {node: index for index, node in enumerate(graph)}
    pairs = np.array([(indices[source], indices[target]) for source, target in graph.edges()], np.int32)
    names, notes = _get_node_names(graph)
    return EdgeList.from_names(names, pairs.reshape(-1, 2), notes)


def _get_node_names(graph: Any) -> tuple[list[str], list[str]]:
    """Return the labels if every node has a unique one, and otherwise the ids; and any note."""
    notes = []
    for attribute in ("label", "name", "Label", "Name"):
        labels = [normalize_text(str(label)) for _, label in graph.nodes(data=attribute, default="")]
        if all(labels) and len(set(labels)) == len(labels):
            return labels, []
        if any(labels):
            notes = [f"People go by their ids, since not everyone has a unique {attribute}."]
    return [str(node) for node in graph], notes


# networkx's Pajek parser ignores adjacency lists, and needs a line for every vertex.
class _PajekParser:
    """Parses the first network of a Pajek file. Vertices are named by label if all labels are unique."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self._section = ""
        self._line = self._vertex_count = self._matrix_cell_count = 0
        # In a two-mode network, this many vertices are the rows of the matrix, and the rest its columns.
        self._first_mode_count = 0
        self._labels: dict[int, str] = {}
        self._edges: list[tuple[int, int, float]] = []

    def parse(self, text: bytes) -> EdgeList:
        for record in RecordParser(normalize_separators(text.rstrip(b"\x1a\n"), " "), " "):
            self._line = record.line
            try:
                if not self._parse_record(record):
                    break
            except ValueError, IndexError, ZeroDivisionError:
                problem = f"this is not a valid line of Pajek's {self._section[:20]!r}."
                raise self._file.create_error(problem, record.line) from None
        if self._vertex_count < 1:
            raise self._file.create_error("it holds no people.")
        names = [self._labels.get(index) or str(index + 1) for index in range(self._vertex_count)]
        notes = []
        if len(set(names)) < len(names):
            names = [str(index + 1) for index in range(self._vertex_count)]
            notes.append("People go by their numbers, since not everyone has a unique label.")
        edges = np.array(self._edges).reshape(-1, 3)
        pairs = drop_negative_edges(edges[:, :2].astype(np.int32), edges[:, 2] < 0, notes)
        return EdgeList.from_names(names, pairs, notes)

    def _parse_record(self, record: Record) -> bool:
        """Return False at the end of the network."""
        # An edge can start with the number of its relation, as in "2:".
        cells = record.cells[1:] if _PAJEK_RELATION.fullmatch(record.cells[0]) else record.cells
        first, *rest = cells or [""]
        keyword = first.lower()
        if first.startswith("%"):
            return True
        if record.has_unclosed_quote:
            raise ValueError
        # A project file also has partitions, vectors and further networks.
        if keyword in _PAJEK_OBJECTS:
            self._section = keyword
            return not self._vertex_count
        if self._section in _PAJEK_OBJECTS and self._section != "*network":
            return True
        if keyword == "*vertices":
            self._section, self._vertex_count = keyword, int(rest[0])
            self._first_mode_count = int(rest[1]) if rest[1:] else 0
            limits.check_limit(limits.MAX_USERS, self._vertex_count, f"vertices in {self._file.label}")
        elif keyword in _PAJEK_EDGE_SECTIONS:
            self._section, self._matrix_cell_count = keyword, 0
        elif first.startswith("*") and self._vertex_count:
            raise self._file.create_error(f"Pajek has no section {first[:20]!r}.", self._line)
        elif self._section == "*vertices":
            self._labels[self._parse_vertex(first)] = rest[0] if rest else ""
        elif self._section in ("*edges", "*arcs"):
            weight = float(rest[1]) if rest[1:] and _PAJEK_WEIGHT.fullmatch(rest[1]) else 1
            self._add_edge(first, rest[0], weight)
        elif self._section in ("*edgeslist", "*arcslist"):
            for target in rest:
                self._add_edge(first, target, 1)
        elif self._section == "*matrix":
            self._add_matrix_cells(record.cells)
        return True

    def _add_matrix_cells(self, cells: list[str]) -> None:
        for index, weight in enumerate(map(float, cells), self._matrix_cell_count):
            if weight:
                row, column = divmod(index, self._vertex_count - self._first_mode_count)
                self._add_edge(row + 1, self._first_mode_count + column + 1, weight)
        self._matrix_cell_count += len(cells)

    def _add_edge(self, source: str | int, target: str | int, weight: float) -> None:
        self._edges.append((self._parse_vertex(source), self._parse_vertex(target), weight))

    def _parse_vertex(self, cell: str | int) -> int:
        if not 1 <= (number := abs(int(cell))) <= self._vertex_count:
            problem = f"vertex {number} is not among the {self._vertex_count:,} declared."
            raise self._file.create_error(problem, self._line)
        return number - 1
