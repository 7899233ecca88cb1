"""The `Evaluator` protocol. A trial evaluates one model on one part of the data, independently of others."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from recommendare.errors import CancelledError, RecommendareError
from recommendare.evaluation.plans import ModelSpec
from recommendare.progress import Progress
from recommendare.results.experiments import Plan, UserGroup

logger = logging.getLogger(__name__)


class Trial(NamedTuple):
    spec: ModelSpec
    part: int


@dataclass
class TrialResult:
    """The measurements of one trial, or its `error`.

    Attributes:
        ratios: By metric, shape (2, units): each bootstrap unit's share of the numerator and denominator.
        means: The metrics that are averaged over parts.
        totals: The metrics that are summed over parts.
        ranks: The ranks at which held-out movies or friends were found. NaN is a discard.
    """

    ratios: dict[str, np.ndarray] = field(default_factory=dict)
    means: dict[str, float] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)
    ranks: np.ndarray = field(default_factory=lambda: np.zeros(0))
    note: str = ""
    error: str | None = None


class Evaluator(Protocol):
    """The data of an experiment and its division into parts. It is pickled for each worker."""

    plan: Plan
    part_count: int
    is_pooled: bool
    """Whether the parts are batches of one test set. Otherwise they are folds, which are averaged."""
    unit_name: str
    """What the bootstrap resamples, in the plural."""
    work_size: int
    """The approximate number of ratings or edges that a trial processes."""
    method: str
    notes: list[str]
    user_groups: tuple[UserGroup, ...]

    def compute_fingerprint(self) -> str: ...

    def evaluate(self, trial: Trial, progress: Progress) -> TrialResult:
        """Run a trial. `progress` gets the completed fraction of the whole trial, with a total of 1."""
        ...


def run_trial(evaluator: Evaluator, trial: Trial, progress: Progress) -> TrialResult:
    """Run a trial. An exception becomes its `error`, so that the other models still get results."""
    try:
        return evaluator.evaluate(trial, progress)
    except CancelledError:
        raise
    except RecommendareError as error:
        return TrialResult(error=str(error))
    except Exception as error:
        logger.info("Part %d of %s failed", trial.part, trial.spec.label, exc_info=True)
        return TrialResult(error=f"{type(error).__name__}: {error}"[:300])


def scale_progress(progress: Progress, step: int, step_count: int) -> Progress:
    """Return a callback for one of `step_count` equal steps, which reports the overall fraction."""

    def report(stage: str, done: float, total: float) -> None:
        progress(stage, (step + (min(done / total, 1) if total else 0)) / step_count, 1)

    return report
