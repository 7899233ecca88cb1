"""Friend graphs in memory: a fixed base graph, with the `friend` table of a change log applied to it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recommendare import limits
from recommendare.data import Arrays, IdMap, find_users_by_name, search_users
from recommendare.errors import InputError, NotFoundError
from recommendare.graph import (
    FriendRecommender,
    Graph,
    SortedNodeIndex,
    build_unknown_user_error,
    normalise_edges,
    search_labels,
)
from recommendare.io import EdgeList
from recommendare.records import Id
from recommendare.results import Edit
from recommendare.results.friends import LIBRARY, FriendshipImportReport, GraphInfo, GraphUser
from recommendare.storage import schema
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.change_log import Change, ChangeLog, PlannedBatch
from recommendare.storage.library import Library
from recommendare.storage.schema import DATASET_KEY, FRIEND_TABLE
from recommendare.storage.undo import undo_edit
from recommendare.text import format_count, normalize_text

# Packs an edge (low, high) into one integer, which keeps the order of the edges.
_EDGE_KEY_WEIGHTS = np.array([2**32, 1])


class BaseGraph(NamedTuple):
    """A graph as it was loaded. `edges` has shape (edge_count, 2), and is normalised."""

    ids: IdMap
    edges: np.ndarray
    notes: tuple[str, ...] = ()


class _GraphState(NamedTuple):
    base: BaseGraph
    base_edge_keys: np.ndarray
    recommender: FriendRecommender


class LiveGraph:
    """A graph that follows a change log. Hold `change_log.lock` for every call but `undo`.

    `load_base` is called at the first use, and again after the base has been replaced. `layout_cache`
    holds the node positions of the whole graph by node count, so that an edit moves no node.
    """

    def __init__(
        self, name: str, change_log: ChangeLog, array_store: ArrayStore, load_base: Callable[[], BaseGraph]
    ) -> None:
        self.name = name
        self.change_log = change_log
        self.layout_cache: dict[int, np.ndarray] = {}
        self._array_store, self._load_base = array_store, load_base
        self._state: _GraphState | None = None
        change_log.listeners.append(self._apply_changes)

    @property
    def recommender(self) -> FriendRecommender:
        return self._get_state().recommender

    @property
    def graph(self) -> Graph:
        return self.recommender.graph

    @property
    def ids(self) -> IdMap:
        return self._get_state().base.ids

    @property
    def derive_arrays(self) -> Callable[[str, Callable[[], Arrays]], Arrays] | None:
        """`ArrayStore.get_derived` for this graph's blob, or None if the graph is not stored."""
        pointer = self.change_log.get_value(*DATASET_KEY)
        return partial(self._array_store.get_derived, pointer["blob"]) if pointer else None

    def get_info(self) -> GraphInfo:
        notes = self._get_state().base.notes
        return GraphInfo(self.name, len(self.graph), self.graph.edge_count, notes=notes)

    def get_node_indices(self) -> np.ndarray:
        return np.arange(len(self.graph))

    def copy_graph(self) -> Graph:
        """Return a copy that later edits do not affect, and that can be pickled."""
        return self.graph.copy()

    def get_index(self, user: Id) -> int:
        """Look a node up by its id, or else case-insensitively. Raises `NotFoundError`."""
        if (index := self.graph.ids.find_index(user)) is not None:
            return index
        labels, query = list(map(str, self.ids.tolist())), str(user).strip().casefold()
        matches = [index for index, label in enumerate(labels) if label.casefold() == query]
        if len(matches) != 1:
            raise build_unknown_user_error(user, labels, self.name)
        return matches[0]

    def get_label(self, index: int) -> str:
        return str(self.graph.ids[index])

    def get_member(self, index: int) -> GraphUser:
        return GraphUser(self.graph.ids[index], self.get_label(index), int(self.graph.degrees[index]))

    def search_nodes(self, query: str, count: int) -> list[int]:
        """An empty `query` gives the nodes of the highest degree."""
        by_degree = np.argsort(-self.graph.degrees, kind="stable")
        if query:
            return search_labels(self.ids.tolist(), by_degree, query, count)
        return by_degree[:count].tolist()

    def plan_friendship(self, user: Id, other: Id, are_friends: bool) -> PlannedBatch:
        """Plan to add or remove an edge. There is no change if the graph is in that state already."""
        first, second = self.get_index(user), self.get_index(other)
        if first == second:
            raise InputError("A friendship needs two different people.", "other")
        names = f"{self.get_label(first)} and {self.get_label(second)}"
        label = f"{names} are {'now' if are_friends else 'no longer'} friends"
        if self.graph.are_friends(first, second) == are_friends:
            return label, []
        # Only the removal of a base edge needs an entry. Any other removal deletes the edge's entry.
        value = bool(are_friends) if are_friends or self._is_base_edge(first, second) else None
        return label, [create_friendship_change(self.ids[first], self.ids[second], value)]

    def undo(self, edit_id: str | None = None) -> Edit:
        """Reverse an edit of friendships, by default the latest, and return it. See `undo_edit`."""
        return undo_edit(self.change_log, edit_id, table=FRIEND_TABLE)

    def _get_state(self) -> _GraphState:
        if self._state is None:
            base, self.layout_cache = self._load_base(), {}
            recommender = FriendRecommender(Graph(base.ids, base.edges))
            self._state = _GraphState(base, base.edges @ _EDGE_KEY_WEIGHTS, recommender)
            rows = self.change_log.get_table(FRIEND_TABLE).items()
            self._apply_changes(
                [Change(FRIEND_TABLE, owner, *item) for owner, row in rows for item in row.items()]
            )
        return self._state

    def _apply_changes(self, changes: list[Change] | None) -> None:
        if self._state is None:
            return
        if changes is None or schema.has_base_change(changes):
            self._state = None
            return
        self.graph.add_new_nodes()
        find_index = self.ids.find_index
        edges = (
            (find_index(owner), find_index(key), value)
            for table, owner, key, value in changes
            if table == FRIEND_TABLE
        )
        self.graph.update_edges(
            (first, second, self._is_base_edge(first, second) if value is None else value)
            for first, second, value in edges
            if first is not None and second is not None
        )

    def _is_base_edge(self, first: int, second: int) -> bool:
        key, keys = min(first, second) << 32 | max(first, second), self._get_state().base_edge_keys
        return bool(keys.searchsorted(key) < keys.searchsorted(key, "right"))


