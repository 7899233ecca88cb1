"""The classic link prediction scores, each with an explanation that can be checked by hand."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from recommendare.graph.candidates import Candidates, Scorer
from recommendare.graph.graph import Graph
from recommendare.results.friends import format_decimal
from recommendare.text import format_count
from recommendare.top_k import select_top_k

_MAX_TERMS = 12


class ScoreTerms(NamedTuple):
    """The inputs of one candidate's score."""

    mutual_friends: list[tuple[str, int]]
    """(label, degree) pairs. If there are many mutual friends, only those of lowest degree."""
    mutual_count: int
    user_degree: int
    candidate_degree: int
    score: float

    @classmethod
    def from_graph(
        cls, graph: Graph, user: int, candidate: int, score: float, get_label: Callable[[int], str]
    ) -> ScoreTerms:
        listed = mutual = graph.find_mutual_friends(user, candidate)
        if len(mutual) > _MAX_TERMS:
            listed = mutual[select_top_k(-graph.degrees[mutual], _MAX_TERMS)]
        terms = [(get_label(friend), int(graph.degrees[friend])) for friend in listed.tolist()]
        return cls(terms, len(mutual), int(graph.degrees[user]), int(graph.degrees[candidate]), score)

    def format_terms(self, template: str = "{label}", separator: str = ", ") -> str:
        """Join `template`, filled with the `label` and `degree` of each mutual friend."""
        terms = [
            # Without the "#", a numeric label would read as part of the sum.
            template.format(label=f"#{label}" if label.isdigit() else label, degree=degree)
            for label, degree in self.mutual_friends
        ]
        if omitted_count := self.mutual_count - len(terms):
            terms.append(f"{omitted_count:,} more")
        return separator.join(terms)

    def format_mutual_count(self) -> str:
        return format_count(self.mutual_count, "mutual friend")


type Explainer = Callable[[ScoreTerms], str]


class FittedScorer(NamedTuple):
    """A scorer that is ready for use. `note` is set if it is the fallback of another algorithm."""

    scorer: Scorer
    explain: Explainer
    note: str = ""


def score_common_friends(candidates: Candidates) -> np.ndarray:
    return candidates.total(np.ones_like)


def explain_common_friends(terms: ScoreTerms) -> str:
    return f"{terms.format_mutual_count()}: {terms.format_terms()}"


def score_influence(candidates: Candidates) -> np.ndarray:
    """Return the resource allocation index (Zhou, Lü and Zhang, 2009): the sum of 1 / degree."""
    return candidates.total(lambda degrees: 1 / degrees)


def explain_influence(terms: ScoreTerms) -> str:
    steps = [terms.format_terms("1/{degree} {label}", " + "), format_decimal(terms.score)]
    exact_sum = sum(Fraction(1, degree) for _, degree in terms.mutual_friends)
    if 1 < terms.mutual_count == len(terms.mutual_friends) and 1 < exact_sum.denominator < 1000:
        steps.insert(1, str(exact_sum))
    return " = ".join(steps)


def score_adamic_adar(candidates: Candidates) -> np.ndarray:
    """Return the index of Adamic and Adar (2003): the sum of 1 / ln(degree)."""
    # A user of degree 1 is never a mutual friend, so that weight only has to be finite.
    return candidates.total(lambda degrees: 1 / np.log(np.maximum(degrees, 2)))


def explain_adamic_adar(terms: ScoreTerms) -> str:
    return f"{terms.format_terms('1/ln({degree}) {label}', ' + ')} = {format_decimal(terms.score)}"


def score_jaccard(candidates: Candidates) -> np.ndarray:
    mutual_counts = score_common_friends(candidates)
    return mutual_counts / (candidates.own_degrees + candidates.their_degrees - mutual_counts)


def explain_jaccard(terms: ScoreTerms) -> str:
    union_size = f"({terms.user_degree} + {terms.candidate_degree} − {terms.mutual_count})"
    score = format_decimal(terms.score)
    return f"{terms.mutual_count} mutual ({terms.format_terms()}) / {union_size} = {score}"


COMMON_FRIENDS = FittedScorer(score_common_friends, explain_common_friends)
INFLUENCE = FittedScorer(score_influence, explain_influence)
ADAMIC_ADAR = FittedScorer(score_adamic_adar, explain_adamic_adar)
JACCARD = FittedScorer(score_jaccard, explain_jaccard)
