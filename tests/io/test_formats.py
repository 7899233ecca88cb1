"""Matrix Market, Pajek, RecBole and JSON, and tables that are ambiguous without an option."""

import bz2
import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from recommendare import Movie, Recommendare
from recommendare.errors import FormatError, OptionRequiredError
from recommendare.io import read_ratings
from recommendare.io.source_files import SourceFile
from tests.support.movielens import write_ml_latest

CASES = Path(__file__).parents[1] / "cases"
REVIEWS = {"A1": {"B01": 5}, "A2": {"B01": 3, "B02": 4}}


@pytest.fixture
def r():
    with Recommendare(live=False) as recommendare:
        yield recommendare


def write_file(content, name="data.txt"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ratings.mtx", {1: {1: 5, 2: 3}, 2: {1: 4, 3: 2}, 3: {3: 1}}),
        ("recbole", {1: {1: 5, 2: 3}, 2: {1: 4}}),
        ("recbole/tiny.inter", {1: {1: 5, 2: 3}, 2: {1: 4}}),
        ("reviews.jsonl", REVIEWS),
        ("bad-tag", {1: {1: 4, 6: 5}, 2: {1: 3}}),
    ],
)
def test_case_file_gives_expected_ratings(r, name, expected):
    assert r.load(CASES / name, prepare=False).people == len(expected)
    assert {user: r.ratings(user) for user in expected} == expected


def test_matrix_market_integer_type_does_not_truncate_half_stars(r):
    r.load(write_file("%%MatrixMarket matrix coordinate integer general\n1 1 1\n1 1 4.5\n"), prepare=False)
    assert r.ratings(1) == {1: 4.5}


def test_matrix_market_is_read_across_chunks():
    def read_matrix(text):
        return read_ratings(replace(SourceFile.from_bytes("m.mtx", text.encode()), block_bytes=16))

    text = "%%MatrixMarket matrix coordinate integer general\n% a, b\n1 50 50\n"
    text += "".join(f"1 {column} 4.5\n" for column in range(1, 50))
    assert read_matrix(text + "1 50 4.5").values.tolist() == [4.5] * 50
    with pytest.raises(FormatError, match=r"line 53: .* no commas"):
        read_matrix(text + "1 50 4,5")


def test_recbole_items_have_titles_and_genres(r):
    r.load(CASES / "recbole", prepare=False)
    assert r.movie(2) == Movie(2, "Heat", 1995, ("Action", "Crime"))


def test_json_array_and_gzipped_json_lines_are_loaded(r):
    lines = (CASES / "reviews.jsonl").read_text().splitlines()
    objects = [
        json.loads(line) | {"title": "Five stars", "text": "a,\nb", "vote": 7, "price": float("nan")}
        for line in lines
    ]
    for content in (
        json.dumps(objects, indent=1),
        gzip.compress("\n\n".join(map(json.dumps, objects)).encode()),
    ):
        r.load(write_file(content), prepare=False)
        assert ({user: r.ratings(user) for user in REVIEWS}, r.movie("B01").title) == (REVIEWS, "")


@pytest.mark.parametrize("name", ["tags.csv", "links.csv"])
def test_unreadable_optional_file_is_reported_and_skipped(r, tmp_path, name):
    directory = write_ml_latest(tmp_path / "set")
    with (directory / name).open("a") as file:
        file.write("six\n")
    info = r.load(directory, prepare=False)
    assert (info.ratings, [note.split()[0] for note in info.notes]) == (12, [name])


def test_missing_final_newline_loses_no_data(r, tmp_path):
    directory = write_ml_latest(tmp_path / "set")
    for path in directory.iterdir():
        path.write_bytes(path.read_bytes().rstrip())
    assert (r.load(directory, prepare=False).notes, r.movie(6).tmdb_id) == ((), 2006)


@pytest.mark.parametrize(
    ("name", "sentinel", "rated_count", "top"),
    [("zero-means-unrated.csv", 0, 72, 10), ("sentinel-99.csv", 99, 169, 20)],
)
def test_likely_sentinel_requires_the_unrated_option(r, name, sentinel, rated_count, top):
    for options in ({}, {"top": 10}):
        with pytest.raises(OptionRequiredError, match=f'Does {sentinel} mean "not rated"') as raised:
            r.load(CASES / name, **options)
    assert (raised.value.field, r.libraries()) == ("unrated", [])
    info = r.load(CASES / name, unrated=sentinel, prepare=False)
    assert (info.ratings, info.scale.top) == (rated_count, top)
    assert r.load(CASES / name, "all", unrated="none", top=99, prepare=False).ratings == 240


@pytest.mark.parametrize("values", [[0, 1, 2, 3, 4, 5] * 20, [0] * 90 + [1] * 10, [99, 80, 65, 99, 40] * 20])
def test_plausible_0_or_99_is_not_a_sentinel(r, values):
    assert r.load([(1, item, value) for item, value in enumerate(values)], prepare=False).ratings == len(
        values
    )


