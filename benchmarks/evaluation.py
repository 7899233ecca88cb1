"""The speed of experiments through the public API, against Surprise's cross-validation and networkx."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np

from benchmarks.common import Measurement, create_argument_parser, print_measurements, use_temporary_home
from benchmarks.peer_process import PeerCall, start_peer_process
from benchmarks.timing import time_call
from recommendare import Recommendare
from recommendare.graph import sample_trials

SURPRISE_COUNTERPARTS = {"baseline": "BaselineOnly", "slope-one": "SlopeOne", "item-knn": "KNNBaseline"}
FRIEND_ALGORITHMS = ("common-friends", "influence")
TRIAL_COUNT = 1_000
# Each side draws its own folds, which moves RMSE by about this much.
RMSE_TOLERANCE = 0.004

type Scorer = Callable[[nx.Graph, int, str], dict[int, float]]


def measure_cross_validation(call_peer: PeerCall, r: Recommendare, directory: Path) -> Iterator[Measurement]:
    def run_ours(workers: int | None, count: int) -> tuple[float, list[float]]:
        algorithms = list(SURPRISE_COUNTERPARTS)
        seconds, run = time_call(lambda: r.evaluate(algorithms, "k-fold", count=count, workers=workers))
        return seconds, [run[name].metrics["rmse"] for name in algorithms]

    def run_peer(job_count: int) -> tuple[float, list[float]]:
        algorithms = list(SURPRISE_COUNTERPARTS.values())
        return call_peer("surprise_jobs.cross_validate", directory / "u.data", algorithms, job_count)

    r.load(directory)
    (our_seconds, our_rmses), (peer_seconds, peer_rmses) = run_ours(1, 0), run_peer(1)
    for name, our_rmse, peer_rmse in zip(SURPRISE_COUNTERPARTS, our_rmses, peer_rmses, strict=True):
        if our_rmse > peer_rmse + RMSE_TOLERANCE:
            sys.exit(f"The RMSE of {name} ({our_rmse:.4f}) exceeds its counterpart's ({peer_rmse:.4f}).")
        yield Measurement(f"RMSE of {name}", our_rmse, "Surprise", peer_rmse, "score")
    yield Measurement("five folds, one core each", our_seconds, "Surprise", peer_seconds)
    parallel_seconds = run_peer(-1)[0]
    yield Measurement("five folds, every core each", run_ours(None, 0)[0], "Surprise", parallel_seconds)
    yield Measurement(
        "the same, ours also scoring top tens", run_ours(None, 10)[0], "Surprise", parallel_seconds
    )


def score_with_networkx(graph: nx.Graph, node: int, algorithm: str) -> dict[int, float]:
    candidates = {other for friend in graph[node] for other in graph[friend]} - {node, *graph[node]}
    if algorithm == "common-friends":
        return {other: len(nx.common_neighbors(graph, node, other)) for other in candidates}
    scores = nx.resource_allocation_index(graph, [(node, other) for other in candidates])
    return {other: score for _, other, score in scores}


def score_with_counter(graph: nx.Graph, node: int, algorithm: str) -> dict[int, float]:
    scores: dict[int, float] = Counter()
    for friend in graph[node]:
        weight = 1 if algorithm == "common-friends" else 1 / len(graph[friend])
        for other in graph[friend]:
            scores[other] += weight
    for excluded in (node, *graph[node]):
        scores.pop(excluded, None)
    return scores


def rank_nodes(scores: dict[int, float]) -> list[int]:
    return sorted(scores, key=lambda node: (-round(scores[node], 11), node))


def compute_mean_ranks(
    graph: nx.Graph, edges: list[tuple[int, int]], score_candidates: Scorer
) -> list[float]:
    ranks = {algorithm: [] for algorithm in FRIEND_ALGORITHMS}
    for edge in edges:
        graph.remove_edge(*edge)
        for algorithm in FRIEND_ALGORITHMS:
            for node, friend in (edge, edge[::-1]):
                if friend in (scores := score_candidates(graph, node, algorithm)):
                    ranks[algorithm].append(rank_nodes(scores).index(friend) + 1)
        graph.add_edge(*edge)
    return [np.mean(values) for values in ranks.values()]


def measure_removal_trials(r: Recommendare, path: Path) -> Iterator[Measurement]:
    name, graph = r.load_graph(path).name, nx.read_edgelist(path, nodetype=int)
    seconds, run = time_call(lambda: r.evaluate(FRIEND_ALGORITHMS, "removal", graph=name, trials=TRIAL_COUNT))
    trials = sample_trials(r.friend_graph(name), "removal", TRIAL_COUNT, run.plan.seed)
    edges = [(trials.graph.ids[first], trials.graph.ids[second]) for first, second in trials.pairs.tolist()]
    for peer, scorer in (("networkx's functions", score_with_networkx), ("a Counter", score_with_counter)):
        peer_seconds, ranks = time_call(compute_mean_ranks, graph, edges, scorer)
        if not np.allclose(ranks, [result.metrics["mean_rank"] for result in run.results]):
            sys.exit(f"The mean ranks differ from those computed with {peer}.")
        yield Measurement(f"{TRIAL_COUNT:,} removal trials", seconds, peer, peer_seconds)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", choices=("films", "friends"))
    options = parser.parse_args()
    with use_temporary_home(), Recommendare() as r:
        if options.only != "friends":
            with start_peer_process() as call_peer:
                print_measurements(measure_cross_validation(call_peer, r, options.data / "ml-100k"))
        if options.only != "films":
            print_measurements(measure_removal_trials(r, options.data / "friends/facebook_combined.txt"))


if __name__ == "__main__":
    main()
