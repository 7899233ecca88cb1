"""Paths as terminals paste them on drag and drop: quoted, or with backslash escapes."""

import os
import re
import shlex
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

# Terminals never escape a letter or a digit, so `a\b` keeps its backslash.
_ESCAPE = re.compile(r"\\([\W_]|$)")
_UNESCAPED_TRAILING_SPACE = re.compile(r"(?<![\\\s])\s+$|(?<=\\\s)\s+$")
_WINDOWS_DRIVE = re.compile(r"[A-Za-z]:\\\w")
_QUOTES = "'\""


class _Match(IntEnum):
    """How much of a path exists."""

    NONE = 0
    DIRECTORY = 1
    NAME_PREFIX = 2
    FULL = 3


def unquote_path(text: str, *, separator: str = os.sep) -> str:
    """Return the path that `text` stands for. It may be incomplete, or name a file yet to be written.

    Of the literal and the unquoted reading, the one that matches more of the file system wins. Where
    `separator` is a backslash, as on Windows, nothing is unescaped.
    """
    literal = text.strip()
    if literal.startswith(tuple(_QUOTES)):
        unquoted = literal.strip(_QUOTES)
        if separator != "\\":
            with suppress(ValueError):
                unquoted = " ".join(shlex.split(literal))
        return literal if _score_path(literal) > max(_score_path(unquoted), _Match.DIRECTORY) else unquoted
    if separator == "\\" or "\\" not in literal or _WINDOWS_DRIVE.match(literal):
        return literal
    unescaped = _ESCAPE.sub(r"\1", _UNESCAPED_TRAILING_SPACE.sub("", text.lstrip()))
    literal_score, unescaped_score = _score_path(literal), _score_path(unescaped)
    is_new_file = literal_score == unescaped_score == _Match.DIRECTORY
    return unescaped if unescaped_score > literal_score or is_new_file else literal


def is_absolute_path(text: str) -> bool:
    """Return whether `text`, which may be quoted, starts like an absolute POSIX or Windows path."""
    return re.match(r"""\s*['"]?(~?/|[A-Za-z]:\\)""", text) is not None


def _score_path(text: str) -> _Match:
    directory, prefix = os.path.split(os.path.expanduser(text))  # noqa: PTH111
    try:
        if Path(directory, prefix).exists():
            return _Match.FULL
        names = (path.name.casefold() for path in Path(directory).iterdir())
        has_match = any(name.startswith(prefix.casefold()) for name in names)
        return _Match.NAME_PREFIX if has_match else _Match.DIRECTORY
    except OSError, ValueError:
        return _Match.NONE
