"""TMDB details, against a fake server on loopback."""

import gc
import logging
import sqlite3
import sys
import threading
import time
import traceback
import warnings
from contextlib import ExitStack, closing

import pytest

from recommendare import Movie, Recommendare
from recommendare.errors import CancelledError, ConfigError
from recommendare.io.remote.tmdb_client import RequestPolicy
from recommendare.io.remote.tmdb_service import TmdbService, detect_region
from recommendare.results.details import FetchSummary, MovieDetails, TmdbError
from tests.support.movielens import MOVIES, write_ml_latest
from tests.support.tmdb import (
    ACCESS_TOKEN,
    API_KEY,
    Response,
    make_tmdb_error,
    make_tmdb_movie,
    reserve_closed_url,
    run_tmdb_server,
)

MATRIX = Movie(2, "The Matrix", 1999, imdb_id=1002, tmdb_id=2002)
DAY_SECONDS = 86_400


@pytest.fixture
def server(monkeypatch):
    empty_fields = {"runtime": None, "overview": None, "credits": {}, "watch/providers": {}}
    movies = [
        make_tmdb_movie(2001, "Toy Story", 1995, 1001),
        make_tmdb_movie(2002, "The Matrix", 1999, 1002),
        make_tmdb_movie(2004, "Se7en", 1995, 1004),
        make_tmdb_movie(2006, "Heat", 1995, 1006, votes=7000),
        make_tmdb_movie(10, "Heat", 1986),
        make_tmdb_movie(11, "Heat", 1995, votes=2),
        make_tmdb_movie(20, "Emma", 1996, votes=500),
        make_tmdb_movie(21, "Emma", 1996, votes=300),
        make_tmdb_movie(30, "[REC]\x1b[31m", 2007, **empty_fields),
    ]
    with run_tmdb_server(monkeypatch, movies) as server:
        yield server


@pytest.fixture
def r(server):
    with Recommendare(live=False) as recommendare:
        yield recommendare


@pytest.fixture
def create_service(server, tmp_path):
    """A factory of services with a short backoff."""
    with ExitStack() as stack:
        yield lambda **policy: stack.enter_context(
            closing(TmdbService(API_KEY, tmp_path / "tmdb", RequestPolicy(backoff=0.01, **policy)))
        )


def advance_clock(monkeypatch, days):
    now = time.time() + days * DAY_SECONDS
    monkeypatch.setattr(time, "time", lambda: now)


