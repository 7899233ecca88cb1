"""Bias and popularity baselines."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Viewer, binarize, replace_values
from recommendare.models.base import Model, ModelConfig, PriorCount, cache_until_edit
from recommendare.models.reasons import describe_like_count, describe_mean_rating
from recommendare.results import ExplanationStep, Reason

_BIAS_ITERATIONS = 4


@dataclass(frozen=True, kw_only=True)
class BaselineConfig(ModelConfig):
    """Hyperparameters of `baseline`."""

    movie_damping: PriorCount = 5.0
    """A movie's bias is shrunk as if it had this many more ratings at the global mean."""
    user_damping: PriorCount = 5.0
    """The same for a user's bias."""


class Baseline(Model[BaselineConfig]):
    """The global mean, plus a damped bias of the movie and of the user."""

    name = "baseline"
    summary = "The mean rating, adjusted for the film and the person"
    config_type = BaselineConfig

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return self.data.ratings.mean + self._get_movie_biases()[films] + self._compute_user_bias(viewer)

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        counts, biases = self.data.ratings.totals.movie_counts, self._get_movie_biases()
        return [
            [Reason(describe_mean_rating(self.data, movie), float(biases[movie]))]
            if counts[movie]
            else [Reason("nobody has rated it yet", 0.0)]
            for movie in movies.tolist()
        ]

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        rows = (
            ("Mean of all ratings", f"{self.data.ratings.mean:.2f}"),
            ("This film's bias", f"{self._get_movie_biases()[movie]:+.2f}"),
            ("This person's bias", f"{self._compute_user_bias(viewer):+.2f}"),
        )
        return [ExplanationStep(f"Baseline {self.predict(viewer, np.array([movie]))[0]:.2f}", rows=rows)]

    @cache_until_edit
    def _get_movie_biases(self) -> np.ndarray:
        totals, mean, damping = self.data.ratings.totals, self.data.ratings.mean, self.config.movie_damping
        return (totals.movie_sums - mean * totals.movie_counts) / (totals.movie_counts + damping)

    def _compute_user_bias(self, viewer: Viewer) -> float:
        residuals = viewer.values - self.data.ratings.mean - self._get_movie_biases()[viewer.films]
        return float(residuals.sum() / (len(residuals) + self.config.user_damping))


class UserMean(Baseline):
    """The user's mean rating, or the baseline for a user with no ratings.

    It is the fallback of Slope One, and is not a listed algorithm because it cannot order movies.
    """

    name = "user-mean"

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        if not len(viewer.values):
            return super().predict(viewer, films)
        return np.full(len(films), viewer.values.sum() / len(viewer.values))

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        if not len(viewer.values):
            return super().reasons(viewer, movies)
        return [[Reason("nothing links it to your films, so this is your mean rating", 0.0)] for _ in movies]

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        if not len(viewer.values):
            return super().workings(viewer, movie)
        note = "The mean of this person's ratings."
        return [ExplanationStep(f"Fallback {viewer.values.mean():.2f}", note=note)]


class Popular(Model):
    """Ranks by the number of ratings at or above the like threshold. It has no hyperparameters."""

    name = "popular"
    summary = "The films that most people liked; the same for everyone"
    predicts_ratings = False

    def score(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return self.data.ratings.totals.movie_likes[films]

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        like_counts = self.data.ratings.totals.movie_likes
        return [
            [Reason(describe_like_count(self.data, movie), float(like_counts[movie]))]
            for movie in movies.tolist()
        ]


def remove_biases(
    ratings: csr_array, mean: float, movie_damping: float = 5, user_damping: float = 8
) -> tuple[np.ndarray, csr_array]:
    """Fit biases to float32 (users, movies) `ratings` by alternating ridge regression (Koren, 2010).

    Returns:
        The movie biases, and the residuals after `mean` and both biases, with the pattern of `ratings`.
    """
    centred = replace_values(ratings, ratings.data - np.float32(mean))
    is_rated, user_counts = binarize(centred), np.diff(centred.indptr)
    movie_counts, movie_sums, user_sums = is_rated.sum(axis=0), centred.sum(axis=0), centred.sum(axis=1)
    user_biases = np.zeros(centred.shape[0], np.float32)
    for _ in range(_BIAS_ITERATIONS):
        movie_biases = (movie_sums - user_biases @ is_rated) / (movie_counts + movie_damping)
        user_biases[:] = (user_sums - is_rated @ movie_biases) / (user_counts + user_damping)
    residuals = centred.data - movie_biases[centred.indices] - user_biases.repeat(user_counts)
    return movie_biases, replace_values(centred, residuals)


def remove_user_biases(
    rows: np.ndarray, centred: np.ndarray, row_count: int, damping: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's damped mean of the `centred` ratings, and each rating minus its row's mean."""
    biases = np.bincount(rows, centred, row_count) / (np.bincount(rows, minlength=row_count) + damping)
    return biases, centred - biases[rows]
