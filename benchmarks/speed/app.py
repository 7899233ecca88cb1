"""Measurements of the app, as a process on a terminal."""

import json
import sys
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.common import Measurement
from benchmarks.speed.deployment import BIN_DIRECTORY, LARGE, Deployment
from benchmarks.speed.terminal import Terminal, launch_in_terminal

_COMMAND = (BIN_DIRECTORY / "recommendare-tui", "--user", "1")
_LAUNCH_COUNT, _RATING_COUNT = 7, 30
_SEARCH_QUERIES = ("star wars", "godfather", "the silense of")
_CLASSIC_ALGORITHMS = ("best", "slope-one", "hybrid")
_FIRST_ROW = "▸ 1 "
_CTRL_U = "\x15"
# Each screen, the key that opens it, and text that it draws.
_SCREENS = (
    ("more like this", "m", _FIRST_ROW),
    ("movie night", "g", "▸"),
    ("taste", "T", "Drama"),
    ("quick start", "Q", _FIRST_ROW),
    ("People", "O", "▸"),
    ("Friends", "F", "▸"),
    ("Compare", "C", "▸"),
    ("Data", "D", "▸"),
    ("Rate", "R", " 1 "),
)


def measure_launch(deployment: Deployment) -> Iterator[Measurement]:
    _write_preferences(deployment)
    rounds = []
    for _ in range(1 + _LAUNCH_COUNT):
        with launch_in_terminal(deployment, sys.executable, "-m", "benchmarks.speed.empty_app") as terminal:
            empty = terminal.wait_for_text("Nothing here")
        with launch_in_terminal(deployment, *_COMMAND) as terminal:
            rounds.append((empty, terminal.wait_for_text("Opening"), terminal.wait_for_text(_FIRST_ROW)))
    # The first round compiles the bytecode.
    empty, first_frame, picks = map(median, zip(*rounds[1:], strict=True))
    yield Measurement("app: launch to first frame", first_frame, "empty app", empty)
    yield Measurement("app: launch to picks", picks, "empty app", empty)


def measure_keys(deployment: Deployment) -> Iterator[Measurement]:
    expected, _ = deployment.run_job("list_expected_output", *_SEARCH_QUERIES)
    rating_count, _ = deployment.run_job("count_ratings")
    refill_seconds, _ = deployment.run_job("time_table_refill")

    def summarize(task: str, latencies: list[float]) -> Measurement:
        return Measurement(f"app: {task}, p95", _compute_p95(latencies), "table refill", refill_seconds)

    _write_preferences(deployment)
    with launch_in_terminal(deployment, *_COMMAND) as terminal:
        rating, undo = _time_ratings(terminal, rating_count, _RATING_COUNT)
        yield summarize("rating key, blend", rating)
        yield summarize("undo key, blend", undo)
        opening, typing, choosing = _time_user_changes(terminal, expected["users"])
        yield summarize("opening the user picker", opening)
        yield summarize("key in a user search", typing)
        yield summarize("change of user", choosing)
        # Each is opened for the first time, so the time includes importing its code.
        for name, key, text in _SCREENS:
            yield Measurement(f"app: opening {name}", terminal.time_keys(key, text, last=True))
        yield summarize("key in a title search", _time_searches(terminal, expected["searches"]))
    peak_bytes = terminal.peak_bytes
    for algorithm in _CLASSIC_ALGORITHMS:
        _write_preferences(deployment, algorithm=algorithm)
        with launch_in_terminal(deployment, *_COMMAND) as terminal:
            rating, _ = _time_ratings(terminal, rating_count, _RATING_COUNT // 2)
        yield summarize(f"rating key, {algorithm}", rating)
        peak_bytes = max(peak_bytes, terminal.peak_bytes)
    yield Measurement("peak memory, the app in use", peak_bytes, unit="bytes")


def measure_while_training(deployment: Deployment) -> Iterator[Measurement]:
    """Runs on a library that was just loaded. Only the largest takes long enough to train."""
    if deployment.dataset != LARGE:
        return
    rating_count, _ = deployment.run_job("count_ratings")
    _write_preferences(deployment)
    with launch_in_terminal(deployment, *_COMMAND) as terminal:
        yield Measurement(
            "app, while training: launch to picks", terminal.wait_for_text("until blend is ready")
        )
        rating, _ = _time_ratings(terminal, rating_count, _RATING_COUNT)
        yield Measurement("app, while training: rating key, p95", _compute_p95(rating))


def _compute_p95(latencies: list[float]) -> float:
    return float(np.percentile(latencies, 95, method="nearest"))


def _write_preferences(deployment: Deployment, **preferences: str) -> None:
    (deployment.home / "app.json").write_text(json.dumps(preferences))


def _time_ratings(terminal: Terminal, initial_count: int, count: int) -> tuple[list[float], list[float]]:
    """Rate, then undo. The list's title has the number of ratings, and is redrawn after the write."""
    terminal.wait_for_text(" predicted")
    terminal.wait_until_idle()
    titles = [f"· {initial_count + added:,} ratings" for added in range(count + 1)]
    rating = [terminal.time_keys("54253"[index % 5], title) for index, title in enumerate(titles[1:])]
    return rating, [terminal.time_keys("z", title) for title in reversed(titles[:-1])]


def _time_user_changes(terminal: Terminal, users: list[tuple[str, str]]) -> tuple[list[float], ...]:
    opening, typing, choosing = [], [], []
    for user_id, label in users:
        opening.append(terminal.time_keys("u", "Enter chooses"))
        typing += [terminal.time_keys(digit, "▸", last=True) for digit in user_id]
        choosing.append(terminal.time_keys("\r", f"For {label} ·"))
    return opening, typing, choosing


def _time_searches(terminal: Terminal, searches: list[list[tuple[str, str]]]) -> list[float]:
    latencies = []
    terminal.time_keys("/", "to the list")
    for search in searches:
        latencies += [terminal.time_keys(key, f"▸{title[:8]}", last=True) for key, title in search]
        terminal.time_keys(_CTRL_U, "▸")
    return latencies
