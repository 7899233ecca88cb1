"""An experiment on a large library samples its users, and reports that in a note."""

import numpy as np
import pytest

from recommendare.evaluation import Experiment, LibrarySnapshot, MovieEvaluator
from recommendare.models import Pipeline
from recommendare.results.experiments import Plan
from tests.support.experiments import get_reproducible_results
from tests.support.libraries import create_library, generate_ratings


def test_people_option_samples_users(small_library):
    run = small_library.evaluate(["baseline"], people=15)
    assert run.notes == ("A random sample: 15 of 40 people.",)
    assert get_reproducible_results(run) != get_reproducible_results(small_library.evaluate(["baseline"]))


@pytest.mark.parametrize(("max_users", "expected_count"), [(None, 500), (0, 600)])
def test_ratings_are_predicted_only_for_sampled_users(monkeypatch, max_users, expected_count):
    queried_users, predict = set(), Pipeline.predict_pair_ratings

    def record_users(pipeline, users, movies):
        queried_users.update(np.unique(users).tolist())
        return predict(pipeline, users, movies)

    monkeypatch.setattr(Pipeline, "predict_pair_ratings", record_users)
    plan = Plan(("cosine",), "k-fold", folds=2, count=0, people=max_users)
    rows, movies, _ = generate_ratings(0, 600, 30, density=0.5)
    with create_library(rows, movies) as r:
        dataset = LibrarySnapshot(r.session.library.data, {}).build_dataset(plan)
    experiment = Experiment(MovieEvaluator(dataset, plan, max_scores=1), "r1", "test", generated=True)
    experiment.run_trials(workers=1)
    assert len(queried_users) == expected_count
    is_noted = any("a random 500 people are judged" in note for note in experiment.run.notes)
    assert is_noted == (expected_count == 500)
