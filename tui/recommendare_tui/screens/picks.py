"""The Picks page: the selected user's recommendations, and the explanation of the highlighted one."""

from textual.app import ComposeResult

from recommendare_tui.dialogs.prompts import NumberPrompt
from recommendare_tui.keys import key
from recommendare_tui.preferences import MAX_PICK_COUNT
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import task
from recommendare_tui.widgets.movie_pane import MoviePane
from recommendare_tui.widgets.picks_list import PicksList
from recommendare_tui.widgets.row_list import RowList

_MAX_NEIGHBOURS = 10_000


class PicksPage(Page):
    HELP = (
        "Films this person has not seen, best first, with the stars they would give. The order can differ "
        "from the stars, since blend also weighs how likely they are to watch a film. Rate one and the list "
        "changes at once: new marks a film that has just come in, and ▲ and ▼ how far one moved. ◆ marks a "
        "film on the watchlist. The highlighted film keeps its row, with its new rank, or with out if it "
        "is no longer a pick. Tab goes to the side pane, to scroll it."
    )
    BINDING_GROUP_TITLE = "Picks"
    BINDINGS = [
        key("other-list", "toggle_watchlist", "watchlist", "Switch between the picks and your watchlist"),
        key("next-algorithm", "cycle_algorithm", "next algorithm", "Change to the next algorithm"),
        key("count", "ask_count", "count", "Set how many picks are listed"),
        key("neighbours", "ask_neighbours", "neighbours", "Set how many neighbours are asked"),
        key("widen", "toggle_width", "widen", "Widen or narrow the side pane"),
    ]

    def compose(self) -> ComposeResult:
        yield PicksList()
        yield MoviePane()

    def reload(self) -> None:
        self.set_class(self.workspace.user is None, "-no-user")
        self.query_one(PicksList).reload()

    def on_row_list_highlighted(self, event: RowList.Highlighted) -> None:
        self.query_one(MoviePane).show_movie(event.item.movie_id if event.item else None)

    def action_toggle_watchlist(self) -> None:
        picks = self.query_one(PicksList)
        picks.is_watchlist = not picks.is_watchlist
        self.reload()

    def action_cycle_algorithm(self) -> None:
        options = self.workspace.options
        index = options.algorithms.index(options.algorithm)
        algorithm = options.algorithms[(index + 1) % len(options.algorithms)]
        self.workspace.set_status(f"{algorithm.name}: {algorithm.summary}")
        self.workspace.update_options(algorithm=algorithm.name)

    def action_toggle_width(self) -> None:
        self.toggle_class("-widened")

    @task()
    async def action_ask_count(self) -> None:
        if count := await _ask_integer("How many picks?", self.workspace.options.count, MAX_PICK_COUNT):
            self.workspace.update_options(count=count)

    @task()
    async def action_ask_neighbours(self) -> None:
        options = self.workspace.options
        if options.neighbours is None:
            self.workspace.set_status(f"{options.algorithm.name} does not use neighbours")
        elif neighbours := await _ask_integer("How many neighbours?", options.neighbours, _MAX_NEIGHBOURS):
            self.workspace.update_options(neighbours=neighbours)


async def _ask_integer(title: str, value: int, maximum: int) -> int | None:
    number = await NumberPrompt(title, f"From 1 to {maximum:,}", value, 1, maximum, is_integer=True).ask()
    return None if number is None else int(number)
