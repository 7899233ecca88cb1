"""Adding and finding movies, and fetching their details from TMDB."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.util import find_spec
from itertools import batched
from typing import Any

import numpy as np

from recommendare import models, storage
from recommendare.data import resolve_movie, search_movies
from recommendare.errors import ConfigError, NotFoundError
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id, Mark, Movie
from recommendare.results import Deviation, MovieRow
from recommendare.services.session import Session
from recommendare.storage import Library, PlannedBatch
from recommendare.text import round_rating
from recommendare.validation import check_int
lazy from recommendare.io.remote import TmdbService
lazy from recommendare.results.details import FetchSummary, MovieDetails, TmdbMatch

# The library's lock is released after decoding this many movies.
_LISTING_BATCH_SIZE = 1000


class MovieService:
    """Reads and extends the catalogue of the open library."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def add_movie(self, fields: Mapping[str, Any]) -> Id:
        """Add a movie, unless the catalogue has one with the same title and year.

        Args:
            fields: `title`, and any of `year`, `genres`, `imdb_id` and `tmdb_id`.

        Returns:
            The id of the new or the existing movie.

        Raises:
            InputError: The title is missing, a field is unknown, or a value is invalid.
        """

        def plan(library: Library) -> tuple[PlannedBatch, Id]:
            label, changes = storage.plan_add_movie(library, fields)
            existing = storage.find_duplicate_movie(
                library, storage.validate_movie_fields(fields, library.data)
            )
            return (label, changes), existing.id if existing else changes[0].owner

        return self.movie(self._session.write_with_result(plan)).id

    def check_movie(self, fields: Mapping[str, Any]) -> None:
        """Validate a movie's fields without adding it.

        Args:
            fields: As for `add_movie`.

        Raises:
            InputError: The title is missing, a field is unknown, or a value is invalid.
        """
        with self._session.read_data() as data:
            storage.validate_movie_fields(fields, data)

    def movie(self, movie: Id) -> Movie:
        """Return a movie's record.

        Args:
            movie: The movie's id.

        Raises:
            NotFoundError: `movie` is unknown.
        """
        with self._session.read_data() as data:
            return data.films.get_record(movie)

    def find_movie(self, id_or_title: Id) -> Movie:
        """Return the one movie with this id or title.

        Args:
            id_or_title: An id, or a title that may end in `(year)`. `id:1917` can only be an id.

        Raises:
            NotFoundError: No movie matches. The message lists similar ones.
            AmbiguousError: Several movies match. The message lists their ids.
        """
        with self._session.read_data() as data:
            return resolve_movie(data, str(id_or_title))

    def search_movies(
        self, query: str = "", count: int = 50, *, user: Id | None = None, among: Iterable[Id] | None = None
    ) -> list[MovieRow]:
        """Search movies by any of their titles, tolerating typos, accents and articles.

        Args:
            query: Part of a title, or an id. If it is empty, the most rated movies are returned.
            count: The maximum number of results.
            user: The id of the user whose ratings and marks are included in the rows.
            among: The ids of the movies to search; by default all.

        Returns:
            The movies, best match first.

        Raises:
            NotFoundError: `user` or an id in `among` is unknown.
        """
        with self._session.read_data() as data:
            ratings: dict[int, float] = {}
            marks: dict[int, Mark] = {}
            if user is not None:
                viewer = data.get_viewer_by_id(user)
                ratings = dict(zip(viewer.films.tolist(), viewer.values.tolist(), strict=True))
                marks = data.marks.get(viewer.user_index, {})
            mask = data.films.present
            if among is not None:
                mask = np.zeros_like(mask)
                mask[data.films.get_indices(among)] = True
            rating_counts = data.ratings.totals.movie_counts
            return [
                MovieRow(
                    data.films[index],
                    int(rating_counts[index]),
                    round_rating(ratings[index]) if index in ratings else None,
                    marks.get(index),
                )
                for index in search_movies(data, str(query), mask, check_int(count, "count", 0)).tolist()
            ]

    def deviation(self, movie: Id, other: Id) -> Deviation:
        """Return the Slope One deviation: the mean of `movie`'s rating minus `other`'s, over shared raters.

        Args:
            movie: A movie's id.
            other: Another movie's id.

        Raises:
            NotFoundError: `movie` or `other` is unknown.
        """
        with self._session.read_data() as data:
            sums = models.compute_deviation_sums(
                data, data.films.get_indices([movie]), data.films.get_indices([other])
            )
            total, count = (array.item() for array in sums)
            return Deviation(total / count if count else None, int(count))


