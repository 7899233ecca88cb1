"""The optional tables that accompany a ratings table: items, users, links, tags and friendships."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from recommendare import limits
from recommendare.data import IdColumn, RatingTable, TagTable, parse_title
from recommendare.errors import FormatError
from recommendare.io import movielens
from recommendare.io.columns import Column, collect_names
from recommendare.io.edge_lists import read_edge_list
from recommendare.io.ratings import ITEM_NAMES, TITLE_NAMES, USER_NAMES
from recommendare.io.source_files import SourceFile, read_optional
from recommendare.io.table import DelimitedTable, Table
from recommendare.io.table_formats import open_table
from recommendare.progress import Progress
from recommendare.records import Id, Movie, User
from recommendare.text import format_count

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".data", ".parquet", ".mtx", ".jsonl", ".ndjson", ".inter")

_ITEM_FILE_STEMS = ("u.item", "movies", "items", "films", "books", "products")
_USER_FILE_STEMS = ("u.user", "users", "people")
_FRIENDSHIP_FILE_STEMS = ("trust", "trusts", "friends", "friendships", "user_friends")
_YEAR_NAMES = ("release year", "year of publication", "release date", "released")
_ITEM_COLUMNS = (
    Column("item", "id", (*ITEM_NAMES, "id")),
    Column("title", aliases=(*TITLE_NAMES, "name", "movie", "film"), nullable=True),
    Column("genres", aliases=("genre", "categories", "category", "class"), nullable=True),
    Column("year", aliases=_YEAR_NAMES, nullable=True),
    Column("IMDb id", aliases=("imdb", "tconst"), nullable=True),
    Column("TMDB id", "integer", ("tmdb",), nullable=True),
)
_USER_COLUMNS = (
    Column("user", "id", (*USER_NAMES, "id")),
    Column("name", aliases=("full name", "user name"), nullable=True),
    Column("age", "integer", nullable=True),
    Column("gender", aliases=("sex",), nullable=True),
    Column("occupation", aliases=("job", "profession"), nullable=True),
    Column("zip code", aliases=("zip", "postcode", "postal code"), nullable=True),
)


class SideTableReader:
    """Reads the side tables of `ratings`, which came from `source`, and collects `notes` on their use.

    A table that the user specified must be valid. One that is only found among `files`, in the same
    directory, is used if it is readable and covers the ids in the ratings.
    """

    def __init__(self, ratings: RatingTable, source: Any, files: movielens.Files, progress: Progress) -> None:
        self._ratings, self._progress = ratings, progress
        self._files = {name: file for name, file in files.items() if file is not source}
        # RecBole's files share a stem, and their suffixes identify their content.
        source_name = next((name for name in files if name not in self._files), "")
        self._recbole_stem = source_name.removesuffix(".inter") if source_name.endswith(".inter") else ""
        self.notes: list[str] = []

    def read_movies(self, source: Any | None) -> tuple[list[Movie], TagTable | None]:
        """Return the movies of `source` or of a sibling file, then those that the ratings give a title."""
        stems = (f"{self._recbole_stem}.item", *_ITEM_FILE_STEMS)
        movies, tags = self._read_records(source, stems, _read_items, self._ratings.movies, "items"), None
        if movies and source is None and "movies.csv" in self._files:
            movies = self._add_links(movies)
            tags, _ = self._read_sibling("tags.csv", movielens.read_tags) or (None, 0)
        listed_ids = {str(movie.id) for movie in movies}
        titles = self._ratings.titles or {}
        movies += [_create_movie(item, title) for item, title in titles.items() if item not in listed_ids]
        return movies, tags

    def read_users(self, source: Any | None) -> list[User]:
        stems = (f"{self._recbole_stem}.user", *_USER_FILE_STEMS)
        return self._read_records(source, stems, _read_users, self._ratings.users, "people")

    def read_friendships(self, users: Sequence[User]) -> list[tuple[str, str]]:
        """Return the edges of a sibling file whose endpoints are both in the ratings or in `users`."""
        name = self._find_sibling((f"{self._recbole_stem}.net", *_FRIENDSHIP_FILE_STEMS))
        if not name or not (edge_list := self._read_sibling(name, read_edge_list)):
            return []
        self.notes += [f"{name}: {note}" for note in edge_list.notes]
        edges = np.array(list(map(str, edge_list.ids)), object)[edge_list.pairs].tolist()
        known_ids = _collect_ids(self._ratings.users).union(str(user.id) for user in users)
        friendships = [tuple(edge) for edge in edges if known_ids.issuperset(edge)]
        if len(friendships) <= len(edges) / 2:
            self.notes.append(f"{name} is not used: most of its rows name people who are not in the ratings.")
            return []
        distinct_count = len({frozenset(edge) for edge in friendships if edge[0] != edge[1]})
        self.notes.append(f"{name} gives {format_count(distinct_count, 'friendship')}, ignoring direction.")
        if dropped_count := len(edges) - len(friendships):
            self.notes.append(
                f"Left out of {name}: {format_count(dropped_count, 'row')} naming someone with no ratings."
            )
        return friendships

    def _read_records[R: (Movie, User)](
        self,
        source: Any | None,
        stems: Sequence[str],
        read: Callable[[Any, Progress], list[R]],
        id_column: IdColumn,
        option: str,
    ) -> list[R]:
        file_name = self._find_sibling(stems) if source is None else None
        records = self._read_sibling(file_name, read) if source is None else read(source, self._progress)
        if not records:
            return []
        rated_ids = _collect_ids(id_column)
        missing_ids = rated_ids.difference(str(record.id) for record in records)
        coverage = f"lacks {len(missing_ids):,} of the {len(rated_ids):,} {option} in the ratings"
        # In a small table, one missing id would already exceed a tenth.
        max_missing_count = max(len(rated_ids) / 10, min(3, (len(rated_ids) - 1) // 2))
        if file_name and len(missing_ids) > max_missing_count:
            self.notes.append(f"{file_name} is not used: it {coverage}. To use it anyway, pass --{option}.")
            return []
        if missing_ids == rated_ids:
            raise FormatError(
                f"The table of {option} {coverage}: they have ids like {min(missing_ids)[:40]!r}, "
                f"and it has {str(records[0].id)[:40]!r}."
            )
        if file_name:
            self.notes.append(f"The {option} are described by {file_name}, from the same directory.")
        if missing_ids:
            self.notes.append(f"The table of {option} {coverage}; those are shown by their ids.")
        return records

    def _add_links(self, movies: list[Movie]) -> list[Movie]:
        def read_links(file: SourceFile, progress: Progress) -> movielens.Links:
            return movielens.read_links(file, len(movies), self.notes, progress)

        links = self._read_sibling("links.csv", read_links) or {}
        return [
            replace(movie, imdb_id=ids[0], tmdb_id=ids[1]) if (ids := links.get(movie.id)) else movie
            for movie in movies
        ]

    def _find_sibling(self, stems: Sequence[str]) -> str | None:
        names = {PurePath(name).stem if name.endswith(TABLE_SUFFIXES) else name: name for name in self._files}
        return next((names[stem] for stem in stems if stem in names), None)

    def _read_sibling[T](self, name: str | None, read: Callable[[SourceFile, Progress], T]) -> T | None:
        if name is None or name not in self._files:
            return None
        return read_optional(name, lambda: read(self._files[name], self._progress), self.notes)


def _collect_ids(column: IdColumn) -> set[str]:
    return set(map(str, np.unique(column.codes).tolist()) if column.labels is None else column.labels)


def _read_items(source: Any, progress: Progress) -> list[Movie]:
    """Without a header, the table is u.item, or has an id, a title, and then genres, a year or both."""
    table = open_table(source, collect_names(_ITEM_COLUMNS), "The table of items")
    if _has_movielens_shape(table, 5 + len(movielens.ML_100K_GENRES)):
        return movielens.read_ml_100k_movies(table.file, progress)
    is_year_third = any(re.fullmatch(r"\d{4}", value) for value in table.get_sample_values(2))
    default_order = ["item", "title", *(("year", "genres") if is_year_third else ("genres", "year"))]
    rows = _read_attributes(table, _ITEM_COLUMNS, default_order, progress, "Reading items")
    limits.check_limit(limits.MAX_MOVIES, rows.height, "films")
    rows = rows.with_columns(
        pl.col("year").str.extract(r"\b(1\d{3}|2[01]\d\d)\b").cast(pl.Int32),
        pl.col("IMDb id").str.extract(r"^(?:tt)?(\d{1,10})(?:\.0)?$").cast(pl.Int64),
    )
    if any(re.fullmatch(r"(?:genres?|class):token_seq", name) for name in table.header.names):
        # RecBole separates the tokens of a sequence by spaces.
        rows = rows.with_columns(pl.col("genres").str.replace_all(" ", "|"))
    if table.header.find(["movie title"]):
        # Appending the year makes `_create_movie` parse the title in MovieLens's style: "Matrix, The".
        has_year = pl.col("title").str.contains(r"\(\d{4}\)$")
        title_with_year = pl.when(~has_year).then(pl.format("{} ({})", "title", "year"))
        rows = rows.with_columns(title=title_with_year.fill_null(pl.col("title")))
    return [_create_movie(*row) for row in rows.select(column.name for column in _ITEM_COLUMNS).iter_rows()]


def _create_movie(
    movie_id: Id,
    raw_title: str | None,
    raw_genres: str | None = None,
    year: int | None = None,
    imdb_id: int | None = None,
    tmdb_id: int | None = None,
) -> Movie:
    title, title_year, other_titles = parse_title(raw_title or "")
    # Only a title that ends in a year is parsed as a movie's: "Kettle (red)" stays unchanged.
    if title_year is None:
        title, other_titles = raw_title or "", ()
    # Lists are written as A|B, as A, B, or as Python prints them.
    genre_list = (raw_genres or "").strip("[]")
    names = re.split(r"\|" if "|" in genre_list else "[,;]", genre_list)
    genres = movielens.clean_genres(name.strip(" '\"") for name in names)
    return Movie(movie_id, title, year or title_year, genres, other_titles, imdb_id, tmdb_id)


def _read_users(source: Any, progress: Progress) -> list[User]:
    """Without a header, the table is u.user or users.dat, or has an id and a name."""
    table = open_table(source, collect_names(_USER_COLUMNS), "The table of people")
    if _has_movielens_shape(table, 5):
        return movielens.read_users(table.file, progress, age_first=table.sample[0][1].isdigit())
    rows = _read_attributes(table, _USER_COLUMNS, ["user", "name"], progress, "Reading people")
    movielens.validate_users(table.file, rows)
    rows = rows.with_columns(pl.col("name", "gender", "occupation", "zip code").fill_null(""))
    return [User(*row) for row in rows.select(column.name for column in _USER_COLUMNS).iter_rows()]


def _has_movielens_shape(table: Table, width: int) -> bool:
    return isinstance(table, DelimitedTable) and not table.header.names and table.header.width == width


def _read_attributes(
    table: Table, columns: Sequence[Column], default_order: list[str], progress: Progress, stage: str
) -> pl.DataFrame:
    """Return one row for each id, which is the first of `columns`. Missing columns are filled with null."""
    header = table.header
    key, *attributes = columns
    if header.names:
        # An id column with an unknown name is the first column.
        indices = {key: (header.find(key.aliases) or [0])[0]}
        for column in attributes:
            is_key_too = column.name == header.names[indices[key]].lower() == "title"
            if matches := header.find(column.names, () if is_key_too else indices.values()):
                indices[column] = matches[0]
    else:
        present = default_order[: header.width]
        indices = {column: present.index(column.name) for column in columns if column.name in present}
    if len(indices) < 2:
        expected = ", ".join(column.name for column in attributes)
        raise table.file.create_error(f"besides the id, it needs a column named one of: {expected}.")
    return table.read_by_key(indices, key, progress, stage).with_columns(
        pl.lit(None, pl.String if column.type == "text" else pl.Int32).alias(column.name)
        for column in attributes
        if column not in indices
    )
