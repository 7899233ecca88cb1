"""Converts the records of one history table to `HistoryRow`s, for any source."""

import re
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from recommendare import limits
from recommendare.data import parse_title
from recommendare.errors import OptionRequiredError
from recommendare.io import delimited
from recommendare.io.cells import LINE, TimeParser, is_time
from recommendare.io.histories import vocabulary
from recommendare.io.histories.sources import GENERIC, Fields
from recommendare.io.histories.table import FieldMapping, HistoryTable
from recommendare.io.histories.vocabulary import Rating, is_blank, parse_boolean, parse_rating, parse_status
from recommendare.io.options import HistoryOptions
from recommendare.results.histories import MARKS, SEEN, WATCHLIST, HistoryRow
from recommendare.text import format_count, normalize_text

TITLE_SEPARATOR = " | "
_MAX_TIME = 2**32
# Hand-written files omit trailing empty cells, so a short record is accepted if it reaches these fields.
_ESSENTIAL_FIELDS = ("title", "year", "rating", "kind", "category", "status")
_MEDIA_TYPE_FIELDS = ("kind", "category")
# For each common scale, the share of ratings that must exceed the next smaller scale. Fewer suggest typing
# errors or a total.
_MIN_SHARE_BY_SCALE = {5: 0.0, 10: 0.1, 100: 0.6}
_YEAR = re.compile(r"(?<!\d)((?:18|19|20)\d\d)(?:[01]\d[0-3]\d)?(?!\d)")
_TWO_DIGIT_YEAR = re.compile(r"(?:\d\d?[-/. ]+\w+[-/. ]+|[^\W\d]{3,9}\.?[- ](?:\d\d?,? )?|['’])?(\d\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_ID = re.compile(r"(?i)(?:.*\btt)?(\d{1,10})(?:[.,]0+|/.*)?")


class RowConverter:
    """Converts one table, and collects `notes` on what it assumed."""

    def __init__(self, table: HistoryTable, mapping: FieldMapping, options: HistoryOptions) -> None:
        self._table, self._mapping, self._options = table, mapping, options
        self._file, self._source = table.header.file, mapping.source
        self.notes: list[str] = []

    def convert(self) -> list[tuple[HistoryRow, int]]:
        """Return each row with its position in a list, or 0. Only a row's own cells give it a mark here."""
        rows = self._extract_fields()
        if self._source.transform_rows:
            rows = self._source.transform_rows(self._file, rows, self._options)
        times = self._parse_times(rows)
        if rows and not (self._mapping.out_of or self._source.is_native) and _is_total(rows[-1]):
            rows[-1]["problem"] = "this looks like a row of totals"
        for fields in rows:
            fields["status"] = _infer_status(fields, has_seen_column="is_seen" in self._mapping.indices)
        if self._source is GENERIC:
            self._drop_ratings_of_planned_rows(rows)
        out_of = self._options.out_of or self._find_scale(rows)
        converted = []
        for number, (fields, time) in enumerate(zip(rows, times, strict=True), 1):
            row = self._add_rating(self._create_row(fields, time), fields, out_of)
            position = _parse_id(fields.get("position", "")) or (0 if self._source.is_native else number)
            converted.append((_add_status(row, fields["status"]), position))
        return converted

    def _extract_fields(self) -> list[Fields]:
        header, indices_by_field = self._table.header, self._mapping.indices
        min_width = 1 + max(max(indices_by_field.get(field, [0])) for field in _ESSENTIAL_FIELDS)
        non_movie_types = {field: self._find_non_movie_types(field) for field in _MEDIA_TYPE_FIELDS}
        rows = []
        for line, cells, _, has_unclosed_quote in self._table.records:
            if cells == header.names:
                continue
            fields: Fields = {LINE: line}
            for field, indices in indices_by_field.items():
                values = [cells[index] for index in indices if index < len(cells) and cells[index]]
                if field in non_movie_types:
                    values = [value for value in values if value in non_movie_types[field]]
                if values:
                    if len(values[0]) > limits.MAX_FIELD_LENGTH:
                        raise self._file.create_field_length_error(field, line)
                    fields[field] = normalize_text(delimited.unescape_formula(values[0]))
            if has_unclosed_quote or not min_width <= len(cells) <= header.width:
                mismatch = delimited.describe_column_mismatch(header.width, len(cells), ends_file=False)
                problem = f"line {line}: {delimited.UNCLOSED_QUOTE if has_unclosed_quote else mismatch}"
                fields = {LINE: line, "title": fields.get("title", ""), "problem": problem}
            rows.append(fields)
        return rows

    def _find_non_movie_types(self, field: str) -> set[str]:
        """Return the values of `kind` or `category` that identify a row as something other than a movie."""
        is_category = field == "category"
        types: set[str] = set()
        for index in self._mapping.indices.get(field, ()):
            values = set(self._table.get_values(index))
            matches = {value for value in values if vocabulary.is_non_movie(value, whole_word=is_category)}
            has_movie_type = any(map(vocabulary.is_movie, values))
            if self._table.source is GENERIC and matches != values and not has_movie_type:
                # No row is labelled as a movie, so the column may give the genre, or where it was watched.
                matches -= {value for value in matches if vocabulary.is_also_genre(value)}
                matches -= {value for value in matches if is_category and value.lower() == "tv"}
            types |= matches
        return types

    def _parse_times(self, rows: list[Fields]) -> list[int]:
        """Return Unix seconds, or 0 for a row without a date."""
        dates = pl.Series("date", [fields.get("date") or fields.get("watched") for fields in rows], pl.String)
        if dates.null_count() == len(dates):
            return [0] * len(rows)
        frame = pl.DataFrame([pl.Series(LINE, [fields[LINE] for fields in rows]), dates])
        # The user cannot correct a site's export, so an invalid date in it does not stop the import. Nor
        # does a column such as "Watched on" that contains a channel.
        is_lenient = pl.Series([self._source is not GENERIC or "date" not in fields for fields in rows])
        if (is_invalid := is_lenient & dates.is_not_null() & ~is_time(dates)).any():
            line, text = frame.filter(is_invalid).row(0)
            self.notes.append(
                f"{self._file.format_location(line)}: {text[:40]!r} is not a date. "
                f"Imported without a date: {format_count(int(is_invalid.sum()), 'row')}."
            )
            frame = frame.with_columns(pl.when(~is_invalid).then("date"))

        def parse(day_first: bool | None) -> list[int]:
            parser = TimeParser(self._file, "date", day_first)
            parser.add_batch(frame)
            return parser.finish().cast(pl.Int64).fill_null(0).clip(0, _MAX_TIME).to_list()

        try:
            return parse(self._options.day_first)
        except OptionRequiredError as error:
            if self._source.day_first is not None:
                return parse(self._source.day_first)
            if any("rating" in fields or "rating10" in fields for fields in rows):
                raise
            self.notes.append(f"{error} The file has no ratings, so its dates are not used.")
            return [0] * len(rows)

    def _drop_ratings_of_planned_rows(self, rows: list[Fields]) -> None:
        """A number beside an unseen movie is someone else's rating, or a placeholder."""
        dropped_count = 0
        for fields in rows:
            if fields["status"] != WATCHLIST or "rating" not in fields:
                continue
            rating = parse_rating(fields["rating"])
            if rating and rating.value:
                # A tick in a Watchlist column can also mean that the user wants to see the movie again.
                if parse_boolean(fields.get("is_planned", "")):
                    continue
                dropped_count += 1
            del fields["rating"]
        if dropped_count:
            numbers = format_count(dropped_count, "number")
            self.notes.append(f"Not used as a rating: {numbers} beside a film that is only planned.")

    def _find_scale(self, rows: list[Fields]) -> float:
        """Return the top of the scale for the ratings that do not state their own."""
        ratings = {
            fields[LINE]: rating
            for fields in rows
            if (rating := parse_rating(fields.get("rating", "")))
            and fields.keys() & {"title", "imdb", "tmdb"}
            and not (fields.keys() & {"out_of", "problem"} or _get_non_movie_type(fields))
        }
        declared = self._mapping.out_of
        if all(rating.out_of for rating in ratings.values()):
            return declared or 5
        # Some users use only the first ten of a hundred points.
        if declared == 100 and 0 < max(rating.value for rating in ratings.values()) <= 10:
            raise self._create_scale_error("no rating is above 10, on a scale of 100.")
        if declared:
            return declared
        inferred = self._infer_scale(ratings)
        self.notes.append(f"The ratings were taken to be out of {inferred:g}.")
        return inferred

    def _infer_scale(self, ratings: dict[int, Rating]) -> float:
        """Return the smallest common scale that fits. `ratings` are by line number."""
        values = {line: rating.value for line, rating in ratings.items() if not rating.out_of}
        line, highest = max(values.items(), key=lambda pair: pair[1])
        top = next((top for top in _MIN_SHARE_BY_SCALE if highest <= top), None)
        if stated_tops := {rating.out_of for rating in ratings.values() if rating.out_of} - {top}:
            problem = f"the rating {highest:g} states no scale, while others are out of {max(stated_tops):g}."
            raise self._create_scale_error(problem, line)
        smaller_top = max((top for top in _MIN_SHARE_BY_SCALE if top < highest), default=-1)
        share_above = sum(value > smaller_top for value in values.values()) / len(values)
        are_fractions = highest <= 1 and any(value % 0.5 for value in values.values())
        if top is None or share_above < _MIN_SHARE_BY_SCALE[top] or 10 < highest <= 20 or are_fractions:
            raise self._create_scale_error(f"a highest rating of {highest:g} fits no common scale.", line)
        return top

    def _create_scale_error(self, problem: str, line: int | None = None) -> OptionRequiredError:
        return self._file.create_option_error(f"{problem} Specify the top of the scale.", "out_of", line=line)

    def _create_row(self, fields: Fields, time: int) -> HistoryRow:
        title, year = fields.get("title", ""), _parse_year(fields.get("year", ""))
        other_titles = fields.get("original", "").split(TITLE_SEPARATOR)
        if not self._source.is_native:
            bare_title, title_year, alternatives = parse_title(title)
            if title_year and year in (None, title_year):
                title, year, other_titles = bare_title, title_year, [*other_titles, *alternatives]
        media_type, mark = _get_non_movie_type(fields)[:40], fields.get("mark", "").lower()
        row = HistoryRow(
            title,
            year,
            time=time,
            mark=mark if mark in MARKS else "",
            lists=(fields["list"],) if fields.get("list") else (),
            other_titles=tuple(other for other in other_titles if other and other != title),
            # An episode's row can have the id of its series, and TMDB's ids of series overlap its movies'.
            imdb_id=None if media_type and "episode" in fields else _parse_id(fields.get("imdb", "")),
            tmdb_id=None if media_type else _parse_id(fields.get("tmdb", "")),
            movie_id=fields.get("movie_id", ""),
            data_set=fields.get("data_set", ""),
            not_a_film=media_type,
            problem=fields.get("problem", ""),
            uri=fields.get("uri", ""),
            series=fields.get("series", ""),
        )
        if not (row.title or row.other_titles or row.imdb_id or row.tmdb_id or row.movie_id or row.problem):
            return replace(row, problem=f"line {fields[LINE]} has no title")
        if mark != row.mark:
            return replace(row, problem=f"the mark {mark[:20]!r} is not one of {', '.join(MARKS)}")
        return row

    def _add_rating(self, row: HistoryRow, fields: Fields, default_out_of: float) -> HistoryRow:
        text, stated_scale = fields.get("rating", ""), fields.get("out_of")
        if is_blank(text):
            text, stated_scale = fields.get("rating10", ""), "10"
        if is_blank(text):
            return row
        if (rating := parse_rating(f"{text}/{stated_scale}" if stated_scale else text)) is None:
            return replace(row, problem=f"{text[:20]!r} is not a rating")
        if rating.value > (out_of := rating.out_of or default_out_of):
            return replace(row, problem=f"the rating {rating.value:g} is above {out_of:g}")
        is_near_zero = self._source.scale_starts_at_zero and rating.value < out_of / 5
        starts_at_zero = is_near_zero or (self._source.is_native and rating.value == 0)
        return replace(row, rating=rating.value, out_of=float(out_of), scale_starts_at_zero=starts_at_zero)


def _is_total(fields: Fields) -> bool:
    return delimited.is_total_label(fields.get("title", "")) and _parse_year(fields.get("year", "")) is None


def _infer_status(fields: Fields, *, has_seen_column: bool) -> str | None:
    """Return a mark, `STARTED`, "" if the row has no status, or None if its status is an unknown word."""
    seen_text = fields.get("is_seen", "")
    if parse_status(fields.get("watched", "")) == WATCHLIST or parse_boolean(seen_text) is False:
        return WATCHLIST
    if status := parse_status(fields.get("status", "")):
        return status
    if seen_text:
        return WATCHLIST if parse_status(seen_text) == WATCHLIST else SEEN
    # If only the seen movies are ticked, the unrated rest are planned.
    is_unticked = has_seen_column and is_blank(fields.get("rating", ""))
    if is_unticked or parse_boolean(fields.get("is_planned", "")):
        return WATCHLIST
    if "watched" in fields:
        return SEEN
    return None if "status" in fields else ""


def _add_status(row: HistoryRow, status: str | None) -> HistoryRow:
    if status == "" or row.problem or (row.rating is not None and status != WATCHLIST):
        return row
    if status is None:
        return replace(row, problem="its status does not say whether it was seen")
    return replace(row, mark=WATCHLIST if status == vocabulary.STARTED else status)


def _get_non_movie_type(fields: Fields) -> str:
    """Return the row's media type, or "" for a movie."""
    if parse_boolean(fields.get("is_movie", "")) is False or parse_boolean(fields.get("is_series", "")):
        return "series"
    episode = fields.get("episode", "")
    is_episode = episode != "0" and not is_blank(episode)
    return fields.get("kind") or fields.get("category") or ("episode" if is_episode else "")


def _parse_year(text: str) -> int | None:
    """Parse a year or a release date, including a spreadsheet's `1,995`, `15-Dec-95` and serial numbers."""
    if match := _YEAR.search(re.sub(r"^([12])[,. ](\d{3})$", r"\1\2", text)):
        return int(match[1])
    if match := _TWO_DIGIT_YEAR.fullmatch(text):
        year = 2000 + int(match[1])
        return year if year <= date.today().year + 2 else year - 100
    if re.fullmatch(r"[1-5]\d{4}", text):
        return (_SPREADSHEET_EPOCH + timedelta(days=int(text))).year
    return None


def _parse_id(text: str) -> int | None:
    """Parse a positive integer, an IMDb id, or a URL that contains one."""
    match = _ID.fullmatch(text)
    return (int(match[1]) or None) if match else None
