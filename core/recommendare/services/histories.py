"""Importing and exporting a user's history, and copying users between libraries."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from recommendare import io, storage
from recommendare.errors import InputError, NotFoundError, format_unknown_name
from recommendare.files import expand_path, translate_os_errors, write_atomically
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id
from recommendare.services.recommendations import RecommendationService
from recommendare.services.session import Session
from recommendare.text import format_count
lazy from recommendare.data import match_history
lazy from recommendare.results.histories import (
    EXPORT_FORMATS,
    ExportResult,
    History,
    HistoryRow,
    ImportChanges,
    ImportPreview,
    ImportResult,
    MatchChoices,
    UserMigration,
)
lazy from recommendare.storage import Library, PlannedBatch

_UNSUPPORTED_EXPORT_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".tsv", ".parquet")


class ImportService:
    """Brings histories from files, and users from other libraries, into the open library."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @staticmethod
    def read_history(
        path: str | Path,
        *,
        out_of: float | None = None,
        day_first: bool | None = None,
        rating_column: str | int | None = None,
        profile: str | None = None,
    ) -> History:
        """Read another site's export, a profile from `export_profile`, or a table of titles and ratings.

        Args:
            path: A file, a zip file or a directory.
            out_of: The maximum of the file's rating scale.
            day_first: Whether the day precedes the month in ambiguous dates.
            rating_column: The rating column, by name or by number from 1.
            profile: The profile to read from a Netflix export that has several.

        Returns:
            The rows, not yet matched to a catalogue.

        Raises:
            FormatError: The file cannot be read.
            OptionRequiredError: The file is ambiguous. `field` names the option that decides.
            InputError: `path` is empty or `out_of` is invalid.
        """
        if out_of is not None and not (isinstance(out_of, int | float) and 0 < out_of < 10**6):
            raise InputError(
                f"The top of the scale (out_of) must be a number above 0; got {out_of!r}.", "out_of"
            )
        if not str(path).strip():
            raise InputError("Name a file or a directory to import.", "path")
        return io.read_history(
            expand_path(path), io.HistoryOptions(out_of, day_first, rating_column, profile)
        )

    def preview_import(
        self,
        history: History | str | Path,
        user: Id | None = None,
        choices: MatchChoices | None = None,
        *,
        progress: Progress = ignore_progress,
    ) -> ImportPreview:
        """Match a history against the catalogue without saving anything.

        Args:
            history: A result of `read_history`, or a path to pass to it.
            user: The id of a user, whose choices in earlier imports then apply.
            choices: As for `import_history`.
            progress: The progress callback.

        Returns:
            The outcome of each row and, with `user`, what the import would change.

        Raises:
            NotFoundError: `user` or a chosen movie is unknown.
            InputError: A key of `choices` is not a row index.
        """
        history = history if isinstance(history, History) else self.read_history(history)
        with self._session.read() as library:
            if user is None:
                return _match_rows(library, history, None, choices, progress)
            return _plan_import(library, history, _get_owner(library, user), choices, progress)[0]

    def import_history(
        self,
        user: Id | Mapping[str, Any],
        history: History | str | Path,
        choices: MatchChoices | None = None,
        *,
        progress: Progress = ignore_progress,
    ) -> ImportResult:
        """Import a history as one change, which `undo` reverts. Unmatched rows go to `kept_rows`.

        Args:
            user: A user's id, or the fields of a user to register in the same change.
            history: A result of `read_history`, or a path to pass to it.
            choices: Movie ids by row index in the preview. None rejects all of a row's candidates.
            progress: The progress callback.

        Returns:
            What changed, the user's id, and the outcome of each row.

        Raises:
            NotFoundError: `user` or a chosen movie is unknown.
            InputError: A key of `choices` is not a row index, or a field of `user` is invalid.
        """
        parsed = history if isinstance(history, History) else self.read_history(history)

        def plan(library: Library) -> tuple[PlannedBatch, tuple[ImportPreview, str]]:
            if isinstance(user, Mapping):
                _, registration = storage.plan_register_user(library, user)
                owner, name = registration[0].owner, "a new person"
            else:
                registration, owner = [], _get_owner(library, user)
                name = library.data.users.get_record(user).label
            preview, changes = _plan_import(library, parsed, owner, choices, progress)
            rating_count = sum(change.table == storage.RATING_TABLE for change in changes)
            label = f"Imported {format_count(rating_count, 'rating')} for {name}"
            return (label, registration + changes), (preview, owner)

        preview, owner = self._session.write_with_result(plan)
        assert preview.changes is not None
        with self._session.read_data() as data:
            return ImportResult(
                **asdict(preview.changes), user=data.users.get_record(owner).id, preview=preview
            )

    def kept_rows(self, user: Id) -> list[HistoryRow]:
        """Return a user's imported rows that matched no movie.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read() as library:
            return list(storage.get_kept_rows(library.change_log, _get_owner(library, user)).values())

    def get_kept_history(self, user: Id) -> History:
        """Return a user's `kept_rows` as a history, to preview and import again.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        return History("Kept rows", tuple(self.kept_rows(user)))

    def lists(self, user: Id) -> dict[str, list[Id]]:
        """Return the movie ids of each list that a user imported, by list name.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read() as library:
            return storage.get_lists(library, library.data.users.get_index(user))

    def travellers(
        self, library: str, users: Iterable[Id] | None = None, *, progress: Progress = ignore_progress
    ) -> list[UserMigration]:
        """Preview `bring` without saving anything.

        Args:
            library: The name of the source library.
            users: Ids in the source library; by default every user who entered something there.
            progress: The progress callback.

        Returns:
            The users who have something new to copy, with the amounts.

        Raises:
            NotFoundError: `library` is unknown, or a user entered nothing in it.
            InputError: `library` is the open library, or `users` is not a list.
        """
        plan_migration = self._prepare_migration(library, users, progress)
        with self._session.read() as target:
            return plan_migration(target).migrated_users

    def bring(
        self, library: str, users: Iterable[Id] | None = None, *, progress: Progress = ignore_progress
    ) -> dict[Id, Id]:
        """Copy users' ratings, marks, lists, kept rows and friendships into the open library, as one change.

        Args:
            library: The name of the source library.
            users: Ids in the source library; by default every user who entered something there.
            progress: The progress callback.

        Returns:
            For each user who had something to copy, their id here by their id in the source library.

        Raises:
            NotFoundError: `library` is unknown, or a user entered nothing in it.
            InputError: `library` is the open library, or `users` is not a list.
        """
        plan_migration = self._prepare_migration(library, users, progress)

        def plan(target: Library) -> tuple[PlannedBatch, storage.MigrationPlan]:
            migration = plan_migration(target)
            label = (
                f"Brought {format_count(len(migration.migrated_users), 'person', 'people')} from {library}"
            )
            return (label, migration.changes), migration

        migration = self._session.write_with_result(plan)
        with self._session.read_data() as data:
            source_ids = (migrated.person.id for migrated in migration.migrated_users)
            return {id: data.users.get_record(migration.id_map[str(id)]).id for id in source_ids}

    def _prepare_migration(
        self, name: str, users: Iterable[Id] | None, progress: Progress
    ) -> Callable[[Library], storage.MigrationPlan]:
        """Read the source library once, and return a function that plans the copy into a target."""
        if name == self._session.library.name:
            raise InputError(f"{name!r} is the open library. Name the one that the people are in.", "library")
        if isinstance(users, str | int):
            raise InputError(f"users must be a list of ids; got {users!r:.80}.", "users")
        with closing(self._session.repository.open(name)) as source, source.change_log.lock:
            exports = storage.export_users(source)
        selected_ids = None if users is None else set(map(str, users))
        if unknown_ids := (selected_ids or set()) - {export.source_id for export in exports}:
            raise NotFoundError(f"Nobody with the id {min(unknown_ids)[:80]!r} entered anything in {name!r}.")
        return lambda target: storage.MigrationPlan(
            target, exports, source.change_log.log_id, selected_ids, progress
        )


def _get_owner(library: Library, user: Id) -> str:
    """Return a user's id as the change log spells it."""
    return str(library.data.users.get_record(user).id)


