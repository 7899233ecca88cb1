"""Selecting, registering and editing users."""

from textual.content import Content
from textual.dom import DOMNode

from recommendare.records import Id, User
from recommendare.results import UserRow
from recommendare_tui.dialogs.form import Field, Form
from recommendare_tui.dialogs.pickers import Picker
from recommendare_tui.widgets.columns import Cell, Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
from recommendare_tui.workspace import get_workspace

MAX_USER_MATCHES = 200
USER_SEARCH_PLACEHOLDER = "Type an id, a name or an occupation"
_USER_COLUMNS = (
    Column("Person", 11, flex=1),
    Column("About", 15, flex=3),
    Column("Ratings", 7, align_right=True),
)


class UserList(RowList[UserRow]):
    """The results of a user search. Registered users are bold."""

    def __init__(self) -> None:
        super().__init__(_USER_COLUMNS, _format_user_cells, lambda row: row.person.id)


def format_demographics(user: User) -> str:
    """Join the user's age, gender and occupation, as far as they are known."""
    return ", ".join(str(part) for part in (user.age, user.gender, user.occupation) if part not in (None, ""))


async def pick_user(node: DOMNode, title: str) -> User | None:
    """Ask for a user of the open library."""
    workspace = get_workspace(node)
    if workspace.library and workspace.library.generated:
        title += " · the crowd is generated"
    row = await Picker(
        title,
        USER_SEARCH_PLACEHOLDER,
        UserList(),
        lambda core, query: core.search_users(query, MAX_USER_MATCHES),
        cursor_key=workspace.user.id if workspace.user else None,
    ).ask()
    return row.person if row else None


async def register_user(node: DOMNode) -> Id | None:
    """Ask for a profile, register it and return the new user's id."""
    return await Form(
        "Register · every field is optional",
        _create_fields(node, User("")),
        lambda core, values: core.check_user(values),
        lambda core, values: core.register_user(values),
    ).ask()


async def edit_user(node: DOMNode, user: User) -> None:
    """Ask for changes to the profile of `user`, and save them."""
    await Form(
        f"Edit {user.label}",
        _create_fields(node, user),
        lambda core, values: core.check_user(values),
        lambda core, values: core.update_user(user.id, values),
    ).ask()


def _format_user_cells(row: UserRow) -> list[Cell]:
    user = row.person
    name = Content.styled(user.label, "bold") if user.added else user.label
    return [name, format_muted(format_demographics(user)), f"{row.rating_count:,}"]


def _create_fields(node: DOMNode, user: User) -> list[Field]:
    library = get_workspace(node).library
    assert library is not None
    occupation_placeholder = "→ accepts a suggestion" if library.occupations else ""
    return [
        Field("name", "Name", user.name),
        Field("age", "Age", user.age),
        Field("gender", "Gender", user.gender, "F, M or your own word"),
        Field("occupation", "Occupation", user.occupation, occupation_placeholder, library.occupations),
        Field("zip_code", "Zip code", user.zip_code),
        Field("likes", "Likes", user.likes, options=library.genres, multiple=True),
    ]
