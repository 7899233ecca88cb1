"""Backup and restore. The redaction of deleted users is in `test_redaction.py`."""

import json
import shutil
import zipfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import Recommendare
from recommendare.errors import (
    CancelledError,
    FormatError,
    InputError,
    NameTakenError,
    NoLibraryError,
    NotFoundError,
    RemovedError,
    StoreError,
)
from recommendare.storage.backends import FORMAT_VERSION
from tests.durability.sample_store import SPECIAL_NAME, dump_store, populate_store


@pytest.fixture
def r():
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        r.user_rate_movie(1, 2, 4)
        r.backup("backup.zip")
        yield r


def read_raw_state(r):
    store = r.session.store
    return store.read_records(""), store.list_logs(), store.list_blobs()


def compute_recommendations(r):
    user_ids = [r.find_user(name).id for name in ("Sam", "Kim", "Ana")]
    names = [algorithm.name for algorithm in r.algorithms()]
    return {name: [r.recommend(user_id, algorithm=name, seed=1) for user_id in user_ids] for name in names}


def read_results(r):
    return dump_store(r), compute_recommendations(r), r.runs(), r.history(99)


def rewrite_member(member, transform):
    with zipfile.ZipFile("backup.zip") as old, zipfile.ZipFile("changed.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, transform(old.read(name)) if name == member else old.read(name))
    return "changed.zip"


def create_cancelling_callback(call_index):
    call_indices = count()

    def report_progress(stage, done, total):
        if next(call_indices) == call_index:
            raise CancelledError

    return report_progress


def test_round_trip_through_mongodb_gives_identical_results(mongodb_uri):
    with Recommendare() as first:
        populate_store(first)
        # This drops the history of the deleted user, as every backup does.
        first.restore(first.backup("populated.zip").path, replace=True)
        compute_recommendations(first)
        # The saved models now lag behind, so refitting them would give other scores.
        first.rate_movies(2, {1: 1, 2: 5, 3: 1})
        expected = read_results(first)
        assert first.backup("out.zip").label == "2 libraries, 2 graphs and 1 run"
    with Recommendare(home="second", mongodb=mongodb_uri) as second:
        with pytest.raises(NoLibraryError, match="in SQLite are still there"):
            second.info()
        assert second.restore("out.zip").replaced == ()
        assert read_results(second) == expected
        second.backup("back.zip")
    with Recommendare(home="third") as third:
        third.restore("back.zip")
        assert read_results(third) == expected
        assert third.undo().label == "Rated 3 films"


def test_single_library_can_be_backed_up_or_restored():
    with Recommendare() as r, Recommendare(home="other") as other:
        populate_store(r)
        assert r.backup("special.zip", SPECIAL_NAME).label == "1 library, 0 graphs and 0 runs"
        r.backup("all.zip")
        with pytest.raises(NotFoundError, match="Did you mean 'classroom'"):
            other.restore("all.zip", "clasroom")
        other.restore("all.zip", "classroom")
        assert ([info.name for info in other.libraries()], other.runs()) == (["classroom"], [])
        other.restore("special.zip")
        assert (len(other.libraries()), other.ratings(1)[600]) == (2, 0.5)


def test_restore_requires_replace_and_preserves_other_libraries_and_allocated_ids(backend, r):
    user_id = r.register_user()
    r.user_rate_movie(1, 2, 1)
    with pytest.raises(NameTakenError, match="2 changes that the backup lacks will be lost"):
        r.restore("backup.zip")
    assert r.ratings(1)[2] == 1
    r.load("classroom", "spare", prepare=False)
    r.restore("backup.zip", replace=True)
    assert (r.ratings(1)[2], r.has_user(user_id), len(r.libraries())) == (4, False, 2)
    assert r.register_user() != user_id
    records, logs, blobs = read_raw_state(r)
    assert len(records) == len(logs) == len(blobs) == 2


def test_restore_warning_names_dataset_missing_from_backup(backend, run):
    Path("club.csv").write_text(header := "user,item,rating\n1,1,5\n2,1,3\n")
    Path("ring.txt").write_text("a b\n")
    for command in ("load club.csv --no-prepare", "friends load ring.txt", "backup old.zip", "load club.csv"):
        assert run(command).status == 0
    assert "lost" not in run("restore old.zip", "n\n").err
    Path("club.csv").write_text(f"{header}3,1,4\n")
    Path("ring.txt").write_text("a b\nb c\n")
    for command in ("load club.csv --no-prepare", "friends delete ring --yes", "friends load ring.txt"):
        assert run(command).status == 0
    warning = run("restore old.zip", "n\n").err
    assert "its current data set (3 ratings) will be lost for good" in warning
    assert "The backup has a different data set (2 ratings)" in warning
    assert "its current data set (2 friendships) will be lost for good" in warning
    assert warning.count("has every change") == 1, "only the bundled graph is the same"
    run("rate 1 1 2")
    assert "1 change that the backup lacks and its current data set" in run("restore old.zip", "n\n").err


def test_write_to_replaced_library_raises_removed_error(backend, r):
    with Recommendare("classroom", live=False) as other:
        r.restore("backup.zip", replace=True)
        with pytest.raises(RemovedError, match="replaced by a backup"):
            other.user_rate_movie(1, 2, 1)
        other.reopen()
        other.user_rate_movie(1, 2, 3)
    assert r.ratings(1)[2] == 3


def test_cancellation_at_any_point_changes_nothing(r):
    before = read_raw_state(r), Path("backup.zip").read_bytes()
    for operation in (
        lambda **options: r.backup(overwrite=True, **options),
        lambda **options: r.restore(replace=True, **options),
    ):
        for call_index in count():
            shutil.copy("backup.zip", "copy.zip")
            try:
                operation(path="copy.zip", progress=create_cancelling_callback(call_index))
                break
            except CancelledError:
                assert (read_raw_state(r), Path("copy.zip").read_bytes()) == before
        assert call_index > 0


def test_failed_backup_overwrites_no_file(r, home):
    with pytest.raises(InputError, match="exists already"):
        r.backup("backup.zip")
    with pytest.raises(InputError, match="zip"):
        r.backup(home / "recommendare.sqlite3", overwrite=True)
    with pytest.raises(StoreError, match="No such file"):
        r.backup("nowhere/backup.zip")
    with Recommendare(home="empty") as empty, pytest.raises(NotFoundError, match="nothing to back up"):
        empty.backup("backup.zip", overwrite=True)
    assert r.preview_restore("backup.zip").backup.current == "classroom"


def test_corrupt_backup_is_rejected_or_restores_identical_data(r):
    content, ratings = Path("backup.zip").read_bytes(), r.ratings(1)

    @given(st.integers(0, len(content) - 1), st.integers(1, 255), st.booleans())
    def check_corruption(offset, mask, is_truncated):
        tail = b"" if is_truncated else content[offset + 1 :]
        Path("corrupt.zip").write_bytes(content[:offset] + bytes([content[offset] ^ mask]) + tail)
        before = read_raw_state(r)
        try:
            r.restore("corrupt.zip", replace=True)
        except FormatError:
            assert read_raw_state(r) == before
        assert r.ratings(1) == ratings

    check_corruption()


@pytest.mark.parametrize(
    ("member", "transform"),
    [
        ("0/arrays", lambda old: old[:-40] + old[-32:]),
        ("0/changes.json", lambda old: b"[]"),
        ("0/changes.json", lambda old: old.replace(b"[4.0,", b'["four",')),
        ("recommendare.json", lambda old: old.replace(b"library:classroom", b"pending:classroom")),
        ("recommendare.json", lambda old: old.replace(b"library:classroom", b"library:other")),
        ("recommendare.json", lambda old: old.replace(b'"runs": {}', b'"runs": {"library:x": ""}')),
    ],
)
def test_valid_zip_with_invalid_content_changes_nothing(r, member, transform):
    before = read_raw_state(r)
    with pytest.raises(FormatError, match="not a whole backup"):
        r.restore(rewrite_member(member, transform), replace=True)
    assert read_raw_state(r) == before


def test_backup_of_newer_format_is_rejected(r):
    newer = rewrite_member(
        "recommendare.json", lambda old: json.dumps(json.loads(old) | {"format": FORMAT_VERSION + 1})
    )
    with pytest.raises(StoreError, match="newer Recommendare"):
        r.restore(newer, replace=True)


def test_destructive_commands_describe_the_loss_and_require_confirmation(r, run, run_json):
    r.user_rate_movie(1, 2, 1)
    for command, warning in [
        ("backup backup.zip", "backup.zip exists already, and will be replaced"),
        ("restore backup.zip", "1 change that the backup lacks will be lost"),
        ("delete-library classroom", "2 changes that people made"),
    ]:
        for answer in ("", "n\n"):
            result = run(command, answer)
            assert (result.status, result.out, warning in result.err) == (1, "", True)
    assert r.ratings(1)[2] == 1
    assert run_json("restore backup.zip --yes")["replaced"] == [
        {"kind": "library", "name": "classroom", "changes": 1}
    ]
    r.reopen()
    assert r.ratings(1)[2] == 4
    assert Path(run_json("backup")["path"]).match("recommendare-????-??-??.zip")
