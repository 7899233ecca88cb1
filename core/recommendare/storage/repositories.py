"""The libraries, graphs and experiment runs in a store: listing, opening, adding and deleting them by name.

key            record
library:NAME   {log, of, info}: the log's id, and a `LibraryInfo` of the data set whose fingerprint is `of`
graph:NAME     {log, info}: the log's id, and a `GraphInfo` of the graph as it was loaded
run:ID         a `Run`

A record repeats the description of its data so that a listing reads no log.
"""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import count

from recommendare.config import Directories
from recommendare.data import Dataset, IdMap
from recommendare.errors import (
    CorruptionError,
    NameTakenError,
    NoLibraryError,
    NotFoundError,
    RemovedError,
    StoreError,
    StoreUnavailableError,
    format_unknown_name,
)
from recommendare.files import JsonStateFile
from recommendare.models import TrainingPolicy
from recommendare.progress import Progress
from recommendare.records import Scale
from recommendare.results import LibraryInfo
from recommendare.storage.array_store import ArrayStore
from recommendare.storage.backends import Store
from recommendare.storage.change_log import Change, ChangeLog, create_record_error, parse_record
from recommendare.storage.ids import check_not_expired, generate_id
from recommendare.storage.library import Library
from recommendare.storage.schema import DATASET_KEY, DatasetPointer, deserialize_fields
from recommendare.storage.store_wrappers import AtomicBatchStore
from recommendare.storage.stored_objects import (
    GRAPH_PREFIX,
    LIBRARY_PREFIX,
    collect_garbage,
    find_stored_object,
)
lazy from recommendare.io import EdgeList
lazy from recommendare.results.experiments import Run
lazy from recommendare.results.friends import LIBRARY, TASTE, GraphInfo
lazy from recommendare.storage.graphs import BaseGraph, LiveGraph, clean_edges

logger = logging.getLogger(__name__)

RUN_PREFIX = "run:"
_STATE_FILE_NAME = "current.json"
_SQLITE_STATE_KEY = "local"


