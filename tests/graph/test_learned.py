"""The trained friend scorer."""

import pickle

import networkx as nx
import pytest

from recommendare import FriendRecommender
from recommendare.errors import InputError
from recommendare.graph import (
    Graph,
    LearnedConfig,
    create_learned_entry,
    get_algorithm,
    sample_trials,
    score_candidates,
)

SMALL_GRAPH = nx.powerlaw_cluster_graph(40, 3, 0.4, seed=1)
# Preferential attachment: new edges go to nodes of high degree, which `influence` does not model.
SCALE_FREE_GRAPH = nx.barabasi_albert_graph(400, 6, seed=0)


@pytest.fixture(scope="module")
def trials():
    return sample_trials(Graph.from_networkx(SCALE_FREE_GRAPH), "hidden-tenth", None)


def test_small_graph_falls_back_to_influence_with_note():
    recommender = FriendRecommender(SMALL_GRAPH, "learned")
    assert recommender.suggest(0) == FriendRecommender(SMALL_GRAPH).suggest(0)
    assert "too small" in recommender.note


def test_learned_beats_influence_on_scale_free_graph(trials):
    influence, learned = (trials.evaluate(get_algorithm(name)) for name in ("influence", "learned"))
    assert not learned.note
    assert learned.mrr > 1.1 * influence.mrr


def test_removal_trial_scores_equal_scores_without_edge(trials):
    scorer = pickle.loads(pickle.dumps(trials.fit(get_algorithm("learned"), 0).scorer))
    edge = trials.graph.list_edges()[:1]
    ((candidates, scores),) = score_candidates(trials.graph, scorer, *edge.T)
    ((expected_candidates, expected_scores),) = score_candidates(
        trials.graph.copy_without(edge), scorer, edge[:, 0]
    )
    assert sorted(scores) == pytest.approx(sorted(expected_scores))
    assert candidates[scores.argmax()] == expected_candidates[expected_scores.argmax()]


def test_config_is_validated_and_applied():
    config = LearnedConfig(min_edges=10_000)
    assert "too small" in FriendRecommender(SCALE_FREE_GRAPH, "learned", learned_config=config).note
    with pytest.raises(InputError, match="folds must be an integer, 2 or more; got 1"):
        LearnedConfig(folds=1)


def test_cache_key_depends_on_config(trials):
    cache = {}

    def get_or_build(key, build):
        return cache.setdefault(key, build())

    for max_examples in (10, 10, 20):
        create_learned_entry(LearnedConfig(max_examples=max_examples)).fit(trials.graph, cache=get_or_build)
    assert len(cache) == 2
