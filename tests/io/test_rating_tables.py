from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import Movie, Recommendare, User
from recommendare.data import IdColumn, RatingTable, build_dataset
from recommendare.errors import FormatError, InputError, OptionRequiredError
from recommendare.io import read_dataset, read_ratings
from recommendare.io.source_files import SourceFile
from tests.support.movielens import write_ml_100k, write_ml_latest

ROWS = [(1, 10, 4.5), (1, 20, 3.0), (2, 10, 1.0), (2, 30, 2.5), (3, 20, 4.0)]
EXPECTED = {1: {10: 4.5, 20: 3}, 2: {10: 1, 30: 2.5}, 3: {20: 4}}
USERS, ITEMS, VALUES = map(list, zip(*ROWS, strict=True))
COLUMNS = {"stars": VALUES, "Item ID": ITEMS, "user": USERS}


@pytest.fixture
def r():
    with Recommendare(live=False) as recommendare:
        yield recommendare


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="scores.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def format_rows(template, header=""):
    return header + "".join(template.format(*row) + "\n" for row in ROWS)


def get_all_ratings(r):
    return {user: r.ratings(user) for user in EXPECTED}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (format_rows("{}::{}::{}::978300760"), "utf-8"),
        (format_rows(" {}  {} {}"), "utf-8"),
        (format_rows("{0}\t{1}\t978300760\t{2}"), "utf-16"),
        (
            format_rows("{2};{1};{0}\r\n;;", "Café club\n\n RATING ;Film;User Id\n").replace(".", ","),
            "cp1252",
        ),
        (format_rows("0,{}.0,{}.0,{},31/12/2024", ",userId,movieId,rating,date\n"), "utf-8-sig"),
        (format_rows("{},{},{}", "wer,was,note\n"), "utf-8"),
    ],
)
def test_every_dialect_and_encoding_gives_the_same_ratings(r, write_file, text, encoding):
    assert r.load(write_file(text, encoding=encoding)).scale.top == 5
    assert get_all_ratings(r) == EXPECTED


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"user": "category", "Item ID": str}),
        pd.DataFrame(COLUMNS).set_index(["user", "Item ID"]),
        COLUMNS,
        ROWS,
        np.array(ROWS),
        (np.array(USERS), ITEMS, pd.Series(VALUES)),
    ],
)
def test_frames_and_arrays_are_loaded(r, data):
    r.load(data)
    assert get_all_ratings(r) == EXPECTED


def test_parquet_keeps_the_latest_duplicate_and_detects_truncation(r, tmp_path):
    times = [datetime(2024, 1, day) for day in (9, 2, 3, 4, 5, 1)]
    frame = pl.DataFrame([*ROWS, (1, 10, 0.5)], ["user", "item", "rating"], orient="row")
    frame.with_columns(time=pl.Series(times)).write_parquet(path := tmp_path / "scores.parquet")
    assert "1 repeated rating" in r.load(path).notes[-1]
    assert get_all_ratings(r) == EXPECTED
    assert read_ratings(path).times[-1] == 1_704_067_200
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FormatError, match="damaged or cut off"):
        r.load(path)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=60))
def test_duplicates_are_resolved_by_time_then_by_line(rows):
    users, items, times = np.array(rows).T
    table = RatingTable(IdColumn(users), IdColumn(items), np.arange(1.0, len(rows) + 1), times)
    latest = {row[:2]: line for line, row in sorted(enumerate(rows, 1), key=lambda entry: entry[1][2])}
    assert build_dataset("x", table).ratings.values.tolist() == [latest[pair] for pair in sorted(latest)]


def test_leading_zeros_in_a_later_chunk_are_preserved(r, write_file):
    path = write_file("".join(f"1,{item},3\n" for item in range(400)) + "1,007,5\n")
    r.load(read_dataset(replace(SourceFile.from_path(path), block_bytes=1000)))
    assert (r.ratings(1)["7"], r.ratings(1)["007"]) == (3, 5)


def test_chosen_columns_are_used_and_reported(r, write_file):
    path = write_file(format_rows("{1},9,{0},{2}", "a,b,c,d\n"))
    info = r.load(path, columns={"user": "C", "item": 1, "rating": "4"}, top=10)
    assert (get_all_ratings(r), info.scale.top) == (EXPECTED, 10)
    assert info.notes == ("Columns: item = 'a', user = 'c', rating = 'd'. Not used: 'b'.",)


@pytest.mark.parametrize(
    ("choice", "message"),
    [(9, "no column 9"), ("grde", "Did you mean 'grade'")],
)
def test_unknown_column_error_has_the_option_and_its_choices(r, write_file, choice, message):
    with pytest.raises(OptionRequiredError, match=message) as raised:
        r.load(write_file("user,item,grade\n1,2,3\n"), columns={"rating": choice})
    assert (raised.value.field, raised.value.choices) == ("rating_column", ("user", "item", "grade"))


def test_exact_column_name_takes_precedence_over_a_normalized_match(r, write_file):
    r.load(write_file("user,item,Rating,rating\n1,2,3,4\n"), columns={"rating": "rating"})
    assert r.ratings(1) == {2: 4}


