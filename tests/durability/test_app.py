"""The app with concurrent writers, during store outages, and in backup and restore."""

import time
from pathlib import Path

import pytest

from recommendare import Recommendare
from recommendare.errors import StoreUnavailableError
from tests.durability.settings import LONG
from tests.support.app import run_app
from tests.support.libraries import get_movie_ids
from tests.support.servers import MongoServer


def load_classroom():
    with Recommendare() as core:
        core.load("classroom")


async def test_app_shows_changes_from_another_client(backend):
    with Recommendare() as client:
        async with run_app() as app:
            client.load("classroom")
            await app.wait_for_state(lambda: "classroom (generated)" in app.screen_text)
        client.backup("before.zip")
        async with run_app(user="1") as app:
            movie_id, latencies = app.picks[0].movie_id, []
            for _ in range(20 if LONG else 1):
                client.user_rate_movie(1, movie_id, 1)
                start_time = time.monotonic()
                await app.wait_for_state(lambda: movie_id not in get_movie_ids(app.picks))
                latencies.append(time.monotonic() - start_time)
                client.remove_rating(1, movie_id)
                await app.wait_for_state(lambda: movie_id in get_movie_ids(app.picks))
            print(f"\n{backend}: an external rating appeared within {max(latencies):.2f} s")
            client.user_rate_movie(1, movie_id, 1)
            await app.wait_for_state(lambda: movie_id not in get_movie_ids(app.picks))

            client.restore("before.zip", replace=True)
            await app.wait_for_state(lambda: movie_id in get_movie_ids(app.picks))
            assert "replaced by a backup" in app.notifications[-1] and not app.workspace.is_offline
            await app.press("5")
            assert client.history()[0].label.endswith(" 5")

            client.delete_library("classroom")
            await app.wait_for_state(lambda: "Welcome" in app.screen_text)


@pytest.mark.parametrize(
    ("stop", "resume"), [(MongoServer.suspend, MongoServer.resume), (MongoServer.kill, MongoServer.start)]
)
async def test_app_stays_usable_during_a_server_outage(mongod_program, tmp_path, monkeypatch, stop, resume):
    with MongoServer(mongod_program, tmp_path / "server") as server:
        monkeypatch.setenv(
            "RECOMMENDARE_MONGODB_URI", server.uri if LONG else f"{server.uri}/?timeoutMS=1000"
        )
        load_classroom()
        async with run_app(user="1") as app:
            picks = app.picks
            stop(server)
            stop_time = time.monotonic()
            await app.wait_for_state(lambda: "MongoDB is not answering" in app.screen_text)
            print(f"\n{stop.__name__}: outage reported after {time.monotonic() - stop_time:.1f} s")
            await app.press("5")
            assert "Not saved" in app.screen_text and app.picks == picks
            await app.press("O")
            assert "Ana" in app.screen_text
            await app.press("P")
            app.workspace.update_options(algorithm="item-knn")
            await app.wait_for_state(lambda: "item-knn" in app.screen_text)
            resume(server)
            await app.wait_for_state(lambda: not app.workspace.is_offline)
            assert "answering again. What was not saved" in app.screen_text
            await app.press("4")
        with Recommendare() as core:
            assert [edit.label[-2:] for edit in core.history()] == [" 4"]


async def test_unconfirmed_rating_is_reported_and_undoable_once_it_arrives(monkeypatch):
    load_classroom()
    async with run_app(user="1") as app:
        store, statuses = app.workspace.core.session.backend, []
        append = store.append

        def append_and_lose_response(*arguments):
            append(*arguments)
            raise StoreUnavailableError("No answer.")

        app.workspace.status_changed.subscribe(app.app, statuses.append, immediate=True)
        with monkeypatch.context() as patch:
            patch.setattr(store, "append", append_and_lose_response)
            await app.press("5")
        await app.wait_for_state(lambda: any(line.startswith("Saved after all: Rated") for line in statuses))
        assert "Not confirmed: No answer. The change was sent, so it may yet arrive." in statuses
        await app.press("z")
        assert "Undid: Rated" in app.screen_text


async def test_exit_code_is_1_if_a_rating_fails_after_quit(monkeypatch):
    def fail_after_exit(*_):
        while app.app.is_running:
            time.sleep(0.01)
        raise StoreUnavailableError("No answer.")

    load_classroom()
    async with run_app(user="1") as app:
        monkeypatch.setattr(app.workspace.core.session.backend, "append", fail_after_exit)
        await app.pilot.press("5", "q")
    assert app.app.return_code == 1


async def test_backup_and_restore_confirm_before_overwriting():
    load_classroom()
    with Recommendare() as core:
        Path("mine.zip").write_text("existing")
        async with run_app(user="1") as app:
            await app.press("D", "B")
            app.app.focused.value = "mine.zip"
            await app.press("enter")
            assert "Replace this file?" in app.screen_text and Path("mine.zip").read_text() == "existing"
            await app.press("y")
            assert "Backed up 1 library" in app.screen_text

            core.user_rate_movie(1, 1, 0.5)
            for answer, rating in (("n", 0.5), ("y", 5)):
                await app.press("U")
                await app.type_text("mine.zip")
                await app.press("enter")
                assert "1 change" in app.screen_text
                await app.press(answer)
                core.reopen()
                assert core.ratings(1)[1] == rating
            assert "Restored 1 library" in app.screen_text and app.notifications == []
