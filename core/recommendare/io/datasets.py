"""`read_dataset`: finds the data set in a file, a directory, a zip or in-memory data, and builds it."""

import logging
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from recommendare.data import Dataset, build_dataset
from recommendare.errors import FormatError
from recommendare.files import expand_path
from recommendare.io.movielens import LAYOUTS, Files, Layout, is_movielens, read_movielens
from recommendare.io.options import LoadOptions
from recommendare.io.scales import read_scaled_ratings
from recommendare.io.side_tables import TABLE_SUFFIXES, SideTableReader
from recommendare.io.source_files import Listing, SourceFile, is_zip, list_directory, open_zip
from recommendare.progress import Progress, ignore_progress
from recommendare.text import normalize_text

logger = logging.getLogger(__name__)

type _Tree = dict[PurePosixPath, dict[str, SourceFile]]
"""Files by directory, and then by lower-case name without `.gz`."""


def read_dataset(
    source: Any, progress: Progress = ignore_progress, options: LoadOptions | None = None
) -> Dataset:
    """Read a MovieLens data set, or any ratings table with its side tables.

    Args:
        source: The `Path` of a file, a directory or a zip; or in-memory data, as for `open_table`.

    Raises:
        OptionRequiredError: If the table is ambiguous without another option.
        FormatError: If `source` has no data set, has several, or is invalid.
        LimitError: If it exceeds a limit or the available memory.
    """
    options = options or LoadOptions()
    if not isinstance(source, Path):
        return _read_table("table", source, {}, options, progress)
    # Not `Path.resolve`: the library is named after a symbolic link, not after its target.
    path = Path(os.path.abspath(expand_path(source)))  # noqa: PTH100
    if path.is_dir():
        tree = _build_tree(list_directory(path, max_depth=0))
        if not (_find_movielens_sets(tree) or _find_rating_tables(tree)):
            tree = _build_tree(list_directory(path, max_depth=1))
        return _read_tree(path, path.name, tree, options, progress)
    if is_zip(path):
        with open_zip(path) as listing:
            if PurePosixPath("xl/workbook.xml") in listing or PurePosixPath("content.xml") in listing:
                raise _create_error(path, "is a spreadsheet. Save it as CSV, and load that.")
            return _read_tree(path, path.stem, _build_tree(listing), options, progress)
    return _read_file(path, options, progress)


def _read_file(path: Path, options: LoadOptions, progress: Progress) -> Dataset:
    files: dict[str, SourceFile] = {}
    with suppress(FormatError):  # A file can be readable in a directory that cannot be listed.
        files = _build_tree(list_directory(path.parent, max_depth=0))[PurePosixPath()]
    file_name, directory_name = path.name.lower().removesuffix(".gz"), path.parent.name
    files[file_name] = SourceFile.from_path(path)
    for layout in LAYOUTS:
        is_in_set = file_name in layout.required_names and layout.ratings in files and layout.movies in files
        if is_in_set and (layout.is_complete(files) or file_name != layout.ratings):
            return _read_set(directory_name, files, layout, options, progress)
    name = path.name
    if file_name.endswith((*TABLE_SUFFIXES, ".json")):
        name = Path(name.removesuffix(".gz")).stem
    # A generic file name does not identify the data set.
    if directory_name and name.lower() in ("ratings", "u"):
        name = directory_name
    return _read_table(name, files[file_name], files, options, progress)


def _read_tree(root: Path, name: str, tree: _Tree, options: LoadOptions, progress: Progress) -> Dataset:
    if layouts := _find_movielens_sets(tree):
        path = _require_single(root, list(layouts))
        return _read_set(name, tree[path.parent], layouts[path], options, progress)
    if not (candidates := _find_rating_tables(tree)):
        for files in tree.values():
            for layout in LAYOUTS:
                if files.keys() & layout.required_names:
                    # The set is incomplete, and its reader reports the missing files.
                    return read_movielens(normalize_text(name), files, layout, progress)
        tables = [path for path in _list_paths(tree) if path.name.endswith(TABLE_SUFFIXES)]
        tables = [path for path in tables if not path.name.startswith(("readme", "license"))]
        candidates = tables or [path for path in _list_paths(tree) if path.name.endswith(".json")]
    if not candidates:
        raise _create_error(root, "is not a MovieLens data set, and has no ratings table.")
    path = _require_single(root, candidates)
    return _read_table(name, tree[path.parent][path.name], tree[path.parent], options, progress)


def _read_set(name: str, files: Files, layout: Layout, options: LoadOptions, progress: Progress) -> Dataset:
    if options.has_values or not is_movielens(files, layout):
        return _read_table(name, files[layout.ratings], files, options, progress)
    logger.info("Reading %s as a MovieLens data set", files[layout.ratings].label)
    return read_movielens(normalize_text(name), files, layout, progress)


def _read_table(name: str, source: Any, files: Files, options: LoadOptions, progress: Progress) -> Dataset:
    """`files` are those in the directory of `source`."""
    logger.info("Reading %r as a generic ratings table", name)
    ratings, top, shift = read_scaled_ratings(source, options, progress)
    side_tables = SideTableReader(ratings, source, files, progress)
    movies, tags = side_tables.read_movies(options.items)
    users = side_tables.read_users(options.people)
    friendships = side_tables.read_friendships(users)
    return build_dataset(
        normalize_text(name),
        ratings,
        movies,
        users,
        tags=tags,
        friendships=friendships,
        top=top,
        shift=shift,
        notes=side_tables.notes,
        progress=progress,
    )


def _build_tree(listing: Listing) -> _Tree:
    tree: _Tree = defaultdict(dict)
    for path in sorted(listing):
        tree[path.parent].setdefault(path.name.removesuffix(".gz"), listing[path])
    return tree


def _list_paths(tree: _Tree) -> list[PurePosixPath]:
    return [directory / name for directory, files in tree.items() for name in files]


def _find_movielens_sets(tree: _Tree) -> dict[PurePosixPath, Layout]:
    """Return the layout of each complete set, by the path of its ratings."""
    return {
        directory / layout.ratings: layout
        for directory, files in tree.items()
        for layout in LAYOUTS
        if layout.is_complete(files)
    }


def _find_rating_tables(tree: _Tree) -> list[PurePosixPath]:
    """Return the shallowest files that are RecBole interactions or tables with `rating` in their name."""
    paths = [
        path
        for path in _list_paths(tree)
        if path.suffix == ".inter" or ("rating" in path.stem and path.suffix in TABLE_SUFFIXES)
    ]
    min_depth = min((len(path.parts) for path in paths), default=0)
    return [path for path in paths if len(path.parts) == min_depth]


def _require_single(root: Path, paths: list[PurePosixPath]) -> PurePosixPath:
    if len(paths) > 1:
        names = normalize_text(", ".join(map(str, paths)))[:300]
        raise _create_error(root, f"has several data sets: {names}. Load one of them.")
    return paths[0]


def _create_error(path: Path, problem: str) -> FormatError:
    return FormatError(f"{normalize_text(str(path))} {problem}")