@pytest.mark.parametrize(
    ("values", "top", "expected"),
    [
        ([1, 4], 5, [1, 4]),
        ([0.5, *[4] * 30], 4, [0.5, 4]),
        ([0, 9], 10, [0, 9]),
        ([12, 87], 100, [12, 87]),
        ([-9.95, 0, 9.8], 20, [0.05, 10, 19.8]),
        ([-1, 1, 10], 10, [1, 10]),
        ([-1, 0, 1], 2, [0, 1, 2]),
    ],
)
def test_scale_is_inferred_and_reported(r, values, top, expected):
    info = r.load([("ann", item, value) for item, value in enumerate(values)])
    assert (info.scale.top, sorted(set(r.ratings("ann").values()))) == (top, expected)
    assert any("top of the scale" in note for note in info.notes)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,item,timestamp\n1,2,978300760\n", {}, "no rating column"),
        ("user,item,plays\n1,2,3\n", {}, "specify the rating column"),
        ("1 2\n3 4\n", {}, "no rating column"),
        ("1,2,978300760\n", {}, "no rating column"),
        ("1,2,3,4,5,6,7,8\n", {}, "one rating a row"),
        ("Date,Name,Year,Letterboxd URI,Rating\n2024-01-01,Heat,1995,x,4\n", {}, "recommendare import"),
        ("Const,Your Rating,Title\ntt0113277,8,Heat\n", {}, "recommendare import"),
        ("user,item,rating\n1,2,3\n\n1,3,good\n", {}, "line 4: the rating 'good'"),
        ("user,item,rating\n1,2,3\n,3,4\n", {}, "line 3: the user is missing"),
        ("user,isbn,rating\n1,9.78031E+12,3\n", {}, "line 2: .* spreadsheet"),
        ("1,2,3\n" * 25 + "1,3,55\n", {}, "line 26: the rating 55 is far"),
        ("ann,2,3\nbo,3,4\nTotal,5,7\n", {}, "line 3: .* totals"),
        ("1,2,3\n1,3,7\n", {"top": 5}, "line 2: the rating 7 is above the top"),
        ("1,2,3,01/02/2024\n", {}, "day or the month first"),
        ("user,item,rating\n1,2,3\n", {"columns": {"rating": "ratng"}}, "Did you mean 'rating'"),
        ("1,2,3\n", {"items": {"id": ["x"], "title": ["X"]}}, "ids like '2'"),
    ],
)
def test_invalid_table_error_names_the_cause_and_loads_nothing(r, write_file, text, options, message):
    with pytest.raises(FormatError, match=message):
        r.load(write_file(text), **options)
    assert r.libraries() == []


@pytest.mark.parametrize(
    ("data", "message"),
    [(([1], [1, 2], [3]), "equal lengths"), (7, "not a table"), ([(1, 2, 3.0), (1, 3, np.nan)], "row 2")],
)
def test_invalid_in_memory_data_is_rejected(r, data, message):
    with pytest.raises((InputError, FormatError), match=message):
        r.load(data)


def test_item_and_user_tables_are_joined(r, write_file):
    items = write_file(
        'Name;ID;Genre\nMatrix, The (1999);10;"Action, Sci-Fi"\nKettle (red);20;\n', "things.csv"
    )
    info = r.load(
        ROWS, items=items, people=pd.DataFrame({"id": [1, 2], "name": ["Ann", None], "age": [30, None]})
    )
    assert r.movie(10) == Movie(10, "The Matrix", 1999, ("Action", "Sci-Fi"))
    assert [r.movie(id).name for id in (20, 30)] == ["Kettle (red)", "Item 30"]
    assert r.find_user("Ann") == User(1, "Ann", 30)
    assert "lacks 1 of the 3 items" in " ".join(info.notes)


def test_title_column_can_be_the_item_id(r, write_file):
    r.load(write_file("person,title,rating\nAnn,Heat (1995),4\n"))
    assert r.movie("Heat (1995)").year == 1995


def test_sibling_movielens_tables_are_used_if_they_cover_the_ids(r, write_file, tmp_path):
    write_ml_100k(tmp_path / "set")
    info = r.load(write_file("1\t2\t4\t900000000\n2\t1\t5\t900000001\n", "set/u1.base"))
    assert (info.ratings, info.films, r.movie(2).title, r.find_user(1).age) == (2, 6, "The Matrix", 25)
    assert "u.item is not used" in " ".join(
        r.load(write_file(format_rows("{},{},{}"), "set/other.csv")).notes
    )
    assert r.movie(10).title == ""


def test_other_scale_under_movielens_file_names_is_a_generic_table(r, tmp_path):
    info = r.load(write_ml_latest(tmp_path / "set", [(1, 1, 9), (1, 2, 10), (2, 1, 7)]))
    assert (info.scale.top, r.movie(2).tmdb_id) == (10, 2002)


@pytest.mark.parametrize(
    ("edges", "pair_count"), [("1 2 1\n2 1 1\n3 2 1\n1 3 -1\n1 9 1\n", 2), ("7 8\n8 9\n", 0)]
)
def test_trust_edges_between_known_users_become_friendships(r, write_file, tmp_path, edges, pair_count):
    (tmp_path / "set").mkdir()
    write_file(format_rows("{} {} {}"), "set/ratings.txt")
    write_file(edges, "set/trust.txt")
    assert "trust.txt" in " ".join(r.load(tmp_path / "set").notes)
    assert read_dataset(tmp_path / "set").friendships.tolist() == [[0, 1], [1, 2]][:pair_count]


@pytest.mark.parametrize("source", ["filmtrust", "filmtrust/ratings.txt"])
def test_filmtrust_has_expected_counts(r, test_data, source):
    info = r.load(test_data / source)
    assert (info.name, info.ratings, info.people, info.films) == ("filmtrust", 35_494, 1508, 2071)
    assert info.scale.top == 4
