"""The quick start page: one question at a time, beside the picks that the answers produce."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.strip import Strip
from textual.visual import Visual
from textual.widgets import Static

from recommendare.records import Id, Movie
from recommendare_tui.keys import expand_keys, key
from recommendare_tui.screens.page import SidePage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Column
from recommendare_tui.widgets.movie_list import ListedMovie, MovieList
from recommendare_tui.widgets.picks_list import PicksList
from recommendare_tui.widgets.text import format_empty_state, format_heading, format_muted
from recommendare_tui.workspace import call_with_fallback

_TARGET_RATING_COUNT = 10
_ANSWER_KEYS = (
    ("rate-1", "Seen it: give it stars"),
    ("not-seen", "Haven't seen it"),
    ("watchlist", "Not yet, but I want to"),
    ("undo", "Take the last answer back"),
    ("import", "Import a history instead"),
    ("back", "Enough: show my picks"),
)


class Question(MovieList[Movie]):
    """A list of one movie, whose title is wrapped instead of truncated."""

    BINDING_GROUP_TITLE = "The film asked about"
    BINDINGS = [key("not-seen", "toggle_mark('unseen')", "not seen", "Say you have not seen it", hint=True)]

    def __init__(self) -> None:
        super().__init__([Column(flex=1)], lambda movie: [movie.label], lambda movie: movie.id)

    def render_line(self, y: int) -> Strip:
        if not self.current:
            return super().render_line(y)
        width, style = self.size.width, self.visual_style
        lines = Visual.to_strips(self, format_heading(self.current.label), width, None, style, pad=True)
        return lines[y] if y < len(lines) else Strip.blank(width, style.rich_style)

    def get_movie(self, item: Movie) -> ListedMovie:
        return ListedMovie(item.id, item.label)

    def show_edit(self, movie_id: Id) -> None:
        # Otherwise a key pressed before the next question arrives would answer this one again.
        self.show([])


class StartPage(SidePage):
    HELP = (
        "Each question is a film that you have probably seen, and whose rating says the most about your "
        "taste. Three ratings give picks of your own, and ten give good ones."
    )
    BINDING_GROUP_TITLE = "Quick start"

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._question, self._genres, self._progress = Question(), Static(), Static()

    def compose(self) -> ComposeResult:
        with Vertical(classes="pane") as card:
            card.border_title = "Have you seen this?"
            yield from (self._question, self._genres)
            yield Static(format_empty_state("", *_ANSWER_KEYS))
            yield self._progress
        yield PicksList()

    def reload(self) -> None:
        self.query_one(PicksList).reload()
        self._load_question()

    @task(Blocking.RESULTS, exclusive=True)
    async def _load_question(self) -> None:
        if (profile := self.workspace.profile) is None:
            self._question.show([], empty_text=expand_keys("Press {register} to register first."))
            self._genres.update("")
            return
        self._progress.update(_format_progress(profile.rating_count))
        movies, is_fallback = await self.workspace.fetch(
            lambda core: call_with_fallback(
                partial(core.questions, profile.person.id), {}, {"most_rated": True}
            )
        )
        self.query_one(Vertical).border_subtitle = "most rated, for now" if is_fallback else ""
        if not self._question.unsaved_edit_count:
            is_refresh = self.workspace.is_refreshing
            self._question.show(movies, empty_text="That was every film.", keep_current=is_refresh)
            movie = self._question.current
            self._genres.update(format_muted(", ".join(movie.genres) if movie else ""))


def _format_progress(rating_count: int) -> Content:
    done = min(rating_count, _TARGET_RATING_COUNT)
    remaining = _TARGET_RATING_COUNT - done
    label = f"{done} of {_TARGET_RATING_COUNT} ratings" if remaining else "plenty for good picks"
    return Content.assemble("\n", ("●" * done, "$text-success"), format_muted("○" * remaining), f" {label}")
