"""The plan and the results of an experiment, and their stored JSON form. Field names are stored keys."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Annotated, Any

from recommendare.limits import MAX_USERS
from recommendare.results.experiment_definitions import (
    COLD_PREFIX,
    DISCARD_NOTE,
    GROUPED_METRICS,
    MAX_TRIALS,
    METRICS,
    PROTOCOLS,
    USER_GROUPS,
    Metric,
)
from recommendare.validation import Range

REVISION = 2
"""The revision of the evaluation method. Revision 1 excluded non-candidates from the MRR and hit rate of
`hidden-tenth`, pooled warm and cold users, and dropped the timestamps of a training file."""


@dataclass(frozen=True)
class Plan:
    """The specification of an experiment. `Recommendare.create_plan` validates and normalises it.

    Attributes:
        algorithms: Names, optionally with settings, as in `cosine:neighbours=20`.
        protocol: How test data is held out. None is the default for the data.
        seed: The seed of the split, the samples, the bootstrap and any randomised algorithm.
        count: The length of the evaluated lists. With 0, only predicted ratings are evaluated.
        folds: The number of folds of `k-fold`, or of repetitions of `newcomer`.
        given: The number of training ratings of each newcomer.
        trials: The number of edges that `removal` samples. 0 removes each edge once.
        people: The maximum number of users. 0 is all, and None samples a large library.
        sweep: A grid of settings, as in `neighbours=1,3 seed=0,1`.
        train: The training file of the protocol `files`.
        test: The test file of the protocol `files`.
        graph: The name or file of the graph of a friend experiment.
    """

    algorithms: tuple[str, ...] = ()
    protocol: str | None = None
    seed: Annotated[int, Range(0, 2**32 - 1)] = 0
    count: Annotated[int, Range(0, 1_000)] = 10
    folds: Annotated[int, Range(1, 100)] = 5
    given: Annotated[int, Range(0, 10_000)] = 5
    trials: Annotated[int, Range(0, MAX_TRIALS)] = 100
    people: Annotated[int, Range(0, MAX_USERS)] | None = None
    sweep: str | None = None
    train: str | None = None
    test: str | None = None
    graph: str | None = None

    @property
    def kind(self) -> str:
        """`films` or `friends`."""
        if self.protocol in PROTOCOLS:
            return PROTOCOLS[self.protocol].kind
        return "friends" if self.graph else "films"

    @property
    def sweep_grid(self) -> dict[str, list[str]]:
        """The values of each swept setting. The plan must be normalised."""
        axes = (axis.partition("=") for axis in (self.sweep or "").split())
        return {setting: values.split(",") for setting, _, values in axes}


@dataclass(frozen=True)
class UserGroup:
    """The test users who have training ratings (`warm`) or none (`cold`).

    `rating_count` counts their test ratings, and `list_user_count` the users with a liked one.
    """

    name: str
    user_count: int
    rating_count: int
    list_user_count: int


@dataclass(frozen=True)
class Result:
    """The metrics of one algorithm with one choice of settings.

    Attributes:
        metrics: The values, by name. A metric that does not apply is absent.
        intervals: The 95% bootstrap intervals, by metric.
        ranks: A histogram of the ranks at which held-out movies or friends were found.
        error: Why the algorithm has no metrics, if it failed.
    """

    label: str
    algorithm: str
    settings: Mapping[str, Any]
    metrics: Mapping[str, float] = field(default_factory=dict)
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    ranks: Mapping[str, int] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Verdict:
    """The best result on one metric. `winner` is its label, or None if the lead is not significant."""

    metric: str
    winner: str | None
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Run:
    """The record of an experiment. `run[label]` is one of its results.

    Attributes:
        created: The start time, in UTC and ISO 8601.
        source: The name of the library or graph.
        generated: Whether the data is synthetic.
        fingerprint: A hash of the data.
        unfinished: The labels of the algorithms that are still running, or were cancelled.
        user_groups: If present, the metrics named `cold_…` cover the cold users, and the others the warm.
        revision: The revision of the evaluation method.
    """

    id: str
    created: str
    plan: Plan
    source: str
    generated: bool
    fingerprint: str
    version: str
    method: str
    notes: tuple[str, ...] = ()
    results: tuple[Result, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    unfinished: tuple[str, ...] = ()
    user_groups: tuple[UserGroup, ...] = ()
    revision: int = REVISION

    def __getitem__(self, label: str) -> Result:
        return {result.label: result for result in self.results}[label]

    @property
    def title(self) -> str:
        """The data set or graph, and the protocol."""
        return f"{self.source}{' (generated)' if self.generated else ''} · {self.method}"

    @property
    def local_time(self) -> str:
        """`created` in the local time zone, to the minute."""
        return f"{datetime.fromisoformat(self.created).astimezone():%Y-%m-%d %H:%M}"

    @property
    def provenance(self) -> str:
        """A sentence with the seed, data fingerprint and version that reproduce the run."""
        lists = f", lists of {self.plan.count}" if self.plan.count else ""
        inputs = f"seed {self.plan.seed}{lists}, data {self.fingerprint}, version {self.version}"
        return f"Run {self.id} of {self.local_time}: {inputs}."

    @property
    def metric_definitions(self) -> list[Metric]:
        """Every metric that a run of this kind can have, in display order."""
        metrics = GROUPED_METRICS if self.user_groups else METRICS
        return [metric for metric in metrics.values() if self.plan.kind in metric.kinds]

    @property
    def columns(self) -> list[Metric]:
        """The metrics that at least one result has."""
        names = {name for result in self.results for name in result.metrics}
        return [metric for metric in self.metric_definitions if metric.name in names]

    @property
    def column_groups(self) -> list[tuple[str, list[Metric]]]:
        """`columns` as (title, metrics) for each user group, then the metrics of no group."""
        titles: dict[str | None, str] = {
            group.name: f"{group.name.title()}: {USER_GROUPS[group.name]} ({group.user_count:,})"
            for group in self.user_groups
        }
        titles[None] = "Timings" if self.user_groups else ""
        return [
            (title, metrics)
            for group, title in titles.items()
            if (metrics := [metric for metric in self.columns if metric.group == group])
        ]

    @property
    def headlines(self) -> list[Verdict]:
        """The verdicts on the primary metrics: nDCG and RMSE, or MRR and mean rank for friends."""
        primary = ("mrr", "mean_rank") if self.plan.kind == "friends" else ("ndcg", "rmse")
        names = [*primary, *(COLD_PREFIX + name for name in primary)]
        return [verdict for name in names for verdict in self.verdicts if verdict.metric == name]

    @property
    def win_loss_summaries(self) -> list[str]:
        """A sentence on each friend algorithm's wins, losses and ties against the first one."""
        return [
            f"Trial by trial against {self.results[0].label}, {result.label} won {metrics['wins']:,.0f}, "
            f"lost {metrics['losses']:,.0f} and tied {metrics['ties']:,.0f}."
            for result in self.results
            if "wins" in (metrics := result.metrics)
        ]

    @property
    def all_notes(self) -> list[str]:
        """`notes`, with the failed and cancelled algorithms and the definition of a discard."""
        notes = [f"{result.label} failed. {result.error}" for result in self.results if result.error]
        if self.unfinished:
            notes.append(f"Stopped before these finished: {', '.join(self.unfinished)}.")
        notes += self.notes
        if any(result.metrics.get("discards") for result in self.results):
            notes.append(DISCARD_NOTE)
        return notes

    def get_column_width(self, metric: Metric) -> int:
        """Return the length of the longest text in a metric's column, including its title."""
        cells = (metric.format_value(result.metrics.get(metric.name)) for result in self.results)
        return max(map(len, [metric.title, *cells]))

    def ordered(self, metric: str | None = None, *, reverse: bool = False) -> list[Result]:
        """Return the results, best first by `metric` or else in plan order. Those without it come last."""
        if metric is None:
            return list(reversed(self.results) if reverse else self.results)
        descending = METRICS[metric.removeprefix(COLD_PREFIX)].higher_is_better != reverse
        measured = [result for result in self.results if metric in result.metrics]
        measured.sort(key=lambda result: result.metrics[metric], reverse=descending)
        return measured + [result for result in self.results if metric not in result.metrics]

    def curves(self, metric: str, setting: str | None = None) -> dict[str, list[tuple[Any, float]]]:
        """Return (setting value, metric value) points along `setting`, by default the first swept one.

        There is a curve for each algorithm and each combination of the other swept settings.
        """
        setting = setting or next(iter(self.plan.sweep_grid), None)
        curves: dict[str, list[tuple[Any, float]]] = {}
        for result in self.results:
            if setting and setting in result.settings and metric in result.metrics:
                name, _, assignments = result.label.partition(":")
                others = ",".join(text for text in assignments.split(",") if text.split("=")[0] != setting)
                point = (result.settings[setting], result.metrics[metric])
                curves.setdefault(f"{name}:{others}" if others else name, []).append(point)
        return curves

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON form. Each metric is a key of its result, and is None where it does not apply."""
        record = asdict(self)
        for result in record["results"]:
            metrics = result.pop("metrics")
            trailing = {key: result.pop(key) for key in ("intervals", "ranks", "error")}
            result |= {metric.name: metrics.get(metric.name) for metric in self.metric_definitions} | trailing
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Run:
        """Parse the JSON form of any revision."""
        if "revision" not in record:
            record = _migrate_revision_1(record)
        results = tuple(
            Result(
                result["label"],
                result["algorithm"],
                result["settings"],
                {name: result[name] for name in METRICS | GROUPED_METRICS if result.get(name) is not None},
                {name: (low, high) for name, (low, high) in result["intervals"].items()},
                result["ranks"],
                result["error"],
            )
            for result in record["results"]
        )
        nested = {
            "plan": Plan(**record["plan"] | {"algorithms": tuple(record["plan"]["algorithms"])}),
            "results": results,
            "verdicts": tuple(Verdict(**verdict) for verdict in record["verdicts"]),
            "notes": tuple(record["notes"]),
            "unfinished": tuple(record["unfinished"]),
            "user_groups": tuple(UserGroup(**group) for group in record["user_groups"]),
        }
        return cls(**{**record, **nested})


@dataclass(frozen=True)
class TrialProgress:
    """The progress of an unfinished algorithm. `seconds_left` is None until it can be estimated."""

    label: str
    fraction_done: float
    seconds_left: float | None
    started: bool


type RunObserver = Callable[[Run, Sequence[TrialProgress]], object]
"""Receives the partial run ten times a second. Raise `CancelledError` in it to stop the experiment."""


def _migrate_revision_1(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record in the current form, with each stored value under the metric that describes it."""
    run: dict[str, Any] = deepcopy(dict(record)) | {"revision": 1, "user_groups": []}
    notes = run["notes"] = list(run["notes"])
    finished = [result for result in run["results"] if not result["error"]]
    if run["plan"]["protocol"] == "hidden-tenth":
        _rescale_candidate_metrics(run, finished)
        notes.append(
            "MRR and Hits were rescaled from the Cand columns. "
            "Repeat the run for their intervals and verdicts."
        )
    elif run["plan"]["protocol"] == "time":
        run["method"] += ", warm and cold users pooled"
        notes.append(
            "These figures pool people with and without training ratings. Repeat the run to separate them."
        )
    if finished and all(result.get("ndcg", 0) is None for result in finished):
        cause = "nobody tested has a liked test film" if run["plan"]["count"] else "count is 0"
        notes.append(f"No list metrics: {cause}.")
    return run


def _rescale_candidate_metrics(run: dict[str, Any], finished: list[dict[str, Any]]) -> None:
    """Move the stored MRR and hit rate to the candidate metrics, and rescale them to all trials.

    The bootstrap resamples were not stored, so the rescaled metrics have no intervals or verdicts.
    """
    candidate_names = {"mrr": "candidate_mrr", "hit_rate": "candidate_hit_rate"}
    for result in finished:
        candidate_count = sum(result["ranks"].values())
        candidate_fraction = candidate_count / (candidate_count + result["discards"])
        for name, candidate_name in candidate_names.items():
            result[candidate_name] = result[name]
            if name == "mrr" or run["plan"]["count"]:
                result[name] = round((result[name] or 0) * candidate_fraction, 9)
            if name in result["intervals"]:
                result["intervals"][candidate_name] = result["intervals"].pop(name)
    for verdict in run["verdicts"]:
        if new_name := candidate_names.get(verdict["metric"]):
            text = verdict["text"].replace(METRICS[verdict["metric"]].title, METRICS[new_name].title, 1)
            verdict |= {"metric": new_name, "text": text}
