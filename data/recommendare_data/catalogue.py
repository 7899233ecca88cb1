"""The demo's movies."""

import csv
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class DemoMovie:
    """A real movie. Its genres, tags, fame and acclaim are model-labelled."""

    id: int
    title: str
    year: int
    imdb_id: int
    genres: tuple[str, ...]
    other_titles: tuple[str, ...]
    tags: tuple[str, ...]
    fame: int
    """From 1, known to enthusiasts, to 5, seen by nearly everyone."""
    acclaim: int
    """From 1, widely panned, to 5, revered."""


def read_demo_movies() -> list[DemoMovie]:
    """Return the movies in id order, from 1."""
    text = files("recommendare_data").joinpath("demo_films.csv").read_text(encoding="utf-8")
    return [
        DemoMovie(
            id=int(row["id"]),
            title=row["title"],
            year=int(row["year"]),
            imdb_id=int(row["imdb_id"]),
            genres=_split_labels(row["genres"]),
            other_titles=_split_labels(row["other_titles"]),
            tags=_split_labels(row["tags"]),
            fame=int(row["fame"]),
            acclaim=int(row["acclaim"]),
        )
        for row in csv.DictReader(text.splitlines())
    ]


def _split_labels(field: str) -> tuple[str, ...]:
    return tuple(field.split("|")) if field else ()
