"""The `friends` commands: suggestions, the two classic experiments, and editing graphs."""

from typing import Annotated

from typer import Argument, BadParameter, Context, Option, Typer

from recommendare.cli import options
from recommendare.cli.commands.experiments import tabulate_agreement
from recommendare.cli.context import confirm, connect, show_progress
from recommendare.cli.output import Output, Table, make_paragraph, to_json_value
from recommendare.errors import CorruptionError
from recommendare.results.experiment_definitions import DISCARD_NOTE, METRICS
from recommendare.results.friends import (
    CLASSIC_ALGORITHMS,
    DEFAULT_ALGORITHM,
    LIBRARY,
    FriendScores,
    FriendSuggestions,
    GraphInfo,
)

_DEFAULT_TRIAL_COUNT = 100
_REPORTED_METRICS = ("mrr", "hit_rate", "mean_rank", "candidate_mrr", "candidate_hit_rate")

GraphUser = Annotated[str, Argument(metavar="PERSON", help="A person's name or id.")]
OtherUser = Annotated[str, Argument(metavar="OTHER", help="Another person's name or id.")]
AnyGraph = Annotated[
    str | None,
    Option(
        "--graph", "-g", help="A stored graph, a file, or `library` for its people. Else Romeo and Juliet."
    ),
]
StoredGraph = Annotated[str, Option("--graph", "-g", help="A stored graph, or `library` for its people.")]
AlgorithmNames = Annotated[
    list[str] | None,
    Option("--algorithm", "-a", help="Repeat it, use commas, or say all. Else the classic two."),
]

friends = Typer()


@friends.callback(invoke_without_command=True)
def _show_help_by_default(ctx: Context) -> None:
    """Suggest friends, and test the ways of doing so."""
    if ctx.invoked_subcommand is None:
        print(ctx.get_help())


@friends.command("suggest")
def suggest_friends(
    ctx: Context,
    user: GraphUser,
    graph: AnyGraph = None,
    algorithm: Annotated[
        str, Option("--algorithm", "-a", help="common-friends, influence, adamic-adar, jaccard or learned.")
    ] = DEFAULT_ALGORITHM,
    count: options.Count = 10,
) -> None:
    """List a person's likeliest new friends, with the arithmetic."""
    with connect(ctx, ctx.obj.library) as r, show_progress() as progress:
        result = r.suggest_friends(user, _resolve_graph(ctx, graph), count, algorithm, progress=progress)
    suggestions = [
        to_json_value(row) | {"person": row.person.id, "label": row.person.label}
        for row in result.suggestions
    ]
    data = to_json_value(result) | {"person": result.person.id, "suggestions": suggestions}
    heading = f"For {result.person.label}, by {result.algorithm}"
    _show_graph_result(ctx, result.graph, data, heading, _tabulate_suggestions(result))


@friends.command("compare")
def compare_algorithms(
    ctx: Context,
    graph: AnyGraph = None,
    algorithms: AlgorithmNames = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="Compare only the first so many.")
    ] = None,
) -> None:
    """Does the algorithm matter? Count the people whose ordered lists are the same."""
    graph = _resolve_graph(ctx, graph)
    names = options.parse_algorithm_specs(algorithms) or CLASSIC_ALGORITHMS
    with connect(ctx, ctx.obj.library) as r, show_progress() as progress:
        agreement = r.friend_agreement(graph, names, count, progress=progress)
        info = r.get_graph_info(graph)
    heading = " and ".join(agreement.algorithms)
    _show_graph_result(ctx, info, to_json_value(agreement), heading, tabulate_agreement(agreement))


@friends.command("evaluate")
def evaluate_algorithms(
    ctx: Context,
    graph: AnyGraph = None,
    algorithms: AlgorithmNames = None,
    protocol: Annotated[str, Option(help="removal, or hidden-tenth.")] = "removal",
    trials: Annotated[
        int | None, Option(min=1, help="Else 100 removals on a graph that is named, and otherwise all.")
    ] = None,
    exhaustive: Annotated[bool, Option("--all", help="Try every friendship once.")] = False,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same trials.")] = 0,
) -> None:
    """Which is better? Remove friendships, and see how high each algorithm ranks them."""
    if exhaustive and trials:
        raise BadParameter("give --all or --trials, not both.")
    graph = _resolve_graph(ctx, graph)
    if graph is not None and protocol == "removal" and not exhaustive:
        trials = trials or _DEFAULT_TRIAL_COUNT
    names = options.parse_algorithm_specs(algorithms) or CLASSIC_ALGORITHMS
    with connect(ctx, ctx.obj.library) as r, show_progress() as progress:
        results = r.friend_trials(graph, names, trials, protocol=protocol, seed=seed, progress=progress)
        info = r.get_graph_info(graph)
    data: dict[str, object] = {"protocol": protocol, "seed": seed, "results": results}
    _show_graph_result(ctx, info, data, f"The {protocol} test", _tabulate_scores(results))


@friends.command("chain")
def show_shortest_path(ctx: Context, user: GraphUser, other: OtherUser, graph: AnyGraph = None) -> None:
    """Show a shortest chain of friends between two people."""
    with connect(ctx, ctx.obj.library) as r:
        path = r.friend_chain(user, other, _resolve_graph(ctx, graph))
    Output(ctx.obj.json).say(path, " → ".join(node.label for node in path))


