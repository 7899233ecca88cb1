"""Fuzzes the app with random keys, pastes, clicks and resizes, and fails if the app does.

    python -m tests.safety.random_keys --seeds 100 --steps 400

A seed fixes the input but not the timing of background work, so a failure also prints its last steps.
"""

import argparse
import asyncio
import os
import random
import shutil
import sys
import tempfile
import threading
import traceback
from collections import Counter
from contextlib import chdir, suppress
from itertools import product
from pathlib import Path

import pytest
from textual import events
from textual.keys import key_to_character
from textual.pilot import OutOfBounds
from textual.widgets import Input

from recommendare import Recommendare
from recommendare_tui.app import RecommendareApp
from recommendare_tui.screens.pages import PAGES
from tests.safety.sandbox import install_sandbox
from tests.support import special_text, tmdb

INITIAL_LIBRARIES = ("special-text", "classroom", "none")
_NAVIGATION_KEYS = [
    "up",
    "down",
    "down",
    "left",
    "right",
    "tab",
    "shift+tab",
    "enter",
    "enter",
    "space",
    "escape",
]
_OTHER_KEYS = [*"0123456789yn.,-", "home", "end", "pageup", "pagedown", "delete", "backspace", "ctrl+p"]
_NORMAL_SIZES = [(80, 24), (80, 24), (200, 60), (120, 30)]
_SMALL_SIZES = [(60, 15), (40, 10), (20, 5), (8, 3), (1, 1), (200, 2)]
_NUMBERS = ["0", "1", "2", "3", "4,5", "-1", "1999", "1990-2005", "1e999", "nan", "9" * 30, "²", "1,3", ""]
_FILE_NAMES = [
    "ratings.csv",
    "history.csv",
    "friends.csv",
    "items.csv",
    "ambiguous.csv",
    "plays.csv",
    "out.csv",
]
_TEXTS = [*special_text.LABELS, *special_text.UNENCODABLE_TEXTS, "~nobody-here/x", "toy", "x" * 5000, "."]
_IDLE_TIMEOUT_SECONDS = 120


def _has_exited(app):
    return app._exit or app._exception


def _get_view_name(app):
    """Return the class name of the open dialog or, if there is none, of the page."""
    return type(getattr(app.screen, "page", None) or app.screen).__name__


class AppFuzzer:
    """Sends random input. `view_counts` and `key_counts` are shared between seeds, to spread the coverage."""

    def __init__(self, seed, view_counts, key_counts):
        self._rng = random.Random(seed)
        self._view_counts, self._key_counts = view_counts, key_counts
        self.steps = []

    async def run(self, step_count):
        """Send `step_count` inputs, and restart the app whenever one of them quits it."""
        while len(self.steps) < step_count:
            app = RecommendareApp()
            app.workspace.idle_timer.idle_seconds = 0.02
            async with app.run_test(size=self._rng.choice(_NORMAL_SIZES), notifications=True) as pilot:
                await self._wait_until_idle(app)
                if not self.steps:
                    await self._visit_all_pages(app)
                while len(self.steps) < step_count and not _has_exited(app):
                    await self._send_input(app, pilot)
                    # The remaining inputs arrive while background work is unfinished.
                    if self._rng.random() < 0.8:
                        await self._wait_until_idle(app)
                        self._check_screen(app)
                await self._wait_until_idle(app)
            assert not app.return_code, app.return_value

    async def _visit_all_pages(self, app):
        """Random keys alone may miss a page in a short run."""
        for page in self._rng.sample(PAGES, len(PAGES)):
            self.steps.append(key := app.workspace.keymap[page.name])
            app.simulate_key(key)
            await self._wait_until_idle(app)
            self._check_screen(app)

    async def _send_input(self, app, pilot):
        rng = self._rng
        sample = rng.random()
        if sample < 0.04:
            size = rng.choice(_NORMAL_SIZES + _SMALL_SIZES)
            self.steps.append(f"resize {size}")
            await pilot.resize_terminal(*size)
        elif sample < 0.10:
            offset = tuple(map(rng.randrange, app.size))
            self.steps.append(f"click {offset}")
            with suppress(OutOfBounds):
                await pilot.click(offset=offset, times=rng.choice((1, 1, 2)))
        elif sample < 0.5 and isinstance(app.focused, Input):
            file_weight = 7 if "path" in app.focused.placeholder else 1
            (texts,) = rng.choices([_FILE_NAMES, _NUMBERS, _TEXTS], [file_weight, 2, 1])
            text = rng.choice(texts)
            self.steps.append(f"paste {text[:40]!a}")
            if rng.random() < 0.8:
                app.focused.clear()
            app.post_message(events.Paste(text))
        else:
            self.steps.append(key := self._choose_key(app))
            app.post_message(events.Key(key, key_to_character(key)))
        await asyncio.sleep(0)

    def _choose_key(self, app):
        """Among bound keys, prefer those of the current page and those pressed least often."""
        rng, is_in_dialog = self._rng, len(app.screen_stack) > 1
        bindings = {key: active for key, active in sorted(app.active_bindings.items()) if active.binding.id}
        if not bindings or rng.random() < (0.75 if is_in_dialog else 0.3):
            navigation_keys = _NAVIGATION_KEYS + ["enter"] * (4 if is_in_dialog else 0)
            return rng.choice(navigation_keys if rng.random() < 0.85 else _OTHER_KEYS)
        weights = {}
        for key, active in bindings.items():
            is_local = is_in_dialog or active.node is not app.screen
            scoped_key = (_get_view_name(app) if is_local else None, key)
            weights[scoped_key] = (4 if is_local else 1) / (5 + self._key_counts[scoped_key])
        (scoped_key,) = rng.choices(list(weights), list(weights.values()))
        self._key_counts[scoped_key] += 1
        return scoped_key[1]

    async def _wait_until_idle(self, app):
        idle_count = 0
        async with asyncio.timeout(_IDLE_TIMEOUT_SECONDS):
            while idle_count < 3 and not _has_exited(app):
                await asyncio.sleep(0.002)
                has_messages = app.message_queue_size or app.screen_stack[-1].message_queue_size
                idle_count = 0 if app.is_busy or has_messages else idle_count + 1

    def _check_screen(self, app):
        if _has_exited(app):
            return
        self._view_counts[_get_view_name(app)] += 1
        lines = [strip.text for strip in app.screen._compositor.render_strips()]
        lines += [f"{notification.title}: {notification.message}" for notification in app._notifications]
        for line in lines:
            assert not special_text.CONTROL_CHARACTER.search(line), f"control character in {line[:200]!a}"
            assert tmdb.API_KEY not in line and "A fault in" not in line, line


