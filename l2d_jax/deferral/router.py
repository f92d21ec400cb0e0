"""A fitted method, as everything that decides sees it: margins for pairs of a case and an expert."""

import dataclasses
from typing import ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.method import Method
from l2d_jax.deferral.problem import KnownExperts
from l2d_jax.routing.calibration import MarginMap


class PairScores(NamedTuple):
    prediction: np.ndarray  # [pair], the model's class for the pair's case
    scores: np.ndarray  # [pair]: the higher, the more is gained by deferring


class Scorer(Protocol):
    """A fitted method, with what it knows of each expert."""

    def predict(self, cases: Cases) -> np.ndarray:
        """The model's class for each case."""

    def score(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        """For pairs sorted by case. An expert numbered past the known ones is a newcomer."""

    def updated(self, cases: Cases, added: KnownExperts) -> Self:
        """With these reviews and self-assessments too. The known experts keep their numbers."""

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> Self:
        """For these experts in place of the known ones, each read from their context."""

    def weights(self) -> Tree:
        """All that was learnt: `params`, and any `state` that was not trained by gradients."""


@runtime_checkable
class SparseMethod(Protocol):
    """A method that learns from the reviews as they are, with no dense panel. Its scores are margins."""

    adapts: ClassVar[bool]
    reads_answers: ClassVar[bool]

    def fit_reviews(
        self, cases: Cases, reviews: Reviews, experts: int, groups: np.ndarray | None, caution: float = 0.0
    ) -> Scorer: ...


AnyMethod = Method | SparseMethod


@dataclasses.dataclass(frozen=True)
class Router:
    """Attributes:
    margin_map: without one, the method's scores stand for the margins.
    """

    scorer: Scorer
    margin_map: MarginMap | None = None

    def predict(self, cases: Cases) -> np.ndarray:
        return self.scorer.predict(cases)

    def margins(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        """For pairs sorted by case, before any cost."""
        return self.as_margins(self.scorer.score(cases, case, expert), cases, case)

    def as_margins(self, scored: PairScores, cases: Cases, case: np.ndarray) -> PairScores:
        if self.margin_map is None:
            return scored
        p_model = np.exp(np.asarray(cases.log_probs)[case, scored.prediction], dtype=float)
        return scored._replace(scores=self.margin_map(scored.scores, p_model))

    def updated(self, cases: Cases, added: KnownExperts) -> "Router":
        return dataclasses.replace(self, scorer=self.scorer.updated(cases, added))
