"""Commands that rate and mark movies, and that list and undo changes."""

import sys
from typing import Annotated

from typer import Argument, Context

from recommendare.cli import options
from recommendare.cli.commands.recommendations import tabulate_recommendations
from recommendare.cli.context import open_library
from recommendare.cli.output import Table, serialize_movie
from recommendare.errors import InputError
from recommendare.records import Id
from recommendare.text import format_count
lazy from recommendare import Recommendare


def rate(
    ctx: Context,
    user: options.User,
    movie: options.Movie,
    rating: Annotated[str, Argument(metavar="RATING", help="Such as 4, 4.5 or 4,5.")],
) -> None:
    """Rate a film, or change its rating."""
    value = _parse_rating(rating)
    with open_library(ctx) as (r, out):
        target, target_movie = r.find_user(user), r.find_movie(movie)
        r.user_rate_movie(target.id, target_movie.id, value)
    data = {"user_id": target.id, "movie_id": target_movie.id, "rating": value}
    out.say(data, f"{target.label} rated {target_movie.label} {value:g}")


def unrate(ctx: Context, user: options.User, movie: options.Movie) -> None:
    """Remove a rating."""
    with open_library(ctx) as (r, out):
        target, target_movie = r.find_user(user), r.find_movie(movie)
        r.remove_rating(target.id, target_movie.id)
    data = {"user_id": target.id, "movie_id": target_movie.id}
    out.say(data, f"Removed {target.label}'s rating of {target_movie.label}")


def ratings(ctx: Context, user: options.User) -> None:
    """List a person's ratings, highest first."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        rated = [(r.movie(movie_id), rating) for movie_id, rating in r.ratings(target.id).items()]
    rated.sort(key=lambda pair: (-pair[1], pair[0].label.casefold()))
    data = [serialize_movie(movie) | {"rating": rating} for movie, rating in rated]
    table = Table(
        ("Id", "Film", "Rating"),
        [(movie.id, movie.label, f"{rating:g}") for movie, rating in rated],
        placeholder="Add one with `recommendare rate USER MOVIE RATING`.",
    )
    out.show(data, f"{format_count(len(rated), 'rating')} by {target.label}", table)


def mark(
    ctx: Context,
    user: options.User,
    movie: options.Movie,
    name: Annotated[str, Argument(metavar="MARK", help="seen, dismissed, watchlist, unseen or none.")],
) -> None:
    """Mark a film as seen, as of no interest, or for the watchlist."""
    value = None if name.lower() == "none" else name.lower()
    with open_library(ctx) as (r, out):
        user_id, movie_id = r.find_user(user).id, r.find_movie(movie).id
        r.mark_movie(user_id, movie_id, value)  # type: ignore[arg-type]  # mark_movie validates the value.
        outcome = r.last_edit.label if r.last_edit else "It was marked so already"
    out.say({"user_id": user_id, "movie_id": movie_id, "mark": value}, outcome)


def marks(ctx: Context, user: options.User) -> None:
    """List the films that a person has marked."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        marked = [(name, r.movie(movie_id)) for movie_id, name in r.marks(target.id).items()]
    marked.sort(key=lambda pair: pair[0])
    data = [serialize_movie(movie) | {"mark": name} for name, movie in marked]
    rows = [(name, movie.id, movie.label) for name, movie in marked]
    out.show(
        data, f"Films marked by {target.label}", Table(("Mark", "Id", "Film"), rows, placeholder="None yet.")
    )


def quick_start(ctx: Context, user: options.User, count: options.Count = 15) -> None:
    """Ask a newcomer about films, one at a time. With --json, only list the next questions."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        if out.json:
            out.show(r.questions(target.id, count), "")
        else:
            _prompt_for_ratings(r, target.id, count)
            out.show(None, f"Picks for {target.label}", tabulate_recommendations(r.recommend(target.id)))


def undo(
    ctx: Context, edit_id: Annotated[str | None, Argument(metavar="ID", help="An id from `history`.")] = None
) -> None:
    """Take back a change, by default the latest."""
    with open_library(ctx) as (r, out):
        edit = r.undo(edit_id)
    out.say(edit, f"Undid: {edit.label}")


def history(ctx: Context, count: options.Count = 20) -> None:
    """List the changes that can be undone."""
    with open_library(ctx) as (r, out):
        edits = r.history(count)
    rows = [(edit.label, edit.id) for edit in edits]
    table = Table(("Change", "Id"), rows, placeholder="There is nothing to undo.")
    out.show(edits, "Changes, latest first", table)


def _prompt_for_ratings(r: Recommendare, user_id: Id, count: int) -> None:
    """Prompt on stderr until there are `count` valid answers, or the user quits."""
    print(
        f"Rate each film up to {r.info().scale.top:g}. Enter alone: haven't seen it. q: stop.",
        file=sys.stderr,
    )
    answer_count = 0
    while answer_count < count and (movies := r.questions(user_id)):
        movie = movies[0]
        print(f"{movie.label}? ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        answer = line.strip()
        if not line or answer.lower() == "q":
            return
        try:
            if answer:
                r.user_rate_movie(user_id, movie.id, _parse_rating(answer))
            else:
                r.mark_movie(user_id, movie.id, "unseen")
        except InputError as error:
            print(error, file=sys.stderr)
        else:
            answer_count += 1


def _parse_rating(text: str) -> float:
    try:
        # `float` accepts underscores as digit separators, and would read 0_5 as 5.
        return float(text.replace(",", ".").replace("_", " "))
    except ValueError:
        raise InputError(f"A rating must be a number; got {text[:40]!r}.", "rating") from None
