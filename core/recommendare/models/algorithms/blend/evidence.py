"""What a rating says about the films a person goes for."""

import numpy as np

from recommendare.records import Scale

COMPASS = 32
"""How many of the main directions give a person's or a film's bearing."""

_SHARES_OF_TOP, _INTEREST, _AVERSION = np.array(
    [(0.2, 0.4, 0.6, 0.8, 1.0), (0, 0, 0.7, 1, 1.1), (1, 0.7, 0, 0, 0)]
)
_LIKE_BORDER = 0.8
# At this slope the logistic curve is within 0.01 of the normal one, and several times quicker.
_LOGISTIC = 1.7
# Where everyone gave the same low rating, the odds must still leave an order to the films.
_SUREST = 8


def interest(values: np.ndarray, scale: Scale) -> np.ndarray:
    """How far each rating draws the person to similar films. A dud does not at all."""
    return np.interp(values, scale.top * _SHARES_OF_TOP, _INTEREST).astype(np.float32)


def aversion(values: np.ndarray, scale: Scale) -> np.ndarray:
    """How far each rating turns the person from similar films."""
    return np.interp(values, scale.top * _SHARES_OF_TOP, _AVERSION).astype(np.float32)


def log_chance_of_like(means: np.ndarray, deviations: np.ndarray, scale: Scale) -> np.ndarray:
    """Of a rating with this mean and standard deviation, before it is rounded to the scale's steps."""
    odds = _LIKE_BORDER * scale.top - means
    odds /= deviations
    odds *= _LOGISTIC
    np.exp(np.minimum(odds, _SUREST, out=odds), out=odds)
    odds += 1
    return np.negative(np.log(odds, out=odds), out=odds)
