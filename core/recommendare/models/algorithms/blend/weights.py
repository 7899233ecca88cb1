"""The signals that "would watch" adds up, and how much each counts.

The weights were chosen for the top ten on validation parts of four data sets at once. Learning them anew
at each fit gained under 1%, and doubled its time.
"""

import numpy as np

CROWD = slice(0, 3)
TASTE, CIRCLE, TOGETHER, LINKS, KIN, GROUP, THEMES = range(3, 10)
"""`THEMES` is the first of four, one for each aspect of a theme."""
FROM_RATINGS = [TASTE, CIRCLE, TOGETHER, LINKS, KIN, THEMES, THEMES + 3]
"""The personal signals that rest on who watched what, and not on the catalogue."""

_SHORT, _LONG = np.array(
    [
        # With no history, and with a very long one.
        (1.2, 0.6),  # the size of the film's audience
        (-0.3, -0.55),  # the share that liked it, which "would like" counts a second time
        (0.4, 0.4),  # the size beyond that of the usual film's audience
        (0.2, 1.05),  # taste
        (0.9, 0.15),  # circle
        (0.45, 1.3),  # together
        (0.5, 0.6),  # links
        (0.1, 0.3),  # kin
        (3.5, 2.0),  # group
        (1.0, 7.0),  # theme: audience
        (2.8, 5.0),  # theme: genres
        (1.5, 2.3),  # theme: era
        (0.5, 5.0),  # theme: fame
    ],
    np.float32,
).T
_HALF_LONG = 25
_TRUST_GROWS = (3, 40)


def trust(mean_history: float) -> float:
    """From 0 to 1: how far who-watched-what is to be believed. Over short histories it is mostly chance."""
    return float(np.interp(mean_history, _TRUST_GROWS, (0.05, 1)))


def weights_for(films: np.ndarray) -> np.ndarray:
    """A row of weights for each length of history in a column."""
    return _SHORT + films / (films + _HALF_LONG) * (_LONG - _SHORT)
