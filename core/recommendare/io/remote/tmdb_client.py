"""TMDB's API through tmdbsimple: rate limiting, retries and parsing, with no key in errors or logs."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple

import requests
import tmdbsimple

from recommendare.limits import MAX_FIELD_LENGTH
from recommendare.logs import redact_secrets, register_secrets
from recommendare.results.details import MovieDetails, TmdbError, TmdbKeyError, TmdbMatch
from recommendare.text import normalize_text

logger = logging.getLogger(__name__)

type JsonObject = dict[str, Any]

# TMDB's own codes, from developer.themoviedb.org/docs/errors: "invalid id" and "resource not found".
_NOT_FOUND_CODES = (6, 34)
_PROXY_HINT = "Is a proxy or a sign-in page in the way?"
_MAX_CAST_SIZE = 6
_REQUESTS_PER_SECOND = 35
_MAX_ATTEMPTS = 3
_MAX_DELAY_SECONDS = 30


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_secrets(record.getMessage()), ()
    return True


# These loggers write full URLs, and a program that uses this library has handlers of its own.
logging.getLogger("urllib3.connectionpool").addFilter(_redact_record)
logging.getLogger("urllib3.connection").addFilter(_redact_record)


@dataclass(frozen=True)
class RequestPolicy:
    """The client's timings, in seconds."""

    timeout: float = 10.0
    backoff: float = 1.0
    """The first delay after a 429 without Retry-After; it then doubles. A 5xx waits a quarter of it."""


class _Response(NamedTuple):
    status: int
    body: JsonObject | None = None
    retry_after: int | None = None


class _RateLimiter:
    """Spaces the requests of all threads evenly."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_request_time = 0.0

    def acquire(self) -> None:
        with self._lock:
            delay = max(0.0, self._next_request_time - time.monotonic())
            if delay > _MAX_DELAY_SECONDS:
                raise TmdbError(f"TMDB is getting too many requests. Try again in {delay:.0f} seconds.")
            self._next_request_time = time.monotonic() + delay + 1 / _REQUESTS_PER_SECOND
        time.sleep(delay)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._next_request_time = max(self._next_request_time, time.monotonic() + seconds)


class TmdbClient:
    """A thread-safe client. Its methods raise `TmdbError`, or `TmdbKeyError` once the key is rejected."""

    def __init__(self, api_key: str, policy: RequestPolicy) -> None:
        api_key = api_key.strip()
        register_secrets(api_key)
        self._session = requests.Session()
        # A read access token is a JWT, which has dots. An API key has none.
        if "." in api_key:
            self._session.headers["Authorization"] = f"Bearer {api_key}"
        else:
            self._session.params = {"api_key": api_key}
        self._base_url = os.environ.get("RECOMMENDARE_TMDB_URL", "").strip().rstrip("/")
        self._policy = policy
        self._rate_limiter = _RateLimiter()
        self._is_key_rejected = False

    def fetch_details(self, tmdb_id: int, region: str) -> MovieDetails | None:
        """Return a movie's details with the watch providers of `region`, or None if the id is unknown."""
        body = self._request(tmdbsimple.Movies(tmdb_id), "info", append_to_response="credits,watch/providers")
        return None if body is None else _parse_details(body, region)

    def find_by_imdb_id(self, imdb_id: int) -> list[TmdbMatch]:
        body = self._request(tmdbsimple.Find(f"tt{imdb_id:07}"), "info", external_source="imdb_id")
        return [] if body is None else _parse_matches(body, "movie_results")

    def search_movies(self, title: str, year: int | None = None) -> list[TmdbMatch]:
        """Search by title. TMDB matches `year` against any release of a movie, not only the first."""
        body = self._request(tmdbsimple.Search(), "movie", query=title, year=year)
        return [] if body is None else _parse_matches(body, "results")

    def close(self) -> None:
        self._session.close()

    def _request(self, endpoint: Any, method: str, **parameters: Any) -> JsonObject | None:
        """Return the response's body, or None if TMDB does not have the resource."""
        # Configure the instance, because tmdbsimple's module-level settings belong to the host program.
        endpoint.session, endpoint.timeout = self._session, self._policy.timeout
        endpoint.headers, endpoint._get_params = {"Accept": "application/json"}, dict
        if self._base_url:
            endpoint.base_uri = self._base_url.removesuffix("/3") + "/3"
        # Not urllib3.Retry: a 429 must pause every thread, and a long Retry-After must fail without waiting.
        for attempt in range(_MAX_ATTEMPTS):
            self._check_key()
            self._rate_limiter.acquire()
            status, body, retry_after = self._send(endpoint, method, parameters)
            if status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
                return body
            logger.debug("TMDB answered attempt %d with status %d", attempt + 1, status)
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                backoff = self._policy.backoff * 2**attempt
                self._rate_limiter.pause(backoff if retry_after is None else retry_after)
            elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                time.sleep(self._policy.backoff / 4)
            else:
                self._is_key_rejected |= status == HTTPStatus.UNAUTHORIZED
                break
        self._check_key()
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise TmdbError("TMDB is getting too many requests. Try again later.")
        raise TmdbError(f"TMDB answered with error {status}. Try again later.")

    def _send(self, endpoint: Any, method: str, parameters: dict[str, Any]) -> _Response:
        message = f"TMDB's address gave an answer that is not TMDB's. {_PROXY_HINT}"
        try:
            if isinstance(body := getattr(endpoint, method)(**parameters), dict):
                return _Response(HTTPStatus.OK, body)
        except requests.HTTPError as error:
            assert error.response is not None
            status = error.response.status_code
            if not _is_from_intermediary(error.response):
                retry_after = error.response.headers.get("Retry-After", "")[:9]
                return _Response(status, retry_after=int(retry_after) if retry_after.isdecimal() else None)
            message = f"TMDB's address gave an HTTP {status} that is not TMDB's. {_PROXY_HINT}"
        except requests.Timeout:
            message = "TMDB did not answer in time."
        except requests.JSONDecodeError:
            pass
        except OSError, ValueError:
            variable_hint = " and RECOMMENDARE_TMDB_URL" if self._base_url else ""
            message = f"Cannot reach TMDB. Check the network{variable_hint}."
        # Raised outside the `except` blocks, so that `__context__` does not hold a URL with the key.
        raise TmdbError(message)

    def _check_key(self) -> None:
        if self._is_key_rejected:
            raise TmdbKeyError(
                "TMDB refused the key. Check TMDB_API_KEY, or api_key under [tmdb] in .config."
            )


