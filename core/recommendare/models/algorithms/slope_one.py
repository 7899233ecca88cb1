"""Weighted Slope One (Lemire and Maclachlan, 2005).

With R the ratings, B their 0/1 pattern and (r, b) one user's row, the predictions of unrated movies are

    (RᵀBb + BᵀBr - BᵀRb) / (BᵀBb)

`SparseSums` evaluates this from the right, in a few passes over the ratings, and works at any size.
`DeviationTable` holds the matrix products. It is a cache for small catalogues and for batches, and makes a
list about three times faster. Both are exact and reflect every edit.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import MovieData, RatingMatrix, Viewer, binarize, pad_matrix
from recommendare.models.algorithms.baseline import UserMean
from recommendare.models.base import Model, ModelConfig, cache_per_viewer
from recommendare.models.linalg import compute_gram
from recommendare.models.ranking import SCORE_DECIMALS
from recommendare.models.reasons import describe_clipping
from recommendare.results import ExplanationStep, Reason
from recommendare.text import round_rating
from recommendare.top_k import select_top_k
from recommendare.validation import Range

# These limits choose between code paths, and do not change the predictions.
# Each request corrects the cached table for the users with edits, so it is used only while they are few.
MAX_EDITED_USERS = 32
MAX_FLOAT32_SUM = 2**23  # Sums of half stars are exact in float32 below this.
MIN_DENSE_ROW_DENSITY = 0.1  # A row with this fraction of the columns is multiplied as a dense one.
BATCH_BLOCK_RATINGS = 250_000

_MAX_TABLE_ROWS = 8
_DEVIATION_BLOCK_MOVIES = 20
# Building the table costs about one request without it for each this many users × movies².
_TABLE_WORK_PER_REQUEST = 1e9
# A batch that has fewer than this fraction of all users is faster one user at a time.
_MIN_BATCH_USER_FRACTION = 1 / 8


@dataclass(frozen=True, kw_only=True)
class SlopeOneConfig(ModelConfig):
    """Limits of `slope-one`. They trade memory for speed, and do not change the predictions."""

    max_table_movies: Annotated[int, Range(0, 20_000)] = 4500
    """The largest catalogue whose table is cached. It takes 8 bytes for each pair."""
    max_batch_table_size: Annotated[int, Range(0, 20_000)] = 10_000
    """The largest side of the temporary table of `predict_pairs`."""


class SlopeOne(Model[SlopeOneConfig]):
    name = "slope-one"
    summary = "Own ratings, shifted by how others rate the film against them"
    config_type = SlopeOneConfig
    fallback = UserMean

    _request_count = 0
    _use_table = False

    def warm_up(self) -> None:
        self._use_table = True
        self._get_base_table()

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        numerators, weights = self.get_sums(viewer).compute_weighted_sums(films)
        return self._divide_sums(films, numerators, weights, viewer.get_ratings(films))

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        user_count, movie_count = self.data.ratings.shape
        is_too_large = min(user_count, movie_count) > self.config.max_batch_table_size
        if is_too_large or len(np.unique(users)) <= _MIN_BATCH_USER_FRACTION * user_count:
            return super().predict_pairs(users, movies)
        ratings = self.data.ratings.matrix()
        # The formula is symmetric in users and movies, so the table is built over the smaller side.
        if user_count < movie_count:
            numerators, weights = _compute_pair_sums(ratings.T.tocsr(), movies, users)
        else:
            numerators, weights = _compute_pair_sums(ratings, users, movies)
        own_ratings = ratings[users, movies].astype(np.float64)
        return self._divide_sums(movies, numerators, weights, np.where(own_ratings > 0, own_ratings, np.nan))

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        return self.summarize_predictions(viewer, movies, clipped=True)

    def summarize_predictions(
        self, viewer: Viewer, movies: np.ndarray, *, clipped: bool
    ) -> list[list[Reason]]:
        """Return, for each movie that has a prediction, one reason whose two numbers add up to it.

        They are the weighted means of the user's ratings and of the deviations: any single term can be far
        from the prediction. `clipped` says whether the prediction is displayed after clipping to the scale.
        """
        if not len(viewer.films):
            return [[] for _ in movies]
        data, global_mean = self.data, self.data.ratings.mean

        def summarize(
            weight: float, rating_sum: float, deviation_sum: float, movie_count: int, top_movie: int
        ) -> Reason:
            movie, mean_rating = data.films[top_movie], rating_sum / weight
            prediction = round((rating_sum + deviation_sum) / weight, SCORE_DECIMALS)
            # Taken between the rounded values, so that the displayed numbers add up exactly.
            deviation = f"{round(prediction, 2) - round(mean_rating, 2):+z.2f}"
            if movie_count == 1:
                rating, pronoun = _format_rating(mean_rating), "it"
            else:
                rating, pronoun = f"and {movie_count - 1:,} more a weighted mean of {mean_rating:.2f}", "them"
            text = f"you gave {movie.name} {rating}, and others rate this {deviation} against {pronoun}"
            suffix = describe_clipping(prediction, data.scale) if clipped else ""
            return Reason(text + suffix, prediction - global_mean, movie.id)

        differences, counts = self._compute_deviation_sums(viewer, movies)
        columns = (
            counts.sum(axis=1),
            counts @ viewer.values,
            differences.sum(axis=1),
            np.count_nonzero(counts, axis=1),
            viewer.films[counts.argmax(axis=1)],
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [[summarize(weight, *row)] if weight else [] for weight, *row in rows]

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        (differences,), (counts,) = self._compute_deviation_sums(viewer, np.array([movie]))
        if not counts.any():
            no_overlap = "Nobody rated both it and one of this person's films."
            note = no_overlap if len(counts) else "No ratings yet."
            return [ExplanationStep("Slope One: no figure", note=note)]
        order = select_top_k(counts, int(np.count_nonzero(counts)))
        shown, others = order[:_MAX_TABLE_ROWS], order[_MAX_TABLE_ROWS:]
        rows = []
        for index in shown:
            title, rating = self.data.films[viewer.films[index]].name, _format_rating(viewer.values[index])
            deviation = differences[index] / counts[index]
            rows.append((title, rating, f"{deviation:+.2f}", f"{counts[index]:,.0f}"))
        if count := counts[others].sum():
            mean = counts[others] @ viewer.values[others] / count
            deviation = differences[others].sum() / count
            rows.append((f"{len(others):,} more", f"{mean:.2f}", f"{deviation:+.2f}", f"{count:,.0f}"))
        numerator, weight = differences[order].sum() + counts @ viewer.values, counts.sum()
        note = (
            f"Sum of (gave + dev) × n is {numerator:,.2f}, and sum of n is {weight:,.0f}: "
            f"{numerator:,.2f} ÷ {weight:,.0f} = {numerator / weight:.2f}.\n"
            "dev is this film minus that one, averaged over the n people who rated both."
        )
        columns = ("Own films", "gave", "dev", "n")
        return [ExplanationStep(f"Slope One {numerator / weight:.2f}", columns, tuple(rows), note)]

    @cache_per_viewer
    def get_sums(self, viewer: Viewer) -> TableSums | SparseSums:
        """Return the faster source of the viewer's sums."""
        data, (user_count, movie_count) = self.data, self.data.ratings.shape
        # A program that asks once never pays for the table, and one that asks often pays at most double.
        self._request_count += 1
        self._use_table |= self._request_count * _TABLE_WORK_PER_REQUEST > user_count * movie_count**2
        table = self._get_base_table() if self._use_table else None
        if table is None or len(data.ratings.overlay.edited_users) > MAX_EDITED_USERS:
            return SparseSums(data, viewer)
        edits = data.get_or_compute(_EditedRows, lambda: _EditedRows.from_ratings(data.ratings))
        return TableSums(table, edits, viewer, MAX_FLOAT32_SUM / (2 * data.scale.top))

    def _get_base_table(self) -> DeviationTable | None:
        def build() -> DeviationTable | None:
            ratings = self.data.ratings.base.by_user
            # The table is in float32, which is exact only for half stars.
            if ratings.shape[1] > self.config.max_table_movies or not _are_half_stars(ratings.data):
                return None
            return DeviationTable.from_ratings(ratings)

        return self._cache.get_or_compute(DeviationTable, build)

    def _compute_deviation_sums(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        differences, counts = self.get_sums(viewer).compute_deviation_sums(movies)
        counts[movies[:, None] == viewer.films] = 0
        return differences, counts

    def _divide_sums(
        self, movies: np.ndarray, numerators: np.ndarray, weights: np.ndarray, own_ratings: np.ndarray
    ) -> np.ndarray:
        """Return the predictions, after removing each rated movie's term for itself. NaN marks no rating."""
        if len(rated := (own_ratings >= 0).nonzero()[0]):
            self_weights = self.data.ratings.totals.movie_counts[movies[rated]]
            numerators[rated] -= own_ratings[rated] * self_weights
            weights[rated] -= self_weights
        weights[weights < 0.5] = np.nan
        return numerators / weights


@dataclass
class SparseSums:
    """One user's sums, by passes over the sparse ratings."""

    data: MovieData
    viewer: Viewer

    def compute_weighted_sums(self, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each movie m the sums of (dev(m,j) + r(j))·c(m,j) and c(m,j) over rated movies j."""
        overlaps, differences = self._user_sums
        sums = self.data.ratings.sum_over_raters(movies, overlaps, differences, overlaps)
        rating_sums, difference_sums, weights = sums
        return rating_sums + difference_sums, weights

    def compute_deviation_sums(self, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the module's `compute_deviation_sums` of `movies` against the rated movies."""
        return compute_deviation_sums(self.data, movies, self.viewer.films)

    @cached_property
    def _user_sums(self) -> np.ndarray:
        """Bb and Br - Rb: each user's number of movies in common, and summed difference from the viewer."""

        def sum_block(span: slice, by_movie: csr_array) -> np.ndarray:
            ratings, ones = by_movie.T, np.ones(by_movie.shape[0])
            is_rated = binarize(ratings)
            return np.array([is_rated @ ones, is_rated @ self.viewer.values[span] - ratings @ ones])

        return self.data.ratings.sum_over_blocks(self.viewer.films, sum_block)


def compute_deviation_sums(
    data: MovieData, movies: np.ndarray, other_movies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each of `movies` with each of `other_movies`, over the users who rated both.

    Returns:
        The sums of r(movie) - r(other) and the numbers of users, each of shape (movies, other movies).
    """
    sums = np.zeros((2, len(movies), len(other_movies)))
    for start in range(0, len(movies), _DEVIATION_BLOCK_MOVIES):
        span = slice(start, start + _DEVIATION_BLOCK_MOVIES)
        sums[:, span] = _sum_block_deviations(data, data.ratings.get_movie_rows(movies[span]), other_movies)
    return sums[0], sums[1]


def _sum_block_deviations(data: MovieData, by_movie: csr_array, other_movies: np.ndarray) -> np.ndarray:
    # Only the block's raters contribute, and for obscure movies they are few.
    users = np.bincount(by_movie.indices, minlength=by_movie.shape[1]).nonzero()[0]
    ratings = by_movie[:, users].T.toarray(order="C").astype(np.float64)
    is_rated = (ratings > 0).astype(np.float64)
    stacked = np.hstack([ratings, is_rated])

    def sum_block(span: slice, other_ratings: csr_array) -> np.ndarray:
        other_ratings = other_ratings[:, users]
        rating_sums, counts = np.hsplit(binarize(other_ratings) @ stacked, 2)
        sums = np.zeros((2, by_movie.shape[0], len(other_movies)))
        sums[:, :, span] = (rating_sums - other_ratings @ is_rated).T, counts.T
        return sums

    return data.ratings.sum_over_blocks(other_movies, sum_block)


class DeviationTable(NamedTuple):
    """At [j, m], the sum of r(m) - r(j) over the rows that have both columns, and their number."""

    differences: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_ratings(cls, ratings: csr_array) -> Self:
        is_dense = np.diff(ratings.indptr) >= MIN_DENSE_ROW_DENSITY * ratings.shape[1]
        dense_rows, sparse_rows = ratings[is_dense], ratings[~is_dense]
        dense_pattern = binarize(dense_rows)
        sums, counts = compute_gram(dense_pattern, right=dense_rows), compute_gram(dense_pattern)
        transposed_pattern = binarize(sparse_rows).T.tocsr()
        sums += (transposed_pattern @ sparse_rows).toarray()
        counts += (transposed_pattern @ binarize(sparse_rows)).toarray()
        return cls(sums - sums.T, counts)


def _compute_pair_sums(
    ratings: csr_array, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `compute_weighted_sums` for each (row, column) pair, through a temporary table."""
    differences, counts = (table.ravel() for table in DeviationTable.from_ratings(ratings))
    numerators, weights = np.empty((2, len(rows)))
    block_count = 1 + np.diff(ratings.indptr)[rows].sum() // BATCH_BLOCK_RATINGS
    # In the order of the table's rows, which then stay in the CPU cache.
    for pairs in np.array_split(columns.argsort(kind="stable"), block_count):
        block = ratings[rows[pairs]]
        # Each pair's ratings are shifted to its row of the flattened table, so one product gathers and adds.
        offsets = (columns[pairs] * ratings.shape[1]).astype(block.indices.dtype)
        cells = block.indices + np.repeat(offsets, np.diff(block.indptr))
        shifted = csr_array((block.data, cells, block.indptr), (len(pairs), len(counts)))
        is_rated = binarize(shifted)
        numerators[pairs] = (shifted @ counts).astype(np.float64) - is_rated @ differences
        weights[pairs] = is_rated @ counts
    return numerators, weights


class _EditedRows(NamedTuple):
    """Two dense rows for each user with edits: as loaded, with the sign -1, and as now, with +1."""

    ratings: np.ndarray
    is_rated: np.ndarray
    signs: np.ndarray

    @classmethod
    def from_ratings(cls, matrix: RatingMatrix) -> Self:
        users = matrix.overlay.edited_users
        loaded, current = pad_matrix(matrix.base.by_user, matrix.shape)[users], matrix.get_user_rows(users)
        ratings = np.vstack([loaded.toarray(), current.toarray()], dtype=np.float64)
        return cls(ratings, (ratings > 0).astype(np.float64), np.repeat([-1.0, 1.0], len(users)))


@dataclass
class TableSums:
    """The results of `SparseSums`, from the table of the loaded ratings.

    The table is a sum over users, so it never changes: each request subtracts the terms of the edited
    users' loaded rows, and adds those of their current rows.
    """

    table: DeviationTable
    edits: _EditedRows
    viewer: Viewer
    max_float32_weight: float

    def compute_weighted_sums(self, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edits, own_ratings = self.edits, self.viewer.values
        numerators, weights = self._sum_table_rows(np.float32)
        if np.count_nonzero(own_ratings % 0.5) or weights.max() >= self.max_float32_weight:
            numerators, weights = self._sum_table_rows(np.float64)
        if len(edits.signs):
            signed_ratings, signed_pattern = self._signed_edits
            overlaps = signed_pattern.sum(axis=1)
            differences = signed_pattern @ own_ratings - signed_ratings.sum(axis=1)
            numerators += overlaps @ edits.ratings + differences @ edits.is_rated
            weights += overlaps @ edits.is_rated
        return numerators.take(movies), weights.take(movies)

    def compute_deviation_sums(self, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reverse_differences, counts = (
            self._take_rows(table, movies).take(self.viewer.films, axis=1).astype(np.float64)
            for table in self.table
        )
        if len(self.edits.signs):
            signed_ratings, signed_pattern = self._signed_edits
            ratings, is_rated = self.edits.ratings.T[movies], self.edits.is_rated.T[movies]
            reverse_differences += is_rated @ signed_ratings - ratings @ signed_pattern
            counts += is_rated @ signed_pattern
        # Negation would turn 0 into -0, which prints with a minus sign.
        return 0 - reverse_differences, counts

    @cached_property
    def _signed_edits(self) -> tuple[np.ndarray, np.ndarray]:
        """The edited rows' ratings and pattern in the viewer's movies, times their signs."""
        edits, movies, signs = self.edits, self.viewer.films, self.edits.signs[:, None]
        return edits.ratings.take(movies, axis=1) * signs, edits.is_rated.take(movies, axis=1) * signs

    def _sum_table_rows(self, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        movies = self.viewer.films
        own_ratings: np.ndarray = self.viewer.values.astype(dtype)
        ones: np.ndarray = np.ones(len(movies), dtype)
        # One table at a time, so that the rows of the second replace those of the first in the CPU cache.
        differences = ones @ self._take_rows(self.table.differences, movies)
        counts = self._take_rows(self.table.counts, movies)
        return (differences + own_ratings @ counts).astype(np.float64), (ones @ counts).astype(np.float64)

    def _take_rows(self, table: np.ndarray, movies: np.ndarray) -> np.ndarray:
        """Movies added after the load have zero rows and columns."""
        added_count = self.edits.ratings.shape[1] - len(table)
        if not added_count:
            return table.take(movies, axis=0)
        rows = table.take(movies, axis=0, mode="clip") * (movies < len(table))[:, None]
        return np.pad(rows, ((0, 0), (0, added_count)))


def _are_half_stars(ratings: np.ndarray) -> bool:
    # The tolerance admits a rating of 0, which is stored as a tiny positive number.
    return bool(np.abs(np.rint(2 * ratings) - 2 * ratings).max(initial=0) < 1e-15)


@lru_cache(1000)
def _format_rating(rating: float) -> str:
    return f"{round_rating(rating):g}"
