"""What `doctor` says of settings and the environment. Corruption is in `test_disk_faults.py`."""

import json
import socket
from importlib import metadata
from pathlib import Path

import pytest

from recommendare import Recommendare


def get_finding(subject):
    return [finding for finding in Recommendare.doctor() if finding.subject == subject][-1]


def test_doctor_does_not_create_missing_home(run_json, home):
    findings = {finding["subject"]: finding for finding in run_json("doctor")}
    assert findings["Store"]["advice"] == "Try `recommendare load demo`."
    assert not home.exists()


def test_doctor_describes_healthy_store(backend, run):
    run("load classroom")
    run("rate 1 2 3")
    result = run("doctor")
    assert (result.status, result.out.startswith("Found 0 problems")) == (0, True)
    assert "[ok] Library classroom: Whole, with 1 change" in result.out
    assert "blend" in get_finding("Models of classroom").detail


def test_doctor_shows_setting_sources_without_secrets(run, monkeypatch):
    monkeypatch.setenv("TMDB_API_KEY", "hunter1")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        config = Path(".config").absolute()
        uri = f"mongodb://ann:hunter2@127.0.0.1:{reserved.getsockname()[1]}/?timeoutMS=200"
        config.write_text(f'[mongodb]\nuri = "{uri}"')
        config.chmod(0o644)
        result = run("doctor --json")
    lines = [" ".join(finding.values()) for finding in json.loads(result.out)]
    assert (result.status, "hunter" in result.out + result.err) == (1, False)
    assert "Settings ok tmdb.api_key is from TMDB_API_KEY " in lines
    assert (
        f"Settings warning mongodb.uri is from {config}, which other users can read chmod 600 {config}"
        in lines
    )
    assert any(line.startswith("Store problem") and "not answering" in line for line in lines)


@pytest.mark.parametrize(
    ("config", "subject", "fragment"),
    [
        ('[mongodb]\nurl = "hunter2"', "Settings", "Did you mean 'mongodb.uri'"),
        ("[mongodb]\nuri = hunter2", "Settings", "line 2"),
        ('[mongodb]\nuri = "mongodb://ann:hunter2@@127.0.0.1"', "Store", "URI is not valid"),
        ('[keys]\nundo = "q"', "Keys", "both quit and undo"),
    ],
)
def test_doctor_names_invalid_setting(run, config, subject, fragment):
    Path(".config").write_text(config)
    result = run("doctor")
    [line] = (line for line in result.out.splitlines() if line.startswith("[problem]"))
    assert result.status == 1
    assert subject in line and fragment in line
    assert "hunter2" not in result.out


def test_doctor_reports_data_directory_that_is_a_file(home):
    home.touch()
    assert get_finding("Data directory").detail == f"{home} is not a directory"


def test_missing_extra_is_a_warning_only_if_configured(monkeypatch):
    get_version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: get_version(name.replace("tmdb", "absent")))
    assert get_finding("Extra tmdb").status == "ok"
    monkeypatch.setenv("TMDB_API_KEY", "key")
    finding = get_finding("Extra tmdb")
    assert finding.status == "warning" and ".[tmdb]" in finding.advice


@pytest.mark.parametrize(
    ("term", "columns", "advice"),
    [("xterm", 80, ""), ("xterm", 60, "Enlarge"), ("dumb", 80, "The app cannot")],
)
def test_doctor_reports_unsuitable_terminal(monkeypatch, term, columns, advice):
    for name, value in {"TTY_COMPATIBLE": 1, "TERM": term, "COLUMNS": columns, "LINES": 24}.items():
        monkeypatch.setenv(name, str(value))
    finding = get_finding("Terminal")
    assert (finding.status, finding.advice.startswith(advice)) == ("warning" if advice else "ok", True)
