"""Which library a load replaces, and when it refuses to because ids or values would change meaning."""

import socket
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from recommendare import Movie, Recommendare, User
from recommendare.errors import NameTakenError
from recommendare.storage import schema
from recommendare.storage.change_log import Change
from tests.support.libraries import generate_ratings, load_rows
from tests.support.movielens import RATINGS, write_ml_100k

MOVIE_ROWS = [(1, 1, 5), (1, 2, 3), (2, 1, 4)]
BOOK_ROWS = [(1, 1, 1), (3, 7, 2)]


@pytest.fixture
def r():
    with Recommendare() as r:
        yield r


def write_ratings(directory, rows):
    path = Path(directory, "ratings.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "user,item,rating\n" + "".join(f"{user},{item},{rating}\n" for user, item, rating in rows)
    )
    return path


def load_table(r, source, name=None, **options):
    return r.load(source, name, top=5, prepare=False, **options)


def get_rating_counts(r):
    return {info.name: info.ratings for info in r.libraries()}


def test_each_path_creates_and_reloads_its_own_library(backend, r):
    load_table(r, write_ratings("films/data", MOVIE_ROWS))
    r.user_rate_movie(2, 2, 1)
    info = load_table(r, write_ratings("books/data", BOOK_ROWS))
    assert (info.name, "'data' has another source" in info.notes[0]) == ("data-2", True)
    assert get_rating_counts(r) == {"data": 3, "data-2": 2}
    assert load_table(r, write_ratings("films/data", [*MOVIE_ROWS, (4, 1, 2)])).name == "data"
    assert r.ratings(2) == {1: 4, 2: 1}
    r.delete_library("data")
    assert load_table(r, write_ratings("books/data", BOOK_ROWS[:1])).name == "data-2"
    assert get_rating_counts(r) == {"data-2": 1}


def test_in_memory_table_replaces_only_identical_content_or_by_name(backend, r):
    names = [load_table(r, rows).name for rows in (MOVIE_ROWS, BOOK_ROWS, MOVIE_ROWS, BOOK_ROWS)]
    assert names == ["table", "table-2", "table", "table-2"]
    load_table(r, BOOK_ROWS[:1], "table")
    assert get_rating_counts(r) == {"table": 1, "table-2": 2}


def test_source_is_identified_by_resolved_path(r, monkeypatch, tmp_path):
    load_table(r, write_ratings("films/data", MOVIE_ROWS))
    write_ratings("films/data", MOVIE_ROWS[:2])
    write_ratings("books/data", BOOK_ROWS)
    Path("link").symlink_to("films")
    assert load_table(r, tmp_path / "books/../link/data/ratings.csv").name == "data"
    Path("link").unlink()
    Path("link").symlink_to("books")
    assert load_table(r, "link/data/ratings.csv").name == "data-2"
    write_ratings("films/data", MOVIE_ROWS[:1])
    for directory, expected_name in (("films", "data"), ("books", "data-2")):
        monkeypatch.chdir(tmp_path / directory)
        assert load_table(r, "data/ratings.csv").name == expected_name
    assert get_rating_counts(r) == {"data": 1, "data-2": 2}


def test_identical_copy_does_not_become_the_source(r):
    load_table(r, write_ratings("films/data", MOVIE_ROWS))
    assert load_table(r, write_ratings("copy/data", MOVIE_ROWS)).name == "data"
    assert load_table(r, write_ratings("copy/data", BOOK_ROWS)).name == "data-2"


def test_replacing_by_name_changes_the_source(r):
    load_table(r, write_ratings("films/data", MOVIE_ROWS))
    load_table(r, write_ratings("books/data", BOOK_ROWS), "data")
    assert load_table(r, "films/data/ratings.csv").name == "data-2"
    assert load_table(r, write_ratings("books/data", BOOK_ROWS[:1])).name == "data"


def test_one_path_on_two_hosts_is_two_sources_only_in_a_shared_store(backend, r, monkeypatch):
    load_table(r, write_ratings("data", MOVIE_ROWS))
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    expected_name = "data-2" if backend == "mongodb" else "data"
    assert load_table(r, write_ratings("data", BOOK_ROWS)).name == expected_name


def test_file_and_bundled_dataset_do_not_replace_each_other(r):
    load_table(r, write_ratings("classroom", MOVIE_ROWS))
    assert r.load("classroom", prepare=False).name == "classroom-2"
    assert get_rating_counts(r)["classroom"] == 3


def test_library_without_source_adopts_source_with_same_content(r):
    path = write_ratings("data", MOVIE_ROWS)
    load_table(r, path)
    r.session.library.commit(lambda: ("As in format 1", [Change(*schema.SOURCE_KEY, None)]))
    assert load_table(r, write_ratings("other/data", BOOK_ROWS)).name == "data-2"
    # An unusable side table changes the notes, and so the fingerprint.
    Path("data/people.csv").write_text("id,name\n99,Zed\n")
    assert load_table(r, path).name == "data"
    assert load_table(r, write_ratings("data", MOVIE_ROWS[:1])).name == "data"


