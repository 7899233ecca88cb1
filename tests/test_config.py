import re
from pathlib import Path

import pytest

from recommendare.config import load_settings
from recommendare.errors import ConfigError

EXAMPLE = Path(__file__).parents[1] / ".config.example"


def test_precedence_is_flag_environment_working_directory_home(home, monkeypatch):
    assert load_settings().mongodb_uri is None
    home.mkdir()
    (home / "config.toml").write_text('[mongodb]\nuri = "home"\ndatabase = "films"')
    assert load_settings().mongodb_uri == "home"
    Path(".config").write_text('mongodb.uri = "directory"', encoding="utf-8-sig")
    assert (load_settings().mongodb_uri, load_settings().database) == ("directory", "films")
    monkeypatch.setenv("RECOMMENDARE_MONGODB_URI", "environment")
    assert load_settings().mongodb_uri == "environment"
    assert load_settings(mongodb="flag").mongodb_uri == "flag"


def test_config_directory_is_ignored(home):
    Path(".config").mkdir()
    assert load_settings().directories.data == home


def test_example_config_has_only_known_settings():
    Path(".config").write_text(re.sub(r"(?m)^# ?(?=\w+ = |\[)", "", EXAMPLE.read_text()))
    assert load_settings().mongodb_uri


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[mongodb]\nurl = "hunter2"', "'mongodb.url'. Did you mean 'mongodb.uri'"),
        (b"[mongodb]\nuri = hunter2", "line 2"),
        (b'[mongodb]\nuri = ["hunter2"]', "must be a non-empty string"),
        ('mongodb.uri = "hunter2"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_file_error_names_the_cause_and_no_secret(content, message):
    Path(".config").write_bytes(content)
    with pytest.raises(ConfigError, match=message) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)


def test_settings_repr_omits_the_uri():
    assert "hunter2" not in repr(load_settings(mongodb="hunter2"))