class LibraryGraph(LiveGraph):
    """The friendships between a library's users. A deleted user stays as an isolated, hidden node."""

    def __init__(self, library: Library) -> None:
        def load_base() -> BaseGraph:
            return BaseGraph(library.data.users.ids, library.data.dataset.friendships)

        super().__init__(LIBRARY, library.change_log, library.array_store, load_base)
        self.library = library

    def get_info(self) -> GraphInfo:
        is_generated = self.library.data.dataset.metadata.generated
        return replace(super().get_info(), people=len(self.get_node_indices()), generated=is_generated)

    def get_node_indices(self) -> np.ndarray:
        return np.flatnonzero(self.library.data.users.present)

    def copy_graph(self) -> Graph:
        names, indices = self.graph.ids, self.get_node_indices()
        ids = [names[index] for index in indices.tolist()]
        nodes, new_indices = SortedNodeIndex(ids), np.zeros(len(self.graph), np.int32)
        new_indices[indices] = [nodes.indices[id] for id in ids]
        return Graph(nodes, normalise_edges(new_indices[self.graph.list_edges()]))

    def get_index(self, user: Id) -> int:
        """Look a user up by id, or else by name. Raises `NotFoundError`."""
        data = self.library.data
        if (index := data.users.find_index(user)) is not None:
            return index
        matches = find_users_by_name(data, str(user))
        if len(matches) > 1:
            ids = ", ".join(str(data.users.ids[index]) for index in matches[:12])
            raise NotFoundError(
                f"Several people are called {str(user)[:80]!r}. Give one of these ids: {ids}."
            )
        if not matches:
            labels = [self.get_label(index) for index in self.get_node_indices().tolist()]
            raise build_unknown_user_error(user, labels, self.library.name)
        return matches[0]

    def get_label(self, index: int) -> str:
        return self.library.data.users[index].label

    def search_nodes(self, query: str, count: int) -> list[int]:
        """With an empty `query`, the users who have friends come first."""
        matches = search_users(self.library.data, query, count)
        by_degree = [] if query else super().search_nodes("", count)
        connected = [index for index in by_degree if self.graph.degrees[index]]
        return list(dict.fromkeys([*connected, *matches]))[:count]

    def undo(self, edit_id: str | None = None) -> Edit:
        return self.library.undo(edit_id, FRIEND_TABLE)

    def plan_attachment(self, edge_list: EdgeList) -> tuple[list[Change], FriendshipImportReport]:
        """Plan to add a file's edges between the library's users, matched by id or else by unique name."""
        ids = list(edge_list.ids) if isinstance(edge_list.ids, list) else edge_list.ids.tolist()
        user_indices = self._match_users(ids)
        edges, notes = clean_edges(edge_list)
        if (user_indices < 0).all():
            examples = normalize_text(", ".join(map(str, ids[:3])))[:200]
            raise InputError(f"Nobody in this file ({examples}, …) is in the library {self.library.name!r}.")
        user_edges = user_indices[edges]
        known_edges = user_edges[(user_edges >= 0).all(axis=1)]
        graph = self.graph
        changes = [
            create_friendship_change(self.ids[first], self.ids[second], True)
            for first, second in normalise_edges(known_edges).tolist()
            if not graph.are_friends(first, second)
        ]
        unknown_ids = tuple(ids[index] for index in np.flatnonzero(user_indices < 0).tolist())
        existing_count, skipped_count = len(known_edges) - len(changes), len(edges) - len(known_edges)
        report = FriendshipImportReport(len(changes), existing_count, skipped_count, unknown_ids, notes)
        return changes, report

    def _match_users(self, ids: list[Id]) -> np.ndarray:
        """Return the user index for each id or name, or -1."""
        users = self.library.data.users
        indices = [users.find_index(id) for id in ids]
        indices_by_name: dict[str, int] = {}
        if None in indices and isinstance(ids[0], str):
            for user_index in self.get_node_indices().tolist():
                name = users[user_index].name.casefold()
                indices_by_name[name] = -1 if name in indices_by_name else user_index
        for position, index in enumerate(indices):
            if index is None:
                indices[position] = indices_by_name.get(str(ids[position]).casefold(), -1)
        return np.array(indices)


def create_friendship_change(first_id: Id, second_id: Id, value: bool | None) -> Change:
    """An edge has one entry, owned by the lower id. Integer ids sort before text ids."""
    low_id, high_id = sorted((first_id, second_id), key=lambda id: (isinstance(id, str), id))
    return Change(FRIEND_TABLE, str(low_id), str(high_id), value)


def clean_edges(edge_list: EdgeList) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the normalised edges, and the file's notes with a count of the dropped loops and duplicates."""
    pairs, notes = edge_list.pairs, list(edge_list.notes)
    edges = normalise_edges(pairs)
    limits.check_limit(limits.MAX_FRIENDSHIPS, len(edges), "friendships")
    if loop_count := int(np.count_nonzero(pairs[:, 0] == pairs[:, 1])):
        notes.append(f"Dropped {format_count(loop_count, 'loop')}: nobody is their own friend.")
    if duplicate_count := len(pairs) - loop_count - len(edges):
        duplicates = format_count(duplicate_count, "repeat")
        notes.append(f"Dropped {duplicates} of a friendship, in either direction.")
    return edges, tuple(notes)
