"""The mutable, undirected friendship graph, and the lookup of its nodes by id."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array
lazy from rapidfuzz import process, utils

from recommendare.data import is_integer_id
from recommendare.errors import InputError, NotFoundError
from recommendare.text import split_words


class NodeIndex(Protocol):
    """A two-way mapping between node ids and the indices 0 to n - 1."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...

    def find_index(self, node_id: Any, /) -> int | None: ...


class SortedNodeIndex:
    """A `NodeIndex` of any hashable ids, in sorted order. `1` matches `"1"` unless both are ids."""

    def __init__(self, node_ids: Iterable[Hashable]) -> None:
        self._ids: list[Any] = list(node_ids)
        try:
            self._ids.sort()
        except TypeError:
            self._ids.sort(key=lambda node: (0, node) if isinstance(node, Real) else (1, str(node)))
        self.indices = {node_id: index for index, node_id in enumerate(self._ids)}

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int) -> Any:
        return self._ids[index]

    def find_index(self, node_id: Any) -> int | None:
        if not isinstance(node_id, Hashable):
            return None
        converted_id = int(node_id) if isinstance(node_id, str) and is_integer_id(node_id) else str(node_id)
        return self.indices.get(node_id, self.indices.get(converted_id))


def normalise_edges(edges: np.ndarray) -> np.ndarray:
    """Return `edges`, of shape (n, 2), sorted, with the lower index first and no loops or duplicates."""
    is_loop: np.ndarray = edges[:, 0] == edges[:, 1]
    keys = _encode_edges(edges)[~is_loop]
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)


def _encode_edges(edges: np.ndarray) -> np.ndarray:
    """Return an int64 key for each edge that does not depend on its direction."""
    return np.minimum(*edges.T).astype(np.int64) << 32 | np.maximum(*edges.T)


