"""Every later version must open the small generated stores in `formats/` with all their data."""

import json
import sqlite3
from compression import zstd
from contextlib import closing
from pathlib import Path

import bson
import pytest

from recommendare import Recommendare
from recommendare.storage.backends import FORMAT_VERSION, SQLITE_FILE_NAME
from tests.durability.format_fixtures import FORMATS_DIRECTORY
from tests.durability.sample_store import dump_store

for_each_format = pytest.mark.parametrize(
    "directory", [FORMATS_DIRECTORY / str(number + 1) for number in range(FORMAT_VERSION)]
)


@pytest.fixture
def database(backend, request):
    if backend == "mongodb":
        name = request.getfixturevalue("mongodb_uri").rpartition("/")[2]
        return request.getfixturevalue("mongodb_client")[name]
    return None


def install_fixture(directory, home, database):
    if database is None:
        home.mkdir()
        (home / SQLITE_FILE_NAME).write_bytes(zstd.decompress((directory / "sqlite.zst").read_bytes()))
    else:
        for name, documents in bson.decode(zstd.decompress((directory / "mongodb.zst").read_bytes())).items():
            database[name].insert_many(documents)


def assert_matches_fixture(r, directory):
    assert dump_store(r) == json.loads((directory / "expected.json").read_text())
    assert [finding for finding in Recommendare.doctor() if finding.status == "problem"] == []
    sam = r.find_user("Sam").id
    assert r.ratings(sam) == {3: 5, 7: 2, r.find_movie("Arrival").id: 4.2}
    assert len(r.recommend(sam, 3, "item-knn")) == 3
    assert r.register_user() == sam + 3


@for_each_format
def test_store_of_each_format_opens_with_all_data(directory, home, database):
    install_fixture(directory, home, database)
    with Recommendare() as r:
        r.use("classroom")
        assert_matches_fixture(r, directory)


@for_each_format
def test_backup_of_each_format_restores_all_data(directory, backend):
    with Recommendare() as r:
        r.restore(directory / "backup.zip")
        assert_matches_fixture(r, directory)


def read_format_versions(home, database):
    if database is not None:
        return {database[name].find_one({"_id": 0})["format"] for name in database.list_collection_names()}
    with closing(sqlite3.connect(home / SQLITE_FILE_NAME)) as connection:
        return set(connection.execute("PRAGMA user_version").fetchone())


def test_older_store_is_upgraded_by_first_write(home, database, run):
    install_fixture(FORMATS_DIRECTORY / "1", home, database)
    assert "format 1" in run("doctor").out
    assert [run(command).status for command in ("use classroom", "ratings Sam", "backup old.zip")] == [
        0,
        0,
        0,
    ]
    assert read_format_versions(home, database) == {1}
    assert run("rate Sam 3 1").status == 0
    assert read_format_versions(home, database) == {FORMAT_VERSION}
    assert run("undo").status == 0
    with Recommendare() as r:
        assert_matches_fixture(r, FORMATS_DIRECTORY / "1")


def test_interrupted_mongodb_upgrade_is_completed(mongodb_uri, mongodb_client, home):
    database = mongodb_client[mongodb_uri.rpartition("/")[2]]
    install_fixture(FORMATS_DIRECTORY / "1", home, database)
    database.recommendare_records.update_one({"_id": 0}, {"$set": {"format": FORMAT_VERSION}})
    with Recommendare("classroom", mongodb=mongodb_uri) as r:
        r.register_user()
    assert read_format_versions(home, database) == {FORMAT_VERSION}


def test_format_1_library_is_replaced_only_by_its_bundled_dataset_or_by_name(home, database):
    install_fixture(FORMATS_DIRECTORY / "1", home, database)
    with Recommendare() as r:
        Path("classroom.csv").write_text("user,item,rating\n1,1,5\n")
        assert r.load("classroom.csv", prepare=False).name == "classroom-2"
        assert r.load("classroom", prepare=False).name == "classroom"
        assert len(r.ratings(r.find_user("Sam").id)) == 3


def test_commands_do_not_modify_store_of_newer_format(home, database, run):
    def read_content():
        if database is None:
            return (home / SQLITE_FILE_NAME).read_bytes()
        return {name: list(database[name].find()) for name in database.list_collection_names()}

    install_fixture(directory := FORMATS_DIRECTORY / str(FORMAT_VERSION), home, database)
    if database is None:
        with closing(sqlite3.connect(home / SQLITE_FILE_NAME)) as connection:
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    else:
        database.recommendare_records.update_one({"_id": 0}, {"$inc": {"format": 1}})
    before = read_content()
    restore = f"restore '{directory}/backup.zip' --yes"
    for command in ("rate 1 1 1", "load classroom", "delete-library classroom --yes", restore, "doctor"):
        result = run(command)
        assert (result.status, "newer Recommendare" in result.out + result.err) == (1, True)
    assert read_content() == before
