"""Aggregation of trial results, with intervals and verdicts from a paired bootstrap (Efron, 1979)."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from recommendare.evaluation.evaluator import TrialResult
from recommendare.evaluation.plans import ModelSpec
from recommendare.results.experiment_definitions import COLD_PREFIX, USER_GROUPS, Metric
from recommendare.results.experiments import Plan, Result, Verdict

_RESAMPLE_COUNT = 1_000
_RESAMPLE_BATCH_SIZE = 50
# Rounding makes values equal that differ only by the order of summation.
_DECIMALS = 9
_FRIEND_RANK_BINS = (0, 1, 2, 3, 5, 10, 20, 50, 100, np.inf)
# With fewer units, bootstrap intervals are far too narrow.
_MIN_UNIT_COUNT = 10
_MAX_LISTED_MODELS = 4
_WINNER_PHRASES = {
    "ndcg": "makes the best lists",
    "rmse": "predicts ratings best",
    "mean_rank": "places the hidden friend highest",
    "duds": "lists the fewest duds",
    "novelty": "lists the least known films",
}


class ModelSummary(NamedTuple):
    """A model's `Result`, with the data that comparisons between models need."""

    result: Result
    resamples: dict[str, np.ndarray]
    """By metric, its value in each bootstrap resample."""
    unit_counts: dict[str, int]
    """By metric, the number of users or edges that contribute to it."""
    ranks: np.ndarray


def summarise_trials(
    spec: ModelSpec, trials: list[TrialResult], plan: Plan, *, is_pooled: bool
) -> ModelSummary:
    """Aggregate one model's trials. They are concatenated if `is_pooled`, and otherwise averaged as folds."""
    if error := next((trial.error for trial in trials if trial.error), None):
        return ModelSummary(Result(*spec, error=error), {}, {}, np.zeros(0))
    ratios = {}  # By metric, shape (folds, 2, units).
    for name, parts in _group_by_key(trial.ratios for trial in trials).items():
        if (table := np.array([np.hstack(parts)] if is_pooled else parts))[:, 1].any():
            ratios[name] = table
    metrics = {name: float(_average_folds(name, table.sum(axis=2))) for name, table in ratios.items()}
    metrics |= {name: fmean(parts) for name, parts in _group_by_key(trial.means for trial in trials).items()}
    metrics |= {name: sum(parts) for name, parts in _group_by_key(trial.totals for trial in trials).items()}
    resamples, ranks = _resample(ratios, plan.seed), np.concatenate([trial.ranks for trial in trials])
    result = Result(
        *spec,
        metrics={name: round(value, _DECIMALS) for name, value in metrics.items()},
        intervals={name: _compute_interval(values) for name, values in resamples.items()},
        # Without lists, a histogram of zeros would suggest that every list missed.
        ranks=_compute_rank_histogram(ranks, plan) if "mrr" in metrics else {},
    )
    unit_counts = {name: int(table[:, 1].any(axis=0).sum()) for name, table in ratios.items()}
    return ModelSummary(result, resamples, unit_counts, ranks)


def compute_verdicts(
    summaries: list[ModelSummary], unit_name: str, metrics: Iterable[Metric]
) -> tuple[Verdict, ...]:
    """Return a verdict on each of `metrics` for which at least two models have resamples."""
    return tuple(
        _compute_verdict(metric, comparable, unit_name)
        for metric in metrics
        if len(comparable := [summary for summary in summaries if metric.name in summary.resamples]) > 1
    )


def add_win_counts(summary: ModelSummary, baseline: ModelSummary) -> Result:
    """Return the summary's result with its wins, losses and ties against `baseline`, trial by trial."""
    if summary is baseline or summary.result.error or baseline.result.error:
        return summary.result
    counts = {
        "wins": float((summary.ranks < baseline.ranks).sum()),
        "losses": float((summary.ranks > baseline.ranks).sum()),
        "ties": float((summary.ranks == baseline.ranks).sum()),
    }
    return replace(summary.result, metrics={**summary.result.metrics, **counts})


