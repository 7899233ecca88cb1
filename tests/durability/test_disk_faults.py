"""A full or read-only disk, and corruption: the error says how to recover, and no data is modified."""

import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from recommendare import Recommendare, RecommendareError
from recommendare.errors import CorruptionError
from recommendare.storage.backends import SQLITE_FILE_NAME
from recommendare.storage.model_repository import read_model_records
from tests.durability.sample_store import populate_store
from tests.durability.settings import LONG, SEED

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def r():
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        for rating in (1, 2, 3, 4):
            r.user_rate_movie(1, 2, rating)
        r.prepare("item-knn")
        r.backup("backup.zip")
        yield r


def find_problems():
    return {
        finding.subject: finding
        for finding in Recommendare.doctor()
        if finding.status != "ok" and "MB free" not in finding.detail
    }


def corrupt_blob(store, blob_id):
    store.write_blob(blob_id, [block[::-1] for block in store.read_blob(blob_id)])


@pytest.mark.parametrize("scenario", ["full", "read_only"])
def test_full_or_read_only_file_system_loses_no_data(scenario):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        pytest.skip("unprivileged mount namespaces are not available")
    script = Path(__file__).with_name("small_disk.py")
    subprocess.run([*UNSHARE_COMMAND, sys.executable, "-P", script, scenario], check=True)


@pytest.mark.parametrize("corrupt", [lambda entry: entry.replace("2.0", "5.0"), lambda entry: None])
def test_corrupt_log_is_unmodified_until_restored(backend, r, run, corrupt):
    store, log_id = r.session.store, r.session.library.change_log.log_id
    entries = store.read_log(log_id, 0)
    store.delete_log(log_id)
    for position, entry in enumerate([*entries[:2], corrupt(entries[2]), *entries[3:]]):
        if entry:
            store.append(log_id, position, entry)
    damaged = store.read_log(log_id, 0)
    for command in (
        "rate 1 2 5",
        "load classroom",
        "backup backup.zip --yes",
        "restore backup.zip",
        "delete-library classroom",
    ):
        result = run(command)
        assert (result.status, "damaged" in result.err) == (1, True)
    assert store.read_log(log_id, 0) == damaged
    assert "recommendare restore" in find_problems()["Library classroom"].advice
    assert run("restore backup.zip --yes").status == 0
    r.reopen()
    assert (r.ratings(1)[2], find_problems()) == (4, {})


def test_corrupt_record_does_not_affect_other_libraries(backend, r, run):
    r.load("classroom", "intact", prepare=False)
    r.session.store.write_record("library:classroom", "{")
    assert list(find_problems()) == ["Library classroom"]
    for command in (
        "rate 1 2 5",
        "libraries",
        "backup intact.zip --library intact",
        "restore backup.zip --yes",
    ):
        assert run(command).status == 0
    assert find_problems() == {}


@pytest.mark.parametrize("cached", [True, False])
def test_corrupt_dataset_is_repaired_by_following_doctor_advice(backend, r, home, run, cached):
    corrupt_blob(r.session.store, r.session.library.pointer["blob"])
    if cached:
        assert "whole copy" in find_problems()["Library classroom"].advice
        assert run("backup now.zip").status == run("restore now.zip --yes").status == 0
    else:
        shutil.rmtree(home / "cache")
        assert "Load it again" in run("recommend 1").err
        assert "load SOURCE --name classroom" in find_problems()["Library classroom"].advice
        assert run("load classroom --name classroom").status == 0
    r.reopen()
    assert (r.ratings(1)[2], find_problems()) == (4, {})


def test_corrupt_saved_model_is_refitted(backend, r, home):
    expected = r.recommend(1, algorithm="item-knn")
    for record in read_model_records(r.session.store, r.session.library.change_log.log_id).values():
        corrupt_blob(r.session.store, record["blob"])
    shutil.rmtree(home / "cache")
    assert find_problems()["Models of classroom"].status == "warning"
    r.reopen()
    assert (r.recommend(1, algorithm="item-knn"), find_problems()) == (expected, {})


def test_doctor_detects_bit_rot_in_cached_file(r):
    directory = r.session.repository.array_store.get_cache_directories()[r.session.library.pointer["blob"]]
    status = (copy := directory / "stored").stat()
    with copy.open("r+b") as file:
        file.seek(-40, os.SEEK_END)
        file.write(b"decay")
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert str(directory) in find_problems()["Cache"].advice
    shutil.rmtree(directory)
    r.reopen()
    assert (r.ratings(1)[2], find_problems()) == (4, {})


def test_random_sqlite_corruption_gives_correct_ratings_or_an_error(r, home):
    ratings = r.ratings(1)
    r.close()
    content = (file := home / SQLITE_FILE_NAME).read_bytes()
    used_offsets = [offset for offset, byte in enumerate(content) if byte]

    rng, outcomes = random.Random(SEED), Counter()
    for _ in range(3000 if LONG else 60):
        offset = rng.choice(used_offsets)
        garbage = rng.choice([bytes, rng.randbytes])(rng.choice([1, 1, 30, 5000]))
        file.write_bytes(damaged := content[:offset] + garbage + content[offset + len(garbage) :])
        problems = find_problems()
        try:
            with Recommendare() as reopened:
                assert reopened.ratings(1) == ratings
            outcomes["correct"] += 1
        except RecommendareError:
            assert problems and file.read_bytes() == damaged
            outcomes["rejected"] += 1
    print(f"\n{dict(outcomes)}")
    assert outcomes["rejected"]


def test_corrupt_sqlite_file_is_replaced_by_following_the_error_message(r, home, run):
    r.close()
    (home / SQLITE_FILE_NAME).write_bytes(b"Not a database. " * 99)
    with pytest.raises(CorruptionError, match="move it away"):
        Recommendare().restore("backup.zip", replace=True)
    (home / SQLITE_FILE_NAME).rename("damaged.sqlite3")
    assert run("restore backup.zip").status == 0
    assert find_problems() == {}


@pytest.mark.parametrize("byte_count", [0, 1, 99])
def test_truncated_sqlite_file_is_not_treated_as_new_store(r, home, run, byte_count):
    wal_content = (wal_path := home / f"{SQLITE_FILE_NAME}-wal").read_bytes()
    r.close()
    wal_path.write_bytes(wal_content)
    os.truncate(path := home / SQLITE_FILE_NAME, byte_count)
    for command in ("doctor", "libraries", "load classroom", "restore backup.zip --yes", "doctor"):
        result = run(command)
        assert (result.status, f"truncated to {byte_count} byte" in result.out + result.err) == (1, True)
    assert (path.stat().st_size, wal_path.read_bytes()) == (byte_count, wal_content)
    path.unlink()
    assert "-wal exists" in find_problems()["Store"].detail
    wal_path.unlink()
    assert "is missing, although the library 'classroom'" in find_problems()["Store"].detail
    assert (run("restore backup.zip").status, find_problems()) == (0, {})


def test_files_are_accessible_only_to_their_owner(backend, home):
    old_umask = os.umask(0)
    try:
        with Recommendare() as r:
            populate_store(r)
            r.prepare("item-knn")
            r.backup("backup.zip")
            r.export_profile(1, "export.csv")
            files = [home, *home.rglob("*"), Path("backup.zip"), Path("export.csv")]
            assert [path for path in files if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(old_umask)


def test_permissions_of_existing_home_are_restricted(r, home):
    for path in (home, home / SQLITE_FILE_NAME, home / "cache"):
        path.chmod(0o755)
    Recommendare().close()
    assert {path.stat().st_mode & 0o077 for path in (home, *home.iterdir())} == {0}
