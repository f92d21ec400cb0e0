"""Routes held-out cases, each to its best expert, and finds the margin from which to defer."""

from typing import NamedTuple

import numpy as np

from l2d_jax.core.arrays import take
from l2d_jax.core.problem import HeldOut, PairScores
from l2d_jax.core.scores import BudgetCurve, budget_curve
from l2d_jax.deferral.router import Router
from l2d_jax.routing.policy import NOBODY
from l2d_jax.routing.threshold import Routing


class Routed(NamedTuple):
    """For each case, with the expert who gets it, or else the best one. Without any, the margin is -inf."""

    case: np.ndarray  # its row among the held-out cases
    prediction: np.ndarray
    model_correct: np.ndarray
    expert: np.ndarray
    expert_correct: np.ndarray  # may be a probability
    p_expert: np.ndarray  # NaN if the method only ranks
    margins: np.ndarray  # the scores, less the expert's own fee
    deferred: np.ndarray

    @property
    def team_correct(self) -> np.ndarray:
        return np.where(self.deferred, self.expert_correct, self.model_correct)

    def net_correct(self, routing: Routing) -> np.ndarray:
        """The same, less the cost of deferring."""
        return self.team_correct - self.deferred * (routing.cost + routing.fees_of(self.expert))

    def curve(self, among: np.ndarray | slice = slice(None)) -> BudgetCurve:
        return budget_curve(self.margins[among], self.model_correct[among], self.expert_correct[among])


class ScoredPairs(NamedTuple):
    """A router's scores for the pairs of some held-out cases."""

    scored: PairScores
    held_out: HeldOut

    @classmethod
    def of(cls, router: Router, held_out: HeldOut) -> "ScoredPairs":
        cases, (case, expert, _) = held_out
        prediction, scores, p_expert = router.margins(cases, case, expert.clip(0))
        scores[expert == NOBODY], p_expert[expert == NOBODY] = -np.inf, np.nan
        return cls(PairScores(prediction, scores, p_expert), held_out)

    def routed(self, routing: Routing, threshold: float) -> Routed:
        (prediction, scores, p_expert), (cases, outcomes) = self
        pairs, deferred = routing.choose(outcomes.case, outcomes.expert, scores, threshold)
        case, expert, correct = (values[pairs] for values in outcomes)
        model_correct = prediction[pairs] == np.asarray(cases.labels)[case]
        margins = scores[pairs] - routing.fees_of(expert)
        return Routed(
            case, prediction[pairs], model_correct, expert, correct, p_expert[pairs], margins, deferred
        )

    def ranked(self, routing: Routing) -> Routed:
        """The cases that have an expert, each with the best one whatever their capacity."""
        routed = self.routed(routing, np.inf)
        return take(routed, routed.expert != NOBODY)

    def threshold(self, routing: Routing) -> float:
        best = self.ranked(routing)
        after_fees = best.expert_correct - routing.fees_of(best.expert)
        return routing.threshold_for(best.margins, after_fees, best.model_correct)
