"""The Evaluate page: plan an experiment, run it, and show which algorithm is better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from recommendare.results.experiment_definitions import METRICS, PROTOCOLS
from recommendare.results.experiments import Plan, Run, TrialProgress
from recommendare_tui.dialogs.algorithm_choice import select_algorithms
from recommendare_tui.dialogs.experiment_plan import RunPicker, edit_plan_options, pick_protocol
from recommendare_tui.dialogs.prompts import TextPrompt
from recommendare_tui.keys import expand_keys, key
from recommendare_tui.screens.experiment_page import ExperimentPage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.results_table import ResultsTable
from recommendare_tui.widgets.run_report import RunReport
from recommendare_tui.widgets.text import format_empty_state
lazy from recommendare import Recommendare

_INTRODUCTION = (
    "Which algorithm is better? A run goes on while you use other pages, never changes your data, and is "
    "kept. The verdict comes from drawing the people, or friendships, again 1,000 times: a lead counts only "
    "if it survives that. In the plot, ├─●─┤ is a 95% interval. A split at one time "
    "reports two groups: Warm people have training ratings, and Cold people have none.\n"
)


class EvaluatePage(ExperimentPage):
    BINDING_GROUP_TITLE = "Evaluate"
    BINDINGS = [
        key("enter", "run", "run", "Run the experiment, or repeat the one shown", hint=True),
        key("protocol", "choose_protocol", "protocol", "Choose how to test: the protocol", hint=True),
        key("edit", "edit_options", "options", "Set the options, the seed and a sweep", hint=True),
        key("next-plot", "next_plot", "plot", "View the next plot", hint=True),
        key("widen", "widen", "widen", "Widen or narrow the plot"),
        key("runs", "open_run", "runs", "Open an earlier run", hint=True),
        key("person", "screen.choose_user", "person", "Say why no person is chosen here"),
    ]

    @dataclass
    class Progressed(Message):
        """Posted from the job's thread with the partial run."""

        run: Run
        progress: Sequence[TrialProgress]

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.plan: Plan | None = None
        self.run: Run | None = None
        # The graph or library that `plan` was made for.
        self._plan_source: str | None = None
        self._plan_summary = Static(classes="pane", id="plan")
        self._table, self._report = ResultsTable(), RunReport()

    @property
    def HELP(self) -> str:  # type: ignore[override]
        """The introduction, and the metrics that apply to the plan."""
        kind = self.plan.kind if self.plan else "films"
        metrics = (str(metric) for metric in METRICS.values() if kind in metric.kinds)
        return "\n".join([_INTRODUCTION, *metrics])

    @property
    def _source_name(self) -> str | None:
        library = self.workspace.library
        return self.graph or (library.name if library else None)

    def compose(self) -> ComposeResult:
        yield from (self._plan_summary, self._table, self._report)

    def on_mount(self) -> None:
        self._show_run(None)

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        """Create the default plan if the data source has changed."""
        source_name, graph = self._source_name, self.graph
        if self.plan is None or source_name != self._plan_source:
            self.plan = None
            self._set_plan(await self.workspace.fetch(lambda core: core.create_plan(graph=graph)))
            self._plan_source = source_name

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("next_plot", "widen"):
            return bool(self.run and self.run.results)
        return not self.is_job_running if action == "open_run" else super().check_action(action, parameters)

    async def choose_user(self) -> None:
        self.workspace.set_status("An experiment tests everyone; Compare shows one person")

    async def choose_algorithm(self) -> None:
        if (plan := self.plan) is None:
            return
        if algorithms := await select_algorithms(self, plan.algorithms, 1, friends=plan.kind == "friends"):
            new_plan = await self.workspace.fetch(lambda core: _replace_algorithms(core, plan, algorithms))
            self._set_plan(new_plan)

    async def export_file(self) -> None:
        if self.is_job_running or (run := self.run) is None:
            self._set_status("There is no finished run to export; {runs} opens an earlier one")
            return
        question = "The file to write, ending in .csv, .json or .md"
        if path := await TextPrompt("Export this run", question, str(Path.cwd() / f"{run.id}.csv")).ask():
            written_path = await self.workspace.save(lambda core: core.export_run(run, path))
            self.workspace.set_status(f"Wrote {written_path}")

    @task()
    async def action_choose_protocol(self) -> None:
        if (plan := self.plan) and (changes := await pick_protocol(plan)):
            self._set_plan(await self.workspace.fetch(lambda core: core.create_plan(plan, **changes)))

    @task()
    async def action_edit_options(self) -> None:
        if self.plan and (plan := await edit_plan_options(self.plan)):
            self._set_plan(plan)

    @task()
    async def action_open_run(self) -> None:
        if run := await RunPicker().ask():
            self.graph = run.plan.graph
            self._plan_source = self._source_name
            self._set_plan(run.plan)
            self._show_run(run)
            self._set_status(f"Opened run {run.id} of {run.local_time}; {{enter}} repeats it")

    @work
    async def action_run(self) -> None:
        """Run the plan. If the run on display has the same plan and data source, repeat that run."""
        if (plan := self.plan) is None:
            return
        previous, source_name = self.run, self._source_name

        def post_progress(run: Run, progress: Sequence[TrialProgress]) -> None:
            self.raise_if_stopped()
            self.post_message(self.Progressed(run, progress))

        def run_experiment(core: Recommendare) -> Run:
            if previous and previous.plan == plan and (plan.graph or previous.source == source_name):
                return core.repeat(previous, watch=post_progress, progress=self.raise_if_stopped)
            return core.evaluate(plan, watch=post_progress, progress=self.raise_if_stopped)

        with self.track_job():
            self.workspace.set_status("Splitting the data…")
            run = await self.workspace.fetch(run_experiment, self.executor)
            status = "Stopped" if run.unfinished else "Finished"
            if run.results:
                status += f", and kept as run {run.id}; {{export}} exports it"
            self._set_status(status)
            self.run = run if run.results else previous

    def action_next_plot(self) -> None:
        self._report.show_next_plot()

    def action_widen(self) -> None:
        self.toggle_class("-widened")
        self.screen.set_focus(self._table)

    def on_evaluate_page_progressed(self, event: Progressed) -> None:
        # The job's result can arrive before its last progress message is handled.
        if self.is_job_running:
            self._show_run(event.run, event.progress)

    def on_results_table_sorted(self) -> None:
        self._update_report()

    def show_job_result(self) -> None:
        self._show_run(self.run if self.run and self.run.results else None)

    def _set_status(self, template: str) -> None:
        self.workspace.set_status(expand_keys(template))

    def _set_plan(self, plan: Plan) -> None:
        self.plan, library = plan, self.workspace.library
        movies_title = f"Films in {library.label}" if library else "Films"
        self._plan_summary.border_title = Content(f"Friends in {plan.graph}" if plan.graph else movies_title)
        self._plan_summary.update(Content(", ".join(plan.algorithms)))
        self._plan_summary.border_subtitle = Content(_format_plan_options(plan))

    def _show_run(self, run: Run | None, progress: Sequence[TrialProgress] = ()) -> None:
        previous, self.run = self.run, run
        self.set_class(run is None, "-empty")
        self._table.border_title = Content(run.title if run else "Results")
        self._table.show_run(run, progress, _format_instructions())
        # The header and the border take three rows.
        self._table.styles.height = len(self._table.items) + 3 if self._table.items else "1fr"
        if run is not previous or not self.is_job_running:
            self.refresh_bindings()
            self._update_report()
            if progress:
                self._set_status("Running. Other pages work meanwhile; {back} here stops it")

    def _update_report(self) -> None:
        table = self._table
        self._report.show_run(self.run, table.results, table.metric, is_partial=self.is_job_running)


