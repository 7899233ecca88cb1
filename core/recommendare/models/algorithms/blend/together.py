"""Which of the most rated films are watched together, beyond what the others explain.

It is EASE's regression, over who watched what. Films rated close together in time count extra.
"""

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays, replace_values
from recommendare.models.algorithms.blend.links import timeline
from recommendare.models.algorithms.blend.spectrum import person_weights
from recommendare.models.algorithms.ease import solve_ease
from recommendare.models.linalg import compute_gram
from recommendare.progress import Progress
from recommendare.top_k import select_top_k

_MOST_RATINGS = 6_000_000
_RIDGE, _GAIN = 1.2, 20
# A pair rated one after the other counts for about this many pairs that merely share a viewer.
_NEARNESS, _REACH = 6, 3


def fit_together(
    matrix: csr_array,
    dated: csr_array | None,
    counts: np.ndarray,
    sample: float,
    max_movies: int,
    progress: Progress,
) -> Arrays:
    """`dated` holds the times of the ratings, if they have any."""
    # The work is cubic in the films, so their number follows the cube root of the ratings.
    head_size = round(min(25 * np.cbrt(matrix.nnz + 1), max_movies * np.cbrt(sample)))
    head = np.sort(select_top_k(counts, head_size))
    every = slice(None, None, int(matrix.nnz / (_MOST_RATINGS * sample)) + 1)
    rows = matrix[every]
    weights = np.repeat(person_weights(rows), np.diff(rows.indptr))
    gram = compute_gram(replace_values(rows, weights)[:, head], progress, "Counting films watched together")
    # A penalty that grows with a film's audience is what dropping inputs at random comes to.
    penalty = gram.diagonal() + _RIDGE * max(rows.nnz, 1) ** 0.5
    if dated is not None:
        gram += _near_in_time(dated[every], head, progress)
    progress("Solving", 0, 0)
    return {"together.films": head, "together.weights": _GAIN * solve_ease(gram, penalty)[0]}


def _near_in_time(dated: csr_array, head: np.ndarray, progress: Progress) -> np.ndarray:
    size = len(head) + 1
    places = np.full(dated.shape[1] + 1, len(head))
    places[head] = np.arange(len(head))
    line, near = places[timeline(dated, 3 * _REACH, progress)], np.zeros(size * size, np.float32)
    for step in range(3 * _REACH + 1):
        progress("Counting films rated together", step, 3 * _REACH + 1)
        cells = line[step:] * size + line[: len(line) - step]
        np.add.at(near, cells, np.float32(_NEARNESS * np.exp(-step / _REACH)))
    table = near.reshape(size, size)[:-1, :-1]
    return table + table.T
