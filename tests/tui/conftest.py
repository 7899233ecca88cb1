import pytest

from recommendare import Recommendare


@pytest.fixture
def classroom():
    """A second client of the store that the app opens, with the `classroom` data set loaded."""
    with Recommendare() as core:
        core.load("classroom")
        yield core


@pytest.fixture
def demo():
    """Like `classroom`, with the `demo` data set."""
    with Recommendare() as core:
        core.load("demo")
        yield core


@pytest.fixture
def user_id(demo):
    """A registered user of `demo`, without ratings."""
    return demo.register_user({"name": "Sam"})
