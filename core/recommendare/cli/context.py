"""What a running command needs: the open library, progress bars and confirmation prompts."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import typer
lazy from pyprind import ProgBar

from recommendare.cli.output import Output
from recommendare.errors import CancelledError
from recommendare.progress import Progress, ignore_progress
from recommendare.startup import preload_numpy_tools
from recommendare.text import normalize_text
lazy from recommendare import Recommendare

_BAR_STEPS = 100
# A stage with a smaller total ends before its estimated time could be read.
_MIN_TOTAL_FOR_ETA = 20_000_000


@dataclass
class GlobalOptions:
    """The options that every command accepts, before or after its name. Commands read it as `ctx.obj`."""

    resources: ExitStack = field(default_factory=ExitStack)
    """Closed after the command's error, if any, has been reported."""
    mongodb: str | None = None
    library: str | None = None
    json: bool = False
    verbose: bool = False


def connect(ctx: typer.Context, library: str | None = None) -> Recommendare:
    """Open the store, for a command that also works when it has no library."""
    preload_numpy_tools()
    return Recommendare(library, mongodb=ctx.obj.mongodb)


@contextmanager
def open_library(ctx: typer.Context) -> Iterator[tuple[Recommendare, Output]]:
    """Open the library named by `--library`, or the current one, and yield it with the command's output."""
    with connect(ctx, ctx.obj.library) as r:
        r.watch_training(show_progress)
        yield r, Output(ctx.obj.json, r.info())


def confirm(warning: str, assume_yes: bool) -> None:
    """Prompt on stderr, which keeps stdout for the result. Raise `CancelledError` unless the user agrees."""
    if assume_yes:
        return
    print(f"{normalize_text(warning)}\nGo on? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
        raise CancelledError("There was no answer, so nothing was changed. Add --yes to skip the prompt.")
    if answer.strip().lower() not in ("y", "yes"):
        raise CancelledError


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress callback that draws on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    display = _ProgressDisplay()
    try:
        yield display.update
    except BaseException:
        display.abort()
        raise
    display.finish()


class _ProgressDisplay:
    """Prints each stage's name, followed by a bar if its total is known."""

    def __init__(self) -> None:
        self._stage_key: tuple[str, bool] | None = None
        self._bar: ProgBar | None = None

    def update(self, stage: str, done: float, total: float) -> None:
        if (stage, total > 0) != self._stage_key:
            self.finish()
            self._stage_key = (stage, total > 0)
            print(normalize_text(stage), file=sys.stderr, flush=True)
            if total > 0:
                self._bar = ProgBar(_BAR_STEPS, track_time=total >= _MIN_TOTAL_FOR_ETA, stream=sys.stderr)
        if self._bar is not None:
            new_steps = min(int(_BAR_STEPS * done / total), _BAR_STEPS) - self._bar.cnt
            if new_steps > 0:
                self._bar.update(new_steps)

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar = None

    def abort(self) -> None:
        """End the bar's line without filling the bar."""
        if self._bar is not None and self._bar.active:
            print(file=sys.stderr)
