"""Parses one file of a history, recognises its source, and maps its columns to fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from recommendare import limits
from recommendare.errors import OptionRequiredError
from recommendare.io import delimited
from recommendare.io.columns import Header, normalize_name, split_names
from recommendare.io.delimited import Record, RecordParser
from recommendare.io.histories import vocabulary
from recommendare.io.histories.sources import GENERIC, SOURCES, HistorySource
from recommendare.io.histories.vocabulary import COMMON_COLUMNS, OWN_RATING_NAMES, parse_rating, parse_status
from recommendare.io.source_files import SourceFile

MAX_ROW_COUNT = 200_000
_MAX_JSON_KEY_COUNT = 1_000
# Enough for the longest description above a Letterboxd list.
_HEAD_BYTES = 2**20


def _normalize_names(names: str) -> set[str]:
    return set(map(normalize_name, split_names(names)))


_SIGNATURES = [(source, _normalize_names(names)) for source in SOURCES for names in source.signatures]
_RATING_KEYS = _normalize_names(COMMON_COLUMNS["rating"])
_OWN_RATING_KEYS = _normalize_names(OWN_RATING_NAMES)
_RATING_WORD = re.compile(r"rating|score|stars|grade")
_OTHER_RATING = re.compile(
    r"imdb|tmdb|average|avg|mean|median|critic|audience|rotten|tomato|meta|community|public|crowd|global"
    r"|predicted|count|votes|date|mpaa|content|^age|^rt|^num"
)
# A scale at the end of a column's name, as in "Score (1-10)", and of a normalized one, as in "rating10".
_SCALE_IN_NAME = re.compile(r"(?i)(?:out of|/|\d ?(?:-|–|to)) ?([1-9]\d{0,2})\W*$")
_SCALE_IN_KEY = re.compile(r"(.+?)(?:outof|of|0to|1to|0|1)??(5|10|20|100)")
_IMDB_ID = re.compile(r"tt\d+")
_AVERAGE = re.compile(r"\d\d?(?:[.,]\d+)?%?")
_YEAR = re.compile(r"(?:18|19|20)\d\d(?:\.0)?")
_OTHER_MEDIA_KEYS = {
    "books": {"isbn", "isbn13", "isbnuid", "bookid", "author", "authors", "numberofpages"},
    "music": {"album", "albumname", "trackname", "artist", "artistname"},
}


def _is_boolean(cell: str) -> bool:
    return vocabulary.parse_boolean(cell) is not None


# Fields with too many possible names to list: a pattern for the normalized name, and a test that at least
# one cell must pass.
_MEDIA = r"(?:movie|film|tv|tvshow|show|series)"
_YES_NO = r"(?:it|yet|yn|yesno)?"
_HEURISTIC_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "year": (
        r"yr|(?!.*(?:dvd|bluray|video|watch|seen))(?:.*release.*(?:date|year)|year.*release.*)",
        _YEAR.search,
    ),
    "category": (
        rf"category|format|medium|media|(?!device).*type.*|{_MEDIA}(?:or)?{_MEDIA}",
        lambda cell: vocabulary.is_movie(cell) or vocabulary.is_non_movie(cell, whole_word=True),
    ),
    "is_movie": (rf"(?:isa?)?(?:movie|film){_YES_NO}", _is_boolean),
    "is_series": (rf"(?:isa?)?(?:tv|tvshow|show|series|tvseries){_YES_NO}", _is_boolean),
    "episode": (
        r"(?:season|episode)(?:s|number|no|num)?",
        re.compile(r"(?i)(?:s|e|ep|season|episode)?\.? ?0*[1-9]\d{0,2}(?!\d)").match,
    ),
    "status": (r".*status|state|shelf|list|progress|watched|seen|watchlist|category", parse_status),
    "is_seen": (
        rf"(?:is|have|has|already)?(?:watched|seen|viewed|finished|completed){_YES_NO}|status",
        _is_boolean,
    ),
    "is_planned": (
        rf"(?:(?:is|on|in)?(?:watchlist|wishlist|planned)|.*to(?:watch|see)){_YES_NO}",
        _is_boolean,
    ),
}

type FieldIndices = dict[str, list[int]]


@dataclass(frozen=True)
class HistoryTable:
    """A parsed file. `records` include malformed ones, and `preamble` is the rows above a known header."""

    source: HistorySource
    header: Header
    records: list[Record]
    preamble: Sequence[list[str]] = ()

    def get_values(self, index: int) -> list[str]:
        """Return the non-empty cells of one column."""
        width = self.header.width
        return [cells[index] for _, cells, _, _ in self.records if len(cells) == width and cells[index]]

    def matches_sample(self, index: int, predicate: Callable[[str], object]) -> bool:
        """Test only the first values of a column, so that an invalid cell further down is reported as one."""
        values = self.get_values(index)[: delimited.SAMPLE_RECORD_COUNT]
        return bool(values) and all(map(predicate, values))


def parse_csv_table(file: SourceFile, text: bytes, extra_names: Sequence[str] = ()) -> HistoryTable:
    """Find a known source's header or else infer the dialect, for which `extra_names` are column names."""
    delimited.reject_markup(file, text)
    is_final = len(text) <= _HEAD_BYTES
    head = text if is_final else text[: text.rfind(b"\n", 0, _HEAD_BYTES) + 1]
    for separator, records in delimited.parse_samples(head, is_final=is_final):
        if separator == " ":  # A sentence in a list's description could match a signature.
            continue
        for index, (line, cells, _, _) in enumerate(records[: delimited.MAX_HEADER_INDEX]):
            if source := _find_source(file, cells, head):
                rows = _parse_body(file, text, separator, len(cells), line + 1)
                preamble = [record.cells for record in records[:index]]
                return HistoryTable(source, Header(file, cells, len(cells), line), rows, preamble)
    known_names = [*chain.from_iterable(map(split_names, GENERIC.columns.values())), *extra_names]
    dialect = delimited.infer_dialect(file, head, known_names, is_final=is_final)
    rows = _parse_body(file, text, dialect.separator, dialect.width, dialect.first_line)
    return HistoryTable(GENERIC, dialect.create_header(file), rows)


