"""How alike films are, whoever is asking."""

import numpy as np

from recommendare.models.algorithms.blend.focus import Theme
from recommendare.models.algorithms.blend.watch import Watch

_THEME, _LINKS, _CROWD, _APPROVAL = 10.0, 0.6, 0.2, 0.5
# A link of this strength takes a likeness a quarter of the way to 1.
_STRONG_LINK = 40
_LINK_SCALE = 10


def similar(watch: Watch, films: np.ndarray) -> np.ndarray:
    """Among films that are equally alike, the better known and better liked come first."""
    theme = Theme(0, films, np.ones(len(films), np.float32), _THEME, np.zeros(len(films)))
    logits = theme.terms(watch.themes, slice(None))[0]
    if (linked := watch.links.spread(np.ones((1, len(films))), films)) is not None:
        logits += _LINKS * np.log1p(_beyond_fame(watch, linked[0], slice(None)) / len(films))
    return logits + watch.crowd @ np.array([_CROWD, _APPROVAL, 0], np.float32)


def likeness(watch: Watch, films: np.ndarray) -> np.ndarray:
    themes, links = watch.themes[films], _beyond_fame(watch, watch.links.between(films, films), films)
    links = np.maximum(links, links.T)
    apart = (1 - (themes @ themes.T).clip(0, 1)) * (1 - links / (links + _STRONG_LINK) / 2)
    return np.where(films[:, None] == films, 1, 1 - apart)


def _beyond_fame(watch: Watch, strengths: np.ndarray, targets: np.ndarray | slice) -> np.ndarray:
    """A famous film lies near everything, so a link to it says less."""
    shares = np.exp(watch.crowd[targets, 0]) / len(watch.crowd)
    return strengths / (_LINK_SCALE * (shares + 1e-3))
