"""Reranking of a list by popularity (`Filters.gems`) and for diversity (`Filters.variety`).

Both start from a utility of each movie's rank, since the scores of different algorithms share no scale.
`docs/ranking-models.md` gives the formulas.
"""

import re

import numpy as np

from recommendare.data import MovieData
from recommendare.filters import Filters
from recommendare.models.ranking import Pipeline
from recommendare.text import split_words
from recommendare.top_k import select_top_k

# Ranks below this have similar utilities. Above it, each doubling of the rank costs the same.
_RANK_SCALE = 5
_GEMS_POOL_SIZE = 1_000
_VARIETY_POOL_SIZE = 200

_POPULARITY_WEIGHT = 2.6
_QUALITY_WEIGHT = 10.0
# The fraction of the scale subtracted from the predicted rating of a movie that has no ratings.
_UNCERTAINTY_PENALTY = 0.3
# A movie's popularity is at least this fraction of that of the most rated movie in its series.
_SERIES_POPULARITY_FRACTION = 0.7
# Fractions of the largest rating count. Below the first, fewer ratings earn no further reward.
# Above the second, a movie pays an extra penalty, which all but excludes it at `gems=1`.
_OBSCURE_FRACTION = 0.03
_BLOCKBUSTER_FRACTION = 0.15
_BLOCKBUSTER_WEIGHT = 4.0

_SIMILARITY_WEIGHT = 2.5
_SERIES_WEIGHT = 3.5
_MIN_SERIES_SIMILARITY = 0.5
_SERIES_NAME_END = re.compile(
    r":| - |,| and the | \(?(?:part|vol|episode|chapter)\b| (?:\d{1,2}|[IVX]+)$|[²³]", re.IGNORECASE
)


def compute_rank_utilities(ranks: np.ndarray) -> np.ndarray:
    """Return the utility of each zero-based rank: 0 at the top, and negative below."""
    return -np.log1p(ranks / _RANK_SCALE)


def get_pool_size(count: int, filters: Filters) -> int:
    """Return how many ranked movies `rerank` needs for a list of length `count`."""
    if filters.gems:
        return count + _GEMS_POOL_SIZE
    return count + _VARIETY_POOL_SIZE if filters.variety else count


def rerank(
    pipeline: Pipeline, movies: np.ndarray, ratings: np.ndarray, filters: Filters, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and new scores of `count` of `movies`, which come best first and have `ratings`."""
    utilities = compute_rank_utilities(np.arange(len(movies)))
    if filters.gems and len(movies):
        utilities += _compute_popularity_adjustments(pipeline.data, movies, ratings, filters.gems)
    if not (filters.variety and len(movies)):
        order = select_top_k(utilities, count)
        return order, utilities[order]
    order = select_top_k(utilities, count + _VARIETY_POOL_SIZE)
    penalties = _compute_redundancy_penalties(pipeline, movies[order], filters.variety)

    # Repeatedly take the highest utility, net of the penalties from the movies already taken.
    selected, scores, net_utilities = [], [], utilities[order]
    for _ in range(min(count, len(order))):
        best = int(net_utilities.argmax())
        selected.append(best)
        scores.append(net_utilities[best])
        net_utilities -= penalties[best]
        net_utilities[best] = -np.inf
    return order[selected], np.array(scores)


def extract_series_name(title: str) -> str:
    """Return the normalised prefix that a title shares with its sequels, such as `toy story`."""
    return " ".join(split_words(_SERIES_NAME_END.split(title, maxsplit=1)[0])).removeprefix("the ")


def _list_series_names(data: MovieData, movies: np.ndarray) -> list[str]:
    return [extract_series_name(data.films[movie].name) for movie in movies.tolist()]


def _compute_popularity_adjustments(
    data: MovieData, movies: np.ndarray, ratings: np.ndarray, gems: float
) -> np.ndarray:
    all_counts = data.ratings.totals.movie_counts
    counts, max_count = all_counts[movies], all_counts.max()
    _, series = np.unique(_list_series_names(data, movies), return_inverse=True)
    series_counts = np.zeros(len(movies))
    np.maximum.at(series_counts, series, counts)
    effective_counts = np.maximum(counts, _SERIES_POPULARITY_FRACTION * series_counts[series])
    log_popularity = np.log(effective_counts + 1 + _OBSCURE_FRACTION * max_count)

    adjustments = -gems * _POPULARITY_WEIGHT * (log_popularity - log_popularity[0])
    if gems > 0:
        # Low popularity alone would promote bad movies.
        quality = ratings / data.scale.top - _UNCERTAINTY_PENALTY / (counts + 1)
        adjustments += gems * _QUALITY_WEIGHT * (quality - quality[0])
        excess_popularity = (log_popularity - np.log1p(_BLOCKBUSTER_FRACTION * max_count)).clip(0)
        adjustments -= gems**2 * _BLOCKBUSTER_WEIGHT * excess_popularity
    return adjustments


def _compute_redundancy_penalties(pipeline: Pipeline, movies: np.ndarray, variety: float) -> np.ndarray:
    """Return at [i, j] the penalty of movie j once movie i is listed."""
    names = np.array(_list_series_names(pipeline.data, movies))
    first_words = np.array([name.partition(" ")[0].removesuffix("s") for name in names.tolist()])
    similarities = pipeline.similarity_model.compute_movie_similarities(movies)
    # Alien and Aliens, or two Bourne movies, share only a word, so they must also be similar.
    same_first_word = (first_words[:, None] == first_words) & (similarities > _MIN_SERIES_SIMILARITY)
    same_series = (names[:, None] == names) | same_first_word
    # The square root makes a small `variety` enough to thin out a series.
    return _SIMILARITY_WEIGHT * variety * similarities**3 + _SERIES_WEIGHT * variety**0.5 * same_series
