"""Strings and ids held in NumPy arrays, so that a large catalogue opens without being decoded."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import numpy as np

from recommendare.records import Id
from recommendare.text import normalize_text

Arrays = dict[str, np.ndarray]
"""Named arrays: the form in which data is stored and memory-mapped."""

DeriveArrays = Callable[[str, Callable[[], Arrays]], Arrays]
"""Called with (name, build). Returns `build()`, or a copy that was cached on disk under that name."""

# "007" is a string: as an integer it would lose its zeros. Eighteen digits always fit in 64 bits.
_INTEGER_ID = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_integer_id(text: str) -> bool:
    """Return whether `text` converts to an int64 and back without change."""
    return _INTEGER_ID.fullmatch(text) is not None


class StringArray:
    """An immutable sequence of strings, held as newline-terminated UTF-8 and decoded on access.

    Args:
        utf8: The encoded strings, as uint8.
        offsets: The start of each string in `utf8`, followed by the total length.
    """

    def __init__(self, utf8: np.ndarray, offsets: np.ndarray) -> None:
        self._utf8, self._offsets = utf8, offsets

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Self:
        """Encode strings that contain no newline, which `text.clean_field` guarantees."""
        utf8 = np.frombuffer("".join(f"{string}\n" for string in strings).encode(), np.uint8)
        return cls(utf8, np.concatenate([[0], np.flatnonzero(utf8 == ord("\n")) + 1]))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        return cls(arrays[f"{name}.utf8"], arrays[f"{name}.starts"])

    def to_arrays(self, name: str) -> Arrays:
        return {f"{name}.utf8": self._utf8, f"{name}.starts": self._offsets}

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self._utf8[self._offsets[index] : self._offsets[index + 1] - 1].tobytes().decode()

    def tolist(self) -> list[str]:
        return self._utf8.tobytes().decode().split("\n")[:-1]


Column = np.ndarray | StringArray


def read_column(arrays: Mapping[str, np.ndarray], name: str) -> Column:
    """Read the numeric or string column that `serialize_column` wrote under `name`."""
    return arrays[name] if name in arrays else StringArray.from_arrays(arrays, name)


def serialize_column(column: Column, name: str) -> Arrays:
    return column.to_arrays(name) if isinstance(column, StringArray) else {name: column}


class IdMap:
    """Maps ids to array indices and back. The base ids come first, followed by those added since.

    Args:
        base_ids: Sorted ids, either all int64 or all strings.
    """

    def __init__(self, base_ids: Column | list[str]) -> None:
        self._base = StringArray.from_strings(base_ids) if isinstance(base_ids, list) else base_ids
        self.are_integers = isinstance(self._base, np.ndarray)
        self.base_count = len(self._base)
        self._added_ids: list[Id] = []
        self._added_indices: dict[str, int] = {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        return cls(read_column(arrays, name))

    def to_arrays(self, name: str) -> Arrays:
        """Serialize the base ids."""
        return serialize_column(self._base, name)

    def __len__(self) -> int:
        return self.base_count + len(self._added_ids)

    def __getitem__(self, index: int) -> Id:
        if index >= self.base_count:
            return self._added_ids[index - self.base_count]
        return int(self._base[index]) if self.are_integers else self._base[index]

    def tolist(self) -> list[Id]:
        return [*self._base.tolist(), *self._added_ids]

    def find_index(self, id: Id) -> int | None:
        """Return the index of an id, or None. `1` and `"1"` are the same id."""
        key = normalize_text(id) if isinstance(id, str) and not id.isascii() else str(id)
        if key in self._added_indices:
            return self._added_indices[key]
        if isinstance(self._base, StringArray):
            index = bisect_left(self._base, key)
        elif is_integer_id(key):
            index = int(self._base.searchsorted(int(key)))
        else:
            return None
        return index if index < self.base_count and str(self._base[index]) == key else None

    def add_id(self, id: str) -> int:
        """Append an id and return its index."""
        self._added_indices[id] = len(self)
        self._added_ids.append(int(id) if self.are_integers and is_integer_id(id) else id)
        return len(self) - 1
