"""A refresh never changes the highlighted movie, or what a run of keys acts on."""

import pytest

from recommendare.errors import StoreError
from recommendare_tui.tasks import Blocking
from tests.support.app import run_app
from tests.support.gates import gate_method
from tests.support.libraries import get_movie_ids


@pytest.fixture(params=["after each key", "recommend", "user_rate_movie"])
def type_keys(request):
    """Types without a pause, while refreshes arrive after each key or are held until after the last."""

    async def type_keys(app, *keys):
        workspace = app.workspace
        workspace.idle_timer.idle_seconds = 3600
        if request.param == "after each key":
            for key in keys:
                app.send_keys(key)
                await app.wait_for_input()
                await app.wait_for_threads()
        else:
            with gate_method(request.param):
                app.send_keys(*keys)
                await app.wait_for_input()
                assert len(app.app.input_queue) == 0
        workspace.idle_timer.idle_seconds = 0
        workspace.idle_timer.restart()
        await app.wait_until_idle()

    return type_keys


async def refresh_page(app):
    app.workspace.tasks.start(app.app, app.workspace.refresh_state, Blocking.NONE)
    await app.wait_until_idle()


async def test_ten_ratings_apply_to_ten_displayed_movies(demo, user_id, type_keys):
    async with run_app(user=str(user_id)) as app:
        displayed = get_movie_ids(app.picks)
        await type_keys(app, *"1531254123")
        assert demo.ratings(user_id) == dict(zip(displayed, map(int, "1531254123"), strict=False))
        others = [movie for movie in get_movie_ids(demo.recommend(user_id, 20)) if movie != displayed[10]]
        assert get_movie_ids(app.picks) == [displayed[10], *others]
        assert app.highlighted_movie_id == displayed[10]


async def test_cursor_half_star_and_mark_keys_apply_to_displayed_rows(demo, user_id, type_keys):
    async with run_app(user=str(user_id)) as app:
        displayed = get_movie_ids(app.picks)
        await type_keys(
            app, "1", "plus", "down", "5", "minus", "w", "w", "down", "w", "up", "x", "end", "2", "3"
        )
    assert demo.ratings(user_id) == {displayed[0]: 1.5, displayed[2]: 4.5, displayed[-1]: 2, displayed[-2]: 3}
    assert demo.marks(user_id) == {displayed[3]: "dismissed", displayed[4]: "watchlist"}


async def test_rate_page_keeps_row_order(demo, user_id, type_keys):
    async with run_app(user=str(user_id)) as app:
        await app.press("R", "end", *["up"] * 9)
        displayed = [row.movie.id for row in app.app.focused.items[-10:]]
        await type_keys(app, *["4", "down"] * 9, "2", "up", "plus")
    assert demo.ratings(user_id) == dict(zip(displayed, [4] * 8 + [4.5, 2], strict=True))


async def test_each_delete_removes_another_rating(demo, user_id, type_keys):
    demo.rate_movies(user_id, dict.fromkeys(get_movie_ids(demo.recommend(user_id, 3)), 4))
    async with run_app(user=str(user_id)) as app:
        await app.press("R", "y", "enter")
        last = app.app.focused.items[-1].movie.id
        await type_keys(app, "delete", "delete")
    assert demo.ratings(user_id) == {last: 4}


async def test_dropped_movie_stays_while_highlighted(demo, user_id):
    async with run_app(user=str(user_id)) as app:
        await app.press("end")
        displayed = get_movie_ids(app.picks)
        demo.rate_movies(user_id, {displayed[0]: 1, displayed[1]: 1, displayed[2]: 1})
        dropped = next(
            movie for movie in displayed[3:] if movie not in get_movie_ids(demo.recommend(user_id, 20))
        )
        app.app.focused.show(app.picks, cursor_key=dropped)
        await app.wait_for_state(lambda: "3 ratings" in app.screen_text)
        assert app.highlighted_movie_id == dropped
        assert "▸   out" in app.screen_text
        await app.press("down")
        await refresh_page(app)
        assert set(get_movie_ids(app.picks)) == set(get_movie_ids(demo.recommend(user_id, 20)))


async def test_keys_wait_when_list_is_exhausted(demo, user_id):
    async with run_app(user=str(user_id)) as app:
        await app.press("c", "1", "enter")
        await app.press_without_delay("5", "4", "3")
    assert sorted(demo.ratings(user_id).values()) == [3, 4, 5]


async def test_failed_rating_restores_row_and_keeps_highlight(demo, user_id):
    async with run_app(user=str(user_id)) as app:
        displayed = get_movie_ids(app.picks)
        with gate_method("user_rate_movie") as gate:
            gate.open(StoreError("The disk is full."))
            await app.press("4")
        assert app.highlighted_movie_id == displayed[1]
        assert set(get_movie_ids(app.picks)) == set(displayed)


async def test_similar_page_keeps_row_order(demo, user_id, type_keys):
    async with run_app(user=str(user_id)) as app:
        await app.press("m")
        displayed = get_movie_ids(app.picks)
        await type_keys(app, "1", "down", "5", "3")
    assert demo.ratings(user_id) == {displayed[0]: 1, displayed[2]: 5, displayed[3]: 3}


async def test_movie_night_keeps_its_highlight(demo):
    async with run_app(user="1") as app:
        await app.press("g", "down", "down")
        movie_list = app.app.focused
        first, highlighted = movie_list.items[0].movie_id, movie_list.current.movie_id
        demo.mark_movie(1, first, "dismissed")
        await app.wait_for_state(lambda: first not in get_movie_ids(movie_list.items))
        assert movie_list.current.movie_id == highlighted


async def test_compare_keeps_its_highlight(demo):
    async with run_app(user="1") as app:
        await app.press("C")
        lists = app.app.focused
        await app.wait_for_state(lambda: lists.current_entry)
        await app.press("down", "down")
        before, highlighted = lists.comparison, lists.current_entry.id
        demo.mark_movie(1, next(iter(before.lists.values()))[0].id, "dismissed")
        await app.wait_for_state(lambda: lists.comparison not in (before, None))
        assert lists.current_entry.id == highlighted
        assert lists.cursor != 2


async def test_quick_start_keeps_its_question(demo, user_id):
    async with run_app(user=str(user_id)) as app:
        await app.press("Q")
        question = app.highlighted_movie_id
        others = [movie for movie in get_movie_ids(demo.recommend(user_id, 40)) if movie != question]
        rating_count = 0
        while demo.questions(user_id)[0].id == question:
            demo.user_rate_movie(user_id, others[rating_count], 1)
            rating_count += 1
        await app.wait_for_state(lambda: app.workspace.profile.rating_count == rating_count)
        assert app.highlighted_movie_id == question
