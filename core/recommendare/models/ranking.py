"""The steps that every algorithm shares: eligibility, scoring with a fallback, and ordering.

`Pipeline` ranks for one user. `rank_for_users` gives the same lists for many, from scores computed in blocks.
"""

from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from recommendare.data import MovieData, Viewer, get_row_indices
from recommendare.errors import InputError
from recommendare.filters import NO_FILTERS, Filters
from recommendare.models.base import Model, MovieSimilarity, Penalty
from recommendare.models.linalg import should_use_threads
from recommendare.parallel import create_cpu_executor
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Mark
from recommendare.top_k import find_kth_largest, select_top_k_with_ties

SCORE_DECIMALS = 9
"""Scores are rounded, so that those which differ only by floating-point error tie and print alike."""

_EXCLUDING_MARKS: tuple[Mark, ...] = ("seen", "dismissed")

BLOCK_CELLS = 1_000_000  # The approximate size of the score matrix of a block of users.
_MIN_BLOCK_USERS = 32
_BLOCKS_PER_PROGRESS_STEP = 12
_THRESHOLD_GROUP_SIZE = 64
_ROUNDING_MARGIN = 1e-4


class Scores(NamedTuple):
    """Scores or predicted ratings, and for each whether the fallback model supplied it."""

    values: np.ndarray
    from_fallback: np.ndarray

    def select(self, indices: np.ndarray) -> Scores:
        return Scores(self.values[indices], self.from_fallback[indices])


@dataclass(frozen=True)
class Pipeline:
    """An algorithm's model, with the models that complete its results. `ModelPool` builds it."""

    model: Model
    fallback: Model  # Predicts where another model returns NaN.
    rating_model: Model  # Predicts the displayed ratings. It is `model`, unless that only ranks.
    similarity_model: MovieSimilarity  # Compares movies, for reranking.

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def data(self) -> MovieData:
        return self.model.data

    @property
    def predicts_ratings(self) -> bool:
        return self.model.predicts_ratings

    @property
    def supports_batch_prediction(self) -> bool:
        """Whether `predict_pair_ratings` is faster in one call than in several."""
        return self.rating_model.supports_batch_prediction

    def warm_up(self) -> None:
        self.model.warm_up()

    def select_candidates(self, viewer: Viewer, eligible: np.ndarray, count: int) -> np.ndarray:
        return self.model.select_candidates(viewer, eligible, count)

    def rank_movies(self, viewer: Viewer, eligible: np.ndarray, count: int) -> tuple[np.ndarray, Scores]:
        """Return the best `count` movies of the mask `eligible` in order, and their unclipped scores."""
        movies = self.select_candidates(viewer, eligible, count)
        scores = self._fill_missing(viewer, movies, self.model.score(viewer, movies), self.predicts_ratings)
        order = select_top_movies(self.data, movies, scores.values, count)
        return movies[order], scores.select(order)

    def predict_ratings(self, viewer: Viewer, movies: np.ndarray) -> Scores:
        """Return the displayed ratings, which are clipped to the data set's range."""
        predictions = self.rating_model.predict(viewer, movies)
        return self.clip_ratings(self._fill_missing(viewer, movies, predictions, are_ratings=True))

    def predict_pair_ratings(self, users: np.ndarray, movies: np.ndarray) -> Scores:
        """Return the result of `predict_ratings` for each (user, movie) pair."""
        values = self.rating_model.predict_pairs(users, movies)
        if (missing := np.isnan(values)).any():
            values[missing] = self.fallback.predict_pairs(users[missing], movies[missing])
        return self.clip_ratings(Scores(values.round(SCORE_DECIMALS), missing))

    def predict_intervals(self, viewer: Viewer, movies: np.ndarray) -> list[tuple[float, float] | None]:
        """Return each movie's clipped 80% prediction interval, or None if the rating model has none."""
        bounds, scale = self.rating_model.predict_intervals(viewer, movies), self.data.scale
        if bounds is None:
            return [None] * len(movies)
        lower, upper = np.array(bounds, np.float64).clip(scale.lowest, scale.highest).round(6).tolist()
        return list(zip(lower, upper, strict=True))

    def clip_ratings(self, ratings: Scores) -> Scores:
        scale = self.data.scale
        return Scores(ratings.values.clip(scale.lowest, scale.highest), ratings.from_fallback)

    def _fill_missing(
        self, viewer: Viewer, movies: np.ndarray, values: np.ndarray, are_ratings: bool
    ) -> Scores:
        values = np.array(values, np.float64)
        if (missing := np.isnan(values)).any():
            substitutes = self.fallback.predict(viewer, movies[missing])
            if not are_ratings and not missing.all():
                # The scores are not on the rating scale, so the movies without one rank below all others.
                substitutes += values[~missing].min() - substitutes.max() - 1
            values[missing] = substitutes
        return Scores(values.round(SCORE_DECIMALS), missing)


