import gzip
import hashlib
import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from recommendare import Recommendare, RecommendareError
from recommendare.io.remote import downloads
from recommendare.results.friends import LIBRARY, ROMEO_AND_JULIET
from tests.support.libraries import create_library

ROWS = [(1, 10, 5), (1, 11, 3), (2, 10, 4), (3, 10, 3), (3, 11, 4), (4, 12, 2)]


def get_ids(users):
    return [user.id for user in users]


@pytest.fixture
def r():
    with create_library(ROWS) as r:
        yield r


@pytest.fixture
def club_file(tmp_path):
    (tmp_path / "club.txt").write_text("1 2\n2 1\n2 3\n3 3\n3 99\n")
    return tmp_path / "club.txt"


def test_edits_are_durable_shared_and_undoable(club_file, home):
    with Recommendare() as first_client, Recommendare() as second_client:
        info = first_client.load_graph(club_file)
        assert info.size == "4 people, 3 friendships"
        assert "1 loop" in info.notes[0] and "1 repeat" in info.notes[1]
        assert get_ids(second_client.list_friends_in_graph(2, "club")) == [1, 3]
        removal = first_client.set_friendship(2, "1", False, "club")
        first_client.set_friendship(99, 2, True, "club")
        assert first_client.set_friendship(2, 99, True, "club") is None
        assert get_ids(second_client.list_friends_in_graph(2, "club")) == [3, 99]
        second_client.undo_in_graph("club", removal)
        assert get_ids(first_client.list_friends_in_graph(2, "club")) == [1, 3, 99]
    shutil.rmtree(first_client.settings.directories.cache)
    with Recommendare() as reopened:
        assert get_ids(reopened.list_friends_in_graph(2, "club")) == [1, 3, 99]
        reopened.undo_in_graph("club")
        with pytest.raises(RecommendareError, match="nothing to undo"):
            reopened.undo_in_graph("club")


def test_load_never_replaces_graph(club_file):
    with Recommendare() as r, Recommendare() as second_client:
        r.load_graph(club_file)
        r.set_friendship(1, 3, True, "club")
        assert r.load_graph(club_file).friendships == 4
        club_file.write_text("5 6\n")
        assert r.load_graph(club_file).name == "club-2"
        for name in ("club", LIBRARY, ROMEO_AND_JULIET):
            with pytest.raises(RecommendareError, match="another graph"):
                r.load_graph(club_file, name)
        assert [info.name for info in second_client.graphs()] == [ROMEO_AND_JULIET, "club", "club-2"]
        r.delete_graph("club")
        assert len(r.session.store.list_blobs()) == 2
        with pytest.raises(RecommendareError, match="Unknown graph"):
            second_client.get_graph_info("club")


def test_bundled_graph_is_unaffected_by_edits(r):
    r.set_friendship("nurse", "Paris", True, ROMEO_AND_JULIET)
    assert (r.get_graph_info(ROMEO_AND_JULIET).friendships, r.get_graph_info().friendships) == (18, 17)
    r.delete_graph(ROMEO_AND_JULIET)
    assert r.get_graph_info(ROMEO_AND_JULIET).friendships == 17


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        ("common-friends", "2 mutual friends: Escalus, Paris"),
        ("influence", "1/4 Escalus + 1/3 Paris = 7/12 = 0.583"),
        ("adamic-adar", "1/ln(4) Escalus + 1/ln(3) Paris = 1.632"),
        ("jaccard", "2 mutual (Escalus, Paris) / (3 + 4 − 2) = 0.400"),
    ],
)
def test_score_explanation(r, algorithm, expected):
    suggestions = r.suggest_friends("Mercutio", algorithm=algorithm).suggestions
    assert {suggestion.person.id: suggestion.arithmetic for suggestion in suggestions}["Capulet"] == expected


