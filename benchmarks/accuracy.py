"""RMSE and interval coverage of predicted ratings through the public API, against Surprise and myFM."""

import math
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import numpy as np

from benchmarks.common import create_argument_parser, print_table, use_temporary_home
from benchmarks.peer_process import PeerCall, start_peer_process
from benchmarks.splits import SPLITTERS, Split
from benchmarks.timing import time_call_with_cpu
from recommendare import Recommendare

ALGORITHMS = ("factors", "item-knn", "content")
MAX_INTERVALS = 4000


def select_peers(dataset: str, selection: str) -> list[str]:
    if selection == "none":
        return []
    peers = ["BaselineOnly", "SVD"]
    if selection == "all" or dataset in ("ml-100k", "filmtrust"):
        peers.append("KNNBaseline")
    if selection == "all" and dataset == "ml-100k":
        peers.append("myFM")
    return peers


def measure_coverage(r: Recommendare, split: Split) -> float:
    """Return the fraction of evenly sampled test ratings inside their 80% interval."""
    is_covered = []
    for user_id, movie_id, rating in sorted(split.test[:: math.ceil(len(split.test) / MAX_INTERVALS)]):
        interval = r.explain(user_id, movie_id, "factors").interval
        is_covered.append(interval is not None and interval[0] <= rating <= interval[1])
    return float(np.mean(is_covered))


def run_myfm(call_peer: PeerCall, r: Recommendare, split: Split) -> tuple[float, float, list[float]]:
    users = {id: r.user(id) for id in {row[0] for row in split.train + split.test}}
    movies = {id: r.movie(id) for id in {row[1] for row in split.train + split.test}}
    user_features = {id: [[(u.age or 0) // 5], [u.gender], [u.occupation]] for id, u in users.items()}
    movie_features = {id: [list(m.genres) or [""], [(m.year or 0) // 5]] for id, m in movies.items()}
    return call_peer("myfm_jobs.predict_ratings", split.train, split.test, user_features, movie_features)


def measure_split(
    call_peer: PeerCall, r: Recommendare, split: Split, peers: list[str]
) -> dict[str, tuple[float, float, float]]:
    """Return each algorithm's RMSE, seconds and CPU seconds."""
    runs = {name: time_call_with_cpu(partial(r.predict_many, split.test_pairs, name)) for name in ALGORITHMS}
    for name in peers:
        if name == "myFM":
            runs[name] = run_myfm(call_peer, r, split)
        else:
            runs[f"Surprise {name}"] = call_peer(
                "surprise_jobs.predict_ratings", name, split.train, split.test
            )
    return {
        name: (split.compute_rmse(predictions), wall, cpu) for name, (wall, cpu, predictions) in runs.items()
    }


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=SPLITTERS, default=SPLITTERS, help="the data sets to run"
    )
    parser.add_argument("--peers", choices=("all", "quick", "none"), default="all", help="the peers to run")
    parser.add_argument("--no-coverage", action="store_true", help="do not measure the intervals")
    parser.add_argument("--validation", action="store_true", help="test on a tenth of the training ratings")
    options = parser.parse_args()
    for dataset in options.only:
        peers, results, coverages = select_peers(dataset, options.peers), defaultdict(list), []
        with start_peer_process() if peers else nullcontext() as call_peer, use_temporary_home() as home:
            for split in SPLITTERS[dataset](options.data, home, options.validation):
                with Recommendare() as r:
                    # The load fits nothing, so that each fit is timed.
                    r.load(split.source, prepare=False)
                    for name, result in measure_split(call_peer, r, split, peers).items():
                        results[name].append(result)
                    if not options.no_coverage:
                        coverages.append(measure_coverage(r, split))
        means = {name: np.mean(folds, axis=0) for name, folds in results.items()}
        rows = [
            (name, f"{rmse:.4f}", f"{wall:.2f} s", f"{cpu:.2f} s")
            for name, (rmse, wall, cpu) in means.items()
        ]
        print_table((dataset, "RMSE", "fit and predict", "CPU time"), rows)
        if coverages:
            print(f"The 80% intervals of factors cover {np.mean(coverages):.1%} of the test ratings.")


if __name__ == "__main__":
    main()
