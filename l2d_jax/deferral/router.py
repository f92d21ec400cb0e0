"""A fitted method, as everything that decides sees it: margins for pairs of a case and an expert."""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts, PairScores
from l2d_jax.core.reviews import Reviews
from l2d_jax.routing.policy import Worth


class Router(Protocol):
    """Pairs are sorted by case. An expert who is numbered past the known ones is a newcomer."""

    def predict(self, cases: Cases) -> np.ndarray:
        """The model's class for each case."""

    def margins(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        """Before any fee."""

    def updated(self, cases: Cases, added: KnownExperts) -> Self:
        """With these reviews and self-assessments too. The known experts keep their numbers."""

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> Self:
        """For these experts in place of the known ones, each read from their context. Nothing is trained."""

    def weights(self) -> Tree:
        """All that was learnt: `params`, and any `state` that was not trained by gradients."""


@runtime_checkable
class Forgets(Router, Protocol):
    """A router in which an expert's earlier answers can come to count for less."""

    def forgetting(self, kept: np.ndarray) -> Self:
        """With each expert's answers so far counting for only the share `kept`."""


@runtime_checkable
class WeighsAnswers(Router, Protocol):
    """A router that knows which wrong answers experts give, as costs and second opinions need."""

    def handover(self, cases: Cases, case: np.ndarray, expert: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """[2, pair]: the chance that the expert is right, and the expected cost of their answer."""

    def posterior(self, cases: Cases, reviews: Reviews) -> Any:
        """What is known after these answers: `probs` and `votes` [case, class], and what `worth` needs."""

    def worth(self, cases: Cases, known: Any, costs: np.ndarray) -> Worth:
        """Of further answers, given a `posterior`."""

    def for_pairs(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> tuple["WeighsAnswers", Cases]:
        """A router and its cases, whose `posterior` and `worth` are quick to repeat for these pairs alone."""

    def label_chances(self, cases: Cases, added: KnownExperts, earlier: Reviews) -> np.ndarray:
        """[case, class], where a label is -1 too: from new reviews, and those that it has learnt from."""

    def updated_by_chances(self, cases: Cases, added: KnownExperts, chances: np.ndarray) -> Self:
        """As `updated`, with `label_chances` for the labels."""
