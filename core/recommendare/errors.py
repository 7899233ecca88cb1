"""The expected failures: those that a user can cause or fix."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class RecommendareError(Exception):
    """The base class. The message is fit to show to a user, under the heading `title`."""

    title = "That did not work"


class InputError(RecommendareError, ValueError):
    """An invalid argument. `field` is the name of the parameter or form field, if there is one."""

    title = "Check the input"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(RecommendareError, LookupError):
    """No user, movie, library, graph or run has the given id or name."""

    title = "Not found"


class RemovedError(NotFoundError):
    """Another program has deleted the open library, or replaced it with a backup."""

    title = "No longer there"


class AmbiguousError(RecommendareError, LookupError):
    """A name matches several records. The message lists their ids."""

    title = "Which one?"


class NoLibraryError(RecommendareError):
    """The call needs a library, and none is loaded."""

    title = "No library yet"


class NameTakenError(RecommendareError):
    """A data set or backup may not replace the library of that name."""

    title = "Choose another name"


class FormatError(RecommendareError):
    """An input file is malformed. The message names the file and, where possible, the line."""

    title = "Cannot read the file"


class OptionRequiredError(FormatError, InputError):
    """A file can be read in several ways. `field` names the option that decides; `choices` are its values."""

    title = "How should it be read?"

    def __init__(self, message: str, field: str | None = None, choices: Iterable[str] = ()) -> None:
        super().__init__(message, field)
        self.choices = tuple(choices)


class LimitError(RecommendareError):
    """An input exceeds a size limit, or a job would not fit in memory."""

    title = "Too large"


class ConfigError(RecommendareError):
    """A config file, environment variable or MongoDB URI is invalid."""

    title = "Check the settings"


class DownloadError(RecommendareError):
    """A download or a TMDB request failed."""

    title = "Download failed"


class StoreError(RecommendareError):
    """The store or a local file cannot be read or written."""

    title = "Storage problem"


class StoreUnavailableError(StoreError):
    """The store did not respond. A write that fails this way may or may not have been applied."""

    title = "The database is not answering"


class UnconfirmedError(StoreUnavailableError):
    """The store stopped responding after a change was sent. `late_edits` reports it if it was applied."""


class CorruptionError(StoreError):
    """Stored data or a backup is incomplete, or fails its checksum."""

    title = "Damaged data"


class NotReadyError(RecommendareError):
    """A model is being fitted in the background, and the caller chose not to wait for it."""

    title = "Still preparing"


class CancelledError(RecommendareError):
    """Raised by a progress callback to cancel the operation that called it."""

    title = "Cancelled"

    def __init__(self, message: str = "Cancelled. Nothing was changed.") -> None:
        super().__init__(message)


def format_unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Return the message for an unknown `name`, with the closest choice, or else all choices."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    message = f"Unknown {kind} {str(name)[:80]!r}."
    if matches := get_close_matches(str(name)[:80].lower(), by_lowercase, n=1):
        return f"{message} Did you mean {by_lowercase[matches[0]]!r}?"
    if not by_lowercase:
        return f"{message} There are none to choose from."
    return f"{message} Choose from: {', '.join(by_lowercase.values())}."
