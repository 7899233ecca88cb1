"""Side-by-side comparison of the lists that several algorithms give one user."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from recommendare.data import Viewer
from recommendare.graph import FriendRecommender, ScoreTerms, rank_candidates, score_candidates
from recommendare.models import Pipeline, compute_eligible_mask
from recommendare.results.comparisons import Comparison, ComparisonEntry, RankedScore, compute_overlaps


def compare_movie_lists(pipelines: Mapping[str, Pipeline], viewer: Viewer, count: int) -> Comparison:
    """Return each algorithm's top `count` movies, with the rank and score of each under all algorithms."""
    data = next(iter(pipelines.values())).data
    eligible = compute_eligible_mask(data, viewer)
    lists = {
        name: pipeline.rank_movies(viewer, eligible, count)[0].tolist()
        for name, pipeline in pipelines.items()
    }
    movies = _merge_lists(lists)
    scores: dict[str, dict[int, RankedScore]] = {name: {} for name in pipelines}
    for name, pipeline in pipelines.items():
        is_candidate = np.zeros(len(eligible), bool)
        is_candidate[pipeline.select_candidates(viewer, eligible, count)] = True
        ranking, ranked_scores = pipeline.rank_movies(viewer, is_candidate, max(int(is_candidate.sum()), 1))
        ranks = _find_ranks(movies, ranking, ranked_scores.values)
        ratings = pipeline.predict_ratings(viewer, movies).values
        for movie, rating in zip(movies.tolist(), ratings.tolist(), strict=True):
            rank, score = ranks.get(movie, (None, None))
            scores[name][movie] = RankedScore(rank, score, rating)
    labels = {movie: (data.films[movie].id, data.films[movie].label) for movie in movies.tolist()}
    user = data.users[viewer.user_index]
    return Comparison(user.id, user.label, _build_columns(lists, scores, labels), compute_overlaps(lists))


def compare_friend_lists(
    recommender: FriendRecommender,
    algorithms: Sequence[str],
    user: int,
    count: int,
    get_label: Callable[[int], str],
) -> Comparison:
    """Return each algorithm's top `count` suggestions, with the rank and score of each under all."""
    graph, fitted = recommender.graph, {name: recommender.get_fitted(name) for name in algorithms}
    rankings = {
        name: rank_candidates(*next(score_candidates(graph, fitted[name].scorer, np.array([user]))), None)
        for name in algorithms
    }
    lists = {name: ranking[:count].tolist() for name, (ranking, _) in rankings.items()}
    candidates = _merge_lists(lists)
    scores: dict[str, dict[int, RankedScore]] = {name: {} for name in algorithms}
    for name, ranking in rankings.items():
        for candidate, (rank, score) in _find_ranks(candidates, *ranking).items():
            terms = ScoreTerms.from_graph(graph, user, candidate, score, get_label)
            scores[name][candidate] = RankedScore(rank, score, arithmetic=fitted[name].explain(terms))
    labels = {candidate: (graph.ids[candidate], get_label(candidate)) for candidate in candidates.tolist()}
    columns = _build_columns(lists, scores, labels)
    notes = tuple(note for _, _, note in fitted.values() if note)
    return Comparison(graph.ids[user], get_label(user), columns, compute_overlaps(lists), notes)


def _merge_lists(lists: dict[str, list[int]]) -> np.ndarray:
    return np.array(sorted(set().union(*lists.values())), np.intp)


def _find_ranks(items: np.ndarray, ranking: np.ndarray, scores: np.ndarray) -> dict[int, tuple[int, float]]:
    """Return the rank, from 1, and the score of each of `items` that is in `ranking`."""
    positions = np.flatnonzero(np.isin(ranking, items)).tolist()
    return {int(ranking[position]): (position + 1, float(scores[position])) for position in positions}


def _build_columns(
    lists: dict[str, list[int]],
    scores: dict[str, dict[int, RankedScore]],
    labels: Mapping[int, tuple[object, str]],
) -> dict[str, tuple[ComparisonEntry, ...]]:
    item_sets = {name: set(items) for name, items in lists.items()}
    entries = {
        item: ComparisonEntry(
            item_id,
            label,
            {name: scores[name][item] for name in lists},
            tuple(name for name in lists if item in item_sets[name]),
        )
        for item, (item_id, label) in labels.items()
    }
    return {name: tuple(entries[item] for item in items) for name, items in lists.items()}
