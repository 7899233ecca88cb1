"""Matching catalogue movies to TMDB's, and caching their details."""

import json
import locale
import logging
import os
import re
import sqlite3
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from recommendare.errors import CancelledError, ConfigError, StoreError
from recommendare.files import make_private_directory, translate_os_errors
from recommendare.io.remote.tmdb_client import RequestPolicy, TmdbClient
from recommendare.parallel import ParallelExecutor
from recommendare.progress import Progress
from recommendare.records import Movie
from recommendare.results.details import FetchSummary, MovieDetails, TmdbError, TmdbKeyError, TmdbMatch
from recommendare.text import normalize_text, split_words

logger = logging.getLogger(__name__)

_MAX_CONCURRENT_REQUESTS = 8
_MAX_CONSECUTIVE_FAILURES = 8
_MAX_QUERY_LENGTH = 200
# Well-known movies share their title and year with obscure shorts. This ratio of votes selects the former.
_MIN_VOTE_RATIO = 10
_RESUME_HINT = "What was fetched is kept, and the next run goes on from there."

_DAY_SECONDS = 86_400
_FRESH_SECONDS = 30 * _DAY_SECONDS
# TMDB's terms allow caching for six months.
_RETENTION_SECONDS = 180 * _DAY_SECONDS

_CACHE_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, at REAL, body TEXT);
    CREATE INDEX IF NOT EXISTS ages ON answers (at);