def test_library_created_concurrently_is_not_replaced(backend, r):
    stages = []

    def load_concurrently(stage, done, total):
        if "Saving" in stages and stage not in ("Saving", "Indexing") and not other.libraries():
            load_table(other, BOOK_ROWS)
        stages.append(stage)

    with Recommendare() as other:
        assert r.load(generate_ratings(0, 9, 12)[0], progress=load_concurrently).name == "table-2"
    assert get_rating_counts(r)["table"] == 2


def test_reload_reports_removed_and_changed_ratings(run):
    run(f"load {write_ratings('data', MOVIE_ROWS)} --no-prepare")
    assert "Replaced" not in run("load data/ratings.csv --no-prepare").out
    output = run(f"load {write_ratings('data', [(1, 1, 4), (1, 2, 3), (5, 5, 5)])} --no-prepare").out
    assert "which had 3 ratings of 2 films by 2 people: 1 rating removed and 1 changed." in output


@pytest.mark.parametrize("convert_id", [int, "u{}".format])
def test_reload_counts_match_reference_implementation(r, monkeypatch, convert_id):
    monkeypatch.setattr("recommendare.data.sparse.BLOCK_NNZ", 50)
    old_rows = generate_ratings(0, 30, 20)[0]
    new_rows = [
        (user if user % 7 else convert_id(user + 99), *rest) for user, *rest in generate_ratings(1, 25, 16)[0]
    ]
    old, new = ({(user, movie): rating for user, movie, rating in rows} for rows in (old_rows, new_rows))
    load_rows(r, old_rows)
    changed_count = sum(old[key] != new[key] for key in old.keys() & new.keys())
    expected = f"{len(old.keys() - new.keys())} ratings removed and {changed_count} changed"
    assert expected in load_rows(r, new_rows).notes[0]


def test_reload_rejects_swapped_user_ids(backend, r):
    path = write_ratings("club", MOVIE_ROWS)
    Path("club/people.csv").write_text("id,name\n1,Ann\n2,Bo\n")
    load_table(r, path)
    r.user_rate_movie(1, 2, 1)
    Path("club/people.csv").write_text("id,name\n2,Ann\n1,Bo\n")
    with pytest.raises(NameTakenError, match=r"other people \(1 was Ann, and would be Bo\)"):
        load_table(r, path)
    assert r.ratings(r.find_user("Ann").id) == {1: 5, 2: 1}


ANN = {"name": "Ann", "age": 30, "gender": "F", "occupation": "vet", "zip_code": "02139"}
ANONYMOUS = ANN | {"name": ""}


@pytest.mark.parametrize(
    ("old_profiles", "new_profiles", "is_accepted"),
    [
        ([ANN], [ANN | {"name": "Anne"}], True),
        ([ANN], [ANN | {"name": "ann lee"}], True),
        ([ANN], [ANN | {"occupation": "cook", "zip_code": "94043"}], True),
        ([ANN], [ANN | {"name": "Cy"}], False),
        ([ANN], [ANONYMOUS], False),
        ([{"name": "Member 10001"}], [{"name": "Member 10002"}], False),
        ([{"name": "Ann"}, {"name": "Anna"}], [{"name": "Anna"}, {"name": "Ann"}], False),
        ([ANN, ANN | {"zip_code": "1"}], [ANN | {"zip_code": "1"}, ANN], False),
        (
            [{"name": "Ann"}, {"name": "Anna"}],
            [{"name": "Anna", "age": 60}, {"name": "Ann", "age": 30}],
            False,
        ),
        (
            [{"name": "Student A"}, {"name": "Student B"}],
            [{"name": "Student B"}, {"name": "Student C"}],
            False,
        ),
        ([ANN], [ANN | {"name": "Anne", "age": 61, "gender": "M"}], False),
        ([ANN], [ANN | {"age": 71, "gender": "M", "zip_code": "99999"}], False),
        ([ANN | {"name": "Anm"}], [ANN], True),
        ([{}], [ANN], True),
        ([ANONYMOUS], [ANONYMOUS | {"age": 31, "occupation": "cook"}], True),
        ([ANONYMOUS], [ANONYMOUS | {"age": 20, "gender": "M"}], False),
        ([{"age": 25}, {"age": 24}], [{"age": 26}, {"age": 25}], True),
        ([{"gender": "F"}, {"gender": "M"}], [{"gender": "M"}, {"gender": "F"}], False),
    ],
)
def test_reload_accepts_corrected_profile_and_rejects_other_user(r, old_profiles, new_profiles, is_accepted):
    def load_profiles(profiles):
        load_rows(r, MOVIE_ROWS, users=[User(id, **fields) for id, fields in enumerate(profiles, 1)])

    load_profiles(old_profiles)
    r.mark_movie(1, 2, "watchlist")
    if is_accepted:
        load_profiles(new_profiles)
    else:
        with pytest.raises(NameTakenError):
            load_profiles(new_profiles)
    assert r.user(1) == User(1, **(new_profiles if is_accepted else old_profiles)[0])


