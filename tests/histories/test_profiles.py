import csv
import json
from pathlib import Path

import pytest

from recommendare import Movie
from recommendare.errors import InputError, NotFoundError
from tests.support.libraries import load_rows

HISTORY = """Title,Year,Rating,Date
Heat,1995,9,2020-05-01
Heat,1995,2,2019-05-01
Emma,1996,6,2020-05-01
Parasite,2019,10,2020-05-02
=1+1,2013,7,
Alien,1979,,2020-05-01
Toy Story 2,1999,great,2020-05-01
"""


def get_profile(r, user):
    return r.ratings(user), r.marks(user), r.lists(user), r.kept_rows(user)


@pytest.fixture
def imported(r, sam, write):
    r.import_history(sam, write("Title,Year\nAlien,1979\nDune,2021\n", "@night; late.csv"))
    return r.import_history(sam, write(HISTORY))


def test_import_is_one_change_and_is_idempotent(r, write):
    result = r.import_history({"name": "Ann"}, write(HISTORY))
    assert [row.status for row in result.preview.rows] == (
        ["matched", "matched", "ambiguous", "not_in_catalogue", "matched", "matched", "skipped"]
    )
    ratings, marks, _, kept = get_profile(r, result.user)
    assert (ratings, marks, [row.title for row in kept]) == (
        {1: 4.5, 8: 3.5},
        {7: "seen"},
        ["Emma", "Parasite"],
    )
    assert r.import_history(result.user, write(HISTORY)).summary == "Nothing new to import"
    assert len(r.history()) == 1
    r.undo()
    assert r.info().people == 2


def test_invalid_choice_imports_nothing(r, sam, write):
    for choices, error in (({2: 999}, NotFoundError), ({70: 1}, InputError)):
        with pytest.raises(error):
            r.import_history(sam, write(HISTORY), choices)
    assert get_profile(r, sam) == ({}, {}, {}, [])


def test_later_rating_wins_whether_imported_or_entered(r, sam, write, imported):
    r.user_rate_movie(sam, 8, 1)
    result = r.import_history(sam, write(HISTORY.replace("9,2020-05-01", "8,2021-01-01")))
    assert (r.ratings(sam), result.newer_here) == ({1: 4, 8: 1}, 1)
    r.user_rate_movie(sam, 1, 2)
    r.import_history(sam, write(HISTORY))
    assert r.ratings(sam) == {1: 2, 8: 1}


def test_choice_applies_to_later_imports(r, sam, write, imported):
    row_index = [row.title for row in r.kept_rows(sam)].index("Emma")
    r.import_history(sam, r.get_kept_history(sam), {row_index: 10})
    assert r.ratings(sam)[10] == 3
    assert r.import_history(sam, write(HISTORY)).preview.rows[2].movie.id == 10
    assert r.last_edit is None


def test_added_movie_claims_its_kept_row(r, sam, imported):
    before = get_profile(r, sam)
    r.add_movie({"title": "Parasite", "year": 1982})
    r.add_movie({"title": "Emma", "year": 1997})
    assert get_profile(r, sam) == before
    movie_id = r.add_movie({"title": "parasite", "year": 2019})
    assert r.ratings(sam)[movie_id] == 5
    assert "Parasite" not in [row.title for row in r.kept_rows(sam)]
    r.undo()
    assert get_profile(r, sam) == before


@pytest.mark.parametrize("name", ["me.csv", "me.json"])
def test_exported_profile_round_trips(r, sam, imported, name):
    r.user_rate_movie(sam, 10, 4.2)
    r.mark_movie(sam, 2, "dismissed")
    r.export_profile(sam, name)
    copied_user = r.import_history({}, name).user
    assert get_profile(r, copied_user) == get_profile(r, sam)
    r.export_profile(copied_user, f"copy-{name}")
    assert sorted(Path(f"copy-{name}").read_bytes().split()) == sorted(Path(name).read_bytes().split())
    r.import_history(sam, name)
    assert r.last_edit is None


