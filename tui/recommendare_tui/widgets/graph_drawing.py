"""The node-link drawing of a graph: label placement, edges in Braille dots, and the widget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, product
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from recommendare.records import Id
from recommendare.results.friends import GraphLayout, GraphUser
from recommendare_tui.widgets.text import MUTED_STYLE, format_muted


class Marker(NamedTuple):
    """The symbol in front of a node's name."""

    symbol: str
    style: str


class Pen(NamedTuple):
    """An edge style. Where edges cross in a cell, only the highest `layer` is visible."""

    layer: int
    style: str
    is_thick: bool = False


FOCUS_MARKER = Marker("★", "bold reverse $text-primary")
FRIEND_MARKER = Marker("●", "$text-primary")
MUTUAL_MARKER = Marker("◆", "bold $text-warning")
SUGGESTED_MARKER = Marker("○", "$text-success")
OTHER_MARKER = Marker("▫", MUTED_STYLE)
_MARKER_WIDTH = 2

_FAINT_PEN = Pen(0, "$foreground 40%")
_PLAIN_PEN = Pen(0, "$foreground 60%")
_FRIEND_PEN = Pen(1, "$text-primary")
_PATH_PEN = Pen(2, "$text-warning", is_thick=True)
# In a fan layout, more edges than these are illegible.
_MAX_EDGES_PER_ROW = 1.3
_MAX_THICK_PATHS = 4

_CELLS_PER_NODE = 45
_MAX_NODES_PER_COLUMN = 18
# The caption and a blank line above the graph; a blank line and the legend below it.
_MARGIN_HEIGHT = 2
# Offsets to try for a label, nearest first. One row counts as three columns.
_LABEL_OFFSETS = sorted(product(range(-24, 25), range(-8, 9)), key=lambda xy: xy[0] ** 2 + 9 * xy[1] ** 2)
# Indexed by a dot's row, then its column, within the cell.
_BRAILLE_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_BRAILLE_BLANK = 0x2800

type Point = tuple[float, float]
type Legend = Sequence[tuple[Marker, str]]


class NodeLabel(NamedTuple):
    """A node's text and the cells that it occupies. `width` includes the marker."""

    user: GraphUser
    text: str
    column: int
    row: int
    width: int

    def get_point(self, offset: float) -> Point:
        """Return the point at mid-height, `offset` cells right of the label's left edge."""
        return self.column + offset, self.row + 0.4


