"""The benchmarks' shared options, temporary home and result tables."""

import argparse
import os
import platform
import resource
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).parents[1]
MACHINE = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


@dataclass(frozen=True)
class Measurement:
    """Our value for a task and, if there is one, that of a peer or a lower bound in the same run."""

    task: str
    value: float
    reference: str = ""
    reference_value: float | None = None
    unit: Literal["seconds", "bytes", "score"] = "seconds"

    def format_value(self, value: float) -> str:
        if self.unit == "seconds":
            return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"
        return f"{value / 1e9:.2f} GB" if self.unit == "bytes" else f"{value:.3f}"

    def format_cells(self) -> list[str]:
        cells = [self.task, self.format_value(self.value)]
        if self.reference_value is not None:
            cells += [self.reference, self.format_value(self.reference_value)]
        if self.reference_value:
            ratio = self.value / self.reference_value
            cells.append(f"1/{1 / ratio:,.1f}" if 0 < ratio < 0.5 else f"{ratio:.2f}")
        return cells


def print_table(columns: Iterable[str], rows: Iterable[Iterable[str]], title: str | None = None) -> None:
    table = Table(*columns, title=title, caption=MACHINE)
    for row in rows:
        table.add_row(*row)
    Console(width=140).print(table)


def print_measurements(measurements: Iterable[Measurement], title: str | None = None) -> None:
    rows = [measurement.format_cells() for measurement in measurements]
    if rows:
        print_table(("task", "ours", "reference", "its value", "ours / reference"), rows, title)


def get_peak_bytes(usage: resource.struct_rusage) -> int:
    """Return the peak resident size, memory-mapped files included."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    default = os.environ.get("RECOMMENDARE_TEST_DATA") or None
    parser.add_argument(
        "--data",
        type=_parse_directory,
        default=default,
        required=default is None,
        help="the directory of public data sets (default: RECOMMENDARE_TEST_DATA)",
    )
    return parser


def _parse_directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).resolve()


@contextmanager
def use_temporary_home() -> Iterator[Path]:
    """Use an empty home and working directory, so that the user's libraries and MongoDB are untouched."""
    os.environ.pop("RECOMMENDARE_MONGODB_URI", None)
    with TemporaryDirectory(prefix="recommendare-") as directory, chdir(directory):
        os.environ["RECOMMENDARE_HOME"] = directory
        yield Path(directory)
