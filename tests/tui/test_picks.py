"""Rating movies on the Picks page."""

from recommendare import Recommendare
from tests.support.app import run_app


def get_predictions(picks):
    return [(pick.movie_id, pick.predicted_rating) for pick in picks]


async def test_ratings_user_and_algorithm_persist_after_restart(backend):
    async with run_app() as app:
        assert "Try the demo" in app.screen_text
        await app.press("t")
        assert "demo (generated)" in app.screen_text
        await app.press("n")
        await app.type_text("Sam")
        await app.press("enter", "P")
        user_id, ratings = app.workspace.user.id, {}
        for stars in "54125":
            before = app.picks
            ratings[before[0].movie_id] = float(stars)
            await app.press(stars)
            assert not ratings.keys() & {pick.movie_id for pick in app.picks}
            assert get_predictions(app.picks[:5]) != get_predictions(before[1:6])
        assert "For Sam · 5 ratings" in app.screen_text

        await app.press("u")
        await app.type_text("7")
        await app.press("enter", "a")
        await app.type_text("slope")
        await app.press("enter")
        assert "For Person 7" in app.screen_text
        predictions_at_exit = get_predictions(app.picks)

    async with run_app() as app:
        assert get_predictions(app.picks) == predictions_at_exit
    with Recommendare() as core:
        assert core.ratings(user_id) == ratings
        assert get_predictions(core.recommend(7, 20, "slope-one")) == predictions_at_exit


async def test_key_burst_rates_one_movie_per_key(demo):
    user_id = demo.register_user()
    async with run_app(user=str(user_id)) as app:
        await app.press_without_delay("5", "4", "3")
    assert sorted(demo.ratings(user_id).values()) == [3, 4, 5]


async def test_digits_typed_after_search_key_do_not_rate(demo):
    expected = demo.ratings(1)
    async with run_app(user="1") as app:
        await app.press_without_delay("slash", *"2001")
        assert "2001: A Space Odyssey" in app.screen_text
    assert demo.ratings(1) == expected


async def test_half_star_exact_rating_and_undo(classroom):
    user_id = classroom.register_user()
    async with run_app(user=str(user_id)) as app:
        first = app.picks[0].movie_id
        await app.press("4", "plus")
        assert classroom.ratings(user_id) == {first: 4.5}
        second = app.picks[0].movie_id
        await app.press("enter")
        await app.type_text("7")
        await app.press("enter")
        assert "Out of range" in app.screen_text
        await app.press("backspace")
        await app.type_text("3,2")
        await app.press("enter")
        assert classroom.ratings(user_id) == {first: 4.5, second: 3.2}
        await app.press("z", "z")
        assert classroom.ratings(user_id) == {first: 4}
        await app.press("z", "z")
        assert "Nothing to undo" in app.screen_text
    assert classroom.user(user_id).added


async def test_movie_pane_shows_both_components_of_hybrid(classroom):
    async with run_app(size=(120, 40), user="2") as app:
        await app.press("a")
        await app.type_text("hybrid")
        await app.press("enter", "k")
        await app.press("2", "enter")
        movie_id = app.picks[0].movie_id
        (cosine,), (slope_one,) = (
            classroom.predict(2, [movie_id], name, neighbours=2) for name in ("cosine", "slope-one")
        )
        assert f"Neighbours {cosine:.2f}" in app.screen_text
        assert f"Slope One {slope_one:.2f}" in app.screen_text
        await app.press("c", "1", "enter")
        assert len(app.picks) == 1


async def test_rating_by_other_client_refreshes_picks(classroom):
    async with run_app(user="1") as app:
        movie_id = app.picks[0].movie_id
        classroom.user_rate_movie(1, movie_id, 3)
        await app.wait_for_state(lambda: movie_id not in {pick.movie_id for pick in app.picks})
        assert app.workspace.profile.rating_count == len(classroom.ratings(1))
