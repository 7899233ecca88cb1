"""Named arrays, stored as blobs and read through a local memory-mapped cache.

The array file format exists because `.npz` cannot be memory-mapped. It holds no executable content:

    8 bytes    the length of the index, little-endian
    index      JSON: {name: [dtype, shape, offset]}
    data       each array's bytes, aligned to 64 bytes
    32 bytes   the SHA-256 of everything before it, which is also the file's fingerprint

The cache, which all stores on a machine share, has this layout:

    arrays/BLOB/stored          the copy of a blob
    arrays/BLOB/NAME            arrays derived from it
    arrays/BLOB/.NAME.verified  the inode, size and mtime that a large file had when it was last hashed
    stores/STORE/BLOB           an empty marker: the copy belongs to this store
"""

import hashlib
import json
import logging
import mmap
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from recommendare.data import Arrays
from recommendare.errors import CorruptionError, StoreError, StoreUnavailableError
from recommendare.files import make_private_directory, translate_os_errors, write_atomically
from recommendare.progress import Progress, ignore_progress
from recommendare.storage.backends import MAX_BLOCK_BYTES, Store
from recommendare.storage.ids import ID_PATTERN, generate_id, validate_id

logger = logging.getLogger(__name__)

_LENGTH_BYTES = 8
_ALIGNMENT = 64
_DIGEST_BYTES = 32
# Hashing a larger file would slow every start, so it is hashed again only if it has been modified.
_MAX_ALWAYS_HASHED_BYTES = 8 * 2**20
_COPY_NAME = "stored"
_PENDING_DELETION_SUFFIX = ".pending-deletion"


class ArrayStore:
    """The array blobs of one store, and their cached copies. `store_key` tells it from other stores."""

    def __init__(self, store: Store, cache_directory: Path) -> None:
        self.store_key = hashlib.sha256(store.location.encode(errors="replace")).hexdigest()[:16]
        self._store = store
        self._cache_directory = cache_directory
        self._marker_directory = cache_directory / "stores" / self.store_key
        # The process that had a discarded copy mapped has usually exited by now.
        self.retry_deletions()

    def save(self, arrays: Arrays, progress: Progress = ignore_progress) -> str:
        """Write `arrays` to the cache and to a new blob, and return its id. A failure leaves neither."""
        return self.save_encoded(_encode(arrays), progress)

    def save_encoded(self, chunks: Iterable[bytes], progress: Progress = ignore_progress) -> str:
        """Like `save`, for the bytes of an array file."""
        blob_id = generate_id()
        path = self._get_path(blob_id)

        def read_with_progress() -> Iterator[bytes]:
            with translate_os_errors("read the cache"):
                total_bytes, done_bytes = path.stat().st_size, 0
            for block in _read_blocks(path):
                done_bytes += len(block)
                progress("Saving", done_bytes, total_bytes)
                yield block

        try:
            self._write_cache_file(path, chunks)
            self._store.write_blob(blob_id, read_with_progress())
        except StoreUnavailableError:
            self._discard_copy(blob_id)
            raise
        except BaseException:
            self.discard(blob_id)
            raise
        return blob_id

    def open(self, blob_id: str) -> Arrays:
        """Map a blob read-only, fetching it if the cache has no intact copy. Raises `CorruptionError`."""
        if (arrays := self.open_cached(blob_id)) is None:
            logger.debug("Fetching the blob %s into the cache", blob_id)
            self._write_cache_file(self._get_path(blob_id), self._store.read_blob(blob_id))
            if (arrays := self.open_cached(blob_id)) is None:
                self._delete_copy(blob_id)
                raise self._create_corruption_error()
        return arrays

    def open_cached(self, blob_id: str) -> Arrays | None:
        """Like `open`, without access to the store. Returns None if the cache has no intact copy."""
        return _map_file(self._get_path(blob_id))

    def read_encoded(self, blob_id: str) -> Iterator[bytes]:
        """Yield a blob's bytes from the cache or else the store. It never writes, so a full disk is fine."""
        if self.is_intact_in_cache(blob_id):
            yield from _read_blocks(self._get_path(blob_id))
            return
        try:
            yield from verify_chunks(self._store.read_blob(blob_id))
        except ValueError:
            raise self._create_corruption_error() from None

    def get_fingerprint(self, blob_id: str) -> str:
        """Return the checksum of a cached blob, which is equal for blobs that hold equal arrays."""
        with translate_os_errors("read the cache"), self._get_path(blob_id).open("rb") as file:
            file.seek(-_DIGEST_BYTES, os.SEEK_END)
            return file.read().hex()

    def get_derived(self, blob_id: str, name: str, build: Callable[[], Arrays]) -> Arrays:
        """Return arrays that `build` computes from a blob. They are cached on this machine, never stored."""
        path = self._get_path(blob_id, name)
        if (arrays := _map_file(path)) is not None:
            return arrays
        arrays = build()
        # If the cache cannot be written, the arrays are used from memory.
        with suppress(StoreError):
            self._write_cache_file(path, _encode(arrays))
        return _map_file(path) or arrays

    def discard(self, blob_id: str) -> None:
        """Delete a blob and its copy, on a best-effort basis: an unreferenced blob only wastes space."""
        self._discard_copy(blob_id)
        with suppress(StoreError):
            self._store.delete_blob(blob_id)

    def retry_deletions(self) -> None:
        for blob_id in self._list_marked_ids(_PENDING_DELETION_SUFFIX):
            self._delete_copy(blob_id)

    def is_intact_in_store(self, blob_id: str) -> bool:
        return _is_intact(self._store.read_blob(blob_id))

    def is_intact_in_cache(self, blob_id: str) -> bool:
        with suppress(StoreError):
            return _is_intact(_read_blocks(self._get_path(blob_id)))
        return False

    def get_cache_directories(self) -> dict[str, Path]:
        """Return the directory of each of this store's cached blobs, by blob id."""
        return {blob_id: self._get_path(blob_id).parent for blob_id in self._list_marked_ids()}

    def find_damaged_directories(self) -> list[Path]:
        """Hash every cached file. This finds bit rot in large files, which `open` does not detect."""
        pending_ids = self._list_marked_ids(_PENDING_DELETION_SUFFIX)
        return [
            directory
            for blob_id, directory in self.get_cache_directories().items()
            if blob_id not in pending_ids
            and not all(_is_intact(_read_blocks(path)) for path in directory.glob("[!.]*"))
        ]

    def _get_path(self, blob_id: str, name: str = _COPY_NAME) -> Path:
        return self._cache_directory / "arrays" / validate_id(blob_id) / name

    def _write_cache_file(self, path: Path, chunks: Iterable[bytes]) -> None:
        with translate_os_errors(f"write in {self._cache_directory}"):
            (make_private_directory(self._marker_directory) / path.parent.name).touch(0o600)
        make_private_directory(path.parent)
        with write_atomically(path) as file:
            file.writelines(chunks)

    def _discard_copy(self, blob_id: str) -> None:
        """Delete the copy of a blob that will not be used again, or else mark it for `retry_deletions`."""
        if not self._delete_copy(blob_id):
            with suppress(OSError):
                (self._marker_directory / f"{blob_id}{_PENDING_DELETION_SUFFIX}").touch(0o600)

    def _delete_copy(self, blob_id: str) -> bool:
        """Delete a blob's cache directory, and return whether all of it is gone.

        Windows cannot delete a memory-mapped file, so the markers stay until the directory is gone.
        """
        directory = self._get_path(blob_id).parent
        shutil.rmtree(directory, ignore_errors=True)
        try:
            with suppress(FileNotFoundError):
                directory.rmdir()
            for name in (blob_id, f"{blob_id}{_PENDING_DELETION_SUFFIX}"):
                (self._marker_directory / name).unlink(missing_ok=True)
        except OSError as error:
            logger.debug("Cannot delete %s yet: %s", directory, error)
            return False
        return True

    def _list_marked_ids(self, suffix: str = "") -> list[str]:
        names = (path.name.removesuffix(suffix) for path in self._marker_directory.glob(f"*{suffix}"))
        return list(filter(ID_PATTERN.fullmatch, names))

    def _create_corruption_error(self) -> CorruptionError:
        return CorruptionError(
            f"The data set in {self._store.location} is damaged. "
            "Load it again under the same name: what people entered is kept."
        )


