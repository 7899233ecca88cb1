"""Friend suggestions, taste neighbours, paths and layouts, on any graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np

from recommendare.data import MovieData
from recommendare.errors import NotFoundError, NotReadyError
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id
from recommendare.services.graphs import GraphName, GraphService
from recommendare.services.session import Session
from recommendare.top_k import select_top_k
from recommendare.validation import check_int
lazy from recommendare.graph import (
    Explainer,
    FriendRecommender,
    ScoreTerms,
    check_optional_count,
    compute_ego_layout,
    compute_path_layout,
    compute_stress_layout,
    find_shortest_path,
    get_algorithm,
    load_algorithms,
    rank_candidates,
    resolve_algorithm_name,
    score_candidates,
    select_friends_to_draw,
)
lazy from recommendare.results.friends import (
    CLASSIC_ALGORITHMS,
    DEFAULT_ALGORITHM,
    LIBRARY,
    TASTE,
    Agreement,
    FriendAlgorithm,
    FriendScores,
    FriendSuggestions,
    GraphLayout,
    GraphUser,
    RelatedUser,
    TasteMatch,
)
lazy from recommendare.storage import LiveGraph

# The largest graph that is laid out in full.
_MAX_LAYOUT_NODES, _MAX_LAYOUT_EDGES = 40, 130


class FriendService:
    """Runs the friend algorithms and graph queries."""

    def __init__(self, session: Session, graphs: GraphService) -> None:
        self._session = session
        self._graphs = graphs

    @staticmethod
    def friend_algorithms() -> list[FriendAlgorithm]:
        """Return the friend algorithms, including plugins."""
        return [FriendAlgorithm(name, entry.summary) for name, entry in load_algorithms().items()]

    def suggest_friends(
        self,
        person: Id,
        graph: GraphName = None,
        count: int | None = 10,
        algorithm: str = DEFAULT_ALGORITHM,
        *,
        progress: Progress = ignore_progress,
    ) -> FriendSuggestions:
        """Rank a user's friends of friends.

        Args:
            person: The user's id or name.
            graph: As for `get_graph_info`.
            count: The maximum number of suggestions, or None for all.
            algorithm: A name from `friend_algorithms`.
            progress: The progress callback, for an algorithm that needs training.

        Returns:
            The suggestions, best first, each with its calculation and, in `library`, its taste match.

        Raises:
            NotFoundError: `graph` or `person` is unknown.
            InputError: `count` or `algorithm` is invalid.
        """
        algorithm, count = resolve_algorithm_name(algorithm), check_optional_count(count)
        live_graph = self.resolve_trained_graph(person, graph, [algorithm], progress)
        with live_graph.change_log.lock:
            node, fitted = live_graph.get_index(person), live_graph.recommender.get_fitted(algorithm)
            ((candidates, scores),) = score_candidates(live_graph.graph, fitted.scorer, np.array([node]))
            ranked, scores = rank_candidates(candidates, scores, count)
            suggestions = [
                _create_suggestion(live_graph, node, other, score, fitted.explain)
                for other, score in zip(ranked.tolist(), scores.tolist(), strict=True)
            ]
            if graph == LIBRARY:
                matches = _compute_taste_matches(self._session.library.data, node, ranked)
                suggestions = [replace(s, taste=match) for s, match in zip(suggestions, matches, strict=True)]
            member = live_graph.get_member(node)
            note = fitted.note if len(candidates) else _explain_no_candidates(member)
            return FriendSuggestions(
                live_graph.get_info(), member, algorithm, tuple(suggestions), len(candidates), note
            )

    def prepare_friend_algorithm(
        self, graph: str, algorithm: str, *, progress: Progress = ignore_progress
    ) -> None:
        """Train a friend algorithm on a graph, if it needs training. Other calls are not blocked.

        Args:
            graph: A stored graph's name, or `library`.
            algorithm: A name from `friend_algorithms`.
            progress: The progress callback.

        Raises:
            NotFoundError: `graph` is unknown.
            InputError: `algorithm` is unknown.
        """
        self._train_algorithm(self._graphs.resolve_graph(graph), resolve_algorithm_name(algorithm), progress)

    def taste_neighbours(self, user: Id, count: int = 10) -> FriendSuggestions:
        """Find the users of the open library whose ratings have the highest cosine similarity to a user's.

        Unlike `neighbours`, this never uses age, gender or occupation. It ignores friendships.

        Args:
            user: The user's id or name.
            count: The maximum number of neighbours.

        Returns:
            The users who have rated a movie in common, most similar first.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._graphs.read_graph(LIBRARY) as live_graph:
            data, node = self._session.library.data, live_graph.get_index(user)
            others = _find_taste_neighbours(data, node, check_int(count, "count", 0))
            neighbours = tuple(
                RelatedUser(live_graph.get_member(other), score=taste.match, taste=taste)
                for other, taste in zip(
                    others.tolist(), _compute_taste_matches(data, node, others), strict=True
                )
            )
            info, member = replace(live_graph.get_info(), name=TASTE), live_graph.get_member(node)
            note = "" if neighbours else f"{member.label} has rated no film that anyone else has."
            return FriendSuggestions(info, member, "cosine", neighbours, len(neighbours), note)

    def list_friends_in_graph(self, person: Id, graph: GraphName = None) -> list[GraphUser]:
        """Return a user's friends in a graph.

        Args:
            person: The user's id or name.
            graph: As for `get_graph_info`.

        Raises:
            NotFoundError: `graph` or `person` is unknown.
        """
        with self._graphs.read_graph(graph) as live_graph:
            friends = live_graph.graph.get_friends(live_graph.get_index(person))
            return list(map(live_graph.get_member, friends.tolist()))

    def search_graph(self, query: str = "", graph: GraphName = None, count: int = 50) -> list[GraphUser]:
        """Return the users of a graph that match a query.

        Args:
            query: Part of an id or a name. If it is empty, the users with the most friends come first.
            graph: As for `get_graph_info`.
            count: The maximum number of results.

        Raises:
            NotFoundError: `graph` is unknown.
        """
        with self._graphs.read_graph(LIBRARY if graph == TASTE else graph) as live_graph:
            nodes = live_graph.search_nodes(str(query).strip(), check_int(count, "count", 0))
            return list(map(live_graph.get_member, nodes))

    def friend_chain(self, person: Id, other: Id, graph: GraphName = None) -> list[GraphUser]:
        """Return a shortest path of friendships between two users, including both.

        Args:
            person: The first user's id or name.
            other: The last user's id or name.
            graph: As for `get_graph_info`.

        Raises:
            NotFoundError: `graph` or a user is unknown, or no path connects them.
        """
        with self._graphs.read_graph(graph) as live_graph:
            source, target = live_graph.get_index(person), live_graph.get_index(other)
            if not (path := find_shortest_path(live_graph.graph, source, target)):
                labels = f"{live_graph.get_label(source)} and {live_graph.get_label(target)}"
                raise NotFoundError(f"No chain of friends joins {labels}.")
            return list(map(live_graph.get_member, path))

    def friend_agreement(
        self,
        graph: GraphName = None,
        algorithms: Sequence[str] = CLASSIC_ALGORITHMS,
        count: int | None = None,
        *,
        progress: Progress = ignore_progress,
    ) -> Agreement:
        """Return which users get the same suggestions from every algorithm.

        Args:
            graph: As for `get_graph_info`.
            algorithms: Names from `friend_algorithms`.
            count: The number of leading suggestions to compare, or None for all.
            progress: The progress callback.

        Raises:
            NotFoundError: `graph` is unknown.
            InputError: `algorithms` or `count` is invalid.
        """
        return FriendRecommender(self._graphs.friend_graph(graph)).compare(
            algorithms, count, progress=progress
        )

    def friend_trials(
        self,
        graph: GraphName = None,
        algorithms: Sequence[str] = CLASSIC_ALGORITHMS,
        trials: int | None = 100,
        *,
        protocol: str = "removal",
        seed: int = 0,
        progress: Progress = ignore_progress,
    ) -> list[FriendScores]:
        """Measure how highly each algorithm ranks hidden friendships. Unlike `evaluate`, it saves no run.

        Args:
            graph: As for `get_graph_info`.
            algorithms: Names from `friend_algorithms`.
            trials: The number of friendships to hide, or None for each once.
            protocol: `removal` or `hidden-tenth`.
            seed: The seed of the sample.
            progress: The progress callback.

        Returns:
            The metrics of each algorithm.

        Raises:
            NotFoundError: `graph` is unknown.
            InputError: Another argument is invalid.
        """
        recommender = FriendRecommender(self._graphs.friend_graph(graph))
        return recommender.evaluate(algorithms, trials, protocol=protocol, seed=seed, progress=progress)

    def sketch(
        self,
        person: Id,
        graph: GraphName = None,
        featured: Sequence[Id] = (),
        *,
        max_nodes: int = _MAX_LAYOUT_NODES,
        max_rows: int = 10,
    ) -> GraphLayout:
        """Return a layout of a whole small graph, or else of a user's neighbourhood.

        Args:
            person: The id or name of the user at the centre.
            graph: As for `get_graph_info`, or `taste` to draw taste neighbours.
            featured: Users to include, such as suggestions.
            max_nodes: The most users for which the whole graph is laid out.
            max_rows: The most friends, and the most other users, in a neighbourhood.

        Raises:
            NotFoundError: `graph` or a user is unknown.
        """
        if graph == TASTE:
            return self._create_taste_layout(person, featured[:max_rows], max_rows)
        with self._graphs.read_graph(graph) as live_graph:
            if layout := _create_full_layout(live_graph, max_nodes):
                return layout
            are_friends, centre = live_graph.graph.are_friends, live_graph.get_index(person)
            others = [node for node in dict.fromkeys(map(live_graph.get_index, featured)) if node != centre]
            pinned = [node for node in others if are_friends(centre, node)]
            outer = [node for node in others if node not in pinned][:max_rows]
            inner = select_friends_to_draw(live_graph.graph, centre, outer, pinned, max_rows)
            outer_edges = [(u, v) for u in inner for v in outer if are_friends(u, v)]
            return _create_ego_layout(live_graph, centre, inner, outer, outer_edges)

    def sketch_chain(
        self, person: Id, other: Id, graph: GraphName = None, *, max_nodes: int = _MAX_LAYOUT_NODES
    ) -> GraphLayout:
        """Return a layout of a whole small graph, or else of a shortest path between two users.

        Args:
            person: The first user's id or name.
            other: The last user's id or name.
            graph: As for `get_graph_info`.
            max_nodes: The most users for which the whole graph is laid out.

        Raises:
            NotFoundError: `graph` or a user is unknown.
        """
        with self._graphs.read_graph(graph) as live_graph:
            path = find_shortest_path(
                live_graph.graph, live_graph.get_index(person), live_graph.get_index(other)
            )
            if layout := _create_full_layout(live_graph, max_nodes):
                return layout
            return _create_layout(live_graph, compute_path_layout(path), pairwise(path), "chain")

    def resolve_trained_graph(
        self, user: Id, graph: GraphName, algorithms: Sequence[str], progress: Progress
    ) -> LiveGraph:
        """Return a graph with `algorithms` trained. An unknown `user` raises before any training."""
        live_graph = self._graphs.resolve_graph(graph, catch_up=self._session.live)
        with live_graph.change_log.lock:
            live_graph.get_index(user)
            untrained = [name for name in algorithms if not live_graph.recommender.is_fitted(name)]
        for name in untrained:
            if not self._session.live:
                raise NotReadyError(f"{name} has yet to be trained on this graph.")
            self._train_algorithm(live_graph, name, progress)
        return live_graph

    def _train_algorithm(self, live_graph: LiveGraph, algorithm: str, progress: Progress) -> None:
        """Train on a copy, so that the lock is not held during training."""
        with live_graph.change_log.lock:
            recommender, derive_arrays = live_graph.recommender, live_graph.derive_arrays
            if recommender.is_fitted(algorithm):
                return
            graph = live_graph.copy_graph()
        fitted = get_algorithm(algorithm).fit(graph, progress, derive_arrays)
        with live_graph.change_log.lock:
            recommender.set_fitted(algorithm, fitted)

    def _create_taste_layout(self, user: Id, neighbours: Sequence[Id], max_rows: int) -> GraphLayout:
        """Connect the user to `neighbours`, and each of those to its own two nearest neighbours."""
        with self._graphs.read_graph(LIBRARY) as live_graph:
            centre, inner = live_graph.get_index(user), list(map(live_graph.get_index, neighbours))
            edges = [
                (u, v)
                for u in inner
                for v in _find_taste_neighbours(self._session.library.data, u, 2).tolist()
                if v != centre and v not in inner
            ]
            outer = list(dict.fromkeys(v for _, v in edges))[:max_rows]
            return _create_ego_layout(
                live_graph, centre, inner, outer, [(u, v) for u, v in edges if v in outer]
            )


