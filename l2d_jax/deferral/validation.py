"""Routes held-out cases, each to its best expert, and finds the margin from which to defer."""

from typing import NamedTuple

import numpy as np

from l2d_jax.core.problem import HeldOut, PairScores
from l2d_jax.core.scores import BudgetCurve, budget_curve
from l2d_jax.deferral.router import Router
from l2d_jax.routing.assignment import best_pairs
from l2d_jax.routing.threshold import Routing, defer


class Routed(NamedTuple):
    """For each case that has an expert, with the best of those."""

    margins: np.ndarray
    model_correct: np.ndarray
    expert_correct: np.ndarray  # may be a probability
    case: np.ndarray  # its row among the held-out cases
    prediction: np.ndarray

    @classmethod
    def of(cls, scored: PairScores, held_out: HeldOut) -> "Routed":
        outcomes = held_out.outcomes
        has_no_choice = np.diff(outcomes.case).all()
        best = slice(None) if has_no_choice else best_pairs(outcomes.case, scored.scores)
        case, prediction = outcomes.case[best], scored.prediction[best]
        model_correct = prediction == np.asarray(held_out.cases.labels)[case]
        return cls(scored.scores[best], model_correct, outcomes.correct[best], case, prediction)

    @property
    def curve(self) -> BudgetCurve:
        return budget_curve(self.margins, self.model_correct, self.expert_correct)

    def threshold(self, routing: Routing) -> float:
        return routing.threshold_for(self.margins, self.expert_correct, self.model_correct)

    def deferred(self, threshold: float, routing: Routing) -> np.ndarray:
        return defer(self.margins, threshold, routing.budget)

    def team_correct(self, deferred: np.ndarray) -> np.ndarray:
        return np.where(deferred, self.expert_correct, self.model_correct)

    def net_accuracy(self, threshold: float, routing: Routing) -> float:
        """The team's accuracy less the cost of deferring."""
        deferred = self.deferred(threshold, routing)
        return np.where(deferred, self.expert_correct - routing.cost, self.model_correct).mean()


def route_held_out(router: Router, held_out: HeldOut) -> Routed:
    cases, outcomes = held_out
    return Routed.of(router.margins(cases, outcomes.case, outcomes.expert), held_out)
