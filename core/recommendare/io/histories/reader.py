"""`read_history`: finds the files of an export, reads each one, and merges them into one row a movie."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path, PurePath, PurePosixPath

from recommendare import limits
from recommendare.errors import FormatError
from recommendare.io import source_files as files
from recommendare.io.columns import Header, normalize_name
from recommendare.io.histories.exports import parse_native_json
from recommendare.io.histories.rows import RowConverter
from recommendare.io.histories.sources import GENERIC, LIST, RECOMMENDARE, SOURCES, ExportPart, HistorySource
from recommendare.io.histories.table import FieldMapping, map_fields, parse_csv_table, parse_json_table
from recommendare.io.options import HistoryOptions
from recommendare.io.source_files import Listing, SourceFile
from recommendare.results.histories import SEEN, WATCHLIST, History, HistoryRow
from recommendare.text import join_names, normalize_text

logger = logging.getLogger(__name__)

_MAX_FILE_BYTES = 100 * 10**6
_MAX_EXPORT_BYTES = 500 * 10**6
# Stricter than a leading bracket, since the movie "[REC]" can start a table without a header.
_JSON_START = re.compile(rb'\s*(?:\{|\[\s*(?:[\[\]{"]|$))')

type _Rows = tuple[HistoryRow, ...]


def read_history(path: Path, options: HistoryOptions) -> History:
    """Read a site's export, our own, or any table of titles and ratings: a zip, a directory or one file.

    Raises:
        OptionRequiredError: If the history is ambiguous without another option.
        FormatError: If `path` has no history, has several, or its ratings are unreadable.
        LimitError: If it is too large.
    """
    if path.is_dir():
        history = _read_listing(files.list_directory(path, max_depth=2), path, options)
    elif files.is_zip(path):
        with files.open_zip(path) as listing:
            history = _read_listing(listing, path, options)
    else:
        history = _read_single_file(SourceFile.from_path(path), path.absolute(), options)
    logger.info("Read %d history rows (source: %s)", len(history.rows + history.extras), history.source)
    return history


def _read_listing(listing: Listing, path: Path, options: HistoryOptions) -> History:
    label = normalize_text(str(path))
    if any(member.parts[0] == "xl" or member.name == "content.xml" for member in listing):
        raise FormatError(f"{label} is a spreadsheet. Save it as CSV, and import that.")
    tables = {member: file for member, file in listing.items() if member.suffix in (".csv", ".tsv", ".json")}
    if len(tables) == 1:
        ((member, file),) = tables.items()
        return _read_single_file(file, member, options)
    if len(roots := _find_export_roots(tables)) != 1:
        names = ", ".join(sorted({source.name for source in SOURCES if source.parts}))
        content = "several exports" if roots else f"no export of a supported site ({names})"
        raise FormatError(f"{label} contains {content}. Choose the zip, directory or file of one history.")
    ((root, source),) = roots.items()
    tables = {path.relative_to(root): file for path, file in tables.items() if path.is_relative_to(root)}
    return _read_export(source, tables, label, options)


def _find_export_roots(tables: Listing) -> dict[PurePosixPath, HistorySource]:
    """Return the shallowest directories that contain a part of some source's export, other than a list."""
    roots: dict[PurePosixPath, HistorySource] = {}
    for source in SOURCES:
        for path in tables:
            for root in path.parents if source.deleted_directories.isdisjoint(path.parts) else ():
                if (part := source.find_part(path.relative_to(root))) and part.meaning != LIST:
                    roots.setdefault(root, source)
    min_depth = min((len(root.parts) for root in roots), default=0)
    return {root: source for root, source in roots.items() if len(root.parts) == min_depth}


