"""Drives the app through Textual's pilot."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual.keys import key_to_character

from recommendare_tui.app import RecommendareApp
from recommendare_tui.widgets.picks_list import PicksList

_TIMEOUT_SECONDS = 60


class AppDriver:
    """Sends input to a running app, waits for it, and reads its state."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.workspace = pilot.app.workspace

    @property
    def screen_text(self):
        """The rendered screen, without styles."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def notifications(self):
        return [f"{notification.title}: {notification.message}" for notification in self.app._notifications]

    @property
    def picks(self):
        return list(self.app.screen.page.query_one(PicksList).items)

    @property
    def highlighted_movie_id(self):
        return self.app.focused.current_movie.id

    async def press(self, *keys):
        """Press each key once the app is idle."""
        for key in keys:
            await self.press_without_delay(key)

    async def press_without_delay(self, *keys):
        """Send all keys at once, and then wait until the app is idle."""
        for key in keys:
            self.app.simulate_key(key)
        await self.wait_until_idle()

    async def type_text(self, text):
        """Insert `text` into the focused input, and wait until the app is idle."""
        self.app.focused.insert_text_at_cursor(text)
        await self.wait_until_idle()

    def send_keys(self, *keys):
        """Send keys in one burst, as a terminal would, without waiting."""
        for key in keys:
            self.app.post_message(events.Key(key, key_to_character(key)))

    async def wait_until(self, condition):
        """Wait until `condition()` is true, even if tasks are still running."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await self.pilot.pause(0)
            while not condition():
                await self.pilot.pause(0.002)

    async def wait_for_state(self, condition):
        """Wait until `condition()` is true, and then until the app is idle."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while not condition():
                await self.pilot.pause(0.05)
        await self.wait_until_idle()

    async def wait_until_idle(self):
        """Wait until no input, task or message is pending."""
        await self._wait_until_stable(lambda: not self.app.is_busy)

    async def wait_for_input(self):
        """Wait until every key is either handled or blocked by a task."""
        queue = self.app.input_queue
        await self._wait_until_stable(lambda: queue.is_blocked or not len(queue))

    async def wait_for_threads(self):
        """Wait until the calls submitted so far, and the reloads that they cause, have their results."""
        for _ in range(2):
            await self.workspace.fetch(lambda core: None)
            await self._wait_until_stable(lambda: True)

    async def _wait_until_stable(self, condition):
        """One poll is not enough, because a task that has just ended may have posted a message."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            success_count = 0
            while success_count < 2 and self.app.is_running:
                await self.pilot.pause(0.002)
                success_count = success_count + 1 if condition() and not self._has_pending_messages() else 0

    def _has_pending_messages(self):
        widgets = [
            widget for top in self.app.screen_stack[-1:] for widget in top.walk_children(with_self=True)
        ]
        return self.app.message_queue_size or any(
            widget.message_queue_size or widget._layout_required for widget in widgets
        )


@asynccontextmanager
async def run_app(size=(80, 24), **options):
    """Run `RecommendareApp(**options)` headless, and yield its driver once it is idle."""
    # `App.run` starts tasks eagerly, which `App.run_test` does not.
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    app = RecommendareApp(**options)
    # Otherwise each rating would wait for the pause in typing that reorders the picks.
    app.workspace.idle_timer.idle_seconds = 0
    async with app.run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_until_idle()
        yield driver
