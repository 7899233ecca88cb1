"""Generates the demo's users, ratings and friendships, identically on every machine.

Each user mixes a few taste profiles, which determine both what they watch and how they rate it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recommendare_data.catalogue import DemoMovie
from recommendare_data.taste_profiles import TASTE_PROFILES

USER_COUNT = 1500
SEED = 1
# The weights of a user's first three taste profiles, and of their last, which is a mild aversion.
LEADING_TASTE_WEIGHTS, LAST_TASTE_WEIGHT = (1.0, 0.65, 0.4), -0.6
GENDERS = ("F", "M")
OCCUPATIONS = (
    *("administrator", "artist", "doctor", "educator", "engineer", "executive", "healthcare"),
    *("lawyer", "librarian", "marketing", "programmer", "scientist", "technician", "writer"),
)
FRIENDSHIP_ROUNDS = 10
# The probability that a new friend is a friend's friend.
TRIADIC_CLOSURE_PROBABILITY = 0.55


@dataclass(frozen=True)
class DemoUsers:
    """The generated users.

    Attributes:
        ratings: `(users, movies)`, in half stars; 0 means unrated.
        friendships: Pairs of user indices, the lower first.
    """

    ages: list[int]
    genders: list[str]
    occupations: list[str]
    ratings: np.ndarray
    friendships: list[tuple[int, int]]


class _StableRng:
    """Samples from PCG64's raw stream, which NumPy keeps fixed across versions, unlike its distributions."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.PCG64(seed)

    def uniform(self, *shape: int) -> np.ndarray:
        """Sample the open interval (0, 1)."""
        return ((self._bits.random_raw(shape) >> 12) + 0.5) / 2**52

    def normal(self, *shape: int) -> np.ndarray:
        """Sample an Irwin-Hall approximation of the standard normal distribution, within ±3."""
        return 2 * (self.uniform(*shape) + self.uniform(*shape) + self.uniform(*shape)) - 3

    def choose_columns(self, weights: np.ndarray) -> np.ndarray:
        """Sample one column index for each row, in proportion to the row's weights."""
        cumulative = weights.cumsum(axis=1)
        return (cumulative < self.uniform(len(weights), 1) * cumulative[:, -1:]).sum(axis=1)

    def sample_ranks(self, weights: np.ndarray) -> np.ndarray:
        """Return each column's rank, from 0, in a weighted sample of its row without replacement."""
        keys = -np.log(self.uniform(*weights.shape)) / weights
        return keys.argsort(axis=1).argsort(axis=1)


def generate_users(movies: Sequence[DemoMovie]) -> DemoUsers:
    """Generate `USER_COUNT` users, with their ratings of `movies` and their friendships."""
    rng = _StableRng(SEED)
    ages = (16 + 62 * rng.uniform(USER_COUNT) * np.sqrt(rng.uniform(USER_COUNT))).astype(int)
    genders = rng.choose_columns(np.ones((USER_COUNT, len(GENDERS))))
    tastes = _sample_tastes(rng, ages, is_female=genders == GENDERS.index("F"))
    affinity = tastes @ _compute_profile_affinity(movies)
    tag_effects = _sample_tag_effects(rng, movies)
    is_seen = _sample_seen_mask(rng, movies, ages, affinity, tag_effects)
    return DemoUsers(
        ages.tolist(),
        [GENDERS[gender] for gender in genders],
        _sample_occupations(rng, ages),
        _sample_ratings(rng, movies, affinity, tag_effects) * is_seen,
        _sample_friendships(rng, tastes, ages),
    )


def _sample_occupations(rng: _StableRng, ages: np.ndarray) -> list[str]:
    occupations = np.array(OCCUPATIONS)[rng.choose_columns(np.ones((USER_COUNT, len(OCCUPATIONS))))]
    is_student = ages < 21 + 6 * rng.uniform(USER_COUNT)
    is_retired = ages > 60 + 10 * rng.uniform(USER_COUNT)
    return np.select([is_student, is_retired], ["student", "retired"], occupations).tolist()


def _sample_tastes(rng: _StableRng, ages: np.ndarray, is_female: np.ndarray) -> np.ndarray:
    """Return `(users, profiles)` weights."""
    prevalence, peak_ages, female_fractions = np.array([profile[:3] for profile in TASTE_PROFILES]).T
    gender_factor = np.where(is_female[:, None], female_fractions, 1 - female_fractions)
    age_factor = 1 / (1 + ((ages[:, None] - peak_ages) / 20) ** 2)
    ranks = rng.sample_ranks(prevalence * gender_factor * age_factor)
    weight_by_rank = np.zeros(len(TASTE_PROFILES))
    weight_by_rank[: len(LEADING_TASTE_WEIGHTS)] = LEADING_TASTE_WEIGHTS
    weight_by_rank[-1] = LAST_TASTE_WEIGHT
    return weight_by_rank[ranks] * (0.8 + 0.4 * rng.uniform(*ranks.shape))


