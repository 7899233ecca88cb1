"""Sanitizing, normalizing and formatting text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from recommendare import limits

# Escape and C1 codes control the terminal, bidirectional overrides reorder the rest of a row, and lone
# surrogates cannot be encoded. SGR (colour) and OSC (title) sequences are removed with their parameters.
_UNSAFE = re.compile(
    r"\x1b\[[0-9;]*m|\x1b\][^\x07\x1b]*\x07"
    r"|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)
_LINE_BREAKS = re.compile(r"[\t-\r\x1c-\x1f\x85\u2028\u2029]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_APOSTROPHES = re.compile("['’`´ʼ]")
_WORD = re.compile(r"[^\W_]+")
_TRANSLITERATIONS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "&": " and "}
)


def strip_control_codes(text: str) -> str:
    """Return `text` on one line, without control codes. Runs of spaces are kept, as a path requires."""
    return _LINE_BREAKS.sub(" ", _UNSAFE.sub("", text))


def normalize_text(text: str) -> str:
    """Return `text` in NFC on one line, without control codes and with whitespace collapsed."""
    return unicodedata.normalize("NFC", " ".join(_UNSAFE.sub("", text).split()))


def clean_field(text: str) -> str:
    """Normalize a field for storage. Raises `LimitError` if it is longer than `MAX_FIELD_LENGTH`."""
    limits.check_limit(limits.MAX_FIELD_LENGTH, len(text), "characters in one field")
    return normalize_text(text)


def split_words(text: str) -> list[str]:
    """Return the words of `text`, case-folded and without accents or punctuation."""
    folded = _ACCENTS.sub("", unicodedata.normalize("NFKD", _APOSTROPHES.sub("", text)).casefold())
    return _WORD.findall(folded.translate(_TRANSLITERATIONS))


def find_collisions(texts: Iterable[str], normalize: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """Yield `(earlier, later)` for each pair of different texts that `normalize` maps to one key."""
    first_by_key: dict[str, str] = {}
    for text in texts:
        if (earlier := first_by_key.setdefault(normalize(text), text)) != text:
            yield earlier, text


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, as in `1 film` or `1,682 films`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def join_names(names: Sequence[str], max_count: int) -> str:
    """Join at most `max_count` names, as in `a, b and 3 more`."""
    more = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + more


def round_rating(rating: float) -> float:
    """Remove float32 rounding error from a stored rating: 4.2, not 4.19999981."""
    return round(float(f"{rating:.7g}"), 9)