def _read_export(source: HistorySource, tables: Listing, label: str, options: HistoryOptions) -> History:
    parts = {path: part for path in tables if (part := source.find_part(path))}
    limits.check_limit(_MAX_EXPORT_BYTES, sum(tables[path].size for path in parts), f"bytes in {label}")
    list_names = source.read_list_names(tables)
    histories: list[tuple[ExportPart, History]] = []
    failures: list[str] = []
    names_by_columns = defaultdict(list)
    # Sorting by length first puts page 2 before page 10.
    for path in sorted(parts, key=lambda path: (source.parts.index(parts[path]), len(str(path)), path)):
        part, name = parts[path], normalize_text(str(path))
        read = partial(_read_file, tables[path], path, options, part, list_names.get(path))
        if history := read() if part.is_primary else files.read_optional(name, read, failures):
            histories.append((part, history))
            for columns in history.columns:
                names_by_columns[columns].append(name)
    if not histories:
        raise FormatError(f"Nothing in {label} can be read. {failures[0]}")
    rows, extras = _merge_parts([(part, history.rows) for part, history in histories])
    notes = (*failures, *dict.fromkeys(note for _, history in histories for note in history.notes))
    descriptions = [f"Columns of {join_names(names, 2)}: {text}" for text, names in names_by_columns.items()]
    if ignored_names := [normalize_text(str(path)) for path in sorted(tables) if path not in parts]:
        descriptions.append(f"Files not imported: {join_names(ignored_names, 12)}.")
    # Other sites also name their files ratings.csv and watchlist.csv, so the headers take precedence.
    name = next((history.source for _, history in histories if history.source != GENERIC.name), source.name)
    has_uris = any(row.uri for _, history in histories for row in history.rows)
    return History(name, rows, extras, notes, tuple(descriptions), has_distinct_movies=has_uris)


def _read_single_file(file: SourceFile, path: PurePath, options: HistoryOptions) -> History:
    limits.check_limit(_MAX_FILE_BYTES, file.size, f"bytes of history in {file.label}")
    history = _read_file(file, path, options, *_identify_json_part(file, path))
    rows = list(history.rows)
    if history.source != RECOMMENDARE.name:
        history = replace(history, has_distinct_movies=len({row.uri for row in rows} - {""}) == len(rows))
        (rows,) = _drop_redundant_uris([rows])
    parents = {name.lower() for name in path.parts[-3:-1]}
    if any(source.name == history.source and source.deleted_directories & parents for source in SOURCES):
        rows = [replace(row, problem=f"removed on {history.source}") for row in rows]
    return replace(history, rows=tuple(rows), columns=tuple(f"Columns: {text}" for text in history.columns))


def _identify_json_part(file: SourceFile, path: PurePath) -> tuple[ExportPart | None, str | None]:
    """Return the part and the list name that a JSON file's path implies, even outside its export."""
    if path.suffix.lower() == ".json":
        for source, depth in product(SOURCES, (1, 2)):
            member = PurePosixPath(*map(str.lower, path.parts[-depth:]))
            if part := source.find_part(member):
                return part, source.read_list_names({member: file}).get(member)
    return None, None


def _read_file(
    file: SourceFile, path: PurePath, options: HistoryOptions, part: ExportPart | None, list_name: str | None
) -> History:
    """`part` is the file's role in its export. Without one, its name and its columns determine that."""
    text = files.read_text(file, _MAX_FILE_BYTES, "history")
    if _JSON_START.match(text) or (path.suffix.lower() == ".json" and b"{" in text):
        match files.parse_json(file, text):
            case dict(document):
                return parse_native_json(file, document)
            case []:
                return History(GENERIC.name, ())
            case list(objects):
                table = parse_json_table(file, objects)
            case _:
                raise file.create_error("its JSON must be an array of films.")
    else:
        table = parse_csv_table(file, text, [str(options.rating_column)] if options.rating_column else [])
    mapping = map_fields(table, options.rating_column)
    if part and part.is_primary and mapping.source.has_ratings and "rating" not in mapping.indices:
        raise table.header.create_missing_column_error("Rating")
    converter = RowConverter(table, mapping, options)
    positioned_rows, notes = converter.convert(), converter.notes
    list_name = mapping.source.find_list_name(table.preamble) or list_name or normalize_text(path.stem)
    if part:
        meaning = part.meaning
    elif mapping.source.has_fixed_meaning:
        meaning = mapping.source.unrated_meaning
    else:
        meaning = _infer_meaning(table.header, mapping, [row for row, _ in positioned_rows], path.stem, notes)
        if meaning == LIST:
            notes.append(f"This is taken for a list, named {list_name!r} after its file.")
    rows = tuple(_apply_meaning(row, position, meaning, list_name) for row, position in positioned_rows)
    return History(mapping.source.name, rows, notes=tuple(notes), columns=(mapping.describe(table),))


