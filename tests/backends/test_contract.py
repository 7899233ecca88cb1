"""The `Store` protocol, on both implementations."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from recommendare.config import load_settings
from recommendare.errors import CancelledError, StoreError
from recommendare.storage.backends import MAX_BLOCK_BYTES, open_store

MAX_CHARACTER = chr(sys.maxunicode)
SPECIAL_KEYS = [
    "",
    "0",
    "$gt",
    "a",
    "A",
    "a.b",
    "a%",
    "a_",
    "a\0b",
    "a'\"",
    "a/b",
    "é",
    "\ud7ff",
    "\uffff",
    "映画",
    "🎬",
    f"a{MAX_CHARACTER}",
    f"a{MAX_CHARACTER}z",
    MAX_CHARACTER,
]


def open_configured_store():
    return closing(open_store(load_settings()))


@pytest.fixture
def store(backend):
    with open_configured_store() as store:
        yield store


def test_new_store_is_empty_and_of_the_configured_kind(store, backend):
    assert store.kind.lower() == backend
    assert (store.read_record("a"), store.read_records(""), store.list_blobs()) == (None, {}, [])
    assert (store.read_log("a", 0), list(store.read_blob("a"))) == ([], [])
    for delete in (store.delete_record, store.delete_blob, store.delete_log):
        delete("a")


def test_records_are_replaced_claimed_and_deleted(store):
    store.write_record("a", "1")
    store.write_record("a", "")
    assert (store.claim_record("a", "2"), store.claim_record("b", "3")) == ("", "3")
    store.delete_record("a")
    assert store.read_records("") == {"b": "3"}


def test_any_string_is_a_valid_key_or_prefix(store):
    for key in SPECIAL_KEYS:
        store.write_record(key, f"${key}")
    for prefix in SPECIAL_KEYS:
        assert store.read_record(prefix) == f"${prefix}"
        expected = [(key, f"${key}") for key in sorted(SPECIAL_KEYS) if key.startswith(prefix)]
        assert list(store.read_records(prefix).items()) == expected


def test_blobs_and_logs_with_similar_ids_do_not_collide(store):
    for name in SPECIAL_KEYS:
        store.write_blob(name, [name.encode()])
        assert store.append(name, 0, name)
    store.delete_blob("a")
    store.delete_log("a")
    assert store.list_blobs() == sorted(set(SPECIAL_KEYS) - {"a"})
    for name in SPECIAL_KEYS:
        assert store.read_log(name, 0) == ([] if name == "a" else [name])
        assert list(store.read_blob(name)) == ([] if name == "a" else [name.encode()])


def test_write_blob_is_idempotent_and_preserves_block_order(store):
    blocks = [random.Random(0).randbytes(MAX_BLOCK_BYTES), b"", *(bytes([n]) for n in range(10))]
    store.write_blob("a", iter(blocks))
    store.write_blob("a", iter(blocks))
    assert list(store.read_blob("a")) == blocks


def test_cancelled_blob_holds_no_lock_and_can_be_deleted(store):
    def generate_blocks():
        yield b"1"
        with open_configured_store() as other:
            assert other.append("log", 0, "meanwhile")
        raise CancelledError

    with pytest.raises(CancelledError):
        store.write_blob("a", generate_blocks())
    assert store.list_blobs() == ["a"]
    store.delete_blob("a")
    assert store.list_blobs() == []


def test_append_rejects_a_taken_position_and_read_log_marks_gaps(store):
    assert all(store.append("log", position, str(position)) for position in [*range(11), 12])
    assert not store.append("log", 3, "other")
    assert store.read_log("log", 2) == [str(position) for position in range(2, 11)] + [None, "12"]
    assert store.read_log("log", 11) == [None, "12"]
    assert store.read_log("log", 13) == []


def test_oversized_values_and_invalid_unicode_are_rejected(store):
    store.write_record("fits", "é" * (MAX_BLOCK_BYTES // 2))
    with pytest.raises(StoreError, match="limit"):
        store.write_record("a", "é" * (MAX_BLOCK_BYTES // 2 + 1))
    with pytest.raises(StoreError, match="limit"):
        store.write_blob("a", [bytes(MAX_BLOCK_BYTES + 1)])
    with pytest.raises(StoreError, match="Unicode"):
        store.append("log", 0, "\udc80")
    assert (list(store.read_records("")), store.list_blobs(), store.read_log("log", 0)) == (["fits"], [], [])


def test_closed_store_raises(store):
    store.close()
    with pytest.raises(StoreError, match="close"):
        store.read_record("a")


def test_concurrent_writers_create_the_store_and_lose_no_entry(backend):
    def write_entries(writer):
        with open_configured_store() as store:
            winner, position = store.claim_record("first", writer), 0
            for number in range(5):
                while not store.append("log", position, f"{writer}{number}"):
                    position += len(store.read_log("log", position))
            return winner

    with ThreadPoolExecutor(8) as pool:
        winners = set(pool.map(write_entries, "abcdefgh"))
    with open_configured_store() as store:
        assert winners == {store.read_record("first")}
        assert sorted(store.read_log("log", 0)) == [
            f"{writer}{number}" for writer in "abcdefgh" for number in range(5)
        ]


def test_store_is_thread_safe(store):
    with ThreadPoolExecutor(8) as pool:
        succeeded = list(pool.map(lambda number: store.append("log", number // 8, str(number)), range(32)))
    assert store.read_log("log", 0) == [str(number) for number in range(32) if succeeded[number]]
    assert sum(succeeded) == 4
