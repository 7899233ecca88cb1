"""`doctor`: checks of the settings, the store, the directories, the extras and the terminal."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
lazy from importlib import metadata

lazy from rich.console import Console

from recommendare import models, storage
from recommendare.config import Directories, Settings, find_directories, get_setting_sources, load_settings
from recommendare.errors import ConfigError, StoreError
from recommendare.progress import Progress, ignore_progress
from recommendare.storage.backends import SQLITE_FILE_NAME, open_store
lazy from recommendare.results.stores import Finding

_MIN_FREE_BYTES, _LOW_FREE_BYTES = 10**6, 200 * 10**6
_MIN_TERMINAL_WIDTH, _MIN_TERMINAL_HEIGHT = 80, 24
_SECRET_SETTINGS = ("mongodb.uri", "tmdb.api_key")
# (extra, package, purpose)
_EXTRAS = (("tmdb", "tmdbsimple", "film details"), ("cluster", "distributed", "experiments on a cluster"))


def doctor(
    *, mongodb: str | None = None, home: str | Path | None = None, progress: Progress = ignore_progress
) -> list[Finding]:
    """Check the settings, the store, the directories, the extras and the terminal.

    Call it on the class, since it works even where `Recommendare()` fails.

    Args:
        mongodb: As for `Recommendare`.
        home: As for `Recommendare`.
        progress: The progress callback.

    Returns:
        The findings, with advice for each problem. None contains a secret.
    """
    directories, findings, settings = find_directories(home), [_check_program()], None
    try:
        settings = load_settings(mongodb=mongodb, home=home)
    except ConfigError as error:
        findings.append(
            Finding("Settings", "problem", str(error), "The store is examined once that is fixed.")
        )
    else:
        findings += _check_settings(directories, mongodb)
        findings += [_check_keys(settings.keys), *_check_store(settings, progress)]
    return [
        *findings,
        _check_directory("Data directory", directories.data),
        _check_directory("Cache directory", directories.cache),
        *_check_extras(settings),
        _check_terminal(),
    ]


def _check_store(settings: Settings, progress: Progress) -> Iterator[Finding]:
    path = settings.directories.data / SQLITE_FILE_NAME
    if not (settings.mongodb_uri or path.exists() or Path(f"{path}-wal").exists()):
        if name := storage.read_current_sqlite_name(settings.directories):
            detail = f"{path} is missing, although the library {name!r} was last used here"
            yield Finding("Store", "warning", detail, "Put it back, or `recommendare restore` a backup.")
        else:
            yield Finding(
                "Store", "ok", f"SQLite, in {path} (does not exist yet)", "Try `recommendare load demo`."
            )
        return
    try:
        with closing(open_store(settings)) as store:
            repository = storage.LibraryRepository(store, settings.directories, models.TrainingPolicy())
            yield from storage.check_store_integrity(repository, progress)
    except (ConfigError, StoreError) as error:
        # These messages include their own advice.
        yield Finding("Store", "problem", str(error))


def _check_program() -> Finding:
    python = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    return Finding("Program", "ok", f"Recommendare {metadata.version('recommendare')}, {python}")


def _check_settings(directories: Directories, mongodb: str | None) -> Iterator[Finding]:
    """Report the source of each setting, but never its value, which may be secret."""
    sources = get_setting_sources(directories, mongodb)
    if not sources:
        yield Finding(
            "Settings", "ok", f"All defaults: nothing is set in ./.config or {directories.config_file}"
        )
    for key, source in sources.items():
        if key in _SECRET_SETTINGS and Path(source).is_absolute() and _is_accessible_to_others(Path(source)):
            detail = f"{key} is from {source}, which other users can read"
            yield Finding("Settings", "warning", detail, f"chmod 600 {shlex.quote(source)}")
        else:
            yield Finding("Settings", "ok", f"{key} is from {source}")


def _check_directory(subject: str, path: Path) -> Finding:
    """Check the permissions and free space of `path`, or of its nearest existing ancestor."""
    existing = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    alternative = "or set RECOMMENDARE_HOME to another directory."
    if not existing.is_dir():
        return Finding(subject, "problem", f"{existing} is not a directory", f"Move it away, {alternative}")
    if not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        return Finding(subject, "problem", f"{existing} is read-only", f"Make it writable, {alternative}")
    free_bytes = shutil.disk_usage(existing).free
    location = path if existing == path else f"{path} (does not exist yet)"
    detail = f"{location}, {free_bytes / 1e6:,.0f} MB free"
    if free_bytes < _LOW_FREE_BYTES:
        return Finding(
            subject, "problem" if free_bytes < _MIN_FREE_BYTES else "warning", detail, "Free some space."
        )
    if existing == path and _is_accessible_to_others(path):
        advice = f"chmod 700 {shlex.quote(str(path))}"
        return Finding(subject, "warning", f"{detail}; other users can look into it", advice)
    return Finding(subject, "ok", detail)


def _check_extras(settings: Settings | None) -> Iterator[Finding]:
    """A missing extra is a warning only if the settings need it."""
    for extra, package, purpose in _EXTRAS:
        subject = f"Extra {extra}"
        try:
            yield Finding(subject, "ok", f"{package} {metadata.version(package)}, for {purpose}")
        except metadata.PackageNotFoundError:
            is_required = extra == "tmdb" and settings and settings.tmdb_key
            advice = f'In the project\'s directory: pip install ".[{extra}]"'
            detail = f"Not installed; only {purpose} need it"
            yield Finding(subject, "warning" if is_required else "ok", detail, advice)


def _check_terminal() -> Finding:
    # stderr is still the terminal when the report is piped.
    console = Console(stderr=True)
    if not console.is_terminal:
        return Finding("Terminal", "ok", "stderr is not a terminal; the commands need none")
    colours = "no" if console.no_color else console.color_system or "no"
    detail = f"{console.width}x{console.height}, {colours} colours, {console.encoding}"
    if console.is_dumb_terminal:
        advice = "The app cannot draw here. Set TERM=xterm-256color."
    elif not console.encoding.startswith("utf"):
        advice = "Stars and lines need UTF-8. Set LANG=C.UTF-8."
    elif console.width < _MIN_TERMINAL_WIDTH or console.height < _MIN_TERMINAL_HEIGHT:
        advice = f"Enlarge it to {_MIN_TERMINAL_WIDTH}x{_MIN_TERMINAL_HEIGHT}."
    else:
        return Finding("Terminal", "ok", detail)
    return Finding("Terminal", "warning", detail, advice)


def _check_keys(bindings: dict[str, str]) -> Finding:
    """Validate custom key bindings in a subprocess, since the core must not import the app."""
    if not bindings:
        return Finding("Keys", "ok", "Default bindings")
    command = [sys.executable, "-P", "-m", "recommendare_tui.keymap"]
    result = subprocess.run(command, input=json.dumps(bindings), capture_output=True, text=True)
    if result.returncode:
        message = result.stderr.strip().rpartition("\n")[2]
        return Finding(
            "Keys", "problem", message, "The app will not start until that line is fixed or removed."
        )
    return Finding("Keys", "ok", ", ".join(f"{action} is {key}" for action, key in bindings.items()))


def _is_accessible_to_others(path: Path) -> bool:
    return os.name == "posix" and bool(path.stat().st_mode & 0o077)
