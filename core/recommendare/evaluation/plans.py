"""Validation of a `Plan`, and its expansion into the models that an experiment evaluates."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched, product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from recommendare.data import Dataset
from recommendare.errors import InputError, format_unknown_name
from recommendare.evaluation.splits import get_default_protocol
from recommendare.files import expand_path
from recommendare.graph import load_algorithms, resolve_algorithm_name
from recommendare.limits import check_limit
from recommendare.models import get_model_type, get_model_types, validate_settings
from recommendare.results.experiment_definitions import (
    DEFAULT_EVALUATED_ALGORITHMS,
    PROTOCOL_OPTIONS,
    PROTOCOLS,
)
from recommendare.results.experiments import Plan
from recommendare.results.friends import CLASSIC_ALGORITHMS, ROMEO_AND_JULIET
from recommendare.validation import check_choice, validate_fields

MAX_MODEL_SPECS = 200
_INTEGER_FIELDS = ("seed", "count", "folds", "given", "trials", "people")


class ModelSpec(NamedTuple):
    """An algorithm with all of its settings. `label` shows only those that were given or swept."""

    label: str
    algorithm: str
    settings: dict[str, Any]


def build_plan(
    base: Plan | None,
    fields: Mapping[str, Any],
    settings: Mapping[str, Any] | None,
    get_dataset: Callable[[], Dataset],
) -> Plan:
    """Return a validated plan in canonical form, with defaults for a missing protocol and algorithms.

    Args:
        base: The plan to start from.
        fields: The fields to replace. Integers may be given as strings.
        settings: Settings for each algorithm that has them and does not specify its own value.
        get_dataset: Returns the library's data set. It is called only to choose a movie protocol.
    """
    plan = _update_plan(base or Plan(), fields)
    default_algorithms: tuple[str, ...] = DEFAULT_EVALUATED_ALGORITHMS
    if plan.kind == "friends":
        default_algorithms = CLASSIC_ALGORITHMS
        plan = replace(plan, protocol=plan.protocol or "removal", graph=plan.graph or ROMEO_AND_JULIET)
        has_trial_count = base is not None or fields.get("trials") is not None
        if plan.graph == ROMEO_AND_JULIET and plan.protocol == "removal" and not has_trial_count:
            # Removing each of its 17 edges once gives the textbook results. Sampling would only add noise.
            plan = replace(plan, trials=0)
    elif plan.protocol is None:
        plan = replace(plan, protocol=get_default_protocol(get_dataset()))
    plan = _apply_settings(replace(plan, algorithms=plan.algorithms or default_algorithms), settings or {})
    expand_model_specs(plan)  # Validates the sweep.
    return plan


def reject_unused_options(plan: Plan) -> None:
    """Raise `InputError` for a non-default option that the protocol would silently ignore."""
    protocol = PROTOCOLS[str(plan.protocol)]
    options = PROTOCOL_OPTIONS if protocol.kind == "friends" else (*PROTOCOL_OPTIONS, "graph")
    for name in options:
        if name not in protocol.options and (value := getattr(plan, name)) != getattr(Plan, name):
            raise InputError(f"Protocol {protocol.name} does not use the option {name}; got {value!r}.", name)


def expand_model_specs(plan: Plan) -> list[ModelSpec]:
    """Return a spec for each algorithm and each combination of the swept settings that it has."""
    specs: dict[str, ModelSpec] = {}
    grid = plan.sweep_grid
    for text in plan.algorithms:
        name, explicit = _parse_algorithm(text)
        name, settings = _resolve_algorithm(plan, name, explicit)
        if "seed" in settings and settings["seed"] is None:
            settings["seed"] = plan.seed
        axes = {key: list(map(_parse_value, values)) for key, values in grid.items() if key in settings}
        # An explicit value of a swept setting is one more point on that axis.
        for key in axes.keys() & explicit.keys():
            if (value := explicit.pop(key)) not in axes[key]:
                axes[key].append(value)
        check_limit(MAX_MODEL_SPECS, prod(map(len, axes.values())), "combinations of swept settings")
        for values in product(*axes.values()):
            variant = explicit | dict(zip(axes, values, strict=True))
            label = _format_algorithm(name, variant)
            specs[label] = ModelSpec(label, *_resolve_algorithm(plan, name, settings | variant))
    known_settings = sorted({key for spec in specs.values() for key in spec.settings})
    _check_names(grid, known_settings, "setting of these algorithms", "sweep")
    check_limit(MAX_MODEL_SPECS, len(specs), "algorithms and settings in one experiment")
    return list(specs.values())


def expand_compared_specs(algorithms: Sequence[str], graph: object = None, seed: int = 0) -> list[ModelSpec]:
    """Return the two or more specs of a comparison. With a `graph`, they are friend algorithms."""
    specs = expand_model_specs(_update_plan(Plan(), {"algorithms": algorithms, "graph": graph, "seed": seed}))
    if len(specs) < 2:
        labels = [spec.label for spec in specs]
        raise InputError(f"Name at least two different algorithms; got {labels}.", "algorithms")
    return specs


def _update_plan(plan: Plan, fields: Mapping[str, Any]) -> Plan:
    _check_names(fields, vars(plan), "option")
    plan = replace(plan, **fields)
    integers = {name: _parse_integer_field(name, getattr(plan, name)) for name in _INTEGER_FIELDS}
    plan = replace(
        plan,
        protocol=_normalise_protocol(plan),
        sweep=_normalise_sweep(plan.sweep),
        train=_resolve_path(plan.train),
        test=_resolve_path(plan.test),
        graph=_resolve_graph(plan.graph),
        **integers,
    )
    validate_fields(plan)
    list_all = load_algorithms if plan.kind == "friends" else get_model_types
    algorithms: list[str] = []
    for name in map(str, [plan.algorithms] if isinstance(plan.algorithms, str) else plan.algorithms or ()):
        algorithms += list_all() if name.lower() == "all" else [name]
    return replace(plan, algorithms=tuple(algorithms))


def _parse_integer_field(name: str, value: object) -> Any:
    if value is None or value == "":
        return getattr(Plan, name)
    return _parse_value(value) if isinstance(value, str) else value


def _resolve_path(path: str | Path | None) -> str | None:
    """Return an absolute path, so that the run can be repeated from any working directory."""
    return str(expand_path(path).resolve()) if path else None


def _resolve_graph(graph: str | Path | None) -> str | None:
    if not graph:
        return None
    path = expand_path(graph)
    return _resolve_path(path) if path.suffix and path.is_file() else str(graph)


def _normalise_protocol(plan: Plan) -> str | None:
    if plan.protocol is None:
        return "files" if plan.train or plan.test else None
    return check_choice(str(plan.protocol).strip().lower().replace("_", "-"), "protocol", PROTOCOLS)


def _normalise_sweep(sweep: object) -> str | None:
    """Convert one or several `NAME=VALUES` to `a=1,2 b=3,4`. The values of a repeated name are merged."""
    if not sweep:
        return None
    grid: dict[str, list[str]] = {}
    for text in map(str, sweep if isinstance(sweep, list | tuple) else [sweep]):
        prefix, *tokens = re.split(r"([^\s,;=]+)\s*=", text)
        axes = [(name, re.findall(r"[^\s,;]+", values)) for name, values in batched(tokens, 2, strict=True)]
        if prefix.strip() or not axes or not all(values for _, values in axes):
            message = f"sweep must be a setting and its values, such as neighbours=1,3,10; got {text[:80]!r}."
            raise InputError(message, "sweep")
        for name, values in axes:
            grid.setdefault(_normalise_key(name), []).extend(values)
    return " ".join(f"{key}={','.join(dict.fromkeys(values))}" for key, values in grid.items())


def _apply_settings(plan: Plan, shared_settings: Mapping[str, Any]) -> Plan:
    algorithms, known_settings = [], dict[str, Any]()
    for name, explicit in map(_parse_algorithm, plan.algorithms):
        name, settings = _resolve_algorithm(plan, name, explicit)
        applicable = {key: value for key, value in shared_settings.items() if key in settings}
        algorithms.append(_format_algorithm(name, applicable | explicit))
        known_settings |= settings
    _check_names(shared_settings, known_settings, "setting of these algorithms", "algorithms")
    return replace(plan, algorithms=tuple(dict.fromkeys(algorithms)))


def _resolve_algorithm(plan: Plan, name: str, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the canonical name of an algorithm, and all of its settings."""
    if plan.kind == "friends":
        if settings:
            raise InputError(f"Friend algorithms take no settings; got {min(settings)[:80]!r}.", "algorithms")
        return resolve_algorithm_name(name), {}
    model_type = get_model_type(name)
    _check_names(settings, model_type.defaults, f"{model_type.name} setting", "algorithms")
    return model_type.name, validate_settings(model_type, settings)


