"""Adding a movie, and editing the filters of the movie lists."""

from textual.binding import Binding
from textual.dom import DOMNode

from recommendare.filters import Filters, parse_years
from recommendare.records import Movie
from recommendare_tui.dialogs.form import Field, Form, FormValues
from recommendare_tui.dialogs.tmdb_search import TmdbSearch
from recommendare_tui.tasks import task
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare

_GEMS_STEPS = {"favourites": -1, "known": -0.5, "any": 0, "less known": 0.5, "hidden gems": 1}
_VARIETY_STEPS = {"as it comes": 0, "some": 0.4, "a lot": 1}


class _TmdbMovieForm(Form[Movie]):
    """TMDB fills in the title, the year and the ids. Not the genres, because models are fitted on those."""

    BINDINGS = [Binding("ctrl+f", "search_tmdb", show=False, priority=True)]

    @task()
    async def action_search_tmdb(self) -> None:
        if values := await TmdbSearch(self.values["title"]).ask():
            self.fill_inputs(values)


class FilterForm(Form[Filters]):
    BINDINGS = [Binding("ctrl+r", "clear_filters", show=False)]

    def action_clear_filters(self) -> None:
        self.close(Filters())


async def add_movie(node: DOMNode, title: str) -> Movie | None:
    """Ask for a movie, with `title` filled in, and add it to the open library."""
    workspace = get_workspace(node)
    assert workspace.library is not None
    has_tmdb = workspace.core.tmdb_on
    fields = [Field("title", "Title", title), Field("year", "Year")]
    if has_tmdb:
        fields += [Field("imdb_id", "IMDb id"), Field("tmdb_id", "TMDB id")]
    fields.append(Field("genres", "Genres", options=workspace.library.genres, multiple=True))
    form_class = _TmdbMovieForm if has_tmdb else Form[Movie]
    return await form_class(
        "Add a film · Ctrl+F fills it in from TMDB" if has_tmdb else "Add a film",
        fields,
        # Fields are validated one at a time, and a title is required.
        lambda core, values: core.check_movie({"title": "untitled"} | values),
        lambda core, values: core.movie(core.add_movie(values)),
    ).ask()


async def edit_filters(node: DOMNode) -> None:
    """Ask for the filters of the open library, and apply them."""
    workspace = get_workspace(node)
    assert workspace.library is not None
    current, genres = workspace.options.get_filters(workspace.library), workspace.library.genres
    fields = [
        Field("genres", "Only", current.genres, options=genres, multiple=True),
        Field("without", "Without", current.without, options=genres, multiple=True),
        Field("years", "Years", current.years, "1990-2005, 1990- or -1960"),
        Field("gems", "Fame", current.gems, steps=_GEMS_STEPS),
        Field("variety", "Variety", current.variety, steps=_VARIETY_STEPS),
    ]
    filters = await FilterForm("Filters · Ctrl+R clears them", fields, _parse_filters).ask()
    if filters is not None:
        workspace.set_filters(filters)


def _parse_filters(core: Recommendare, values: FormValues) -> Filters:
    arguments = dict(values)
    year_from, year_to = parse_years(arguments.pop("years", ""))
    return core.check_filters(Filters(year_from=year_from, year_to=year_to, **arguments))
