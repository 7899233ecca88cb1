"""The verdict and the plots below an experiment's table: interval bars, rank histograms and sweep curves."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

from textual.app import ComposeResult
from textual.color import Color
from textual.containers import Horizontal, Vertical
from textual.content import Content
lazy import textual_plot  # Imports numpy.

from recommendare.results.experiment_definitions import Metric
from recommendare.results.experiments import Result, Run
from recommendare_tui.widgets.columns import Column, format_row
from recommendare_tui.widgets.text import MUTED_STYLE, TextPane, format_heading, format_muted

_SERIES_COLOURS = ("text-primary", "text-warning", "text-success", "text-error", "text-accent", "foreground")
_SERIES_MARKERS = "●◆■▲✚✖"
_EIGHTH_BLOCKS = " ▁▂▃▄▅▆▇█"
_MAX_BIN_WIDTH, _MAX_HISTOGRAM_HEIGHT = 12, 14


class RunReport(Horizontal):
    """The verdict on the selected metric, beside one plot at a time."""

    HELP = (
        "{next-plot} goes through the plots: each swept setting's curves, bars with intervals, and how "
        "often what was hidden came at each place in a list. {widen} gives the plot the whole width."
    )

    def __init__(self) -> None:
        super().__init__()
        self._verdict = TextPane(id="verdict")
        self._text_plot = TextPane(id="plot")
        self._sweep_plot = SweepPlot()
        self._plot_data: tuple[Run, Sequence[Result], Metric] | None = None
        self._plot_index = 0

    def compose(self) -> ComposeResult:
        yield from (self._verdict, self._text_plot, self._sweep_plot)

    def show_run(
        self, run: Run | None, results: Sequence[Result], metric: Metric | None, *, is_partial: bool
    ) -> None:
        """Show `results` in the order given. `is_partial` is true while the run is in progress."""
        if run and self._plot_data and run.plan != self._plot_data[0].plan:
            self._plot_index = 0
        self._plot_data = (run, results, metric) if run and metric else None
        lines = _format_verdict(run, metric, is_partial) if run else []
        self._verdict.show("Verdict so far" if is_partial else "Verdict", lambda _: lines)
        self._draw_plot()

    def show_next_plot(self) -> None:
        self._plot_index += 1
        self._draw_plot()

    def _draw_plot(self) -> None:
        if self._plot_data is None:
            self._sweep_plot.display, self._text_plot.display = False, True
            self._text_plot.show("Plot", lambda _: [])
            return
        run, results, metric = self._plot_data
        settings = [setting for setting in run.plan.sweep_grid if run.curves(metric.name, setting)]
        # The order is each setting's curves, then the bars, then any histograms.
        index = self._plot_index % (len(settings) + (2 if _has_histograms(results, metric) else 1))
        self._sweep_plot.display = index < len(settings)
        self._text_plot.display = index >= len(settings)
        if index < len(settings):
            self._sweep_plot.show_curves(run, metric, settings[index])
        elif index == len(settings):
            title = f"{metric.title}: {'higher' if metric.higher_is_better else 'lower'} is better"
            self._text_plot.show(title, partial(self._draw_bars_and_histograms, run, results, metric))
        else:
            self._text_plot.show(
                _format_histogram_title(run),
                lambda width: _draw_histograms(results, width, self._text_plot.content_size.height),
            )

    def _draw_bars_and_histograms(
        self, run: Run, results: Sequence[Result], metric: Metric, width: int
    ) -> list[Content]:
        height = self._text_plot.content_size.height
        if height < 3 * len(results) + 5 or not _has_histograms(results, metric):
            return _draw_bars(results, metric, width, height)
        lines = _draw_bars(results, metric, width, height // 3)
        lines += [Content(), format_heading(_format_histogram_title(run))]
        return lines + _draw_histograms(results, width, height - len(lines))


class SweepPlot(Vertical):
    """A metric against a swept setting, whose values are evenly spaced on the x axis."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._plot = textual_plot.PlotWidget(allow_pan_and_zoom=False)
        self._plot.can_focus = False

    def compose(self) -> ComposeResult:
        yield self._plot

    def show_curves(self, run: Run, metric: Metric, setting: str) -> None:
        curves, plot = run.curves(metric.name, setting), self._plot
        points = [point for curve in curves.values() for point in curve]
        setting_values = sorted({x for x, _ in points}, key=lambda value: (isinstance(value, str), value))
        metric_values = [y for _, y in points]

        # Local, because a module-level subclass would trigger the lazy import.
        class SettingFormatter(textual_plot.NumericAxisFormatter):
            def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
                return [str(setting_values[round(tick)]) for tick in ticks]

        plot.clear()
        plot.margin_top, plot.margin_bottom, plot.margin_left = 0, 1, 7
        legend = []
        for name, colour, marker in zip(curves, cycle(_SERIES_COLOURS), cycle(_SERIES_MARKERS), strict=False):
            xs, ys = zip(*sorted((setting_values.index(x), y) for x, y in curves[name]), strict=True)
            style = Color.parse(self.app.theme_variables[colour]).rich_color.name
            plot.plot(xs, ys, line_style=style, hires_mode=textual_plot.HiResMode.BRAILLE)
            plot.scatter(xs, ys, marker=marker, marker_style=style)
            legend.append(Content.styled(f"{marker} {name}", f"${colour}"))
        margin = (max(metric_values) - min(metric_values)) / 10 or 0.01
        plot.set_xlimits(-0.2, len(setting_values) - 0.8)
        plot.set_ylimits(min(metric_values) - margin, max(metric_values) + margin)
        plot.set_x_formatter(SettingFormatter())
        plot.set_xticks(range(0, len(setting_values), len(setting_values) // 10 + 1))
        self.border_title = Content(f"{metric.title} by {setting}")
        self.border_subtitle = Content("  ").join(legend)


def _format_verdict(run: Run, metric: Metric | None, is_partial: bool) -> list[Content]:
    """The verdict on `metric` comes first, unless the notes explain why list metrics are missing."""
    selected = [verdict for verdict in run.verdicts if metric and verdict.metric == metric.name]
    paragraphs = [Content(verdict.text) for verdict in dict.fromkeys([*selected, *run.headlines])]
    if not paragraphs:
        paragraphs.append(format_muted("It takes two algorithms with figures for a verdict."))
    paragraphs += map(Content, run.win_loss_summaries)
    notes = [Content.styled(note, "$text-warning") for note in (run.notes if is_partial else run.all_notes)]
    paragraphs = notes + paragraphs if _lacks_list_metrics(run) else paragraphs + notes
    if metric:
        paragraphs.append(format_muted(str(metric)))
    return [Content("\n\n").join([*paragraphs, format_muted(run.provenance)])]


def _lacks_list_metrics(run: Run) -> bool:
    if any(group.user_count and not group.list_user_count for group in run.user_groups):
        return True
    return bool(run.results) and all(metric.base_name != "mrr" for metric in run.columns)


def _draw_bars(results: Sequence[Result], metric: Metric, width: int, height: int) -> list[Content]:
    """Draw a bar per result, ending in its confidence interval, over an axis labelled at both ends."""
    if not (results := [result for result in results if metric.name in result.metrics]):
        return []
    values = [result.metrics[metric.name] for result in results]
    intervals = [
        result.intervals.get(metric.name, (value, value))
        for result, value in zip(results, values, strict=True)
    ]
    low, high = min(*values, *map(min, intervals)), max(*values, *map(max, intervals))
    # Prediction errors differ by little and are never near 0, so their axis does not start there.
    low = max(low - (high - low) / 4, 0) if metric.base_name in ("rmse", "mae") else 0
    label_width = _get_label_width(results, width)
    value_width = max(len(metric.format_value(value)) for value in values)
    axis_width = max(width - label_width - value_width - 2, 4)

    lines = []
    for result, value, interval in zip(results, values, intervals, strict=True):
        start, middle, end = (
            round((x - low) / ((high - low) or 1) * (axis_width - 1))
            for x in (min(value, *interval), value, max(value, *interval))
        )
        left_whisker = "├".ljust(middle - start, "─") if middle > start else ""
        right_whisker = "┤".rjust(end - middle, "─") if end > middle else ""
        bar = Content.assemble(("▆" * start, "$primary"), (f"{left_whisker}●{right_whisker}", "bold"))
        value_text = metric.format_value(value).rjust(axis_width - end + value_width)
        lines.append(_format_label(result.label, label_width) + " " + bar + value_text)
        if height > 2 * len(results):
            lines.append(Content())
    low_text, high_text = metric.format_value(low), metric.format_value(high)
    axis = low_text.ljust(axis_width - len(high_text)) + high_text
    return [*lines, format_muted(" " * (label_width + 1) + axis)]


def _has_histograms(results: Sequence[Result], metric: Metric) -> bool:
    """In a run with user groups, `Result.ranks` covers the warm users only."""
    return metric.group != "cold" and any(result.ranks for result in results)


def _format_histogram_title(run: Run) -> str:
    if run.user_groups:
        return "Where warm people's liked films came"
    return f"Where {'hidden friends' if run.plan.graph else 'liked test films'} came"


def _draw_histograms(results: Sequence[Result], width: int, height: int) -> list[Content]:
    """Draw a histogram per result of the ranks of held-out items, all on one scale."""
    if not (results := [result for result in results if any(result.ranks.values())]):
        return [format_muted("Nothing hidden was found in any list.")]
    # Trailing empty bins would only take width from the others.
    bins = list(results[0].ranks)
    while not any(result.ranks[bins[-1]] for result in results):
        bins.pop()
    label_width = min(_get_label_width(results, width), max(width - 3 * len(bins) - 1, width // 4))
    bin_width = min(max((width - label_width - 1) // len(bins), 2), _MAX_BIN_WIDTH)
    row_count = min(max((height - 1) // len(results), 1), _MAX_HISTOGRAM_HEIGHT)
    max_count = max(count for result in results for count in result.ranks.values())

    lines = []
    for result, colour in zip(results, cycle(_SERIES_COLOURS[:2]), strict=False):
        counts = (result.ranks[name] for name in bins)
        # In eighths of a row. A count above zero is always visible.
        heights = [max(round(count / max_count * (row_count * 8 - 2)), 1) if count else 0 for count in counts]
        for row in reversed(range(row_count)):
            blocks = (_EIGHTH_BLOCKS[min(max(eighths - row * 8, 0), 8)] for eighths in heights)
            bars = " ".join(block * (bin_width - 1) for block in blocks).rstrip()
            label = _format_label(result.label if row == 0 else "", label_width)
            lines.append(label + " " + Content.styled(bars, f"${colour}"))
    return [*lines, _draw_rank_axis(bins, label_width, bin_width).truncate(width)]


def _draw_rank_axis(bins: Sequence[str], label_width: int, bin_width: int) -> Content:
    """A name such as "11-20" that does not fit is cut to its upper bound, or omitted unless it is last."""
    *ticks, last_tick = (name if len(name) < bin_width else name.rpartition("-")[2] for name in bins)
    ticks = [*(tick if len(tick) < bin_width else "" for tick in ticks), last_tick]
    widths = [label_width, *(max(bin_width - 1, len(tick)) for tick in ticks)]
    return format_row(["place", *ticks], [Column()] * len(widths), widths).stylize(MUTED_STYLE)


def _get_label_width(results: Sequence[Result], plot_width: int) -> int:
    return min(max(len(result.label) for result in results), plot_width * 2 // 5)


def _format_label(text: str, width: int) -> Content:
    """A long label loses its start, because the labels of a sweep differ at the end."""
    return Content(text.ljust(width) if len(text) <= width else "…" + text[1 - width :])
