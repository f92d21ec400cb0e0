"""Winner-takes-all routing under a threshold and a budget."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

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
        if self.threshold == "zero":
            return 0.0
        return fit_threshold(scores, expert_right.astype(float) - model_right - self.cost)


class Winners(NamedTuple):
    expert: np.ndarray  # [case]
    score: np.ndarray  # [case]; -inf where nobody is available


def best_experts(scores: np.ndarray, available: np.ndarray, random: np.random.Generator) -> Winners:
    """Each case's available expert with the highest score. Ties go to one of them at random."""
    scores = np.where(available, scores, -np.inf)
    best = scores.max(axis=0)
    return Winners(np.where(scores == best, random.random(scores.shape), -1).argmax(axis=0), best)


def fit_threshold(scores: np.ndarray, gains: np.ndarray) -> float:
    """The threshold at which the cases scoring at least as much have the largest total gain.

    This is where the best monotone calibration from scores to gains crosses zero. It lies midway between
    two scores, and defers the fewest cases if several do equally well.
    """
    levels, level_of = np.unique(-scores.astype(float), return_inverse=True)
    deferred = int(np.concatenate([[0], np.bincount(level_of, gains).cumsum()]).round(9).argmax())
    if deferred in (0, len(levels)):
        return -np.inf if deferred else np.inf
    return float(-(levels[deferred - 1] + levels[deferred]) / 2)


def most_deferred(budget: float, cases: int) -> int:
    return int(budget * cases + 1e-9)


def defer(scores: np.ndarray, threshold: float, budget: float = 1.0) -> np.ndarray:
    """Whether each case is deferred: the highest scores that reach the threshold, up to the budget."""
    within_budget = np.zeros(len(scores), bool)
    within_budget[np.argsort(-scores, kind="stable")[: most_deferred(budget, len(scores))]] = True
    return within_budget & (scores.astype(float) >= threshold) & (scores > -np.inf)
