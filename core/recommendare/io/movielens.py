"""The MovieLens data sets, in their three layouts: ml-100k, ml-1m, and the CSV files of later sets."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress, islice

import numpy as np
import polars as pl

from recommendare import limits
from recommendare.data import Dataset, IdColumn, RatingTable, TagTable, build_dataset, parse_title
from recommendare.errors import FormatError
from recommendare.io.cells import LINE, factorize, reject_rows
from recommendare.io.columns import Column, split_names
from recommendare.io.source_files import SourceFile, iter_text_chunks, read_optional
from recommendare.io.table import open_delimited
from recommendare.memory import require_memory
from recommendare.progress import Progress
from recommendare.records import Id, Movie, User

type Files = Mapping[str, SourceFile]
"""The files of one directory, by lower-case name."""
type Links = Mapping[Id, tuple[int | None, int | None]]
"""The IMDb and TMDB ids, by movie id."""


@dataclass(frozen=True)
class Layout:
    """The file names of one layout. `summary` is the file that states the row counts of the others."""

    ratings: str
    movies: str
    users: str | None
    summary: str

    @property
    def required_names(self) -> list[str]:
        return [name for name in (self.ratings, self.movies, self.users) if name]

    def is_complete(self, files: Files) -> bool:
        return all(name in files for name in self.required_names)


ML_100K = Layout("u.data", "u.item", "u.user", "u.info")
LAYOUTS = (
    ML_100K,
    Layout("ratings.dat", "movies.dat", "users.dat", "readme"),
    Layout("ratings.csv", "movies.csv", None, "readme.txt"),
)

# The order of u.item's genre flags, and ml-1m's occupation codes, are from each set's README.
ML_100K_GENRES = split_names(
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror"
    "|Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
_OCCUPATIONS = split_names(
    "other|academic/educator|artist|clerical/admin|college/grad student|customer service|doctor/health care"
    "|executive/managerial|farmer|homemaker|K-12 student|lawyer|programmer|retired|sales/marketing|scientist"
    "|self-employed|technician/engineer|tradesman/craftsman|unemployed|writer"
)
_OCCUPATIONS_BY_CODE = {str(code): name for code, name in enumerate(_OCCUPATIONS)}
_GENRE_PLACEHOLDERS = ("unknown", "(no genres listed)")
_FOLD_FILE_NAMES = [f"u{fold}.test" for fold in range(1, 6)]
_TOP_RATING = 5.0
# Peak memory for each byte of the ratings file, and for each movie.
_BYTES_PER_FILE_BYTE, _BYTES_PER_MOVIE = 1.8, 1_500

_USER_ID = Column("user id", "integer", ("user",))
_MOVIE_ID = Column("movie id", "integer", ("item id", "movie", "item"))
_TITLE = Column("title", aliases=("movie title",), nullable=True)
_MOVIE_COLUMNS = (_MOVIE_ID, _TITLE, Column("genres", aliases=("genre",), nullable=True))
_RATING_COLUMNS = (
    _USER_ID,
    _MOVIE_ID,
    Column("rating", "number"),
    Column("timestamp", "time", ("time", "date"), optional=True),
)
# Two numeric ids and a rating from 0.5 to 5.
_RATING_ROW = re.compile(r"([\d.,]+ ){2}(0?[.,][5-9]\d*|[1-4]([.,]\d*)?|5([.,]0*)?)")
_COUNT_PATTERNS = {
    "ratings": r"(?:^|contains? )(\d[\d,]{0,14}) (?:anonymous )?ratings",
    "films": r"(?:^|across )(\d{1,12}) (?:items|movies\.)",
    "people": r"(?:^|made by )(\d[\d,]{0,14}) (?:MovieLens )?users",
    "tags": r"and (\d{1,12}) tag applications",
}
_TRUNCATED_LINE = "the file is cut off in the middle of this line."


def is_movielens(files: Files, layout: Layout) -> bool:
    """Return whether the files have MovieLens's columns and scale. Other data sets reuse its file names."""
    if layout is ML_100K:
        return True
    try:
        movies, _ = open_delimited(files[layout.movies], _MOVIE_COLUMNS)
        ratings, columns = open_delimited(files[layout.ratings], _RATING_COLUMNS)
    except FormatError:
        return False
    indices = [columns[column] for column in _RATING_COLUMNS[:3]]
    rows = [" ".join(row[index] for index in indices) for row in ratings.sample if len(row) > max(indices)]
    mismatch_count = sum(not _RATING_ROW.fullmatch(row) for row in rows)
    # A few corrupt rows are tolerated here, so that reading reports them by line.
    max_mismatch_count = len(rows) // 50 + (1 if len(rows) > 5 else 0)
    return sum(map(bool, movies.header.names)) <= len(_MOVIE_COLUMNS) and mismatch_count <= max_mismatch_count


