"""The Compare page's side-by-side lists, and the text of the two panes below them."""

from collections.abc import Sequence

from textual import events
from textual.content import Content

from recommendare.results.comparisons import MARKER_LEGEND, Comparison, ComparisonEntry, Overlap
from recommendare.results.friends import Agreement
from recommendare_tui.keys import get_key_label, key
from recommendare_tui.widgets.columns import Cell, Column, compute_widths, format_table
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import KEY_STYLE, format_muted

_MIN_LIST_WIDTH = 17
# The cursor mark, the rank column and the gap after it.
_GUTTER_WIDTH = 5
_MARKER_STYLES = {"●": "$text-success", "○": "$text-warning"}


def format_overflow(left_count: int, right_count: int) -> list[str]:
    """Return a hint for each side on which columns are scrolled out of view."""
    hints = {f"← {left_count} more": left_count, f"{right_count} more →": right_count}
    return [hint for hint, count in hints.items() if count > 0]


class ComparisonLists(RowList[int]):
    """One column per algorithm, with a cursor that also moves sideways. An item is an index in the lists."""

    HELP = "{left} and {right} move between the lists. The entry at ▸ is picked out in the other lists too."
    BINDING_GROUP_TITLE = "Lists"
    BINDINGS = [
        key("right", "move_column(1)", "across", "Move to the next algorithm's list"),
        key("left", "move_column(-1)", "across", "Move to the previous algorithm's list"),
    ]

    def __init__(self) -> None:
        super().__init__((), self._format_cells, lambda index: index, classes="pane")
        self.comparison: Comparison | None = None
        self._lists: list[tuple[ComparisonEntry, ...]] = []
        self._column = 0
        self._visible_columns = range(0)

    @property
    def current_entry(self) -> ComparisonEntry | None:
        entries = self._lists[self._column] if self._lists else ()
        return entries[self.cursor] if self.cursor < len(entries) else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # The page handles Enter.
        return action != "select"

    def show_comparison(self, comparison: Comparison | None, empty_text: Cell) -> None:
        """Replace the lists. If the user is the same, the cursor follows the highlighted entry."""
        is_same_user = bool(comparison and self.comparison and comparison.person == self.comparison.person)
        previous = self.current_entry if is_same_user else None
        self.comparison = comparison
        self._lists = list(comparison.lists.values()) if comparison else []
        self._select_column(self._column)
        entry_ids = [entry.id for entry in self._lists[self._column]] if self._lists else []
        index = entry_ids.index(previous.id) if previous and previous.id in entry_ids else None
        row_count = max(map(len, self._lists), default=0)
        self.show(range(row_count), empty_text=empty_text, from_top=not is_same_user, cursor_key=index)

    def action_move_column(self, step: int) -> None:
        self._select_column(self._column + step)

    def on_resize(self) -> None:
        self._select_column(self._column)

    async def on_click(self, event: events.Click) -> None:
        if self.comparison and (offset := event.get_content_offset(self)):
            list_width = compute_widths(self.columns, self.scrollable_content_region.width - 2)[1]
            index = max((offset.x - _GUTTER_WIDTH) // (list_width + 1), 0)
            self._select_column(self._visible_columns[min(index, len(self._visible_columns) - 1)])

    def _select_column(self, column: int) -> None:
        """Move the cursor to `column`, and scroll it into view."""
        names = list(self.comparison.lists) if self.comparison else []
        self._column = max(0, min(column, len(names) - 1))
        max_visible = max((self.scrollable_content_region.width - _GUTTER_WIDTH) // _MIN_LIST_WIDTH, 1)
        start = max(self._column - max_visible + 1, 0)
        self._visible_columns = range(start, min(start + max_visible, len(names)))
        list_columns = (Column(f"   {names[index]}", flex=1) for index in self._visible_columns)
        self.columns = (Column("#", 3, align_right=True), *list_columns)
        overflow = format_overflow(start, len(names) - self._visible_columns.stop)
        self.border_subtitle = Content(" · ".join([MARKER_LEGEND, *overflow]) if names else "")
        self.move_cursor(self.cursor)

    def _format_cells(self, row: int) -> list[Cell]:
        return [str(row + 1), *(self._format_entry(column, row) for column in self._visible_columns)]

    def _format_entry(self, column: int, row: int) -> Cell:
        pointer = "▸" if (column, row) == (self._column, self.cursor) else " "
        if self.comparison is None or row >= len(self._lists[column]):
            return pointer
        entry = self._lists[column][row]
        marker = self.comparison.get_marker(entry)
        label = Content.styled(entry.label, "bold reverse" if entry is self.current_entry else "")
        return Content.assemble(pointer, (f"{marker} ", _MARKER_STYLES.get(marker, "")), label)


def format_entry_scores(entry: ComparisonEntry, width: int) -> list[Content]:
    """Return the entry's rank and score under each algorithm, with the arithmetic for a friend."""
    scores = entry.places.items()
    if any(score.arithmetic for _, score in scores):
        lines = []
        for name, score in scores:
            lines += [format_muted(f"Rank {score.rank:,} by {name}"), Content(score.arithmetic)]
        return [*lines, format_muted("Equal scores go by name.")]
    rows = []
    for name, score in scores:
        rank = f"{score.rank:,}" if score.rank else "–"
        rows.append([name, rank, f" {score.formatted_score}", f"{score.predicted_rating:.2f}"])
    lines = format_table(["Under", "rank", "score", "rating"], rows, width)
    if any(score.rank is None for _, score in scores):
        lines.append(format_muted("– not among its candidates"))
    return lines


def format_agreement(agreement: Agreement | None, user: object) -> list[Content]:
    """Return how many users' lists differ and the position of `user` among them, or else the key to count."""
    if agreement is None:
        return [_format_key_hint("enter", "counts everyone who differs")]
    different = agreement.different
    lines = [Content.styled(f"Everyone: {len(agreement.same):,} same, {len(different):,} different", "bold")]
    lines += [Content.styled(note, "$text-warning") for note in agreement.notes]
    if user in different:
        position = f"{different.index(user) + 1:,} of {len(different):,}"
        lines.append(_format_key_hint("next-differing", f"next who differs; now {position}"))
    elif different:
        lines.append(_format_key_hint("next-differing", "steps through those who differ"))
    return lines


def format_overlaps(overlaps: Sequence[Overlap], width: int) -> list[Content]:
    """Return the overlap of each pair of lists. A narrow pane omits the Jaccard index."""
    if len(overlaps) == 1:
        return [Content(f"{overlaps[0].shared} in both lists, {overlaps[0].same_place} at the same rank")]
    titles = ["Lists", "in both", "same rank", "Jaccard"][: 4 if width > 50 else 3]
    rows = [
        [" · ".join(pair.algorithms), str(pair.shared), str(pair.same_place), f"{pair.jaccard:.0%}"]
        for pair in overlaps
    ]
    return format_table(titles, [row[: len(titles)] for row in rows], width)


def _format_key_hint(key_name: str, description: str) -> Content:
    return Content.assemble((get_key_label(key_name), KEY_STYLE), f" {description}")
