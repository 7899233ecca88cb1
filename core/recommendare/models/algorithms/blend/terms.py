"""A score, split exactly among the person's own films and the other things it rests on."""

from typing import NamedTuple

import numpy as np

from recommendare.data import Viewer
from recommendare.models.algorithms.blend.evidence import log_chance_of_like
from recommendare.models.algorithms.blend.neighbours import bent
from recommendare.models.algorithms.blend.watch import Reading, Watch, log_lifts
from recommendare.models.algorithms.blend.weights import CIRCLE, CROWD, GROUP, KIN, TASTE
from recommendare.models.algorithms.factors import Factors


class Terms(NamedTuple):
    """Each has a column for each film, and together they add up to its score."""

    own: np.ndarray
    """A row for each of the viewer's films: what it adds to would-watch and to would-like."""
    stated: np.ndarray
    circle: np.ndarray
    group: np.ndarray
    crowd: np.ndarray
    acclaim: np.ndarray
    """Would-like before the viewer's ratings are heard."""

    @property
    def total(self) -> np.ndarray:
        return self.own.sum(axis=0) + self.stated + self.circle + self.group + self.crowd + self.acclaim


def split(watch: Watch, reading: Reading, factors: Factors, viewer: Viewer, films: np.ndarray) -> Terms:
    weights, own = reading.weights, viewer.films
    drawn, averse = reading.drawn.T, reading.averse.T
    themes, lifts, (weight,) = watch.themes[films].T, watch.lifts[films].T, weights

    scales = drawn * reading.liked_scale + averse * reading.disliked_scale
    terms = watch.themes[own] * scales @ themes
    tastes = watch.tastes[own] @ lifts * (drawn * reading.taste_scale)
    terms += _shared_out(tastes, weight[TASTE] * log_lifts(tastes.sum(axis=0)))
    strengths = {signal: table.between(own, films) for signal, table in watch.tables.items()}
    for signal, between in strengths.items():
        given = between * drawn
        terms += _shared_out(given, weight[signal] * bent(given.sum(axis=0)))
    terms += strengths[KIN] * (averse * reading.kin_scale)
    for theme in reading.focused:
        effects, parts = theme.terms(watch.themes, films)
        terms[own.searchsorted(theme.films)] += _shared_out(parts, effects + theme.boosted(parts))

    shares, (means, deviations) = (
        factors.compute_contributions(viewer, films).T,
        factors.predict_moments(viewer, films),
    )
    with_and_without = np.array([means, means - shares.sum(axis=0)])
    like, acclaim = log_chance_of_like(with_and_without, deviations, watch.scale)
    return Terms(
        own=terms + _shared_out(shares, like - acclaim),
        stated=watch.from_stated(reading, films)[0] if reading.stated.any() else np.zeros(len(films)),
        circle=weight[CIRCLE] * log_lifts(reading.circles[0] @ lifts),
        group=weight[GROUP] * (reading.groups[0] @ themes),
        crowd=watch.crowd[films] @ weight[CROWD],
        acclaim=acclaim,
    )


def _shared_out(parts: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Each column's sum had this effect, which is shared in proportion among its parts."""
    sums = parts.sum(axis=0)
    return parts * (effects / np.where(sums == 0, 1, sums))
