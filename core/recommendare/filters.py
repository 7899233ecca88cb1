"""Filters and reranking options for a list of recommendations, common to every algorithm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from recommendare.errors import InputError
from recommendare.validation import PositiveInt, Range, UnitFloat, validate_fields


@dataclass(frozen=True)
class Filters:
    """Restricts and reranks a list.

    Attributes:
        genres: A movie must have at least one of these.
        without: A movie must have none of these genres.
        year_from: The earliest year. Either bound excludes movies that have no year.
        year_to: The latest year.
        gems: From -1, which favours popular movies, to 1, which favours rarely rated ones.
        variety: From 0 to 1: the penalty on a movie's similarity to those ranked above it.

    Raises:
        InputError: If a value is out of range, or `year_from` is greater than `year_to`.
    """

    genres: Sequence[str] = ()
    without: Sequence[str] = ()
    year_from: PositiveInt | None = None
    year_to: PositiveInt | None = None
    gems: Annotated[float, Range(-1, 1)] = 0
    variety: UnitFloat = 0

    def __post_init__(self) -> None:
        validate_fields(self)
        for field in ("genres", "without"):
            names = getattr(self, field) or ()
            if not isinstance(names, str | list | tuple | set | frozenset):
                raise InputError(f"{field} must be a list of genres; got a {type(names).__name__}.", field)
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(map(str, names)))
        if self.year_from and self.year_to and self.year_from > self.year_to:
            raise InputError(
                f"year_from ({self.year_from}) must not be greater than year_to ({self.year_to}).", "years"
            )

    @property
    def years(self) -> str:
        """The range of years, as in `1990-2005` or `1990-`; empty if there is none."""
        return f"{self.year_from or ''}-{self.year_to or ''}" if self.year_from or self.year_to else ""

    def __str__(self) -> str:
        parts = [" or ".join(self.genres), *(f"no {genre}" for genre in self.without), self.years]
        if self.gems:
            parts.append("hidden gems" if self.gems > 0 else "crowd favourites")
        if self.variety:
            parts.append("varied")
        return ", ".join(filter(None, parts))


NO_FILTERS = Filters()


def parse_years(text: str) -> tuple[int | None, int | None]:
    """Parse a year or a range of years into `(year_from, year_to)`; an open end is None.

    Raises:
        InputError: If `text` is neither.
    """
    match = re.fullmatch(r"\s*(\d{4})?\s*([-–]|\.\.|to)?\s*(\d{4})?\s*", text)
    if match is None or (match[3] and not match[2]):
        raise InputError(f"years must look like 1990-2005, 1990-, -1960 or 1999; got {text[:40]!r}.", "years")
    first, separator, last = match.groups()
    if not separator:
        last = first
    return int(first) if first else None, int(last) if last else None
