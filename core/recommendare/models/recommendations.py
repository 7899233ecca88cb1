"""The results of requests: lists for a user, a group or seed movies, explanations, and taste statistics."""

from collections.abc import Callable

import numpy as np

from recommendare.data import Arrays, MovieData, Viewer, iter_row_blocks
from recommendare.errors import InputError, format_unknown_name
from recommendare.filters import Filters
from recommendare.models.algorithms.baseline import Baseline
from recommendare.models.algorithms.blend import Blend
from recommendare.models.algorithms.factors import Factors
from recommendare.models.base import create_anonymous_viewer
from recommendare.models.ranking import (
    Pipeline,
    Scores,
    compute_eligible_mask,
    compute_filter_mask,
    create_movie_mask,
    get_marked_movies,
    select_top_movies,
    sort_by_score,
)
from recommendare.models.registry import ModelPool
from recommendare.models.reranking import compute_rank_utilities, get_pool_size, rerank
from recommendare.records import Scale
from recommendare.results import Explanation, ExplanationStep, Reason, Recommendation
from recommendare.results.tastes import GroupRecommendation, HeldOutErrors, MemberRating, Taste, TasteRow
from recommendare.text import round_rating

_GROUP_STRATEGIES: dict[str, Callable[..., np.ndarray]] = {"average": np.mean, "least-misery": np.min}
_MEMBER_LIST_LENGTH = 2_000
_SHORTLIST_MARGIN = 20
_MIN_HELD_OUT_RATINGS = 5


def recommend_movies(
    pipeline: Pipeline,
    viewer: Viewer,
    eligible: np.ndarray,
    count: int,
    filters: Filters,
    *,
    with_reasons: bool,
) -> list[Recommendation]:
    """Return the best `count` movies of the boolean mask `eligible`, reranked as `filters` asks."""
    movies, ranked_scores = pipeline.rank_movies(viewer, eligible, get_pool_size(count, filters))
    scores = ranked_scores.values
    if pipeline.model.scores_are_predictions:
        ratings = pipeline.clip_ratings(ranked_scores)
    else:
        ratings = pipeline.predict_ratings(viewer, movies)
    if filters.gems or filters.variety:
        order, scores = rerank(pipeline, movies, ratings.values, filters, count)
        movies, ratings = movies[order], ratings.select(order)

    reasons: list[list[Reason]] = [[] for _ in range(len(movies))]
    if with_reasons:
        reasons = pipeline.model.reasons(viewer, movies)
        for index in ratings.from_fallback.nonzero()[0].tolist():
            reasons[index] = reasons[index] or pipeline.fallback.reasons(viewer, movies[[index]])[0]
    return _build_recommendations(pipeline, viewer, movies, scores, ratings, reasons)


def find_similar_movies(
    pool: ModelPool, seeds: np.ndarray, viewer: Viewer | None, count: int, filters: Filters
) -> list[Recommendation]:
    """Return the `count` movies most similar to the movies in `seeds`.

    With a `viewer`, the movies that they have seen are excluded and the predicted ratings are theirs.
    With None, the predicted ratings are the baseline's.
    """
    data, blend = pool.data, pool.get(Blend)
    eligible = compute_eligible_mask(data, viewer, filters) if viewer else compute_filter_mask(data, filters)
    movies = np.flatnonzero(eligible & ~create_movie_mask(data, seeds))
    scores = blend.score_similar_movies(seeds)[movies].astype(np.float64)
    order = select_top_movies(data, movies, scores, get_pool_size(count, filters))
    movies, scores = movies[order], scores[order]

    pipeline = pool.get_pipeline(Blend.name if viewer else Baseline.name)
    viewer = viewer or create_anonymous_viewer()
    ratings = pipeline.predict_ratings(viewer, movies)
    if filters.gems or filters.variety:
        order, scores = rerank(pipeline, movies, ratings.values, filters, count)
        movies, ratings = movies[order], ratings.select(order)

    similarities = blend.compute_movie_similarities(np.concatenate([movies, seeds]))
    reasons = []
    for seed_similarities in similarities[: len(movies), len(movies) :]:
        nearest = data.films[int(seeds[seed_similarities.argmax()])]
        reasons.append([Reason(f"like {nearest.name}", float(seed_similarities.max()), nearest.id)])
    return _build_recommendations(pipeline, viewer, movies, scores, ratings, reasons)


def select_questions(pool: ModelPool, viewer: Viewer, count: int, *, most_rated: bool = False) -> np.ndarray:
    """Return `count` movies that `viewer` has neither rated nor marked, the most informative first.

    With `most_rated`, they are ordered by their number of ratings, which needs no fitted model.
    """
    data = pool.data
    unseen = get_marked_movies(data, viewer.user_index, "unseen", "watchlist")
    movies = np.flatnonzero(compute_eligible_mask(data, viewer) & ~create_movie_mask(data, unseen))
    rating_counts = data.ratings.totals.movie_counts
    scores = rating_counts if most_rated else pool.get(Blend).score_questions(viewer, unseen)
    return movies[select_top_movies(data, movies, scores[movies], count)]


