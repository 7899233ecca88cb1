"""Content-based filtering on genres, decades and tags, with a Rocchio profile (Rocchio, 1971)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from recommendare.data import Catalogue, MovieData, Viewer, binarize, get_row_indices, replace_values
from recommendare.models.algorithms.baseline import Baseline, remove_user_biases
from recommendare.models.base import (
    Model,
    ModelConfig,
    PriorCount,
    Weight,
    cache_per_viewer,
    cache_until_edit,
    create_anonymous_viewer,
)
from recommendare.models.linalg import group_indices
from recommendare.models.reasons import build_contribution_reasons
from recommendare.results import ExplanationStep, Reason
from recommendare.text import format_count
from recommendare.top_k import select_top_k
from recommendare.validation import UnitFloat

_FIRST_DECADE = 1920
_DECADE_COUNT = 12
_MAX_TABLE_ROWS = 6
_BLOCK_USERS = 1000


@dataclass(frozen=True, kw_only=True)
class ContentConfig(ModelConfig):
    """Hyperparameters of `content`."""

    decade_weight: Weight = 0.6
    """The norm of a movie's decade features. That of its genre features is 1."""
    adjacent_decade_weight: UnitFloat = 0.35
    """A movie's membership of the two decades next to its own."""
    tag_weight: Weight = 0.6
    """The maximum norm of a movie's tag features."""
    tag_damping: PriorCount = 20.0
    """Added to the squared norm of a movie's tags, so that a single tag counts little."""
    neutral_rating: UnitFloat = 0.6
    """The middle of the scale, as a fraction of its maximum."""
    stated_like_weight: Weight = 0.3
    """A stated like counts as a movie of that genre alone, rated this fraction of the scale above neutral."""
    profile_damping: PriorCount = 0.1
    """A profile with a norm below this is not scaled up to unit length."""
    popularity_weight: Weight = 0.5
    """The score added to the most liked movie. Many movies have the same genres, so the match alone would
    give long ties of obscure movies."""
    user_damping: PriorCount = 5.0
    """Shrinks a user's mean and bias."""
    feature_damping: PriorCount = 5.0
    """Shrinks a user's regression coefficient for each feature."""
    feature_gain: Weight = 0.9
    """Multiplies those coefficients."""