def _match_rows(
    library: Library, history: History, owner: str | None, choices: MatchChoices | None, progress: Progress
) -> ImportPreview:
    return match_history(
        library.data,
        history,
        lambda row: storage.get_decision(library.change_log, owner, row),
        storage.create_dataset_predicate(library),
        choices or {},
        progress,
    )


def _plan_import(
    library: Library, history: History, owner: str, choices: MatchChoices | None, progress: Progress
) -> tuple[ImportPreview, list[storage.Change]]:
    preview = _match_rows(library, history, owner, choices, progress)
    merge = storage.ProfileMerge(library, owner).add_rows(preview.rows, choices or ())
    counts = ImportChanges(*merge.count_changes(), merge.overruled_count)
    changes = [*merge.changes, storage.create_import_marker(owner)] if merge.changes else []
    return replace(preview, rows=merge.annotate_rows(preview.rows), changes=counts), changes


class ExportService:
    """Writes a user's profile or recommendations to files."""

    def __init__(self, session: Session, recommendations: RecommendationService) -> None:
        self._session = session
        self._recommendations = recommendations

    def export_profile(
        self, user: Id, path: str | Path, format: str | None = None, *, overwrite: bool = False
    ) -> ExportResult:
        """Write a user's ratings, marks, lists and kept rows to a file.

        Args:
            user: The user's id.
            path: The file. In Letterboxd's format, data beyond 1 MB continues in `NAME-2.csv` and so on.
            format: `csv`, `json` or `letterboxd`. By default `json` for a `.json` path, and otherwise `csv`.
            overwrite: Whether to replace existing files.

        Returns:
            The number of movies, and the files written.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: `path` or `format` is invalid, or a file exists; then `field` is `overwrite`.
        """
        path, format = _resolve_export_target(path, format, overwrite)
        with self._session.read() as library:
            rows = storage.get_profile_rows(library, library.data.users.get_index(user))
            label = storage.describe_library(library.name, library.data.dataset).label
        contents, movie_count = io.serialize_profile(rows, format, label)
        return ExportResult(movie_count, _write_files(path, contents, overwrite))

    def export_picks(
        self,
        user: Id,
        path: str | Path,
        format: str | None = None,
        *,
        overwrite: bool = False,
        **arguments: Any,
    ) -> ExportResult:
        """Write a user's recommendations to a file.

        Args:
            user: The user's id.
            path: As for `export_profile`.
            format: As for `export_profile`.
            overwrite: Whether to replace existing files.
            **arguments: Passed to `recommend`.

        Returns:
            The number of movies, and the files written.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: An argument is invalid, or a file exists; then `field` is `overwrite`.
        """
        path, format = _resolve_export_target(path, format, overwrite)
        picks = self._recommendations.recommend(user, **arguments)
        with self._session.read() as library:
            pairs = [(pick, library.data.films.get_record(pick.movie_id)) for pick in picks]
            label = storage.describe_library(library.name, library.data.dataset).label
        return ExportResult(
            len(picks), _write_files(path, io.serialize_picks(pairs, format, label), overwrite)
        )