def _infer_meaning(
    header: Header, mapping: FieldMapping, rows: list[HistoryRow], file_stem: str, notes: list[str]
) -> str:
    """Return what a row without a rating or a mark is: a mark, `LIST`, or "" if there is no such row."""
    name, source, fields = normalize_name(file_stem), mapping.source, mapping.indices.keys()
    has_status = bool(fields & {"status", "is_seen", "is_planned"})
    if ("watchlist" in name or "wishlist" in name) and not has_status:
        notes.append("By the file's name, this is a watchlist.")
        return WATCHLIST
    has_unrated = any(row.rating is None and not (row.mark or row.problem or row.not_a_film) for row in rows)
    if not source.is_list(fields, header.keys, has_unrated):
        has_ratings = bool(fields & {"rating", "rating10"})
        if not has_unrated and (has_ratings or has_status or "watched" in fields):
            return ""
        if has_ratings and source.unrated_meaning != LIST:
            return source.unrated_meaning
    if name.startswith(("watched", "seen")):
        notes.append("By the file's name, these films were seen.")
        return SEEN
    # An unmapped column could be the ratings, unless this is our own export of picks.
    has_unmapped_column = len(set(chain.from_iterable(mapping.indices.values()))) < header.width
    if source is GENERIC and has_unmapped_column and not (has_status or "predictedrating" in header.keys):
        raise header.create_missing_column_error("Rating")
    return LIST


def _apply_meaning(row: HistoryRow, position: int, meaning: str, list_name: str) -> HistoryRow:
    if meaning == LIST:
        return replace(row, lists=(list_name,), positions=(position,))
    if row.lists:
        return replace(row, positions=(position,) if position else ())
    if row.mark or (meaning == SEEN and row.rating is not None):
        return row
    return replace(row, mark=meaning)


def _merge_parts(parts: Sequence[tuple[ExportPart, _Rows]]) -> tuple[_Rows, _Rows]:
    """Return the primary and rated rows in file order, and the movies that only other parts name."""
    primary_rows: list[HistoryRow] = []
    other_rows: list[HistoryRow] = []
    for (part, _), rows in zip(parts, _drop_redundant_uris([rows for _, rows in parts]), strict=True):
        (primary_rows if part.is_primary else other_rows).extend(rows)
    rated_keys = {_get_merge_key(row) for row in primary_rows if row.rating is not None}
    seen_titles = {(row.title, row.year) for row in primary_rows + other_rows if row.uri and _is_viewing(row)}
    extras: dict[Hashable, HistoryRow] = {}
    for row in other_rows:
        key = _get_merge_key(row)
        # The current rating overrides the diary. A diary entry has no URI to tell apart equal titles.
        is_covered = key in rated_keys or (not row.uri and (row.title, row.year) in seen_titles)
        if not (is_covered and _is_viewing(row)):
            extras[key] = extras.get(key, row).merge_with(row)
    primary_rows += [extras.pop(key) for key, row in list(extras.items()) if row.rating is not None]
    merged = [row.merge_with(extras.pop(_get_merge_key(row), row)) for row in primary_rows]
    merged = [replace(row, mark="") if row.rating is not None and row.mark == SEEN else row for row in merged]
    return tuple(merged), tuple(extras.values())


def _drop_redundant_uris(tables: Sequence[Sequence[HistoryRow]]) -> list[list[HistoryRow]]:
    """Keep a row's `uri` only if another movie in `tables` has the same title and year."""
    uris = defaultdict(set)
    for row in chain.from_iterable(tables):
        if row.uri:
            # Old Letterboxd exports mix the short and the long URI of one movie.
            uris[row.title, row.year, "boxd.it" in row.uri].add(row.uri)
    shared = {(title, year) for (title, year, _), distinct in uris.items() if len(distinct) > 1}
    return [
        [replace(row, uri="") if row.uri and (row.title, row.year) not in shared else row for row in rows]
        for rows in tables
    ]


def _is_viewing(row: HistoryRow) -> bool:
    return not (row.lists or row.problem) and (row.mark == SEEN or (row.rating is not None and not row.mark))


def _get_merge_key(row: HistoryRow) -> Hashable:
    if row.problem or row.not_a_film:
        return row.title, row.year, row.problem, row.not_a_film
    return row.imdb_id or row.uri or (row.tmdb_id, row.title, row.year)
