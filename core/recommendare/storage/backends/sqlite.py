"""The default store: one SQLite file in WAL mode, shared by threads and processes."""

import sqlite3
import stat
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from recommendare.errors import CorruptionError, StoreError, StoreUnavailableError
from recommendare.files import make_private_directory, open_temp_file, translate_os_errors
from recommendare.storage.backends.protocol import (
    FORMAT_VERSION,
    INVALID_UNICODE_MESSAGE,
    check_format_version,
    check_size,
    get_prefix_upper_bound,
    mark_gaps,
)
from recommendare.text import format_count

_APPLICATION_ID = int.from_bytes(b"Rcmd")
_HEADER_BYTES = 100
_MAX_WAL_BYTES = 32 * 2**20
# SQLite's busy handler backs off to 100 ms, and so misses the short gaps between a bulk writer's
# transactions. Its timeout is kept short, and `_ConnectionPool.execute` retries instead.
_BUSY_TIMEOUT_SECONDS = 0.003
_CONTENTION_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)

# page_size and auto_vacuum, which returns deleted pages to the file system, can only be set on an empty file.
_SCHEMA = f"""
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE blocks (
        blob TEXT, position INTEGER, data BLOB NOT NULL, PRIMARY KEY (blob, position)
    );
    CREATE TABLE changes (
        log TEXT, position INTEGER, entry TEXT NOT NULL, PRIMARY KEY (log, position)
    );
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
"""
_CONNECTION_PRAGMAS = f"""
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = FAST;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = {_MAX_WAL_BYTES};
"""