"""


class CacheEntry(NamedTuple):
    details: MovieDetails | None
    """None if TMDB does not have the movie."""
    is_fresh: bool


class TmdbService:
    """Thread-safe access to TMDB's movie details. Methods that use the network can raise `TmdbError`."""

    def __init__(self, api_key: str, cache_directory: Path, policy: RequestPolicy | None = None) -> None:
        self._region = detect_region()
        self._client = TmdbClient(api_key, policy or RequestPolicy())
        self._cache = _DetailsCache(cache_directory)

    def get_cache_entry(self, movie: Movie) -> CacheEntry | None:
        """Return the cached outcome for `movie`, fresh or stale, without using the network."""
        try:
            return self._cache.get(self._make_cache_key(movie))
        except StoreError as error:
            logger.debug("Cannot read the TMDB cache: %s", error)
            return None

    def get_details(self, movie: Movie) -> MovieDetails | None:
        """Return the details, or None if TMDB has no certain match. A stale entry covers a failure."""
        entry = self.get_cache_entry(movie)
        if entry and entry.is_fresh:
            return entry.details
        try:
            details = self._match_movie(movie)
        except TmdbError as error:
            if not (entry and entry.details):
                raise
            logger.debug("Using stale details of %s: %s", movie.label, error)
            return entry.details
        try:
            self._cache.put(self._make_cache_key(movie), details)
        except StoreError as error:
            logger.debug("Cannot write the TMDB cache: %s", error)
        return details

    def search_movies(self, query: str) -> list[TmdbMatch]:
        """Search TMDB for a title, which may end in `(year)`."""
        query = normalize_text(query)[:_MAX_QUERY_LENGTH]
        if match := re.fullmatch(r"(.+?) ?\((\d{4})\)", query):
            return self._client.search_movies(match[1], int(match[2]))
        return self._client.search_movies(query) if query else []

    def prefetch_details(self, movies: Sequence[Movie], progress: Progress) -> FetchSummary:
        """Cache the details of each movie that has no fresh entry, in order, and count the outcomes.

        A movie that fails is skipped. A rejected key, or several consecutive failures, ends the run.
        """
        is_found = self._cache.list_fresh_keys()
        keys = list(map(self._make_cache_key, movies))
        counts = Counter("cached" if is_found[key] else "not_found" for key in keys if key in is_found)
        uncached = (movie for movie, key in zip(movies, keys, strict=True) if key not in is_found)
        running: set[Future[str]] = set()
        consecutive_failures = 0
        max_failures = min(_MAX_CONSECUTIVE_FAILURES, len(movies))
        executor = ParallelExecutor(_MAX_CONCURRENT_REQUESTS)
        try:
            while True:
                progress("Fetching details from TMDB", counts.total(), len(movies))
                for movie in islice(uncached, _MAX_CONCURRENT_REQUESTS - len(running)):
                    running.add(executor.submit(self._prefetch_movie, movie))
                if not running:
                    return FetchSummary(**counts)
                finished, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                for future in finished:
                    try:
                        counts[future.result()] += 1
                        consecutive_failures = 0
                    except TmdbError as error:
                        logger.debug("Skipping a movie: %s", error)
                        counts["failed"] += 1
                        consecutive_failures += 1
                        if isinstance(error, TmdbKeyError) or consecutive_failures >= max_failures:
                            raise type(error)(f"{error} {_RESUME_HINT}") from None
        except CancelledError:
            raise CancelledError(f"Cancelled. {_RESUME_HINT}") from None
        finally:
            executor.shutdown(wait=False)

    def close(self) -> None:
        self._cache.close()
        self._client.close()

    def _prefetch_movie(self, movie: Movie) -> str:
        """Return the field of `FetchSummary` that counts the outcome."""
        details = self._match_movie(movie)
        self._cache.put(self._make_cache_key(movie), details)
        return "fetched" if details else "not_found"

    def _make_cache_key(self, movie: Movie) -> str:
        """Use external ids, not the catalogue's own, so that libraries share entries."""
        if movie.tmdb_id or movie.imdb_id:
            return f"{self._region} {movie.tmdb_id} {movie.imdb_id}"
        return f"{self._region} title {movie.year} {movie.title}"

    def _match_movie(self, movie: Movie) -> MovieDetails | None:
        """Match by TMDB id, then IMDb id, then title and year. No match is better than a wrong one."""
        # TMDB has removed or reused some of the ids in MovieLens's links.csv.
        if movie.tmdb_id and (details := self._client.fetch_details(movie.tmdb_id, self._region)):
            has_conflicting_id = movie.imdb_id and details.imdb_id != movie.imdb_id
            if not has_conflicting_id or _has_title(movie, details.title):
                return details
        match = next(self._iter_matches(movie), None)
        return self._client.fetch_details(match.tmdb_id, self._region) if match else None

    def _iter_matches(self, movie: Movie) -> Iterator[TmdbMatch]:
        """Yield matches, most reliable first, sending each request only when it is needed."""
        if movie.imdb_id:
            yield from self._client.find_by_imdb_id(movie.imdb_id)
        # Without a year, the title could be any remake's.
        if not movie.year:
            return
        for title in filter(None, (movie.title, *movie.other_titles[:1])):
            # The year narrows a common title, but a catalogue's year can be off by one.
            for year in (movie.year, None):
                if match := _select_match(movie, movie.year, self._client.search_movies(title, year)):
                    yield match


def _select_match(movie: Movie, year: int, results: list[TmdbMatch]) -> TmdbMatch | None:
    """Return the one result with the movie's title and a first release within a year, if unambiguous."""
    candidates = [
        result
        for result in sorted(results, key=lambda result: -result.votes)
        if result.year
        and abs(result.year - year) <= 1
        and (_has_title(movie, result.title) or _has_title(movie, result.original_title))
    ]
    for group in (candidates, [candidate for candidate in candidates if candidate.year == year]):
        if len(group) == 1 or (group and group[0].votes > _MIN_VOTE_RATIO * group[1].votes):
            return group[0]
    return None


def _has_title(movie: Movie, title: str) -> bool:
    key = "".join(split_words(title))
    return bool(key) and any(key == "".join(split_words(own)) for own in (movie.title, *movie.other_titles))