def test_profile_edits_and_users_without_entries_do_not_block_reload(r):
    load_rows(r, MOVIE_ROWS, users=[User(1, "Ann"), User(2, "Bo")])
    r.update_user(1, {"name": "Me"})
    load_rows(r, MOVIE_ROWS, users=[User(1, "Ann"), User(2, "Cy")])
    load_rows(r, MOVIE_ROWS[2:], users=[User(2, "Cy")])
    assert (r.user(1).name, r.user(2).name) == ("Me", "Cy")
    r.undo()
    assert r.user(1).name == "Ann"
    with pytest.raises(NameTakenError, match="was Ann, and would be Di"):
        load_rows(r, MOVIE_ROWS, users=[User(1, "Di")])


@pytest.mark.parametrize("history_length", [2, 30])
def test_anonymous_users_are_identified_by_their_ratings(r, history_length):
    rng = np.random.default_rng(0)
    rows = [
        (user, int(movie), int(rng.integers(1, 6)))
        for user in (1, 2, 3)
        for movie in rng.choice(200, history_length, replace=False)
    ]
    load_rows(r, rows)
    r.user_rate_movie(1, rows[-1][1], 1)
    with pytest.raises(NameTakenError, match="another user's ratings"):
        load_rows(r, [({1: 2, 2: 1}.get(user, user), *rest) for user, *rest in rows])
    load_rows(r, [*rows[1:], (1, 500, 3), (1, 501, 4)])
    assert r.ratings(1)[501] == 4


@pytest.mark.parametrize(
    ("old_titles", "new_titles", "is_accepted"),
    [
        (["Alien", "Aliens"], ["Aliens", "Alien"], False),
        (["Rocky II", "Heat"], ["Rocky III", "Heat"], False),
        (["Alein", "Matrix"], ["Alien", "The Matrix"], True),
    ],
)
def test_reload_accepts_corrected_title_and_rejects_sequel(r, old_titles, new_titles, is_accepted):
    load_rows(r, MOVIE_ROWS, [Movie(id, title) for id, title in enumerate(old_titles, 1)])
    r.user_rate_movie(2, 1, 1)
    with nullcontext() if is_accepted else pytest.raises(NameTakenError, match="other films"):
        load_rows(r, MOVIE_ROWS, [Movie(id, title) for id, title in enumerate(new_titles, 1)])
    assert r.movie(1).title == (new_titles if is_accepted else old_titles)[0]


def test_reload_rejects_id_with_another_users_ratings(r):
    load_rows(r, [(1, 1, 5), (1, 2, 3), (2, 1, 4), (2, 3, 2)])
    r.user_rate_movie(1, 3, 4)
    with pytest.raises(NameTakenError, match="another user's ratings"):
        load_rows(r, [(2, 1, 5), (2, 2, 4), (1, 1, 4), (1, 3, 2)])


def test_single_rating_does_not_identify_a_user(r):
    load_rows(r, [(1, 1, 5), (2, 1, 4), (2, 3, 2)])
    r.user_rate_movie(1, 3, 4)
    load_rows(r, [(1, 1, 4), (2, 1, 4), (2, 3, 2), (3, 1, 5)])
    assert r.ratings(1) == {1: 4, 3: 4}


def test_partial_user_table_is_used_after_a_user_is_added(r):
    path = write_ratings("club", MOVIE_ROWS)
    Path("club/people.csv").write_text("id,name\n1,Ann\n2,Bo\n")
    load_table(r, path)
    load_table(r, write_ratings("club", [*MOVIE_ROWS, (3, 1, 2)]))
    assert r.user(1).name == "Ann"


def test_untitled_table_does_not_replace_titled_table(backend, r, tmp_path):
    r.load(write_ml_100k(tmp_path / "tiny"), prepare=False)
    r.user_rate_movie(r.register_user(), 6, 5)
    with pytest.raises(NameTakenError, match=r"no titles.*was Toy Story"):
        load_table(r, RATINGS, "tiny")
    assert r.movie(6).title == "Heat"


def test_rated_movie_can_gain_but_not_lose_its_title(r):
    rows, movies, _ = generate_ratings(0, 9, 40)
    load_rows(r, rows)
    r.user_rate_movie(1, 1, 0.5)
    load_rows(r, rows, movies)
    with pytest.raises(NameTakenError, match="was Film 1"):
        load_rows(r, rows, [Movie(1), *movies[1:]])


def test_reload_rejects_shifted_scale_with_same_maximum(r):
    r.load([(1, 1, 0), (1, 2, 10), (2, 1, 5)], "scores", prepare=False)
    r.user_rate_movie(r.register_user(), 1, 5)
    with pytest.raises(NameTakenError, match="shifted by 5"):
        r.load([(1, 1, -5), (1, 2, 5), (2, 1, 0)], "scores", prepare=False)


def test_graphs_with_one_file_name_do_not_replace_each_other(backend, r):
    for directory, edges in (("school", "a b\n"), ("work", "c d\nd e\n")):
        Path(directory).mkdir()
        Path(directory, "edges.txt").write_text(edges)
        r.load_graph(f"{directory}/edges.txt")
    assert [r.get_graph_info(name).friendships for name in ("edges", "edges-2")] == [1, 2]
