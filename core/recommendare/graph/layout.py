"""Deterministic graph layouts. A position is (x, y) in the unit square, with y pointing down."""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest

import numpy as np
lazy from scipy.sparse.csgraph import shortest_path

from recommendare.graph.graph import Graph
from recommendare.top_k import select_top_k

type Positions = dict[int, tuple[float, float]]

_RESTARTS = 24
_MAJORISATION_ITERATIONS = 60
_MAX_MOVES_PER_NODE = 36
# The width and height of a label, which are the units of distance in `_compute_clutter`.
_LABEL_SIZE = np.array([0.2, 0.1])


def compute_stress_layout(node_count: int, edges: np.ndarray) -> np.ndarray:
    """Lay out a small graph by stress majorisation (Gansner, Koren and North, 2004).

    The least cluttered of several random restarts is refined by local search. The result has the shape
    (node_count, 2).
    """
    if node_count < 3:
        return np.array([[0.2, 0.5], [0.8, 0.5]])[:node_count]
    adjacency = np.zeros((node_count, node_count))
    adjacency[edges[:, 0], edges[:, 1]] = 1
    distances = shortest_path(adjacency, directed=False)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    weights = 1 / np.where(distances > 0, distances, np.inf) ** 2
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    rng = np.random.default_rng(0)
    layouts = rng.normal(size=(_RESTARTS, node_count, 2))
    for _ in range(_MAJORISATION_ITERATIONS):
        offsets = layouts[:, :, None] - layouts[:, None]
        coefficients = weights * distances / (np.linalg.norm(offsets, axis=3) + 1e-9)
        layouts = inverse_laplacian @ (coefficients[..., None] * offsets).sum(axis=2)
    best = min(map(_fit_unit_square, layouts), key=lambda positions: _compute_clutter(positions, edges))
    return _refine_layout(best, edges, rng)


def _fit_unit_square(positions: np.ndarray) -> np.ndarray:
    """Rotate the principal axis onto x, and scale each axis to run from 0 to 1."""
    centred = positions - positions.mean(axis=0)
    rotated = centred @ np.linalg.svd(centred, full_matrices=False).Vh.T
    return (rotated - rotated.min(axis=0)) / (np.ptp(rotated, axis=0) + 1e-9)


def _refine_layout(initial: np.ndarray, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move one node at a time at random, and keep each move that lowers the clutter plus the displacement."""
    best, best_cost = initial, _compute_clutter(initial, edges)
    max_moves = 40_000 // (len(edges) + 50)  # The cost of a move grows with the edge count.
    for node in np.tile(np.arange(len(initial)), _MAX_MOVES_PER_NODE)[:max_moves]:
        moved = best.copy()
        moved[node] = (moved[node] + rng.normal(0, 0.06, 2)).clip(0, 1)
        if (cost := _compute_clutter(moved, edges) + 2 * ((moved - initial) ** 2).sum()) < best_cost:
            best, best_cost = moved, cost
    return best


def _compute_clutter(positions: np.ndarray, edges: np.ndarray) -> float:
    """Return a penalty for edge crossings, overlapping labels, and edges that pass under a label."""
    x, y = (positions / _LABEL_SIZE * max(1, np.sqrt(len(positions) / 12))).T
    label_overlaps = np.triu(1.6 - np.hypot(x[:, None] - x, y[:, None] - y), 1).clip(0)

    sources, targets = edges.T
    edge_x, edge_y = x[targets] - x[sources] + 1e-9, y[targets] - y[sources]
    # From here on, arrays have the shape (nodes, edges).
    offset_x, offset_y = x[:, None] - x[sources], y[:, None] - y[sources]
    projections = ((offset_x * edge_x + offset_y * edge_y) / (edge_x**2 + edge_y**2)).clip(0, 1)
    edge_distances = np.hypot(offset_x - projections * edge_x, offset_y - projections * edge_y)
    edge_overlaps, sides = (0.8 - edge_distances).clip(0), np.sign(edge_x * offset_y - edge_y * offset_x)
    for endpoints in (sources, targets):
        edge_overlaps[endpoints, np.arange(len(edges))] = sides[endpoints, np.arange(len(edges))] = 0

    # Two edges cross if the endpoints of each lie on opposite sides of the other.
    straddles = sides[sources] * sides[targets] < 0
    crossing_count = (straddles & straddles.T).sum() / 2
    return float(crossing_count + 2 * (label_overlaps**2).sum() + 4 * (edge_overlaps**2).sum())


def compute_ego_layout(user: int, friends: Sequence[int], candidates: Sequence[int]) -> Positions:
    """Return three columns: the user, the nodes at distance one, and the nodes at distance two."""
    positions = {user: (0.0, 0.5)}
    for x, column in ((0.5, friends), (1.0, candidates)):
        positions |= {node: (x, (row + 0.5) / len(column)) for row, node in enumerate(column)}
    return positions


def select_friends_to_draw(
    graph: Graph, user: int, candidates: Sequence[int], pinned: Sequence[int], max_count: int
) -> list[int]:
    """Select the middle column of an ego layout.

    The priority is `pinned`, then a low-degree mutual friend of each candidate in turn, then the friends of
    highest degree. If none is pinned, they are sorted by the barycentre heuristic to reduce crossings.
    """
    friends = graph.get_friends(user)
    mutual_lists = [graph.find_mutual_friends(user, candidate) for candidate in candidates]
    low_degree = [mutual[select_top_k(-graph.degrees[mutual], max_count)].tolist() for mutual in mutual_lists]
    high_degree = friends[select_top_k(graph.degrees[friends], max_count)].tolist()
    by_priority = dict.fromkeys(chain(pinned, *zip_longest(*low_degree), high_degree))
    selected = list(islice((friend for friend in by_priority if friend is not None), max_count))

    def compute_barycentre(friend: int) -> float:
        rows = [row for row, mutual in enumerate(mutual_lists) if friend in mutual]
        return sum(rows) / len(rows) if rows else len(candidates)

    return selected if pinned else sorted(selected, key=compute_barycentre)


def compute_path_layout(path: Sequence[int]) -> Positions:
    """Place a path on the diagonal from the top left to the bottom right."""
    return {node: ((index + 0.5) / len(path),) * 2 for index, node in enumerate(path)}
