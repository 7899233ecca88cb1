"""Pickers for a graph, a user in a graph, and a friend algorithm. Each returns None if cancelled."""

from recommendare.results.friends import LIBRARY, TASTE, FriendAlgorithm, GraphInfo, GraphUser
from recommendare_tui.dialogs.pickers import Picker, filter_by_name
from recommendare_tui.dialogs.users import MAX_USER_MATCHES
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
lazy from recommendare import Recommendare


async def pick_graph_user(title: str, graph: str) -> GraphUser | None:
    def search_users(core: Recommendare, query: str) -> list[GraphUser]:
        return core.search_graph(query, graph, MAX_USER_MATCHES)

    rows = RowList[GraphUser](
        (Column("Person", 11, flex=1), Column("Friends", 7, align_right=True)),
        lambda user: [user.label, f"{user.friend_count:,}"],
        lambda user: user.id,
    )
    return await Picker(title, "Type a name or an id", rows, search_users).ask()


async def pick_graph(current_name: str) -> GraphInfo | None:
    columns = (Column(width=20, flex=1), Column(width=40, flex=2))
    rows = RowList(columns, _format_graph, lambda graph: graph.name)
    return await Picker("Which graph?", "Type a name", rows, _search_graphs, current_name).ask()


async def pick_friend_algorithm(current_name: str) -> FriendAlgorithm | None:
    def search_algorithms(core: Recommendare, query: str) -> list[FriendAlgorithm]:
        return filter_by_name(core.friend_algorithms(), lambda algorithm: algorithm.name, query)

    rows = RowList[FriendAlgorithm](
        (Column(width=15), Column(flex=1)),
        lambda algorithm: [algorithm.name, format_muted(algorithm.summary)],
        lambda algorithm: algorithm.name,
    )
    return await Picker("Which algorithm?", "Type a name", rows, search_algorithms, current_name).ask()


def _search_graphs(core: Recommendare, query: str) -> list[GraphInfo]:
    """An open library also has the graph of taste neighbours, which `core.graphs` does not list."""
    graphs = core.graphs()
    if graphs[0].name == LIBRARY:
        graphs.insert(1, GraphInfo(TASTE, graphs[0].people, 0, graphs[0].generated))
    return filter_by_name(graphs, lambda graph: graph.name, query)


def _format_graph(graph: GraphInfo) -> list[Cell]:
    descriptions = {
        TASTE: "Nearest taste neighbours in the library; not friendships",
        LIBRARY: f"The open library: {graph.size}",
    }
    return [graph.label, format_muted(descriptions.get(graph.name, graph.size))]
