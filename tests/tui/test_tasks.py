"""Tasks, the serial executor and the workspace's write queue."""

import threading

import pytest

from recommendare.errors import LimitError, StoreError
from recommendare_tui.dialogs.prompts import ConfirmPrompt
from recommendare_tui.tasks import Blocking, SerialExecutor
from tests.support.app import run_app
from tests.support.gates import gate_method


def test_executor_keeps_order_and_skips_only_cancellable_calls():
    executor, gate, calls = SerialExecutor("test"), threading.Event(), []
    executor.submit(gate.wait)
    executor.submit(lambda: calls.append("read")).cancel()
    executor.submit(lambda: calls.append("first write"), is_cancellable=False).cancel()
    executor.submit(lambda: calls.append("second write"), is_cancellable=False)
    gate.set()
    executor.close(timeout=60)
    assert calls == ["first write", "second write"]


def test_executor_converts_memory_error():
    def allocate():
        raise MemoryError

    executor = SerialExecutor("test")
    with pytest.raises(LimitError, match="not enough memory"):
        executor.submit(allocate).result(timeout=60)
    executor.close()


async def test_read_delivers_only_latest_result(classroom):
    results = []
    async with run_app() as app:
        with gate_method("ratings") as gate:
            app.workspace.read(app.app.screen, "key", lambda core: core.ratings(1), results.append)
            await app.wait_until(gate.reached.is_set)
            app.workspace.read(app.app.screen, "key", lambda core: "latest", results.append)
        await app.wait_until_idle()
    assert results == ["latest"]


async def test_write_passes_result_to_callback_and_can_be_undone(classroom):
    user_id, results = classroom.register_user(), []
    async with run_app() as app:
        app.workspace.write(lambda core: (core.user_rate_movie(user_id, 1, 2), "done")[1], results.append)
        await app.wait_until_idle()
        assert (results, classroom.ratings(user_id)) == (["done"], {1: 2})
        await app.press("z")
    assert classroom.ratings(user_id) == {}


async def test_task_blocks_keys_except_while_its_dialog_is_open(classroom):
    async with run_app() as app:

        async def confirm_and_read():
            await ConfirmPrompt("Continue?", "").ask()
            await app.workspace.fetch(lambda core: core.libraries())

        with gate_method("libraries") as gate:
            app.workspace.tasks.start(app.app, confirm_and_read)
            await app.wait_until_idle()
            assert app.workspace.tasks.blocking is Blocking.NONE
            app.send_keys("y", "O")
            await app.wait_until(gate.reached.is_set)
            await app.wait_for_input()
            assert app.app.screen.page.id == "picks"
        await app.wait_until_idle()
        assert app.app.screen.page.id == "people"


@pytest.mark.parametrize("error", [None, StoreError("The disk is full.")])
async def test_write_is_reported_after_its_dialog_is_closed(classroom, error):
    async with run_app() as app:
        app.app.input_queue.interrupt_timeout = 0
        with gate_method("register_user") as gate:
            app.send_keys("n", *"Kim", "enter")
            await app.wait_until(gate.reached.is_set)
            app.send_keys("escape")
            await app.wait_until(lambda: len(app.app.screen_stack) == 1)
            gate.open(error)
            await app.wait_until_idle()
        assert ("Not saved: The disk is full." if error else "Kim") in app.screen_text
    assert not app.app.return_code
