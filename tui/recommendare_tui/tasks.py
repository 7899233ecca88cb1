"""Background tasks, and how they are ordered against keyboard input.

A task is a Textual async worker with a `Blocking` level. While it runs, the input queue holds back the
keys that depend on its result. Tasks run on the event loop and await blocking calls on a `SerialExecutor`.
"""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial, wraps
from typing import Any, Concatenate, cast

from textual.app import App
from textual.dom import DOMNode
from textual.screen import Screen
from textual.worker import Worker

from recommendare.errors import LimitError, RecommendareError


class Blocking(IntEnum):
    """Which keys wait in the input queue while a task runs."""

    NONE = 0
    """A refresh, a side pane or a rating: the next key means the same before and after it."""
    RESULTS = 1
    """The rows of a list: keys that act on rows wait. Text entry and page switches do not."""
    ALL = 2
    """Anything that may open or close a dialog, or change the page, the user or the library."""


def task[Node: DOMNode, **P](
    blocking: Blocking = Blocking.ALL, *, exclusive: bool = False
) -> Callable[[Callable[Concatenate[Node, P], Awaitable[object]]], Callable[Concatenate[Node, P], None]]:
    """Make calls to an async method of a widget start a task, as Textual's `work` starts a worker.

    The task is cancelled when the widget is unmounted. An uncaught `RecommendareError` ends it and is
    shown to the user.

    Args:
        blocking: Which keys wait for the task. No key waits while it awaits a dialog.
        exclusive: Whether a call cancels the widget's previous call, so that a stale result is never shown.
    """

    def decorate(
        method: Callable[Concatenate[Node, P], Awaitable[object]],
    ) -> Callable[Concatenate[Node, P], None]:
        @wraps(method)
        def start_task(node: Node, /, *args: P.args, **kwargs: P.kwargs) -> None:
            tasks: TaskManager = cast(Any, node.app).workspace.tasks
            group = start_task.__qualname__ if exclusive else None
            tasks.start(node, partial(method, node, *args, **kwargs), blocking, exclusive_group=group)

        return start_task

    return decorate


@dataclass(eq=False)
class _Task:
    owner: DOMNode
    blocking: Blocking
    exclusive_group: str | None
    worker: Worker[None] | None = None
    asyncio_task: asyncio.Task[Any] | None = None
    dialog: Screen[Any] | None = None
    is_released: bool = False
    finished: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_awaiting_dialog(self) -> bool:
        return self.dialog in self.owner.app.screen_stack

    @property
    def effective_blocking(self) -> Blocking:
        """No key can refer to a closed dialog, or to the rows of a page that is hidden or covered."""
        owner = self.owner
        if not self.blocking or self.is_released or not owner.is_attached or self.is_awaiting_dialog:
            return Blocking.NONE
        if self.blocking is Blocking.ALL:
            return Blocking.ALL
        is_visible = owner.screen.is_active and all(node.display for node in owner.ancestors_with_self)
        return Blocking.RESULTS if is_visible else Blocking.NONE