@pytest.mark.parametrize(
    ("text", "options", "field", "message"),
    [
        (
            "1,1,2,101,5,2000-07-12\n2,1,2,102,4,2000-07-13\n",
            {},
            "rating_column",
            r"column 5 \(5, 4\) could be",
        ),
        ("user,item,score,stars\n1,1,8.3,4\n", {}, "rating_column", "'score' .* or 'stars'"),
        ("user,item,weight\n1,1,13883\n1,2,260\n", {"columns": {"rating": 3}}, "top", "counts, not ratings"),
        ("1,1,1\n1,2,1\n1,3,2\n2,1,14\n2,2,1\n", {}, "top", "counts, not ratings"),
        ("user,item,plays\n1,1,3\n", {"columns": {"rating": 3}}, "top", "counts, not ratings"),
    ],
)
def test_ambiguous_rating_column_or_counts_require_an_option(r, text, options, field, message):
    with pytest.raises(OptionRequiredError, match=message) as raised:
        r.load(write_file(text), **options)
    assert (raised.value.field, r.libraries()) == (field, [])


@pytest.mark.parametrize("lowest", [-10, 1])
def test_timestamp_in_the_rating_column_is_rejected(r, lowest):
    with pytest.raises(FormatError, match=r"line 4: the rating 1\.7e\+09 is too large"):
        r.load(write_file(f"user,item,rating\n1,1,{lowest}\n1,2,3\n2,1,1700000000\n"))
    assert r.libraries() == []


def test_ciaodvd_and_lastfm_require_options(r, test_data):
    with pytest.raises(OptionRequiredError) as raised:
        r.load(test_data / "ciaodvd/movie-ratings.txt")
    assert raised.value.choices == ("3", "4", "5")
    with pytest.raises(OptionRequiredError, match="352,698"):
        r.load(test_data / "lastfm/user_artists.dat", columns={"rating": "weight"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((CASES / "graph.mtx").read_text(), "symmetric.*friends load"),
        ((CASES / "graph.net").read_text(), "Pajek.*friends load"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n3 1 4\n", "Line 4"),
        (
            '{"user": 1, "item": 1, "rating": 4}\n' * 300 + '{"user": 1 "item": 2}\n',
            "line 301: it is not valid JSON",
        ),
        ('{\n"ratings": []\n}', "array of objects"),
        ("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 4,5\n", "line 3: .* no commas"),
        ("<!DOCTYPE html>\n<p>1,2,3</p>\n", "HTML"),
        (bz2.compress(b"1,2,3\n"), "bzip2"),
        ("user,item,rating\n1,2,3\n1,2\n4,5,3\n", "line 3: expected 3 columns and found 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_file_is_not_misreported_as_truncated(r, content, cause):
    with pytest.raises(FormatError, match=cause) as raised:
        r.load(write_file(content))
    assert "cut off" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "names", "edges"),
    [
        ((CASES / "graph.mtx").read_text(), [1, 2, 3, 4], [(0, 1), (0, 3), (1, 2), (2, 3)]),
        ("%MatrixMarket matrix coordinate integer general\n3 3 3\n1 2 1\n2 1 1\n2 3 -1", [1, 2, 3], [(0, 1)]),
        ((CASES / "graph.net").read_text(), ["Ann", "Bo", "Cy", "Di"], [(0, 1), (1, 2), (2, 3)]),
        (
            '% c\n*Network n\n*vertices 2\n1 "A B" 0.1 0.2\n2 C\n*Arcs\n*Edges\n1 2 3 c Red\n',
            ["A B", "C"],
            [(0, 1)],
        ),
        ("*Vertices 4\n*Edgeslist\n1 2 3\n*Partition p\n*Vertices 4\n1\n", [1, 2, 3, 4], [(0, 1), (0, 2)]),
        ("*Vertices 3\n*Matrix\n0 1 0\n1 0 0\n0 2 0\n", [1, 2, 3], [(0, 1), (1, 2)]),
        ("*Vertices 3 1\n*Matrix\n0\n1\n", [1, 2, 3], [(0, 2)]),
        ("*Partition p\n*Vertices 2\n1\n2\n*Network n\n*Vertices 2\n*Arcs\n1: 1 2 [1-3]\n", [1, 2], [(0, 1)]),
        ("%MatrixMarket matrix coordinate pattern general\n% 2 3 3\n1 2\n2 3\n", [1, 2, 3], [(0, 1), (1, 2)]),
        ('{"source": 1, "target": 2}\n{"source": 2, "target": 3}\n', [1, 2, 3], [(0, 1), (1, 2)]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_graph_file_gives_expected_nodes_and_edges(r, text, names, edges):
    graph = r.friend_graph(write_file(text))
    assert (list(graph.ids), sorted(map(tuple, graph.list_edges().tolist()))) == (names, edges)


@pytest.mark.parametrize(
    ("text", "cause"),
    [((CASES / "ratings.mtx").read_text(), "square"), ("*Vertices 2\n*Edges\n1 3\n", "line 3: vertex 3")],
    ids=["not square", "undeclared vertex"],
)
def test_invalid_graph_is_rejected(r, text, cause):
    with pytest.raises(FormatError, match=cause):
        r.friend_graph(write_file(text))
