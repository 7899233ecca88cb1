"""Error messages and exit statuses."""

import io

import pytest

from recommendare import Recommendare
from recommendare.cli.context import show_progress
from recommendare.cli.output import to_json_value

URI = "mongodb://me:hunter2@127.0.0.1/db"


def test_invalid_input_prints_an_error_and_changes_nothing(classroom, run, run_json):
    for command_line, message in {
        "rate 1 1 -1": "above 0 and at most",
        "rate 1 1 -0,5": "above 0 and at most",
        "rate 1 1 nan": "above 0 and at most",
        "rate 1 1 0_5": "rating must be a number",
        "rate 999 1 3": "no person '999'",
        "recommend 1 -a slopeone": "Did you mean 'slope-one'",
        "recommend 1 --set neighbors=2": "Did you mean 'neighbours'",
        "recommend 1 --set count=2": "Unknown setting",
        "recommend 1 --set neighbours": "NAME=VALUE",
        "recommend 1 -k 2 --set neighbours=3": "twice",
        "recommend 1 --cuont 2": "--count",
        "recommend 1 --library nope": "Unknown library",
        "rate 1 1 3 --mongodb ''": "cannot be empty",
        "recomend 1": "Did you mean 'recommend'",
        "register --age -3": "from 0 to 130",
        "delete-user 1": "belongs to the data set",
        "load missing.zip": "missing.zip",
    }.items():
        status, out, err = run(f"--json {command_line}")
        assert status in (1, 2) and not out and err.startswith("Error: ") and message in err, command_line
    assert run_json("history") == []


@pytest.mark.parametrize(
    "command_line", ["{}", "recommend {}", "recommend 1 {}", "recommend 1 -n {}", "load {}"]
)
def test_misplaced_uri_is_not_echoed(classroom, run, command_line):
    status, out, err = run(command_line.format(URI))
    assert status and "hunter2" not in out + err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyError("hunter2"), 70, "KeyError"), (KeyboardInterrupt(), 130, "Interrupted.\n")],
)
def test_unexpected_error_and_interrupt_have_their_own_exit_status(run, monkeypatch, error, status, message):
    def raise_error():
        raise error

    monkeypatch.setattr(Recommendare, "algorithms", raise_error)
    result = run("algorithms")
    assert result.status == status and message in result.err and "hunter2" not in result.err


def test_where_prints_paths_when_the_store_fails_to_open(run, home):
    status, out, err = run("where --mongodb nonsense")
    assert status == 1 and str(home / "config.toml") in out and "mongodb://user:password@host" in err


def test_non_finite_floats_become_json_null():
    assert to_json_value({"values": (float("nan"), float("inf"), 1)}) == {"values": [None, None, 1]}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    with show_progress() as progress:
        for update in [("Waiting", 0, 0), ("Waiting", 0, 0), ("Reading", 1, 2), ("Reading", 3, 2)]:
            progress(*update)
    output = stream.getvalue()
    assert (output.startswith("Waiting\nReading\n") and "#" * 30 in output) if is_terminal else not output


@pytest.mark.parametrize(
    ("command_line", "option"),
    [
        ("evaluate --protocol time --protocol k-fold", "--protocol"),
        ("evaluate -k 1 --neighbours=5", "--neighbours"),
        ("compare --graph a --graph b", "--graph"),
        ("friends suggest Juliet -a jaccard -a influence", "--algorithm"),
        ("runs show --sort ndcg --sort rmse", "--sort"),
    ],
)
def test_repeated_single_value_option_is_rejected(run, command_line, option):
    result = run(command_line)
    assert result.status == 2
    assert f"{option} takes one value, but was given 2 times." in result.err


def test_flags_and_list_options_may_repeat(run_json):
    assert len(run_json("friends evaluate -a jaccard -a influence --json")["results"]) == 2
