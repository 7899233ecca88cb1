"""EASE: a closed-form ridge regression of each movie on all the others.

After Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019). It is solved exactly among the
most rated movies, the head. Each other movie, in the tail, is regressed on the head and keeps its largest
weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
lazy from scipy.linalg import inv

from recommendare.data import Arrays, Viewer, replace_values
from recommendare.models.base import (
    FittedModel,
    ModelConfig,
    Parameters,
    TrainingData,
    Weight,
    cache_until_edit,
)
from recommendare.models.linalg import compute_gram
from recommendare.models.reasons import (
    build_contribution_reasons,
    build_contribution_rows,
    describe_like_count,
)
from recommendare.progress import Progress
from recommendare.results import ExplanationStep, Reason
from recommendare.top_k import select_top_k, select_top_k_per_row
from recommendare.validation import PositiveInt, Range

_FIT_BYTES_PER_HEAD_PAIR = 16
_TAIL_BLOCK_MOVIES = 1000


@dataclass(frozen=True, kw_only=True)
class EaseConfig(ModelConfig):
    """Hyperparameters of `ease`."""

    ridge: Annotated[float, Range(1e-3, 1e6)] = 1.0
    """The L2 penalty, as a multiple of the square root of the number of ratings."""
    films: Annotated[int, Range(1, 10_000)] = 2500
    """The number of most rated movies in the head."""
    tail_weight_count: PositiveInt = 50
    """The number of weights that each tail movie keeps."""
    dislike_value: Annotated[float, Range(-1, 1)] = -0.3
    """The input for a disliked movie. That for a liked movie is 1."""
    neutral_value: Annotated[float, Range(-1, 1)] = 0.5
    """The input for a rating between the dislike and like thresholds."""
    popularity_weight: Weight = 1e-3
    """The score added to the most liked movie. Like `genre_weight`, it is small enough to order only the
    movies on which the user's ratings have almost no effect."""
    genre_weight: Weight = 1e-2
    """Multiplies the match with the user's stated and rated genres."""


@dataclass(frozen=True, eq=False)
class EaseParameters(Parameters):
    """The fitted weights, from a rated movie (row) to a scored movie (column)."""

    head_movies: Annotated[np.ndarray, "head"]  # Ascending.
    head_indices: Annotated[np.ndarray, "places"]  # Each fitted movie's index in the head, or -1.
    head_weights: Annotated[np.ndarray, "weights"]  # Shape (head, head).
    tail_data: Annotated[np.ndarray, "tail.values"]
    tail_indices: Annotated[np.ndarray, "tail.films"]
    tail_indptr: Annotated[np.ndarray, "tail.starts"]

    @cached_property
    def tail_weights(self) -> csr_array:
        """The weights between the head and the tail, shape (fitted movies, fitted movies)."""
        return csr_array((self.tail_data, self.tail_indices, self.tail_indptr), (len(self.head_indices),) * 2)


class _UserInputs(NamedTuple):
    """A row for each fitted movie that the user rated."""

    values: np.ndarray
    head_indices: np.ndarray
    tail_weights: csr_array


