"""The size limits of a large library favour its most rated movies, and must not exclude the others."""

import numpy as np
import pytest

from recommendare import Recommendare

POPULAR_COUNT, NICHE_SIZE, NICHE_COUNT = 30, 8, 6


def generate_niche_ratings():
    """Every user rates popular movies. A few also like one niche, whose movies have far fewer ratings."""
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        popular, niche = rng.choice(POPULAR_COUNT, 15, replace=False), user % 20
        rows += [
            (user, movie, 5 if movie % NICHE_COUNT == niche else rng.integers(1, 5)) for movie in popular
        ]
        if niche < NICHE_COUNT:
            offsets = rng.choice(NICHE_SIZE, 6, replace=False)
            rows += [(user, POPULAR_COUNT + niche * NICHE_SIZE + offset, 5) for offset in offsets]
    return dict(zip(("user", "item", "rating"), np.array(rows).T, strict=True))


def compute_niche_hits(algorithm, **settings):
    """Return, for one user of each niche, whether their top ten has an unrated movie of that niche."""
    with Recommendare() as r:
        r.load(generate_niche_ratings(), prepare=False)
        lists = [r.recommend(user, 10, algorithm, **settings) for user in range(NICHE_COUNT)]
    return [
        any((pick.movie_id - POPULAR_COUNT) // NICHE_SIZE == niche for pick in picks)
        for niche, picks in enumerate(lists)
    ]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (
            "blend",
            {"sample": 0.01, "max_cooccurrence_movies": POPULAR_COUNT, "max_linked_movies": POPULAR_COUNT},
        ),
        ("factors", {"max_linked_movies": POPULAR_COUNT}),
        ("item-knn", {"max_neighbour_movies": POPULAR_COUNT}),
    ],
)
def test_niche_movies_are_recommended_despite_size_limits(algorithm, settings):
    assert all(compute_niche_hits(algorithm, **settings))


def test_ease_reaches_niche_movies_through_head_movies():
    """It has no weights between two tail movies, so it serves only users who liked suitable head movies."""
    assert any(compute_niche_hits("ease", films=POPULAR_COUNT))