def detect_region() -> str:
    """Return the country code for watch providers: RECOMMENDARE_TMDB_REGION, else the locale's, else US."""
    if region := os.environ.get("RECOMMENDARE_TMDB_REGION", "").strip().upper():
        if not re.fullmatch("[A-Z]{2}", region):
            raise ConfigError(
                f"RECOMMENDARE_TMDB_REGION must be a country's two letters, such as GB; got {region[:20]!r}."
            )
        return "GB" if region == "UK" else region
    # The variables come first, because they can name a locale that is not installed.
    locale_names = [os.environ.get(variable, "") for variable in ("LC_ALL", "LC_MESSAGES", "LANG")]
    for name in (*locale_names, locale.setlocale(locale.LC_CTYPE)):
        # `normalize` maps the C locale to en_US.
        if name[:2] in ("C", "C."):
            continue
        if match := re.match(r"[a-z]{2,3}[-_]([A-Z]{2})\b", locale.normalize(name)):
            return match[1]
    return "US"


class _DetailsCache:
    """A thread-safe SQLite cache. A corrupt file is rebuilt; other failures raise `StoreError`.

    It is separate from every library, so that TMDB's data cannot reach a model or a backup. It is not an HTTP
    cache: one entry is the outcome of matching a movie, which can take several requests.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / "details.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._is_closed = False
        self._cleanup = ExitStack()
        # A script may drop its `Recommendare` without closing it.
        weakref.finalize(self, self._cleanup.close)

    def get(self, key: str) -> CacheEntry | None:
        """Return the entry, or None if it is missing, expired or unreadable."""
        now = time.time()
        sql = "SELECT body, at FROM answers WHERE key = ? AND at > ?"
        rows = self._execute(sql, key, now - _RETENTION_SECONDS)
        try:
            [(body, stored_at)] = rows
            return CacheEntry(json.loads(body, object_hook=_decode_details), stored_at > now - _FRESH_SECONDS)
        except ValueError, TypeError:
            return None

    def put(self, key: str, details: MovieDetails | None) -> None:
        body = json.dumps(details and asdict(details))
        self._execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", key, time.time(), body)

    def list_fresh_keys(self) -> dict[str, bool]:
        """Return, for the key of each fresh entry, whether TMDB has the movie."""
        sql = "SELECT key, body != 'null' FROM answers WHERE at > ?"
        return dict(self._execute(sql, time.time() - _FRESH_SECONDS))

    def close(self) -> None:
        """Close the connection for good, so that a request that finishes later cannot reopen it."""
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _execute(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, translate_os_errors(f"use {self._path}"):
            if self._is_closed:
                raise StoreError(f"{self._path} has been closed.")
            for _ in range(2):
                try:
                    return (self._connection or self._connect()).execute(sql, parameters).fetchall()
                except sqlite3.Error as error:
                    cause = str(error)
                    self._disconnect()
                    # Plain DatabaseError means corruption; its subclasses mean a full disk or a lock.
                    if type(error) is not sqlite3.DatabaseError:
                        break
                    logger.info("Deleting the corrupt cache %s: %s", self._path, cause)
                    for path in self._path.parent.glob(f"{self._path.name}*"):
                        path.unlink(missing_ok=True)
        raise StoreError(f"Cannot use {self._path}: {cause}.")

    def _connect(self) -> sqlite3.Connection:
        make_private_directory(self._path.parent)
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._connection = self._cleanup.enter_context(closing(connection))
        connection.executescript(_CACHE_SCHEMA)
        connection.execute("DELETE FROM answers WHERE at <= ?", (time.time() - _RETENTION_SECONDS,))
        # In a version 0 cache, a "not found" entry may have come from a proxy's 404.
        if connection.execute("PRAGMA user_version").fetchone() == (0,):
            connection.executescript("DELETE FROM answers WHERE body = 'null'; PRAGMA user_version = 1;")
        return connection

    def _disconnect(self) -> None:
        self._cleanup.close()
        self._connection = None


def _decode_details(stored: dict[str, Any]) -> MovieDetails:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    return MovieDetails(**fields)
