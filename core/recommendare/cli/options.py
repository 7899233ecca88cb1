"""The arguments and options that several commands share, with their parsers and shell completion."""

import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any

from typer import Argument, Context, Option

from recommendare.errors import InputError, RecommendareError, format_unknown_name
from recommendare.filters import Filters, parse_years
lazy from recommendare import Recommendare

_MAX_USERS = 50
# A comma separates two algorithms, unless a NAME=VALUE setting follows it.
_ALGORITHM_SEPARATOR = re.compile(r",(?![^,:]*=)")


def _make_completer(list_names: Callable[[Recommendare, str], Iterable[str]]) -> Callable[..., list[str]]:
    def complete(ctx: Context, incomplete: str) -> list[str]:
        try:
            with Recommendare(ctx.obj and ctx.obj.library, mongodb=ctx.obj and ctx.obj.mongodb) as r:
                names = list(list_names(r, incomplete))
        except RecommendareError:
            return []
        # The shell inserts a completion unquoted, so omit names that contain spaces or metacharacters.
        return [name for name in names if re.sub("[-_.]", "", name).isalnum()]

    return complete


complete_algorithm = _make_completer(lambda r, _: (algorithm.name for algorithm in r.algorithms()))
complete_genre = _make_completer(lambda r, _: r.info().genres)
complete_library = _make_completer(lambda r, _: (library.name for library in r.libraries()))
complete_user = _make_completer(
    lambda r, prefix: (row.person.name or str(row.person.id) for row in r.search_users(prefix, _MAX_USERS))
)

User = Annotated[str, Argument(metavar="USER", help="A person's id or name.", autocompletion=complete_user)]
Movie = Annotated[str, Argument(metavar="MOVIE", help="A film's id or title, which may end in (year).")]
Count = Annotated[int, Option("--count", "-n", min=1, help="How many to list.")]
AssumeYes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]

AlgorithmName = Annotated[
    str | None,
    Option(
        "--algorithm",
        "-a",
        metavar="NAME",
        help="One that `algorithms` lists.",
        autocompletion=complete_algorithm,
    ),
]
Neighbours = Annotated[int | None, Option("--neighbours", "-k", help="How many similar people to ask.")]
Seed = Annotated[int | None, Option("--seed", help="Makes a random draw repeatable.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting; may be repeated.")
]

_FilterOption = partial(Option, rich_help_panel="Filters")
_GenreOption = partial(_FilterOption, metavar="GENRE", autocompletion=complete_genre)
Genres = Annotated[
    list[str] | None, _GenreOption("--genre", help="Only films with one of these; may be repeated.")
]
Without = Annotated[list[str] | None, _GenreOption("--without", help="No film with this; may be repeated.")]
Years = Annotated[
    str | None, _FilterOption(metavar="FROM-TO", help="Such as 1990-2005, 1990-, -1960 or 1999.")
]
Gems = Annotated[float, _FilterOption(metavar="-1..1", help="From crowd favourites to hidden gems.")]
Variety = Annotated[
    float, _FilterOption(metavar="0..1", help="Keeps one series or kind from filling the list.")
]


def parse_filters(
    genres: list[str] | None, without: list[str] | None, years: str | None, gems: float, variety: float
) -> Filters:
    return Filters(_split_commas(genres), _split_commas(without), *parse_years(years or ""), gems, variety)


def parse_algorithm_specs(values: list[str] | None) -> list[str]:
    """Split `["popular,cosine:neighbours=5,seed=1"]` into `["popular", "cosine:neighbours=5,seed=1"]`."""
    return [spec.strip() for value in values or () for spec in _ALGORITHM_SEPARATOR.split(value)]


def parse_settings(assignments: list[str] | None, **flags: int | None) -> dict[str, Any]:
    """Merge the NAME=VALUE `assignments` of `--set` with the `flags` that were given, such as `seed`."""
    settings: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if not assignments:
        return settings
    valid_names = [*flags, *(name for algorithm in Recommendare.algorithms() for name in algorithm.settings)]
    for assignment in assignments:
        name, _, text = (part.strip() for part in assignment.partition("="))
        name = name.lower().replace("-", "_")
        if not (name and text):
            raise InputError(f"--set takes NAME=VALUE, such as neighbours=5; got {assignment!r}.")
        if name not in valid_names:
            raise InputError(format_unknown_name("setting", name, valid_names))
        try:
            value = json.loads(text, parse_constant=str)
        except ValueError:
            value = text
        if settings.setdefault(name, value) != value:
            raise InputError(f"The setting {name} is given twice, as {settings[name]!r} and as {value!r}.")
    return settings


def _split_commas(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
