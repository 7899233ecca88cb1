"""The mean of `cosine` and Slope One, and three ways to choose its candidates from the nearest users.

After amitab's Recommendare.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isnan
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from recommendare.data import MovieData, Viewer
from recommendare.models.algorithms.cosine import Cosine, CosineConfig, find_nearest_users
from recommendare.models.algorithms.slope_one import SlopeOne, SlopeOneConfig
from recommendare.models.base import Model
from recommendare.models.ranking import SCORE_DECIMALS, sort_by_score
from recommendare.models.reasons import describe_clipping
from recommendare.results import ExplanationStep, Reason
from recommendare.top_k import select_top_k
from recommendare.validation import NonNegativeInt


@dataclass(frozen=True, kw_only=True)
class HybridConfig(CosineConfig, SlopeOneConfig):
    """Hyperparameters of `hybrid`, `best`, `fast` and `serendipity`: those of both components.

    `neighbours` is also the number of users that candidates are taken from.
    """

    seed: NonNegativeInt | None = None
    """The random seed of `serendipity`. With None, each call draws anew."""


class Hybrid(Model[HybridConfig]):
    """The mean of the two predictions, or the one that is defined."""

    name = "hybrid"
    summary = "The mean of cosine and Slope One, over every unseen film"
    config_type = HybridConfig
    defaults: ClassVar[Mapping[str, Any]] = Cosine.defaults
    dependencies = frozendict(cosine=Cosine, slope_one=SlopeOne)

    def __init__(
        self, data: MovieData, settings: Mapping[str, Any], cosine: Cosine, slope_one: SlopeOne
    ) -> None:
        super().__init__(data, settings)
        self._cosine, self._slope_one = cosine, slope_one
        self._components: tuple[Model, Model] = cosine, slope_one

    def warm_up(self) -> None:
        self._slope_one.warm_up()

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return _average_ignoring_nan(*(model.predict(viewer, films) for model in self._components))

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        return _average_ignoring_nan(*(model.predict_pairs(users, movies) for model in self._components))

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        """The first reason states the prediction, which neither component's reasons imply alone."""
        rows = zip(
            self._cosine.predict(viewer, movies).tolist(),
            self._slope_one.predict(viewer, movies).tolist(),
            self._slope_one.summarize_predictions(viewer, movies, clipped=False),
            self._cosine.describe_raters(viewer, movies),
            strict=True,
        )
        return [
            [*self._summarize_mean(cosine, slope_one), *slope_one_reasons, *cosine_reasons]
            for cosine, slope_one, slope_one_reasons, cosine_reasons in rows
        ]

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        movies = np.array([movie])
        cosine, slope_one = self._cosine.predict(viewer, movies), self._slope_one.predict(viewer, movies)
        (mean,) = _average_ignoring_nan(cosine, slope_one)
        title = f"Hybrid {mean:.2f}"
        if np.isnan(mean):
            title, note = "Hybrid: no figure", "Neither half has one, so the baseline answers."
        elif np.isnan(cosine + slope_one):
            note = "Only one half has a figure, so it stands alone."
        else:
            note = f"(neighbours {cosine[0]:.2f} + Slope One {slope_one[0]:.2f}) ÷ 2"
        steps = [step for model in self._components for step in model.workings(viewer, movie)]
        return [ExplanationStep(title, note=note), *steps]

    def _summarize_mean(self, cosine: float, slope_one: float) -> list[Reason]:
        sources = ("similar people", cosine), ("Slope One", slope_one)
        known = {source: round(value, SCORE_DECIMALS) for source, value in sources if not isnan(value)}
        if not known:
            return []
        terms = " and ".join(f"{value:.2f} from {source}" for source, value in known.items())
        text = f"the mean of {terms}" if len(known) > 1 else f"{terms} alone"
        prediction = fmean(known.values())
        suffix = describe_clipping(prediction, self.data.scale)
        return [Reason(text + suffix, prediction - self.data.ratings.mean)]


