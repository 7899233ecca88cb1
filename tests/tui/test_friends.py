from contextlib import asynccontextmanager
from pathlib import Path

import networkx as nx
import pytest

from recommendare import Recommendare
from recommendare_tui.widgets.graph_drawing import position_labels
from tests.support.app import run_app


async def pick_item(app, key, query):
    """Open a picker with `key`, and select the first match of `query`."""
    await app.press(key)
    await app.type_text(query)
    await app.press("enter")


def get_listed_ids(page):
    return [row.person.id for row in page.user_list.items]


def get_label_positions(page):
    return {user_id: (label.column, label.row, label.width) for user_id, label in page.drawing.labels.items()}


@asynccontextmanager
async def open_mercutio():
    """Run the app without a library, on Mercutio in the built-in graph. Yield the driver and the page."""
    async with run_app() as app:
        await app.press("F")
        await pick_item(app, "slash", "merc")
        yield app, app.app.screen.page


async def test_drawing_marks_roles_and_details_show_arithmetic():
    async with open_mercutio() as (app, _):
        for expected in (
            "★ Mercutio",
            "◆ Escalus",
            "● Romeo",
            "○ Capulet",
            "▫ Nurse",
            "1/4 Escalus + 1/3 Paris",
        ):
            assert expected in app.screen_text


async def test_adding_a_friendship_keeps_the_layout_and_can_be_undone():
    async with open_mercutio() as (app, page):
        positions = get_label_positions(page)
        await app.press("b")
        assert "● Capulet" in app.screen_text.replace("◆", "●") and "Capulet" not in get_listed_ids(page)
        assert get_label_positions(page) == positions
        await app.press("z", "r")
        assert "Capulet" in get_listed_ids(page) and "Suggested · adamic-adar" in app.screen_text


async def test_navigation_by_click_path_back_and_arrow_keys():
    async with open_mercutio() as (app, page):
        label = page.drawing.labels["Nurse"]
        await app.pilot.click(page.drawing, offset=(label.column + 4, label.row + 3))
        await app.wait_until_idle()
        assert "★ Nurse" in app.screen_text
        await pick_item(app, "p", "Paris")
        assert get_listed_ids(page) == ["Nurse", "Juliet", "Capulet", "Paris"]
        await app.press("escape", "escape", "y")
        assert get_listed_ids(page) == ["Escalus", "Paris", "Romeo"]

        page.drawing.focus()
        await app.press("right")
        highlighted_id = page.highlighted.person.id
        await app.press("enter")
        assert page.location.user_id == highlighted_id not in ("Escalus", "Mercutio")


async def test_drawing_of_a_hub_is_truncated_and_follows_the_cursor():
    graph = nx.barabasi_albert_graph(1200, 2, seed=0)
    graph.add_edges_from(("[/]hub", other) for other in range(1000))
    nx.write_edgelist(graph, "hub.txt", data=False)
    async with run_app() as app:
        await app.press("F")
        await pick_item(app, "o", "hub.txt")
        assert "8 of 1,000 friends" in app.screen_text and "★ [/]hub" in app.screen_text
        await app.press("end")
        assert f"○ {get_listed_ids(app.app.screen.page)[-1]}" in app.screen_text


async def test_learned_algorithm_is_trained_when_selected():
    nx.write_edgelist(nx.powerlaw_cluster_graph(400, 4, 0.6, seed=0), "clusters.txt", data=False)
    async with run_app() as app:
        await app.press("F")
        await pick_item(app, "o", "clusters.txt")
        await pick_item(app, "a", "learned")
        assert app.app.screen.page.view.result.algorithm == "learned"


async def test_deleting_the_open_graph_falls_back_to_the_built_in_graph():
    Path("triangle.txt").write_text("a b\nb c\nc a\nc d\n")
    async with run_app() as app:
        await app.press("F")
        await pick_item(app, "o", "triangle.txt")
        assert "4 people, 4 friendships" in app.screen_text
        await app.press("delete", "y")
        assert "romeo-and-juliet" in app.screen_text and not app.notifications


async def test_library_graph_edits_the_library_and_shows_taste(classroom):
    async with run_app(size=(160, 45)) as app:
        await app.press("F")
        page = app.app.screen.page
        await pick_item(app, "G", "library")
        user_id, other_id = page.location.user_id, get_listed_ids(page)[0]
        assert "Taste match" in app.screen_text and "library (generated)" in app.screen_text
        await app.press("b")
        assert other_id in [friend.id for friend in classroom.friends_of(user_id)]
        await app.press("z")
        assert other_id not in [friend.id for friend in classroom.friends_of(user_id)]
        await pick_item(app, "G", "taste")
        assert "not by friendship" in app.screen_text


@pytest.mark.parametrize(("width", "height", "all_fit"), [(40, 15, True), (100, 37, True), (12, 3, False)])
def test_labels_are_in_bounds_and_do_not_overlap(width, height, all_fit, tmp_path):
    graph = nx.relabel_nodes(nx.florentine_families_graph(), {"Medici": "メディチ家の人々"})
    nx.write_gml(graph, tmp_path / "florence.gml")
    with Recommendare() as core:
        labels = position_labels(core.sketch("Strozzi", tmp_path / "florence.gml"), width, height).values()
    cells = [(label.column + offset, label.row) for label in labels for offset in range(label.width)]
    assert len(cells) == len(set(cells))
    assert all(0 <= x < width and 0 <= y < height for x, y in cells)
    assert (len(labels) == len(graph)) == all_fit
