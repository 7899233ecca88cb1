from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest

from recommendare.errors import InputError
from recommendare.validation import (
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Range,
    check_float,
    check_int,
    parse_int,
    validate_fields,
)


@dataclass(frozen=True)
class Config:
    neighbours: PositiveInt = 30
    ridge: PositiveFloat = 1.0
    gems: Annotated[float, Range(-1, 1)] = 0.0
    similarity: Literal["cosine", "pearson"] = "cosine"
    seed: NonNegativeInt | None = None
    centre: bool = True
    uri: str | None = None
    genres: tuple[str, ...] = ()

    def __post_init__(self):
        validate_fields(self)


def test_validate_fields_converts_numbers_to_builtin_types():
    config = Config(neighbours=np.int64(3), ridge=2, gems=np.float32(-1), seed=0, genres=("Drama",))
    assert config == Config(3, 2.0, -1.0, seed=0, genres=("Drama",))
    assert [type(value) for value in (config.neighbours, config.ridge, config.gems)] == [int, float, float]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("neighbours", 0, "neighbours must be an integer, 1 or more; got 0."),
        ("neighbours", 2.0, "neighbours must be an integer, 1 or more; got 2.0."),
        ("neighbours", True, "neighbours must be an integer, 1 or more; got True."),
        ("neighbours", None, "neighbours must be an integer, 1 or more; got None."),
        ("ridge", 0, "ridge must be a number above 0; got 0."),
        ("ridge", float("inf"), "ridge must be a number above 0; got inf."),
        ("gems", float("nan"), "gems must be a number from -1 to 1; got nan."),
        ("gems", "1", "gems must be a number from -1 to 1; got '1'."),
        ("similarity", "cosin", "Unknown similarity 'cosin'. Did you mean 'cosine'?"),
        ("seed", -1, "seed must be an integer, 0 or more; got -1."),
        ("centre", 1, "centre must be true or false; got 1."),
        ("uri", ["secret"], "uri must be a string; got list."),
    ],
)
def test_error_names_field_and_value(name, value, message):
    with pytest.raises(InputError) as raised:
        Config(**{name: value})
    assert (str(raised.value), raised.value.field) == (message, name)


def test_bounds_are_inclusive():
    assert [check_int(value, "count", 0, 1000) for value in (0, 1000)] == [0, 1000]
    with pytest.raises(InputError, match="from 0 to 1000; got 1001"):
        check_int(1001, "count", 0, 1000)


@pytest.mark.parametrize("value", [10**5000, "9" * 5000], ids=["integer", "string"])
@pytest.mark.parametrize("check", [check_int, check_float, parse_int])
def test_huge_value_gives_short_error(check, value):
    with pytest.raises(InputError) as raised:
        check(value, "count", 0, 10)
    assert len(str(raised.value)) < 150


def test_parse_int_accepts_only_decimal_digits():
    assert [parse_int(value, "age") for value in (" 42 ", "-3", 7)] == [42, -3, 7]
    for text in ("", "two", "1_0", "1.5", "--1", "²"):
        with pytest.raises(InputError, match="age must be an integer"):
            parse_int(text, "age")