def create_movie_mask(data: MovieData, movies: np.ndarray) -> np.ndarray:
    """Return a boolean mask over all movies that selects `movies` and their duplicates under other ids."""
    canonical_indices = data.films.canonical_indices
    selected = np.zeros(len(canonical_indices), bool)
    selected[canonical_indices[movies]] = True
    return selected[canonical_indices]


def get_marked_movies(data: MovieData, user: int, *marks: Mark) -> np.ndarray:
    """Return the movies to which `user` gave one of `marks`."""
    return np.array([movie for movie, mark in data.marks.get(user, {}).items() if mark in marks], np.intp)


def compute_eligible_mask(data: MovieData, viewer: Viewer, filters: Filters = NO_FILTERS) -> np.ndarray:
    """Return a mask of the movies that pass `filters` and that `viewer` has not rated, seen or dismissed."""
    excluded = np.concatenate([viewer.films, get_marked_movies(data, viewer.user_index, *_EXCLUDING_MARKS)])
    return compute_filter_mask(data, filters) & ~create_movie_mask(data, excluded)


def compute_filter_mask(data: MovieData, filters: Filters) -> np.ndarray:
    """Validate `filters`, and return a mask of the movies that pass. It may be shared: do not write to it."""
    if not isinstance(filters, Filters):
        raise InputError(f"filters must be a recommendare.Filters; got {type(filters).__name__}.", "filters")
    movies = data.films
    included, excluded = (
        [movies.genre_names.index(movies.resolve_genre(name, field)) for name in getattr(filters, field)]
        for field in ("genres", "without")
    )
    if conflicts := set(included) & set(excluded):
        genre = movies.genre_names[min(conflicts)]
        raise InputError(f"{genre} must not be in both genres and without.", "without")
    mask = movies.present
    if included:
        mask = mask & movies.genres[:, included].any(axis=1)
    if excluded:
        mask = mask & ~movies.genres[:, excluded].any(axis=1)
    if filters.year_from or filters.year_to:
        # An unknown year is 0, and so passes no year filter.
        mask = mask & (movies.years >= (filters.year_from or 1)) & (movies.years <= (filters.year_to or 9999))
    return mask