def _replace_algorithms(core: Recommendare, plan: Plan, algorithms: tuple[str, ...]) -> Plan:
    """Return `plan` with `algorithms`, and with only those swept settings that one of them has."""
    names = {spec.partition(":")[0] for spec in algorithms}
    settings = {setting for info in core.algorithms() if info.name in names for setting in info.settings}
    sweep = [f"{name}={','.join(values)}" for name, values in plan.sweep_grid.items() if name in settings]
    return core.create_plan(replace(plan, algorithms=algorithms), sweep=sweep)


def _format_plan_options(plan: Plan) -> str:
    descriptions = {
        "folds": f"{plan.folds} {'draws' if plan.protocol == 'newcomer' else 'folds'}",
        "given": f"{plan.given} given",
        "trials": f"{plan.trials:,} trials" if plan.trials else "each friendship once",
        "count": f"lists of {plan.count}" if plan.count else "no lists",
        "people": "" if plan.people is None else f"{plan.people:,} people" if plan.people else "everyone",
        "train": Path(plan.train or "").name,
        "test": Path(plan.test or "").name,
    }
    options = (descriptions[name] for name in PROTOCOLS[str(plan.protocol)].options)
    sweep = f"sweep {plan.sweep}" if plan.sweep else ""
    return " · ".join(filter(None, [plan.protocol, *options, f"seed {plan.seed}", sweep]))


def _format_instructions() -> Content:
    return format_empty_state(
        "Hide some of the data, and see which algorithm finds it again.",
        ("enter", "Run this experiment"),
        ("algorithm", "Choose the algorithms and their settings"),
        ("protocol", "Choose how to test: the protocol"),
        ("edit", "Set the options: the seed, or a sweep over a setting"),
        ("graph", "Choose between films and friends"),
        ("runs", "Open an earlier run"),
    )
