"""Which cases are deferred, under a threshold and a budget."""

import dataclasses
from typing import Literal

import numpy as np

from l2d_jax.core.scores import fit_threshold
from l2d_jax.routing.policy import NOBODY, Handover, Policy, most_deferred
from l2d_jax.settings import static


@dataclasses.dataclass(frozen=True)
class Routing:
    """Attributes:
    threshold: "fitted" to validation cases, or "zero", which is each method's published rule.
    cost: of one deferral, in units of one error. It acts through the fitted threshold.
    budget: the largest share of cases that is deferred.
    """

    threshold: Literal["fitted", "zero"] = "fitted"
    cost: float = static(0.0, 0.0, 1.0)
    budget: float = static(1.0, 0.0, 1.0)

    def threshold_for(self, scores: np.ndarray, expert_right: np.ndarray, model_right: np.ndarray) -> float:
        """From validation cases. `expert_right` may be a probability."""
        if self.threshold == "zero":  # of the margin after its cost
            return self.cost
        gains = expert_right.astype(float) - model_right - self.cost
        return float(fit_threshold(scores, gains))


def defer(scores: np.ndarray, threshold: float, budget: float = 1.0) -> np.ndarray:
    """Whether each case is deferred: the highest scores that reach the threshold, up to the budget."""
    reaches = (scores.astype(float) >= threshold) & (scores > -np.inf)
    if np.count_nonzero(reaches) <= most_deferred(budget, len(scores)):  # the policy has nothing to choose
        return reaches
    # Ranks stand for the gains, since scores are on any scale and the threshold may be infinite.
    rank = 1 + np.unique(scores, return_inverse=True)[1]
    gain = np.where(reaches, rank, 0)
    one_expert = Policy(np.arange(len(scores)), np.arange(1), np.zeros(1), np.ones(1, bool), budget=budget)
    return one_expert.hand_over(lambda case, _: Handover(gain[case])).expert != NOBODY
