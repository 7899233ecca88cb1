"""The quality and speed of top tens through the public API, against implicit's ALS."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import cold_start
from benchmarks.common import Measurement, create_argument_parser, print_measurements, use_temporary_home
from benchmarks.peer_process import PeerCall, start_peer_process
from benchmarks.splits import DATASETS, SPLITTERS, Split, compute_list_metrics, group_by_user
from benchmarks.timing import time_call, time_median
from recommendare import Recommendare

PARTS = ("top-ten", "newcomer", "quick-start", "two-tastes", "speed")
RATING_FILES = ("u.data", "ratings.dat", "ratings.csv")
TIMED_USER_COUNT = 300


def measure_top_tens(call_peer: PeerCall, splits: list[Split]) -> Iterator[Measurement]:
    metrics: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for fold, split in enumerate(splits):
        lists = {"ALS": call_peer("implicit_jobs.recommend_for_everyone", split.train)}
        tests = {id: test for id, test in group_by_user(split.test).items() if id in lists["ALS"]}
        with Recommendare() as r:
            scale = r.load(split.source, f"fold {fold}").scale
            lists |= {algorithm: r.recommend_many(tests, 10, algorithm) for algorithm in ("blend", "ease")}
        for algorithm, by_user in lists.items():
            trials = ((movie_ids, tests[str(id)]) for id, movie_ids in by_user.items() if str(id) in tests)
            metrics[algorithm].append(compute_list_metrics(trials, scale))
    peer_ndcg, peer_duds = np.mean(metrics.pop("ALS"), axis=0)
    for algorithm, folds in metrics.items():
        ndcg, duds = np.mean(folds, axis=0)
        yield Measurement(f"nDCG of {algorithm}", ndcg, "ALS", peer_ndcg, "score")
        yield Measurement(f"duds of {algorithm}", duds, "ALS", peer_duds, "score")


def measure_speed(call_peer: PeerCall, r: Recommendare, split: Split) -> Iterator[Measurement]:
    """Consecutive lists are for different users, so that no per-user cache is hit."""
    all_user_ids = sorted({user_id for user_id, _, _ in split.train})
    user_ids = np.random.default_rng(0).choice(all_user_ids, TIMED_USER_COUNT, replace=False).tolist()
    peer = call_peer("implicit_jobs.time_tuned_model", split.train, user_ids)
    fold_in = ("ALS with fold-in", peer["fold_in"])
    yield Measurement("one top ten", time_median(r.recommend, user_ids), *fold_in)
    yield Measurement(
        "the same, no reasons", time_median(partial(r.recommend, reasons=False), user_ids), *fold_in
    )
    # Calls after the first reuse each user's factors, as ALS does its stored ones.
    batch_seconds = [time_call(r.recommend_many)[0] for _ in range(3)]
    yield Measurement("everyone's top ten", min(batch_seconds), "ALS", peer["batch"])
    yield Measurement("the same, first call", batch_seconds[0], "ALS with fold-in", peer["batch_fold_in"])
    # One change makes both of blend's models stale, so that `prepare` fits them.
    r.user_rate_movie(user_ids[0], split.test[0][1], r.info().scale.top)
    yield Measurement("preparing blend", time_call(r.prepare)[0], "ALS, 64 factors", peer["fit_64_factors"])


def measure_dataset(
    call_peer: PeerCall, name: str, data: Path, home: Path, parts: set[str]
) -> Iterator[Measurement]:
    splits = list(SPLITTERS[name](data, home))
    split = splits[0]
    if "top-ten" in parts:
        yield from measure_top_tens(call_peer, splits)
    # Each part has a library of its own. Without refits, no newcomer's ratings reach the fitted parameters.
    with Recommendare(refit=False) as r:
        if "two-tastes" in parts:
            r.load(split.source, "two tastes")
            yield from cold_start.measure_two_tastes(call_peer, r, split)
        if "speed" in parts:
            r.load(split.source, "speed")
            yield from measure_speed(call_peer, r, split)
        ratings_file = next(
            (path for file in RATING_FILES if (path := split.source / file).exists()), split.source
        )
        if name == "ml-100k":
            shutil.copyfile(data / name / "u.data", ratings_file)
        newcomer_split = cold_start.remove_newcomers(ratings_file, has_catalogue=split.source.is_dir())
        if "newcomer" in parts:
            r.load(split.source, "newcomers")
            yield from cold_start.measure_newcomers(
                call_peer, r, newcomer_split, 5 if name == "ml-100k" else 2
            )
        if "quick-start" in parts:
            r.load(split.source, "quick start")
            yield from cold_start.measure_quick_start(r, newcomer_split)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument(
        "--only", choices=SPLITTERS, action="append", help="a data set to run; may be repeated"
    )
    parser.add_argument("--part", choices=PARTS, action="append", help="a part to run; may be repeated")
    options = parser.parse_args()
    for name in options.only or DATASETS:
        with start_peer_process() as call_peer, use_temporary_home() as home:
            print_measurements(
                measure_dataset(call_peer, name, options.data, home, set(options.part or PARTS)), name
            )


if __name__ == "__main__":
    main()
