"""Validation of settings, and injection of dependencies."""

import inspect
import re
from dataclasses import fields, replace

import numpy as np
import pytest

from recommendare import Model
from recommendare.errors import InputError
from recommendare.models import BUILTIN_MODELS, Ease, Factors, rank_for_users, validate_settings
from tests.support.planted import generate_planted_data


class PluginModel(Model):
    name = "plugin"
    defaults = frozendict(count=3, weight=0.5, mode="fast", verbose=False, limit=None)


@pytest.fixture
def pool():
    return generate_planted_data(10, 8).pool


@pytest.mark.parametrize("model_type", BUILTIN_MODELS, ids=lambda model_type: model_type.name)
def test_config_fields_are_documented_and_agree_with_listed_defaults(model_type):
    config = model_type.config_type()
    assert {name: getattr(config, name) for name in model_type.defaults} == model_type.defaults
    source = "".join(map(inspect.getsource, model_type.config_type.__mro__[:-1]))
    followed_by_docstring = re.findall(r'^    (\w+): .*\n    """', source, re.MULTILINE)
    in_attributes_section = re.findall(r"^        (\w+): ", source, re.MULTILINE)
    assert {field.name for field in fields(config)} <= {*followed_by_docstring, *in_attributes_section}


def test_default_values_and_unused_common_settings_select_same_instance(pool):
    assert pool.get(Ease, ridge=1, films=None, tail_weight_count=50, neighbours=9, seed=1) is pool.get(Ease)
    assert pool.get(Ease, tail_weight_count=5).config.tail_weight_count == 5


@pytest.mark.parametrize(
    ("model_type", "name", "value"),
    [
        (Ease, "films", 10_001),
        (Ease, "seed", -1),
        (Factors, "link_gain", "high"),
        (PluginModel, "count", 0),
        (PluginModel, "count", 2.5),
        (PluginModel, "weight", -1),
        (PluginModel, "mode", 1),
        (PluginModel, "verbose", "yes"),
        (PluginModel, "limit", -1),
    ],
)
def test_invalid_setting_raises_error_that_names_it(model_type, name, value):
    with pytest.raises(InputError, match=f"{name} must be") as error:
        validate_settings(model_type, {name: value})
    assert error.value.field == name


def test_setting_equal_to_config_default_overrides_default_of_subclass():
    class StrongerEase(Ease):
        defaults = frozendict(Ease.defaults, ridge=5.0)

    assert validate_settings(StrongerEase, {"ridge": 1})["ridge"] == 1


def test_unknown_setting_suggests_nearest_name():
    with pytest.raises(InputError, match=r"Unknown ease setting 'rigde'.*'ridge'"):
        validate_settings(Ease, {"rigde": 1})


def test_fitted_models_are_listed_with_dependencies_first(pool):
    def list_names(algorithm, **options):
        return [model.name for model in pool.list_fitted_models(pool.get_pipeline(algorithm), **options)]

    assert list_names("blend", with_rating_model=False) == ["factors", "blend"]
    assert list_names("ease") == ["factors", "ease"]
    assert list_names("ease", with_rating_model=False) == ["ease"]
    assert list_names("best") == []


@pytest.mark.parametrize("method", ["score_people", "ceilings"])
def test_plugin_that_overrides_batch_method_is_ranked_through_it(pool, method):
    calls = []

    def record_call(self, users):
        calls.append(users.tolist())
        return getattr(Model, method)(self, users)

    class ByIndex(Model):
        def predict(self, viewer, films):
            return films.astype(float)

    batch_type = type("BatchByIndex", (ByIndex,), {method: record_call})
    single, batch = (
        rank_for_users(replace(pool.get_pipeline("baseline"), model=pool.get(model_type)), np.arange(3), 2)
        for model_type in (ByIndex, batch_type)
    )
    assert calls == [[0, 1, 2]]
    assert list(map(list, batch)) == list(map(list, single))
