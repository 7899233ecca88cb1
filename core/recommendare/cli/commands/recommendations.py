"""Commands for recommendations, predictions and their explanations."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Context, Option

from recommendare.cli import options
from recommendare.cli.context import open_library, show_progress
from recommendare.cli.output import Output, Table, make_field_table, serialize_movie
from recommendare.records import Movie
from recommendare.results import Explanation, Recommendation
lazy from recommendare import Recommendare
lazy from recommendare.results.tastes import GroupRecommendation

_FALLBACK_NOTE = "* A fallback: the algorithm had no figure, so a simpler one gave this."
_PREDICTION_KEYS = ("predicted_rating", "interval", "fallback", "own_rating")
# With more members, a column for each would not fit the terminal.
_MAX_MEMBER_COLUMNS = 5

MovieArguments = Annotated[list[str], Argument(metavar="MOVIE", help="Films' ids or titles.")]


def recommend(
    ctx: Context,
    user: options.User,
    count: options.Count = 10,
    algorithm: options.AlgorithmName = None,
    neighbours: options.Neighbours = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    watchlist: Annotated[bool, Option("--watchlist", help="Rank the person's watchlist.")] = False,
    genres: options.Genres = None,
    without: options.Without = None,
    years: options.Years = None,
    gems: options.Gems = 0,
    variety: options.Variety = 0,
) -> None:
    """List the best films that a person has not seen."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        filters = options.parse_filters(genres, without, years, gems, variety)
        settings = options.parse_settings(assignments, neighbours=neighbours, seed=seed)
        results = r.recommend(target.id, count, algorithm, filters=filters, watchlist=watchlist, **settings)
    title = f"{'Watchlist' if watchlist else 'Picks'} for {target.label}"
    heading = " · ".join(filter(None, (title, algorithm or r.default_algorithm, str(filters))))
    out.show(results, heading, tabulate_recommendations(results))


def predict(
    ctx: Context,
    user: options.User,
    movies: MovieArguments,
    algorithm: options.AlgorithmName = None,
    neighbours: options.Neighbours = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
) -> None:
    """Predict the rating that a person would give each film."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        settings = options.parse_settings(assignments, neighbours=neighbours, seed=seed)
        results = [r.explain(target.id, r.find_movie(query).id, algorithm, **settings) for query in movies]
    data, rows = [], []
    for result in results:
        data.append(serialize_movie(result.movie) | {key: getattr(result, key) for key in _PREDICTION_KEYS})
        rows.append(
            (result.movie.id, result.movie.label, _format_prediction(result), _format_own_rating(result))
        )
    table = Table(("Id", "Film", "Predicted", "Rated"), rows, note=_get_fallback_note(results))
    out.show(data, f"Predictions for {target.label} · {results[0].algorithm}", table)


def explain(
    ctx: Context,
    user: options.User,
    movie: options.Movie,
    algorithm: options.AlgorithmName = None,
    neighbours: options.Neighbours = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
) -> None:
    """Show the arithmetic behind one prediction."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        settings = options.parse_settings(assignments, neighbours=neighbours, seed=seed)
        result = r.explain(target.id, r.find_movie(movie).id, algorithm, **settings)
    summary = make_field_table(
        {
            "Predicted": f"{result.predicted_rating:.2f}{_get_fallback_note([result])}",
            "Four times in five": result.interval and "{:.1f} to {:.1f}".format(*result.interval),
            "Rated": _format_own_rating(result),
            "Ratings": f"{result.rating_count:,}",
            "Mean rating": None if result.mean_rating is None else f"{result.mean_rating:.2f}",
        }
    )
    steps = (Table(step.columns, step.rows, step.title, step.note) for step in result.workings)
    out.show(result, f"{result.movie.label} for {target.label} · {result.algorithm}", summary, *steps)


def similar(
    ctx: Context,
    movies: MovieArguments,
    count: options.Count = 10,
    user: Annotated[str | None, Option(help="Leave out what this person has seen.")] = None,
    genres: options.Genres = None,
    without: options.Without = None,
    years: options.Years = None,
    gems: options.Gems = 0,
    variety: options.Variety = 0,
) -> None:
    """List films like one or several others. No profile is needed."""
    with open_library(ctx) as (r, out):
        seeds = [r.find_movie(query) for query in movies]
        results = r.similar(
            [movie.id for movie in seeds],
            count,
            user=None if user is None else r.find_user(user).id,
            filters=options.parse_filters(genres, without, years, gems, variety),
        )
    heading = f"More like {', '.join(movie.label for movie in seeds)}"
    out.show(results, heading, tabulate_recommendations(results))


