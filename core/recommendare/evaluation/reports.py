"""Export of a run as CSV, JSON or Markdown."""

import json
import re

from recommendare.io import format_csv
from recommendare.results.experiments import Run
from recommendare.validation import check_choice

_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~#!])")


def format_run(run: Run, format_name: str) -> str:
    """Return the run as `csv`, `json`, or `markdown` (also `md`). Any other name raises `InputError`."""
    format_name = check_choice(format_name.lower(), "format", ("csv", "json", "markdown", "md"))
    if format_name == "json":
        return json.dumps(run.as_dict(), indent=2) + "\n"
    return _format_csv(run) if format_name == "csv" else _format_markdown(run)


def _format_csv(run: Run) -> str:
    # Every row repeats these, so that the files of several runs can be concatenated.
    metadata = {
        "data": run.source,
        "generated": run.generated,
        "method": run.method,
        "count": run.plan.count,
        "seed": run.plan.seed,
        "fingerprint": run.fingerprint,
        "version": run.version,
        "notes": " ".join(run.notes),
    }
    names = [metric.name for metric in run.columns]
    interval_names = [name for name in names if any(name in result.intervals for result in run.results)]
    bound_names = [f"{name}_{bound}" for name in interval_names for bound in ("low", "high")]
    rows = (
        [
            result.label,
            result.algorithm,
            *map(result.metrics.get, names),
            *(bound for name in interval_names for bound in result.intervals.get(name, (None, None))),
            json.dumps(result.settings),
            result.error,
            *metadata.values(),
        ]
        for result in run.results
    )
    return format_csv([["label", "algorithm", *names, *bound_names, "settings", "error", *metadata], *rows])


def _format_markdown(run: Run) -> str:
    blocks = [f"# {_escape_markdown(run.title)}"]
    for title, metrics in run.column_groups or [("", [])]:
        rows = [["Algorithm", *(metric.title for metric in metrics)], ["---", *("---:" for _ in metrics)]]
        for result in run.results:
            values = (metric.format_value(result.metrics.get(metric.name)) for metric in metrics)
            rows.append([_escape_markdown(result.label), *values])
        if title:
            blocks.append(f"## {_escape_markdown(title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    paragraphs = [*map(str, run.headlines), *run.win_loss_summaries, *run.all_notes, run.provenance]
    return "\n\n".join([*blocks, *map(_escape_markdown, paragraphs)]) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\1", text)
