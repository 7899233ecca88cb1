"""The fit: alternating variational updates, residual links, and the calibration of intervals."""

import math

import numpy as np
from scipy.sparse import csr_array
lazy from scipy.linalg import inv

from recommendare.data import binarize, replace_values
from recommendare.models.algorithms.baseline import remove_biases
from recommendare.models.algorithms.factors.features import (
    COUNT_FEATURE_COUNT,
    build_side_features,
    tabulate_profile_priors,
)
from recommendare.models.algorithms.factors.fold_in import MovieFactors, select_users
from recommendare.models.algorithms.factors.parameters import (
    FactorsConfig,
    FactorsParameters,
    FactorTables,
    FittedEdits,
    LinkTables,
)
from recommendare.models.base import TrainingData
from recommendare.models.linalg import (
    PaddedBatch,
    compute_gram,
    compute_principal_axes,
    create_multiplier,
    dot_rows,
    iter_padded_batches,
    should_use_threads,
)
from recommendare.parallel import ParallelExecutor, create_cpu_executor
from recommendare.progress import Progress
from recommendare.top_k import select_top_k, select_top_k_per_row

_BATCHES_PER_TASK = 4
_WARM_UP_SWEEPS = 2
_MAX_TABULATED_COUNT = 5000

# Intervals are calibrated on ratings that are held out of all but the last sweeps.
_INTERVAL_COVERAGE = 0.8
_GAUSSIAN_CALIBRATION = np.array([1.0, 1.2816])
_HOLDOUT_FRACTION = 0.1
_MAX_HOLDOUT_SIZE = 10_000
_MIN_HOLDOUT_SIZE = 100
_SWEEPS_WITH_HOLDOUT = 4
# Links are fitted again on all ratings if the holdout was more than this fraction of them.
_MIN_LINK_REFIT_FRACTION = 0.02

_LINK_STAGE = "Finding companion films"


def fit_factors(training: TrainingData, config: FactorsConfig, progress: Progress) -> FactorsParameters:
    """Fit the factorisation and the residual links, and calibrate the prediction intervals."""
    ratings, edits = training.ratings.matrix(), FittedEdits(*training.ratings.overlay.edits)
    with create_cpu_executor(progress, threaded=should_use_threads(ratings.nnz)) as executor:
        executor.set_stage("Finding who watches what")
        trainer = _Trainer(training, ratings, config, executor)
        sweeps, calibration = range(trainer.sweep_count), _GAUSSIAN_CALIBRATION
        holdout = _sample_holdout(ratings)
        if len(holdout) < _MIN_HOLDOUT_SIZE:
            links = _fit_links(ratings, config, executor)
        else:
            remaining = executor.run(lambda: _remove_entries(ratings, holdout))
            # Links fitted on the holdout would leak it, and make the intervals too narrow.
            links = _fit_links(remaining, config, executor)
            trainer.run_sweeps(remaining, sweeps[:-_SWEEPS_WITH_HOLDOUT])
            sweeps = sweeps[-_SWEEPS_WITH_HOLDOUT:]
            uncalibrated = FactorsParameters(trainer.build_tables(), links, calibration, edits)
            factors = MovieFactors(uncalibrated, config, training.genres, training.years)
            calibration = _calibrate(factors, training, ratings, remaining, holdout)
            del remaining, uncalibrated, factors  # Lowers the peak memory of the last sweeps.
            if len(holdout) > _MIN_LINK_REFIT_FRACTION * ratings.nnz:
                links = _fit_links(ratings, config, executor)
        trainer.run_sweeps(ratings, sweeps)
        return FactorsParameters(trainer.build_tables(), links, calibration, edits)


