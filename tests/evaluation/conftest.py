import pytest

from tests.support.experiments import install_stub_algorithms
from tests.support.libraries import create_library, generate_ratings


@pytest.fixture
def small_library():
    """A synthetic library of 40 users and 30 movies."""
    with create_library(*generate_ratings(1, 40, 30)) as r:
        yield r


@pytest.fixture
def stub_algorithms(monkeypatch, tmp_path):
    """Installs the algorithms slow, broken, crashing and constant, and yields their directory."""
    with install_stub_algorithms(monkeypatch, tmp_path / "site"):
        yield tmp_path / "site"
