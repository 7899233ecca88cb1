"""The private server and its installer."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import pytest
from pymongo import MongoClient

from recommendare.errors import CancelledError, DownloadError, StoreError
from recommendare.storage.backends.mongod import find_program, is_listening, run_private_mongod
from tests.support.mongodb import open_mongo_store

PARENT_SCRIPT = """
import pathlib, sys
from recommendare.storage.backends.mongod import run_private_mongod
with run_private_mongod(pathlib.Path(sys.argv[1]), program=sys.argv[2]) as uri:
    print(uri, flush=True)
    sys.stdin.read()
"""


def get_socket_path(uri):
    return Path(unquote(uri.removeprefix("mongodb://")))


def claim_record(uri, value):
    with open_mongo_store(uri) as store:
        return store.claim_record("a", value)


def test_server_listens_only_on_an_owner_only_socket(mongodb_server, mongodb_client):
    socket = get_socket_path(mongodb_server)
    assert socket.parent.stat().st_mode & 0o777 == 0o700
    options = mongodb_client.admin.command("getCmdLineOpts")["parsed"]
    assert options["net"]["bindIp"] == str(socket)
    assert Path(options["storage"]["dbPath"]).stat().st_mode & 0o777 == 0o700


def test_server_is_shared_stops_with_its_parent_and_keeps_its_data(tmp_path, mongod_program):
    directory = tmp_path / ("Too long, for a socket é " * 5)
    command = [sys.executable, "-c", PARENT_SCRIPT, directory, mongod_program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        uri = parent.stdout.readline().strip()
        with run_private_mongod(directory, program=mongod_program) as shared_uri:
            assert shared_uri == uri
        assert claim_record(uri, "first") == "first"
        parent.kill()
    deadline = time.monotonic() + 30
    while is_listening(get_socket_path(uri)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    with run_private_mongod(directory, program=mongod_program) as restarted_uri:
        assert (restarted_uri, claim_record(restarted_uri, "second")) == (uri, "first")
        with MongoClient(restarted_uri) as client:
            assert client.local.startup_log.count_documents({}) == 2
    assert not is_listening(get_socket_path(uri))
    assert (directory / "data" / "mongod.lock").read_text() == "", "a clean shutdown empties it"


def test_server_restarts_after_sigkill(tmp_path, mongod_program):
    for value in ("first", "second"):
        with run_private_mongod(tmp_path, program=mongod_program) as uri:
            assert claim_record(uri, value) == "first"
            os.kill(int((tmp_path / "data" / "mongod.lock").read_text()), signal.SIGKILL)


def test_failed_start_reports_the_logged_cause(tmp_path, mongod_program):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "storage.bson").write_text("damaged")
    with (
        pytest.raises(StoreError, match=r"did not start: .*metadata.*mongod\.log"),
        run_private_mongod(tmp_path, program=mongod_program),
    ):
        pass


def test_mongod_on_path_is_preferred(tmp_path, mongod_program, monkeypatch):
    monkeypatch.setenv("PATH", str(mongod_program.parent))
    assert find_program(cache=tmp_path / "cache") == mongod_program
    assert not (tmp_path / "cache").exists()


def test_failed_or_cancelled_install_leaves_no_directory(tmp_path, monkeypatch):
    def cancel(*progress):
        raise CancelledError

    failing_python = tmp_path / "failing_python"
    failing_python.write_text("#!/bin/sh\necho no network; exit 1")
    failing_python.chmod(0o700)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "executable", str(failing_python))
    with pytest.raises(DownloadError, match="no network"):
        find_program(cache=tmp_path / "cache")
    with pytest.raises(CancelledError):
        find_program(progress=cancel, cache=tmp_path / "cache")
    assert not any(path.is_dir() for path in (tmp_path / "cache").iterdir())
