"""What an expertise predictor is given, and what it gives back."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from l2d_jax.bayes.geometry import PoolGeometry
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.fresh import FreshViews
from l2d_jax.training.cores import until_stopped
from l2d_jax.training.trainer import Trainer

# Maps cases to P(the expert is right). It may read their labels unless those are None.
Expertise = Callable[[Cases], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Uncalibrated:
    """An expertise whose side of a half is its verdict. `calibrate` makes probabilities of its values."""

    expertise: Expertise
    calibrate: Callable[[np.ndarray], np.ndarray]

    def __call__(self, cases: Cases) -> np.ndarray:
        return self.expertise(cases)


def as_probabilities(expertise: Expertise, values: np.ndarray) -> np.ndarray:
    """The best probabilities that a predictor can make of its own values."""
    return expertise.calibrate(values) if isinstance(expertise, Uncalibrated) else values


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """The training cases, of which an expert has answered a few.

    Attributes:
      cases: all of them, with labels.
      views: by kind of view, embeddings [draw, case, feature] of the first so many cases.
      fresh: in place of those, what embeds new views at every step.
      unlabelled: how many of the cases serve as unlabelled data where no view is cached; 0 for all.
    """

    cases: Cases
    views: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    fresh: FreshViews | None = None
    unlabelled: int = 0

    @functools.cached_property
    def geometry(self) -> PoolGeometry:
        return PoolGeometry(self.cases)


@dataclasses.dataclass(frozen=True)
class PredictorJob:
    """One predictor to fit. It holds no answer beyond the label budget, so none can leak."""

    stage: str  # with the name, of its checkpoint
    name: str
    seed: int
    predictor: Any  # a Predictor, of the class whose `fit` receives this job
    pool: Pool
    rows: np.ndarray  # of the pool
    correct: np.ndarray  # [row] bool

    @property
    def runs_alone(self) -> bool:
        return self.predictor.runs_alone or bool(self.pool.fresh and self.predictor.views)


class Predictor(Protocol):
    """A frozen dataclass of settings."""

    views: ClassVar[tuple[str, ...]]  # the embedded views that it needs
    calibrated: ClassVar[bool]  # whether its probabilities are meant as such, or only for a cut at a half
    # Not in a thread beside other work: a network needs all cores, and a user's code may have global state.
    runs_alone: ClassVar[bool]

    @staticmethod
    def fit(jobs: Sequence[PredictorJob], trainer: Trainer) -> list[Expertise]:
        """The jobs train together, as far as they can share a program."""


@runtime_checkable
class JointPredictor(Protocol):
    """A predictor that can also learn all the experts of a log at once, as `impute` then has it do."""

    def fit_jointly(self, pool: Pool, reviews: Reviews, experts: int) -> list[Expertise]: ...


class OneAtATime:
    """For a predictor that takes no gradient step. Its `fit_one(job)` gives a job's expertise."""

    views: ClassVar[tuple[str, ...]] = ()
    calibrated: ClassVar[bool] = False
    runs_alone: ClassVar[bool] = False

    @staticmethod
    def fit(jobs: Sequence[PredictorJob], trainer: Trainer) -> list[Expertise]:
        return [job.predictor.fit_one(job) for job in until_stopped(jobs)]