def _is_from_intermediary(response: requests.Response) -> bool:
    """Return whether a 4xx response lacks TMDB's error body, and so says nothing about the movie or key."""
    # 429 and 5xx are retried whoever sent them, because TMDB's CDN sends them too.
    if response.status_code == 429 or response.status_code >= 500:
        return False
    try:
        code = response.json()["status_code"]
    except ValueError, KeyError, TypeError:
        return True
    if response.status_code == 404:
        return code not in _NOT_FOUND_CODES
    # TMDB's codes are below 100. Gateways put the HTTP status in a field of the same name.
    return code not in range(1, 100)


def _parse_details(body: JsonObject, region: str) -> MovieDetails:
    with _translate_schema_errors():
        credits = body.get("credits") or {}
        crew, cast = credits.get("crew") or (), credits.get("cast") or ()
        offers = ((body.get("watch/providers") or {}).get("results") or {}).get(region) or {}
        imdb_match = re.fullmatch(r"tt(\d{1,10})", body.get("imdb_id") or "")

        def list_providers(*offer_types: str) -> tuple[str, ...]:
            return _clean_names(
                offer["provider_name"] for key in offer_types for offer in offers.get(key) or ()
            )

        return MovieDetails(
            tmdb_id=int(body["id"]),
            imdb_id=int(imdb_match[1]) if imdb_match else None,
            title=_clean_text(body["title"]),
            year=_parse_release_year(body),
            overview=_clean_text(body.get("overview")),
            runtime=int(body.get("runtime") or 0) or None,
            directors=_clean_names(member["name"] for member in crew if member.get("job") == "Director"),
            cast=_clean_names(member["name"] for member in cast)[:_MAX_CAST_SIZE],
            region=region,
            stream=list_providers("flatrate", "free", "ads"),
            rent=list_providers("rent"),
            buy=list_providers("buy"),
        )


def _parse_matches(body: JsonObject, results_key: str) -> list[TmdbMatch]:
    with _translate_schema_errors():
        return [
            TmdbMatch(
                tmdb_id=int(result["id"]),
                title=_clean_text(result.get("title")),
                original_title=_clean_text(result.get("original_title")),
                year=_parse_release_year(result),
                overview=_clean_text(result.get("overview")),
                votes=int(result.get("vote_count") or 0),
            )
            for result in body[results_key]
        ]


@contextmanager
def _translate_schema_errors() -> Iterator[None]:
    try:
        yield
    except AttributeError, KeyError, TypeError, ValueError, OverflowError:
        raise TmdbError("TMDB's answer was not in the form that it documents.") from None


def _clean_text(text: str | None) -> str:
    """Anyone can edit TMDB, so its text is untrusted."""
    return normalize_text((text or "")[:MAX_FIELD_LENGTH])


def _clean_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_clean_text, names))))


def _parse_release_year(movie: JsonObject) -> int | None:
    return int(date[:4]) if (date := movie.get("release_date")) else None
