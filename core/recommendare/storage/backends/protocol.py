"""The `Store` protocol, and the checks that every implementation shares."""

import sys
from collections.abc import Iterable, Iterator
from typing import Protocol

from recommendare.errors import CorruptionError, StoreError

FORMAT_VERSION = 2
"""The version of everything stored. A store with a later version is rejected without being modified.

Data that is valid in format 1 is valid in format 2, so an upgrade changes only the version number. A store
does that before its first write: until then, the release that wrote it can still open it.
"""

MAX_BLOCK_BYTES = 4 * 2**20
"""The maximum size of one block, record or log entry."""

INVALID_UNICODE_MESSAGE = "Cannot store text that is not valid Unicode."


class Store(Protocol):
    """Durable storage of text and bytes, with no knowledge of libraries or ratings.

    A store holds three kinds of object:

    - **Records** are small strings under arbitrary keys.
    - **Blobs** are sequences of byte blocks, written once under a new id. Callers must not reference a blob
      until it is complete.
    - **Logs** are entries at positions 0, 1, 2 and so on. A writer appends at the position after the last
      one that it has read, so a log has no gaps and a reader cannot skip an entry that is committed late.

    Every method is thread-safe. A write is durable when it returns, and safe to retry. Failures are
    `StoreError`s that contain no secret; after a `StoreUnavailableError`, a write may or may not have been
    applied.
    """

    kind: str
    """Either "SQLite" or "MongoDB"."""
    location: str
    """The file path, or the hosts and database. It contains no password."""
    format_version: int

    def read_record(self, key: str) -> str | None: ...

    def read_records(self, prefix: str) -> dict[str, str]:
        """Return the records whose keys start with `prefix`, in key order."""

    def write_record(self, key: str, value: str) -> None: ...

    def claim_record(self, key: str, value: str) -> str:
        """Create the record unless `key` exists, and return the value that `key` then has."""

    def swap_record(self, key: str, old: str, new: str | None) -> None:
        """Compare and swap: if the value is `old`, replace it with `new`, or delete it if `new` is None."""

    def delete_record(self, key: str) -> None: ...

    def write_blob(self, blob_id: str, blocks: Iterable[bytes]) -> None:
        """Write each block as it is produced. No lock is held between blocks."""

    def read_blob(self, blob_id: str) -> Iterator[bytes]:
        """Yield the blocks in order, or nothing if there is no such blob."""

    def list_blobs(self) -> list[str]:
        """Return the sorted ids of all blobs, incomplete ones included."""

    def delete_blob(self, blob_id: str) -> None: ...

    def append(self, log_id: str, position: int, entry: str) -> bool:
        """Write `entry` at exactly `position`. Return False, and write nothing, if that position is taken."""

    def read_log(self, log_id: str, start: int) -> list[str | None]:
        """Return the committed entries from position `start` on, with one None for each gap."""

    def list_logs(self) -> list[str]: ...

    def delete_log(self, log_id: str) -> None: ...

    def check_health(self) -> str:
        """Run the engine's integrity check, if it has one, and return its version and topology as text."""

    def close(self) -> None: ...


def check_format_version(version: object, location: str) -> None:
    """Raise `StoreError` unless this release can read the store or backup at `location`."""
    if not isinstance(version, int) or version < 1:
        raise CorruptionError(f"{location} is damaged: its format version is invalid. It was left as it is.")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{location} was written by a newer Recommendare (format {version}; this one reads "
            f"{FORMAT_VERSION}). Upgrade to open it. It was left as it is."
        )


def check_size[T: bytes | str](value: T) -> T:
    """Return `value`, or raise `StoreError` if it is larger than `MAX_BLOCK_BYTES`."""
    size = len(value.encode(errors="replace") if isinstance(value, str) else value)
    if size > MAX_BLOCK_BYTES:
        raise StoreError(f"Cannot store a value of {size:,} bytes: the limit is {MAX_BLOCK_BYTES:,}.")
    return value


def get_prefix_upper_bound(prefix: str) -> str | None:
    """Return the smallest string greater than every string that starts with `prefix`, if there is one."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return None
    next_code_point = ord(stem[-1]) + 1
    # Skip the surrogates, which cannot be encoded.
    return stem[:-1] + chr(0xE000 if next_code_point == 0xD800 else next_code_point)


def mark_gaps(numbered_entries: Iterable[tuple[int, str]], start: int) -> list[str | None]:
    """Convert sorted (position, entry) pairs to the result of `Store.read_log`."""
    entries: list[str | None] = []
    expected_position = start
    for position, entry in numbered_entries:
        if position != expected_position:
            entries.append(None)
        entries.append(entry)
        expected_position = position + 1
    return entries
