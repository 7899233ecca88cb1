"""When a model's parameters are fitted, saved and refitted."""

import time
from importlib import import_module

import pytest

from recommendare import Recommendare
from recommendare.errors import NotReadyError
from tests.support.experiments import install_plugin
from tests.support.libraries import create_library, generate_ratings, load_rows

ROWS, MOVIES, USERS = generate_ratings(0, 10, 60)
COUNTER_SOURCE = """
    import threading
    import numpy as np
    from recommendare import FittedModel

    class Counter(FittedModel):
        name, summary = "counter", "Predicts a hundredth of the number of ratings that it was fitted on"
        fit_count, may_finish = 0, threading.Event()

        def fit(self, training, progress):
            Counter.fit_count += 1
            while not Counter.may_finish.wait(0.01):
                progress("Counting", 1, 4)
            return {"count": np.array([training.ratings.matrix().nnz])}

        def predict(self, viewer, films):
            return np.full(len(films), self.parts["count"][0] / 100)
"""


@pytest.fixture
def counter(monkeypatch, tmp_path):
    entry_points = {"counter": "counter_plugin:Counter"}
    with install_plugin(monkeypatch, tmp_path / "plugins", "counter_plugin", COUNTER_SOURCE, entry_points):
        model_type = import_module("counter_plugin").Counter
        model_type.may_finish.set()
        yield model_type


def get_fitted_count(r):
    return round(r.predict(1, [1], "counter")[0] * 100)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_checkpoint_is_shared_through_store_until_reload(backend, counter, tmp_path):
    with create_library(ROWS, MOVIES, USERS) as r:
        assert get_fitted_count(r) == len(ROWS)
    with Recommendare(home=tmp_path / "elsewhere" if backend == "mongodb" else None) as other:
        assert (get_fitted_count(other), counter.fit_count) == (len(ROWS), 1)
        load_rows(other, ROWS[:-5], MOVIES, USERS)
        assert (get_fitted_count(other), counter.fit_count) == (len(ROWS) - 5, 2)
        other.delete_library("made-up")
        assert other.session.store.list_blobs() == []


def test_stale_checkpoint_is_refitted_in_background(counter):
    with create_library(ROWS, MOVIES, USERS) as r:
        get_fitted_count(r)
        counter.may_finish.clear()
        user = r.register_user()
        r.rate_movies(user, dict.fromkeys(range(1, 50), 4))
        assert (get_fitted_count(r), counter.fit_count) == (len(ROWS), 1)
        r.user_rate_movie(user, 50, 4)
        assert get_fitted_count(r) == len(ROWS)
        counter.may_finish.set()
        wait_until(lambda: get_fitted_count(r) == len(ROWS) + 50)
        r.user_rate_movie(user, 51, 4)
        r.prepare("counter")
        assert get_fitted_count(r) == len(ROWS) + 51


def test_non_waiting_client_gets_not_ready_error_until_fit_ends(counter):
    create_library(ROWS, MOVIES, USERS).close()
    counter.may_finish.clear()
    with Recommendare(live=False) as r:
        with pytest.raises(NotReadyError):
            get_fitted_count(r)
        wait_until(lambda: r.preparation.total)
        r.user_rate_movie(1, 60, 3)
        counter.may_finish.set()
        wait_until(r.refresh)
        assert (get_fitted_count(r), r.preparation) == (len(ROWS), None)


def test_corrupt_checkpoint_is_refitted(counter, home):
    with create_library(ROWS, MOVIES, USERS) as r:
        store = r.session.store
        (dataset_blob,) = store.list_blobs()
        get_fitted_count(r)
        (checkpoint_blob,) = set(store.list_blobs()) - {dataset_blob}
        store.delete_blob(checkpoint_blob)
    (home / "cache" / "arrays" / checkpoint_blob / "stored").write_bytes(b"damaged")
    with Recommendare() as r:
        assert (get_fitted_count(r), counter.fit_count) == (len(ROWS), 2)


def test_only_fits_with_default_settings_are_saved():
    with create_library(ROWS, MOVIES, USERS) as r:
        store = r.session.store
        r.prepare("item-knn", shrinkage=1)
        assert len(store.list_blobs()) == 1
        # `neighbours` affects only scoring, so this is the default fit.
        r.prepare("item-knn", neighbours=2)
        assert len(store.list_blobs()) == 2
