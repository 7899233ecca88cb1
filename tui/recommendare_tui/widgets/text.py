"""Styled text: stars, bars, headings and empty states, and the pane that displays lines of it."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from recommendare_tui.keys import expand_keys, get_key_hint

MUTED_STYLE = "$foreground 65%"
KEY_STYLE = "bold $text-accent"
_VERTICAL_EIGHTHS = " ▁▂▃▄▅▆▇█"
_HORIZONTAL_EIGHTHS = ("", *"▏▎▍▌▋▊▉")

type LineFormatter = Callable[[int], list[Content]]
"""Returns the lines of a text for a width in cells."""


def format_heading(text: str) -> Content:
    return Content.styled(text, "bold $text-primary")


def format_muted(text: str) -> Content:
    return Content.styled(text, MUTED_STYLE)


def format_checkbox(label: str, is_checked: bool) -> Content:
    return Content.styled(f"■ {label}", "bold $text-success") if is_checked else Content(f"□ {label}")


def format_stars(rating: float, max_rating: float) -> Content:
    """Draw `rating` as five stars, to the nearest half."""
    full_count, half_count = divmod(round(rating / max_rating * 10), 2)
    stars = "★" * full_count + ("½" if half_count else "")
    return Content.assemble((stars, "$text-warning"), ("·" * (5 - len(stars)), MUTED_STYLE))


def format_rating(rating: float, max_rating: float) -> str:
    """Format `rating` with as many decimals as fit in four characters."""
    decimals = 2 if max_rating < 10 else 1 if max_rating < 100 else 0
    return f"{rating:.{decimals}f}"


def format_sparkline(counts: Sequence[float]) -> str:
    """Draw one bar per count. Only a count of zero is blank."""
    max_count = max(counts) or 1
    return "".join(
        _VERTICAL_EIGHTHS[max(1, round(count / max_count * 8))] if count else " " for count in counts
    )


def format_bar(fraction: float, width: int) -> Content:
    """Draw a horizontal bar that fills `fraction` of `width` cells."""
    full_count, eighths = divmod(round(fraction * width * 8), 8)
    return Content.styled("█" * full_count + _HORIZONTAL_EIGHTHS[eighths], "$text-primary")


def format_empty_state(message: str, *actions: tuple[str, str]) -> Content:
    """Format `message` above `actions`: pairs of a name in the keymap and a description of what it does."""
    hints = [(get_key_hint(name), expand_keys(description)) for name, description in actions]
    width = max([3, *(len(key) for key, _ in hints)])
    lines = [Content.assemble((f"{key:>{width}}  ", KEY_STYLE), description) for key, description in hints]
    heading = [Content(message)] if message else []
    return Content("\n").join([*heading, Content(), *lines])


class TextPane(VerticalScroll):
    """A scrolling pane whose text is formatted again whenever its width changes."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id, classes="pane")
        self._format_lines: LineFormatter = lambda width: []
        self._text = Static()

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, title: str, format_lines: LineFormatter) -> None:
        """Replace the border title and the text."""
        self.border_title = Content(title)
        self._format_lines = format_lines
        self._update_static(self._text, format_lines)

    def clear(self) -> None:
        self.show("", lambda width: [])

    def on_resize(self) -> None:
        self._update_static(self._text, self._format_lines)

    def _update_static(self, static: Static, format_lines: LineFormatter) -> None:
        static.update(Content("\n").join(format_lines(max(self.scrollable_content_region.width, 10))))
