"""File permissions, corruption, locks and disk usage of the SQLite store."""

import gc
import os
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing

import pytest

from recommendare.errors import CorruptionError, StoreError, StoreUnavailableError
from recommendare.storage.backends.protocol import FORMAT_VERSION, MAX_BLOCK_BYTES
from recommendare.storage.backends.sqlite import SqliteStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% directory" / "store.sqlite3"


def run_sql(path, sql):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


def assert_rejected_without_modification(path, error_type, message):
    before = path.read_bytes()
    with pytest.raises(error_type, match=message), closing(SqliteStore(path)) as store:
        store.read_records("")
    assert path.read_bytes() == before


def test_files_are_owner_only(path):
    with closing(SqliteStore(path)) as store:
        store.write_record("a", "1")
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_later_format_version_is_rejected(path):
    SqliteStore(path).close()
    run_sql(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    assert_rejected_without_modification(path, StoreError, "newer Recommendare")


def test_foreign_database_is_rejected(path):
    run_sql(path, "CREATE TABLE records (key, value)")
    assert_rejected_without_modification(path, StoreError, "another program")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"Not a database. " * 99,
        lambda data: data[: len(data) // 2],
        lambda data: data[:16384] + b"\xff" * (len(data) - 16384),
    ],
)
def test_corrupt_file_is_rejected(path, corrupt):
    with closing(SqliteStore(path)) as store:
        store.write_record("a", "1")
    path.write_bytes(corrupt(path.read_bytes()))
    assert_rejected_without_modification(path, CorruptionError, "damaged")


def test_full_disk_keeps_the_previous_value(path, monkeypatch):
    real_connect = sqlite3.connect

    def connect_with_quota(database, **kwargs):
        connection = real_connect(database, **kwargs)
        if database == path:
            connection.execute("PRAGMA max_page_count = 40")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_quota)
    with closing(SqliteStore(path)) as store:
        store.write_record("a", "1")
        with pytest.raises(StoreError, match="disk is full"):
            store.write_record("a", "2" * 2**20)
        assert store.read_record("a") == "1"


@pytest.mark.skipif(os.getuid() == 0, reason="root may write anywhere")
def test_read_only_directory_is_reported(path):
    SqliteStore(path).close()
    path.parent.chmod(0o500)
    assert_rejected_without_modification(path, StoreError, "writable directory")
    path.parent.chmod(0o700)


def test_directory_at_the_file_path_is_reported(path):
    path.mkdir(parents=True)
    with pytest.raises(StoreError, match="writable file"):
        SqliteStore(path)


def test_held_lock_times_out_writes_but_not_reads(path):
    with closing(SqliteStore(path, lock_timeout=0.05)) as store, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError, match="locked"):
            store.write_record("a", "1")
        assert store.read_record("a") is None


def test_large_blob_bounds_the_wal_and_deletion_frees_its_space(path):
    with closing(SqliteStore(path)) as store:
        store.write_blob("a", [bytes(MAX_BLOCK_BYTES)] * 5)
        assert path.with_name(f"{path.name}-wal").stat().st_size < 3 * MAX_BLOCK_BYTES
        store.delete_blob("a")
        assert sum(file.stat().st_size for file in path.parent.iterdir()) < 2**20


def test_concurrent_processes_create_the_file_and_their_writes_survive_sigkill(path):
    script = (
        "import os, pathlib, sys; from recommendare.storage.backends.sqlite import SqliteStore;"
        "sys.stdin.read(); store = SqliteStore(pathlib.Path(sys.argv[1]));"
        "store.write_record(sys.argv[2], '');"
        "os.kill(os.getpid(), 9)"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, path, key], stdin=subprocess.PIPE)
        for key in "abcdefgh"
    ]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [-9] * 8
    with closing(SqliteStore(path)) as store:
        assert "".join(store.read_records("")) == "abcdefgh"


def test_unreferenced_store_closes_its_connections(path):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as caught:
        SqliteStore(path).write_record("a", "1")
        gc.collect()
    assert not caught
