"""Fold-in: a user's Gaussian posterior given the fitted movies, solved from their current ratings."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
lazy from scipy.linalg import get_lapack_funcs

from recommendare.data import (
    MovieData,
    UserAttributes,
    Viewer,
    binarize,
    get_row_indices,
    multiply_by_neighbours,
    replace_values,
)
from recommendare.models.algorithms.factors.features import encode_content
from recommendare.models.algorithms.factors.parameters import FactorsConfig, FactorsParameters, LinkTables
from recommendare.models.linalg import dot_rows, iter_padded_batches

# Each user of a batch has a square matrix, and together these should fit in the CPU cache.
_BATCH_USERS = 32
_MAX_MOVIE_LEVERAGE = 0.8


class Posteriors(NamedTuple):
    """A padded batch of users, a row each, in standardised units."""

    movies: np.ndarray  # The rated movies.
    counts: np.ndarray  # Their number.
    profile_means: np.ndarray  # The prior mean from the profile and the number of ratings alone.
    means: np.ndarray
    precisions: np.ndarray  # The posterior precision times the noise variance.
    residuals: np.ndarray  # Each rating minus its prediction from `means`.
    noise_ratios: np.ndarray  # The user's noise variance relative to the global one.


class ResidualLinks:
    """Passes part of the residual of each of a user's ratings to the linked movies (Koren, 2008).

    A low-rank model cannot express a pair such as a movie and its sequel. `columns` maps movies to the
    columns of an adjustment matrix. Unlinked movies, and the -1 of a padded batch, share a last, zero column.
    """

    def __init__(self, tables: LinkTables, movie_count: int, config: FactorsConfig) -> None:
        self._targets, self._weights, self._config = tables.targets, tables.weights, config
        self._width = len(tables.movies) + 1
        self.columns = np.full(movie_count + 1, len(tables.movies))
        self.columns[tables.movies] = np.arange(len(tables.movies))

    def compute_adjustments(self, movies: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return the (users, columns) adjustments for a padded batch of `movies` and their `residuals`."""
        sources, size = self.columns[movies], len(movies) * self._width
        cells = (self._targets.take(sources, axis=0) + np.arange(0, size, self._width)[:, None, None]).ravel()
        weights = self._weights.take(sources, axis=0)
        residual_sums = np.bincount(cells, (weights * residuals[:, :, None]).ravel(), size)
        weight_sums = np.bincount(cells, weights.ravel(), size)
        return self._normalize(residual_sums, weight_sums).reshape(len(movies), self._width)

    def compute_sparse_adjustments(self, residuals: csr_array) -> np.ndarray:
        """Return the (users, columns) adjustments for `residuals` of shape (users, movies)."""
        entries = residuals.data, self.columns[residuals.indices], residuals.indptr
        by_column = csr_array(entries, (residuals.shape[0], self._width))
        residual_sums, weight_sums = (
            multiply_by_neighbours(matrix, self._targets, self._weights, self._width)
            for matrix in (by_column, binarize(by_column))
        )
        return self._normalize(residual_sums, weight_sums)

    def compute_fractions(self, rated_movies: np.ndarray, movies: np.ndarray) -> np.ndarray:
        """Return the fraction of each residual that reaches each movie, shape (movies, rated movies)."""
        distinct_columns, rows = np.unique(self.columns[movies], return_inverse=True)
        column_rows = np.full(self._width, len(distinct_columns))
        column_rows[distinct_columns] = np.arange(len(distinct_columns))
        sources = self.columns[rated_movies]
        # The last row collects the links to all other movies.
        weights = np.zeros((len(distinct_columns) + 1, len(sources)))
        target_rows = column_rows[self._targets[sources]]
        weights[target_rows, np.arange(len(sources))[:, None]] = self._weights[sources]
        return self._normalize(weights, weights.sum(axis=1, keepdims=True))[rows]

    def _normalize(self, sums: np.ndarray, weight_sums: np.ndarray) -> np.ndarray:
        return self._config.link_gain * sums / (weight_sums + self._config.link_damping)


