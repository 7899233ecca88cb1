"""Room in the list for each of a person's tastes.

Points alone give the whole top ten to the taste whose films are more famous, or more like one another.
"""

import numpy as np

from recommendare.models.algorithms.blend.focus import Theme

# Films this alike are of one taste, and it takes this many to make one.
_ONE_TASTE, _FEWEST = 0.4, 2
_LIST, _MOST_POINTS = 10, 4.0


def tastes_among(themes: np.ndarray) -> np.ndarray:
    """A row for each taste, marking its films: those joined by a chain of like ones."""
    joined = themes @ themes.T > _ONE_TASTE
    # For so few films, squaring is quicker than scipy's connected components, which are slow to import too.
    for _ in range(len(themes).bit_length()):
        joined = joined @ joined
    firsts = joined.argmax(axis=1) == np.arange(len(themes))
    return joined[firsts & (joined.sum(axis=1) >= _FEWEST)]


def lags(theme: Theme, tastes: np.ndarray, parts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each of the theme's films, the points by which its taste trails the leading one.

    A taste is measured at the last place that its share of the likes would give it in a top ten.
    `parts` are the theme's films by all films, and `points` are those of all films.
    """
    theirs = tastes.astype(np.float32) @ parts > parts.sum(axis=0) / 2
    theirs[:, theme.films] = False
    shares = tastes @ theme.weights / theme.weights.sum()
    levels = np.full(len(tastes), np.nan, np.float32)
    for taste, place in enumerate(np.rint(_LIST * shares).astype(int).tolist()):
        if 0 < place <= len(candidates := points[theirs[taste]]):
            levels[taste] = np.partition(candidates, -place)[-place]
    return np.nan_to_num(np.fmax.reduce(levels) - levels).clip(0, _MOST_POINTS) @ tastes
