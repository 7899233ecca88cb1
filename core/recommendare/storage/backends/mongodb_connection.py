"""The connection to MongoDB: URI validation, deadlines, retries, and the translation of driver errors.

pymongo's exceptions can contain credentials. So ours are raised outside `except` blocks, which leaves
`__context__` empty; `raise ... from None` would only hide it.
"""

import logging
import re
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from difflib import get_close_matches
from threading import Thread
from typing import Any
from urllib.parse import unquote, unquote_plus

import pymongo
from bson.errors import BSONError
from dns.exception import DNSException
from pymongo import errors
from pymongo.common import URI_OPTIONS_VALIDATOR_MAP
from pymongo.read_concern import ReadConcern
from pymongo.uri_parser import split_options

from recommendare.config import Settings
from recommendare.errors import ConfigError, RecommendareError, StoreError, StoreUnavailableError
from recommendare.logs import redact_secrets, register_secrets
from recommendare.storage.backends.protocol import INVALID_UNICODE_MESSAGE

logger = logging.getLogger(__name__)

# A call on a new connection: TCP, TLS and hello for the monitor, the same again, then SCRAM and the command.
_ROUND_TRIPS_PER_CALL = 12
_MAX_SMALL_PAYLOAD_BYTES = 2**14

_UNAUTHORIZED = 13
_AUTHENTICATION_FAILED = 18
_ATLAS_ERROR = 8000
_OUT_OF_DISK_SPACE = 14031
# The codes with which a running server reports shutdowns, elections and unreachable shards.
_TRANSIENT_CODES = {6, 7, 64, 89, 91, 133, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436}

# OpenSSL's name for TLS alert 80.
_TLS_INTERNAL_ERROR_PATTERN = re.compile("alert[ _]internal[ _]error", re.IGNORECASE)
_ATLAS_HOST_PATTERN = re.compile(r"\.mongodb\.net\b", re.IGNORECASE)
_ACCESS_LIST_HINT = "that this machine's public IP address is on the Atlas IP access list (Network Access)"

_URI_SYNTAX_HINT = (
    "It should look like mongodb://user:password@host:27017/database, "
    "with any @ : / ? & % in a name or password written as %40 %3A %2F %3F %26 %25."
)
_URI_PATTERN = re.compile(
    r"mongodb(?:\+srv)?://(?:[^:@/?]+(?::(?P<password>[^:@/?]*))?@)?"
    r"(?P<hosts>[^@/?\s]+)(?:/(?P<database>[^@/?]*))?(?:\?(?P<options>.*))?"
)
_SECRET_OPTION_PATTERN = re.compile("password|properties", re.IGNORECASE)
# Maps each lower-case URI option to its field in `UriTimeouts`.
_TIMEOUT_FIELDS = {
    "timeoutms": "operation",
    "serverselectiontimeoutms": "server_selection",
    "connecttimeoutms": "connect",
    "sockettimeoutms": "socket",
    "waitqueuetimeoutms": "wait_queue",
    "wtimeoutms": "write_concern",
}
# socketTimeoutMS is often minutes. Reporting a server that is down must not take that long.
_MAX_INHERITED_SECONDS = 30.0


@dataclass(frozen=True)
class UriTimeouts:
    """The URI's timeouts in seconds, or None where unset. To the driver, 0 usually means no limit.

    Inside a `pymongo.timeout` block, the driver ignores per-phase timeouts such as socketTimeoutMS. So a call
    gets our default deadline only if the URI sets no timeout; otherwise the driver enforces the URI's.
    """

    operation: float | None = None
    server_selection: float | None = None
    connect: float | None = None
    socket: float | None = None
    wait_queue: float | None = None
    write_concern: float | None = None

    @property
    def _explicit_values(self) -> list[float]:
        return [seconds for seconds in astuple(self) if seconds is not None]

    def get_client_defaults(self, default_seconds: float) -> dict[str, Any]:
        """Return `MongoClient` arguments for only the unset phases, because an argument overrides the URI.

        One long timeout implies a slow network, so the unset phases inherit the longest explicit timeout.
        """
        if self.operation == 0:
            return {}
        seconds = max(default_seconds, min(max(self._explicit_values, default=0), _MAX_INHERITED_SECONDS))
        defaults = {"connectTimeoutMS": seconds}
        if self._explicit_values:
            defaults["serverSelectionTimeoutMS"] = seconds
            defaults["socketTimeoutMS"] = seconds + (self.write_concern or 0)
        return {
            option: value * 1000
            for option, value in defaults.items()
            if getattr(self, _TIMEOUT_FIELDS[option.lower()]) is None
        }

    def get_call_timeout(self, default_seconds: float) -> float | None:
        """Return the `pymongo.timeout` of a small call. None defers to the per-phase timeouts."""
        return self.operation if self._explicit_values else default_seconds

    def get_bulk_timeout(self, default_seconds: float) -> float | None:
        """Return the `pymongo.timeout` of a large transfer. A short URI timeout limits only its pings."""
        if self.operation == 0 or (self.operation is None and self.socket == 0):
            return None
        return max([default_seconds, *self._explicit_values])

    def get_election_timeout(self, default_seconds: float) -> float:
        """Return how long to keep retrying while a replica set has no primary."""
        return self.operation or self.server_selection or default_seconds

    def limit_interval(self, seconds: float) -> float:
        """Cap a retry window or a ping interval at the URI's shortest timeout."""
        return min([seconds, *filter(None, self._explicit_values)])


