"""Side features: what is known of a user or a movie apart from the values of the ratings."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import UserAttributes, binarize
from recommendare.models.algorithms.factors.parameters import FactorsConfig
from recommendare.models.base import TrainingData
from recommendare.models.linalg import (
    compute_principal_axes,
    compute_randomized_svd,
    create_multiplier,
    normalize_rows,
)
from recommendare.parallel import ParallelExecutor

# The knots of piecewise-linear bases.
_AGE_KNOTS = np.array([15, 22, 30, 40, 50, 65])
_YEAR_KNOTS = np.array([1930, 1950, 1965, 1975, 1985, 1992, 1997, 2003, 2010, 2020])
_ERA_KNOTS = np.array([1950, 1980, 1995, 2010])
_LOG_COUNT_KNOTS = np.log1p([0, 3, 12, 50, 200, 1000, 10_000])

COUNT_FEATURE_COUNT = 1 + len(_LOG_COUNT_KNOTS)
"""The number of leading columns, the intercept included, that encode a user's or a movie's rating count."""
_COUNT_FEATURE_SCALE = 1.4
# Large enough that the ridge penalty leaves the intercept free.
_INTERCEPT_SCALE = 10.0
_MAX_AGE = 120
_MAX_CATEGORIES = 64


class SideFeatures(NamedTuple):
    """The inputs of the fit other than the ratings."""

    users: np.ndarray  # The regressors of the users' prior means. The profile features come first.
    movies: np.ndarray  # The regressors of the movies' prior means. The content features come first.
    movie_counts: np.ndarray
    movie_frequencies: np.ndarray  # The rating counts, smoothed and normalised to sum to 1.
    initial_factors: np.ndarray  # Of the movies.
    implicit_table: np.ndarray  # A user's implicit features are the sum of their n movies' rows, over √n.
    # The principal components of the movies' features. A user has a coefficient on each, which can express
    # a preference that the few learned factors miss.
    components: np.ndarray
    component_weights: np.ndarray  # Maps content features to `components`, for movies added later.


def build_side_features(
    training: TrainingData, ratings: csr_array, rank: int, config: FactorsConfig, executor: ParallelExecutor
) -> SideFeatures:
    """Return the features of all users and movies. Their dimensions follow `rank`, the number of factors."""
    by_movie = executor.run(ratings.T.tocsr)
    counts = np.diff(by_movie.indptr)
    user_embeddings, movie_embeddings, implicit_table = _embed_implicit_feedback(
        ratings, by_movie, min(4 * rank + 8, 128), config, executor
    )
    profiles = _encode_profiles(np.diff(ratings.indptr), training.user_attributes)
    content = encode_content(counts, training.genres, training.years)
    tags = executor.run(lambda: _embed_tags(training.tags, config.tag_rank))

    directions = normalize_rows(movie_embeddings[:, 1:])
    stacked = np.hstack(
        [content * config.content_std, tags * config.tag_std, directions * config.implicit_std]
    )
    frequencies = ((counts + 0.1) / (counts + 0.1).sum()).astype(np.float32)
    centre = frequencies @ stacked
    stacked -= centre
    component_count = min(2 * rank + 8, 64)
    axes, _ = executor.run(
        lambda: compute_principal_axes(stacked * np.sqrt(frequencies)[:, None], component_count)
    )
    component_weights = axes[: content.shape[1]] * config.content_std
    # The first content feature is the intercept, so its weight can apply the centring.
    component_weights[0] -= centre @ axes / _INTERCEPT_SCALE

    implicit_features = movie_embeddings * config.movie_implicit_weight
    return SideFeatures(
        users=np.hstack([profiles, user_embeddings * config.user_implicit_weight]),
        movies=np.hstack([content * config.content_weight, tags * config.tag_weight, implicit_features]),
        movie_counts=counts,
        movie_frequencies=frequencies,
        initial_factors=movie_embeddings[:, 1 : rank + 1] * config.initial_factor_scale,
        implicit_table=implicit_table * config.user_implicit_weight,
        components=stacked @ axes,
        component_weights=component_weights,
    )


def encode_content(counts: np.ndarray, genres: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Return each movie's features: its rating count, genres, year, and each genre in each era."""
    genre_vectors, has_year = normalize_rows(genres), (years > 0)[:, None]
    genre_eras = genre_vectors[:, :, None] * (_encode_piecewise_linear(years, _ERA_KNOTS) * has_year)[:, None]
    blocks = [
        _encode_counts(counts),
        genre_vectors,
        _encode_piecewise_linear(years, _YEAR_KNOTS) * has_year,
        genre_eras.reshape(len(years), len(_ERA_KNOTS) * genres.shape[1]),
    ]
    return np.hstack(blocks, dtype=np.float32)


