"""Converts columns of text to ids, numbers and times. An error names the line of the first invalid cell.

Each function takes a batch of `rows` whose `LINE` column holds their line numbers in `file`.
"""

import numpy as np
import polars as pl

from recommendare import limits
from recommendare.errors import OptionRequiredError
from recommendare.io.source_files import SourceFile

LINE = "line"

# Spreadsheets and pandas write 7 as 7.0. Three zeros could be a thousands group.
_ZERO_FRACTION = r"[.,]0{1,2}$"

# Punctuation is replaced by spaces before these formats are tried.
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y", "%Y %B %d", "%B %d %y")
_DAY_FIRST_FORMATS = (*_UNAMBIGUOUS_FORMATS, "%d %m %Y", "%d %m %y")
_MONTH_FIRST_FORMATS = (*_UNAMBIGUOUS_FORMATS, "%m %d %Y", "%m %d %y")
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.fZ")
_TIME_OF_DAY = (
    r"(?i)[T ](?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:[.,]\d+)?)? ?(?<meridiem>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?<offset_sign>[-+])(?<offset_hours>\d\d):?(?<offset_minutes>\d\d)?)?"
)
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# %Y also accepts 24, as the year 24.
_MIN_YEAR = 1801
_SPREADSHEET_SERIAL_OF_1970 = 25_569


def reject_rows(file: SourceFile, rows: pl.DataFrame, mask: pl.Series, column: str, problem: str) -> None:
    """Raise `ParseError` for the first row in `mask`, if any, as "the COLUMN VALUE PROBLEM"."""
    if mask.any():
        line, value = rows.filter(mask).select(LINE, column).row(0)
        value = value[:60] if isinstance(value, str) else value
        text = f"{value:g}" if isinstance(value, float) else repr(value)
        raise file.create_error(f"the {column} {text} {problem}", line)


def parse_texts(file: SourceFile, rows: pl.DataFrame, column: str) -> pl.Series:
    """Strip white space, and replace empty cells with null."""
    cells = rows[column].str.strip_chars()
    if (is_too_long := cells.str.len_chars() > limits.MAX_FIELD_LENGTH).any():
        raise file.create_field_length_error(column, rows[LINE].filter(is_too_long)[0])
    return cells.replace("", None)


def parse_integers(file: SourceFile, rows: pl.DataFrame, column: str) -> pl.Series:
    values = cells = rows[column]
    if cells.dtype == pl.String:
        values = cells.str.replace(_ZERO_FRACTION, "").cast(pl.Int64, strict=False)
        reject_rows(file, rows, values.is_null() & cells.is_not_null(), column, "is not an integer.")
    return _downcast(values)


def parse_numbers(file: SourceFile, rows: pl.DataFrame, column: str) -> pl.Series:
    """Parse finite numbers, with a decimal point or a decimal comma."""
    values = cells = rows[column]
    if cells.dtype == pl.String:
        problem = "could have a decimal comma or a thousands separator. Write it with a decimal point."
        reject_rows(file, rows, cells.str.contains(r"^[1-9]\d{0,2},\d{3}$"), column, problem)
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_invalid = cells.is_not_null() & ~values.is_finite().fill_null(False)
    reject_rows(file, rows, is_invalid, column, "is not a number.")
    return values


def parse_ids(file: SourceFile, rows: pl.DataFrame, column: str) -> pl.Series:
    """Return integers if the conversion is lossless, and otherwise text: 007 keeps its zeros."""
    cells = rows[column]
    if cells.dtype.is_integer():
        return _downcast(cells)
    if (integers := _cast_losslessly(cells)) is not None:
        return integers
    cells = parse_texts(file, rows, column)
    problem = "is an id that a spreadsheet has rounded. Save that column as text."
    reject_rows(file, rows, cells.str.contains(r"^\d[.,]\d+[Ee]\+\d\d$"), column, problem)
    integers = _cast_losslessly(cells.str.replace(_ZERO_FRACTION, ""))
    return cells if integers is None else integers


