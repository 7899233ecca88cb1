"""Runs saved by version 0.1.0 are migrated, and can be repeated. Never regenerate their records."""

import json
from math import log2
from pathlib import Path

import pytest

from recommendare import Recommendare
from recommendare.results.experiments import Run
from tests.evaluation.cases import TEST_ROWS, TRAIN_ROWS, load_all_rows, write_graph, write_split

RECORDS = json.loads(Path(__file__).with_name("runs_revision_1.json").read_text())


@pytest.fixture
def library(tmp_path):
    with Recommendare() as r:
        load_all_rows(r, tmp_path)
        r.load_graph(write_graph(tmp_path))
        for record in RECORDS.values():
            r.session.store.write_record(f"run:{record['id']}", json.dumps(record))
        yield r


def test_hidden_tenth_metrics_move_to_candidate_columns(library):
    run = library.find_run(RECORDS["hidden-tenth"]["id"])
    expected = {"mrr": 1 / 3, "hit_rate": 0.5, "candidate_mrr": 2 / 3, "candidate_hit_rate": 1}
    assert {name: run["influence"].metrics[name] for name in expected} == pytest.approx(expected)
    assert set(run["influence"].intervals) == {"candidate_mrr", "candidate_hit_rate", "mean_rank"}
    assert (run.verdicts[0].metric, run.verdicts[0].text[:8]) == ("candidate_mrr", "Cand MRR")
    assert Run.from_dict(json.loads(library.format_run(run, "json"))) == run


def test_pooled_time_metrics_are_not_labelled_warm(library):
    run = library.find_run(RECORDS["time"]["id"])
    assert run["popular"].metrics["ndcg"] == pytest.approx((1 / log2(3) + 1) / 2)
    assert run.columns[0].title == "nDCG"
    assert run.title.endswith("warm and cold users pooled")


def test_missing_list_metrics_get_note(library):
    notes = {name: " ".join(library.find_run(record["id"]).notes) for name, record in RECORDS.items()}
    assert [name for name in notes if "No list metrics" in notes[name]] == ["no-likes", "sweep"]
    assert "liked test film" in notes["no-likes"]
    assert "count is 0" in notes["sweep"]


@pytest.mark.parametrize(
    ("name", "expected_outcome"),
    [
        ("hidden-tenth", "the same figures"),
        ("removal", "the same figures"),
        ("sweep", "the same figures"),
        ("files", "the same figures"),
        ("time", "that run pooled people with and without training ratings"),
    ],
)
def test_migrated_run_is_shown_and_repeated(library, run, tmp_path, name, expected_outcome):
    write_split(tmp_path, TRAIN_ROWS, TEST_ROWS[:1])
    run_id = RECORDS[name]["id"]
    assert run(f"runs show {run_id}").status == 0
    assert expected_outcome in library.repeat(run_id).notes[0]
