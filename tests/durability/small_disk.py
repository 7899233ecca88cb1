"""Scenarios on a real 4 MB file system. `test_disk_faults.py` runs each in its own mount namespace."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from recommendare import Recommendare
from recommendare.errors import StoreError

MOUNT_POINT = Path("disk").absolute()
BACKUP_PATH = MOUNT_POINT / "backup.zip"
FILLER_PATH = MOUNT_POINT / "filler"


def fill_disk(free_bytes=0):
    reserved_path = MOUNT_POINT / "reserved"
    reserved_path.write_bytes(bytes(free_bytes))
    with suppress(OSError):
        FILLER_PATH.write_bytes(bytes(2**23))
    reserved_path.unlink()


def free_disk():
    FILLER_PATH.unlink()


def describe_problems():
    problems = (finding for finding in Recommendare.doctor() if finding.status == "problem")
    return " ".join(f"{finding.detail} {finding.advice}" for finding in problems)


def check_full_disk():
    with Recommendare() as r:
        fill_disk()
        with pytest.raises(StoreError, match="disk is full"):
            r.user_rate_movie(1, 2, 1)
        for operation in (
            lambda: r.load("classroom", "second"),
            lambda: r.restore(BACKUP_PATH, replace=True),
            lambda: r.backup(BACKUP_PATH, overwrite=True),
        ):
            with pytest.raises(StoreError, match="No space left"):
                operation()
        # Reads still work, with models that cannot be saved, and so does a backup to another disk.
        assert r.recommend(1, algorithm="item-knn")
        r.backup("other-disk.zip")
        assert "Free some space" in describe_problems()
        free_disk()
        r.user_rate_movie(1, 4, 2)
    fill_disk()
    with pytest.raises(StoreError, match=r"disk is full|(room|space) on the disk"):
        Recommendare().user_rate_movie(1, 2, 1)
    free_disk()
    # The disk fills up at each stage of a restore in turn, until there is space for all of it.
    for free_bytes in range(0, 2**20, 2**14):
        fill_disk(free_bytes)
        with suppress(StoreError), Recommendare() as r:
            r.restore(BACKUP_PATH, replace=True)
        free_disk()
        with Recommendare() as r:
            if 4 not in r.ratings(1):
                return
    pytest.fail("The restore did not succeed with 1 MB free.")


def check_read_only_disk():
    subprocess.run(["mount", "-o", "remount,ro", MOUNT_POINT], check=True)
    with pytest.raises(StoreError, match="writable"):
        Recommendare().user_rate_movie(1, 2, 1)
    assert "read-only" in describe_problems()
    subprocess.run(["mount", "-o", "remount,rw", MOUNT_POINT], check=True)


SCENARIOS = {"full": check_full_disk, "read_only": check_read_only_disk}


def main(scenario):
    MOUNT_POINT.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", MOUNT_POINT], check=True)
    os.environ["RECOMMENDARE_HOME"] = str(MOUNT_POINT / "home")
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        r.user_rate_movie(1, 2, 4)
        r.backup(BACKUP_PATH)
    SCENARIOS[scenario]()
    with Recommendare() as r:
        assert (r.ratings(1)[2], len(r.libraries())) == (4, 1)
    assert "damaged" not in describe_problems()


if __name__ == "__main__":
    main(sys.argv[1])
