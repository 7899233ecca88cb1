"""The installed `recommendare` executable, as a subprocess."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from recommendare.storage.backends.mongod import is_listening

EXECUTABLE = str(Path(sys.executable).with_name("recommendare"))


def run_process(*arguments, **environment):
    return subprocess.run(
        [EXECUTABLE, *arguments], capture_output=True, text=True, env=os.environ | environment
    )


@pytest.fixture
def mongod_on_path(mongod_program, monkeypatch):
    monkeypatch.setenv("PATH", str(mongod_program.parent), prepend=os.pathsep)


def test_help_does_not_import_numpy():
    result = run_process("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "delete-library" in result.stdout and "typer" in result.stderr and "numpy" not in result.stderr


def test_completion_offers_commands():
    result = run_process(_RECOMMENDARE_COMPLETE="complete_bash", COMP_WORDS="recommendare re", COMP_CWORD="1")
    assert result.stdout.split() == ["recommend", "register", "restore"]


def test_broken_pipe_prints_no_error():
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run([EXECUTABLE, "--json", "libraries"], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (1, b"")


def test_mongod_serves_until_sigterm(mongod_on_path, run_json):
    with subprocess.Popen([EXECUTABLE, "mongod"], stdout=subprocess.PIPE, text=True) as server:
        try:
            uri = server.stdout.readline().strip()
            assert run_json(f"where --mongodb {uri}")["store"] == "MongoDB"
            # A second one shares the server, and passes on its command's output and status.
            script = "import os; print(os.environ['RECOMMENDARE_MONGODB_URI']); raise SystemExit(7)"
            result = run_process("mongod", "--", sys.executable, "-c", script)
            assert (result.returncode, result.stdout.strip()) == (7, uri)
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert not is_listening(Path(unquote(uri.removeprefix("mongodb://"))))
