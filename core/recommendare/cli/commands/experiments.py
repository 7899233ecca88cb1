"""Commands that compare and evaluate algorithms, and manage the saved runs."""

from dataclasses import replace
from itertools import zip_longest
from shutil import get_terminal_size
from typing import Annotated

from typer import Argument, BadParameter, Context, Option, Typer

from recommendare.cli import options
from recommendare.cli.context import confirm, connect, show_progress
from recommendare.cli.output import Output, Table, make_paragraph
from recommendare.errors import InputError, RecommendareError, format_unknown_name
from recommendare.results.comparisons import MARKER_LEGEND, Comparison, RankedScore
from recommendare.results.experiment_definitions import GROUPED_METRICS, METRICS, PROTOCOLS, Metric
from recommendare.results.experiments import Plan, Run
from recommendare.results.friends import LIBRARY, Agreement

_MAX_LISTED_USERS = 20
_COLUMN_PADDING = 2


def _parse_metric_name(text: str | None) -> str | None:
    if text is None:
        return None
    name = text.lower().replace("-", "_")
    if name not in (valid_names := METRICS | GROUPED_METRICS):
        raise InputError(format_unknown_name("metric", name, valid_names))
    return name


AlgorithmSpecs = Annotated[
    list[str] | None,
    Option(
        "--algorithm",
        "--algorithms",
        "-a",
        metavar="NAME",
        help="Repeat it, use commas, or say all. It may carry settings: cosine:neighbours=20.",
    ),
]
ExperimentSeed = Annotated[int, Option("--seed", help="Fixes every random choice.")]
SortMetric = Annotated[
    str | None, Option("--sort", metavar="METRIC", callback=_parse_metric_name, help="Best first by it.")
]
Workers = Annotated[int | None, Option("--workers", min=1, help="Local processes; by default one a core.")]
Cluster = Annotated[str | None, Option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, the start of it, or `last`.")]


def compare(
    ctx: Context,
    user: Annotated[str | None, Argument(metavar="[USER]", help="An id or name; or else everyone.")] = None,
    algorithms: AlgorithmSpecs = None,
    count: options.Count = 10,
    graph: Annotated[str | None, Option(metavar="NAME", help="Compare friends in it.")] = None,
    show_ranks: Annotated[bool, Option("--ranks", help="Add each entry's rank and score under all.")] = False,
    sample_size: Annotated[int | None, Option("--people", help="Sample this many; 0 is everyone.")] = None,
    seed: ExperimentSeed = 0,
) -> None:
    """Set algorithms' lists side by side, or count the people for whom they differ."""
    if user is None and show_ranks:
        raise BadParameter("--ranks needs a USER.")
    if user is not None and sample_size is not None:
        raise BadParameter("give USER or --people, not both.")
    specs = options.parse_algorithm_specs(algorithms)
    with connect(ctx, ctx.obj.library) as r:
        out = Output(ctx.obj.json, r.info() if graph in (None, LIBRARY) else None)
        if user is None:
            with show_progress() as progress:
                agreement = r.compare_everyone(
                    specs, count, graph=graph, people=sample_size, seed=seed, progress=progress
                )
            heading = f"Everyone's first {count} by {', '.join(agreement.algorithms)}"
            out.show(agreement, heading, tabulate_agreement(agreement))
        else:
            user_id = user if graph else r.find_user(user).id
            with show_progress() as progress:
                comparison = r.compare(user_id, specs, count, graph=graph, seed=seed, progress=progress)
            _show_comparison(out, comparison, show_ranks)


def evaluate(
    ctx: Context,
    algorithms: AlgorithmSpecs = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(PROTOCOLS)}.")] = None,
    seed: ExperimentSeed = Plan.seed,
    count: Annotated[int, Option("--count", "-n", help="The lists' length; 0 skips them.")] = Plan.count,
    folds: Annotated[int, Option(help="Folds of k-fold, or draws of newcomer.")] = Plan.folds,
    given: Annotated[int, Option(help="The ratings that a newcomer gives.")] = Plan.given,
    train: Annotated[str | None, Option(metavar="FILE", help="Your own training ratings.")] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Your own test ratings.")] = None,
    sample_size: Annotated[
        int | None, Option("--people", help="Sample this many people; 0 is everyone.")
    ] = None,
    graph: Annotated[str | None, Option(metavar="NAME", help="Test friend algorithms on this graph.")] = None,
    trials: Annotated[int | None, Option(help="Friendships removed; 0 is each once.")] = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUES", help="Such as neighbours=1,3,10; repeat it for a grid."),
    ] = None,
    neighbours: options.Neighbours = None,
    assignments: options.Assignments = None,
    sort_metric: SortMetric = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Learn which algorithm is better, on ratings or friendships hidden from it."""
    with connect(ctx, ctx.obj.library) as r, show_progress() as progress:
        run = r.evaluate(
            options.parse_algorithm_specs(algorithms),
            protocol,
            settings=options.parse_settings(assignments, neighbours=neighbours),
            seed=seed,
            count=count,
            folds=folds,
            given=given,
            train=train,
            test=test,
            people=sample_size,
            graph=graph,
            trials=trials,
            sweep=sweep,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    _show_results(ctx, run, sort_metric)
    _raise_for_failures(run)


runs = Typer(help="List, show, repeat, export or delete kept experiments.", add_completion=False)


@runs.callback(invoke_without_command=True)
def _list_runs_by_default(ctx: Context) -> None:
    if ctx.invoked_subcommand is None:
        list_runs(ctx)


@runs.command("list")
def list_runs(ctx: Context) -> None:
    """List the runs, the latest first."""
    with connect(ctx) as r:
        saved_runs = r.runs()
    table = Table(
        ("Run", "When", "Experiment", "Algorithms"),
        [(run.id, run.local_time, run.title, run.plan.algorithms) for run in saved_runs],
        placeholder="None yet. Try `recommendare evaluate`.",
    )
    Output(ctx.obj.json).show([run.as_dict() for run in saved_runs], "Runs", table)


@runs.command("show")
def show_run(ctx: Context, run_id: RunId = "last", sort_metric: SortMetric = None) -> None:
    """Show a run's results."""
    with connect(ctx) as r:
        _show_results(ctx, r.find_run(run_id), sort_metric)


