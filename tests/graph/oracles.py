"""Reference rankings, computed by networkx."""

import networkx as nx

ORACLES = {
    "common-friends": lambda graph, pairs: [(u, v, len(nx.common_neighbors(graph, u, v))) for u, v in pairs],
    "influence": nx.resource_allocation_index,
    "adamic-adar": nx.adamic_adar_index,
    "jaccard": nx.jaccard_coefficient,
}


def rank_with_networkx(graph, user, algorithm):
    """Return the user's candidates and their scores, best first."""
    distances = nx.single_source_shortest_path_length(graph, user, 2)
    scores = ORACLES[algorithm](graph, [(user, node) for node in distances if distances[node] == 2])
    return {node: score for _, node, score in sorted(scores, key=lambda row: (-round(row[2], 9), row[1]))}
