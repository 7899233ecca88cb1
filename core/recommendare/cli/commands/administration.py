"""Commands for backups, diagnostics and the private MongoDB server."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit

from recommendare.cli import options
from recommendare.cli.context import confirm, connect, show_progress
from recommendare.cli.output import Output
from recommendare.config import find_directories, load_settings
from recommendare.errors import NotFoundError
from recommendare.files import expand_path
from recommendare.results.stores import Backup, create_backup_name
from recommendare.text import format_count
lazy from recommendare import Recommendare
lazy from recommendare.storage.backends import run_private_mongod


def backup(
    ctx: Context,
    file: Annotated[Path | None, Argument(help="The zip to write; else recommendare-DATE.zip.")] = None,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Save every library, graph and run in one file."""
    path = expand_path(file or create_backup_name())
    with connect(ctx) as r:
        r.check_backup_path(path)
        if overwrite := path.exists():
            confirm(f"{path} exists already, and will be replaced.", assume_yes)
        with show_progress() as progress:
            result = r.backup(path, ctx.obj.library, overwrite=overwrite, progress=progress)
    Output(ctx.obj.json).say(result, f"Backed up {result.label} to {result.path}", _format_items(result))


def restore(
    ctx: Context,
    file: Annotated[Path, Argument(help="A file that `backup` wrote, from either kind of store.")],
    assume_yes: options.AssumeYes = False,
) -> None:
    """Put a backup into the store, all or nothing."""
    with connect(ctx) as r:
        if warning := r.preview_restore(file, ctx.obj.library).warning:
            confirm(warning, assume_yes)
        with show_progress() as progress:
            result = r.restore(file, ctx.obj.library, replace=bool(warning), progress=progress)
        summary = f"Restored {result.backup.label} into {r.store_kind} at {r.store_location}"
    notes = _format_items(result.backup)
    if result.backup.current:
        notes.append(f"The current library is {result.backup.current}.")
    Output(ctx.obj.json).say(result, summary, notes)


def where(ctx: Context) -> None:
    """Show the files and the store in use."""
    directories = load_settings(mongodb=ctx.obj.mongodb).directories
    local_config = Path(".config").absolute()
    locations: dict[str, object] = {
        "data": directories.data,
        "cache": directories.cache,
        "config": directories.config_file,
        "local_config": local_config if local_config.is_file() else None,
    }
    try:
        with connect(ctx) as r:
            locations |= {"store": r.store_kind, "location": r.store_location}
    finally:
        # The paths are needed most when the store fails to open.
        lines = [
            f"{key.replace('_', ' ').capitalize()}: {value}" for key, value in locations.items() if value
        ]
        Output(ctx.obj.json).say(locations, lines[0], lines[1:])


def doctor(ctx: Context) -> None:
    """Check the settings, directories, store and terminal."""
    with show_progress() as progress:
        findings = Recommendare.doctor(mongodb=ctx.obj.mongodb, progress=progress)
    lines = []
    for finding in findings:
        lines.append(f"[{finding.status}] {finding.subject}: {finding.detail}")
        if finding.advice:
            lines.append(f"-> {finding.advice}")
    statuses = [finding.status for finding in findings]
    problems, warnings = (format_count(statuses.count(status), status) for status in ("problem", "warning"))
    Output(ctx.obj.json).say(findings, f"Found {problems} and {warnings}", lines)
    if "problem" in statuses:
        raise Exit(1)


def mongod(
    ctx: Context,
    command: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND", help="Run this on the server, which stops when it ends."),
    ] = None,
) -> None:
    """Run a private MongoDB server, and print its URI."""
    if command and not shutil.which(command[0]):
        raise NotFoundError(f"There is no program {command[0]!r} to run.")
    with ExitStack() as stack:
        stack.enter_context(_handle_signals(signal.default_int_handler, signal.SIGINT, signal.SIGTERM))
        with show_progress() as progress:
            uri = stack.enter_context(run_private_mongod(find_directories().data / "mongodb", progress))
        if command:
            raise Exit(_run_client(command, uri))
        with suppress(KeyboardInterrupt):
            Output(ctx.obj.json).say({"uri": uri}, uri)
            sys.stdout.flush()
            print("Give this URI to --mongodb or RECOMMENDARE_MONGODB_URI. Ctrl-C stops.", file=sys.stderr)
            while True:
                signal.pause()


def _format_items(backup: Backup) -> list[str]:
    return [
        f"- {item.kind} {item.name}, with {format_count(item.changes or 0, 'change')}"
        for item in backup.items
    ]


def _run_client(command: list[str], uri: str) -> int:
    """Run `command` against the server, and return its exit status as a shell would report it."""
    with (
        # The terminal sends SIGINT to the child too, and the server must outlive the child.
        _handle_signals(lambda *_: None, signal.SIGINT),
        subprocess.Popen(command, env=os.environ | {"RECOMMENDARE_MONGODB_URI": uri}) as child,
        _handle_signals(lambda *_: child.terminate(), signal.SIGTERM),
    ):
        return_code = child.wait()
    return return_code if return_code >= 0 else 128 - return_code


@contextmanager
def _handle_signals(handler: Callable[..., Any], *signal_numbers: signal.Signals) -> Iterator[None]:
    with ExitStack() as stack:
        for signal_number in signal_numbers:
            previous_handler = signal.signal(signal_number, handler)
            stack.callback(signal.signal, signal_number, previous_handler)
        yield
