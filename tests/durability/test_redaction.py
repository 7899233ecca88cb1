"""A backup holds nothing of a deleted user, and everything of the others."""

import zipfile
from pathlib import Path

import pytest

from recommendare import Recommendare
from recommendare.errors import NotFoundError
from recommendare.storage.change_log import Change
from tests.support.libraries import load_rows

PROFILE = {"name": "Zebulon", "zip_code": "ZX9 4QT", "occupation": "falconer"}
PRIVATE_TEXTS = [*PROFILE.values(), "Quillfeather", "Unlisted Picture"]


@pytest.fixture
def r():
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        yield r


def find_private_texts(path):
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
    return [text for text in PRIVATE_TEXTS if text.lower().encode() in content]


def add_user_with_history(r):
    user = r.register_user(PROFILE)
    r.update_user(user, {"name": "Quillfeather"})
    r.set_friendship(user, 1)
    r.undo()
    r.set_friendship(2, user)
    Path("history.csv").write_text("Title,Year,Rating\nToy Story,1995,4.5\nUnlisted Picture,1971,5\n")
    r.import_history(user, "history.csv")
    return user


def test_deleted_user_is_redacted_from_later_backups(backend, r):
    deleted = add_user_with_history(r)
    sam = r.register_user({"name": "Sam"})
    r.rate_movies(sam, {1: 5, 3: 2})
    Path("edges.txt").write_text(f"{sam} {deleted}\n{sam} 1\n")
    r.attach_friendships("edges.txt")
    algorithms = [algorithm.name for algorithm in r.algorithms()]
    for algorithm in algorithms:
        r.prepare(algorithm)
    assert find_private_texts(r.backup("before.zip").path) == PRIVATE_TEXTS
    r.delete_user(deleted)
    expected = [r.recommend(sam, algorithm=algorithm, seed=1) for algorithm in algorithms]
    assert find_private_texts(r.backup("after.zip").path) == []
    assert r.undo().label == "Deleted Quillfeather"

    r.restore("after.zip", replace=True)
    assert [r.recommend(sam, algorithm=algorithm, seed=1) for algorithm in algorithms] == expected
    assert (r.has_user(deleted), [friend.id for friend in r.friends_of(sam)]) == (False, [1])
    assert [r.undo().label for _ in range(3)] == ["Added 2 friendships", "Rated 2 films", "Registered Sam"]
    for undo in (r.undo, lambda: r.undo_in_graph("library")):
        with pytest.raises(NotFoundError):
            undo()


def test_undone_registration_is_redacted_and_its_id_is_not_reused(r):
    user = r.register_user(PROFILE)
    r.undo()
    assert find_private_texts(r.backup("after.zip").path) == []
    with Recommendare(home="other") as other:
        other.restore("after.zip")
        assert other.register_user() == user + 1


def test_shared_batch_is_redacted_in_label_and_in_every_table(r):
    user = r.register_user(PROFILE)
    changes = [Change("notes", str(user), "text", "Unlisted Picture"), Change("mark", "1", "2", "seen")]
    r.session.library.commit(lambda: ("Met Zebulon", changes))
    r.delete_user(user)
    assert find_private_texts(r.backup("after.zip").path) == []
    r.restore("after.zip", replace=True)
    assert (r.marks(1), r.undo().label, r.marks(1)) == ({2: "seen"}, "Met a deleted person", {})


def test_dataset_user_who_reuses_the_id_is_not_redacted(r):
    load_rows(r, [(1, 1, 5)])
    r.delete_user(user := r.register_user(PROFILE))
    load_rows(r, [(1, 1, 5), (user, 1, 3)])
    r.user_rate_movie(user, 1, 4)
    assert find_private_texts(r.backup("after.zip").path) == []
    r.restore("after.zip", replace=True)
    assert r.ratings(user) == {1: 4}


def test_restore_preview_counts_deletion_and_restored_user(r):
    def count_lost_changes(path):
        return r.preview_restore(path, "classroom").replaced[0].changes

    user = r.register_user(PROFILE)
    r.user_rate_movie(user, 1, 5)
    r.backup("before.zip")
    r.delete_user(user)
    r.backup("after.zip")
    assert (count_lost_changes("before.zip"), count_lost_changes("after.zip")) == (1, 0)
    r.undo()
    assert count_lost_changes("after.zip") == 4
    r.restore("after.zip", replace=True)
    assert (count_lost_changes("before.zip"), count_lost_changes("after.zip")) == (1, 0)
