"""A unit vector for each film, of its audience, genres, era and fame, measured from the usual film."""

import numpy as np

from recommendare.data import Arrays
from recommendare.models.linalg import normalize_rows
from recommendare.progress import Progress

# Of audience, genres, era and fame.
_ASPECT_SIZES = (1.0, 1.0, 0.6, 0.35)
# Eras are bells over the logarithm of a film's age, so a few recent years span as much as two old decades.
_ERAS, _ERA_WIDTH, _YOUNGEST = np.linspace(1.6, 4.8, 12), 0.28, 5
_FAMES, _FAME_WIDTH = np.linspace(0, 1, 6), 0.17
# With this many ratings, a film's audience is half known.
_HALF_KNOWN = 4
_RARITY = 0.5
_KIN, _LEAST_KINSHIP, _BLOCK = 30, 0.4, 500


def fit_themes(directions: np.ndarray, counts: np.ndarray, genres: np.ndarray, years: np.ndarray) -> Arrays:
    newest = np.array([_newest(years, counts)])
    fame = np.log1p(counts) / np.log1p(max(counts.max(), 1))
    # A rare genre says more than a common one.
    rarity = ((counts @ genres + 1) / (counts.sum() + 1) + 0.02) ** -_RARITY
    raw = _aspects(directions, genres * rarity, years - newest, years > 0, fame)
    usual = np.concatenate([counts @ part / max(counts @ part.any(axis=1), 1) for part in raw])
    aspects = np.repeat(np.arange(len(raw)), [part.shape[1] for part in raw])
    parts = {
        "themes.newest": newest,
        "themes.usual": usual,
        "themes.rarity": rarity,
        "themes.aspects": aspects,
    }
    return parts | {"themes": _joined(parts, raw, counts)}


def added_themes(parts: Arrays, genres: np.ndarray, years: np.ndarray) -> np.ndarray:
    """The themes of films that nobody had rated at the fit."""
    nothing = np.zeros(len(years))
    directions = np.zeros((len(years), int((parts["themes.aspects"] == 0).sum())))
    raw = _aspects(
        directions, genres * parts["themes.rarity"], years - parts["themes.newest"], years > 0, nothing
    )
    return _joined(parts, raw, nothing)


def _newest(years: np.ndarray, counts: np.ndarray) -> float:
    """The catalogue's present, which one mistyped year must not move."""
    dated = years[(years > 0) & (counts > 0)]
    return float(np.quantile(dated, 0.995)) if len(dated) else float(years.max())


def _aspects(
    directions: np.ndarray, genres: np.ndarray, years: np.ndarray, dated: np.ndarray, fame: np.ndarray
) -> list[np.ndarray]:
    """`years` count from the newest. An aspect that is unknown for a film is all zero."""
    ages = np.log(_YOUNGEST - years.clip(-120, 0))
    eras = _bells(ages, _ERAS, _ERA_WIDTH) * dated[:, None]
    fames = _bells(fame, _FAMES, _FAME_WIDTH) * (fame > 0)[:, None]
    return [normalize_rows(part.astype(np.float32)) for part in (directions, genres, eras, fames)]


def _bells(values: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((values[:, None] - centres) / width) ** 2)


def _joined(parts: Arrays, raw: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    aspects = parts["themes.aspects"]
    known = np.stack([part.any(axis=1) for part in raw], axis=1) * np.array(_ASPECT_SIZES, np.float32)
    known[:, 0] *= counts / (counts + _HALF_KNOWN)
    return normalize_rows((np.hstack(raw) - parts["themes.usual"].astype(np.float32)) * known[:, aspects])


def fit_kin(themes: np.ndarray, counts: np.ndarray, known: int, progress: Progress) -> Arrays:
    """Each film's closest themes among the `known` most rated films, with strengths from 0 to 1."""
    targets = np.argsort(-counts, kind="stable")[:known]
    width = min(_KIN, len(targets))
    films, strengths = np.zeros((len(themes), width), np.int32), np.zeros((len(themes), width), np.float32)
    for first in range(0, len(themes), _BLOCK):
        progress("Finding films of a kind", first, len(themes))
        rows = slice(first, first + _BLOCK)
        likeness = themes[rows] @ themes[targets].T
        likeness[np.arange(len(themes))[rows, None] == targets] = 0
        closest = np.argpartition(likeness, -width, axis=1)[:, -width:]
        films[rows], strengths[rows] = targets[closest], np.take_along_axis(likeness, closest, axis=1)
    strengths = ((strengths - _LEAST_KINSHIP) / (1 - _LEAST_KINSHIP)).clip(0) ** 2
    return {"kin.films": films, "kin.strengths": strengths}
