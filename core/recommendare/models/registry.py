"""The movie algorithms by name, and their construction from settings.

To add one, import its class and list it in `BUILTIN_MODELS`.
"""

from collections.abc import Mapping
from functools import cache
from numbers import Integral
from typing import Any

from recommendare.cache import Cache
from recommendare.data import MovieData
from recommendare.errors import InputError, format_unknown_name
from recommendare.models.algorithms.baseline import Baseline, Popular
from recommendare.models.algorithms.blend import Blend
from recommendare.models.algorithms.content import Content
from recommendare.models.algorithms.cosine import Cosine
from recommendare.models.algorithms.ease import Ease
from recommendare.models.algorithms.factors import Factors
from recommendare.models.algorithms.hybrid import Best, Fast, Hybrid, Serendipity
from recommendare.models.algorithms.item_knn import ItemKnn
from recommendare.models.algorithms.slope_one import SlopeOne
from recommendare.models.base import FittedModel, Model
from recommendare.models.ranking import Pipeline
from recommendare.models.training import TrainingManager
from recommendare.plugins import load_plugins
from recommendare.validation import check_float, check_int, check_value

BUILTIN_MODELS: tuple[type[Model], ...] = (
    Blend,
    Factors,
    Ease,
    ItemKnn,
    Content,
    Best,
    Fast,
    Serendipity,
    Hybrid,
    SlopeOne,
    Cosine,
    Popular,
    Baseline,
)
DEFAULT_MODEL = Blend
ENTRY_POINT_GROUP = "recommendare.algorithms"
_BUILTINS_BY_NAME = {model_type.name: model_type for model_type in BUILTIN_MODELS}

# Every algorithm accepts these integer settings, and ignores those that it does not have.
_COMMON_SETTING_MINIMUMS = {"neighbours": 1, "seed": 0}


@cache
def get_model_types() -> dict[str, type[Model]]:
    """Return the built-in models, then the plug-ins, by name. An invalid one is skipped with a warning."""
    model_types = dict(_BUILTINS_BY_NAME)

    def validate_plugin(_: str, model_type: type[Model]) -> type[Model]:
        if not (issubclass(model_type, Model) and model_type.summary) or model_type.name in model_types:
            raise TypeError("it must be a subclass of recommendare.Model, with a summary and a unique name")
        return model_type

    for model_type in load_plugins(ENTRY_POINT_GROUP, validate_plugin):
        model_types[model_type.name] = model_type
    return model_types


def get_model_type(name: str | None) -> type[Model]:
    """Return the model class with this name, ignoring case and reading `_` as `-`. None is the default."""
    key = DEFAULT_MODEL.name if name is None else str(name).strip().lower().replace("_", "-")
    # Built-ins come first, since scanning the entry points would slow every command.
    model_type = _BUILTINS_BY_NAME.get(key) or get_model_types().get(key) or get_model_types().get(str(name))
    if model_type is None:
        raise InputError(format_unknown_name("algorithm", name, get_model_types()), "algorithm")
    return model_type


class ModelPool:
    """The models of one `MovieData`, with one instance for each class and choice of settings."""

    def __init__(self, data: MovieData, training: TrainingManager | None = None) -> None:
        self.data = data
        self.training = training or TrainingManager(data)
        self._models = Cache()

    def get[M: Model](self, model_type: type[M], /, **settings: Any) -> M:
        """Return the instance of `model_type` with these settings, which `validate_settings` checks."""
        settings = validate_settings(model_type, settings)

        def create() -> M:
            arguments: dict[str, Any] = self._get_dependencies(model_type, settings)
            if issubclass(model_type, FittedModel):
                arguments["get_parts"] = self.training.get_parts
            return model_type(self.data, settings, **arguments)

        return self._models.get_or_compute((model_type, *settings.items()), create)

    def get_pipeline(self, name: str | None, /, **settings: Any) -> Pipeline:
        """Return the pipeline of the algorithm `name`, or of the default algorithm for None."""
        model = self.get(get_model_type(name), **settings)
        rating_model = model if model.predicts_ratings else self.get(Factors)
        return Pipeline(model, self.get(model.fallback or Baseline), rating_model, self.get(Blend))

    def start_training(self, pipeline: Pipeline) -> Pipeline:
        """If requests do not wait for fits, start all that `pipeline` lacks in the background. Return it."""
        if not self.training.policy.wait:
            self.training.start_missing(self.list_fitted_models(pipeline))
        return pipeline

    def list_fitted_models(self, pipeline: Pipeline, *, with_rating_model: bool = True) -> list[FittedModel]:
        """Return the models that `pipeline` needs fitted, dependencies first."""
        roots = [pipeline.rating_model, pipeline.model] if with_rating_model else [pipeline.model]
        models = dict.fromkeys(model for root in roots for model in self._list_with_dependencies(root))
        return [model for model in models if isinstance(model, FittedModel)]

    def _list_with_dependencies(self, model: Model) -> list[Model]:
        dependencies = self._get_dependencies(type(model), model.settings).values()
        return [*(other for direct in dependencies for other in self._list_with_dependencies(direct)), model]

    def _get_dependencies(self, model_type: type[Model], settings: Mapping[str, Any]) -> dict[str, Model]:
        dependencies = {}
        for name, dependency_type in model_type.dependencies.items():
            config_type = dependency_type.config_type
            shares_config = issubclass(model_type.config_type, config_type)
            shared_settings = config_type.select_settings(settings) if shares_config else {}
            dependencies[name] = self.get(dependency_type, **shared_settings)
        return dependencies


def validate_settings(model_type: type[Model], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's `defaults`, updated with `settings`, or raise `InputError`. None selects a default.

    A config field that `defaults` does not list is included only if it differs from its default, so equal
    configurations give equal results.
    """
    defaults, config_type = model_type.defaults, model_type.config_type
    validated = dict(defaults)
    for name, value in sorted(settings.items()):
        if value is None:
            continue
        if name in _COMMON_SETTING_MINIMUMS:
            value = check_int(value, name, _COMMON_SETTING_MINIMUMS[name])
            if name in defaults:
                validated[name] = value
        elif field_values := config_type.select_settings({name: value}):
            value = getattr(config_type(**field_values), name)
            if name in defaults or value != getattr(config_type, name):
                validated[name] = value
        elif name in defaults:
            validated[name] = _check_like_default(value, name, defaults[name])
        else:
            known_names = {**defaults, **_COMMON_SETTING_MINIMUMS}
            raise InputError(format_unknown_name(f"{model_type.name} setting", name, known_names))
    return validated


def _check_like_default(value: object, name: str, default: object) -> object:
    """Validate a plug-in's setting, which has only a default to give its type. Numbers are not negative."""
    if isinstance(default, bool | str):
        return check_value(value, name, type(default))
    if isinstance(default, int):
        return check_int(value, name, min(default, 1))
    if default is None and isinstance(value, Integral):
        return check_int(value, name, 0)
    return check_float(value, name, 0)
