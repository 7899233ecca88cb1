"""A user's history independent of any catalogue, and the results of importing and exporting it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path
from typing import Literal, NamedTuple

from recommendare.records import Id, Movie, Scale, User
from recommendare.text import format_count

MatchStatus = Literal["matched", "ambiguous", "not_in_catalogue", "skipped"]
MatchChoices = Mapping[int, Id | None]
"""By row index in the preview: the id of the chosen movie, or None to reject all candidates."""

MATCH_STATUS_LABELS: dict[MatchStatus, str] = {
    "matched": "matched",
    "ambiguous": "ambiguous",
    "not_in_catalogue": "not in this catalogue",
    "skipped": "skipped",
}
SEEN, WATCHLIST, DISMISSED = MARKS = ("seen", "watchlist", "dismissed")
ALREADY_HERE = "already here"
EXPORT_FORMATS = {
    "csv": "For a spreadsheet, or to import here",
    "json": "For programs, or to import here",
    "letterboxd": "For Letterboxd's importer",
}


# The class name and the fields are part of the storage format: a stored digest covers the repr.
@dataclass(frozen=True, slots=True)
class HistoryRow:
    """A user's entry about one movie.

    Attributes:
        title, year, other_titles, imdb_id, tmdb_id: What the source gives to identify the movie.
        rating, out_of: The rating, if any, and the maximum of its scale.
        time: Unix seconds, or 0 if unknown.
        mark: `seen`, `watchlist`, `dismissed` or empty.
        lists: The names of the lists that contain the movie.
        positions: Its position in each of `lists`, from 1, or 0 if unknown. Empty if all are unknown.
        movie_id, data_set: If the row was exported from a library, its id there and that data set's name.
        not_a_film: The kind of item if it is not a movie, such as a series. Then only an id can match it.
        problem: Why the row cannot be imported, if it cannot.
        uri: Set only if the history has another movie with this title and year. The user must then choose.
        series: The title's prefix, if the title suggests an episode. Then only an exact title matches.
        scale_starts_at_zero: Whether 0 is a rating. Low ratings are then raised to the library's lowest.
    """

    title: str = ""
    year: int | None = None
    rating: float | None = None
    out_of: float = 5
    time: int = 0
    mark: str = ""
    lists: tuple[str, ...] = ()
    other_titles: tuple[str, ...] = ()
    imdb_id: int | None = None
    tmdb_id: int | None = None
    movie_id: str = ""
    data_set: str = ""
    not_a_film: str = ""
    problem: str = ""
    positions: tuple[int, ...] = ()
    uri: str = ""
    series: str = ""
    scale_starts_at_zero: bool = False

    @property
    def list_positions(self) -> dict[str, int]:
        """`positions` by list name."""
        return dict(zip(self.lists, chain(self.positions, repeat(0)), strict=False))

    @property
    def label(self) -> str:
        """The title or, without one, an id; followed by the year."""
        name = self.title or (f"tt{self.imdb_id:07}" if self.imdb_id else "")
        name = name or (f"TMDB {self.tmdb_id}" if self.tmdb_id else f"Item {self.movie_id or '?'}")
        return f"{name} ({self.year})" if self.year else name

    @property
    def remarks(self) -> str:
        """The mark and the list names, separated by commas."""
        return ", ".join(filter(None, (self.mark, *self.lists)))

    def convert_rating(self, scale: Scale) -> float | None:
        """Return the rating on a library's scale."""
        if self.rating is None:
            return None
        rating = scale.from_stars(self.rating, self.out_of)
        return max(rating, min(scale.lowest, scale.top / 5)) if self.scale_starts_at_zero else rating

    def merge_with(self, other: HistoryRow) -> HistoryRow:
        """Combine two rows about one movie. The later rating wins; on a tie, that of `other`."""
        is_other_later = other.rating is not None and (self.rating is None or other.time >= self.time)
        winner = other if is_other_later else self
        positions = self.list_positions | other.list_positions
        return replace(
            winner,
            time=max(self.time, other.time) if winner.rating is None else winner.time,
            mark=SEEN if SEEN in (self.mark, other.mark) else other.mark or self.mark,
            lists=tuple(positions),
            positions=tuple(positions.values()) if any(positions.values()) else (),
        )


@dataclass(frozen=True, slots=True)
class History:
    """The contents of an export.

    Attributes:
        source: The name of the site or format.
        rows: The rows of its main file.
        extras: The movies that occur only in its other files: watched, watchlist and lists.
        notes: What was assumed or could not be read.
        columns: The columns and files that were used.
        has_distinct_movies: Whether the site guarantees that no two rows are the same movie.
    """

    source: str
    rows: tuple[HistoryRow, ...]
    extras: tuple[HistoryRow, ...] = ()
    notes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    has_distinct_movies: bool = False


