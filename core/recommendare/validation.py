"""Validation of arguments and of dataclass fields.

A dataclass declares its constraints in its annotations and calls `validate_fields`:

    @dataclass(frozen=True)
    class KnnConfig:
        neighbours: PositiveInt = 30
        shrinkage: Annotated[float, Range(0, 100)] | None = None

        def __post_init__(self) -> None:
            validate_fields(self)

Every failure is an `InputError` whose `field` is the name of the parameter.
"""

# Not pydantic: `--help` and the app's first frame import this module, and must not wait for it.
import reprlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

from recommendare.errors import InputError, format_unknown_name

# Rejects infinities and NaN, and leaves headroom for arithmetic on an accepted value.
_MAX_MAGNITUDE = 1e300
_format_value = reprlib.Repr(maxstring=80, maxother=80).repr


@dataclass(frozen=True)
class Range:
    """Bounds of a number, for use in `Annotated`. They are inclusive, and None is unbounded."""

    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: bool = False

    def __contains__(self, value: float) -> bool:
        if self.minimum is not None and (
            value <= self.minimum if self.exclusive_minimum else value < self.minimum
        ):
            return False
        return self.maximum is None or value <= self.maximum

    def describe(self, noun: str) -> str:
        """Return `noun` with the bounds, as in "an integer from 1 to 100"."""
        low, high = (f"{bound or 0:.15g}" for bound in (self.minimum, self.maximum))
        if self.minimum is None:
            return noun if self.maximum is None else f"{noun}, at most {high}"
        if self.exclusive_minimum:
            return f"{noun} above {low}" if self.maximum is None else f"{noun} above {low} and at most {high}"
        return f"{noun}, {low} or more" if self.maximum is None else f"{noun} from {low} to {high}"


type PositiveInt = Annotated[int, Range(1)]
type NonNegativeInt = Annotated[int, Range(0)]
type PositiveFloat = Annotated[float, Range(0, exclusive_minimum=True)]
type NonNegativeFloat = Annotated[float, Range(0)]
type UnitFloat = Annotated[float, Range(0, 1)]


def check_int(value: object, name: str, minimum: int | None = None, maximum: int | None = None) -> int:
    """Return `value` as an `int`. NumPy integers are accepted; booleans, floats and strings are not."""
    return _check_int(value, name, Range(minimum, maximum))


def check_float(
    value: object,
    name: str,
    minimum: float | None = None,
    maximum: float | None = None,
    *,
    exclusive_minimum: bool = False,
) -> float:
    """Return `value` as a `float`. Any real number is accepted; booleans and strings are not."""
    return _check_float(value, name, Range(minimum, maximum, exclusive_minimum))


def parse_int(value: object, name: str, minimum: int | None = None, maximum: int | None = None) -> int:
    """Like `check_int`, but also accept a string of decimal digits, as typed in a form."""
    if isinstance(value, str) and value.strip().removeprefix("-").isdecimal():
        # `int` rejects thousands of digits; `check_int` then reports the string.
        with suppress(ValueError):
            value = int(value)
    return check_int(value, name, minimum, maximum)


def check_choice[T](value: object, name: str, choices: Collection[T]) -> T:
    """Return the member of `choices` that equals `value`. The error suggests the nearest one."""
    for choice in choices:
        if choice == value:
            return choice
    raise InputError(format_unknown_name(name, value, map(str, choices)), name)


def check_value(value: object, name: str, annotation: Any) -> Any:
    """Validate `value` against a type annotation, and return it as that type.

    The supported annotations are `bool`, `str`, `int`, `float`, `Annotated[int or float, Range(...)]` and
    `Literal[...]`, their aliases, and their unions with `None`. Any other annotation accepts every value.
    """
    if isinstance(annotation, TypeAliasType):
        return check_value(value, name, annotation.__value__)
    origin, arguments, bounds = get_origin(annotation), get_args(annotation), Range()
    if origin is Union and len(arguments) == 2 and NoneType in arguments:
        (required_type,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else check_value(value, name, required_type)
    if origin is Literal:
        return check_choice(value, name, arguments)
    if origin is Annotated:
        annotation = arguments[0]
        bounds = next((argument for argument in arguments if isinstance(argument, Range)), bounds)
    if annotation is int:
        return _check_int(value, name, bounds)
    if annotation is float:
        return _check_float(value, name, bounds)
    if annotation is bool and not isinstance(value, bool):
        raise _build_error(name, "true or false", value)
    if annotation is str and not isinstance(value, str):
        # Only the type is reported, since a string field can hold a secret.
        raise InputError(f"{name} must be a string; got {type(value).__name__}.", name)
    return value


def validate_fields(instance: Any) -> None:
    """Apply `check_value` to each field of a dataclass, frozen or not, and store the converted values."""
    for name, annotation in _get_field_annotations(instance.__class__).items():
        object.__setattr__(instance, name, check_value(getattr(instance, name), name, annotation))


@cache
def _get_field_annotations(dataclass_type: Any) -> dict[str, Any]:
    annotations = get_type_hints(dataclass_type, include_extras=True)
    return {field.name: annotations[field.name] for field in fields(dataclass_type) if field.init}


def _check_int(value: Any, name: str, bounds: Range) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) not in bounds:
        raise _build_error(name, bounds.describe("an integer"), value)
    return int(value)


def _check_float(value: Any, name: str, bounds: Range) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if abs(number := float(value)) <= _MAX_MAGNITUDE and number in bounds:
                return number
    raise _build_error(name, bounds.describe("a number"), value)


def _build_error(name: str, expected: str, value: object) -> InputError:
    return InputError(f"{name} must be {expected}; got {_format_value(value)}.", name)
