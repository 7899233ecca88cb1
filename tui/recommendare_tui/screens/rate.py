"""The Rate page: a movie search whose results can be rated, beside the picks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input

from recommendare.errors import NotFoundError, RecommendareError
from recommendare.records import Id, Mark
from recommendare.results import MovieRow
from recommendare_tui.dialogs.pickers import Picker, filter_by_name
from recommendare_tui.keys import expand_keys, key
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.movie_list import ListedMovie, LocalEdit, MovieList
from recommendare_tui.widgets.picks_list import PicksList
from recommendare_tui.widgets.row_list import RowList, SearchBox
from recommendare_tui.widgets.text import format_empty_state, format_muted
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare
lazy from recommendare_tui.dialogs.movies import add_movie

_MAX_MATCHES = 100
# A collection is a named set of movies to search in: these, or one of the user's lists.
_ALL_MOVIES = "All films"
_RATED_MOVIES = "Your ratings"
_MARK_COLLECTIONS = {"Watchlist": "watchlist", "Seen": "seen", "Not interested": "dismissed"}
_MARK_LABELS: dict[Mark | None, str] = {"seen": "seen", "dismissed": "no", "watchlist": "◆"}
_COLUMNS = (
    Column("Title", 10, flex=3, is_movie_title=True),
    Column("Year", 4),
    Column("Yours", 5),
    Column("Ratings", 7, align_right=True, min_row_width=52),
    Column("Genres", flex=2, min_row_width=76),
)


class _Search(NamedTuple):
    query: str
    collection: str


class SearchResults(MovieList[MovieRow]):
    """The matches in `collection`."""

    applies_edits_locally = True
    BINDINGS = [key("remove", "remove_rating", "unrate", "Remove its rating", hint=True)]

    def __init__(self) -> None:
        super().__init__(_COLUMNS, _format_cells, lambda row: row.movie.id)
        self.collection = _ALL_MOVIES

    def get_movie(self, item: MovieRow) -> ListedMovie:
        return ListedMovie(item.movie.id, item.movie.label, item.own_rating, item.mark)

    def show_edit(self, movie_id: Id) -> None:
        # Now, and not at the refresh, which would move the highlight just before the next key.
        if self.is_removed_locally(movie_id):
            self.show([row for row in self.items if row.movie.id != movie_id])

    def is_removed_locally(self, movie_id: Id) -> bool:
        """Return whether a local edit takes the movie out of the collection."""
        if (edit := self.get_local_edit(movie_id)) is None:
            return False
        if self.collection == _RATED_MOVIES:
            return edit.own_rating is None
        return self.collection in _MARK_COLLECTIONS and edit.mark != _MARK_COLLECTIONS[self.collection]

    def action_remove_rating(self) -> None:
        if movie := self.current_movie:
            get_workspace(self).last_rating = None
            edit = LocalEdit(None, movie.mark)
            self.save_edit(movie.id, edit, lambda core, user_id: core.remove_rating(user_id, movie.id))


class RatePage(Page):
    HELP = (
        "Press {find} and type any part of a title; typos, accents and articles do not matter. Enter moves "
        "to the list, where {rate-1} to {rate-5} rate. With nothing typed, the most rated films are listed."
    )
    BINDING_GROUP_TITLE = "Rate"
    BINDINGS = [
        key("other-list", "choose_collection", "yours", "Show your ratings, watchlist or lists", hint=True),
        key("add", "add_movie", "add film", "Add a missing film", hint=True),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._results = SearchResults()
        self._search_box = SearchBox("Type a title", self._results)
        self._search_pane = Vertical(self._search_box, self._results, classes="pane")
        self._collection = _ALL_MOVIES
        self._displayed_search: _Search | None = None
        self._added_movie_id: Id | None = None

    def compose(self) -> ComposeResult:
        yield self._search_pane
        yield PicksList()

    def focus_default(self) -> None:
        self.screen.set_focus(self._results)

    async def start_search(self) -> bool:
        self._search_box.start_editing()
        return True

    def reload(self) -> None:
        self._load_results()
        self.query_one(PicksList).reload()

    def on_input_changed(self) -> None:
        self._load_results()

    @task()
    async def action_choose_collection(self) -> None:
        user_id = self.workspace.user.id if self.workspace.user else None

        def search_collections(core: Recommendare, query: str) -> list[tuple[str, str]]:
            sizes = {name: f"{len(ids):,}" for name, ids in _load_collections(core, user_id).items()}
            return filter_by_name([(_ALL_MOVIES, ""), *sizes.items()], lambda row: row[0], query)

        rows = RowList[tuple[str, str]](
            (Column(flex=1), Column(width=7, align_right=True)),
            lambda row: [row[0], format_muted(row[1])],
            lambda row: row[0],
        )
        cursor_key = _RATED_MOVIES if self._collection == _ALL_MOVIES else _ALL_MOVIES
        if row := await Picker("Which films?", "", rows, search_collections, cursor_key).ask():
            self._set_search(_Search("", row[0]))

    @task()
    async def action_add_movie(self) -> None:
        if movie := await add_movie(self, self._search_box.value):
            self._added_movie_id = movie.id
            self._set_search(_Search(movie.title, _ALL_MOVIES))

    def _set_search(self, search: _Search) -> None:
        with self._search_box.prevent(Input.Changed):
            self._search_box.value, self._collection = search
        self._load_results()

    @task(Blocking.RESULTS, exclusive=True)
    async def _load_results(self) -> None:
        search = _Search(self._search_box.value, self._collection)
        user_id = self.workspace.user.id if self.workspace.user else None
        is_new_search = search != self._displayed_search
        # A rating changes the movie's rating count, and so its rank. A refresh must not reorder the rows.
        keeps_order = self.workspace.is_refreshing and not is_new_search
        pinned_ids = [row.movie.id for row in self._results.items] if keeps_order else []
        try:
            rows = await self._results.fetch_rows(
                lambda core: _search_movies(core, search, user_id, pinned_ids)
            )
        except RecommendareError as error:
            self.workspace.set_status(str(error))
            if is_new_search:
                # The rows of an earlier query must not be rated.
                self._results.show([], empty_text=str(error))
                self._displayed_search = None
            return
        self._displayed_search, self._results.collection = search, search.collection
        self._show_results(rows, from_top=is_new_search)

    def _show_results(self, rows: list[MovieRow], *, from_top: bool) -> None:
        results = self._results
        rows = [row for row in rows if not results.is_removed_locally(row.movie.id)]
        if results.collection == _ALL_MOVIES:
            subtitle = expand_keys("{find} to search")
            actions = ("back", "Leave the search, then"), ("add", "Add the film")
            empty_text = format_empty_state("No film matches.", *actions)
        else:
            subtitle = f"{len(rows):,}"
            empty_text = format_empty_state("Nothing here.", ("other-list", "Show other films"))
        self._search_pane.border_title = Content(f"{results.collection} · {subtitle}")
        results.show(rows, empty_text=empty_text, from_top=from_top, cursor_key=self._added_movie_id)
        self._added_movie_id = None


def _load_collections(core: Recommendare, user_id: Id | None) -> dict[str, list[Id]]:
    """Return the movie ids of each of the user's collections."""
    if user_id is None:
        return {}
    marks = core.marks(user_id)
    collections = {_RATED_MOVIES: list(core.ratings(user_id))}
    for name, mark in _MARK_COLLECTIONS.items():
        collections[name] = [movie_id for movie_id in marks if marks[movie_id] == mark]
    return collections | {f"List: {name}": movie_ids for name, movie_ids in core.lists(user_id).items()}


