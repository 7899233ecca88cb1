"""The state that all pages share, and the way from a page to the core.

Pages do not call the core on the event loop. They pass a function of the core to `Workspace.fetch` or
`Workspace.save`, and are reloaded when `Workspace.changed` is published.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from textual.app import App
from textual.dom import DOMNode
from textual.signal import Signal

from recommendare.errors import (
    CancelledError,
    NoLibraryError,
    NotFoundError,
    NotReadyError,
    RecommendareError,
    RemovedError,
    StoreUnavailableError,
    UnconfirmedError,
)
from recommendare.filters import Filters
from recommendare.records import Id, User
from recommendare.results import Edit, LibraryInfo, TrainingProgress, UserProfile
from recommendare.text import format_count
from recommendare_tui.keymap import build_keymap
from recommendare_tui.preferences import Preferences, RecommendationOptions
from recommendare_tui.tasks import Blocking, KeyboardIdleTimer, SerialExecutor, TaskManager
lazy from recommendare import Recommendare

logger = logging.getLogger(__name__)

FALLBACK_ALGORITHM = "baseline"
_POLL_INTERVAL_SECONDS = 0.5
_READ_AFTER_WRITE_TIMEOUT_SECONDS = 1
_EXIT_WRITE_TIMEOUT_SECONDS = 15
_EXIT_READ_TIMEOUT_SECONDS = 1


class RecentRating(NamedTuple):
    user_id: Id
    movie_id: Id
    rating: float


class _State(NamedTuple):
    library: LibraryInfo | None = None
    profile: UserProfile | None = None


class _PollResult(NamedTuple):
    has_changes: bool
    training: TrainingProgress | None = None
    late_edits: tuple[Edit, ...] = ()
    outage: StoreUnavailableError | None = None


def get_workspace(node: DOMNode) -> Workspace:
    # The app imports this module, so its type cannot be named here.
    return cast(Any, node.app).workspace


def call_with_fallback[T](
    function: Callable[..., T], arguments: dict[str, Any], fallback_arguments: dict[str, Any] | None = None
) -> tuple[T, bool]:
    """Call `function` with `arguments` or, while its model is being fitted, with `fallback_arguments`.

    Those default to `FALLBACK_ALGORITHM`. Return the result, and whether the fallback was used.
    """
    try:
        return function(**arguments), False
    except NotReadyError:
        return function(**fallback_arguments or {"algorithm": FALLBACK_ALGORITHM}), True


class Workspace:
    """The core, the open library and the selected user.

    Reads, writes and polls each have a thread. Writes run in the order of their submission.

    Attributes:
        core: Set once `is_open` is true.
        last_rating: The rating that the half-star keys adjust.
        changed: Published when pages may be stale, with the level that their reload may block at.
        status_changed: Published with the text for the status line.
        training_changed: Published with the progress of the background fit, or None.
        input_stalled: Published with a message when queued keys have waited noticeably, and then with "".
    """

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self.core: Recommendare
        self.is_open = False
        self.is_offline = False
        self.library: LibraryInfo | None = None
        self.profile: UserProfile | None = None
        self.last_rating: RecentRating | None = None

        self.keymap = build_keymap({})
        self.preferences = Preferences()
        self.options = RecommendationOptions(self.preferences, lambda: app.size.height)
        self.tasks = TaskManager(app, self._handle_task_error)
        self.idle_timer = KeyboardIdleTimer()

        self.changed = Signal[Blocking](app, "changed")
        self.status_changed = Signal[str](app, "status_changed")
        self.training_changed = Signal[TrainingProgress | None](app, "training_changed")
        self.input_stalled = Signal[str](app, "input_stalled")

        self._reader, self._writer, self._poller = map(SerialExecutor, ("reader", "writer", "poller"))
        self._undo_stack: list[Edit | Callable[[Recommendare], str]] = []
        self._last_write: futures.Future[Any] | None = None
        self._unconfirmed_writes: set[object] = set()
        self._has_lost_write = False
        self._last_poll_error_type: type[RecommendareError] | None = None

    @property
    def user(self) -> User | None:
        return self.profile.person if self.profile else None

    @property
    def is_refreshing(self) -> bool:
        """Whether the caller runs as a refresh, which must not move any highlight."""
        return self.tasks.current_limit is Blocking.NONE

    async def open(self, *, user: str | None, library: str | None, mongodb: str | None) -> None:
        """Open the store and start polling it. The arguments are those of the command line."""

        def connect() -> _State:
            self.core = Recommendare(library, mongodb=mongodb, live=False)
            self.options.algorithms = self.core.algorithms()
            state = self._load_state()
            if user and state.library:
                return _State(state.library, self.core.profile(self.core.find_user(user).id))
            return state

        state = await self.tasks.wait_for_future(self._reader.submit(connect))
        if user and state.library and state.profile:
            self.preferences.set(_get_user_key(state.library), str(state.profile.person.id))
        self.is_open = True
        self._publish_state(state)
        self._app.run_worker(self._poll_forever(), "poll")

    def close(self) -> None:
        """Wait for the queued writes and close the core. If a write is unconfirmed, exit with status 1."""
        self._reader.close(_EXIT_READ_TIMEOUT_SECONDS)
        self._writer.close(_EXIT_WRITE_TIMEOUT_SECONDS)
        self.preferences.close(_EXIT_WRITE_TIMEOUT_SECONDS)
        self._poller.close(_EXIT_READ_TIMEOUT_SECONDS)
        if self.is_open:
            self.core.close()
        if self._unconfirmed_writes:
            changes = format_count(len(self._unconfirmed_writes), "change")
            logger.info("Exiting with %s unconfirmed", changes)
            self._app.exit(return_code=1, message=f"The app ended with {changes} not confirmed as saved.")

    async def fetch[T](
        self, function: Callable[[Recommendare], T], executor: SerialExecutor | None = None
    ) -> T:
        """Return `function(core)`, which must not change stored data.

        Pass an `executor` for a slow call, which would delay every page on the shared reader thread.
        """
        # Keys do not wait for a rating, but the rows that they load must include it.
        awaited_writes = [self._last_write] if self._last_write and not self.is_refreshing else []

        def run_function() -> T:
            futures.wait(awaited_writes, _READ_AFTER_WRITE_TIMEOUT_SECONDS)
            return function(self.core)

        return await self.tasks.wait_for_future((executor or self._reader).submit(run_function))

    async def save[T](
        self, function: Callable[[Recommendare], T], undo: Callable[[Recommendare, T], str] | None = None
    ) -> T:
        """Return `function(core)`, run on the write queue, and reload the pages.

        An edit of the library is shown on the status line and added to the undo stack. For a write elsewhere,
        such as to a graph, `undo(core, result)` reverts it and returns a status message. The write completes
        even if the calling task is cancelled.
        """
        token = object()

        def run_function() -> tuple[T, Edit | None, _State]:
            self.core.last_edit = None
            try:
                result = function(self.core)
            except CancelledError:
                self._unconfirmed_writes.discard(token)
                raise
            self._unconfirmed_writes.discard(token)
            if edit := self.core.last_edit:
                self._undo_stack.append(edit)
            elif undo:
                self._undo_stack.append(lambda core: undo(core, result))
            return result, edit, self._load_state()

        self._unconfirmed_writes.add(token)
        self._last_write = future = self._writer.submit(run_function, is_cancellable=False)
        try:
            return await self._finish_write(future, token)
        except asyncio.CancelledError:
            if self._app.is_running:
                self.tasks.start(self._app, partial(self._finish_write, future, token), Blocking.NONE)
            raise

    def read[T](
        self, owner: DOMNode, key: str, function: Callable[[Recommendare], T], callback: Callable[[T], object]
    ) -> None:
        """Pass the result of `fetch` to `callback`, in a task that replaces the last one with `key`."""

        async def fetch_result() -> None:
            callback(await self.fetch(function))

        self.tasks.start(owner, fetch_result, exclusive_group=key)

    def write[T](
        self, function: Callable[[Recommendare], T], callback: Callable[[T], object] | None = None
    ) -> None:
        """Start a task that passes the result of `save` to `callback`."""

        async def save_result() -> None:
            result = await self.save(function)
            if callback:
                callback(result)

        self.tasks.start(self._app, save_result)

    async def undo(self) -> None:
        """Revert the last write of this app. Those of other programs are left alone."""

        def undo_last_write(core: Recommendare) -> str:
            # Skip the edits that were undone elsewhere or belong to another library.
            undoable = set(core.history(count=10**9)) if self.library else set()
            self._undo_stack = [entry for entry in self._undo_stack if callable(entry) or entry in undoable]
            if not self._undo_stack:
                return "Nothing to undo"
            entry = self._undo_stack[-1]
            message = entry(core) if callable(entry) else f"Undid: {core.undo(entry).label}"
            self._undo_stack.pop()
            return message

        self.last_rating = None
        self.set_status(await self.save(undo_last_write))

    async def refresh_state(self) -> None:
        """Read the library and the selected user again, and reload the pages."""
        self._publish_state(await self.fetch(lambda core: self._load_state()))

    async def select_user(self, user_id: Id) -> None:
        """Make `user_id` the selected user of the open library."""
        assert self.library is not None
        self.preferences.set(_get_user_key(self.library), str(user_id))
        await self.refresh_state()

    def update_options(self, **options: Any) -> None:
        """Pass `options` to `RecommendationOptions.update`, and reload the pages."""
        self.options.update(**options)
        self.changed.publish(Blocking.RESULTS)

    def set_filters(self, filters: Filters) -> None:
        """Store the filters of the open library, and reload the pages."""
        if self.library:
            self.options.set_filters(self.library, filters)
            self.changed.publish(Blocking.RESULTS)

    def set_status(self, text: str) -> None:
        self.status_changed.publish(text)

    def report_error(self, error: RecommendareError) -> None:
        """Show `error` as a notification."""
        logger.info("%s: %s", type(error).__name__, error)
        self._app.notify(str(error), title=error.title, severity="error", timeout=8, markup=False)

    def _handle_task_error(self, error: RecommendareError, blocking: Blocking) -> None:
        is_transient = isinstance(error, NotFoundError | NotReadyError | StoreUnavailableError)
        if is_transient and blocking is not Blocking.ALL:
            # The page is reloaded once the poll sees the deletion, the fitted model or the store.
            logger.debug("Reload failed with %s: %s", type(error).__name__, error)
            self.set_status(str(error))
        elif not isinstance(error, CancelledError):
            self.report_error(error)

    async def _finish_write[T](
        self, future: futures.Future[tuple[T, Edit | None, _State]], token: object
    ) -> T:
        try:
            result, edit, state = await self.tasks.wait_for_future(future)
        except RecommendareError as error:
            logger.info("Write failed with %s: %s", type(error).__name__, error)
            self._unconfirmed_writes.discard(token)
            if isinstance(error, StoreUnavailableError):
                self.is_offline = self._has_lost_write = True
            self.set_status(f"Not {'confirmed' if isinstance(error, UnconfirmedError) else 'saved'}: {error}")
            self._publish_state(_State(self.library, self.profile))
            raise
        if edit:
            self.set_status(edit.label)
        self._publish_state(state)
        return result

    def _load_state(self) -> _State:
        """Runs on a background thread."""
        try:
            library = self.core.info()
        except NoLibraryError:
            return _State()
        with suppress(NotFoundError):
            return _State(library, self.core.profile(self.preferences.get(_get_user_key(library), "")))
        return _State(library)

    def _publish_state(self, state: _State) -> None:
        self.library, self.profile = state
        self.changed.publish(min(self.tasks.current_limit, Blocking.RESULTS))

    async def _poll_forever(self) -> None:
        """Follow other programs' changes, background fits and the store's availability."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            last_write = self._last_write
            was_writing = last_write is not None and not last_write.done()
            try:
                self._apply_poll_result(await asyncio.wrap_future(self._poller.submit(self._poll_store)))
            except RemovedError as error:
                # A concurrent write of this app may be what deletes or replaces the library.
                if not was_writing and self._last_write is last_write:
                    self._handle_poll_error(error)
                    self.write(lambda core: core.reopen())
            except RecommendareError as error:
                self._handle_poll_error(error)

    def _poll_store(self) -> _PollResult:
        """Runs on a background thread."""
        core, has_library = self.core, self.library is not None
        try:
            has_changes = core.refresh() or not has_library
            late_edits = tuple(core.late_edits())
            return _PollResult(has_changes or bool(late_edits), core.preparation, late_edits)
        except NoLibraryError:
            return _PollResult(core.refresh_graphs())
        except StoreUnavailableError as error:
            if not has_library:
                raise
            # Fitting continues from the data in memory.
            return _PollResult(core.refresh_models(), core.preparation, outage=error)

    def _apply_poll_result(self, result: _PollResult) -> None:
        self.training_changed.publish(result.training)
        is_reconnected = self.is_offline and not result.outage
        if is_reconnected:
            logger.info("The store is available again")
            advice = " What was not saved must be entered again." if self._has_lost_write else ""
            self.set_status(f"{self.core.store_kind} is answering again.{advice}")
        if result.outage:
            self._handle_poll_error(result.outage)
        else:
            self.is_offline = self._has_lost_write = False
            self._last_poll_error_type = None
        for edit in result.late_edits:
            self._undo_stack.append(edit)
            self.set_status(f"Saved after all: {edit.label}")
        if result.has_changes or is_reconnected:
            self.tasks.start(self._app, self.refresh_state, Blocking.NONE)

    def _handle_poll_error(self, error: RecommendareError) -> None:
        """Report each type of error once, and not at all if a failed write has reported it."""
        self.is_offline = isinstance(error, StoreUnavailableError)
        if type(error) is not self._last_poll_error_type and not self._has_lost_write:
            self.report_error(error)
            self.changed.publish(Blocking.NONE)
        self._last_poll_error_type = type(error)


def _get_user_key(library: LibraryInfo) -> str:
    return f"person in {library.name}"
