"""The entry point, the table of commands, and error reporting."""

import atexit
import gc
import io
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from traceback import extract_tb
from typing import Annotated
lazy from importlib import metadata

import typer

from recommendare.cli.context import GlobalOptions
from recommendare.cli.dispatch import RootGroup, build_root_group
from recommendare.errors import RecommendareError
from recommendare.logs import register_secrets
from recommendare.text import normalize_text

logger = logging.getLogger(__name__)

COMMANDS = {
    "Picks": {
        "recommend": "recommendations",
        "predict": "recommendations",
        "explain": "recommendations",
        "similar": "recommendations",
        "movie-night": "recommendations",
        "algorithms": "recommendations",
        "prepare": "recommendations",
        "deviation": "movies",
    },
    "Ratings and films": {
        "rate": "ratings",
        "unrate": "ratings",
        "ratings": "ratings",
        "quick-start": "ratings",
        "mark": "ratings",
        "marks": "ratings",
        "search": "movies",
        "add-movie": "movies",
        "details": "movies",
        "undo": "ratings",
        "history": "ratings",
    },
    "People": {
        "register": "users",
        "profile": "users",
        "delete-user": "users",
        "taste": "users",
        "people": "users",
        "neighbours": "users",
        "similarity": "users",
    },
    "Your history": {
        "import": "histories",
        "export": "histories",
        "bring": "histories",
        "kept": "histories",
        "lists": "histories",
    },
    "Friends and experiments": {
        "friends": "friends",
        "compare": "experiments",
        "evaluate": "experiments",
        "runs": "experiments",
    },
    "Data": {
        "load": "libraries",
        "libraries": "libraries",
        "use": "libraries",
        "delete-library": "libraries",
        "backup": "administration",
        "restore": "administration",
        "where": "administration",
        "doctor": "administration",
        "mongod": "administration",
    },
}
"""For each heading of `--help`, its commands and their modules in `recommendare.cli.commands`."""

_EXIT_FAILURE = 1
_EXIT_INTERNAL_ERROR = 70
_EXIT_INTERRUPTED = 130
_MAX_REPORTED_FRAMES = 6
# A URI given as the wrong argument is quoted in the error, possibly truncated. Our example URI is exempt.
_URI_PATTERN = re.compile(r"mongodb(\+srv)?:/(?!/user:password@host:27017/database,)\S*", re.IGNORECASE)

app = typer.Typer(cls=RootGroup, context_settings={"help_option_names": ["-h", "--help"]})


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"recommendare {metadata.version('recommendare')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _run_root(
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Film recommendations, with reasons. Start with `recommendare load demo`, then `recommend 1`."""
    if ctx.invoked_subcommand is None:
        typer.echo(ctx.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Exempt the imported modules from the collections at shutdown, a third of a short command's time.
        atexit.register(gc.freeze)
    uri_arguments = list(filter(_URI_PATTERN.search, arguments))
    register_secrets(*uri_arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with ExitStack() as resources:
        try:
            group = build_root_group(app, COMMANDS)
            options = GlobalOptions(resources)
            return group.main(list(arguments), "recommendare", standalone_mode=False, obj=options) or 0
        except (Exception, KeyboardInterrupt) as error:
            logger.debug("The command failed", exc_info=True)
            message, exit_status = _describe_error(error)
            _print_error(message, uri_arguments)
            return exit_status


def _describe_error(error: BaseException) -> tuple[str, int]:
    """Return the message and the exit status."""
    match error:
        case RecommendareError():
            return f"Error: {error}", _EXIT_FAILURE
        case KeyboardInterrupt() | typer.Abort():
            return "Interrupted.", _EXIT_INTERRUPTED
        case typer.TyperException():
            command = getattr(getattr(error, "ctx", None), "command_path", "recommendare")
            return f"Error: {error.format_message()}\nSee `{command} --help`.", error.exit_code
        case MemoryError():
            return "Error: There is not enough memory for this.", _EXIT_FAILURE
        case OSError(strerror=str(reason), filename=filename):
            return f"Error: {reason}: {filename}." if filename else f"Error: {reason}.", _EXIT_FAILURE
    # Only the type and the frames, because another library's message can contain a secret.
    lines = [f"Error: A fault in Recommendare ({type(error).__name__}). Please report it."]
    for frame in extract_tb(error.__traceback__)[-_MAX_REPORTED_FRAMES:]:
        lines.append(f"  {frame.filename}:{frame.lineno} in {frame.name}")
    return "\n".join(lines), _EXIT_INTERNAL_ERROR


def _print_error(message: str, uri_arguments: Sequence[str]) -> None:
    # Whole arguments first, because the pattern stops at a space in a password.
    for argument in uri_arguments:
        message = message.replace(argument, "<URI>")
    for line in _URI_PATTERN.sub("<URI>", message).split("\n"):
        indent = "  " if line.startswith(" ") else ""
        print(indent + normalize_text(line), file=sys.stderr)
