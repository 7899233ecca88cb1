"""The operations of a process that will be killed, and a model of what each must leave in the store.

An operation is a tuple of a name and arguments. A state maps each library's name to its `LibraryState`.
"""

import csv
import os
import signal
from pathlib import Path
from typing import NamedTuple

from recommendare import Recommendare
from recommendare.config import load_settings
from recommendare.errors import StoreUnavailableError
from recommendare.storage.backends import open_store

WORKLOADS = ("rate", "import", "load", "prepare", "restore")
MOVIE_IDS = range(1, 451)


class LibraryState(NamedTuple):
    version: float
    """Identifies the data set: the value of all its ratings."""
    entered_ratings: dict
    """Each registered user's ratings, by user name."""


class CrashingStore:
    """A store proxy that kills its process just after the write numbered `write_count`."""

    WRITE_METHODS = frozenset(
        {"write_record", "claim_record", "swap_record", "delete_record"}
        | {"write_blob", "delete_blob", "append", "delete_log"}
    )

    def __init__(self, store, write_count):
        self._store, self._remaining_count = store, write_count

    def __getattr__(self, name):
        attribute = getattr(self._store, name)

        def write(*arguments):
            result = attribute(*arguments)
            self._remaining_count -= 1
            if self._remaining_count == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return write if name in self.WRITE_METHODS else attribute


def read_state(r):
    state = {}
    for info in r.libraries():
        assert r.use(info.name).films == len(MOVIE_IDS)
        [version] = set(r.ratings(1).values())
        users = (row.person for row in r.search_users("", 10**6))
        state[info.name] = LibraryState(
            version, {user.name: r.ratings(user.id) for user in users if user.added}
        )
    r.use("main")
    return state


def generate_history(size):
    return {movie_id: (movie_id + size) % 5 + 1 for movie_id in MOVIE_IDS[:size]}


def set_up_workload(r):
    """Write the files that operations use. Returns each backup's state; the last is also the store's."""
    _write_csv("movies.csv", ("movieId", "title"), ((id, f"Film {id} (1990)") for id in MOVIE_IDS))
    for size in (3, len(MOVIE_IDS)):
        rows = ((f"Film {id}", 1990, rating) for id, rating in generate_history(size).items())
        _write_csv(f"history-{size}.csv", ("Title", "Year", "Rating"), rows)
    backup_states = {}
    for version in (4, 5):
        rows = ((user_id, movie_id, version) for user_id in range(1, 9) for movie_id in MOVIE_IDS[user_id::5])
        _write_csv(f"version-{version}.csv", ("userId", "movieId", "rating"), rows)
        for name in ("spare", "main"):
            _load_version(r, name, version)
            r.prepare("item-knn")
            r.user_rate_movie(r.register_user({"name": f"Rater {version}"}), 1, 1)
        r.backup(f"backup-{version}.zip")
        backup_states[version] = read_state(r)
    return backup_states


def generate_operations(workload, rng):
    """Yield more operations than can run before the kill. Each differs from the one before."""
    for index in range(400):
        version, rate = 4 + index % 2, ("rate", rng.choice(MOVIE_IDS), rng.randint(1, 10) / 2)
        yield {
            "rate": rate,
            "import": ("import", f"Importer {rng.random()}", rng.choice((3, len(MOVIE_IDS)))),
            "load": (("load", "main", version), ("delete",), ("load", "spare", version))[index % 3],
            "prepare": (rate, ("prepare", rng.choice(("item-knn", "ease"))))[index % 2],
            "restore": ("restore", version),
        }[workload]


def compute_next_state(state, operation, backup_states):
    main = state["main"]
    match operation:
        case "rate", movie_id, rating:
            new_ratings = {"Rater 4": main.entered_ratings["Rater 4"] | {movie_id: rating}}
        case "import", name, size:
            new_ratings = {name: generate_history(size)}
        case "load", name, version:
            return state | {name: LibraryState(version, state[name].entered_ratings if name in state else {})}
        case ("delete",):
            return {"main": main}
        case "restore", version:
            return backup_states[version]
        case _:
            return state
    return state | {"main": main._replace(entered_ratings=main.entered_ratings | new_ratings)}


def run_operation(r, operation):
    if operation[0] != "load" and r.info().name != "main":
        r.use("main")
    match operation:
        case "rate", movie_id, rating:
            r.user_rate_movie(r.find_user("Rater 4").id, movie_id, rating)
        case "import", name, size:
            r.import_history({"name": name}, f"history-{size}.csv")
        case "load", name, version:
            _load_version(r, name, version)
        case ("delete",) if len(r.libraries()) > 1:
            r.delete_library("spare")
        case "prepare", algorithm:
            r.prepare(algorithm)
        case "restore", version:
            r.restore(f"backup-{version}.zip", replace=True)


def run_worker(pipe, operations, max_write_count=None):
    """Send "started", and then "confirmed" after each operation. Stop on any message, or in an outage."""
    store = None if max_write_count is None else CrashingStore(open_store(load_settings()), max_write_count)
    with Recommendare("main", refit=False, store=store) as r:
        pipe.send("started")
        for operation in operations:
            try:
                run_operation(r, operation)
            except StoreUnavailableError:
                return
            pipe.send("confirmed")
            if pipe.poll():
                return


def _load_version(r, name, version):
    r.load(f"version-{version}.csv", name, items="movies.csv", top=5, prepare=False)


def _write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
