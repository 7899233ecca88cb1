"""Would watch: the logarithm of how many times likelier a person is to pick a film than an average one.

It is a weighted sum of signals. The weights slide from those of a short history to those of a long one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays, UserAttributes, replace_values
from recommendare.models.algorithms.blend.balance import lags, tastes_among
from recommendare.models.algorithms.blend.evidence import COMPASS, aversion, interest
from recommendare.models.algorithms.blend.focus import LONGEST, Theme, fading, focus_of
from recommendare.models.algorithms.blend.groups import group_leanings
from recommendare.models.algorithms.blend.neighbours import Neighbours, Table
from recommendare.models.algorithms.blend.themes import added_themes
from recommendare.models.algorithms.blend.weights import (
    CIRCLE,
    CROWD,
    FROM_RATINGS,
    GROUP,
    KIN,
    LINKS,
    TASTE,
    THEMES,
    TOGETHER,
    weights_for,
)
from recommendare.models.linalg import normalize_rows
from recommendare.records import Scale

# Each sum over a person's films is divided by their number plus one of these.
_TASTE_DAMPING, _THEME_DAMPING = 0.3, 4
# The least that a lift can be, since the low-rank estimate of one may fall below 0.
_FLOOR = 0.1
_CIRCLE_SHARPNESS = 13
# At full focus: the weight of the shared theme of the likes, and of the duds.
_FOCUS, _DUD_FOCUS = 13.0, 7.0
# How much of the crowd's weight goes at full focus, and for someone who shuns famous films.
_FOCUS_QUIET, _SHUN_QUIET = 0.5, 0.6
# How much more famous than the likes, as a logarithm, the duds are where shunning starts and is full.
_SHUNNING = (0.35, 0.8)
_DUD_PUSH, _KIN_PUSH = 1.3, 2.0
_STATED, _STATED_HALF_LIFE = 3.0, 6


class Reading(NamedTuple):
    """What some people's ratings and profiles come to, a row each. A scale multiplies the sum above it."""

    films: np.ndarray | slice
    """The columns of `drawn` and `averse`."""
    drawn: np.ndarray | csr_array
    averse: np.ndarray | csr_array
    weights: np.ndarray
    tastes: np.ndarray
    taste_scale: np.ndarray
    circles: np.ndarray
    liked: np.ndarray
    """The sum of the themes of their films."""
    liked_scale: np.ndarray
    disliked: np.ndarray
    disliked_scale: np.ndarray
    kin_scale: np.ndarray
    focused: list[Theme]
    groups: np.ndarray
    stated: np.ndarray
    stated_scale: np.ndarray


