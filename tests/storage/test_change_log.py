"""The change log by itself: its lock, its lease and its check of the record that references it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from recommendare.config import load_settings
from recommendare.errors import CorruptionError, RemovedError
from recommendare.storage.backends import open_store
from recommendare.storage.change_log import Change, ChangeLog
from recommendare.storage.ids import generate_id

RECORD_KEY = "library:test"


@pytest.fixture
def store():
    with closing(open_store(load_settings())) as store:
        yield store


def set_value(change_log, value):
    return change_log.commit(lambda: ("Set", [Change("table", "owner", "key", value)]))


def test_catch_up_does_nothing_while_the_calling_thread_holds_the_lock(store):
    writer = ChangeLog(store, generate_id())
    reader = ChangeLog(store, writer.log_id)
    set_value(writer, 1)
    with reader.lock, ThreadPoolExecutor(1) as executor:
        with reader.lock:
            assert not reader.catch_up()
        assert not reader.catch_up()
        assert not executor.submit(reader.lock.is_held_by_current_thread).result()
    assert reader.catch_up()
    assert reader.get_value("table", "owner", "key") == 1


def test_slow_writer_takes_a_lease_after_two_lost_races(store):
    slow_writer = ChangeLog(store, generate_id())
    fast_writer = ChangeLog(store, slow_writer.log_id)
    observed_values = []

    def plan():
        value = slow_writer.get_value("table", "owner", "key") or 0
        observed_values.append(value)
        if len(observed_values) <= 2:
            set_value(fast_writer, value + 1)
        time.sleep(0.06)
        return "Add 100", [Change("table", "owner", "key", value + 100)]

    slow_writer.commit(plan)
    assert observed_values == [0, 1, 2]
    payloads = [json.loads(entry.split(" ", 2)[2]) for entry in store.read_log(slow_writer.log_id, 0)]
    assert ["turn" in payload for payload in payloads] == [False, False, True, False]
    fast_writer.catch_up()
    assert fast_writer.get_value("table", "owner", "key") == 102


def test_write_is_confirmed_only_while_the_record_references_the_log(store):
    change_log = ChangeLog(store, generate_id())
    set_value(change_log, 1)
    change_log.record_key = RECORD_KEY
    store.write_record(RECORD_KEY, json.dumps({"log": change_log.log_id}))
    assert set_value(change_log, 2)
    store.write_record(RECORD_KEY, json.dumps({"log": generate_id(), "info": {"name": change_log.log_id}}))
    with pytest.raises(RemovedError):
        set_value(change_log, 3)
    store.write_record(RECORD_KEY, "{")
    with pytest.raises(CorruptionError, match="record of the library 'test'"):
        set_value(change_log, 4)