@runs.command("repeat")
def repeat_run(
    ctx: Context,
    run_id: RunId = "last",
    sort_metric: SortMetric = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Run it again, and say whether the figures are the same."""
    with connect(ctx) as r:
        original = r.find_run(run_id)
    library = original.source if original.plan.kind == "films" else ctx.obj.library
    with connect(ctx, library) as r, show_progress() as progress:
        run = r.repeat(original, workers=workers, cluster=cluster, progress=progress)
    _show_results(ctx, run, sort_metric)
    _raise_for_failures(run)


@runs.command("export")
def export_run(
    ctx: Context,
    run_id: RunId = "last",
    file: Annotated[str | None, Argument(help="Ending in .csv, .json or .md; without it, printed.")] = None,
    format: Annotated[str | None, Option("--format", help="csv, json or markdown.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a run as CSV, JSON or Markdown."""
    with connect(ctx) as r:
        if file is None:
            print(r.format_run(run_id, "json" if ctx.obj.json else format or "markdown"), end="")
        else:
            path = r.export_run(run_id, file, format, overwrite=overwrite)
            Output(ctx.obj.json).say({"path": path}, f"Wrote {path}")


@runs.command("delete")
def delete_run(ctx: Context, run_id: RunId, assume_yes: options.AssumeYes = False) -> None:
    """Delete a run."""
    with connect(ctx) as r:
        run = r.find_run(run_id)
        confirm(f"This deletes the run {run.id}: {run.title}.", assume_yes)
        r.delete_run(run)
    Output(ctx.obj.json).say({"id": run.id}, f"Deleted the run {run.id}")


def tabulate_agreement(agreement: Agreement) -> Table:
    """Return a table of the users who get the same list from every algorithm, and those who do not."""
    rows = []
    for title, users in (("Same", agreement.same), ("Different", agreement.different)):
        listed = [*users[:_MAX_LISTED_USERS], "…"] if len(users) > _MAX_LISTED_USERS else users
        rows.append((title, f"{len(users):,}", listed))
    return Table(("Lists", "People", "Who"), rows, note="\n".join(agreement.notes))


def _show_comparison(out: Output, comparison: Comparison, show_ranks: bool) -> None:
    list_rows = [
        (rank, *(entry and f"{comparison.get_marker(entry)} {entry.label}" for entry in entries))
        for rank, entries in enumerate(zip_longest(*comparison.lists.values()), 1)
    ]
    note = "\n".join([MARKER_LEGEND, *comparison.notes])
    placeholder = "No algorithm has anything to suggest."
    tables = [Table(("#", *comparison.lists), list_rows, note=note, placeholder=placeholder)]
    if show_ranks:
        distinct = {entry.id: entry for entries in comparison.lists.values() for entry in entries}
        rank_rows = [(entry.label, *map(_format_rank, entry.places.values())) for entry in distinct.values()]
        tables.append(Table(("", *comparison.lists), rank_rows, "Rank and score"))
    overlap_rows = [
        (overlap.algorithms, overlap.shared, overlap.same_place, f"{overlap.jaccard:.0%}")
        for overlap in comparison.overlaps
    ]
    tables.append(Table(("Overlap", "Shared", "Same rank", "Jaccard"), overlap_rows))
    out.show(comparison, f"For {comparison.label}", *tables)


def _format_rank(score: RankedScore) -> str:
    value = score.arithmetic or score.formatted_score
    return f"#{score.rank:,} ({value})" if score.rank else "not considered"


def _show_results(ctx: Context, run: Run, sort_metric: str | None) -> None:
    results = run.ordered(sort_metric)
    tables = []
    for title, group in run.column_groups:
        for index, metrics in enumerate(_split_to_fit_terminal(run, group)):
            rows = [
                [result.label, *(metric.format_value(result.metrics.get(metric.name)) for metric in metrics)]
                for result in results
            ]
            columns = ["Algorithm", *(metric.title for metric in metrics)]
            tables.append(Table(columns, rows, title if index == 0 else ""))
    notes = [*map(str, run.headlines), *run.win_loss_summaries, *run.all_notes, run.provenance]
    if sort_metric and all(metric.name != sort_metric for metric in run.columns):
        notes.insert(0, f"Not sorted: this run has no {sort_metric}.")
    data = replace(run, results=tuple(results)).as_dict()
    Output(ctx.obj.json).show(data, run.title, *tables, make_paragraph(notes))


def _split_to_fit_terminal(run: Run, metrics: list[Metric]) -> list[list[Metric]]:
    """Split `metrics` into as few tables as fit the terminal's width."""
    label_width = max(len(label) for label in ["Algorithm", *(result.label for result in run.results)])
    available_width = get_terminal_size().columns - label_width
    chunks: list[list[Metric]] = []
    used_width = 0
    for metric in metrics:
        width = run.get_column_width(metric) + _COLUMN_PADDING
        if not chunks or used_width + width > available_width:
            chunks.append([])
            used_width = 0
        chunks[-1].append(metric)
        used_width += width
    return chunks


def _raise_for_failures(run: Run) -> None:
    """Let a script detect missing results from the exit status."""
    if failures := [f"{result.label} failed. {result.error}" for result in run.results if result.error]:
        raise RecommendareError("\n".join(failures))