class NeighbourCandidateModel(Hybrid):
    """Takes candidates from the k nearest users and, while they are too few, from one more at a time."""

    liked_only: ClassVar[bool] = True  # A user contributes the movies that they like, or else all they rated.

    def choose_movies(self, movie_lists: list[np.ndarray], count: int) -> np.ndarray:
        """Choose about `count` movies from `movie_lists`: one list for each user, nearest user first."""
        raise NotImplementedError

    def select_candidates(self, viewer: Viewer, eligible: np.ndarray, count: int) -> np.ndarray:
        canonical_indices, available = self.data.films.canonical_indices, eligible.copy()
        candidates, missing_count = [], count
        for movie_lists in self._iter_movie_lists(viewer, available):
            candidates.append(self.choose_movies(movie_lists, missing_count))
            chosen = np.unique(canonical_indices[candidates[-1]])
            available[np.isin(canonical_indices, chosen)] = False
            missing_count -= len(chosen)
            if missing_count <= 0:
                break
        return np.concatenate(candidates)

    def _iter_movie_lists(self, viewer: Viewer, available: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Yield the lists of ever more distant users. The caller clears chosen movies in `available`."""
        ratings, totals, k = self.data.ratings, self.data.ratings.totals, self.config.neighbours
        nearest_users = find_nearest_users(self.data, viewer)
        yield [self._list_user_movies(user, available) for user in nearest_users[:k]]

        # With narrow filters only a few users among thousands have an available movie, so skip the others.
        source_counts = totals.movie_likes if self.liked_only else totals.movie_counts
        reachable = np.flatnonzero(available & (source_counts > 0))
        other_users = nearest_users[k:]
        if source_counts[reachable].sum() < len(other_users):
            other_users = other_users[np.isin(other_users, ratings.get_movie_rows(reachable).indices)]
        for user in other_users:
            if len(movies := self._list_user_movies(user, available)):
                yield [movies]
                if not available[reachable].any():
                    break

        # The movies that no user contributes come last, so that the list has the requested length.
        remaining = np.flatnonzero(available)
        yield [remaining[select_top_k(totals.movie_counts[remaining], len(remaining))]]

    def _list_user_movies(self, user: int, available: np.ndarray) -> np.ndarray:
        """Return the available movies that `user` contributes, highest rating first."""
        movies, ratings = self.data.ratings.get_user_ratings(user)
        kept = available[movies]
        if self.liked_only:
            kept &= ratings >= self.data.scale.like_threshold
        # Loaded ratings are float32 and entered ones float64; equal ones must tie.
        movies, ratings = movies[kept], ratings[kept].astype(np.float32)
        return movies[sort_by_score(self.data, movies, ratings)]


class Best(NeighbourCandidateModel):
    name = "best"
    summary = "The hybrid's top among all that the nearest people rated"
    liked_only = False

    def choose_movies(self, movie_lists: list[np.ndarray], count: int) -> np.ndarray:
        return _merge_lists(movie_lists)


class Fast(NeighbourCandidateModel):
    name = "fast"
    summary = "The nearest people each hand over their favourites in turn"

    def choose_movies(self, movie_lists: list[np.ndarray], count: int) -> np.ndarray:
        canonical_indices = self.data.films.canonical_indices
        iterators = deque(iter(movies.tolist()) for movies in movie_lists)
        chosen: dict[int, int] = {}
        while iterators and len(chosen) < count:
            iterator = iterators.popleft()
            movie = next((movie for movie in iterator if canonical_indices[movie] not in chosen), None)
            if movie is not None:
                chosen[canonical_indices[movie]] = movie
                iterators.append(iterator)
        return np.array(list(chosen.values()), np.intp)


class Serendipity(NeighbourCandidateModel):
    name = "serendipity"
    summary = "A random draw from the films that the nearest people liked"
    defaults = frozendict(Hybrid.defaults, seed=HybridConfig.seed)

    def choose_movies(self, movie_lists: list[np.ndarray], count: int) -> np.ndarray:
        # Each movie has its own random key, so rating one movie leaves the rest of a seeded list unchanged.
        random_keys = np.random.default_rng(self.config.seed).random(len(self.data.films))
        movies = _merge_lists(movie_lists)
        shuffled = movies[random_keys[movies].argsort()]
        return shuffled[self.data.films.find_unique_positions(shuffled)][:count]


def _average_ignoring_nan(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Where one is NaN, `fmin` and `fmax` both return the other.
    return (np.fmin(first, second) + np.fmax(first, second)) / 2


def _merge_lists(movie_lists: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.intp), *movie_lists]))
