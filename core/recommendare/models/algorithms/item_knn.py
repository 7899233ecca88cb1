"""Item-based nearest neighbours (Sarwar and others, 2001) on bias residuals (Koren, 2010)."""

from dataclasses import dataclass
from itertools import batched
from typing import Annotated

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays, Viewer, get_row_indices, replace_values
from recommendare.models.algorithms.baseline import remove_biases, remove_user_biases
from recommendare.models.base import FittedModel, ModelConfig, Parameters, PriorCount, TrainingData
from recommendare.models.linalg import group_indices, should_use_threads
from recommendare.models.reasons import build_contribution_reasons, build_contribution_rows
from recommendare.parallel import ParallelExecutor, create_cpu_executor
from recommendare.progress import Progress
from recommendare.results import ExplanationStep, Reason
from recommendare.text import format_count
from recommendare.top_k import select_top_k, select_top_k_per_row
from recommendare.validation import PositiveInt, Range

_FIT_STAGE = "Comparing films"
_FIT_BLOCK_CELLS = 500_000
_FIT_BLOCK_RATINGS = 200_000
_FIT_BLOCKS_PER_PROGRESS_STEP = 8
_PREDICT_BLOCK_PAIRS = 2000
_PREDICT_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, kw_only=True)
class ItemKnnConfig(ModelConfig):
    """Hyperparameters of `item-knn`."""

    neighbours: PositiveInt = 30
    """The number of the user's most similar rated movies in a prediction, k."""
    similarity_damping: PriorCount = 0.2
    """Added to the sum of similarities, so that weak neighbours have little effect."""
    shrinkage: PriorCount = 40.0
    """A movie's norm is computed as if it had this many more ratings, uncorrelated with any."""
    movie_damping: PriorCount = 5.0
    """The ridge penalty of a movie's bias."""
    user_damping: PriorCount = 8.0
    """The ridge penalty of a user's bias."""
    max_neighbour_movies: PositiveInt = 10_000
    """Every movie has neighbours, but only this many most rated movies can be one."""
    max_stored_neighbours: PositiveInt = 400
    """The maximum length of a movie's neighbour list."""
    max_table_size: Annotated[int, Range(1, 10**9)] = 8_000_000
    """The maximum total length of the lists, which shortens them in a large catalogue."""


@dataclass(frozen=True, eq=False)
class ItemKnnParameters(Parameters):
    """The fitted biases and neighbour lists."""

    movie_means: Annotated[np.ndarray, "levels"]  # The global mean plus each fitted movie's bias.
    global_mean: Annotated[np.ndarray, "mean"]  # Shape (1,).
    neighbours: Annotated[np.ndarray, "similar"]  # Shape (fitted movies, list length), most similar first.
    similarities: Annotated[np.ndarray, "similarities"]  # Aligned with `neighbours`; 0 in unused cells.
    # An inverted index in CSR form: for each movie, the flat indices of the `neighbours` cells that hold it.
    inverted_cells: Annotated[np.ndarray, "cells"]
    inverted_indptr: Annotated[np.ndarray, "starts"]


