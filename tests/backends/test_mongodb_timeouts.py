"""High latency, and the URI's own timeouts.

Nothing here measures time. The proxy stalls for a while, and the outcome shows which timeout applied.
"""

import shutil
from contextlib import closing

import pytest

from recommendare.errors import StoreUnavailableError
from recommendare.storage.backends.mongodb_connection import DefaultTimeouts, parse_uri
from tests.support.mongodb import open_mongo_store
from tests.support.proxy import DelayingProxy, proxy_mongodb
from tests.support.servers import run_secured_server


@pytest.fixture
def proxied(mongodb_uri):
    """A proxy and its URI. The collections exist already, so that opening the store only reads."""
    with open_mongo_store(mongodb_uri), proxy_mongodb(mongodb_uri) as proxy_and_uri:
        yield proxy_and_uri


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_defaults_allow_a_550_ms_round_trip_with_tls_and_authentication(mongod_program, tmp_path):
    with run_secured_server(mongod_program, tmp_path) as (_, trusted_location):
        host, _, options = trusted_location.partition("/")
        with open_mongo_store(f"mongodb://ann:zq%40@{trusted_location}") as direct:
            with closing(DelayingProxy(("127.0.0.1", int(host.partition(":")[2])))) as proxy:
                proxy.round_trip_seconds = 0.55
                with open_mongo_store(f"mongodb://ann:zq%40@{proxy.host}/{options}") as distant:
                    distant.write_record("a", "1")
            assert direct.read_record("a") == "1"


def test_default_deadline_grows_with_the_measured_latency(proxied):
    proxy, uri = proxied
    proxy.round_trip_seconds = 0.1
    timeouts = DefaultTimeouts()
    with open_mongo_store(uri, timeouts) as store:
        timeouts.call = 0.05
        assert store.append("log", 0, "a")


@pytest.mark.parametrize(
    "option", ["timeoutMS=20000", "serverSelectionTimeoutMS=20000", "CONNECTTIMEOUTMS=20000"]
)
def test_longer_uri_timeout_tolerates_a_stall_while_connecting(proxied, option):
    proxy, uri = proxied
    proxy.stall_for(0.3)
    with open_mongo_store(f"{uri}?{option}", DefaultTimeouts(call=0.05)) as store:
        assert store.claim_record("a", "1") == "1"


@pytest.mark.parametrize("option", ["timeoutMS=20000", "timeoutMS=0", "socketTimeoutMS=20000"])
def test_longer_uri_timeout_tolerates_a_stall_in_small_and_bulk_calls(proxied, option):
    proxy, uri = proxied
    large_entry = "b" * 50_000
    with open_mongo_store(f"{uri}?{option}", DefaultTimeouts(call=0.05, bulk=0.05)) as store:
        for position, entry in enumerate(["a", large_entry]):
            proxy.stall_for(0.2)
            assert store.append("log", position, entry)
        proxy.stall_for(0.2)
        assert store.read_log("log", 0) == ["a", large_entry]


@pytest.mark.parametrize("option", ["timeoutMS=100", "serverSelectionTimeoutMS=100"])
def test_shorter_uri_timeout_aborts_a_stall_while_connecting(proxied, option):
    proxy, uri = proxied
    proxy.stall_for(10)
    with pytest.raises(StoreUnavailableError, match="raise timeoutMS"):
        open_mongo_store(f"{uri}?{option}", DefaultTimeouts(call=60))


@pytest.mark.parametrize(("option", "entry_length"), [("timeoutMS=700", 50_000), ("socketTimeoutMS=700", 1)])
def test_shorter_uri_timeout_aborts_a_stalled_write(proxied, option, entry_length):
    proxy, uri = proxied
    with open_mongo_store(f"{uri}?{option}", DefaultTimeouts(call=60)) as store:
        proxy.stall_for(10)
        with pytest.raises(StoreUnavailableError):
            store.append("log", 0, "a" * entry_length)
        proxy.forwarding.set()


def test_short_connection_timeout_does_not_limit_a_call(proxied):
    proxy, uri = proxied
    with open_mongo_store(f"{uri}?serverSelectionTimeoutMS=700&connectTimeoutMS=700") as store:
        proxy.stall_for(0.9)
        assert store.append("log", 0, "a")


def test_write_concern_timeout_reaches_the_server(mongodb_uri, mongodb_client):
    database = mongodb_client[mongodb_uri.rpartition("/")[2]]
    with open_mongo_store(f"{mongodb_uri}?w=1&wTimeoutMS=2500") as store:
        database.command("profile", 2)
        store.write_record("a", "1")
        store.append("log", 0, "a")
    database.command("profile", 0)
    write = database.system.profile.find_one({"op": "insert"})["command"]
    assert write["writeConcern"] == {"w": "majority", "j": True, "wtimeout": 2500}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"connectTimeoutMS": 3000}),
        ("timeoutMS=0", {}),
        ("connectTimeoutMS=100", {"serverSelectionTimeoutMS": 3000, "socketTimeoutMS": 3000}),
        ("connectTimeoutMS=9000", {"serverSelectionTimeoutMS": 9000, "socketTimeoutMS": 9000}),
        ("socketTimeoutMS=360000", {"connectTimeoutMS": 30_000, "serverSelectionTimeoutMS": 30_000}),
        ("socketTimeoutMS=0", {"connectTimeoutMS": 3000, "serverSelectionTimeoutMS": 3000}),
        ("connectTimeoutMS=1&serverSelectionTimeoutMS=1&wTimeoutMS=2000", {"socketTimeoutMS": 5000}),
    ],
)
def test_defaults_fill_only_the_phases_that_the_uri_leaves_unset(options, expected):
    assert parse_uri(f"mongodb://127.0.0.1/?{options}").timeouts.get_client_defaults(3) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [("socketTimeoutMS=1000", 30), ("serverSelectionTimeoutMS=5000", 5), ("timeoutMS=90000", 90)],
)
def test_uri_limits_the_election_timeout(options, expected):
    assert parse_uri(f"mongodb://127.0.0.1/?{options}").timeouts.get_election_timeout(30) == expected
