"""The sites whose exports are recognised. To support another, add a `HistorySource` to `SOURCES`.

A source maps its columns to these fields:

    title, original   the title, and other titles
    year              a year or a release date
    rating, out_of    the user's own rating, and the top of its scale if a column states it
    rating10          the user's own rating, out of 10
    date              when the movie was rated or listed
    watched           when it was watched; any value means that it was seen
    kind              the media type
    episode           any column that only an episode fills
    status            completed, planned, dropped and so on
    imdb, tmdb, uri   the movie's id at IMDb, at TMDB and at the site itself
    position          its position in a list
    mark, list, movie_id, data_set   only in our own export

It can map further fields for its `transform_rows` hook, which can also set `problem` and `series`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from recommendare.errors import FormatError, format_unknown_name
from recommendare.io.columns import normalize_name, split_names
from recommendare.io.histories.vocabulary import COMMON_COLUMNS
from recommendare.io.options import HistoryOptions
from recommendare.io.source_files import Listing, SourceFile, parse_json, read_text
from recommendare.results.histories import DISMISSED, SEEN, WATCHLIST
from recommendare.text import normalize_text

type Fields = dict[str, Any]
"""One row's non-empty cells by field, and its line number under `LINE`."""

LIST = "list"
"""Besides the marks, the other meaning that a row can have: an entry in a list."""

_LETTERBOXD_IMPORT_KEYS = split_names(
    "letterboxduri|tmdbid|imdbid|title|year|directors|rating|rating10|watcheddate|rewatch|tags|review"
)
# Trakt pages long files, and some of its exports have a directory in place of each prefix.
_PAGE = r"(-\d+)?\.json"
_MAX_TRAKT_INDEX_BYTES = 10**7
# In Netflix's history, only the title distinguishes an episode from a movie.
_SEASON_OR_EPISODE = re.compile(
    r"(?i)season|saison|staffel|temporada|stagione|seizoen|sezon|s[äæe]song?|s[eé]rie|[eé]pis[oó]d|folge"
    r"|aflevering|avsnitt|odcinek|bölüm|cap[ií]tulo|シーズン|シリーズ|エピソード|시즌|시리즈|сезон|季|話|集|화$"
)
_EPISODE_LINE = re.compile(
    rb"(?im)^\"?[^\n]{0,200}: (?:(?:S\w+son|Staffel|Temporada|Stagione) \d+|Limited Series): "
)
# French puts a space before a title's own colon, but not before the one that Netflix adds.
_SEGMENT_SEPARATOR = re.compile(r"(?<! ): |：|^:")
# Fewer titles with one prefix can be a movie series, such as Kill Bill.
_MIN_EPISODE_COUNT = 3
_MIN_VIEWING_SECONDS = 600


@dataclass(frozen=True)
class ExportPart:
    """One kind of file in an export: those whose lower-case relative path matches the regex `pattern`.

    `meaning` is what a row without a rating is: a mark, or `LIST`. A primary part must be readable, and its
    ratings override those of other parts.
    """

    pattern: str
    meaning: str
    is_primary: bool = False


@dataclass(frozen=True, eq=False)
class HistorySource:
    """The description of one site's export. Lists of column names are separated by `|`.

    Attributes:
        name: The site's name.
        signatures: A header belongs to this source if it has all the names of any one signature.
        columns: The column names of each field. A row's first non-empty cell among them is used.
        column_orders: By column count, the index of each field, for a header whose names are unknown.
            It applies if the `imdb` column contains IMDb ids.
        out_of: The top of the rating scale, or None to infer it.
        scale_starts_at_zero: Whether 0 is a rating.
        has_ratings: False if the site records only viewings.
        unrated_meaning: What a row with neither a rating nor a status is: a mark, or `LIST`.
        has_fixed_meaning: Whether `unrated_meaning` holds whatever the file's name and content suggest.
        day_first: The order of day and month, for a file whose dates allow both.
        is_native: Whether this is our own format, whose values are taken verbatim.
        parts: The files of an export that has several. No other file is opened.
        deleted_directories: The directories of an export that repeat its file names for deleted entries.
        accepts: A further test on the file, its normalized column names and its first bytes.
        transform_rows: Applies what the column map cannot express.
        is_list: Whether a table is a list despite a rating column, given its mapped fields, its normalized
            column names, and whether any row lacks a rating.
        find_list_name: Returns a list's name, given the rows above its header.
        read_list_names: Returns the name of each list file, given the files of the export.
    """

    name: str
    signatures: tuple[str, ...]
    columns: Mapping[str, str]
    column_orders: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    out_of: float | None = None
    scale_starts_at_zero: bool = False
    has_ratings: bool = True
    unrated_meaning: str = SEEN
    has_fixed_meaning: bool = False
    day_first: bool | None = None
    is_native: bool = False
    parts: tuple[ExportPart, ...] = ()
    deleted_directories: frozenset[str] = frozenset()
    accepts: Callable[[SourceFile, set[str], bytes], bool] = lambda file, keys, head: True
    transform_rows: Callable[[SourceFile, list[Fields], HistoryOptions], list[Fields]] | None = None
    is_list: Callable[[Collection[str], list[str], bool], bool] = lambda fields, keys, unrated: False
    find_list_name: Callable[[Sequence[list[str]]], str] = lambda preamble: ""
    read_list_names: Callable[[Listing], Mapping[PurePosixPath, str]] = lambda files: {}

    def find_part(self, path: PurePosixPath) -> ExportPart | None:
        return next((part for part in self.parts if re.fullmatch(part.pattern, str(path))), None)


