"""Infers the rating scale of a table, and detects values that are not ratings on it."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recommendare.data import IdColumn, RatingTable
from recommendare.errors import FormatError, OptionRequiredError
from recommendare.io.options import MAX_RATING, LoadOptions
from recommendare.io.ratings import read_ratings
from recommendare.io.source_files import ParseError, SourceFile
from recommendare.io.table_formats import IN_MEMORY_LABEL
from recommendare.progress import Progress
from recommendare.text import format_count, round_rating

_COMMON_TOPS = (1, 5, 10, 20, 100)
# If the highest rating is an integer and occurs this often, it is the top of the scale.
_MIN_TOP_RATING_COUNT = 30
_SENTINELS = (99, 999, 9999, -99, -999, -9999)
_COUNT_NAME = re.compile(r"(?i)count\b|plays|clicks|views|listens|purchases|quantity")

type ScaledRatings = tuple[RatingTable, float, float]
"""Ratings on a scale from 0, the top of that scale, and the shift that was added to each."""


def read_scaled_ratings(source: Any, options: LoadOptions, progress: Progress) -> ScaledRatings:
    """Read a ratings table, drop its unrated rows, and validate and normalize its scale."""
    label = source.label if isinstance(source, SourceFile) else IN_MEMORY_LABEL
    read = partial(read_ratings, source, progress, columns=options.columns, day_first=options.day_first)
    ratings = read()
    sentinel = _find_sentinel(ratings.values, options, label)
    if sentinel is not None:
        ratings = _drop_unrated(ratings, sentinel, label)

    def reject_outside(bounds: tuple[float, float], message: str) -> None:
        # Line numbers are not kept in memory, so a second read finds the row.
        try:
            read(bounds=bounds, bounds_message=message, exempt_value=sentinel)
        except ParseError as error:
            raise OptionRequiredError(str(error), "top") from None

    if options.top is None:
        if top := _find_top_below_outliers(ratings.values):
            advice = "Correct it or, if it is valid, specify the top of the scale."
            reject_outside((0, top), f"is far from the others, which are within 0 to {top}. {advice}")
        _reject_counts(ratings, label)
    elif ratings.values.max() > np.float32(options.top):
        reject_outside((-MAX_RATING, options.top), f"is above the top of the scale, {options.top:g}.")
    return _normalize_scale(ratings, options.top)


def _find_sentinel(values: np.ndarray, options: LoadOptions, label: str) -> float | None:
    """Return the value that means "not rated", if any. Only -1 is inferred; others need `options.unrated`."""
    if options.unrated is not None:
        return None if options.unrated == "none" else options.unrated
    lowest, highest = float(values.min()), float(values.max())
    # Some sites write -1 for "seen but not rated", beside ratings from 1 up.
    if lowest == -1 and highest >= 4 and not ((values > -1) & (values < 0.5)).any():
        return -1
    if lowest == highest:
        return None
    for value in (highest, lowest):
        is_candidate = value == lowest == 0 or (value in _SENTINELS and not 0 < value <= (options.top or 0))
        if is_candidate and _is_likely_sentinel(value, others := values[values != value], len(values)):
            problem = (
                f"{len(values) - len(others):,} of {format_count(len(values), 'row')} have {value:g}, and "
                f"the rest run from {round_rating(others.min()):g} to {round_rating(others.max()):g}. "
                f'Does {value:g} mean "not rated"?'
            )
            raise OptionRequiredError(f"{label}: {problem}", "unrated", (f"{value:g}", "none"))
    return None


def _is_likely_sentinel(value: float, others: np.ndarray, row_count: int) -> bool:
    if value != 0:
        return abs(value) >= 4 * np.abs(others).max()
    # A real rating of 0 is about as frequent as the next rating above it.
    highest = float(others.max())
    next_rating_count = int(np.count_nonzero(others <= (max(1, highest / 10) if highest > 1 else 0.2)))
    is_frequent = row_count - len(others) >= max(2 * next_rating_count + 3, row_count / 50)
    return is_frequent and len(np.unique(others)) > 2


def _drop_unrated(ratings: RatingTable, sentinel: float, label: str) -> RatingTable:
    is_rated = ratings.values != np.float32(sentinel)
    if not is_rated.any():
        raise FormatError(f"{label}: every row has the value {sentinel:g}, so none is rated.")
    note = f"{format_count(int((~is_rated).sum()), 'row')} with {sentinel:g}: left out as not rated."
    return replace(
        ratings,
        users=_select_ids(ratings.users, is_rated),
        movies=_select_ids(ratings.movies, is_rated),
        values=ratings.values[is_rated],
        times=None if ratings.times is None else ratings.times[is_rated],
        notes=(*ratings.notes, note),
    )


def _select_ids(ids: IdColumn, mask: np.ndarray) -> IdColumn:
    if ids.labels is None:
        return IdColumn(ids.codes[mask])
    used_codes, codes = np.unique(ids.codes[mask], return_inverse=True)
    return IdColumn(codes, [ids.labels[code] for code in used_codes.tolist()])


def _find_top_below_outliers(values: np.ndarray) -> int | None:
    """Return 5 or 10 if that scale fits all but a few far outliers, such as 55 typed for 5."""
    if len(values) < 20:
        return None
    for top in (5, 10):
        if values.min() >= 0 and values.max() < 2 * top:
            return None
        outliers = values[(values < 0) | (values > top)]
        is_far = (outliers < 0) | (outliers >= 2 * top)
        if len(outliers) <= max(1, len(values) // 1000) and is_far.all():
            return top
    return None


def _reject_counts(ratings: RatingTable, label: str) -> None:
    """Counts are recognised by a long tail, a value above 100, or the column's name."""
    values = ratings.values
    highest = round_rating(values.max())
    is_long_tailed = highest > 10 and np.count_nonzero(values <= highest / 5) > len(values) / 2
    if values.min() >= 0 and (is_long_tailed or highest > 100 or _COUNT_NAME.search(ratings.value_column)):
        raise OptionRequiredError(
            f"{label}: the values look like counts, not ratings: their median is "
            f"{round_rating(np.median(values)):,g} and the highest is {highest:,g}. Only ratings can be "
            "loaded. If these are ratings, specify the top of their scale.",
            "top",
        )


def _normalize_scale(ratings: RatingTable, top: float | None) -> ScaledRatings:
    """`top` is on the table's own scale, before any shift."""
    notes, values = list(ratings.notes), ratings.values
    lowest, highest = round_rating(values.min()), round_rating(values.max())
    if top is None:
        top = max(0, math.ceil(highest)) if lowest < 0 else _infer_top(values, highest)
        notes.append(
            f"Ratings run from {lowest:g} to {highest:g}; "
            f"the top of the scale is assumed to be {top:g} (--top overrides it)."
        )
    if shift := max(0, -math.floor(lowest)):
        values = np.round(values.astype(np.float64) + shift, 5).astype(np.float32)
        notes.append(
            f"A library's scale starts at 0, so {shift:g} is added to each rating: "
            f"{-shift:g} to {top:g} is now 0 to {top + shift:g}."
        )
    return replace(ratings, values=values, notes=tuple(notes)), float(top + shift), float(shift)


def _infer_top(values: np.ndarray, highest: float) -> float:
    ceiling = max(1, math.ceil(highest))
    if np.count_nonzero(values == ceiling) >= _MIN_TOP_RATING_COUNT:
        return ceiling
    return next((top for top in _COMMON_TOPS if 0.6 * top <= ceiling <= top), ceiling)
