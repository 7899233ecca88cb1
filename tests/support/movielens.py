"""Tiny synthetic data sets in each MovieLens layout. Each writer fills a directory and returns it."""

import csv
import zipfile

from recommendare.io.movielens import ML_100K_GENRES

MOVIES = [
    (1, "Toy Story (1995)", ["Animation", "Comedy"]),
    (2, "Matrix, The (1999)", ["Action", "Sci-Fi"]),
    (3, "Misérables, Les (1995)", ["Drama"]),
    (4, "Seven (Se7en) (1995)", ["Crime", "Thriller"]),
    (5, "Untitled", []),
    (6, "Heat (1995)", ["Action", "Crime"]),
]
# Id, age, gender, occupation, its code in ml-1m, zip code.
USERS = [
    (1, 25, "F", "writer", 20, "02139"),
    (2, 35, "M", "artist", 2, "T8H1N"),
    (3, 18, "F", "programmer", 12, "94043"),
    (4, 56, "M", "retired", 13, "55105"),
]
# User id, movie id, rating.
RATINGS = [
    *[(1, 1, 5), (1, 2, 3), (1, 3, 4)],
    *[(2, 1, 4), (2, 2, 2), (2, 4, 5)],
    *[(3, 2, 5), (3, 3, 1), (3, 5, 3)],
    *[(4, 1, 2), (4, 4, 4), (4, 6, 5)],
]
FIRST_TIMESTAMP = 900_000_000


def write_ml_100k(directory, ratings=RATINGS, movies=MOVIES, users=USERS):
    """Ratings are assigned to the five folds round-robin."""
    rows = _add_timestamps(ratings)
    _write_table(directory / "u.data", "\t", rows)
    for fold in range(5):
        _write_table(directory / f"u{fold + 1}.test", "\t", rows[fold::5])
    items = [
        (id, title, "", "", "", *(int(genre in (genres or ["unknown"])) for genre in ML_100K_GENRES))
        for id, title, genres in movies
    ]
    _write_table(directory / "u.item", "|", items)
    _write_table(directory / "u.user", "|", [(*attributes, zip_code) for *attributes, _, zip_code in users])
    _write_table(
        directory / "u.info", " ", [(len(users), "users"), (len(movies), "items"), (len(rows), "ratings")]
    )
    return directory


def write_ml_1m(directory, ratings=RATINGS, movies=MOVIES, users=USERS):
    _write_table(directory / "ratings.dat", "::", _add_timestamps(ratings))
    _write_table(
        directory / "movies.dat", "::", [(id, title, "|".join(genres)) for id, title, genres in movies]
    )
    rows = [(id, gender, age, occupation, zip_code) for id, age, gender, _, occupation, zip_code in users]
    _write_table(directory / "users.dat", "::", rows)
    return directory


def write_ml_latest(directory, ratings=RATINGS, movies=MOVIES):
    """The layout of ml-latest-small and ml-32m. Movie n has IMDb id 1000 + n and TMDB id 2000 + n."""
    first_id = movies[0][0]
    tables = {
        "ratings": [("userId", "movieId", "rating", "timestamp"), *_add_timestamps(ratings)],
        "movies": [("movieId", "title", "genres")]
        + [(id, title, "|".join(genres) or "(no genres listed)") for id, title, genres in movies],
        "links": [("movieId", "imdbId", "tmdbId")]
        + [(id, f"{1000 + id:07}", 2000 + id) for id, *_ in movies],
        "tags": [("userId", "movieId", "tag", "timestamp")]
        + [
            (user, first_id, tag, FIRST_TIMESTAMP)
            for user, tag in [(1, "Pixar"), (2, "pixar"), (2, "fun, warm")]
        ],
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return directory


def zip_directory(directory):
    """Write a zip beside `directory`, with the files one level down, as in the published zips."""
    path = directory.with_name(f"{directory.name}.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(directory.iterdir()):
            archive.write(file, f"{directory.name}/{file.name}")
    return path


def _add_timestamps(ratings):
    return [(*rating, FIRST_TIMESTAMP + minute * 60) for minute, rating in enumerate(ratings)]


def _write_table(path, separator, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(separator.join(map(str, row)) + "\n" for row in rows).encode("latin-1"))
