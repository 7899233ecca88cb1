"""The base classes of pages."""

from textual.containers import Container

from recommendare_tui.keys import key
from recommendare_tui.workspace import Workspace, get_workspace
lazy from recommendare_tui.dialogs.algorithm_choice import pick_algorithm
lazy from recommendare_tui.dialogs.exporting import export_user_data
lazy from recommendare_tui.dialogs.importing import import_history
lazy from recommendare_tui.dialogs.users import pick_user


class Page(Container):
    """The content of a tab. It is mounted when first shown, and then kept.

    A subclass implements `compose` and `reload`, and sets `HELP`, which heads the help dialog. The async
    methods handle global keys, and the main screen awaits them in a task. Override them to give a key a
    meaning that suits the page.
    """

    @property
    def workspace(self) -> Workspace:
        return get_workspace(self)

    def reload(self) -> None:
        """Request the page's data. Called when the page is shown, and on each change while it is."""

    def focus_default(self) -> None:
        """Focus the widget that receives keys when the page is shown."""
        self.screen.set_focus(next((widget for widget in self.query("*") if widget.focusable), None))

    def show_page(self, name: str) -> None:
        """Switch to the page `name`."""
        self.app.call_later(self.app.run_action, f"show_page({name!r})", self.screen)

    async def start_search(self) -> bool:
        """Handle `find`. Return False if the page has no search, to search for a movie instead."""
        return False

    async def choose_user(self) -> None:
        """Handle `person`."""
        if self.workspace.library and (user := await pick_user(self, "Whose picks?")):
            await self.workspace.select_user(user.id)

    async def choose_algorithm(self) -> None:
        """Handle `algorithm`."""
        if algorithm := await pick_algorithm(self):
            self.workspace.update_options(algorithm=algorithm.name)

    async def import_file(self) -> None:
        """Handle `import`."""
        await import_history(self)

    async def export_file(self) -> None:
        """Handle `export`."""
        if self.workspace.library:
            await export_user_data(self)


class SidePage(Page):
    """A page without a tab of its own. Escape returns to `previous_page`."""

    BINDINGS = [key("back", "go_back", "back", "Go back", hint=True)]
    previous_page = "picks"

    def action_go_back(self) -> None:
        self.show_page(self.previous_page)
