"""The evaluation of movie models. They are fitted and queried by the same code that serves requests."""

import hashlib
from time import perf_counter

import numpy as np

from recommendare.data import Dataset
from recommendare.evaluation.evaluator import Trial, TrialResult, scale_progress
from recommendare.evaluation.snapshot import sample_sorted
from recommendare.evaluation.splits import Fold, Split, describe_protocol, get_rating_users, split_ratings
from recommendare.models import ModelPool, Pipeline, rank_for_users
from recommendare.progress import Progress
from recommendare.results.experiment_definitions import COLD_PREFIX
from recommendare.results.experiments import Plan, UserGroup
from recommendare.text import format_count

_MIN_SAMPLED_USERS = 500
# Users between two progress reports, for a model that does not batch its predictions itself.
_USER_BATCH_SIZE = 100


class MovieEvaluator:
    """An `Evaluator` whose parts are the folds of a rating protocol.

    Unless `plan.people` is set, the test users are sampled so that users × movies is at most `max_scores`.
    The constructor raises `InputError` if the protocol cannot split the data, before any worker starts.
    """

    is_pooled = False
    unit_name = "people"

    def __init__(self, dataset: Dataset, plan: Plan, max_scores: int = 100_000_000) -> None:
        metadata = dataset.metadata
        self._dataset, self.plan = dataset, plan
        self.part_count, self.method = describe_protocol(dataset, plan)
        self.work_size, self.notes = metadata.rating_count, list(metadata.notes)
        last_split = split_ratings(dataset, plan, self.part_count - 1)
        max_users = max(max_scores // metadata.movie_count, _MIN_SAMPLED_USERS) if plan.people is None else 0
        self._test_users = sample_sorted(np.arange(metadata.user_count), max_users, plan.seed)
        if (sample_size := len(self._test_users)) < metadata.user_count:
            self.notes.append(f"All are trained on, and a random {sample_size:,} people are judged.")
        self.user_groups: tuple[UserGroup, ...] = ()
        # The users that the metrics with each prefix cover.
        self._users_by_prefix = {"": self._test_users}
        if plan.protocol in ("time", "files"):
            self._group_users(last_split)
        self.notes[:0] = self._explain_missing_list_metrics()

    def compute_fingerprint(self, *, include_times: bool = True) -> str:
        """Return a hash of the arrays. Revision 1 of the protocol `files` hashed no timestamps."""
        excluded = {"facts"} if include_times else {"facts", "ratings.times"}
        digest = hashlib.sha256()
        for name, array in sorted(self._dataset.to_arrays().items()):
            if name not in excluded:
                digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()[:16]

    def evaluate(self, trial: Trial, progress: Progress) -> TrialResult:
        fold = Fold(self._dataset, split_ratings(self._dataset, self.plan, trial.part))
        pool = ModelPool(fold.data)
        pipeline = pool.get_pipeline(trial.spec.algorithm, **trial.spec.settings)
        models = pool.list_fitted_models(pipeline, with_rating_model=False)
        step_count = len(models) + pipeline.predicts_ratings + bool(self.plan.count)
        steps = (scale_progress(progress, step, step_count) for step in range(step_count))

        result, start_time = TrialResult(), perf_counter()
        for model in models:
            pool.training.prepare(model, next(steps))
        result.totals["fit_seconds"] = perf_counter() - start_time
        fold.register_newcomers()

        start_time = perf_counter()
        if pipeline.predicts_ratings:
            self._add_rating_metrics(result, pipeline, fold, next(steps))
        if self.plan.count:
            self._add_list_metrics(result, pipeline, fold, next(steps))
        elif not pipeline.predicts_ratings:
            result.note = f"{pipeline.name} only ranks, so with a count of 0 it has no metrics."
        result.totals["score_seconds"] = perf_counter() - start_time
        return result

    def _add_rating_metrics(
        self, result: TrialResult, pipeline: Pipeline, fold: Fold, progress: Progress
    ) -> None:
        if not (is_tested := np.isin(fold.test_users, self._test_users)).any():
            return
        users, movies = fold.test_users[is_tested], fold.test_movies[is_tested]
        first_rows = np.unique(users, return_index=True)[1]
        boundaries = [] if pipeline.supports_batch_prediction else first_rows[::_USER_BATCH_SIZE][1:].tolist()
        batches = []
        for batch in np.split(np.arange(len(users)), boundaries):
            progress("Predicting", int(batch[0]), len(users))
            batches.append(pipeline.predict_pair_ratings(fold.user_indices[users[batch]], movies[batch]))
        predictions, is_fallback = map(np.concatenate, zip(*batches, strict=True))
        errors = predictions - fold.test_values[is_tested]
        for prefix, group in self._users_by_prefix.items():
            if (rows := np.isin(users, group)).any():
                # The ratio of `rmse` is the mean squared error. The root is taken after aggregation.
                result.ratios[prefix + "rmse"] = self._sum_by_user(users[rows], errors[rows] ** 2)
                result.ratios[prefix + "mae"] = self._sum_by_user(users[rows], abs(errors[rows]))
                result.means[prefix + "fallback"] = float(is_fallback[rows].mean())

    def _add_list_metrics(
        self, result: TrialResult, pipeline: Pipeline, fold: Fold, progress: Progress
    ) -> None:
        metadata, movie_count = self._dataset.metadata, self._dataset.metadata.movie_count
        is_liked = fold.test_values >= metadata.scale.like_threshold
        is_disliked = fold.test_values <= metadata.scale.dislike_threshold
        relevant_counts = np.bincount(fold.test_users[is_liked], minlength=metadata.user_count)
        if not len(users := self._test_users[relevant_counts[self._test_users] > 0]):
            return
        # A short list is padded with the index `movie_count`, which matches no test rating.
        lists = np.full((len(users), self.plan.count), movie_count)
        rankings = rank_for_users(pipeline, fold.user_indices[users], self.plan.count, progress)
        for row, movies in enumerate(rankings):
            lists[row, : len(movies)] = movies
        list_keys = users[:, None] * (movie_count + 1) + lists
        test_keys = fold.test_users * (movie_count + 1) + fold.test_movies
        is_hit, is_listed = np.isin(list_keys, test_keys[is_liked]), lists < movie_count

        scores = compute_ranking_metrics(is_hit, relevant_counts[users])
        scores["duds"] = np.isin(list_keys, test_keys[is_disliked]).sum(axis=1)
        totals = fold.data.ratings.totals
        popularity = totals.movie_counts.clip(min=1) / np.count_nonzero(totals.user_counts)
        novelty_bits = np.append(-np.log2(popularity), 0)[lists].sum(axis=1)
        for prefix, group in self._users_by_prefix.items():
            if not (rows := np.isin(users, group)).any():
                continue
            for name, values in scores.items():
                result.ratios[prefix + name] = self._sum_by_user(users[rows], values[rows])
            lengths = is_listed[rows].sum(axis=1)
            result.ratios[prefix + "novelty"] = self._sum_by_user(users[rows], novelty_bits[rows], lengths)
            result.means[prefix + "coverage"] = len(np.unique(lists[rows][is_listed[rows]])) / movie_count
            if not prefix:
                result.ranks = np.nonzero(is_hit[rows])[1] + 1.0

    def _sum_by_user(
        self, users: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each user's sum of `values` and of `weights` (1 by default), of shape (2, all users)."""
        size = self._dataset.metadata.user_count
        return np.array([np.bincount(users, values, size), np.bincount(users, weights, size)], float)

    def _group_users(self, split: Split) -> None:
        """Separate warm users, who have training ratings, from cold users if the split is a time cutoff."""
        dataset, users = self._dataset, get_rating_users(self._dataset)
        is_warm = np.bincount(users[~split.is_test], minlength=dataset.metadata.user_count) > 0
        is_tested = split.is_test & np.isin(users, self._test_users)
        is_liked = dataset.ratings.values >= dataset.metadata.scale.like_threshold

        def count_group(name: str, rows: np.ndarray) -> UserGroup:
            user_count, list_user_count = len(np.unique(users[rows])), len(np.unique(users[rows & is_liked]))
            return UserGroup(name, user_count, int(rows.sum()), list_user_count)

        warm = count_group("warm", is_tested & is_warm[users])
        cold = count_group("cold", is_tested & ~is_warm[users])
        times = dataset.ratings.times
        is_cutoff = times is not None and times[split.is_test].min() >= times[~split.is_test].max()
        if self.plan.protocol == "time" or (cold.user_count and is_cutoff):
            sample = self._test_users
            self._users_by_prefix = {"": sample[is_warm[sample]], COLD_PREFIX: sample[~is_warm[sample]]}
            self.user_groups = (warm, cold)
            self.notes.insert(
                0,
                f"Warm figures cover those with training ratings ({_describe_size(warm)}), "
                f"and Cold figures those with none ({_describe_size(cold)}).",
            )
        elif cold.user_count:
            # Other splits stay pooled, as other libraries report them.
            proportion = f"{cold.user_count:,} of {warm.user_count + cold.user_count:,}"
            self.notes.append(f"The figures include people with no training ratings: {proportion} tested.")

    def _explain_missing_list_metrics(self) -> list[str]:
        if not self.plan.count:
            return ["No list metrics: count, the list length, is 0."]
        dataset, scale = self._dataset, self._dataset.metadata.scale
        is_relevant = dataset.ratings.values >= scale.like_threshold
        is_relevant &= np.isin(get_rating_users(dataset), self._test_users)
        threshold = f"{scale.like_threshold:.4g} or more (four fifths of the maximum, {scale.top:g})"
        cause = f"has a test rating of {threshold}"
        splits = (split_ratings(dataset, self.plan, fold) for fold in range(self.part_count))
        if not any(is_relevant[split.is_test].any() for split in splits):
            return [f"No list metrics: nobody tested {cause}."]
        return [
            f"No {group.name.title()} list metrics: nobody in that group {cause}."
            for group in self.user_groups
            if group.user_count and not group.list_user_count
        ]


def compute_ranking_metrics(is_hit: np.ndarray, relevant_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each user's nDCG (Järvelin and Kekäläinen, 2002), precision, recall and reciprocal rank at k.

    Args:
        is_hit: Shape (users, k): whether the movie at each rank is relevant.
        relevant_counts: Shape (users,): the number of relevant movies, at least 1.
    """
    k = is_hit.shape[1]
    ranks = np.arange(1, k + 1)
    discounts = 1 / np.log2(ranks + 1)
    return {
        "ndcg": (is_hit * discounts).sum(axis=1) / discounts.cumsum()[np.minimum(relevant_counts, k) - 1],
        "precision": is_hit.sum(axis=1) / k,
        "recall": is_hit.sum(axis=1) / relevant_counts,
        "mrr": (is_hit / ranks).max(axis=1),
    }


def _describe_size(group: UserGroup) -> str:
    users = format_count(group.user_count, "person", "people")
    return f"{users}, {format_count(group.rating_count, 'test rating')}"
