"""The friend algorithms by name. To add one, write a scorer and add an entry to `ALGORITHMS`."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from recommendare.errors import InputError, RecommendareError, format_unknown_name
from recommendare.graph import scorers
from recommendare.graph.candidates import Candidates, Scorer
from recommendare.graph.graph import Graph
from recommendare.graph.learned import ArrayCache, LearnedConfig, fit_learned_scorer
from recommendare.graph.scorers import FittedScorer, ScoreTerms
from recommendare.plugins import load_plugins
from recommendare.progress import Progress, ignore_progress
from recommendare.results.friends import format_decimal

ENTRY_POINT_GROUP = "recommendare.friend_algorithms"


@dataclass(frozen=True)
class AlgorithmEntry:
    """A friend algorithm. `implementation` is a scorer, or a function that trains one on a graph."""

    name: str
    summary: str
    implementation: FittedScorer | Callable[[Graph, Progress, ArrayCache | None], FittedScorer]

    @property
    def needs_training(self) -> bool:
        return not isinstance(self.implementation, FittedScorer)

    def fit(
        self, graph: Graph, progress: Progress = ignore_progress, cache: ArrayCache | None = None
    ) -> FittedScorer:
        """Return the scorer for `graph`. Trained parameters are read from `cache`, and saved to it."""
        if isinstance(self.implementation, FittedScorer):
            return self.implementation
        return self.implementation(graph, progress, cache)


def create_learned_entry(config: LearnedConfig) -> AlgorithmEntry:
    summary = "Trained to find friendships hidden from this very graph"
    return AlgorithmEntry("learned", summary, partial(fit_learned_scorer, config))


ALGORITHMS = {
    entry.name: entry
    for entry in (
        AlgorithmEntry("common-friends", "The number of mutual friends", scorers.COMMON_FRIENDS),
        AlgorithmEntry("influence", "A mutual friend with n friends counts 1/n", scorers.INFLUENCE),
        AlgorithmEntry("adamic-adar", "A mutual friend with n friends counts 1/ln n", scorers.ADAMIC_ADAR),
        AlgorithmEntry("jaccard", "Mutual friends, as a share of the friends of either", scorers.JACCARD),
        create_learned_entry(LearnedConfig()),
    )
}


@cache
def load_algorithms() -> dict[str, AlgorithmEntry]:
    """Return the built-in algorithms, followed by the installed plug-ins."""
    return ALGORITHMS | {entry.name: entry for entry in load_plugins(ENTRY_POINT_GROUP, _adapt_plugin)}


def get_algorithm(name: str) -> AlgorithmEntry:
    """Return an algorithm by its case-insensitive name, or raise `InputError`."""
    key = str(name).strip().lower()
    # Built-in algorithms are checked first, because scanning the entry points would slow every command.
    if entry := ALGORITHMS.get(key) or load_algorithms().get(key):
        return entry
    raise InputError(format_unknown_name("friend algorithm", name, load_algorithms()), "algorithm")


def resolve_algorithm_name(name: str) -> str:
    return get_algorithm(name).name


def resolve_algorithm_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the canonical names without duplicates. `all` expands to every algorithm."""
    resolved: list[str] = []
    for name in [names] if isinstance(names, str) else names:
        resolved += load_algorithms() if str(name).lower() == "all" else [resolve_algorithm_name(name)]
    return tuple(dict.fromkeys(resolved))


def _adapt_plugin(name: str, scorer: Any) -> AlgorithmEntry:
    if not (callable(scorer) and (docstring := inspect.getdoc(scorer))) or name.lower() in ALGORITHMS:
        raise TypeError("it must be a function with a docstring, and its name must not be built in")
    implementation = FittedScorer(partial(_call_plugin, name, scorer), _explain_plugin_score)
    return AlgorithmEntry(name.lower(), docstring.splitlines()[0], implementation)


def _call_plugin(name: str, scorer: Scorer, candidates: Candidates) -> np.ndarray:
    # This also generates the candidates, so a plug-in does not have to call `total`.
    expected_shape = scorers.score_common_friends(candidates).shape
    try:
        scores = np.array(scorer(candidates), float)
    except Exception as error:
        raise RecommendareError(f"{name} raised {type(error).__name__}: {error}"[:300]) from error
    if scores.shape != expected_shape or not (np.isfinite(scores) & (scores >= 0)).all():
        raise RecommendareError(f"{name} must give each candidate one finite score of 0 or more.")
    return scores


def _explain_plugin_score(terms: ScoreTerms) -> str:
    return f"{format_decimal(terms.score)}, with {terms.format_mutual_count()} ({terms.format_terms()})"
