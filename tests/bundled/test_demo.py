import hashlib

import networkx as nx
import numpy as np
import pytest

from recommendare.io import BUNDLED_DATASETS
from recommendare_data.catalogue import read_demo_movies


@pytest.fixture(scope="module")
def demo():
    return BUNDLED_DATASETS["demo"]()


@pytest.fixture(scope="module")
def ratings(demo):
    return demo.create_rating_matrix().toarray()


def compute_cosines(rows):
    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return units @ units.T


def test_demo_is_marked_as_generated_and_has_no_names_or_times(demo):
    assert demo.metadata.generated
    assert set(demo.users.names.tolist()) == {""}
    assert demo.ratings.times is None
    assert "ghibli" in demo.tags.names.tolist()


def test_demo_is_deterministic(demo):
    arrays = [demo.ratings.indptr, demo.ratings.movie_indices, demo.ratings.values, demo.friendships]
    arrays += [demo.users.ages, demo.users.genders, demo.users.occupations]
    content = repr([array.tolist() for array in arrays])
    assert hashlib.sha256(content.encode()).hexdigest()[:16] == "f4175c7a84eeffcc"


def test_activity_is_long_tailed_and_ratings_are_half_stars(ratings):
    counts = (ratings > 0).sum(axis=1)
    assert len(counts) == 1500
    assert 55 < counts.mean() < 65
    assert counts.min() >= 10 and counts.max() > 5 * np.median(counts)
    assert (ratings > 0).sum(axis=0).min() >= 10
    assert np.unique(ratings).tolist() == [half / 2 for half in range(11)]


@pytest.mark.parametrize(
    ("titles", "expected_labels"),
    [
        (["Toy Story", "Up", "WALL-E", "Spirited Away", "My Neighbor Totoro"], {"pixar", "ghibli"}),
        (["Halloween", "The Shining", "The Exorcist", "Hereditary", "Scream"], {"Horror"}),
        (["Casablanca", "Citizen Kane", "Rebecca", "Laura", "His Girl Friday"], {"old hollywood"}),
        (["Unforgiven", "High Noon", "Rio Bravo"], {"Western"}),
        (["Notting Hill", "Clueless", "Pretty Woman"], {"romantic comedy"}),
    ],
)
def test_co_liked_movies_share_labels(ratings, titles, expected_labels):
    movies = read_demo_movies()
    indices = [[movie.title for movie in movies].index(title) for title in titles]
    scores = compute_cosines((ratings.T >= 4).astype(float))[indices].sum(axis=0)
    scores[indices] = 0
    picks = [movies[index] for index in np.argsort(-scores)[:10]]
    assert sum(not expected_labels.isdisjoint(movie.genres + movie.tags) for movie in picks) >= 8


def test_frequent_horror_viewers_rate_horror_higher(ratings):
    horror = ratings[:, ["Horror" in movie.genres for movie in read_demo_movies()]]
    is_fan = (horror > 0).sum(axis=1) > 0.25 * (ratings > 0).sum(axis=1)
    by_fans, by_others = (group[group > 0].mean() for group in (horror[is_fan], horror[~is_fan]))
    assert by_fans > by_others + 0.4


def test_friends_share_tastes_and_friends(demo, ratings):
    pairs = demo.friendships
    graph = nx.Graph(pairs.tolist())
    degrees = np.bincount(pairs.ravel(), minlength=len(ratings))
    assert degrees.min() >= 1 and 9 < degrees.mean() < 11 and degrees.max() > 30
    assert nx.is_connected(graph)
    # A random graph of this size and density closes under 1% of its triangles.
    assert nx.transitivity(graph) > 0.1
    similarities = compute_cosines((ratings >= 4).astype(np.float32))
    assert similarities[*pairs.T].mean() > 1.5 * similarities.mean()
