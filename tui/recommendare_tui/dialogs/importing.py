"""Importing a rating history: read the file, review the matches in a preview dialog, and save."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.dom import DOMNode
from textual.widgets import Static, Tab, Tabs

from recommendare.errors import OptionRequiredError
from recommendare.progress import Progress
from recommendare.records import Movie
from recommendare.results import MovieRow
from recommendare.results.histories import (
    MATCH_STATUS_LABELS,
    History,
    ImportPreview,
    ImportRow,
    MatchChoices,
    MatchStatus,
)
from recommendare.text import format_count, normalize_text
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.dialogs.loading import create_option_prompt
from recommendare_tui.dialogs.pickers import Picker, pick_path
from recommendare_tui.dialogs.prompts import ConfirmPrompt, TextPrompt, run_with_progress, show_errors
from recommendare_tui.dialogs.user_migration import offer_migration
from recommendare_tui.tasks import task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import KEY_STYLE, format_muted
from recommendare_tui.workspace import Workspace, get_workspace
lazy from recommendare import Recommendare

_MAX_VISIBLE_NOTES = 2
_COLUMNS = (
    Column("In the history", 10, flex=1),
    Column("Rating", 6, align_right=True),
    Column(" Here", 10, flex=1),
)
_STATUS_HELP: dict[MatchStatus, str] = {
    "matched": "What you changed here later is left alone. x rejects a wrong match.",
    "ambiguous": "Rows left open are kept, and can be settled later.",
    "not_in_catalogue": "These are kept, until the film is added or you move to a larger library.",
    "skipped": "These are not imported.",
}

type PreviewAction = Literal["import", "register", "switch_catalogue"]


class PreviewResult(NamedTuple):
    action: PreviewAction
    choices: MatchChoices


async def import_history(node: DOMNode) -> None:
    """Ask for a history file, preview its matches, and import it for the selected user or a new one."""
    workspace = get_workspace(node)
    if workspace.library is None:
        workspace.set_status("Load a data set first: a history is matched against its films.")
    elif path := await pick_path("Import from Letterboxd, IMDb, Trakt, another site or a table"):
        async with show_errors():
            if preview := await _read_history(workspace, path):
                await _review_import(workspace, preview)


async def show_kept_rows(node: DOMNode) -> None:
    """Open the preview on the selected user's unmatched rows from earlier imports."""
    workspace = get_workspace(node)
    if (user := workspace.user) is None:
        workspace.set_status("Choose a person first.")
        return
    history = await workspace.fetch(lambda core: core.get_kept_history(user.id))
    if not history.rows:
        workspace.set_status(f"No imported row of {user.label} is waiting for a film.")
        return
    async with show_errors():
        await _review_import(workspace, await _match_history(workspace, history), is_kept_rows=True)


async def _read_history(workspace: Workspace, path: Path) -> ImportPreview | None:
    """Read and match `path`, prompting for each required option. Return None if a prompt is cancelled."""
    user_id = workspace.user.id if workspace.user else None
    options: dict[str, Any] = {}

    def read_and_match(core: Recommendare, progress: Progress) -> ImportPreview:
        return core.preview_import(core.read_history(path, **options), user_id, progress=progress)

    while True:
        try:
            return await run_with_progress(f"Reading {normalize_text(path.name)}", read_and_match)
        except OptionRequiredError as error:
            if (prompt := create_option_prompt(error)) is None:
                raise
            if (answer := await prompt.ask()) is None:
                return None
            options[str(error.field)] = answer


async def _match_history(workspace: Workspace, history: History) -> ImportPreview:
    user_id = workspace.user.id if workspace.user else None
    return await run_with_progress(
        "Matching", lambda core, progress: core.preview_import(history, user_id, progress=progress)
    )


async def _review_import(workspace: Workspace, preview: ImportPreview, *, is_kept_rows: bool = False) -> None:
    """Show the preview until the user imports or cancels."""
    while True:
        user = workspace.user
        title = f"{preview.history.source} · for {user.label if user else 'a new person'}"
        result = await PreviewDialog(title, preview, can_register=bool(user) and not is_kept_rows).ask()
        if result is None:
            return
        if result.action != "switch_catalogue":
            await _save_import(workspace, preview.history, result)
            return
        if await _switch_catalogue(workspace, str(preview.larger_catalogue)):
            # The migration has already matched the kept rows against the new catalogue.
            if is_kept_rows:
                return
            preview = await _match_history(workspace, preview.history)


