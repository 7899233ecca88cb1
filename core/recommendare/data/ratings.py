"""The rating matrix: an immutable base and a small overlay of the edits made since.

The current matrix is `base - stale + fresh`, where `stale` holds the base values of the edited
(user, movie) pairs and `fresh` their current values. A new rating therefore never rebuilds the base.
"""

from array import array
from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data.arrays import Arrays, DeriveArrays
from recommendare.data.dataset import ZERO_RATING, Dataset
from recommendare.data.sparse import (
    binarize,
    get_row_indices,
    iter_row_blocks,
    iter_row_views,
    pad_matrix,
    partition_rows,
    replace_values,
)
from recommendare.parallel import map_in_threads

# Sentinel values in a RatingEditBuffer.
_REMOVED, _RESTORED = 0.0, -1.0


class RatingTotals(NamedTuple):
    """Aggregates of the ratings, as float64 arrays of shape (movies,) or (users,).

    Attributes:
        movie_likes: The number of ratings of at least `Scale.like_threshold`.
        user_squares: The sum of the squared ratings.
    """

    movie_counts: np.ndarray
    movie_sums: np.ndarray
    movie_likes: np.ndarray
    user_counts: np.ndarray
    user_squares: np.ndarray


class BaseRatings:
    """The data set's own ratings, by user and by movie."""

    def __init__(self, dataset: Dataset, derive_arrays: DeriveArrays) -> None:
        self.like_threshold = dataset.metadata.scale.like_threshold
        self.by_user = dataset.create_rating_matrix()
        self._derive_arrays = derive_arrays

    @cached_property
    def by_movie(self) -> csr_array:
        """The transpose of `by_user`, shape (movies, users)."""

        def transpose() -> Arrays:
            matrix = self.by_user.T.tocsr()
            return {"values": matrix.data, "people": matrix.indices, "starts": matrix.indptr}

        arrays = self._derive_arrays("by-film", transpose)
        return csr_array((arrays["values"], arrays["people"], arrays["starts"]), self.by_user.shape[::-1])

    @cached_property
    def totals(self) -> RatingTotals:
        def compute() -> Arrays:
            return _compute_totals(self.by_user, self.like_threshold)._asdict()

        return RatingTotals(**self._derive_arrays("rating-totals", compute))

    @cached_property
    def movie_blocks(self) -> list[tuple[csr_array, csr_array]]:
        """Row blocks of `by_movie`, as (ratings, binarized). The latter share one array of ones."""
        views = [view for _, view in iter_row_views(self.by_movie)]
        ones = np.ones(max(view.nnz for view in views))
        return [(view, replace_values(view, ones[: view.nnz])) for view in views]


class RatingEdits(NamedTuple):
    """The edited (user, movie) pairs, with their base and current values. A value of 0 is no rating."""

    users: np.ndarray
    movies: np.ndarray
    base_values: np.ndarray
    values: np.ndarray


