"""NetworKit's link prediction."""

import networkit
from networkit import linkprediction

from benchmarks.timing import time_call


def _suggest_for_everyone(graph: networkit.Graph) -> list[list[float]]:
    pairs = linkprediction.MissingLinksFinder(graph).findAtDistance(2)
    candidates = [[] for _ in graph.iterNodes()]
    for (first, second), score in linkprediction.ResourceAllocationIndex(graph).runOn(pairs):
        candidates[first].append((-score, second))
        candidates[second].append((-score, first))
    return [[-score for score, _ in sorted(scored)[:10]] for scored in candidates]


def time_top_tens(node_count: int, edges: list[list[int]]) -> tuple[float, list[list[float]]]:
    """Return the seconds, and each node's ten highest resource allocation scores."""
    graph = networkit.Graph(node_count)
    for edge in edges:
        graph.addEdge(*edge)
    return time_call(_suggest_for_everyone, graph)
