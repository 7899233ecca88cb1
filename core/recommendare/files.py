"""Atomic writes of local files, and owner-only permissions."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from recommendare.errors import StoreError

ORPHAN_AGE_SECONDS = 24 * 3600
"""The age at which unreferenced data is assumed to be a dead process's. Clocks may differ by hours."""

_TEMP_PREFIX, _TEMP_SUFFIX = ".draft-", ".recommendare"


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~`. An unknown `~user` stays literal, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def translate_os_errors(action: str) -> Iterator[None]:
    """Convert an `OSError`, such as a full disk, into a `StoreError` that reads `Cannot ACTION: CAUSE.`"""
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot {action}: {error.strerror or error}.") from None


def make_private_directory(path: Path) -> Path:
    """Create `path` and its missing parents with mode 0700, and return it."""
    with translate_os_errors(f"create the directory {path}"):
        for directory in reversed([path, *takewhile(lambda parent: not parent.exists(), path.parents)]):
            directory.mkdir(mode=0o700, exist_ok=True)
    return path


def restrict_permissions(path: Path) -> None:
    """Remove group and other permissions from an existing path, if possible; `doctor` reports the rest."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def remove_stale_temp_files(directory: Path) -> None:
    """Delete the temporary files that killed processes left in `directory`."""
    with suppress(OSError):
        for path in directory.glob(f"{_TEMP_PREFIX}*{_TEMP_SUFFIX}"):
            if time.time() - path.stat().st_mtime > ORPHAN_AGE_SECONDS:
                path.unlink()


@contextmanager
def open_temp_file(directory: Path, publish: Callable[[Path], object]) -> Iterator[IO[bytes]]:
    """Open a temporary file of mode 0600. Once it is synced and closed, `publish` renames or links it."""
    descriptor, name = tempfile.mkstemp(dir=directory, prefix=_TEMP_PREFIX, suffix=_TEMP_SUFFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        publish(Path(name))
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` only once it is complete.

    Raises:
        StoreError: If it cannot be written. `path` is then unchanged.
    """
    remove_stale_temp_files(path.parent)
    with (
        translate_os_errors(f"write {path}"),
        open_temp_file(path.parent, lambda temp_path: temp_path.replace(path)) as file,
    ):
        yield file
    # Syncing the directory makes the rename durable. Not every system supports it.
    with suppress(OSError):
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class JsonStateFile:
    """A small JSON object of dispensable state, such as the last page. A corrupt file reads as empty."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if isinstance(values := json.loads(self._path.read_bytes()), dict):
                return values
        return {}

    def update(self, values: dict[str, Any]) -> None:
        make_private_directory(self._path.parent)
        with write_atomically(self._path) as file:
            file.write(json.dumps(self.read() | values).encode())