class LibraryRepository:
    """The libraries in a store. Access records only through `store`, which makes restores atomic."""

    def __init__(self, store: Store, directories: Directories, policy: TrainingPolicy) -> None:
        self.store = AtomicBatchStore(store)
        self.array_store = ArrayStore(store, directories.cache)
        self._policy = policy
        # The current library is local state, so that machines which share a store each have their own.
        self._state_file = JsonStateFile(directories.data / _STATE_FILE_NAME)
        self._state_key = _SQLITE_STATE_KEY if store.kind == "SQLite" else self.array_store.store_key

    @property
    def empty_store_advice(self) -> str:
        advice = "Try `recommendare load demo`, or load your own data."
        if self.store.kind == "SQLite":
            return advice
        # A user who has just set a URI must not think that their ratings are lost.
        return (
            f"{advice} Any that you have in SQLite are still there: to move them into {self.store.kind}, "
            "run `recommendare backup` without the URI, and `recommendare restore` with it."
        )

    def list_libraries(self) -> list[LibraryInfo]:
        """Skips a damaged record, which `open`, a backup and `doctor` all report."""
        infos = []
        for key, record in self.store.read_records(LIBRARY_PREFIX).items():
            with suppress(CorruptionError):
                infos.append(parse_info(LibraryInfo, key, record)[1])
        return infos

    def list_names(self) -> list[str]:
        """Return the names in sort order, including those of damaged libraries."""
        return [key.removeprefix(LIBRARY_PREFIX) for key in self.store.read_records(LIBRARY_PREFIX)]

    def find(self, name: str) -> Library | None:
        """Open a library and replay its log. Returns None if there is none of that name."""
        key = LIBRARY_PREFIX + name
        if (record := self.store.read_record(key)) is None:
            return None
        library = self._create_library(name, parse_info(LibraryInfo, key, record)[0])
        library.change_log.record_key = key
        try:
            library.change_log.catch_up()
        except NotFoundError:
            return None
        logger.debug("Opened the library %r, with %d batches", name, len(library.change_log.batches))
        self.update_record(library, record)
        return library

    def open(self, name: str) -> Library:
        """Like `find`, but raises `NotFoundError` if there is none."""
        if library := self.find(name):
            return library
        raise self._create_unknown_error(name)

    def open_current(self) -> Library:
        """Open the library last used on this machine, or else the newest. Raises `NoLibraryError`."""
        if library := self.find(self.get_current_name()):
            return library
        if not (records := self.store.read_records(LIBRARY_PREFIX)):
            raise NoLibraryError(f"There is no library yet. {self.empty_store_advice}")
        # Log ids sort by their time of creation.
        infos_by_log_id = dict(parse_info(LibraryInfo, *item) for item in records.items())
        return self.open(infos_by_log_id[max(infos_by_log_id)].name)

    def get_current_name(self) -> str:
        return str(self._state_file.read().get(self._state_key, ""))

    def set_current(self, name: str) -> None:
        self._state_file.update({self._state_key: name})

    def create(self, name: str, dataset: Dataset, changes: list[Change]) -> Library:
        """Create a library whose first batch is `changes`, or open the one that has just taken the name."""
        key, library = LIBRARY_PREFIX + name, self._create_library(name, generate_id())
        library.change_log.commit(lambda: (f"Loaded {dataset.metadata.name}", changes))
        record = _serialize_library_record(library, dataset)
        if self.store.claim_record(key, record) == record:
            library.change_log.record_key = key
            return library
        library.change_log.purge()
        return self.open(name)

    def update_record(self, library: Library, record: str | None = None) -> None:
        """Make a library's record describe its current data set, on a best-effort basis.

        A reload writes the log and then the record, and may be killed or overtaken between the two.
        """
        key = LIBRARY_PREFIX + library.name
        with suppress(StoreError, NotFoundError):
            if not (record := record or self.store.read_record(key)) or not (pointer := library.pointer):
                return
            fields = parse_record(key, record)
            if fields["log"] == library.change_log.log_id and fields.get("of") != pointer["fingerprint"]:
                with library.lock_data():
                    new_record = _serialize_library_record(library, library.data.dataset)
                self.store.swap_record(key, record, new_record)

    def verify_record(self, name: str, record: str) -> None:
        """Open the library that an unpublished record references, and raise if it is not valid."""
        log_id, info = parse_info(LibraryInfo, LIBRARY_PREFIX + name, record)
        library = self._create_library(name, log_id)
        library.change_log.catch_up()
        # This applies every entry to the data set, which fails for a malformed one.
        if describe_library(name, library.data.dataset).name != info.name:
            raise ValueError(f"The record of the library {name!r} has the name {info.name!r}.")

    def delete(self, name: str) -> None:
        if not (stored := find_stored_object(self.store, LIBRARY_PREFIX + name)):
            raise self._create_unknown_error(name)
        stored.delete(self.array_store)
        collect_garbage(self.store, self.array_store)

    def _create_library(self, name: str, log_id: str) -> Library:
        return Library(name, log_id, self.store, self.array_store, self._policy)

    def _create_unknown_error(self, name: str) -> NotFoundError:
        names = [info.name for info in self.list_libraries()]
        return NotFoundError(format_unknown_name("library", name, names))