class TaskManager:
    """Starts tasks, and tracks which keys they block.

    `handle_error` receives a task's uncaught error and its level. The input queue sets `on_change`, which is
    called with `NONE` when a task ends, and with the task's level when one of its calls fails.
    """

    def __init__(self, app: App[Any], handle_error: Callable[[RecommendareError, Blocking], object]) -> None:
        self._app = app
        self._handle_error = handle_error
        self._tasks: list[_Task] = []
        self._scope_limit = Blocking.ALL
        self.on_change: Callable[[Blocking], object] = lambda failed_level: None

    @property
    def blocking(self) -> Blocking:
        """The highest level in effect."""
        return max((task.effective_blocking for task in self._get_active_tasks()), default=Blocking.NONE)

    @property
    def is_busy(self) -> bool:
        """Whether any task is running, other than those that await a dialog."""
        return any(not task.is_awaiting_dialog for task in self._get_active_tasks())

    @property
    def current_limit(self) -> Blocking:
        """The level of the calling task or `limit_blocking` scope. `ALL` outside both."""
        current = self._find_current_task()
        return min(self._scope_limit, current.blocking if current else Blocking.ALL)

    @contextmanager
    def limit_blocking(self, blocking: Blocking) -> Iterator[None]:
        """Cap the level of the tasks started in the block, which must not contain an `await`."""
        previous, self._scope_limit = self._scope_limit, blocking
        try:
            yield
        finally:
            self._scope_limit = previous

    def start(
        self,
        owner: DOMNode,
        function: Callable[[], Awaitable[object]],
        blocking: Blocking = Blocking.ALL,
        *,
        exclusive_group: str | None = None,
    ) -> None:
        """Run `function` as a task of `owner`, at no higher level than `current_limit`.

        A task in the same `exclusive_group` of `owner` is cancelled, and the keys that waited for it wait
        for this one.
        """
        new_task = _Task(owner, min(blocking, self.current_limit), exclusive_group)
        for other in self._get_active_tasks():
            if exclusive_group and (other.owner, other.exclusive_group) == (owner, exclusive_group):
                new_task.blocking = max(new_task.blocking, other.blocking)
        self._tasks.append(new_task)
        new_task.worker = owner.run_worker(
            partial(self._run_task, new_task, function),
            group=exclusive_group or "tasks",
            description="task",
            exclusive=exclusive_group is not None,
        )

    async def wait_for_future[T](self, future: Future[T]) -> T:
        """Await a call on an executor. If it fails, the keys that waited for the task are discarded."""
        try:
            return await asyncio.wrap_future(future)
        except RecommendareError:
            if current := self._find_current_task():
                self.on_change(current.effective_blocking)
            raise

    async def wait_for_dialog[T](self, dialog: Screen[T]) -> T:
        """Show `dialog` and return its result. The calling task blocks no key until then."""
        if current := self._find_current_task():
            current.dialog, current.is_released = dialog, False
        return await self._app.push_screen_wait(dialog)

    async def wait_for_results(self) -> None:
        """Wait until the visible lists have their rows."""
        while loading := [task for task in self._tasks if task.effective_blocking is Blocking.RESULTS]:
            await loading[0].finished.wait()

    def release_keys(self) -> None:
        """Stop blocking keys for `ALL` tasks. Rows that are still loading remain unsafe to act on."""
        for task in self._tasks:
            task.is_released = task.blocking is Blocking.ALL

    async def _run_task(self, task: _Task, function: Callable[[], Awaitable[object]]) -> None:
        task.asyncio_task = asyncio.current_task()
        try:
            await function()
        except RecommendareError as error:
            self._handle_error(error, task.blocking)
        finally:
            self._remove_task(task)
            self.on_change(Blocking.NONE)

    def _remove_task(self, task: _Task) -> None:
        self._tasks = [other for other in self._tasks if other is not task]
        task.finished.set()

    def _get_active_tasks(self) -> list[_Task]:
        # A worker that is cancelled before its first step never reaches the `finally` in `_run_task`.
        for task in self._tasks:
            if task.worker and task.worker.is_cancelled and task.asyncio_task is None:
                self._remove_task(task)
        return self._tasks

    def _find_current_task(self) -> _Task | None:
        # Not `get_current_worker`: widgets that a worker mounts inherit its context variable.
        current = asyncio.current_task()
        return next((task for task in self._tasks if current and task.asyncio_task is current), None)


class SerialExecutor:
    """Runs calls in submission order on one daemon thread.

    Textual's thread workers keep no order, and both they and `ThreadPoolExecutor` delay the exit until
    every call has returned, however long a server takes to answer.
    """

    def __init__(self, name: str) -> None:
        self._queue: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run_calls, name=name, daemon=True)

    def submit[T](self, function: Callable[[], T], *, is_cancellable: bool = True) -> Future[T]:
        """Queue a call. If it is cancellable, it is skipped when its future is cancelled in time."""
        future = Future[T]()
        if not is_cancellable:
            future.set_running_or_notify_cancel()
        self._queue.put((future, function))
        if self._thread.ident is None:
            self._thread.start()
        return future

    def close(self, timeout: float = 0) -> None:
        """Wait up to `timeout` seconds for the queued calls. The thread ends after the last of them."""
        self._queue.put(None)
        if self._thread.ident is not None:
            self._thread.join(timeout)

    def _run_calls(self) -> None:
        for future, function in iter(self._queue.get, None):
            if future.running() or future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except MemoryError:
                    future.set_exception(LimitError("There is not enough memory for this."))
                except Exception as error:
                    future.set_exception(error)
            # Otherwise the last result, which can be a whole data set, stays referenced while idle.
            del future, function


class KeyboardIdleTimer:
    """Detects pauses in typing. Keys less than `idle_seconds` apart were planned from the same screen."""

    def __init__(self) -> None:
        self.idle_seconds = 0.5
        self._handle: asyncio.TimerHandle | None = None
        self._idle = asyncio.Event()
        self._idle.set()

    def restart(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._idle.clear()
        self._handle = asyncio.get_running_loop().call_later(self.idle_seconds, self._idle.set)

    async def wait_until_idle(self) -> None:
        while not self._idle.is_set():
            await self._idle.wait()
