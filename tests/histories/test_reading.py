import csv
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import Recommendare
from recommendare.errors import FormatError, OptionRequiredError
from recommendare.io.delimited import escape_formula, unescape_formula

read_history = Recommendare.read_history
LETTERBOXD_HEADER = "Date,Name,Year,Letterboxd URI"


def normalize_rows(history):
    return [(row.title, row.year, row.rating and row.rating / row.out_of) for row in history.rows]


def test_sample_histories_give_expected_ratings(test_data):
    with (test_data / "histories/expected.csv").open(encoding="utf-8") as file:
        expected = [(row["ml_latest_small_id"], float(row["stars"])) for row in csv.DictReader(file)]
    samples = sorted((test_data / "histories").iterdir())
    assert len(samples) == 8
    with Recommendare(live=False) as r:
        r.load(test_data / "ml-latest-small")
        for sample in samples:
            rows = [row for row in r.preview_import(sample).rows if row.status != "skipped" and row.rating]
            assert [(str(row.movie.id) if row.movie else "", row.rating) for row in rows] == expected, sample


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Title,Year,Rating\nAmélie,2001,4.5\nHeat,1995,2\n", "utf-8-sig"),
        ("My films\n\n TITEL ; Jahr ;Bewertung\nAmélie;2001;4,5\n;;\nHeat;1995;2\n", "cp1252"),
        ("score\tfilm\n9\tAmélie (2001)\n4\tHeat (1995)\n", "utf-16"),
        ("Amélie,2001,90\nHeat,1995,40\n", "utf-8"),
        ("Name,Year,Stars\nAmélie,2001.0,★★★★½\nHeat,1995-12-15,4/10\n", "utf-8"),
        ("Title,Year,Rating (out of 20)\nAmélie,2001,18\nHeat,1995,8\n", "utf-8"),
    ],
)
def test_every_dialect_and_notation_gives_the_same_rows(write, text, encoding):
    assert normalize_rows(read_history(write(text, encoding=encoding))) == [
        ("Amélie", 2001, 0.9),
        ("Heat", 1995, 0.4),
    ]


def test_imdb_is_recognised_by_column_order_in_any_language(write):
    rows = "tt0113277,4,2024-01-02,Vrućina,Heat,,Film,8.3,,1995,,,,\n"
    rows += "tt1,5,2024-01-02,X,X,,TV epizoda,9,,2008,,,,\n"
    history = read_history(write(",".join("abcdefghijklmn") + "\n" + rows))
    assert (history.source, normalize_rows(history)[0]) == ("IMDb", ("Vrućina", 1995, 0.4))
    assert [row.not_a_film for row in history.rows] == ["", "TV epizoda"]


def test_blank_rating_means_seen_except_in_an_imdb_list(write):
    assert [row.mark for row in read_history(write("Title,Rating\nHeat,\nAlien,4\n")).rows] == ["seen", ""]
    list_csv = "Position,Const,Title,Year,Your Rating,Date Rated\n1,tt0113277,Heat,1995,,\n"
    assert [(row.mark, row.lists) for row in read_history(write(list_csv, "noir.csv")).rows] == [
        ("", ("noir",))
    ]
    assert [row.mark for row in read_history(write(list_csv, "WATCHLIST.csv")).rows] == ["watchlist"]


@pytest.mark.parametrize(
    ("text", "field", "answer", "expected"),
    [
        ("Title,Rating\n" + "Heat,4\n" * 20 + "Alien,45\n", "out_of", 5, (0.8, 0)),
        ("Title,Rating\nHeat,4\nAlien,3\nJaws,45\n", "out_of", 5, (0.8, 0)),
        ("Title,Rating\nHeat,16\nAlien,12\n", "out_of", 20, (0.8, 0)),
        ("Title,Rating,Date\nHeat,4,02/01/1970\n", "day_first", True, (0.8, 86_400)),
    ],
)
def test_ambiguous_scale_or_date_order_requires_an_option(write, text, field, answer, expected):
    with pytest.raises(OptionRequiredError, match="line") as raised:
        read_history(write(text))
    assert raised.value.field == field
    row = read_history(write(text), **{field: answer}).rows[0]
    assert (row.rating / row.out_of, row.time) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title,Year,IMDb Rating\nHeat,1995,8.3\n", "no column is named Rating"),
        ("userId,movieId,rating\n1,2,3\n", "no column is named Title"),
        ('{"format": "recommendare profile", "version": 2}', "newer version"),
        ('{"format": "recommendare profile", "version": 1, "films": [{"rating": 9}]}', "film number 1"),
        ('{"format": "recomm', "cut off"),
        ("", "empty"),
    ],
)
def test_invalid_history_error_names_the_cause(write, text, cause):
    with pytest.raises(FormatError, match=cause):
        read_history(write(text))


@pytest.mark.parametrize("is_zipped", [False, True])
def test_letterboxd_parts_are_identified_by_path(write, is_zipped):
    files = {
        "ratings": f"{LETTERBOXD_HEADER},Rating\n2024-01-01,Heat,1995,x,4\n",
        "diary": f"{LETTERBOXD_HEADER},Rating\n2025-01-01,Heat,1995,x,1\n2020-01-01,Emma,1996,x,3\n",
        "watched": f"{LETTERBOXD_HEADER}\n2024-01-01,Heat,1995,x\n2024-01-01,Jaws,1975,x\n",
        "watchlist": f"{LETTERBOXD_HEADER}\n2024-01-01,Alien,1979,x\n",
        "deleted/ratings": f"{LETTERBOXD_HEADER},Rating\n2024-01-01,Titanic,1997,x,5\n",
        "profile": "Username,Email Address\nsam,sam@example.org\n",
        "lists/night": "Letterboxd list export v7\nDate,Name,Tags,URL,Description\n"
        '2024-01-01,"Late, night",,x,"a\nb"\n'
        "\nPosition,Name,Year,URL,Description\n1,Heat,1995,x,\n2,Alien,1979,x,\n",
    }
    for name, text in files.items():
        write(text, f"export/inner/{name}.csv")
    history = read_history(shutil.make_archive("export", "zip", "export") if is_zipped else "export")
    assert [(row.title, row.rating, row.mark, row.lists) for row in history.rows + history.extras] == [
        ("Heat", 4, "", ("Late, night",)),
        ("Emma", 3, "", ()),
        ("Jaws", None, "seen", ()),
        ("Alien", None, "watchlist", ("Late, night",)),
    ]
    assert read_history("export/inner/watched.csv").rows[0].mark == "seen"
    assert read_history("export/inner/watchlist.csv").rows[0].mark == "watchlist"
    assert read_history("export/inner/deleted/ratings.csv").rows[0].problem


@given(
    st.sampled_from([b"", b"Title,Rating,Date\n", b'{"picks": ', b"Letterboxd list export\n", b"PK\x03\x04"]),
    st.binary() | st.text('a1,;"\n/[]{}.').map(str.encode),
)
def test_any_bytes_give_a_history_or_an_error_that_names_the_file(prefix, rest):
    Path("any.csv").write_bytes(prefix + rest)
    try:
        rows = read_history("any.csv").rows
    except FormatError as error:
        assert re.match(r"any\.csv(, (line|item) \d+)?: \S+ \S|any\.csv is damaged or cut off: ", str(error))
    else:
        assert all(row.rating is None or 0 <= row.rating <= row.out_of for row in rows)


@given(st.text("'=+-@ \ta1"))
def test_formula_escaping_round_trips(text):
    assert not escape_formula(text).lstrip().startswith(("=", "+", "-", "@"))
    assert unescape_formula(escape_formula(text)) == text
