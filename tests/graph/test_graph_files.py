import gzip
import io

import networkx as nx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import Recommendare, RecommendareError

NAMED = {("Ann Lee", "Bo"), ("Bo", "Zoë")}
NUMBERED = {(1, 2), (2, 10)}


@pytest.fixture
def read_edges(tmp_path):
    def read_edges(content):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        graph = r.friend_graph(path)
        return {(graph.ids[user], graph.ids[friend]) for user, friend in graph.list_edges().tolist()}

    with Recommendare() as r:
        yield read_edges


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 2\n2   10", NUMBERED),
        ("# A graph\n# FromNodeId\tToNodeId\n1\t2\n\n2\t10\n", NUMBERED),
        ("% sym\n1 2 0.5 99\n10 2 1 98\n2 1 1 97\n", NUMBERED),
        ("left;right\r\n1;2\r\n2;10\r\n", NUMBERED),
        ("Id,Weight,Source,Target\n7,1,1,2\n8,1,2,10\n", NUMBERED),
        (",a,b\n0,1.0,2\n1,2.0,10\n", NUMBERED),
        ("1 2 {}\n2 10 {'weight': 3, 'kind': 'old friend'}\n", NUMBERED),
        ("1 2 1\n2 10 0\n1 10 -1\n", NUMBERED),
        ("Source;Target;Year;Weight\n1;2;-3;1\n2;10;4;\n1;10;5;-0,5\n", NUMBERED),
        (gzip.compress(b"1 2\n2 10\n"), NUMBERED),
        ("Ann Lee\tBo\nBo\tZoë\n", NAMED),
        ("Ann Lee, Bo, 3\nBo, Zoë, 4\n", NAMED),
        ('"Ann Lee" Bo\nBo Zoë\n', NAMED),
        ("Person 1;Person 2\nAnn Lee;Bo\nBo;Zoë\n".encode("cp1252"), NAMED),
        ("Name,Friend\nAnn Lee,Bo\nZoë,Bo\n".encode("utf-16"), NAMED),
        ("Student A,Student B\nAnn Lee,Bo\nZoë,Bo\n", NAMED),
        ("Student A,Student B\nStudent B,Bo\n", {("Student A", "Student B"), ("Bo", "Student B")}),
        ("007 7\n", {("007", "7")}),
        (
            "graph [\n node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] edge [ source 2 target 1 ] ]",
            {(1, 2)},
        ),
    ],
)
def test_edge_list_dialects(read_edges, content, expected):
    assert read_edges(content) == expected


@pytest.mark.parametrize("columns", [("source", "target"), ("left", "right")])
def test_parquet_edge_list(read_edges, columns):
    pl.DataFrame(sorted(NUMBERED), columns, orient="row").write_parquet(file := io.BytesIO())
    assert read_edges(file.getvalue()) == NUMBERED


@pytest.mark.parametrize("write", [nx.generate_graphml, nx.generate_gml])
def test_graphml_and_gml(read_edges, write):
    text = "\n".join(write(nx.DiGraph([*NAMED, ("Bo", "Bo"), ("Zoë", "Bo")])))
    assert read_edges(text) == read_edges(gzip.compress(text.encode())) == NAMED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2\n2 3\n4\n5 6\n", "line 3"),
        ("a,b\nb,c\nd,\n", "line 3"),
        ("Ann Bo\nBo Cy\nFriar Laurence Ann\nCy Di\n", "line 3"),
        ("1 2\n2 3\n3 4 5 6\n", "line 3"),
        ("", "empty"),
        ("source,", "no friendships"),
        ("source\n1\n2\n", "line 1"),
        ("source,target\n", "no friendships"),
        ("target,weight\nBo,1\nCy,2\n", "line 1: two columns must name people"),
        ("<graphml><graph>", "not valid GraphML"),
        ("graph [ node [", "not valid GML"),
        ('{"nodes": []}', "not an edge list"),
    ],
)
def test_invalid_file_is_rejected_with_cause(read_edges, content, message):
    with pytest.raises(RecommendareError, match=message):
        read_edges(content)


def test_similar_names_stay_distinct_and_are_noted(tmp_path):
    (tmp_path / "club.csv").write_text("Bob,Ann\nAnn,bob\nAnn,\uff22ob\n", encoding="utf-8")
    with Recommendare() as r:
        info = r.get_graph_info(tmp_path / "club.csv")
    assert info.people == 4
    assert "'Bob' and 'bob' differ" in info.notes[0] and "1 more" in info.notes[0]


@given(st.binary(max_size=40) | st.text('12ab ,;\t\n"#\x1b', max_size=40))
def test_arbitrary_bytes_give_graph_or_error(read_edges, content):
    try:
        assert all(user < friend for user, friend in read_edges(content))
    except RecommendareError as error:
        assert "file" in str(error)