class _VariationalFactors:
    """The factors of one side, users or movies.

    Each row has a Gaussian posterior with a diagonal covariance. The prior means are a ridge regression on
    `features`. Column 0 is the bias. The last row is zero, and is what the -1 of a padded batch reads.
    """

    def __init__(
        self,
        features: np.ndarray,
        has_ratings: np.ndarray,
        rank: int,
        config: FactorsConfig,
        executor: ParallelExecutor,
    ) -> None:
        self._features, self._has_ratings = features, has_ratings
        self._config, self._executor = config, executor
        self.means = np.zeros((len(features) + 1, rank + 1), np.float32)
        self.variances = np.zeros_like(self.means)
        # The weight of a row's ratings is lower if they are hard to predict.
        self.row_weights = np.ones((len(features) + 1, 1), np.float32)
        self.row_weights[-1] = 0
        self.squared_errors = np.zeros(len(features))  # Expected sums, for each row.
        self.prior_weights = np.zeros((features.shape[1], rank + 1), np.float32)
        self.prior_covariance = np.eye(rank + 1) * config.initial_variance
        self._prior_means = np.zeros_like(self.means[:-1])
        self._batches: list[PaddedBatch] = []
        regressors = features[has_ratings].astype(np.float64)
        penalty = config.prior_ridge * np.eye(features.shape[1])
        self._ridge_inverse = executor.run(lambda: np.linalg.inv(regressors.T @ regressors + penalty))

    def set_ratings(self, ratings: csr_array) -> None:
        """Set the standardised ratings, with a row for each row of this side."""
        self._counts = np.diff(ratings.indptr)
        self._batches.clear()  # Lowers the peak memory.
        self._batches = self._executor.run(lambda: list(iter_padded_batches(ratings)))
        self._sum_over_rated = create_multiplier(binarize(ratings), self._executor)

    def update(
        self, other: _VariationalFactors, noise: float, step_size: float, *, refresh_sums: bool
    ) -> None:
        """Update the posteriors, by `step_size` times the optimal step, and then the prior.

        The other side's summed moments change slowly, so they are recomputed only with `refresh_sums`.
        """
        root_weights = np.sqrt(other.row_weights[:, 0])
        design = other.means * root_weights[:, None]
        other_biases = design[:, 0].copy()
        design[:, 0] = root_weights
        if refresh_sums:
            weighted_variances = other.variances[:-1] * other.row_weights[:-1]
            self._variance_sums = self._sum_over_rated(weighted_variances * self._config.variance_discount)
            self._bias_variance_sums = self._variance_sums[:, 0].copy()
            self._variance_sums[:, 0] = 0
            self._second_moments = self._sum_over_rated(design[:-1] ** 2) + self._variance_sums
        prior_precision = np.linalg.inv(self.prior_covariance).astype(np.float32)
        noise_precisions = self.row_weights[:-1] / np.float32(noise)
        self.variances[:-1] = 1 / (self._second_moments * noise_precisions + prior_precision.diagonal())

        def update_batch(batch: PaddedBatch) -> None:
            """Take matrix-free, preconditioned conjugate-gradient steps from the current means."""
            rows, columns = batch.rows, batch.columns.astype(np.intp)
            rated_design, means = design.take(columns, axis=0), self.means[rows]
            preconditioner, noise_precision = self.variances[rows], noise_precisions[rows]
            penalties = self._variance_sums[rows] * noise_precision
            residuals = batch.values * root_weights.take(columns) - other_biases.take(columns)
            residuals -= _multiply(rated_design, means)
            gradient = noise_precision * _multiply_transposed(rated_design, residuals) - penalties * means
            gradient -= (means - self._prior_means[rows]) @ prior_precision

            direction, update = np.zeros_like(means), np.zeros_like(means)
            previous_norm: np.ndarray = np.ones((), np.float32)
            for steps_left in reversed(range(self._config.conjugate_gradient_steps)):
                preconditioned = gradient * preconditioner
                norm = _dot_positive(gradient, preconditioned)
                direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
                change = _multiply(rated_design, direction)
                penalty_change = penalties * direction + direction @ prior_precision
                curvature = noise_precision * _dot_positive(change, change)
                length = norm / (curvature + _dot_positive(direction, penalty_change))
                update += length * direction
                residuals -= length * change
                if steps_left:
                    data_change = noise_precision * _multiply_transposed(rated_design, change)
                    gradient -= length * (data_change + penalty_change)
            self.means[rows] = means + step_size * update
            self.squared_errors[rows] = dot_rows(residuals, residuals)

        self._executor.run_all(update_batch, self._batches, _BATCHES_PER_TASK)
        self.squared_errors += (
            dot_rows(self._variance_sums, self.means[:-1] ** 2)
            + dot_rows(self._second_moments, self.variances[:-1])
            + self._bias_variance_sums
        )
        self._update_prior()

    def compute_noise_ratios(self, noise: float, prior_count: float) -> np.ndarray:
        """Return each row's mean squared error relative to `noise`, shrunk toward 1 by `prior_count`."""
        return ((prior_count + self.squared_errors / noise) / (prior_count + self._counts)).astype(np.float32)

    def _update_prior(self) -> None:
        has_ratings = self._has_ratings[:, None]
        correlations = self._features.T @ (self.means[:-1] * has_ratings)
        self.prior_weights = (self._ridge_inverse @ correlations).astype(np.float32)
        self._prior_means = self._features @ self.prior_weights
        deviations = (self.means[:-1] - self._prior_means) * has_ratings
        variance_sums = (self.variances[:-1] * has_ratings).sum(axis=0, dtype=np.float64)
        scatter = deviations.T @ deviations + np.diag(variance_sums + self._config.initial_variance)
        self.prior_covariance = scatter / (has_ratings.sum() + 1)


