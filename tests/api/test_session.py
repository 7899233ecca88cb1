from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from recommendare import Recommendare, RecommendareError


@pytest.fixture
def r():
    with Recommendare() as r:
        r.load("classroom", prepare=False)
        yield r


def test_last_edit_belongs_to_the_calling_thread(r):
    def rate_and_get_label():
        r.user_rate_movie(2, 1, 1)
        return r.last_edit.label

    r.user_rate_movie(1, 1, 2)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(rate_and_get_label).result() == "Rated Toy Story 1"
    assert r.last_edit.label == "Rated Toy Story 2"


@pytest.mark.parametrize("method", ["load", "load_graph", "read_history", "restore", "backup"])
def test_path_under_unknown_user_is_reported_by_name(r, method):
    with pytest.raises(RecommendareError, match="~no-such-user"):
        getattr(r, method)("~no-such-user/file.zip")


def test_path_that_starts_with_a_tilde_is_literal_if_no_user_has_that_name(r):
    r.backup("~no-such-user.zip")
    assert Path("~no-such-user.zip").is_file()