@dataclass(frozen=True)
class ParsedUri:
    # Not in the repr, because a password with no host after it parses as a port.
    hosts: str = field(repr=False)
    database: str
    secrets: tuple[str, ...] = field(repr=False)
    timeouts: UriTimeouts


def parse_uri(uri: str) -> ParsedUri:
    """Validate and parse a `mongodb://` or `mongodb+srv://` URI, or raise `ConfigError`.

    pymongo's own errors quote the URI, and it misreads part of an unescaped password as a host or database.
    """
    match = _URI_PATTERN.fullmatch(uri)
    if not match:
        raise ConfigError(f"The MongoDB URI is not valid. {_URI_SYNTAX_HINT}")
    secrets = [match["password"] or ""]
    timeouts = {}
    for option in filter(None, re.split("[&;]", match["options"] or "")):
        name, _, value = option.partition("=")
        if problem := _find_option_problem(name, option):
            raise ConfigError(f"The MongoDB URI is not valid. {problem}")
        if _SECRET_OPTION_PATTERN.search(name):
            secrets.append(value)
        elif field_name := _TIMEOUT_FIELDS.get(name.lower()):
            timeouts[field_name] = float(unquote_plus(value)) / 1000
    return ParsedUri(
        unquote(match["hosts"]), unquote(match["database"] or ""), tuple(secrets), UriTimeouts(**timeouts)
    )


def _find_option_problem(name: str, option: str) -> str | None:
    # Some hosted services put an @ in appName. In any other option, it may end an unescaped password.
    if "@" in option and name.lower() != "appname":
        return _URI_SYNTAX_HINT
    try:
        split_options(option, validate=True, warn=False)
    except OSError as error:
        return f"Cannot read the file given as {name}: {error.strerror}."
    except errors.PyMongoError, ValueError, TypeError:
        if name.lower() in URI_OPTIONS_VALIDATOR_MAP:
            return f"Its option {name} cannot have that value."
        matches = get_close_matches(name.lower(), URI_OPTIONS_VALIDATOR_MAP, n=1, cutoff=0.8)
        return "It has an unknown option. " + (
            f"Did you mean {matches[0]!r}?" if matches else _URI_SYNTAX_HINT
        )
    return None


@dataclass
class DefaultTimeouts:
    """The timeouts, in seconds, that apply unless the URI overrides them. They are read at every call."""

    call: float = 3.0
    """For a small call, before the allowance for network latency."""
    bulk: float = 600.0
    """For a large transfer, during which the server must answer pings."""
    election: float = 30.0
    """For retries while there is no primary. A replica set takes ten seconds to detect the loss of one."""