class ItemKnn(FittedModel[ItemKnnConfig]):
    name = "item-knn"
    summary = "Your ratings of the films that others rate most like it"
    config_type = ItemKnnConfig
    defaults = frozendict(neighbours=ItemKnnConfig.neighbours)
    scoring_settings = frozenset({"neighbours", "similarity_damping"})

    @property
    def parameters(self) -> ItemKnnParameters:
        return self.get_parameters(ItemKnnParameters)

    def fit(self, training: TrainingData, progress: Progress) -> Arrays:
        config, ratings, mean = self.config, training.ratings.matrix(), training.ratings.mean
        with create_cpu_executor(progress, threaded=should_use_threads(ratings.nnz)) as executor:
            executor.set_stage(_FIT_STAGE)
            biases, residuals = executor.run(
                lambda: remove_biases(ratings, mean, config.movie_damping, config.user_damping)
            )
            neighbours, similarities = _find_neighbours(residuals, config, executor)
        cells = np.flatnonzero(similarities).astype(np.int32)
        entries = np.ones(len(cells), bool), (neighbours.ravel()[cells], cells)
        inverted = csr_array(entries, (len(neighbours), neighbours.size))
        movie_means = mean + biases.astype(np.float64)
        return ItemKnnParameters(
            movie_means, np.array([mean]), neighbours, similarities, inverted.indices, inverted.indptr
        ).to_arrays()

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return viewer.get_or_compute((self, self.parameters), lambda: self._predict_all(viewer))[films]

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        """Scan the neighbour list of each pair's movie, which is faster than scoring all movies."""
        predictions = np.full(len(users), np.nan)
        order = np.flatnonzero(movies < len(self.parameters.neighbours))
        order = order[users[order].argsort(kind="stable")]
        user_ranks = np.unique(users[order], return_inverse=True)[1]
        blocks = np.arange(len(order)) // _PREDICT_BLOCK_PAIRS
        blocks += user_ranks * len(self.data.films) // _PREDICT_BLOCK_CELLS
        for pairs in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
            predictions[pairs] = self._predict_block(users[pairs], movies[pairs])
        return predictions

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        if not len(movies):
            return []
        contributions, _ = self._compute_contributions(viewer, movies)
        return build_contribution_reasons(self.data, viewer, contributions.T)

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        movies = np.array([movie])
        (contributions,), (is_neighbour,) = self._compute_contributions(viewer, movies)
        if not is_neighbour.any():
            note = "None of your films is rated like this one."
            return [ExplanationStep("Item neighbours: no figure", note=note)]
        bias, _ = self._compute_viewer_residuals(viewer)
        total = f"{contributions.sum():+.2f}"
        rows = (
            ("This film's level", f"{self._get_movie_means()[movie]:.2f}"),
            ("Your bias", f"{bias:+.2f}"),
            (format_count(int(is_neighbour.sum()), "similar film"), total),
        )
        neighbour_ratings = Viewer(viewer.user_index, viewer.films[is_neighbour], viewer.values[is_neighbour])
        neighbour_rows = build_contribution_rows(
            self.data, neighbour_ratings, contributions[is_neighbour], "{:+.2f}".format
        )
        note = "Each adds its share of the similarity, times how far you rated it from its usual level."
        columns = ("Own films", "gave", "adds")
        return [
            ExplanationStep(f"Item neighbours {self.predict(viewer, movies)[0]:.2f}", rows=rows),
            ExplanationStep(f"Similar films {total}", columns, tuple(neighbour_rows), note),
        ]

    def _predict_all(self, viewer: Viewer) -> np.ndarray:
        """Predict every movie, through the inverted index of the viewer's movies."""
        parameters, movie_count = self.parameters, len(self.data.films)
        bias, own_residuals = self._compute_viewer_residuals(viewer)
        residuals = np.zeros(movie_count)
        residuals[viewer.films] = own_residuals

        rated = viewer.films[viewer.films < len(parameters.neighbours)]
        indptr, all_cells = parameters.inverted_indptr, parameters.inverted_cells
        spans = zip(indptr[rated].tolist(), indptr[rated + 1].tolist(), strict=True)
        cells = np.sort(np.concatenate([all_cells[:0], *(all_cells[start:end] for start, end in spans)]))
        rows, neighbours = cells // parameters.neighbours.shape[1], parameters.neighbours.take(cells)
        similarities = parameters.similarities.take(cells)
        offsets = self._average_residuals(rows, similarities, residuals.take(neighbours), movie_count)
        return self._get_movie_means() + bias + offsets

    def _predict_block(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        parameters = self.parameters
        distinct_users, rows = np.unique(users, return_inverse=True)
        ratings = self.data.ratings.get_user_rows(distinct_users)
        entries = get_row_indices(ratings), ratings.indices
        movie_means = self._get_movie_means()
        centred = ratings.data - movie_means[ratings.indices]
        biases, values = remove_user_biases(entries[0], centred, ratings.shape[0], self.config.user_damping)
        residuals, is_rated = np.zeros(ratings.shape), np.zeros(ratings.shape, bool)
        residuals[entries], is_rated[entries] = values, True

        cells = parameters.neighbours[movies] + rows[:, None] * ratings.shape[1]
        hits = np.flatnonzero(is_rated.take(cells))
        similarities, values = parameters.similarities[movies].take(hits), residuals.take(cells.take(hits))
        offsets = self._average_residuals(hits // cells.shape[1], similarities, values, len(movies))
        return movie_means[movies] + biases[rows] + offsets

    def _compute_weights(self, rows: np.ndarray, similarities: np.ndarray, row_count: int) -> np.ndarray:
        """Normalise each row's k largest similarities, which come first in it, and zero the rest."""
        counts = np.bincount(rows, minlength=row_count)
        ranks = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
        weights = similarities * (ranks < min(self.config.neighbours, len(rows)))
        denominators = np.bincount(rows, weights, row_count) + self.config.similarity_damping
        return weights / denominators.repeat(counts)

    def _average_residuals(
        self, rows: np.ndarray, similarities: np.ndarray, residuals: np.ndarray, row_count: int
    ) -> np.ndarray:
        """Return each row's weighted mean residual, or NaN if it has no neighbour."""
        weights = self._compute_weights(rows, similarities, row_count)
        has_neighbour = np.bincount(rows, weights, row_count) > 0
        return np.where(has_neighbour, np.bincount(rows, weights * residuals, row_count), np.nan)

    def _compute_contributions(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each rating's term, and whether it is a neighbour, shape (len(movies), rated movies)."""
        parameters = self.parameters
        fitted = np.flatnonzero(movies < len(parameters.neighbours))
        neighbours = parameters.neighbours[movies[fitted]]
        similarities = parameters.similarities[movies[fitted]]
        rows, ranks = np.nonzero(np.isin(neighbours, viewer.films) & (similarities > 0))
        columns = viewer.films.searchsorted(neighbours[rows, ranks])
        weights = np.zeros((len(movies), len(viewer.films)))
        weights[fitted[rows], columns] = self._compute_weights(rows, similarities[rows, ranks], len(fitted))
        return weights * self._compute_viewer_residuals(viewer)[1], weights > 0

    def _compute_viewer_residuals(self, viewer: Viewer) -> tuple[float, np.ndarray]:
        """Return the viewer's bias, and each rating minus that bias and its movie's mean."""
        centred = viewer.values - self._get_movie_means()[viewer.films]
        rows = np.zeros(len(centred), np.intp)
        (bias,), residuals = remove_user_biases(rows, centred, 1, self.config.user_damping)
        return bias, residuals

    def _get_movie_means(self) -> np.ndarray:
        """A movie added after the fit has the global mean."""
        parameters = self.parameters
        added_count = len(self.data.films) - len(parameters.movie_means)
        return np.concatenate([parameters.movie_means, parameters.global_mean.repeat(added_count)])


def _find_neighbours(
    residuals: csr_array, config: ItemKnnConfig, executor: ParallelExecutor
) -> tuple[np.ndarray, np.ndarray]:
    """Return each movie's neighbours and their shrunk cosines, from (users, movies) residuals."""
    vectors = executor.run(residuals.T.tocsr)
    counts, squares = np.diff(vectors.indptr), replace_values(vectors, vectors.data**2).sum(axis=1)
    norms = np.sqrt(squares + config.shrinkage * squares.sum() / max(vectors.nnz, 1) + 1e-12)
    vectors.data /= norms.astype(np.float32).repeat(counts)
    candidates = select_top_k(counts, config.max_neighbour_movies)
    candidate_vectors = executor.run(lambda: vectors[candidates].T.tocsr())

    length = max(min(config.max_stored_neighbours, config.max_table_size // len(counts), len(candidates)), 1)
    neighbours = np.zeros((len(counts), length), np.int32)
    similarities = np.zeros((len(counts), length), np.float32)

    def process_block(movies: np.ndarray) -> None:
        cosines = (vectors[movies] @ candidate_vectors).toarray()
        cosines[movies[:, None] == candidates] = 0
        columns, similarities[movies] = select_top_k_per_row(cosines, length)
        neighbours[movies] = candidates[columns]

    cumulative_cost = (counts / _FIT_BLOCK_RATINGS + len(candidates) / _FIT_BLOCK_CELLS).cumsum().astype(int)
    blocks = group_indices(cumulative_cost)
    for step, step_blocks in enumerate(batched(blocks, _FIT_BLOCKS_PER_PROGRESS_STEP, strict=False)):
        executor.set_stage(_FIT_STAGE, step * _FIT_BLOCKS_PER_PROGRESS_STEP, len(blocks))
        executor.run_all(process_block, step_blocks)
    return neighbours, similarities
