"""A score's terms, put into words and tables."""

import numpy as np

from recommendare.data import MovieData, Viewer
from recommendare.models.algorithms.blend.terms import Terms
from recommendare.models.reasons import build_contribution_reasons, build_contribution_rows
from recommendare.results import ExplanationStep, Reason
from recommendare.text import format_count

# A term of fewer points goes unsaid.
_WORTH_SAYING = 0.1


def reasons(data: MovieData, viewer: Viewer, films: np.ndarray, terms: Terms) -> list[list[Reason]]:
    """What lifts a film for this person, the largest first. Then the crowd, and what lowers it."""
    found = build_contribution_reasons(data, viewer, terms.own)
    others = (terms.stated, terms.circle, terms.group, terms.crowd)
    for film, why, stated, circle, group, crowd in zip(
        films.tolist(), found, *(term.tolist() for term in others), strict=True
    ):
        if stated > _WORTH_SAYING:
            genres = data.films.decode_genres(
                data.films.genres[film] & data.users.attributes.likes[viewer.user_index]
            )
            why.append(Reason(f"you like {' and '.join(genres[:2])}", stated))
        if group > _WORTH_SAYING and len(why) < 3:
            why.append(Reason("popular with people like your profile", group))
        why.sort(key=lambda reason: -reason.weight)
        lifts = sum(reason.weight > 0 for reason in why)
        if circle > _WORTH_SAYING and 0 < lifts < 3:
            why.insert(lifts, Reason("liked by people with your taste", circle))
        elif not lifts:
            why.insert(0 if crowd > 0 else len(why), Reason(_standing(data, film), crowd))
    return found


def _standing(data: MovieData, film: int) -> str:
    totals = data.ratings.totals
    if not totals.movie_counts[film]:
        return "nobody has rated it yet"
    viewers = format_count(int(totals.movie_counts[film]), "viewer")
    return f"liked by {int(totals.movie_likes[film]):,} of {viewers}"


def workings(data: MovieData, viewer: Viewer, terms: Terms) -> list[ExplanationStep]:
    """For terms of one film. The person's own films come first: a small screen shows little else."""
    found = []
    if len(viewer.films):
        own = tuple(build_contribution_rows(data, viewer, terms.own[:, 0], _points))
        found.append(ExplanationStep("Because you rated", ("", "gave", "points"), own))
    parts = {
        "Your ratings": terms.own.sum(axis=0),
        "Your stated likes": terms.stated,
        "People with your taste": terms.circle,
        "Your profile": terms.group,
        "Its audience": terms.crowd,
        "Its ratings": terms.acclaim,
    }
    rows = tuple((name, _points(term[0])) for name, term in parts.items() if abs(term[0]) >= 0.005)
    note = "Points order the list. They count how likely you are both to watch a film and to like it."
    return [*found, ExplanationStep(f"Blend: {terms.total[0]:.2f} points", rows=rows, note=note)]


def _points(term: float) -> str:
    return f"{term:+.2f}"
