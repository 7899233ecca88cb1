"""Fixtures that give tests a real MongoDB."""

import os
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest
from platformdirs import user_cache_path
lazy from pymongo import MongoClient

from recommendare.config import load_settings
from recommendare.errors import DownloadError
from recommendare.storage.backends.mongod import find_program, run_private_mongod
lazy from recommendare.storage.backends.mongodb import MongoStore

# The user's real cache, so that one installation serves every run and every worker.
CACHE = user_cache_path("recommendare", appauthor=False)


def open_mongo_store(uri, default_timeouts=None, **settings):
    """Return a context manager for a `MongoStore`. `settings` override fields of `Settings`."""
    return closing(MongoStore(replace(load_settings(mongodb=uri), **settings), default_timeouts))


@pytest.fixture(scope="session")
def mongod_program():
    """The path of mongod. Put its directory on PATH to keep a command from installing another."""
    try:
        return find_program(cache=CACHE)
    except DownloadError as error:
        reason = f"MongoDB is not available: {error}"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def mongodb_server(mongod_program, tmp_path_factory):
    """The URI of a private server."""
    with run_private_mongod(tmp_path_factory.mktemp("mongod"), program=mongod_program) as uri:
        yield uri


@pytest.fixture(scope="session")
def mongodb_client(mongodb_server):
    with MongoClient(mongodb_server) as client:
        yield client


@pytest.fixture
def mongodb_uri(mongodb_server, mongodb_client):
    """The URI of a new, empty database."""
    name = f"test_{uuid4().hex}"
    yield f"{mongodb_server}/{name}"
    # The server keeps files open for every collection.
    mongodb_client.drop_database(name)


@pytest.fixture(params=["sqlite", "mongodb"])
def backend(request, home, monkeypatch):
    """Runs a test once on each store. It depends on `home`, which would clear the variable set here."""
    if request.param == "mongodb":
        monkeypatch.setenv("RECOMMENDARE_MONGODB_URI", request.getfixturevalue("mongodb_uri"))
    return request.param
