"""`--verbose` and the app's log file, through the installed programs."""

import os
import select
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from recommendare.logs import get_log_path
from tests.support.tmdb import API_KEY, make_tmdb_error, run_tmdb_server

PASSWORD = "hunter2%40x"
EXECUTABLE = Path(sys.executable).with_name("recommendare")


def run_verbose(*arguments):
    result = subprocess.run([EXECUTABLE, "--verbose", *arguments], capture_output=True, text=True)
    return result.stdout + result.stderr


def run_app_until_logged(expected_text, *arguments):
    """Run the app on a pseudo-terminal until its log contains `expected_text`, and return the log."""
    log_path = get_log_path()
    master, slave = os.openpty()
    command = [EXECUTABLE.with_name("recommendare-tui"), "--verbose", *arguments]
    deadline = time.monotonic() + 60
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, start_new_session=True) as app:
        try:
            while not (log_path.exists() and expected_text in log_path.read_text()):
                assert app.poll() is None and time.monotonic() < deadline, log_path.read_text()
                # Drain the terminal, so that the app does not block on a write.
                if select.select([master], [], [], 0.05)[0]:
                    os.read(master, 2**16)
        finally:
            app.kill()
            os.close(master)
            os.close(slave)
    return log_path.read_text()


@pytest.fixture
def unreachable_uri():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"mongodb://ann:{PASSWORD}@127.0.0.1:{reserved.getsockname()[1]}/?timeoutMS=100"


@pytest.mark.parametrize("command_line", ["--verbose libraries", "--verbose libraries --verbose"])
def test_verbose_logs_once_to_stderr_for_that_command_only(run, command_line):
    result = run(f"{command_line} --json")
    assert (result.out, result.err.count("Opened SQLite")) == ("[]\n", 1)
    assert run("libraries").err == ""


@pytest.mark.parametrize("template", ["libraries --mongodb {}", "rate 1 1 {}", "load {}", "{}"])
def test_verbose_output_has_no_mongodb_password(unreachable_uri, template):
    output = run_verbose(*template.format(unreachable_uri).split())
    assert "Traceback" in output and "hunter2" not in output


def test_verbose_output_has_no_tmdb_key(monkeypatch):
    with run_tmdb_server(monkeypatch, []) as server:
        server.queued_responses += [make_tmdb_error(503), make_tmdb_error(401)]
        output = run_verbose("details", "--search", "Heat")
    assert "status 503" in output and "Traceback" in output and API_KEY not in output


def test_verbose_traceback_of_an_unexpected_error_is_redacted(run, monkeypatch):
    def raise_with_secret(self, **parameters):
        raise KeyError(API_KEY)

    monkeypatch.setattr("tmdbsimple.Search.movie", raise_with_secret)
    with run_tmdb_server(monkeypatch, []):
        result = run("details --search Heat --verbose")
    assert result.status == 70 and "KeyError: '***'" in result.err and API_KEY not in result.err


def test_app_log_has_no_mongodb_password(unreachable_uri):
    log = run_app_until_logged("is not answering", "--mongodb", unreachable_uri)
    assert "hunter2" not in log
    assert get_log_path().stat().st_mode & 0o777 == 0o600


def test_app_log_has_no_tmdb_key(run_json, monkeypatch):
    run_json("load classroom")
    with run_tmdb_server(monkeypatch, []) as server:
        server.queued_responses += [make_tmdb_error(503)] * 9
        log = run_app_until_logged("attempt 3 with status 503", "--user", "1")
    assert API_KEY not in log