def assert_fails_without_leaking_key(service, message, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(TmdbError, match=message) as raised:
        service.get_details(MATRIX)
    report = traceback.TracebackException.from_exception(raised.value, capture_locals=True)
    assert caplog.text
    assert API_KEY not in "".join(report.format()) + caplog.text + repr(raised.value.__context__)
    assert service.get_cache_entry(MATRIX) is None


def test_details_take_one_request_and_are_cached_between_sessions(r, server):
    cast = tuple(f"Actor {index}" for index in range(6))
    fields = (2002, 1002, "The Matrix", 1999, "What happens in The Matrix.", 136, ("The Director",), cast)
    expected = MovieDetails(*fields, "US", ("Flix",), ("Shop",), ())
    assert r.cached_details(MATRIX) is None
    assert r.details(MATRIX) == expected
    with Recommendare() as restarted:
        assert restarted.details(MATRIX) == restarted.cached_details(MATRIX) == expected
    assert len(server.requests) == 1
    assert expected.formatted_runtime == "2 h 16 min"
    assert "JustWatch" in expected.attribution


@pytest.mark.parametrize(
    ("movie", "expected_id"),
    [
        (Movie(1, "Other words", imdb_id=1002), 2002),
        (Movie(1, "Other words", imdb_id=1002, tmdb_id=999), 2002),
        (Movie(1, "The Matrix", imdb_id=1002, tmdb_id=2001), 2002),
        (Movie(1, "Heat", 1995), 2006),
        (Movie(1, "Heat", 1987), 10),
        (Movie(1, "Seven", 1995, other_titles=("Se7en",)), 2004),
        (Movie(1, "Heat", 1972), None),
        (Movie(1, "Heat"), None),
        (Movie(1, "Matrix", 1999), None),
        (Movie(1, "Emma", 1996), None),
        (Movie(1), None),
    ],
)
def test_movie_is_matched_by_id_or_by_unambiguous_title_and_year(r, server, movie, expected_id):
    details = r.details(movie)
    assert (details and details.tmdb_id) == expected_id
    request_count = len(server.requests)
    assert r.details(movie) == details
    assert len(server.requests) == request_count


def test_missing_fields_are_empty_and_escape_codes_are_stripped(r):
    details = r.details(Movie(1, tmdb_id=30))
    assert (details.title, details.overview, details.formatted_runtime, details.offers) == (
        "[REC]",
        "",
        "",
        {},
    )


def test_entries_go_stale_after_30_days_and_expire_after_180(create_service, server, monkeypatch):
    service = create_service()
    service.get_details(MATRIX)
    server.movies[2002]["runtime"] = 90
    advance_clock(monkeypatch, 29)
    assert service.get_details(MATRIX).runtime == 136
    advance_clock(monkeypatch, 2)
    assert service.get_details(MATRIX).runtime == 90
    server.failing_paths.add("/3/movie/2002")
    advance_clock(monkeypatch, 179)
    assert service.get_details(MATRIX).runtime == 90
    advance_clock(monkeypatch, 2)
    with pytest.raises(TmdbError, match="503"):
        service.get_details(MATRIX)


def test_corrupt_cache_is_rebuilt(r, home):
    (home / "cache/tmdb").mkdir(parents=True)
    (home / "cache/tmdb/details.sqlite").write_bytes(b"noise" * 1000)
    assert r.details(MATRIX) == r.cached_details(MATRIX) is not None


def test_request_that_finishes_after_close_does_not_reopen_the_cache(create_service, tmp_path):
    service = create_service()
    service.close()
    assert service.get_details(MATRIX).title == "The Matrix"
    assert not (tmp_path / "tmdb").exists()


def test_unreferenced_service_closes_its_cache(server, tmp_path):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as caught:
        TmdbService(API_KEY, tmp_path).get_cache_entry(MATRIX)
        gc.collect()
    assert not caught


def test_status_429_is_retried_after_retry_after(create_service, server):
    server.queued_responses += [make_tmdb_error(429), make_tmdb_error(429, retry_after=1)]
    assert create_service().get_details(MATRIX).title == "The Matrix"
    assert server.requests[2].time - server.requests[1].time >= 1


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([make_tmdb_error(401)], "refused the key"),
        ([make_tmdb_error(429)] * 3, "too many requests"),
        ([make_tmdb_error(429, retry_after=600)], "in 600 seconds"),
        ([make_tmdb_error(503)] * 3, "error 503"),
        ([Response(200, b"<html>Sign in</html>")], "not TMDB's"),
        ([Response(404, b"<html>Not Found</html>")], "HTTP 404 that is not TMDB's"),
        ([Response(502, b"<html>Bad Gateway</html>")] * 3, "error 502"),
        ([Response(200, b'{"credits": 3}')], "not in the form"),
    ],
)
def test_error_response_names_its_cause_but_not_the_key(create_service, server, caplog, responses, message):
    server.queued_responses += responses
    assert_fails_without_leaking_key(create_service(), message, caplog)


def test_timeout_names_its_cause_but_not_the_key(create_service, server, caplog):
    server.responding.clear()
    assert_fails_without_leaking_key(create_service(timeout=0.05), "in time", caplog)


def test_refused_connection_names_its_cause_but_not_the_key(create_service, monkeypatch, caplog):
    with reserve_closed_url() as url:
        monkeypatch.setenv("RECOMMENDARE_TMDB_URL", url)
        assert_fails_without_leaking_key(create_service(), "Cannot reach", caplog)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, b"<html>Not Found</html>"),
        (404, b""),
        (404, b"[34]"),
        (404, b'{"message": "no Route matched"}'),
        (404, b'{"success": false, "status_code": 404, "status_message": "Not Found"}'),
        (401, b"<html>Authorization Required</html>"),
        (401, b'{"status_code": 401}'),
        (403, b"<html>Blocked</html>"),
    ],
)
def test_error_from_a_proxy_is_not_cached(r, server, status, body):
    movie = Movie(1, tmdb_id=2002)
    server.queued_responses.append(Response(status, body))
    with pytest.raises(TmdbError, match=f"HTTP {status} that is not TMDB's"):
        r.details(movie)
    assert r.details(movie).title == "The Matrix"


@pytest.mark.parametrize("code", [6, 34])
def test_404_from_tmdb_is_cached_between_sessions(r, server, code):
    movie = Movie(1, tmdb_id=2002)
    server.queued_responses.append(
        Response(404, b'{"status_code": %d, "status_message": "Not found."}' % code)
    )
    assert r.details(movie) is None
    with Recommendare() as restarted:
        assert restarted.details(movie) is None
    assert len(server.requests) == 1


