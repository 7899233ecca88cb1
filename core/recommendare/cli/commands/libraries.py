"""Commands that load, list, select and delete libraries."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from recommendare.cli import options
from recommendare.cli.context import confirm, connect, show_progress
from recommendare.cli.output import Output, Table, to_json_value
from recommendare.errors import CorruptionError, InputError, NoLibraryError
from recommendare.results import LibraryInfo
from recommendare.results.details import TMDB_NOTICE, TmdbError
from recommendare.text import format_count
lazy from recommendare import Recommendare

_RESUME_HINT = "The library is loaded: `recommendare details --all` resumes."

LibraryName = Annotated[
    str, Argument(metavar="NAME", help="A name from `libraries`.", autocompletion=options.complete_library)
]
_TableOption = partial(Option, rich_help_panel="A ratings table")


def _make_column_option(role: str) -> Any:
    return _TableOption(metavar="COLUMN", help=f"{role}: a name, or a number from 1.")


def load(
    ctx: Context,
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A ratings table, a directory, a zip, demo, classroom, or a download such as ml-100k.",
        ),
    ],
    name: Annotated[
        str | None,
        Option(help="The library to create or replace; else the source's name, numbered if it is taken."),
    ] = None,
    with_tmdb: Annotated[bool, Option("--with-tmdb", help="Then fetch every film's details.")] = False,
    prepare: Annotated[bool, Option(help="Fit the default algorithm now, not at first use.")] = True,
    user_column: Annotated[str | None, _make_column_option("Who rated")] = None,
    item_column: Annotated[str | None, _make_column_option("What was rated")] = None,
    rating_column: Annotated[str | None, _make_column_option("The rating")] = None,
    time_column: Annotated[str | None, _make_column_option("When")] = None,
    top: Annotated[float | None, _TableOption(metavar="MARK", help="The top mark of its scale.")] = None,
    unrated: Annotated[
        str | None, _TableOption(metavar="VALUE", help="The value that means not rated, or none.")
    ] = None,
    items: Annotated[
        Path | None, _TableOption(metavar="FILE", help="A table of titles, years and genres.")
    ] = None,
    people: Annotated[
        Path | None, _TableOption(metavar="FILE", help="A table of names, ages and so on.")
    ] = None,
    day_first: Annotated[
        bool | None, _TableOption("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
) -> None:
    """Load a data set as a library, and make it current."""
    if name is not None and ctx.obj.library not in (None, name):
        raise InputError(f"--name ({name}) and --library ({ctx.obj.library}) differ. Give one of them.")
    columns = {"user": user_column, "item": item_column, "rating": rating_column, "time": time_column}
    with connect(ctx) as r:
        if with_tmdb:
            r.require_tmdb()
        previous_name = _get_current_name(r)
        with show_progress() as progress:
            info = r.load(
                source,
                ctx.obj.library if name is None else name,
                columns={role: column for role, column in columns.items() if column is not None},
                top=top,
                items=items,
                people=people,
                day_first=day_first,
                unrated=_parse_unrated(unrated),
                prepare=prepare,
                progress=progress,
            )
        out = Output(ctx.obj.json, info)
        # With --json there must be exactly one document.
        if not (with_tmdb and out.json):
            notes = [*info.notes, *_get_migration_hints(r, previous_name, info.name)]
            out.say(info, f"Loaded {_format_size(info)}", notes)
        if with_tmdb:
            try:
                with show_progress() as progress:
                    summary = r.fetch_details(progress=progress)
            except TmdbError as error:
                raise TmdbError(f"{error} {_RESUME_HINT}") from None
            out.say(to_json_value(info) | {"tmdb": summary}, summary.label, [TMDB_NOTICE])


def libraries(ctx: Context) -> None:
    """List the libraries, and mark the current one."""
    with connect(ctx) as r:
        infos, current_name = r.libraries(), _get_current_name(r)
    rows = []
    for info in infos:
        counts = (f"{count:,}" for count in (info.people, info.films, info.ratings))
        rows.append(("*" if info.name == current_name else "", info.label, info.source, *counts))
    table = Table(
        ("", "Library", "Source", "People", "Films", "Ratings"),
        rows,
        note="* is the current one. The counts are those of each data set as loaded.",
        placeholder="There is none yet. Try `recommendare load demo`.",
    )
    data = [to_json_value(info) | {"current": info.name == current_name} for info in infos]
    Output(ctx.obj.json).show(data, "Libraries", table)


def use(ctx: Context, name: LibraryName) -> None:
    """Make a library the current one."""
    with connect(ctx) as r:
        previous_name = _get_current_name(r)
        info = r.use(name)
        hints = _get_migration_hints(r, previous_name, info.name)
    Output(ctx.obj.json, info).say(info, f"Now using {_format_size(info)}", hints)


def delete_library(ctx: Context, name: LibraryName, assume_yes: options.AssumeYes = False) -> None:
    """Delete a library, with everything entered in it."""
    with connect(ctx) as r:
        confirm(r.deletion_warning(name), assume_yes)
        r.delete_library(name)
    Output(ctx.obj.json).say({"deleted": name}, f"Deleted {name}")


def _parse_unrated(text: str | None) -> float | Literal["none"] | None:
    if text is None:
        return None
    try:
        return "none" if text.lower() == "none" else float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"--unrated takes a number or none; got {text[:40]!r}.") from None


def _format_size(info: LibraryInfo) -> str:
    users = format_count(info.people, "person", "people")
    return f"{format_count(info.ratings, 'rating')} of {format_count(info.films, 'film')} by {users}"


def _get_current_name(r: Recommendare) -> str | None:
    try:
        return r.info().name
    except NoLibraryError, CorruptionError:
        return None


def _get_migration_hints(r: Recommendare, previous_name: str | None, current_name: str) -> list[str]:
    if previous_name is None or previous_name == current_name or not r.travellers(previous_name):
        return []
    return [f"To bring people's ratings and lists along: recommendare bring {shlex.quote(previous_name)}"]
