import pytest

from recommendare import Movie
from recommendare_tui.widgets.movie_pane import MovieDetailsPane
from tests.support.app import run_app
from tests.support.tmdb import make_tmdb_movie, run_tmdb_server


@pytest.fixture
def tmdb(monkeypatch, classroom):
    movies = [make_tmdb_movie(1, "[REC]", 2007, 1038988), make_tmdb_movie(2, "Arrival", 2016, 2543164)]
    with run_tmdb_server(monkeypatch, movies) as server:
        yield server


async def test_details_requests_are_debounced_and_errors_are_shown_inline(tmdb):
    async with run_app() as app:
        await app.app.screen.mount(pane := MovieDetailsPane())
        for movie_id in (2, 1):
            pane.show_movie(Movie(movie_id, tmdb_id=movie_id))
        await app.wait_until(lambda: pane.display)
        assert "What happens in [REC]." in str(pane.content)
        assert "/3/movie/2" not in [path for path, *_ in tmdb.requests]
        tmdb.failing_paths.add("/3/movie/2")
        pane.show_movie(Movie(2, tmdb_id=2))
        assert not pane.display
        await app.wait_until(lambda: pane.display)
        assert "error 503" in str(pane.content)
        assert not app.notifications


async def test_search_result_fills_the_add_movie_form(tmdb, classroom):
    async with run_app(user="Ana") as app:
        await app.press("R", "slash", "enter", "A")
        await app.press_without_delay(*"arriv", "ctrl+f")
        assert "Arrival" in app.screen_text
        await app.press("enter", "enter")
    added = classroom.find_movie("Arrival")
    assert (added.year, added.imdb_id, added.tmdb_id, added.genres) == (2016, 2543164, 2, ())
