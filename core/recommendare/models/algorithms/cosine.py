"""User-based nearest neighbours by cosine similarity, after amitab's Recommendare.

Similarities are computed for each request, so they are always current. `docs/algorithms.md` defines the
user vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import MovieData, Viewer, iter_row_blocks, replace_values
from recommendare.models.base import Model, ModelConfig, cache_per_viewer
from recommendare.models.ranking import SCORE_DECIMALS
from recommendare.results import ExplanationStep, Reason
from recommendare.text import round_rating
from recommendare.validation import PositiveInt

# Similarities are rounded, so that equal ones tie whatever the order of summation.
_SIMILARITY_DECIMALS = 11
_MAX_TABLE_ROWS = 10
_MAX_RATER_REASONS = 3
# The search for raters covers this many times k nearest users at first, and grows by the second factor.
INITIAL_SEARCH_FACTOR = 20
SEARCH_GROWTH_FACTOR = 6
# Reading the nearest users' rows pays while they hold less than this fraction of the ratings left to sort.
_MAX_SEARCH_COST_FRACTION = 0.5


@dataclass(frozen=True, kw_only=True)
class CosineConfig(ModelConfig):
    """Hyperparameters of `cosine`."""

    neighbours: PositiveInt = 3
    """The number of raters averaged for each movie, k."""


class Cosine(Model[CosineConfig]):
    """The similarity-weighted mean rating of the k most similar users who rated the movie."""

    name = "cosine"
    summary = "What the most similar people who saw the film gave it"
    config_type = CosineConfig
    defaults = frozendict(neighbours=CosineConfig.neighbours)

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        positions, users, ratings = self._find_neighbour_ratings(viewer, films)
        weights = compute_similarities(self.data, viewer)[users]
        weight_sums = np.bincount(positions, weights, len(films))
        rating_sums = np.bincount(positions, weights * ratings, len(films))
        return np.divide(rating_sums, weight_sums, out=np.full(len(films), np.nan), where=weight_sums > 0)

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        """The first reason states the prediction, since the nearest rater's rating can be far from it."""
        reasons, mean = self.describe_raters(viewer, movies), self.data.ratings.mean
        for movie_reasons, prediction in zip(reasons, self.predict(viewer, movies).tolist(), strict=True):
            if movie_reasons:
                rounded = round(prediction, SCORE_DECIMALS)
                text = f"its most similar raters give it a weighted mean of {rounded:.2f}"
                movie_reasons.insert(0, Reason(text, prediction - mean))
        return reasons

    def describe_raters(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        """Return, for each movie, a reason for each of its nearest raters."""
        similarities, mean = compute_similarities(self.data, viewer), self.data.ratings.mean
        reasons: list[list[Reason]] = [[] for _ in movies]
        columns = (column.tolist() for column in self._find_neighbour_ratings(viewer, movies))
        for position, user_index, rating in zip(*columns, strict=True):
            similarity = float(similarities[user_index])
            if similarity > 0 and len(reasons[position]) < _MAX_RATER_REASONS:
                user = self.data.users[user_index]
                text = f"{user.label} (similarity {similarity:.2f}) gave it {round_rating(rating):g}"
                reasons[position].append(Reason(text, similarity * (rating - mean), user_id=user.id))
        return reasons

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        _, users, ratings = self._find_neighbour_ratings(viewer, np.array([movie]))
        weights = compute_similarities(self.data, viewer)[users]
        rating_sum, weight_sum = weights @ ratings, weights.sum()
        if not weight_sum:
            note = "Nobody with anything in common has rated it."
            return [ExplanationStep("Neighbours: no figure", note=note)]
        rows = [
            (self.data.users[user].label, f"{weight:.3f}", f"{round_rating(rating):g}")
            for user, weight, rating in zip(users[:_MAX_TABLE_ROWS].tolist(), weights, ratings, strict=False)
        ]
        if len(users) > len(rows):
            rows.append((f"{len(users) - len(rows):,} more", "", ""))
        prediction = rating_sum / weight_sum
        basis = "age, gender, job and liked genres" if self.data.dataset.has_demographics else "ratings"
        note = (
            f"Sum of sim × gave is {rating_sum:.3f}, and sum of sim is {weight_sum:.3f}: "
            f"{rating_sum:.3f} ÷ {weight_sum:.3f} = {prediction:.2f}.\nSimilarity is by {basis}."
        )
        columns = ("Nearest raters", "sim", "gave")
        return [ExplanationStep(f"Neighbours {prediction:.2f}", columns, tuple(rows), note)]

    def _find_neighbour_ratings(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return (index into `movies`, user, rating) of each movie's k nearest raters, nearest first."""
        ratings, totals = self.data.ratings, self.data.ratings.totals
        k = min(self.config.neighbours, len(self.data.users))
        nearest_users = find_nearest_users(self.data, viewer)
        pending, chunks = np.arange(len(movies)), []

        # A popular movie has k raters among the nearest few users, so their rows are searched first.
        search_size = INITIAL_SEARCH_FACTOR * k
        while search_size < len(nearest_users):
            searched_users = nearest_users[:search_size]
            sort_cost = totals.movie_counts[movies[pending]].sum()
            if totals.user_counts[searched_users].sum() >= _MAX_SEARCH_COST_FRACTION * sort_cost:
                break
            by_rank = ratings.get_user_rows(searched_users)[:, movies[pending]].T.tocsr()
            is_complete = np.diff(by_rank.indptr) >= k
            chunks.append(_take_leading_entries(by_rank, pending, np.where(is_complete, k, 0)))
            pending = pending[~is_complete]
            search_size *= SEARCH_GROWTH_FACTOR

        # The other movies have few raters, which are sorted by rank. The viewer and deleted users rank last.
        last_rank = len(nearest_users)
        user_ranks = np.full(len(self.data.users), last_rank, np.int32)
        user_ranks[nearest_users] = np.arange(last_rank)
        raters = ratings.get_movie_rows(movies[pending])
        entries = raters.data, user_ranks.take(raters.indices), raters.indptr
        # Converting to CSC and back is a counting sort of each row.
        by_rank = csr_array(entries, (len(pending), last_rank + 1)).tocsc().tocsr()
        chunks.append(_take_leading_entries(by_rank, pending, np.diff(raters.indptr).clip(max=k)))

        positions, ranks, values = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
        kept = ranks < last_rank
        return positions[kept], nearest_users[ranks[kept]], values[kept].astype(np.float64)


def _take_leading_entries(
    matrix: csr_array, labels: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the row label, column and value of the first `counts[row]` entries of each row."""
    entries = np.arange(counts.sum()) + (matrix.indptr[:-1] - counts.cumsum() + counts).repeat(counts)
    return labels.repeat(counts), matrix.indices[entries], matrix.data[entries]


@cache_per_viewer
def compute_similarities(data: MovieData, viewer: Viewer) -> np.ndarray:
    """Return the cosine similarity of `viewer` to every user, or 0 where either vector is zero."""
    if data.dataset.has_demographics:
        products, squared_norms = _compute_profile_products(data, viewer)
    else:
        products = data.ratings.sum_over_blocks(viewer.films, lambda span, block: viewer.values[span] @ block)
        squared_norms = data.ratings.totals.user_squares.clip(min=0)
    norms = np.sqrt(squared_norms * squared_norms[viewer.user_index])
    cosines = np.divide(products, norms, out=np.zeros(len(norms)), where=norms > 1e-12)
    return cosines.round(_SIMILARITY_DECIMALS)


@cache_per_viewer
def find_nearest_users(data: MovieData, viewer: Viewer) -> np.ndarray:
    """Return all other users, most similar first. Ties go to the lower index."""
    # Sorting composite (similarity, index) integers is several times faster than a stable `argsort`.
    user_count = len(data.users)
    keys = np.rint(compute_similarities(data, viewer) * -(10**_SIMILARITY_DECIMALS)).astype(np.int64)
    order = np.sort(keys * user_count + np.arange(user_count)) % user_count
    return order[(order != viewer.user_index) & data.users.present[order]]


def infer_liked_genres(data: MovieData, ratings: csr_array) -> np.ndarray:
    """Return a (rows, genres) mask of the genres of the movies that each row gives the top rating."""
    genres = data.films.genres[: ratings.shape[1]].astype(np.float32)
    liked = np.zeros((ratings.shape[0], genres.shape[1]), bool)
    for rows, block in iter_row_blocks(ratings):
        is_top_rating = replace_values(block, (block.data >= data.scale.top_threshold).astype(np.float32))
        liked[rows] = is_top_rating @ genres > 0
    return liked


def _compute_profile_products(data: MovieData, viewer: Viewer) -> tuple[np.ndarray, np.ndarray]:
    """Return every user's dot product with the viewer and squared norm, over demographic vectors."""
    attributes, user = data.users.attributes, viewer.user_index
    ages, likes, squared_norms = data.get_or_compute("profile vectors", lambda: _build_profile_vectors(data))
    dot_products = ages * ages[user] + likes @ likes[user]
    # The one-hot parts are never built: their dot product is 1 where two known codes are equal.
    for codes in (attributes.genders, attributes.occupations):
        dot_products += (codes == codes[user]) & (codes >= 0)
    return dot_products, squared_norms


def _build_profile_vectors(data: MovieData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scaled ages, the liked genres, and the squared norms including the one-hot parts."""
    attributes, ratings = data.users.attributes, data.ratings
    base_ages = data.users.base_attributes.ages
    known_ages = base_ages[base_ages >= 0]
    ages = np.zeros(len(data.users))
    if len(known_ages) and (age_range := int(np.ptp(known_ages))):
        ages = ((attributes.ages - int(known_ages.min())) / age_range).clip(0, 1)

    base_likes = data.get_or_compute(
        "inferred likes", lambda: infer_liked_genres(data, ratings.base.by_user), base_only=True
    )
    inferred_likes = np.pad(base_likes, ((0, len(ages) - len(base_likes)), (0, 0)))
    if len(edited_users := ratings.overlay.edited_users):
        inferred_likes[edited_users] = infer_liked_genres(data, ratings.get_user_rows(edited_users))
    likes = (inferred_likes | attributes.likes).astype(np.float32)
    squared_norms = ages**2 + (attributes.genders >= 0) + (attributes.occupations >= 0) + likes.sum(axis=1)
    return ages, likes, squared_norms