def parse_json_table(file: SourceFile, objects: list[Any]) -> HistoryTable:
    """Nested keys become column names such as `movie.ids.imdb`."""
    limits.check_limit(MAX_ROW_COUNT, len(objects), f"rows in {file.label}")
    if not all(isinstance(fields, dict) for fields in objects):
        raise file.create_error("its JSON array must contain objects, one for each film.")
    rows = [dict(_flatten(fields)) for fields in objects]
    names = sorted({name for row in rows for name in row})
    limits.check_limit(_MAX_JSON_KEY_COUNT, len(names), f"keys in {file.label}")
    records = [Record(number, [row.get(name, "") for name in names]) for number, row in enumerate(rows, 1)]
    header = Header(replace(file, row_noun="item"), names, len(names))
    return HistoryTable(_find_source(file, names, b"") or GENERIC, header, records)


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the scalar values down to the third level, by dotted path."""
    for key, value in fields.items():
        if not isinstance(value, dict | list):
            yield prefix + key, "" if value is None else str(value).strip()
        elif isinstance(value, dict) and prefix.count(".") < 2:
            yield from _flatten(value, f"{prefix}{key}.")


def _find_source(file: SourceFile, names: list[str], head: bytes) -> HistorySource | None:
    keys = {normalize_name(name[:100]) for name in names} - {""}
    candidates = (source for source, signature in _SIGNATURES if signature <= keys)
    return next((source for source in candidates if source.accepts(file, keys, head)), None)


def _parse_body(file: SourceFile, text: bytes, separator: str, width: int, first_line: int) -> list[Record]:
    """Return malformed records too, unless the file ends in the middle of one."""
    body = b"".join(text.split(b"\n", first_line - 1)[first_line - 1 :])
    body = delimited.normalize_separators(body, separator)
    parser = RecordParser(body, separator, first_line=first_line, column_count=width)

    def is_data(record: Record) -> bool:
        """The movie "# Alive" is not a comment."""
        return not record.is_comment or (len(record.cells) == width and any(map(str.isdecimal, record.cells)))

    records = list(islice(filter(is_data, parser), MAX_ROW_COUNT + 1))
    if not records:
        return records
    if len(records) > MAX_ROW_COUNT:
        limits.check_limit(MAX_ROW_COUNT, max(len(records), body.count(b"\n")), f"lines in {file.label}")
    for record in records:
        if not any(record.cells[width:]):
            del record.cells[width:]
    *others, last = records
    if last.has_unclosed_quote:
        raise file.create_error(delimited.UNCLOSED_QUOTE, last.line)
    is_only_short_record = len(last.cells) < width and all(len(record.cells) >= width for record in others)
    if is_only_short_record and not text.endswith(b"\n"):
        problem = delimited.describe_column_mismatch(width, len(last.cells), ends_file=True)
        raise file.create_error(problem, last.line)
    return records


@dataclass(frozen=True)
class FieldMapping:
    """The column indices of each field. `out_of` is set if the source or the column's name gives it."""

    source: HistorySource
    indices: FieldIndices
    out_of: float | None = None

    def describe(self, table: HistoryTable) -> str:
        """Return which columns are used, and which are not although they have values."""
        fields = {index: field for field, indices in reversed(self.indices.items()) for index in indices}
        unused = [i for i in range(table.header.width) if i not in fields and table.get_values(i)]
        pairs = ((field.replace("_", " "), index) for index, field in fields.items())
        return table.header.describe_mapping(pairs, unused)


