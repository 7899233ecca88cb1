"""Dialogs that edit an experiment's protocol and options, and that open a saved run."""

from typing import Any

from textual.binding import Binding
from textual.content import Content

from recommendare.results.experiment_definitions import PROTOCOL_OPTIONS, PROTOCOLS
from recommendare.results.experiments import Plan, Run
from recommendare_tui.dialogs.form import Field, Form, FormValues
from recommendare_tui.dialogs.pickers import Picker, filter_by_name, pick_path
from recommendare_tui.dialogs.prompts import ConfirmPrompt, show_message
from recommendare_tui.tasks import task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare

type _ProtocolRow = tuple[str, str | None]
"""A protocol's name, and the reason if the data does not support it."""

# Each option's label and placeholder.
_OPTION_FIELDS = {
    "folds": ("Folds", "5"),
    "given": ("Ratings", "that a newcomer gives"),
    "trials": ("Trials", "0 is each friendship once"),
    "count": ("List length", "10; 0 judges no lists"),
    "people": ("People", "all, or a sample if many"),
    "seed": ("Seed", "0"),
    "sweep": ("Sweep", "neighbours=1,3,10 seed=0,1"),
}


async def pick_protocol(plan: Plan) -> dict[str, Any] | None:
    """Ask for a protocol, and for its files if it has any.

    Returns:
        The fields of `plan` to change, with the options that the protocol ignores reset to their defaults.
        None if the user cancels or selects an unsupported protocol.
    """

    def search_protocols(core: Recommendare, query: str) -> list[_ProtocolRow]:
        return filter_by_name(list(core.list_protocols(plan.kind).items()), lambda row: row[0], query)

    rows = RowList((Column(width=12), Column(flex=1)), _format_protocol, lambda row: row[0])
    selected = await Picker("Which protocol?", "Type a name", rows, search_protocols, plan.protocol).ask()
    if selected is None:
        return None
    name, unsupported_reason = selected
    if unsupported_reason:
        await show_message(f"Cannot use {name}", unsupported_reason)
        return None
    unused_options = set(PROTOCOL_OPTIONS) - set(PROTOCOLS[name].options)
    changes = {option: getattr(Plan(), option) for option in unused_options}
    if name == "files":
        for option, title in (("train", "The training ratings"), ("test", "The test ratings")):
            if (path := await pick_path(title)) is None:
                return None
            changes[option] = path
    return changes | {"protocol": name}


def _format_protocol(row: _ProtocolRow) -> list[Cell]:
    name, unsupported_reason = row
    if unsupported_reason:
        return [format_muted(name), Content.styled(unsupported_reason, "$text-warning")]
    return [name, PROTOCOLS[name].description]


async def edit_plan_options(plan: Plan) -> Plan | None:
    """Show a form of the options that the plan's protocol uses. Return the new plan, or None if cancelled."""

    def build_plan(core: Recommendare, values: FormValues) -> Plan:
        return core.create_plan(plan, **{name: text.strip() for name, text in values.items()})

    option_names = {*PROTOCOLS[str(plan.protocol)].options, "seed"}
    if plan.kind == "films":
        option_names.add("sweep")
    fields = [
        Field(name, label, getattr(plan, name), placeholder)
        for name, (label, placeholder) in _OPTION_FIELDS.items()
        if name in option_names
    ]
    return await Form[Plan](f"Options of {plan.protocol}", fields, build_plan).ask()


class RunPicker(Picker[Run]):
    """Selects or deletes a saved run."""

    BINDINGS = [Binding("delete", "delete_run", show=False, priority=True)]

    def __init__(self) -> None:
        rows = RowList((Column(width=16), Column(flex=3), Column(flex=2)), _format_run, lambda run: run.id)
        super().__init__("Open a run", "Type to search · Delete removes a run", rows, _search_runs)

    @task()
    async def action_delete_run(self) -> None:
        if (run := self.rows.current) is None:
            return
        warning = f"{run.title}, of {run.local_time}, will go for good."
        if await ConfirmPrompt("Delete this run?", warning).ask():
            await get_workspace(self).save(lambda core: core.delete_run(run))
            self.update_rows()


def _format_run(run: Run) -> list[Cell]:
    return [format_muted(run.local_time), run.title, format_muted(", ".join(run.plan.algorithms))]


def _search_runs(core: Recommendare, query: str) -> list[Run]:
    return filter_by_name(core.runs(), lambda run: " ".join([run.title, run.id, *run.plan.algorithms]), query)
