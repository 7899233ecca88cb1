"""Failures typical of Atlas, reproduced by a TLS endpoint and a DNS server on loopback."""

import socketserver
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import dns.message
import dns.rcode
import dns.resolver
import pytest

from recommendare.errors import StoreUnavailableError
from recommendare.storage.backends.mongodb_connection import DefaultTimeouts
from tests.support.mongodb import open_mongo_store

# A TLS record: content type alert, version 1.2, length 2, level fatal, description 80.
INTERNAL_ERROR_ALERT = bytes([21, 3, 3, 0, 2, 2, 80])


class AlertHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(2**16)
        self.request.sendall(INTERNAL_ERROR_ALERT)


class SlowNxdomainHandler(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        response = dns.message.make_response(dns.message.from_wire(query))
        response.set_rcode(dns.rcode.NXDOMAIN)
        time.sleep(0.2)
        connection.sendto(response.to_wire(), self.client_address)


@contextmanager
def run_server(server_class, handler_class):
    with server_class(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_tls_alert_80_names_the_access_list():
    with run_server(socketserver.ThreadingTCPServer, AlertHandler) as port:
        uri = f"mongodb://ann:hunter2@127.0.0.1:{port}/?tls=true&serverSelectionTimeoutMS=700"
        with pytest.raises(StoreUnavailableError, match=r"alert 80.*Atlas IP access list") as raised:
            open_mongo_store(uri)
    assert "hunter2" not in str(raised.value)
    assert "tlsCAFile" not in str(raised.value)


@pytest.mark.parametrize(("name", "is_atlas"), [("cluster.mongodb.net", True), ("mongod", False)])
def test_only_an_unreachable_atlas_host_names_the_access_list(tmp_path, name, is_atlas):
    # A unix socket that does not exist: its path has the host name, and needs no DNS lookup.
    host = quote(str(tmp_path / f"{name}.sock"), safe="")
    with pytest.raises(StoreUnavailableError) as raised:
        open_mongo_store(f"mongodb://{host}/?timeoutMS=50")
    assert ("Atlas IP access list" in str(raised.value)) == is_atlas


@pytest.mark.parametrize(
    ("options", "cause"), [("", "lifetime expired"), ("connectTimeoutMS=20000", "name does not exist")]
)
def test_failed_srv_lookup_is_reported_and_uses_the_uri_timeout(monkeypatch, options, cause):
    with run_server(socketserver.ThreadingUDPServer, SlowNxdomainHandler) as port:
        resolver = dns.resolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = port, ["127.0.0.1"]
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        uri = f"mongodb+srv://ann:hunter2@cluster.films.invalid/?{options}"
        with pytest.raises(StoreUnavailableError, match=f"DNS lookup.*{cause}.*connectTimeoutMS") as raised:
            open_mongo_store(uri, DefaultTimeouts(call=0.05))
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None
