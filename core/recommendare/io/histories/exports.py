"""Serializes profiles and picks as CSV, as JSON and for Letterboxd's importer, and parses that JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import starmap
from typing import Any

from recommendare import limits
from recommendare.data import is_integer_id
from recommendare.io.columns import split_names
from recommendare.io.delimited import escape_formula, format_csv
from recommendare.io.histories.rows import TITLE_SEPARATOR
from recommendare.io.histories.sources import RECOMMENDARE
from recommendare.io.histories.table import MAX_ROW_COUNT
from recommendare.io.source_files import SourceFile
from recommendare.records import Movie
from recommendare.results import Recommendation
from recommendare.results.histories import MARKS, SEEN, History, HistoryRow
from recommendare.text import clean_field

_JSON_FORMAT, _JSON_VERSION = "recommendare profile", 1
_PROFILE_HEADER = split_names(
    "Date|Title|Year|Rating|Out of|Mark|List|Other titles|IMDb id|TMDB id|Movie id|Data set|Position|URI"
)
_PICK_HEADER = split_names("Rank|Title|Year|Predicted rating|Genres|Reasons|IMDb id|TMDB id|Movie id|Library")
_LETTERBOXD_HEADER = ("imdbID", "tmdbID", "Title", "Year", "Rating", "WatchedDate")
_MAX_LETTERBOXD_BYTES = 10**6
# A formula needs one of these to reach a function, another cell or a program. The titles +1 and -30- do not.
_UNSAFE_FORMULA = re.compile(r"[=＝(（|!]")


def serialize_profile(rows: Sequence[HistoryRow], format: str, library: str) -> tuple[list[bytes], int]:
    """Return the contents of the files to write, and the number of movies in them.

    `format` is "csv", "json" or "letterboxd"; only the last can need several files. `library` is a label.
    """
    if format == "letterboxd":
        # Letterboxd marks every movie in the file as watched.
        records = [
            (*_get_identity(row), _convert_to_half_stars(row), _format_local_date(row.time))
            for row in rows
            if row.rating is not None or row.mark == SEEN
        ]
        return _encode_for_letterboxd(_LETTERBOXD_HEADER, records), len(records)
    if format == "json":
        movies = list(map(_convert_to_json, rows))
        document = {"format": _JSON_FORMAT, "version": _JSON_VERSION, "library": library, "films": movies}
        return [_encode_json(document)], len(rows)
    # A movie has one record for each of its lists, so that list names need no escaping.
    entries = [(row, *entry) for row in rows for entry in (row.list_positions or {"": 0}).items()]
    return [_encode_csv(_PROFILE_HEADER, starmap(_convert_to_cells, entries))], len(rows)


def serialize_picks(picks: Sequence[tuple[Recommendation, Movie]], format: str, library: str) -> list[bytes]:
    """Return the contents of the files to write. `format` and `library` are as for `serialize_profile`."""
    if format == "letterboxd":
        return _encode_for_letterboxd(_LETTERBOXD_HEADER[:4], [_get_identity(movie) for _, movie in picks])
    records = [
        {
            "rank": rank,
            "title": movie.title,
            "year": movie.year,
            "predicted_rating": round(pick.predicted_rating, 2),
            "genres": list(movie.genres),
            "reasons": [reason.text for reason in pick.reasons],
            "imdb_id": _format_imdb_id(movie.imdb_id),
            "tmdb_id": movie.tmdb_id,
            "movie_id": movie.id,
        }
        for rank, (pick, movie) in enumerate(picks, 1)
    ]
    if format == "json":
        return [_encode_json({"library": library, "picks": records})]
    cells = [
        [*("; ".join(value) if isinstance(value, list) else value for value in record.values()), library]
        for record in records
    ]
    return [_encode_csv(_PICK_HEADER, cells)]


def parse_native_json(file: SourceFile, document: dict[str, Any]) -> History:
    """Convert an exported profile, or exported picks, which become a list."""
    if "picks" in document and "films" not in document:
        movies, overrides = document["picks"], {"lists": ["Picks"]}
    elif document.get("format") != _JSON_FORMAT:
        raise file.create_error("its JSON must be Recommendare's own export, or an array of films.")
    elif document.get("version") != _JSON_VERSION:
        raise file.create_error("it was written by a newer version of Recommendare.")
    else:
        movies, overrides = document.get("films"), {}
    if not isinstance(movies, list):
        raise file.create_error("it contains no list of films.")
    limits.check_limit(MAX_ROW_COUNT, len(movies), f"films in {file.label}")
    rows = []
    for number, fields in enumerate(movies, 1):
        try:
            rows.append(_convert_from_json(fields | overrides))
        except ValueError, TypeError, AttributeError, OverflowError:
            raise file.create_error(f"film number {number} has an invalid value.") from None
    return History(RECOMMENDARE.name, tuple(rows))


def _convert_to_json(row: HistoryRow) -> dict[str, Any]:
    return {
        "title": row.title,
        "year": row.year,
        "rating": row.rating,
        "out_of": None if row.rating is None else row.out_of,
        "date": _format_utc_time(row.time, "%Y-%m-%dT%H:%M:%SZ"),
        "mark": row.mark or None,
        "lists": row.lists,
        "positions": row.positions,
        "other_titles": row.other_titles,
        "imdb_id": _format_imdb_id(row.imdb_id),
        "tmdb_id": row.tmdb_id,
        "movie_id": _parse_movie_id(row.movie_id),
        "data_set": row.data_set or None,
        "uri": row.uri or None,
    }


def _convert_from_json(fields: dict[str, Any]) -> HistoryRow:
    fields = {name: value for name, value in fields.items() if value is not None}
    rating, out_of = fields.get("rating"), float(fields.get("out_of", 5))
    lists, other_titles = fields.get("lists", []), fields.get("other_titles", [])
    is_in_range = 0 <= (rating or 0) <= out_of and 0 < out_of < 10**6 and 0 <= fields.get("year", 0) < 10**4
    if not (is_in_range and fields.get("mark", SEEN) in MARKS and type(lists) is type(other_titles) is list):
        raise ValueError
    date = datetime.fromisoformat(fields["date"]) if "date" in fields else None
    return HistoryRow(
        title=clean_field(fields.get("title", "")),
        year=int(fields.get("year", 0)) or None,
        rating=None if rating is None else float(rating),
        out_of=out_of,
        time=max(int(date.replace(tzinfo=date.tzinfo or UTC).timestamp()), 0) if date else 0,
        mark=fields.get("mark", ""),
        lists=tuple(filter(None, map(clean_field, lists))),
        other_titles=tuple(map(clean_field, other_titles)),
        imdb_id=int(fields.get("imdb_id", "0").removeprefix("tt")) or None,
        tmdb_id=int(fields.get("tmdb_id", 0)) or None,
        movie_id=clean_field(str(fields.get("movie_id", ""))),
        data_set=clean_field(fields.get("data_set", "")),
        positions=tuple(map(int, fields.get("positions", ()))),
        uri=clean_field(fields.get("uri", "")),
        scale_starts_at_zero=rating == 0,
    )


def _convert_to_cells(row: HistoryRow, list_name: str, position: int) -> list[object]:
    date = _format_utc_time(row.time, "%Y-%m-%d %H:%M:%S")
    rating = (None, None) if row.rating is None else (row.rating, row.out_of)
    titles = TITLE_SEPARATOR.join(row.other_titles)
    ids = (_format_imdb_id(row.imdb_id), row.tmdb_id, _parse_movie_id(row.movie_id), row.data_set)
    return [date, row.title, row.year, *rating, row.mark, list_name, titles, *ids, position or None, row.uri]


def _encode_csv(header: Sequence[str], records: Iterable[Sequence[object]]) -> bytes:
    # Without a byte order mark, Excel decodes UTF-8 as Windows-1252.
    return format_csv([header, *records]).encode("utf-8-sig")


def _encode_json(document: dict[str, Any]) -> bytes:
    return f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode()


def _encode_for_letterboxd(header: Sequence[str], records: Iterable[Sequence[object]]) -> list[bytes]:
    """Its importer expects `\\"` inside a quoted value. `csv` can write that escape, but omits the quotes."""

    def format_cell(value: object) -> str:
        text = "" if value is None else str(value)
        text = escape_formula(text) if _UNSAFE_FORMULA.search(text) else text
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' if re.search('[,"]', text) else text

    header_line, *lines = (f"{','.join(map(format_cell, row))}\n".encode() for row in (header, *records))
    files = [bytearray(header_line)]
    for line in lines:
        if len(files[-1]) + len(line) > _MAX_LETTERBOXD_BYTES:
            files.append(bytearray(header_line))
        files[-1] += line
    return list(map(bytes, files))


def _get_identity(movie: HistoryRow | Movie) -> tuple[object, ...]:
    return _format_imdb_id(movie.imdb_id), movie.tmdb_id, movie.title, movie.year


def _convert_to_half_stars(row: HistoryRow) -> float | None:
    return None if row.rating is None else max(int(row.rating / row.out_of * 10 + 0.5), 1) / 2


def _format_utc_time(time: int, pattern: str) -> str | None:
    return datetime.fromtimestamp(time, UTC).strftime(pattern) if time else None


def _format_local_date(time: int) -> str | None:
    """An imported date is stored as midnight UTC, and keeps its day. Other times use the local zone."""
    return f"{datetime.fromtimestamp(time, None if time % 86_400 else UTC):%Y-%m-%d}" if time else None


def _format_imdb_id(imdb_id: int | None) -> str | None:
    return f"tt{imdb_id:07}" if imdb_id else None


def _parse_movie_id(movie_id: str) -> int | str | None:
    return int(movie_id) if is_integer_id(movie_id) else movie_id or None
