"""`FriendRecommender`: friend suggestions on a graph in memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from recommendare.errors import InputError
from recommendare.graph.candidates import rank_candidates, score_candidates
from recommendare.graph.graph import Graph, build_unknown_user_error, find_shortest_path
from recommendare.graph.learned import LearnedConfig
from recommendare.graph.registry import (
    AlgorithmEntry,
    create_learned_entry,
    get_algorithm,
    resolve_algorithm_name,
    resolve_algorithm_names,
)
from recommendare.graph.scorers import FittedScorer
from recommendare.graph.trials import sample_trials
from recommendare.progress import Progress, ignore_progress
from recommendare.results.friends import (
    CLASSIC_ALGORITHMS,
    DEFAULT_ALGORITHM,
    Agreement,
    FriendScores,
    Suggestion,
)
from recommendare.validation import check_int

# A trained scorer reads the current graph, so it is retrained only when this fraction of edges has changed.
_MAX_STALE_FRACTION = 0.1


class FriendRecommender:
    """Suggests friends of friends.

    A `person` argument is a node of the graph. An unknown one raises `NotFoundError`, and any other invalid
    argument raises `InputError`.

    Args:
        graph: A networkx graph. It is copied: it is never modified, and later changes to it are not seen.
        algorithm: The default algorithm.
        learned_config: The hyperparameters of the algorithm `learned`.
    """

    def __init__(
        self, graph: Any, algorithm: str = DEFAULT_ALGORITHM, *, learned_config: LearnedConfig | None = None
    ) -> None:
        self.algorithm = resolve_algorithm_name(algorithm)
        self.graph = graph if isinstance(graph, Graph) else Graph.from_networkx(graph)
        self._overrides = {"learned": create_learned_entry(learned_config)} if learned_config else {}
        # Each scorer, with the graph's `update_count` when it was fitted.
        self._fitted: dict[str, tuple[FittedScorer, int]] = {}

    @property
    def note(self) -> str:
        """Why the default algorithm fell back to another one, or "" if it did not."""
        return self.get_fitted().note

    def suggest(self, person: Any, count: int | None = 10, algorithm: str | None = None) -> list[Suggestion]:
        """Return the best `count` friends of friends, or all if `count` is None."""
        graph, user = self.graph, self._get_index(person)
        (scored,) = score_candidates(graph, self.get_fitted(algorithm).scorer, np.array([user]))
        candidates, scores = rank_candidates(*scored, check_optional_count(count))
        suggestions = []
        for candidate, score in zip(candidates.tolist(), scores.tolist(), strict=True):
            mutual_friends = self._get_ids(graph.find_mutual_friends(user, candidate).tolist())
            suggestions.append(Suggestion(graph.ids[candidate], score, mutual_friends))
        return suggestions

    def suggest_for_everyone(
        self, count: int | None = 10, algorithm: str | None = None, *, progress: Progress = ignore_progress
    ) -> dict[Any, list[tuple[Any, float]]]:
        """Return each person's best `count` suggestions, as (person, score) pairs."""
        ids, count = self._get_ids(range(len(self.graph))), check_optional_count(count)
        scorer = self.get_fitted(algorithm, progress).scorer
        suggestions = {}
        for user, scored in enumerate(score_candidates(self.graph, scorer, np.arange(len(ids)))):
            progress("Suggesting", user, len(ids))
            candidates, scores = rank_candidates(*scored, count)
            suggested_ids = map(ids.__getitem__, candidates.tolist())
            suggestions[ids[user]] = list(zip(suggested_ids, scores.tolist(), strict=True))
        return suggestions

    def friends(self, person: Any) -> list[Any]:
        """Return a person's friends, sorted."""
        return list(self._get_ids(self.graph.get_friends(self._get_index(person)).tolist()))

    def chain(self, person: Any, other: Any) -> list[Any]:
        """Return a shortest path from `person` to `other`, with both ends, or [] if there is none."""
        path = find_shortest_path(self.graph, self._get_index(person), self._get_index(other))
        return list(self._get_ids(path))

    def set_friendship(self, person: Any, other: Any, friends: bool = True) -> None:
        """Add an edge to this recommender's copy of the graph, or remove it if `friends` is false."""
        source, target = self._get_index(person), self._get_index(other)
        if source == target:
            raise InputError(f"A friendship needs two different people; got {person!r} twice.", "other")
        self.graph.update_edges([(source, target, friends)])

    def compare(
        self,
        algorithms: Sequence[str] = CLASSIC_ALGORITHMS,
        count: int | None = None,
        *,
        progress: Progress = ignore_progress,
    ) -> Agreement:
        """Find the people who get the same first `count` suggestions from two or more algorithms.

        `count=None` compares whole lists, and the algorithm `all` stands for every one.
        """
        count, names = check_optional_count(count), resolve_algorithm_names(algorithms)
        if len(names) < 2:
            raise InputError(f"Name at least two different algorithms; got {list(names)}.", "algorithms")
        graph = self.graph
        fitted = [self._get_algorithm(name).fit(graph, progress) for name in names]
        streams = [score_candidates(graph, scorer, np.arange(len(graph))) for scorer, _, _ in fitted]
        same: list[Any] = []
        different: list[Any] = []
        for user, scored_lists in enumerate(zip(*streams, strict=True)):
            progress("Comparing", user, len(graph))
            first, *rest = (rank_candidates(indices, scores, count)[0] for indices, scores in scored_lists)
            is_same = all(np.array_equal(first, other) for other in rest)
            (same if is_same else different).append(graph.ids[user])
        return Agreement(names, tuple(same), tuple(different), tuple(note for _, _, note in fitted if note))

    def evaluate(
        self,
        algorithms: Sequence[str] = CLASSIC_ALGORITHMS,
        trials: int | None = 100,
        *,
        protocol: str = "removal",
        seed: int = 0,
        progress: Progress = ignore_progress,
    ) -> list[FriendScores]:
        """Measure how high each algorithm ranks friends whose edges are removed. All get the same trials.

        Args:
            algorithms: Names, or `all`.
            trials: The number of random trials. None runs every trial of the protocol.
            protocol: `removal` or `hidden-tenth`.
            seed: The seed of the sample of trials.
            progress: Called with (stage, done, total).
        """
        names = resolve_algorithm_names(algorithms)
        sample = sample_trials(self.graph, protocol, trials, seed)
        return [sample.evaluate(self._get_algorithm(name), progress) for name in names]

    def get_fitted(self, algorithm: str | None = None, progress: Progress = ignore_progress) -> FittedScorer:
        """Return an algorithm's scorer, and train it first if it is missing or stale."""
        entry = self._get_algorithm(algorithm or self.algorithm)
        if entry.name not in self._fitted or not self.is_fitted(entry.name):
            self.set_fitted(entry.name, entry.fit(self.graph, progress))
        return self._fitted[entry.name][0]

    def is_fitted(self, algorithm: str) -> bool:
        """Return whether `get_fitted` would return without training."""
        if not self._get_algorithm(algorithm).needs_training:
            return True
        if algorithm not in self._fitted:
            return False
        change_count = self.graph.update_count - self._fitted[algorithm][1]
        return change_count <= _MAX_STALE_FRACTION * self.graph.edge_count

    def set_fitted(self, algorithm: str, fitted: FittedScorer) -> None:
        """Install a scorer that was trained elsewhere, such as on a copy of the graph."""
        self._fitted[algorithm] = (fitted, self.graph.update_count)

    def _get_algorithm(self, name: str) -> AlgorithmEntry:
        entry = get_algorithm(name)
        return self._overrides.get(entry.name, entry)

    def _get_index(self, person: Any) -> int:
        if (index := self.graph.ids.find_index(person)) is None:
            raise build_unknown_user_error(person, list(map(str, self._get_ids(range(len(self.graph))))))
        return index

    def _get_ids(self, users: Iterable[int]) -> tuple[Any, ...]:
        return tuple(map(self.graph.ids.__getitem__, users))


def check_optional_count(count: int | None) -> int | None:
    return None if count is None else check_int(count, "count", 0)
