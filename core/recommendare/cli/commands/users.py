"""Commands that manage, describe and compare users."""

from typing import Annotated

from typer import Argument, Context, Option

from recommendare.cli import options
from recommendare.cli.context import confirm, open_library
from recommendare.cli.output import Table, make_field_table, make_paragraph, to_json_value
from recommendare.records import User
from recommendare.results.tastes import Taste, TasteRow
from recommendare.text import format_count

Name = Annotated[str | None, Option("--name", help="What to call them.")]
Age = Annotated[str | None, Option("--age", metavar="YEARS", help="A whole number.")]
Gender = Annotated[str | None, Option("--gender", "--sex", help="F, M or any other word.")]
Occupation = Annotated[str | None, Option("--occupation", help="Such as student.")]
ZipCode = Annotated[str | None, Option("--zip-code", help="Kept as text.")]
Likes = Annotated[list[str] | None, Option("--likes", metavar="GENRES", help="Such as Drama,Sci-Fi.")]


def register(
    ctx: Context,
    name: Name = None,
    age: Age = None,
    gender: Gender = None,
    occupation: Occupation = None,
    zip_code: ZipCode = None,
    likes: Likes = None,
) -> None:
    """Add a person. Every field is optional."""
    fields = _collect_fields(
        likes, name=name, age=age, gender=gender, occupation=occupation, zip_code=zip_code
    )
    with open_library(ctx) as (r, out):
        user = r.user(r.register_user(fields))
    out.say(user, f"Registered {user.label}, with id {user.id}")


def profile(
    ctx: Context,
    user: options.User,
    name: Name = None,
    age: Age = None,
    gender: Gender = None,
    occupation: Occupation = None,
    zip_code: ZipCode = None,
    likes: Likes = None,
) -> None:
    """Show a person's profile. A flag changes its field; an empty value clears it."""
    fields = _collect_fields(
        likes, name=name, age=age, gender=gender, occupation=occupation, zip_code=zip_code
    )
    with open_library(ctx) as (r, out):
        user_id = r.find_user(user).id
        if fields:
            r.update_user(user_id, fields)
        result = r.profile(user_id)
    target = result.person
    table = make_field_table(
        {
            "Id": target.id,
            "Age": target.age,
            "Gender": target.gender,
            "Occupation": target.occupation,
            "Zip code": target.zip_code,
            "Likes": target.likes,
            "Top marks in": result.earned_likes,
            "Ratings": f"{result.rating_count:,}",
            "Mean rating": None if result.mean_rating is None else f"{result.mean_rating:.2f}",
        }
    )
    data = to_json_value(result)
    out.show(data.pop("person") | data, target.label, table)


def delete_user(ctx: Context, user: options.User, assume_yes: options.AssumeYes = False) -> None:
    """Delete a person who was added here, with their ratings."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        # `delete_user` rejects the data set's own users, so they need no prompt.
        if target.added:
            ratings = format_count(r.profile(target.id).rating_count, "rating")
            confirm(f"This deletes {target.label} (id {target.id}) and their {ratings}.", assume_yes)
        r.delete_user(target.id)
    out.say(target, f"Deleted {target.label}", ["`recommendare undo` brings them back."])


def taste(ctx: Context, user: options.User) -> None:
    """Show a person's ratings by genre and decade, against the crowd's."""
    with open_library(ctx) as (r, out):
        result = r.taste(r.find_user(user).id)
        sections = [_tabulate_histogram(result, r.info().scale.top)]
    for title, rows in (("Genre", result.genres), ("Decade", result.decades)):
        if rows:
            sections.append(_tabulate_breakdown(title, rows))
    predictability = "It takes five ratings to tell."
    if errors := result.held_out:
        predictability = (
            f"With each rating left out, the model misses it by {errors.rmse:.2f} (RMSE). "
            f"Guessing each film's mean misses by {errors.crowd_rmse:.2f}."
        )
    sections.append(make_paragraph([predictability], "How predictable"))
    heading = f"The taste of {result.person.label} · {format_count(result.rating_count, 'rating')}"
    out.show(result, heading, *sections)


def people(
    ctx: Context,
    words: Annotated[
        list[str] | None, Argument(metavar="QUERY", help="The start of an id, name or occupation.")
    ] = None,
    count: options.Count = 20,
) -> None:
    """List people, or search for them."""
    query = " ".join(words or ())
    with open_library(ctx) as (r, out):
        results = r.search_users(query, count)
    table = Table(
        ("Id", "Name", "About", "Ratings"),
        [(*_format_user_cells(row.person), f"{row.rating_count:,}") for row in results],
        note=f"The first {count:,}; --count lists more." if len(results) == count else "",
        placeholder="Nobody matches. Add a person with `recommendare register`.",
    )
    data = [to_json_value(row.person) | {"rating_count": row.rating_count} for row in results]
    out.show(data, f"People matching {query!r}" if query else "People", table)


def neighbours(ctx: Context, user: options.User, count: options.Count = 10) -> None:
    """List the people most similar to a person."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        results = r.neighbours(target.id, count)
    table = Table(
        ("Id", "Name", "About", "Similarity", "In common"),
        [(*_format_user_cells(row.person), f"{row.similarity:.4f}", row.films_in_common) for row in results],
        placeholder="Nobody is similar yet. Rate some films first.",
    )
    data = [
        to_json_value(row.person) | {"similarity": row.similarity, "films_in_common": row.films_in_common}
        for row in results
    ]
    out.show(data, f"Nearest to {target.label}", table)


def similarity(ctx: Context, user: options.User, other: options.User) -> None:
    """Show the cosine similarity of two people."""
    with open_library(ctx) as (r, out):
        first, second = r.find_user(user), r.find_user(other)
        value = r.similarity(first.id, second.id)
    data = {"user_id": first.id, "other_id": second.id, "similarity": value}
    out.say(data, f"Similarity of {first.label} and {second.label}: {value:.4f}")


def _collect_fields(likes: list[str] | None, **fields: str | None) -> dict[str, str]:
    """Return the profile fields whose options were given."""
    fields["likes"] = ",".join(likes) if likes else None
    return {name: value for name, value in fields.items() if value is not None}


def _format_user_cells(user: User) -> tuple[object, ...]:
    demographics = [value for value in (user.age, user.gender, user.occupation) if value not in (None, "")]
    return user.id, user.label, demographics


def _tabulate_histogram(result: Taste, max_rating: float) -> Table:
    """Each bin is a tenth of the scale, labelled by its upper bound."""
    crowd_total = sum(result.crowd_histogram)
    rows = []
    for number, (count, crowd_count) in enumerate(
        zip(result.histogram, result.crowd_histogram, strict=True), 1
    ):
        if result.rating_count and (count or crowd_count):
            shares = (f"{count / result.rating_count:.0%}", f"{crowd_count / crowd_total:.0%}")
            rows.append((f"{max_rating * number / 10:g}", count, *shares))
    return Table(("Up to", "Films", "Share", "Crowd's share"), rows, placeholder="There are no ratings yet.")


def _tabulate_breakdown(title: str, rows: tuple[TasteRow, ...]) -> Table:
    cells = []
    for row in rows:
        shares = (f"{row.share:.0%}", f"{row.crowd_share:.0%}")
        cells.append((row.label, row.count, *shares, f"{row.mean:.2f}", f"{row.crowd_mean:.2f}"))
    return Table((title, "Films", "Share", "Crowd's share", "Mean", "Crowd's, same films"), cells)
