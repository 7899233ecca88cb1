"""The People page: the library's users, and the profile and nearest neighbours of the highlighted one."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from recommendare.errors import RecommendareError
from recommendare.results import LibraryInfo, Neighbour, UserProfile
from recommendare.text import format_count
from recommendare_tui.dialogs.prompts import ConfirmPrompt
from recommendare_tui.dialogs.users import (
    MAX_USER_MATCHES,
    USER_SEARCH_PLACEHOLDER,
    UserList,
    edit_user,
    format_demographics,
)
from recommendare_tui.keys import key
from recommendare_tui.screens.page import Page
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import format_table
from recommendare_tui.widgets.row_list import RowList, SearchBox
from recommendare_tui.widgets.text import TextPane, format_empty_state, format_heading, format_muted

_NEIGHBOUR_COUNT = 10
_SIMILARITY_DESCRIPTIONS = {
    "profiles": "age, gender, occupation and liked genres",
    "ratings": "ratings: this data set has no ages or jobs",
}


class PeoplePage(Page):
    HELP = (
        "The people of this library, those added here first. Enter opens the highlighted person's picks. "
        "Stated likes are the ones in a profile; earned likes are the genres of films given the top mark."
    )
    BINDING_GROUP_TITLE = "People"
    BINDINGS = [
        key("edit", "edit_user", "edit", "Edit the profile and its likes", hint=True),
        key("remove", "delete_user", "delete", "Delete a person who was added here", hint=True),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._users = UserList()
        self._search_box = SearchBox(USER_SEARCH_PLACEHOLDER, self._users)
        self._search_pane = Vertical(self._search_box, self._users, classes="pane")
        self._profile_pane = TextPane()
        self._displayed_request: object = None

    def compose(self) -> ComposeResult:
        yield from (self._search_pane, self._profile_pane)

    def focus_default(self) -> None:
        self.screen.set_focus(self._users)

    async def start_search(self) -> bool:
        self._search_box.start_editing()
        return True

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        query, library, user = self._search_box.value, self.workspace.library, self.workspace.user
        if library is None:
            return
        title = format_count(library.people, "person", "people")
        self._search_pane.border_title = f"{title} · generated" if library.generated else title
        try:
            rows = await self.workspace.fetch(lambda core: core.search_users(query, MAX_USER_MATCHES))
        except RecommendareError as error:
            self._users.show([], empty_text=str(error))
            return
        user_id = user.id if user else None
        request = (query, library.name, user_id)
        is_new_request, self._displayed_request = request != self._displayed_request, request
        self._users.show(
            rows,
            empty_text=format_empty_state("Nobody matches.", ("register", "Register someone")),
            from_top=is_new_request,
            cursor_key=user_id if is_new_request and not query else None,
        )

    def on_input_changed(self) -> None:
        self.reload()

    @task(Blocking.NONE, exclusive=True)
    async def on_row_list_highlighted(self, event: RowList.Highlighted) -> None:
        if event.item is None or (library := self.workspace.library) is None:
            self._profile_pane.clear()
            return
        user_id = event.item.person.id
        profile, neighbours = await self.workspace.fetch(
            lambda core: (core.profile(user_id), core.neighbours(user_id, _NEIGHBOUR_COUNT))
        )
        self._profile_pane.show(profile.person.label, partial(_format_profile, profile, neighbours, library))

    @task()
    async def on_row_list_selected(self, event: RowList.Selected) -> None:
        await self.workspace.select_user(event.item.person.id)
        self.show_page("picks")

    @task()
    async def action_edit_user(self) -> None:
        if row := self._users.current:
            await edit_user(self, row.person)

    @task()
    async def action_delete_user(self) -> None:
        if (row := self._users.current) is None:
            return
        user = row.person
        if not user.added:
            message = f"{user.label} belongs to the data set; only people added here can be deleted"
            self.workspace.set_status(message)
            return
        ratings = format_count(row.rating_count, "rating")
        warning = f"{user.label} will go, with {ratings}. Undo brings them back."
        if await ConfirmPrompt("Delete this person?", warning).ask():
            await self.workspace.save(lambda core: core.delete_user(user.id))


def _format_profile(
    profile: UserProfile, neighbours: list[Neighbour], library: LibraryInfo, width: int
) -> list[Content]:
    user = profile.person
    attributes = [
        f"id {user.id}",
        format_demographics(user),
        f"zip {user.zip_code}" if user.zip_code else "",
        "generated" if library.generated and not user.added else "",
    ]
    mean = "" if profile.mean_rating is None else f", mean {profile.mean_rating:.2f}"
    lines = [
        Content(" · ".join(filter(None, attributes))),
        Content(format_count(profile.rating_count, "rating") + mean),
        Content(),
        format_muted("Stated likes  ") + (", ".join(user.likes) or "none"),
        format_muted("Earned likes  ") + (", ".join(profile.earned_likes) or "none"),
        Content(),
        format_heading("Nearest neighbours"),
    ]
    rows = [
        (neighbour.person.label, f"{neighbour.similarity:.3f}", f"{neighbour.films_in_common:,}")
        for neighbour in neighbours
    ]
    if rows:
        lines += format_table(("Person", "similarity", "shared"), rows, width)
    basis = _SIMILARITY_DESCRIPTIONS[library.similarity_basis]
    return [*lines, format_muted(f"Similarity is by {basis}. Shared: films both rated.")]