async def _save_import(workspace: Workspace, history: History, result: PreviewResult) -> None:
    target: Any
    if workspace.user and result.action == "import":
        target = workspace.user.id
    elif name := await TextPrompt("Register", "Whose history is this? Give the new person a name.").ask():
        target = {"name": name}
    else:
        return
    imported = await run_with_progress(
        "Importing",
        lambda core, progress: core.import_history(target, history, result.choices, progress=progress),
    )
    workspace.set_status(imported.summary)
    await workspace.select_user(imported.user)


async def _switch_catalogue(workspace: Workspace, source_name: str) -> bool:
    """Open or download the data set `source_name`, and offer to migrate users. Return False if declined."""
    previous = workspace.library
    assert previous is not None
    libraries, sources = await workspace.fetch(lambda core: (core.libraries(), core.sources()))
    loaded = next((library.name for library in libraries if library.source == source_name), None)
    megabytes = next(source.download_bytes for source in sources if source.name == source_name) / 1e6
    question = f"Open {loaded}?" if loaded else f"Download and load {source_name} ({megabytes:.0f} MB)?"
    question += f" {previous.name} stays as it is, and its people can come along."
    if not await ConfirmPrompt("Move to the larger catalogue", question).ask():
        return False
    await run_with_progress(
        f"Loading {source_name}",
        lambda core, progress: core.use(loaded) if loaded else core.load(source_name, progress=progress),
    )
    await offer_migration(workspace, previous.name)
    return True


class PreviewDialog(Dialog[PreviewResult]):
    """Lists a history's rows by match status, and lets the user resolve or reject each match."""

    BINDINGS = [
        Binding("left,shift+tab", "previous_status", show=False, priority=True),
        Binding("right,tab", "next_status", show=False, priority=True),
        Binding("space", "next_candidate", show=False, priority=True),
        Binding("x", "toggle_rejection", show=False, priority=True),
        Binding("c", "show_columns", show=False, priority=True),
        Binding("slash", "search_movie", show=False, priority=True),
        Binding("enter", "accept('import')", show=False, priority=True),
        Binding("n", "accept('register')", show=False, priority=True),
        Binding("d", "accept('switch_catalogue')", show=False, priority=True),
    ]

    def __init__(self, title: str, preview: ImportPreview, *, can_register: bool) -> None:
        register_hint = " · n as a new person" if can_register else ""
        super().__init__(title, f"←→ group · / find film · Enter imports{register_hint} · Esc")
        self._preview, self._can_register = preview, can_register
        # By row index. None rejects every candidate, and a row without an entry keeps the matcher's result.
        self._choices: dict[int, Movie | None] = {}
        priority: tuple[MatchStatus, ...] = ("ambiguous", *MATCH_STATUS_LABELS)
        self._status: MatchStatus = next(filter(preview.count, priority), "matched")
        tabs = (
            Tab(f"{preview.count(status):,} {label}", id=status)
            for status, label in MATCH_STATUS_LABELS.items()
        )
        self._tabs = Tabs(*tabs, active=self._status)
        self._tabs.can_focus = False
        self._rows = RowList[int](_COLUMNS, self._format_cells, lambda index: index)
        self._detail = Static(id="detail")

    def compose_body(self) -> ComposeResult:
        yield from (self._tabs, self._rows, self._detail)
        if notes := list(_format_notes(self._preview)):
            yield Static(Content("\n").join(notes))

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        self._status, rows = cast("MatchStatus", event.tab.id), self._preview.rows
        indices = [index for index, row in enumerate(rows) if row.status == self._status]
        indices.sort(key=lambda index: not rows[index].is_new)
        self._rows.show(indices, empty_text="None.", from_top=True)

    def on_row_list_selected(self) -> None:
        self.action_next_candidate()

    def on_row_list_highlighted(self) -> None:
        index = self._rows.current
        if index is None or not (candidates := self._preview.rows[index].candidates):
            self._detail.update(format_muted(_STATUS_HELP[self._status]))
            return
        lines = [
            Content.assemble(("Space", KEY_STYLE), f" chooses. {_STATUS_HELP['ambiguous']}"),
            *(_format_candidate(movie, movie == self._choices.get(index)) for movie in candidates),
            _format_radio_button("None of these", self._is_rejected(index)),
        ]
        self._detail.update(Content("\n").join(lines))

    def action_previous_status(self) -> None:
        self._tabs.action_previous_tab()

    def action_next_status(self) -> None:
        self._tabs.action_next_tab()

    def action_next_candidate(self) -> None:
        """Cycle through each candidate, then "none of these", then no choice."""
        if (index := self._rows.current) is None:
            return
        candidates = self._preview.rows[index].candidates
        remaining = [*candidates, None] if candidates else []
        if index in self._choices:
            current = self._choices.pop(index)
            remaining = remaining[remaining.index(current) + 1 :] if current in remaining else []
        if remaining:
            self._choices[index] = remaining[0]
        self._redraw_rows()

    def action_toggle_rejection(self) -> None:
        if (index := self._rows.current) is not None and self._status in ("matched", "ambiguous"):
            if self._is_rejected(index):
                del self._choices[index]
            else:
                self._choices[index] = None
            self._redraw_rows()

    @task()
    async def action_show_columns(self) -> None:
        if (history := self._preview.history).columns:
            await ColumnsDialog((*history.notes, *history.columns)).ask()

    @task()
    async def action_search_movie(self) -> None:
        if (index := self._rows.current) is None or self._status == "skipped":
            return
        history_row = self._preview.rows[index].row
        movies = RowList[MovieRow](
            (Column(flex=1), Column(flex=1)),
            lambda row: [row.movie.label, format_muted(", ".join(row.movie.genres))],
            lambda row: row.movie.id,
        )
        picker = Picker(
            f"Which film is {history_row.label}?",
            "Type a title",
            movies,
            lambda core, query: core.search_movies(query or history_row.title),
        )
        if selected := await picker.ask():
            self._choices[index] = selected.movie
            self._redraw_rows()

    def action_accept(self, action: PreviewAction) -> None:
        is_available = {"register": self._can_register, "switch_catalogue": self._preview.larger_catalogue}
        if is_available.get(action, True):
            choices = {index: movie.id if movie else None for index, movie in self._choices.items()}
            self.close(PreviewResult(action, choices))

    def _is_rejected(self, index: int) -> bool:
        return index in self._choices and self._choices[index] is None

    def _redraw_rows(self) -> None:
        self._rows.show(self._rows.items)

    def _format_cells(self, index: int) -> list[Cell]:
        row = self._preview.rows[index]
        if index in self._choices:
            movie = self._choices[index]
            match = Content.styled(f"✓ {movie.label if movie else 'kept, with no film'}", "$text-success")
        else:
            match = _format_match(row)
        return [row.row.label, "" if row.rating is None else f"{row.rating:.3g}", " " + match]


