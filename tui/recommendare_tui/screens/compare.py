"""The Compare page: several algorithms' lists for one user, and for how many users they differ."""

from collections.abc import Hashable
from typing import NamedTuple

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from recommendare.errors import NotFoundError, NotReadyError, RecommendareError
from recommendare.records import Id
from recommendare.results import LibraryInfo
from recommendare.results.comparisons import Comparison
from recommendare.results.experiment_definitions import DEFAULT_COMPARED_ALGORITHMS
from recommendare.results.friends import CLASSIC_ALGORITHMS, LIBRARY, Agreement
from recommendare_tui.dialogs.algorithm_choice import select_algorithms
from recommendare_tui.dialogs.friend_pickers import pick_graph_user
from recommendare_tui.dialogs.prompts import NumberPrompt
from recommendare_tui.dialogs.users import pick_user
from recommendare_tui.keys import key
from recommendare_tui.screens.experiment_page import ExperimentPage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.comparison import (
    ComparisonLists,
    format_agreement,
    format_entry_scores,
    format_overlaps,
)
from recommendare_tui.widgets.text import TextPane, format_bar, format_empty_state
lazy from recommendare import Recommendare

_MAX_LIST_LENGTH = 200
# With at most this many users, the agreement is computed along with the lists.
_MAX_USERS_FOR_EAGER_AGREEMENT = 100


class _Query(NamedTuple):
    """The parameters that determine an `Agreement`. `graph` is None for movies."""

    graph: str | None
    algorithms: tuple[str, ...]
    list_length: int
    library: LibraryInfo | None


