"""Reads any table with a user, an item and a rating in each row, and infers which column is which."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import polars as pl

from recommendare import limits
from recommendare.data import IdColumn, RatingTable
from recommendare.errors import InputError, OptionRequiredError, format_unknown_name
from recommendare.io.cells import LINE, factorize, reject_rows
from recommendare.io.columns import Column, collect_names, split_names
from recommendare.io.delimited import is_total_label
from recommendare.io.options import MAX_RATING, ColumnChoices
from recommendare.io.table import Table
from recommendare.io.table_formats import open_table
from recommendare.progress import Progress, ignore_progress
from recommendare.text import find_collisions, format_count, normalize_text


def _add_id_names(nouns: str) -> tuple[str, ...]:
    return *(f"{noun} id" for noun in split_names(nouns)), *split_names(nouns)


# All names are in order of preference.
USER_NAMES = (
    *_add_id_names("user|person|customer|reviewer|member|rater|viewer|reader|critic"),
    *split_names("uid|user name|cust id|profile name"),
)
ITEM_NAMES = (
    *_add_id_names("item|movie|film|product|book|anime|game|song|track|artist"),
    *_add_id_names("business|joke|recipe|show|beer|place"),
    *split_names("iid|mid|asin|parent asin|isbn|sku"),
)
TITLE_NAMES = split_names("title|movie title|film title|book title|item name|movie name|product name")
_RATING_NAMES = split_names(
    "rating|ratings|user rating|book rating|movie rating|rating value|stars|star rating|score|overall"
)
# These have other meanings too, so they count only if no other name matches.
_FALLBACK_RATING_NAMES = split_names("rate|grade|mark|vote")
_TIME_NAMES = split_names(
    "timestamp|time|unix review time|datetime|rated at|date rated|rating date|date|created at|review date"
    "|review time|ts"
)
# Without a user column, one of these identifies a personal history.
_HISTORY_NAMES = (*split_names("letterboxd uri|const|your rating|you rated|imdb id|name"), *TITLE_NAMES)

# The columns that the user can choose, by role.
_COLUMNS = {
    "user": Column("user", "id", USER_NAMES),
    "item": Column("item", "id", (*ITEM_NAMES, *TITLE_NAMES)),
    "rating": Column("rating", "number", (*_RATING_NAMES, *_FALLBACK_RATING_NAMES)),
    "time": Column("time", "time", _TIME_NAMES, nullable=True),
}
_TITLE = Column("title", aliases=TITLE_NAMES, nullable=True)
_REQUIRED_ROLES = ("user", "item", "rating")
_MAX_UNNAMED_COLUMNS = 6
# Epoch numbers from 1973 on, 20241231, and dates that include a year.
_TIME_VALUE = re.compile(
    r"\d{9,}([.,]\d+)?|(19|20)\d{6}|\d{1,4}([-/.])\w{1,9}\3\d{1,4}\b.*|.*\d,? .*\b(19|20)\d\d\b.*"
)
_RATING_VALUE = re.compile(r"[-+]?\d{0,3}([.,]\d+)?")


def read_ratings(
    source: Any,
    progress: Progress = ignore_progress,
    *,
    columns: ColumnChoices | None = None,
    day_first: bool | None = None,
    bounds: tuple[float, float] = (-MAX_RATING, MAX_RATING),
    bounds_message: str = "is too large for a rating.",
    exempt_value: float | None = None,
) -> RatingTable:
    """Return every row in file order, with ratings as written and duplicate pairs included.

    Args:
        source: Anything that `open_table` accepts.
        columns: The columns that the user chose. The others are inferred.
        day_first: How to parse dates such as 01/02/2024, or None to infer it.
        bounds: The inclusive range of valid ratings.
        bounds_message: Completes the error "the rating VALUE ..." for a rating outside `bounds`.
        exempt_value: A value that is accepted even outside `bounds`.

    Raises:
        OptionRequiredError: If a column or the date order is ambiguous.
        FormatError: For the first invalid row.
        LimitError: If the table exceeds a limit or the available memory.
    """
    choices = columns or {}
    chosen_names = [name for name in choices.values() if isinstance(name, str) and not name.strip().isdigit()]
    table = open_table(source, [*chosen_names, *collect_names(_COLUMNS.values()), *_HISTORY_NAMES])
    roles = _ColumnRoles(table, choices)
    titles: dict[str, str] = {}

    def process_batch(rows: pl.DataFrame) -> pl.DataFrame:
        limits.check_limit(limits.MAX_RATINGS, table.row_count, "ratings")
        rows = rows.cast({"rating": pl.Float32})
        is_out_of_bounds = ~rows["rating"].is_between(*bounds) & rows["rating"].ne_missing(exempt_value)
        reject_rows(table.file, rows, is_out_of_bounds, "rating", bounds_message)
        if "title" in rows.columns:
            titled_items = rows.select(pl.col("item").cast(pl.String), "title").drop_nulls()
            titles.update(titled_items.unique("item", keep="last").rows())
        return rows.drop(LINE, "title", strict=False)

    frame = table.read(
        roles.get_columns(), progress, "Reading ratings", process_batch=process_batch, day_first=day_first
    )
    if frame.is_empty():
        raise table.file.create_error("there are no ratings in it.")
    last_user = frame["user"][-1]
    if is_total_label(str(last_user)) and (frame["user"] == last_user).sum() == 1:
        raise table.file.create_error("this looks like a row of totals. Remove it.", table.last_line)

    notes, times = [roles.describe()], None
    if table.title_lines:
        notes.append(f"{format_count(len(table.title_lines), 'line')} above the table: skipped as a title.")
    # `drop_in_place` frees each column as soon as it is converted.
    if "time" in frame.columns and (undated_count := frame["time"].null_count()) < frame.height:
        times = frame.drop_in_place("time").fill_null(strategy="min").to_numpy()
        if undated_count:
            notes.append(f"{format_count(undated_count, 'rating')} without a time: given the earliest time.")
    users, items = (_encode_ids(frame.drop_in_place(role), notes) for role in ("user", "item"))
    values, names = frame["rating"].to_numpy(), table.header.names
    value_column = names[roles.indices["rating"]] if names else ""
    return RatingTable(users, items, values, times, None, titles, tuple(notes), value_column)


def _encode_ids(ids: pl.Series, notes: list[str]) -> IdColumn:
    if ids.dtype.is_integer():
        return IdColumn(ids.to_numpy())
    codes, distinct_ids = factorize(ids)
    labels = distinct_ids.to_list()
    # Many sites' ids are case-sensitive, so these are reported but not merged.
    if pair := next(find_collisions(labels, str.lower), None):
        notes.append(
            f"Some {ids.name} ids differ only in letter case, as {pair[0]!r} and {pair[1]!r} do. "
            "They are not merged."
        )
    return IdColumn(codes, labels)


class _ColumnRoles:
    """Assigns each role a column: by the user's choice, then by name, then by position and content."""

    def __init__(self, table: Table, choices: ColumnChoices) -> None:
        self._table, self._header = table, table.header
        self.indices: dict[str, int] = {}
        for role, choice in choices.items():
            self._assign_choice(role, choice)
        self._assign_by_name()
        self._assign_by_position()

    def get_columns(self) -> dict[Column, int]:
        columns = (*_COLUMNS.values(), _TITLE)
        return {column: self.indices[column.name] for column in columns if column.name in self.indices}

    def describe(self) -> str:
        unused = list(filter(self._table.get_sample_values, self._get_unassigned()))
        mapping = self._header.describe_mapping(self.indices.items(), unused)
        return f"Columns: {mapping}" if self._header.names else f"There is no header. Columns: {mapping}"

    def _assign_choice(self, role: str, choice: str | int) -> None:
        if role not in _COLUMNS:
            raise InputError(format_unknown_name("column role", role, _COLUMNS), "columns")
        index = self._header.resolve(choice, f"{role}_column")
        if index in self.indices.values():
            raise InputError(f"{self._header.format_column(index)} was chosen for two roles.", "columns")
        self.indices[role] = index

    def _assign_by_name(self) -> None:
        header = self._header
        if "rating" not in self.indices:
            matches = header.iter_matches(_RATING_NAMES, self.indices.values())
            if candidates := self._filter_by_content(sorted(chain.from_iterable(matches)), _RATING_VALUE):
                self._reject_ambiguous_rating(candidates)
                self.indices["rating"] = candidates[0]
        for role, column in _COLUMNS.items():
            if role not in self.indices and (indices := header.find(column.aliases, self.indices.values())):
                if len(indices) > 1:
                    problem = f"two columns are named {header.format_column(indices[0])}."
                    raise self._create_error(role, f"{problem} Specify the {role} column by its number.")
                self.indices[role] = indices[0]
        # The item column can be the title column too.
        non_item_indices = [index for role, index in self.indices.items() if role != "item"]
        if "user" not in self.indices and header.find(_HISTORY_NAMES, non_item_indices):
            raise self._create_error(
                "user",
                "there is no user column, so this looks like one person's history. Import it with "
                "`recommendare import FILE --user NAME`, or specify the user column.",
            )
        indices = header.find(TITLE_NAMES, non_item_indices)
        # Beside `text`, as in Amazon's files, `title` is the heading of a review.
        if indices and not (header.keys[indices[0]] == "title" and header.find(["text"])):
            self.indices["title"] = indices[0]

    def _assign_by_position(self) -> None:
        """Under a header row, this applies only if the remaining columns leave no choice."""
        names, get_values = self._header.names, self._table.get_sample_values
        missing_roles = [role for role in _REQUIRED_ROLES if role not in self.indices]
        # pandas writes its index as the first column, with no name.
        unassigned = [i for i in self._get_unassigned() if not (names and re.match("$|Unnamed: ", names[i]))]
        if missing_roles and not names and len(list(filter(get_values, unassigned))) > _MAX_UNNAMED_COLUMNS:
            raise self._create_error(
                missing_roles[0],
                f"it has {self._header.width} columns and no header. A ratings table has one rating a row, "
                "not one a column; if this is one, specify the user, item and rating columns.",
            )
        id_count = len(set(missing_roles) - {"rating"})
        id_indices, others = unassigned[:id_count], unassigned[id_count:]
        time_indices = self._filter_by_content(others, _TIME_VALUE)
        others = [index for index in others if index not in time_indices and get_values(index)]
        if names:
            # Beside known names, an unknown one such as `plays` or `age` is a rating only if it is chosen.
            if missing_roles == ["rating"] or 0 < len(missing_roles) < len(id_indices + others):
                raise self._create_missing_column_error(missing_roles[0])
            others = self._filter_by_content(others, _RATING_VALUE)
        elif "rating" in missing_roles:
            self._reject_ambiguous_rating(self._filter_by_content(others, _RATING_VALUE))
        self.indices |= zip(missing_roles, id_indices + others, strict=False)
        for role in missing_roles:
            if role not in self.indices:
                raise self._create_missing_column_error(role)
        if time_indices and (missing_roles or not names):
            self.indices.setdefault("time", time_indices[0])

    def _get_unassigned(self) -> list[int]:
        return [index for index in range(self._header.width) if index not in self.indices.values()]

    def _filter_by_content(self, indices: list[int], pattern: re.Pattern[str]) -> list[int]:
        """Keep the columns in which most sampled cells match. Reading reports any invalid cell later."""

        def is_match(index: int) -> bool:
            values = self._table.get_sample_values(index)
            return sum(bool(pattern.fullmatch(value[:60])) for value in values) > len(values) / 2

        return list(filter(is_match, indices))

    def _reject_ambiguous_rating(self, candidates: list[int]) -> None:
        samples = {index: tuple(self._table.get_sample_values(index)) for index in candidates}
        if len(set(samples.values())) > 1:
            descriptions = []
            for index, values in samples.items():
                examples = ", ".join(value[:12] for value in list(dict.fromkeys(values))[:4])
                descriptions.append(f"{self._header.format_column(index)} ({normalize_text(examples)})")
            problem = f"{' or '.join(descriptions)} could be the rating. Specify which is."
            raise self._create_error("rating", problem, self._header.format_choices(candidates))

    def _create_missing_column_error(self, role: str) -> OptionRequiredError:
        return self._create_error(
            role,
            f"found no {role} column. {self._header.describe()} A ratings table has a user, an item and a "
            f"rating in each row; if this is one, specify the {role} column.",
        )

    def _create_error(self, role: str, problem: str, choices: Iterable[str] = ()) -> OptionRequiredError:
        return self._table.file.create_option_error(problem, f"{role}_column", choices)