def _group_by_key[T](mappings: Iterable[dict[str, T]]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            groups.setdefault(key, []).append(value)
    return groups


def _average_folds(name: str, sums: np.ndarray) -> np.ndarray:
    """Reduce `sums` (folds, 2, ...) to the metric's mean over the folds that have a denominator."""
    numerators, denominators = sums[:, 0], sums[:, 1]
    with np.errstate(invalid="ignore"):
        values = numerators / denominators
        if name.removeprefix(COLD_PREFIX) == "rmse":
            values = np.sqrt(values)
        return np.where(denominators > 0, values, 0).sum(axis=0) / (denominators > 0).sum(axis=0)


def _resample(ratios: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """Sample units with replacement, each with all of its folds. The shared seed pairs the models."""
    if not ratios:
        return {}
    rng, unit_count = np.random.default_rng([seed, _RESAMPLE_COUNT]), next(iter(ratios.values())).shape[2]
    batches = []
    for _ in range(_RESAMPLE_COUNT // _RESAMPLE_BATCH_SIZE):
        samples = rng.integers(unit_count, size=(_RESAMPLE_BATCH_SIZE, unit_count))
        multiplicities = np.array([np.bincount(row, minlength=unit_count) for row in samples], np.float64).T
        batches.append({name: _average_folds(name, table @ multiplicities) for name, table in ratios.items()})
    return {name: np.concatenate(values) for name, values in _group_by_key(batches).items()}


def _compute_interval(resamples: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval."""
    low, high = np.nanquantile(resamples, [0.025, 0.975]).round(_DECIMALS).tolist()
    return low, high


def _compute_rank_histogram(ranks: np.ndarray, plan: Plan) -> dict[str, int]:
    bin_edges: Iterable[float] = _FRIEND_RANK_BINS
    if plan.kind == "films":
        bin_edges = np.unique(np.linspace(0, plan.count, 11).round()).astype(int).tolist()
    histogram = {}
    for low, high in pairwise(bin_edges):
        suffix = "+" if high == np.inf else f"-{high}" if high > low + 1 else ""
        histogram[f"{low + 1}{suffix}"] = int(((ranks > low) & (ranks <= high)).sum())
    return histogram


def _compute_verdict(metric: Metric, summaries: list[ModelSummary], unit_name: str) -> Verdict:
    """Name a winner if the 95% interval of its lead over every other model lies above 0."""
    name, sign = metric.name, 1 if metric.higher_is_better else -1
    best, *others = sorted(summaries, key=lambda summary: -sign * summary.result.metrics[name])
    if (unit_count := best.unit_counts[name]) < _MIN_UNIT_COUNT:
        reason = f"too few {unit_name} ({unit_count})"
        return Verdict(name, None, f"{metric.title} is too close to call: {reason}.")
    leads = [_compute_interval(sign * (best.resamples[name] - other.resamples[name])) for other in others]
    if tied := [other.result for other, (low, _) in zip(others, leads, strict=True) if low <= 0]:
        return Verdict(name, None, _describe_tie(metric, [best.result, *tied], f"{unit_count:,} {unit_name}"))
    phrase = _WINNER_PHRASES.get(metric.base_name, "is best")
    if metric.group:
        phrase += f" for {USER_GROUPS[metric.group]}"
    low, high, value = map(metric.format_value, (*leads[0], best.result.metrics[name]))
    lead = f"ahead of {others[0].result.label} by {low} to {high}, with 95% confidence"
    return Verdict(name, best.result.label, f"{best.result.label} {phrase} ({metric.title} {value}): {lead}.")


def _describe_tie(metric: Metric, results: list[Result], sample_size: str) -> str:
    listed = results[:_MAX_LISTED_MODELS]
    labels = [f"{result.label} ({metric.format_value(result.metrics[metric.name])})" for result in listed]
    if omitted_count := len(results) - len(listed):
        labels.append(f"{omitted_count} more")
    are_equal = len({result.metrics[metric.name] for result in results}) == 1
    reason = "they are level" if are_equal else f"on {sample_size}, luck could explain the gap"
    return f"{metric.title} is too close to call between {', '.join(labels[:-1])} and {labels[-1]}: {reason}."
