"""An HTTP server on loopback that implements TMDB's documented API, with made-up data."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

API_KEY = "0123456789abcdef0123456789abcdef"
ACCESS_TOKEN = "header.payload.signature"

_ERRORS = {
    401: (7, "Invalid API key: You must be granted a valid key."),
    404: (34, "The resource you requested could not be found."),
    429: (25, "Your request count (41) is over the allowed limit of (40)."),
    503: (9, "Service offline: This service is temporarily offline, try again later."),
}
_APPENDABLE_SECTIONS = {
    "credits": {
        "cast": [{"name": f"Actor {index}", "order": index} for index in range(9)],
        "crew": [{"name": "The Editor", "job": "Editor"}, {"name": "The Director", "job": "Director"}],
    },
    "watch/providers": {
        "results": {
            "US": {"flatrate": [{"provider_name": "Flix"}], "rent": [{"provider_name": "Shop"}]},
            "DE": {"ads": [{"provider_name": "Kino"}]},
        }
    },
}


class Request(NamedTuple):
    path: str
    query: dict
    time: float


class Response(NamedTuple):
    status: int
    body: bytes = b""
    retry_after: int | None = None


def make_tmdb_error(status, retry_after=None):
    """Return an error response with TMDB's own body, as opposed to a proxy's."""
    code, message = _ERRORS[status]
    body = json.dumps({"success": False, "status_code": code, "status_message": message})
    return Response(status, body.encode(), retry_after)


def make_tmdb_movie(id, title, year, imdb=None, votes=100, **overrides):
    return {
        "id": id,
        "imdb_id": imdb and f"tt{imdb:07}",
        "title": title,
        "original_title": title,
        "release_date": f"{year}-03-30" if year else "",
        "overview": f"What happens in {title}.",
        "runtime": 136,
        "vote_count": votes,
        "genres": [{"id": 18, "name": "Drama"}],
    } | overrides


class FakeTmdbServer(ThreadingHTTPServer):
    """Serves `movies`.

    Attributes:
        requests: Every `Request` received.
        queued_responses: `Response`s to send, one for each request, before normal service resumes.
        failing_paths: Paths that return 503.
        responding: Clear this event to stall every request.
    """

    def __init__(self, movies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.movies = {movie["id"]: movie for movie in movies}
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.queued_responses = []
        self.failing_paths = set()
        self.responding = threading.Event()
        self.responding.set()

    def handle_error(self, request, client_address):
        """Ignore clients that timed out and disconnected."""

    def create_response(self, request, authorization):
        if request.query.get("api_key") != API_KEY and authorization != f"Bearer {ACCESS_TOKEN}":
            return make_tmdb_error(401)
        if self.queued_responses:
            return self.queued_responses.pop(0)
        if request.path in self.failing_paths:
            return make_tmdb_error(503)
        body = self._find_resource(request.path, request.query)
        return Response(200, json.dumps(body).encode()) if body else make_tmdb_error(404)

    def _find_resource(self, path, query):
        endpoint, _, resource_id = path.removeprefix("/3/").partition("/")
        if endpoint == "movie" and int(resource_id) in self.movies:
            names = filter(None, query.get("append_to_response", "").split(","))
            return {name: _APPENDABLE_SECTIONS[name] for name in names} | self.movies[int(resource_id)]
        if endpoint == "find" and query["external_source"] == "imdb_id":
            return {"movie_results": self._list_summaries(lambda movie: movie["imdb_id"] == resource_id)}
        if endpoint == "search":
            # The year is ignored, because TMDB matches it against any release of a movie.
            title = query["query"].lower()
            return {"page": 1, "results": self._list_summaries(lambda movie: title in movie["title"].lower())}
        return None

    def _list_summaries(self, predicate):
        return [
            {key: value for key, value in movie.items() if key not in ("imdb_id", "runtime")}
            for movie in filter(predicate, self.movies.values())
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(url.path, dict(parse_qsl(url.query)), time.monotonic())
        self.server.requests.append(request)
        self.server.responding.wait(10)
        response = self.server.create_response(request, self.headers["Authorization"])
        self.send_response(response.status)
        self.send_header("Content-Length", len(response.body))
        if response.retry_after is not None:
            self.send_header("Retry-After", response.retry_after)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *args):
        pass


@contextmanager
def run_tmdb_server(monkeypatch, movies):
    """Yield a running server, with the environment variables that point the product at it."""
    with FakeTmdbServer(movies) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setenv("RECOMMENDARE_TMDB_URL", server.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("RECOMMENDARE_TMDB_REGION", "US")
        monkeypatch.setenv("TMDB_API_KEY", API_KEY)
        try:
            yield server
        finally:
            server.responding.set()
            server.shutdown()


@contextmanager
def reserve_closed_url():
    """Yield a loopback URL that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
