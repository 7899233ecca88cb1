"""The main screen: the frame around the pages, navigation, and the keys that work on every page."""

import asyncio
import logging

from textual.app import ComposeResult
from textual.containers import Container
from textual.screen import Screen

from recommendare_tui.keys import key
from recommendare_tui.screens.bars import KeyHints, StatusLine, TabBar
from recommendare_tui.screens.page import Page, SidePage
from recommendare_tui.screens.pages import PAGES, SIDE_PAGES, PageEntry
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.workspace import get_workspace
lazy from recommendare_tui.dialogs.help import HelpDialog
lazy from recommendare_tui.dialogs.importing import show_kept_rows
lazy from recommendare_tui.dialogs.movies import edit_filters
lazy from recommendare_tui.dialogs.prompts import NumberPrompt
lazy from recommendare_tui.dialogs.users import register_user
lazy from recommendare_tui.screens.similar import SimilarPage
lazy from recommendare_tui.widgets.movie_list import MovieList

logger = logging.getLogger(__name__)

_LIBRARY_ACTIONS = {
    "register_user",
    "edit_filters",
    "import_file",
    "show_kept_rows",
    "night",
    "start",
    "taste",
}
_LIBRARY_OR_GRAPH_ACTIONS = {"choose_user", "choose_algorithm", "start_search", "undo", "export_file"}