def _find_letterboxd_list_name(preamble: Sequence[list[str]]) -> str:
    """The preamble contains a table of one row that describes the list."""
    for names, values in pairwise(preamble):
        if "name" in (keys := list(map(normalize_name, names))):
            return normalize_text(dict(zip(keys, values, strict=False)).get("name", ""))[:200]
    return ""


def _read_trakt_list_names(files: Listing) -> dict[PurePosixPath, str]:
    """The names are in an index file. A list that it lacks is named by the slug in its file name."""
    names_by_id: dict[str, str] = {}
    for path, file in files.items():
        if re.fullmatch(r"(?:lists-)?lists(?:-\d+)?\.json", path.name):
            with suppress(FormatError, KeyError, TypeError):
                for entry in parse_json(file, read_text(file, _MAX_TRAKT_INDEX_BYTES, "lists")):
                    names_by_id[str(entry["ids"]["trakt"])] = normalize_text(entry["name"])[:200]
    list_file = re.compile(r"(?:lists-)?(?:list-(\d+)-?)?(.*)\.json")
    ids_and_slugs = {path: match.groups() for path in files if (match := list_file.fullmatch(path.name))}
    file_counts = Counter(list_id for list_id, _ in ids_and_slugs.values())
    # A slug can end in a number too, so a page number is stripped only from a list of several files.
    return {
        path: names_by_id.get(list_id)
        or normalize_text(re.sub(r"-\d+$", "", slug) if file_counts[list_id] > 1 else slug)
        for path, (list_id, slug) in ids_and_slugs.items()
    }


def _is_netflix_history(file: SourceFile, keys: set[str], head: bytes) -> bool:
    """Any table can have the header `Title,Date`, so the file's name or its rows must confirm it."""
    if "profilename" in keys:
        return True
    has_other_columns = any(re.search("rating|score|stars|year|type|status", key) for key in keys)
    if has_other_columns or re.search(r"(?i)list[^/\\]*$", file.label):
        return False
    has_netflix_name = re.search(r"(?i)netflix[^/\\]*$|viewing.?history[^/\\]*$", file.label)
    has_netflix_quoting = re.match(rb'Title,Date\n"[^\n]*","[^\n"]*"(?:\n|$)', head)
    return bool(has_netflix_name or has_netflix_quoting or _EPISODE_LINE.search(head))


def _classify_netflix_rows(file: SourceFile, rows: list[Fields], options: HistoryOptions) -> list[Fields]:
    """Keep one profile, drop trailers, set `series` on likely episodes, and reject short viewings."""
    rows = [row for row in _select_profile(file, rows, options.profile) if "promotion" not in row]
    seconds_played = Counter[str]()
    for row in rows:
        with suppress(KeyError, ValueError):
            hours, minutes, seconds = map(int, row["duration"].split(":"))
            seconds_played[row["title"]] += (hours * 60 + minutes) * 60 + seconds
    segments = {row["title"]: _SEGMENT_SEPARATOR.split(row["title"]) for row in rows if "title" in row}
    prefix_counts = Counter(prefix for prefix, *rest in segments.values() if rest)
    for row in rows:
        title = row.get("title", "")
        prefix, *rest = segments.get(title, [""])
        is_episode = not prefix or len(rest) > 1 or any(map(_SEASON_OR_EPISODE.search, rest))
        # Netflix numbers episodes in digits: "Star Wars: Episode VIII: The Last Jedi" is a movie.
        if len(rest) == 2 and re.fullmatch(r"Episode [IVX]+", rest[0]):
            row["original"] = f"{prefix}: {rest[1]}"
        elif rest and (is_episode or prefix_counts[prefix] >= _MIN_EPISODE_COUNT):
            row["series"] = title if is_episode else prefix
        elif title in seconds_played and seconds_played[title] < _MIN_VIEWING_SECONDS:
            row["problem"] = f"played for under {_MIN_VIEWING_SECONDS // 60} minutes"
    return rows


