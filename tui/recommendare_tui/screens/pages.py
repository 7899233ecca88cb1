"""The registry of pages."""

from importlib import import_module
from typing import NamedTuple

from recommendare_tui.screens.page import Page


class PageEntry(NamedTuple):
    """A page: the class `<title>Page` in the module `screens.<name>`, which is imported on first use.

    Attributes:
        title: The tab's label. In lower case it is the page's name, and that of its action in the keymap.
        needs_library: Whether the page is unavailable without an open library.
        shows_graph: Whether it then shows a friend graph, so that the keys for users and undo apply.
        tab: For a page without a tab of its own, the name of the tab that is highlighted.
    """

    title: str
    needs_library: bool = True
    shows_graph: bool = False
    tab: str | None = None

    @property
    def name(self) -> str:
        return self.title.lower()

    @property
    def page_class(self) -> type[Page]:
        return getattr(import_module(f"recommendare_tui.screens.{self.name}"), f"{self.title}Page")


PAGES = (
    PageEntry("Picks"),
    PageEntry("Rate"),
    PageEntry("People"),
    PageEntry("Friends", needs_library=False, shows_graph=True),
    PageEntry("Compare", needs_library=False, shows_graph=True),
    PageEntry("Evaluate", needs_library=False, shows_graph=True),
    PageEntry("Data", needs_library=False),
)
SIDE_PAGES = tuple(PageEntry(title, tab="picks") for title in ("Start", "Similar", "Night", "Taste"))
