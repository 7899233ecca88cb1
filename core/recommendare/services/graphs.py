"""Loading, resolving and editing friend graphs."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from recommendare import io, storage
from recommendare.errors import (
    CorruptionError,
    InputError,
    NoLibraryError,
    NotFoundError,
    format_unknown_name,
)
from recommendare.files import expand_path
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id, User
from recommendare.results import Edit
from recommendare.services.session import Session
from recommendare.text import clean_field, format_count, normalize_text, round_rating
lazy from recommendare.graph import Graph
lazy from recommendare.io import remote
lazy from recommendare.results.friends import (
    FACEBOOK,
    LIBRARY,
    ROMEO_AND_JULIET,
    FriendRating,
    FriendshipImportReport,
    GraphInfo,
)
lazy from recommendare.storage import Library, LibraryGraph, LiveGraph, PlannedBatch

GraphName = str | Path | None
"""A stored graph's name, `library` for the open library's users, a file, or None for Romeo and Juliet."""

# Removed from a file name, in this order, to get the graph's default name.
_GRAPH_SUFFIXES = (
    *(".gz", ".txt", ".csv", ".tsv", ".dat", ".edges", ".edgelist"),
    *(".graphml", ".gml", ".xml", ".net", ".mtx", ".jsonl"),
)


class GraphService:
    """Manages the stored graphs and the friendships of the open library's users."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._repository = storage.GraphRepository(session.store, session.repository.array_store)
        self._library_graph: LibraryGraph | None = None

    def graphs(self) -> list[GraphInfo]:
        """Return `library`, Romeo and Juliet, and every stored graph. Corrupt ones have `damaged` set."""
        infos = []
        for name in self._list_names():
            try:
                infos.append(self.get_graph_info(name))
            except NoLibraryError:
                continue
            except CorruptionError:
                infos.append(GraphInfo(name, 0, 0, damaged=True))
        return infos

    def get_graph_info(self, graph: GraphName = None) -> GraphInfo:
        """Return a graph's name and current size.

        Args:
            graph: A stored graph's name, `library` for the open library's users, a graph file, or None
                for the unedited Romeo and Juliet.

        Raises:
            NotFoundError: `graph` is unknown.
        """
        with self.read_graph(graph) as live_graph:
            return live_graph.get_info()

    def friend_graph(self, graph: GraphName = None) -> Graph:
        """Return a picklable copy of a graph, which `FriendRecommender` accepts.

        Args:
            graph: As for `get_graph_info`.

        Raises:
            NotFoundError: `graph` is unknown.
        """
        with self.read_graph(graph) as live_graph:
            return live_graph.copy_graph()

    def load_graph(
        self, source: str | Path, name: str | None = None, *, progress: Progress = ignore_progress
    ) -> GraphInfo:
        """Store a graph. A different graph is never replaced.

        Args:
            source: An edge list, a graph file, or `facebook` to download that graph.
            name: The name to store it under; by default the file's name, numbered if that is taken.
            progress: The progress callback.

        Returns:
            The graph. Its `notes` say what was dropped or assumed.

        Raises:
            FormatError: `source` cannot be read.
            NameTakenError: `name` belongs to a different graph.
            DownloadError: The download failed.
        """
        if name is not None and not clean_field(name):
            raise InputError("A graph's name cannot be empty.", "name")
        path = expand_path(source)
        stored_name = clean_field(name or _remove_graph_suffixes(path.name)) or "graph"
        if source == FACEBOOK and not path.is_file():
            path = remote.download_file(remote.FACEBOOK_GRAPH, self._session.download_directory, progress)
        edges = io.load_romeo_and_juliet() if source == ROMEO_AND_JULIET else io.read_graph(path, progress)
        # Storing the bundled graph first reserves its name.
        self.resolve_graph(ROMEO_AND_JULIET)
        stored = self._repository.add(stored_name, edges, progress, allow_rename=name is None)
        return self.get_graph_info(stored.name)

    def delete_graph(self, name: str) -> None:
        """Delete a stored graph and its edits permanently. Romeo and Juliet reverts to the bundled version.

        Args:
            name: The graph's name.

        Raises:
            NotFoundError: No stored graph has this name.
            InputError: `name` is `library`.
        """
        if name == LIBRARY:
            raise InputError("The friendships of a library go only with the library.")
        if not self._repository.delete(normalize_text(str(name))) and name != ROMEO_AND_JULIET:
            raise NotFoundError(format_unknown_name("stored graph", name, self._list_names()))

    def set_friendship(
        self, person: Id, other: Id, friends: bool = True, graph: str = LIBRARY
    ) -> Edit | None:
        """Add or remove a friendship.

        Args:
            person: A user's id or name.
            other: Another user's id or name.
            friends: Whether they are to be friends.
            graph: A stored graph's name, or `library`.

        Returns:
            The change, or None if nothing changed.

        Raises:
            NotFoundError: `graph`, `person` or `other` is unknown.
            InputError: `person` and `other` are the same.
        """
        live_graph = self._resolve_editable(graph)
        edit = live_graph.change_log.commit(lambda: live_graph.plan_friendship(person, other, friends))
        self._session.last_edit = edit if graph == LIBRARY else None
        return edit

    def undo_in_graph(self, graph: str, edit: Edit | None = None) -> Edit:
        """Revert a change to a graph's friendships.

        Args:
            graph: A stored graph's name, or `library`.
            edit: A result of `set_friendship`. By default the graph's latest change.

        Returns:
            The change that was reverted.

        Raises:
            NotFoundError: `graph` is unknown, or there is no such change to undo.
        """
        return self._resolve_editable(graph).undo(edit.id if edit else None)

    def refresh_graphs(self) -> bool:
        """Do the part of `refresh` that concerns stored graphs, and return whether any changed."""
        changed = [self._repository.catch_up(graph) for graph in list(self._repository.open_graphs.values())]
        return any(changed)

    def friends_of(self, user: Id) -> list[User]:
        """Return a user's friends in the open library.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            friends = self._get_library_graph().graph.get_friends(data.users.get_index(user))
            return [data.users[friend] for friend in friends.tolist()]

    def friends_ratings(self, user: Id, movie: Id) -> list[FriendRating]:
        """Return the ratings that a user's friends gave a movie, highest first.

        Args:
            user: The user's id.
            movie: The movie's id.

        Raises:
            NotFoundError: `user` or `movie` is unknown.
        """
        with self._session.read_data() as data:
            friends = self._get_library_graph().graph.get_friends(data.users.get_index(user))
            movies = data.films.get_indices([movie])
            if not len(friends):
                return []
            row = data.ratings.get_movie_rows(movies)
            is_friend = np.isin(row.indices, friends)
            ratings = zip(row.indices[is_friend].tolist(), row.data[is_friend].tolist(), strict=True)
            return [
                FriendRating(data.users[friend], round_rating(rating))
                for friend, rating in sorted(ratings, key=lambda pair: (-pair[1], pair[0]))
            ]

    def attach_friendships(
        self, source: str | Path, *, progress: Progress = ignore_progress
    ) -> FriendshipImportReport:
        """Add a file's friendships to the open library's users, as one change that `undo` reverts.

        Args:
            source: An edge list or a graph file, whose nodes are user ids or names.
            progress: The progress callback.

        Returns:
            How many friendships were added and skipped.

        Raises:
            FormatError: `source` cannot be read.
            InputError: No node is a user of the library.
        """
        edges = io.read_graph(expand_path(source), progress)

        def plan(_: Library) -> tuple[PlannedBatch, FriendshipImportReport]:
            changes, report = self._get_library_graph().plan_attachment(edges)
            return (f"Added {format_count(report.added, 'friendship')}", changes), report

        return self._session.write_with_result(plan)

    # The methods from here on serve other services, and are not on the facade.

    @contextmanager
    def read_graph(self, graph: GraphName) -> Generator[LiveGraph]:
        """Yield a graph with its lock held; in a live session, after bringing it up to date."""
        live_graph = self.resolve_graph(graph, catch_up=self._session.live)
        with live_graph.change_log.lock:
            yield live_graph

    def resolve_graph(self, graph: GraphName, *, catch_up: bool = False) -> LiveGraph:
        """Return the graph that a name or path refers to. With `catch_up`, apply other programs' changes."""
        if graph is None:
            return self._repository.create_transient(ROMEO_AND_JULIET, io.load_romeo_and_juliet())
        if graph == LIBRARY:
            if catch_up:
                self._session.library.change_log.catch_up()
            return self._get_library_graph()
        if isinstance(graph, str):
            if catch_up and (live_graph := self._repository.open_graphs.get(graph)):
                self._repository.catch_up(live_graph)
            if live_graph := self._repository.find(normalize_text(graph)):
                return live_graph
            if graph == ROMEO_AND_JULIET:
                return self._repository.add(
                    graph, io.load_romeo_and_juliet(), ignore_progress, allow_rename=False
                )
            if not expand_path(graph).exists():
                if graph == FACEBOOK:
                    raise NotFoundError("Download that graph first: recommendare friends load facebook")
                raise NotFoundError(format_unknown_name("graph or file", graph, self._list_names()))
        path = expand_path(graph)
        return self._repository.create_transient(
            normalize_text(path.name), io.read_graph(path, ignore_progress)
        )

    def discard_open_graphs(self) -> None:
        """Make the next access read each stored graph again."""
        self._repository.open_graphs.clear()

    def _resolve_editable(self, name: str) -> LiveGraph:
        is_builtin = name in (LIBRARY, ROMEO_AND_JULIET)
        if not isinstance(name, str) or not (is_builtin or self._repository.find(name)):
            raise NotFoundError(format_unknown_name("stored graph", name, self._list_names()))
        return self.resolve_graph(name, catch_up=True)

    def _get_library_graph(self) -> LibraryGraph:
        library = self._session.library
        with library.change_log.lock:
            if self._library_graph is None or self._library_graph.library is not library:
                self._library_graph = LibraryGraph(library)
            return self._library_graph

    def _list_names(self) -> list[str]:
        stored_names = (info.name for info in self._repository.list_graphs())
        return list(dict.fromkeys([LIBRARY, ROMEO_AND_JULIET, *stored_names]))


def _remove_graph_suffixes(file_name: str) -> str:
    for suffix in _GRAPH_SUFFIXES:
        if file_name.lower().endswith(suffix):
            file_name = file_name[: -len(suffix)]
    return file_name
