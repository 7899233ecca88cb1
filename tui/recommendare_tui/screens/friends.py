"""The Friends page: a graph drawing, a list of related users and a details pane, for one user of a graph."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from recommendare.errors import (
    CancelledError,
    NoLibraryError,
    NotFoundError,
    NotReadyError,
    RecommendareError,
)
from recommendare.records import Id
from recommendare.results import Edit
from recommendare.results.friends import (
    DEFAULT_ALGORITHM,
    FACEBOOK,
    LIBRARY,
    ROMEO_AND_JULIET,
    TASTE,
    GraphLayout,
    GraphUser,
    RelatedUser,
)
from recommendare_tui.dialogs.friend_pickers import pick_friend_algorithm, pick_graph, pick_graph_user
from recommendare_tui.dialogs.pickers import pick_path
from recommendare_tui.dialogs.prompts import ConfirmPrompt, run_with_progress, show_errors
from recommendare_tui.keys import key
from recommendare_tui.screens.friends_view import FriendsView, LayoutRequest, Location, RelatedUserList
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.graph_drawing import GraphDrawing
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import TextPane, format_empty_state
lazy from recommendare import Recommendare

# The graphs whose nodes are the open library's users.
_LIBRARY_GRAPHS = (LIBRARY, TASTE)
_FRIENDSHIP_ACTIONS = ("toggle_friendship", "add_friend", "next_algorithm", "switch_list", "show_path")


class FriendsPage(Page):
    HELP = (
        "★ is the chosen person, ● a friend and ○ a suggestion: a friend of a friend. ◆ marks the "
        "mutual friends behind the highlighted suggestion. Enter or a click goes to a person. Tab reaches "
        "the drawing, where the arrow keys move between people. Of a large graph it shows the neighbourhood."
    )
    BINDING_GROUP_TITLE = "Friends"
    BINDINGS = [
        key(
            "befriend",
            "toggle_friendship",
            "(un)friend",
            "Make or end a friendship with the highlighted person",
            hint=True,
        ),
        key("next-algorithm", "next_algorithm", "next algorithm", "Change to the next algorithm", hint=True),
        key("graph", "choose_graph", "graph", "Choose the graph, or taste neighbours", hint=True),
        key("back", "back", "back", "Go back to the person before", hint=True),
        key("other-list", "switch_list", "friends", "List the friends, or the suggestions", hint=True),
        key("chain", "show_path", "chain", "Show the shortest chain to someone", hint=True),
        key("add", "add_friend", "add friend", "Find anyone, and make them a friend"),
        key("open-file", "load_graph", "open file", "Load an edge list or a graph file", hint=True),
        key("download", f"load_graph({FACEBOOK!r})", "download", "Download SNAP's Facebook graph, 0.2 MB"),
        key("widen", "widen", "widen", "Widen or narrow the side pane"),
        key("remove", "delete_graph", "delete", "Delete this graph"),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.drawing, self.user_list, self._details = GraphDrawing(), RelatedUserList(), TextPane()
        self.location = Location(ROMEO_AND_JULIET)
        self.view: FriendsView | None = None
        # The drawing can highlight a user who is not in the list.
        self.highlighted: RelatedUser | None = None
        self._back_stack: list[Location] = []
        self._graph_layout: GraphLayout | None = None
        self._layout_request: LayoutRequest | None = None

    def compose(self) -> ComposeResult:
        yield self.drawing
        yield Vertical(self.user_list, self._details)

    def on_mount(self) -> None:
        preferences = self.workspace.preferences
        graph, algorithm = preferences.get("graph", ROMEO_AND_JULIET), preferences.get("friend algorithm", "")
        if algorithm not in {info.name for info in self.workspace.core.friend_algorithms()}:
            algorithm = DEFAULT_ALGORITHM
        self.location = Location(graph, self._get_initial_user(graph), algorithm)

    def focus_default(self) -> None:
        self.screen.set_focus(self.user_list)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "delete_graph":
            return self.location.graph not in _LIBRARY_GRAPHS
        return action not in _FRIENDSHIP_ACTIONS or self.location.graph != TASTE

    # Loading and display

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        location, max_nodes, max_rows = self.location, self.drawing.max_nodes, self.drawing.max_rows
        # The cursor stays on its user unless something other than the algorithm has changed.
        previous = self.view and replace(self.view.location, algorithm=location.algorithm)
        is_same_list = previous == location
        current = self.user_list.current if is_same_list else None

        def load_view(core: Recommendare) -> tuple[FriendsView, LayoutRequest, GraphLayout]:
            view = FriendsView.load(core, location)
            user_ids = [row.person.id for row in view.rows]
            index = user_ids.index(current.person.id) if current and current.person.id in user_ids else 0
            request = view.create_layout_request(index, max_nodes, max_rows)
            return view, request, view.load_layout(core, request)

        try:
            view, self._layout_request, self._graph_layout = await self.workspace.fetch(load_view)
        except NotReadyError:
            self._train_algorithm(location)
        except RecommendareError as error:
            self._handle_error(error)
        else:
            self._show_view(view, from_top=not is_same_list)

    @task()
    async def _train_algorithm(self, location: Location) -> None:
        # The page shows the default algorithm during training, and keeps it if training is cancelled.
        self._update_location(algorithm=DEFAULT_ALGORITHM)
        graph, algorithm = location.graph, location.algorithm
        try:
            await run_with_progress(
                f"Training on {graph}",
                lambda core, progress: core.prepare_friend_algorithm(graph, algorithm, progress=progress),
            )
        except RecommendareError as error:
            self._handle_error(error)
        else:
            self._update_location(algorithm=algorithm)

    def _handle_error(self, error: RecommendareError) -> None:
        """Fall back to the built-in graph. A deleted graph or library needs no notification."""
        if isinstance(error, CancelledError):
            return
        if not isinstance(error, NoLibraryError | NotFoundError):
            self.workspace.report_error(error)
        if self.location.graph != ROMEO_AND_JULIET:
            user_id = self._get_initial_user(ROMEO_AND_JULIET)
            self._update_location(graph=ROMEO_AND_JULIET, user_id=user_id, mode="suggestions")

    def _show_view(self, view: FriendsView, *, from_top: bool) -> None:
        self.view, self.location = view, view.location
        graph, result, preferences = view.location.graph, view.result, self.workspace.preferences
        preferences.set("graph", graph)
        preferences.set("friend algorithm", view.location.algorithm)
        preferences.set(f"person in graph {graph}", str(result.person.id))
        self.drawing.border_title = Content(result.person.label)
        self.drawing.border_subtitle = Content(result.graph.label)
        keys = [] if graph == TASTE else [("add", "Add a friend"), ("person", "Go to someone else")]
        if graph == LIBRARY and not result.graph.friendships:
            keys += [("import", "Attach an edge list"), ("graph", "Taste neighbours")]
        self.user_list.show_view(view, empty_text=format_empty_state(result.note, *keys), from_top=from_top)
        self._highlight_row(self.user_list.current)

    def _highlight_row(self, row: RelatedUser | None) -> None:
        self.highlighted = row
        if (view := self.view) is None or self._graph_layout is None:
            return
        scene = view.create_scene(self._graph_layout, row)
        self.drawing.show_scene(scene, view.format_caption(scene), view.create_legend(scene))
        if row:
            title = " · ".join(filter(None, (row.person.label, view.result.format_score(row.score))))
            self._details.show(title, lambda width: view.format_details(row, width))
        else:
            self._details.clear()

    def _update_layout(self) -> None:
        """Load a new layout if the cursor is on another page of the list, or the drawing was resized."""
        if view := self.view:
            drawing = self.drawing
            request = view.create_layout_request(self.user_list.cursor, drawing.max_nodes, drawing.max_rows)
            if request != self._layout_request:
                self._layout_request = request
                self._load_layout(view, request)

    @task(Blocking.NONE, exclusive=True)
    async def _load_layout(self, view: FriendsView, request: LayoutRequest) -> None:
        layout = await self.workspace.fetch(lambda core: view.load_layout(core, request))
        if self.view is view:
            self._graph_layout = layout
            self._highlight_row(self.highlighted)

    def on_row_list_highlighted(self) -> None:
        if self.user_list.current is not self.highlighted:
            self._highlight_row(self.user_list.current)
        self._update_layout()

    def on_graph_drawing_highlighted(self, event: GraphDrawing.Highlighted) -> None:
        if self.view:
            self.user_list.highlight_user(event.user.id)
            self._highlight_row(self.view.get_row(event.user))

    def on_graph_drawing_resized(self) -> None:
        self._update_layout()

    def action_widen(self) -> None:
        self.toggle_class("-widened")

    # Navigation

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        self._navigate_to(self.location.graph, event.item.person.id)

    def on_graph_drawing_selected(self, event: GraphDrawing.Selected) -> None:
        self._navigate_to(self.location.graph, event.user.id)

    async def start_search(self) -> bool:
        await self.choose_user()
        return True

    async def choose_user(self) -> None:
        if user := await pick_graph_user("Go to whom?", self.location.graph):
            self._navigate_to(self.location.graph, user.id)

    async def choose_algorithm(self) -> None:
        if self.location.graph == TASTE:
            self.workspace.set_status("Taste neighbours are always found by the cosine of their ratings")
        elif algorithm := await pick_friend_algorithm(self.location.algorithm):
            self._update_location(algorithm=algorithm.name, mode="suggestions")

    def action_next_algorithm(self) -> None:
        algorithms = self.workspace.core.friend_algorithms()
        index = [algorithm.name for algorithm in algorithms].index(self.location.algorithm)
        algorithm = algorithms[(index + 1) % len(algorithms)]
        self.workspace.set_status(f"{algorithm.name}: {algorithm.summary}")
        self._update_location(algorithm=algorithm.name, mode="suggestions")

    @task()
    async def action_choose_graph(self) -> None:
        if graph := await pick_graph(self.location.graph):
            self._open_graph(graph.name)

    def action_switch_list(self) -> None:
        self._update_location(mode="friends" if self.location.mode == "suggestions" else "suggestions")

    @task()
    async def action_show_path(self) -> None:
        if user := await pick_graph_user("The shortest chain to whom?", self.location.graph):
            self._update_location(mode="path", path_target=user.id)

    def action_back(self) -> None:
        if self.location.mode == "path":
            self._update_location(mode="suggestions")
        elif self._back_stack:
            self.location = replace(self._back_stack.pop(), algorithm=self.location.algorithm)
            self.reload()
        else:
            self.workspace.set_status("There is nobody to go back to")

    def _open_graph(self, graph: str) -> None:
        has_same_users = graph in _LIBRARY_GRAPHS and self.location.graph in _LIBRARY_GRAPHS
        self._navigate_to(graph, self.location.user_id if has_same_users else self._get_initial_user(graph))

    def _navigate_to(self, graph: str, user_id: Id | None) -> None:
        if (graph, user_id) != (self.location.graph, self.location.user_id):
            self._back_stack.append(self.location)
        self._update_location(graph=graph, user_id=user_id, mode="suggestions")

    def _update_location(self, **changes: Any) -> None:
        self.location = replace(self.location, **changes)
        self.reload()

    def _get_initial_user(self, graph: str) -> Id | None:
        if graph in _LIBRARY_GRAPHS and self.workspace.user:
            return self.workspace.user.id
        return self.workspace.preferences.get(f"person in graph {graph}", "") or None

    # Editing

    @task()
    async def action_toggle_friendship(self) -> None:
        if self.highlighted:
            await self._save_friendship(self.highlighted.person, toggle=True)

    @task()
    async def action_add_friend(self) -> None:
        if user := await pick_graph_user("Make friends with whom?", self.location.graph):
            await self._save_friendship(user, toggle=False)

    @task()
    async def action_load_graph(self, source: str | Path | None = None) -> None:
        """Load a graph by name or path. Without `source`, ask for a path."""
        if (name_or_path := source or await pick_path("Load an edge list or a graph file")) is None:
            return
        async with show_errors():
            graph = await run_with_progress(
                f"Loading {Path(name_or_path).name}",
                lambda core, progress: core.load_graph(name_or_path, progress=progress),
            )
            self.workspace.set_status(f"{graph.label}: {graph.size}")
            if graph.notes:
                self.notify("\n".join(graph.notes), title="About this graph", timeout=10, markup=False)
            self._open_graph(graph.name)

    async def import_file(self) -> None:
        if (path := await pick_path("Attach an edge list to the library's people")) is None:
            return
        async with show_errors():
            report = await run_with_progress(
                f"Attaching {path.name}",
                lambda core, progress: core.attach_friendships(path, progress=progress),
            )
            self.notify("\n".join(report.messages), title="Friendships", timeout=12, markup=False)
            self._open_graph(LIBRARY)

    @task()
    async def action_delete_graph(self) -> None:
        graph = self.location.graph
        warning = f"{graph} will go, with every edit of it, for good."
        if graph == ROMEO_AND_JULIET:
            warning = "Every edit of the play will go for good."
        if await ConfirmPrompt("Delete this graph?", warning).ask():
            await self.workspace.save(lambda core: core.delete_graph(graph))

    async def _save_friendship(self, other: GraphUser, *, toggle: bool) -> None:
        """Add the friendship with `other`. With `toggle`, remove it if it exists."""
        if self.view is None:
            return
        graph, user_id = self.view.location.graph, self.view.result.person.id

        def apply_edit(core: Recommendare) -> Edit | None:
            edit = core.set_friendship(user_id, other.id, True, graph)
            return core.set_friendship(user_id, other.id, False, graph) if toggle and not edit else edit

        def undo_edit(core: Recommendare, edit: Edit | None) -> str:
            try:
                return f"Undid: {core.undo_in_graph(graph, edit).label}" if edit else "Nothing had changed"
            except NotFoundError:
                return "That change is gone already"

        edit = await self.workspace.save(apply_edit, undo=undo_edit)
        self.workspace.set_status(edit.label if edit else "They are friends already")
