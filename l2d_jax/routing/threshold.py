"""Which cases are deferred, and to whom, under a threshold, fees, capacities and a budget."""

import contextlib
import dataclasses
from typing import Literal

import numpy as np

from l2d_jax.core.scores import fit_threshold
from l2d_jax.errors import L2DError
from l2d_jax.routing.assignment import best_pairs
from l2d_jax.routing.policy import NOBODY, Handover, Policy, most_deferred
from l2d_jax.settings import static


@dataclasses.dataclass(frozen=True)
class Routing:
    """Attributes:
    threshold: "fitted" to validation cases, or "zero", which is each method's published rule.
    cost: of one deferral, in units of one error. It acts through the fitted threshold.
    budget: the largest share of cases that is deferred.
    fees, capacities: each expert's price on top of the cost, and the largest share of the cases that they
      can take. The experts take the numbers, which commas separate, in turn.
    """

    threshold: Literal["fitted", "zero"] = "fitted"
    cost: float = static(0.0, 0.0, 1.0)
    budget: float = static(1.0, 0.0, 1.0)
    fees: str = ""
    capacities: str = ""

    def shares(self, setting: Literal["fees", "capacities"]) -> np.ndarray:
        text = getattr(self, setting)
        with contextlib.suppress(ValueError):
            numbers = np.array(text.split(",") if text else [], float)
            if ((numbers >= 0) & (numbers <= 1)).all():
                return numbers
        raise L2DError(f"routing.{setting} takes numbers from 0 to 1, such as 0.1,0.25, not {text!r}.")

    def fees_of(self, expert: np.ndarray) -> np.ndarray | float:
        return self.shares("fees").take(expert, mode="wrap") if self.fees else 0.0

    def threshold_for(self, scores: np.ndarray, expert_right: np.ndarray, model_right: np.ndarray) -> float:
        """From validation cases. `expert_right` may be a probability."""
        if self.threshold == "zero":  # of the margin after its cost
            return self.cost
        gains = expert_right.astype(float) - model_right - self.cost
        return float(fit_threshold(scores, gains))

    def choose(
        self, case: np.ndarray, expert: np.ndarray, scores: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each case: its pair that is deferred or else its best one, and whether it is deferred."""
        margins = scores - self.fees_of(expert)
        pairs = np.arange(len(case)) if np.diff(case).all() else best_pairs(case, margins)
        offered = np.flatnonzero(defer(margins, threshold)) if self.capacities else pairs[:0]
        if not len(offered):
            return pairs, defer(margins[pairs], threshold, self.budget)
        row, experts = np.searchsorted(case[pairs], case[offered]), np.arange(expert.max() + 1)
        pair_at = np.zeros((len(pairs), len(experts)), int)
        pair_at[row, expert[offered]] = offered
        capacities = self.shares("capacities").take(experts, mode="wrap")
        policy = Policy(
            np.arange(len(pairs)),
            experts,
            fees=np.zeros(len(experts)) + self.fees_of(experts),
            on_duty=np.ones(len(experts), bool),
            capacity=np.array([most_deferred(share, len(pairs)) for share in capacities]),
            available=(row, expert[offered]),
            budget=self.budget,
        )
        # Just under the lowest margin where the threshold is -inf, since the policy needs finite gains.
        floor = (threshold if np.isfinite(threshold) else margins[offered].min()) - 1e-6
        chosen = policy.hand_over(lambda *pair: Handover(scores[pair_at[pair]] - floor)).expert
        deferred = chosen != NOBODY
        pairs[deferred] = pair_at[deferred, chosen[deferred]]
        return pairs, deferred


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
