"""Recommendations, predictions and explanations, and the training of the models behind them."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Any

import numpy as np

from recommendare import models
from recommendare.data import MovieData
from recommendare.errors import InputError
from recommendare.filters import NO_FILTERS, Filters
from recommendare.models import Pipeline
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id, Movie
from recommendare.results import AlgorithmInfo, Explanation, Recommendation, TrainingProgress
from recommendare.services.session import Session
from recommendare.validation import check_int
lazy from recommendare.results.tastes import GroupRecommendation, Taste


class RecommendationService:
    """Runs the movie algorithms on the open library."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @staticmethod
    def algorithms() -> list[AlgorithmInfo]:
        """Return the movie algorithms with their settings, the default first. Plugins are included."""
        return [
            AlgorithmInfo(model.name, model.summary, dict(model.defaults), model.predicts_ratings)
            for model in models.get_model_types().values()
        ]

    def recommend(
        self,
        user: Id,
        count: int = 10,
        algorithm: str | None = None,
        *,
        filters: Filters = NO_FILTERS,
        watchlist: bool = False,
        reasons: bool = True,
        **settings: Any,
    ) -> list[Recommendation]:
        """Recommend movies that a user has not rated, seen or dismissed.

        Args:
            user: The user's id.
            count: The maximum number of movies.
            algorithm: A name from `algorithms`; by default `default_algorithm`.
            filters: Restricts and reranks the movies.
            watchlist: Whether to consider only the user's watchlist.
            reasons: Whether to compute each recommendation's `reasons`.
            **settings: The algorithm's settings.

        Returns:
            The recommendations, best first.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: `count`, `algorithm`, a filter or a setting is invalid.
        """
        count = check_int(count, "count", 1)
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            viewer = data.get_viewer_by_id(user)
            eligible = models.compute_eligible_mask(data, viewer, filters)
            if watchlist:
                eligible &= models.create_movie_mask(
                    data, models.get_marked_movies(data, viewer.user_index, "watchlist")
                )
            return models.recommend_movies(pipeline, viewer, eligible, count, filters, with_reasons=reasons)

    def recommend_many(
        self,
        users: Iterable[Id] | None = None,
        count: int = 10,
        algorithm: str | None = None,
        *,
        progress: Progress = ignore_progress,
        **settings: Any,
    ) -> dict[Id, list[Id]]:
        """Recommend for many users in batches, which is much faster than calling `recommend` for each.

        Args:
            users: The users' ids; by default all users.
            count: The maximum number of movies for each user.
            algorithm: A name from `algorithms`.
            progress: The progress callback.
            **settings: The algorithm's settings.

        Returns:
            The movie ids, best first, by user id.

        Raises:
            NotFoundError: A user is unknown.
            InputError: `users`, `count`, `algorithm` or a setting is invalid.
        """
        count = check_int(count, "count", 1)
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            if users is None:
                user_indices = np.flatnonzero(data.users.present)
            else:
                user_indices = data.users.get_indices(_check_id_list(users, "users"))
            rankings = models.rank_for_users(pipeline, user_indices, count, progress)
            movie_ids = data.films.ids.tolist()
            return {
                data.users.ids[user]: [movie_ids[movie] for movie in ranking.tolist()]
                for user, ranking in zip(user_indices.tolist(), rankings, strict=True)
            }

    def predict(
        self, user: Id, movies: Iterable[Id], algorithm: str | None = None, **settings: Any
    ) -> list[float]:
        """Predict a user's ratings.

        Args:
            user: The user's id.
            movies: The movies' ids.
            algorithm: A name from `algorithms`.
            **settings: The algorithm's settings.

        Returns:
            One rating on the library's scale for each movie.

        Raises:
            NotFoundError: `user` or a movie is unknown.
            InputError: `movies`, `algorithm` or a setting is invalid.
        """
        movies = _check_id_list(movies, "movies")
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            viewer = data.get_viewer_by_id(user)
            return pipeline.predict_ratings(viewer, data.films.get_indices(movies)).values.tolist()

    def predict_many(
        self, pairs: Iterable[tuple[Id, Id]], algorithm: str | None = None, **settings: Any
    ) -> list[float]:
        """Predict ratings for many users in batches, which is much faster than calling `predict` for each.

        Args:
            pairs: (user id, movie id) pairs.
            algorithm: A name from `algorithms`.
            **settings: The algorithm's settings.

        Returns:
            One rating on the library's scale for each pair.

        Raises:
            NotFoundError: A user or a movie is unknown.
            InputError: `pairs`, `algorithm` or a setting is invalid.
        """
        try:
            pairs = [(user, movie) for user, movie in pairs]
            user_ids, movie_ids = {user for user, _ in pairs}, {movie for _, movie in pairs}
        except TypeError, ValueError:
            raise InputError("pairs must be a list of (user, movie) pairs of ids.", "pairs") from None
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            user_indices = {id: data.users.get_index(id) for id in user_ids}
            movie_indices = {id: data.films.get_index(id) for id in movie_ids}
            users = np.array([user_indices[user] for user, _ in pairs], np.intp)
            movies = np.array([movie_indices[movie] for _, movie in pairs], np.intp)
            return pipeline.predict_pair_ratings(users, movies).values.tolist()

    def explain(self, user: Id, movie: Id, algorithm: str | None = None, **settings: Any) -> Explanation:
        """Return a predicted rating with the steps of its calculation.

        Args:
            user: The user's id.
            movie: The movie's id.
            algorithm: A name from `algorithms`.
            **settings: The algorithm's settings.

        Raises:
            NotFoundError: `user` or `movie` is unknown.
            InputError: `algorithm` or a setting is invalid.
        """
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            return models.explain_prediction(
                pipeline, data.get_viewer_by_id(user), data.films.get_index(movie)
            )

    def check_filters(self, filters: Filters) -> Filters:
        """Validate filters against the catalogue, and return them.

        Args:
            filters: The filters.

        Raises:
            InputError: A genre is unknown, or is both required and excluded.
        """
        with self._session.read_data() as data:
            models.compute_filter_mask(data, filters)
        return filters

    def similar(
        self,
        movies: Id | Iterable[Id],
        count: int = 10,
        *,
        user: Id | None = None,
        filters: Filters = NO_FILTERS,
    ) -> list[Recommendation]:
        """Find movies that are similar to one or more others.

        Args:
            movies: A movie id, or several.
            count: The maximum number of movies.
            user: The id of a user whose seen movies are excluded.
            filters: Restricts and reranks the movies.

        Returns:
            The movies, most similar first.

        Raises:
            NotFoundError: `user` or a movie is unknown.
            InputError: `movies` is empty, or `count` or a filter is invalid.
        """
        ids = list(movies) if isinstance(movies, Iterable) and not isinstance(movies, str) else [movies]
        if not ids:
            raise InputError("Name at least one film.", "movies")
        with self._session.read() as library:
            data, pool = library.data, library.models
            pool.start_training(pool.get_pipeline("blend"))
            seed_movies = np.unique(data.films.get_indices(ids))
            viewer = None if user is None else data.get_viewer_by_id(user)
            return models.find_similar_movies(
                pool, seed_movies, viewer, check_int(count, "count", 1), filters
            )

    def questions(self, user: Id, count: int = 1, *, most_rated: bool = False) -> list[Movie]:
        """Return the most informative movies to ask a new user about.

        Record each answer as a rating, or as the mark `unseen`.

        Args:
            user: The user's id.
            count: The maximum number of movies.
            most_rated: Whether to return the most rated movies instead, which needs no fitted model.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read() as library:
            data, pool = library.data, library.models
            if not most_rated:
                pool.start_training(pool.get_pipeline("blend"))
            viewer = data.get_viewer_by_id(user)
            movies = models.select_questions(
                pool, viewer, check_int(count, "count", 1), most_rated=most_rated
            )
            return [data.films[movie] for movie in movies.tolist()]

    def movie_night(
        self,
        users: Iterable[Id],
        count: int = 10,
        strategy: str = "average",
        algorithm: str | None = None,
        *,
        rewatch: bool = True,
        filters: Filters = NO_FILTERS,
        **settings: Any,
    ) -> list[GroupRecommendation]:
        """Recommend movies for a group. A movie that any member dismissed is excluded.

        Args:
            users: The members' ids.
            count: The maximum number of movies.
            strategy: `average` ranks by the members' mean rating, and `least-misery` by the lowest.
            algorithm: A name from `algorithms`.
            rewatch: Whether to allow movies that up to half of the members have seen.
            filters: Restricts and reranks the movies.
            **settings: The algorithm's settings.

        Returns:
            The movies, best first, with each member's rating.

        Raises:
            NotFoundError: A user is unknown.
            InputError: `users` is empty, or another argument is invalid.
        """
        if not (ids := _check_id_list(users, "users")):
            raise InputError("Name at least one person.", "users")
        with self._read_pipeline(algorithm, settings) as (data, pipeline):
            viewers = [data.get_viewer(index) for index in dict.fromkeys(map(data.users.get_index, ids))]
            count = check_int(count, "count", 1)
            return models.recommend_for_group(pipeline, viewers, count, strategy, filters, rewatch=rewatch)

    def taste(self, user: Id, *, held_out: bool = True) -> Taste:
        """Return a user's ratings by genre and decade, compared with those of all users.

        Args:
            user: The user's id.
            held_out: Whether to include the leave-one-out error of `factors`, which must be fitted for it.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read() as library:
            pool = library.models
            if held_out:
                pool.start_training(pool.get_pipeline("factors"))
            return models.summarize_taste(pool, library.data.get_viewer_by_id(user), held_out=held_out)

    def predict_rating(self, user: Id, movie: Id, neighbours: int = 3) -> float:
        """Return the rating that `predict` gives with the `hybrid` algorithm.

        Args:
            user: The user's id.
            movie: The movie's id.
            neighbours: The number of nearest users.
        """
        return self.predict(user, [movie], "hybrid", neighbours=neighbours)[0]

    def fast_recommender(self, user: Id, count: int = 10, neighbours: int = 3) -> list[Recommendation]:
        """Return the list that `recommend` gives with the `fast` algorithm.

        Args:
            user: The user's id.
            count: The maximum number of movies.
            neighbours: The number of nearest users.
        """
        return self.recommend(user, count, "fast", neighbours=neighbours)

    def best_recommender(self, user: Id, count: int = 10, neighbours: int = 3) -> list[Recommendation]:
        """Return the list that `recommend` gives with the `best` algorithm.

        Args:
            user: The user's id.
            count: The maximum number of movies.
            neighbours: The number of nearest users.
        """
        return self.recommend(user, count, "best", neighbours=neighbours)

    def serendipity_recommender(
        self, user: Id, count: int = 10, neighbours: int = 3, seed: int | None = None
    ) -> list[Recommendation]:
        """Return the list that `recommend` gives with the `serendipity` algorithm.

        Args:
            user: The user's id.
            count: The maximum number of movies.
            neighbours: The number of nearest users.
            seed: Makes the list reproducible. Without it, each call draws a new sample.
        """
        return self.recommend(user, count, "serendipity", neighbours=neighbours, seed=seed)

    def prepare(
        self, algorithm: str | None = None, *, progress: Progress = ignore_progress, **settings: Any
    ) -> None:
        """Fit the models that an algorithm needs on all current ratings, unless they are up to date.

        This is optional: `load` fits the default algorithm, and the others are fitted at their first use.

        Args:
            algorithm: A name from `algorithms`.
            progress: The progress callback.
            **settings: The algorithm's settings.

        Raises:
            InputError: `algorithm` or a setting is invalid.
        """
        with self._session.read() as library:
            pool = library.models
            pipeline = pool.get_pipeline(algorithm, **settings)
            for model in pool.list_fitted_models(pipeline):
                pool.training.prepare(model, progress, exact=True)
            pipeline.warm_up()

    def watch_training(self, progress_factory: models.ProgressFactory) -> None:
        """Report the progress of the fits that later calls on the open library wait for.

        Args:
            progress_factory: Called for each fit. Its result is a context manager that yields a callback.
        """
        with self._session.read() as library:
            library.models.training.progress_factory = progress_factory

    def get_training_progress(self) -> TrainingProgress | None:
        library = self._session.library
        with library.lock_data():
            return library.models.training.preparation

    @contextmanager
    def _read_pipeline(
        self, algorithm: str | None, settings: dict[str, Any]
    ) -> Generator[tuple[MovieData, Pipeline]]:
        """Lock the library, and start any background fit that the algorithm needs."""
        with self._session.read() as library:
            pipeline = library.models.get_pipeline(algorithm, **settings)
            library.models.start_training(pipeline)
            yield library.data, pipeline


def _check_id_list(ids: object, name: str) -> list[Id]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise InputError(f"{name} must be a list of ids; got {ids!r:.80}.", name)
    return list(ids)
