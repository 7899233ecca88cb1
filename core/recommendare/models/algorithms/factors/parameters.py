"""The hyperparameters and the fitted parameters of `factors`.

Unless stated otherwise, ratings are standardised. In shapes, `learned` is the rank plus one for the bias,
and `width` is `learned` plus the number of feature components.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from recommendare.models.base import ModelConfig, Parameters, PriorCount, Weight
from recommendare.validation import PositiveInt, Range, UnitFloat

type _Scale = Annotated[float, Range(0.01, 10)]


@dataclass(frozen=True, kw_only=True)
class FactorsConfig(ModelConfig):
    """Hyperparameters of `factors`. The defaults come from validation splits, and serve all data sets."""

    base_rank: Annotated[float, Range(1, 100)] = 14.0
    """The rank at 80,000 ratings. It grows with the 0.35th power of their number."""
    max_rank: Annotated[int, Range(2, 127)] = 31
    """The upper limit of the rank."""
    prior_ridge: PriorCount = 15.0
    """The L2 penalty of the regression of prior means on side features."""
    initial_variance: _Scale = 0.1
    """The prior variance of a factor, before it is estimated."""
    initial_noise: _Scale = 0.6
    """The noise variance, before it is estimated."""
    min_noise: _Scale = 0.02
    """The lower limit of the noise variance."""
    initial_factor_scale: _Scale = 0.6
    """Movie factors start as their implicit-feedback embeddings times this."""
    over_relaxation: Annotated[float, Range(0.1, 1.9)] = 1.4
    """The step size of the middle sweeps. Above 1, fewer sweeps are needed."""
    conjugate_gradient_steps: Annotated[int, Range(1, 20)] = 2
    """The number of steps in each update of a row."""
    variance_discount: UnitFloat = 0.9
    """Multiplies the other side's variances, since independent coordinates overstate the uncertainty of a dot
    product."""
    covariance_inflation: _Scale = 1.25
    """Multiplies the users' covariance, which variational inference underestimates."""
    user_noise_prior_count: PriorCount = 20.0
    """Shrinks a user's noise variance toward the global one, in the fit."""
    fold_in_noise_prior_count: PriorCount = 12.0
    """The same, in prediction intervals."""
    movie_noise_prior_count: PriorCount = 40.0
    """The same for a movie."""

    user_implicit_weight: Weight = 1.7
    """The scale of a user's implicit-feedback embedding in the prior regression. A larger feature is
    penalised less."""
    movie_implicit_weight: Weight = 1.5
    """The same for a movie's embedding."""
    content_weight: Weight = 1.2
    """The same for a movie's popularity, genres and year."""
    tag_weight: Weight = 1.5
    """The same for a movie's tags."""
    implicit_std: _Scale = 0.17
    """The prior standard deviation of a user's coefficients on movie embeddings."""
    content_std: _Scale = 0.14
    """The same on popularity, genres and year."""
    tag_std: _Scale = 0.15
    """The same on tags."""
    tag_rank: Annotated[int, Range(1, 256)] = 24
    """The number of singular vectors of the tag matrix."""
    popularity_exponent: UnitFloat = 0.35
    """Before the implicit-feedback SVD, a movie is divided by its count to this power."""
    popularity_damping: PriorCount = 8.0
    """Added to that count."""
    stated_like_effect: Weight = 0.35
    """How much a stated like raises a typical movie of that genre."""

    max_linked_movies: Annotated[int, Range(0, 10_000)] = 3000
    """The number of most rated movies that have residual links."""
    min_link_ratings: PositiveInt = 10
    """The number of ratings that a linked movie needs."""
    max_link_users: PositiveInt = 30_000
    """The size of the user sample from which links are estimated."""
    links_per_movie: PositiveInt = 16
    """The number of links of each linked movie."""
    link_shrinkage: PriorCount = 15.0
    """Residual correlations are computed as if with this many more uncorrelated ratings."""
    link_ridge: Annotated[float, Range(1, 1e6)] = 200.0
    """Added to the diagonal of the co-occurrence matrix before it is inverted."""
    cooccurrence_weight: Weight = 0.5
    """The weight of co-occurrence, relative to the correlation of residuals."""
    link_exponent: Annotated[int, Range(1, 8)] = 3
    """A link's weight is its similarity to this power."""
    link_gain: UnitFloat = 0.7
    """The maximum fraction of a residual that links pass on."""
    link_damping: PriorCount = 4.0
    """Added to the sum of link weights."""


@dataclass(frozen=True, eq=False)
class FactorTables(Parameters):
    """The factorisation. Each per-movie table ends in a zero row, which the -1 of a padded batch reads."""

    statistics: Annotated[np.ndarray, "numbers"]  # The raw ratings' mean and std, and the noise variance.
    biases: Annotated[np.ndarray, "films.biases"]
    design: Annotated[np.ndarray, "films.design"]  # A 1, the factors and the components: `width` columns.
    variances: Annotated[np.ndarray, "films.variances"]  # Of the bias and the factors: `learned` columns.
    # A user's prior mean gains the sum of these over their n movies, divided by √n.
    implicit_factors: Annotated[np.ndarray, "films.pulls"]
    variance_coefficients: Annotated[np.ndarray, "films.scatter"]  # See `compute_variance_terms`.
    mean_design: Annotated[np.ndarray, "films.typical"]  # The mean row of `design`, weighted by counts.

    # For a movie added later. The weights map its content features to its bias and its row of `design`.
    new_movie_weights: Annotated[np.ndarray, "new.weights"]
    new_movie_variances: Annotated[np.ndarray, "new.variances"]
    new_movie_variance_coefficients: Annotated[np.ndarray, "new.scatter"]

    prior_precision: Annotated[np.ndarray, "people.precision"]  # Of a user, times the noise: (width, width).
    # By number of ratings, a user's posterior variance relative to the noise.
    user_uncertainty: Annotated[np.ndarray, "people.unknown"]
    # The terms of a user's prior mean. The last row of a demographic table, for unknown, is zero.
    count_priors: Annotated[np.ndarray, "people.counts"]
    age_priors: Annotated[np.ndarray, "people.ages"]
    gender_priors: Annotated[np.ndarray, "people.genders"]
    occupation_priors: Annotated[np.ndarray, "people.occupations"]
    like_effects: Annotated[np.ndarray, "people.likes"]  # For each stated genre, shape (genres, width).


@dataclass(frozen=True, eq=False)
class LinkTables(Parameters):
    """The residual links. The last row of `targets` and `weights` is zero, and serves unlinked movies."""

    movies: Annotated[np.ndarray, "companions.films"]  # The linked movies, ascending.
    targets: Annotated[np.ndarray, "companions.links"]  # Indices into `movies`: (len(movies) + 1, links).
    weights: Annotated[np.ndarray, "companions.weights"]  # Aligned with `targets`.


@dataclass(frozen=True, eq=False)
class FittedEdits(Parameters):
    """The columns of the `RatingEdits` that the fit saw, from which its ratings can be rebuilt."""

    users: Annotated[np.ndarray, "edits.people"]
    movies: Annotated[np.ndarray, "edits.films"]
    base_values: Annotated[np.ndarray, "edits.before"]
    values: Annotated[np.ndarray, "edits.after"]


@dataclass(frozen=True, eq=False)
class FactorsParameters(Parameters):
    """All that `factors` saves."""

    factors: FactorTables
    links: LinkTables
    # The ratio of held-out errors to the model's standard deviations, and the half-width of an 80% interval
    # in calibrated standard deviations.
    calibration: Annotated[np.ndarray, "bars"]
    edits: FittedEdits
