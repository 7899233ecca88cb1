"""Help for the focused pane and its page, built from the active bindings."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input, Static

from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.keymap import DEFAULT_KEYS
from recommendare_tui.keys import expand_keys, get_key_label, list_active_keys
from recommendare_tui.widgets.text import KEY_STYLE, format_heading, format_muted

_NAVIGATION_KEYS = [
    ("↑ ↓", "Move; also PgUp, PgDn, Home and End", ""),
    ("tab", "Go to the next pane", ""),
    ("^p", "Search every action", ""),
]
_REMAPPING_NOTE = "To change a key, give its name, shown beside it, a new one under [keys] in .config."
_DESCRIPTION_WIDTH = 50


class HelpDialog(Dialog[None]):
    """Shows the `HELP` of the widgets around the focus of `screen`, and the keys that work there."""

    BINDINGS = [Binding("question_mark,q,f1", "cancel", show=False)]

    def __init__(self, screen: Screen[Any]) -> None:
        super().__init__("Help", "↑↓ scroll · Esc closes")
        self._text = Content("\n").join(_format_help(screen))

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(self._text))


def _format_help(screen: Screen[Any]) -> Iterator[Content]:
    for node in screen.focused.ancestors_with_self if screen.focused else []:
        if node.HELP and not isinstance(node, Input):
            yield Content(expand_keys(node.HELP) + "\n")
    for owner, keys in groupby(list_active_keys(screen), lambda key: key.owner):
        rows = [
            (get_key_label(name), binding.tooltip, name if name in DEFAULT_KEYS else "")
            for name, binding, _ in keys
        ]
        yield from _format_section(getattr(owner, "BINDING_GROUP_TITLE", None) or "Here", rows)
    yield from _format_section("Moving around", _NAVIGATION_KEYS)
    yield format_muted(_REMAPPING_NOTE)


def _format_section(heading: str, rows: Iterable[tuple[str, str, str]]) -> Iterator[Content]:
    yield format_heading(heading)
    for key, description, action_name in rows:
        yield Content.assemble(
            (f"{key:>5}  ", KEY_STYLE), f"{description:{_DESCRIPTION_WIDTH}} ", format_muted(action_name)
        )
    yield Content()