class GraphRepository:
    """The friend graphs in a store. `open_graphs` holds those that this process has opened, by name."""

    def __init__(self, store: Store, array_store: ArrayStore) -> None:
        self.open_graphs: dict[str, LiveGraph] = {}
        self._store, self._array_store = store, array_store
        self._open_lock = threading.Lock()

    def list_graphs(self) -> list[GraphInfo]:
        """Describe the graphs as they were loaded, without their edits."""
        return [parse_info(GraphInfo, *item)[1] for item in self._store.read_records(GRAPH_PREFIX).items()]

    def find(self, name: str) -> LiveGraph | None:
        with self._open_lock:
            if name not in self.open_graphs and (record := self._store.read_record(GRAPH_PREFIX + name)):
                with suppress(RemovedError):
                    self.open_graphs[name] = self._open(name, record)
            return self.open_graphs.get(name)

    def catch_up(self, graph: LiveGraph) -> bool:
        """Like `ChangeLog.catch_up`, but a graph that was deleted or replaced leaves `open_graphs`."""
        try:
            return graph.change_log.catch_up()
        except RemovedError:
            self.open_graphs.pop(graph.name, None)
            return True

    def create_transient(self, name: str, edge_list: EdgeList) -> LiveGraph:
        base = BaseGraph(IdMap(edge_list.ids), *clean_edges(edge_list))
        return LiveGraph(name, ChangeLog(self._store, generate_id()), self._array_store, lambda: base)

    def add(self, name: str, edge_list: EdgeList, progress: Progress, *, allow_rename: bool) -> LiveGraph:
        """Store a graph. If the name has an identical one, that is opened with its edits instead.

        Raises:
            NameTakenError: A different graph has the name, and `allow_rename` is false. If it is true,
                the first available of `name-2`, `name-3` and so on is used.
        """
        edges, notes = clean_edges(edge_list)
        blob_id = self._array_store.save(IdMap(edge_list.ids).to_arrays("ids") | {"pairs": edges}, progress)
        check_not_expired(blob_id)
        pointer = DatasetPointer(blob=blob_id, fingerprint=self._array_store.get_fingerprint(blob_id))
        change_log = ChangeLog(self._store, generate_id())
        is_log_used = is_blob_used = False
        try:
            _commit_pointer(change_log, name, pointer)
            for candidate in iter_candidate_names(name) if allow_rename else [name]:
                if candidate in (LIBRARY, TASTE):
                    continue
                info = GraphInfo(candidate, len(edge_list.ids), len(edges), notes=notes)
                record = json.dumps({"log": change_log.log_id, "info": asdict(info)})
                stored_record = self._store.claim_record(GRAPH_PREFIX + candidate, record)
                is_log_used = is_blob_used = stored_record == record
                graph = self._open(candidate, stored_record)
                if graph.change_log.get_value(*DATASET_KEY)["fingerprint"] == pointer["fingerprint"]:
                    is_blob_used = is_blob_used or self._repair_blob(graph, pointer)
                    self.open_graphs[candidate] = graph
                    return graph
            raise NameTakenError(f"The name {name!r} belongs to another graph. Choose a new one.")
        except StoreUnavailableError:
            # The record may still be written.
            is_log_used = is_blob_used = True
            raise
        finally:
            if not is_log_used:
                change_log.purge()
            if not is_blob_used:
                self._array_store.discard(blob_id)

    def verify_record(self, name: str, record: str) -> None:
        """Open the graph that an unpublished record references, and raise if it is not valid."""
        if (info := self._open(name, record, is_published=False).get_info()).name != name:
            raise ValueError(f"The record of the graph {name!r} has the name {info.name!r}.")

    def delete(self, name: str) -> bool:
        """Delete a graph, even a damaged one. Returns False if there is none."""
        if stored := find_stored_object(self._store, GRAPH_PREFIX + name):
            stored.delete(self._array_store)
        self.open_graphs.pop(name, None)
        return stored is not None

    def _open(self, name: str, record: str, *, is_published: bool = True) -> LiveGraph:
        key = GRAPH_PREFIX + name
        log_id, info = parse_info(GraphInfo, key, record)
        change_log = ChangeLog(self._store, log_id, key if is_published else None)
        change_log.catch_up()
        if change_log.get_value(*DATASET_KEY) is None:
            raise CorruptionError(f"The graph {info.name!r} in {self._store.location} is damaged.")

        def load_base() -> BaseGraph:
            arrays = self._array_store.open(change_log.get_value(*DATASET_KEY)["blob"])
            return BaseGraph(IdMap.from_arrays(arrays, "ids"), arrays["pairs"], info.notes)

        return LiveGraph(info.name, change_log, self._array_store, load_base)

    def _repair_blob(self, graph: LiveGraph, pointer: DatasetPointer) -> bool:
        """If the graph's blob is damaged, replace it with an identical one and return True."""
        try:
            self._array_store.open(graph.change_log.get_value(*DATASET_KEY)["blob"])
        except CorruptionError:
            return _commit_pointer(graph.change_log, graph.name, pointer)
        return False


