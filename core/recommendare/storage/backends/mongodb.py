"""The MongoDB store.

Every write is a single document and `_id` is the only unique key. So the store needs no transactions and no
other index, and works the same on a standalone server, a replica set, and collections sharded by `_id`.

A document is `{"_id": ..., "value": ...}`. A record's `_id` is its key; for the others, see `_make_id`.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

from bson import MaxKey, MinKey
from pymongo.collection import Collection
from pymongo.errors import DuplicateKeyError, OperationFailure

from recommendare.config import Settings
from recommendare.errors import ConfigError, CorruptionError, StoreError
from recommendare.storage.backends.mongodb_connection import DefaultTimeouts, MongoConnection
from recommendare.storage.backends.protocol import (
    FORMAT_VERSION,
    MAX_BLOCK_BYTES,
    check_format_version,
    check_size,
    get_prefix_upper_bound,
    mark_gaps,
)

type Document = dict[str, Any]

# By default the server returns only 101 documents in the first batch.
_BATCH_SIZE = 1_000_000
# Every other `_id` is a string or a document, so no range query over those matches the marker.
_MARKER_ID = 0
_VALIDATOR = {"$jsonSchema": {"title": "Recommendare"}}
_NAMESPACE_EXISTS = 48


class MongoStore:
    """A `Store` in three MongoDB collections, which are created if they do not exist."""

    kind = "MongoDB"

    def __init__(self, settings: Settings, default_timeouts: DefaultTimeouts | None = None) -> None:
        names = {
            "records": settings.records_collection,
            "blocks": settings.blocks_collection,
            "changes": settings.changes_collection,
        }
        if len(set(names.values())) < len(names):
            raise ConfigError("The records, blocks and changes collections need three different names.")
        self._connection = MongoConnection(settings, default_timeouts or DefaultTimeouts())
        self.location = self._connection.location
        self._schema = _SchemaManager(self._connection, names)
        try:
            self._connection.wait_for_server()
            self.format_version = self._schema.initialize()
        except BaseException:
            self.close()
            raise
        self._records, self._blocks, self._changes = map(
            self._connection.database.get_collection, names.values()
        )

    def read_record(self, key: str) -> str | None:
        documents = self._find(self._records, key)
        return self._get_value(documents[0], str) if documents else None

    def read_records(self, prefix: str) -> dict[str, str]:
        key_range = {"$gte": prefix}
        if upper_bound := get_prefix_upper_bound(prefix):
            key_range["$lt"] = upper_bound
        documents = self._find(self._records, key_range)
        return {document["_id"]: self._get_value(document, str) for document in documents}

    def write_record(self, key: str, value: str) -> None:
        self._upsert(self._records, key, value)

    def claim_record(self, key: str, value: str) -> str:
        # Another process can delete the record between the insert and the read.
        while not self._insert(self._records, key, value):
            if (current := self.read_record(key)) is not None:
                return current
        return value

    def swap_record(self, key: str, old: str, new: str | None) -> None:
        query = {"_id": key, "value": old}
        if new is None:
            self._connection.execute(lambda: self._records.delete_one(query), len(old))
        else:
            replacement = {"value": check_size(new)}
            self._upgrade_format()
            self._connection.execute(lambda: self._records.replace_one(query, replacement), len(old + new))

    def delete_record(self, key: str) -> None:
        self._connection.execute(lambda: self._records.delete_one({"_id": key}))

    def write_blob(self, blob_id: str, blocks: Iterable[bytes]) -> None:
        for position, block in enumerate(blocks):
            self._upsert(self._blocks, _make_id(blob_id, position), bytes(block))

    def read_blob(self, blob_id: str) -> Iterator[bytes]:
        for position in count():
            find_block = partial(self._blocks.find_one, {"_id": _make_id(blob_id, position)})
            document = self._connection.execute(find_block, MAX_BLOCK_BYTES)
            if not document:
                return
            yield self._get_value(document, bytes)

    def list_blobs(self) -> list[str]:
        return self._list_sequences(self._blocks)

    def delete_blob(self, blob_id: str) -> None:
        self._delete_sequence(self._blocks, blob_id)

    def append(self, log_id: str, position: int, entry: str) -> bool:
        return self._insert(self._changes, _make_id(log_id, int(position)), entry)

    def read_log(self, log_id: str, start: int) -> list[str | None]:
        documents = self._find(self._changes, _make_id_range(log_id, int(start)))
        entries = ((document["_id"]["at"], self._get_value(document, str)) for document in documents)
        return mark_gaps(entries, start)

    def list_logs(self) -> list[str]:
        return self._list_sequences(self._changes)

    def delete_log(self, log_id: str) -> None:
        self._delete_sequence(self._changes, log_id)

    def check_health(self) -> str:
        return self._connection.describe_server()

    def close(self) -> None:
        self._connection.close()

    def _upgrade_format(self) -> None:
        if self.format_version < FORMAT_VERSION:
            self._schema.upgrade()
            self.format_version = FORMAT_VERSION

    def _find(
        self, collection: Collection[Document], id_filter: object, projection: list[str] | None = None
    ) -> list[Document]:
        return self._connection.execute_unbounded(
            lambda: list(collection.find({"_id": id_filter}, projection, batch_size=_BATCH_SIZE).sort("_id"))
        )

    def _insert(self, collection: Collection[Document], document_id: object, value: str) -> bool:
        document = {"_id": document_id, "value": check_size(value)}
        self._upgrade_format()
        return self._connection.execute(lambda: _try_insert(collection, document), len(value))

    def _upsert(self, collection: Collection[Document], document_id: object, value: str | bytes) -> None:
        replacement = {"value": check_size(value)}
        self._upgrade_format()
        self._connection.execute(
            lambda: collection.replace_one({"_id": document_id}, replacement, upsert=True), len(value)
        )

    def _list_sequences(self, collection: Collection[Document]) -> list[str]:
        """Return the blob or log ids. Projecting only `_id` lets the index cover the query."""
        documents = self._find(collection, {"$gte": _make_id("", MinKey())}, projection=["_id"])
        return list(dict.fromkeys(document["_id"]["of"] for document in documents))

    def _delete_sequence(self, collection: Collection[Document], sequence_id: str) -> None:
        query = {"_id": _make_id_range(sequence_id, 0)}
        self._connection.execute(lambda: collection.delete_many(query), MAX_BLOCK_BYTES)

    def _get_value[T](self, document: Document, value_type: type[T]) -> T:
        if not isinstance(value := document.get("value"), value_type):
            raise CorruptionError(f"MongoDB at {self.location} has a damaged document: {document['_id']!r}.")
        return value


class _SchemaManager:
    """Creates and upgrades the collections, and tells them apart from other programs' collections.

    Each collection has a marker document with the format version, its role (records, blocks or changes) and
    the name of its records collection. A collection cannot be created with a document in it, so it is
    created with a titled validator, which identifies it until the marker is inserted.
    """

    def __init__(self, connection: MongoConnection, names_by_role: dict[str, str]) -> None:
        self._connection = connection
        self._names = names_by_role
        self._server = f"MongoDB at {connection.location}"

    def initialize(self) -> int:
        """Validate all collections, then create the missing ones. Return the lowest format version."""
        versions = {role: self._read_format_version(role) for role in self._names}
        if missing_roles := [role for role, version in versions.items() if version is None]:
            self._check_safe_to_create(missing_roles)
            for role in reversed(missing_roles):
                self._create_collection(role)
        return min(version or FORMAT_VERSION for version in versions.values())

    def upgrade(self) -> None:
        """One upgraded marker locks older releases out. The next writer completes an interrupted upgrade."""
        outdated_marker = {"_id": _MARKER_ID, "format": {"$lt": FORMAT_VERSION}}
        update = {"$set": {"format": FORMAT_VERSION}}
        for role in self._names:
            self._connection.execute(partial(self._get_collection(role).update_one, outdated_marker, update))
            # A later release may have upgraded the collection since it was opened.
            self._read_format_version(role)

    def _get_collection(self, role: str) -> Collection[Document]:
        return self._connection.database[self._names[role]]

    def _read_format_version(self, role: str) -> int | None:
        """Validate the collection's marker and return its version, or None if there is no marker."""
        marker = self._connection.execute(lambda: self._get_collection(role).find_one({"_id": _MARKER_ID}))
        if not marker or "recommendare" not in marker:
            return None
        check_format_version(marker.get("format"), self._server)
        name = self._names[role]
        if marker["recommendare"] != role:
            raise ConfigError(
                f"The collection {name!r} holds Recommendare's {marker['recommendare']}, not its {role}. "
                "Check the names in the settings."
            )
        if role != "records" and marker.get("records") != self._names["records"]:
            raise ConfigError(
                f"The collection {name!r} goes with the records in {marker.get('records')!r}. "
                "Two stores in one database need three names each: check the names in the settings."
            )
        return marker["format"]

    def _check_safe_to_create(self, missing_roles: list[str]) -> None:
        # The records marker is written last and read first, so if it exists the other two must.
        if "records" not in missing_roles:
            role = missing_roles[0]
            raise CorruptionError(
                f"{self._server} has Recommendare's records but not its {role} collection, "
                f"{self._names[role]!r}. Check the names in the settings, or restore it. Nothing was changed."
            )
        for role in missing_roles:
            self._check_ownership(role)
        # With a new, empty records collection, garbage collection would delete all existing blobs and logs.
        has_data = any(self._has_data(role) for role in self._names if role not in missing_roles)
        # Read the marker again, because another process may have finished initializing meanwhile.
        if has_data and self._read_format_version("records") is None:
            raise CorruptionError(
                f"{self._server} has Recommendare's data but not its records collection, "
                f"{self._names['records']!r}. Restore it, or choose another database. Nothing was changed."
            )

    def _has_data(self, role: str) -> bool:
        query = {"_id": {"$ne": _MARKER_ID}}
        return bool(self._connection.execute(lambda: self._get_collection(role).find_one(query, ["_id"])))

    def _check_ownership(self, role: str) -> None:
        name = self._names[role]
        descriptions = self._connection.execute(
            lambda: list(self._connection.database.list_collections(filter={"name": name}))
        )
        if descriptions and descriptions[0].get("options", {}).get("validator") != _VALIDATOR:
            raise StoreError(
                f"{self._server} has a collection {name!r} that Recommendare did not create. "
                "It was left as it is: choose another database, or other names under [mongodb.collections]."
            )

    def _create_collection(self, role: str) -> None:
        def create_if_missing() -> None:
            try:
                self._connection.database.create_collection(
                    self._names[role], validator=_VALIDATOR, check_exists=False
                )
            except OperationFailure as error:
                if error.code != _NAMESPACE_EXISTS:
                    raise

        self._connection.execute_unbounded(create_if_missing)
        # Another program, or another release, may have created it first.
        self._check_ownership(role)
        marker = {
            "_id": _MARKER_ID,
            "recommendare": role,
            "format": FORMAT_VERSION,
            "records": self._names["records"],
        }
        if not self._connection.execute(lambda: _try_insert(self._get_collection(role), marker)):
            self._read_format_version(role)


def _try_insert(collection: Collection[Document], document: Document) -> bool:
    try:
        collection.insert_one(document)
    except DuplicateKeyError:
        return False
    return True


def _make_id(sequence_id: str, position: object) -> Document:
    """Return the `_id` of a block or log entry. MongoDB orders these by sequence id, then by position."""
    return {"of": sequence_id, "at": position}


def _make_id_range(sequence_id: str, start: int) -> Document:
    return {"$gte": _make_id(sequence_id, start), "$lt": _make_id(sequence_id, MaxKey())}