def _search_movies(
    core: Recommendare, search: _Search, user_id: Id | None, pinned_ids: Sequence[Id]
) -> list[MovieRow]:
    """Return the matches, with those in `pinned_ids` first and in that order."""
    if search.collection == _ALL_MOVIES:
        rows = core.search_movies(search.query, _MAX_MATCHES, user=user_id)
        if dropped_ids := set(pinned_ids) - {row.movie.id for row in rows}:
            # NotFoundError if one of them was deleted.
            with suppress(NotFoundError):
                rows += core.search_movies(search.query, len(dropped_ids), user=user_id, among=dropped_ids)
    else:
        movie_ids = _load_collections(core, user_id).get(search.collection, [])
        rows = core.search_movies(search.query, len(movie_ids), user=user_id, among=movie_ids)
    indices = {movie_id: index for index, movie_id in enumerate(pinned_ids)}
    return sorted(rows, key=lambda row: indices.get(row.movie.id, len(indices)))


def _format_cells(row: MovieRow) -> list[Cell]:
    if row.own_rating is None:
        status = format_muted(_MARK_LABELS.get(row.mark, ""))
    else:
        status = Content.styled(f"★ {row.own_rating:g}", "$text-warning")
    return [
        row.movie.name,
        format_muted(str(row.movie.year or "")),
        status,
        format_muted(f"{row.rating_count:,}"),
        format_muted(", ".join(row.movie.genres)),
    ]