def test_404_from_a_proxy_does_not_replace_stale_details(r, server, monkeypatch):
    expected = r.details(MATRIX)
    advance_clock(monkeypatch, 31)
    server.queued_responses += [Response(404, b"Not Found")] * 4
    assert r.details(MATRIX) == r.cached_details(MATRIX) == expected


def test_version_0_cache_loses_only_its_not_found_entries(r, server, home):
    missing = Movie(1, tmdb_id=2001)
    server.queued_responses.append(make_tmdb_error(404))
    assert r.details(missing) is None
    expected = r.details(MATRIX)
    with closing(sqlite3.connect(home / "cache/tmdb/details.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 0")
    with Recommendare() as upgraded:
        assert upgraded.cached_details(MATRIX) == expected
        assert upgraded.details(missing).title == "Toy Story"


def test_access_token_is_sent_in_a_header(server, monkeypatch):
    monkeypatch.setenv("TMDB_API_KEY", ACCESS_TOKEN)
    with Recommendare() as r:
        assert r.details(MATRIX).tmdb_id == 2002
    assert "api_key" not in server.requests[0].query


def test_tmdb_is_disabled_without_the_extra_or_a_key(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "tmdbsimple", None)
    for message in (r"recommendare\[tmdb\]", "your own TMDB key"):
        with Recommendare() as r:
            assert not r.tmdb_on
            with pytest.raises(ConfigError, match=message):
                r.details(MATRIX)
        monkeypatch.delenv("TMDB_API_KEY", raising=False)
    assert not server.requests


def test_region_variable_overrides_the_locale(r, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    monkeypatch.setenv("RECOMMENDARE_TMDB_REGION", "gb")
    assert detect_region() == "GB"
    monkeypatch.setenv("RECOMMENDARE_TMDB_REGION", "Britain")
    with pytest.raises(ConfigError, match="two letters"):
        detect_region()
    monkeypatch.delenv("RECOMMENDARE_TMDB_REGION")
    assert r.details(MATRIX).offers == {"Stream in DE": ("Kino",)}


def test_prefetch_skips_a_failing_movie_and_resumes(r, server, tmp_path):
    r.load(write_ml_latest(tmp_path / "set"))
    server.failing_paths.add("/3/movie/2004")
    updates = []
    assert r.fetch_details(progress=lambda *update: updates.append(update)) == FetchSummary(3, 0, 2, 1)
    assert updates[-1][1:] == (6, 6)
    server.failing_paths.clear()
    server.requests.clear()
    assert r.fetch_details() == FetchSummary(1, 3, 2, 0)
    assert [request.path for request in server.requests] == ["/3/movie/2004"]


def test_prefetch_stops_when_cancelled_or_offline(r, server, tmp_path, monkeypatch):
    extra_movies = [(movie_id, f"Film {movie_id}", []) for movie_id in range(7, 200)]
    r.load(write_ml_latest(tmp_path / "set", movies=MOVIES + extra_movies))

    def cancel_after_four(stage, done, total):
        if done >= 4:
            raise CancelledError

    with pytest.raises(CancelledError, match="is kept"):
        r.fetch_details(progress=cancel_after_four)
    assert len(server.requests) < 40
    with reserve_closed_url() as url:
        monkeypatch.setenv("RECOMMENDARE_TMDB_URL", url)
        with Recommendare() as offline, pytest.raises(TmdbError, match=r"Cannot reach TMDB.*is kept"):
            offline.fetch_details()


def test_slow_request_does_not_lock_the_library(r, server, tmp_path):
    r.load(write_ml_latest(tmp_path / "set"))
    server.responding.clear()
    thread = threading.Thread(target=r.details, args=(2,))
    thread.start()
    while not server.requests:
        time.sleep(0.005)
    r.user_rate_movie(1, 6, 4)
    assert thread.is_alive()
    server.responding.set()
    thread.join()


def test_tmdb_fields_have_title_year_and_ids_but_no_genres(r, server):
    r.load("classroom")
    assert [match.year for match in r.search_tmdb("heat (1995)")] == [1995, 1986, 1995]
    assert server.requests[0].query["year"] == "1995"
    added = r.movie(r.add_movie(r.tmdb_fields(2006)))
    assert (added.label, added.imdb_id, added.tmdb_id, added.genres) == ("Heat (1995)", 1006, 2006, ())
