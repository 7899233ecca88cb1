"""The `blend` algorithm: the probability of watching a movie times the probability of liking it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any

import numpy as np

from recommendare.data import Arrays, MovieData, Viewer
from recommendare.models.algorithms.blend import kinship, terms, wording
from recommendare.models.algorithms.blend.evidence import log_chance_of_like
from recommendare.models.algorithms.blend.questions import question_scores
from recommendare.models.algorithms.blend.watch import Reading, Watch
from recommendare.models.algorithms.factors import Factors, FactorsConfig
from recommendare.models.base import FittedModel, Penalty, TrainingData
from recommendare.progress import Progress
from recommendare.results import ExplanationStep, Reason
from recommendare.validation import Range
lazy from recommendare.models.algorithms.blend.fitting import fit_watch


@dataclass(frozen=True, kw_only=True)
class BlendConfig(FactorsConfig):
    """Hyperparameters of `blend`. The inherited fields configure its `factors` model.

    Attributes:
        sample: Scales the sizes above which a step of the fit reads only a sample of the ratings.
        max_cooccurrence_movies: The number of most rated movies in the EASE regression, at `sample` 1.
    """

    sample: Annotated[float, Range(0.01, 100)] = 1.0
    max_cooccurrence_movies: Annotated[int, Range(10, 10_000)] = 1500


class Blend(FittedModel[BlendConfig]):
    name = "blend"
    summary = "Films you would both watch and like; the most accurate"
    config_type = BlendConfig
    defaults = frozendict(sample=BlendConfig.sample)
    dependencies = frozendict(factors=Factors)
    scoring_settings = frozenset(field.name for field in fields(FactorsConfig))
    revision = 4

    def __init__(
        self,
        data: MovieData,
        settings: Mapping[str, Any],
        get_parts: Callable[[FittedModel], Arrays],
        factors: Factors,
    ) -> None:
        super().__init__(data, settings, get_parts)
        self._factors = factors

    def fit(self, training: TrainingData, progress: Progress) -> Arrays:
        return fit_watch(training, self.config.sample, self.config.max_cooccurrence_movies, progress)

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        return self._factors.predict(viewer, films)

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray) -> np.ndarray:
        return self._factors.predict_pairs(users, movies)

    def predict_intervals(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._factors.predict_intervals(viewer, movies)

    def score(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        """Return the logarithm of would-watch times would-like."""
        _, logits = self._read_history(viewer)
        return logits[films] + log_chance_of_like(
            *self._factors.predict_moments(viewer, films), self.data.scale
        )

    def ceilings(self, users: np.ndarray) -> tuple[np.ndarray, Penalty]:
        """Would-like is at most 1, so would-watch is an upper bound."""
        watch, data = self._get_watch_model(), self.data
        logits = watch.logits(
            watch.read_many(data.ratings.get_user_rows(users), data.users.attributes, users)
        )
        predictions = self._factors.predict_batch(users)

        def compute_penalties(rows: np.ndarray, movies: np.ndarray) -> np.ndarray:
            return -log_chance_of_like(*predictions.predict_moments(rows, movies), data.scale)

        return logits, compute_penalties

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        return wording.reasons(self.data, viewer, movies, self.decompose_scores(viewer, movies))

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        steps = wording.workings(self.data, viewer, self.decompose_scores(viewer, np.array([movie])))
        return steps + self._factors.workings(viewer, movie)

    def decompose_scores(self, viewer: Viewer, movies: np.ndarray) -> terms.Terms:
        """Return each movie's score as terms that add up to it."""
        reading, _ = self._read_history(viewer)
        return terms.split(self._get_watch_model(), reading, self._factors, viewer, movies)

    def score_similar_movies(self, seeds: np.ndarray) -> np.ndarray:
        """Return every movie's similarity score for the movies in `seeds`. It depends on no user."""
        return kinship.similar(self._get_watch_model(), np.unique(seeds))

    def compute_movie_similarities(self, movies: np.ndarray) -> np.ndarray:
        return kinship.likeness(self._get_watch_model(), movies)

    def score_questions(self, viewer: Viewer, unseen: np.ndarray) -> np.ndarray:
        """Return every movie's score as the next question. The viewer has not seen the movies in `unseen`."""
        information_gain = partial(self._factors.compute_information_gain, viewer)
        return question_scores(
            self._get_watch_model(), self.data.users.attributes, viewer, unseen, information_gain
        )

    def _get_watch_model(self) -> Watch:
        parts, catalogue = self.parts, self.data.films
        return self._cache.get_or_compute(
            Watch,
            lambda: Watch(parts, self.data.scale, catalogue.genres, catalogue.years),
            depends_on=(parts, catalogue.genres),
        )

    def _read_history(self, viewer: Viewer) -> tuple[Reading, np.ndarray]:
        def compute() -> tuple[Reading, np.ndarray]:
            reading = watch.read_one(
                viewer.films, viewer.values, self.data.users.attributes, viewer.user_index
            )
            return reading, watch.logits(reading)[0]

        watch = self._get_watch_model()
        return viewer.get_or_compute(watch, compute)
