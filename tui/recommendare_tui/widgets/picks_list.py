"""The list of recommendations, with each movie's rank change since the previous list."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from textual.content import Content

from recommendare.errors import NotFoundError
from recommendare.records import Id
from recommendare.results import Recommendation
from recommendare.text import format_count
from recommendare_tui.preferences import MAX_PICK_COUNT
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.movie_list import EXCLUDING_MARKS, ListedMovie, MovieList
from recommendare_tui.widgets.text import format_empty_state, format_muted, format_rating, format_stars
from recommendare_tui.workspace import FALLBACK_ALGORITHM, call_with_fallback, get_workspace
lazy from recommendare import Recommendare

_COLUMNS_AFTER_RANK = (
    Column(width=3),
    Column(width=10, flex=3, is_movie_title=True),
    Column(width=4, min_row_width=50),
    Column(width=5, min_row_width=60),
    Column(width=4, align_right=True),
    Column(flex=2, min_row_width=84),
)


class PicksResult(NamedTuple):
    """Recommendations, and what is needed to update the displayed rows that they lack.

    `excluded_ids` must leave the list even if highlighted: they are rated, seen, dismissed or deleted.
    """

    picks: list[Recommendation]
    excluded_ids: set[Id]
    watchlist_ids: set[Id]


def build_picks_result(
    core: Recommendare, user_id: Id | None, picks: list[Recommendation], displayed: Iterable[Recommendation]
) -> PicksResult:
    """Look up the user's ratings and marks, and whether the `displayed` movies still exist."""
    ratings, marks = ({}, {}) if user_id is None else (core.ratings(user_id), core.marks(user_id))
    excluded_ids = {*ratings, *(movie_id for movie_id, mark in marks.items() if mark in EXCLUDING_MARKS)}
    for movie_id in {pick.movie_id for pick in displayed} - {pick.movie_id for pick in picks}:
        try:
            core.movie(movie_id)
        except NotFoundError:
            excluded_ids.add(movie_id)
    watchlist_ids = {movie_id for movie_id, mark in marks.items() if mark == "watchlist"}
    return PicksResult(picks, excluded_ids, watchlist_ids)


def compute_rank_changes(old_ids: list[Id], new_ids: list[Id]) -> dict[Id, int | None]:
    """Return the ranks that each movie gained, or None if it is new. Replacing a removed one is no gain."""
    kept_ids = set(new_ids)
    old_ranks = {movie_id: rank for rank, movie_id in enumerate(filter(kept_ids.__contains__, old_ids))}
    return {
        movie_id: old_ranks[movie_id] - rank if movie_id in old_ranks else None
        for rank, movie_id in enumerate(new_ids)
    }


def format_no_user_state() -> Content:
    """Return the empty state of a page that needs a selected user."""
    return format_empty_state(
        "Whose picks?",
        ("register", "Register yourself, and rate a few films"),
        ("person", "Look through someone else's eyes"),
    )


