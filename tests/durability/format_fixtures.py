"""Writes the fixtures of the current format: `python -m tests.durability.format_fixtures`.

Run it once for each new format. The fixtures of a released format must never change.
"""

import json
import os
import tempfile
from compression import zstd
from contextlib import chdir
from pathlib import Path

import bson
from pymongo import MongoClient

from recommendare import Recommendare
from recommendare.storage.backends import FORMAT_VERSION, SQLITE_FILE_NAME, run_private_mongod
from tests.durability.sample_store import dump_store, populate_store

FORMATS_DIRECTORY = Path(__file__).with_name("formats")


def write_fixtures(directory):
    with Recommendare(home="sqlite") as r:
        populate_store(r)
        r.prepare("item-knn")
        r.backup(directory / "backup.zip")
        # A backup omits the history of deleted users, and all three copies must hold the same.
        r.restore(directory / "backup.zip", replace=True)
        (directory / "expected.json").write_text(json.dumps(dump_store(r), indent=1) + "\n")
    (directory / "sqlite.zst").write_bytes(zstd.compress(Path("sqlite", SQLITE_FILE_NAME).read_bytes()))
    with run_private_mongod(Path("server")) as uri, MongoClient(uri) as client:
        with Recommendare(home="mongodb", mongodb=uri) as r:
            r.restore(directory / "backup.zip")
        database = client.recommendare
        documents = {name: list(database[name].find()) for name in database.list_collection_names()}
    (directory / "mongodb.zst").write_bytes(zstd.compress(bson.encode(documents)))


if __name__ == "__main__":
    os.environ.pop("RECOMMENDARE_MONGODB_URI", None)
    output_directory = FORMATS_DIRECTORY / str(FORMAT_VERSION)
    output_directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
        write_fixtures(output_directory)
