"""Several algorithms' lists for one user, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

MARKER_LEGEND = "● in every list  ○ in some"


@dataclass(frozen=True)
class RankedScore:
    """What one algorithm makes of one movie or friend.

    Attributes:
        rank: From 1, continuing beyond the end of the list. None if the item is not a candidate.
        score: The value that the list is ordered by, or None.
        predicted_rating: Set for a movie.
        arithmetic: The calculation of the score, for a friend.
    """

    rank: int | None
    score: float | None
    predicted_rating: float | None = None
    arithmetic: str = ""

    @property
    def formatted_score(self) -> str:
        """The score to about four significant digits."""
        if self.score is None:
            return "–"
        return f"{self.score:,.0f}" if abs(self.score) >= 1000 else f"{self.score:.4g}"


@dataclass(frozen=True)
class ComparisonEntry:
    """A movie or a friend in at least one of the lists.

    Attributes:
        id, label: The item's id and display name.
        places: Its rank and score by algorithm.
        listed_by: The algorithms whose lists contain it.
    """

    id: Any
    label: str
    places: Mapping[str, RankedScore]
    listed_by: tuple[str, ...]


@dataclass(frozen=True)
class Overlap:
    """How much two algorithms' lists have in common.

    Attributes:
        algorithms: The two algorithms.
        shared: The number of items in both lists.
        same_place: The number of items at the same rank in both.
        jaccard: `shared` divided by the number of items in either list; 1 if both are empty.
    """

    algorithms: tuple[str, str]
    shared: int
    same_place: int
    jaccard: float


@dataclass(frozen=True)
class Comparison:
    """The lists of several algorithms for one user.

    Attributes:
        person, label: The user's id and display name.
        lists: The entries, best first, by algorithm.
        overlaps: One for each pair of algorithms.
        notes: Caveats to show with the lists.
    """

    person: Any
    label: str
    lists: Mapping[str, tuple[ComparisonEntry, ...]]
    overlaps: tuple[Overlap, ...]
    notes: tuple[str, ...] = ()

    def get_marker(self, entry: ComparisonEntry) -> str:
        """Return ● if the entry is in every list, ○ if it is in several, and otherwise a space."""
        if len(entry.listed_by) == len(self.lists):
            return "●"
        return "○" if len(entry.listed_by) > 1 else " "


def compute_overlaps(lists: Mapping[str, list[Any]]) -> tuple[Overlap, ...]:
    """Return the overlap of every pair of lists, given the items of each by algorithm."""
    overlaps = []
    for (first_name, first), (second_name, second) in combinations(lists.items(), 2):
        shared_count, union_count = len(set(first) & set(second)), len({*first, *second})
        same_rank_count = sum(a == b for a, b in zip(first, second, strict=False))
        jaccard = shared_count / union_count if union_count else 1.0
        overlaps.append(Overlap((first_name, second_name), shared_count, same_rank_count, jaccard))
    return tuple(overlaps)
