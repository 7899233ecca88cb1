"""The base class of every dialog."""

import logging

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from recommendare_tui.workspace import get_workspace

logger = logging.getLogger(__name__)


class Dialog[T](ModalScreen[T | None]):
    """A modal screen with `title` in its top border and its keys, `hint`, in the bottom one.

    Subclasses implement `compose_body` and call `close` with a result. Escape closes it with None.
    """

    BINDINGS = [Binding("escape", "cancel", show=False)]

    def __init__(self, title: str, hint: str = "Enter accepts · Esc cancels") -> None:
        super().__init__()
        self._title, self._hint = title, hint
        self._stall_message = ""

    async def ask(self) -> T | None:
        """Show the dialog and return its result, or None if it is cancelled. Call it from a task."""
        logger.debug("Showing %s", type(self).__name__)
        return await get_workspace(self).tasks.wait_for_dialog(self)

    def close(self, result: T | None) -> None:
        """Dismiss the dialog, unless it is already closing, as after a quick second key."""
        if self.app.screen is self:
            self.dismiss(result)

    def compose_body(self) -> ComposeResult:
        """Yield the widgets inside the frame."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title, frame.border_subtitle = Content(self._title), Content(self._hint)
            yield from self.compose_body()

    def on_mount(self) -> None:
        # Textual's auto-focus waits for the first paint, which loses the keys typed before it.
        self.set_focus(next((widget for widget in self.query("*") if widget.focusable), None))
        get_workspace(self).input_stalled.subscribe(self, self._show_stall_message, immediate=True)

    def action_cancel(self) -> None:
        self.close(None)

    def _show_stall_message(self, message: str) -> None:
        """A dialog may cover the status line."""
        if message != self._stall_message:
            self._stall_message = message
            for frame in self.query(".dialog"):
                frame.border_subtitle = Content(message or self._hint)
