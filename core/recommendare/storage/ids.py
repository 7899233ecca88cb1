"""Ids of blobs, logs and batches: a Unix time and 80 random bits, so no process needs the store for one."""

import os
import re
import time

from recommendare.errors import CorruptionError, StoreError
from recommendare.files import ORPHAN_AGE_SECONDS

ID_PATTERN = re.compile(r"\d{10}-[0-9a-f]{20}")


def generate_id() -> str:
    return f"{int(time.time()):010d}-{os.urandom(10).hex()}"


def get_timestamp(id: str) -> int:
    """Return the Unix time at which `id` was generated."""
    return int(id[:10])


def validate_id(text: str) -> str:
    """Return an id that was read from the store, once it is known to be safe as part of a path."""
    if not ID_PATTERN.fullmatch(text):
        raise CorruptionError(f"The store holds a damaged reference to its data: {text[:40]!r} is not an id.")
    return text


def is_older_than(text: str, seconds: float) -> bool:
    """Return whether `text` is an id that was generated more than `seconds` ago."""
    return bool(ID_PATTERN.fullmatch(text)) and time.time() - get_timestamp(text) > seconds


def check_not_expired(id: str) -> None:
    """Call before the first reference to a new blob is written.

    A process that was suspended since it wrote the blob may have lost it to garbage collection.
    """
    if is_older_than(id, ORPHAN_AGE_SECONDS / 2):
        raise StoreError("The operation was suspended for too long to finish safely. Start it again.")
