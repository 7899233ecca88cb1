"""MongoDB deployments. Each test runs concurrent writers, then a restore and a backup."""

import json

import pytest
from bson import Int64, MaxKey, MinKey
from pymongo import MongoClient

from recommendare import Recommendare
from recommendare.storage.backends import FORMAT_VERSION
from tests.durability.format_fixtures import FORMATS_DIRECTORY
from tests.durability.processes import assert_no_write_is_lost
from tests.durability.sample_store import dump_store
from tests.durability.settings import LONG
from tests.support.servers import run_replica_set, run_secured_server, run_sharded_cluster, wait_for_primary

EDIT_COUNT = 250 if LONG else 25


@pytest.fixture
def connect(monkeypatch):
    def connect(uri):
        monkeypatch.setenv("RECOMMENDARE_MONGODB_URI", uri)
        return Recommendare()

    return connect


def assert_backup_round_trip(r, expected_description):
    fixture_directory = FORMATS_DIRECTORY / str(FORMAT_VERSION)
    r.restore(fixture_directory / "backup.zip", replace=True)
    r.backup("again.zip")
    r.restore("again.zip", replace=True)
    assert dump_store(r) == json.loads((fixture_directory / "expected.json").read_text())
    findings = {finding.subject: finding for finding in Recommendare.doctor()}
    assert expected_description in findings["Store"].detail and findings["Library classroom"].status == "ok"


def test_authenticated_tls_server_with_foreign_collections(mongod_program, tmp_path, connect):
    with run_secured_server(mongod_program, tmp_path) as (address, tls_address):
        uri = f"mongodb://ann:zq%40@{tls_address}"
        with MongoClient(uri) as client, connect(uri) as r:
            client.films.ratings.insert_one(foreign_document := {"_id": 0, "stars": 5})
            assert_no_write_is_lost(r, 2, EDIT_COUNT)
            assert_backup_round_trip(r, f"{address}, format")
            assert "zq" not in repr(Recommendare.doctor())
            r.delete_library("classroom")
            assert list(client.films.ratings.find()) == [foreign_document]


def test_replica_set_failover_loses_no_write(mongod_program, tmp_path, connect):
    # Only the long run uses MongoDB's default election timeout of ten seconds.
    fast_election = {} if LONG else {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500}
    with run_replica_set(mongod_program, tmp_path / "trio", 3, **fast_election) as members:
        hosts = ",".join(member.host for member in members)
        with connect(f"mongodb://{hosts}/?replicaSet=trio") as r:
            for _ in range(5 if LONG else 1):
                primary = wait_for_primary(members)
                assert_no_write_is_lost(r, 3, EDIT_COUNT, primary.kill)
                r.delete_library("classroom")
                primary.start()
            assert_backup_round_trip(r, "the replica set trio of 3")


def test_sharded_cluster_distributes_writes(mongod_program, tmp_path, connect):
    names = [f"recommendare_{role}" for role in ("records", "blocks", "changes")]
    with (
        run_sharded_cluster(mongod_program, mongod_program.with_name("mongos"), tmp_path) as router,
        connect(router.uri) as r,
        MongoClient(router.uri) as client,
    ):
        for name in names:
            client.recommendare[name].create_index({"_id": "hashed"})
            router.run_admin_command("shardCollection", f"recommendare.{name}", key={"_id": "hashed"})
            router.run_admin_command("split", f"recommendare.{name}", middle={"_id": Int64(0)})
            for shard, low, high in (("left", MinKey(), Int64(0)), ("right", Int64(0), MaxKey())):
                router.run_admin_command(
                    "moveChunk", f"recommendare.{name}", bounds=[{"_id": low}, {"_id": high}], to=shard
                )
        assert_no_write_is_lost(r, 3, EDIT_COUNT)
        shards = client.recommendare.command("collStats", "recommendare_changes")["shards"]
        assert min(shards[name]["count"] for name in ("left", "right")) > 10
        assert_backup_round_trip(r, "sharded")
