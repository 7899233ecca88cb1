"""Real MongoDB deployments on loopback, whose processes a test can kill, suspend and restart."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from pymongo import MongoClient

from recommendare.storage.backends.mongod import ServerProcess

_COMMON_OPTIONS = (
    "--bind_ip=127.0.0.1",
    "--nounixsocket",
    "--setParameter=diagnosticDataCollectionEnabled=false",
)


class MongoServer:
    """One `mongod` or `mongos` on a free port. It runs inside its `with` block."""

    def __init__(self, program, directory, *options):
        directory.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.host = f"127.0.0.1:{self._port}"
        self.uri = f"mongodb://{self.host}"
        self._command = [program, f"--port={self._port}", *_COMMON_OPTIONS, *options]
        if program.name == "mongod":
            self._command += [f"--dbpath={directory}", "--wiredTigerCacheSizeGB=0.25"]
        self._log_path = directory / "log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.kill()

    def start(self):
        self._process = ServerProcess(self._command, self._log_path)
        self._process.wait_until_listening(("127.0.0.1", self._port))

    def kill(self):
        self._process.kill()

    def suspend(self):
        os.kill(self._process.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def run_admin_command(self, *args, **kwargs):
        with MongoClient(self.uri, directConnection=True) as client:
            return client.admin.command(*args, **kwargs)


def create_certificate(directory):
    """Write a self-signed certificate for 127.0.0.1. Return the paths of the key and the certificate."""
    key, certificate = directory / "key.pem", directory / "ca.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


@contextmanager
def run_secured_server(mongod, directory):
    """Run a server that requires TLS, with the user `ann` and the password `zq@`.

    Yields `host/database`, and the same followed by the URI options that trust the certificate.
    """
    key, certificate = create_certificate(directory)
    combined_pem = directory / "combined.pem"
    combined_pem.write_text(key.read_text() + certificate.read_text())
    options = ("--auth", "--tlsMode=requireTLS", "--tlsAllowConnectionsWithoutCertificates")
    file_options = (f"--tlsCertificateKeyFile={combined_pem}", f"--tlsCAFile={certificate}")
    with MongoServer(mongod, directory / "server", *options, *file_options) as server:
        location = f"{server.host}/films"
        trusted_location = f"{location}?tlsCAFile={certificate}&authSource=admin"
        with MongoClient(f"mongodb://{trusted_location}") as client:
            client.admin.command("createUser", "owner", pwd="owner", roles=["root"])
        with MongoClient(f"mongodb://owner:owner@{trusted_location}") as client:
            client.admin.command("createUser", "ann", pwd="zq@", roles=[{"role": "readWrite", "db": "films"}])
        yield location, trusted_location


def wait_for_primary(members):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for member in members:
            if member.run_admin_command("hello")["isWritablePrimary"]:
                return member
        time.sleep(0.1)
    raise TimeoutError("No primary was elected.")


@contextmanager
def run_replica_set(mongod, directory, size, *options, **settings):
    """Yield the members of a replica set that is named after `directory`."""
    options = (f"--replSet={directory.name}", "--oplogSize=50", *options)
    with ExitStack() as stack:
        members = [
            stack.enter_context(MongoServer(mongod, directory / str(index), *options))
            for index in range(size)
        ]
        hosts = [{"_id": index, "host": member.host} for index, member in enumerate(members)]
        config = {"_id": directory.name, "members": hosts, "settings": settings}
        members[0].run_admin_command("replSetInitiate", config)
        wait_for_primary(members)
        yield members


@contextmanager
def run_sharded_cluster(mongod, mongos, directory):
    """Yield the router of a cluster with two shards."""
    with ExitStack() as stack:
        [config] = stack.enter_context(run_replica_set(mongod, directory / "config", 1, "--configsvr"))
        router = MongoServer(mongos, directory / "router", f"--configdb=config/{config.host}")
        stack.enter_context(router)
        for name in ("left", "right"):
            [shard] = stack.enter_context(run_replica_set(mongod, directory / name, 1, "--shardsvr"))
            router.run_admin_command("addShard", f"{name}/{shard.host}")
        yield router
