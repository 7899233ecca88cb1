"""Column declarations, and `Header`, which matches them to a table's columns for every reader."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from recommendare.errors import format_unknown_name
from recommendare.io.source_files import ParseError, SourceFile
from recommendare.text import format_count, join_names, normalize_text, split_words

# RecBole appends a type to each name, as in user_id:token.
_TYPE_SUFFIX = re.compile(r":(?:token|float)(?:_seq)?$")


def normalize_name(name: str) -> str:
    """Return the key by which names are compared: `userId`, ` User ID ` and `user_id` all give `userid`."""
    return "".join(split_words(_TYPE_SUFFIX.sub("", name)))


def split_names(names: str) -> tuple[str, ...]:
    """Split the `a|b|c` notation in which this package declares alternative names."""
    return tuple(names.split("|"))


@dataclass(frozen=True)
class Column:
    """A column that a reader expects. `aliases` are its other names in a header, in order of preference.

    An `id` is read as an integer if that is lossless, and otherwise as text. A `nullable` column can have
    empty cells, and an `optional` one can be absent.
    """

    name: str
    type: Literal["text", "id", "integer", "number", "time"] = "text"
    aliases: tuple[str, ...] = ()
    nullable: bool = False
    optional: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


def collect_names(columns: Iterable[Column]) -> list[str]:
    return [name for column in columns for name in column.names]


@dataclass(frozen=True)
class Header:
    """The columns of a table. Names match by `normalize_name`, and indices count from 0.

    `names` is empty if there is no header row. `line` locates that row, or else the first one.
    """

    file: SourceFile
    names: Sequence[str]
    width: int
    line: int | None = None

    @cached_property
    def keys(self) -> list[str]:
        return list(map(normalize_name, self.names))

    def iter_matches(self, names: Iterable[str], exclude: Collection[int] = ()) -> Iterator[list[int]]:
        """Yield, for each of `names` that the header has, the indices of the columns with that name."""
        for key in dict.fromkeys(map(normalize_name, names)):
            if indices := [i for i, other in enumerate(self.keys) if other == key and i not in exclude]:
                yield indices

    def find(self, names: Iterable[str], exclude: Collection[int] = ()) -> list[int]:
        """Return the indices of the columns that have the first matching name, if any."""
        return next(self.iter_matches(names, exclude), [])

    def require_unique(self, indices: Sequence[int]) -> int:
        """Return the only index of a match, or raise `ParseError` if the name is duplicated."""
        if len(indices) > 1:
            problem = f"two columns are named {self.format_column(indices[0])}."
            raise self.file.create_error(problem, self.line)
        return indices[0]

    def match(self, columns: Sequence[Column]) -> dict[Column, int]:
        """Return the index of each column that is present: by name or, without a header row, by position."""
        mapping = {}
        for position, column in enumerate(columns):
            if indices := self.find(column.names):
                mapping[column] = self.require_unique(indices)
            elif not self.names and position < self.width:
                mapping[column] = position
            elif not column.optional:
                raise self.create_missing_column_error(column.name)
        return mapping

    def resolve(self, choice: str | int, option: str) -> int:
        """Return the index of the column that the user chose through `option`, by name or number from 1."""
        if isinstance(choice, str):
            if choice in self.names:
                return self.names.index(choice)
            if normalize_name(choice) and (indices := self.find([choice])):
                return indices[0]
        if re.fullmatch(r"[0-9]{1,9}", str(choice).strip()):
            if 1 <= (number := int(choice)) <= self.width:
                return number - 1
            problem = f"there is no column {number}. They are numbered from 1 to {self.width}."
        elif self.names:
            problem = normalize_text(format_unknown_name("column", choice, self.names))[:400]
        else:
            problem = f"there is no header, so specify the {option.replace('_', ' ')} by its number, from 1."
        raise self.file.create_option_error(problem, option, self.format_choices(range(len(self.names))))

    def format_column(self, index: int) -> str:
        """Return the column's quoted name or, if it has none, its number from 1."""
        name = normalize_text(self.names[index])[:40] if self.names else ""
        return repr(name) if name else f"column {index + 1}"

    def format_choices(self, indices: Iterable[int]) -> list[str]:
        """Return the values that `resolve` maps to `indices`: names if unique, and otherwise numbers."""
        names = self.names
        return [names[i] if names and names.count(names[i]) == 1 else str(i + 1) for i in indices]

    def describe(self) -> str:
        if not self.names:
            return f"It has {format_count(self.width, 'column')} and no header."
        return f"The header has: {normalize_text(', '.join(self.names))[:300]}."

    def describe_mapping(self, fields: Iterable[tuple[str, int]], unused: Sequence[int]) -> str:
        """Return, for example, `user = 'a', rating = 'c'. Not used: 'b'.` from pairs of field and index."""
        ordered = sorted(fields, key=lambda pair: pair[1])
        used = ", ".join(f"{field} = {self.format_column(index)}" for field, index in ordered)
        if not unused:
            return f"{used}."
        return f"{used}. Not used: {join_names(list(map(self.format_column, unused)), 15)}."

    def create_missing_column_error(self, name: str) -> ParseError:
        problem = f"no column is named {name}." if self.names else f"there is no column for the {name}."
        return self.file.create_error(f"{problem} {self.describe()}", self.line)