class Ease(FittedModel[EaseConfig]):
    name = "ease"
    summary = "Films liked together with yours, by one regression"
    config_type = EaseConfig
    defaults = frozendict(ridge=EaseConfig.ridge, films=EaseConfig.films)
    scoring_settings = frozenset({"popularity_weight", "genre_weight"})
    predicts_ratings = False

    @property
    def parameters(self) -> EaseParameters:
        return self.get_parameters(EaseParameters)

    def fit(self, training: TrainingData, progress: Progress) -> Arrays:
        ratings, counts = training.ratings.matrix(), training.ratings.totals.movie_counts
        inputs = replace_values(ratings, self._encode_ratings(ratings.data))
        head = np.sort(select_top_k(counts, self.config.films))
        head_indices = np.full(len(counts), -1, np.int32)
        head_indices[head] = np.arange(len(head))

        head_inputs = inputs[:, head]
        gram = compute_gram(head_inputs, progress, "Counting films watched together")
        progress("Solving", 0, 0)
        head_weights, inverse = solve_ease(gram, self.config.ridge * max(ratings.nnz, 1) ** 0.5)

        by_movie, is_tail, blocks = inputs.T.tocsr(), (head_indices < 0) & (counts > 0), []
        for start in range(0, len(counts), _TAIL_BLOCK_MOVIES):
            progress("Reaching the less rated films", start, len(counts))
            is_tail_row = is_tail[start : start + _TAIL_BLOCK_MOVIES]
            weights = np.zeros((len(is_tail_row), len(head)), np.float32)
            cooccurrences = by_movie[start + np.flatnonzero(is_tail_row)] @ head_inputs
            weights[is_tail_row] = cooccurrences.toarray() @ inverse
            blocks.append(_sparsify_rows(weights, self.config.tail_weight_count, head, len(counts)))
        # The exact weights are nearly symmetric, so each tail weight is used in both directions.
        tail = vstack(blocks, format="csr")
        tail = (tail + tail.T).tocsr()
        parameters = EaseParameters(head, head_indices, head_weights, tail.data, tail.indices, tail.indptr)
        return parameters.to_arrays()

    def estimate_fit_memory(self, training: TrainingData) -> float:
        head_size = min(self.config.films, len(training.years))
        return super().estimate_fit_memory(training) + _FIT_BYTES_PER_HEAD_PAIR * head_size**2

    def score(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        parameters, inputs = self.parameters, self._get_inputs(viewer)
        scores = np.zeros(len(self.data.films))
        scores[: len(parameters.head_indices)] = inputs.values @ inputs.tail_weights
        in_head = inputs.head_indices >= 0
        head_weights = parameters.head_weights[inputs.head_indices[in_head]]
        scores[parameters.head_movies] += inputs.values[in_head] @ head_weights
        return (scores + self._get_popularity_terms() + self._compute_genre_terms(viewer))[films]

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        reasons = build_contribution_reasons(self.data, viewer, self._compute_contributions(viewer, movies))
        popularity_terms, genre_terms = self._get_popularity_terms(), self._compute_genre_terms(viewer)
        for movie, movie_reasons in zip(movies.tolist(), reasons, strict=True):
            if not movie_reasons and genre_terms[movie] > 0:
                movie_reasons.append(Reason("in genres that you like", float(genre_terms[movie])))
            elif not movie_reasons:
                text = describe_like_count(self.data, movie)
                movie_reasons.append(Reason(text, float(popularity_terms[movie])))
        return reasons

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        movies = np.array([movie])
        contributions = self._compute_contributions(viewer, movies)[:, 0]
        rows = (
            *build_contribution_rows(self.data, viewer, contributions, "{:+.3f}".format),
            ("Your genres", "", f"{self._compute_genre_terms(viewer)[movie]:+.3f}"),
            ("The crowd", "", f"{self._get_popularity_terms()[movie]:+.3f}"),
        )
        note = "Each film you liked adds its weight for this one. A dud takes some of its weight away."
        title = f"EASE {self.score(viewer, movies)[0]:.3f}"
        return [ExplanationStep(title, ("From", "You", "Adds"), rows, note)]

    def _encode_ratings(self, ratings: np.ndarray) -> np.ndarray:
        scale, config = self.data.scale, self.config
        below_like = np.where(ratings <= scale.dislike_threshold, config.dislike_value, config.neutral_value)
        return np.where(ratings >= scale.like_threshold, 1, below_like).astype(np.float32)

    def _get_inputs(self, viewer: Viewer) -> _UserInputs:
        def compute() -> _UserInputs:
            is_fitted = viewer.films < len(parameters.head_indices)
            movies, values = viewer.films[is_fitted], self._encode_ratings(viewer.values[is_fitted])
            return _UserInputs(values, parameters.head_indices[movies], parameters.tail_weights[movies])

        parameters = self.parameters
        return viewer.get_or_compute((self, parameters), compute)

    def _compute_contributions(self, viewer: Viewer, movies: np.ndarray) -> np.ndarray:
        """Return the term that each rating adds to each score, shape (rated movies, len(movies))."""
        parameters, inputs = self.parameters, self._get_inputs(viewer)
        fitted = np.flatnonzero(movies < len(parameters.head_indices))
        sources, targets = inputs.head_indices, parameters.head_indices[movies[fitted]]
        both_in_head = np.outer(sources >= 0, targets >= 0)
        head_weights = parameters.head_weights[np.ix_(sources, targets)] * both_in_head
        weights = head_weights + inputs.tail_weights[:, movies[fitted]].toarray()
        contributions = np.zeros((len(viewer.films), len(movies)))
        contributions[: len(sources), fitted] = inputs.values[:, None] * weights
        return contributions

    @cache_until_edit
    def _get_popularity_terms(self) -> np.ndarray:
        like_counts = self.data.ratings.totals.movie_likes
        return self.config.popularity_weight * like_counts / max(like_counts.max(), 1)

    @cache_until_edit
    def _get_genre_fractions(self) -> np.ndarray:
        genres = self.data.films.genres
        return (genres / np.maximum(genres.sum(axis=1), 1)[:, None]).astype(np.float32)

    def _compute_genre_terms(self, viewer: Viewer) -> np.ndarray:
        """Stated likes dominate until ratings outweigh them. This term also reaches unrated movies."""
        rated = self._encode_ratings(viewer.values) @ self.data.films.genres[viewer.films]
        preferences = (rated + self.data.users.attributes.likes[viewer.user_index]) / (len(viewer.films) + 1)
        return self.config.genre_weight * (self._get_genre_fractions() @ preferences.astype(np.float32))


def solve_ease(gram: np.ndarray, penalty: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return EASE's weights B and the inverse P = (G + λI)⁻¹, with B[i, j] = -P[i, j] / P[j, j] for i ≠ j.

    `gram` is G, of shape (n, n), and is overwritten. `penalty` is λ, a scalar or of shape (n,).
    """
    # The relative term keeps a tiny penalty from being lost in float32.
    gram[np.diag_indices_from(gram)] += penalty + 1e-4 * gram.diagonal()
    inverse = inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights = np.ascontiguousarray(inverse / -inverse.diagonal())
    np.fill_diagonal(weights, 0)
    return weights, inverse


def _sparsify_rows(weights: np.ndarray, count: int, head: np.ndarray, movie_count: int) -> csr_array:
    """Keep the `count` largest positive weights of each row, with columns mapped from the head to movies."""
    columns, values = select_top_k_per_row(weights, count)
    indptr = np.arange(len(weights) + 1) * columns.shape[1]
    sparse = csr_array((values.ravel(), head[columns.ravel()], indptr), (len(weights), movie_count))
    sparse.eliminate_zeros()
    return sparse
