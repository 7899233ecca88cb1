"""Strengths from film to film, and what they come to for a person's films."""

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import multiply_by_neighbours


def bent(sums: np.ndarray) -> np.ndarray:
    """A second film that points to the same one adds less than the first."""
    sizes = np.abs(sums)
    sizes += 1
    return np.copysign(np.log(sizes, out=sizes), sums, out=sizes)


class Neighbours:
    """A fixed number of other films for each film, a row each. Unused places have a strength of 0."""

    def __init__(self, films: np.ndarray, strengths: np.ndarray) -> None:
        self.films, self.strengths = films, strengths

    def spread(self, weights: np.ndarray | csr_array, films: np.ndarray | slice) -> np.ndarray | None:
        """People by all films, from one dense row of weights for `films`, or sparse rows for all films.

        None stands for all zeros.
        """
        if not self.films.size:
            return None
        if isinstance(weights, csr_array):
            return multiply_by_neighbours(weights, self.films, self.strengths, len(self.films))
        if not len(places := weights[0].nonzero()[0]):
            return None
        sources, sums = np.asarray(films)[places], np.zeros(len(self.films), np.float32)
        strengths = self.strengths.take(sources, axis=0)
        strengths *= weights.take(places)[:, None]
        np.add.at(sums, self.films.take(sources, axis=0).ravel(), strengths.ravel())
        return sums[None]

    def points(
        self, weights: np.ndarray | csr_array, films: np.ndarray | slice, scales: np.ndarray
    ) -> np.ndarray | None:
        """`spread`, bent, and times a scale for each person. No strength is below 0, so no sum is."""
        if (sums := self.spread(weights, films)) is not None:
            sums += 1
            np.multiply(np.log(sums, out=sums), scales, out=sums)
        return sums

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The strengths, as sources by targets."""
        width = len(targets) + 1
        columns = np.full(len(self.films), len(targets))
        columns[targets] = np.arange(len(targets))
        cells = columns.take(self.films[sources]) + np.arange(0, width * len(sources), width)[:, None]
        table = np.bincount(cells.ravel(), self.strengths[sources].ravel(), len(sources) * width)
        return table.reshape(len(sources), width)[:, columns[targets]]


class Table:
    """A strength between every two of a few `films`, out of `count`. It answers as `Neighbours` does."""

    def __init__(self, films: np.ndarray, strengths: np.ndarray, count: int) -> None:
        self.films, self.strengths = films, strengths
        self._places = np.full(count, -1)
        self._places[films] = np.arange(len(films))

    def points(
        self, weights: np.ndarray | csr_array, films: np.ndarray | slice, scales: np.ndarray
    ) -> np.ndarray:
        # The last column stays zero, for the films outside the table.
        sums = np.zeros((weights.shape[0], len(self.films) + 1), np.float32)
        if isinstance(weights, csr_array):
            sums[:, :-1] = weights[:, self.films] @ self.strengths
        else:
            places = self._places[films]
            inside = (places >= 0) & (weights[0] > 0)
            sums[0, :-1] = weights[0][inside] @ self.strengths.take(places[inside], axis=0)
        points = bent(sums)
        points *= scales
        return points.take(self._places, axis=1, mode="wrap")

    def between(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows, columns = self._places[sources, None], self._places[targets]
        return self.strengths[rows, columns] * (np.minimum(rows, columns) >= 0)
