import pytest

from recommendare import Recommendare
from recommendare.errors import InputError
from tests.support.libraries import get_movie_ids

ALGORITHMS = ["best", "slope-one", "popular"]


def test_lists_match_recommend_and_ranks_extend_beyond_count(small_library):
    comparison = small_library.compare(1, ALGORITHMS, 4)
    lists = {name: get_movie_ids(small_library.recommend(1, 4, name)) for name in ALGORITHMS}
    assert {name: [entry.id for entry in entries] for name, entries in comparison.lists.items()} == lists
    full_list = small_library.recommend(1, 100, "slope-one")
    for name, entries in comparison.lists.items():
        for rank, entry in enumerate(entries, 1):
            ranked = entry.places["slope-one"]
            assert (full_list[ranked.rank - 1].movie_id, full_list[ranked.rank - 1].score) == (
                entry.id,
                ranked.score,
            )
            assert entry.places[name].rank == rank
            assert entry.listed_by == tuple(other for other in ALGORITHMS if entry.id in lists[other])
    shared = len(set(lists["best"]) & set(lists["slope-one"]))
    assert (comparison.overlaps[0].shared, comparison.overlaps[0].jaccard) == (shared, shared / (8 - shared))


def test_compare_everyone_groups_users_by_ordered_lists(small_library):
    names = ["baseline", "hybrid"]
    same = [
        user
        for user in range(1, 41)
        if len({tuple(get_movie_ids(small_library.recommend(user, 1, name))) for name in names}) == 1
    ]
    comparison = small_library.compare_everyone(names, 1)
    assert 0 < len(same) < 40
    assert (list(comparison.same), len(comparison.different)) == (same, 40 - len(same))
    assert small_library.compare_everyone(names, people=5).notes == ("A random sample: 5 of 40 people.",)
    with pytest.raises(InputError, match="at least two"):
        small_library.compare(1, ["best", "Best"])


def test_friend_comparison_matches_textbook_example():
    with Recommendare() as r:
        agreement = r.compare_everyone(graph="romeo-and-juliet")
        capulet = r.compare("Mercutio", graph="romeo-and-juliet").lists["influence"][0]
    assert agreement.same == ("Benvolio", "Escalus", "Friar Laurence", "Mercutio", "Nurse")
    assert len(agreement.different) == 6
    assert [ranked.score for ranked in capulet.places.values()] == pytest.approx([2, 7 / 12])