class MovieFeatures:
    """`vectors` has a row for each movie. Its columns are the genres, then the decades, then the tags."""

    def __init__(self, catalogue: Catalogue, config: ContentConfig) -> None:
        self._catalogue = catalogue
        genres = _normalize_rows(_weight_by_rarity(csr_array(catalogue.genres, dtype=np.float64)))
        decades = _normalize_rows(_encode_decades(catalogue.years, config.adjacent_decade_weight))
        log_tag_counts = catalogue.tags.astype(np.float64).log1p()
        tags = _normalize_rows(_weight_by_rarity(log_tag_counts), config.tag_damping)
        blocks = [genres, decades * config.decade_weight, tags * config.tag_weight]
        self.vectors = csr_array(hstack(blocks, format="csr"))
        self.squares = replace_values(self.vectors, self.vectors.data**2)

    def get_name(self, column: int) -> str:
        decade = column - self._catalogue.genres.shape[1]
        if decade < 0:
            return self._catalogue.genre_names[column]
        if decade < _DECADE_COUNT:
            return f"the {_FIRST_DECADE + 10 * decade}s" if decade else "the silent era"
        return f"“{self._catalogue.tag_names[decade - _DECADE_COUNT]}”"

    def compute_terms(self, movie: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the movie's columns and their terms in its dot product with `weights`, largest first."""
        entries = slice(*self.vectors.indptr[movie : movie + 2])
        columns = self.vectors.indices[entries]
        terms = self.vectors.data[entries] * weights[columns]
        order = np.argsort(-terms, kind="stable")
        return columns[order], terms[order]


class _Profile(NamedTuple):
    """`feature_weights` is `rating_weights` times the rated movies' vectors, plus the stated likes."""

    feature_weights: np.ndarray
    rating_weights: np.ndarray


class Content(Model[ContentConfig]):
    """Ranks by the match with the user's profile, and predicts by a regression on each feature."""

    name = "content"
    summary = "Films with the genres, decades and tags that you rate well"
    config_type = ContentConfig
    dependencies = frozendict(baseline=Baseline)

    def __init__(self, data: MovieData, settings: Mapping[str, Any], baseline: Baseline) -> None:
        super().__init__(data, settings)
        self._baseline = baseline

    def score(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        matches = self._features.vectors @ self._get_profile(viewer).feature_weights
        return (matches + self._get_popularity_terms())[films]

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        bias, coefficients = self._get_regression(viewer)
        return (self._get_movie_means() + bias + self._features.vectors @ coefficients)[films]

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        predictions = self._get_movie_means()[movies]
        for pairs in group_indices(np.unique(users, return_inverse=True)[1] // _BLOCK_USERS):
            distinct_users, rows = np.unique(users[pairs], return_inverse=True)
            biases, coefficients = self._fit_regressions(self.data.ratings.get_user_rows(distinct_users))
            vectors = self._features.vectors[movies[pairs]]
            predictions[pairs] += biases[rows]
            if vectors.nnz:
                entry_pairs = get_row_indices(vectors)
                terms = vectors.data * coefficients[rows[entry_pairs], vectors.indices]
                predictions[pairs] += np.bincount(entry_pairs, terms, len(pairs))
        return predictions

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        features, profile = self._features, self._get_profile(viewer)
        similarities = (features.vectors[viewer.films] @ features.vectors[movies].T).toarray()
        contributions = similarities * profile.rating_weights[:, None]
        reasons = build_contribution_reasons(self.data, viewer, contributions)
        for movie, movie_reasons in zip(movies.tolist(), reasons, strict=True):
            columns, terms = features.compute_terms(movie, profile.feature_weights)
            if len(terms) and terms[0] > 0:
                is_shown = terms[:2] > terms[0] / 4
                names = " and ".join(map(features.get_name, columns[:2][is_shown].tolist()))
                movie_reasons.insert(0, Reason(f"you like {names}", float(terms[:2][is_shown].sum())))
            if len(movie_reasons) < 2:
                like_count = int(self.data.ratings.totals.movie_likes[movie])
                text = f"{format_count(like_count, 'like')} from others" if like_count else "no likes yet"
                movie_reasons.append(Reason(text, float(self._get_popularity_terms()[movie])))
        return reasons

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        movies = np.array([movie])
        (score,), (prediction,) = self.score(viewer, movies), self.predict(viewer, movies)
        bias, coefficients = self._get_regression(viewer)
        score_rows = (
            *self._build_feature_rows(movie, self._get_profile(viewer).feature_weights),
            ("Liked by others", f"{self._get_popularity_terms()[movie]:+.2f}"),
        )
        prediction_rows = (
            ("This film's level", f"{self._get_movie_means()[movie]:.2f}"),
            ("Your bias", f"{bias:+.2f}"),
            *self._build_feature_rows(movie, coefficients),
        )
        return [
            ExplanationStep(f"Match {score:.2f}", rows=score_rows, note="This orders the list."),
            ExplanationStep(f"Rating {prediction:.2f}", rows=prediction_rows),
        ]

    def _build_feature_rows(self, movie: int, weights: np.ndarray) -> list[tuple[str, str]]:
        columns, terms = self._features.compute_terms(movie, weights)
        order = select_top_k(np.abs(terms), int(np.count_nonzero(terms)))
        shown, others = order[:_MAX_TABLE_ROWS], order[_MAX_TABLE_ROWS:]
        rows = [(self._features.get_name(int(columns[index])), f"{terms[index]:+.2f}") for index in shown]
        if len(others):
            rows.append((f"{len(others):,} more", f"{terms[others].sum():+.2f}"))
        return rows

    @property
    def _features(self) -> MovieFeatures:
        catalogue = self.data.films
        return self._cache.get_or_compute(
            MovieFeatures, lambda: MovieFeatures(catalogue, self.config), depends_on=(catalogue.genres,)
        )

    @cache_per_viewer
    def _get_profile(self, viewer: Viewer) -> _Profile:
        config, top, ratings = self.config, self.data.scale.top, viewer.values
        neutral = config.neutral_rating * top
        mean = (ratings.sum() + neutral * config.user_damping) / (len(ratings) + config.user_damping)
        # Centred halfway between the two, so that a history of only favourites still gives a profile.
        rating_weights = (ratings - (mean + neutral) / 2) / top
        feature_weights = rating_weights @ self._features.vectors[viewer.films]
        if viewer.user_index >= 0:
            stated_likes = self.data.users.attributes.likes[viewer.user_index]
            feature_weights[: len(stated_likes)] += stated_likes * config.stated_like_weight
        norm = float(np.hypot(np.linalg.norm(feature_weights), config.profile_damping))
        return _Profile(feature_weights / norm, rating_weights / norm)

    @cache_per_viewer
    def _get_regression(self, viewer: Viewer) -> tuple[float, np.ndarray]:
        row = csr_array((viewer.values, viewer.films, [0, len(viewer.films)]), (1, len(self.data.films)))
        biases, coefficients = self._fit_regressions(row)
        return float(biases[0]), coefficients.toarray()[0]

    def _fit_regressions(self, ratings: csr_array) -> tuple[np.ndarray, csr_array]:
        """Return each user's bias, and a ridge coefficient of their residuals on each feature alone."""
        config, features, rows = self.config, self._features, get_row_indices(ratings)
        centred = ratings.data - self._get_movie_means()[ratings.indices]
        biases, residuals = remove_user_biases(rows, centred, ratings.shape[0], config.user_damping)
        scales = binarize(ratings) @ features.squares
        scales.data = config.feature_gain / (scales.data + config.feature_damping)
        coefficients = (replace_values(ratings, residuals) @ features.vectors) * scales
        coefficients.sort_indices()
        return biases, coefficients

    @cache_until_edit
    def _get_movie_means(self) -> np.ndarray:
        """Return the baseline's prediction of every movie for an unknown user."""
        return self._baseline.predict(create_anonymous_viewer(), np.arange(len(self.data.films)))

    @cache_until_edit
    def _get_popularity_terms(self) -> np.ndarray:
        log_likes = np.log1p(self.data.ratings.totals.movie_likes)
        return self.config.popularity_weight * log_likes / max(log_likes.max(), 1)


def _encode_decades(years: np.ndarray, adjacent_weight: float) -> csr_array:
    decades = ((years.astype(int) - _FIRST_DECADE) // 10).clip(0, _DECADE_COUNT - 1)
    distances = np.abs(decades[:, None] - np.arange(_DECADE_COUNT))
    return csr_array(((distances == 0) + adjacent_weight * (distances == 1)) * (years > 0)[:, None])


def _weight_by_rarity(matrix: csr_array) -> csr_array:
    """Multiply each column by the square root of its inverse document frequency."""
    frequencies = np.bincount(matrix.indices, minlength=matrix.shape[1]).clip(min=1)
    weights = np.sqrt(np.log1p(matrix.shape[0] / frequencies))
    return replace_values(matrix, matrix.data * weights[matrix.indices])


def _normalize_rows(matrix: csr_array, damping: float = 0) -> csr_array:
    rows = get_row_indices(matrix)
    return replace_values(matrix, matrix.data / np.sqrt(np.bincount(rows, matrix.data**2) + damping)[rows])
