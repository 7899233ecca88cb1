"""Recommendations for a group, and the summary of one user's taste."""

from dataclasses import dataclass

from recommendare.records import Id, User


@dataclass(frozen=True, slots=True)
class MemberRating:
    """One group member's rating of a recommended movie.

    Attributes:
        user_id, name: The member's id and display name.
        rating: Their own rating if `rated`, and otherwise a prediction.
        seen: Whether they have rated the movie or marked it as seen.
        rated: Whether they have rated it.
    """

    user_id: Id
    name: str
    rating: float
    seen: bool
    rated: bool


@dataclass(frozen=True, slots=True)
class GroupRecommendation:
    """A movie recommended for a group.

    Attributes:
        movie_id, title, year, genres: From the movie's record.
        score: The mean of the members' ratings or, with `least-misery`, the lowest.
        members: Each member's rating.
    """

    movie_id: Id
    title: str
    year: int | None
    genres: tuple[str, ...]
    score: float
    members: tuple[MemberRating, ...]


@dataclass(frozen=True, slots=True)
class TasteRow:
    """A user's ratings in one genre or decade.

    Attributes:
        label: The genre or decade.
        count: The number of the user's ratings in it.
        share, crowd_share: Its fraction of the user's ratings, and of all ratings.
        mean, crowd_mean: The user's mean rating, and everyone's mean rating of the same movies.
    """

    label: str
    count: int
    share: float
    crowd_share: float
    mean: float
    crowd_mean: float


@dataclass(frozen=True, slots=True)
class HeldOutErrors:
    """The leave-one-out errors in predicting a user's ratings.

    Attributes:
        rmse, mae: The model's root mean squared error and mean absolute error.
        crowd_rmse: The RMSE of predicting each movie's mean rating by other users.
    """

    rmse: float
    mae: float
    crowd_rmse: float


@dataclass(frozen=True, slots=True)
class Taste:
    """A user's ratings compared with everyone's.

    Attributes:
        person: The user's record.
        rating_count: The number of their ratings.
        histogram, crowd_histogram: The number of their ratings, and of all, in each tenth of the scale.
        genres, decades: One row for each in which they rated a movie.
        held_out: None if it was not requested, or if they have too few ratings.
    """

    person: User
    rating_count: int
    histogram: tuple[int, ...]
    crowd_histogram: tuple[int, ...]
    genres: tuple[TasteRow, ...]
    decades: tuple[TasteRow, ...]
    held_out: HeldOutErrors | None
