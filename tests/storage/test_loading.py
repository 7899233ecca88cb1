import pytest

from recommendare import Movie, Recommendare
from recommendare.errors import CancelledError, FormatError, NameTakenError, NoLibraryError, NotFoundError
from tests.support.libraries import create_library, generate_ratings, load_rows
from tests.support.movielens import MOVIES, RATINGS, USERS, write_ml_100k


@pytest.fixture
def r(tmp_path):
    with Recommendare() as r:
        r.load(write_ml_100k(tmp_path / "tiny"))
        yield r


def count_dataset_blobs(r):
    """Count the blobs that are not models. More than one for each library means a leak."""
    return len(r.session.store.list_blobs()) - len(r.session.store.read_records("model:"))


def test_reload_preserves_edits(backend, r, tmp_path):
    user_id, movie_id = r.register_user({"name": "Sam"}), r.add_movie({"title": "Arrival"})
    r.rate_movies(user_id, {movie_id: 4.2, 6: 3})
    r.user_rate_movie(4, 2, 1)
    r.remove_rating(1, 1)
    fewer = [row for row in RATINGS if row[0] != 4]
    r.load(write_ml_100k(tmp_path / "fewer", fewer, MOVIES[:5], USERS[:3]), "tiny")
    with Recommendare() as reopened:
        assert reopened.ratings(user_id) == {movie_id: 4.2, 6: 3}
        assert (reopened.movie(6).title, reopened.user(4).occupation) == ("Heat", "retired")
        assert (reopened.ratings(4), reopened.ratings(1)) == ({2: 1}, {2: 3, 3: 4})
        assert len(reopened.recommend(4, 99)) == 6
        reopened.load(tmp_path / "tiny")
    assert r.ratings(4) == {1: 2, 2: 1, 4: 4, 6: 5}
    assert (r.info().people, r.info().films) == (5, 7)
    assert count_dataset_blobs(r) == 1


def test_reload_rejects_renumbered_movies(r, tmp_path):
    r.user_rate_movie(1, 6, 2)
    other = write_ml_100k(tmp_path / "other", movies=[(7 - id, *rest) for id, *rest in MOVIES])
    with pytest.raises(NameTakenError, match="other films"):
        r.load(other, "tiny")
    assert (r.movie(6).title, r.ratings(1)[6], count_dataset_blobs(r)) == ("Heat", 2, 1)
    r.load(other)
    assert 6 not in r.ratings(1)
    assert r.use("tiny").ratings == len(RATINGS) + 1


def test_reload_rejects_allocated_id_and_changed_scale():
    with create_library([(1, 1, 5)]) as r:
        user_id = r.register_user()
        r.user_rate_movie(user_id, 1, 4)
        with pytest.raises(NameTakenError, match=str(user_id)):
            load_rows(r, [(user_id, 1, 5)])
        with pytest.raises(NameTakenError, match="up to 10"):
            load_rows(r, [(1, 1, 9)], top=10)


@pytest.mark.parametrize("name", ["tiny", "new"])
def test_load_cancelled_at_any_point_changes_nothing(backend, r, tmp_path, home, name):
    directory, calls = write_ml_100k(tmp_path / "fewer", RATINGS[1:]), []
    with Recommendare(home=tmp_path / "dry_run") as dry_run:
        dry_run.load(directory, "dry_run", progress=lambda *call: calls.append(call))
        dry_run.delete_library("dry_run")
    assert len({stage for stage, _, _ in calls}) >= 3
    for last in dict.fromkeys(calls):

        def cancel(*call, last=last):
            if call[0] == last[0] and call[1] * last[2] >= last[1] * call[2]:
                raise CancelledError

        with pytest.raises(CancelledError):
            r.load(directory, name, progress=cancel)
    assert [(info.name, info.ratings) for info in r.libraries()] == [("tiny", r.info().ratings)]
    assert r.info().ratings == len(RATINGS)
    assert set(r.session.store.list_blobs()) == {path.name for path in (home / "cache/arrays").iterdir()}
    assert count_dataset_blobs(r) == 1


def test_truncated_file_changes_nothing(r, tmp_path):
    file = tmp_path / "tiny/u.data"
    file.write_bytes(file.read_bytes()[:-14])
    with pytest.raises(FormatError, match=r"u\.data"):
        r.load(file.parent)
    assert r.info().ratings == len(RATINGS)


@pytest.mark.parametrize(
    "corrupt", [lambda old: b"", lambda old: old[:-99], lambda old: old[:-99] + b"x" * 99]
)
def test_corrupt_cache_is_rebuilt(home, corrupt):
    with create_library(*generate_ratings(0, 9, 20)) as r:
        expected = r.recommend(1), r.search_movies("film 1")
    files = list(home.glob("cache/arrays/*/*"))
    assert len(files) > 1
    for file in files:
        file.write_bytes(corrupt(file.read_bytes()))
    with Recommendare() as r:
        assert (r.recommend(1), r.search_movies("film 1")) == expected


def test_deleted_library_rejects_writes_and_leaves_no_blob(backend, r):
    with Recommendare() as other:
        other.delete_library("tiny")
        with pytest.raises(NoLibraryError):
            other.info()
    with pytest.raises(NotFoundError, match="deleted"):
        r.user_rate_movie(1, 1, 1)
    assert r.session.store.list_blobs() == []


def test_text_ids_are_not_converted_to_numbers():
    with create_library([("ann", "007", 5), ("ann", "7", 2), ("bo", "7", 3)], [Movie("7", "Heat")]) as r:
        user_id = r.register_user()
        r.user_rate_movie(user_id, 7, 4)
        assert isinstance(user_id, str)
        assert (r.ratings("ann"), r.ratings(user_id)) == ({"007": 5, "7": 2}, {"7": 4})
        assert [item.movie_id for item in r.recommend(user_id)] == ["007"]
