"""`blend` and `ease` on planted clusters of users and movies."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array

from recommendare import Filters, Movie, Recommendare, RecommendareError, User
from recommendare.models import Ease, rank_for_users
from recommendare.models.algorithms.blend import Blend
from recommendare.models.algorithms.blend.balance import tastes_among
from recommendare.models.algorithms.blend.links import timeline
from recommendare.progress import ignore_progress
from tests.support.libraries import create_library, get_movie_ids
from tests.support.planted import GENRES, create_pool, create_viewer, sum_last_column

CLUSTER_COUNT, MOVIE_COUNT, USER_COUNT = 6, 120, 240
for_both_models = pytest.mark.parametrize("algorithm", ["blend", "ease"])


def get_cluster(id):
    return id % CLUSTER_COUNT


def generate_clusters():
    """Each user mostly rates, and likes, the movies of their own cluster. Clusters 4 and 5 have no genre."""
    rng = np.random.default_rng(0)
    same_cluster = get_cluster(np.arange(USER_COUNT))[:, None] == get_cluster(np.arange(MOVIE_COUNT))
    # Movies with low ids are the popular ones.
    probabilities = np.where(same_cluster, 0.7, 0.12) * np.linspace(1.3, 0.4, MOVIE_COUNT)
    user_ids, movie_ids = np.nonzero(rng.random(same_cluster.shape) < probabilities)
    high, low = rng.integers(4, 6, len(movie_ids)), rng.integers(1, 5, len(movie_ids))
    ratings = np.where(same_cluster[user_ids, movie_ids], high, low)
    movies = [Movie(id, f"Film{id}", 1990, GENRES[get_cluster(id) :][:1]) for id in range(MOVIE_COUNT)]
    users = [User(id, occupation="cook" if get_cluster(id) == 5 else "vet") for id in range(USER_COUNT)]
    return user_ids, movie_ids, ratings, movies, users


def create_cluster_library(titles=None):
    *columns, movies, users = generate_clusters()
    if titles:
        movies, users = [replace(movie, title=titles.get(movie.id, movie.title)) for movie in movies], ()
    return create_library(list(zip(*(column.tolist() for column in columns), strict=True)), movies, users)


def create_timestamped_pool():
    """A user who rates both movie 6 and movie 7, which are in different clusters, does so consecutively."""
    user_ids, movie_ids, *others = generate_clusters()
    times = np.random.default_rng(1).integers(1, 10**6, len(movie_ids))
    times[(movie_ids == 6) | (movie_ids == 7)] = 500_000
    return create_pool(user_ids, movie_ids, *others, times=times.astype(np.uint32))


@pytest.fixture
def r():
    create_cluster_library().close()
    with Recommendare(refit=False) as library:
        yield library


def register_user(r, ratings=(), **profile):
    user = r.register_user(profile)
    if ratings:
        r.rate_movies(user, ratings)
    return user


def register_user_who_likes(r, *clusters):
    return register_user(
        r, {cluster + CLUSTER_COUNT * step: 4.5 for cluster in clusters for step in range(3)}
    )


def compute_mean_rank(r, user, movies, algorithm):
    ranked = get_movie_ids(r.recommend(user, MOVIE_COUNT * 2, algorithm, reasons=False))
    return np.mean([ranked.index(movie) for movie in movies])


@for_both_models
@pytest.mark.parametrize("cluster", [2, 4, 5])
def test_three_likes_identify_cluster_and_are_the_reasons(r, algorithm, cluster):
    ratings = {cluster + CLUSTER_COUNT * step: 4 for step in (1, 4, 9)}
    for pick in r.recommend(register_user(r, ratings), 8, algorithm):
        assert get_cluster(pick.movie_id) == cluster
        assert pick.reasons[0].movie_id in ratings
        assert pick.reasons[0].weight > 0


def test_list_covers_both_liked_clusters(r):
    for clusters in combinations(range(CLUSTER_COUNT), 2):
        picks = r.recommend(register_user_who_likes(r, *clusters), 14)
        assert {get_cluster(pick.movie_id) for pick in picks} == set(clusters)


def test_balanced_scores_match_explanations_and_batch_lists(r):
    user = register_user_who_likes(r, 2, 4)
    r.user_rate_movie(user, 22, 1)
    picks = r.recommend(user, 30)
    assert r.recommend_many([0, user], 30)[user] == get_movie_ids(picks)
    for pick in picks:
        assert sum_last_column(r.explain(user, pick.movie_id).workings[1]) == pytest.approx(
            pick.score, abs=0.04
        )


@pytest.mark.parametrize(("cluster", "other_cluster"), [(2, 4), (4, 2)])
def test_dislike_lowers_its_cluster_despite_balancing(r, cluster, other_cluster):
    user, disliked = register_user_who_likes(r, 2, 4), cluster + 3 * CLUSTER_COUNT

    def compute_margin():
        picks = [pick for pick in r.recommend(user, MOVIE_COUNT, reasons=False) if pick.movie_id != disliked]
        own_mean, other_mean = (
            np.mean([pick.score for pick in picks if get_cluster(pick.movie_id) == index])
            for index in (cluster, other_cluster)
        )
        return own_mean - other_mean

    before = compute_margin()
    r.user_rate_movie(user, disliked, 1)
    assert compute_margin() < before - 0.3


def test_taste_groups_are_connected_components_of_similar_movies():
    # Neighbours are 50° apart, so the first three are connected, although the two ends are dissimilar.
    angles = np.radians([0, 100, 50, 200, 205, 285])
    groups = tastes_among(np.stack([np.cos(angles), np.sin(angles)], axis=1))
    assert [np.flatnonzero(group).tolist() for group in groups] == [[0, 1, 2], [3, 4]]


@for_both_models
@pytest.mark.parametrize("is_new_user", [True, False])
def test_rating_and_undo_change_list_immediately(r, algorithm, is_new_user):
    user = register_user(r, {0: 4, 1: 4}) if is_new_user else 6
    movie, *similar = [movie for movie in range(4, 60, CLUSTER_COUNT) if movie not in r.ratings(user)]
    before, mean_ranks = r.recommend(user, 10, algorithm), {}
    for rating in (1, 5):
        r.user_rate_movie(user, movie, rating)
        mean_ranks[rating] = compute_mean_rank(r, user, similar, algorithm)
        r.undo()
    assert mean_ranks[5] < compute_mean_rank(r, user, similar, algorithm) < mean_ranks[1]
    assert r.recommend(user, 10, algorithm) == before


@for_both_models
def test_stated_likes_apply_without_ratings(r, algorithm):
    picks = r.recommend(register_user(r, likes=["Western"]), 5, algorithm)
    assert all(pick.genres == ("Western",) and "you like" in pick.reasons[0].text for pick in picks)


def test_occupation_applies_without_ratings(r):
    movies = range(5, MOVIE_COUNT, CLUSTER_COUNT)
    cook_rank, vet_rank = (
        compute_mean_rank(r, register_user(r, occupation=occupation), movies, "blend")
        for occupation in ("cook", "vet")
    )
    assert cook_rank < vet_rank - 10


@for_both_models
def test_added_movie_is_ranked_by_its_genres(algorithm):
    with create_cluster_library() as r:
        user = register_user(r, {2: 5, 8: 5, 14: 4})
        r.recommend(user, 1, algorithm)
        comedy, horror = (
            r.add_movie({"title": genre, "year": 1990, "genres": [genre]}) for genre in GENRES[::2]
        )
        assert compute_mean_rank(r, user, [horror], algorithm) < compute_mean_rank(
            r, user, [comedy], algorithm
        )
        listed = get_movie_ids(r.recommend(user, 30))
        assert (horror in listed, comedy in listed) == (True, False)


def test_refit_learns_raters_of_added_movie():
    with create_cluster_library() as r:
        user, movie = register_user(r, {4: 5, 10: 5, 16: 4}), r.add_movie({"title": "New"})
        assert movie not in get_movie_ids(r.recommend(user, 10))
        for rater in range(4, USER_COUNT, CLUSTER_COUNT):
            r.user_rate_movie(rater, movie, 5)
        r.prepare()
        assert movie in get_movie_ids(r.recommend(user, 10))


def test_consecutively_rated_movies_are_linked():
    def compute_margin(pool):
        linked, *others = pool.get(Blend).score(create_viewer({6: 4.0}, 0), np.array([7, 1, 13]))
        return linked - np.mean(others)

    assert (
        compute_margin(create_timestamped_pool()) > compute_margin(create_pool(*generate_clusters())) + 0.15
    )


def test_timeline_separates_users_with_padding():
    times = csr_array(np.array([[30, 10, 20], [0, 0, 0], [0, 9, 5]]))
    assert timeline(times, 1, ignore_progress).tolist() == [-1, 1, 2, 0, -1, -1, 2, 1, -1]


@pytest.mark.parametrize("sample", [1, 0.01])
def test_terms_sum_to_single_user_and_batch_scores(sample):
    pool, movies = create_timestamped_pool(), np.arange(MOVIE_COUNT)
    blend = pool.get(Blend, sample=sample)
    bounds, penalty = blend.ceilings(np.arange(30))
    batch_scores = bounds - penalty(*np.indices(bounds.shape))
    assert (batch_scores <= bounds).all()
    for user, expected in enumerate(batch_scores):
        viewer = pool.data.get_viewer(user)
        assert blend.decompose_scores(viewer, movies).total == pytest.approx(expected, abs=1e-3)
        assert blend.score(viewer, movies) == pytest.approx(expected, abs=1e-3)


def test_explanation_starts_with_rated_movies_and_sums_to_score(r):
    user = register_user(r, {2: 5, 8: 5, 14: 4, 0: 1, 6: 1}, likes=["Horror"], occupation="cook")
    for pick in r.recommend(user, MOVIE_COUNT)[::17]:
        ratings, summary, *_ = r.explain(user, pick.movie_id).workings
        assert (ratings.title, summary.title) == ("Because you rated", f"Blend: {pick.score:.2f} points")
        assert sum_last_column(summary) == pytest.approx(pick.score, abs=0.04)
        assert sum_last_column(ratings) == pytest.approx(float(summary.rows[0][1]), abs=0.04)
        terms = {title: float(term) for title, _, term in ratings.rows}
        for reason in pick.reasons:
            if reason.movie_id is not None:
                assert reason.weight == pytest.approx(terms[f"Film{reason.movie_id}"], abs=0.006)


def test_ease_equals_ridge_regression_of_each_movie_on_the_others():
    user_ids, movie_ids, ratings, *_ = generate_clusters()
    inputs = np.zeros((USER_COUNT, MOVIE_COUNT))
    inputs[user_ids, movie_ids] = np.array([0, -0.3, -0.3, 0.5, 1, 1])[ratings]
    pool = create_pool(user_ids, movie_ids, ratings)
    ease, viewer = pool.get(Ease), pool.data.get_viewer(3)
    penalty = len(ratings) ** 0.5 * np.eye(MOVIE_COUNT - 1)
    for movie in np.flatnonzero(inputs[3] == 0)[::20].tolist():
        others = np.delete(inputs, movie, axis=1)
        weights = np.linalg.solve(others.T @ others + penalty, others.T @ inputs[:, movie])
        (score,) = ease.score(viewer, np.array([movie]))
        assert score == pytest.approx(others[3] @ weights, abs=0.0015)
        assert sum_last_column(ease.workings(viewer, movie)[0]) == pytest.approx(score, abs=0.006)


@pytest.mark.parametrize("options", [{"algorithm": "ease", "films": 30}, {"sample": 0.01}])
def test_size_limits_leave_tail_movies_recommendable(r, options):
    user = register_user(r, dict.fromkeys(range(4, 64, CLUSTER_COUNT), 5))
    assert {get_cluster(pick.movie_id) for pick in r.recommend(user, 6, **options)} == {4}


@pytest.mark.parametrize(("algorithm", "setting"), [("blend", "sample"), ("ease", "ridge")])
def test_setting_out_of_range_is_rejected(r, algorithm, setting):
    with pytest.raises(RecommendareError, match=f"{setting} must be a number from 0.0.* got 0"):
        r.recommend(0, algorithm=algorithm, **{setting: 0})


def test_questions_adapt_to_answers(r):
    user = register_user(r, {4: 5, 10: 4})
    assert get_cluster(r.questions(user)[0].id) == 4
    for movie in range(16, 52, CLUSTER_COUNT):
        r.mark_movie(user, movie, "unseen")
    assert get_cluster(r.questions(user)[0].id) != 4


def test_low_variety_lists_one_movie_of_a_series():
    titles = {2: "Alien", 8: "Aliens", 14: "Alien: Resurrection", 20: "Alien 3"}
    with create_cluster_library(titles) as r:
        user = register_user(r, {26: 5, 32: 5, 38: 4})
        plain, varied = (
            set(get_movie_ids(r.recommend(user, 6, filters=Filters(variety=variety)))) for variety in (0, 0.4)
        )
        assert len(plain & set(titles)) >= 3
        assert len(varied & set(titles)) == 1


def test_threaded_batch_lists_equal_serial_lists(monkeypatch):
    pipeline, users = create_pool(*generate_clusters()).get_pipeline("blend"), np.arange(USER_COUNT)
    serial = rank_for_users(pipeline, users, 10)
    monkeypatch.setattr("recommendare.models.ranking.BLOCK_CELLS", 1)
    monkeypatch.setattr("recommendare.models.linalg.MIN_PARALLEL_RATINGS", 1)
    threaded = rank_for_users(pipeline, users, 10)
    assert list(map(set, threaded)) == list(map(set, serial))


def test_batch_lists_reflect_each_change_and_undo():
    with create_cluster_library() as r:
        before = r.recommend_many(count=30)
        r.rate_movies(6, dict.fromkeys(list(r.ratings(6))[::2], 1))
        r.update_user(7, {"likes": ["Western"], "occupation": "cook"})
        users = [5, 6, 7, register_user(r, {2: 5, 8: 1})]
        for _ in range(2):
            assert r.recommend_many(users, 30) == {
                user: get_movie_ids(r.recommend(user, 30)) for user in users
            }
        for _ in range(4):
            r.undo()
        assert r.recommend_many(count=30) == before


def test_popularity_outweighs_random_cooccurrence_in_very_sparse_data():
    rng, weights = np.random.default_rng(0), 1 / np.arange(3, 303)
    movie_ids = np.concatenate(
        [rng.choice(300, 3, replace=False, p=weights / weights.sum()) for _ in range(600)]
    )
    pool = create_pool(np.repeat(np.arange(600), 3), movie_ids, rng.integers(4, 6, len(movie_ids)))
    scores = pool.get(Blend).score_people(np.arange(600))
    assert (scores.argsort(axis=1)[:, -10:] < 20).mean() > 0.95
