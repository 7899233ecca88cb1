"""After `kill -9`, the store must hold every confirmed operation, and all or none of the next one."""

import random
import signal
import time
from collections import Counter
from itertools import count, cycle, islice

import pytest

from recommendare import Recommendare
from recommendare.storage.stored_objects import collect_garbage
from tests.durability.processes import iter_messages, run_process
from tests.durability.settings import LONG, SEED
from tests.durability.workload import (
    WORKLOADS,
    compute_next_state,
    generate_operations,
    read_state,
    run_operation,
    run_worker,
    set_up_workload,
)
from tests.support.servers import MongoServer


class CrashChecker:
    """Tracks the expected state of the store across kills."""

    def __init__(self):
        with Recommendare() as r:
            self.backup_states = set_up_workload(r)
        self.expected_state, self.rng, self.counts = self.backup_states[5], random.Random(SEED), Counter()

    def check_recovery(self, operations, confirmed_count):
        for operation in operations[:confirmed_count]:
            self.expected_state = compute_next_state(self.expected_state, operation, self.backup_states)
        allowed_states = [self.expected_state]
        if confirmed_count < len(operations):
            in_flight = operations[confirmed_count]
            allowed_states.append(compute_next_state(self.expected_state, in_flight, self.backup_states))
        with Recommendare() as r:
            state = read_state(r)
            assert r.recommend(1, 1, "item-knn")
        assert state in allowed_states
        subjects = ("Store", "Lib", "Model")
        assert {item.status for item in Recommendare.doctor() if item.subject.startswith(subjects)} == {"ok"}
        self.counts.update(kills=1, confirmed=confirmed_count, unconfirmed=state != self.expected_state)
        self.expected_state = state

    def kill_during(self, workload, kill):
        operations = list(generate_operations(workload, self.rng))
        with run_process(run_worker, operations) as (child, pipe):
            messages = iter_messages(pipe)
            assert next(messages) == "started"
            # The duration of the first operations sets the range of the random delay.
            start_time, confirmations = time.monotonic(), list(islice(messages, 2))
            time.sleep(self.rng.uniform(0, time.monotonic() - start_time))
            kill(child, pipe)
            confirmations += messages
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL) and len(confirmations) < len(operations)
        self.check_recovery(operations, len(confirmations))


def test_store_is_consistent_after_client_is_killed_at_random_times(backend):
    checker = CrashChecker()
    for workload in islice(cycle(WORKLOADS), 250 if LONG else 5):
        checker.kill_during(workload, lambda child, _: child.kill())
    print(f"\n{backend}: {dict(checker.counts)}")


def test_store_is_consistent_after_mongod_is_killed_at_random_times(mongod_program, tmp_path, monkeypatch):
    def kill(child, pipe):
        server.kill()
        # Alternately the client dies too, as in a power failure, or survives to retry.
        if checker.counts["kills"] % 2:
            child.kill()
        else:
            pipe.send("stop")
        server.start()

    with MongoServer(mongod_program, tmp_path / "server") as server:
        monkeypatch.setenv("RECOMMENDARE_MONGODB_URI", server.uri)
        checker = CrashChecker()
        for workload in islice(cycle(WORKLOADS), 50 if LONG else 2):
            checker.kill_during(workload, kill)
    print(f"\nmongod: {dict(checker.counts)}")


@pytest.mark.parametrize("backend", ["sqlite", "mongodb"] if LONG else ["sqlite"], indirect=True)
def test_store_is_consistent_after_client_is_killed_after_each_write(backend):
    """A random time seldom falls between two writes that follow each other closely."""
    checker = CrashChecker()
    initial_state = checker.expected_state
    operations = [("restore", 4), ("import", "Kim", 450)]
    if LONG:
        operations += [("load", "main", 4), ("load", "new", 4), ("delete",)]
    for operation in operations:
        for write_count in count(1):
            with run_process(run_worker, [operation], write_count) as (_, pipe):
                confirmed_count = list(iter_messages(pipe)).count("confirmed")
            checker.check_recovery([operation], confirmed_count)
            if checker.expected_state != initial_state:
                with Recommendare("main") as r:
                    run_operation(r, ("restore", 5))
                    if "new" in checker.expected_state:
                        r.delete_library("new")
                checker.expected_state = initial_state
            if confirmed_count:
                break
        assert write_count > 2
    checker.counts["kills"] -= len(operations)
    print(f"\n{backend}, after each write: {dict(checker.counts)}")

    # What the killed processes left is collected once it is old, and nothing else is.
    with Recommendare() as r:
        store, array_store = r.session.store, r.session.repository.array_store
        blob_ids = store.list_blobs()
        assert len(blob_ids) > 4
        collect_garbage(store, array_store)
        assert store.list_blobs() == blob_ids
        collect_garbage(store, array_store, min_age_seconds=-1)
        assert len(store.list_logs()) == 2
        assert len(store.list_blobs()) == len(array_store.get_cache_directories()) == 4
    checker.check_recovery([], 0)
