"""The taste page: the selected user's rating statistics, compared with those of all users."""

from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from recommendare.results.tastes import Taste, TasteRow
from recommendare.text import format_count
from recommendare_tui.screens.page import SidePage
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.columns import Cell, format_table
from recommendare_tui.widgets.picks_list import format_no_user_state
from recommendare_tui.widgets.text import (
    TextPane,
    format_bar,
    format_empty_state,
    format_heading,
    format_muted,
)
from recommendare_tui.workspace import call_with_fallback

_MAX_HISTOGRAM_WIDTH = 46
_HISTOGRAM_LABEL_WIDTH = 18


class TastePage(SidePage):
    HELP = (
        "Share is the part of this person's ratings that went to a genre or decade, beside the crowd's. "
        "Vs is how far their mean lies above or below the crowd's mean for the same films. The typical "
        "miss is the RMSE: in stars, with large misses counting extra."
    )

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._summary, self._breakdown = TextPane(id="taste-summary"), TextPane()

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._breakdown)

    @task(Blocking.RESULTS, exclusive=True)
    async def reload(self) -> None:
        library, user = self.workspace.library, self.workspace.user
        if library is None or user is None:
            self._show_empty_state(format_no_user_state())
            return
        taste, is_fallback = await self.workspace.fetch(
            lambda core: call_with_fallback(partial(core.taste, user.id), {}, {"held_out": False})
        )
        if not taste.rating_count:
            self._show_empty_state(format_empty_state("No ratings yet.", ("quick-start", "Quick start")))
            return
        self._summary.show(
            f"{taste.person.label} · {format_count(taste.rating_count, 'rating')}",
            lambda width: [
                *_format_histogram(taste, library.scale.top, width),
                Content(),
                format_heading("How predictable"),
                *_format_errors(taste, is_fallback, width),
            ],
        )
        title = "Against the generated crowd" if library.generated else "Against the crowd"
        self._breakdown.show(title, partial(_format_breakdown, taste))

    def _show_empty_state(self, text: Content) -> None:
        self._summary.show("Taste", lambda width: [text])
        self._breakdown.clear()


def _format_histogram(taste: Taste, max_rating: float, width: int) -> list[Content]:
    """Each bin is a tenth of the scale."""
    crowd_total, max_count = sum(taste.crowd_histogram), max(taste.histogram)
    bar_width = min(width, _MAX_HISTOGRAM_WIDTH) - _HISTOGRAM_LABEL_WIDTH
    bins = enumerate(zip(taste.histogram, taste.crowd_histogram, strict=True), 1)
    rows: list[list[Cell]] = [
        [
            f"{max_rating * tenths / 10:>3g} " + format_bar(count / max_count, bar_width),
            f"{count / taste.rating_count:.0%}",
            format_muted(f"{crowd_count / crowd_total:.0%}"),
        ]
        for tenths, (count, crowd_count) in bins
        if count or crowd_count
    ]
    return format_table(("Ratings given", "share", "crowd"), rows[::-1], width)


def _format_errors(taste: Taste, is_training: bool, width: int) -> list[Content]:
    if (errors := taste.held_out) is None:
        reason = "The model is still being prepared." if is_training else "It takes five ratings to tell."
        return [Content(reason)]
    rows = [("The model", f"{errors.rmse:.2f}"), ("The film's mean", f"{errors.crowd_rmse:.2f}")]
    return [
        *format_table(("Guessed by", "typical miss"), rows, width),
        format_muted("Each rating is guessed with that rating left out."),
    ]


def _format_breakdown(taste: Taste, width: int) -> list[Content]:
    lines: list[Content] = []
    for heading, rows in (("Genre", taste.genres), ("Decade", taste.decades)):
        if rows:
            titles = (heading, "films", "share", "crowd", "mean", "   vs")
            lines += [*format_table(titles, [_format_cells(row) for row in rows], width), Content()]
    return lines[:-1] or [Content("These films have no genres or years.")]


def _format_cells(row: TasteRow) -> list[Cell]:
    return [
        row.label,
        f"{row.count:,}",
        f"{row.share:.0%}",
        format_muted(f"{row.crowd_share:.0%}"),
        f"{row.mean:.1f}",
        _format_difference(row.mean - row.crowd_mean),
    ]


def _format_difference(difference: float) -> Content:
    if abs(difference) < 0.05:
        return format_muted("0.0")
    return Content.styled(f"{difference:+.1f}", "$text-success" if difference > 0 else "$text-error")