def select_top_movies(data: MovieData, movies: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices into `movies` of the best `count`, in order and without duplicates."""
    duplicate_count = len(_get_duplicates(data))
    indices = select_top_k_with_ties(scores, count + duplicate_count)
    indices = indices[sort_by_score(data, movies[indices], scores[indices])]
    if duplicate_count:
        indices = indices[_find_unique_movies(data, movies[indices])]
    return indices[:count]


def sort_by_score(data: MovieData, movies: np.ndarray, scores: np.ndarray, *groups: np.ndarray) -> np.ndarray:
    """Return the order by `groups`, then descending score. Ties go to more ratings, then the lower index."""
    return np.lexsort((movies, -data.ratings.totals.movie_counts[movies], -scores, *groups))


def _find_unique_movies(data: MovieData, movies: np.ndarray) -> np.ndarray | slice:
    """Return an index that selects the first occurrence of each movie, under any of its ids."""
    # A short list rarely has a duplicate, and a set detects that faster than NumPy does.
    if len(set(data.films.canonical_indices[movies].tolist())) == len(movies):
        return slice(None)
    return data.films.find_unique_positions(movies)


def _get_duplicates(data: MovieData) -> np.ndarray:
    """Return the catalogue entries that repeat another entry's movie."""

    def find() -> np.ndarray:
        return np.flatnonzero(data.films.canonical_indices != np.arange(len(data.films)))

    return data.get_or_compute("duplicates", find, base_only=True)


def rank_for_users(
    pipeline: Pipeline, users: np.ndarray, count: int, progress: Progress = ignore_progress
) -> list[np.ndarray]:
    """Return the best `count` eligible movies of each user, in order."""
    data, in_batches = pipeline.data, pipeline.model.supports_batch_scoring
    block_size = max(_MIN_BLOCK_USERS, BLOCK_CELLS // len(data.films)) if in_batches else 1
    lists = [np.zeros(0, np.intp)] * len(users)

    def rank_block(start: int) -> None:
        block = users[start : start + block_size]
        block_lists = _rank_in_batch(pipeline.model, block, count) if in_batches else None
        if block_lists is None:
            block_lists = [
                pipeline.rank_movies(viewer, compute_eligible_mask(data, viewer), count)[0]
                for viewer in map(data.get_viewer, block.tolist())
            ]
        lists[start : start + block_size] = block_lists

    starts = range(0, len(users), block_size)
    threaded = in_batches and len(starts) > 2 and should_use_threads(data.dataset.metadata.rating_count)
    # The first block runs alone, since it fills the model's caches.
    steps = [tuple(starts[:1]), *batched(starts[1:], _BLOCKS_PER_PROGRESS_STEP, strict=False)]
    with create_cpu_executor(progress, threaded=threaded) as executor:
        for step in filter(None, steps):
            executor.set_stage("Ranking", step[0], len(users))
            executor.run_all(rank_block, step)
    return lists


def _rank_in_batch(model: Model, users: np.ndarray, count: int) -> list[np.ndarray] | None:
    """Return None if a score is NaN, since only the single-user path applies the fallback."""
    data = model.data
    bounds, penalty = model.ceilings(users)
    if np.isnan(bounds.sum()):
        return None
    _mask_ineligible(data, users, bounds)
    duplicate_count = len(_get_duplicates(data))
    rows, movies, scores = _select_leading_cells(bounds, penalty, count + duplicate_count)
    row_starts = rows.searchsorted(np.arange(1, len(users)))
    lists = np.split(movies[sort_by_score(data, movies, scores, rows)], row_starts)
    if duplicate_count:
        lists = [ranked[_find_unique_movies(data, ranked)] for ranked in lists]
    return [ranked[:count] for ranked in lists]


def _mask_ineligible(data: MovieData, users: np.ndarray, scores: np.ndarray) -> None:
    """Write -inf to the cells of `scores` that `compute_eligible_mask` excludes."""
    ratings = data.ratings.get_user_rows(users)
    scores[get_row_indices(ratings), ratings.indices] = -np.inf
    scores[:, ~data.films.present] = -np.inf
    for row, user in enumerate(users.tolist()):
        if user in data.marks:
            scores[row, get_marked_movies(data, user, *_EXCLUDING_MARKS)] = -np.inf
    if len(duplicates := _get_duplicates(data)):
        originals = data.films.canonical_indices[duplicates]
        # An exclusion propagates from a duplicate to its original, and then back to all its duplicates.
        for sources, targets in ((duplicates, originals), (originals, duplicates)):
            rows, columns = np.nonzero(np.isneginf(scores[:, sources]))
            scores[rows, targets[columns]] = -np.inf


def _select_leading_cells(bounds: np.ndarray, penalty: Penalty | None, count: int) -> tuple[np.ndarray, ...]:
    """Return (rows, movies, scores) that include each row's best `count`, scoring few cells exactly."""

    def score_cells_above(thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
        cells = np.flatnonzero(bounds >= thresholds[:, None])
        rows, movies = np.divmod(cells, bounds.shape[1])
        return rows, movies, bounds.take(cells) - (penalty(rows, movies) if penalty else 0)

    if penalty is None:
        return score_cells_above(_estimate_thresholds(bounds, count))

    # The exact scores of the highest bounds give a threshold. No movie whose bound is below it can be listed.
    rows, _, scores = score_cells_above(_estimate_thresholds(bounds, 2 * count))
    columns = np.arange(len(rows)) - rows.searchsorted(np.arange(len(bounds)))[rows]
    exact_scores = np.full((len(bounds), columns.max(initial=0) + 1), -np.inf)
    exact_scores[rows, columns] = scores
    thresholds = _estimate_thresholds(exact_scores, count) - _ROUNDING_MARGIN
    thresholds = thresholds.clip(np.finfo(bounds.dtype).min).astype(bounds.dtype)
    rows, movies, scores = score_cells_above(thresholds)
    kept = scores >= thresholds[rows]
    return rows[kept], movies[kept], scores[kept]


def _estimate_thresholds(scores: np.ndarray, count: int) -> np.ndarray:
    """Return for each row a finite score that at least `count` cells reach, if that many are finite.

    The k-th largest of the maxima of groups of columns is such a score, and avoids partitioning whole rows.
    """
    row_count, column_count = scores.shape
    group_count = max(column_count // _THRESHOLD_GROUP_SIZE, 8 * count)
    if column_count >= 2 * group_count:
        grouped = scores[:, : column_count // group_count * group_count]
        scores = grouped.reshape(row_count, -1, group_count).max(axis=1)
    return np.maximum(find_kth_largest(scores, count), np.finfo(scores.dtype).min)
