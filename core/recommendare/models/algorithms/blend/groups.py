"""What people of one age, gender or occupation lean toward."""

import numpy as np

from recommendare.data import Arrays, UserAttributes

_AGE_BANDS = np.array([0, 18, 22, 27, 35, 45, 55])
_TRAITS = ("groups.ages", "groups.genders", "groups.occupations")
# A group's leaning is shrunk as if this many average people had joined it.
_DAMPING = 40


def fit_groups(traits: UserAttributes, people: np.ndarray, leanings: np.ndarray) -> Arrays:
    """`leanings` has a row for each of `people`. Each table ends in a row of zeros, for the unknown."""
    left, parts = leanings - leanings.sum(axis=0) / max(len(people), 1), {}
    for name, codes in zip(_TRAITS, _codes(traits, people), strict=True):
        known = codes >= 0
        table = np.zeros((codes.max(initial=-1) + 2, leanings.shape[1]), np.float32)
        np.add.at(table, codes[known], left[known])
        table /= np.bincount(codes[known], minlength=len(table))[:, None] + _DAMPING
        left, parts[name] = left - table[codes], table
    return parts


def group_leanings(parts: Arrays, traits: UserAttributes, people: np.ndarray) -> np.ndarray:
    ages, genders, occupations = (
        parts[name].take(np.minimum(codes, len(parts[name]) - 1, dtype=np.intp), axis=0)
        for name, codes in zip(_TRAITS, _codes(traits, people), strict=True)
    )
    return ages + genders + occupations


def _codes(traits: UserAttributes, people: np.ndarray) -> tuple[np.ndarray, ...]:
    bands = _AGE_BANDS.searchsorted(traits.ages[people], "right") - 1
    return bands, traits.genders[people], traits.occupations[people]
