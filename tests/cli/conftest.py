import pytest


@pytest.fixture
def classroom(run_json):
    return run_json("load classroom")