def _resolve_export_target(path: str | Path, format: str | None, overwrite: bool) -> tuple[Path, str]:
    if not str(path).strip() or "\0" in str(path):
        raise InputError("Name a file to write.", "path")
    path = expand_path(path)
    if format is None and path.suffix.lower() in _UNSUPPORTED_EXPORT_SUFFIXES:
        raise InputError(f"Cannot write {path.suffix} files. End the name in .csv or .json.", "path")
    format = str(format or ("json" if path.suffix.lower() == ".json" else "csv")).lower()
    if format not in EXPORT_FORMATS:
        raise InputError(format_unknown_name("format", format, EXPORT_FORMATS), "format")
    return _check_output_path(path, overwrite), format


def _check_output_path(path: Path, overwrite: bool) -> Path:
    with translate_os_errors(f"write {path}"):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Name a file to write.", "path")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists, and would be replaced.", "overwrite")
    return path.resolve()


def _write_files(first_path: Path, contents: list[bytes], overwrite: bool) -> tuple[Path, ...]:
    numbered = (first_path.with_stem(f"{first_path.stem}-{number}") for number in range(2, len(contents) + 1))
    paths = (first_path, *(_check_output_path(path, overwrite) for path in numbered))
    with ExitStack() as stack:
        for path, content in zip(paths, contents, strict=True):
            file = stack.enter_context(write_atomically(path))
            file.write(content)
            # A full disk must raise before any file is replaced.
            file.flush()
    return paths
