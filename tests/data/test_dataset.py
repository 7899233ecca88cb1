import numpy as np
import pytest

from recommendare import Movie, User
from recommendare.data import Dataset, IdMap, build_dataset, has_same_content
from tests.support.libraries import create_rating_table


def create_dataset(user_ids=(1, 2, 3), name="test", first_rating=4):
    first, second, third = user_ids
    rows = [(first, 10, first_rating), (second, 10, 2), (third, 20, 5)]
    table = create_rating_table(rows, times=np.array([3, 2, 1]))
    movies = [Movie(10, "Heat", 1995, ("Crime",)), Movie(20, "Alien", 1979)]
    users = [User(id, f"User {id}", age=20 + index) for index, id in enumerate(user_ids)]
    return build_dataset(name, table, movies, users, tags={(10, "heist"): 2}, friendships=[(third, first)])


@pytest.mark.parametrize("user_ids", [(1, 2, 3), ("007", "a", "b")])
def test_serialization_round_trip(user_ids):
    original = create_dataset(user_ids)
    restored = Dataset.from_arrays(original.to_arrays())
    np.testing.assert_equal(restored.to_arrays(), original.to_arrays())
    assert restored.metadata == original.metadata
    assert restored.users.ids.tolist() == list(user_ids)
    assert restored.create_rating_matrix().toarray().tolist() == [[4, 0], [2, 0], [0, 5]]
    assert (restored.ratings.times.tolist(), restored.ratings.folds) == ([3, 2, 1], None)
    assert (restored.tags.names.tolist(), restored.friendships.tolist()) == (["heist"], [[0, 2]])


def test_serialized_key_order_is_stable():
    """The fingerprint covers the order, so a change would make a reload of the same data look different."""
    names = dict.fromkeys(key.removesuffix(".utf8") for key in create_dataset().to_arrays())
    assert " ".join(name for name in names if name.count(".") < 2) == (
        "people.ids films.ids ratings.starts ratings.films ratings.values ratings.times films.titles "
        "films.other_titles films.years films.imdb films.tmdb films.genres films.twins tags.starts tags.tags "
        "tags.counts tags.names people.names people.zip_codes people.ages people.genders people.occupations "
        "people.likes friendships facts"
    )


@pytest.mark.parametrize("user_ids", [(1, 2, 3), ("a", "b", "c")])
def test_select_returns_the_given_users(user_ids):
    users = create_dataset(user_ids).users.select(np.array([0, 2]))
    assert users.ids.tolist() == [user_ids[0], user_ids[2]]
    assert (users.names[1], users.ages.tolist()) == (f"User {user_ids[2]}", [20, 22])


def test_content_comparison_ignores_only_the_name():
    assert has_same_content(create_dataset(), create_dataset(name="renamed"))
    assert not has_same_content(create_dataset(), create_dataset(first_rating=3))


def test_id_map_finds_base_and_added_ids():
    ids = IdMap(np.array([3, 7]))
    assert ids.add_id("8") == 2
    assert [ids.find_index(id) for id in (7, "7", "07", 8, 4, "x")] == [1, 1, None, 2, None, None]
    assert ids.tolist() == [3, 7, 8]