@friends.command("graphs")
def list_graphs(ctx: Context) -> None:
    """List the graphs."""
    with connect(ctx, ctx.obj.library) as r:
        infos = r.graphs()
    rows = [(info.label, f"{info.people:,}", f"{info.friendships:,}") for info in infos]
    Output(ctx.obj.json).show(infos, "Graphs", Table(("Graph", "People", "Friendships"), rows))


@friends.command("load")
def load_graph(
    ctx: Context,
    source: Annotated[str, Argument(metavar="SOURCE", help="An edge list or a graph file, or facebook.")],
    name: Annotated[str | None, Option(help="The graph's name; else the source's.")] = None,
) -> None:
    """Store a graph from a file, or download SNAP's Facebook graph."""
    with connect(ctx) as r, show_progress() as progress:
        info = r.load_graph(source, name, progress=progress)
    Output(ctx.obj.json).say(info, f"Loaded {info.label}: {info.size}", info.notes)


@friends.command("attach")
def attach_friendships(
    ctx: Context, file: Annotated[str, Argument(metavar="FILE", help="An edge list.")]
) -> None:
    """Add a file's friendships to the library's people."""
    with connect(ctx, ctx.obj.library) as r, show_progress() as progress:
        report = r.attach_friendships(file, progress=progress)
    Output(ctx.obj.json).say(report, report.messages[0], report.messages[1:])


@friends.command("add")
def add_friendship(ctx: Context, user: GraphUser, other: OtherUser, graph: StoredGraph = LIBRARY) -> None:
    """Make two people friends."""
    with connect(ctx, ctx.obj.library) as r:
        edit = r.set_friendship(user, other, True, graph)
    Output(ctx.obj.json).say({"edit": edit}, edit.label if edit else "They are friends already.")


@friends.command("remove")
def remove_friendship(ctx: Context, user: GraphUser, other: OtherUser, graph: StoredGraph = LIBRARY) -> None:
    """End a friendship."""
    with connect(ctx, ctx.obj.library) as r:
        edit = r.set_friendship(user, other, False, graph)
    Output(ctx.obj.json).say({"edit": edit}, edit.label if edit else "They are not friends.")


@friends.command("undo")
def undo_edit(ctx: Context, graph: StoredGraph = LIBRARY) -> None:
    """Take back the latest change to a graph's friendships."""
    with connect(ctx, ctx.obj.library) as r:
        edit = r.undo_in_graph(graph)
    Output(ctx.obj.json).say({"edit": edit}, f"Undid: {edit.label}")


@friends.command("delete")
def delete_graph(
    ctx: Context,
    name: Annotated[str, Argument(metavar="NAME", help="A stored graph.")],
    assume_yes: options.AssumeYes = False,
) -> None:
    """Remove a stored graph and its edits, for good."""
    with connect(ctx) as r:
        try:
            size = r.get_graph_info(name).size
        except CorruptionError:
            size = "damaged"
        confirm(f"The graph {name} ({size}) will go for good, with every edit of it.", assume_yes)
        r.delete_graph(name)
    Output(ctx.obj.json).say({"deleted": name}, f"Deleted {name}")


def _resolve_graph(ctx: Context, graph: str | None) -> str | None:
    """`--library` without `--graph` selects that library's friendships."""
    return LIBRARY if graph is None and ctx.obj.library else graph


def _show_graph_result(
    ctx: Context, info: GraphInfo, data: dict[str, object], heading: str, table: Table
) -> None:
    sections = [table, make_paragraph(info.notes)] if info.notes else [table]
    Output(ctx.obj.json).show({"graph": info} | data, f"{heading} · {info.label}: {info.size}", *sections)


def _tabulate_suggestions(result: FriendSuggestions) -> Table:
    taste_columns = ("Taste", "Films") if any(row.taste for row in result.suggestions) else ()
    rows = []
    for rank, row in enumerate(result.suggestions, 1):
        taste_cells = (f"{row.taste.match:.0%}", row.taste.films_in_common) if row.taste else ()
        score = result.format_score(row.score)
        rows.append((rank, row.person.label, score, len(row.mutual_friends), *taste_cells, row.arithmetic))
    return Table(("", "Person", "Score", "Mutual", *taste_columns, "Why"), rows, note=result.note)


def _tabulate_scores(results: list[FriendScores]) -> Table:
    metrics = [METRICS[name] for name in _REPORTED_METRICS]
    rows = []
    for scores in results:
        values = (metric.format_value(getattr(scores, metric.name)) for metric in metrics)
        rows.append((scores.algorithm, f"{scores.trials:,}", f"{scores.discarded:,}", *values))
    notes = [
        "A hit is a rank within 10. A lower mean rank is better.",
        DISCARD_NOTE,
        "`recommendare evaluate --graph` adds a verdict.",
        *(scores.note for scores in results if scores.note),
    ]
    columns = ("Algorithm", "Trials", "Discards", *(metric.title for metric in metrics))
    return Table(columns, rows, note="\n".join(notes))
