"""The offer to copy users from the previous library after switching to another."""

import hashlib
from dataclasses import astuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from recommendare.errors import NotFoundError, RecommendareError
from recommendare.results.histories import UserMigration
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.prompts import run_with_progress
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_checkbox, format_muted
from recommendare_tui.workspace import Workspace

_MAX_VISIBLE_ROWS = 12


class MigrationDialog(Dialog[list[UserMigration]]):
    """Closes with the selected users. Textual's `SelectionList` shows selection by colour alone."""

    BINDINGS = [
        Binding("space", "toggle_row", show=False, priority=True),
        Binding("enter", "accept", show=False, priority=True),
    ]

    def __init__(self, source_name: str, migrations: list[UserMigration]) -> None:
        super().__init__(f"Bring people from {source_name}?", "Space ticks · Enter brings them · Esc not now")
        self._migrations, self._selected = migrations, set(migrations)
        self._rows = RowList[UserMigration](
            (Column(width=2, flex=1), Column(flex=3)), self._format_cells, lambda row: row.person.id
        )
        self._rows.styles.height = min(len(migrations), _MAX_VISIBLE_ROWS)

    def compose_body(self) -> ComposeResult:
        yield Static(Content("Their films are matched again. Those that this catalogue lacks are kept."))
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._migrations)

    def on_row_list_selected(self) -> None:
        self.action_toggle_row()

    def action_toggle_row(self) -> None:
        self._selected ^= {self._migrations[self._rows.cursor]}
        self._rows.refresh()

    def action_accept(self) -> None:
        self.close([migration for migration in self._migrations if migration in self._selected])

    def _format_cells(self, migration: UserMigration) -> list[Cell]:
        is_selected = migration in self._selected
        return [format_checkbox(migration.person.label, is_selected), format_muted(migration.summary)]


async def offer_migration(workspace: Workspace, source_name: str) -> None:
    """Offer to copy the users of the library `source_name` into the open library.

    Shows nothing if no user has new data. A deselected user is offered again only after their data changes.
    """
    if workspace.library is None or workspace.library.name == source_name:
        return
    declined_key = f"left in {source_name} on moving to {workspace.library.name}"
    try:
        migrations = await workspace.fetch(lambda core: core.travellers(source_name))
    except RecommendareError as error:
        if not isinstance(error, NotFoundError):
            workspace.report_error(error)
        return
    declined = workspace.preferences.get(declined_key, "").split()
    offered = [migration for migration in migrations if _compute_digest(migration) not in declined]
    if not offered or (selected := await MigrationDialog(source_name, offered).ask()) is None:
        return
    declined = [_compute_digest(migration) for migration in migrations if migration not in selected]
    workspace.preferences.set(declined_key, " ".join(declined))
    if not selected:
        return
    source_ids = [migration.person.id for migration in selected]
    new_ids = await run_with_progress(
        f"Bringing people from {source_name}",
        lambda core, progress: core.bring(source_name, source_ids, progress=progress),
    )
    most_active_id = max(selected, key=lambda migration: migration.ratings).person.id
    if workspace.user is None and most_active_id in new_ids:
        await workspace.select_user(new_ids[most_active_id])


def _compute_digest(migration: UserMigration) -> str:
    return hashlib.sha256(repr(astuple(migration)).encode()).hexdigest()[:12]
