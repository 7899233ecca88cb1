"""Loading data sets, switching between libraries, and a library's change history."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from recommendare import io, limits, storage
from recommendare.data import Dataset
from recommendare.errors import CorruptionError, InputError, NotFoundError, format_unknown_name
from recommendare.files import expand_path
from recommendare.progress import Progress, ignore_progress
from recommendare.results import DatasetSource, Edit, LibraryInfo
from recommendare.services.session import Session
from recommendare.text import clean_field, format_count
from recommendare.validation import check_int
lazy from recommendare.io.remote import DOWNLOADS, download_file

_BUNDLED_SOURCES = (
    DatasetSource("demo", "Well-known films and a generated crowd; works offline"),
    DatasetSource("classroom", "Six generated people and eight films, to work by hand"),
)


class LibraryService:
    """Creates, opens, describes and deletes libraries, and undoes their changes."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @staticmethod
    def sources() -> list[DatasetSource]:
        """Return the data sets that `load` accepts by name: the bundled ones, then the downloads."""
        downloads = (
            DatasetSource(name, file.description, file.size_bytes) for name, file in DOWNLOADS.items()
        )
        return [*_BUNDLED_SOURCES, *downloads]

    def load(
        self,
        source: Any,
        name: str | None = None,
        *,
        columns: Mapping[str, str | int] | None = None,
        top: float | None = None,
        items: Any = None,
        people: Any = None,
        day_first: bool | None = None,
        unrated: float | Literal["none"] | None = None,
        prepare: bool = True,
        progress: Progress = ignore_progress,
    ) -> LibraryInfo:
        """Load a data set atomically, and make its library the current one.

        It replaces the data set of the library called `name` or, without `name`, of the library with the
        same source. What users entered is retained. A different source gets a new name.

        Args:
            source: A name from `sources`, a directory, a zip file, a ratings file, a DataFrame or arrays.
            name: The library's name.
            columns: The `user`, `item`, `rating` or `time` column, by name or by number from 1.
            top: The maximum of the rating scale.
            items: A table that describes the movies.
            people: A table that describes the users.
            day_first: Whether the day precedes the month in ambiguous dates.
            unrated: The value that means "not rated", or `"none"` if no value does.
            prepare: Whether to fit the default algorithm now instead of at its first use.
            progress: The progress callback.

        Returns:
            The library. Its `notes` say what was replaced and what was assumed.

        Raises:
            NotFoundError: `source` is neither a known name nor an existing path.
            FormatError: `source` cannot be read.
            OptionRequiredError: The file is ambiguous. `field` names the option that decides.
            NameTakenError: The new ids would refer to other movies or users than the entered data does.
            DownloadError: The download failed.
            LimitError: The data set exceeds a size limit or the available memory.
        """
        if name is not None and not (name := clean_field(name)):
            raise InputError("A library's name cannot be empty.", "name")
        session = self._session
        options = io.LoadOptions(columns or {}, top, items, people, day_first, unrated)
        dataset, source_id = self._read_source(source, options, progress)
        in_foreground = session.live or dataset.metadata.rating_count <= limits.MAX_FOREGROUND_RATINGS
        library, notes = storage.publish_dataset(
            session.repository, name, dataset, source_id, progress, prepare=prepare and in_foreground
        )
        session.set_library(library)
        session.repository.set_current(library.name)
        if prepare and not in_foreground:
            with library.lock_data():
                library.models.start_training(library.models.get_pipeline(None))
        info = self.info()
        return replace(info, notes=(*notes, *info.notes))

    def info(self) -> LibraryInfo:
        """Return a description of the open library, with counts that include what users entered."""
        with self._session.read() as library:
            data = library.data
            return replace(
                storage.describe_library(library.name, data.dataset),
                people=int(data.users.present.sum()),
                films=int(data.films.present.sum()),
                ratings=int(data.ratings.totals.movie_counts.sum()),
            )

    def libraries(self) -> list[LibraryInfo]:
        """Return every library in the store, with the counts of its data set only."""
        return self._session.repository.list_libraries()

    def use(self, name: str) -> LibraryInfo:
        """Open a library, and make it the current one on this machine.

        Args:
            name: The library's name.

        Returns:
            The library, as from `info`.

        Raises:
            NotFoundError: No library has this name.
        """
        library = self._session.repository.open(name)
        self._session.repository.set_current(name)
        self._session.set_library(library)
        return self.info()

    def reopen(self) -> None:
        """Recover from a `RemovedError`: open the library that now has the name, or else the current one."""
        library = self._session.library_if_open
        self._session.set_library(library and self._session.repository.find(library.name))

    def deletion_warning(self, name: str) -> str:
        """Describe what `delete_library` would remove.

        Args:
            name: The library's name.

        Returns:
            A message to show before asking for confirmation.

        Raises:
            NotFoundError: No library has this name.
        """
        try:
            library = self._session.repository.open(name)
            [info] = (info for info in self.libraries() if info.name == name)
        except CorruptionError:
            return f"This deletes {name!r} for good. It is damaged, so what it holds cannot be told."
        return (
            f"This deletes {name!r} for good: its data set of {format_count(info.ratings, 'rating')}, "
            f"and {format_count(len(library.list_undoable()), 'change')} that people made."
        )

    def delete_library(self, name: str) -> None:
        """Delete a library and everything entered in it. This cannot be undone.

        Args:
            name: The library's name.

        Raises:
            NotFoundError: No library has this name.
        """
        self._session.repository.delete(name)
        if (library := self._session.library_if_open) and library.name == name:
            self._session.set_library(None)

    def history(self, count: int = 20) -> list[Edit]:
        """List the changes to the open library that can be undone, whichever program made them.

        Args:
            count: The maximum number of changes.

        Returns:
            The changes, latest first.
        """
        count, library = check_int(count, "count", 0), self._session.library
        if self._session.live:
            library.change_log.catch_up()
        with library.change_log.lock:
            return library.list_undoable()[:count]

    def undo(self, edit: Edit | str | None = None) -> Edit:
        """Revert a change to the open library.

        Args:
            edit: A change from `history`, or its id. By default the latest.

        Returns:
            The change that was reverted.

        Raises:
            NotFoundError: There is no such change to undo.
            InputError: A later change or load depends on it.
        """
        self._session.refresh()
        return self._session.library.undo(edit.id if isinstance(edit, Edit) else edit)

    def late_edits(self) -> list[Edit]:
        """Return, once each, the changes that raised `UnconfirmedError` but were saved after all."""
        library = self._session.library_if_open
        return library.change_log.pop_late_edits() if library else []

    def _read_source(
        self, source: Any, options: io.LoadOptions, progress: Progress
    ) -> tuple[Dataset, storage.SourceId]:
        """An existing path takes precedence over a download of the same name, but not over a bundled set."""
        if isinstance(source, Dataset):
            return source, None
        if not isinstance(source, str | PathLike):
            return io.read_dataset(source, progress, options), None
        name = source.strip().lower() if isinstance(source, str) else None
        if name in io.BUNDLED_DATASETS:
            if options.has_values:
                raise InputError(f"{name} takes none of the options that describe a table.", "source")
            return io.BUNDLED_DATASETS[name](), storage.identify_named_source(name)
        if name == "":
            raise InputError("Name a data set, a directory or a file to load.", "source")
        path = expand_path(source)
        if not path.exists():
            if name in DOWNLOADS:
                path = download_file(DOWNLOADS[name], self._session.download_directory, progress)
                return io.read_dataset(path, progress, options), storage.identify_named_source(name)
            if name and path.name == source and not path.suffix:
                names = [*io.BUNDLED_DATASETS, *DOWNLOADS]
                raise NotFoundError(format_unknown_name("data set, file or directory", source, names))
        return io.read_dataset(path, progress, options), storage.identify_path(path)
