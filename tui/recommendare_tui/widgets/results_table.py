"""The table of an experiment's results, with a progress bar for each unfinished algorithm."""

from collections.abc import Sequence
from itertools import accumulate

from textual import events
from textual.content import Content
from textual.message import Message

from recommendare.results.experiment_definitions import Metric
from recommendare.results.experiments import Result, Run, TrialProgress
from recommendare_tui.keys import key
from recommendare_tui.widgets.columns import Cell, Column, format_row
from recommendare_tui.widgets.comparison import format_overflow
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import MUTED_STYLE, format_muted

_PROGRESS_BAR_WIDTH = 24
_MIN_NAME_WIDTH = 10
_NAME_COLUMN = "name"


class ResultsTable(RowList[Result | TrialProgress]):
    """One row per algorithm. The metric columns scroll sideways to keep the sort column in view.

    Progress bars and errors span the metric columns, so the base class sees a single column.
    """

    HELP = (
        "{left} and {right}, or a click on a heading, choose the column to sort, plot and judge by, and "
        "bring in those that do not fit. A green figure is ahead of all the others with 95% confidence, and "
        "· does not apply: an algorithm that only ranks has no RMSE."
    )
    BINDING_GROUP_TITLE = "Results"
    BINDINGS = [
        key("right", "sort(1)", "sort", "Sort and plot by the next column", hint=True),
        key("left", "sort(-1)", "sort", "Sort and plot by the previous column"),
        key("reverse-order", "reverse", "reverse", "Reverse the order"),
    ]

    class Sorted(Message):
        """The sort column or direction changed."""

    def __init__(self) -> None:
        super().__init__(
            (Column(flex=1),), lambda row: [self._format_line(row)], lambda row: row.label, classes="pane"
        )
        self._run: Run | None = None
        self._progress: Sequence[TrialProgress] = ()
        self._sort_column, self._is_reversed = "", False
        self._first_metric_index = 0
        self._visible_metrics: list[Metric] = []
        self._visible_columns: list[Column] = []

    @property
    def metric(self) -> Metric | None:
        """The sort column's metric or, if the run lacks it, the run's first."""
        metrics = self._run.columns if self._run else []
        default = metrics[0] if metrics else None
        return next((metric for metric in metrics if metric.name == self._sort_column), default)

    @property
    def results(self) -> list[Result]:
        """The finished results, in display order."""
        return [row for row in self.items if isinstance(row, Result)]

    def show_run(
        self, run: Run | None, progress: Sequence[TrialProgress] = (), empty_text: Cell = ""
    ) -> None:
        self._run, self._progress = run, progress
        metric = self.metric
        results = run.ordered(metric.name if metric else None, reverse=self._is_reversed) if run else []
        if metric is None or self._sort_column == _NAME_COLUMN:
            results.sort(key=lambda result: result.label, reverse=self._is_reversed)
        self._lay_out_columns()
        # Running algorithms come first, so that a short table still shows them.
        rows: list[Result | TrialProgress] = [trial for trial in progress if trial.started]
        rows += [*results, *(trial for trial in progress if not trial.started)]
        self.show(rows, empty_text=empty_text, from_top=self.cursor == 0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # The page handles Enter.
        return self.metric is not None if action in ("sort", "reverse") else action != "select"

    def action_sort(self, step: int) -> None:
        if self._run and self.metric:
            names = [_NAME_COLUMN, *(metric.name for metric in self._run.columns)]
            index = 0 if self._sort_column == _NAME_COLUMN else names.index(self.metric.name)
            self._sort_by(names[(index + step) % len(names)], reverse=False)

    def action_reverse(self) -> None:
        self._sort_by(self._sort_column, reverse=not self._is_reversed)

    async def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y == 0:
            names = [_NAME_COLUMN, *(metric.name for metric in self._visible_metrics)]
            right_edges = accumulate(column.width + 1 for column in self._visible_columns)
            for name, right_edge in zip(names, right_edges, strict=False):
                if offset.x <= right_edge:
                    self._sort_by(name, reverse=name == self._sort_column and not self._is_reversed)
                    return

    def on_resize(self) -> None:
        self._lay_out_columns()

    def _sort_by(self, column_name: str, *, reverse: bool) -> None:
        self._sort_column, self._is_reversed = column_name, reverse
        self.show_run(self._run, self._progress)
        self.post_message(self.Sorted())

    def _lay_out_columns(self) -> None:
        if (run := self._run) is None:
            return
        row_width = self.scrollable_content_region.width - 2
        labels = [*(result.label for result in run.results), *run.unfinished]
        name_width = max(min(max(map(len, labels), default=0), row_width * 2 // 5), _MIN_NAME_WIDTH)
        metrics, sort_metric = run.columns, self.metric
        padding = 2 if row_width > 130 else 1
        widths = [run.get_column_width(metric) + padding for metric in metrics]
        sort_index = metrics.index(sort_metric) if sort_metric else 0
        visible = _find_visible_range(widths, row_width - name_width, self._first_metric_index, sort_index)
        self._first_metric_index, self._visible_metrics = visible.start, metrics[visible]

        arrow, is_by_name = "▴" if self._is_reversed else "▾", self._sort_column == _NAME_COLUMN
        self._visible_columns = [Column(f"Algorithm{arrow}" if is_by_name else "Algorithm", name_width)]
        for metric, width in zip(self._visible_metrics, widths[visible], strict=True):
            title = arrow + metric.title if metric is sort_metric and not is_by_name else metric.title
            self._visible_columns.append(Column(title, width, align_right=True))
        header = self._join_cells([column.title for column in self._visible_columns])
        self.columns = (Column(header.plain, flex=1),)
        overflow = format_overflow(visible.start, len(metrics) - visible.stop)
        self.border_subtitle = Content(" · ".join(overflow))

    def _join_cells(self, cells: Sequence[Cell]) -> Content:
        columns = self._visible_columns[: len(cells)]
        return format_row(cells, columns, [column.width for column in columns])

    def _format_line(self, row: Result | TrialProgress) -> Content:
        if isinstance(row, TrialProgress):
            return self._join_cells([row.label]) + " " + _format_progress(row)
        if row.error:
            return self._join_cells([row.label]) + Content.styled(f" failed: {row.error}", "$text-error")
        values = (self._format_value(row, metric) for metric in self._visible_metrics)
        return self._join_cells([row.label, *values])

    def _format_value(self, result: Result, metric: Metric) -> Content:
        if metric.name not in result.metrics:
            return format_muted("·")
        verdicts = self._run.verdicts if self._run else ()
        winners = [verdict.winner for verdict in verdicts if verdict.metric == metric.name]
        text = metric.format_value(result.metrics[metric.name])
        return Content.styled(text, "bold $text-success" if result.label in winners else "")


def _find_visible_range(widths: Sequence[int], max_width: int, start: int, target: int) -> slice:
    """Return the columns that fit in `max_width` and include `target`, scrolling from `start` if needed."""

    def find_stop(first: int) -> int:
        return first + sum(edge <= max_width for edge in accumulate(width + 1 for width in widths[first:]))

    start = 0 if target < find_stop(0) else min(start, target)
    while start < target and find_stop(start) <= target:
        start += 1
    return slice(start, find_stop(start))


def _format_progress(trial: TrialProgress) -> Content:
    filled = round(trial.fraction_done * _PROGRESS_BAR_WIDTH)
    status = f" {trial.fraction_done:.0%}" if trial.started else " waiting"
    if (seconds := trial.seconds_left) is not None:
        status += f" · {max(seconds, 1):.0f} s left" if seconds < 90 else f" · {seconds / 60:.0f} min left"
    return Content.assemble(
        ("━" * filled, "$text-primary"), ("─" * (_PROGRESS_BAR_WIDTH - filled) + status, MUTED_STYLE)
    )
