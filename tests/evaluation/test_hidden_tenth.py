"""A hidden friend who is not a candidate is a miss; the metrics without those have their own columns."""

import csv

import pytest

from recommendare import Recommendare
from tests.evaluation.cases import HIDDEN_SEED, write_graph

# Of four trials, two have rank 1.5 and two are discarded.
EXPECTED = {"mrr": 1 / 3, "hit_rate": 0.5, "mean_rank": 1.5, "candidate_mrr": 2 / 3, "candidate_hit_rate": 1}


def test_both_apis_and_csv_count_discards_as_misses(tmp_path):
    graph = write_graph(tmp_path)
    with Recommendare() as r:
        run = r.evaluate(["influence"], "hidden-tenth", graph=graph, seed=HIDDEN_SEED)
        (scores,) = r.friend_trials(graph, ["influence"], protocol="hidden-tenth", seed=HIDDEN_SEED)
        (row,) = csv.DictReader(r.format_run(run, "csv").splitlines())
    assert {name: run["influence"].metrics[name] for name in EXPECTED} == pytest.approx(EXPECTED)
    assert {name: getattr(scores, name) for name in EXPECTED} == pytest.approx(EXPECTED)
    assert {name: float(row[name]) for name in EXPECTED} == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("command", "expected_headings", "expected_row"),
    [
        ("evaluate", "MRR Mean rank Hits Discards Cand MRR Cand hits", "0.333 1.50 50.0% 2 0.667 100.0%"),
        ("friends evaluate", "MRR Hits Mean rank Cand MRR Cand hits", "4 2 0.333 50.0% 1.50 0.667 100.0%"),
    ],
)
def test_both_commands_name_candidate_columns(run, tmp_path, command, expected_headings, expected_row):
    write_graph(tmp_path)
    output = run(f"{command} --graph stars.txt --protocol hidden-tenth --seed {HIDDEN_SEED}").out
    text = " ".join(output.split())
    assert expected_headings in text
    assert f"common-friends {expected_row}" in text
    assert "MRR and Hits count it as a miss" in text


def test_graph_without_candidates_scores_zero(tmp_path):
    (graph := tmp_path / "pairs.txt").write_text("1 2\n3 4\n")
    with Recommendare() as r:
        metrics = r.evaluate(["influence"], "hidden-tenth", graph=graph)["influence"].metrics
    assert (metrics["mrr"], metrics["hit_rate"], "candidate_mrr" in metrics) == (0, 0, False)
