"""The results of backing up, restoring and `doctor`."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from recommendare.text import format_count


def create_backup_name() -> str:
    """Return the default file name of a backup made today."""
    return f"recommendare-{date.today()}.zip"


@dataclass(frozen=True)
class BackupItem:
    """A library or a graph.

    Attributes:
        kind: `library` or `graph`.
        name: Its name.
        changes: A number of changes that users made to it, or None if it is corrupt.
    """

    kind: str
    name: str
    changes: int | None


@dataclass(frozen=True)
class Backup:
    """The contents of a backup file.

    Attributes:
        path: The file.
        made: When it was made, as ISO 8601 in UTC.
        items: Its libraries and graphs.
        runs: The number of its experiment runs.
        current: The library that was current, and becomes current again on restore.
    """

    path: Path
    made: str
    items: tuple[BackupItem, ...]
    runs: int
    current: str | None

    @property
    def label(self) -> str:
        """Such as `2 libraries, 1 graph and 0 runs`."""
        library_count = sum(item.kind == "library" for item in self.items)
        libraries = format_count(library_count, "library", "libraries")
        graphs = format_count(len(self.items) - library_count, "graph")
        return f"{libraries}, {graphs} and {format_count(self.runs, 'run')}"


@dataclass(frozen=True)
class LostDataset:
    """A data set that a restore replaces with a different one.

    Attributes:
        kind, name: As in `BackupItem`.
        size, backup_size: The size of the data set in the store and in the backup, such as `24 ratings`.
    """

    kind: str
    name: str
    size: str
    backup_size: str


@dataclass(frozen=True)
class RestoreSummary:
    """What a restore does, or would do.

    Attributes:
        backup: What is restored.
        replaced: The store's items with the same names. `changes` counts those that the backup lacks.
        lost_datasets: The data sets of replaced items that differ from the backup's.
    """

    backup: Backup
    replaced: tuple[BackupItem, ...]
    lost_datasets: tuple[LostDataset, ...] = ()

    @property
    def warning(self) -> str:
        """A description of what is replaced; empty if nothing is."""
        datasets = {(dataset.kind, dataset.name): dataset for dataset in self.lost_datasets}
        return " ".join(
            f"The {item.kind} {item.name!r} will be replaced by its copy of {self.backup.made[:10]}"
            + _format_loss(item.changes, datasets.get((item.kind, item.name)))
            for item in self.replaced
        )


def _format_loss(change_count: int | None, dataset: LostDataset | None) -> str:
    if change_count is None:
        return ": it is damaged, so what will be lost cannot be told."
    losses = [f"{format_count(change_count, 'change')} that the backup lacks"] if change_count else []
    if dataset is None:
        return f": {losses[0]} will be lost for good." if losses else ", which has every change made to it."
    losses.append(f"its current data set ({dataset.size})")
    return (
        f": {' and '.join(losses)} will be lost for good. "
        f"The backup has a different data set ({dataset.backup_size})."
    )


@dataclass(frozen=True)
class Finding:
    """The result of one check by `doctor`.

    Attributes:
        subject: What was checked.
        status: With `warning` everything still works; with `problem` something does not.
        detail: What was found.
        advice: What to do about it, if anything.
    """

    subject: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    advice: str = ""