def _create_template(directory, library):
    """Create a home directory and a working directory, which each seed copies."""
    special_text.write_tables(directory / "work")
    (directory / "work/ambiguous.csv").write_text(
        "Title,Rating,Date\nHeat,17,01/02/2024\nAlien,3,02/03/2024\n"
    )
    (directory / "work/plays.csv").write_text("user,item,plays\n1,1,4\n1,2,2\n2,1,5\n")
    with Recommendare(home=directory / "home") as core:
        if library == "special-text":
            special_text.load_special_text_library(core, directory / "work")
        elif library == "classroom":
            core.load("classroom")


def _run_seeds(root, options):
    """Return the number of runs that failed."""
    view_counts, key_counts, thread_errors, failure_count = Counter(), Counter(), [], 0
    threading.excepthook = lambda arguments: thread_errors.append(arguments.exc_value)
    libraries = options.library or INITIAL_LIBRARIES
    for library in libraries:
        _create_template(root / library, library)
    for seed, library in product(range(options.first, options.first + options.seeds), libraries):
        directory = shutil.copytree(root / library, root / f"{library}-{seed}")
        os.environ["RECOMMENDARE_HOME"] = str(directory / "home")
        fuzzer = AppFuzzer(f"{library} {seed}", view_counts, key_counts)
        try:
            with chdir(directory / "work"):
                asyncio.run(fuzzer.run(options.steps))
            if thread_errors:
                raise thread_errors.pop()
        except Exception:
            failure_count += 1
            print(f"FAILED: --library {library} --first {seed}, after: {' | '.join(fuzzer.steps[-25:])}")
            print(traceback.format_exc(limit=-6), flush=True)
    print("Visited:", ", ".join(f"{name} {count}" for name, count in sorted(view_counts.items())))
    return failure_count


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds for each initial library")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--steps", type=int, default=400, help="the number of inputs in each run")
    parser.add_argument("--library", action="append", choices=INITIAL_LIBRARIES, help="the initial library")
    options = parser.parse_args()
    movies = [
        tmdb.make_tmdb_movie(1, special_text.LABELS[2], 2001),
        tmdb.make_tmdb_movie(862, "Toy Story", 1995, overview=special_text.LABELS[2]),
    ]
    with (
        tempfile.TemporaryDirectory() as root,
        pytest.MonkeyPatch.context() as monkeypatch,
        tmdb.run_tmdb_server(monkeypatch, movies) as server,
    ):
        os.environ.pop("RECOMMENDARE_MONGODB_URI", None)
        # The fake TMDB server has no data sets, so every download fails.
        os.environ.update(RECOMMENDARE_DOWNLOAD_MIRROR=server.url, HOME=root, TMPDIR=root, no_proxy="*")
        tempfile.tempdir = root
        os.chdir(root)
        install_sandbox(root, server.server_address)
        failure_count = _run_seeds(Path(root), options)
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    main()
