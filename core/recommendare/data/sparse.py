"""Operations on CSR matrices that SciPy lacks, or performs with a copy."""

from collections.abc import Iterator
from copy import copy
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

BLOCK_NNZ = 500_000
"""The number of stored entries in a block of rows, chosen so that a block fits in the CPU cache."""

_NEIGHBOUR_BLOCK_NNZ = 6000


def get_row_indices(matrix: csr_array) -> np.ndarray:
    """Return the row of each stored entry, shape (nnz,)."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def replace_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """Return a matrix that shares the sparsity structure of `matrix` and has `values` as its data."""
    result = copy(matrix)
    result.data = values
    return result


def binarize(matrix: csr_array) -> csr_array:
    """Return a matrix with 1 at every stored entry."""
    return replace_values(matrix, np.ones_like(matrix.data))


def pad_matrix(matrix: csr_array, shape: tuple[int, int]) -> csr_array:
    """Return the matrix extended to `shape` with empty rows and columns, sharing its entries."""
    if shape == matrix.shape:
        return matrix
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), mode="edge")
    return csr_array((matrix.data, matrix.indices, indptr), shape)


def multiply_by_neighbours(
    matrix: csr_array, neighbours: np.ndarray, weights: np.ndarray, column_count: int
) -> np.ndarray:
    """Multiply a sparse matrix by a k-nearest-neighbour matrix.

    `toarray` sums duplicate entries, which is three times as fast as a sparse product.

    Args:
        matrix: Shape (m, n).
        neighbours: Shape (n, k). The columns of the entries in each row of the right-hand matrix.
        weights: Shape (n, k). The values of those entries.
        column_count: The number of columns of the right-hand matrix.

    Returns:
        The dense product, shape (m, column_count).
    """
    product = np.empty((matrix.shape[0], column_count), np.result_type(matrix.data, weights))
    for start, stop in partition_rows(matrix.indptr[1:], _NEIGHBOUR_BLOCK_NNZ):
        indptr = matrix.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        terms = weights.take(matrix.indices[entries], axis=0) * matrix.data[entries, None]
        columns = neighbours.take(matrix.indices[entries], axis=0)
        indptr = (indptr - indptr[0]) * neighbours.shape[1]
        block = csr_array((terms.ravel(), columns.ravel(), indptr), (stop - start, column_count))
        block.toarray(out=product[start:stop])
    return product


def partition_rows(cumulative_nnz: np.ndarray, block_nnz: int | None = None) -> Iterator[tuple[int, int]]:
    """Split rows into (start, stop) ranges of about `block_nnz` entries, by default `BLOCK_NNZ`.

    Args:
        cumulative_nnz: The number of entries up to the end of each row.
        block_nnz: The target number of entries in a range.
    """
    block_nnz = block_nnz or BLOCK_NNZ
    total_nnz = cumulative_nnz[-1] if len(cumulative_nnz) else 0
    thresholds = np.arange(block_nnz, total_nnz, block_nnz, dtype=cumulative_nnz.dtype)
    stops = {*(cumulative_nnz.searchsorted(thresholds) + 1).tolist(), len(cumulative_nnz)}
    return pairwise([0, *sorted(stops)])


def iter_row_views(matrix: csr_array) -> Iterator[tuple[slice, csr_array]]:
    """Yield (rows, block) for blocks of about `BLOCK_NNZ` entries that share memory with `matrix`."""
    indptr = matrix.indptr
    for start, stop in partition_rows(indptr[1:]):
        entries = slice(indptr[start], indptr[stop])
        # The constructor would copy these slices.
        view = csr_array((stop - start, matrix.shape[1]))
        view.data, view.indices = matrix.data[entries], matrix.indices[entries]
        view.indptr = indptr[start : stop + 1] - indptr[start]
        yield slice(start, stop), view


def iter_row_blocks(matrix: csr_array, dtype: type = np.float64) -> Iterator[tuple[slice, csr_array]]:
    """Like `iter_row_views`, but each block has its own copy of the values, as `dtype`."""
    return ((rows, replace_values(view, view.data.astype(dtype))) for rows, view in iter_row_views(matrix))
