"""The side pane for the highlighted movie: its prediction, TMDB's details and the explanation."""

import asyncio
from functools import partial
from typing import Any

from textual import work
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from recommendare.errors import RecommendareError
from recommendare.records import Id, Movie
from recommendare.results import Explanation, LibraryInfo
from recommendare.results.details import MovieDetails
from recommendare.results.friends import FriendRating
from recommendare.text import format_count
from recommendare_tui.tasks import Blocking, SerialExecutor, task
from recommendare_tui.widgets.columns import Cell, format_table
from recommendare_tui.widgets.text import (
    TextPane,
    format_heading,
    format_muted,
    format_sparkline,
    format_stars,
)
from recommendare_tui.workspace import call_with_fallback, get_workspace
lazy from recommendare import Recommendare

TMDB_DEBOUNCE_SECONDS = 0.25
"""How long the cursor or the typing must rest before a request is sent to TMDB."""
_MAX_FRIEND_ROWS = 5


class MoviePane(TextPane):
    """Explains the selected user's predicted rating of one movie."""

    HELP = (
        "The highlighted film: the stars predicted, the range that holds four ratings in five, how the "
        "crowd rated it, and the real terms of the algorithm's figure. ↑ and ↓ scroll."
    )

    def __init__(self) -> None:
        super().__init__()
        self._explanation: Explanation | None = None
        self._details = MovieDetailsPane()
        self._steps = Static()

    def compose(self) -> ComposeResult:
        yield from (self._text, self._details, self._steps)

    def on_resize(self) -> None:
        self._update_steps()

    @task(Blocking.NONE, exclusive=True)
    async def show_movie(self, movie_id: Id | None, **arguments: Any) -> None:
        """Explain the movie with `arguments` for `explain`, by default those of the selected algorithm."""
        workspace = get_workspace(self)
        user, arguments = workspace.user, arguments or workspace.options.arguments

        def explain_movie(core: Recommendare) -> tuple[Explanation | None, list[FriendRating]]:
            if user is None or movie_id is None:
                return None, []
            explanation, _ = call_with_fallback(partial(core.explain, user.id, movie_id), arguments)
            return explanation, core.friends_ratings(user.id, movie_id)

        explanation, friend_ratings = await workspace.fetch(explain_movie)
        previous, self._explanation = self._explanation, explanation
        self._details.show_movie(explanation.movie if explanation else None)
        self._update_steps()
        if explanation is None or workspace.library is None:
            self.clear()
            return
        self.show(
            explanation.movie.label, partial(_format_summary, explanation, friend_ratings, workspace.library)
        )
        if previous and previous.movie != explanation.movie:
            self.scroll_home(animate=False)

    def _update_steps(self) -> None:
        self._update_static(self._steps, partial(_format_steps, self._explanation))


class MovieDetailsPane(Static):
    """TMDB's details of a movie. It is hidden without an API key, or with nothing to show."""

    DEFAULT_CSS = "MovieDetailsPane { height: auto; margin-top: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._movie: Movie | None = None
        # Two threads, so that a cached movie never waits behind a slow request.
        self._cache_executor = SerialExecutor("tmdb-cache")
        self._network_executor = SerialExecutor("tmdb-network")

    def show_movie(self, movie: Movie | None) -> None:
        """Show the cached details at once, and current ones if the cursor rests on the movie."""
        if movie != self._movie:
            self._movie, self.display = movie, False
            self.workers.cancel_node(self)
            if movie and get_workspace(self).core.tmdb_on:
                self._load_details(movie)

    def on_unmount(self) -> None:
        self._cache_executor.close()
        self._network_executor.close()

    @work
    async def _load_details(self, movie: Movie) -> None:
        workspace = get_workspace(self)
        try:
            self._show_details(
                await workspace.fetch(lambda core: core.cached_details(movie), self._cache_executor)
            )
            await asyncio.sleep(TMDB_DEBOUNCE_SECONDS)
            self._show_details(
                await workspace.fetch(lambda core: core.details(movie), self._network_executor)
            )
        except RecommendareError as error:
            # One muted line, because a notification for each movie would cover the list.
            if not self.display:
                self.update(format_muted(str(error)))
                self.display = True

    def _show_details(self, details: MovieDetails | None) -> None:
        if details:
            self.update(Content("\n").join(_format_details(details)))
            self.display = True


def _format_summary(
    explanation: Explanation, friend_ratings: list[FriendRating], library: LibraryInfo, width: int
) -> list[Content]:
    movie, prediction, max_rating = explanation.movie, explanation.predicted_rating, library.scale.top
    # The border truncates a long title.
    lines = [Content.styled(movie.label, "bold")] if len(movie.label) > width - 2 else []
    stars = format_stars(prediction, max_rating)
    lines.append(Content.assemble(stars, (f" {prediction:.2f}", "bold"), " predicted"))
    if explanation.interval:
        lower, upper = explanation.interval
        lines.append(format_muted(f"{lower:.1f} to {upper:.1f}, four times in five"))
    if (rating := explanation.own_rating) is not None:
        lines.append(Content.assemble(format_stars(rating, max_rating), (f" {rating:g}", "bold"), " given"))
    if movie.genres:
        lines.append(format_muted(", ".join(movie.genres)))
    if explanation.mean_rating is None:
        lines.append(format_muted("Nobody has rated it yet"))
    else:
        count = format_count(explanation.rating_count, "generated rating" if library.generated else "rating")
        histogram = Content.styled(_format_histogram(explanation), "$text-primary")
        lines.append(format_muted(f"{count}, mean {explanation.mean_rating:.1f}"))
        lines.append(Content.assemble(format_muted("low "), histogram, format_muted(" high")))
    return lines + _format_friend_ratings(friend_ratings, max_rating, width)


def _format_histogram(explanation: Explanation) -> str:
    """If all ratings are whole stars, each bar is doubled to fill the empty half-star bins."""
    counts = explanation.histogram
    if any(counts[::2]):
        return format_sparkline(counts)
    return format_sparkline([count for count in counts[1::2] for _ in range(2)])


def _format_friend_ratings(ratings: list[FriendRating], max_rating: float, width: int) -> list[Content]:
    if not ratings:
        return []
    rows: list[list[Cell]] = [
        [friend.person.label, format_stars(friend.rating, max_rating), f"{friend.rating:g}"]
        for friend in ratings[:_MAX_FRIEND_ROWS]
    ]
    lines = [Content(), format_heading("Friends gave it"), *format_table((), rows, width)]
    if len(ratings) > len(rows):
        lines.append(format_muted(f"and {len(ratings) - len(rows):,} more"))
    return lines


def _format_steps(explanation: Explanation | None, width: int) -> list[Content]:
    lines = []
    for step in explanation.workings if explanation else ():
        lines += [Content(), format_heading(step.title)]
        if step.rows:
            lines += format_table(step.columns, step.rows, width)
        if step.note:
            lines.append(format_muted(step.note) if step.rows else Content(step.note))
    return lines


def _format_details(details: MovieDetails) -> list[Content]:
    runtime = details.formatted_runtime
    lines = [format_heading("From TMDB") + (f" · {runtime}" if runtime else "")]
    if details.overview:
        lines.append(Content(details.overview))
    for label, names in (("Directed by", details.directors), ("With", details.cast), *details.offers.items()):
        if names:
            lines.append(format_muted(f"{label} ") + ", ".join(names))
    if not details.offers:
        lines.append(format_muted(f"No service is listed in {details.region}"))
    return [*lines, format_muted(details.attribution)]
