"""A server that is down, unresponsive, or behind a slow network."""

import socket

import pytest

from recommendare.config import load_settings
from recommendare.errors import StoreUnavailableError
from recommendare.storage.backends import open_store
from recommendare.storage.backends.mongodb_connection import DefaultTimeouts
from tests.support.mongodb import open_mongo_store
from tests.support.proxy import proxy_mongodb


@pytest.fixture
def timeouts():
    return DefaultTimeouts()


@pytest.fixture
def proxy_and_store(mongodb_uri, timeouts):
    """Small calls time out after 0.4 s, once the store is open."""
    with proxy_mongodb(mongodb_uri) as (proxy, uri), open_mongo_store(uri, timeouts) as store:
        timeouts.call = 0.4
        yield proxy, store
        proxy.forwarding.set()


def test_unreachable_server_raises_without_falling_back_to_sqlite(home):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(StoreUnavailableError, match=f"{host}/recommendare is not answering") as raised:
            open_store(load_settings(mongodb=f"mongodb://ann:hunter2@{host}"))
    assert "hunter2" not in str(raised.value)
    assert not home.exists()


def test_calls_time_out_during_a_stall_and_succeed_after_it(proxy_and_store, timeouts):
    proxy, store = proxy_and_store
    proxy.forwarding.clear()
    for call in (
        lambda: store.write_blob("a", [bytes(2**20)]),
        lambda: store.read_log("log", 0),
        lambda: store.append("log", 0, "a"),
    ):
        with pytest.raises(StoreUnavailableError, match="is not answering"):
            call()
    proxy.forwarding.set()
    timeouts.call = 3
    assert store.claim_record("a", "1") == "1"


def test_bulk_transfer_may_exceed_the_call_timeout(proxy_and_store):
    proxy, store = proxy_and_store
    entry = "a" * 50_000
    proxy.seconds_per_byte = 0.6 / len(entry)
    assert store.append("log", 0, entry)
    assert store.read_log("log", 0) == [entry]
