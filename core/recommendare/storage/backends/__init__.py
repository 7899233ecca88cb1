"""The `Store` protocol and its two implementations.

- `protocol`: `Store`, and the checks that implementations share.
- `factory`: opens the store that the settings select.
- `sqlite`: the default store.
- `mongodb`: the MongoDB store, on `mongodb_connection` (URI, deadlines, retries, errors).
- `mongod`: installs and runs a private MongoDB server.
"""

lazy from recommendare.storage.backends.factory import SQLITE_FILE_NAME, open_store
lazy from recommendare.storage.backends.mongod import run_private_mongod
lazy from recommendare.storage.backends.protocol import (
    FORMAT_VERSION,
    MAX_BLOCK_BYTES,
    Store,
    check_format_version,
)