def _create_suggestion(
    live_graph: LiveGraph, node: int, other: int, score: float, explain: Explainer
) -> RelatedUser:
    graph = live_graph.graph
    mutual_friends = tuple(graph.ids[friend] for friend in graph.find_mutual_friends(node, other).tolist())
    arithmetic = explain(ScoreTerms.from_graph(graph, node, other, score, live_graph.get_label))
    return RelatedUser(live_graph.get_member(other), mutual_friends, score, arithmetic)


def _explain_no_candidates(user: GraphUser) -> str:
    if not user.friend_count:
        return f"{user.label} has no friends yet, so there are no friends of friends to suggest."
    return f"{user.label}'s friends know nobody whom {user.label} does not know already."


def _compute_taste_matches(data: MovieData, user: int, others: np.ndarray) -> list[TasteMatch]:
    movies, ratings = data.ratings.get_user_ratings(user)
    shared_ratings = data.ratings.get_user_rows(others)[:, movies]
    cosines = _compute_cosines(data, user, others, shared_ratings @ ratings)
    return list(map(TasteMatch, cosines.tolist(), np.diff(shared_ratings.indptr).tolist(), strict=True))


def _find_taste_neighbours(data: MovieData, user: int, count: int) -> np.ndarray:
    def compute() -> np.ndarray:
        movies, ratings = data.ratings.get_user_ratings(user)
        dots = data.ratings.get_movie_rows(movies).T @ ratings
        others = np.flatnonzero((dots > 0) & (np.arange(len(dots)) != user))
        return others[select_top_k(_compute_cosines(data, user, others, dots[others]), count)]

    return data.get_or_compute(("taste neighbours", user, count), compute)