def read_movielens(name: str, files: Files, layout: Layout, progress: Progress) -> Dataset:
    """Read a data set. An unreadable optional file is reported in its notes."""
    if missing_names := [name for name in layout.required_names if name not in files]:
        present = next(files[name] for name in layout.required_names if name in files)
        raise FormatError(f"{' and '.join(missing_names)} must be in the same directory as {present.label}.")
    movie_file, rating_file = files[layout.movies], files[layout.ratings]
    # The ratings are read last, but they determine the memory that is needed.
    require_memory(_BYTES_PER_FILE_BYTE * rating_file.size, f"Reading {rating_file.label}")
    notes: list[str] = []

    def read_if_present[T](file_name: str, read: Callable[[SourceFile], T]) -> T | None:
        return read_optional(file_name, lambda: read(files[file_name]), notes) if file_name in files else None

    summary = read_if_present(layout.summary, _Summary.from_file) or _Summary()

    def get_links(movie_count: int) -> Links:
        def read_complete_links(file: SourceFile) -> Links:
            links = read_links(file, movie_count, notes, progress)
            summary.check_count(file, len(links), "films")
            return links

        return read_if_present("links.csv", read_complete_links) or {}

    def read_complete_tags(file: SourceFile) -> TagTable:
        tags, row_count = read_tags(file, progress)
        summary.check_count(file, row_count, "tags")
        return tags

    if layout is ML_100K:
        movies = read_ml_100k_movies(movie_file, progress)
    else:
        movies = _read_movies(movie_file, get_links, progress)
    summary.check_count(movie_file, len(movies), "films")
    known_ids = {_MOVIE_ID.name: (movie_file, [movie.id for movie in movies])}

    users = []
    if layout.users:
        users = read_users(files[layout.users], progress, age_first=layout is ML_100K)
        summary.check_count(files[layout.users], len(users), "people")
        known_ids[_USER_ID.name] = (files[layout.users], [user.id for user in users])

    tags = read_if_present("tags.csv", read_complete_tags)
    ratings = _read_ratings(rating_file, known_ids, progress)
    summary.check_count(rating_file, len(ratings.values), "ratings")
    if fold_files := [files[name] for name in _FOLD_FILE_NAMES if name in files]:
        ratings = replace(ratings, folds=_read_folds(fold_files, ratings, progress))
        if ratings.folds is None:
            notes.append("u1.test to u5.test do not contain each rating once, so those folds are not used.")
    return build_dataset(
        name,
        ratings,
        movies,
        users,
        tags=tags,
        top=_TOP_RATING,
        generated=summary.is_generated,
        notes=notes,
        progress=progress,
    )


@dataclass(frozen=True)
class _Summary:
    """The start of a README or u.info. Only its counts reveal a file that is truncated between lines."""

    label: str = ""
    text: str = ""

    @classmethod
    def from_file(cls, file: SourceFile) -> _Summary:
        with closing(iter_text_chunks(file)) as chunks:
            return cls(file.label, b"".join(islice(chunks, 2)).decode())

    @property
    def is_generated(self) -> bool:
        """A synthetic data set in MovieLens's format declares itself in its first words."""
        return self.text.startswith("Generated data")

    def check_count(self, file: SourceFile, actual_count: int, noun: str) -> None:
        match = re.search(_COUNT_PATTERNS[noun], self.text, re.MULTILINE)
        if match and actual_count < (expected_count := int(match[1].replace(",", ""))):
            raise file.create_error(
                f"it is cut off: it ends after {actual_count:,} of the {expected_count:,} {noun} stated in "
                f"{self.label}. If you shortened it on purpose, remove that other file."
            )