def position_labels(layout: GraphLayout, width: int, height: int) -> dict[Id, NodeLabel]:
    """Put each label in the free cells nearest to its node. A label that fits nowhere is omitted."""
    max_length = max(3, min(24, width // 4 - 2 if layout.shape == "fan" else width * 2 // 5))
    texts = {user.id: _truncate(user.short_label, max_length) for user in layout.users}
    column_widths: dict[float, int] = {}
    for user_id, (x, _) in layout.positions.items():
        column_widths[x] = max(column_widths.get(x, 0), cell_len(texts[user_id]) + _MARKER_WIDTH)
    labels: dict[Id, NodeLabel] = {}
    occupied: set[tuple[int, int]] = set()
    for user in layout.users:
        x, y = layout.positions[user.id]
        label_width = cell_len(texts[user.id]) + _MARKER_WIDTH
        if layout.shape == "whole":
            ideal_column, ideal_row = round(x * (width - label_width)), round(y * (height - 1))
        else:
            ideal_column, ideal_row = round(x * (width - column_widths[x])), int(y * height)
        for column, row in ((ideal_column + dx, ideal_row + dy) for dx, dy in _LABEL_OFFSETS):
            cells = {(cell, row) for cell in range(column - 1, column + label_width + 1)}
            if 0 <= column <= width - label_width and 0 <= row < height and not cells & occupied:
                labels[user.id] = NodeLabel(user, texts[user.id], column, row, label_width)
                occupied |= cells
                break
    return labels


def _truncate(text: str, max_length: int) -> str:
    return text if cell_len(text) <= max_length else set_cell_size(text, max_length - 1).rstrip() + "…"


class BrailleCanvas:
    """Lines with a resolution of 2x4 dots per cell. Points are given in cells.

    textual-hires-canvas has no curved or layered lines, and parses labels as markup.
    """

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], tuple[Pen, int]] = {}

    def draw_line(self, start: Point, end: Point, pen: Pen, *, is_curved: bool = False) -> None:
        """Draw a straight line, or a smoothstep curve that is horizontal at both ends."""
        for x, y in _rasterize(start, end, is_curved):
            self._set_dot(x, y, pen)
            if pen.is_thick:
                self._set_dot(x + 1, y, pen)
                self._set_dot(x, y + 1, pen)

    def get_cell(self, column: int, row: int) -> tuple[str, str]:
        """Return a cell's character and style."""
        if (column, row) not in self._cells:
            return " ", ""
        pen, bits = self._cells[column, row]
        return chr(_BRAILLE_BLANK + bits), pen.style

    def _set_dot(self, x: int, y: int, pen: Pen) -> None:
        cell, bit = (x // 2, y // 4), _BRAILLE_BITS[y % 4][x % 2]
        top_pen, bits = self._cells.get(cell, (pen, 0))
        if pen.layer >= top_pen.layer:
            self._cells[cell] = pen, bits | bit if pen.layer == top_pen.layer else bit


def _rasterize(start: Point, end: Point, is_curved: bool) -> Iterator[tuple[int, int]]:
    (x0, y0), (x1, y1) = ((int(x * 2), int(y * 4)) for x, y in (start, end))
    step_count = max(abs(x1 - x0), abs(y1 - y0), 1) * (3 if is_curved else 1)
    previous = None
    for t in (step / step_count for step in range(step_count + 1)):
        eased = t * t * (3 - 2 * t) if is_curved else t
        dot = round(x0 + (x1 - x0) * t), round(y0 + (y1 - y0) * eased)
        if dot != previous:
            yield dot
            previous = dot


@dataclass(frozen=True)
class Scene:
    """A layout, with each node's role relative to the user in `focus`.

    The edges from `focus` through `mutual_friends` to `highlighted`, or along `path`, are emphasised.
    """

    layout: GraphLayout
    focus: Id
    highlighted: Id | None = None
    suggested: frozenset[Id] = frozenset()
    mutual_friends: frozenset[Id] = frozenset()
    path: tuple[Id, ...] = ()

    @cached_property
    def neighbourhood(self) -> set[Id]:
        """The ends of the edges at `focus`, itself included."""
        return {node for edge in self.layout.edges if self.focus in edge for node in edge}

    def render_lines(self, labels: dict[Id, NodeLabel], width: int, height: int) -> Iterator[Content]:
        canvas = self._draw_edges(labels, height)
        labels_by_cell = {(label.column, label.row): label for label in labels.values()}
        for row in range(height):
            cells, column = [], 0
            while column < width:
                if label := labels_by_cell.get((column, row)):
                    marker = self._get_marker(label.user.id)
                    cells.append((f"{marker.symbol} {label.text}", marker.style))
                else:
                    cells.append(canvas.get_cell(column, row))
                column += label.width if label else 1
            spans = groupby(cells, lambda cell: cell[1])
            yield Content.assemble(*(("".join(text for text, _ in span), style) for style, span in spans))

    def _get_marker(self, node: Id) -> Marker:
        if node == self.focus:
            return FOCUS_MARKER
        if node in self.mutual_friends or node in self.path:
            marker = MUTUAL_MARKER
        elif node in self.neighbourhood:
            marker = FRIEND_MARKER
        else:
            marker = SUGGESTED_MARKER if node in self.suggested else OTHER_MARKER
        return Marker(marker.symbol, f"bold reverse {marker.style}") if node == self.highlighted else marker

    def _draw_edges(self, labels: dict[Id, NodeLabel], height: int) -> BrailleCanvas:
        is_fan = self.layout.shape == "fan"
        paths = [self.path, *((self.focus, friend, self.highlighted) for friend in self.mutual_friends)]
        path_edges = {frozenset(edge) for path in paths for edge in pairwise(path)}
        path_pen = _PATH_PEN
        if is_fan and len(self.mutual_friends & labels.keys()) > _MAX_THICK_PATHS:
            path_pen = path_pen._replace(is_thick=False)

        # In a dense fan, a suggestion that is not highlighted keeps only its most horizontal edge.
        is_dense = is_fan and len(self.layout.edges) - len(self.neighbourhood) > _MAX_EDGES_PER_ROW * height
        edges = [edge for edge in self.layout.edges if all(node in labels for node in edge)]
        steepest_first = sorted(edges, key=lambda edge: -abs(labels[edge[0]].row - labels[edge[1]].row))
        flattest_edges = {edge[1]: edge for edge in steepest_first}

        canvas = BrailleCanvas()
        for edge in edges:
            if frozenset(edge) in path_edges:
                pen = path_pen
            elif self.focus in edge:
                pen = _FRIEND_PEN
            elif is_dense and self.highlighted not in edge and edge != flattest_edges[edge[1]]:
                continue
            else:
                pen = _FAINT_PEN if is_fan else _PLAIN_PEN
            source, target = labels[edge[0]], labels[edge[1]]
            if is_fan:
                start, end = source.get_point(source.width + 0.5), target.get_point(-1)
            else:
                start, end = source.get_point(source.width / 2), target.get_point(target.width / 2)
            canvas.draw_line(start, end, pen, is_curved=is_fan)
        return canvas


class GraphDrawing(Widget, can_focus=True):
    """Draws a `Scene` between a caption and a legend."""

    HELP = (
        "The arrow keys move between the people drawn, and {enter} goes to one. Heavy lines lead through the "
        "mutual friends to the highlighted person; ▫ is neither a friend nor suggested. The top line counts "
        "what is left out, and moving down the list brings others in."
    )
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("left", "move(-1, 0)", show=False, priority=True),
        Binding("right", "move(1, 0)", show=False, priority=True),
        Binding("up", "move(0, -1)", show=False, priority=True),
        Binding("down", "move(0, 1)", show=False, priority=True),
        Binding("enter", "select", show=False, priority=True),
    ]

    @dataclass
    class Highlighted(Message):
        """An arrow key moved to a node."""

        user: GraphUser

    @dataclass
    class Selected(Message):
        """Enter or a click selected a node."""

        user: GraphUser

    class Resized(Message):
        """`max_nodes` and `max_rows` may have changed."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.labels: dict[Id, NodeLabel] = {}
        self._scene: Scene | None = None
        self._caption = ""
        self._legend: Legend = ()

    @property
    def max_nodes(self) -> int:
        """The size of the largest graph that can be drawn whole."""
        return self.size.width * self.size.height // _CELLS_PER_NODE

    @property
    def max_rows(self) -> int:
        """The number of nodes that fit in one column of a fan layout."""
        return max(1, min(_MAX_NODES_PER_COLUMN, (self._graph_height + 1) // 2))

    @property
    def _graph_height(self) -> int:
        return max(self.size.height - 2 * _MARGIN_HEIGHT, 1)

    @property
    def _current_label(self) -> NodeLabel | None:
        if (scene := self._scene) is None:
            return None
        return self.labels.get(scene.focus if scene.highlighted is None else scene.highlighted)

    def show_scene(self, scene: Scene, caption: str, legend: Legend) -> None:
        self._scene, self._caption, self._legend = scene, caption, legend
        self.labels = position_labels(scene.layout, self.size.width, self._graph_height)
        self.refresh()

    def render(self) -> Content:
        if self._scene is None:
            return Content()
        graph = self._scene.render_lines(self.labels, self.size.width, self._graph_height)
        legend = Content("  ").join(
            Content.assemble((marker.symbol, marker.style.replace("reverse", "")), " ", format_muted(text))
            for marker, text in self._legend
        )
        return Content("\n").join([format_muted(self._caption), Content(), *graph, Content(), legend])

    def on_resize(self) -> None:
        if self._scene:
            self.show_scene(self._scene, self._caption, self._legend)
        self.post_message(self.Resized())

    def on_click(self, event: events.Click) -> None:
        # The second click of a double click would select a node of the next drawing.
        if event.chain == 1 and (offset := event.get_content_offset(self)):
            for label in self.labels.values():
                if label.row == offset.y - _MARGIN_HEIGHT and 0 <= offset.x - label.column < label.width:
                    self.post_message(self.Selected(label.user))

    def action_select(self) -> None:
        if label := self._current_label:
            self.post_message(self.Selected(label.user))

    def action_move(self, dx: int, dy: int) -> None:
        """Highlight the nearest node in the direction (dx, dy). Lateral distance counts double."""
        if (current := self._current_label) is None:
            return
        distances = {}
        for label in self.labels.values():
            x, y = label.column - current.column, 2 * (label.row - current.row)
            if (forward := x * dx + y * dy) > 0:
                distances[label.user] = forward + 2 * abs(x * dy + y * dx)
        if distances:
            self.post_message(self.Highlighted(min(distances, key=distances.__getitem__)))