class RunRepository:
    """The saved runs of experiments. They belong to the store, and outlive the library that they used."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, run: Run) -> None:
        self._store.write_record(RUN_PREFIX + run.id, json.dumps(run.as_dict()))

    def list_runs(self) -> list[Run]:
        """Return the runs, latest first, without the damaged ones."""
        runs = []
        for record in self._store.read_records(RUN_PREFIX).values():
            with suppress(CorruptionError):
                runs.append(_parse_run(record))
        return sorted(runs, key=lambda run: run.created, reverse=True)

    def find(self, run_id: str) -> Run:
        """Look a run up by its id, a unique prefix of that, or `last`. Raises `NotFoundError`."""
        prefix = str(run_id).strip().lower()
        if prefix == "last" and (runs := self.list_runs()):
            return runs[0]
        records = self._store.read_records(RUN_PREFIX + prefix) if prefix.isalnum() else {}
        if len(records) != 1:
            problem = "More than one run starts with" if records else "There is no run"
            raise NotFoundError(f"{problem} {prefix[:80]!r}.")
        return _parse_run(*records.values())

    def delete(self, run: Run) -> None:
        self._store.delete_record(RUN_PREFIX + run.id)


def generate_run_id() -> str:
    """Return an id that is short enough to type. The letter keeps a spreadsheet from parsing a number."""
    return f"r{os.urandom(5).hex()}"


def iter_candidate_names(name: str) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3` and so on."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def read_current_sqlite_name(directories: Directories) -> str:
    """Return the name of the SQLite library last used here, or "", without opening the store."""
    return str(JsonStateFile(directories.data / _STATE_FILE_NAME).read().get(_SQLITE_STATE_KEY, ""))


def describe_library(name: str, dataset: Dataset) -> LibraryInfo:
    """Describe a library by its data set alone, without users' edits."""
    metadata = dataset.metadata
    return LibraryInfo(
        name=name,
        source=metadata.name,
        people=metadata.user_count,
        films=metadata.movie_count,
        ratings=metadata.rating_count,
        scale=metadata.scale,
        genres=tuple(metadata.genres),
        occupations=tuple(metadata.occupations),
        similarity_basis="profiles" if dataset.has_demographics else "ratings",
        generated=metadata.generated,
        notes=tuple(metadata.notes),
    )


def parse_info[T](info_type: type[T], key: str, record: str) -> tuple[str, T]:
    """Return the log id and the description in a record. Raises `CorruptionError`."""
    fields = parse_record(key, record)
    try:
        info = deserialize_fields(fields["info"])
        if info_type is LibraryInfo:
            info["scale"] = Scale(**info["scale"])
        return fields["log"], info_type(**info)
    except ValueError, KeyError, TypeError, AttributeError:
        raise create_record_error(key) from None


def _serialize_library_record(library: Library, dataset: Dataset) -> str:
    fingerprint = library.pointer["fingerprint"] if library.pointer else ""
    info = asdict(describe_library(library.name, dataset))
    return json.dumps({"log": library.change_log.log_id, "of": fingerprint, "info": info})


def _commit_pointer(change_log: ChangeLog, name: str, pointer: DatasetPointer) -> bool:
    return change_log.commit(lambda: (f"Loaded {name}", [Change(*DATASET_KEY, pointer)])) is not None


def _parse_run(record: str) -> Run:
    try:
        return Run.from_dict(json.loads(record))
    except ValueError, KeyError, TypeError, AttributeError:
        raise CorruptionError("The record of that run is damaged.") from None