def _collect_indices(indices: FieldIndices) -> set[int]:
    return set(chain.from_iterable(indices.values()))


def map_fields(table: HistoryTable, rating_column: str | int | None = None) -> FieldMapping:
    """Map columns as the source declares or, for a generic table, by their names and content.

    `rating_column` is the user's choice, as a name or a number from 1.
    """
    header = table.header
    chosen_index = None if rating_column is None else header.resolve(rating_column, "rating_column")
    if not header.names:
        return FieldMapping(GENERIC, _map_by_content(table, chosen_index))
    source, indices = _map_by_column_order(table, _map_by_name(table))
    if source is GENERIC:
        _reject_other_media(header, indices)
    if not indices.keys() & {"title", "imdb", "tmdb"}:
        raise header.create_missing_column_error("Title")
    # A known source that states the media type, or derives it, needs no heuristics.
    if source is GENERIC or not ("kind" in source.columns or source.transform_rows):
        _add_heuristic_fields(table, indices)
    if source is not GENERIC and (chosen_index is None or [chosen_index] == indices.get("rating")):
        return FieldMapping(source, indices, source.out_of)
    indices.pop("rating", None)
    if (index := _infer_rating_column(table, indices) if chosen_index is None else chosen_index) is None:
        return FieldMapping(source, indices)
    match = _SCALE_IN_NAME.search(header.names[index][:100])
    out_of = float(match[1]) if match else _split_scale(header.keys[index])[1]
    return FieldMapping(source, indices | {"rating": [index]}, out_of)


def _map_by_name(table: HistoryTable) -> FieldIndices:
    # Ignore the note in IMDb's "Release Date (month/day/year)".
    names = [
        stem if normalize_name(stem := name.partition("(")[0]) == "releasedate" else name
        for name in table.header.names
    ]
    header, indices = replace(table.header, names=names), {}
    for field, field_names in table.source.columns.items():
        if not (matches := list(header.iter_matches(split_names(field_names)))):
            continue
        if table.source is GENERIC and field not in ("year", "kind"):
            del matches[1:]
            # A column named only IMDb or TMDB can hold that site's average rating instead of its id.
            index = matches[0][0]
            if header.keys[index] in ("imdb", "tmdb") and table.matches_sample(index, _AVERAGE.fullmatch):
                continue
        # `_infer_rating_column` chooses among rating columns that have the same name.
        indices[field] = list(map(min if field == "rating" else header.require_unique, matches))
    return indices


def _map_by_column_order(table: HistoryTable, named: FieldIndices) -> tuple[HistorySource, FieldIndices]:
    """Complete `named` from a source's `column_orders` if the table fits one, and return that source."""
    for source in SOURCES if table.source is GENERIC else [table.source]:
        order = source.column_orders.get(table.header.width)
        if order and table.matches_sample(order["imdb"], _IMDB_ID.fullmatch):
            indices = {field: [index] for field, index in order.items()} | named
            if all(indices[field][0] == order[field] for field in ("title", "rating")):
                return source, indices
    return table.source, named