class MatchDecision(NamedTuple):
    """What the user decided about a row in an earlier import: the movie it is, or those it is not."""

    movie_id: Id | None = None
    rejected_ids: tuple[Id, ...] = ()


@dataclass(frozen=True, slots=True)
class ImportRow:
    """The outcome of matching one row.

    Attributes:
        row: The row as read.
        rating: Its rating on the library's scale.
        status: `matched`, `ambiguous`, `not_in_catalogue` or `skipped`.
        movie: The match, if there is one.
        candidates: The movies to choose from, if the row is ambiguous.
        note: Why the row is skipped or has no effect.
        rejected_ids: The movies that the row is known not to be.
        replaced_id: The movie that the row would be without the user's current choice.
        is_new: False if importing the row would not change the profile that it was previewed for.
    """

    row: HistoryRow
    rating: float | None
    status: MatchStatus
    movie: Movie | None = None
    candidates: tuple[Movie, ...] = ()
    note: str = ""
    rejected_ids: tuple[Id, ...] = ()
    replaced_id: Id | None = None
    is_new: bool = True


@dataclass(frozen=True, slots=True)
class ImportChanges:
    """How much an import changes.

    Attributes:
        ratings, marks, listed, kept: The numbers of changed ratings, marks, list entries and kept rows.
        newer_here: The number of movies left unchanged because the user edited them here more recently.
    """

    ratings: int
    marks: int
    listed: int
    kept: int
    newer_here: int

    def format_summary(self, verb: str) -> str:
        """Return the counts in one line that starts with `verb`."""
        counts = _format_counts(self.ratings, self.marks, self.listed, self.kept)
        summary = f"{verb} {counts}" if counts else "Nothing new to import"
        if self.newer_here:
            summary += f"; {format_count(self.newer_here, 'film')} changed here later left alone"
        return summary


@dataclass(frozen=True, slots=True)
class ImportPreview:
    """The outcome of matching a history.

    Attributes:
        history: The history.
        rows: One for each of its `rows`, and then of its `extras`.
        larger_catalogue: The name of a data set to load, if many movies are missing.
        changes: What the import would change, if it was previewed for a user.
    """

    history: History
    rows: tuple[ImportRow, ...]
    larger_catalogue: str | None = None
    changes: ImportChanges | None = None

    def count(self, status: MatchStatus) -> int:
        """Return the number of rows with a status."""
        return sum(row.status == status for row in self.rows)

    @property
    def summary(self) -> str:
        """The number of rows with each status, in one line."""
        return ", ".join(f"{self.count(status):,} {label}" for status, label in MATCH_STATUS_LABELS.items())

    @property
    def advice(self) -> str:
        """A suggestion to load `larger_catalogue`, or empty."""
        if not self.larger_catalogue:
            return ""
        share = self.count("not_in_catalogue") / (len(self.rows) - self.count("skipped"))
        return f"This catalogue lacks {share:.0%} of these films. {self.larger_catalogue} has far more."


@dataclass(frozen=True, slots=True)
class ImportResult(ImportChanges):
    """A completed import, with the counts of `ImportChanges`.

    Attributes:
        user: The id of the user, who may have been registered by the import.
        preview: The outcome of each row.
    """

    user: Id
    preview: ImportPreview

    @property
    def summary(self) -> str:
        """The counts in one line."""
        return self.format_summary("Imported")


@dataclass(frozen=True, slots=True)
class UserMigration:
    """A user of another library, and how much `bring` would copy.

    Attributes:
        person: The user's record in the source library.
        ratings, marks, listed, kept, friendships: The number of new entries of each kind.
    """

    person: User
    ratings: int
    marks: int
    listed: int
    kept: int
    friendships: int

    @property
    def summary(self) -> str:
        """The counts in one line."""
        counts = _format_counts(self.ratings, self.marks, self.listed, self.kept, self.friendships)
        return counts or "the profile"


@dataclass(frozen=True, slots=True)
class ExportResult:
    """A completed export.

    Attributes:
        movie_count: The number of movies written.
        paths: The files written. Only Letterboxd's format can need more than one.
    """

    movie_count: int
    paths: tuple[Path, ...]

    def format_summary(self, first_path: str) -> str:
        """Return a one-line summary that shows the first file as `first_path`."""
        names = " and ".join([first_path, *(path.name for path in self.paths[1:])])
        return f"Wrote {format_count(self.movie_count, 'film')} to {names}"


def _format_counts(*counts: int) -> str:
    nouns = ("rating", "mark", "listed film", "kept row", "friendship")
    return ", ".join(format_count(count, noun) for count, noun in zip(counts, nouns, strict=False) if count)
