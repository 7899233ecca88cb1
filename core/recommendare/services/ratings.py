"""Reading and writing ratings, and marks such as the watchlist."""

from collections.abc import Mapping

from recommendare import storage
from recommendare.records import Id, Mark
from recommendare.services.session import Session
from recommendare.text import round_rating


class RatingService:
    """Reads and writes the ratings and marks of the open library."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def user_rate_movie(self, user: Id, movie: Id, rating: float) -> None:
        """Save a rating, replacing any earlier one of the same movie.

        Args:
            user: The user's id.
            movie: The movie's id.
            rating: A value on the library's scale.

        Raises:
            NotFoundError: `user` or `movie` is unknown.
            InputError: `rating` is not a number on the scale.
        """
        self.rate_movies(user, {movie: rating})

    def rate_movies(self, user: Id, ratings: Mapping[Id, float]) -> None:
        """Save several ratings atomically, as one change.

        Args:
            user: The user's id.
            ratings: Ratings by movie id.

        Raises:
            NotFoundError: `user` or a movie is unknown.
            InputError: A rating is not a number on the scale.
        """
        self._session.write(lambda library: storage.plan_rate_movies(library, user, ratings))

    def remove_rating(self, user: Id, movie: Id) -> None:
        """Remove a rating, even one from the data set.

        Args:
            user: The user's id.
            movie: The movie's id.

        Raises:
            NotFoundError: `user` or `movie` is unknown, or the user has not rated the movie.
        """
        self._session.write(lambda library: storage.plan_remove_rating(library, user, movie))

    def ratings(self, user: Id) -> dict[Id, float]:
        """Return a user's ratings by movie id.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            viewer = data.get_viewer_by_id(user)
            pairs = zip(viewer.films.tolist(), viewer.values.tolist(), strict=True)
            return {data.films.ids[movie]: round_rating(rating) for movie, rating in pairs}

    def mark_movie(self, user: Id, movie: Id, mark: Mark | None) -> None:
        """Set or clear a user's mark on a movie.

        Args:
            user: The user's id.
            movie: The movie's id.
            mark: `seen`, `dismissed`, `watchlist` or `unseen`; None clears the mark.

        Raises:
            NotFoundError: `user` or `movie` is unknown.
            InputError: `mark` is unknown.
        """
        self._session.write(lambda library: storage.plan_mark_movie(library, user, movie, mark))

    def marks(self, user: Id) -> dict[Id, Mark]:
        """Return a user's marks by movie id.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            marks = data.marks.get(data.users.get_index(user), {})
            return {data.films.ids[movie]: mark for movie, mark in marks.items()}
