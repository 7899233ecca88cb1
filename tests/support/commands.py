"""Fixtures that run command lines in the test process."""

import io
import json
import shlex
from typing import NamedTuple

import pytest

from recommendare.cli.main import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, monkeypatch):
    """A function that runs a command line in an 80-column terminal, and returns a `CommandResult`."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run_command(command_line, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        return CommandResult(main(shlex.split(command_line)), *capsys.readouterr())

    return run_command


@pytest.fixture
def run_json(run):
    """A function that runs a command line with --json, asserts success, and returns the parsed output."""

    def run_command(command_line):
        result = run(f"{command_line} --json")
        assert result.status == 0, result.err
        return json.loads(result.out, parse_constant=pytest.fail)

    return run_command
