"""Offline evaluation and comparison of algorithms. The modules, in the order of an experiment:

- `plans`: validates a `Plan`, and expands it into model specs.
- `snapshot`, `splits`: copy the ratings, and split them into folds.
- `evaluator`: the protocol that `movies` and `friends` implement, each with its metrics.
- `experiment`: schedules the trials on one of the `executors`, and builds the `Run`.
- `bootstrap`: aggregates the trials into metrics, intervals and verdicts.
- `reports`: exports a run.

`comparison` is separate: it puts one user's lists side by side.
"""

lazy from recommendare.evaluation.comparison import compare_friend_lists, compare_movie_lists
lazy from recommendare.evaluation.evaluator import Evaluator
lazy from recommendare.evaluation.experiment import Experiment
lazy from recommendare.evaluation.friends import FriendEvaluator
lazy from recommendare.evaluation.movies import MovieEvaluator
lazy from recommendare.evaluation.plans import (
    ModelSpec,
    build_plan,
    expand_compared_specs,
    reject_unused_options,
)
lazy from recommendare.evaluation.reports import format_run
lazy from recommendare.evaluation.snapshot import DEFAULT_MAX_USERS, LibrarySnapshot, sample_sorted
lazy from recommendare.evaluation.splits import get_unsupported_reason
