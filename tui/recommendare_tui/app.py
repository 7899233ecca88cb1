"""The Textual app. It owns the workspace, the input queue and the theme."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.theme import ThemeProvider
lazy from rich.traceback import Traceback

from recommendare.config import load_settings
from recommendare.errors import RecommendareError
from recommendare.startup import preload_numpy_tools
from recommendare.text import strip_control_codes
from recommendare_tui.input_queue import InputQueue
from recommendare_tui.keymap import build_keymap
from recommendare_tui.screens.main import MainScreen
from recommendare_tui.workspace import Workspace
lazy from recommendare_tui.palette import Palette, iter_commands

logger = logging.getLogger(__name__)


class RecommendareApp(App[str]):
    """The arguments are the command's options. If it cannot start, the app returns a message for stderr."""

    TITLE = "Recommendare"
    CSS_PATH = [f"styles/{name}.tcss" for name in ("app", "friends", "experiments", "histories")]

    def __init__(
        self, *, user: str | None = None, library: str | None = None, mongodb: str | None = None
    ) -> None:
        super().__init__()
        self.workspace = Workspace(self)
        self.input_queue = InputQueue(self, self.workspace, super().on_event)
        self.animation_level = "none"
        self._open_workspace = partial(self.workspace.open, user=user, library=library, mongodb=mongodb)
        preferences = self.workspace.preferences
        self._initial_page = preferences.get("page", "picks") if user is None else "picks"
        if (theme := preferences.get("theme", "")) in self.available_themes:
            self.theme = theme

    @property
    def is_busy(self) -> bool:
        """Whether the app is still opening, has queued input or is running a task."""
        return not self.workspace.is_open or len(self.input_queue) > 0 or self.workspace.tasks.is_busy

    def get_default_screen(self) -> Screen[Any]:
        return MainScreen(self._initial_page)

    def on_ready(self) -> None:
        preferences = self.workspace.preferences
        self.theme_changed_signal.subscribe(self, lambda theme: preferences.set("theme", theme.name))
        self.workspace.tasks.start(self, self._start_up)
        self.run_worker(self.input_queue.run(), "input queue")

    def on_unmount(self) -> None:
        self.workspace.close()

    async def on_event(self, event: events.Event) -> None:
        # `Input` would draw pasted escape codes verbatim.
        if isinstance(event, events.Paste):
            event.text = strip_control_codes(event.text.strip("\r\n"))
        if self.input_queue.accepts_event(event):
            self.input_queue.put(event)
        else:
            await super().on_event(event)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return iter_commands(screen)

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, Palette):
            self.push_screen(Palette(id="--command-palette"))

    def search_themes(self) -> None:
        self.push_screen(Palette([ThemeProvider], placeholder="Search for themes…"))

    async def _start_up(self) -> None:
        try:
            overrides = load_settings().keys
            self.workspace.keymap = keymap = build_keymap(overrides)
            self.set_keymap({name: keymap[name] for name in overrides})
            # After the first frame, and before any other thread imports: it changes the import mode.
            preload_numpy_tools()
            await self._open_workspace()
        except RecommendareError as error:
            logger.info("Start-up failed with %s: %s", type(error).__name__, error)
            self.exit(f"{error.title}: {error}", return_code=1)

    def _fatal_error(self) -> None:
        """Log the current exception and exit. Textual's own report prints locals, including passwords."""
        logger.exception("Unexpected error")
        self._exit_renderables.append(Traceback(show_locals=False))
        self._close_messages_no_wait()
