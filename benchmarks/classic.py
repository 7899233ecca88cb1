"""Slope One's speed through the public API, against Surprise's SlopeOne."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

from benchmarks.common import Measurement, create_argument_parser, print_measurements, use_temporary_home
from benchmarks.peer_process import PeerCall, start_peer_process
from benchmarks.splits import DATASETS, Split
from benchmarks.timing import time_call, time_median
from recommendare import Recommendare

DATASET_NAMES = ("ml-100k", "ml-1m")
SAMPLE_SIZE = 40


def open_and_predict(split: Split) -> list[float]:
    with Recommendare() as r:
        return r.predict_many(split.test_pairs, "slope-one")


def time_first_list(user_id: str) -> float:
    with Recommendare() as r:
        r.ratings(user_id)
        return time_call(partial(r.recommend, user_id, algorithm="slope-one"))[0]


def measure_slope_one(call_peer: PeerCall, split: Split) -> Iterator[Measurement]:
    """Consecutive lists are for different users, so that no per-user cache is hit."""
    all_user_ids = list(dict.fromkeys(user_id for user_id, _, _ in split.train))
    user_ids = np.random.default_rng(0).choice(all_user_ids, SAMPLE_SIZE, replace=False).tolist()
    movie_ids = list(dict.fromkeys(movie_id for _, movie_id, _ in split.train))[:SAMPLE_SIZE]
    with Recommendare() as r:
        r.load(split.source, prepare=False)
    runs = [time_call(open_and_predict, split) for _ in range(3)]
    peer = call_peer("surprise_jobs.time_slope_one", split.train, split.test, user_ids)
    our_rmse, peer_rmse = split.compute_rmse(runs[0][1]), split.compute_rmse(peer["predictions"])
    yield Measurement("RMSE", our_rmse, "Surprise", peer_rmse, "score")
    yield Measurement("fit and test", median(run[0] for run in runs), "Surprise", peer["fit"] + peer["test"])
    refit_seconds = peer["fit"] + peer["top_ten"]
    with Recommendare() as r:
        recommend = partial(r.recommend, algorithm="slope-one")

        def rate_and_recommend(movie_id: str) -> None:
            r.user_rate_movie(user_ids[0], movie_id, 3.5)
            recommend(user_ids[0])

        r.prepare("slope-one")
        for task, function, inputs, peer_seconds in (
            ("top ten", recommend, user_ids * 3, peer["top_ten"]),
            ("rate, then top ten", rate_and_recommend, movie_ids, refit_seconds),
            ("top ten, with ratings entered", recommend, user_ids * 3, peer["top_ten"]),
        ):
            yield Measurement(task, time_median(function, inputs), "Surprise", peer_seconds)
    yield Measurement("first top ten", median(map(time_first_list, user_ids)), "Surprise", refit_seconds)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=DATASET_NAMES, default=DATASET_NAMES, help="the data sets"
    )
    options = parser.parse_args()
    for dataset in options.only:
        with start_peer_process() as call_peer, use_temporary_home() as home:
            print_measurements(
                measure_slope_one(call_peer, next(DATASETS[dataset](options.data, home))), dataset
            )


if __name__ == "__main__":
    main()
