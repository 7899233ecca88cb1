"""The names and descriptions of the evaluation metrics and protocols.

The command line and the app import this module at start-up, so the computations are elsewhere:
`recommendare.evaluation` for movies, and `recommendare.graph.trials` for friends.
"""

from dataclasses import dataclass, replace

DEFAULT_EVALUATED_ALGORITHMS = ("blend", "factors", "ease", "slope-one", "baseline", "popular")
DEFAULT_COMPARED_ALGORITHMS = ("blend", "ease", "factors")
MAX_TRIALS = 10_000_000

USER_GROUPS = {"warm": "people with training ratings", "cold": "people with no training ratings"}
COLD_PREFIX = "cold_"
"""The prefix of the metrics over cold users, in a run that has user groups."""
DISCARD_NOTE = (
    "A discard is a hidden friend who is not a candidate (no mutual friend is left). MRR and Hits count it "
    "as a miss; Mean rank, Cand MRR and Cand hits exclude it."
)


@dataclass(frozen=True)
class Metric:
    """A column of a results table. `name` is its stored key, and `kinds` holds `films`, `friends` or both."""

    name: str
    title: str
    kinds: tuple[str, ...]
    format_spec: str
    higher_is_better: bool
    description: str
    group: str | None = None
    """`warm` or `cold`, if the metric covers only that user group."""

    @property
    def base_name(self) -> str:
        """The name without the prefix of a user group, such as `cold_`."""
        return self.name.removeprefix(COLD_PREFIX)

    def __str__(self) -> str:
        return f"{self.title} — {self.description}"

    def format_value(self, value: float | None) -> str:
        """Return `value` as a table shows it."""
        return "" if value is None else format(value, self.format_spec)


@dataclass(frozen=True)
class EvaluationProtocol:
    """A way to hold out test data. It reads the `Plan` fields in `options`, the algorithms and the seed."""

    name: str
    kind: str
    options: tuple[str, ...]
    description: str


_MOVIES, _FRIENDS, _BOTH = ("films",), ("friends",), ("films", "friends")
_MAXIMISE, _MINIMISE = True, False

# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("ndcg", "nDCG", _MOVIES, ".4f", _MAXIMISE,
           "How near a list comes to the best possible; liked test films count more near the top."),
    Metric("rmse", "RMSE", _MOVIES, ".4f", _MINIMISE,
           "The typical error of a predicted rating, with large errors counting extra."),
    Metric("mae", "MAE", _MOVIES, ".4f", _MINIMISE,
           "The mean error of a predicted rating."),
    Metric("precision", "Prec", _MOVIES, ".3f", _MAXIMISE,
           "Precision: the share of a list's positions that hold a liked test film."),
    Metric("recall", "Recall", _MOVIES, ".3f", _MAXIMISE,
           "The share of a person's liked test films that are listed."),
    Metric("mrr", "MRR", _BOTH, ".3f", _MAXIMISE,
           "Mean reciprocal rank: 1 if what was hidden comes first, 1/2 if second, and 0 for a miss."),
    Metric("duds", "Duds", _MOVIES, ".2f", _MINIMISE,
           "How many films in a list have a test rating of at most two fifths of the maximum rating."),
    Metric("coverage", "Cover", _MOVIES, ".1%", _MAXIMISE,
           "Coverage: the share of the catalogue that is in any list."),
    Metric("novelty", "Novel", _MOVIES, ".2f", _MAXIMISE,
           "Novelty, in bits: 1 for a film that half of all people rated, 2 for a quarter, and so on."),
    Metric("fallback", "Fallb", _MOVIES, ".1%", _MINIMISE,
           "Fallback: the share of test ratings for which a simpler method had to answer."),
    Metric("mean_rank", "Mean rank", _FRIENDS, ".2f", _MINIMISE,
           "The hidden friend's mean rank among the suggestions, leaving out the discards."),
    Metric("hit_rate", "Hits", _FRIENDS, ".1%", _MAXIMISE,
           "Hit rate: how often the hidden friend is within the list's length. A discard is a miss."),
    Metric("discards", "Discards", _FRIENDS, ",.0f", _MINIMISE,
           "The trials in which the two had no friend left in common, and so could not be suggested."),
    Metric("candidate_mrr", "Cand MRR", _FRIENDS, ".3f", _MAXIMISE,
           "MRR over candidates only: discards are excluded."),
    Metric("candidate_hit_rate", "Cand hits", _FRIENDS, ".1%", _MAXIMISE,
           "Hit rate over candidates only: discards are excluded."),
    Metric("wins", "Wins", _FRIENDS, ",.0f", _MAXIMISE,
           "The trials in which it ranked the hidden friend higher than the first algorithm named."),
    Metric("losses", "Losses", _FRIENDS, ",.0f", _MINIMISE,
           "The trials in which it ranked the hidden friend lower than the first algorithm named."),
    Metric("ties", "Ties", _FRIENDS, ",.0f", _MAXIMISE,
           "The trials in which it and the first algorithm gave the same rank."),
    Metric("fit_seconds", "Fit s", _BOTH, ".2f", _MINIMISE,
           "Seconds spent fitting, over all folds."),
    Metric("score_seconds", "Score s", _BOTH, ".2f", _MINIMISE,
           "Seconds spent predicting and listing, over all folds."),
)}

PROTOCOLS = {protocol.name: protocol for protocol in (
    EvaluationProtocol("k-fold", "films", ("folds", "count", "people"),
                       "Split the ratings at random into folds; test on each in turn"),
    EvaluationProtocol("publisher", "films", ("count", "people"),
                       "The folds that came with the data set, such as u1 to u5"),
    EvaluationProtocol("time", "films", ("count", "people"),
                       "Train on the past; test on the latest fifth of all ratings"),
    EvaluationProtocol("latest", "films", ("count", "people"),
                       "Test on the latest fifth of each person's own ratings"),
    EvaluationProtocol("newcomer", "films", ("given", "folds", "count", "people"),
                       "A fifth of people join anew with a few ratings"),
    EvaluationProtocol("files", "films", ("train", "test", "count", "people"),
                       "Your own training and test files"),
    EvaluationProtocol("removal", "friends", ("trials", "count"),
                       "The classic test: remove a friendship, and look for it"),
    EvaluationProtocol("hidden-tenth", "friends", ("count",),
                       "Hide a tenth of the friendships, and look for them"),
)}
# fmt: on

PROTOCOL_OPTIONS = ("folds", "given", "trials", "people", "train", "test")
"""The `Plan` fields that only some protocols read."""


def _build_grouped_metrics() -> dict[str, Metric]:
    timings = [METRICS["fit_seconds"], METRICS["score_seconds"]]
    metrics = [
        replace(
            metric,
            name=COLD_PREFIX + metric.name if group == "cold" else metric.name,
            title=f"{group.title()} {metric.title}",
            description=f"{metric.description} Only {users} count.",
            group=group,
        )
        for group, users in USER_GROUPS.items()
        for metric in METRICS.values()
        if "films" in metric.kinds and metric not in timings
    ]
    # Both groups' primary metrics come first, so that a narrow table shows both groups.
    metrics.sort(key=lambda metric: metric.base_name not in ("ndcg", "rmse"))
    return {metric.name: metric for metric in (*metrics, *timings)}


GROUPED_METRICS = _build_grouped_metrics()
"""The metrics of a run that reports warm and cold users separately. Warm metrics have no prefix."""
