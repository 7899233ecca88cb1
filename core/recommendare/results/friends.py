"""The results of the friend API. The command line prints field names as JSON keys, so they are stable."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from recommendare.records import Id, User
from recommendare.text import format_count

CLASSIC_ALGORITHMS = ("common-friends", "influence")
DEFAULT_ALGORITHM = "influence"

ROMEO_AND_JULIET = "romeo-and-juliet"
FACEBOOK = "facebook"
LIBRARY = "library"
"""The graph of the open library's users."""
TASTE = "taste"
"""The pseudo-graph of their nearest neighbours by ratings. It has no friendships."""

_MAX_LISTED_IDS = 8


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A suggestion of `FriendRecommender`. `person` and `mutual_friends` are nodes of its graph."""

    person: Any
    score: float
    mutual_friends: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class FriendAlgorithm:
    """A friend algorithm, as pickers list it."""

    name: str
    summary: str


@dataclass(frozen=True, slots=True)
class Agreement:
    """The ids of the users who get the `same` ordered list from every algorithm, and of the others."""

    algorithms: tuple[str, ...]
    same: tuple[Any, ...]
    different: tuple[Any, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FriendScores:
    """One algorithm's metrics in a friend experiment. A hit is a rank of 10 or better.

    A trial is `discarded` if the held-out friend is not a candidate. `mrr` and `hit_rate` count it as a miss;
    `mean_rank`, `candidate_mrr` and `candidate_hit_rate` exclude it.
    """

    algorithm: str
    trials: int
    discarded: int
    mean_rank: float | None
    mrr: float | None
    hit_rate: float | None
    candidate_mrr: float | None
    candidate_hit_rate: float | None
    note: str = ""


@dataclass(frozen=True, slots=True)
class GraphInfo:
    """A graph's node and edge counts. `notes` say what its reader dropped or assumed."""

    name: str
    people: int
    friendships: int
    generated: bool = False
    notes: tuple[str, ...] = ()
    damaged: bool = False

    @property
    def label(self) -> str:
        """The name, marked if the graph is generated or damaged."""
        if self.damaged:
            return f"{self.name} (damaged)"
        return f"{self.name} (generated)" if self.generated else self.name

    @property
    def size(self) -> str:
        """The counts, as in `11 people, 17 friendships`."""
        users = format_count(self.people, "person", "people")
        return f"{users}, {format_count(self.friendships, 'friendship')}"


@dataclass(frozen=True, slots=True)
class GraphUser:
    """A node of a friend graph."""

    id: Id
    label: str
    friend_count: int

    @property
    def short_label(self) -> str:
        """The label, with the placeholder "Person 12" shortened to "12"."""
        return str(self.id) if self.label == f"Person {self.id}" else self.label


@dataclass(frozen=True, slots=True)
class TasteMatch:
    """`match` is the cosine similarity of two users' ratings, from 0 to 1."""

    match: float
    films_in_common: int


@dataclass(frozen=True, slots=True)
class RelatedUser:
    """A suggested friend, an existing friend or a taste neighbour. `arithmetic` explains the `score`."""

    person: GraphUser
    mutual_friends: tuple[Id, ...] = ()
    score: float | None = None
    arithmetic: str = ""
    taste: TasteMatch | None = None


@dataclass(frozen=True, slots=True)
class FriendSuggestions:
    """The best of a user's `candidates`. `note` says why there are none, or that the algorithm fell back."""

    graph: GraphInfo
    person: GraphUser
    algorithm: str
    suggestions: tuple[RelatedUser, ...]
    candidates: int
    note: str = ""

    def format_score(self, score: float | None) -> str:
        """Return a score as a probability, a count or a decimal, according to the algorithm."""
        if score is None:
            return ""
        if self.algorithm == "learned" and not self.note:
            return f"{score:.1%}"
        return f"{score:,.0f}" if self.algorithm == "common-friends" else format_decimal(score)


def format_decimal(score: float) -> str:
    return f"{score:.4f}" if score < 0.01 else f"{score:.3f}"


@dataclass(frozen=True, slots=True)
class GraphLayout:
    """A subgraph to draw. A position is (x, y) in the unit square, with y pointing down."""

    users: tuple[GraphUser, ...]
    edges: tuple[tuple[Id, Id], ...]
    positions: Mapping[Id, tuple[float, float]]
    shape: Literal["whole", "fan", "chain"]


@dataclass(frozen=True, slots=True)
class FriendRating:
    """A friend's rating of a movie."""

    person: User
    rating: float


@dataclass(frozen=True, slots=True)
class FriendshipImportReport:
    """The edge counts of an edge list that was attached to a library. `skipped` edges have `unknown_ids`."""

    added: int
    already_friends: int
    skipped: int
    unknown_ids: tuple[Id, ...]
    notes: tuple[str, ...]

    @property
    def messages(self) -> list[str]:
        """The report as sentences for the user."""
        messages = [f"Added {format_count(self.added, 'friendship')}."]
        if self.already_friends:
            messages.append(f"{self.already_friends:,} were there already.")
        if self.unknown_ids:
            ids = ", ".join(map(str, self.unknown_ids[:_MAX_LISTED_IDS]))
            if len(self.unknown_ids) > _MAX_LISTED_IDS:
                ids += ", …"
            edges = format_count(self.skipped, "friendship")
            users = format_count(len(self.unknown_ids), "person", "people")
            messages.append(f"Left out {edges} of {users} not in the library: {ids}")
        return [*messages, *self.notes]
