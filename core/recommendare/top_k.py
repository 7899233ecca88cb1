"""Selection of the k highest scores, in time linear in the number of scores. Scores must not be NaN."""

import numpy as np

_COLUMN_BITS = 32


def find_kth_largest(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the k-th largest score along the last axis, or the smallest if there are fewer than `k`."""
    index = max(scores.shape[-1] - k, 0)
    return np.partition(scores, index)[..., index]


def select_top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the `k` highest scores, highest first. Ties go to the lower index.

    The result equals `np.argsort(-scores, kind="stable")[:k]`.
    """
    indices = select_top_k_with_ties(scores, k)
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def select_top_k_with_ties(scores: np.ndarray, k: int, relative_tolerance: float = 0) -> np.ndarray:
    """Return, ascending, the indices of the `k` highest scores and of all that tie with the k-th.

    This is the first step of a top-k that has its own tie-breaking rule. A score ties with the k-th if it is
    lower by at most the fraction `relative_tolerance` of it.
    """
    if not 0 < k < len(scores):
        return np.arange(len(scores) if k > 0 else 0)
    threshold = find_kth_largest(scores, k)
    if relative_tolerance:
        threshold = threshold - abs(threshold) * relative_tolerance
    return (scores >= threshold).nonzero()[0]


def select_top_k_per_row(weights: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and the float32 values of each row's `k` largest weights, as two matrices.

    The largest come first, ties go to the lower column, and negative weights count as 0.
    """
    last_column = weights.shape[1] - 1
    k = min(k, weights.shape[1])
    # Non-negative floats order like their bit patterns. A composite (weight, column) integer key therefore
    # gives a stable order from NumPy's unstable sort, which is several times faster than its stable one.
    bits = weights.astype(np.float32, copy=False).view(np.int32).clip(min=0)
    keys = bits.astype(np.int64) << _COLUMN_BITS | np.arange(last_column, -1, -1)
    keys = np.sort(np.partition(keys, -k, axis=1)[:, -k:], axis=1)[:, ::-1]
    columns = last_column - (keys & (2**_COLUMN_BITS - 1))
    return columns, (keys >> _COLUMN_BITS).astype(np.int32).view(np.float32)