class _Trainer:
    """The state of the factorisation between sweeps."""

    def __init__(
        self, training: TrainingData, ratings: csr_array, config: FactorsConfig, executor: ParallelExecutor
    ) -> None:
        self._training, self._config, self._executor = training, config, executor
        # Sweeps after the twelfth gain little, so they run only where they are cheap.
        self.sweep_count = 5 if ratings.nnz <= 1000 else 16 if ratings.nnz <= 2_000_000 else 12
        self._noise = config.initial_noise
        values = ratings.data if ratings.nnz else np.array([training.scale.highest])
        self._mean = float(values.mean(dtype=np.float64))
        # The second term keeps a few equal ratings from implying zero variance.
        self._std = float(values.var(dtype=np.float64) + (training.scale.top / 5) ** 2 / len(values)) ** 0.5

        rank = int(np.clip(config.base_rank * (ratings.nnz / 80_000) ** 0.35, 2, config.max_rank))
        self._features = features = build_side_features(training, ratings, rank, config, executor)
        self._users = _VariationalFactors(features.users, np.diff(ratings.indptr) > 0, rank, config, executor)
        self._movies = _VariationalFactors(features.movies, features.movie_counts > 0, rank, config, executor)
        self._movies.means[:-1, 1 : 1 + features.initial_factors.shape[1]] = features.initial_factors

    def run_sweeps(self, ratings: csr_array, sweeps: range) -> None:
        users, movies, config = self._users, self._movies, self._config
        standardized = replace_values(ratings, (ratings.data - self._mean) / self._std)
        users.set_ratings(standardized)
        movies.set_ratings(self._executor.run(standardized.T.tocsr))
        del standardized  # Lowers the peak memory.
        for sweep in sweeps:
            self._executor.set_stage("Learning tastes", sweep, self.sweep_count)
            step_size = config.over_relaxation if _WARM_UP_SWEEPS <= sweep < sweeps[-1] else 1
            refresh_sums = sweep < 2 * _WARM_UP_SWEEPS or sweep % 2 == 0 or sweep == sweeps[0]
            users.update(movies, self._noise, step_size, refresh_sums=refresh_sums)
            if sweep >= _WARM_UP_SWEEPS:
                noise_ratios = users.compute_noise_ratios(self._noise, config.user_noise_prior_count)
                users.row_weights[:-1, 0] = 1 / noise_ratios
            movies.update(users, self._noise, step_size, refresh_sums=refresh_sums)
            noise = (float(movies.squared_errors.sum()) + config.initial_noise) / (ratings.nnz + 1)
            self._noise = max(noise, config.min_noise)

    def build_tables(self) -> FactorTables:
        """Return what fold-in needs from the current state."""
        users, movies, features, config = self._users, self._movies, self._features, self._config
        noise, frequencies, learned = self._noise, features.movie_frequencies, movies.means.shape[1]
        design = np.hstack([movies.means, _append_zero_row(features.components)])
        design[:-1, 0] = 1
        user_covariance = np.eye(design.shape[1])
        user_covariance[:learned, :learned] = users.prior_covariance * config.covariance_inflation

        whitened = design[:-1] @ np.linalg.cholesky(user_covariance / noise).astype(np.float32)
        prior_variances = dot_rows(whitened, whitened)
        user_second_moments = np.square(users.means[:-1]).mean(axis=0)
        user_second_moments[0] = 1
        noise_ratios = movies.compute_noise_ratios(noise, config.movie_noise_prior_count)
        user_terms = prior_variances / (frequencies @ prior_variances)
        movie_terms = movies.variances[:-1] @ user_second_moments / noise
        _, singular_values = compute_principal_axes(whitened * np.sqrt(frequencies)[:, None], design.shape[1])
        eigenvalues = singular_values**2

        # The tables by number of ratings leave room for movies that are added later.
        counts = np.arange(min(len(design) + 100, _MAX_TABULATED_COUNT))
        profile_size = len(users.prior_weights) - features.implicit_table.shape[1]
        profile_weights, implicit_weights = np.split(users.prior_weights, [profile_size])
        count_priors, age_priors, gender_priors, occupation_priors = tabulate_profile_priors(
            profile_weights, counts, self._training.user_attributes
        )
        # The regression has seen no user without ratings, so such a user starts as the average one.
        mean_demographics = features.users[:, COUNT_FEATURE_COUNT:profile_size].mean(axis=0)
        mean_user = users.means[:-1].mean(axis=0)
        count_priors[0] = mean_user - mean_demographics @ profile_weights[COUNT_FEATURE_COUNT:]

        content_weights = movies.prior_weights[: len(features.component_weights)] * config.content_weight
        new_movie_variances = movies.prior_covariance.diagonal().copy()
        new_movie_term = new_movie_variances @ user_second_moments / noise
        return FactorTables(
            statistics=np.array([self._mean, self._std, noise]),
            biases=movies.means[:, 0].copy(),
            design=design,
            variances=movies.variances.copy(),
            implicit_factors=_append_zero_row(features.implicit_table @ implicit_weights),
            variance_coefficients=_append_zero_row(np.column_stack([noise_ratios, user_terms, movie_terms])),
            mean_design=frequencies @ design[:-1],
            new_movie_weights=np.hstack([content_weights, features.component_weights]),
            new_movie_variances=new_movie_variances,
            new_movie_variance_coefficients=np.array([1, 1, new_movie_term]),
            prior_precision=np.linalg.inv(user_covariance) * noise,
            user_uncertainty=(eigenvalues / (1 + counts[:, None] * eigenvalues)).sum(axis=1),
            count_priors=count_priors,
            age_priors=age_priors,
            gender_priors=gender_priors,
            occupation_priors=occupation_priors,
            like_effects=self._compute_like_effects(design[:-1], user_covariance),
        )

    def _compute_like_effects(self, design: np.ndarray, user_covariance: np.ndarray) -> np.ndarray:
        """Return for each genre the most probable change of a user's mean that raises it above the rest."""
        genres, frequencies = self._training.genres, self._features.movie_frequencies
        weights = genres.T * frequencies
        contrasts = weights @ design / (weights.sum(axis=1, keepdims=True) + 1e-12) - frequencies @ design
        contrasts[~genres.any(axis=0)] = 0
        changes = contrasts @ user_covariance
        # The user named a genre, and not everything that correlates with it in the learned factors.
        changes[:, : self._movies.means.shape[1]] *= 0.25
        return self._config.stated_like_effect * changes / (dot_rows(changes, contrasts)[:, None] + 0.003)