class ComparePage(ExperimentPage):
    HELP = (
        "Where do algorithms differ? Their lists for one person stand side by side: ● marks an entry that is "
        "in all of them, and ○ one that is in some. On the left below are the highlighted entry's rank and "
        "score under each, with the arithmetic for friends. Overlap has, for each pair of lists, how many "
        "entries are in both, how many at the same rank, and Jaccard: those in both over those in either. "
        "In the count of everyone, two lists are the same only if their order is."
    )
    BINDING_GROUP_TITLE = "Compare"
    BINDINGS = [
        key("enter", "run", "everyone", "Count the people whose lists differ", hint=True),
        key("next-differing", "next_user(1)", "next", "Jump to the next person who differs", hint=True),
        key("previous-differing", "next_user(-1)", "previous", "Jump to the previous person who differs"),
        key("count", "set_list_length", "count", "Set how long the lists are"),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._lists = ComparisonLists()
        self._entry_pane, self._overlap_pane = TextPane(id="entry"), TextPane(id="overlap")
        self._movie_algorithms: tuple[str, ...] = DEFAULT_COMPARED_ALGORITHMS
        self._friend_algorithms: tuple[str, ...] = CLASSIC_ALGORITHMS
        self._list_length = 20 if self.app.size.height >= 40 else 10
        self._selected_users: dict[Hashable, Id] = {}
        self._agreements: dict[_Query, Agreement] = {}
        self._fraction_done = 0.0

    @property
    def _query(self) -> _Query:
        algorithms = self._friend_algorithms if self.graph else self._movie_algorithms
        return _Query(self.graph, algorithms, self._list_length, self.workspace.library)

    @property
    def _agreement(self) -> Agreement | None:
        return self._agreements.get(self._query)

    @property
    def _selection_key(self) -> Hashable:
        """The key in `_selected_users`. It changes when another page selects a user of the library."""
        if self.graph not in (None, LIBRARY):
            return self.graph
        library, user = self.workspace.library, self.workspace.user
        return self.graph, library and library.name, user and user.id

    def compose(self) -> ComposeResult:
        yield self._lists
        yield Horizontal(self._entry_pane, self._overlap_pane)

    def on_mount(self) -> None:
        self.workspace.changed.subscribe(self, lambda _: self._agreements.clear(), immediate=True)

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        query = self._query
        library = query.library if query.graph in (None, LIBRARY) else None
        default_user = self.workspace.user if library else None
        user_id = self._selected_users.get(self._selection_key, default_user.id if default_user else None)
        try:
            comparison, agreement = await self.workspace.fetch(lambda core: _compare(core, query, user_id))
        except RecommendareError as error:
            self._handle_error(error)
            return
        if agreement:
            self._agreements[query] = agreement
        subject = f"{'Friends' if query.graph else 'Films'} for {comparison.label}"
        message = "No algorithm has anything to suggest."
        empty_text = format_empty_state(message, ("person", "Choose someone else"))
        self._show_lists(f"{subject} · {library.label if library else query.graph}", comparison, empty_text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "run" and self._agreement:
            return False
        if action == "next_user":
            return bool(self._agreement and self._agreement.different)
        return super().check_action(action, parameters)

    async def choose_algorithm(self) -> None:
        friends = self.graph is not None
        if algorithms := await select_algorithms(self, self._query.algorithms, 2, friends=friends):
            if friends:
                self._friend_algorithms = algorithms
            else:
                self._movie_algorithms = algorithms
            self.reload()

    async def choose_user(self) -> None:
        title = "Whose lists?"
        user = await pick_graph_user(title, self.graph) if self.graph else await pick_user(self, title)
        if user:
            self._select_user(user.id)

    async def start_search(self) -> bool:
        await self.choose_user()
        return True

    @task()
    async def action_set_list_length(self) -> None:
        title, question = "How long are the lists?", f"From 1 to {_MAX_LIST_LENGTH}"
        prompt = NumberPrompt(title, question, self._list_length, 1, _MAX_LIST_LENGTH, is_integer=True)
        if length := await prompt.ask():
            self._list_length = int(length)
            self.reload()

    @work
    async def action_run(self) -> None:
        """Count the users whose lists differ."""
        graph, algorithms, list_length, _ = query = self._query

        def compute_agreement(core: Recommendare) -> Agreement:
            return core.compare_everyone(algorithms, list_length, graph=graph, progress=self._report_progress)

        with self.track_job():
            self._update_overlap_pane()
            agreement = await self.workspace.fetch(compute_agreement, self.executor)
            self._agreements[query] = agreement
            self.workspace.set_status(f"{len(agreement.same):,} same, {len(agreement.different):,} different")

    def action_next_user(self, step: int) -> None:
        """Select the next or previous user whose lists differ."""
        if self._agreement and (user_ids := self._agreement.different):
            comparison = self._lists.comparison
            current = self._selected_users.get(self._selection_key, comparison and comparison.person)
            index = user_ids.index(current) + step if current in user_ids else min(step, 0)
            self._select_user(user_ids[index % len(user_ids)])

    def on_row_list_highlighted(self) -> None:
        if entry := self._lists.current_entry:
            self._entry_pane.show(entry.label, lambda width: format_entry_scores(entry, width))
        else:
            self._entry_pane.clear()

    def show_job_result(self) -> None:
        self._fraction_done = 0.0
        self._update_overlap_pane()

    def _handle_error(self, error: RecommendareError) -> None:
        if isinstance(error, NotFoundError) and self._selection_key in self._selected_users:
            # The selected user was deleted, so fall back to the default.
            del self._selected_users[self._selection_key]
            self.reload()
            return
        keys = ("algorithm", "Choose the algorithms"), ("graph", "Choose films or friends")
        self._show_lists("Lists", None, format_empty_state(str(error), *keys))
        if isinstance(error, NotReadyError) and self.graph and not self.is_job_running:
            self._train_algorithms(self.graph, self._friend_algorithms)

    @work
    async def _train_algorithms(self, graph: str, algorithms: tuple[str, ...]) -> None:
        def train(core: Recommendare) -> None:
            for algorithm in algorithms:
                core.prepare_friend_algorithm(graph, algorithm, progress=self._report_progress)

        with self.track_job():
            await self.workspace.fetch(train, self.executor)
            self.reload()

    def _report_progress(self, stage: str, done: float, total: float) -> None:
        """Called on the job's thread."""
        self.raise_if_stopped()
        if (fraction := round(done / total, 2) if total else 0.0) != self._fraction_done:
            self._fraction_done = fraction
            self.call_later(self._update_overlap_pane)

    def _select_user(self, user_id: Id) -> None:
        self._selected_users[self._selection_key] = user_id
        self.reload()

    def _show_lists(self, title: str, comparison: Comparison | None, empty_text: Content) -> None:
        self._lists.border_title = Content(title)
        self._lists.show_comparison(comparison, empty_text)
        self._update_overlap_pane()

    def _update_overlap_pane(self) -> None:
        comparison, agreement, fraction = self._lists.comparison, self._agreement, self._fraction_done

        def format_lines(width: int) -> list[Content]:
            lines = []
            if self.is_job_running:
                lines.append(Content(f"Working {fraction:4.0%} ") + format_bar(fraction, max(width - 14, 1)))
            elif comparison:
                lines += format_agreement(agreement, comparison.person)
            if comparison:
                lines += format_overlaps(comparison.overlaps, width)
                lines += [Content.styled(note, "$text-warning") for note in comparison.notes]
            return lines

        self._overlap_pane.show("Overlap", format_lines)
        self.refresh_bindings()


def _compare(core: Recommendare, query: _Query, user_id: Id | None) -> tuple[Comparison, Agreement | None]:
    """Return the lists of `user_id`, by default the first user, and the agreement if it is cheap."""
    graph, algorithms, list_length, _ = query
    if user_id is None:
        user_id = core.search_graph("", graph, 1)[0].id if graph else core.search_users("", 1)[0].person.id
    comparison = core.compare(user_id, algorithms, list_length, graph=graph)
    user_count = core.get_graph_info(graph).people if graph else core.info().people
    if user_count > _MAX_USERS_FOR_EAGER_AGREEMENT or "learned" in algorithms:
        return comparison, None
    return comparison, core.compare_everyone(algorithms, list_length, graph=graph)