def factorize(values: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Return each string's index among the distinct strings, and those strings in order of appearance."""
    labels = values.unique(maintain_order=True)
    return values.cast(pl.Enum(labels)).to_physical().to_numpy(), labels


def _cast_losslessly(cells: pl.Series) -> pl.Series | None:
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() > cells.null_count() or not integers.cast(pl.String).equals(cells):
        return None
    return _downcast(integers)


def _downcast(integers: pl.Series) -> pl.Series:
    """Cast to Int32 if every value fits, to halve the memory."""
    downcast = integers.cast(pl.Int32, strict=False)
    return downcast if downcast.null_count() == integers.null_count() else integers


# Not dateutil: it parses one cell at a time, too slowly for millions of rows, and guesses the order of day
# and month for each cell separately.
class TimeParser:
    """Converts a column of epoch numbers or dates to Unix seconds, batch by batch.

    Unless `day_first` is given, dates such as 01/02/2024 are parsed in both orders until a cell rules one
    out. A time without a zone is in UTC.
    """

    def __init__(self, file: SourceFile, column: str, day_first: bool | None = None) -> None:
        self._file, self._column = file, column
        orders = (True, False) if day_first is None else (day_first,)
        # The parsed batches for each value of `day_first` that is still possible.
        self._batches: dict[bool, list[pl.Series]] = {order: [] for order in orders}
        self._ambiguity: OptionRequiredError | None = None

    def add_batch(self, rows: pl.DataFrame) -> None:
        cells = rows[self._column]
        seconds = _parse_iso_times(cells)
        if seconds is None:
            seconds = _parse_epoch_numbers(cells)
        candidates = dict.fromkeys(self._batches, seconds)
        if seconds.null_count() > cells.null_count():
            dates = cells.cast(pl.String)
            candidates = {order: seconds.fill_null(_parse_dates(dates, order)) for order in self._batches}
            self._eliminate_orders(rows, candidates)
        for order, batches in self._batches.items():
            batches.append(candidates[order])

    def finish(self) -> pl.Series:
        """Return the whole column, or raise `OptionRequiredError` if the two orders disagree."""
        if len(self._batches) == 2 and self._ambiguity:
            raise self._ambiguity
        frames = [batch.to_frame(self._column) for batch in next(iter(self._batches.values()))]
        times = pl.concat(frames, how="vertical_relaxed", rechunk=False).to_series()
        # These are a spreadsheet's serial day numbers. As seconds they would all be on 1 January 1970.
        if times.is_between(20_000, 80_000).all():
            return (times.cast(pl.Int64) - _SPREADSHEET_SERIAL_OF_1970) * 86_400
        return times

    def _eliminate_orders(self, rows: pl.DataFrame, candidates: dict[bool, pl.Series]) -> None:
        has_value = rows[self._column].is_not_null()
        failures = {order: seconds.is_null() & has_value for order, seconds in candidates.items()}
        if all(is_invalid.any() for is_invalid in failures.values()):
            latest_failure = max(failures.values(), key=lambda is_invalid: is_invalid.arg_true()[0])
            problem = "is not a date, or is inconsistent with those above. Write it as 2024-12-31."
            reject_rows(self._file, rows, latest_failure, self._column, problem)
        self._batches = {order: self._batches[order] for order in failures if not failures[order].any()}
        if len(self._batches) == 2 and not self._ambiguity:
            ambiguous_rows = rows.filter(candidates[True] != candidates[False])
            if ambiguous_rows.height:
                line, date = ambiguous_rows.select(LINE, self._column).row(0)
                problem = f"the {self._column} {date[:60]!r} could have the day or the month first."
                self._ambiguity = self._file.create_option_error(problem, "day_first", line=line)


def is_time(cells: pl.Series) -> pl.Series:
    """Return whether each string is a time in any format that `TimeParser` accepts."""
    if _parse_iso_times(cells) is not None:
        return cells.is_not_null()
    return (
        _parse_epoch_numbers(cells).is_not_null()
        | _parse_dates(cells, day_first=True).is_not_null()
        | _parse_dates(cells, day_first=False).is_not_null()
    )


def _parse_iso_times(cells: pl.Series) -> pl.Series | None:
    """The fast path. Return None unless all cells have the same ISO 8601 format."""
    if cells.dtype == pl.String:
        for iso_format in _ISO_FORMATS:
            times = cells.str.to_datetime(iso_format, time_unit="ms", strict=False)
            if times.null_count() == cells.null_count() and (times.dt.year() >= _MIN_YEAR).all():
                return times.dt.epoch("s")
    return None


def _parse_epoch_numbers(cells: pl.Series) -> pl.Series:
    """Return null where a cell is not an epoch number."""
    if cells.dtype == pl.String:
        has_digit_groups = cells.str.contains(r"^\d{1,3}(?:[,.\s]\d{3}){2,}$")
        if has_digit_groups.any():
            cells = cells.str.replace_all(r"\D", "").zip_with(has_digit_groups, cells)
        cells = cells.str.replace(r"^(\d{6,})[.,]\d+$|^(\d+)[.,]0+$", "${1}${2}").cast(pl.Int64, strict=False)
    if cells.is_between(19_000_101, 21_001_231).all() and (cells % 10_000).is_between(101, 1231).all():
        return cells.clear(len(cells))  # These are dates such as 20241231.
    # As seconds, these would be after the year 5000, so they are milli-, micro- or nanoseconds.
    while (is_subsecond := cells >= 10**11).any():
        cells = (cells // 1000).zip_with(is_subsecond, cells)
    return _downcast(cells)


def _parse_dates(cells: pl.Series, day_first: bool) -> pl.Series:
    """Return null where a cell is not a date."""
    dates = cells.str.replace(_TIME_OF_DAY, " ")
    distinct_dates = dates.drop_nulls().unique()
    normalized = (
        distinct_dates.str.replace(_WEEKDAY, "")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)\b", "${1} ${2} ${3}")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.strip_chars()
    )
    midnights = pl.Series([None] * len(normalized), dtype=pl.Int64)
    for date_format in _DAY_FIRST_FORMATS if day_first else _MONTH_FIRST_FORMATS:
        parsed = normalized.str.to_date(date_format, strict=False)
        is_valid = parsed.dt.year() >= _MIN_YEAR
        midnights = midnights.fill_null(parsed.dt.epoch("s").zip_with(is_valid, midnights))
    seconds = dates.replace_strict(distinct_dates, midnights, default=None, return_dtype=pl.Int64)
    return seconds + _parse_time_of_day(cells)


def _parse_time_of_day(cells: pl.Series) -> pl.Series:
    """Return seconds after midnight UTC: 0 where there is no time, and null for an invalid hour."""
    hour, minute, second, offset_hours, offset_minutes = (
        pl.col(group).cast(pl.Int64, strict=False).fill_null(0)
        for group in ("hour", "minute", "second", "offset_hours", "offset_minutes")
    )
    meridiem = pl.col("meridiem").str.to_lowercase()
    hour_of_day = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    sign = pl.when(pl.col("offset_sign") == "-").then(-1).otherwise(1)
    minutes = hour_of_day * 60 + minute - sign * (offset_hours * 60 + offset_minutes)
    seconds = pl.when(hour < 24).then(minutes * 60 + second)
    return cells.str.extract_groups(_TIME_OF_DAY).struct.unnest().select(seconds).to_series()
