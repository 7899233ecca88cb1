"""The command palette: the actions of the current page, then those of every other page."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from textual import on
from textual.app import SystemCommand
from textual.binding import Binding
from textual.command import CommandPalette
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input, OptionList
from textual.worker import Worker, WorkerCancelled, WorkerState

from recommendare_tui.keys import get_key_label
from recommendare_tui.screens.main import MainScreen
from recommendare_tui.screens.pages import PAGES, SIDE_PAGES
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.workspace import get_workspace

# These depend on a page's highlight or history, which cannot be seen from another page.
_CURRENT_PAGE_ONLY = {"remove", "befriend", "back"}


class Palette(CommandPalette):
    """Textual's palette, made safe for type-ahead."""

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _ignore_repeated_selection(self, event: Message) -> None:
        """On a quick second Enter, Textual's palette closes twice and crashes."""
        if self.app.screen is not self:
            event.prevent_default()

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.worker.group == self._GATHER_COMMANDS_GROUP and event.state is WorkerState.RUNNING:
            self._wait_for_matches(event.worker)

    @task(Blocking.RESULTS)
    async def _wait_for_matches(self, search: Worker[Any]) -> None:
        """Textual searches in a worker, and ignores an Enter that arrives before the matches."""
        with suppress(WorkerCancelled):
            await search.wait()


def iter_commands(screen: Screen[Any]) -> Iterator[SystemCommand]:
    """Yield the palette's commands for `screen`."""
    yield from _iter_local_commands(screen)
    if isinstance(screen, MainScreen) and get_workspace(screen).is_open:
        yield from _iter_other_page_commands(screen)


def _iter_local_commands(screen: Screen[Any]) -> Iterator[SystemCommand]:
    """Unlike `active_bindings`, this includes the actions whose keys a focused `Input` consumes."""
    for owner in (screen.focused or screen).ancestors_with_self:
        for binding in {binding.action: binding for _, binding in owner._bindings}.values():
            if binding.id and binding.tooltip and screen.app._check_action_state(binding.action, owner):
                callback = partial(screen.app.run_action, binding.action, owner)
                yield SystemCommand(binding.tooltip, f"key: {get_key_label(binding.id)}", callback)


def _iter_other_page_commands(screen: MainScreen) -> Iterator[SystemCommand]:
    has_library = get_workspace(screen).library is not None
    for entry in PAGES + SIDE_PAGES:
        page_class = entry.page_class
        if type(screen.page) is page_class or (entry.needs_library and not has_library):
            continue
        for binding in page_class.BINDINGS:
            if isinstance(binding, Binding) and binding.id and binding.id not in _CURRENT_PAGE_ONLY:
                yield SystemCommand(
                    f"{page_class.BINDING_GROUP_TITLE}: {binding.tooltip}",
                    f"key there: {get_key_label(binding.id)}",
                    partial(screen.run_page_action, entry.name, binding.action),
                )
