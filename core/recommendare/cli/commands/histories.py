"""Commands that import and export a user's history, and migrate users between libraries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from recommendare.cli import options
from recommendare.cli.context import confirm, connect, open_library, show_progress
from recommendare.cli.output import Output, Table, make_paragraph, to_json_value
from recommendare.errors import InputError
from recommendare.records import Id
from recommendare.results.histories import (
    ALREADY_HERE,
    MATCH_STATUS_LABELS,
    ExportResult,
    ImportPreview,
    ImportRow,
    MatchStatus,
)
from recommendare.text import format_count

# A history can have thousands of skipped TV episodes.
_MAX_ROWS_PER_SKIP_REASON = 20
_OUTCOME_HEADERS = {"matched": "Film here", "ambiguous": "Could be", "skipped": "Why"}

Choices = Annotated[
    list[str] | None,
    Option("--choose", metavar="ROW=ID", help="The film for a row, or ROW=none; may be repeated."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]


def import_(
    ctx: Context,
    file: Annotated[str, Argument(metavar="FILE", help="An export's zip, directory or file, or a table.")],
    user: Annotated[str | None, Option("--user", "-u", metavar="USER", help="Whose it is.")] = None,
    dry_run: DryRun = False,
    choices: Choices = None,
    out_of: Annotated[float | None, Option(metavar="NUMBER", help="The top of the file's scale.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    rating_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Your rating: a name, or a number from 1.")
    ] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="Your profile on Netflix.")] = None,
) -> None:
    """Import a history from Letterboxd, IMDb, Trakt, Netflix or another site, or from a table."""
    if user is None and not dry_run:
        raise InputError("--user is required without --dry-run. `recommendare register` adds a person.")
    with open_library(ctx) as (r, out), show_progress() as progress:
        user_id = None if user is None else r.find_user(user).id
        history = r.read_history(
            file, out_of=out_of, day_first=day_first, rating_column=rating_column, profile=profile
        )
        movie_ids = _parse_choices(choices, len(history.rows) + len(history.extras))
        if dry_run or user_id is None:
            preview = r.preview_import(history, user_id, movie_ids, progress=progress)
            heading = "A dry run: nothing was changed"
            if preview.changes:
                heading += f". {preview.changes.format_summary('Would import')}"
        else:
            result = r.import_history(user_id, history, movie_ids, progress=progress)
            preview, heading = result.preview, result.summary
    _show_import_report(out, preview, heading, is_applied=not dry_run)


def kept(
    ctx: Context,
    user: options.User,
    choices: Choices = None,
    rematch: Annotated[bool, Option("--match", help="Take in the rows that now have a film.")] = False,
) -> None:
    """List a person's imported rows that found no film here."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        history = r.get_kept_history(target.id)
        movie_ids = _parse_choices(choices, len(history.rows))
        result = r.import_history(target.id, history, movie_ids) if movie_ids or rematch else None
        preview = r.preview_import(r.get_kept_history(target.id), target.id)
    heading = f"{format_count(len(preview.rows), 'row')} kept for {target.label}"
    if result:
        heading = f"{result.summary}. {heading}"
    hints = ["Add --match to take in the rows that now have a film."] if preview.count("matched") else []
    _show_import_report(out, replace(preview, changes=None), heading, is_applied=False, hints=hints)


def lists(ctx: Context, user: options.User) -> None:
    """Show the lists that a person imported."""
    with open_library(ctx) as (r, out):
        target = r.find_user(user)
        movie_lists = r.lists(target.id)
        tables = [
            Table(("Id", "Film"), [(movie_id, r.movie(movie_id).label) for movie_id in movie_ids], name)
            for name, movie_ids in movie_lists.items()
        ]
    out.show(movie_lists, f"{format_count(len(movie_lists), 'list')} of {target.label}", *tables)


