"""The cache of the array store: verification of its files, and their deferred deletion."""

import errno
import os
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from recommendare import Recommendare
from recommendare.config import load_settings
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.backends import open_store

LARGE_ARRAY = np.ones(9 * 2**20, np.uint8)
"""Too large to be hashed each time that it is opened."""


@pytest.fixture
def array_store(home):
    with closing(open_store(load_settings())) as store:
        yield ArrayStore(store, home / "cache")


def overwrite_cached_byte(array_store, blob_id, mtime_offset_seconds):
    path = array_store.get_cache_directories()[blob_id] / "stored"
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(b"\0")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + mtime_offset_seconds * 10**9))


def test_modified_large_file_is_verified_and_fetched_again(array_store):
    blob_id = array_store.save({"values": LARGE_ARRAY})
    array_store.open(blob_id)
    overwrite_cached_byte(array_store, blob_id, mtime_offset_seconds=1)
    assert array_store.open_cached(blob_id) is None
    assert np.array_equal(array_store.open(blob_id)["values"], LARGE_ARRAY)
    assert array_store.find_damaged_directories() == []


def test_bit_rot_in_verified_large_file_is_found_only_by_full_check(array_store):
    blob_id = array_store.save({"values": LARGE_ARRAY})
    array_store.open(blob_id)
    overwrite_cached_byte(array_store, blob_id, mtime_offset_seconds=0)
    assert array_store.open_cached(blob_id) is not None
    assert array_store.find_damaged_directories() == [array_store.get_cache_directories()[blob_id]]


@contextmanager
def deny_array_deletion():
    """Windows cannot delete a memory-mapped file. POSIX can, so the error is injected."""
    unlink = os.unlink

    def deny_unlink(path, **options):
        if Path(path).name == "stored":
            raise PermissionError(errno.EACCES, "The file is being used by another process", path)
        unlink(path, **options)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(os, "unlink", deny_unlink)
        yield


def list_cached_blobs(home):
    return {path.name for path in home.glob("cache/arrays/*")}


def list_markers(home):
    return {path.name for path in home.glob("cache/stores/*/*")}


@pytest.fixture
def undeleted_blobs(home):
    """The cached copies of a deleted library, which could not be deleted with it."""
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        blobs = list_cached_blobs(home)
        with deny_array_deletion():
            r.delete_library("classroom")
    assert blobs and list_cached_blobs(home) == blobs
    return blobs


def test_undeleted_copy_keeps_its_marker_until_a_later_start(undeleted_blobs, home):
    with deny_array_deletion():
        Recommendare().close()
    assert undeleted_blobs <= list_markers(home)
    Recommendare().close()
    assert list_cached_blobs(home) == list_markers(home) == set()


def test_next_load_deletes_undeleted_copy_and_keeps_copies_in_use(undeleted_blobs, home):
    with deny_array_deletion():
        r = Recommendare()
    with r:
        r.load("classroom", prepare=False)
    remaining = list_cached_blobs(home)
    assert remaining and not remaining & undeleted_blobs
    Recommendare().close()
    assert list_cached_blobs(home) == list_markers(home) == remaining


def test_doctor_ignores_corrupt_copy_pending_deletion(undeleted_blobs, home, run):
    for blob in undeleted_blobs:
        (home / "cache/arrays" / blob / "stored").write_bytes(b"truncated")
    with deny_array_deletion():
        assert "damaged" not in run("doctor").out
