"""The in-memory state of a library that models read, and one user's view of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recommendare.cache import Cache
from recommendare.data.arrays import Arrays, DeriveArrays
from recommendare.data.dataset import Dataset
from recommendare.data.ratings import BaseRatings, RatingEditBuffer, RatingMatrix
from recommendare.data.tables import Catalogue, UserTable
from recommendare.data.title_index import TitleIndex
from recommendare.records import Id, Mark


@dataclass(frozen=True)
class Viewer:
    """A snapshot of the ratings of the user that a request is for.

    Attributes:
        user_index: The user's row in the rating matrix.
        films: The indices of the rated movies, ascending.
        values: The ratings, parallel to `films`.
    """

    user_index: int
    films: np.ndarray
    values: np.ndarray
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], *, depends_on: tuple[object, ...] = ()
    ) -> T:
        """Cache a value that the steps of a request share. See `Cache.get_or_compute`."""
        return self._cache.get_or_compute(key, compute, depends_on=depends_on)

    def get_ratings(self, movies: np.ndarray) -> np.ndarray:
        """Return the user's rating of each movie, or NaN."""
        dense = np.full(max([movies.max(initial=0), *self.films[-1:]]) + 1, np.nan)
        dense[self.films] = self.values
        return dense[movies]


def _build_without_cache(name: str, build: Callable[[], Arrays]) -> Arrays:
    return build()


class MovieData:
    """The movies, users, ratings and marks of a library. It has no lock of its own.

    Code that modifies `films`, `users`, `rating_edits` or `marks` must call `invalidate` afterwards.

    Args:
        dataset: The immutable base.
        derive_arrays: Caches arrays that are derived from `dataset`, such as indexes.

    Attributes:
        marks: The marks by user index, then by movie index.
    """

    def __init__(self, dataset: Dataset, derive_arrays: DeriveArrays = _build_without_cache) -> None:
        self.dataset = dataset
        self.derive_arrays = derive_arrays
        self.scale = dataset.metadata.scale
        self.films = Catalogue(dataset)
        self.users = UserTable(dataset, self.films)
        self.title_index = TitleIndex(dataset.movies, self.films, derive_arrays)
        self._base_ratings = BaseRatings(dataset, derive_arrays)
        self.rating_edits = RatingEditBuffer(self._base_ratings.by_user)
        self.marks: dict[int, dict[int, Mark]] = {}
        self._base_cache, self._current_cache = Cache(), Cache()
        # Only the latest viewer is retained: its cache can hold a value for every user and movie.
        self._viewer_cache = Cache(max_size=1)

    def invalidate(self) -> None:
        """Discard everything that was computed from the current state."""
        vars(self).pop("ratings", None)
        self._current_cache.clear()
        self._viewer_cache.clear()

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T], *, base_only: bool = False) -> T:
        """Cache a value until `invalidate`, or permanently if it depends on the data set only."""
        return (self._base_cache if base_only else self._current_cache).get_or_compute(key, compute)

    @cached_property
    def ratings(self) -> RatingMatrix:
        """A snapshot of the current ratings."""
        edits = self.rating_edits.create_snapshot()
        return RatingMatrix(self._base_ratings, edits, len(self.users), len(self.films))

    def get_viewer(self, user_index: int) -> Viewer:
        return self._viewer_cache.get_or_compute(
            user_index, lambda: Viewer(user_index, *self.ratings.get_user_ratings(user_index))
        )

    def get_viewer_by_id(self, user_id: Id) -> Viewer:
        """Like `get_viewer`. Raises `NotFoundError` if the id is unknown."""
        return self.get_viewer(self.users.get_index(user_id))