def verify_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass through the chunks of an array file, then raise `ValueError` if its checksum is wrong."""
    digest, tail = hashlib.sha256(), b""
    for chunk in chunks:
        tail += chunk
        digest.update(memoryview(tail)[:-_DIGEST_BYTES])
        tail = tail[-_DIGEST_BYTES:]
        yield chunk
    if digest.digest() != tail:
        raise ValueError("The array file does not match its checksum.")


def _is_intact(chunks: Iterable[bytes]) -> bool:
    try:
        for _ in verify_chunks(chunks):
            pass
    except ValueError, CorruptionError:
        return False
    return True


def _read_blocks(path: Path) -> Iterator[bytes]:
    with translate_os_errors("read the cache"), path.open("rb") as file:
        yield from iter(partial(file.read, MAX_BLOCK_BYTES), b"")


def _encode(arrays: Arrays) -> Iterator[bytes]:
    """Yield the bytes of an array file, in chunks of at most `MAX_BLOCK_BYTES`."""
    digest = hashlib.sha256()
    for section in _encode_sections(arrays):
        for start in range(0, len(section), MAX_BLOCK_BYTES):
            chunk = bytes(section[start : start + MAX_BLOCK_BYTES])
            digest.update(chunk)
            yield chunk
    yield digest.digest()


def _encode_sections(arrays: Arrays) -> Iterator[bytes | memoryview]:
    index, offset = {}, 0
    for name, array in arrays.items():
        index[name] = (array.dtype.str, array.shape, offset)
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
    header = json.dumps(index).encode()
    header += b" " * (-(_LENGTH_BYTES + len(header)) % _ALIGNMENT)
    yield len(header).to_bytes(_LENGTH_BYTES, "little") + header
    for array in arrays.values():
        yield array.ravel().view(np.uint8).data
        yield bytes(-array.nbytes % _ALIGNMENT)


def _map_file(path: Path) -> Arrays | None:
    """Return read-only views of an array file's arrays, or None if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            status = os.fstat(file.fileno())
        if not _verify_mapped_file(path, content, status):
            logger.info("The cached file %s does not match its checksum", path)
            return None
        data_start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
        return {
            name: np.frombuffer(content, dtype, int(np.prod(shape)), data_start + offset).reshape(shape)
            for name, (dtype, shape, offset) in json.loads(content[_LENGTH_BYTES:data_start]).items()
        }
    except OSError, ValueError:
        return None


def _verify_mapped_file(path: Path, content: mmap.mmap, status: os.stat_result) -> bool:
    """Check the checksum, unless the file is large and unmodified since it last passed."""
    is_large = len(content) > _MAX_ALWAYS_HASHED_BYTES
    stamp_path = path.with_name(f".{path.name}.verified")
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()
    with suppress(OSError):
        if is_large and stamp_path.read_bytes() == stamp:
            return True
    if hashlib.sha256(memoryview(content)[:-_DIGEST_BYTES]).digest() != content[-_DIGEST_BYTES:]:
        return False
    if is_large:
        with suppress(StoreError), write_atomically(stamp_path) as file:
            file.write(stamp)
    return True
