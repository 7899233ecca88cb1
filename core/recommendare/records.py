"""The records that a library holds."""

from dataclasses import dataclass
from typing import Literal

Id = int | str
"""A user's or movie's id: an integer if the data set's whole id column is integers, otherwise a string."""

Mark = Literal["seen", "dismissed", "watchlist", "unseen"]
"""A user's status for a movie, apart from a rating. `seen` and `dismissed` exclude it from their lists."""

# Ratings are stored as float32, so a threshold allows for that rounding.
_RELATIVE_TOLERANCE = 1e-6


@dataclass(frozen=True, slots=True)
class Movie:
    """A movie of a library's catalogue.

    Attributes:
        other_titles: Original and translated titles, which search and imports also match.
        imdb_id: The number of its IMDb id, without `tt`.
        added: True if a user added it; False if it came with the data set.
    """

    id: Id
    title: str = ""
    year: int | None = None
    genres: tuple[str, ...] = ()
    other_titles: tuple[str, ...] = ()
    imdb_id: int | None = None
    tmdb_id: int | None = None
    added: bool = False

    @property
    def name(self) -> str:
        """The title, or `Item ID` if the data set has none."""
        return self.title or f"Item {self.id}"

    @property
    def label(self) -> str:
        """The name and the year, as in `Heat (1995)`."""
        return f"{self.name} ({self.year})" if self.year else self.name


@dataclass(frozen=True, slots=True)
class User:
    """A user of a library.

    Attributes:
        likes: The genres that the user says they like.
        added: True if the user registered here; False if they came with the data set.
    """

    id: Id
    name: str = ""
    age: int | None = None
    gender: str = ""
    occupation: str = ""
    zip_code: str = ""
    likes: tuple[str, ...] = ()
    added: bool = False

    @property
    def label(self) -> str:
        """The name, or `Person ID` if there is none."""
        return self.name or f"Person {self.id}"


@dataclass(frozen=True, slots=True)
class Scale:
    """A rating scale.

    Attributes:
        lowest: The lowest rating in the data set.
        highest: The highest rating in the data set.
        top: The highest rating that may be given.
    """

    lowest: float
    highest: float
    top: float

    @property
    def like_threshold(self) -> float:
        """The lowest rating that counts as a like: four fifths of `top`."""
        return self.top * (0.8 - _RELATIVE_TOLERANCE)

    @property
    def dislike_threshold(self) -> float:
        """The highest rating that counts as a dislike: two fifths of `top`."""
        return self.top * (0.4 + _RELATIVE_TOLERANCE)

    @property
    def top_threshold(self) -> float:
        """The lowest rating that counts as `top`."""
        return self.top * (1 - _RELATIVE_TOLERANCE)

    def from_stars(self, stars: float, out_of: float = 5) -> float:
        """Convert a rating to this scale: 7 out of 10 is 3.5 if `top` is 5."""
        return round(stars / out_of * self.top, 6)