def _map_by_content(table: HistoryTable, chosen_index: int | None) -> FieldIndices:
    """Without a header: a title or an IMDb id, then a rating and optionally a year, in either order."""
    others = range(1, table.header.width)
    years = [index for index in others if table.matches_sample(index, _YEAR.fullmatch)]
    ratings = [i for i in others if i not in years and table.matches_sample(i, parse_rating)]
    if chosen_index is not None:
        ratings = [chosen_index]
    if not ratings or len(years) > 1 or table.matches_sample(0, str.isdecimal):
        raise table.header.file.create_error(
            "the columns are ambiguous. Add a header like Title,Year,Rating."
        )
    if len(ratings) > 1:
        raise _create_ambiguous_rating_error(table.header, ratings)
    indices = {"imdb" if table.matches_sample(0, _IMDB_ID.fullmatch) else "title": [0], "rating": ratings}
    return indices | {"year": years} if years else indices


def _add_heuristic_fields(table: HistoryTable, indices: FieldIndices) -> None:
    keys = table.header.keys
    for field, (pattern, is_value) in _HEURISTIC_FIELDS.items():
        used = _collect_indices(indices)
        matches = [i for i, key in enumerate(keys) if i not in used and re.fullmatch(pattern, key)]
        matches = [index for index in matches if any(map(is_value, set(table.get_values(index))))]
        # A podcast about movies numbers its episodes too, but then every row has a number.
        if field == "episode" and all(keys[index].startswith("episode") for index in matches):
            matches = [index for index in matches if len(table.get_values(index)) < len(table.records)]
        if matches:
            indices.setdefault(field, matches)


def _reject_other_media(header: Header, indices: FieldIndices) -> None:
    mentions_movies = any(re.search("movie|film|director", key) for key in header.keys)
    if mentions_movies or indices.keys() & {"kind", "imdb", "tmdb"}:
        return
    for media, keys in _OTHER_MEDIA_KEYS.items():
        if names := [header.format_column(index) for index, key in enumerate(header.keys) if key in keys]:
            raise header.file.create_error(
                f"these are {media}, not films, judging by {', '.join(names)} in the header. "
                "If they are films, name the title column Film."
            )


def _infer_rating_column(table: HistoryTable, indices: FieldIndices) -> int | None:
    """A name such as "My rating" takes precedence. Otherwise there must be only one candidate."""
    used = _collect_indices(indices)
    stems = {
        index: _split_scale(normalize_name(_SCALE_IN_NAME.sub("", name[:100])))[0]
        for index, name in enumerate(table.header.names)
        if index not in used
    }
    known = [index for index, stem in stems.items() if stem in _RATING_KEYS]
    own = [index for index in known if stems[index] in _OWN_RATING_KEYS]
    similar = [i for i, stem in stems.items() if _RATING_WORD.search(stem) and not _OTHER_RATING.search(stem)]
    candidates = [index for index in own or sorted({*known, *similar}) if _contains_ratings(table, index)]
    if len({tuple(table.get_values(index)) for index in candidates}) > 1 or (candidates and not known):
        raise _create_ambiguous_rating_error(table.header, candidates)
    return next(iter(candidates or own or known), None)


def _contains_ratings(table: HistoryTable, index: int) -> bool:
    """A column named Rating can contain PG-13, and one named Stars the cast."""
    values = [value for value in table.get_values(index) if not vocabulary.is_blank(value)]
    return sum(parse_rating(value) is not None for value in values) > len(values) / 2


def _split_scale(key: str) -> tuple[str, float | None]:
    """Return ("rating", 20) for `ratingoutof20`, and (key, None) for a key without a scale."""
    match = _SCALE_IN_KEY.fullmatch(key[:100])
    return (match[1], float(match[2])) if match and match[1] in _RATING_KEYS else (key, None)


def _create_ambiguous_rating_error(header: Header, candidates: Sequence[int]) -> OptionRequiredError:
    problem = f"{' or '.join(map(header.format_column, candidates))} could be your rating. Specify which is."
    return header.file.create_option_error(problem, "rating_column", header.format_choices(candidates))