def _compute_cosines(data: MovieData, user: int, others: np.ndarray, dots: np.ndarray) -> np.ndarray:
    squares = data.ratings.totals.user_squares
    norms = np.sqrt((squares[others] * squares[user]).clip(min=0))
    return np.divide(dots, norms, out=np.zeros(len(dots)), where=norms > 1e-12).round(6).clip(max=1)


def _create_full_layout(live_graph: LiveGraph, max_nodes: int) -> GraphLayout | None:
    """Return None if the graph is too large."""
    info = live_graph.get_info()
    if info.people > min(max_nodes, _MAX_LAYOUT_NODES) or info.friendships > _MAX_LAYOUT_EDGES:
        return None
    nodes, edges = live_graph.get_node_indices(), live_graph.graph.list_edges()
    # Cached by node count, so that editing a friendship moves no node.
    if len(nodes) not in live_graph.layout_cache:
        live_graph.layout_cache[len(nodes)] = compute_stress_layout(len(nodes), np.searchsorted(nodes, edges))
    coordinates = live_graph.layout_cache[len(nodes)]
    positions = {node: (x, y) for node, (x, y) in zip(nodes.tolist(), coordinates.tolist(), strict=True)}
    return _create_layout(live_graph, positions, edges.tolist(), "whole")


def _create_ego_layout(
    live_graph: LiveGraph, centre: int, inner: list[int], outer: list[int], outer_edges: list[tuple[int, int]]
) -> GraphLayout:
    edges = [(centre, node) for node in inner] + outer_edges
    return _create_layout(live_graph, compute_ego_layout(centre, inner, outer), edges, "fan")


def _create_layout(
    live_graph: LiveGraph,
    positions: Mapping[int, tuple[float, float]],
    edges: Iterable[Sequence[int]],
    shape: Literal["whole", "fan", "chain"],
) -> GraphLayout:
    ids = live_graph.graph.ids
    return GraphLayout(
        tuple(map(live_graph.get_member, positions)),
        tuple((ids[u], ids[v]) for u, v in edges),
        {ids[node]: position for node, position in positions.items()},
        shape,
    )