class MovieFactors:
    """The fitted movie tables, extended by the prior of each movie that was added after the fit.

    `FactorTables` describes the tables. Values are standardised until `unstandardize` converts them.
    """

    def __init__(
        self, parameters: FactorsParameters, config: FactorsConfig, genres: np.ndarray, years: np.ndarray
    ) -> None:
        self.tables = tables = parameters.factors
        self.links = ResidualLinks(parameters.links, len(years), config)
        self.mean, self.std, self.noise = tables.statistics.tolist()
        self.error_scale, self.interval_multiplier = parameters.calibration.tolist()
        self.learned_width = tables.variances.shape[1]
        self._noise_prior_count = config.fold_in_noise_prior_count

        fitted_count = len(tables.biases) - 1
        added_count = len(years) - fitted_count

        def extend(table: np.ndarray, added_rows: np.ndarray) -> np.ndarray:
            if not added_count:
                return table
            added_rows = np.broadcast_to(added_rows, (added_count, *table.shape[1:]))
            return np.concatenate([table[:-1], added_rows, table[-1:]], dtype=table.dtype)

        content = encode_content(np.zeros(added_count), genres[fitted_count:], years[fitted_count:])
        priors = content @ tables.new_movie_weights
        self.biases = extend(tables.biases, priors[:, 0])
        priors[:, 0] = 1
        self.design = extend(tables.design, priors)
        self.variances = extend(tables.variances, tables.new_movie_variances)
        self.implicit_factors = extend(tables.implicit_factors, np.zeros(1))
        self.variance_coefficients = extend(
            tables.variance_coefficients, tables.new_movie_variance_coefficients
        )

    def standardize(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings - self.mean) / self.std

    def unstandardize(self, values: np.ndarray) -> np.ndarray:
        return self.mean + self.std * values

    def get_design_variances(self, movies: np.ndarray) -> np.ndarray:
        """Return the variances of the learned columns of `design`, of which the first is constant."""
        variances = self.variances.take(movies, axis=0)
        variances[..., 0] = 0
        return variances

    def fold_in(self, attributes: UserAttributes, movies: np.ndarray, ratings: np.ndarray) -> Posteriors:
        """Solve for the posteriors of a (users, longest row) padded batch, in the dtype of `ratings`."""
        learned, dtype, is_rating = self.learned_width, ratings.dtype, movies >= 0
        counts = is_rating.sum(axis=1)
        profile_means = self._compute_profile_means(attributes, counts)
        prior_means = profile_means.astype(dtype)
        implicit_sums = _sum_over_movies(self.implicit_factors.take(movies, axis=0), dtype)
        prior_means[:, :learned] += implicit_sums / np.sqrt(np.maximum(counts, 1))[:, None]

        design = self.design.take(movies, axis=0).astype(dtype, copy=False)
        prior_residuals = self.standardize(ratings) * is_rating - self.biases[movies]
        prior_residuals -= (design @ prior_means[:, :, None])[:, :, 0]
        variance_sums = _sum_over_movies(self.get_design_variances(movies), dtype)
        precisions = design.mT @ design
        np.einsum("uii->ui", precisions)[:, :learned] += variance_sums
        precisions += self.tables.prior_precision.astype(dtype, copy=False)
        gradients = (prior_residuals[:, None] @ design)[:, 0]
        gradients[:, :learned] -= variance_sums * prior_means[:, :learned]
        updates = _solve_positive_definite(precisions, gradients)

        residuals = prior_residuals - (design @ updates[:, :, None])[:, :, 0]
        squared_errors = np.maximum(dot_rows(prior_residuals, residuals), 0) / self.noise
        noise_ratios = (self._noise_prior_count + squared_errors) / (self._noise_prior_count + counts)
        means = prior_means + updates
        return Posteriors(movies, counts, profile_means, means, precisions, residuals, noise_ratios)

    def iter_posteriors(
        self, attributes: UserAttributes, ratings: csr_array, dtype: type
    ) -> Iterator[tuple[np.ndarray, Posteriors]]:
        """Fold in all rows of `attributes` and `ratings`. Yield each batch's row indices and posteriors."""
        for rows, movies, values in iter_padded_batches(ratings, _BATCH_USERS):
            yield rows, self.fold_in(select_users(attributes, rows), movies, values.astype(dtype, copy=False))

    def compute_variance_terms(self, posteriors: Posteriors) -> np.ndarray:
        """Return a (users, 3) matrix. A row times a movie's `variance_coefficients` is a rating's variance.

        The three terms are the noise, the uncertainty of the user, and the uncertainty of the movie.
        """
        terms = np.ones((len(posteriors.counts), 3), np.float32)
        terms[:, 0] = posteriors.noise_ratios
        terms[:, 1] = posteriors.noise_ratios * _look_up(self.tables.user_uncertainty, posteriors.counts)
        return terms * self.noise

    def predict_pair_moments(
        self, attributes: UserAttributes, ratings: csr_array, rows: np.ndarray, movies: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the standardised mean and the uncalibrated variance of each (row, movie) pair."""
        pair_counts = np.bincount(rows, minlength=ratings.shape[0])
        pairs_by_row = np.split(rows.argsort(kind="stable"), pair_counts.cumsum()[:-1])
        means, variances = np.empty((2, len(rows)))
        for batch, posteriors in self.iter_posteriors(attributes, ratings, np.float64):
            pairs = np.concatenate([pairs_by_row[row] for row in batch.tolist()])
            batch_rows, targets = np.repeat(np.arange(len(batch)), pair_counts[batch]), movies[pairs]
            adjustments = self.links.compute_adjustments(posteriors.movies, posteriors.residuals)
            means[pairs] = self.biases[targets] + dot_rows(self.design[targets], posteriors.means[batch_rows])
            means[pairs] += adjustments[batch_rows, self.links.columns[targets]]
            variance_terms = self.compute_variance_terms(posteriors)[batch_rows]
            variances[pairs] = dot_rows(variance_terms, self.variance_coefficients[targets])
        return means, variances

    def _compute_profile_means(self, attributes: UserAttributes, counts: np.ndarray) -> np.ndarray:
        tables = self.tables
        means = attributes.likes @ tables.like_effects
        means[:, : self.learned_width] += (
            _look_up(tables.count_priors, counts)
            + _look_up(tables.age_priors, attributes.ages)
            + _look_up(tables.gender_priors, attributes.genders)
            + _look_up(tables.occupation_priors, attributes.occupations)
        )
        return means


class UserPosterior:
    """One user's predictions and their terms, on the rating scale. `attributes` has a single row."""

    def __init__(
        self, factors: MovieFactors, attributes: UserAttributes, movies: np.ndarray, ratings: np.ndarray
    ) -> None:
        self.factors = factors
        self.attributes = attributes
        self._movies = movies
        self._ratings = ratings
        self._batch = factors.fold_in(attributes, movies[None], ratings[None].astype(np.float64))
        self.profile_mean = self._batch.profile_means[0]

    @cached_property
    def predictions(self) -> np.ndarray:
        """Of all movies, so that float32 rounding does not depend on which ones a caller asks for."""
        factors, batch = self.factors, self._batch
        (values,) = batch.means.astype(np.float32) @ factors.design[:-1].T
        values += factors.biases[:-1]
        (adjustments,) = factors.links.compute_adjustments(batch.movies, batch.residuals)
        values += adjustments.take(factors.links.columns[:-1])
        return factors.unstandardize(values.astype(np.float64))

    @cached_property
    def standard_deviations(self) -> np.ndarray:
        """The calibrated standard deviation of the rating of each movie."""
        factors = self.factors
        variances = factors.variance_coefficients[:-1] @ factors.compute_variance_terms(self._batch)[0]
        return np.sqrt(variances).astype(np.float64) * (factors.std * factors.error_scale)

    def compute_contributions(self, movies: np.ndarray) -> np.ndarray:
        """Return what each rating adds to the profile's prediction, shape (len(movies), rated movies)."""
        factors = self.factors
        through_factors = factors.design[movies] @ self._covariance @ self._rating_gradients.T
        through_links = factors.links.compute_fractions(self._movies, movies) * self._batch.residuals
        return factors.std * (through_factors + through_links)

    def compute_mean_contributions(self) -> np.ndarray:
        """Return what each rating adds to the prediction of the average movie."""
        factors = self.factors
        return factors.std * (self._rating_gradients @ (self._covariance @ factors.tables.mean_design))

    def compute_leverages(self, movies: np.ndarray) -> np.ndarray:
        """Return the posterior variance of each movie's expected rating, relative to the noise."""
        design = self.factors.design[movies]
        return dot_rows(design @ self._covariance.astype(np.float32), design).astype(np.float64).clip(min=0)

    def predict_leave_one_out(self, at_fit: UserPosterior) -> np.ndarray:
        """Return each rating as predicted without its value. `at_fit` has the ratings that the fit saw.

        Links are left out: they were selected from these same ratings, and would leak them.
        """
        design = self.factors.design[self._movies].astype(np.float64)
        residuals = self._batch.residuals[0] / (1 - dot_rows(design @ self._covariance, design))
        influences = Viewer(0, at_fit._movies, at_fit._compute_movie_influences()).get_ratings(self._movies)
        return self._ratings - self.factors.std * (residuals + np.nan_to_num(influences))

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The posterior covariance, relative to the noise."""
        return np.linalg.inv(self._batch.precisions[0])

    @cached_property
    def _rating_gradients(self) -> np.ndarray:
        """Each rating's term on the right of the normal equations, centred on the profile's mean."""
        factors, movies, learned = self.factors, self._movies, self.factors.learned_width
        design = factors.design[movies]
        residuals = factors.standardize(self._ratings) - factors.biases[movies] - design @ self.profile_mean
        gradients = design * residuals[:, None]
        precision = factors.tables.prior_precision[:learned, :learned]
        gradients[:, :learned] += factors.implicit_factors[movies] @ precision / max(len(movies), 1) ** 0.5
        gradients[:, :learned] -= factors.get_design_variances(movies) * self.profile_mean[:learned]
        return gradients

    def _compute_movie_influences(self) -> np.ndarray:
        """Return how far each rating moved its movie toward this user in the fit of the factors."""
        factors, movies, learned = self.factors, self._movies, self.factors.learned_width
        precision, mean = self._batch.precisions[0], self._batch.means[0]
        user_factors = np.linalg.solve(precision[:learned, :learned], precision[:learned] @ mean)
        predictions = factors.biases[movies] + factors.design[movies, :learned] @ user_factors
        squares = np.r_[1, user_factors[1:] ** 2] / (factors.noise * self._batch.noise_ratios[0])
        leverages = (factors.variances[movies] @ squares).clip(max=_MAX_MOVIE_LEVERAGE)
        return (factors.standardize(self._ratings) - predictions) * leverages / (1 - leverages)


class BatchPredictions:
    """The predictions of a block of users for all movies, in float32, on the rating scale."""

    def __init__(
        self, factors: MovieFactors, ratings: csr_array, means: np.ndarray, variance_terms: np.ndarray
    ) -> None:
        self._factors = factors
        self._variance_terms = variance_terms * (factors.std * factors.error_scale) ** 2
        self._low_rank = (means * factors.std) @ factors.design[:-1].T
        self._low_rank += factors.unstandardize(factors.biases[:-1])
        residuals = ratings.data - self._low_rank[get_row_indices(ratings), ratings.indices]
        residual_matrix = replace_values(ratings, residuals.astype(np.float32, copy=False))
        self._adjustments = factors.links.compute_sparse_adjustments(residual_matrix)

    def predict_all(self) -> np.ndarray:
        return self._low_rank + self._adjustments.take(self._factors.links.columns[:-1], axis=1)

    def predict_moments(self, rows: np.ndarray, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each (row, movie) pair."""
        means = self._low_rank[rows, movies] + self._adjustments[rows, self._factors.links.columns[movies]]
        coefficients = self._factors.variance_coefficients.take(movies, axis=0)
        return means, np.sqrt(dot_rows(self._variance_terms.take(rows, axis=0), coefficients))


class BatchPredictor:
    """Folds in blocks of users, and keeps the posteriors of those who are still as the data set has them.

    The solve is most of the work. A user with an edited rating or profile is solved at every call, so no
    stored row can be stale.
    """

    def __init__(self, factors: MovieFactors, data: MovieData) -> None:
        self._factors = factors
        self._data = data
        user_count = max(data.users.ids.base_count, 1)
        self._means = np.zeros((user_count, factors.design.shape[1]), np.float32)
        self._variance_terms = np.zeros((user_count, 3), np.float32)
        self._is_stored = np.zeros(user_count, bool)

    def predict(self, users: np.ndarray) -> BatchPredictions:
        data, factors, ratings = self._data, self._factors, self._data.ratings.get_user_rows(users)
        is_unedited = data.get_or_compute("unedited users", self._find_unedited_users)[users]
        slots = np.where(is_unedited, users, 0)
        means, variance_terms = self._means[slots], self._variance_terms[slots]
        if len(missing := np.flatnonzero(~(is_unedited & self._is_stored[slots]))):
            attributes = select_users(data.users.attributes, users[missing])
            for rows, posteriors in factors.iter_posteriors(attributes, ratings[missing], np.float32):
                means[missing[rows]] = posteriors.means
                variance_terms[missing[rows]] = factors.compute_variance_terms(posteriors)
            stored = missing[is_unedited[missing]]
            self._means[users[stored]] = means[stored]
            self._variance_terms[users[stored]] = variance_terms[stored]
            self._is_stored[users[stored]] = True
        return BatchPredictions(factors, ratings, means, variance_terms)

    def _find_unedited_users(self) -> np.ndarray:
        users = self._data.users
        is_unedited = np.arange(len(users)) < users.ids.base_count
        is_unedited[self._data.ratings.overlay.edited_users] = False
        is_unedited[list(users.overlay)] = False
        return is_unedited


def select_users(attributes: UserAttributes, users: np.ndarray) -> UserAttributes:
    """Return a copy of these rows of `attributes`."""
    return UserAttributes(*(column.take(users, axis=0) for column in attributes))


def _look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return rows of `table`. The last row serves -1 and every index past the end."""
    return table.take(np.minimum(indices, len(table) - 1, dtype=np.intp), axis=0)


def _sum_over_movies(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Sum (users, movies, width) over the movies. The product is several times faster than `sum`."""
    return np.ones(rows.shape[1], dtype) @ rows


def _solve_positive_definite(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if len(matrices) == 1:
        (matrix,), (vector,) = matrices, vectors
        solution: np.ndarray = np.linalg.solve(matrix, vector)
        return solution[None]
    # Cholesky is three times faster, but importing `scipy.linalg` would slow a command for one user.
    solve = get_lapack_funcs("posv", (matrices,))
    systems = zip(matrices, vectors, strict=True)
    return np.array([solve(matrix.T, vector, lower=True)[1] for matrix, vector in systems])