def _sample_holdout(ratings: csr_array) -> np.ndarray:
    """Return the ascending indices in `ratings.data` of a tenth of the ratings of a sample of users."""
    rng, counts = np.random.default_rng(0), np.diff(ratings.indptr)
    user_fraction = min(_MAX_HOLDOUT_SIZE / _HOLDOUT_FRACTION / max(ratings.nnz, 1), 1)
    entries = np.flatnonzero(np.repeat(rng.random(len(counts)) < user_fraction, counts))
    return entries[rng.random(len(entries)) < _HOLDOUT_FRACTION]


def _remove_entries(matrix: csr_array, entries: np.ndarray) -> csr_array:
    indptr = matrix.indptr - entries.searchsorted(matrix.indptr).astype(matrix.indptr.dtype)
    values, columns = np.delete(matrix.data, entries), np.delete(matrix.indices, entries)
    return csr_array((values, columns, indptr), matrix.shape)


def _calibrate(
    factors: MovieFactors,
    training: TrainingData,
    ratings: csr_array,
    remaining: csr_array,
    holdout: np.ndarray,
) -> np.ndarray:
    """Return `FactorsParameters.calibration`, for `factors` that were fitted on `remaining`."""
    users, rows = np.unique(ratings.indptr.searchsorted(holdout, "right") - 1, return_inverse=True)
    attributes, movies = select_users(training.user_attributes, users), ratings.indices[holdout]
    means, variances = factors.predict_pair_moments(attributes, remaining[users], rows, movies)
    z_scores = np.abs(factors.standardize(ratings.data[holdout]) - means) / np.sqrt(variances)
    error_scale = max(float(np.sqrt(np.mean(z_scores**2))), 0.01)
    return np.array([error_scale, max(np.quantile(z_scores, _INTERVAL_COVERAGE) / error_scale, 0.01)])


