"""The options with which a user overrides what the readers would infer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from recommendare.errors import InputError
from recommendare.validation import check_float

MAX_RATING = 1e6

type ColumnChoices = Mapping[str, str | int]


@dataclass(frozen=True)
class LoadOptions:
    """How to read a ratings table. Whatever is not set is inferred.

    Attributes:
        columns: For `user`, `item`, `rating` or `time`: the column's name, or its number from 1.
        top: The maximum of the table's rating scale.
        items: A table of item attributes, as a path or in-memory data.
        people: A table of user attributes, as a path or in-memory data.
        day_first: How to parse dates such as 01/02/2024.
        unrated: The value that means "not rated", or "none" if every value is a rating.
    """

    columns: ColumnChoices = field(default_factory=dict)
    top: float | None = None
    items: Any = None
    people: Any = None
    day_first: bool | None = None
    unrated: float | Literal["none"] | None = None

    def __post_init__(self) -> None:
        if self.top is not None:
            check_float(self.top, "top", 0, MAX_RATING, exclusive_minimum=True)
        if isinstance(self.unrated, str) and self.unrated != "none":
            raise InputError(f'unrated must be a number or "none"; got {self.unrated!r}.', "unrated")
        if self.unrated not in (None, "none"):
            check_float(self.unrated, "unrated", -MAX_RATING, MAX_RATING)
        if not isinstance(self.columns, Mapping):
            message = f'columns must be a dictionary such as {{"rating": "stars"}}; got {self.columns!r}.'
            raise InputError(message, "columns")

    @property
    def has_values(self) -> bool:
        """Whether any option is set."""
        others = (self.top, self.items, self.people, self.day_first, self.unrated)
        return bool(self.columns) or any(option is not None for option in others)


@dataclass(frozen=True)
class HistoryOptions:
    """How to read a viewing history. Whatever is not set is inferred.

    Attributes:
        out_of: The maximum of the file's rating scale.
        day_first: How to parse dates such as 01/02/2024.
        rating_column: The column of the user's own rating: its name, or its number from 1.
        profile: The user's profile, in an export that has several.
    """

    out_of: float | None = None
    day_first: bool | None = None
    rating_column: str | int | None = None
    profile: str | None = None
