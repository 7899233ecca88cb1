"""Logging for the command line and the app, with secrets redacted.

Library modules only call `logging.getLogger(__name__)`. Handlers are installed by the two programs,
through `log_to_stderr` and `log_to_file`.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, unquote_plus
lazy from logging.handlers import RotatingFileHandler

from recommendare.config import find_directories
from recommendare.errors import StoreError
from recommendare.files import make_private_directory, restrict_permissions
from recommendare.text import strip_control_codes

_PACKAGE_LOGGERS = ("recommendare", "recommendare_tui")
_RECORD_FORMAT = "%(asctime)s %(levelname)s %(name)s [%(threadName)s] %(message)s"

_MASK = "***"
# Group 1 is kept, and the rest of the match is masked.
_SECRET_PATTERNS = (
    # A whole MongoDB URI: in a truncated one, the password cannot be told from a port.
    r"(?i)(mongodb(?:\+srv)?:/+)\S+",
    # Credentials in any other URL. Greedy, because a malformed password can contain `@`, `/` or `?`.
    r"(://)\S*(?=@)",
    r"(?i)((?:api_key|password|authMechanismProperties)=)[^&\s'\"]+",
    r"(Bearer )[\w.~+/=-]+",
)
_registered_secrets: set[str] = set()


def register_secrets(*secrets: str) -> None:
    """Make `redact_secrets` mask `secrets`, and their percent-decoded forms, for the life of the process."""
    for secret in filter(None, secrets):
        _registered_secrets.update({secret, unquote(secret), unquote_plus(secret)})


def redact_secrets(text: str) -> str:
    """Mask registered secrets, URI credentials, secret query parameters and bearer tokens in `text`."""
    # Longest first, because one secret can contain another.
    for secret in sorted(_registered_secrets, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    for pattern in _SECRET_PATTERNS:
        text = re.sub(pattern, rf"\1{_MASK}", text)
    return text


class RedactingFormatter(logging.Formatter):
    """Removes secrets and terminal control codes from the whole formatted record, traceback included."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(strip_control_codes, redact_secrets(super().format(record)).splitlines()))


def log_to_stderr() -> AbstractContextManager[None]:
    """Write records of level DEBUG and above to stderr while the context is active."""
    return _install_handler(logging.StreamHandler(), logging.DEBUG)


def get_log_path() -> Path:
    """Return the path of the app's log file, which is in the cache directory."""
    return find_directories().cache / "logs" / "app.log"


@contextmanager
def log_to_file(*, level: int = logging.DEBUG, max_bytes: int = 2**20) -> Iterator[None]:
    """Write records to `get_log_path()`, a rotating owner-only file, while the context is active.

    If the file cannot be opened, nothing is logged: the app must also start on a full or read-only disk.
    """
    path = get_log_path()
    with ExitStack() as stack:
        with suppress(OSError, StoreError):
            make_private_directory(path.parent)
            path.touch(mode=0o600)
            restrict_permissions(path)
            handler = RotatingFileHandler(path, maxBytes=max_bytes, backupCount=2, encoding="utf-8")
            handler.rotator = _rotate_file
            stack.enter_context(_install_handler(handler, level))
        yield


def _rotate_file(source: str, destination: str) -> None:
    """Create the next file here, because the handler would create it with the umask's permissions."""
    with suppress(FileNotFoundError):
        Path(source).replace(destination)
    Path(source).touch(mode=0o600)


@contextmanager
def _install_handler(handler: logging.Handler, level: int) -> Iterator[None]:
    """Other libraries stay at WARNING: pymongo's DEBUG records contain whole documents."""
    handler.setFormatter(RedactingFormatter(_RECORD_FORMAT))
    with ExitStack() as stack:
        # Otherwise a failed write prints the unredacted record to stderr.
        stack.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        logging.raiseExceptions = False
        for logger in map(logging.getLogger, _PACKAGE_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        logging.root.addHandler(handler)
        try:
            yield
        finally:
            logging.root.removeHandler(handler)
            # Closing flushes, which fails again on a full disk.
            with suppress(OSError):
                handler.close()
