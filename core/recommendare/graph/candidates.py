"""Candidate generation and ranking. A user's candidates are the non-friends at distance two."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recommendare.graph.graph import Graph
from recommendare.top_k import select_top_k_with_ties

# Two-step paths in one block of users. This bounds memory, whatever the size of the graph.
DEFAULT_MAX_PATHS = 1_000_000
_MAX_BLOCK_USERS = 2048
# Scores within this relative tolerance are equal: 1/2 + 1/3 + 1/6 is not exactly 1 in floating point.
# Rounding is no substitute, because two equal sums can fall on either side of a rounding boundary.
_TIE_TOLERANCE = 1e-12

type Scorer = Callable[[Candidates], np.ndarray]
"""Returns a non-negative score for each entry of `Candidates.indices`. Higher is better."""


class Candidates:
    """The candidates of a block of users. Plug-in scorers use `total`, `own_degrees` and `their_degrees`.

    The candidates are a by-product of the sparse product in `total`, so its first call sets `indices` and
    `indptr`. They have the CSR layout, with a row for each user and no order within a row.

    Args:
        graph: The friendship graph.
        users: Shape (rows,). A user may occur more than once.
        removed_friends: Shape (rows,). For each row, a friend whose edge to the user is treated as absent.
    """

    indices: np.ndarray
    indptr: np.ndarray

    def __init__(self, graph: Graph, users: np.ndarray, removed_friends: np.ndarray | None = None) -> None:
        self.graph, self.users, self.removed_friends = graph, users, removed_friends
        friends, indptr = graph.gather_friends(users)
        row_numbers = np.arange(len(users) + 1, dtype=np.int32)
        if removed_friends is not None:
            friends = friends[friends != np.repeat(removed_friends, np.diff(indptr))]
            indptr = indptr - row_numbers
        self._friends, self._friend_indptr = friends, indptr
        self._intermediates, friend_columns = np.unique(friends, return_inverse=True)

        # `total` multiplies a first-hop matrix by a second-hop matrix. The latter holds the adjacency list
        # of each distinct friend, then an exclusion row for each user: the user and their friends.
        targets, target_indptr = graph.gather_friends(self._intermediates)
        targets = np.concatenate([targets, np.insert(friends, indptr[1:], users)])
        target_indptr = np.concatenate([target_indptr, (indptr + row_numbers)[1:] + target_indptr[-1]])
        self._column_users = None
        if len(targets) * 32 < len(graph):
            # The cost of a sparse product grows with its column count, so a small block is renumbered.
            self._column_users, targets = np.unique(targets, return_inverse=True)
        shape = (len(target_indptr) - 1, len(graph if self._column_users is None else self._column_users))
        self._second_hop = csr_array((np.ones(len(targets)), targets, target_indptr), shape)
        exclusion_rows = len(self._intermediates) + row_numbers[:-1]
        self._first_hop_indices = np.insert(friend_columns.astype(np.int32), indptr[1:], exclusion_rows)
        self._first_hop_indptr = indptr + row_numbers

    def total(self, weight: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return, for each candidate, the sum of `weight(degree)` over the mutual friends.

        `weight` maps an array of degrees to an array of positive weights.
        """
        # An exclusion row has the weight -inf, so clipping at 0 removes its users from the product.
        exclusion_weights = np.full(len(self.users), -np.inf)
        weights = np.append(weight(self.graph.degrees[self._intermediates]), exclusion_weights)
        first_hop = csr_array(
            (weights[self._first_hop_indices], self._first_hop_indices, self._first_hop_indptr),
            (len(self.users), len(weights)),
        )
        sums = first_hop @ self._second_hop
        np.maximum(sums.data, 0, out=sums.data)
        sums.eliminate_zeros()
        self.indices = sums.indices if self._column_users is None else self._column_users[sums.indices]
        self.indptr = sums.indptr
        return sums.data

    @property
    def own_degrees(self) -> np.ndarray:
        """For each candidate, the degree of the user, without the removed edge."""
        return np.repeat(np.diff(self._friend_indptr), np.diff(self.indptr))

    @property
    def their_degrees(self) -> np.ndarray:
        """The degree of each candidate, without the removed edge."""
        degrees = self.graph.degrees[self.indices]
        if self.removed_friends is None:
            return degrees
        return degrees - (self.indices == np.repeat(self.removed_friends, np.diff(self.indptr)))

    def list_row_slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.indptr.tolist())]

    def get_friends(self, row: int) -> np.ndarray:
        """Return the friends of a row's user, without the removed friend."""
        return self._friends[self._friend_indptr[row] : self._friend_indptr[row + 1]]


def score_candidates(
    graph: Graph,
    scorer: Scorer,
    users: np.ndarray,
    removed_friends: np.ndarray | None = None,
    max_paths: int = DEFAULT_MAX_PATHS,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each user's unordered (candidates, scores), from blocks of about `max_paths` two-step paths."""
    for offset in range(0, len(users), _MAX_BLOCK_USERS):
        friends, indptr = graph.gather_friends(users[offset : offset + _MAX_BLOCK_USERS])
        preceding_paths = np.concatenate([[0], graph.degrees[friends].cumsum()])[indptr[:-1]]
        boundaries = offset + np.flatnonzero(np.diff(preceding_paths // max_paths, prepend=-1, append=-1))
        for start, stop in pairwise(boundaries.tolist()):
            removed = None if removed_friends is None else removed_friends[start:stop]
            block = Candidates(graph, users[start:stop], removed)
            scores = scorer(block)
            yield from ((block.indices[row], scores[row]) for row in block.list_row_slices())


def rank_candidates(
    candidates: np.ndarray, scores: np.ndarray, count: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top `count` candidates, or all if it is None, and their scores.

    The order is by descending score, then ascending index. Tied scores are made exactly equal.
    """
    if count and len(scores) > count:
        top = select_top_k_with_ties(scores, count, _TIE_TOLERANCE)
        candidates, scores = candidates[top], scores[top]
    order = (-scores).argsort()
    candidates, scores = candidates[order], scores[order]
    is_tied = scores[1:] >= scores[:-1] * (1 - _TIE_TOLERANCE)
    if is_tied.any():
        scores[1:][is_tied] = np.inf
        scores = np.minimum.accumulate(scores)
        candidates = candidates[np.lexsort((candidates, -scores))]
    return candidates[:count], scores[:count]


def compare_scores(scores: np.ndarray, reference: float) -> tuple[int, np.ndarray]:
    """Return the number of `scores` above `reference`, and a mask of those that tie with it."""
    is_higher = scores > reference / (1 - _TIE_TOLERANCE)
    return int(np.count_nonzero(is_higher)), (scores >= reference * (1 - _TIE_TOLERANCE)) & ~is_higher
