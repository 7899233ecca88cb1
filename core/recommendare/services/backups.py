"""Backing up and restoring a store."""

import logging
from pathlib import Path

from recommendare import storage
from recommendare.errors import InputError, StoreError
from recommendare.files import expand_path
from recommendare.progress import Progress, ignore_progress
from recommendare.services.graphs import GraphService
from recommendare.services.session import Session
lazy from recommendare.results.stores import Backup, RestoreSummary

logger = logging.getLogger(__name__)


class BackupService:
    """Writes the whole store, or one library, to a zip file, and restores it."""

    def __init__(self, session: Session, graphs: GraphService) -> None:
        self._session = session
        self._graphs = graphs

    def backup(
        self,
        path: str | Path,
        library: str | None = None,
        *,
        overwrite: bool = False,
        progress: Progress = ignore_progress,
    ) -> Backup:
        """Write every library, graph and run to a zip file. Other programs may keep writing meanwhile.

        Args:
            path: The file, ending in `.zip`.
            library: The name of the only library to include, without graphs and runs.
            overwrite: Whether to replace an existing file.
            progress: The progress callback.

        Returns:
            What the backup contains.

        Raises:
            InputError: `path` is invalid, or the file exists; then `field` is `overwrite`.
            NotFoundError: `library` is unknown, or the store is empty.
            CorruptionError: A library or a graph is corrupt.
        """
        self.check_backup_path(path)
        path = _resolve_path(path)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists already.", "overwrite")
        return storage.write_backup(self._session.repository, path, library, progress)

    def check_backup_path(self, path: str | Path) -> None:
        """Validate the path of a backup without writing it.

        Args:
            path: The file.

        Raises:
            InputError: `path` is a directory, or does not end in `.zip`.
        """
        path = _resolve_path(path)
        if path.suffix.lower() != ".zip" or path.is_dir():
            raise InputError(f"A backup is a zip file, so it cannot be {path}. End its name in .zip.", "path")

    def preview_restore(self, path: str | Path, library: str | None = None) -> RestoreSummary:
        """Return what a backup contains and what `restore` would replace, without changing anything.

        Args:
            path: The backup file.
            library: The name of the only library to consider.

        Raises:
            FormatError: The file is not a valid backup.
            NotFoundError: The backup lacks `library`.
        """
        with storage.open_backup(_resolve_path(path), library) as backup:
            return storage.preview_restore(self._session.repository, backup)[0]

    def restore(
        self,
        path: str | Path,
        library: str | None = None,
        *,
        replace: bool = False,
        progress: Progress = ignore_progress,
    ) -> RestoreSummary:
        """Restore a backup atomically, into either kind of store. What the backup does not name is retained.

        Args:
            path: The backup file.
            library: The name of the only library to restore, without graphs and runs.
            replace: Whether to replace libraries and graphs that have the same names.
            progress: The progress callback.

        Returns:
            What was restored and what was replaced.

        Raises:
            FormatError: The file is not a valid backup.
            NotFoundError: The backup lacks `library`.
            NameTakenError: A name is in use, and `replace` is false.
        """
        repository = self._session.repository
        with storage.open_backup(_resolve_path(path), library) as backup:
            summary = storage.restore_backup(repository, backup, replace, progress)
        self._graphs.discard_open_graphs()
        if current := summary.backup.current:
            self._session.set_library(None)
            try:
                self._session.set_library(repository.open(current))
                repository.set_current(current)
            except StoreError:
                # The restore is committed, so it must not be reported as failed.
                logger.info("Could not open the restored library %r", current, exc_info=True)
        return summary


def _resolve_path(path: str | Path) -> Path:
    return expand_path(path).resolve()