class Graph:
    """An undirected graph whose users are the indices of a `NodeIndex`.

    The sorted adjacency lists share one buffer. An update appends the changed lists to the buffer, so its
    cost depends on the degrees of the affected users and not on the size of the graph.
    `edges` must be in the form of `normalise_edges`.
    """

    ids: NodeIndex
    degrees: np.ndarray
    edge_count: int
    update_count: int
    """The number of edge updates since construction."""
    _offsets: np.ndarray

    def __init__(self, ids: NodeIndex, edges: np.ndarray) -> None:
        sources, targets = edges.T
        coordinates = (np.concatenate([targets, sources]), np.concatenate([sources, targets]))
        adjacency = csr_array((np.ones(2 * len(edges), bool), coordinates), shape=(len(ids), len(ids)))
        self.ids = ids
        self.degrees = np.diff(adjacency.indptr).astype(np.int64)
        self.edge_count = len(edges)
        self.update_count = 0
        self._allocate_buffer(adjacency.indices, 0)

    @classmethod
    def from_networkx(cls, graph: Any) -> Graph:
        """Convert any networkx graph, discarding directions, parallel edges, loops and weights."""
        if not hasattr(graph, "adjacency"):
            raise InputError(f"graph must be a networkx graph; got {type(graph).__name__}.", "graph")
        nodes, adjacency = SortedNodeIndex(graph), dict(graph.adjacency())
        get_index = nodes.indices.__getitem__
        degrees = [len(friends) for friends in adjacency.values()]
        sources = np.repeat(np.fromiter(map(get_index, adjacency), np.int32), degrees)
        targets = np.fromiter(map(get_index, chain.from_iterable(adjacency.values())), np.int32)
        return cls(nodes, normalise_edges(np.column_stack([sources, targets])))

    def __len__(self) -> int:
        return len(self.degrees)

    def get_friends(self, user: int) -> np.ndarray:
        """Return the user's sorted adjacency list, as a view."""
        return self._buffer[self._offsets[user] : self._offsets[user] + self.degrees[user]]

    def are_friends(self, user: int, other: int) -> bool:
        return other in self.get_friends(user)

    def find_mutual_friends(self, user: int, other: int) -> np.ndarray:
        shorter, longer = sorted((self.get_friends(user), self.get_friends(other)), key=len)
        return shorter[longer.take(longer.searchsorted(shorter), mode="clip") == shorter]

    def gather_friends(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the adjacency lists of `users` as the `indices` and `indptr` arrays of a CSR matrix."""
        degrees = self.degrees[users]
        indptr = np.concatenate([[0], degrees.cumsum()])
        positions = np.repeat(self._offsets[users] - indptr[:-1], degrees) + np.arange(indptr[-1])
        return self._buffer[positions], indptr.astype(np.int32)

    def list_edges(self) -> np.ndarray:
        """Return all edges, in the form of `normalise_edges`."""
        users = np.arange(len(self), dtype=np.int32)
        sources, targets = np.repeat(users, self.degrees), self.gather_friends(users)[0]
        return np.column_stack([sources, targets])[sources < targets]

    def copy(self) -> Graph:
        return Graph(self.ids, self.list_edges())

    def copy_without(self, removed_edges: np.ndarray) -> Graph:
        edges = self.list_edges()
        return Graph(self.ids, edges[~np.isin(_encode_edges(edges), _encode_edges(removed_edges))])

    def add_new_nodes(self) -> None:
        """Add an isolated node for each id that has been appended to the node index."""
        if new_count := len(self.ids) - len(self):
            self.degrees = np.pad(self.degrees, (0, new_count))
            self._offsets = np.pad(self._offsets, (0, new_count))

    def update_edges(self, updates: Iterable[tuple[int, int, bool]]) -> None:
        """Add or remove edges, given as (user, other, is_present). The last update of an edge wins."""
        updates_by_user: dict[int, dict[int, bool]] = {}
        for user, other, is_present in updates:
            updates_by_user.setdefault(user, {})[other] = is_present
            updates_by_user.setdefault(other, {})[user] = is_present
        degree_changes = [self._update_friends(user, changes) for user, changes in updates_by_user.items()]
        self.edge_count += sum(degree_changes) // 2
        self.update_count += sum(map(len, updates_by_user.values())) // 2

    def _update_friends(self, user: int, updates: Mapping[int, bool]) -> int:
        """Append the user's new adjacency list to the buffer, and return the change in degree."""
        previous = self.get_friends(user)
        added = np.array([other for other, is_present in updates.items() if is_present], np.int32)
        friends = np.sort(np.concatenate([previous[~np.isin(previous, list(updates))], added]), kind="stable")
        if self._used_size + len(friends) > len(self._buffer):
            self._allocate_buffer(self.gather_friends(np.arange(len(self)))[0], len(friends))
        self._buffer[self._used_size : self._used_size + len(friends)] = friends
        self._offsets[user], self.degrees[user] = self._used_size, len(friends)
        self._used_size += len(friends)
        return len(friends) - len(previous)

    def _allocate_buffer(self, indices: np.ndarray, extra_size: int) -> None:
        free_space = np.zeros(len(indices) // 2 + extra_size, np.int32)
        self._buffer = np.concatenate([indices, free_space], dtype=np.int32)
        self._offsets, self._used_size = self.degrees.cumsum() - self.degrees, len(indices)


def find_shortest_path(graph: Graph, source: int, target: int) -> list[int]:
    """Return the lexicographically first shortest path, with both ends, or [] if there is none."""
    # Breadth-first search from the target. Unlike `scipy.sparse.csgraph`, it stops at the source and needs
    # no CSR copy of the graph. Level 0 is unvisited.
    levels = np.zeros(len(graph), np.int32)
    levels[target], frontier = 1, np.array([target])
    while len(frontier) and not levels[source]:
        neighbours, level = graph.gather_friends(frontier)[0], levels[frontier[0]] + 1
        frontier = np.unique(neighbours[levels[neighbours] == 0])
        levels[frontier] = level
    path = [source] if levels[source] else []
    while path and path[-1] != target:
        friends = graph.get_friends(path[-1])
        path.append(int(friends[levels[friends] == levels[path[-1]] - 1][0]))
    return path


def search_labels(ids: Sequence[object], order: np.ndarray, query: str, count: int) -> list[int]:
    """Return up to `count` indices of the ids that contain `query`.

    Exact matches come first, then prefix matches, then the rest. Each group follows the indices in `order`.
    """
    query = " ".join(split_words(query)) or query.strip()
    exact_matches, prefix_matches, other_matches = [], [], []
    for index in order.tolist():
        node_id = ids[index]
        label = (" ".join(split_words(node_id)) or node_id) if isinstance(node_id, str) else str(node_id)
        if label == query:
            exact_matches.append(index)
        elif label.startswith(query):
            prefix_matches.append(index)
        elif query in label:
            other_matches.append(index)
    return [*exact_matches, *prefix_matches, *other_matches][:count]


def build_unknown_user_error(
    user: object, labels: Sequence[str], graph_name: str = "this graph"
) -> NotFoundError:
    """Return the error for a user who is not in a graph. It suggests up to three similar `labels`."""
    query = str(user)[:80]
    matches = process.extract(query, labels, processor=utils.default_process, limit=3, score_cutoff=30)
    # Similarities run from 0 to 100. Only labels that are nearly as similar as the best one are suggested.
    nearest = [label for label, score, _ in matches if score >= matches[0][1] - 15]
    hint = f" Nearest: {', '.join(nearest)}." if nearest else ""
    return NotFoundError(f"There is no person {query!r} in {graph_name}.{hint}")
