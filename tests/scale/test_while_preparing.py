"""A large library is usable in the app while its models are fitted, and quitting then loses nothing."""

from collections import Counter

import pytest

from recommendare import Recommendare, limits
from tests.support.app import run_app
from tests.support.gates import block_factors_fit
from tests.support.libraries import create_library, generate_ratings


@pytest.fixture
def fit_release_event():
    with block_factors_fit() as event:
        yield event


async def test_large_load_starts_fit_before_user_is_selected(fit_release_event, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOREGROUND_RATINGS", 0)
    async with run_app(size=(160, 30)) as app:
        await app.press("t")
        await app.wait_for_state(lambda: "Preparing factors: waiting 50%" in app.screen_text)
        assert app.workspace.user is None


async def test_screens_name_their_fallback_until_fit_ends(fit_release_event):
    with create_library(*generate_ratings(0, 20, 30)) as core:
        rated = core.ratings(1)
        counts = Counter(movie for user in range(2, 21) for movie in core.ratings(user) if movie not in rated)
        async with run_app(size=(120, 30), user="1") as app:
            await app.press("g")
            assert "baseline, until blend is ready" in app.screen_text
            await app.press("escape", "T")
            assert "Ratings given" in app.screen_text
            assert "The model is still being" in app.screen_text
            await app.press("escape", "Q")
            assert counts[app.app.focused.current.id] == max(counts.values())
            assert "most rated, for now" in app.screen_text
            await app.press("escape", "m")
            assert "once blend is prepared" in app.screen_text
            fit_release_event.set()
            await app.wait_for_state(lambda: app.picks)


async def test_quit_during_fit_keeps_ratings_and_fit_restarts(fit_release_event):
    create_library(*generate_ratings(0, 20, 30)).close()
    async with run_app(user="1") as app:
        movie = app.picks[0].movie_id
        await app.press("4")
        assert "until blend is ready" in app.screen_text
    fit_release_event.set()
    with Recommendare() as core:
        assert core.ratings(1)[movie] == 4
        assert movie not in [pick.movie_id for pick in core.recommend(1)]
