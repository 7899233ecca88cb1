"""Selecting the algorithm of the picks, or several algorithms with their settings for an experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.widgets import Static

from recommendare.results import AlgorithmInfo
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.form import Field, Form, FormValues
from recommendare_tui.dialogs.pickers import Picker, filter_by_name
from recommendare_tui.tasks import task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_checkbox, format_muted
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare


async def pick_algorithm(node: DOMNode) -> AlgorithmInfo | None:
    """Ask for one movie algorithm."""
    options = get_workspace(node).options
    rows = RowList[AlgorithmInfo](
        (Column(width=11), Column(flex=1)),
        lambda info: [info.name, format_muted(info.summary)],
        lambda info: info.name,
    )
    return await Picker(
        "Which algorithm?",
        "Type a name",
        rows,
        lambda core, query: filter_by_name(options.algorithms, lambda info: info.name, query),
        cursor_key=options.algorithm.name,
    ).ask()


async def select_algorithms(
    node: DOMNode, selected: Sequence[str], min_count: int, friends: bool = False
) -> tuple[str, ...] | None:
    """Ask for at least `min_count` algorithms, each specified as `name` or `name:setting=value,...`."""
    workspace = get_workspace(node)
    rows = []
    for info in workspace.core.friend_algorithms() if friends else workspace.options.algorithms:
        specs = [spec for spec in selected if spec.partition(":")[0] == info.name]
        defaults = getattr(info, "settings", {})
        rows += [_AlgorithmRow(spec, info.summary, defaults, bool(specs)) for spec in specs or [info.name]]
    return await AlgorithmSelection(rows, min_count).ask()


@dataclass
class _AlgorithmRow:
    spec: str
    summary: str
    defaults: Mapping[str, Any]
    is_selected: bool

    @property
    def name(self) -> str:
        return self.spec.partition(":")[0]

    @property
    def settings_text(self) -> str:
        return self.spec.partition(":")[2]

    def format_cells(self) -> list[Cell]:
        return [
            format_checkbox(self.name, self.is_selected),
            self.settings_text or format_muted(self.summary),
        ]


class AlgorithmSelection(Dialog[tuple[str, ...]]):
    BINDINGS = [
        Binding("space", "toggle_row", show=False, priority=True),
        Binding("a", "toggle_all", show=False, priority=True),
        Binding("e", "edit_settings", show=False, priority=True),
        Binding("enter", "submit", show=False, priority=True),
    ]

    def __init__(self, rows: list[_AlgorithmRow], min_count: int) -> None:
        edit_hint = " · e settings" if any(row.defaults for row in rows) else ""
        super().__init__("Which algorithms?", f"Space ticks · a all{edit_hint} · Enter accepts · Esc cancels")
        self._rows, self._min_count = rows, min_count
        columns = (Column(width=max(len(row.name) for row in rows) + 2), Column(flex=1))
        self._list = RowList(columns, _AlgorithmRow.format_cells, id)
        self._message = Static()

    def compose_body(self) -> ComposeResult:
        yield from (self._list, self._message)

    def on_mount(self) -> None:
        self._list.show(self._rows)

    def on_row_list_selected(self) -> None:
        self.action_toggle_row()

    def action_toggle_row(self) -> None:
        row = self._rows[self._list.cursor]
        row.is_selected = not row.is_selected
        self._list.refresh()

    def action_toggle_all(self) -> None:
        is_selected = not all(row.is_selected for row in self._rows)
        for row in self._rows:
            row.is_selected = is_selected
        self._list.refresh()

    def action_submit(self) -> None:
        specs = tuple(row.spec for row in self._rows if row.is_selected)
        if len(specs) >= self._min_count:
            self.close(specs)
        else:
            self._message.update(Content.styled(f"Tick {self._min_count} or more.", "$text-error"))

    @task()
    async def action_edit_settings(self) -> None:
        row = self._rows[self._list.cursor]
        self._message.update(format_muted("" if row.defaults else f"{row.name} has no settings."))
        if not row.defaults:
            return
        current = dict(pair.split("=", 1) for pair in row.settings_text.split(",") if "=" in pair)
        fields = [
            Field(name, name.replace("_", " "), current.get(name), "" if default is None else str(default))
            for name, default in row.defaults.items()
        ]

        def build_spec(core: Recommendare, values: FormValues) -> str:
            settings = ",".join(f"{name}={text}" for name, text in values.items() if text.strip())
            return core.create_plan(algorithms=[f"{row.name}:{settings}"], protocol="k-fold").algorithms[0]

        if spec := await Form[str](f"Settings of {row.name}", fields, build_spec).ask():
            row.spec, row.is_selected = spec, True
            self._list.refresh()
