"""Key bindings and their labels. Hints, help, the palette and messages all read the effective keymap."""

import re
from typing import Any, NamedTuple

from textual.app import active_app
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from recommendare_tui.keymap import DEFAULT_KEYS, FIXED_KEYS
from recommendare_tui.workspace import get_workspace

# One hint stands for each of these groups of keys.
_GROUP_HINTS = {"rate-1": "{rate-1}-{rate-5}", "half-up": "{half-up}/{half-down}", "right": "{left}{right}"}


class ActiveKey(NamedTuple):
    name: str
    binding: Binding
    owner: DOMNode


def key(name: str, action: str, label: str, description: str, *, hint: bool = False) -> Binding:
    """Create a remappable binding.

    It has priority, so that its action finishes before the next key is read. Otherwise the digits of a title
    typed right after `/` would reach the list and rate movies. A focused `Input` still gets what it can type.

    Args:
        name: The action's name in the keymap.
        action: The Textual action to run.
        label: A word or two for the hint line.
        description: A phrase for the help and the palette.
        hint: Whether the hint line shows it.
    """
    keys = (DEFAULT_KEYS | FIXED_KEYS)[name]
    return Binding(keys, action, label, show=hint, priority=True, tooltip=description, id=name)


def get_key_label(name: str) -> str:
    """Return the display form of the first key of the action `name`."""
    app = active_app.get()
    first_key = get_workspace(app).keymap[name].split(",")[0]
    return first_key if len(first_key) == 1 else app.get_key_display(Binding(first_key, ""))


def get_key_hint(name: str) -> str:
    """Return the label of the action's key or, as in `1-5`, of its group of keys."""
    return expand_keys(_GROUP_HINTS[name]) if name in _GROUP_HINTS else get_key_label(name)


def expand_keys(template: str) -> str:
    """Replace each `{name}` in `template` with the label of that action's key."""
    return re.sub(r"\{([\w+-]+)\}", lambda match: get_key_label(match[1]), template)


def list_active_keys(screen: Screen[Any]) -> list[ActiveKey]:
    """Return the enabled bindings made by `key`, one per action, those of the focused widget first."""
    keys: dict[tuple[DOMNode, str], ActiveKey] = {}
    for owner, binding, is_enabled, _ in screen.active_bindings.values():
        if is_enabled and binding.id and binding.tooltip:
            keys.setdefault((owner, binding.action), ActiveKey(binding.id, binding, owner))
    return list(keys.values())