class Watch:
    """The fitted parts, extended to the films added since."""

    def __init__(self, parts: Arrays, scale: Scale, genres: np.ndarray, years: np.ndarray) -> None:
        self.scale, self.genres = scale, genres
        # Plain views: arithmetic on a memory map's own class is slower.
        self.parts = parts = {name: np.asarray(part) for name, part in parts.items()}
        fitted = len(parts["tastes"])

        def extended(table: np.ndarray, rows: np.ndarray | float = 0) -> np.ndarray:
            added = np.broadcast_to(rows, (len(years) - fitted, table.shape[1])).astype(table.dtype)
            return np.concatenate([table, added]) if len(added) else table

        self.tastes, self.lifts = extended(parts["tastes"]), extended(parts["lifts"])
        self.themes = extended(parts["themes"], added_themes(parts, genres[fitted:], years[fitted:]))
        self.crowd = extended(parts["crowd"], parts["crowd.added"])
        self.links, self.kin = (
            Neighbours(extended(parts[f"{name}.films"]), extended(parts[f"{name}.strengths"]))
            for name in ("links", "kin")
        )
        together = Table(parts["together.films"], parts["together.weights"], len(years))
        self.tables: dict[int, Table | Neighbours] = {TOGETHER: together, LINKS: self.links, KIN: self.kin}
        self._aspects = THEMES + parts["themes.aspects"]
        self._trusts = np.ones(self._aspects.max() + 1, np.float32)
        self._trusts[FROM_RATINGS] = parts["trust"]
        # With no genres, a theme is little more than an audience.
        self._theme_trust = 1.0 if genres.any() else parts["trust"].item()
        # Summed over some films: their number, and how much more famous they are than the usual film.
        self._tally = np.stack([np.ones(len(years), np.float32), self.crowd[:, 0] - parts["crowd.usual"]], 1)

    def read_one(self, films: np.ndarray, values: np.ndarray, traits: UserAttributes, person: int) -> Reading:
        drawn, averse = interest(values, self.scale)[None], aversion(values, self.scale)[None]
        short = [(0, films, drawn[0], averse[0])] if len(films) < LONGEST else []
        return self._read(drawn, averse, films, short, traits, np.array([person]))

    def read_many(self, rows: csr_array, traits: UserAttributes, people: np.ndarray) -> Reading:
        likes, duds = interest(rows.data, self.scale), aversion(rows.data, self.scale)
        drawn, averse = replace_values(rows, likes).copy(), replace_values(rows, duds).copy()
        drawn.eliminate_zeros()
        averse.eliminate_zeros()
        spans = {
            row: slice(*rows.indptr[row : row + 2]) for row in np.flatnonzero(np.diff(rows.indptr) < LONGEST)
        }
        short = ((int(row), rows.indices[span], likes[span], duds[span]) for row, span in spans.items())
        return self._read(drawn, averse, slice(None), short, traits, people)

    def _read(
        self,
        drawn: np.ndarray | csr_array,
        averse: np.ndarray | csr_array,
        films: np.ndarray | slice,
        short: Iterable[tuple[int, np.ndarray, np.ndarray, np.ndarray]],
        traits: UserAttributes,
        people: np.ndarray,
    ) -> Reading:
        """The weights are people by `films`: dense for one person, sparse for many.

        `short` gives the row, the films and the two weights of each short history.
        """
        parts, themes, tally = self.parts, _rows(self.themes, films), _rows(self._tally, films)
        tastes, totals = drawn @ _rows(self.tastes, films), parts["totals"]
        bearings = normalize_rows(tastes[:, :COMPASS] * parts["compass"])
        circles = np.exp(_CIRCLE_SHARPNESS * bearings @ parts["circles.bearings"].T) @ parts["circles.tastes"]
        (likes, liked_fame), (duds, dud_fame) = ((given @ tally).T[..., None] for given in (drawn, averse))

        weights = weights_for(likes) * self._trusts
        shunning = (dud_fame - duds * liked_fame / (likes + 2)) / (duds + 3)
        weights[:, CROWD] *= np.interp(shunning, _SHUNNING, (1, 1 - _SHUN_QUIET))
        return Reading(
            films=films,
            drawn=drawn,
            averse=averse,
            weights=weights,
            tastes=tastes,
            taste_scale=1 / (np.maximum(tastes @ totals, 0)[:, None] + _TASTE_DAMPING),
            circles=circles / np.maximum(circles @ totals, 1e-6)[:, None],
            liked=drawn @ themes,
            liked_scale=weights.take(self._aspects, axis=1) / (likes + _THEME_DAMPING),
            disliked=averse @ themes,
            disliked_scale=-_DUD_PUSH * self._theme_trust / (duds + likes + 1),
            kin_scale=-_KIN_PUSH * self._theme_trust / np.maximum(duds, 1) ** 0.75,
            focused=[theme for history in short for theme in self._focus(*history, weights)],
            groups=group_leanings(parts, traits, people),
            stated=traits.likes[people],
            stated_scale=_STATED * _STATED_HALF_LIFE / (_STATED_HALF_LIFE + likes),
        )

    def _focus(
        self, row: int, films: np.ndarray, drawn: np.ndarray, averse: np.ndarray, weights: np.ndarray
    ) -> list[Theme]:
        """The themes in one short history. A theme among the likes quiets the crowd, in `weights`."""
        most, found = fading(len(films)) * self._theme_trust, []
        # A theme among the duds says less where they are few beside the likes.
        share = float(averse.sum()) / (len(films) + 1)
        for given, strength, quiet in ((drawn, _FOCUS, _FOCUS_QUIET), (averse, -_DUD_FOCUS * share, 0)):
            places = given.nonzero()[0]
            own, given = films[places], given[places]
            if focus := most * focus_of(given, self.themes.take(own, axis=0), self.parts["focus.chance"]):
                found.append(Theme(row, own, given, strength * focus, np.zeros(len(own), np.float32)))
                weights[row, CROWD] *= 1 - quiet * focus
        return found

    def logits(self, reading: Reading) -> np.ndarray:
        """People by films. It also fills in the `boosts` of the reading's themes."""
        weights = reading.weights
        leaning = reading.liked * reading.liked_scale
        leaning += reading.disliked * reading.disliked_scale + reading.groups * weights[:, GROUP, None]
        total = leaning @ self.themes.T
        total += weights[:, CROWD] @ self.crowd.T
        for signal, tastes in ((TASTE, reading.tastes * reading.taste_scale), (CIRCLE, reading.circles)):
            lifts = log_lifts(tastes @ self.lifts.T)
            lifts *= weights[:, signal, None]
            total += lifts
        for signal, table in self.tables.items():
            if (points := table.points(reading.drawn, reading.films, weights[:, signal, None])) is not None:
                total += points
        for theme in reading.focused:
            self._add_theme(theme, reading, total[theme.row])
        if (points := self.kin.spread(reading.averse, reading.films)) is not None:
            points *= reading.kin_scale
            total += points
        if reading.stated.any():
            total += self.from_stated(reading, slice(None))
        return total

    def _add_theme(self, theme: Theme, reading: Reading, points: np.ndarray) -> None:
        effects, parts = theme.terms(self.themes, slice(None))
        points += effects
        if theme.strength > 0 and len(tastes := tastes_among(self.themes.take(theme.films, axis=0))) > 1:
            # What the duds took from a taste is not made up.
            pushed = self.themes @ (reading.disliked[theme.row] * reading.disliked_scale[theme.row])
            theme.boosts[:] = theme.strength / _FOCUS * lags(theme, tastes, parts, points - pushed)
            points += theme.boosted(parts)

    def from_stated(self, reading: Reading, films: np.ndarray | slice) -> np.ndarray:
        """A second liked genre in a film adds less than the first."""
        liked = np.flatnonzero(reading.stated.any(axis=0))
        matches = reading.stated[:, liked].astype(np.float32) @ self.genres[films][:, liked].T
        return reading.stated_scale * matches**0.25


def _rows(table: np.ndarray, films: np.ndarray | slice) -> np.ndarray:
    return table[films] if isinstance(films, slice) else table.take(films, axis=0)


def log_lifts(excess: np.ndarray) -> np.ndarray:
    """From how far lifts lie above 1 to their logarithms, which the floor keeps finite. Works in place."""
    np.maximum(excess, -1, out=excess)
    excess *= 1 / (1 + _FLOOR)
    excess += 1
    return np.log(excess, out=excess)
