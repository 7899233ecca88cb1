from concurrent.futures import ThreadPoolExecutor

import pytest

from recommendare import Movie, Recommendare
from recommendare.errors import InputError, NotFoundError
from tests.support.libraries import create_library, generate_ratings


@pytest.fixture
def r():
    with Recommendare() as r:
        r.load("classroom")
        yield r


def test_write_is_visible_to_other_clients(backend, r):
    with Recommendare() as live, Recommendare(live=False) as polling:
        before = live.recommend(1)
        assert polling.recommend(1) == before
        r.user_rate_movie(1, before[0].movie_id, 1)
        assert live.recommend(1) == r.recommend(1) != before == polling.recommend(1)
        assert (polling.refresh(), polling.refresh()) == (True, False)
        assert polling.recommend(1) == r.recommend(1)


def test_concurrent_registrations_get_unique_ids(backend, r):
    with Recommendare() as other, ThreadPoolExecutor(4) as pool:
        user_ids = list(pool.map(lambda n: (r, other)[n % 2].register_user({"age": n}), range(16)))
    assert [r.user(id).age for id in user_ids] == list(range(16))


def test_large_batch_is_committed_and_undone_atomically(backend):
    ratings = {movie_id: movie_id % 5 + 0.5 for movie_id in range(1, 1001)}
    with create_library([(1, 1, 5)], [Movie(movie_id) for movie_id in ratings]) as r:
        with pytest.raises(InputError):
            r.rate_movies(1, ratings | {1000: 6})
        assert r.ratings(1) == {1: 5}
        r.rate_movies(1, ratings)
        with Recommendare() as other:
            assert other.ratings(1) == ratings
            assert other.undo().label == "Rated 1,000 films"
        assert r.ratings(1) == {1: 5}


def test_repeated_undo_stops_at_the_dataset(r):
    r.user_rate_movie(1, 1, 2)
    r.remove_rating(1, 1)
    r.update_user(1, {"age": None})
    assert r.user(1).age is None
    for rating in (None, 2, 5):
        r.undo()
        assert (r.ratings(1).get(1), r.user(1).age) == (rating, 21)
    with pytest.raises(NotFoundError, match="nothing to undo"):
        r.undo()


def test_undo_of_earlier_edit_preserves_later_edits(r):
    r.rate_movies(1, {2: 1, 4: 1})
    earlier_edit = r.last_edit
    r.user_rate_movie(1, 2, 3)
    r.undo(earlier_edit)
    assert (r.ratings(1)[2], 4 in r.ratings(1)) == (3, False)


def test_undo_cannot_orphan_a_rating(r):
    movie_id = r.add_movie({"title": "Arrival"})
    addition = r.last_edit
    r.user_rate_movie(1, movie_id, 3)
    with pytest.raises(InputError, match="later change"):
        r.undo(addition)
    r.undo()
    r.undo()
    assert r.search_movies("arrival") == []
    assert len(r.recommend(1, 99)) == 4
    assert r.add_movie({"title": "Dune"}) != movie_id


def test_deleted_user_is_absent_until_deletion_is_undone():
    with create_library(*generate_ratings(0, 9, 12)) as r:
        before = r.recommend(1, 99, "hybrid")
        user_id = r.register_user({"name": "Sam"})
        r.rate_movies(user_id, dict.fromkeys(range(1, 13), 5))
        r.delete_user(user_id)
        deletion = r.last_edit
        assert (r.recommend(1, 99, "hybrid"), r.search_users("sam")) == (before, [])
        assert r.register_user() != user_id
        r.undo(deletion)
        assert (r.user(user_id).name, len(r.ratings(user_id))) == ("Sam", 12)
