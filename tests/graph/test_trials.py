"""The friend protocols, against graphs from which networkx removes the edges."""

import pickle

import networkx as nx
import numpy as np
import pytest

from recommendare import FriendRecommender
from recommendare.errors import CancelledError
from recommendare.graph import Graph, get_algorithm, sample_trials
from recommendare.graph.registry import AlgorithmEntry
from recommendare.graph.scorers import INFLUENCE
from tests.graph.oracles import ORACLES, rank_with_networkx

NX_GRAPH = nx.powerlaw_cluster_graph(40, 3, 0.4, seed=1)
GRAPH = Graph.from_networkx(NX_GRAPH)


def copy_without(edges):
    return nx.restricted_view(NX_GRAPH, [], list(map(tuple, edges))).copy()


@pytest.mark.parametrize("algorithm", ORACLES)
def test_removal_ranks_equal_ranks_in_graph_without_edge(algorithm):
    trials = sample_trials(GRAPH, "removal", 30, 5)
    for edge, ranks in zip(
        trials.pairs.tolist(), trials.compute_ranks(get_algorithm(algorithm)), strict=True
    ):
        for user, friend, rank in zip(edge, edge[::-1], ranks, strict=True):
            ranking = list(rank_with_networkx(copy_without([edge]), user, algorithm))
            assert rank == ranking.index(friend) + 1 if friend in ranking else np.isnan(rank)


def test_hidden_tenth_excludes_other_held_out_friends_and_averages_ties():
    trials, algorithm = sample_trials(GRAPH, "hidden-tenth", None, 2), get_algorithm("common-friends")
    assert len(trials) == 2 * round(len(NX_GRAPH.edges) / 10)
    remaining, expected = copy_without(trials.pairs.tolist()), []
    for user, friend in trials.pairs.tolist():
        scores = rank_with_networkx(remaining, user, algorithm.name)
        negatives = np.array([score for node, score in scores.items() if node not in NX_GRAPH[user]])
        score = scores.get(friend)
        expected.append(1 + (negatives > score).sum() + (negatives == score).sum() / 2 if score else np.nan)
    assert np.array_equal(trials.compute_ranks(algorithm)[:, 0], expected, equal_nan=True)
    metrics, reciprocals = trials.evaluate(algorithm), 1 / np.array(expected)
    assert metrics.mrr == pytest.approx(np.nansum(reciprocals) / len(reciprocals))
    assert metrics.candidate_mrr == pytest.approx(np.nanmean(reciprocals))


@pytest.mark.parametrize("protocol", ["removal", "hidden-tenth"])
def test_pickled_batches_give_same_ranks(protocol):
    trials, jaccard = sample_trials(GRAPH, protocol, 20, 3), get_algorithm("jaccard")
    pickled = pickle.dumps(trials)
    batches = [pickle.loads(pickled).compute_ranks(jaccard, slice(start, start + 7)) for start in (0, 7, 14)]
    expected = sample_trials(GRAPH, protocol, 20, 3).compute_ranks(jaccard)
    assert np.array_equal(np.concatenate(batches), expected, equal_nan=True)
    assert not np.array_equal(trials.pairs, sample_trials(GRAPH, protocol, 20, 4).pairs)


def test_progress_callback_cancels_evaluation():
    def cancel(stage, done, total):
        if done == 3:
            raise CancelledError

    with pytest.raises(CancelledError):
        FriendRecommender(NX_GRAPH).evaluate(progress=cancel)


@pytest.mark.parametrize(("protocol", "count"), [("removal", 10), ("removal", None), ("hidden-tenth", None)])
def test_training_graph_excludes_test_edges(protocol, count):
    edges_by_fold = []

    def record_edges(graph, progress, cache):
        edges_by_fold.append({tuple(edge) for edge in graph.list_edges().tolist()})
        return INFLUENCE

    trials = sample_trials(GRAPH, protocol, count)
    trials.compute_ranks(AlgorithmEntry("spy", "Records its training graphs", record_edges))
    for edge, fold in zip(trials.pairs.tolist(), trials.folds, strict=True):
        assert tuple(sorted(edge)) not in edges_by_fold[fold]
        assert len(edges_by_fold[fold]) > 0.75 * len(NX_GRAPH.edges)
