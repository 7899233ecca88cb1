"""Exporting a user's profile or picks, and the save-as flow that backups share."""

from collections.abc import Callable
from pathlib import Path

from textual.dom import DOMNode

from recommendare.errors import CancelledError, InputError, RecommendareError
from recommendare.progress import Progress
from recommendare.results.histories import EXPORT_FORMATS
from recommendare.text import normalize_text, split_words
from recommendare_tui.dialogs.prompts import ChoicePrompt, ConfirmPrompt, TextPrompt, run_with_progress
from recommendare_tui.keys import expand_keys
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare

type FileWriter = Callable[[Recommendare, str, bool, Progress], str]
"""Called with (core, path, overwrite, progress). Returns a message for the status line."""

_FORMAT_LABELS = {"csv": "CSV", "json": "JSON", "letterboxd": "Letterboxd"}


async def export_user_data(node: DOMNode) -> None:
    """Ask for the content, the format and the path, and export the selected user's data."""
    workspace = get_workspace(node)
    if (user := workspace.user) is None or workspace.library is None:
        workspace.set_status(expand_keys("Choose a person first, with {person}."))
        return
    choices = [
        ((content, file_format), f"{content.capitalize()} · {_FORMAT_LABELS[file_format]}", description)
        for content in ("profile", "picks")
        for file_format, description in EXPORT_FORMATS.items()
    ]
    explanation = "A profile is ratings, marks, lists and kept rows."
    if (choice := await ChoicePrompt(f"Export for {user.label}", choices, explanation).ask()) is None:
        return
    content, file_format = choice
    options = workspace.options
    arguments = {
        "count": options.count,
        "filters": options.get_filters(workspace.library),
    } | options.arguments

    def write_export(core: Recommendare, path: str, overwrite: bool, _: Progress) -> str:
        if content == "profile":
            result = core.export_profile(user.id, path, file_format, overwrite=overwrite)
        else:
            result = core.export_picks(user.id, path, file_format, overwrite=overwrite, **arguments)
        return result.format_summary(path)

    suffix = "-letterboxd.csv" if file_format == "letterboxd" else f".{file_format}"
    default_path = "-".join([*split_words(user.label[:40]), content]) + suffix
    await save_file_as(node, write_export, default_path, title="Save as", activity="Exporting")


async def save_file_as(
    node: DOMNode, write: FileWriter, default_path: str, *, title: str, activity: str, note: str = ""
) -> None:
    """Prompt for a path and call `write`. After an error, prompt again with the error as the question.

    `title` and `note` appear in the prompt, and `activity` is the title of the progress dialog.
    """
    path: str | None = default_path
    question = f"{note} A name alone is saved in {Path.cwd()}".lstrip()
    while path := await TextPrompt(title, normalize_text(question), path or "").ask():
        try:
            if message := await _write_with_confirmation(write, path, activity):
                get_workspace(node).set_status(normalize_text(message))
            return
        except CancelledError:
            raise
        except RecommendareError as error:
            question = str(error)


async def _write_with_confirmation(write: FileWriter, path: str, title: str) -> str | None:
    """Return None if `path` exists and the user declines to overwrite it."""
    try:
        return await run_with_progress(title, lambda core, progress: write(core, path, False, progress))
    except InputError as error:
        if error.field != "overwrite":
            raise
        if not await ConfirmPrompt("Replace this file?", normalize_text(str(error))).ask():
            return None
    return await run_with_progress(title, lambda core, progress: write(core, path, True, progress))