class RatingEditBuffer:
    """Collects edits in constant time each, one slot for each pair, so that a long log replays quickly."""

    def __init__(self, base: csr_array) -> None:
        self._base = base
        self._slots: dict[tuple[int, int], int] = {}
        self._users, self._movies, self._values = array("i"), array("i"), array("d")
        self._base_values = np.zeros(0)

    def set_rating(self, user: int, movie: int, rating: float) -> None:
        self._set_value(user, movie, max(rating, ZERO_RATING))

    def remove_rating(self, user: int, movie: int) -> None:
        self._set_value(user, movie, _REMOVED)

    def restore_rating(self, user: int, movie: int) -> None:
        """Revert the pair to the data set's rating, or to none if it has none."""
        self._set_value(user, movie, _RESTORED)

    def create_snapshot(self) -> RatingEdits:
        """Return a copy of the edits that later edits do not change."""
        users, movies, values = np.array(self._users), np.array(self._movies), np.array(self._values)
        known_count = len(self._base_values)
        new_base_values = self._get_base_values(users[known_count:], movies[known_count:])
        self._base_values = np.concatenate([self._base_values, new_base_values])
        is_active = values != _RESTORED
        return RatingEdits(
            users[is_active], movies[is_active], self._base_values[is_active], values[is_active]
        )

    def _set_value(self, user: int, movie: int, value: float) -> None:
        slot = self._slots.setdefault((user, movie), len(self._slots))
        if slot == len(self._values):
            self._users.append(user)
            self._movies.append(movie)
            self._values.append(value)
        self._values[slot] = value

    def _get_base_values(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        values = np.zeros(len(users))
        in_base = (users < self._base.shape[0]) & (movies < self._base.shape[1])
        if in_base.any():
            values[in_base] = self._base[users[in_base], movies[in_base]]
        return values


class RatingOverlay:
    """A snapshot of edits, as (stale, fresh) pairs of sparse matrices."""

    def __init__(self, edits: RatingEdits, shape: tuple[int, int]) -> None:
        self.edits = edits
        self.size = len(edits.users)
        self._shape = shape

    @cached_property
    def edited_users(self) -> np.ndarray:
        return np.unique(self.edits.users)

    @cached_property
    def by_user(self) -> tuple[csr_array, csr_array]:
        """(stale, fresh), each of shape (users, movies)."""
        return self._create_matrix(self.edits.base_values), self._create_matrix(self.edits.values)

    @cached_property
    def by_movie(self) -> tuple[csr_array, csr_array]:
        """(stale, fresh), each of shape (movies, users)."""
        stale, fresh = self.by_user
        return stale.T.tocsr(), fresh.T.tocsr()

    def apply_to_row(
        self, user: int, movies: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a user's base (movies, values) with their edits applied."""
        user_edits = (self.edits.users == user).nonzero()[0]
        if not len(user_edits):
            return movies, values
        # `unique` keeps the first occurrence of each movie, so the edits go in front.
        movies, first = np.unique(np.concatenate([self.edits.movies[user_edits], movies]), return_index=True)
        values = np.concatenate([self.edits.values[user_edits], values])[first]
        return movies[values > 0], values[values > 0]

    def _create_matrix(self, values: np.ndarray) -> csr_array:
        is_rated = values > 0
        coordinates = (self.edits.users[is_rated], self.edits.movies[is_rated])
        return csr_array((values[is_rated], coordinates), self._shape)


class RatingMatrix:
    """An immutable snapshot of all ratings. An edit leads to a new snapshot over the same base."""

    def __init__(self, base: BaseRatings, edits: RatingEdits, user_count: int, movie_count: int) -> None:
        self.base = base
        self.shape = (user_count, movie_count)
        self.overlay = RatingOverlay(edits, self.shape)

    def get_user_rows(self, users: np.ndarray) -> csr_array:
        """Return the ratings by these users, shape (len(users), movies)."""
        return _apply_overlay(self._padded_by_user[users], users, *self.overlay.by_user)

    def get_movie_rows(self, movies: np.ndarray) -> csr_array:
        """Return the ratings of these movies, shape (len(movies), users)."""
        return _apply_overlay(self._padded_by_movie[movies], movies, *self.overlay.by_movie)

    def get_user_ratings(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one user's movies, ascending, and ratings, without the cost of constructing a matrix."""
        base = self._padded_by_user
        entries = slice(base.indptr[user], base.indptr[user + 1])
        return self.overlay.apply_to_row(user, base.indices[entries], base.data[entries].astype(np.float64))

    def matrix(self) -> csr_array:
        """Return the float32 (users, movies) matrix, for fitting a model. It must not be modified."""
        stale, fresh = (part.astype(np.float32) for part in self.overlay.by_user)
        return _apply_overlay(self._padded_by_user, slice(None), stale, fresh)

    @cached_property
    def totals(self) -> RatingTotals:
        if not self.overlay.size and self.shape == self.base.by_user.shape:
            return self.base.totals
        stale, fresh = (_compute_totals(part, self.base.like_threshold) for part in self.overlay.by_user)
        return RatingTotals(
            *(
                np.pad(base, (0, len(added) - len(base))) - removed + added
                for base, removed, added in zip(self.base.totals, stale, fresh, strict=True)
            )
        )

    @cached_property
    def mean(self) -> float:
        """The mean of all ratings."""
        return float(self.totals.movie_sums.sum() / max(self.totals.movie_counts.sum(), 1))

    def sum_over_blocks(
        self, movies: np.ndarray, function: Callable[[slice, csr_array], np.ndarray]
    ) -> np.ndarray:
        """Evaluate a linear function of `get_movie_rows(movies)` without materializing that matrix.

        Args:
            movies: Shape (n,).
            function: Called with a slice of `movies` and float64 ratings of those movies, shape
                (slice length, users). Its results are summed, so they must all have one shape.
        """
        base = self._padded_by_movie
        cumulative_nnz = (base.indptr[movies + 1] - base.indptr[movies]).cumsum()
        blocks = [(1, base, slice(*bounds)) for bounds in partition_rows(cumulative_nnz)]
        blocks += [(sign, matrix, slice(None)) for sign, matrix in self._signed_overlay]

        def evaluate_block(block: tuple[int, csr_array, slice]) -> np.ndarray:
            sign, matrix, span = block
            return sign * function(span, matrix[movies[span]].astype(np.float64, copy=False))

        return reduce(np.add, map_in_threads(evaluate_block, blocks))

    def sum_over_raters(
        self, movies: np.ndarray, rating_weights: np.ndarray, *count_weights: np.ndarray
    ) -> np.ndarray:
        """Compute weighted sums over the users who rated each movie.

        Args:
            movies: Shape (n,).
            rating_weights: Shape (users,). Each is multiplied by the user's rating.
            *count_weights: Each of shape (users,), and summed as it is.

        Returns:
            Shape (1 + len(count_weights), n).
        """

        def compute_sums(ratings: csr_array, binarized: csr_array) -> np.ndarray:
            user_count = ratings.shape[1]
            counts = (binarized @ weights[:user_count] for weights in count_weights)
            return np.array([ratings @ rating_weights[:user_count], *counts])

        def compute_block_sums(span: slice, ratings: csr_array) -> np.ndarray:
            sums = np.zeros((1 + len(count_weights), len(movies)))
            sums[:, span] = compute_sums(ratings, binarize(ratings))
            return sums

        movie_counts = self.totals.movie_counts
        if movie_counts[movies].sum() < movie_counts.sum() / 2:
            return self.sum_over_blocks(movies, compute_block_sums)
        # With most of the ratings selected, scanning all of them is faster than gathering rows.
        sums = np.hstack(list(map_in_threads(lambda block: compute_sums(*block), self.base.movie_blocks)))
        sums = np.pad(sums, ((0, 0), (0, self.shape[1] - sums.shape[1])))
        for sign, matrix in self._signed_overlay:
            sums += sign * compute_sums(matrix, binarize(matrix))
        return sums[:, movies]

    @property
    def _signed_overlay(self) -> list[tuple[int, csr_array]]:
        stale, fresh = self.overlay.by_movie
        return [(sign, matrix) for sign, matrix in ((-1, stale), (1, fresh)) if matrix.nnz]

    @cached_property
    def _padded_by_user(self) -> csr_array:
        return pad_matrix(self.base.by_user, self.shape)

    @cached_property
    def _padded_by_movie(self) -> csr_array:
        return pad_matrix(self.base.by_movie, self.shape[::-1])


def _compute_totals(by_user: csr_array, like_threshold: float) -> RatingTotals:
    user_count, movie_count = by_user.shape
    counts, sums, likes = (np.zeros(movie_count) for _ in range(3))
    squares = np.zeros(user_count)
    for rows, block in iter_row_blocks(by_user):
        counts += np.bincount(block.indices, minlength=movie_count)
        sums += np.bincount(block.indices, block.data, movie_count)
        likes += np.bincount(block.indices, block.data >= like_threshold, movie_count)
        squares[rows] = np.bincount(get_row_indices(block), block.data**2, block.shape[0])
    return RatingTotals(counts, sums, likes, np.diff(by_user.indptr).astype(np.float64), squares)


def _apply_overlay(
    base: csr_array, rows: np.ndarray | slice, stale: csr_array, fresh: csr_array
) -> csr_array:
    """Return `base - stale[rows] + fresh[rows]`, or `base` itself if those rows have no edits."""
    if stale.nnz and (removed := stale[rows]).nnz:
        base = base - removed
    if fresh.nnz and (added := fresh[rows]).nnz:
        base = base + added
    return base