def movie_night(
    ctx: Context,
    users: Annotated[list[str], Argument(metavar="USER", help="People's ids or names.")],
    count: options.Count = 10,
    strategy: Annotated[str, Option(help="average, or least-misery.")] = "average",
    include_friends: Annotated[bool, Option("--friends", help="Invite their friends too.")] = False,
    rewatch: Annotated[bool, Option(help="Allow films that up to half of them have seen.")] = True,
    algorithm: options.AlgorithmName = None,
    genres: options.Genres = None,
    without: options.Without = None,
    years: options.Years = None,
    gems: options.Gems = 0,
    variety: options.Variety = 0,
) -> None:
    """Find films for several people to watch together."""
    with open_library(ctx) as (r, out):
        members = [r.find_user(query) for query in users]
        if include_friends:
            members += [friend for member in members for friend in r.friends_of(member.id)]
        members = list(dict.fromkeys(members))
        filters = options.parse_filters(genres, without, years, gems, variety)
        member_ids = [member.id for member in members]
        results = r.movie_night(member_ids, count, strategy, algorithm, rewatch=rewatch, filters=filters)
    names = [member.label for member in members]
    table = Table(
        ("#", "Film", "Group", *(names if len(names) <= _MAX_MEMBER_COLUMNS else ("Lowest", "Seen by"))),
        [
            (rank, _format_title(result), f"{result.score:.2f}", *_format_member_cells(result))
            for rank, result in enumerate(results, 1)
        ],
        note="* Has seen it; the figure is their own rating, if they gave one.",
        placeholder="No film suits them all.",
    )
    out.show(results, f"Movie night for {', '.join(names)} · {strategy}", table)


def prepare(ctx: Context, algorithm: options.AlgorithmName = None) -> None:
    """Fit an algorithm's shared parts now, on every rating given so far."""
    with open_library(ctx) as (r, out), show_progress() as progress:
        r.prepare(algorithm, progress=progress)
    name = algorithm or r.default_algorithm
    out.say({"prepared": name}, f"Prepared {name}")


def algorithms(ctx: Context) -> None:
    """List the algorithms and their settings."""
    infos = Recommendare.algorithms()
    rows = []
    for info in infos:
        settings = [name if value is None else f"{name}={value}" for name, value in info.settings.items()]
        rows.append((info.name, info.summary, settings))
    table = Table(("Name", "What it does", "Settings"), rows, note=f"The default is {infos[0].name}.")
    Output(ctx.obj.json).show(infos, "Algorithms", table)


def tabulate_recommendations(results: Sequence[Recommendation]) -> Table:
    """Return a ranked table, with the first reason for each movie."""
    return Table(
        ("#", "Id", "Film", "Predicted", "Why"),
        [
            (rank, result.movie_id, _format_title(result), _format_prediction(result), result.reasons[:1])
            for rank, result in enumerate(results, 1)
        ],
        note=_get_fallback_note(results),
        placeholder="There is nothing left to recommend.",
    )


def _format_title(result: Recommendation | GroupRecommendation) -> str:
    return Movie(result.movie_id, result.title, result.year).label


def _format_prediction(result: Recommendation | Explanation) -> str:
    return f"{result.predicted_rating:.2f}{'*' if result.fallback else ''}"


def _format_own_rating(result: Explanation) -> str:
    return "" if result.own_rating is None else f"{result.own_rating:g}"


def _get_fallback_note(results: Sequence[Recommendation | Explanation]) -> str:
    return _FALLBACK_NOTE if any(result.fallback for result in results) else ""


def _format_member_cells(result: GroupRecommendation) -> list[str]:
    if len(result.members) <= _MAX_MEMBER_COLUMNS:
        return [f"{member.rating:.1f}{'*' if member.seen else ''}" for member in result.members]
    seen_by = ", ".join(member.name for member in result.members if member.seen)
    return [f"{min(member.rating for member in result.members):.1f}", seen_by]