class MongoConnection:
    """Runs idempotent operations on `database` with a deadline and retries. Failures are `StoreError`s."""

    def __init__(self, settings: Settings, default_timeouts: DefaultTimeouts) -> None:
        try:
            uri = parse_uri(settings.mongodb_uri or "")
        except ConfigError as error:
            # Drop the parser's frames, whose local variables hold the password.
            raise error.with_traceback(None)  # noqa: B904
        register_secrets(*uri.secrets)
        name = settings.database or uri.database or "recommendare"
        if re.search(r'[/\\. "$\0]', name) or len(name.encode(errors="replace")) > 63:
            raise ConfigError('A MongoDB database name has at most 63 bytes, and no space or / \\ . " $.')
        self.location = f"{uri.hosts}/{name}"
        self._is_atlas = bool(_ATLAS_HOST_PATTERN.search(uri.hosts))
        self._defaults = default_timeouts
        self._timeouts = uri.timeouts
        self._round_trip_seconds = 0.0
        if failure := self._try_create_client(settings):
            raise failure
        wtimeout_ms = round(uri.timeouts.write_concern * 1000) if uri.timeouts.write_concern else None
        # Set on the database, where no URI option can weaken them.
        self.database = self._client.get_database(
            name,
            write_concern=pymongo.WriteConcern(w="majority", j=True, wtimeout=wtimeout_ms),
            read_concern=ReadConcern("majority"),
            read_preference=pymongo.ReadPreference.PRIMARY,
        )

    def wait_for_server(self) -> None:
        """Block until a primary is discovered. This also measures the latency that deadlines allow for."""
        self.execute(lambda: self._client.is_primary)

    def execute[T](self, operation: Callable[[], T], payload_bytes: int = 0) -> T:
        """Run an operation that sends or receives about `payload_bytes` bytes."""
        if payload_bytes > _MAX_SMALL_PAYLOAD_BYTES:
            return self._retry(lambda: self._run_with_heartbeat(operation))
        return self._retry(lambda: self._run_with_deadline(operation, self._defaults.call))

    def execute_unbounded[T](self, operation: Callable[[], T]) -> T:
        """Run an operation of unknown size: as a small call, then as a bulk transfer if that times out."""

        def run_with_fallback() -> T:
            try:
                return self._run_with_deadline(operation, self._defaults.call)
            except errors.NetworkTimeout, errors.ExecutionTimeout:
                self._ping(self._defaults.call / 2)
                return self._run_with_heartbeat(operation)

        return self._retry(run_with_fallback)

    def describe_server(self) -> str:
        hello = self.execute(lambda: self.database.command("hello"))
        version = self.execute(lambda: self.database.command("buildInfo"))["version"]
        if "setName" in hello:
            return f"MongoDB {version}, the replica set {hello['setName']} of {len(hello['hosts'])}"
        return f"MongoDB {version}, {'sharded' if hello.get('msg') == 'isdbgrid' else 'standalone'}"

    def close(self) -> None:
        def close_client() -> None:
            with suppress(errors.PyMongoError), pymongo.timeout(0.2):
                self._client.close()

        # Closing sends endSessions, which blocks if the server is unresponsive.
        thread = Thread(target=close_client, daemon=True)
        thread.start()
        thread.join(0.3)

    def _try_create_client(self, settings: Settings) -> RecommendareError | None:
        """Set `_client`, or return the error to raise."""
        try:
            # connect=True does the SRV lookup here, so that it does not use up the first call's deadline.
            self._client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(
                settings.mongodb_uri, connect=True, **self._timeouts.get_client_defaults(self._defaults.call)
            )
        except ssl.SSLError as error:
            return ConfigError(
                f"Cannot load the TLS files named in the MongoDB URI ({error.reason or 'unreadable'}). "
                "Check that they are PEM files, and the key's password."
            )
        except (errors.PyMongoError, ValueError, TypeError, OSError) as error:
            if isinstance(error.__cause__, DNSException):
                return StoreUnavailableError(
                    f"The DNS lookup of MongoDB at {self.location} failed ({_summarize_error(error)}). "
                    "Check the host name, and that the cluster is not paused. "
                    "If DNS is slow, raise connectTimeoutMS in the URI."
                )
            return ConfigError(f"The MongoDB URI is not valid, or its options conflict. {_URI_SYNTAX_HINT}")
        return None

    def _retry[T](self, attempt: Callable[[], T]) -> T:
        """Retry transient failures for a short window, or for as long as an election may be in progress."""
        start = time.monotonic()
        while True:
            try:
                return attempt()
            except (errors.PyMongoError, BSONError, UnicodeEncodeError) as error:
                failure = self._translate_error(error)
            elapsed = time.monotonic() - start
            election_timeout = self._timeouts.get_election_timeout(self._defaults.election)
            if not isinstance(failure, StoreUnavailableError) or elapsed > election_timeout:
                raise failure
            retry_window = self._timeouts.limit_interval(self._defaults.call / 3 + self._estimate_latency())
            if elapsed > retry_window and not self._is_election_possible():
                raise failure
            logger.debug("Retrying after %.1f s: %s", elapsed, failure)
            time.sleep(0.1)

    def _run_with_deadline[T](self, operation: Callable[[], T], default_seconds: float) -> T:
        with pymongo.timeout(self._timeouts.get_call_timeout(default_seconds + self._estimate_latency())):
            return operation()

    def _run_with_heartbeat[T](self, operation: Callable[[], T]) -> T:
        """Ping during a long transfer, because no single timeout tells a slow network from a hung server."""
        future: Future[T] = Future()

        def run_operation() -> None:
            try:
                with pymongo.timeout(self._timeouts.get_bulk_timeout(self._defaults.bulk)):
                    future.set_result(operation())
            except Exception as error:
                future.set_exception(error)

        # A daemon thread, not an executor: an abandoned transfer must not block the interpreter's exit.
        Thread(target=run_operation, daemon=True).start()
        while not wait([future], timeout=self._timeouts.limit_interval(self._defaults.call / 3)).done:
            try:
                self._ping(self._defaults.call)
            except errors.PyMongoError:
                # On a saturated network, the ping can time out behind a transfer that then completes.
                if not future.done():
                    raise
        return future.result()

    def _ping(self, default_seconds: float) -> None:
        self._run_with_deadline(lambda: self.database.command("ping"), default_seconds)

    def _estimate_latency(self) -> float:
        """Return the seconds that the network may add to a call. An outage keeps the last measurement."""
        if servers := self._client.topology_description.known_servers:
            # The minimum ignores a stall, but is 0 until the driver has two samples.
            self._round_trip_seconds = max(
                server.min_round_trip_time or server.round_trip_time or 0.0 for server in servers
            )
        return _ROUND_TRIPS_PER_CALL * self._round_trip_seconds

    def _is_election_possible(self) -> bool:
        """Whether a majority of the replica set is reachable, or the router of a sharded cluster is."""
        topology = self._client.topology_description
        if topology.topology_type_name.startswith("ReplicaSet"):
            return 2 * len(topology.known_servers) > len(topology.server_descriptions())
        if topology.topology_type_name == "Sharded":
            with suppress(errors.PyMongoError):
                self._ping(self._defaults.call / 3)
                return True
        return False

    def _translate_error(self, error: Exception) -> StoreError:
        if isinstance(error, UnicodeEncodeError):
            return StoreError(INVALID_UNICODE_MESSAGE)
        server = f"MongoDB at {self.location}"
        code = getattr(error, "code", None)
        summary = _summarize_error(error)
        if code == _AUTHENTICATION_FAILED or (code == _ATLAS_ERROR and "auth" in summary.lower()):
            return StoreError(f"{server} refused the user name or password. Check them, and authSource.")
        if code == _UNAUTHORIZED:
            return StoreError(f"{server} refused access. The URI needs a user with the readWrite role on it.")
        if code == _OUT_OF_DISK_SPACE or "No space left" in summary:
            return StoreError(f"{server} cannot write: its disk is full.")
        # The driver reports connection failures only as text. The summary covers just the first member of a
        # replica set, which may have failed differently, so search the whole message.
        if _TLS_INTERNAL_ERROR_PATTERN.search(str(error)):
            # An outage, not a configuration error: a running app recovers once its new address is listed.
            return StoreUnavailableError(
                f"{server} ended the TLS handshake with alert 80 (internal error). "
                f"If it is an Atlas cluster, check {_ACCESS_LIST_HINT}."
            )
        if re.search(r"SSL handshake failed|\[SSL", summary) and "timed out" not in summary:
            return StoreError(f"TLS with {server} failed: {summary}. Check tls and tlsCAFile in the URI.")
        is_timeout = isinstance(error, errors.PyMongoError) and error.timeout
        if is_timeout or code in _TRANSIENT_CODES or isinstance(error, errors.ConnectionFailure):
            hint = self._get_outage_hint(summary)
            return StoreUnavailableError(f"{server} is not answering ({summary}). {hint}")
        return StoreError(f"Cannot use {server}: {summary}.")

    def _get_outage_hint(self, summary: str) -> str:
        if self._is_atlas:
            hint = f"Check that the cluster is not paused, and {_ACCESS_LIST_HINT}."
        elif "connection closed" in summary:
            hint = "Check whether it needs tls=true."
        else:
            hint = "Check that it is running."
        if re.search("timed out|time limit|found yet", summary):
            hint += " On a slow link, raise timeoutMS in the URI."
        return hint


def _summarize_error(error: Exception) -> str:
    """Return a driver error's message without secrets, and without the dump of the driver's state."""
    summary = re.split(r" \(configured timeouts|, Timeout:|, full error", str(error))[0]
    return redact_secrets(summary)[:300].rstrip(".")
