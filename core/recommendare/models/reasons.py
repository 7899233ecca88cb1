"""Text for the reasons and explanations that several models share."""

from collections.abc import Callable

import numpy as np

from recommendare.data import MovieData, Viewer
from recommendare.records import Scale
from recommendare.results import Reason
from recommendare.text import format_count
from recommendare.top_k import select_top_k

_MAX_POSITIVE_REASONS = 3
_MAX_TABLE_ROWS = 8
# A contribution below this fraction of the largest one is not a reason.
_MIN_RELATIVE_CONTRIBUTION = 0.15


def build_contribution_reasons(
    data: MovieData, viewer: Viewer, contributions: np.ndarray
) -> list[list[Reason]]:
    """Return, for each scored movie, the rated movies that raise it most and the one that lowers it most.

    `contributions` has the term that each rating adds to each score, shape (rated movies, scored movies).
    """
    reasons: list[list[Reason]] = [[] for _ in range(contributions.shape[1])]
    if not len(contributions):
        return reasons
    # One sort gives both ends of every column.
    rows = np.argsort(-contributions, axis=0, kind="stable")
    if len(rows) > _MAX_POSITIVE_REASONS:
        rows = np.vstack([rows[:_MAX_POSITIVE_REASONS], rows[-1:]])
    weights = np.take_along_axis(contributions, rows, axis=0)
    is_shown = np.abs(weights) > _MIN_RELATIVE_CONTRIBUTION * np.abs(weights).max(axis=0)
    is_shown[_MAX_POSITIVE_REASONS:] &= weights[_MAX_POSITIVE_REASONS:] < 0
    shown = (is_shown.T.nonzero()[0], rows.T[is_shown.T], weights.T[is_shown.T])
    for column, row, weight in zip(*(array.tolist() for array in shown), strict=True):
        movie = data.films[viewer.films.item(row)]
        text = _format_reason(movie.name, viewer.values.item(row), weight, data.scale)
        reasons[column].append(Reason(text, weight, movie.id))
    return reasons


def build_contribution_rows(
    data: MovieData, viewer: Viewer, contributions: np.ndarray, format_term: Callable[[float], str]
) -> list[tuple[str, str, str]]:
    """Return (title, rating, term) rows for the largest `contributions`, then one row for all the others."""
    shown = select_top_k(np.abs(contributions), _MAX_TABLE_ROWS)
    rows = []
    for index in shown[np.argsort(-contributions[shown], kind="stable")]:
        title = data.films[int(viewer.films[index])].name
        rows.append((title, _format_rating(viewer.values[index]), format_term(contributions[index])))
    if len(others := np.delete(contributions, shown)):
        rows.append((format_count(len(others), "other film"), "", format_term(others.sum())))
    return rows


def describe_clipping(prediction: float, scale: Scale) -> str:
    """Return a suffix for a reason that states the unclipped `prediction`, if clipping changes it."""
    clipped = min(max(prediction, scale.lowest), scale.highest)
    return "" if round(clipped, 2) == round(prediction, 2) else f" (clipped to {clipped:g})"


def describe_mean_rating(data: MovieData, movie: int) -> str:
    """Return the mean and the number of ratings of a movie that has some."""
    totals = data.ratings.totals
    count = int(totals.movie_counts[movie])
    return f"averages {totals.movie_sums[movie] / count:.1f} over {format_count(count, 'rating')}"


def describe_like_count(data: MovieData, movie: int) -> str:
    return f"liked by {format_count(int(data.ratings.totals.movie_likes[movie]), 'person', 'people')}"


def _format_reason(title: str, rating: float, weight: float, scale: Scale) -> str:
    if weight < 0:
        return f"you gave {title} {_format_rating(rating)}, which lowers it"
    if rating <= scale.dislike_threshold:
        return f"unlike {title}, which you gave {_format_rating(rating)}"
    return f"you gave {title} {_format_rating(rating)}"


def _format_rating(rating: float) -> str:
    # A rating of 0 is stored as a tiny positive number.
    return f"{round(rating, 6):.3g}"