class SqliteStore:
    """A `Store` in one SQLite file, which is created if missing. Every statement is its own transaction.

    A call that waits `lock_timeout` seconds for another connection's lock raises `StoreUnavailableError`.
    """

    kind = "SQLite"

    def __init__(self, path: Path, lock_timeout: float = 10.0) -> None:
        self.location = str(path)
        self._wal_path = Path(f"{path}-wal")
        _create_database_if_missing(path, self._wal_path)
        self._pool = _ConnectionPool(path, lock_timeout)
        # A script may drop its `Recommendare` without closing it.
        weakref.finalize(self, self._pool.close)
        try:
            self.format_version = self._read_format_version()
            self._pool.execute("PRAGMA journal_mode = WAL")
        except BaseException:
            self.close()
            raise

    def read_record(self, key: str) -> str | None:
        rows = self._select((str,), "SELECT value FROM records WHERE key = ?", key)
        return rows[0][0] if rows else None

    def read_records(self, prefix: str) -> dict[str, str]:
        # In SQLite every BLOB sorts after every TEXT value, so b"" means no upper bound.
        upper_bound = get_prefix_upper_bound(prefix) or b""
        sql = "SELECT key, value FROM records WHERE key >= ? AND key < ? ORDER BY key"
        return dict(self._select((str, str), sql, prefix, upper_bound))

    def write_record(self, key: str, value: str) -> None:
        self._write("REPLACE INTO records VALUES (?, ?)", key, check_size(value))

    def claim_record(self, key: str, value: str) -> str:
        # Another process can delete the record between the two statements.
        while True:
            self._write("INSERT OR IGNORE INTO records VALUES (?, ?)", key, check_size(value))
            if (current := self.read_record(key)) is not None:
                return current

    def swap_record(self, key: str, old: str, new: str | None) -> None:
        if new is None:
            self._pool.execute("DELETE FROM records WHERE key = ? AND value = ?", key, old)
        else:
            self._write("UPDATE records SET value = ? WHERE key = ? AND value = ?", check_size(new), key, old)

    def delete_record(self, key: str) -> None:
        self._pool.execute("DELETE FROM records WHERE key = ?", key)

    def write_blob(self, blob_id: str, blocks: Iterable[bytes]) -> None:
        for position, block in enumerate(blocks):
            if position:
                self._yield_to_writers()
            self._write("REPLACE INTO blocks VALUES (?, ?, ?)", blob_id, position, check_size(block))

    def read_blob(self, blob_id: str) -> Iterator[bytes]:
        sql = "SELECT data FROM blocks WHERE blob = ? AND position = ?"
        for position in count():
            rows = self._select((bytes,), sql, blob_id, position)
            if not rows:
                return
            yield rows[0][0]

    def list_blobs(self) -> list[str]:
        return [row[0] for row in self._select((str,), "SELECT DISTINCT blob FROM blocks ORDER BY blob")]

    def delete_blob(self, blob_id: str) -> None:
        # Last block first, so that auto_vacuum moves the fewest pages.
        sql = "SELECT position FROM blocks WHERE blob = ? ORDER BY position DESC"
        for (position,) in self._pool.execute(sql, blob_id):
            self._pool.execute("DELETE FROM blocks WHERE blob = ? AND position = ?", blob_id, position)
            self._yield_to_writers()
        self._truncate_wal()

    def append(self, log_id: str, position: int, entry: str) -> bool:
        sql = "INSERT OR IGNORE INTO changes VALUES (?, ?, ?) RETURNING 1"
        return bool(self._write(sql, log_id, position, check_size(entry)))

    def read_log(self, log_id: str, start: int) -> list[str | None]:
        # A corrupt index can hide a log's last entries, so a full read is checked against a table scan.
        scan_sql = "SELECT position FROM changes NOT INDEXED WHERE log = ?"
        scanned_positions = self._pool.execute(scan_sql, log_id) if start == 0 else []
        sql = "SELECT position, entry FROM changes WHERE log = ? AND position >= ? ORDER BY position"
        rows = self._select((int, str), sql, log_id, start)
        if rows and set(scanned_positions) - {row[:1] for row in rows}:
            raise _make_corruption_error(self.location, "an index does not match its table")
        return mark_gaps(rows, start)

    def list_logs(self) -> list[str]:
        return [row[0] for row in self._select((str,), "SELECT DISTINCT log FROM changes ORDER BY log")]

    def delete_log(self, log_id: str) -> None:
        self._pool.execute("DELETE FROM changes WHERE log = ?", log_id)

    def check_health(self) -> str:
        [(result,)] = self._pool.execute("PRAGMA integrity_check(1)")
        if result != "ok":
            raise _make_corruption_error(self.location, " ".join(result.split()))
        return f"SQLite {sqlite3.sqlite_version}, and its integrity check passed"

    def close(self) -> None:
        self._pool.close()

    def _read_format_version(self) -> int:
        [(application_id, version, table_count)] = self._pool.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if application_id == _APPLICATION_ID:
            check_format_version(version, self.location)
            return version
        if application_id or version or table_count:
            raise StoreError(
                f"{self.location} is another program's database. It was left as it is: "
                "move it away, or set RECOMMENDARE_HOME to another directory."
            )
        raise _make_corruption_error(self.location, "it has no tables")

    def _select(self, column_types: tuple[type, ...], sql: str, *parameters: object) -> list[Any]:
        """Run a query and check its types: a corrupt page can yield a value of any type without an error."""
        rows = self._pool.execute(sql, *parameters)
        if any(tuple(map(type, row)) != column_types for row in rows):
            raise _make_corruption_error(self.location, "a column has the wrong type")
        return rows

    def _write(self, sql: str, *parameters: object) -> list[Any]:
        """Run a statement that stores data, after upgrading the format version to cover that data."""
        if self.format_version < FORMAT_VERSION:
            # Read it again, because a later release may have upgraded the file since it was opened.
            if self._read_format_version() < FORMAT_VERSION:
                self._pool.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self.format_version = FORMAT_VERSION
        return self._pool.execute(sql, *parameters)

    def _yield_to_writers(self) -> None:
        """Between the transactions of a bulk write, bound the WAL's size and let waiting writers lock."""
        with suppress(OSError):
            if self._wal_path.stat().st_size > _MAX_WAL_BYTES:
                self._truncate_wal()
        time.sleep(_BUSY_TIMEOUT_SECONDS)

    def _truncate_wal(self) -> None:
        # Does nothing if the database is busy. The next checkpoint catches up.
        self._pool.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class _ConnectionPool:
    """Gives each call its own connection, so that a read never waits for another thread's write."""

    def __init__(self, path: Path, lock_timeout: float) -> None:
        self._path = path
        self._lock_timeout = lock_timeout
        self._idle_connections: list[sqlite3.Connection] = []
        self._is_closed = False

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        """Return the rows of one statement, retrying while the database is locked."""
        deadline = time.monotonic() + self._lock_timeout
        while True:
            try:
                return self._execute_once(sql, parameters)
            except UnicodeEncodeError:
                raise StoreError(INVALID_UNICODE_MESSAGE) from None
            except UnicodeDecodeError:
                raise _make_corruption_error(self._path, "its schema is not valid UTF-8") from None
            except sqlite3.Error as error:
                primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if primary_code not in _CONTENTION_CODES or time.monotonic() > deadline:
                    raise self._translate_error(error, primary_code) from None
            time.sleep(0.001)

    def close(self) -> None:
        """Close the idle connections now, and each busy one when its statement ends."""
        self._is_closed = True
        # No emptiness check, because another thread can pop between it and this pop.
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    def _execute_once(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = self._connect()
        try:
            return connection.execute(sql, parameters).fetchall()
        finally:
            if connection.in_transaction:
                connection.rollback()
            self._idle_connections.append(connection)
            if self._is_closed:
                self.close()

    def _connect(self) -> sqlite3.Connection:
        if self._is_closed:
            raise StoreError(f"{self._path} has been closed.")
        # SQLite would treat a missing or empty file as a new database, and delete its WAL.
        with translate_os_errors(f"use {self._path}"):
            status = self._path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size < _HEADER_BYTES:
            raise _make_corruption_error(
                self._path, f"it is truncated to {format_count(status.st_size, 'byte')}"
            )
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(_CONNECTION_PRAGMAS)
        except BaseException:
            connection.close()
            raise
        return connection

    def _translate_error(self, error: sqlite3.Error, primary_code: int) -> StoreError:
        path = self._path
        if primary_code in _CONTENTION_CODES:
            return StoreUnavailableError(f"Another program is keeping {path} locked. Close it and try again.")
        if primary_code == sqlite3.SQLITE_FULL:
            return StoreError(f"Cannot write {path}: the disk is full. Free some space and try again.")
        if primary_code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return StoreError(
                f"Cannot use {path}: {error}. It must be a writable file in a writable directory."
            )
        if primary_code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM):
            return StoreError(f"Cannot use {path}: {error}. Check that there is room on the disk.")
        # The remaining causes are a corrupt page, a missing table, and stored text that is not UTF-8.
        return _make_corruption_error(path, str(error))