def _check_names(
    names: Iterable[str], known_names: Collection[str], kind: str, field: str | None = None
) -> None:
    for name in names:
        if name not in known_names:
            raise InputError(format_unknown_name(kind, name, known_names), field)


def _parse_algorithm(text: str) -> tuple[str, dict[str, Any]]:
    """Split `cosine:neighbours=20` into the name and the settings."""
    name, _, assignments = text.partition(":")
    settings: dict[str, Any] = {}
    for assignment in re.sub(r"\s*=\s*", "=", assignments).replace(",", " ").split():
        key, _, value_text = assignment.partition("=")
        if not value_text:
            message = f"A setting must be NAME=VALUE, such as neighbours=5; got {assignment[:80]!r}."
            raise InputError(message, "algorithms")
        key, value = _normalise_key(key), _parse_value(value_text)
        if settings.setdefault(key, value) != value:
            message = f"Setting {key[:80]} is given twice, with different values. Use a sweep to try both."
            raise InputError(message, "algorithms")
    return name.strip(), settings


def _format_algorithm(name: str, settings: Mapping[str, Any]) -> str:
    assignments = ",".join(f"{key}={value}" for key, value in settings.items())
    return f"{name}:{assignments}" if assignments else name


def _normalise_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _parse_value(text: str) -> Any:
    """Parse a JSON literal or a Python boolean. Anything else, including NaN, stays a string."""
    try:
        return json.loads(text.replace("True", "true").replace("False", "false").strip(), parse_constant=str)
    except ValueError:
        return text.strip()
