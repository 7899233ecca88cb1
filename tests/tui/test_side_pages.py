"""The quick start, similar, movie night and taste pages, and the filters that they share."""

from recommendare import Filters
from tests.support.app import run_app
from tests.support.gates import block_factors_fit
from tests.support.libraries import create_library, generate_ratings, get_movie_ids


async def test_quick_start_saves_answers_of_new_user(demo):
    async with run_app() as app:
        await app.press("n", "enter")
        user_id, questions = app.workspace.user.id, []
        for answer in ("5", "space", "w", "1"):
            questions.append(demo.questions(user_id)[0])
            assert questions[-1].title[:10] in app.screen_text
            await app.press(answer)
        assert "2 of 10 ratings" in app.screen_text
        await app.press("escape")
        assert get_movie_ids(app.picks) == get_movie_ids(demo.recommend(user_id, 20))
    assert demo.ratings(user_id) == {questions[0].id: 5, questions[3].id: 1}
    assert demo.marks(user_id) == {questions[1].id: "unseen", questions[2].id: "watchlist"}


async def test_filters_and_marks_apply_to_picks(demo):
    genres = demo.info().genres
    async with run_app(user="1") as app:
        await app.press("f", "space", "tab", "right", "space", "tab")
        await app.type_text("1990-")
        await app.press("tab", "right", "enter")
        filters = Filters(genres[:1], genres[1:2], 1990, gems=0.5)
        assert get_movie_ids(app.picks) == get_movie_ids(demo.recommend(1, 20, filters=filters))
        await app.press("f", "ctrl+r")
        first, second, third = get_movie_ids(app.picks)[:3]
        await app.press("s", "x", "w", "y")
        assert get_movie_ids(app.picks) == [third]
    assert demo.marks(1) == {first: "seen", second: "dismissed", third: "watchlist"}


async def test_similar_page_works_without_selected_user(demo):
    totoro = demo.find_movie("My Neighbor Totoro").id
    async with run_app() as app:
        await app.press("slash")
        await app.type_text("totoro")
        await app.press("enter", "m")
        similar_ids = get_movie_ids(demo.similar(totoro, 20))
        assert get_movie_ids(app.picks) == similar_ids
        await app.press("m")
        assert get_movie_ids(app.picks) == get_movie_ids(demo.similar([totoro, similar_ids[0]], 20))
        await app.press("escape")
        assert app.app.screen.page.id == "rate"


async def test_movie_night_and_taste_pages_match_core(demo):
    async with run_app(user="1") as app:
        await app.press("g", "u")
        await app.type_text("2")
        await app.press("enter", "l")
        best = demo.movie_night([1, 2], 20, "least-misery")[0]
        assert best.title[:10] in app.screen_text.splitlines()[3]
        assert all(f"{member.rating:.2f}" in app.screen_text for member in best.members)
        await app.press("j")
        assert f"{len({1, 2, *(friend.id for friend in demo.friends_of(1))})} people" in app.screen_text
        await app.press("T")
        assert f"{demo.taste(1).held_out.rmse:.2f}" in app.screen_text


async def test_fallback_algorithm_is_shown_while_blend_is_fitted():
    with block_factors_fit() as fit_release_event, create_library(*generate_ratings(0, 20, 30)) as core:
        async with run_app(user="1") as app:
            assert "until blend is ready" in app.screen_text
            await app.press("4")
            highlighted = app.highlighted_movie_id
            fit_release_event.set()
            await app.wait_for_state(lambda: "until blend" not in app.screen_text)
            others = [movie for movie in get_movie_ids(core.recommend(1, 20)) if movie != highlighted]
            assert get_movie_ids(app.picks) == [highlighted, *others]
            assert app.highlighted_movie_id == highlighted


async def test_movie_pane_shows_friend_ratings(classroom):
    async with run_app(size=(120, 40), user="1") as app:
        friend = classroom.friends_ratings(1, app.picks[0].movie_id)[0]
        (line,) = (line for line in app.screen_text.splitlines() if friend.person.label in line)
        assert f" {friend.rating:g} " in line.partition(friend.person.label)[2]
