"""Keys typed ahead wait for the results that they refer to."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from textual import events

from recommendare.errors import LimitError
from recommendare_tui.app import RecommendareApp
from tests.support.app import AppDriver, run_app
from tests.support.gates import gate_method
from tests.support.libraries import get_movie_ids

SEARCH_MATRIX = ("slash", *"matrix", "enter")


@asynccontextmanager
async def run_without_timeouts(**options):
    """Only a test that sets a timeout to 0 depends on it, however slow the machine."""
    async with run_app(**options) as app:
        app.app.input_queue.interrupt_timeout = app.app.input_queue.status_delay = 3600
        yield app


async def send_during_request(app, method, *keys):
    """Hold the core's `method` until the keys have gone as far as they can without its result."""
    with gate_method(method) as gate:
        app.send_keys(*keys)
        await app.wait_until(gate.reached.is_set)
        await app.wait_for_input()
    await app.wait_until_idle()


async def test_ratings_wait_for_each_search(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        keys = (*SEARCH_MATRIX, "2", "slash", *"totoro", "enter", "4", "plus")
        await send_during_request(app, "search_movies", *keys)
    matrix, totoro = (demo.find_movie(title).id for title in ("The Matrix", "My Neighbor Totoro"))
    assert demo.ratings(user_id) == {matrix: 2, totoro: 4.5}


async def test_paste_keeps_its_position_among_keys(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        app.send_keys("slash")
        app.app.post_message(events.Paste("matrix\n"))
        await send_during_request(app, "search_movies", "down", "up", "3")
    assert demo.ratings(user_id) == {demo.find_movie("The Matrix").id: 3}


@pytest.mark.parametrize("method", ["search_users", "profile", "recommend"])
@pytest.mark.parametrize("opening_keys", [("u", *"Kim", "enter"), ("O", "slash", *"Kim", "enter", "enter")])
async def test_rating_waits_for_selected_user(demo, user_id, method, opening_keys):
    kim = demo.register_user({"name": "Kim"})
    demo.user_rate_movie(kim, demo.recommend(user_id, 1)[0].movie_id, 1)
    expected = demo.ratings(kim) | {demo.recommend(kim, 20)[1].movie_id: 4}
    async with run_without_timeouts(user=str(user_id)) as app:
        await send_during_request(app, method, *opening_keys, "down", "4")
    assert (demo.ratings(user_id), demo.ratings(kim)) == ({}, expected)


async def test_rating_waits_for_similar_movies(demo, user_id):
    expected = demo.similar(demo.recommend(user_id, 20)[0].movie_id, 20, user=user_id)[1].movie_id
    async with run_without_timeouts(user=str(user_id)) as app:
        await send_during_request(app, "similar", "m", "down", "5", "escape")
        assert app.app.screen.page.id == "picks"
    assert demo.ratings(user_id) == {expected: 5}


@pytest.mark.parametrize("method", ["register_user", "questions", "user_rate_movie"])
async def test_each_answer_waits_for_its_question(demo, user_id, method):
    for rating in (5, 2):
        demo.user_rate_movie(user_id, demo.questions(user_id)[0].id, rating)
    async with run_without_timeouts() as app:
        await send_during_request(app, method, "n", *"Kim", "enter", "5", "2", "escape")
        assert (app.workspace.user.name, app.app.screen.page.id) == ("Kim", "picks")
        assert demo.ratings(app.workspace.user.id) == demo.ratings(user_id)


async def test_new_page_includes_rating_typed_before_it(demo, user_id):
    demo.mark_movie(user_id, first := demo.recommend(user_id, 20)[0].movie_id, "watchlist")
    demo.mark_movie(user_id, second := demo.recommend(user_id, 20)[5].movie_id, "watchlist")
    async with run_without_timeouts(user=str(user_id)) as app:
        await send_during_request(app, "user_rate_movie", "4", "R", "y", "enter", "plus", "P", "y", "2")
    assert demo.ratings(user_id) == {first: 4.5, second: 2}


async def test_keys_wait_for_movie_night(demo):
    async with run_without_timeouts(user="1") as app:
        await send_during_request(app, "movie_night", "g", "u", "2", "enter", "down", "down")
        assert app.app.focused.current.movie_id == demo.movie_night([1, 2], 20)[2].movie_id


async def test_befriend_waits_for_suggestions(demo):
    expected = demo.suggest_friends("Juliet", "romeo-and-juliet").suggestions[1].person.id
    async with run_without_timeouts() as app:
        await send_during_request(app, "suggest_friends", "F", "u", *"juliet", "enter", "down", "b")
    assert expected in [friend.id for friend in demo.list_friends_in_graph("Juliet", "romeo-and-juliet")]


async def test_answer_waits_for_its_dialog(demo):
    async with run_without_timeouts() as app:
        await send_during_request(app, "deletion_warning", "D", "delete", "n")
        assert len(app.app.screen_stack) == 1
        assert app.workspace.library.name == "demo"


async def test_enter_waits_for_palette(demo):
    async with run_without_timeouts(user="1") as app:
        app.send_keys("ctrl+p", *"Go", "space", *"to", "space", *"People", "enter")
        await app.wait_until_idle()
        assert app.app.screen.page.id == "people"


async def test_keys_typed_during_startup_wait_for_picks(demo, user_id):
    expected = get_movie_ids(demo.recommend(user_id, 20))[0]
    with gate_method("find_user") as gate:
        async with RecommendareApp(user=str(user_id)).run_test() as pilot:
            app = AppDriver(pilot)
            app.send_keys("3")
            await app.wait_for_input()
            gate.open()
            await app.wait_until_idle()
    assert demo.ratings(user_id) == {expected: 3}


async def test_text_and_page_switches_do_not_wait(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        with gate_method("search_movies"):
            app.send_keys("slash", *"matrixx", "backspace")
            await app.wait_for_input()
            assert app.app.focused.value == "matrix"
            app.send_keys("escape", "O", "D")
            await app.wait_for_input()
            assert app.app.screen.page.id == "data"


async def test_failed_search_rates_nothing(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        await app.press("R")
        with gate_method("search_movies") as gate:
            app.send_keys(*SEARCH_MATRIX, "2", "plus", "T")
            await app.wait_for_input()
            gate.open(LimitError("The search needs too much memory."))
            await app.wait_until_idle()
            assert app.app.screen.page.id == "taste"
            assert app.notifications[0].startswith("Discarded 2 queued keys")
            await app.press("escape", "3")
            assert "needs too much memory" in app.screen_text
    assert demo.ratings(user_id) == {}


async def test_keys_after_rejected_form_are_discarded(demo):
    async with run_without_timeouts() as app:
        app.send_keys("n", "tab", *"old", "enter", "5", "4")
        await app.wait_until_idle()
        assert app.app.screen.values["age"] == "old"


@pytest.mark.parametrize(
    ("method", "keys"), [("search_movies", (*SEARCH_MATRIX, "2")), ("register_user", ("n", "enter", "2"))]
)
async def test_escape_discards_keys_behind_stalled_request(demo, user_id, method, keys):
    async with run_without_timeouts(user=str(user_id)) as app:
        app.app.input_queue.status_delay = 0
        with gate_method(method):
            app.send_keys(*keys)
            await app.wait_for_input()
            assert "with 1 key queued" in app.screen_text
            app.send_keys("escape")
            await app.wait_until(lambda: app.notifications)
            app.send_keys("O")
            await app.wait_for_input()
            assert app.app.screen.page.id == "people"
            assert "key queued" not in app.screen_text
        await app.wait_until_idle()
    assert demo.ratings(user_id) == {}


async def test_escape_typed_ahead_times_out(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        with gate_method("similar"):
            app.send_keys("m", "5")
            await app.wait_for_input()
            app.app.input_queue.interrupt_timeout = 0
            app.send_keys("escape")
            await app.wait_until(lambda: app.app.screen.page.id == "picks")
        await app.wait_until_idle()
    assert demo.ratings(user_id) == {}


async def test_escape_cancels_load_at_once(demo):
    async with run_without_timeouts() as app:
        await send_during_request(app, "load", "D", "t", "escape")
        assert app.app.screen.page.id == "data"


@pytest.mark.parametrize(("keys", "return_code"), [(("q",), 0), (("2", "q"), 1), (("w", "ctrl+q"), 1)])
async def test_quit_works_during_stalled_request(demo, user_id, keys, return_code):
    async with run_without_timeouts(user=str(user_id)) as app:
        with gate_method("search_movies"):
            app.send_keys(*SEARCH_MATRIX)
            await app.wait_for_input()
            app.app.input_queue.interrupt_timeout = 0
            app.send_keys(*keys)
            async with asyncio.timeout(60):
                while app.app.return_code is None:
                    await asyncio.sleep(0.002)
    assert app.app.return_code == return_code
    assert (demo.ratings(user_id), demo.marks(user_id)) == ({}, {})


async def test_q_in_queued_text_does_not_quit(demo, user_id):
    async with run_without_timeouts(user=str(user_id)) as app:
        app.app.input_queue.interrupt_timeout = 0
        await send_during_request(app, "history", "z", "slash", *"iraq")
        assert app.app.focused.value == "iraq"
