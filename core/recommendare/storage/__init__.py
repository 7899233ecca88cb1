"""Persistence of libraries, graphs, models and runs, with the same rules for every back end.

A library is a fixed base, the data set, and a log of users' changes, which is replayed over it in memory.
Each module imports only from those above it:

backends          the `Store` protocol (records, blobs and logs), SQLite and MongoDB
ids               time-ordered unique ids
array_store       arrays as blobs, and their memory-mapped cache
change_log        the log of batches: its format, replay and optimistic concurrency
store_wrappers    atomic multi-record writes, and the circuit breaker
schema            the log's tables, and how their entries apply to the data
undo              reversing a batch
model_repository  fitted models
stored_objects    the record and log of a library or graph, and garbage collection
library, graphs   an open library, and an open friend graph
repositories      libraries, graphs and runs by name
profiles          reading a user's entries as history rows
imports           merging an imported history into a profile
edits             the batches of users' edits
user_migration    copying users between libraries
reloading         whether a new data set can replace the old one
loading           publishing a data set
backups           backup and restore
integrity_checks  the checks of `doctor`
"""

lazy from recommendare.storage.backups import open_backup, preview_restore, restore_backup, write_backup
lazy from recommendare.storage.change_log import Change, PlannedBatch
lazy from recommendare.storage.edits import (
    find_duplicate_movie,
    plan_add_movie,
    plan_delete_user,
    plan_mark_movie,
    plan_rate_movies,
    plan_register_user,
    plan_remove_rating,
    plan_update_user,
    validate_movie_fields,
    validate_user_fields,
)
lazy from recommendare.storage.graphs import LibraryGraph, LiveGraph
lazy from recommendare.storage.imports import ProfileMerge, create_import_marker
lazy from recommendare.storage.integrity_checks import check_store_integrity
lazy from recommendare.storage.library import Library
lazy from recommendare.storage.loading import SourceId, identify_named_source, identify_path, publish_dataset
lazy from recommendare.storage.profiles import (
    create_dataset_predicate,
    get_decision,
    get_kept_rows,
    get_lists,
    get_profile_rows,
)
lazy from recommendare.storage.repositories import (
    GraphRepository,
    LibraryRepository,
    RunRepository,
    describe_library,
    generate_run_id,
    read_current_sqlite_name,
)
lazy from recommendare.storage.schema import RATING_TABLE
lazy from recommendare.storage.store_wrappers import CircuitBreaker
lazy from recommendare.storage.user_migration import MigrationPlan, export_users