class ColumnsDialog(Dialog[None]):
    """Shows which columns and files of a history were read."""

    BINDINGS = [Binding("c,enter", "cancel", show=False)]

    def __init__(self, paragraphs: Sequence[str]) -> None:
        super().__init__("How it was read", "↑↓ scroll · Esc closes")
        self._text = "\n\n".join(paragraphs)

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(Content(self._text)))


def _format_notes(preview: ImportPreview) -> Iterator[Content]:
    history = preview.history
    if preview.changes:
        yield Content(f"{preview.changes.format_summary('Enter imports')}.")
    yield from map(format_muted, history.notes[:_MAX_VISIBLE_NOTES])
    if history.columns:
        hidden_count = len(history.notes) - _MAX_VISIBLE_NOTES
        suffix = f", and {format_count(hidden_count, 'more note')}" if hidden_count > 0 else ""
        yield Content.assemble(("c", KEY_STYLE), format_muted(f" shows the columns used{suffix}."))
    if preview.advice:
        yield Content.assemble((f"{preview.advice} ", "$text-warning"), ("d", KEY_STYLE), " gets it.")


def _format_match(row: ImportRow) -> Content:
    remarks = format_muted(" · ".join(filter(None, (row.note, row.row.remarks))))
    if row.movie:
        return Content(f"{row.movie.label} ") + remarks
    if len(row.candidates) > 1:
        return Content.styled(f"? {len(row.candidates)} to choose from", "$text-warning")
    return Content.styled(f"? {row.candidates[0].label}", "$text-warning") if row.candidates else remarks


def _format_candidate(movie: Movie, is_selected: bool) -> Content:
    imdb_id = f"tt{movie.imdb_id:07}" if movie.imdb_id else ""
    details = " · ".join(filter(None, (*movie.other_titles[:1], ", ".join(movie.genres), imdb_id)))
    return _format_radio_button(movie.label, is_selected) + format_muted(f"  {details}")


def _format_radio_button(label: str, is_selected: bool) -> Content:
    return Content.styled(f"● {label}", "bold $text-success") if is_selected else Content(f"○ {label}")