def _compute_profile_affinity(movies: Sequence[DemoMovie]) -> np.ndarray:
    """Return `(profiles, movies)` affinities."""
    labels = [movie.genres + movie.tags for movie in movies]
    weights = [profile.label_weights for profile in TASTE_PROFILES]
    return np.array([[sum(weight.get(label, 0) for label in own) for own in labels] for weight in weights])


def _sample_tag_effects(rng: _StableRng, movies: Sequence[DemoMovie]) -> np.ndarray:
    """Return `(users, movies)` random effects, correlated within a tag such as a series or a director."""
    tags = sorted({tag for movie in movies for tag in movie.tags})
    has_tag = np.array([[tag in movie.tags for movie in movies] for tag in tags], float)
    return rng.normal(USER_COUNT, len(tags)) @ (has_tag / np.sqrt(has_tag.sum(axis=0)))


def _sample_seen_mask(
    rng: _StableRng,
    movies: Sequence[DemoMovie],
    ages: np.ndarray,
    affinity: np.ndarray,
    tag_effects: np.ndarray,
) -> np.ndarray:
    fame, years = np.array([(movie.fame, movie.year) for movie in movies]).T
    # Users differ in their popularity bias, and each prefers the movies of their youth.
    popularity_bias = 0.85 + 0.2 * rng.normal(USER_COUNT, 1)
    preferred_years = 2042 - ages[:, None] + 8 * rng.normal(USER_COUNT, 1)
    year_distance = np.abs(years - preferred_years) / 70
    logits = popularity_bias * fame + 3.1 * affinity + 0.55 * tag_effects - year_distance
    counts = np.minimum(10 + 35 * np.exp(0.9 * rng.normal(USER_COUNT, 1)), 0.75 * len(movies))
    return rng.sample_ranks(np.exp(logits)) < counts.astype(int)


def _sample_ratings(
    rng: _StableRng, movies: Sequence[DemoMovie], affinity: np.ndarray, tag_effects: np.ndarray
) -> np.ndarray:
    """Return the `(users, movies)` ratings that would be given if every movie were seen."""
    quality = np.array([movie.acclaim - 3 for movie in movies]) + 0.25 * rng.normal(len(movies))
    user_bias = 0.35 * rng.normal(USER_COUNT, 1)
    quality_weight = 0.36 + 0.1 * rng.normal(USER_COUNT, 1)
    noise = 0.55 * rng.normal(*affinity.shape)
    ratings = 2.85 + user_bias + quality_weight * quality + 0.95 * affinity + 0.3 * tag_effects + noise
    return np.clip(np.round(ratings * 2) / 2, 0.5, 5)


def _sample_friendships(rng: _StableRng, tastes: np.ndarray, ages: np.ndarray) -> list[tuple[int, int]]:
    """In each round, every active user links to a friend's friend or to a user of similar taste and age."""
    sociability = np.exp(0.9 * rng.normal(USER_COUNT))
    similarity = np.maximum(tastes @ tastes.T, 0) ** 3 + 0.015
    weights = sociability * similarity / (50 + (ages[:, None] - ages) ** 2)
    np.fill_diagonal(weights, 0)
    friends: list[list[int]] = [[] for _ in range(USER_COUNT)]
    for round_index in range(FRIENDSHIP_ROUNDS):
        is_active = rng.uniform(USER_COUNT) < sociability / (1.25 + sociability)
        # Everyone is active in the first round, so that no user is isolated.
        users = np.flatnonzero(is_active | (round_index == 0))
        strangers, draws = rng.choose_columns(weights[users]), rng.uniform(len(users), 2)
        for user, other, (closure_draw, index_draw) in zip(
            users.tolist(), strangers.tolist(), draws.tolist(), strict=True
        ):
            if closure_draw < TRIADIC_CLOSURE_PROBABILITY and (candidates := _list_two_hop(friends, user)):
                other = candidates[int(index_draw * len(candidates))]
            if other not in friends[user]:
                friends[user].append(other)
                friends[other].append(user)
    return [(user, other) for user, others in enumerate(friends) for other in others if user < other]


def _list_two_hop(friends: list[list[int]], user: int) -> list[int]:
    """Return the user's friends' friends, each once for every mutual friend."""
    excluded = {user, *friends[user]}
    return [other for friend in friends[user] for other in friends[friend] if other not in excluded]