def _create_database_if_missing(path: Path, wal_path: Path) -> None:
    """Create the file atomically with its schema, so that an empty file always indicates data loss."""
    make_private_directory(path.parent)
    with translate_os_errors(f"create {path}"):
        # Check the WAL first: a process that is creating the database creates the WAL last.
        has_wal = wal_path.exists()
        if path.exists():
            return
        if has_wal:
            # SQLite would apply this WAL to the new file.
            raise _make_corruption_error(path, f"it is missing, but {wal_path.name} exists")
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(_SCHEMA)
            content = connection.serialize()
        target = path.resolve()
        # SQLite copies the temporary file's mode, 0600, to the -wal and -shm files.
        with open_temp_file(target.parent, lambda temp_path: _link_if_missing(temp_path, target)) as file:
            file.write(content)


def _link_if_missing(source: Path, target: Path) -> None:
    try:
        # Unlike a rename, a hard link cannot replace a file that another process has just created.
        target.hardlink_to(source)
    except OSError:
        if not target.exists():
            # The file system does not support hard links.
            source.rename(target)


def _make_corruption_error(path: Path | str, cause: str) -> CorruptionError:
    return CorruptionError(
        f"{path} is damaged ({cause[:80]}). It was left as it is: "
        "move it away with its -wal and -shm files, then `recommendare restore` a backup or start afresh."
    )
