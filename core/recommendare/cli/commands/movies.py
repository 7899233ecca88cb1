"""Commands that find, add, compare and describe movies."""

from typing import Annotated

from typer import Argument, Context, Option

from recommendare.cli import options
from recommendare.cli.context import connect, open_library, show_progress
from recommendare.cli.output import Output, Table, make_field_table, make_paragraph, to_json_value
from recommendare.errors import InputError, NotFoundError
from recommendare.results.details import TMDB_NOTICE, MovieDetails, TmdbMatch
from recommendare.text import format_count

_MAX_OVERVIEW_LENGTH = 100


def search(
    ctx: Context,
    words: Annotated[list[str], Argument(metavar="QUERY", help="Words of a title.")],
    count: options.Count = 10,
) -> None:
    """Find films by title, forgiving typos and accents."""
    query = " ".join(words)
    with open_library(ctx) as (r, out):
        results = r.search_movies(query, count)
    table = Table(
        ("Id", "Film", "Ratings", "Genres"),
        [(row.movie.id, row.movie.label, f"{row.rating_count:,}", row.movie.genres) for row in results],
        placeholder="No film matches. Add one with `recommendare add-movie`.",
    )
    data = [to_json_value(row.movie) | {"rating_count": row.rating_count} for row in results]
    out.show(data, f"Films matching {query!r}", table)


def add_movie(
    ctx: Context,
    title: Annotated[str | None, Argument(metavar="TITLE", help="The film's title.")] = None,
    year: Annotated[str | None, Option("--year", metavar="YEAR", help="When it came out.")] = None,
    genres: Annotated[list[str] | None, Option(metavar="GENRES", help="Such as Drama,Sci-Fi.")] = None,
    tmdb_id: Annotated[
        int | None, Option("--tmdb", metavar="ID", help="Take the title, year and ids from TMDB.")
    ] = None,
) -> None:
    """Add a film that the library lacks."""
    overrides = {"title": title, "year": year, "genres": ",".join(genres or ())}
    with open_library(ctx) as (r, out):
        fields = r.tmdb_fields(tmdb_id) if tmdb_id else {}
        fields |= {name: value for name, value in overrides.items() if value}
        movie = r.movie(r.add_movie(fields))
        outcome = f"Added {movie.label}" if r.last_edit else f"{movie.label} is already here"
    out.say(movie, f"{outcome}, with id {movie.id}")


def deviation(ctx: Context, movie: options.Movie, other: options.Movie) -> None:
    """Show how much higher people rate one film than another."""
    with open_library(ctx) as (r, out):
        first, second = r.find_movie(movie), r.find_movie(other)
        result = r.deviation(first.id, second.id)
    if result.value is None:
        summary = "nobody has rated both"
    else:
        summary = f"{result.value:+.4f}, over {format_count(result.count, 'person', 'people')}"
    data = {"movie_id": first.id, "other_id": second.id, "deviation": result.value, "count": result.count}
    out.say(data, f"{first.label} minus {second.label}: {summary}")


def details(
    ctx: Context,
    query: Annotated[
        str | None, Argument(metavar="MOVIE", help="A film's id or title, which may end in (year).")
    ] = None,
    search_tmdb: Annotated[bool, Option("--search", help="List TMDB's films of that title instead.")] = False,
    fetch_all: Annotated[bool, Option("--all", help="Fetch every film's details. It resumes.")] = False,
) -> None:
    """Show a film's overview, cast and where to stream, from TMDB."""
    if fetch_all == (query is not None) or (fetch_all and search_tmdb):
        raise InputError("Give either MOVIE or --all; --search needs MOVIE.")
    out = Output(ctx.obj.json)
    with connect(ctx, ctx.obj.library) as r:
        r.require_tmdb()
        if query is None:
            with show_progress() as progress:
                summary = r.fetch_details(progress=progress)
            out.say(summary, summary.label, [TMDB_NOTICE])
        elif search_tmdb:
            matches = r.search_tmdb(query)
            out.show(matches, f"Films at TMDB matching {query!r}", _tabulate_matches(matches))
        else:
            movie = r.find_movie(query)
            if (result := r.details(movie)) is None:
                raise NotFoundError(f"TMDB has no unambiguous match for {movie.label}.")
            data = {"movie_id": movie.id} | to_json_value(result) | {"attribution": result.attribution}
            out.show(data, movie.label, _tabulate_details(result), make_paragraph([result.attribution]))


def _tabulate_details(result: MovieDetails) -> Table:
    credits = {"Director": result.directors, "Cast": result.cast}
    offers = result.offers or {f"Stream in {result.region}": ("nowhere listed",)}
    return make_field_table(
        {"Overview": result.overview, "Runtime": result.formatted_runtime, **credits, **offers}
    )


def _tabulate_matches(matches: list[TmdbMatch]) -> Table:
    rows = []
    for match in matches:
        suffix = "…" if len(match.overview) > _MAX_OVERVIEW_LENGTH else ""
        rows.append((match.tmdb_id, match.title, match.year, match.overview[:_MAX_OVERVIEW_LENGTH] + suffix))
    columns = ("TMDB id", "Film", "Year", "Overview")
    return Table(columns, rows, note=TMDB_NOTICE, placeholder="Nothing matches.")