def _select_profile(file: SourceFile, rows: list[Fields], profile: str | None) -> list[Fields]:
    names = list(dict.fromkeys(row["profile"] for row in rows if "profile" in row))
    if not names or (profile is None and len(names) == 1):
        return rows
    if profile is None:
        problem = f"it has the viewings of several profiles: {', '.join(names)[:300]}. Specify yours."
        raise file.create_option_error(problem, "profile", names)
    caseless_matches = (name for name in names if name.casefold() == str(profile).strip().casefold())
    if not (chosen := profile if profile in names else next(caseless_matches, None)):
        raise file.create_option_error(format_unknown_name("profile", profile, names), "profile", names)
    return [row for row in rows if row.get("profile") == chosen]


# A table that matches no signature. Its columns and its scale are inferred.
GENERIC = HistorySource("A table", signatures=(), columns=COMMON_COLUMNS)
RECOMMENDARE = HistorySource(
    "Recommendare",
    signatures=("Out of|Mark|List|Movie id|Data set",),
    columns={
        "title": "Title",
        "original": "Other titles",
        "year": "Year",
        "rating": "Rating",
        "out_of": "Out of",
        "date": "Date",
        "mark": "Mark",
        "list": "List",
        "position": "Position",
        "imdb": "IMDb id",
        "tmdb": "TMDB id",
        "uri": "URI",
        "movie_id": "Movie id",
        "data_set": "Data set",
    },
    unrated_meaning="",
    has_fixed_meaning=True,
    is_native=True,
)
# The first match wins. Netflix's full export has a ratings.csv too, so it precedes Letterboxd.
SOURCES = (
    RECOMMENDARE,
    HistorySource(
        "Netflix",
        signatures=("Title|Date", "Profile Name|Start Time|Duration|Title"),
        columns={
            "title": "Title",
            "watched": "Date|Start Time",
            "profile": "Profile Name",
            "duration": "Duration",
            "promotion": "Supplemental Video Type",
        },
        has_ratings=False,
        has_fixed_meaning=True,
        # Never add the other files of the full export, which contain addresses and payments.
        parts=(ExportPart(r"(content_interaction/)?viewingactivity\.csv", SEEN, is_primary=True),),
        accepts=_is_netflix_history,
        transform_rows=_classify_netflix_rows,
    ),
    # The diary and the reviews, in which a URI identifies the entry and not the movie.
    HistorySource(
        "Letterboxd",
        signatures=("Letterboxd URI|Name|Watched Date", "Letterboxd URI|Name|Rewatch"),
        columns={"title": "Name", "year": "Year", "rating": "Rating", "date": "Watched Date|Date"},
        out_of=5,
    ),
    HistorySource(
        "Letterboxd",
        signatures=("Letterboxd URI|Name",),
        columns={
            "title": "Name",
            "year": "Year",
            "rating": "Rating",
            "date": "Date",
            "uri": "Letterboxd URI",
        },
        out_of=5,
        # Never add profile.csv, which contains an email address.
        parts=(
            ExportPart(r"ratings\.csv", SEEN, is_primary=True),
            ExportPart(r"(diary|watched)\.csv", SEEN),
            ExportPart(r"watchlist\.csv", WATCHLIST),
            ExportPart(r"lists/[^/]+\.csv", LIST),
        ),
        deleted_directories=frozenset({"deleted", "orphaned"}),
    ),
    HistorySource(
        "Letterboxd",
        signatures=("Position|Name",),
        columns={"title": "Name", "year": "Year", "position": "Position", "uri": "URL"},
        unrated_meaning=LIST,
        has_fixed_meaning=True,
        accepts=lambda file, keys, head: bool(re.search(rb"(?im)^\W*Letterboxd list export", head)),
        find_list_name=_find_letterboxd_list_name,
    ),
    # The importer's format. It is also written by hand, so its scale is inferred.
    HistorySource(
        "Letterboxd",
        signatures=(
            "Title|WatchedDate",
            "Title|LetterboxdURI",
            "Title|Rating10",
            "imdbID|tmdbID|Title|Rating",
        ),
        columns={
            "title": "Title",
            "year": "Year",
            "rating": "Rating",
            "rating10": "Rating10",
            "watched": "WatchedDate",
            "imdb": "imdbID",
            "tmdb": "tmdbID",
        },
        accepts=lambda file, keys, head: keys.issubset(_LETTERBOXD_IMPORT_KEYS),
    ),
    # The header can be in the user's language.
    HistorySource(
        "IMDb",
        signatures=("Const",),
        columns=COMMON_COLUMNS,
        column_orders={
            14: {"imdb": 0, "rating": 1, "date": 2, "title": 3, "original": 4, "kind": 6, "year": 9},
            13: {"imdb": 0, "rating": 1, "date": 2, "title": 3, "kind": 5, "year": 8},
        },
        out_of=10,
        # A list has a rating column too, which is blank for movies that the user has not seen.
        is_list=lambda fields, keys, unrated: "position" in fields and ("daterated" in keys or unrated),
    ),
    HistorySource(
        "movielens.org",
        signatures=("movie_id|imdb_id|average_rating",),
        columns={"title": "title", "rating": "rating", "imdb": "imdb_id", "tmdb": "tmdb_id"},
        out_of=5,
    ),
    # `Rating` is the site's average. A watchlist has the same header, with `Your Rating` blank.
    HistorySource(
        "TMDB",
        signatures=("TMDb ID|Type|Name|Your Rating", "TMDb ID|Type|Name|Release Date|Season Number"),
        columns={
            "title": "Name",
            "year": "Release Date",
            "rating": "Your Rating",
            "date": "Date Rated",
            "kind": "Type",
            "episode": "Episode Number|Season Number",
            "imdb": "IMDb ID",
            "tmdb": "TMDb ID",
        },
        out_of=10,
        unrated_meaning=LIST,
    ),
    HistorySource(
        "Trakt",
        signatures=("movie.ids.trakt", "show.ids.trakt", "movie.title|movie.year|type"),
        columns={
            "title": "movie.title|show.title|person.name",
            "year": "movie.year|show.year",
            "rating": "rating",
            "date": "rated_at|listed_at|hidden_at",
            "watched": "watched_at|last_watched_at",
            "kind": "type",
            "episode": "show.title",
            "position": "rank",
            "imdb": "movie.ids.imdb",
            "tmdb": "movie.ids.tmdb",
        },
        out_of=10,
        unrated_meaning=LIST,
        # Never add user-profile.json or user-settings.json, which are private.
        parts=(
            ExportPart(rf"(ratings/)?(ratings|(ratings-|(?<=/))movies){_PAGE}", SEEN, is_primary=True),
            ExportPart(rf"(ratings/)?ratings-(shows|seasons|episodes){_PAGE}", SEEN),
            ExportPart(rf"(watched/)?(watched-|(?<=/))(movies|history){_PAGE}", SEEN),
            ExportPart(rf"(lists/)?(lists-|(?<=/))watchlist(-movies)?{_PAGE}", WATCHLIST),
            ExportPart(rf"(lists/)?(lists-|(?<=/))(favorites|list-[^/]+){_PAGE}", LIST),
            ExportPart(rf"(hidden/)?hidden-recommendations{_PAGE}", DISMISSED),
        ),
        read_list_names=_read_trakt_list_names,
    ),
    HistorySource(
        "Simkl",
        signatures=("SIMKL_ID|Title",),
        columns={
            "title": "Title",
            "year": "Year",
            "rating": "Rating",
            "date": "WatchedDate",
            "kind": "Type",
            "status": "Watchlist",
            "imdb": "IMDB|IMDB_ID",
            "tmdb": "TMDB|TMDB_ID",
        },
        out_of=10,
        day_first=False,
    ),
    HistorySource(
        "Yamtrack",
        signatures=("media_id|media_type|title|score|status",),
        columns={
            "title": "title",
            "rating": "score",
            "date": "end_date|watch_date|progressed_at|start_date|created_at",
            "kind": "media_type",
            "status": "status",
            "tmdb": "media_id",
            "id_source": "source",
        },
        out_of=10,
        scale_starts_at_zero=True,
        # `media_id` is a TMDB id only if `source` says so.
        transform_rows=lambda file, rows, options: [
            row if row.get("id_source", "tmdb").lower() == "tmdb" else row | {"tmdb": ""} for row in rows
        ],
    ),
    HistorySource(
        "Criticker",
        signatures=("Film Name|Mini Review", "Score|Film Name|Date Rated|URL|IMDB ID"),
        columns={
            "title": "Film Name",
            "year": "Year",
            "rating": "Score|Rating",
            "date": "Date Rated",
            "imdb": "IMDB ID",
            "url": "URL",
        },
        out_of=100,
        scale_starts_at_zero=True,
        # Only the URL identifies a series.
        transform_rows=lambda file, rows, options: [
            row | {"kind": "tv"} if "/tv/" in row.get("url", "") else row for row in rows
        ],
    ),
)
