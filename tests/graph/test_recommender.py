"""`FriendRecommender` and the classic scorers, against networkx and published results."""

import json
import re
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import FriendRecommender, Recommendare, RecommendareError
from recommendare.graph import rank_candidates, score_candidates
from tests.graph.oracles import ORACLES, rank_with_networkx


@pytest.fixture
def romeo_and_juliet():
    with Recommendare() as r:
        return FriendRecommender(r.friend_graph())


def get_users(suggestions):
    return [suggestion.person for suggestion in suggestions]


def get_scores(suggestions):
    return [suggestion.score for suggestion in suggestions]


def test_suggestions_match_textbook_example(romeo_and_juliet):
    suggestions = romeo_and_juliet.suggest("Mercutio", None)
    assert get_users(suggestions) == ["Capulet", "Montague", "Benvolio", "Friar Laurence", "Juliet"]
    assert get_scores(suggestions) == pytest.approx([7 / 12, 9 / 20, 1 / 5, 1 / 5, 1 / 5])
    assert suggestions[0].mutual_friends == ("Escalus", "Paris")
    assert get_scores(romeo_and_juliet.suggest("Mercutio", 3, "common-friends")) == [2, 2, 1]


def test_compare_and_evaluate_match_textbook_example(romeo_and_juliet):
    agreement = romeo_and_juliet.compare()
    assert agreement.same == ("Benvolio", "Escalus", "Friar Laurence", "Mercutio", "Nurse")
    assert len(agreement.different) == 6
    common, influence = romeo_and_juliet.evaluate(trials=None)
    assert (common.trials, common.discarded, influence.discarded) == (17, 3, 3)
    assert (common.mean_rank, influence.mean_rank) == pytest.approx((39 / 14, 33 / 14))
    assert influence.hit_rate == pytest.approx(14 / 17)


def test_suggestions_match_published_lists(test_data):
    with Recommendare() as r:
        recommender = FriendRecommender(r.friend_graph(test_data / "friends/facebook-links-small.txt"))
    text = (test_data / "friends/facebook-links-small-output.txt").read_text()
    lists = re.findall(r"(\d+) \(by (\w+)\): (\[.*\])", text)
    assert len(lists) == 34
    for user, method, expected in lists:
        algorithm = "influence" if method == "influence" else "common-friends"
        assert get_users(recommender.suggest(int(user), 10, algorithm)) == json.loads(expected)


@pytest.mark.parametrize("algorithm", ORACLES)
@pytest.mark.parametrize("isolated_count", [0, 20_000])
def test_scores_match_networkx(algorithm, isolated_count):
    graph = nx.relabel_nodes(nx.gnp_random_graph(40, 0.12, seed=isolated_count), lambda node: node * 7 % 40)
    top_lists = FriendRecommender(graph, algorithm).suggest_for_everyone(3)
    graph.add_nodes_from(range(40, 40 + isolated_count))
    recommender = FriendRecommender(graph, algorithm)
    small_blocks = score_candidates(
        recommender.graph, recommender.get_fitted().scorer, np.arange(40), max_paths=150
    )
    for user, scored in zip(range(40), small_blocks, strict=True):
        expected, suggestions = rank_with_networkx(graph, user, algorithm), recommender.suggest(user, None)
        assert get_users(suggestions) == list(expected)
        assert get_scores(suggestions) == pytest.approx(list(expected.values()))
        assert [candidate for candidate, _ in top_lists[user]] == list(expected)[:3]
        assert rank_candidates(*scored, 3)[0].tolist() == list(expected)[:3]


@pytest.mark.parametrize("candidates", ["xy", "yx"])
def test_equal_sums_of_different_terms_tie(candidates):
    graph = nx.Graph()
    for candidate, degrees in zip(candidates, [(2, 3, 6), (2, 2)], strict=True):
        assert sum(Fraction(1, degree) for degree in degrees) == 1
        for index, degree in enumerate(degrees):
            friend = f"{candidate}{index}"
            neighbours = ["user", candidate, *(f"{friend}-{leaf}" for leaf in range(degree - 2))]
            graph.add_edges_from((friend, neighbour) for neighbour in neighbours)
    first, second = FriendRecommender(graph).suggest("user", 2)
    assert (first.person, second.person, first.score) == ("x", "y", second.score)
    assert get_users(FriendRecommender(graph).suggest("user", 1)) == ["x"]


def test_accepts_directed_multigraph_with_loops_and_mixed_node_types():
    graph = nx.MultiDiGraph([(1, "a"), ("a", 1), (1, "a"), ("a", "a"), ((0, 0), "a")])
    graph.add_node("isolated")
    recommender = FriendRecommender(graph)
    (suggestion,) = recommender.suggest("1")
    assert (suggestion.person, suggestion.score) == ((0, 0), 0.5)
    assert recommender.suggest("isolated") == recommender.suggest("a") == recommender.suggest(1, 0) == []
    assert FriendRecommender(nx.Graph()).suggest_for_everyone() == {}


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), max_size=30))
def test_edited_graph_equals_rebuilt_graph(edits):
    graph = nx.path_graph(8)
    recommender = FriendRecommender(graph)
    for user, other, is_present in edits:
        if user != other:
            recommender.set_friendship(user, other, is_present)
            (graph.add_edges_from if is_present else graph.remove_edges_from)([(user, other)])
    assert recommender.graph.edge_count == len(graph.edges)
    assert np.array_equal(recommender.graph.list_edges(), FriendRecommender(graph).graph.list_edges())
    assert get_users(recommender.suggest(0)) == list(rank_with_networkx(graph, 0, "influence"))
    path = recommender.chain(0, 7)
    assert len(path) == nx.single_source_shortest_path_length(graph, 0).get(7, -1) + 1
    assert nx.is_path(graph, path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda recommender: recommender.suggest("Mercuzio"), "Nearest: Mercutio"),
        (lambda recommender: recommender.suggest("Romeo", -1), "count"),
        (lambda recommender: recommender.suggest("Romeo", 1, "influense"), "Did you mean 'influence'"),
        (lambda recommender: recommender.compare(["jaccard", "Jaccard"]), "two different"),
        (lambda recommender: recommender.evaluate(protocol="removals"), "Did you mean 'removal'"),
        (lambda recommender: recommender.set_friendship("Romeo", "Romeo"), "two different people"),
        (lambda _: FriendRecommender([(1, 2)]), "networkx graph"),
        (lambda _: FriendRecommender(nx.empty_graph(3)).evaluate(), "no friendships"),
    ],
)
def test_invalid_argument_is_rejected(romeo_and_juliet, call, message):
    with pytest.raises(RecommendareError, match=message):
        call(romeo_and_juliet)
