"""The evaluation of friend algorithms: protocols, ranks and metrics.

`FriendRecommender.evaluate` and the experiment runner both use this module. Trials never modify the graph,
can be pickled, and give the same ranks for any division into batches.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil
from operator import itemgetter
from typing import ClassVar

import numpy as np

from recommendare.errors import InputError
from recommendare.graph.candidates import Scorer, compare_scores, score_candidates
from recommendare.graph.graph import Graph, normalise_edges
from recommendare.graph.registry import AlgorithmEntry
from recommendare.graph.scorers import FittedScorer
from recommendare.limits import check_limit
from recommendare.progress import Progress, ignore_progress
from recommendare.results.experiment_definitions import MAX_TRIALS, PROTOCOLS
from recommendare.results.friends import FriendScores
from recommendare.validation import check_choice, check_int

_HIT_CUTOFF = 10
# A scorer is trained without the edges that it is tested on. A fold has at most a fifth of all edges.
_MAX_FOLDS = 5


@dataclass
class Trials(ABC):
    """A fixed sample of trials. `pairs` has shape (trials, 2); `folds` selects the scorer of each."""

    graph: Graph
    pairs: np.ndarray
    folds: np.ndarray
    _fitted: dict[tuple[str, int], FittedScorer] = field(default_factory=dict, init=False)

    ranks_per_trial: ClassVar[int]

    def __len__(self) -> int:
        return len(self.pairs)

    def fit(self, algorithm: AlgorithmEntry, fold: int, progress: Progress = ignore_progress) -> FittedScorer:
        """Return the scorer for a fold, which is trained on first use."""
        if not algorithm.needs_training:
            return algorithm.fit(self.graph)
        if (algorithm.name, fold) not in self._fitted:
            self._fitted[algorithm.name, fold] = algorithm.fit(self._build_training_graph(fold), progress)
        return self._fitted[algorithm.name, fold]

    def compute_ranks(
        self, algorithm: AlgorithmEntry, batch: slice = slice(None), progress: Progress = ignore_progress
    ) -> np.ndarray:
        """Return the ranks, from 1, of shape (trials, ranks_per_trial). A non-candidate has NaN."""
        pairs, folds = self.pairs[batch], self.folds[batch]
        ranks, done_count = np.full((len(pairs), self.ranks_per_trial), np.nan), 0
        for fold in np.unique(folds).tolist():
            scorer, fold_ranks = self.fit(algorithm, fold, progress).scorer, []
            for rank in self._generate_ranks(scorer, pairs[folds == fold]):
                progress(algorithm.name, done_count // self.ranks_per_trial, len(pairs))
                fold_ranks.append(rank)
                done_count += 1
            ranks[folds == fold] = np.reshape(fold_ranks, (-1, self.ranks_per_trial))
        progress(algorithm.name, len(pairs), len(pairs))
        return ranks

    def evaluate(self, algorithm: AlgorithmEntry, progress: Progress = ignore_progress) -> FriendScores:
        """Run all trials, and aggregate the metrics of `compute_rank_metrics`."""
        ranks = self.compute_ranks(algorithm, progress=progress)
        metrics = {
            name: float(values.sum() / weights.sum()) if weights.any() else None
            for name, (values, weights) in compute_rank_metrics(ranks, _HIT_CUTOFF).items()
        }
        discard_count, note = int(find_discards(ranks).sum()), self.get_note(algorithm)
        return FriendScores(algorithm.name, len(ranks), discard_count, **metrics, note=note)

    def get_note(self, algorithm: AlgorithmEntry) -> str:
        """Return the fallback note of the first fitted fold that has one."""
        notes = (fitted.note for (name, _), fitted in self._fitted.items() if name == algorithm.name)
        return next(filter(None, notes), "")

    @abstractmethod
    def _build_training_graph(self, fold: int) -> Graph: ...

    @abstractmethod
    def _generate_ranks(self, scorer: Scorer, pairs: np.ndarray) -> Iterator[float]: ...


class RemovalTrials(Trials):
    """A trial removes one edge, and finds each endpoint in the ordered list of the other."""

    ranks_per_trial = 2

    def _build_training_graph(self, fold: int) -> Graph:
        return self.graph.copy_without(self.pairs[self.folds == fold])

    def _generate_ranks(self, scorer: Scorer, pairs: np.ndarray) -> Iterator[float]:
        users, removed_friends = pairs.ravel(), pairs[:, ::-1].ravel()
        scored = score_candidates(self.graph, scorer, users, removed_friends)
        for friend, (candidates, scores) in zip(removed_friends.tolist(), scored, strict=True):
            if len(friend_score := scores[candidates == friend]):
                higher_count, is_tied = compare_scores(scores, friend_score[0])
                yield 1 + higher_count + float(np.count_nonzero(candidates[is_tied] < friend))
            else:
                yield np.nan


@dataclass
class HoldoutTrials(Trials):
    """`graph` lacks the edges of `held_out`. A trial is a user and one held-out friend, sorted by user.

    The friend is ranked among the candidates who are not held-out friends. Ties take their middle rank.
    """

    held_out: Graph

    ranks_per_trial = 1

    def _build_training_graph(self, fold: int) -> Graph:
        return self.graph

    def _generate_ranks(self, scorer: Scorer, pairs: np.ndarray) -> Iterator[float]:
        pairs_by_user = {user: list(group) for user, group in groupby(pairs.tolist(), itemgetter(0))}
        scored = score_candidates(self.graph, scorer, np.array(list(pairs_by_user)))
        for (user, user_pairs), (candidates, scores) in zip(pairs_by_user.items(), scored, strict=True):
            is_held_out = np.isin(candidates, self.held_out.get_friends(user))
            friends = candidates[is_held_out].tolist()
            friend_scores = dict(zip(friends, scores[is_held_out].tolist(), strict=True))
            negative_scores = scores[~is_held_out]
            for _, friend in user_pairs:
                if friend in friend_scores:
                    higher_count, is_tied = compare_scores(negative_scores, friend_scores[friend])
                    yield 1 + higher_count + float(np.count_nonzero(is_tied)) / 2
                else:
                    yield np.nan


def sample_trials(graph: Graph, protocol: str = "removal", count: int | None = 100, seed: int = 0) -> Trials:
    """Return `count` random trials of a friend protocol, or all of its trials if `count` is None."""
    check_choice(protocol, "protocol", [name for name in PROTOCOLS if PROTOCOLS[name].kind == "friends"])
    if count is not None:
        check_limit(MAX_TRIALS, check_int(count, "trials", 1), "trials")
    edges, rng = graph.list_edges(), np.random.default_rng(check_int(seed, "seed", 0))
    if not len(edges):
        raise InputError("This graph has no friendships to test on.", "graph")
    if protocol == "removal":
        sample = np.arange(len(edges)) if count is None else rng.integers(len(edges), size=count)
        distinct, inverse = np.unique(sample, return_inverse=True)
        folds = rng.permutation(len(distinct)) % ceil(_MAX_FOLDS * len(distinct) / len(edges))
        return RemovalTrials(Graph(graph.ids, edges), edges[sample], folds[inverse])
    held_out = normalise_edges(rng.permutation(edges)[: max(1, round(len(edges) / 10))])
    pairs = rng.permutation(np.concatenate([held_out, held_out[:, ::-1]]))[:count]
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    folds = np.zeros(len(pairs), int)
    return HoldoutTrials(graph.copy_without(held_out), pairs, folds, Graph(graph.ids, held_out))


def find_discards(ranks: np.ndarray) -> np.ndarray:
    """Return a mask of the trials in which the friend is not a candidate."""
    return np.isnan(ranks).any(axis=1)


def compute_rank_metrics(ranks: np.ndarray, cutoff: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each metric as (values, weights), both of shape (trials,). It is the ratio of their sums.

    Args:
        ranks: Shape (trials, ranks_per_trial), from `Trials.compute_ranks`.
        cutoff: The worst rank that is a hit. With 0, there are no hit rates.
    """
    is_candidate, ones = ~find_discards(ranks), np.ones(len(ranks))
    mean_ranks, reciprocal_ranks, hits = (
        np.where(is_candidate, values.mean(axis=1), 0) for values in (ranks, 1 / ranks, ranks <= cutoff)
    )
    metrics = {
        "mrr": (reciprocal_ranks, ones),
        "mean_rank": (mean_ranks, is_candidate),
        "candidate_mrr": (reciprocal_ranks, is_candidate),
    }
    if cutoff:
        metrics |= {"hit_rate": (hits, ones), "candidate_hit_rate": (hits, is_candidate)}
    return metrics