class MovieDetailsService:
    """Looks movies up on TMDB. The library's lock is never held during a request."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def is_enabled(self) -> bool:
        return bool(self._session.settings.tmdb_key) and find_spec("tmdbsimple") is not None

    def require_tmdb(self) -> None:
        """Check that TMDB can be used. No request is sent.

        Raises:
            ConfigError: The API key or the `tmdb` extra is missing. The message says how to add it.
        """
        if not self._session.settings.tmdb_key:
            raise ConfigError(
                "Details need your own TMDB key, from themoviedb.org/settings/api. "
                "Put it in TMDB_API_KEY, or as api_key under [tmdb] in .config."
            )
        if not self.is_enabled:
            raise ConfigError("Details need the tmdb extra: pip install 'recommendare[tmdb]'")

    def details(self, movie: Id | Movie) -> MovieDetails | None:
        """Get a movie's details from the local cache, or else from TMDB.

        Args:
            movie: A movie or its id.

        Returns:
            The details, or None if TMDB has no certain match.

        Raises:
            ConfigError: TMDB is not configured.
            NotFoundError: `movie` is unknown.
            TmdbError: The request failed.
        """
        return self._tmdb.get_details(self._get_movie(movie))

    def cached_details(self, movie: Id | Movie) -> MovieDetails | None:
        """Return a movie's details if they are in the local cache, or else None. No request is sent.

        Args:
            movie: A movie or its id.

        Raises:
            ConfigError: TMDB is not configured.
            NotFoundError: `movie` is unknown.
        """
        entry = self._tmdb.get_cache_entry(self._get_movie(movie))
        return entry.details if entry else None

    def fetch_details(self, *, progress: Progress = ignore_progress) -> FetchSummary:
        """Fill the cache for the whole catalogue, most rated movies first. A later call resumes.

        Args:
            progress: The progress callback.

        Returns:
            The number of movies with each outcome.

        Raises:
            ConfigError: TMDB is not configured.
            TmdbError: TMDB rejected the key or stayed unreachable.
        """
        tmdb = self._tmdb
        with self._session.read() as library:
            data = library.data
            order = (-data.ratings.totals.movie_counts).argsort(kind="stable")
            indices = order[data.films.present[order]].tolist()
        movies: list[Movie] = []
        for batch in batched(indices, _LISTING_BATCH_SIZE, strict=False):
            progress("Listing films", len(movies), len(indices))
            with library.change_log.lock:
                movies += [data.films[index] for index in batch]
        return tmdb.prefetch_details(movies, progress)

    def search_tmdb(self, query: str) -> list[TmdbMatch]:
        """Return the movies that TMDB finds for a title.

        Args:
            query: A title, which may end in `(year)`.

        Raises:
            ConfigError: TMDB is not configured.
            TmdbError: The request failed.
        """
        return self._tmdb.search_movies(str(query))

    def tmdb_fields(self, tmdb_id: int) -> dict[str, Any]:
        """Get the fields that `add_movie` needs from TMDB.

        Args:
            tmdb_id: The movie's id on TMDB.

        Returns:
            `title`, `year`, `imdb_id` and `tmdb_id`. Genres are omitted, since TMDB's data feeds no model.

        Raises:
            ConfigError: TMDB is not configured.
            NotFoundError: TMDB has no movie with this id.
            TmdbError: The request failed.
        """
        details = self.details(Movie("", tmdb_id=check_int(tmdb_id, "tmdb_id", 1)))
        if details is None:
            raise NotFoundError(f"TMDB has no film with the id {tmdb_id}.")
        return {name: getattr(details, name) for name in ("title", "year", "imdb_id", "tmdb_id")}

    def close(self) -> None:
        if "_tmdb" in vars(self):
            self._tmdb.close()

    @cached_property
    def _tmdb(self) -> TmdbService:
        self.require_tmdb()
        settings = self._session.settings
        return TmdbService(settings.tmdb_key or "", settings.directories.cache / "tmdb")

    def _get_movie(self, movie: Id | Movie) -> Movie:
        if isinstance(movie, Movie):
            return movie
        with self._session.read_data() as data:
            return data.films.get_record(movie)