def read_ml_100k_movies(file: SourceFile, progress: Progress) -> list[Movie]:
    """Read u.item, which has a column of 0 and 1 for each genre."""
    unused = [Column(name, nullable=True) for name in ("release date", "video release date", "IMDb URL")]
    flags = [Column(genre, "integer") for genre in ML_100K_GENRES]
    table, columns = open_delimited(file, [_MOVIE_ID, _TITLE, *unused, *flags])
    rows = table.read_by_key(columns, _MOVIE_ID, progress, "Reading films")
    return [
        _create_movie(movie_id, title, compress(ML_100K_GENRES, genre_flags), {})
        for movie_id, title, *genre_flags in rows.select(_MOVIE_ID.name, "title", *ML_100K_GENRES).iter_rows()
    ]


def _read_movies(file: SourceFile, get_links: Callable[[int], Links], progress: Progress) -> list[Movie]:
    """`get_links` is called with the number of movies."""
    table, columns = open_delimited(file, _MOVIE_COLUMNS)
    rows = table.read_by_key(columns, _MOVIE_ID, progress, "Reading films")
    limits.check_limit(limits.MAX_MOVIES, rows.height, "films")
    require_memory(_BYTES_PER_MOVIE * rows.height, f"Reading {rows.height:,} films")
    links = get_links(rows.height)
    movies: list[Movie] = []
    for batch in rows.select(_MOVIE_ID.name, "title", pl.col("genres").fill_null("")).iter_slices():
        progress("Reading titles", len(movies), rows.height)
        movies += [_create_movie(id, title, genres.split("|"), links) for id, title, genres in batch.rows()]
    if table.ends_mid_line:
        last_genre = (rows["genres"][-1] or "").split("|")[-1]
        known_genres = {genre for movie in movies[:-1] for genre in movie.genres}.union(_GENRE_PLACEHOLDERS)
        if last_genre not in known_genres and any(genre.startswith(last_genre) for genre in known_genres):
            raise file.create_error(_TRUNCATED_LINE, rows[LINE][-1])
    return movies


def _create_movie(movie_id: int, raw_title: str | None, genres: Iterable[str], links: Links) -> Movie:
    title, year, other_titles = parse_title(raw_title or "")
    imdb_id, tmdb_id = links.get(movie_id, (None, None))
    return Movie(movie_id, title, year, clean_genres(genres), other_titles, imdb_id, tmdb_id)


def clean_genres(genres: Iterable[str]) -> tuple[str, ...]:
    """Strip white space, and drop empty names and placeholders."""
    return tuple(name for name in map(str.strip, genres) if name and name.lower() not in _GENRE_PLACEHOLDERS)


def read_links(file: SourceFile, movie_count: int, notes: list[str], progress: Progress) -> Links:
    external_ids = [Column(name, "integer", nullable=True) for name in ("IMDb id", "TMDB id")]
    table, columns = open_delimited(file, [_MOVIE_ID, *external_ids])
    rows = table.read_by_key(columns, _MOVIE_ID, progress, "Reading links").drop(LINE)
    links = {movie_id: (imdb_id, tmdb_id) for movie_id, imdb_id, tmdb_id in rows.iter_rows()}
    movie_id, imdb_id, tmdb_id = rows.row(-1)
    if table.ends_mid_line and len(links) < movie_count and tmdb_id:
        # A truncated id is another movie's id, and nothing shows whether this one is complete.
        links[movie_id] = (imdb_id, None)
        notes.append(
            f"links.csv ends before its last film, in the middle of a line: film {movie_id} has no TMDB id."
        )
    return links


def read_tags(file: SourceFile, progress: Progress) -> tuple[TagTable, int]:
    """Return the tags that were applied to each movie, and the file's row count."""
    table, columns = open_delimited(file, [_USER_ID, _MOVIE_ID, Column("tag", nullable=True)])
    rows = table.read(columns, progress, "Reading tags")
    tags = rows.select(_MOVIE_ID.name, pl.col("tag").str.to_lowercase()).drop_nulls()
    tag_indices, names = factorize(tags["tag"])
    movie_ids, movie_indices = np.unique(tags[_MOVIE_ID.name].to_numpy(), return_inverse=True)
    coordinates, counts = np.stack([movie_indices, tag_indices]), np.ones(tags.height, np.int32)
    return TagTable(movie_ids.tolist(), names.to_list(), coordinates, counts), rows.height


