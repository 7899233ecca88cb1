"""Type-ahead: input is delivered in order, each event once the state that it refers to exists.

Textual hands a key to the focused widget at once, while earlier keys may still be in another widget's
message queue or waiting for a task. Here an event is delivered only after every message queue is drained
and no task blocks it.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from textual import events
from textual.app import App
from textual.message_pump import MessagePump
from textual.widgets import Input

from recommendare.text import format_count
from recommendare_tui.tasks import Blocking
from recommendare_tui.workspace import Workspace
lazy from recommendare_tui.dialogs.prompts import ProgressDialog
lazy from recommendare_tui.widgets.row_list import SearchBox

logger = logging.getLogger(__name__)

FORCE_QUIT_KEY = "ctrl+q"
_DRAIN_TIMEOUT_SECONDS = 5.0
_DRAIN_YIELD_COUNT = 50
# The main screen's other actions do not depend on what the current page has loaded.
_PAGE_DEPENDENT_ACTIONS = {"algorithm", "export"}
_EDITING_KEYS = {key for key, _ in Input._merged_bindings or ()} - {"enter"}


class InputQueue:
    """Holds keys, pastes and clicks until they can be passed to `deliver`, Textual's own event handler.

    Attributes:
        status_delay: Seconds that keys wait before the status line counts them.
        interrupt_timeout: Seconds that Escape or quit waits before the keys in front of it are discarded.
        is_blocked: Whether the next event is waiting for a task.
    """

    def __init__(
        self, app: App[Any], workspace: Workspace, deliver: Callable[[events.Event], Awaitable[None]]
    ) -> None:
        self.status_delay = 1.0
        self.interrupt_timeout = 5.0
        self.is_blocked = False
        self._app, self._workspace, self._deliver = app, workspace, deliver
        workspace.tasks.on_change = self._wake_up
        self._events: deque[events.Event] = deque()
        self._changed = asyncio.Event()
        self._last_progress_time = 0.0
        self._failed_level = Blocking.NONE
        self._text_target: Input | None = None
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._events)

    def accepts_event(self, event: events.Event) -> bool:
        """Return whether `event` is input that must pass through the queue."""
        if event.is_forwarded:
            return False
        # A click that overtook queued keys would change what they act on.
        is_click = isinstance(event, events.MouseDown | events.MouseUp)
        return isinstance(event, events.Key | events.Paste) or (is_click and bool(self._events))

    def put(self, event: events.Event) -> None:
        """Append `event`, unless `request_quit` has been called."""
        if self._is_closed:
            return
        if not self._events:
            self._last_progress_time = time.monotonic()
        self._events.append(event)
        self._workspace.idle_timer.restart()
        self._wake_up()

    def request_quit(self) -> None:
        """Quit after the queued keys. Later input is ignored, so that it cannot prevent the interrupt."""
        self.put(events.Key(FORCE_QUIT_KEY, None))
        self._is_closed = True

    async def run(self) -> None:
        """Deliver events until the app exits."""
        # A task stops blocking keys when its dialog opens.
        self._app.screen_change_signal.subscribe(self._app, lambda _: self._wake_up(), immediate=True)
        while True:
            self._changed.clear()
            if not self._events:
                self._failed_level = Blocking.NONE
                await self._changed.wait()
                continue
            if not self._is_continuing_text():
                await self._drain_messages()
            if self._app._exit:
                return
            if self._failed_level:
                self._discard_after_failure()
            elif self._must_wait(self._events[0], self._workspace.tasks.blocking):
                await self._wait_for_task()
            else:
                await self._deliver_next()

    async def _deliver_next(self) -> None:
        event, focused, delivered = self._events[0], self._app.focused, asyncio.Event()
        self._text_target = focused if isinstance(focused, Input) and _is_printable(event) else None

        async def deliver_event() -> None:
            await self._deliver(event)
            delivered.set()

        # On the app's own message pump, where actions expect to run.
        self._app.call_later(deliver_event)
        await delivered.wait()
        self._events.popleft()
        self._last_progress_time = time.monotonic()
        self._workspace.idle_timer.restart()
        self._workspace.input_stalled.publish("")

    def _is_continuing_text(self) -> bool:
        """Characters for one text box stay in order in its own message queue."""
        target = self._text_target
        return target is not None and target is self._app.focused and _is_printable(self._events[0])

    async def _drain_messages(self) -> None:
        await self._wait_until_idle()
        # PageDown and the arrow keys in a grid depend on sizes, so the layout cannot wait for the next frame.
        for screen in self._app.screen_stack[-1:]:
            if screen._layout_required:
                screen._on_timer_update()
                await self._wait_until_idle()

    async def _wait_until_idle(self) -> None:
        deadline, yield_count = time.monotonic() + _DRAIN_TIMEOUT_SECONDS, 0
        while not self._is_app_idle() and time.monotonic() < deadline:
            yield_count += 1
            await asyncio.sleep(0 if yield_count < _DRAIN_YIELD_COUNT else 0.001)

    def _is_app_idle(self) -> bool:
        nodes = (node for screen in self._app.screen_stack for node in screen.walk_children(with_self=True))
        return _is_pump_idle(self._app) and all(map(_is_pump_idle, nodes))

    def _must_wait(self, event: events.Event, level: Blocking) -> bool:
        if not level:
            return False
        screen, focused, key = self._app.screen, self._app.focused, _get_key(event)
        active = screen.active_bindings.get(key)
        if key == FORCE_QUIT_KEY or (active and active.binding.id == "quit"):
            return False
        if key == "escape":
            return level is Blocking.ALL and not isinstance(screen, ProgressDialog)
        if level is Blocking.ALL:
            return True
        if isinstance(focused, Input) and (
            isinstance(event, events.Paste)
            or _is_printable(event)
            or key in _EDITING_KEYS
            or (key == "enter" and isinstance(focused, SearchBox))
        ):
            return False
        is_global = active is not None and active.node in (self._app, self._app.screen_stack[0])
        return not (active and is_global and active.binding.id not in _PAGE_DEPENDENT_ACTIONS)

    async def _wait_for_task(self) -> None:
        """Return when anything changes, or once Escape or quit has interrupted the wait."""
        now, stall_time = time.monotonic(), self._last_progress_time + self.status_delay
        last_event = self._events[-1]
        # This Escape answers the status message. An earlier one is part of the sequence typed ahead.
        if (
            isinstance(last_event, events.Key)
            and last_event.key == "escape"
            and last_event.time >= stall_time
        ):
            await self._force_interrupt(last_event)
            return
        deadlines = []
        if interrupt := self._find_interrupt():
            deadlines.append(max(self._last_progress_time, interrupt.time) + self.interrupt_timeout)
            if now >= deadlines[0]:
                await self._force_interrupt(interrupt)
                return
        if now >= stall_time:
            keys = format_count(len(self), "key")
            self._workspace.input_stalled.publish(f"Waiting for a result, with {keys} queued · Esc discards")
        else:
            deadlines.append(stall_time)
        self._changed.clear()
        self.is_blocked = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), min(deadlines) - now if deadlines else None)
        self.is_blocked = False

    def _find_interrupt(self) -> events.Key | None:
        """An Escape or quit key counts only at the end of the queue; elsewhere it is part of a sequence."""
        quit_keys = self._workspace.keymap["quit"].split(",")

        def is_quit(event: events.Event) -> bool:
            return isinstance(event, events.Key) and (event.key in quit_keys or event.character in quit_keys)

        trailing = list(
            takewhile(
                lambda event: is_quit(event) or _get_key(event) in ("escape", FORCE_QUIT_KEY),
                reversed(self._events),
            )
        )
        preceding = self._events[-len(trailing) - 1] if len(trailing) < len(self) else None
        # "q" may be the last letter of "iraq", or be meant for after an import that is still running.
        is_ambiguous = isinstance(self._app.screen, ProgressDialog) or (
            len(trailing) == 1 and _is_printable(preceding) and _get_key(preceding) not in "0123456789"
        )
        candidates = [
            event
            for event in reversed(trailing)
            if isinstance(event, events.Key) and not (is_ambiguous and is_quit(event))
        ]
        return candidates[0] if candidates else None

    async def _force_interrupt(self, interrupt: events.Key) -> None:
        discarded_count = self._discard_while(lambda event: event is not interrupt)
        if interrupt.key == "escape":
            self._report_discarded(discarded_count)
            self._workspace.tasks.release_keys()
            await self._deliver_next()
        else:
            self._events.clear()
            keys = format_count(discarded_count, "queued key")
            message = f"Discarded {keys}: a request did not finish within {self.interrupt_timeout:g} s."
            self._app.exit(return_code=int(discarded_count > 0), message=message if discarded_count else None)

    def _wake_up(self, failed_level: Blocking = Blocking.NONE) -> None:
        if self._events:
            self._failed_level = max(self._failed_level, failed_level)
        self.is_blocked = False
        self._changed.set()

    def _discard_after_failure(self) -> None:
        """Keys that referred to the missing result would act on whatever is shown instead."""
        level, self._failed_level = self._failed_level, Blocking.NONE
        interrupt = self._find_interrupt()
        self._report_discarded(
            self._discard_while(lambda event: event is not interrupt and self._must_wait(event, level))
        )

    def _discard_while(self, predicate: Callable[[events.Event], bool]) -> int:
        count = 0
        while self._events and predicate(self._events[0]):
            self._events.popleft()
            count += 1
        logger.debug("Discarded %d queued input events", count)
        self._workspace.input_stalled.publish("")
        return count

    def _report_discarded(self, count: int) -> None:
        if count:
            message = "The request that they were waiting for failed, or had not finished."
            self._app.notify(
                message, title=f"Discarded {format_count(count, 'queued key')}", severity="warning"
            )


def _get_key(event: events.Event | None) -> str:
    return event.key if isinstance(event, events.Key) else ""


def _is_printable(event: events.Event | None) -> bool:
    return isinstance(event, events.Key) and event.is_printable


def _is_pump_idle(pump: MessagePump) -> bool:
    """An empty queue is not enough: a handler may be suspended in an `await`, as while mounting a page."""
    queue = pump._message_queue
    return queue.empty() and bool(queue.ready_event._waiters)
