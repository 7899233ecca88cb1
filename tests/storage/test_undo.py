"""Undo in any order, and undo after the data set has been replaced."""

from itertools import permutations
from pathlib import Path

import pytest

from recommendare import Movie, Recommendare, User
from recommendare.errors import InputError
from recommendare.storage import schema
from recommendare.storage.change_log import Change
from tests.support.libraries import load_rows

ROWS = [(1, 1, 4), (2, 2, 3)]


@pytest.fixture
def r():
    with Recommendare() as r:
        load_rows(r, ROWS, top=10)
        yield r


def test_undoing_both_ratings_oldest_first_leaves_no_rating(backend, run, run_json):
    for command in ("load classroom --no-prepare", "register --name Sam", "rate Sam 1 2", "rate Sam 1 5"):
        assert run(command).status == 0
    assert run(f"undo {run_json('history')[1]['id']}").status == 0
    assert [row["rating"] for row in run_json("ratings Sam")] == [5]
    assert run("undo").status == 0
    assert run_json("ratings Sam") == []


def test_latest_remaining_rating_applies_in_every_undo_order(r):
    for order in permutations(range(4)):
        ratings, edits = dict(enumerate([2, 5, 2, None])), []
        for rating in ratings.values():
            r.user_rate_movie(1, 1, rating) if rating else r.remove_rating(1, 1)
            edits.append(r.last_edit)
        for index in order:
            r.undo(edits[index])
            del ratings[index]
            assert r.ratings(1).get(1) == [4, *ratings.values()][-1]


def test_undoing_deletion_does_not_restore_undone_rating(r):
    user = r.register_user()
    r.user_rate_movie(user, 1, 2)
    rating_edit = r.last_edit
    r.delete_user(user)
    r.undo(rating_edit)
    r.undo()
    assert r.ratings(user) == {}


def test_undoing_both_graph_edits_restores_base_graph(backend, r):
    Path("club.txt").write_text("a b\nb c\n")
    r.load_graph("club.txt")
    edits = [r.set_friendship("a", "c", are_friends, "club") for are_friends in (True, False)]
    for edit in edits:
        r.undo_in_graph("club", edit)
    assert r.get_graph_info("club").friendships == 2


@pytest.mark.parametrize("rating", [9, 4])
@pytest.mark.parametrize("is_user_deleted", [True, False])
def test_undo_rejects_rating_from_another_scale(backend, r, rating, is_user_deleted):
    user = r.register_user()
    r.user_rate_movie(user, 1, rating)
    r.delete_user(user) if is_user_deleted else r.remove_rating(user, 1)
    load_rows(r, ROWS, top=5)
    with Recommendare() as other, pytest.raises(InputError, match="another rating scale"):
        other.undo()
    assert r.info().ratings == len(ROWS)
    load_rows(r, ROWS, top=10)
    r.undo()
    assert r.ratings(user) == {1: rating}


def test_invalidation_survives_backup_and_excludes_later_ratings(r):
    r.user_rate_movie(1, 2, 4)
    r.remove_rating(1, 2)
    load_rows(r, ROWS, top=5)
    r.user_rate_movie(2, 1, 3)
    r.remove_rating(2, 1)
    r.restore(r.backup("all.zip").path, replace=True)
    r.undo()
    assert r.ratings(2)[1] == 3
    r.undo()
    with pytest.raises(InputError, match="another rating scale"):
        r.undo()


def test_undo_validates_value_inherited_from_undone_edit(r):
    r.user_rate_movie(1, 2, 4)
    r.remove_rating(1, 2)
    removal = r.last_edit
    load_rows(r, ROWS, top=5)
    r.user_rate_movie(1, 2, 1)
    r.undo(removal)
    with pytest.raises(InputError, match="another rating scale"):
        r.undo()


def test_undo_rejects_rating_above_maximum_without_invalidation_record(r):
    r.session.library.commit(lambda: ("As in format 1", [Change(schema.RATING_TABLE, "1", "2", [90, 0])]))
    r.remove_rating(1, 2)
    with pytest.raises(InputError, match="the rating 90 is above the maximum, 10"):
        r.undo()


@pytest.mark.parametrize("kind", ["person", "film"])
def test_undo_rejects_value_for_reassigned_id(r, kind):
    movies = [Movie(id, f"Film {id}") for id in range(1, 41)]
    load_rows(r, ROWS, movies, [User(1, "Ann"), User(2, "Bo")])
    r.mark_movie(1, 2, "watchlist")
    r.mark_movie(1, 2, None)
    if kind == "film":
        load_rows(r, ROWS, [movies[0], Movie(2, "Heat"), *movies[2:]], [User(1, "Ann"), User(2, "Bo")])
    else:
        load_rows(r, ROWS, movies, [User(2, "Ann"), User(1, "Bo")])
    with pytest.raises(InputError, match=f"means another {kind}"):
        r.undo()
    assert r.marks(1) == {}


def test_undo_does_not_merge_deleted_user_into_dataset_user(r):
    r.delete_user(user := r.register_user({"name": "Sam"}))
    load_rows(r, [*ROWS, (user, 1, 1)], top=10)
    with pytest.raises(InputError, match=f"the id {user} now belongs to a person of the data set"):
        r.undo()
    assert r.user(user) == User(user)


def test_deletion_is_undoable_after_compatible_reload(r):
    user = r.register_user()
    r.user_rate_movie(user, 1, 9)
    r.delete_user(user)
    load_rows(r, [*ROWS, (3, 3, 3)], top=10)
    r.undo()
    assert r.ratings(user) == {1: 9}
