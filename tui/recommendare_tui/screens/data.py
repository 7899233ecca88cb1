"""The Data page: the store's libraries, the data sets that can be loaded, and backups."""

from pathlib import Path

from textual import on
from textual.app import ComposeResult
from textual.content import Content

from recommendare.progress import Progress
from recommendare.results import DatasetSource, LibraryInfo
from recommendare.results.stores import create_backup_name
from recommendare.text import format_count
from recommendare_tui.dialogs.exporting import save_file_as
from recommendare_tui.dialogs.loading import load_dataset
from recommendare_tui.dialogs.pickers import pick_path
from recommendare_tui.dialogs.prompts import ConfirmPrompt, run_with_progress, show_errors
from recommendare_tui.dialogs.user_migration import offer_migration
from recommendare_tui.keys import key
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_empty_state, format_muted
lazy from recommendare import Recommendare

_DEFAULT_DOWNLOAD = "ml-latest-small"
_LIBRARY_COLUMNS = (
    Column("Library", 12, flex=1),
    Column("People", 10, align_right=True),
    Column("Films", 9, align_right=True),
    Column("Ratings", 11, align_right=True),
    Column("", 4),
)
_SOURCE_COLUMNS = (Column(width=15), Column(width=6, align_right=True), Column(flex=1))


class DataPage(Page):
    HELP = (
        "A library is one data set plus everything people entered on top of it. Enter opens a library, "
        "or loads a data set. Loading one again keeps what people entered."
    )
    BINDING_GROUP_TITLE = "Data"
    BINDINGS = [
        key("open-file", "load", "open file", "Load a folder, a zip or a file", hint=True),
        key(
            "download",
            f"load({_DEFAULT_DOWNLOAD!r})",
            "download",
            f"Download and load {_DEFAULT_DOWNLOAD}",
            hint=True,
        ),
        key("demo", "load('demo')", "demo", "Load the demo", hint=True),
        key("backup", "back_up", "back up", "Save every library, graph and run in one file", hint=True),
        key("restore", "restore", "restore", "Put a backup into the store", hint=True),
        key("tmdb", "fetch_details", "TMDB", "Fetch every film's details from TMDB"),
        key("remove", "delete_library", "delete", "Delete the highlighted library"),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._libraries = RowList[LibraryInfo](
            _LIBRARY_COLUMNS, self._format_library, lambda info: info.name, id="libraries", classes="pane"
        )
        self._sources = RowList[DatasetSource](
            _SOURCE_COLUMNS, _format_source, lambda source: source.name, id="sources", classes="pane"
        )
        self._libraries.border_title = "Libraries"
        self._sources.border_title = "Data sets · Tab, then Enter to load"

    def compose(self) -> ComposeResult:
        yield from (self._libraries, self._sources)

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        workspace, core = self.workspace, self.workspace.core
        self._libraries.border_subtitle = Content(f"{core.store_kind} · {core.store_location}")
        self._sources.show(await workspace.fetch(lambda core: core.sources()))
        if not workspace.is_offline:
            libraries = await workspace.fetch(lambda core: core.libraries())
            self._libraries.show(libraries, empty_text=_format_welcome())

    @on(RowList.Selected, "#libraries")
    @task()
    async def _open_library(self, event: RowList.Selected) -> None:
        previous = self.workspace.library
        library = await self.workspace.save(lambda core: core.use(event.item.name))
        async with show_errors():
            await self._enter_library(library, previous)

    @on(RowList.Selected, "#sources")
    def _load_source(self, event: RowList.Selected) -> None:
        self.action_load(event.item.name)

    @task()
    async def action_load(self, source: str | Path | None = None) -> None:
        """Load a data set by name or path. Without `source`, ask for a path."""
        if source := source or await pick_path("Load a folder, a zip or a file"):
            previous = self.workspace.library
            async with show_errors():
                if library := await load_dataset(source):
                    await self._enter_library(library, previous)

    @task()
    async def action_delete_library(self) -> None:
        if self._libraries.has_focus and (library := self._libraries.current):
            warning = await self.workspace.fetch(lambda core: core.deletion_warning(library.name))
            if await ConfirmPrompt("Delete this library?", warning).ask():
                await self.workspace.save(lambda core: core.delete_library(library.name))

    @task()
    async def action_fetch_details(self) -> None:
        async with show_errors():
            summary = await run_with_progress(
                "Details for every film", lambda core, progress: core.fetch_details(progress=progress)
            )
            self.workspace.set_status(summary.label)

    @task()
    async def action_back_up(self) -> None:
        def write_backup(core: Recommendare, path: str, overwrite: bool, progress: Progress) -> str:
            backup = core.backup(path, overwrite=overwrite, progress=progress)
            return f"Backed up {backup.label} to {backup.path}"

        name, note = create_backup_name(), "Every library, graph and run."
        await save_file_as(self, write_backup, name, title="Back up as", activity="Backing up", note=note)

    @task()
    async def action_restore(self) -> None:
        if (path := await pick_path("Restore a backup")) is None:
            return
        async with show_errors():
            preview = await self.workspace.fetch(lambda core: core.preview_restore(path))
            warning = preview.warning or "Nothing here will be replaced."
            if await ConfirmPrompt(f"Restore {preview.backup.label}?", warning).ask():
                replace = bool(preview.replaced)
                restored = await run_with_progress(
                    "Restoring", lambda core, progress: core.restore(path, replace=replace, progress=progress)
                )
                self.workspace.set_status(f"Restored {restored.backup.label}")

    async def _enter_library(self, library: LibraryInfo, previous: LibraryInfo | None) -> None:
        """Announce the opened library, show its picks, and offer to migrate the users of `previous`."""
        ratings, movies = format_count(library.ratings, "rating"), format_count(library.films, "film")
        users = format_count(library.people, "person", "people")
        self.workspace.set_status(f"{library.label}: {ratings} by {users} of {movies}")
        if library.notes:
            self.notify("\n".join(library.notes), title="About this data set", timeout=10, markup=False)
        self.show_page("picks")
        if previous:
            await offer_migration(self.workspace, previous.name)

    def _format_library(self, library: LibraryInfo) -> list[Cell]:
        status = ""
        if (current := self.workspace.library) and current.name == library.name:
            # Its counts include the changes made since the list was loaded.
            library, status = current, "open"
        counts = (f"{count:,}" for count in (library.people, library.films, library.ratings))
        return [library.label, *counts, Content.styled(status, "$text-success")]


def _format_source(source: DatasetSource) -> list[Cell]:
    size = f"{source.download_bytes / 1e6:.0f} MB" if source.download_bytes else ""
    return [source.name, format_muted(size), format_muted(source.description)]


def _format_welcome() -> Content:
    return format_empty_state(
        "Welcome. Recommendare needs films, and a crowd's ratings to learn from.",
        ("download", f"Download real data: MovieLens {_DEFAULT_DOWNLOAD}, 1 MB"),
        ("open-file", "Open a file or folder that you have"),
        ("demo", "Try the demo: real films, a generated crowd, no network"),
    )
