"""Opening the store that the settings select."""

import logging
from contextlib import suppress

from recommendare.config import Directories, Settings
from recommendare.files import restrict_permissions
from recommendare.storage.backends.protocol import Store
lazy from recommendare.storage.backends.mongodb import MongoStore
lazy from recommendare.storage.backends.sqlite import SqliteStore

logger = logging.getLogger(__name__)

SQLITE_FILE_NAME = "recommendare.sqlite3"
_OWN_FILE_NAMES = (SQLITE_FILE_NAME, "cache", "mongodb", "config.toml", "current.json", "app.json")


def open_store(settings: Settings) -> Store:
    """Open MongoDB if `settings.mongodb_uri` is set, otherwise SQLite. There is no fallback between them.

    Raises:
        ConfigError: The MongoDB URI, database name or collection names are invalid.
        CorruptionError: The SQLite file is corrupt, or only some of the collections exist.
        StoreError: The store is inaccessible, belongs to another program, or has a later format version.
    """
    _restrict_directories(settings.directories)
    store: Store
    if settings.mongodb_uri:
        store = MongoStore(settings)
    else:
        store = SqliteStore(settings.directories.data / SQLITE_FILE_NAME)
    logger.info("Opened %s at %s (format %d)", store.kind, store.location, store.format_version)
    return store


def _restrict_directories(directories: Directories) -> None:
    """Make our files owner-only, and the data directory too unless it also holds unrelated files."""
    restrict_permissions(directories.cache)
    with suppress(OSError):
        paths = list(directories.data.iterdir())
        own_paths = [
            path for path in paths if path.name.removesuffix("-wal").removesuffix("-shm") in _OWN_FILE_NAMES
        ]
        for path in own_paths:
            restrict_permissions(path)
        if own_paths == paths:
            restrict_permissions(directories.data)
