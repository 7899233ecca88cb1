"""The adapter that runs the trials of `recommendare.graph` as an experiment."""

import hashlib
from dataclasses import replace
from time import perf_counter

import numpy as np

from recommendare.evaluation.evaluator import Trial, TrialResult, scale_progress
from recommendare.graph import (
    Graph,
    Trials,
    compute_rank_metrics,
    find_discards,
    get_algorithm,
    sample_trials,
)
from recommendare.progress import Progress
from recommendare.results.experiments import Plan, UserGroup
from recommendare.text import format_count

_MAX_HOLDOUT_TRIALS = 50_000
_BATCH_SIZE = 10_000


class FriendEvaluator:
    """An `Evaluator` whose parts are batches of friend trials. Each batch lies within one training fold."""

    is_pooled = True
    user_groups: tuple[UserGroup, ...] = ()

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.plan = plan
        self.notes: list[str] = []
        self._fingerprint = hashlib.sha256(graph.list_edges().tobytes()).hexdigest()[:16]
        if plan.protocol == "removal":
            trials = sample_trials(graph, "removal", plan.trials or None, plan.seed)
            self.unit_name = "friendships"
            self.method = format_count(plan.trials, "removal")
            if not plan.trials:
                self.method = "each friendship removed once"
        else:
            trials = sample_trials(graph, str(plan.protocol), _MAX_HOLDOUT_TRIALS, plan.seed)
            self.unit_name, self.method = "people", "a hidden tenth of the friendships"
            if len(trials) == _MAX_HOLDOUT_TRIALS:
                self.notes.append(f"A random sample: {_MAX_HOLDOUT_TRIALS:,} of the hidden friends.")
        if not plan.count:
            self.notes.append("No hit rates: count, the list length, is 0.")

        order = np.lexsort(trials.pairs.T[::-1])
        self._batches: list[tuple[Trials, slice]] = []
        for fold in np.unique(trials.folds):
            rows = order[trials.folds[order] == fold]
            subset = replace(trials, pairs=trials.pairs[rows], folds=trials.folds[rows])
            for start in range(0, len(rows), _BATCH_SIZE):
                self._batches.append((subset, slice(start, start + _BATCH_SIZE)))
        self.part_count = len(self._batches)
        needs_training = any(get_algorithm(name).needs_training for name in plan.algorithms)
        self.work_size = graph.edge_count if needs_training or len(trials) > _BATCH_SIZE else 0

    def compute_fingerprint(self) -> str:
        return self._fingerprint

    def evaluate(self, trial: Trial, progress: Progress) -> TrialResult:
        (trials, batch), algorithm = self._batches[trial.part], get_algorithm(trial.spec.algorithm)
        step_count = 2 if algorithm.needs_training else 1
        start_time = perf_counter()
        trials.fit(algorithm, int(trials.folds[0]), scale_progress(progress, 0, step_count))
        fit_end_time = perf_counter()
        ranks = trials.compute_ranks(algorithm, batch, scale_progress(progress, step_count - 1, step_count))
        totals = {
            "discards": float(find_discards(ranks).sum()),
            "fit_seconds": fit_end_time - start_time,
            "score_seconds": perf_counter() - fit_end_time,
        }
        # The bootstrap resamples independent units: an edge, however often it was sampled, or a user.
        unit_keys = trials.pairs[batch] if self.plan.protocol == "removal" else trials.pairs[batch, :1]
        units = np.unique(unit_keys, axis=0, return_inverse=True)[1].ravel()
        ratios = {
            name: np.array([np.bincount(units, values), np.bincount(units, weights)])
            for name, (values, weights) in compute_rank_metrics(ranks, self.plan.count).items()
        }
        return TrialResult(ratios, totals=totals, ranks=ranks.mean(axis=1), note=trials.get_note(algorithm))
