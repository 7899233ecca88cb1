import csv
import re
from collections import Counter

import pytest

from recommendare.io import BUNDLED_DATASETS
from recommendare.text import split_words
from recommendare_data.catalogue import read_demo_movies
from recommendare_data.taste_profiles import TASTE_PROFILES

# Here MovieLens has a working title, no year, or a year other than that of the first release.
KNOWN_DIFFERENCES = {
    ("Avengers: Endgame", 2019): "Avengers: Infinity War - Part II (2019)",
    ("Avengers: Infinity War", 2018): "Avengers: Infinity War - Part I (2018)",
    ("Black Panther", 2018): "Black Panther (2017)",
    ("Cinema Paradiso", 1988): "Cinema Paradiso (Nuovo cinema Paradiso) (1989)",
    ("Moonlight", 2016): "Moonlight",
}


@pytest.fixture(scope="module")
def movielens(test_data):
    """The title, with its year, and the genres that MovieLens has for each IMDb id."""
    movies, links = (
        csv.reader((test_data / "ml-32m-catalogue" / name).read_text(encoding="utf-8").splitlines()[1:])
        for name in ("movies.csv", "links.csv")
    )
    movies_by_id = {id: (title, genres) for id, title, genres in movies}
    return {int(imdb_id): movies_by_id[id] for id, imdb_id, _ in links}


def tokenize_titles(titles):
    """Word order is left out, because MovieLens moves a leading article to the end."""
    return {tuple(sorted(split_words(title))) for title in titles}


@pytest.mark.parametrize("name", BUNDLED_DATASETS)
def test_titles_years_imdb_ids_and_genre_names_agree_with_movielens(name, movielens):
    dataset = BUNDLED_DATASETS[name]()
    movies, mismatches = dataset.movies, []
    for index, imdb_id in enumerate(movies.imdb_ids.tolist()):
        titles = [movies.titles[index], *filter(None, movies.other_titles[index].split("\t"))]
        movielens_title, _ = movielens.get(imdb_id, ("", ""))
        expected = re.split(r"\((?:a\.k\.a\.)?", movielens_title)[:-1]
        year = int(movies.years[index])
        agrees = f"({year})" in movielens_title and tokenize_titles(titles) & tokenize_titles(expected)
        if not agrees and KNOWN_DIFFERENCES.get((titles[0], year)) != movielens_title:
            mismatches.append((titles[0], movielens_title))
    assert mismatches == []
    assert set(dataset.metadata.genres) <= set(
        "|".join(genres for _, genres in movielens.values()).split("|")
    )


def test_movies_are_distinct_and_numbered_by_row():
    movies = read_demo_movies()
    assert [movie.id for movie in movies] == list(range(1, len(movies) + 1))
    assert len({movie.imdb_id for movie in movies}) == len({movie.title for movie in movies}) == len(movies)


def test_every_decade_has_movies():
    decades = Counter(movie.year // 10 * 10 for movie in read_demo_movies())
    assert all(decades[decade] >= 5 for decade in range(1920, 2030, 10))


def test_taste_profiles_use_existing_labels_and_cover_every_movie():
    labels = {movie.title: {*movie.genres, *movie.tags} for movie in read_demo_movies()}
    weighted_labels = {label for taste in TASTE_PROFILES for label in taste.label_weights}
    assert weighted_labels <= set().union(*labels.values())
    assert [title for title, own in labels.items() if not own & weighted_labels] == []