def test_attach_adds_friendships_to_library(r, club_file):
    assert r.friends_of(1) == r.friends_ratings(1, 10) == []
    assert "no friends yet" in r.suggest_friends(1, LIBRARY).note
    report = r.attach_friendships(club_file)
    assert (report.added, report.skipped, report.unknown_ids) == (2, 1, (99,))
    assert [(row.person.id, row.rating) for row in r.friends_ratings(2, 10)] == [(1, 5), (3, 3)]
    (suggestion,) = r.suggest_friends(1, LIBRARY).suggestions
    assert (suggestion.person.id, suggestion.taste.films_in_common) == (3, 2)
    assert suggestion.taste.match == pytest.approx(27 / (34**0.5 * 5), abs=1e-6)
    assert r.attach_friendships(club_file).already_friends == 2
    r.undo()
    assert r.get_graph_info(LIBRARY).friendships == 0


@pytest.mark.parametrize("graph", [LIBRARY, "club"])
@pytest.mark.parametrize("friends", [True, False])
def test_edit_can_be_first_call(r, club_file, graph, friends):
    r.load_graph(club_file)
    r.set_friendship(1, 2, not friends, graph)
    with Recommendare() as reopened:
        assert reopened.set_friendship(1, 2, friends, graph)
        assert get_ids(reopened.list_friends_in_graph(1, graph)) == [2] * friends


def test_deleting_user_removes_friendships_until_undone(r, tmp_path):
    r.friends_of(1)
    sam = r.register_user({"name": "Sam"})
    (tmp_path / "named.csv").write_text("from,to\nsam,1\n")
    r.attach_friendships(tmp_path / "named.csv")
    assert get_ids(r.friends_of(1)) == [sam]
    r.delete_user(sam)
    assert (r.friends_of(1), r.get_graph_info(LIBRARY).people, len(r.friend_graph(LIBRARY))) == ([], 4, 4)
    assert get_ids(r.sketch(1, LIBRARY).users) == [1, 2, 3, 4]
    r.undo()
    assert get_ids(r.friend_chain("Sam", 1, LIBRARY)) == [sam, 1]


def test_removed_dataset_friendship_stays_removed_after_reload(r):
    r.load("classroom")
    first, *rest = get_ids(r.friends_of(1))
    removal = r.set_friendship(1, first, False)
    r.load("classroom")
    assert get_ids(r.friends_of(1)) == rest
    r.undo(removal)
    assert get_ids(r.friends_of(1)) == [first, *rest]


def test_taste_neighbours_need_shared_movie(r):
    assert [suggestion.person.id for suggestion in r.taste_neighbours(1).suggestions] == [3, 2]
    assert "no film" in r.taste_neighbours(4).note


def test_facebook_download_verifies_checksum(r, tmp_path, monkeypatch):
    body = gzip.compress(b"0 1\n1 2\n")
    (tmp_path / "facebook_combined.txt.gz").write_bytes(body)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv(downloads.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        with pytest.raises(RecommendareError, match=r"friends load facebook_combined\.txt\.gz"):
            r.load_graph("facebook")
        checksum = f"md5:{hashlib.md5(body).hexdigest()}"
        served = replace(downloads.FACEBOOK_GRAPH, size_bytes=len(body), checksum=checksum)
        monkeypatch.setattr("recommendare.io.remote.FACEBOOK_GRAPH", served)
        info = r.load_graph("facebook")
        server.shutdown()
    assert (info.name, info.friendships) == ("facebook", 2)
    assert "facebook" not in [source.name for source in r.sources()]


def test_damaged_graph_is_labelled_and_can_be_deleted(tmp_path):
    (tmp_path / "club.txt").write_text("1 2\n")
    with Recommendare() as r:
        r.load_graph(tmp_path / "club.txt")
        record = json.loads(r.session.store.read_record("graph:club"))
        r.session.store.write_record("graph:club", json.dumps(record | {"log": "lost"}))
    with Recommendare() as r:
        assert [info.label for info in r.graphs()] == [ROMEO_AND_JULIET, "club (damaged)"]
        r.delete_graph("club")
        assert [info.name for info in r.graphs()] == [ROMEO_AND_JULIET]
        with pytest.raises(RecommendareError, match="Unknown stored graph"):
            r.delete_graph("club")


def test_empty_search_orders_users_by_degree(r):
    r.set_friendship(4, 2)
    r.set_friendship(4, 3)
    assert get_ids(r.search_graph("", LIBRARY)) == [4, 2, 3, 1]
