"""The base classes of movie models, of their hyperparameters and of their fitted parameters.

Users and movies are indices here, not ids. `docs/extending.md` is the public form of this contract, and
fixes the names `films`, `score_people`, `ceilings`, `workings` and `parts`.
"""

from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, fields
from functools import wraps
from typing import Annotated, Any, ClassVar, Protocol, Self, get_args

import numpy as np
from scipy.sparse import csr_array

from recommendare.cache import Cache
from recommendare.data import Arrays, MovieData, RatingMatrix, UserAttributes, Viewer
from recommendare.models.linalg import group_indices
from recommendare.progress import Progress
from recommendare.records import Scale
from recommendare.results import ExplanationStep, Reason
from recommendare.validation import Range, validate_fields

type Weight = Annotated[float, Range(0, 100)]
"""A multiplier of a feature or of a term of a score. 0 disables it."""
type PriorCount = Annotated[float, Range(1e-3, 1e6)]
"""A pseudo-count added to a denominator, which shrinks an estimate toward its prior."""
type Penalty = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps (rows, movies) of an upper-bound matrix to the amounts by which those cells exceed the scores."""

# Peak memory of `factors`, which needs the most.
_FIT_BYTES_PER_RATING = 62
_FIT_BYTES_PER_USER_OR_MOVIE = 3_000


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Base class of a model's hyperparameters. Each field is validated against its annotation."""

    def __post_init__(self) -> None:
        validate_fields(self)

    @classmethod
    def select_settings(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `settings` that are fields of this class."""
        return {field.name: settings[field.name] for field in fields(cls) if field.name in settings}


@dataclass(frozen=True, eq=False)
class Parameters:
    """Base class of a model's fitted parameters.

    A field is either `Annotated[np.ndarray, key]`, saved under that key, or another `Parameters` class.
    """

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        def read_field(field: Field[Any]) -> Any:
            annotation: Any = field.type
            if arguments := get_args(annotation):
                return arrays[arguments[1]]
            return annotation.from_arrays(arrays)

        return cls(*map(read_field, fields(cls)))

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {}
        for field in fields(self):
            value = getattr(self, field.name)
            arrays |= value.to_arrays() if isinstance(value, Parameters) else {get_args(field.type)[1]: value}
        return arrays


@dataclass(frozen=True)
class TrainingData:
    """A snapshot of the data for `FittedModel.fit`. Later edits do not affect it."""

    ratings: RatingMatrix  # `ratings.matrix()` has shape (users, movies).
    scale: Scale
    genres: np.ndarray  # Boolean, shape (movies, genres).
    years: np.ndarray  # Shape (movies,); 0 where unknown.
    tags: csr_array  # Counts, shape (movies, tags).
    user_attributes: UserAttributes  # Demographics and stated likes, a row for each user.
    times: np.ndarray | None = None  # Of the loaded ratings, aligned with `ratings.base.by_user.data`.

    @classmethod
    def from_data(cls, data: MovieData) -> Self:
        movies, attributes, times = data.films, data.users.attributes, data.dataset.ratings.times
        return cls(data.ratings, data.scale, movies.genres, movies.years, movies.tags, attributes, times)


class Model[ConfigT: ModelConfig = Any]:
    """Base class of a movie algorithm.

    A model scores from the viewer's current ratings, and returns NaN for a movie that it cannot score.
    The caller applies the filters, the fallback, clipping and tie-breaking.

    Attributes:
        name: The unique name of the algorithm.
        summary: A one-line description, shown in pickers.
        defaults: The settings that pickers and experiments offer, with their default values.
        config_type: The class of `config`. Each of its fields is also accepted as a setting.
        dependencies: The models that the constructor takes, by parameter name. One whose config class is
            a base of `config_type` receives the settings that they share.
        fallback: The model that predicts where this one returns NaN. None means the baseline.
        predicts_ratings: False for a model that only ranks: it defines `score` and not `predict`.
        data: The current movies, users and ratings.
        settings: `defaults`, updated with the caller's values.
        config: The settings as a typed object.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = frozendict()
    config_type: ClassVar[type[Any]] = ModelConfig
    dependencies: ClassVar[Mapping[str, type[Model]]] = frozendict()
    fallback: ClassVar[type[Model] | None] = None
    predicts_ratings: ClassVar[bool] = True
    scores_are_predictions: ClassVar[bool] = True  # `score` is the default, so a list needs no second call.
    supports_batch_prediction: ClassVar[bool] = False
    supports_batch_scoring: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # The plug-in contract gives these methods defaults, so a protocol cannot detect them.
        super().__init_subclass__(**kwargs)
        overridden = {name for base in cls.__mro__[: cls.__mro__.index(Model)] for name in vars(base)}
        cls.scores_are_predictions = "score" not in overridden
        cls.supports_batch_prediction = "predict_pairs" in overridden
        cls.supports_batch_scoring = "score_people" in overridden or "ceilings" in overridden

    def __init__(self, data: MovieData, settings: Mapping[str, Any]) -> None:
        self.data = data
        self.settings = settings
        self.config: ConfigT = self.config_type(**self.config_type.select_settings(settings))
        self._cache = Cache()

    def predict(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        """Return the unclipped rating that `viewer` would give each movie in `films`, or NaN."""
        raise NotImplementedError

    def score(self, viewer: Viewer, films: np.ndarray) -> np.ndarray:
        """Return the values that order a list, one for each movie in `films`. By default, the predictions."""
        return self.predict(viewer, films)

    def predict_pairs(self, users: np.ndarray, movies: np.ndarray, /) -> np.ndarray:
        """Return the value of `predict` for each (user, movie) pair. Override it only for speed."""
        predictions = np.empty(len(users))
        for pairs in group_indices(users):
            predictions[pairs] = self.predict(self.data.get_viewer(int(users[pairs[0]])), movies[pairs])
        return predictions

    def score_people(self, users: np.ndarray, /) -> np.ndarray:
        """Return `score` of every movie, with shape (len(users), movies). Override it only for speed."""
        movies = np.arange(len(self.data.films))
        return np.array([self.score(self.data.get_viewer(user), movies) for user in users.tolist()])

    def ceilings(self, users: np.ndarray, /) -> tuple[np.ndarray, Penalty | None]:
        """Return upper bounds of `score_people`, and their penalty, or None if the bounds are exact.

        Override it so that an expensive negative term is computed only for the leading movies.
        """
        return self.score_people(users), None

    def select_candidates(self, viewer: Viewer, eligible: np.ndarray, count: int) -> np.ndarray:
        """Return the movies to score for a list of length `count`. By default, all of the mask `eligible`."""
        return eligible.nonzero()[0]

    def predict_intervals(self, viewer: Viewer, movies: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the lower and upper bounds of each movie's 80% prediction interval, or None if unknown."""
        return None

    def reasons(self, viewer: Viewer, movies: np.ndarray) -> list[list[Reason]]:
        """Return, for each movie, the few largest terms of its score."""
        return [[] for _ in movies]

    def workings(self, viewer: Viewer, movie: int) -> list[ExplanationStep]:
        """Return the arithmetic behind one score. By default, its reasons."""
        (reasons,) = self.reasons(viewer, np.array([movie]))
        return [ExplanationStep("Why", note="\n".join(map(str, reasons)))] if reasons else []

    def warm_up(self) -> None:
        """Build in-memory caches that speed up later requests. `Recommendare.prepare` calls it."""


class FittedModel[ConfigT: ModelConfig = Any](Model[ConfigT]):
    """Base class of a model with parameters that are fitted ahead of time and shared by all users.

    Users and movies added after the fit have indices beyond the fitted arrays, and must still be scored.

    Attributes:
        revision: The version of the saved arrays. Increase it when `fit` changes, to invalidate them.
        scoring_settings: The settings that `fit` does not read, so that changing one needs no refit.
    """

    revision: ClassVar[int] = 1
    scoring_settings: ClassVar[frozenset[str]] = frozenset()

    def __init__(
        self, data: MovieData, settings: Mapping[str, Any], get_parts: Callable[[FittedModel], Arrays]
    ) -> None:
        super().__init__(data, settings)
        self._get_parts = get_parts

    def fit(self, training: TrainingData, progress: Progress) -> Arrays:
        """Return the fitted parameters as named arrays.

        It may run on another thread or machine, so it must read only `training` and the settings. Call
        `progress` at least once a second: it raises `CancelledError` to stop the fit.
        """
        raise NotImplementedError

    def estimate_fit_memory(self, training: TrainingData) -> float:
        """Return the approximate peak bytes of `fit`. The fit is refused if fewer are available."""
        rating_count, row_count = training.ratings.base.by_user.nnz, sum(training.ratings.shape)
        return _FIT_BYTES_PER_RATING * rating_count + _FIT_BYTES_PER_USER_OR_MOVIE * row_count

    @property
    def parts(self) -> Arrays:
        """The read-only result of `fit`. A refit replaces the whole dictionary, between two requests."""
        return self._get_parts(self)

    def get_parameters[P: Parameters](self, parameters_type: type[P]) -> P:
        """Return `parts` as a typed object, which stays the same object until the next refit."""
        parts = self.parts
        key = parameters_type.__qualname__
        return self._cache.get_or_compute(
            key, lambda: parameters_type.from_arrays(parts), depends_on=(parts,)
        )


class MovieSimilarity(Protocol):
    """A model that compares movies with each other."""

    def compute_movie_similarities(self, movies: np.ndarray) -> np.ndarray:
        """Return a matrix of shape (len(movies), len(movies)), from 0 for unrelated to 1 for identical."""


def create_anonymous_viewer() -> Viewer:
    """Return a viewer with no ratings and no profile. Its `user_index` is -1."""
    return Viewer(-1, np.zeros(0, np.intp), np.zeros(0))


def cache_per_viewer[O, T](function: Callable[[O, Viewer], T]) -> Callable[[O, Viewer], T]:
    """Decorate a function of (model or data, viewer), so that the steps of a request share its result."""

    @wraps(function)
    def get_result(owner: O, viewer: Viewer) -> T:
        return viewer.get_or_compute((owner, function), lambda: function(owner, viewer))

    return get_result


def cache_until_edit[M: Model, T](method: Callable[[M], T]) -> Callable[[M], T]:
    """Decorate a model's method, so that its result is reused until the data changes."""

    @wraps(method)
    def get_result(model: M) -> T:
        return model.data.get_or_compute((model, method), lambda: method(model))

    return get_result
