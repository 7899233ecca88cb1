"""The Friends page's view model: its navigation state, the queries for it, and the text that describes it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rich.cells import cell_len
from textual.content import Content

from recommendare.errors import NotFoundError
from recommendare.records import Id
from recommendare.results.friends import (
    DEFAULT_ALGORITHM,
    TASTE,
    FriendSuggestions,
    GraphLayout,
    GraphUser,
    RelatedUser,
)
from recommendare.text import format_count
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.graph_drawing import (
    FOCUS_MARKER,
    FRIEND_MARKER,
    MUTUAL_MARKER,
    OTHER_MARKER,
    SUGGESTED_MARKER,
    Legend,
    Scene,
)
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
lazy from recommendare import Recommendare

_MAX_SUGGESTIONS = 100
_MAX_PAGE_SIZE = 12


@dataclass(frozen=True)
class Location:
    """What the page shows. If `user_id` is None or unknown, it shows the user with the most friends.

    In the mode "path", the list is the shortest path to `path_target`.
    """

    graph: str
    user_id: Id | None = None
    algorithm: str = DEFAULT_ALGORITHM
    mode: Literal["suggestions", "friends", "taste", "path"] = "suggestions"
    path_target: Id | None = None


class LayoutRequest(NamedTuple):
    """The users that the drawing must include, and its capacity."""

    user_ids: tuple[Id, ...]
    max_nodes: int
    max_rows: int


@dataclass(frozen=True)
class FriendsView:
    """The data loaded for a `Location`. `rows` are the list's rows in the location's mode."""

    location: Location
    result: FriendSuggestions
    rows: tuple[RelatedUser, ...]

    @classmethod
    def load(cls, core: Recommendare, location: Location) -> FriendsView:
        """Query `core`. The view's location has the user and the mode that were actually loaded."""
        result = _load_suggestions(core, location)
        user_id, graph = result.person.id, location.graph
        location = replace(location, user_id=user_id)
        if graph == TASTE:
            return cls(replace(location, mode="taste"), result, result.suggestions)
        if location.mode == "friends":
            return cls(location, result, tuple(map(RelatedUser, core.list_friends_in_graph(user_id, graph))))
        if location.mode == "path" and location.path_target is not None:
            try:
                path = core.friend_chain(user_id, location.path_target, graph)
            except NotFoundError as error:
                return cls(location, replace(result, note=str(error)), ())
            return cls(location, result, tuple(map(RelatedUser, path)))
        return cls(replace(location, mode="suggestions"), result, result.suggestions)

    @property
    def list_title(self) -> str:
        match self.location.mode:
            case "path":
                return f"Chain of {format_count(len(self.rows) - 1, 'step')}" if self.rows else "No chain"
            case "friends":
                return format_count(len(self.rows), "friend")
            case "taste":
                return "Nearest taste neighbours"
        return f"Suggested · {self.result.algorithm}"

    def get_row(self, user: GraphUser) -> RelatedUser:
        """Return the row or the suggestion for `user`, or else a row without a score."""
        rows = (*self.rows, *self.result.suggestions)
        return next((row for row in rows if row.person.id == user.id), RelatedUser(user))

    def create_layout_request(self, row_index: int, max_nodes: int, max_rows: int) -> LayoutRequest:
        """Request the list's page that contains `row_index`. Friends are drawn with the top suggestions."""
        page_size = min(max_rows, _MAX_PAGE_SIZE)
        start = row_index - row_index % page_size
        page = self.rows[start : start + page_size]
        if self.location.mode == "friends":
            page += self.result.suggestions[:page_size]
        return LayoutRequest(tuple(row.person.id for row in page), max_nodes, max_rows)

    def load_layout(self, core: Recommendare, request: LayoutRequest) -> GraphLayout:
        user_id, graph = self.result.person.id, self.location.graph
        user_ids, max_nodes, max_rows = request
        if self.location.mode == "path" and self.rows:
            return core.sketch_chain(user_id, self.rows[-1].person.id, graph, max_nodes=max_nodes)
        return core.sketch(user_id, graph, user_ids, max_nodes=max_nodes, max_rows=max_rows)

    def create_scene(self, layout: GraphLayout, highlighted: RelatedUser | None) -> Scene:
        focus_id, highlighted_id = self.result.person.id, highlighted.person.id if highlighted else None
        if self.location.mode == "path":
            return Scene(layout, focus_id, highlighted_id, path=tuple(row.person.id for row in self.rows))
        suggestions = () if self.location.mode == "taste" else self.result.suggestions
        suggested_ids = frozenset(row.person.id for row in suggestions)
        mutual_ids = frozenset(highlighted.mutual_friends if highlighted else ())
        return Scene(layout, focus_id, highlighted_id, suggested_ids, mutual_ids)

    def format_caption(self, scene: Scene) -> str:
        """Describe how much of the graph `scene` shows."""
        result = self.result
        if self.location.mode == "taste":
            return "Linked by like ratings, not by friendship"
        if scene.layout.shape == "whole":
            return result.graph.size
        if scene.layout.shape == "chain":
            return f"A shortest chain among {format_count(result.graph.people, 'person', 'people')}"
        friend_count = len(scene.neighbourhood - {scene.focus})
        suggested_count = len(scene.layout.users) - friend_count - 1
        all_friends = format_count(result.person.friend_count, "friend")
        return f"{friend_count} of {all_friends}, {suggested_count} of {result.candidates:,} suggested"

    def create_legend(self, scene: Scene) -> Legend:
        if self.location.mode == "taste":
            return [(FRIEND_MARKER, "taste neighbour"), (OTHER_MARKER, "nearest to them")]
        if self.location.mode == "path":
            return [(FOCUS_MARKER, "start"), (MUTUAL_MARKER, "on the chain")]
        drawn_count = len(scene.mutual_friends & scene.layout.positions.keys())
        total = len(scene.mutual_friends)
        mutual = f"mutual {drawn_count} of {total:,}" if drawn_count < total else "mutual"
        return [(FRIEND_MARKER, "friend"), (SUGGESTED_MARKER, "suggested"), (MUTUAL_MARKER, mutual)]

    def format_details(self, row: RelatedUser, width: int) -> list[Content]:
        """Return the lines about `row`: its taste match, its score's arithmetic and its friend count."""
        lines = []
        if row.arithmetic and self.result.note:
            lines.append(format_muted(self.result.note))
        if row.taste:
            if row.taste.films_in_common:
                lines.append(format_muted(f"Taste match {row.taste.match:.0%}"))
            lines.append(format_muted(f"{format_count(row.taste.films_in_common, 'film')} in common"))
        if row.arithmetic:
            lines += map(Content, _wrap_between_terms(row.arithmetic, width))
        elif self.location.mode == "path":
            lines.append(Content(" → ".join(step.person.label for step in self.rows)))
        if self.location.mode != "taste":
            lines.append(format_muted(f"Has {format_count(row.person.friend_count, 'friend')}"))
        return lines


