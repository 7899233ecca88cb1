"""The `recommendare-tui` command."""

import argparse
import logging
import os
import sys
lazy import asyncio

lazy from recommendare.errors import format_unknown_name
lazy from recommendare.logs import get_log_path, log_to_file
lazy from recommendare_tui.app import RecommendareApp
lazy from recommendare_tui.driver import run_with_signal_handlers

logger = logging.getLogger(__name__)

_OPTIONS = ("--user", "--library", "--mongodb", "--verbose", "--help")


def main() -> None:
    """Parse the command line, run the app and exit with its status."""
    arguments = _parse_arguments()
    # The result of a key waits for the next frame. Textual reads this variable when it is imported.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    with log_to_file(level=logging.DEBUG if arguments.verbose else logging.INFO):
        app = RecommendareApp(user=arguments.user, library=arguments.library, mongodb=arguments.mongodb)
        exit_status = run_in_terminal(app)
        logger.info("Exited with status %d", exit_status)
    if arguments.verbose:
        print(f"The log is in {get_log_path()}", file=sys.stderr)
    sys.exit(exit_status)


def run_in_terminal(app: RecommendareApp) -> int:
    """Run `app` and return its exit status, which after a signal is 128 plus the signal's number."""
    signal_number = None
    if sys.platform == "win32":
        app.run()
    else:
        signal_number = asyncio.run(run_with_signal_handlers(app, app.input_queue.request_quit))
    if app.return_value:
        print(app.return_value, file=sys.stderr)
    return app.return_code or (128 + signal_number if signal_number else 0)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="recommendare-tui",
        description="Film and friend recommendations, with reasons.",
        allow_abbrev=False,
    )
    parser.add_argument("--user", help="open on this person's picks: an id or a name")
    parser.add_argument("--library", help="open this library instead of the current one")
    parser.add_argument("--mongodb", metavar="URI", help="store in this MongoDB instead of SQLite")
    parser.add_argument("--verbose", action="store_true", help="write debug records to the log file")
    arguments, unknown = parser.parse_known_args()
    if unknown:
        # Only a flag is echoed, because any other argument may be a URI with a password.
        flag = unknown[0].partition("=")[0] if unknown[0].startswith("-") else "argument"
        parser.error(format_unknown_name("option", flag, _OPTIONS))
    return arguments
