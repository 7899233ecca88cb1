"""Collection ownership, invalid URIs, authentication and TLS in the MongoDB store."""

import shutil
import socket
import traceback

import pytest

from recommendare.config import load_settings
from recommendare.errors import ConfigError, CorruptionError, RecommendareError, StoreError
from recommendare.storage.backends.mongodb_connection import DefaultTimeouts, parse_uri
from recommendare.storage.backends.protocol import FORMAT_VERSION
from tests.support.mongodb import open_mongo_store
from tests.support.servers import run_secured_server


def dump_database(database):
    return {name: list(database[name].find()) for name in database.list_collection_names()}


def capture_open_error(uri, default_timeouts=None):
    """Return the error from opening `uri`, after asserting that no traceback could show the password `zq`."""
    with pytest.raises(RecommendareError) as raised:
        open_mongo_store(uri, default_timeouts)
    error = raised.value
    assert error.__context__ is None
    report = traceback.TracebackException(
        type(error), error, error.__traceback__.tb_next.tb_next, capture_locals=True
    )
    assert "zq" not in "".join(report.format()).replace(str(load_settings().directories.data), "")
    return error


@pytest.fixture
def database(mongodb_uri, mongodb_client):
    return mongodb_client[mongodb_uri.rpartition("/")[2]]


def test_settings_name_the_database_and_collections(mongodb_server, database):
    names = {"records_collection": "r", "blocks_collection": "b", "changes_collection": "c"}
    with open_mongo_store(f"{mongodb_server}/overruled", database=database.name, **names) as store:
        assert store.location.endswith(f".sock/{database.name}")
    assert set(dump_database(database)) == {"r", "b", "c"}
    with open_mongo_store(mongodb_server) as store:
        assert store.location.endswith(".sock/recommendare")


@pytest.mark.parametrize("documents", [[], [{"_id": 0, "value": "theirs"}]])
def test_foreign_collection_is_rejected(mongodb_uri, database, documents):
    foreign = database.create_collection("recommendare_blocks")
    for document in documents:
        foreign.insert_one(document)
    assert "did not create" in str(capture_open_error(mongodb_uri))
    assert dump_database(database) == {"recommendare_blocks": documents}


def test_later_format_version_is_rejected_without_modification(mongodb_uri, database):
    database.recommendare_records.insert_one(
        {"_id": 0, "recommendare": "records", "format": FORMAT_VERSION + 1}
    )
    before = dump_database(database)
    assert "newer Recommendare" in str(capture_open_error(mongodb_uri))
    assert dump_database(database) == before


def test_corrupt_document_and_mismatched_collection_names_are_reported(mongodb_uri, database):
    with open_mongo_store(mongodb_uri) as store:
        database.recommendare_records.insert_one({"_id": "a", "value": 1})
        with pytest.raises(CorruptionError, match="damaged document"):
            store.read_record("a")
    with pytest.raises(CorruptionError, match="not its changes collection"):
        open_mongo_store(mongodb_uri, changes_collection="misspelt")
    with pytest.raises(ConfigError, match="not its records"):
        open_mongo_store(mongodb_uri, records_collection="recommendare_blocks", blocks_collection="b")
    with pytest.raises(ConfigError, match="different names"):
        open_mongo_store(mongodb_uri, records_collection="recommendare_blocks")


def test_uri_cannot_weaken_durability_and_read_log_takes_one_request(mongodb_uri, database):
    with open_mongo_store(f"{mongodb_uri}?w=0&readPreference=nearest&readConcernLevel=local") as store:
        for position in range(110):
            store.append("log", position, "")
        database.command("profile", 2)
        store.write_record("a", "1")
        assert len(store.read_log("log", 0)) == 110
        assert not store.append("log", 0, "")
    database.command("profile", 0)
    _, read, write = [
        entry["command"] for entry in database.system.profile.find({"ns": {"$regex": "recomm"}})
    ]
    assert read["readConcern"] == {"level": "majority"}
    assert write["writeConcern"] == {"w": "majority", "j": True}


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("ann:zq@{host}", "should look like"),
        ("mongodb://ann:zq@zq@{host}", "%40"),
        ("mongodb://ann:zq:zq@{host}", "%3A"),
        ("mongodb://ann:12/zq@{host}", "%2F"),
        ("mongodb://ann:12?zq=zq@{host}", "%3F"),
        ("mongodb://ann:zq%zq@{host}", "%25"),
        ("mongodb://ann:zq", "not valid"),
        ("mongodb://{host}/?tlsCertificateKeyFilePassword=zq&zq=zq", "unknown option"),
        ("mongodb://{host}/?authMechanismProperties=zq", "cannot have that value"),
        ("mongodb://ann:zq@{host}/?replicaSett=a", "Did you mean 'replicaset'"),
        ("mongodb://ann:zq@{host}/?tlsCAFile=missing.pem", "file given as tlsCAFile"),
        ("mongodb://ann:zq@{host}/?tlsCAFile=empty.pem", "TLS files"),
        ("mongodb://ann:zq@{host}/my.films", "database name"),
    ],
)
def test_invalid_uri_is_explained_without_its_secrets(uri, message, tmp_path):
    (tmp_path / "empty.pem").touch()
    with socket.create_server(("127.0.0.1", 0)) as unused:
        error = capture_open_error(uri.format(host=f"127.0.0.1:{unused.getsockname()[1]}"))
    assert isinstance(error, ConfigError)
    assert message in str(error)


def test_parse_uri_accepts_srv_and_at_signs_in_app_name():
    uri = parse_uri("mongodb+srv://ann:p%40ss@db.example/films?retryWrites=true&appName=@ann@")
    assert (uri.hosts, uri.database, uri.secrets) == ("db.example", "films", ("p%40ss",))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_authentication_and_tls_failures_are_explained(mongod_program, tmp_path):
    with run_secured_server(mongod_program, tmp_path) as (location, trusted_location):
        with open_mongo_store(f"mongodb://ann:zq%40@{trusted_location}") as store:
            assert (store.claim_record("a", "1"), store.location) == ("1", location)
        assert "user name or password" in str(capture_open_error(f"mongodb://ann:zqzq@{trusted_location}"))
        assert "refused access" in str(capture_open_error(f"mongodb://{trusted_location}"))
        timeouts = DefaultTimeouts(call=0.5)
        tls_error = capture_open_error(f"mongodb://ann:zq%40@{location}?tls=true", timeouts)
        assert type(tls_error) is StoreError
        assert "certificate verify failed" in str(tls_error)
        assert "tls=true" in str(capture_open_error(f"mongodb://ann:zq%40@{location}", timeouts))