def read_users(file: SourceFile, progress: Progress, *, age_first: bool) -> list[User]:
    """Read ml-100k's u.user, in which age precedes gender, or ml-1m's users.dat, in which it follows."""
    age = Column("age", "integer", nullable=True)
    gender = Column("gender", aliases=("sex",), nullable=True)
    others = Column("occupation", nullable=True), Column("zip code", aliases=("zip",), nullable=True)
    table, columns = open_delimited(
        file, [_USER_ID, *((age, gender) if age_first else (gender, age)), *others]
    )
    rows = table.read_by_key(columns, _USER_ID, progress, "Reading people")
    validate_users(table.file, rows)
    if table.ends_mid_line and len(rows["zip code"][-1] or "") < 5:
        raise file.create_error(_TRUNCATED_LINE, rows[LINE][-1])
    rows = rows.select(_USER_ID.name, "age", "gender", "occupation", "zip code").fill_null("")
    return [
        User(user_id, "", age, gender.upper(), _OCCUPATIONS_BY_CODE.get(occupation, occupation), zip_code)
        for user_id, age, gender, occupation, zip_code in rows.iter_rows()
    ]


def validate_users(file: SourceFile, rows: pl.DataFrame) -> None:
    limits.check_limit(limits.MAX_USERS, rows.height, "people")
    reject_rows(file, rows, ~rows["age"].is_between(0, 150), "age", "is not between 0 and 150.")


def _read_ratings(
    file: SourceFile, known_ids: Mapping[str, tuple[SourceFile, Sequence[Id]]], progress: Progress
) -> RatingTable:
    """`known_ids` maps an id column to the file that defines its valid ids, and those ids."""
    table, columns = open_delimited(file, _RATING_COLUMNS)
    valid_ids = {column: (source, np.array(ids, np.int64)) for column, (source, ids) in known_ids.items()}

    def process_batch(rows: pl.DataFrame) -> pl.DataFrame:
        limits.check_limit(limits.MAX_RATINGS, table.row_count, "ratings")
        is_off_scale = ~rows["rating"].is_between(0.5, _TOP_RATING)
        reject_rows(file, rows, is_off_scale, "rating", "is outside the scale of 0.5 to 5.")
        for column, (source, ids) in valid_ids.items():
            is_unknown = pl.Series(~np.isin(rows[column].to_numpy(), ids))
            reject_rows(file, rows, is_unknown, column, f"is not in {source.label}.")
        return rows.drop(LINE).cast({"rating": pl.Float32})

    if not table.header.names and any(table.sample[0][len(_RATING_COLUMNS) :]):
        problem = f"expected {len(_RATING_COLUMNS)} columns and found {table.header.width}."
        raise file.create_error(problem, table.header.line)
    frame = table.read(columns, progress, "Reading ratings", process_batch=process_batch)
    if frame.is_empty():
        raise file.create_error("there are no ratings in it.")
    arrays = {column: frame.drop_in_place(column).to_numpy() for column in frame.columns}
    times = arrays.get("timestamp")
    # A timestamp that has lost a digit is a tenth of its value.
    if table.ends_mid_line and times is not None and len(times) > 1 and times[-1] < times[:-1].min() / 4:
        raise file.create_error(_TRUNCATED_LINE, table.last_line)
    users, movies = IdColumn(arrays[_USER_ID.name]), IdColumn(arrays[_MOVIE_ID.name])
    return RatingTable(users, movies, arrays["rating"], times)


def _read_folds(files: Sequence[SourceFile], ratings: RatingTable, progress: Progress) -> np.ndarray | None:
    """Return each rating's fold, from 1, or None unless the five test files partition the ratings."""
    if len(files) < len(_FOLD_FILE_NAMES):
        return None
    try:
        tables = (open_delimited(file, (_USER_ID, _MOVIE_ID)) for file in files)
        frames = [table.read(columns, progress, "Reading folds") for table, columns in tables]
    except FormatError:
        return None
    _, users, movies = (column.to_numpy() for column in pl.concat(frames, how="vertical_relaxed"))
    fold_order = np.lexsort((movies, users))
    rating_order = np.lexsort((ratings.movies.codes, ratings.users.codes))
    if not (
        np.array_equal(users[fold_order], ratings.users.codes[rating_order])
        and np.array_equal(movies[fold_order], ratings.movies.codes[rating_order])
    ):
        return None
    fold_numbers = np.repeat(np.arange(1, len(frames) + 1), [frame.height for frame in frames])
    folds = np.empty(len(rating_order), np.uint8)
    folds[rating_order] = fold_numbers[fold_order]
    return folds
