"""Copying users from one library to another, with everything that they entered matched again.

The target's `origin` table makes this idempotent. A user's `identity` entry names the library and id with
which they were first created, and an entry for each source log holds a digest of the rows copied from it.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace

from recommendare.data import match_history
from recommendare.progress import Progress
from recommendare.records import Id, User
from recommendare.results.histories import History, HistoryRow, UserMigration
from recommendare.storage import schema
from recommendare.storage.change_log import Change
from recommendare.storage.graphs import create_friendship_change
from recommendare.storage.imports import ProfileMerge
from recommendare.storage.library import Library
from recommendare.storage.profiles import create_dataset_predicate, get_decision, get_profile_rows
from recommendare.storage.schema import FRIEND_TABLE, ORIGIN_TABLE, USER_TABLE

_PROFILE_TABLES = (USER_TABLE, schema.RATING_TABLE, schema.MARK_TABLE, schema.LIST_TABLE, schema.KEPT_TABLE)


@dataclass(frozen=True)
class UserExport:
    """A user and their entries. `friend_ids` are ids in the source library."""

    user: User
    identity: str
    rows: tuple[HistoryRow, ...]
    friend_ids: tuple[str, ...]

    @property
    def source_id(self) -> str:
        return str(self.user.id)

    @property
    def digest(self) -> str:
        """It is stored. If the `repr` of `HistoryRow` changes, the next migration matches every row again."""
        return hashlib.sha256(repr(self.rows).encode()).hexdigest()[:16]


def export_users(library: Library) -> list[UserExport]:
    """Export every user who was registered or has entered something, without the data set's own ratings."""
    change_log, users = library.change_log, library.data.users
    owners = (owner for table in _PROFILE_TABLES for owner, row in change_log.get_table(table).items() if row)
    exports = []
    for owner in dict.fromkeys(owners):
        if (user_index := users.find_index(owner)) is None:
            continue
        user, rows = users[user_index], get_profile_rows(library, user_index, entered_only=True)
        if not (user.added or user.name):
            user = replace(user, name=f"{user.label} of {library.name}")
        if user.added or rows:
            friendships = change_log.get_table(FRIEND_TABLE).get(owner, {})
            friend_ids = tuple(id for id, are_friends in friendships.items() if are_friends)
            identity = change_log.get_value(ORIGIN_TABLE, owner, "identity")
            identity = identity or _create_identity(library, user)
            exports.append(UserExport(user, identity, tuple(rows), friend_ids))
    return exports


class MigrationPlan:
    """The changes that add exported users to `library`: all of them, or those with `selected_ids`.

    Attributes:
        migrated_users: The users who have something new to migrate.
        id_map: From each user's id in the source to their id in `library`.
    """

    def __init__(
        self,
        library: Library,
        exports: list[UserExport],
        source_log_id: str,
        selected_ids: Collection[str] | None,
        progress: Progress,
    ) -> None:
        self._library, self._source_log_id = library, source_log_id
        self.changes: list[Change] = []
        self.migrated_users: list[UserMigration] = []
        self.id_map = {
            export.source_id: id for export in exports if (id := self._find_user_id(export)) is not None
        }
        selected = [export for export in exports if selected_ids is None or export.source_id in selected_ids]
        new_users = [export for export in selected if export.source_id not in self.id_map]
        self._register_users(new_users)
        friendships = self._add_friendships(exports, {export.source_id for export in selected})
        for done_count, export in enumerate(selected):
            progress("Matching", done_count, len(selected))
            merge = self._merge_rows(export)
            friendship_count = sum(export.source_id in pair for pair in friendships)
            if export in new_users or merge.changes or friendship_count:
                counts = (*merge.count_changes(), friendship_count)
                self.migrated_users.append(UserMigration(export.user, *counts))
                self.changes += merge.changes
                self.changes.append(Change(ORIGIN_TABLE, merge.owner, source_log_id, export.digest))

    def _find_user_id(self, export: UserExport) -> str | None:
        """Return the id of the same user in the target: one migrated earlier, or the original."""
        users = self._library.data.users
        origins = self._library.change_log.get_table(ORIGIN_TABLE).items()
        ids = [id for id, origin in origins if origin.get("identity") == export.identity]
        index = users.find_index(export.identity.partition(":")[2])
        if index is not None and _create_identity(self._library, users[index]) == export.identity:
            ids.append(str(users[index].id))
        return next((id for id in ids if users.find_index(id) is not None), None)

    def _register_users(self, exports: list[UserExport]) -> None:
        movies, user_ids = self._library.data.films, self._library.data.users.ids
        next_id = int(schema.allocate_id(self._library.change_log, USER_TABLE, user_ids))
        for export in exports:
            while user_ids.find_index(next_id) is not None:
                next_id += 1
            owner = self.id_map[export.source_id] = str(next_id)
            # Only the genres that the target has are kept, in its spelling.
            likes = movies.decode_genres(movies.encode_genres(export.user.likes))
            fields = {"added": True} | schema.serialize_fields(replace(export.user, likes=likes))
            self.changes += [Change(USER_TABLE, owner, name, value) for name, value in fields.items()]
            self.changes.append(Change(ORIGIN_TABLE, owner, "identity", export.identity))
            next_id += 1

    def _add_friendships(self, exports: list[UserExport], selected_ids: set[str]) -> set[frozenset[str]]:
        """Add each friendship whose users are both in the target, unless it has an entry there already."""
        change_log, added = self._library.change_log, set()
        parse_id: type[Id] = int if self._library.data.users.ids.are_integers else str
        for export in exports:
            for pair in ((export.source_id, friend_id) for friend_id in export.friend_ids):
                if selected_ids.isdisjoint(pair) or not all(id in self.id_map for id in pair):
                    continue
                first, second = (self.id_map[id] for id in pair)
                if (
                    change_log.get_value(FRIEND_TABLE, first, second) is None
                    and change_log.get_value(FRIEND_TABLE, second, first) is None
                ):
                    self.changes.append(create_friendship_change(parse_id(first), parse_id(second), True))
                    added.add(frozenset(pair))
        return added

    def _merge_rows(self, export: UserExport) -> ProfileMerge:
        change_log, owner = self._library.change_log, self.id_map[export.source_id]
        merge = ProfileMerge(self._library, owner)
        if change_log.get_value(ORIGIN_TABLE, owner, self._source_log_id) == export.digest:
            return merge
        preview = match_history(
            self._library.data,
            History("", export.rows),
            lambda row: get_decision(change_log, owner, row),
            create_dataset_predicate(self._library),
            {},
        )
        return merge.add_rows(preview.rows)


def _create_identity(library: Library, user: User) -> str:
    """A data set's user has the same identity in every library that has loaded that data set."""
    assert library.pointer is not None
    return f"{library.change_log.log_id if user.added else library.pointer['fingerprint']}:{user.id}"
