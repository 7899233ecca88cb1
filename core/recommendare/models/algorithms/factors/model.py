"""The `factors` model. Movies are fitted ahead of time; a user is folded in from their current ratings."""

import numpy as np

from recommendare.data import Arrays, RatingEdits, RatingMatrix, Viewer
from recommendare.models.algorithms.factors.fold_in import (
    BatchPredictions,
    BatchPredictor,
    MovieFactors,
    UserPosterior,
    select_users,
)
from recommendare.models.algorithms.factors.parameters import FactorsConfig, FactorsParameters
from recommendare.models.base import FittedModel, TrainingData
from recommendare.models.reasons import (
    build_contribution_reasons,
    build_contribution_rows,
    describe_mean_rating,
)
from recommendare.progress import Progress
from recommendare.results import ExplanationStep, Reason
from recommendare.text import format_count
lazy from recommendare.models.algorithms.factors.training import fit_factors

# In standard deviations of the ratings.
_MIN_LIKE_EFFECT_SHOWN = 0.02
_USER_MEAN_DAMPING = 5


class Factors(FittedModel[FactorsConfig]):
    name = "factors"
    summary = "Learned tastes; the most accurate predicted ratings"
    config_type = FactorsConfig
    revision = 6

    @property
    def parameters(self) -> FactorsParameters:
        return self.get_parameters(FactorsParameters)

    def fit(self, training: TrainingData, progress: Progress) -> Arrays:
        return fit_factors(training, self.config, progress).to_arrays()

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return self._fold_in(viewer).predictions[films]

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        factors = self._get_movie_factors()
        distinct_users, rows = np.unique(users, return_inverse=True)
        attributes = select_users(self.data.users.attributes, distinct_users)
        ratings = self.data.ratings.get_user_rows(distinct_users)
        means, _ = factors.predict_pair_moments(attributes, ratings, rows, movies)
        return factors.unstandardize(means)

    def score_people(self, users: np.ndarray) -> np.ndarray:
        return self.predict_batch(users).predict_all()

    def predict_batch(self, users: np.ndarray) -> BatchPredictions:
        """Return the predictions of a block of users for all movies."""
        factors = self._get_movie_factors()
        predictor = self._cache.get_or_compute(
            BatchPredictor, lambda: BatchPredictor(factors, self.data), depends_on=(factors,)
        )
        return predictor.predict(users)

    def predict_moments(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of the rating that `viewer` would give each movie."""
        posterior = self._fold_in(viewer)
        return posterior.predictions[movies], posterior.standard_deviations[movies]

    def predict_intervals(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        posterior = self._fold_in(viewer)
        means = posterior.predictions[movies]
        half_widths = posterior.standard_deviations[movies] * posterior.factors.interval_multiplier
        return means - half_widths, means + half_widths

    def predict_leave_one_out(self, viewer: Viewer) -> np.ndarray:
        """Return each of the viewer's ratings as predicted without its effect on the user or on the movie."""
        posterior, edits, current = self._fold_in(viewer), self.parameters.edits, self.data.ratings
        fitted_edits = RatingEdits(edits.users, edits.movies, edits.base_values, edits.values)
        fitted_ratings = RatingMatrix(current.base, fitted_edits, *current.shape)
        fitted_row = fitted_ratings.get_user_ratings(viewer.user_index)
        at_fit = UserPosterior(posterior.factors, posterior.attributes, *fitted_row)
        return posterior.predict_leave_one_out(at_fit)

    def compute_contributions(self, viewer: Viewer, movies: np.ndarray) -> np.ndarray:
        """Return `UserPosterior.compute_contributions`."""
        return self._fold_in(viewer).compute_contributions(movies)

    def compute_information_gain(self, viewer: Viewer, movies: np.ndarray) -> np.ndarray:
        """Return the information that a rating of each movie would give about the viewer, in nats."""
        posterior = self._fold_in(viewer)
        noise, _, movie_uncertainty = posterior.factors.variance_coefficients[movies].T
        return np.log1p(posterior.compute_leverages(movies) / (noise + movie_uncertainty)) / 2

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        """Give the viewer's ratings, then a stated like, then the movie's mean rating."""
        data, posterior = self.data, self._fold_in(viewer)
        factors, contributions = posterior.factors, _select_specific_contributions(posterior, viewer, movies)
        reasons = build_contribution_reasons(data, viewer, contributions.T)
        liked_genres = np.flatnonzero(posterior.attributes.likes[0])
        like_effects = factors.std * factors.design[movies] @ factors.tables.like_effects[liked_genres].T
        like_effects *= data.films.genres[movies][:, liked_genres]
        for movie, movie_reasons, effects in zip(movies.tolist(), reasons, like_effects, strict=True):
            if effects.max(initial=0) > _MIN_LIKE_EFFECT_SHOWN * factors.std:
                genre = data.films.genre_names[liked_genres[effects.argmax()]]
                movie_reasons.append(Reason(f"you like {genre}", float(effects.max())))
            bias = factors.std * float(factors.biases[movie])
            if not data.ratings.totals.movie_counts[movie]:
                movie_reasons.append(Reason("unrated so far: judged by genres and year", bias))
            elif all(abs(bias) > abs(reason.weight) for reason in movie_reasons):
                movie_reasons.append(Reason(describe_mean_rating(data, movie), bias))
        return reasons

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        posterior = self._fold_in(viewer)
        factors, stated_likes = posterior.factors, posterior.attributes.likes[0]
        (contributions,) = posterior.compute_contributions(np.array([movie]))
        design = factors.std * factors.design[movie]
        like_effect = design @ (stated_likes @ factors.tables.like_effects)
        rows = [
            ("Mean of all ratings", f"{factors.mean:.2f}"),
            ("This film", f"{factors.std * factors.biases[movie]:+.2f}"),
            ("Your profile", f"{design @ posterior.profile_mean - like_effect:+.2f}"),
        ]
        if stated_likes.any():
            rows.append(("Your stated likes", f"{like_effect:+.2f}"))
        rating_steps = []
        if len(contributions):
            total = f"{contributions.sum():+.2f}"
            rows.append((f"Your {format_count(len(contributions), 'rating')}", total))
            rating_rows = tuple(build_contribution_rows(self.data, viewer, contributions, "{:+.2f}".format))
            columns = ("Own films", "gave", "adds")
            rating_steps.append(ExplanationStep(f"Your ratings {total}", columns, rating_rows))
        half_width = posterior.standard_deviations[movie] * factors.interval_multiplier
        note = f"Four ratings in five fall within {half_width:.1f} of such a figure."
        title = f"Factors {posterior.predictions[movie]:.2f}"
        return [ExplanationStep(title, rows=tuple(rows), note=note), *rating_steps]

    def _get_movie_factors(self) -> MovieFactors:
        parameters, catalogue = self.parameters, self.data.films
        return self._cache.get_or_compute(
            MovieFactors,
            lambda: MovieFactors(parameters, self.config, catalogue.genres, catalogue.years),
            depends_on=(parameters, catalogue.genres),
        )

    def _fold_in(self, viewer: Viewer) -> UserPosterior:
        def compute() -> UserPosterior:
            attributes = select_users(self.data.users.attributes, np.array([viewer.user_index]))
            if viewer.user_index < 0:
                attributes.ages[:] = attributes.genders[:] = attributes.occupations[:] = -1
                attributes.likes[:] = False
            return UserPosterior(factors, attributes, viewer.films, viewer.values)

        factors = self._get_movie_factors()
        return viewer.get_or_compute(factors, compute)


def _select_specific_contributions(
    posterior: UserPosterior, viewer: Viewer, movies: np.ndarray
) -> np.ndarray:
    """Return the contributions, with zero for those that do not read as a reason for that movie.

    A rating also shifts all movies alike, and acts with the opposite sign on dissimilar movies.
    """
    ratings, contributions = viewer.values, posterior.compute_contributions(movies)
    mean = (ratings.sum() + _USER_MEAN_DAMPING * posterior.factors.mean) / (len(ratings) + _USER_MEAN_DAMPING)
    signs = np.sign(ratings - mean)
    specificity = (contributions - posterior.compute_mean_contributions()) * signs
    is_specific = specificity > specificity.max(axis=1, keepdims=True, initial=0) / 3
    return contributions * (is_specific & (contributions * signs > 0))
