import inspect
import re

import pytest

from recommendare import Recommendare
from recommendare.config import load_settings
from recommendare.storage.backends import open_store

PUBLIC_NAMES = [name for name, member in vars(Recommendare).items() if not name.startswith("_")]
METHOD_NAMES = [name for name in PUBLIC_NAMES if inspect.isfunction(getattr(Recommendare, name))]


def test_facade_has_no_base_class():
    assert Recommendare.__bases__ == (object,)


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_public_method_documents_every_parameter(name):
    method = getattr(Recommendare, name)
    parameters = [parameter for parameter in inspect.signature(method).parameters if parameter != "self"]
    arguments_section = inspect.getdoc(method).partition("Args:\n")[2].partition("\n\n")[0]
    assert method.__name__ == name
    assert sorted(re.findall(r"^    \**(\w+):", arguments_section, re.MULTILINE)) == sorted(parameters)


def test_injected_store_is_used_instead_of_the_configured_one(tmp_path):
    store = open_store(load_settings(home=tmp_path / "other"))
    with Recommendare(store=store) as r:
        r.load("classroom", prepare=False)
        assert r.session.backend is store
    with Recommendare() as default, Recommendare(home=tmp_path / "other") as other:
        assert (len(default.libraries()), len(other.libraries())) == (0, 1)