class MainScreen(Screen[None]):
    """Shows one page at a time. `page` is None until the workspace is open."""

    AUTO_FOCUS = None
    BINDING_GROUP_TITLE = "Everywhere"
    BINDINGS = [
        key("person", "choose_user", "person", "Choose the person", hint=True),
        key("algorithm", "choose_algorithm", "algorithm", "Choose the algorithm", hint=True),
        key("find", "start_search", "find", "Search", hint=True),
        key("undo", "undo", "undo", "Undo the last change", hint=True),
        key("filters", "edit_filters", "filters", "Filter by genre, years, fame and variety", hint=True),
        key(
            "movie-night",
            "show_page('night')",
            "movie night",
            "Find a film for several people",
            hint=True,
        ),
        key("quick-start", "show_page('start')", "quick start", "Answer a few questions about films"),
        key("taste", "show_page('taste')", "taste", "See this person's taste against the crowd's"),
        key("import", "import_file", "import", "Import ratings, or on Friends an edge list"),
        key("export", "export_file", "export", "Export to a file"),
        key("kept-rows", "show_kept_rows", "kept rows", "Show imported rows that wait for a film"),
        key("register", "register_user", "new person", "Register a new person", hint=True),
        *(key(page.name, f"show_page({page.name!r})", page.title, f"Go to {page.title}") for page in PAGES),
        key("next-page", "cycle_page(1)", "next page", "Go to the next page", hint=True),
        key("previous-page", "cycle_page(-1)", "previous page", "Go to the previous page"),
        key("theme", "app.change_theme", "theme", "Change the theme"),
        key("quit", "app.quit", "quit", "Quit", hint=True),
        key("help", "show_help", "help", "Show the help", hint=True),
    ]

    def __init__(self, initial_page: str) -> None:
        super().__init__()
        self.page: Page | None = None
        self._entry = _find_entry(initial_page)
        self._pages: dict[str, Page] = {}
        self._tab_bar, self._body = TabBar(), Container(id="body")
        # A page must not be reloaded or hidden while it is being mounted.
        self._page_lock = asyncio.Lock()
        self._binding_state: tuple[bool, bool] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._tab_bar, self._body, StatusLine(), KeyHints())

    def on_mount(self) -> None:
        get_workspace(self).changed.subscribe(self, self._handle_change)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        workspace = get_workspace(self)
        if not workspace.is_open or workspace.library:
            return workspace.is_open
        if action == "show_page":
            action = str(parameters[0])
        return action not in _LIBRARY_ACTIONS and (
            self._entry.shows_graph or action not in _LIBRARY_OR_GRAPH_ACTIONS
        )

    async def action_show_page(self, name: str) -> None:
        async with self._page_lock:
            await self._switch_page(name)
            self._reload_page()

    async def action_cycle_page(self, step: int) -> None:
        names = [entry.name for entry in PAGES if get_workspace(self).library or not entry.needs_library]
        index = names.index(self._tab_bar.active_tab) if self._tab_bar.active_tab in names else 0
        await self.action_show_page(names[(index + step) % len(names)])

    @task()
    async def run_page_action(self, name: str, action: str) -> None:
        """Show the page `name` and, once it has its data, run `action` on it."""
        await self.action_show_page(name)
        await get_workspace(self).tasks.wait_for_results()
        await self.app.run_action(action, self.page)

    @task()
    async def action_start_search(self) -> None:
        if self.page and not await self.page.start_search():
            await self.action_show_page("rate")
            await self.page.start_search()

    @task()
    async def action_choose_user(self) -> None:
        if self.page:
            await self.page.choose_user()

    @task()
    async def action_choose_algorithm(self) -> None:
        if self.page:
            await self.page.choose_algorithm()

    @task()
    async def action_import_file(self) -> None:
        if self.page:
            await self.page.import_file()

    @task()
    async def action_export_file(self) -> None:
        if self.page:
            await self.page.export_file()

    @task()
    async def action_register_user(self) -> None:
        if (user_id := await register_user(self)) is None:
            return
        await get_workspace(self).select_user(user_id)
        # A user who registers during a movie night joins it instead.
        if self._entry.name != "night":
            await self.action_show_page("start")
            if isinstance(self.page, SidePage):
                self.page.previous_page = "picks"

    @task()
    async def action_undo(self) -> None:
        await get_workspace(self).undo()

    @task()
    async def action_edit_filters(self) -> None:
        await edit_filters(self)

    @task()
    async def action_show_kept_rows(self) -> None:
        await show_kept_rows(self)

    async def action_show_help(self) -> None:
        await self.app.push_screen(HelpDialog(self))

    @task()
    async def on_movie_list_rating_requested(self, event: MovieList.RatingRequested) -> None:
        workspace, movie = get_workspace(self), event.movie
        if not (workspace.library and workspace.user):
            return
        scale = workspace.library.scale
        minimum = 0 if scale.lowest == 0 else scale.top / 1000
        question = f"A rating up to {scale.top:g}"
        rating = await NumberPrompt(movie.title, question, movie.own_rating, minimum, scale.top).ask()
        if rating is not None:
            event.movie_list.rate_movie(movie.id, rating)

    @task()
    async def on_movie_list_similar_requested(self, event: MovieList.SimilarRequested) -> None:
        """On the Similar page itself, the movie is added to the seeds."""
        seeds = self.page.seed_movies if isinstance(self.page, SimilarPage) else []
        async with self._page_lock:
            await self._switch_page("similar")
            if isinstance(self.page, SimilarPage):
                self.page.seed_movies = [*seeds, event.movie]
            self._reload_page()

    async def _handle_change(self, blocking: Blocking) -> None:
        workspace = get_workspace(self)
        self._tab_bar.refresh()
        if (binding_state := (workspace.library is None, workspace.user is None)) != self._binding_state:
            self._binding_state = binding_state
            self.refresh_bindings()
        async with self._page_lock:
            if self.page is None:
                workspace.set_status("")
            if self.page is None or (self._entry.needs_library and workspace.library is None):
                await self._switch_page(self._entry.name)
                blocking = Blocking.RESULTS
            self._reload_page(blocking)

    async def _switch_page(self, name: str) -> None:
        """Show the page `name`, or Data if it needs a library and none is open. Hold `_page_lock`."""
        workspace, entry = get_workspace(self), _find_entry(name)
        if entry.needs_library and workspace.library is None:
            entry = _find_entry("data")
        logger.debug("Showing the page %r", entry.name)
        with self.app.batch_update():
            if self.page and entry != self._entry:
                self.page.display = False
            if entry.name not in self._pages:
                self._pages[entry.name] = entry.page_class(id=entry.name)
                await self._body.mount(self._pages[entry.name])
            self.page = self._pages[entry.name]
            if isinstance(self.page, SidePage) and not self._entry.tab:
                self.page.previous_page = self._entry.name
            self._entry, self._tab_bar.active_tab = entry, entry.tab or entry.name
            self.page.display = True
        self.page.focus_default()
        workspace.preferences.set("page", self._tab_bar.active_tab)

    def _reload_page(self, blocking: Blocking = Blocking.RESULTS) -> None:
        if self.page:
            with get_workspace(self).tasks.limit_blocking(blocking):
                self.page.reload()


def _find_entry(name: str) -> PageEntry:
    """An unknown name, as from an edited preferences file, gives the first page."""
    return next((entry for entry in PAGES + SIDE_PAGES if entry.name == name), PAGES[0])
