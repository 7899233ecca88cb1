"""Loading a data set, and the prompts for file options that a reader cannot infer."""

from pathlib import Path
from typing import Any

from recommendare.errors import InputError, NameTakenError, OptionRequiredError
from recommendare.results import LibraryInfo
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.form import Field, Form, FormValues
from recommendare_tui.dialogs.prompts import (
    ChoicePrompt,
    ConfirmPrompt,
    NumberPrompt,
    TextPrompt,
    run_with_progress,
)
lazy from recommendare import Recommendare

_MAX_CHOICES = 12
_CHOICE_TITLES = {"rating_column": "Which column is the rating?", "profile": "Which profile is yours?"}
_COLUMN_LABELS = {"user": "Who rated", "item": "What", "rating": "Rating", "time": "When"}


async def load_dataset(source: str | Path) -> LibraryInfo | None:
    """Load `source`, prompting for each option that the reader requires.

    Returns:
        The loaded library, or None if the user cancels a prompt.
    """
    options: dict[str, Any] = {}
    while True:
        try:
            return await run_with_progress(
                f"Loading {Path(source).name}",
                lambda core, progress: core.load(source, progress=progress, **options),
            )
        except NameTakenError as error:
            if (name := await TextPrompt(error.title, str(error)).ask()) is None:
                return None
            options["name"] = name
        except OptionRequiredError as error:
            if (answers := await _ask_load_options(error)) is None:
                return None
            columns = options.get("columns", {}) | answers.pop("columns", {})
            options.update(answers, columns=columns)


def create_option_prompt(error: OptionRequiredError) -> Dialog[Any] | None:
    """Return a dialog that asks for the option `error.field`, or None if no single prompt can."""
    match error.field:
        case "out_of":
            return NumberPrompt("Out of how many?", str(error), None, 1, 1000)
        case "day_first":
            orders = [(True, "Day first", "31/12/2024"), (False, "Month first", "12/31/2024")]
            return ChoicePrompt("Day or month first?", orders, str(error))
        case "unrated":
            sentinel = error.choices[0]
            meanings: list[tuple[object, str, str]] = [
                (float(sentinel), "Not rated", "leave those rows out"),
                ("none", "A rating", "load every row"),
            ]
            return ChoicePrompt(f"What does {sentinel} mean?", meanings, str(error))
        case str(field) if field in _CHOICE_TITLES and 0 < len(error.choices) <= _MAX_CHOICES:
            choices = [(choice, choice[:40], "") for choice in error.choices]
            return ChoicePrompt(_CHOICE_TITLES[field], choices, str(error))
    return None


async def _ask_load_options(error: OptionRequiredError) -> dict[str, Any] | None:
    """Return keyword arguments of `Recommendare.load` that resolve `error`, or None if cancelled."""
    if prompt := create_option_prompt(error):
        if (answer := await prompt.ask()) is None:
            return None
        field = str(error.field)
        return {"columns": {"rating": answer}} if field == "rating_column" else {field: answer}
    if not await ConfirmPrompt(error.title, f"{error}\n\nSay here how to read it?").ask():
        return None
    placeholder = "a column's name or number"
    fields = [
        *(Field(role, label, placeholder=placeholder) for role, label in _COLUMN_LABELS.items()),
        Field("top", "Top mark"),
        Field("day_first", "01/02/2024", steps={"not said": None, "day first": True, "month first": False}),
    ]
    title = "How to read it · what is left empty is guessed"
    return await Form[dict[str, Any]](title, fields, _parse_table_options).ask()


def _parse_table_options(core: Recommendare, values: FormValues) -> dict[str, Any]:
    """Empty fields are omitted, so that they do not replace earlier answers."""
    columns = {role: name for role in _COLUMN_LABELS if (name := values.get(role, "").strip())}
    options: dict[str, Any] = {"columns": columns}
    if top := values.get("top", "").strip():
        try:
            options["top"] = float(top.replace(",", "."))
        except ValueError:
            raise InputError(f"The top mark must be a number, such as 5 or 10; got {top!r}.", "top") from None
    if values.get("day_first") is not None:
        options["day_first"] = values["day_first"]
    return options
