"""Measurements of loading, training, the command line and the API."""

import random
import sys
from collections.abc import Iterator
from contextlib import chdir
from statistics import median

from benchmarks.common import Measurement
from benchmarks.peer_process import start_peer_process
from benchmarks.speed.deployment import BIN_DIRECTORY, Deployment
from benchmarks.timing import time_call, time_median
from recommendare import Recommendare

_PROGRAM = BIN_DIRECTORY / "recommendare"
_ROUND_COUNT = 7
# The batch has as many users as give this many scores, which on ml-1m is all of them.
_MAX_BATCH_SCORES = 50_000_000
_COMMANDS = (
    ("search", "star wars"),
    ("people", "12"),
    ("predict", "1", "id:1"),
    ("explain", "1", "id:1"),
    ("similar", "id:1"),
    ("movie-night", "1", "2", "3"),
    ("taste", "1"),
    ("neighbours", "1"),
    ("compare", "1"),
    ("rate", "2", "id:1", "3.3"),
    ("undo",),
    ("friends", "suggest", "Mercutio"),
)


def _measure_job(
    task: str,
    deployment: Deployment,
    *job: object,
    reference: str = "",
    reference_seconds: float | None = None,
) -> Iterator[Measurement]:
    seconds, peak_bytes = deployment.run_job(*job)
    yield Measurement(task, seconds, reference, reference_seconds)
    yield Measurement(f"peak memory, {task}", peak_bytes, unit="bytes")


def measure_load(deployment: Deployment) -> Iterator[Measurement]:
    with start_peer_process() as call_peer:
        seconds = call_peer("implicit_jobs.time_pandas_read", deployment.source)
    job = ("time_load", deployment.source)
    yield from _measure_job(
        "reading into the store", deployment, *job, reference="pandas", reference_seconds=seconds
    )


def measure_training(deployment: Deployment) -> Iterator[Measurement]:
    """The peer has no store, so it runs only beside SQLite."""
    seconds = None
    if not deployment.mongodb_uri:
        with start_peer_process() as call_peer:
            seconds = call_peer("implicit_jobs.time_fit", deployment.source)
    job = ("time_prepare", "blend")
    yield from _measure_job("preparing blend", deployment, *job, reference="ALS", reference_seconds=seconds)
    for name in ("ease", "item-knn"):
        yield from _measure_job(f"preparing {name}", deployment, "time_prepare", name)


def measure_algorithms(deployment: Deployment) -> Iterator[Measurement]:
    for name in deployment.run_job("list_algorithms")[0]:
        yield from _measure_job(f"API: top ten, {name}", deployment, "time_top_ten", name)


def measure_commands(deployment: Deployment) -> Iterator[Measurement]:
    commands = ((sys.executable, "-c", "import numpy, scipy.sparse"), (_PROGRAM, "recommend", "1"))
    # The first round compiles the bytecode.
    rounds = [
        [deployment.run_process(*command).seconds for command in commands] for _ in range(1 + _ROUND_COUNT)
    ]
    import_seconds, seconds = map(median, zip(*rounds[1:], strict=True))
    reference = ("importing NumPy and SciPy", import_seconds)
    yield Measurement("command: recommend 1", seconds, *reference)
    rounds = [
        [deployment.run_process(_PROGRAM, *arguments).seconds for arguments in _COMMANDS] for _ in range(2)
    ]
    for arguments, seconds in zip(_COMMANDS, rounds[-1], strict=True):
        yield Measurement(f"command: {arguments[0]}", seconds, *reference)


def measure_lists(deployment: Deployment) -> Iterator[Measurement]:
    """The two sides alternate, so that a noisy machine slows both alike. MovieLens numbers users from 1."""
    with (
        # The working directory may have a `.config` that names the user's own server.
        chdir(deployment.home),
        Recommendare(home=deployment.home, mongodb=deployment.mongodb_uri, refit=False) as r,
        start_peer_process() as call_peer,
    ):
        movie_count = r.info().films
        model = (deployment.source, movie_count, _MAX_BATCH_SCORES // movie_count)
        user_count = call_peer("implicit_jobs.count_batch_users", *model)
        indices = random.Random(0).sample(range(user_count), 60)
        rounds = [
            (
                time_median(lambda index: r.recommend(index + 1), indices),
                time_median(lambda index: r.recommend(index + 1, reasons=False), indices),
                time_call(r.recommend_many, range(1, user_count + 1))[0],
                *call_peer("implicit_jobs.time_lists", *model, indices),
            )
            for _ in range(3)
        ]
    single, no_reasons, batch, peer_single, peer_batch = map(median, zip(*rounds, strict=True))
    yield Measurement("API: one top ten", single, "ALS with fold-in", peer_single)
    yield Measurement("API: the same, no reasons", no_reasons, "ALS with fold-in", peer_single)
    yield Measurement(f"API: {user_count:,} top tens", batch, "ALS's batch", peer_batch)


def measure_api(deployment: Deployment) -> Iterator[Measurement]:
    times, peak_bytes = deployment.run_job(
        "time_api_calls", deployment.data_directory / "histories/letterboxd.zip"
    )
    yield from (Measurement(f"API: {task}", seconds) for task, seconds in times.items())
    yield Measurement("peak memory, the API in use", peak_bytes, unit="bytes")


def measure_experiments(deployment: Deployment) -> Iterator[Measurement]:
    times, peak_bytes = deployment.run_job("time_experiments")
    yield from (Measurement(f"API: {task}", seconds) for task, seconds in times.items())
    yield Measurement("peak memory, experiments", peak_bytes, unit="bytes")
