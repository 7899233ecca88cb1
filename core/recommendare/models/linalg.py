"""Dense and sparse linear algebra that several models share."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import iter_row_blocks
from recommendare.parallel import ParallelExecutor
from recommendare.progress import Progress, ignore_progress

type Multiplier = Callable[[np.ndarray], np.ndarray]
"""Multiplies a fixed matrix by a dense one."""

MIN_PARALLEL_RATINGS = 300_000
DENSE_BLOCK_CELLS = 6_000_000
_SUBSPACE_ITERATIONS = 3
SVD_PASS_COUNT = 2 * _SUBSPACE_ITERATIONS + 1
"""The number of matrix products in `compute_randomized_svd`."""
_MAX_BATCH_CELLS = 10_000
# A batch may be padded by this fraction of its entries, plus as many cells as cost less than another call.
_MAX_PADDING_FRACTION = 0.15
_FREE_PADDING_CELLS = 600

# The alias has a simple signature: with NumPy's own, mypy takes minutes for each call on untyped arrays.
dot_rows: Callable[[np.ndarray, np.ndarray], Any] = np.vecdot


class TruncatedSvd(NamedTuple):
    """A ≈ `projections` @ `right_vectors`.T, with shapes (m, rank) and (n, rank), largest value first."""

    projections: np.ndarray
    singular_values: np.ndarray
    right_vectors: np.ndarray


class PaddedBatch(NamedTuple):
    """Rows of a sparse matrix as dense arrays of shape (len(rows), longest row)."""

    rows: np.ndarray
    columns: np.ndarray  # -1 after the end of a row.
    values: np.ndarray  # 0 after the end of a row.


def should_use_threads(rating_count: int) -> bool:
    """With few ratings, thread switches cost more than threads save."""
    return rating_count >= MIN_PARALLEL_RATINGS


def group_indices(labels: np.ndarray) -> list[np.ndarray]:
    """Return the ascending indices of each distinct value of `labels`, lowest value first."""
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []


def normalize_rows(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` in float32 with each nonzero row scaled to unit length."""
    matrix = matrix.astype(np.float32, copy=False)
    return matrix / (np.sqrt(dot_rows(matrix, matrix))[:, None] + 1e-9)


def compute_gram(
    matrix: csr_array, progress: Progress = ignore_progress, stage: str = "", right: csr_array | None = None
) -> np.ndarray:
    """Return the dense (n, n) Gram matrix of a float32 (m, n) `matrix`, by BLAS on blocks of rows.

    With `right`, of the same shape, return `matrix`ᵀ @ `right`.
    """
    row_count, column_count = matrix.shape
    gram = np.zeros((column_count, column_count), np.float32)
    step = max(1, DENSE_BLOCK_CELLS // max(column_count, 1))
    for start in range(0, row_count, step):
        progress(stage, start, row_count)
        block = matrix[start : start + step].toarray()
        gram += block.T @ (block if right is None else right[start : start + step].toarray())
    return gram


def compute_principal_axes(matrix: np.ndarray, max_rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the right singular vectors (n, rank) and the singular values (rank,) of a tall (m, n) matrix.

    The largest come first. Zero singular values are dropped, so `rank` can be below `max_rank`.
    """
    blocks = np.array_split(matrix, matrix.size // DENSE_BLOCK_CELLS + 1)
    precise_blocks = (block.astype(np.float64) for block in blocks)
    eigenvalues, axes = np.linalg.eigh(sum(block.T @ block for block in precise_blocks))
    kept = np.flatnonzero(eigenvalues > 1e-9 * eigenvalues.max(initial=1e-9))[::-1][:max_rank]
    return axes[:, kept].astype(np.float32), np.sqrt(eigenvalues[kept]).astype(np.float32)


def compute_randomized_svd(
    multiply: Multiplier,
    multiply_transposed: Multiplier,
    column_count: int,
    max_rank: int,
    oversampling: int = 8,
) -> TruncatedSvd:
    """Return a truncated SVD by randomized subspace iteration (Halko, Martinsson and Tropp, 2011).

    `multiply` computes A @ X and `multiply_transposed` Aᵀ @ X, for A of shape (m, `column_count`). Unlike
    `scipy.sparse.linalg.svds`, it makes a fixed, small number of passes, and drops zero singular values.
    """
    size = min(max_rank + oversampling, column_count)
    basis = np.random.default_rng(0).standard_normal((column_count, size), np.float32)
    for _ in range(_SUBSPACE_ITERATIONS):
        basis = multiply_transposed(multiply(basis))
        axes, norms = compute_principal_axes(basis, size)
        basis = basis @ (axes / norms)
    projections = multiply(basis)
    axes, singular_values = compute_principal_axes(projections, max_rank)
    return TruncatedSvd(projections @ axes, singular_values, basis @ axes)


def create_multiplier(matrix: csr_array, executor: ParallelExecutor) -> Multiplier:
    """Return a function that computes `matrix` @ X in float32, with blocks of rows on `executor`."""
    blocks = executor.run(lambda: list(iter_row_blocks(matrix, np.float32)))

    def multiply(dense: np.ndarray) -> np.ndarray:
        dense = np.ascontiguousarray(dense, np.float32)
        product = np.empty((matrix.shape[0], dense.shape[1]), np.float32)

        def multiply_block(indexed_block: tuple[slice, csr_array]) -> None:
            rows, block = indexed_block
            product[rows] = block @ dense

        executor.run_all(multiply_block, blocks)
        return product

    return multiply


def iter_padded_batches(matrix: csr_array, max_rows: int = 1000) -> Iterator[PaddedBatch]:
    """Yield all rows in batches of similar length, so that many small products take one NumPy call."""
    row_lengths = np.diff(matrix.indptr)
    remaining = row_lengths.argsort(kind="stable")
    while len(remaining):
        lengths = row_lengths[remaining[:max_rows]]
        max_cells = lengths.cumsum() * (1 + _MAX_PADDING_FRACTION) + _FREE_PADDING_CELLS
        fits = lengths * np.arange(1, len(lengths) + 1) <= np.minimum(max_cells, _MAX_BATCH_CELLS)
        row_count = len(fits) if fits.all() else max(int(fits.argmin()), 1)
        rows, remaining = remaining[:row_count], remaining[row_count:]
        offsets = np.arange(lengths[row_count - 1])
        is_entry = offsets < row_lengths[rows, None]
        entries = np.where(is_entry, matrix.indptr[rows, None] + offsets, 0)
        columns = np.where(is_entry, matrix.indices[entries], -1)
        yield PaddedBatch(rows, columns, matrix.data[entries] * is_entry)