def export(
    ctx: Context,
    file: Annotated[str, Argument(metavar="FILE", help="The file to write.")],
    user: Annotated[str, Option("--user", "-u", metavar="USER", help="A person's id or name.")],
    format: Annotated[str | None, Option(help="csv, json or letterboxd; else by the name.")] = None,
    count: Annotated[int | None, Option("--picks", min=1, help="This many picks, not the profile.")] = None,
    algorithm: options.AlgorithmName = None,
    neighbours: options.Neighbours = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Write a person's profile, or their picks, to a file."""
    with open_library(ctx) as (r, out):
        user_id = r.find_user(user).id
        settings = options.parse_settings(assignments, neighbours=neighbours, seed=seed)
        if count is None and (algorithm or settings):
            raise InputError("--algorithm and its settings apply only with --picks.")

        def write_file(overwrite: bool) -> ExportResult:
            if count is None:
                return r.export_profile(user_id, file, format, overwrite=overwrite)
            return r.export_picks(
                user_id, file, format, overwrite=overwrite, count=count, algorithm=algorithm, **settings
            )

        try:
            result = write_file(overwrite=assume_yes)
        except InputError as error:
            if error.field != "overwrite":
                raise
            confirm(str(error), assume_yes)
            result = write_file(overwrite=True)
    data = {"path": Path(file), "films": result.movie_count, "paths": result.paths}
    out.say(data, result.format_summary(file))


def bring(
    ctx: Context,
    source: Annotated[str, Argument(metavar="LIBRARY", help="The library that the people are in.")],
    users: Annotated[
        list[str] | None, Option("--user", "-u", metavar="USER", help="Only them; may be repeated.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Bring people from another library, with their ratings, lists and friendships."""
    source_ids = None
    if users:
        with connect(ctx, source) as r:
            source_ids = [r.find_user(query).id for query in users]
    with open_library(ctx) as (r, out), show_progress() as progress:
        migrations = r.travellers(source, source_ids, progress=progress)
        new_ids = {} if dry_run else r.bring(source, source_ids, progress=progress)
    table = Table(
        ("Person", "Id here", "Brings"),
        [(row.person.label, new_ids.get(row.person.id), row.summary) for row in migrations],
        placeholder="Nobody there has anything new to bring.",
    )
    data = [to_json_value(row) | {"user_id": new_ids.get(row.person.id)} for row in migrations]
    verb = "Would bring" if dry_run else "Brought"
    out.show(data, f"{verb} {format_count(len(migrations), 'person', 'people')} from {source}", table)


def _parse_choices(choices: list[str] | None, row_count: int) -> dict[int, Id | None]:
    """Map row indices to movie ids. The report, and so `--choose`, numbers rows from 1."""
    movie_ids: dict[int, Id | None] = {}
    for choice in choices or ():
        number, _, movie_id = (part.strip() for part in choice.partition("="))
        if not (number.isdecimal() and len(number) < 10 and 1 <= int(number) <= row_count and movie_id):
            raise InputError(f"--choose takes ROW=ID, with a row from 1 to {row_count}; got {choice[:40]!r}.")
        movie_ids[int(number) - 1] = None if movie_id.lower() == "none" else movie_id
    return movie_ids


def _show_import_report(
    out: Output, preview: ImportPreview, heading: str, *, is_applied: bool, hints: Sequence[str] = ()
) -> None:
    history = preview.history
    notes = [f"{history.source}: {preview.summary}.", *history.notes, *history.columns, *hints]
    if preview.count("ambiguous"):
        notes.append("Settle an ambiguous row with --choose ROW=ID, or ROW=none for none of those.")
    if catalogue := preview.larger_catalogue:
        library = out.library.name if out.library else "LIBRARY"
        notes += [preview.advice, f"To move there: `recommendare load {catalogue}`, then `bring {library}`."]
    # After an import, list only the rows that need attention.
    tables = [
        _tabulate_rows(preview, status)
        for status in MATCH_STATUS_LABELS
        if preview.count(status) and not (is_applied and status == "matched")
    ]
    out.show(_serialize_preview(preview, is_applied), heading, *tables, make_paragraph(notes))


def _serialize_preview(preview: ImportPreview, is_applied: bool) -> dict[str, object]:
    history = preview.history
    rows = [
        {
            "title": row.row.title,
            "year": row.row.year,
            "rating": row.rating,
            "status": row.status,
            "movie_id": row.movie.id if row.movie else None,
        }
        for row in preview.rows
    ]
    data: dict[str, object] = {"rows": rows[: len(history.rows)]}
    if history.extras:
        data["unrated"] = rows[len(history.rows) :]
    if changes := preview.changes:
        counts = {name: getattr(changes, name) for name in ("ratings", "marks", "listed", "kept")}
        data["changed" if is_applied else "would_change"] = counts
    data["notes"] = [*history.notes, *history.columns]
    return data


def _tabulate_rows(preview: ImportPreview, status: MatchStatus) -> Table:
    """List the rows of one status. Rows that were imported before, and mass skips, are only counted."""
    numbered_rows = [(number, row) for number, row in enumerate(preview.rows, 1) if row.status == status]
    note_counts = Counter(row.note for _, row in numbered_rows)
    omitted_counts = Counter[str]()
    rows = []
    for number, row in numbered_rows:
        if status == "skipped" and row.note and note_counts[row.note] > _MAX_ROWS_PER_SKIP_REASON:
            omitted_counts[row.note] += 1
        elif preview.changes and _is_already_imported(row):
            omitted_counts[ALREADY_HERE] += 1
        else:
            rating = None if row.rating is None else f"{row.rating:g}"
            rows.append((number, row.row.label, rating, _format_outcome(row)))
    notes = (
        f"{format_count(count, 'row')} not listed: {reason}." for reason, count in omitted_counts.items()
    )
    columns = ("Row", "Title", "Rating", _OUTCOME_HEADERS.get(status, ""))
    return Table(columns, rows, MATCH_STATUS_LABELS[status].capitalize(), "\n".join(notes))


def _is_already_imported(row: ImportRow) -> bool:
    if row.is_new or row.status in ("skipped", "ambiguous"):
        return False
    return not row.movie or row.note == ALREADY_HERE


def _format_outcome(row: ImportRow) -> str:
    match = (
        row.movie.label if row.movie else "; ".join(f"{movie.label} = {movie.id}" for movie in row.candidates)
    )
    remarks = "" if row.status == "skipped" else row.row.remarks
    return " · ".join(filter(None, (match, row.note, remarks)))