def tabulate_profile_priors(
    weights: np.ndarray, counts: np.ndarray, attributes: UserAttributes
) -> list[np.ndarray]:
    """Return the profile features times `weights`, as lookup tables by count, age, gender and occupation.

    The last three tables end in a zero row, for an unknown or new value.
    """
    category_counts = map(_count_categories, (attributes.genders, attributes.occupations))
    encodings = [
        _encode_counts(counts),
        _encode_ages(np.append(np.arange(_MAX_AGE + 1), -1)),
        *(np.eye(count + 1, count) for count in category_counts),
    ]
    weight_blocks = np.split(weights, np.cumsum([encoding.shape[1] for encoding in encodings[:-1]]))
    return [encoding @ block for encoding, block in zip(encodings, weight_blocks, strict=True)]


def _embed_implicit_feedback(
    by_user: csr_array, by_movie: csr_array, rank: int, config: FactorsConfig, executor: ParallelExecutor
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return user and movie embeddings from an SVD of who rated what (Koren, 2008), and the fold-in table."""
    sum_over_movies = create_multiplier(binarize(by_user), executor)
    sum_over_users = create_multiplier(binarize(by_movie), executor)
    user_scales = np.diff(by_user.indptr).clip(min=1).astype(np.float32)[:, None] ** -0.5
    movie_counts = np.diff(by_movie.indptr).astype(np.float32)[:, None] + config.popularity_damping
    movie_scales = movie_counts**-config.popularity_exponent
    users, singular_values, right_vectors = compute_randomized_svd(
        lambda dense: user_scales * sum_over_movies(movie_scales * dense),
        lambda dense: movie_scales * sum_over_users(user_scales * dense),
        len(movie_scales),
        rank,
    )
    movies = sum_over_users(user_scales * users) / singular_values / np.sqrt(movie_counts)
    user_norm, movie_norm = _compute_rms_norm(users), _compute_rms_norm(movies)
    return users / user_norm, movies / movie_norm, movie_scales * right_vectors / user_norm


def _embed_tags(tags: csr_array, rank: int) -> np.ndarray:
    """Return an SVD embedding of the tags that several movies share. Few tags give a short vector."""
    shared_tags = np.flatnonzero(np.bincount(tags.indices, minlength=tags.shape[1]) > 1)
    if not len(shared_tags):
        return np.zeros((tags.shape[0], 0), np.float32)
    weights = tags[:, shared_tags].astype(np.float32).log1p()
    weights = csr_array(weights / np.sqrt(weights.power(2).sum(axis=1) + 1)[:, None], dtype=np.float32)
    return compute_randomized_svd(weights.dot, weights.T.dot, len(shared_tags), rank).projections


def _encode_profiles(counts: np.ndarray, attributes: UserAttributes) -> np.ndarray:
    categories = (attributes.genders, attributes.occupations)
    one_hot_blocks = (codes[:, None] == np.arange(_count_categories(codes)) for codes in categories)
    blocks = [_encode_counts(counts), _encode_ages(attributes.ages), *one_hot_blocks]
    return np.hstack(blocks, dtype=np.float32)


def _encode_ages(ages: np.ndarray) -> np.ndarray:
    return _encode_piecewise_linear(ages, _AGE_KNOTS) * ((ages >= 0) & (ages <= _MAX_AGE))[:, None]


def _encode_counts(counts: np.ndarray) -> np.ndarray:
    basis = _encode_piecewise_linear(np.log1p(counts), _LOG_COUNT_KNOTS)
    return np.hstack([np.full((len(counts), 1), _INTERCEPT_SCALE), _COUNT_FEATURE_SCALE * basis])


def _encode_piecewise_linear(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return each value's interpolation weights on the two knots around it, shape (values, knots)."""
    indices = np.arange(len(knots))
    return np.maximum(1 - np.abs(np.interp(values, knots, indices)[:, None] - indices), 0).astype(np.float32)


def _count_categories(codes: np.ndarray) -> int:
    return min(int(codes.max()) + 1, _MAX_CATEGORIES)


def _compute_rms_norm(embeddings: np.ndarray) -> float:
    """Of the nonzero rows, without the first dimension, which measures only activity or popularity."""
    return float(np.sqrt(np.square(embeddings[:, 1:]).sum() / max(embeddings.any(axis=1).sum(), 1))) or 1.0