def recommend_for_group(
    pipeline: Pipeline, viewers: list[Viewer], count: int, strategy: str, filters: Filters, *, rewatch: bool
) -> list[GroupRecommendation]:
    """Return one list for several users, aggregated by `strategy`: `average` or `least-misery`.

    Predicted ratings alone would rank obscure movies first, so they only order a shortlist, which comes
    from the members' own lists. A movie that any member dismissed is excluded. `rewatch` allows a movie
    that up to half of the members have seen.
    """
    aggregate = _GROUP_STRATEGIES.get(str(strategy).lower().replace("_", "-").replace(" ", "-"))
    if aggregate is None:
        raise InputError(format_unknown_name("strategy", strategy, _GROUP_STRATEGIES), "strategy")
    data = pipeline.data
    seen = np.array([_compute_seen_mask(data, viewer) for viewer in viewers])
    dismissed = [get_marked_movies(data, viewer.user_index, "dismissed") for viewer in viewers]
    eligible = compute_filter_mask(data, filters) & ~create_movie_mask(data, np.concatenate(dismissed))
    eligible &= seen.sum(axis=0) <= (len(viewers) // 2 if rewatch else 0)

    movies = np.flatnonzero(eligible)
    utilities = [
        _compute_member_utilities(pipeline, viewer, eligible, member_seen)[movies]
        for viewer, member_seen in zip(viewers, seen, strict=True)
    ]
    shortlist_size = count if filters.variety else count + _SHORTLIST_MARGIN
    pool_size = get_pool_size(shortlist_size, filters)
    movies = movies[select_top_movies(data, movies, aggregate(utilities, axis=0), pool_size)]

    own_ratings = np.array([_get_own_ratings(data, viewer, movies) for viewer in viewers])
    predictions = [pipeline.predict_ratings(viewer, movies).values for viewer in viewers]
    is_rated = ~np.isnan(own_ratings)
    ratings = np.where(is_rated, own_ratings, predictions)
    scores = aggregate(ratings, axis=0)
    shortlist, _ = rerank(pipeline, movies, scores, filters, shortlist_size)

    def build_member_rating(row: int, column: int) -> MemberRating:
        user, rated = data.users[viewers[row].user_index], bool(is_rated[row, column])
        rating = round_rating(ratings[row, column]) if rated else float(ratings[row, column])
        return MemberRating(user.id, user.label, rating, bool(seen[row, movies[column]]), rated)

    def build_recommendation(column: int) -> GroupRecommendation:
        movie, score = data.films[movies[column]], float(scores[column])
        members = tuple(build_member_rating(row, column) for row in range(len(viewers)))
        return GroupRecommendation(movie.id, movie.name, movie.year, movie.genres, score, members)

    order = sort_by_score(data, movies[shortlist], scores[shortlist])
    return [build_recommendation(column) for column in shortlist[order[:count]]]


def _compute_seen_mask(data: MovieData, viewer: Viewer) -> np.ndarray:
    marked = get_marked_movies(data, viewer.user_index, "seen")
    return create_movie_mask(data, np.append(viewer.films, marked))


def _compute_member_utilities(
    pipeline: Pipeline, viewer: Viewer, eligible: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Return the utility of every movie's rank in the viewer's list. A rewatch ranks a quarter down it."""
    ranked, _ = pipeline.rank_movies(viewer, eligible & ~seen, _MEMBER_LIST_LENGTH)
    canonical_indices = pipeline.data.films.canonical_indices
    ranks = np.full(len(seen), len(ranked))
    ranks[canonical_indices[ranked]] = np.arange(len(ranked))
    return compute_rank_utilities(np.where(seen, len(ranked) // 4, ranks[canonical_indices]))


def _get_own_ratings(data: MovieData, viewer: Viewer, movies: np.ndarray) -> np.ndarray:
    """Return the viewer's rating of each movie under any of its ids, or NaN."""
    canonical_indices = data.films.canonical_indices
    ratings = np.full(len(canonical_indices), np.nan)
    ratings[canonical_indices[viewer.films]] = viewer.values
    return ratings[canonical_indices[movies]]


def _build_recommendations(
    pipeline: Pipeline,
    viewer: Viewer,
    movies: np.ndarray,
    scores: np.ndarray,
    ratings: Scores,
    reasons: list[list[Reason]],
) -> list[Recommendation]:
    """Combine aligned columns with catalogue records, prediction intervals and watchlist marks."""
    catalogue, marks = pipeline.data.films, pipeline.data.marks.get(viewer.user_index, {})
    columns = (column.tolist() for column in (movies, scores, ratings.values, ratings.from_fallback))
    records = [catalogue[index] for index in movies.tolist()]
    rows = zip(records, *columns, reasons, pipeline.predict_intervals(viewer, movies), strict=True)
    return [
        Recommendation(
            movie_id=movie.id,
            title=movie.name,
            year=movie.year,
            predicted_rating=rating,
            score=score,
            reasons=tuple(movie_reasons),
            genres=movie.genres,
            fallback=from_fallback,
            interval=interval,
            on_watchlist=marks.get(index) == "watchlist",
        )
        for movie, index, score, rating, from_fallback, movie_reasons, interval in rows
    ]


def explain_prediction(pipeline: Pipeline, viewer: Viewer, movie: int) -> Explanation:
    """Return one predicted rating, with the arithmetic of every model that contributed to it."""
    data, scale, movies = pipeline.data, pipeline.data.scale, np.array([movie])
    (rating,), (from_fallback,) = pipeline.predict_ratings(viewer, movies)
    steps = pipeline.model.workings(viewer, movie)
    if not pipeline.predicts_ratings:
        steps += pipeline.rating_model.workings(viewer, movie)
    if from_fallback:
        steps += pipeline.fallback.workings(viewer, movie)
    if rating in (scale.lowest, scale.highest):
        note = f"The figure shown is held within {scale.lowest:g} to {scale.highest:g}."
        steps.append(ExplanationStep("Scale", note=note))

    all_ratings = data.ratings.get_movie_rows(movies).data.astype(np.float64)
    (own_rating,) = viewer.get_ratings(movies)
    return Explanation(
        movie=data.films[movie],
        algorithm=pipeline.name,
        predicted_rating=float(rating),
        fallback=bool(from_fallback),
        own_rating=None if np.isnan(own_rating) else round_rating(own_rating),
        rating_count=len(all_ratings),
        mean_rating=float(all_ratings.mean()) if len(all_ratings) else None,
        histogram=tuple(_compute_histogram(all_ratings, scale).tolist()),
        workings=tuple(steps),
        interval=pipeline.predict_intervals(viewer, movies)[0],
        mark=data.marks.get(viewer.user_index, {}).get(movie),
    )


def _compute_histogram(ratings: np.ndarray, scale: Scale) -> np.ndarray:
    """Return the number of ratings in each tenth of the scale."""
    bins = np.ceil(ratings * (10 / scale.top) - 1e-4).clip(1, 10).astype(np.intp) - 1
    return np.bincount(bins, minlength=10)


def summarize_taste(pool: ModelPool, viewer: Viewer, *, held_out: bool = True) -> Taste:
    """Return the viewer's ratings by genre and decade, beside other users' ratings of the same movies.

    With `held_out`, the result includes the leave-one-out errors of `factors`, which must then be fitted.
    """
    data, totals = pool.data, pool.data.ratings.totals
    other_counts = totals.movie_counts[viewer.films] - 1
    other_sums = totals.movie_sums[viewer.films] - viewer.values
    other_means = np.where(other_counts > 0, other_sums / other_counts.clip(min=1), data.ratings.mean)

    def summarize_category(label: str, in_category: np.ndarray) -> TasteRow:
        rated = in_category[viewer.films]
        return TasteRow(
            label,
            count=int(rated.sum()),
            share=float(rated.mean()),
            crowd_share=float(totals.movie_counts[in_category].sum() / totals.movie_counts.sum()),
            mean=float(viewer.values[rated].mean()),
            crowd_mean=float(other_means[rated].mean()),
        )

    genre_rows = [
        summarize_category(name, has_genre)
        for name, has_genre in zip(data.films.genre_names, data.films.genres.T, strict=True)
        if has_genre[viewer.films].any()
    ]
    decades = data.films.years // 10 * 10
    rated_decades = filter(None, np.unique(decades[viewer.films]))
    errors = None
    if held_out and len(viewer.films) >= _MIN_HELD_OUT_RATINGS:
        errors = _compute_held_out_errors(pool.get(Factors), viewer, other_means)
    return Taste(
        person=data.users[viewer.user_index],
        rating_count=len(viewer.films),
        histogram=tuple(_compute_histogram(viewer.values, data.scale).tolist()),
        crowd_histogram=tuple(_compute_global_histogram(data).tolist()),
        genres=tuple(sorted(genre_rows, key=lambda row: -row.count)),
        decades=tuple(summarize_category(f"{decade}s", decades == decade) for decade in rated_decades),
        held_out=errors,
    )


def _compute_global_histogram(data: MovieData) -> np.ndarray:
    def count_base_ratings() -> Arrays:
        blocks = iter_row_blocks(data.ratings.base.by_user)
        return {"counts": np.sum([_compute_histogram(block.data, data.scale) for _, block in blocks], axis=0)}

    base_counts = data.get_or_compute(
        "histogram", lambda: data.derive_arrays("histogram", count_base_ratings)["counts"], base_only=True
    )
    removed, added = (_compute_histogram(part.data, data.scale) for part in data.ratings.overlay.by_user)
    return base_counts - removed + added


def _compute_held_out_errors(model: Factors, viewer: Viewer, other_means: np.ndarray) -> HeldOutErrors:
    scale = model.data.scale
    errors = model.predict_leave_one_out(viewer).clip(scale.lowest, scale.highest) - viewer.values
    rmse, crowd_rmse = (float(np.sqrt(np.mean(part**2))) for part in (errors, other_means - viewer.values))
    return HeldOutErrors(rmse, float(np.abs(errors).mean()), crowd_rmse)
