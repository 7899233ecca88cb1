"""`Experiment`: schedules the trials of a plan, and builds the `Run` as their results arrive."""

import queue
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from math import isclose

from recommendare.errors import CancelledError
from recommendare.evaluation.bootstrap import ModelSummary, add_win_counts, compute_verdicts, summarise_trials
from recommendare.evaluation.evaluator import Evaluator, Trial, TrialResult
from recommendare.evaluation.executors import (
    ClusterError,
    EventQueue,
    TrialEvent,
    get_default_worker_count,
    run_locally,
    run_on_cluster,
)
from recommendare.evaluation.movies import MovieEvaluator
from recommendare.evaluation.plans import ModelSpec, expand_model_specs
from recommendare.progress import Progress, ignore_progress
from recommendare.results.experiments import Result, Run, RunObserver, TrialProgress

_REPORT_INTERVAL_SECONDS = 0.1
_MIN_FRACTION_FOR_ESTIMATE = 0.02
# Metrics are stored to 9 decimals, and a migration may have rounded them twice.
_REPEAT_TOLERANCE = 2e-9


@dataclass
class _ModelState:
    """The trials of one model, by part."""

    spec: ModelSpec
    fractions_done: list[float]
    trial_results: dict[int, TrialResult] = field(default_factory=dict)
    start_time: float | None = None
    summary: ModelSummary | None = None

    def get_progress(self) -> TrialProgress:
        fraction, seconds_left = sum(self.fractions_done) / len(self.fractions_done), None
        if self.start_time is not None and fraction > _MIN_FRACTION_FOR_ESTIMATE:
            seconds_left = (time.monotonic() - self.start_time) * (1 - fraction) / fraction
        return TrialProgress(self.spec.label, fraction, seconds_left, self.start_time is not None)


class Experiment:
    """One execution of an evaluator's plan.

    `run` holds the results so far, even after `run_trials` has raised. If `original` is given, this is a
    repeat of that run, and the first note compares the two. The other arguments are fields of `Run`.
    """

    def __init__(
        self, evaluator: Evaluator, run_id: str, source: str, *, generated: bool, original: Run | None = None
    ) -> None:
        self._evaluator, self._original = evaluator, original
        specs = expand_model_specs(evaluator.plan)
        self._models = [_ModelState(spec, [0.0] * evaluator.part_count) for spec in specs]
        self.run = Run(
            id=run_id,
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            plan=evaluator.plan,
            source=source,
            generated=generated,
            fingerprint=evaluator.compute_fingerprint(),
            version=version("recommendare"),
            method=evaluator.method,
            notes=tuple(evaluator.notes),
            unfinished=tuple(spec.label for spec in specs),
            user_groups=evaluator.user_groups,
        )

    def run_trials(
        self,
        *,
        workers: int | None = None,
        cluster: str | None = None,
        watch: RunObserver | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        """Run all trials. `CancelledError` from a callback stops them, and is not propagated.

        The arguments are those of `Recommendare.evaluate`. An unusable cluster raises `ClusterError`.
        """
        evaluator = self._evaluator
        events: EventQueue = queue.SimpleQueue()
        trials = [Trial(model.spec, part) for model in self._models for part in range(evaluator.part_count)]
        if cluster:
            executor = run_on_cluster(evaluator, trials, events, cluster)
        else:
            executor = run_locally(evaluator, trials, events, workers or get_default_worker_count(evaluator))
        report_time = 0.0
        try:
            with suppress(CancelledError), executor:
                while self.run.unfinished:
                    if time.monotonic() - report_time >= _REPORT_INTERVAL_SECONDS:
                        self._report(watch, progress)
                        report_time = time.monotonic()
                    with suppress(queue.Empty):
                        self._handle_event(events.get(timeout=_REPORT_INTERVAL_SECONDS))
                self._report(watch, progress)
        finally:
            if self._original and self.run.results:
                note = f"A repeat of run {self._original.id}: {self._compare_with(self._original)}."
                self.run = replace(self.run, notes=(note, *self.run.notes))

    def _report(self, watch: RunObserver | None, progress: Progress) -> None:
        unfinished = [model.get_progress() for model in self._models if not model.summary]
        done = len(self.run.results) + sum(model.fraction_done for model in unfinished)
        progress("Evaluating", done, len(self._models))
        if watch:
            watch(self.run, unfinished)

    def _handle_event(self, event: TrialEvent | ClusterError) -> None:
        if isinstance(event, ClusterError):
            raise event
        model_index, part = divmod(event.trial_index, self._evaluator.part_count)
        model = self._models[model_index]
        model.start_time = model.start_time or time.monotonic()
        model.fractions_done[part] = max(model.fractions_done[part], event.fraction_done)
        if event.result:
            model.trial_results[part] = event.result
            if len(model.trial_results) == self._evaluator.part_count:
                self._finish_model(model)

    def _finish_model(self, finished: _ModelState) -> None:
        run, evaluator = self.run, self._evaluator
        trials = [finished.trial_results.pop(part) for part in range(evaluator.part_count)]
        finished.summary = summarise_trials(finished.spec, trials, run.plan, is_pooled=evaluator.is_pooled)
        summaries = [model.summary for model in self._models if model.summary]
        baseline = self._models[0].summary if run.plan.kind == "friends" else None
        self.run = replace(
            run,
            results=tuple(
                add_win_counts(summary, baseline) if baseline else summary.result for summary in summaries
            ),
            notes=tuple(dict.fromkeys([*run.notes, *(trial.note for trial in trials if trial.note)])),
            verdicts=compute_verdicts(summaries, evaluator.unit_name, run.metric_definitions),
            unfinished=tuple(model.spec.label for model in self._models if not model.summary),
        )

    def _compare_with(self, original: Run) -> str:
        """Say whether this run has the metrics of `original` and, if not, the likely cause."""
        run, fingerprint = self.run, self.run.fingerprint
        is_legacy_files_run = original.revision == 1 and original.plan.protocol == "files"
        if is_legacy_files_run and isinstance(self._evaluator, MovieEvaluator):
            fingerprint = self._evaluator.compute_fingerprint(include_times=False)
        originals = {result.label: result for result in original.results}
        pairs = [(originals[result.label], result) for result in run.results if result.label in originals]
        if original.fingerprint != fingerprint:
            return "the data has changed since"
        if not pairs:
            return "no algorithm finished in both"
        if all(_has_same_metrics(*pair) for pair in pairs):
            return "the same figures"
        has_cold_users = any(group.name == "cold" and group.user_count for group in run.user_groups)
        if has_cold_users and not original.user_groups:
            return "the figures differ, because that run pooled people with and without training ratings"
        if fingerprint != run.fingerprint:
            return "the figures differ, and that run did not use the training file's timestamps"
        if original.version != run.version:
            return f"the figures differ from those of version {original.version}"
        return "the figures differ, so an algorithm has changed or draws without the seed"


def _has_same_metrics(original: Result, repeat: Result) -> bool:
    """Timings are ignored, and so are metrics that were added after `original` was saved."""
    return bool(original.error) == bool(repeat.error) and all(
        name in repeat.metrics and isclose(value, repeat.metrics[name], rel_tol=0, abs_tol=_REPEAT_TOLERANCE)
        for name, value in original.metrics.items()
        if not name.endswith("_seconds")
    )
