"""The base of the lists whose movies can be rated and marked from the keyboard."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from textual.message import Message

from recommendare.errors import RecommendareError
from recommendare.records import Id, Mark
from recommendare_tui.keys import expand_keys, key
from recommendare_tui.tasks import Blocking
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.workspace import RecentRating, get_workspace
lazy from recommendare import Recommendare

EXCLUDING_MARKS = ("seen", "dismissed")
"""The marks that keep a movie out of the picks."""


class ListedMovie(NamedTuple):
    """A movie in a list, with the selected user's rating and mark."""

    id: Id
    title: str
    own_rating: float | None = None
    mark: Mark | None = None


@dataclass
class LocalEdit:
    """A movie's optimistic state after a key, kept until rows that include the change have arrived."""

    own_rating: float | None
    mark: Mark | None
    is_saved: bool = False

    @property
    def excludes_from_picks(self) -> bool:
        return self.own_rating is not None or self.mark in EXCLUDING_MARKS


class MovieList[T](RowList[T]):
    """A list with the rating keys. Subclasses implement `get_movie`.

    With `applies_edits_locally`, keys do not wait for a write, and the rows must come from `fetch_rows`.
    """

    applies_edits_locally = False

    BINDING_GROUP_TITLE = "The highlighted film"
    BINDINGS = [
        *(key(f"rate-{n}", f"rate({n})", "rate", f"Rate it {n} of 5", hint=n == 1) for n in range(1, 6)),
        key("half-up", "adjust_rating(1)", "half", "Add half a star to the rating just given", hint=True),
        key("half-down", "adjust_rating(-1)", "half", "Take half a star from the rating just given"),
        key("enter", "select", "exact", "Type an exact rating"),
        key("seen", "toggle_mark('seen')", "seen", "Mark it as seen, without a rating"),
        key("dismiss", "toggle_mark('dismissed')", "not for me", "Mark it as of no interest"),
        key("watchlist", "toggle_mark('watchlist')", "watchlist", "Put it on the watchlist, or take it off"),
        key("more-like", "show_similar", "more like it", "Find more like it"),
    ]

    @dataclass
    class RatingRequested(Message):
        """Asks the main screen to prompt for an exact rating of `movie`."""

        movie_list: MovieList[Any]
        movie: ListedMovie

    @dataclass
    class SimilarRequested(Message):
        """Asks the main screen to show the movies that are similar to `movie`."""

        movie: ListedMovie

    def __init__(
        self,
        columns: Sequence[Column],
        format_cells: Callable[[T], Sequence[Cell]],
        get_key: Callable[[T], Hashable],
        *,
        classes: str | None = None,
    ) -> None:
        super().__init__(columns, format_cells, get_key, classes=classes)
        self.unsaved_edit_count = 0
        self._local_edits: dict[tuple[Id, Id], LocalEdit] = {}

    @property
    def current_movie(self) -> ListedMovie | None:
        """The highlighted movie, including its local edit."""
        return None if self.current is None else self._apply_local_edit(self.get_movie(self.current))

    def get_movie(self, item: T) -> ListedMovie:
        """Return the movie that a row stands for."""
        raise NotImplementedError

    def show_edit(self, movie_id: Id) -> None:
        """Update the rows for an edit that is about to be saved."""

    def get_local_edit(self, movie_id: Id) -> LocalEdit | None:
        user = get_workspace(self).user
        return self._local_edits.get((user.id, movie_id)) if user else None

    async def fetch_rows[R](self, function: Callable[[Recommendare], R]) -> R:
        """Return `function(core)`, and drop the local edits that were saved before the call."""
        included = {key: edit for key, edit in self._local_edits.items() if edit.is_saved}
        result = await get_workspace(self).fetch(function)
        edits = self._local_edits.items()
        self._local_edits = {key: edit for key, edit in edits if included.get(key) is not edit}
        return result

    def rate_movie(self, movie_id: Id, rating: float) -> None:
        """Save the selected user's rating of a movie, which may have left the list."""
        workspace = get_workspace(self)
        workspace.last_rating = RecentRating(workspace.user.id, movie_id, rating) if workspace.user else None
        listed = (movie for movie in map(self.get_movie, self.items) if movie.id == movie_id)
        mark = self._apply_local_edit(next(listed, ListedMovie(movie_id, ""))).mark
        self.save_edit(
            movie_id,
            LocalEdit(rating, mark),
            lambda core, user_id: core.user_rate_movie(user_id, movie_id, rating),
        )

    def save_edit(self, movie_id: Id, edit: LocalEdit, write: Callable[[Recommendare, Id], object]) -> None:
        """Show `edit` at once, and queue `write(core, user_id)` for the selected user."""
        workspace = get_workspace(self)
        if (user := workspace.user) is None:
            message = "Choose who you are first: {register} registers you, {person} picks someone"
            workspace.set_status(expand_keys(message))
            return
        if self.applies_edits_locally:
            self._local_edits[user.id, movie_id] = edit
        self.unsaved_edit_count += 1
        self.show_edit(movie_id)
        # With no row left, the next key can only refer to a movie that has yet to be loaded.
        blocking = Blocking.NONE if self.applies_edits_locally and self.items else Blocking.RESULTS
        workspace.tasks.start(self, partial(self._write_edit, user.id, movie_id, edit, write), blocking)

    def action_rate(self, stars: int) -> None:
        if (movie := self.current_movie) and (library := get_workspace(self).library):
            self.rate_movie(movie.id, library.scale.from_stars(stars))

    def action_adjust_rating(self, half_stars: int) -> None:
        """Adjust the highlighted movie if it is rated, else the one just rated, which has left the list."""
        workspace, movie = get_workspace(self), self.current_movie
        if not (workspace.library and workspace.user):
            return
        target = workspace.last_rating
        if target and target.user_id != workspace.user.id:
            target = None
        if movie and movie.own_rating is not None and not (target and target.movie_id == movie.id):
            target = RecentRating(workspace.user.id, movie.id, movie.own_rating)
        if target is None:
            message = "Rate a film first; {half-up} and {half-down} then move that by half a star"
            workspace.set_status(expand_keys(message))
            return
        scale = workspace.library.scale
        step = scale.from_stars(0.5)
        rating = round(target.rating + half_stars * step, 6)
        self.rate_movie(target.movie_id, min(max(rating, min(step, target.rating)), scale.top))

    def action_toggle_mark(self, mark: Mark) -> None:
        if movie := self.current_movie:
            new_mark = None if movie.mark == mark else mark
            get_workspace(self).last_rating = None
            edit = LocalEdit(movie.own_rating, new_mark)
            self.save_edit(movie.id, edit, lambda core, user_id: core.mark_movie(user_id, movie.id, new_mark))

    async def action_select(self) -> None:
        if movie := self.current_movie:
            self.post_message(self.RatingRequested(self, movie))

    def action_show_similar(self) -> None:
        if movie := self.current_movie:
            self.post_message(self.SimilarRequested(movie))

    def _apply_local_edit(self, movie: ListedMovie) -> ListedMovie:
        edit = self.get_local_edit(movie.id)
        return movie._replace(own_rating=edit.own_rating, mark=edit.mark) if edit else movie

    async def _write_edit(
        self, user_id: Id, movie_id: Id, edit: LocalEdit, write: Callable[[Recommendare, Id], object]
    ) -> None:
        workspace = get_workspace(self)
        try:
            await workspace.save(lambda core: write(core, user_id))
            edit.is_saved = True
        except RecommendareError as error:
            workspace.last_rating = None
            if self._local_edits.get((user_id, movie_id)) is edit:
                del self._local_edits[user_id, movie_id]
            self.notify(str(error), title="That was not saved", severity="error", timeout=10, markup=False)
        finally:
            self.unsaved_edit_count -= 1
