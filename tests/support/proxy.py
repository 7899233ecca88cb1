"""A TCP proxy on loopback that adds latency, limits bandwidth or stalls."""

import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from urllib.parse import unquote


class DelayingProxy:
    """`upstream` is the path of a unix socket, or a host and port. Clear `forwarding` to stall."""

    def __init__(self, upstream):
        self.round_trip_seconds = 0
        self.seconds_per_byte = 0
        self.forwarding = threading.Event()
        self.forwarding.set()
        self._upstream = upstream
        self._timers = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        _start_thread(self._accept_connections)

    def stall_for(self, seconds):
        self.forwarding.clear()
        self._timers.append(threading.Timer(seconds, self.forwarding.set))
        self._timers[-1].start()

    def close(self):
        for timer in self._timers:
            timer.cancel()
        self.forwarding.set()
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                _start_thread(self._serve_connection, self._listener.accept()[0])

    def _serve_connection(self, client):
        family = socket.AF_UNIX if isinstance(self._upstream, str) else socket.AF_INET
        with suppress(OSError), client, socket.socket(family) as server:
            # The TCP handshake, which is instant on loopback.
            time.sleep(self.round_trip_seconds)
            server.connect(self._upstream)
            requests = _start_thread(self._forward_stream, client, server)
            self._forward_stream(server, client)
            requests.join()

    def _forward_stream(self, source, sink):
        # Chunks are timestamped by another thread, so that their delays overlap instead of adding up.
        chunks = SimpleQueue()
        _start_thread(self._receive_chunks, source, chunks)
        with suppress(OSError):
            for due, data in iter(chunks.get, None):
                time.sleep(max(0, due - time.monotonic()) + len(data) * self.seconds_per_byte)
                self.forwarding.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def _receive_chunks(self, source, chunks):
        with suppress(OSError):
            while data := source.recv(4096):
                chunks.put((time.monotonic() + self.round_trip_seconds / 2, data))
        chunks.put(None)


@contextmanager
def proxy_mongodb(uri):
    """Yield a proxy for the unix socket in `uri`, and the URI of the same database through it."""
    server, _, database = uri.removeprefix("mongodb://").partition("/")
    with closing(DelayingProxy(unquote(server))) as proxy:
        yield proxy, f"mongodb://{proxy.host}/{database}"


def _start_thread(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread
