import gc
import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.commands", "tests.support.mongodb"]

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=600, derandomize=False)
settings.load_profile("quick")


def pytest_collection_finish():
    # A full collection traverses every library that the tests import, so run them less often.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Isolate every test from the user's own data and settings."""
    monkeypatch.setenv("RECOMMENDARE_HOME", str(tmp_path / "home"))
    for variable in (
        "RECOMMENDARE_MONGODB_URI",
        "TMDB_API_KEY",
        "RECOMMENDARE_TMDB_URL",
        "RECOMMENDARE_TMDB_REGION",
    ):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session", autouse=True)
def block_real_downloads():
    """A configured mirror replaces both the publisher and the fallback. This one refuses connections."""
    with socket.socket() as reserved, pytest.MonkeyPatch.context() as monkeypatch:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RECOMMENDARE_DOWNLOAD_MIRROR", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")
        yield


_TEST_DATA = os.environ.get("RECOMMENDARE_TEST_DATA") and Path(os.environ["RECOMMENDARE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def test_data():
    """The directory of public data sets, which may not be shipped with the project."""
    if not _TEST_DATA:
        pytest.skip("set RECOMMENDARE_TEST_DATA to a directory that holds the public data sets")
    return _TEST_DATA
