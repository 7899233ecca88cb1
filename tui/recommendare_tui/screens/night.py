"""The movie night page: recommendations for a group of users."""

from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.content import Content

from recommendare.records import Id, User
from recommendare.results.tastes import GroupRecommendation
from recommendare.text import format_count
from recommendare_tui.dialogs.users import pick_user
from recommendare_tui.keys import expand_keys, key
from recommendare_tui.screens.page import SidePage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_empty_state, format_muted, format_rating, format_stars
from recommendare_tui.workspace import FALLBACK_ALGORITHM, call_with_fallback
lazy from recommendare import Recommendare

_MOVIE_COLUMNS = (
    Column("Film", 10, flex=3, is_movie_title=True),
    Column("Year", 4),
    Column("Group", 5, align_right=True),
    Column("Seen", 4, align_right=True),
    Column("Genres", flex=2, min_row_width=70),
)
_MEMBER_COLUMNS = (
    Column(width=6, flex=1),
    Column(width=5, min_row_width=27),
    Column(width=4, align_right=True),
    Column(width=5),
)
_INVITATION_KEYS = (
    ("person", "Invite someone"),
    ("invite-friends", "Bring the first person's friends"),
    ("register", "Register someone new"),
)


class NightPage(SidePage):
    HELP = (
        "One list for everyone invited. By average, it is ordered by the mean of their stars; by least "
        "misery, by the lowest. The side pane has each person's stars for the film, and who has seen it."
    )
    BINDING_GROUP_TITLE = "Movie night"
    BINDINGS = [
        key("invite-friends", "invite_friends", "friends", "Bring the first person's friends", hint=True),
        key(
            "least-misery",
            "toggle_strategy",
            "least misery",
            "Switch between average and least misery",
            hint=True,
        ),
        key(
            "filters", "screen.edit_filters", "filters", "Filter by genre, years, fame and variety", hint=True
        ),
        key("new-to-all", "toggle_rewatch", "rewatch", "Allow or leave out films that some have seen"),
        key("remove", "remove_member", "uninvite", "Take the highlighted person out"),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._movie_list = RowList[GroupRecommendation](
            _MOVIE_COLUMNS, self._format_movie_cells, lambda pick: pick.movie_id, id="movies", classes="pane"
        )
        self._member_list = RowList[User](
            _MEMBER_COLUMNS, self._format_member_cells, lambda user: user.id, classes="pane"
        )
        self._members: list[User] = []
        self._last_selected_user_id: Id | None = None
        self._library_name = ""
        self._max_rating = 5.0
        self._strategy = "average"
        self._allows_rewatch = True

    def compose(self) -> ComposeResult:
        yield from (self._movie_list, self._member_list)

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        library, user, options = self.workspace.library, self.workspace.user, self.workspace.options
        if library is None:
            return
        if library.name != self._library_name:
            self._library_name, self._max_rating = library.name, library.scale.top
            self._members, self._last_selected_user_id = [], None
        if user and user.id != self._last_selected_user_id:
            self._last_selected_user_id = user.id
            self._add_members([user])
        members, strategy, rewatch = self._members, self._strategy, self._allows_rewatch
        count, filters = options.count, options.get_filters(library)

        def load_picks(core: Recommendare) -> tuple[list[User], list[GroupRecommendation], bool]:
            existing = [member for member in members if core.has_user(member.id)]
            if not existing:
                return [], [], False
            user_ids = [member.id for member in existing]
            recommend = partial(core.movie_night, user_ids, count, strategy, rewatch=rewatch, filters=filters)
            return existing, *call_with_fallback(recommend, {})

        self._members, picks, is_fallback = await self.workspace.fetch(load_picks)
        notes = [
            f"{FALLBACK_ALGORITHM}, until blend is ready" if is_fallback else "",
            "" if rewatch else "new to all",
            str(filters),
        ]
        self._movie_list.border_title = f"Movie night · {strategy.replace('-', ' ')}"
        self._movie_list.border_subtitle = Content(", ".join(filter(None, notes)))
        self._show_picks(picks)

    async def choose_user(self) -> None:
        if user := await pick_user(self, "Invite whom?"):
            self._add_members([user])
            self.reload()

    @task()
    async def action_invite_friends(self) -> None:
        if not self._members:
            return
        host = self._members[0]
        friends = await self.workspace.fetch(lambda core: core.friends_of(host.id))
        if friends:
            self.workspace.set_status(f"Invited {format_count(len(friends), 'friend')}")
        else:
            self.workspace.set_status(f"{host.label} has no friends here yet; add some on the Friends page")
        self._add_members(friends)
        self.reload()

    def action_toggle_strategy(self) -> None:
        self._strategy = "least-misery" if self._strategy == "average" else "average"
        self.reload()

    def action_toggle_rewatch(self) -> None:
        self._allows_rewatch = not self._allows_rewatch
        self.reload()

    def action_remove_member(self) -> None:
        """Remove the highlighted member or, while the movies have the focus, the last one."""
        has_focus = self._member_list.has_focus
        removed = self._member_list.current if has_focus else next(reversed(self._members), None)
        self._members = [member for member in self._members if member != removed]
        self.reload()

    @on(RowList.Highlighted, "#movies")
    def _refresh_member_ratings(self) -> None:
        self._member_list.refresh()

    def _add_members(self, users: list[User]) -> None:
        self._members = list({user.id: user for user in [*self._members, *users]}.values())

    def _show_picks(self, picks: list[GroupRecommendation]) -> None:
        if self._members:
            empty_text = format_empty_state("No film suits them all.", ("filters", "Loosen the filters"))
        else:
            empty_text = format_empty_state("Who is watching?", *_INVITATION_KEYS)
        is_refresh = self.workspace.is_refreshing
        self._movie_list.show(picks, empty_text=empty_text, from_top=not is_refresh, keep_current=is_refresh)
        member_count = format_count(len(self._members), "person", "people")
        self._member_list.border_title = member_count + expand_keys(" · {person} invites")
        self._member_list.show(self._members)

    def _format_movie_cells(self, pick: GroupRecommendation) -> list[Cell]:
        seen_count = sum(member.seen for member in pick.members)
        return [
            pick.title,
            format_muted(str(pick.year or "")),
            format_rating(pick.score, self._max_rating),
            str(seen_count or ""),
            format_muted(", ".join(pick.genres)),
        ]

    def _format_member_cells(self, user: User) -> list[Cell]:
        """Show the member's rating of the highlighted movie."""
        pick = self._movie_list.current
        member = (
            next((member for member in pick.members if member.user_id == user.id), None) if pick else None
        )
        if member is None:
            return [user.label, "", "", ""]
        status = "rated" if member.rated else "seen" if member.seen else ""
        return [
            user.label,
            format_stars(member.rating, self._max_rating),
            format_rating(member.rating, self._max_rating),
            Content.styled(status, "$text-accent"),
        ]