class PicksList(MovieList[Recommendation]):
    """The selected user's recommendations or ranked watchlist, or the picks passed to `show_picks`.

    A refresh keeps the highlighted movie in its row, and reorders the others only once typing stops. A run
    of keys therefore acts on the rows that were displayed when it began, whenever the refreshes arrive.
    """

    applies_edits_locally = True

    def __init__(self) -> None:
        super().__init__((), self._format_cells, lambda pick: pick.movie_id, classes="pane")
        self.is_watchlist = False
        self._ranked_picks: list[Recommendation] = []
        """In rank order, as of the last reordering."""
        self._rows: list[Recommendation] = []
        """In display order, including the movies that local edits hide."""
        self._ranks: dict[Id, int] = {}
        self._rank_changes: dict[Id, int | None] = {}
        self._query: object = None
        self._variant: object = None
        self._is_comparable = True
        """Whether rank changes against `_ranked_picks` are meaningful."""
        self._was_focused = False
        self._max_rating = 5.0

    def on_focus(self) -> None:
        self._was_focused = True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.items) or get_workspace(self).user is not None

    def get_movie(self, item: Recommendation) -> ListedMovie:
        return ListedMovie(item.movie_id, item.title, mark="watchlist" if item.on_watchlist else None)

    def show_edit(self, movie_id: Id) -> None:
        # The movie leaves at once, so that a quick second key rates the next one and not this one again.
        self._show_rows()

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        """Load the selected user's recommendations with the current options."""
        workspace = get_workspace(self)
        library, profile, options = workspace.library, workspace.profile, workspace.options
        if library is None or profile is None:
            self.border_title, self.border_subtitle = "Picks", ""
            self.clear_picks(format_no_user_state())
            return
        user, displayed, is_watchlist = profile.person, self.items, self.is_watchlist
        count, filters, arguments = options.count, options.get_filters(library), options.arguments

        def load_picks(core: Recommendare) -> tuple[PicksResult, bool]:
            limit = MAX_PICK_COUNT if is_watchlist else count
            recommend = partial(
                core.recommend, user.id, limit, filters=filters, watchlist=is_watchlist, reasons=False
            )
            picks, is_fallback = call_with_fallback(recommend, arguments)
            return build_picks_result(core, user.id, picks, displayed), is_fallback

        result, is_fallback = await self.fetch_rows(load_picks)
        algorithm, neighbours = arguments["algorithm"], arguments["neighbours"]
        if is_fallback:
            algorithm = f"{FALLBACK_ALGORITHM}, until {algorithm} is ready"
        elif neighbours:
            algorithm += f" · {format_count(neighbours, 'neighbour')}"
        title = f"{'Watchlist of' if is_watchlist else 'For'} {user.label}"
        self.border_title = Content(f"{title} · {format_count(profile.rating_count, 'rating')}")
        self.border_subtitle = Content(" · ".join(filter(None, [algorithm, str(filters)])))
        query = (library.name, user.id, arguments, filters, is_watchlist)
        await self.show_picks(result, query, variant=(count, is_fallback))

    def clear_picks(self, empty_text: Cell) -> None:
        self._ranked_picks, self._rows, self._query = [], [], None
        self.show([], empty_text=empty_text)

    async def show_picks(self, result: PicksResult, query: object, variant: object = None) -> None:
        """Display `result`. Call it from an exclusive task, so that a newer result cancels the wait.

        A new `query` moves the cursor to the top. So does a new `variant`, unless a refresh brings it.
        """
        workspace = get_workspace(self)
        if workspace.library:
            self._max_rating = workspace.library.scale.top
        is_new_variant = variant != self._variant
        is_new_list = query != self._query or (is_new_variant and not workspace.is_refreshing)
        self._query, self._variant = query, variant
        if is_new_list:
            self._ranked_picks = self._rows = result.picks
            self._rank_changes, self._is_comparable = {}, True
            self._show_rows(from_top=True)
            return
        if is_new_variant:
            self._is_comparable = False
        self._update_rows(result)
        # A list beside the one in use has no highlight that a key could refer to.
        is_pinned = workspace.is_refreshing and self._was_focused
        if is_pinned and self.items:
            await workspace.idle_timer.wait_until_idle()
        self._reorder_rows(result.picks, is_pinned=is_pinned)

    def _update_rows(self, result: PicksResult) -> None:
        """Update predictions and marks, and drop excluded movies, without changing the order."""
        updated = {pick.movie_id: pick for pick in result.picks}
        self._rows = [
            updated.get(row.movie_id) or replace(row, on_watchlist=row.movie_id in result.watchlist_ids)
            for row in self._rows
            if row.movie_id not in result.excluded_ids
            and (row.movie_id in result.watchlist_ids or not self.is_watchlist)
        ]
        self._show_rows()

    def _reorder_rows(self, picks: list[Recommendation], *, is_pinned: bool) -> None:
        """Display `picks`. The highlighted movie keeps its row if `is_pinned`, or if `picks` lacks it."""
        if not self._is_comparable:
            self._rank_changes, self._is_comparable = {}, True
        elif picks != self._ranked_picks:
            old_ids = [pick.movie_id for pick in self._ranked_picks]
            self._rank_changes = compute_rank_changes(old_ids, [pick.movie_id for pick in picks])
        self._ranked_picks = self._rows = picks
        if (current := self.current) and self._was_focused:
            others = [pick for pick in picks if pick.movie_id != current.movie_id]
            if is_pinned or len(others) == len(picks):
                visible_indices = [index for index, pick in enumerate(others) if not self._is_hidden(pick)]
                index = visible_indices[self.cursor] if self.cursor < len(visible_indices) else len(others)
                self._rows = [*others[:index], current, *others[index:]]
        self._show_rows()

    def _is_hidden(self, pick: Recommendation) -> bool:
        if (edit := self.get_local_edit(pick.movie_id)) is None:
            return False
        return edit.excludes_from_picks or (self.is_watchlist and edit.mark != "watchlist")

    def _show_rows(self, *, from_top: bool = False) -> None:
        picks = [pick for pick in self._rows if not self._is_hidden(pick)]
        visible_ids = {pick.movie_id for pick in picks}
        ranked_ids = (pick.movie_id for pick in self._ranked_picks if pick.movie_id in visible_ids)
        self._ranks = {movie_id: rank for rank, movie_id in enumerate(ranked_ids, 1)}
        self.columns = (Column(width=max(len(str(len(picks))), 2), align_right=True), *_COLUMNS_AFTER_RANK)
        self.show(
            picks, empty_text="" if self._ranked_picks else self._format_empty_text(), from_top=from_top
        )

    def _format_empty_text(self) -> Content:
        if self.is_watchlist:
            return format_empty_state(
                "Nothing on the watchlist fits.",
                ("other-list", "Back to the picks, where {watchlist} adds a film"),
            )
        return format_empty_state(
            "No film is left to recommend.", ("filters", "Loosen the filters"), ("rate", "Add a missing film")
        )

    def _format_cells(self, pick: Recommendation) -> list[Cell]:
        # A highlighted movie that a refresh dropped has no rank, and its prediction is stale.
        rank = self._ranks.get(pick.movie_id)
        return [
            format_muted(str(rank or "")),
            _format_rank_change(self._rank_changes.get(pick.movie_id, 0)) if rank else format_muted("out"),
            Content.assemble(("◆ ", "$text-accent"), pick.title) if pick.on_watchlist else pick.title,
            format_muted(str(pick.year or "")),
            format_stars(pick.predicted_rating, self._max_rating) if rank else "",
            format_rating(pick.predicted_rating, self._max_rating) if rank else "",
            format_muted("fallback figure" if pick.fallback else ", ".join(pick.genres)),
        ]


def _format_rank_change(gain: int | None) -> Content:
    if gain is None:
        return Content.styled("new", "bold $text-accent")
    if gain > 0:
        return Content.styled(f"▲{min(gain, 99)}", "$text-success")
    if gain < 0:
        return Content.styled(f"▼{min(-gain, 99)}", "$text-error")
    return Content()