def test_untitled_movies_match_only_in_the_same_dataset(r):
    load_rows(r, [(1, 1, 4), (1, 2, 0), (2, 1, 1)], name="bare", top=4)
    r.export_profile(1, "me.csv")
    assert r.ratings(r.import_history({}, "me.csv").user) == {1: 4, 2: 0}
    load_rows(r, [(1, 1, 4), (1, 2, 0)], name="other", top=4)
    assert r.ratings(r.import_history({}, "me.csv").user) == {}


def test_bring_skips_untitled_movies_of_another_dataset_with_the_same_name(r, write):
    r.load(path := write("1,1,4\n1,2,1\n", "films/data/ratings.csv"), prepare=False)
    user = r.register_user({"name": "Ann"})
    r.user_rate_movie(user, 1, 5)
    r.load(write("7,1,2\n7,2,5\n", "books/data/ratings.csv"), prepare=False)
    assert r.ratings(r.bring("data")[user]) == {}
    r.load(write(f"{path.read_text()}2,1,3\n", path), "newer", prepare=False)
    assert r.ratings(r.bring("data")[user]) == {1: 5}


def test_export_escapes_formulas_and_requires_overwrite(r, sam, imported):
    r.export_profile(sam, "me.csv")
    cells = {cell for row in csv.reader(Path("me.csv").read_text("utf-8").splitlines()) for cell in row}
    assert {"'=1+1", "'@night; late", "3.5"} <= cells
    with pytest.raises(InputError, match="exists"):
        r.export_profile(sam, "me.csv", "letterboxd")
    r.user_rate_movie(sam, 1, 4.2)
    assert r.export_profile(sam, "me.csv", "letterboxd", overwrite=True).movie_count == 5
    lines = Path("me.csv").read_text().splitlines()
    assert lines[0] == "imdbID,tmdbID,Title,Year,Rating,WatchedDate"
    assert {"tt0113277,949,Heat,1995,4.0", ",,Alien,1979,"} <= {line.rpartition(",")[0] for line in lines}


@pytest.mark.parametrize("format", ["csv", "json", "letterboxd"])
def test_exported_recommendations_keep_their_order(r, sam, format):
    picks = [pick.movie_id for pick in r.recommend(sam, 2, "popular")]
    r.export_picks(sam, "picks", format, count=2, algorithm="popular")
    r.import_history(sam, "picks")
    assert (list(r.lists(sam).values()), r.ratings(sam), r.marks(sam)) == ([picks], {}, {})


def test_bring_copies_everything_a_user_entered(r, sam, imported):
    ann = r.register_user({"name": "Ann", "age": 30})
    assert r.friends_of(sam) == []
    r.set_friendship(sam, ann)
    movies = [Movie(1, "Parasite", 2019), Movie(2, "Alien", 1979), Movie(3, "Heat", 1995)]
    load_rows(r, [(1, 1, 10), (1, 2, 1)], movies, name="larger", top=10)
    assert [migration.summary for migration in r.travellers("made-up")] == [
        "2 ratings, 1 mark, 1 listed film, 3 kept rows, 1 friendship",
        "1 friendship",
    ]
    new_sam = r.bring("made-up", [sam])[sam]
    assert get_profile(r, new_sam)[:3] == ({1: 10, 3: 9}, {2: "seen"}, {"@night; late": [2]})
    assert r.user(r.bring("made-up")[ann]).age == 30
    assert [friend.name for friend in r.friends_of(new_sam)] == ["Ann"]
    r.export_profile(new_sam, "me.json")
    assert json.loads(Path("me.json").read_text())["films"][0]["date"] == "2020-05-01T00:00:00Z"

    r.remove_rating(new_sam, 3)
    r.mark_movie(new_sam, 2, None)
    assert r.travellers("made-up") == []

    r.user_rate_movie(new_sam, 2, 8)
    r.use("made-up")
    assert r.bring("larger") == {sam: sam}
    assert (r.ratings(sam), r.info().people) == ({1: 4.5, 7: 4, 8: 3.5}, 4)
