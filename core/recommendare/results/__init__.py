"""The immutable results of the public API. This module has those about libraries, users and movies.

Field names are also the keys of `--json` output, and `LibraryInfo` and `HistoryRow` are stored by them.

    comparisons  several algorithms' lists side by side
    details      movie details from TMDB
    experiments  plans and runs
    friends      graphs and friend suggestions
    histories    imports and exports
    stores       backups and `doctor`
    tastes       group recommendations and taste summaries
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recommendare.records import Id, Mark, Movie, Scale, User


@dataclass(frozen=True, slots=True)
class Reason:
    """One term of a score.

    Attributes:
        text: The term in words, which `str()` also gives.
        weight: Positive if the term raises the score, and negative if it lowers it.
        movie_id: The movie that the term comes from, if any.
        user_id: The user that the term comes from, if any.
    """

    text: str
    weight: float
    movie_id: Id | None = None
    user_id: Id | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Recommendation:
    """A recommended movie.

    Attributes:
        movie_id, title, year, genres: From the movie's record.
        predicted_rating: The user's predicted rating, on the library's scale.
        score: The value that the list is ordered by.
        reasons: The main terms of the score.
        fallback: Whether the algorithm had no value for the movie, so that a simpler one supplied it.
        interval: The 80% prediction interval of the rating, if the algorithm has one.
        on_watchlist: Whether the movie is on the user's watchlist.
    """

    movie_id: Id
    title: str
    year: int | None
    predicted_rating: float
    score: float
    reasons: tuple[Reason, ...] = ()
    genres: tuple[str, ...] = ()
    fallback: bool = False
    interval: tuple[float, float] | None = None
    on_watchlist: bool = False


@dataclass(frozen=True, slots=True)
class ExplanationStep:
    """One step of an algorithm's calculation.

    Attributes:
        title: The step's name and result.
        columns, rows: A table of its terms, formatted for display.
        note: How the terms are combined.
    """

    title: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    note: str = ""


@dataclass(frozen=True, slots=True)
class Explanation:
    """A prediction for one user and one movie, with its calculation.

    Attributes:
        movie: The movie's record.
        algorithm: The algorithm's name.
        predicted_rating, fallback, interval: As in `Recommendation`.
        own_rating, mark: The user's rating and mark, if any.
        rating_count, mean_rating: Over all users who rated the movie.
        histogram: The number of the movie's ratings in each tenth of the scale.
        workings: The steps of the calculation.
    """

    movie: Movie
    algorithm: str
    predicted_rating: float
    fallback: bool
    own_rating: float | None
    rating_count: int
    mean_rating: float | None
    histogram: tuple[int, ...]
    workings: tuple[ExplanationStep, ...]
    interval: tuple[float, float] | None
    mark: Mark | None


@dataclass(frozen=True, slots=True)
class MovieRow:
    """A result of a movie search.

    Attributes:
        movie: The movie's record.
        rating_count: The number of users who rated it.
        own_rating, mark: The rating and mark of the user that the search was for, if any.
    """

    movie: Movie
    rating_count: int
    own_rating: float | None = None
    mark: Mark | None = None


@dataclass(frozen=True, slots=True)
class UserRow:
    """A result of a user search.

    Attributes:
        person: The user's record.
        rating_count: The number of movies they rated.
    """

    person: User
    rating_count: int


@dataclass(frozen=True, slots=True)
class UserProfile:
    """A user with a summary of their ratings.

    Attributes:
        person: The user's record. Its `likes` are the genres they stated.
        rating_count, mean_rating: Over all of their ratings. The mean is None if there are none.
        earned_likes: The genres of the movies to which they gave the maximum rating.
    """

    person: User
    rating_count: int
    mean_rating: float | None
    earned_likes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A user who is similar to another.

    Attributes:
        person: The neighbour's record.
        similarity: The cosine similarity of the two users.
        films_in_common: The number of movies that both rated.
    """

    person: User
    similarity: float
    films_in_common: int


@dataclass(frozen=True, slots=True)
class Deviation:
    """The Slope One deviation of two movies.

    Attributes:
        value: The mean of the first movie's rating minus the second's, or None if `count` is 0.
        count: The number of users who rated both.
    """

    value: float | None
    count: int


@dataclass(frozen=True, slots=True)
class AlgorithmInfo:
    """A movie algorithm.

    Attributes:
        name: The value for `algorithm=`.
        summary: A one-line description.
        settings: The default value of each setting.
        predicts_ratings: False if it only ranks, so that another model predicts the ratings.
    """

    name: str
    summary: str
    settings: Mapping[str, Any]
    predicts_ratings: bool


@dataclass(frozen=True, slots=True)
class DatasetSource:
    """A data set that can be loaded by name.

    Attributes:
        name: The value to pass to `load`.
        description: A one-line description.
        download_bytes: The size of the download, or 0 for a bundled data set.
    """

    name: str
    description: str
    download_bytes: int = 0


@dataclass(frozen=True, slots=True)
class LibraryInfo:
    """A library and its data set.

    Attributes:
        name: The library's name.
        source: The data set's name.
        people, films, ratings: The numbers of users, movies and ratings.
        scale: The rating scale.
        genres, occupations: The labels that occur in the data set.
        similarity_basis: What user similarity is computed from: `profiles` or `ratings`.
        generated: Whether the users and ratings are synthetic.
        notes: What loading assumed, dropped or replaced.
    """

    name: str
    source: str
    people: int
    films: int
    ratings: int
    scale: Scale
    genres: tuple[str, ...]
    occupations: tuple[str, ...]
    similarity_basis: str
    generated: bool
    notes: tuple[str, ...]

    @property
    def label(self) -> str:
        """The name, marked if the data is synthetic."""
        return f"{self.name} (generated)" if self.generated else self.name


@dataclass(frozen=True, slots=True)
class Edit:
    """One saved change.

    Attributes:
        id: The value to pass to `undo`.
        label: A description, such as `Rated Arrival 4.2`.
    """

    id: str
    label: str


@dataclass(frozen=True, slots=True)
class TrainingProgress:
    """The progress of a background fit.

    Attributes:
        model: The model's name.
        stage, done, total: As passed to a progress callback.
    """

    model: str
    stage: str
    done: float
    total: float
