"""Intervals and verdicts, from synthetic per-user scores."""

import numpy as np
import pytest

from recommendare.evaluation.bootstrap import compute_verdicts, summarise_trials
from recommendare.evaluation.evaluator import TrialResult
from recommendare.evaluation.plans import ModelSpec
from recommendare.results.experiment_definitions import GROUPED_METRICS, METRICS
from recommendare.results.experiments import Plan


def summarise_ratios(name, **ratios):
    return summarise_trials(ModelSpec(name, name, {}), [TrialResult(ratios)], Plan(), is_pooled=False)


def summarise_ndcg(name, scores):
    return summarise_ratios(name, ndcg=np.array([scores, np.ones(len(scores))]))


def compute_ndcg_verdict(**scores_by_model):
    summaries = [summarise_ndcg(name, scores) for name, scores in scores_by_model.items()]
    (verdict,) = compute_verdicts(summaries, "people", METRICS.values())
    return verdict


def test_bootstrap_is_paired():
    rng = np.random.default_rng(0)
    scores = rng.random(400)
    low, high = summarise_ndcg("worse", scores).result.intervals["ndcg"]
    assert (high - low) / 2 == pytest.approx(1.96 * scores.std() / 20, rel=0.1)
    assert (
        compute_ndcg_verdict(worse=scores, better=scores + 0.002 + rng.normal(0, 0.002, 400)).winner
        == "better"
    )


def test_false_positive_rate_is_low():
    rng = np.random.default_rng(1)
    verdicts = [compute_ndcg_verdict(first=rng.random(40), second=rng.random(40)) for _ in range(40)]
    assert sum(verdict.winner is not None for verdict in verdicts) <= 5


def test_equal_scores_and_small_samples_have_no_winner():
    assert "too close to call" in compute_ndcg_verdict(first=np.ones(20), second=np.ones(20)).text
    assert compute_ndcg_verdict(first=np.ones(5), second=np.zeros(5)).winner is None


def test_each_user_group_has_its_own_winner():
    is_warm = np.repeat([1.0, 0.0], [10, 30])
    summaries = [
        summarise_ratios(name, ndcg=np.outer([warm, 1], is_warm), cold_ndcg=np.outer([cold, 1], 1 - is_warm))
        for name, warm, cold in (("ease", 0.5, 0.1), ("popular", 0.2, 0.3))
    ]
    verdicts = compute_verdicts(summaries, "people", GROUPED_METRICS.values())
    assert [verdict.text.split(":")[0] for verdict in verdicts] == [
        "ease makes the best lists for people with training ratings (Warm nDCG 0.5000)",
        "popular makes the best lists for people with no training ratings (Cold nDCG 0.3000)",
    ]
