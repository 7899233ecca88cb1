"""Whether a few films were chosen for what they share.

The usual weights suit ratings drawn at random from a whole history, where the famous film is the safe
guess. Someone who starts with five horror films, or three westerns and three musicals, asks for another list.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays

LONGEST = 40
"""With this many films, the usual weights hear a theme well enough."""

_SHORT = 10
# The mean likeness of two of a person's films: what random draws seldom pass, and what is plainly one theme.
_CHANCE_AGREEMENT, _FULL_AGREEMENT = 0.22, 0.46
_FEW_PAIRS = 6
_FAVOURITES = 0.65
# Each film's likeness to its closest finds several themes. It must pass that of this share of random draws.
_DRAWN, _DRAWS, _BY_CHANCE, _PLAINLY_CLOSER = (3, 6, 10, 18), 400, 0.92, 0.08
_SHARPNESS = 5


class Theme(NamedTuple):
    """Films of the person in `row`, with a weight each. `strength` is below 0 for duds."""

    row: int
    films: np.ndarray
    weights: np.ndarray
    strength: float
    boosts: np.ndarray
    """For each film, the points that its taste is given to keep up with the person's others."""

    def terms(self, themes: np.ndarray, targets: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """What it adds to each target, and its films by the targets: how much of that is owed to each.

        It is a soft maximum of likeness, so a film need be like only one of two tastes.
        """
        parts = _SHARPNESS * themes.take(self.films, axis=0) @ themes[targets].T
        np.exp(parts, out=parts)
        parts *= (self.weights / self.weights.sum())[:, None]
        return self.strength / _SHARPNESS * np.log(parts.sum(axis=0)), parts

    def boosted(self, parts: np.ndarray) -> np.ndarray:
        """What the boosts add to each target, from the second answer of `terms`."""
        return self.boosts @ parts / parts.sum(axis=0)


def fit_chance(matrix: csr_array, themes: np.ndarray) -> Arrays:
    """How close to each other a few films from one history come when they are drawn at random."""
    dice, starts, levels = np.random.default_rng(0), matrix.indptr, np.ones(len(_DRAWN))
    for place, size in enumerate(_DRAWN):
        if len(able := np.flatnonzero(np.diff(starts) >= size)):
            histories = (matrix.indices[starts[one] : starts[one + 1]] for one in dice.choice(able, _DRAWS))
            drawn = themes[np.array([dice.choice(films, size, replace=False) for films in histories])]
            closest = (drawn @ drawn.mT * (1 - np.eye(size))).max(axis=2).mean(axis=1)
            levels[place] = np.quantile(closest, _BY_CHANCE)
    return {"focus.chance": levels}


def focus_of(weights: np.ndarray, themes: np.ndarray, chances: np.ndarray) -> float:
    """From 0 to 1: how much more alike these films are than chance would have them."""
    count, own = float(weights.sum()), float(weights @ weights)
    if not count:
        return 0
    likeness = themes @ themes.T
    likeness.ravel()[:: len(likeness) + 1] = 0
    agreement = float(weights @ likeness @ weights) / (count * count - own + _FEW_PAIRS)
    # Only top marks weigh over 1. Whoever gives nothing else is listing favourites, and even one is a theme.
    favourites = _ramp(own / count, 1.05, 1.1) * _FAVOURITES
    chance = float(np.interp(len(weights), _DRAWN, chances))
    closest = float(weights @ likeness.max(axis=1)) / count
    several = _ramp(closest, chance, chance + _PLAINLY_CLOSER) * _ramp(count, 2, 4) * _ramp(count, 20, 8)
    return max(_ramp(agreement, _CHANCE_AGREEMENT, _FULL_AGREEMENT), several, favourites)


def fading(films: int) -> float:
    return _ramp(films, LONGEST, _SHORT)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)