class RelatedUserList(RowList[RelatedUser]):
    """Lists a `FriendsView`'s rows, with the columns of its mode."""

    HELP = (
        "Best first; equal scores go by name. Mutual counts the friends in common, and the pane below works "
        "out the score: under influence, 1/4 Escalus is a mutual friend who has four friends. Among a "
        "library's people, Taste is the cosine of the two people's ratings, and Films how many both rated."
    )

    def __init__(self) -> None:
        super().__init__((), self._format_cells, lambda row: row.person.id, classes="pane")
        self._view: FriendsView | None = None
        self._row_numbers: dict[Id, int] = {}

    def show_view(self, view: FriendsView, *, empty_text: Cell, from_top: bool) -> None:
        self._view = view
        # A path is numbered by steps, so its start is 0.
        first_number = 0 if view.location.mode == "path" else 1
        self._row_numbers = {row.person.id: number for number, row in enumerate(view.rows, first_number)}
        number_column = Column(width=len(str(len(view.rows))), align_right=True)
        self.columns = (number_column, Column("Person", 6, flex=1), *_create_value_columns(view))
        self.border_title = Content(view.list_title)
        self.show(view.rows, empty_text=empty_text, from_top=from_top)

    def highlight_user(self, user_id: Id) -> None:
        """Move the cursor to `user_id`, if it is listed."""
        if user_id in self._row_numbers:
            self.show(self.items, cursor_key=user_id)

    def _format_cells(self, row: RelatedUser) -> list[Cell]:
        cells: dict[str, Cell] = {
            "": format_muted(str(self._row_numbers[row.person.id])),
            "Person": row.person.short_label,
            "Friends": f"{row.person.friend_count:,}",
            "Mutual": f"{len(row.mutual_friends):,}",
            "Score": self._view.result.format_score(row.score) if self._view else "",
            "Taste": f"{row.taste.match:.0%}" if row.taste and row.taste.films_in_common else "–",
            "Films": f"{row.taste.films_in_common:,}" if row.taste else "",
        }
        return [cells[column.title] for column in self.columns]


def _create_value_columns(view: FriendsView) -> Sequence[Column]:
    mutual, score = Column("Mutual", 6, align_right=True), Column("Score", 6, align_right=True)
    taste, movies = Column("Taste", 5, align_right=True), Column("Films", 5, align_right=True)
    match view.location.mode:
        case "taste":
            return taste, movies
        case "suggestions" if any(row.taste for row in view.rows):
            return replace(mutual, min_row_width=38), score, taste, replace(movies, min_row_width=46)
        case "suggestions":
            return mutual, score
    return (Column("Friends", 7, align_right=True),)


def _load_suggestions(core: Recommendare, location: Location) -> FriendSuggestions:
    def suggest_for(user_id: Id) -> FriendSuggestions:
        if location.graph == TASTE:
            return core.taste_neighbours(user_id, _MAX_SUGGESTIONS)
        return core.suggest_friends(user_id, location.graph, _MAX_SUGGESTIONS, location.algorithm)

    if location.user_id is not None:
        with suppress(NotFoundError):
            return suggest_for(location.user_id)
    return suggest_for(core.search_graph("", location.graph, 1)[0].id)


def _wrap_between_terms(arithmetic: str, width: int) -> list[str]:
    terms, equals, total = arithmetic.partition(" = ")
    lines = [""]
    for term in [*re.split(r"(?= \+ )", terms), equals + total]:
        if lines[-1] and cell_len(lines[-1] + term) > width:
            lines.append("")
        lines[-1] = (lines[-1] + term).lstrip()
    return lines
