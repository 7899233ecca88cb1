"""Friend suggestions: accuracy, speed against NetworKit and networkx, and a graph of a million edges."""

import resource
import sys
from pathlib import Path
from statistics import mean

import networkx as nx
import numpy as np

from benchmarks.common import (
    Measurement,
    create_argument_parser,
    get_peak_bytes,
    print_measurements,
    print_table,
    use_temporary_home,
)
from benchmarks.evaluation import rank_nodes, score_with_networkx
from benchmarks.peer_process import start_peer_process
from benchmarks.timing import time_call, time_median
from recommendare import FriendRecommender, Recommendare

FACEBOOK = "friends/facebook_combined.txt"
GRAPH_FILES = (
    FACEBOOK,
    "friends/lastfm-user_friends.dat",
    "filmtrust/trust.txt",
    "friends/facebook-links-small.txt",
)
GENERATORS = {
    "clustered, with hubs": lambda: nx.powerlaw_cluster_graph(2000, 6, 0.6, seed=0),
    "small world": lambda: nx.watts_strogatz_graph(2000, 12, 0.15, seed=0),
    "geometric": lambda: nx.random_geometric_graph(1500, 0.05, seed=0),
    "communities": lambda: nx.planted_partition_graph(20, 50, 0.25, 0.003, seed=0),
}
ALGORITHMS = ("common-friends", "influence", "learned")
SEEDS = range(3)
LARGE_NODE_COUNT, HUB_COUNT, HUB_DEGREE = 190_000, 5, 10_000


def measure_accuracy(data: Path) -> None:
    with use_temporary_home(), Recommendare() as r:
        graphs = {name: r.friend_graph(data / name) for name in GRAPH_FILES}
    graphs |= {f"{name} (generated)": generate() for name, generate in GENERATORS.items()}
    rows = []
    for name, graph in graphs.items():
        recommender = FriendRecommender(graph)
        runs = [recommender.evaluate(ALGORITHMS, None, protocol="hidden-tenth", seed=seed) for seed in SEEDS]
        by_algorithm = list(zip(*runs, strict=True))
        mrrs = [mean(result.mrr for result in results) for results in by_algorithm]
        candidate_mrrs = [mean(result.candidate_mrr for result in results) for results in by_algorithm]
        discarded = mean(result.discarded / result.trials for result in by_algorithm[0])
        rows.append(
            [
                name,
                *(f"{mrr:.3f}" for mrr in mrrs),
                f"{mrrs[2] / mrrs[1] - 1:+.1%}",
                f"{discarded:.1%}",
                ", ".join(f"{mrr:.3f}" for mrr in candidate_mrrs),
            ]
        )
    print_table(("graph", *ALGORITHMS, "gain", "discards", "candidate MRR"), rows, "MRR, mean of 3 seeds")


def measure_speed(data: Path) -> None:
    """Our time includes reading the networkx graph. Each peer's results are checked against ours."""
    graph = nx.read_edgelist(data / FACEBOOK, nodetype=int)
    seconds, suggestions = time_call(lambda: FriendRecommender(graph).suggest_for_everyone(10))
    with start_peer_process() as call_peer:
        networkit_seconds, networkit_scores = call_peer(
            "networkit_jobs.time_top_tens", len(graph), list(graph.edges)
        )
    networkx_seconds, networkx_lists = time_call(
        lambda: {node: rank_nodes(score_with_networkx(graph, node, "influence"))[:10] for node in graph}
    )
    for node, top_ten in suggestions.items():
        if [other for other, _ in top_ten] != networkx_lists[node]:
            sys.exit(f"The list of node {node} differs from networkx's.")
        if not np.allclose([score for _, score in top_ten], networkit_scores[node]):
            sys.exit(f"The scores of node {node} differ from NetworKit's.")
    peers = {"NetworKit": networkit_seconds, "networkx": networkx_seconds}
    print_measurements(
        Measurement("everyone's top ten by influence", seconds, *peer) for peer in peers.items()
    )


def write_ring_graph(path: Path, node_count: int, hub_count: int) -> Path:
    """Give each node five edges to nearby nodes of a ring. The hubs attach to the ring's second half."""
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(node_count), 5)
    offsets = np.tile([1, 8, 15, 22, 29], node_count) + rng.integers(7, size=len(sources))
    edges = [np.column_stack([sources, (sources + offsets) % node_count])]
    for hub in range(node_count, node_count + hub_count):
        neighbours = node_count // 2 + rng.choice(node_count // 2, HUB_DEGREE, replace=False)
        edges.append(np.column_stack([np.full(HUB_DEGREE, hub), neighbours]))
    np.savetxt(path, np.concatenate(edges), "%d")
    return path


def time_local_operations(r: Recommendare, graph: str) -> dict[str, float]:
    r.prepare_friend_algorithm(graph, "learned")
    operations = {
        "one list by influence": lambda node: r.suggest_friends(node, graph),
        "one list by learned": lambda node: r.suggest_friends(node, graph, algorithm="learned"),
        "one durable edit": lambda node: r.set_friendship(node, node + 101, True, graph),
        "one drawing": lambda node: r.sketch(node, graph),
    }
    return {task: time_median(operation, range(100, 900, 8)) for task, operation in operations.items()}


def measure_scale(_data: Path) -> None:
    with use_temporary_home() as home, Recommendare() as r:
        r.load_graph(write_ring_graph(home / "small.txt", 2_000, 0))
        path, hub = write_ring_graph(home / "large.txt", LARGE_NODE_COUNT, HUB_COUNT), LARGE_NODE_COUNT
        rows = [
            Measurement("loading", time_call(r.load_graph, path)[0]),
            Measurement("training learned", time_call(r.prepare_friend_algorithm, "large", "learned")[0]),
        ]
        large, small = time_local_operations(r, "large"), time_local_operations(r, "small")
        rows += [Measurement(task, large[task], "10,000 friendships", small[task]) for task in large]
        rows.append(Measurement("a hub's list", time_call(r.suggest_friends, hub, "large")[0]))
        rows.append(Measurement("an edit of a hub", time_call(r.set_friendship, hub, 0, True, "large")[0]))
        recommender = FriendRecommender(r.friend_graph("large"))
        rows.append(Measurement("everyone's top ten", time_call(recommender.suggest_for_everyone)[0]))
    rows.append(
        Measurement("peak memory", get_peak_bytes(resource.getrusage(resource.RUSAGE_SELF)), unit="bytes")
    )
    print_measurements(rows, "A generated graph of a million friendships")


def main() -> None:
    parts = {"accuracy": measure_accuracy, "speed": measure_speed, "scale": measure_scale}
    parser = create_argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part](options.data)


if __name__ == "__main__":
    main()