def _append_zero_row(table: np.ndarray) -> np.ndarray:
    return np.vstack([table, np.zeros((1, table.shape[1]))], dtype=np.float32)


def _multiply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _multiply_transposed(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (vectors[:, None] @ matrices)[:, 0]


def _dot_positive(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return row-wise dot products as a column, plus an epsilon so that a converged row divides safely."""
    return dot_rows(left, right)[:, None] + 1e-12


def _fit_links(ratings: csr_array, config: FactorsConfig, executor: ParallelExecutor) -> LinkTables:
    """Return the strongest links of the most rated movies, from `ratings` of shape (users, movies).

    A linked pair shows in the correlation of its ratings, and in the partial correlation of who rated it.
    """
    counts = np.bincount(ratings.indices, minlength=ratings.shape[1])
    # The work is cubic in the movies, so their number follows the cube root of the number of ratings.
    eligible_count = int((counts >= config.min_link_ratings).sum())
    movie_count = min(int(25 * ratings.nnz ** (1 / 3)), config.max_linked_movies, eligible_count)
    movies = np.sort(select_top_k(counts, movie_count))
    shape = movie_count + 1, min(config.links_per_movie, movie_count)
    targets, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    if movie_count:
        similarities = _compute_link_similarities(ratings, movies, config, executor)
        targets[:-1], weights[:-1] = select_top_k_per_row(similarities, config.links_per_movie)
        weights **= config.link_exponent
        weights /= weights[:-1].max(axis=1).mean() or 1
    return LinkTables(movies, targets, weights)


def _compute_link_similarities(
    ratings: csr_array, movies: np.ndarray, config: FactorsConfig, executor: ParallelExecutor
) -> np.ndarray:
    sample = ratings[:: math.ceil(ratings.shape[0] / config.max_link_users)]
    residuals = executor.run(lambda: remove_biases(sample, sample.data.mean())[1][:, movies])
    diagonal = np.diag_indices(len(movies))

    covariance = compute_gram(residuals, executor.set_stage, _LINK_STAGE)
    prior_squares = config.link_shrinkage * np.square(residuals.data).sum() / max(residuals.nnz, 1)
    covariance[diagonal] += prior_squares + 1e-9
    correlations = _compute_positive_correlations(covariance)

    cooccurrences = compute_gram(binarize(residuals), executor.set_stage, _LINK_STAGE)
    cooccurrences[diagonal] += config.link_ridge
    precision = executor.run(lambda: inv(cooccurrences, overwrite_a=True, check_finite=False, assume_a="pos"))
    return correlations + config.cooccurrence_weight * _compute_positive_correlations(precision, sign=-1)


def _compute_positive_correlations(matrix: np.ndarray, sign: int = 1) -> np.ndarray:
    """Overwrite a covariance matrix, or a precision matrix with `sign` -1, with its positive correlations.

    The diagonal becomes zero, and the mean of the row maxima 1.
    """
    scales = np.sqrt(matrix.diagonal())
    matrix *= sign / scales
    matrix /= scales[:, None]
    np.fill_diagonal(matrix, 0)
    matrix.clip(min=0, out=matrix)
    matrix /= matrix.max(axis=1).mean() or 1
    return matrix
