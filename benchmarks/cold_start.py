"""The parts of `benchmarks.ranking` that measure users whom the fit has not seen."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.common import Measurement
from benchmarks.peer_process import PeerCall
from benchmarks.splits import History, Rating, Split, compute_list_metrics, group_by_user
from recommendare import Recommendare

HISTORY_LENGTHS = (3, 5, 10)
QUESTION_COUNTS = (10, 20)
MAX_NEWCOMERS = 200
# Two tastes: each is seeded by one of the most liked movies, and described by its `ease` list.
TASTE_COUNT, SEED_POOL_SIZE, NEIGHBOUR_COUNT, TASTE_LIST_LENGTH = 60, 500, 12, 300
# Two tastes are unrelated if this many leading movies of their lists are disjoint.
DISJOINT_PREFIX_LENGTH = 20


@dataclass(frozen=True)
class NewcomerSplit:
    train: list[Rating]
    newcomers: dict[str, History]


def remove_newcomers(ratings_file: Path, has_catalogue: bool) -> NewcomerSplit:
    """Rewrite `ratings_file` without the users whose id is a multiple of 5."""
    kept_lines, train, held_out = [], [], []
    for line in ratings_file.read_text().splitlines():
        user_id, movie_id, rating, *_ = re.split("\t|::|,", line)
        if user_id.isdigit() and int(user_id) % 5 == 0:
            held_out.append((user_id, movie_id, float(rating)))
            continue
        kept_lines.append(line)
        if user_id.isdigit():
            train.append((user_id, movie_id, float(rating)))
    ratings_file.write_text("\n".join(kept_lines) + "\n")
    # Without a catalogue, a movie that only newcomers rated does not exist.
    if not has_catalogue:
        movie_ids = {movie_id for _, movie_id, _ in train}
        held_out = [row for row in held_out if row[1] in movie_ids]
    newcomers = sorted(group_by_user(held_out).items(), key=lambda item: int(item[0]))
    return NewcomerSplit(train, dict(newcomers[:MAX_NEWCOMERS]))


def _split_history(history: History, count: int, rng: np.random.Generator) -> tuple[History, History]:
    """Return `count` random ratings, and the rest."""
    sampled = set(rng.permutation(sorted(history))[:count].tolist())
    known = {id: rating for id, rating in history.items() if id in sampled}
    return known, {id: rating for id, rating in history.items() if id not in sampled}


def _get_demographics(r: Recommendare, user_id: str) -> dict[str, object]:
    if not r.has_user(user_id):
        return {}
    user = r.user(user_id)
    return {"age": user.age, "gender": user.gender, "occupation": user.occupation}


def _sort_by_frequency(movie_ids: list[str]) -> list[str]:
    return [movie_id for movie_id, _ in Counter(sorted(movie_ids)).most_common()]


def measure_newcomers(
    call_peer: PeerCall, r: Recommendare, split: NewcomerSplit, draw_count: int
) -> Iterator[Measurement]:
    """If the data set has demographics, each newcomer is measured both without and with their own."""
    scale = r.info().scale
    profile_sets = {"": [{} for _ in split.newcomers]}
    if r.info().occupations:
        profile_sets[", with a profile"] = [_get_demographics(r, user_id) for user_id in split.newcomers]
    for length in HISTORY_LENGTHS:
        rngs = map(np.random.default_rng, range(draw_count))
        trials = [
            _split_history(history, length, rng) for rng in rngs for history in split.newcomers.values()
        ]
        known, tests = zip(*trials, strict=True)
        peer_lists = call_peer("implicit_jobs.recommend_for_histories", split.train, known)
        peer_ndcg, _ = compute_list_metrics(zip(peer_lists, tests, strict=True), scale)
        for suffix, profiles in profile_sets.items():
            test_by_user = {}
            for profile, (ratings, test) in zip(profiles * draw_count, trials, strict=True):
                user_id = r.register_user(profile)
                r.rate_movies(user_id, ratings)
                test_by_user[user_id] = test
            lists = r.recommend_many(test_by_user)
            ndcg, _ = compute_list_metrics(((lists[id], test) for id, test in test_by_user.items()), scale)
            yield Measurement(
                f"nDCG of a newcomer, {length} ratings{suffix}", ndcg, "ALS", peer_ndcg, "score"
            )


def measure_quick_start(r: Recommendare, split: NewcomerSplit) -> Iterator[Measurement]:
    """Each newcomer answers from a random half of their ratings, and the other half is the test set.

    A question about a test movie is skipped and not counted, so both strategies share the test set.
    """
    rng, scale = np.random.default_rng(0), r.info().scale
    halves = [_split_history(history, len(history) // 2, rng) for history in split.newcomers.values()]
    tests = [test for _, test in halves]
    most_rated = _sort_by_frequency([movie_id for _, movie_id, _ in split.train])
    strategies = [[_run_interview(r, *half, order) for half in halves] for order in (None, most_rated)]
    for count in QUESTION_COUNTS:
        ndcgs, rating_counts = [], []
        for interviews in strategies:
            lists, counts = zip(*(interview[count] for interview in interviews), strict=True)
            ndcgs.append(compute_list_metrics(zip(lists, tests, strict=True), scale)[0])
            rating_counts.append(mean(counts))
        for task, (ours, baseline) in (("nDCG", ndcgs), ("movies rated", rating_counts)):
            yield Measurement(f"{task} after {count} questions", ours, "most rated first", baseline, "score")


def _run_interview(
    r: Recommendare, known: History, test: History, fixed_order: list[str] | None
) -> dict[int, tuple[list, int]]:
    """Return the top ten and the number of ratings after each of `QUESTION_COUNTS` questions."""
    user_id, skipped, results = r.register_user(), set(test), {}

    def find_question(count: int) -> str | None:
        offered = fixed_order or [str(movie.id) for movie in r.questions(user_id, count)]
        return next((movie_id for movie_id in offered if movie_id not in skipped), None)

    for question_count in range(1, max(QUESTION_COUNTS) + 1):
        movie_id = find_question(min(len(test), 60) + 1) or find_question(len(test) + 1)
        skipped.add(movie_id)
        if movie_id in known:
            r.user_rate_movie(user_id, movie_id, known[movie_id])
        else:
            r.mark_movie(user_id, movie_id, "unseen")
        if question_count in QUESTION_COUNTS:
            top_ten = [pick.movie_id for pick in r.recommend(user_id, reasons=False)]
            results[question_count] = top_ten, len(r.ratings(user_id))
    return results


def measure_two_tastes(call_peer: PeerCall, r: Recommendare, split: Split) -> Iterator[Measurement]:
    """Generated newcomers give the top rating to three movies of one taste and three of another."""
    rng, scale = np.random.default_rng(1), r.info().scale
    most_liked = _sort_by_frequency([id for _, id, rating in split.train if rating >= scale.like_threshold])

    def recommend(favourites: list[str], count: int, algorithm: str) -> list[str]:
        user_id = r.register_user()
        r.rate_movies(user_id, dict.fromkeys(favourites, scale.top))
        return [str(pick.movie_id) for pick in r.recommend(user_id, count, algorithm, reasons=False)]

    tastes = []
    for seed_movie in rng.permutation(most_liked[:SEED_POOL_SIZE])[:TASTE_COUNT].tolist():
        neighbours = [str(pick.movie_id) for pick in r.similar(seed_movie, NEIGHBOUR_COUNT)]
        favourites = [seed_movie, *rng.permutation(neighbours)[:2].tolist()]
        tastes.append(favourites + recommend(favourites, TASTE_LIST_LENGTH, "ease"))
    prefix = slice(DISJOINT_PREFIX_LENGTH)
    pairs = [(a, b) for a, b in combinations(tastes, 2) if set(a[prefix]).isdisjoint(b[prefix])]
    pairs = [pairs[index] for index in rng.permutation(len(pairs))[:MAX_NEWCOMERS]]
    histories = [dict.fromkeys(a[:3] + b[:3], scale.top) for a, b in pairs]
    our_lists = [recommend(list(history), 10, "blend") for history in histories]
    peer_lists = call_peer("implicit_jobs.recommend_for_histories", split.train, histories)
    ours, peer = (
        np.array(list(map(_count_minority, lists, pairs, strict=True))) for lists in (our_lists, peer_lists)
    )
    yield Measurement("two tastes: movies of the minority taste", ours.mean(), "ALS", peer.mean(), "score")
    yield Measurement("two tastes: lists without it", (ours == 0).mean(), "ALS", (peer == 0).mean(), "score")


def _count_minority(movie_ids: list[str], tastes: tuple[list[str], list[str]]) -> int:
    """A movie belongs to the taste whose list ranks it higher."""
    first, second = (np.array([[*taste, id].index(id) for id in movie_ids]) for taste in tastes)
    return int(min((first < second).sum(), (first > second).sum()))
