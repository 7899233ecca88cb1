"""The default key of each action, under the name that `[keys]` in the config file uses for it.

A key has the same action on all pages. Run as a script, the module validates a `[keys]` table given as JSON
on stdin. `recommendare doctor` uses that, because the core does not import the app.
"""

import json
import re
import sys
from collections.abc import Mapping

from textual.keys import Keys

from recommendare.errors import ConfigError, format_unknown_name

DEFAULT_KEYS = {
    "picks": "P",
    "rate": "R",
    "people": "O",
    "friends": "F",
    "compare": "C",
    "evaluate": "E",
    "data": "D",
    "next-page": "]",
    "previous-page": "[",
    "movie-night": "g",
    "quick-start": "Q",
    "taste": "T",
    "back": "escape",
    "help": "?,f1",
    "theme": "ctrl+t",
    "quit": "q",
    # Actions that several pages have.
    "person": "u",
    "register": "n",
    "algorithm": "a",
    "next-algorithm": "r",
    "find": "/",
    "undo": "z",
    "filters": "f",
    "count": "c",
    "neighbours": "k",
    "other-list": "y",
    "widen": "v",
    "add": "A",
    "edit": "e",
    "remove": "delete,backspace",
    "open-file": "o",
    "download": "d",
    "import": "i",
    "export": "X",
    "kept-rows": "K",
    "graph": "G",
    # Actions on the highlighted movie.
    **{f"rate-{stars}": str(stars) for stars in range(1, 6)},
    "half-up": "+,=",
    "half-down": "-",
    "seen": "s",
    "not-seen": "space",
    "dismiss": "x",
    "watchlist": "w",
    "more-like": "m",
    # Actions of a single page.
    "invite-friends": "j",
    "least-misery": "l",
    "new-to-all": "N",
    "befriend": "b",
    "chain": "p",
    "next-differing": ".",
    "previous-differing": "comma",
    "protocol": "h",
    "runs": "H",
    "next-plot": "V",
    "reverse-order": "S",
    "demo": "t",
    "tmdb": "W",
    "backup": "B",
    "restore": "U",
}
FIXED_KEYS = {
    name: name
    for name in ("enter", "tab", "up", "down", "left", "right", "pageup", "pagedown", "home", "end", "ctrl+p")
}
_NAMED_KEYS = {"comma", *(key.value for key in Keys)}


def build_keymap(overrides: Mapping[str, str]) -> dict[str, str]:
    """Return the comma-separated keys of every action, with `overrides` in place of the defaults.

    Raises:
        ConfigError: An action or a key is unknown, or two actions have the same key.
    """
    for action in overrides:
        if action not in DEFAULT_KEYS:
            raise ConfigError(f"Under [keys]: {format_unknown_name('action', action, DEFAULT_KEYS)}")
    keymap = FIXED_KEYS | DEFAULT_KEYS | {action: keys.replace(" ", "") for action, keys in overrides.items()}
    actions_by_key: dict[str, str] = {}
    for action, keys in keymap.items():
        for key in keys.split(","):
            if not _is_valid_key(key):
                examples = "x, X, /, comma, space, f5 or ctrl+x"
                raise ConfigError(
                    f"Under [keys]: {action} has {key!r}, which is not a key such as {examples}."
                )
            if (other := actions_by_key.setdefault(key, action)) != action:
                advice = "It cannot be changed." if other in FIXED_KEYS else "Give one of them another key."
                raise ConfigError(f"Under [keys]: {key} is the key of both {other} and {action}. {advice}")
    return keymap


def _is_valid_key(key: str) -> bool:
    return len(key) == 1 or key in _NAMED_KEYS or re.fullmatch(r"(ctrl|alt)\+[a-z0-9]", key) is not None


if __name__ == "__main__":
    try:
        build_keymap(json.load(sys.stdin))
    except ConfigError as error:
        sys.exit(str(error))
