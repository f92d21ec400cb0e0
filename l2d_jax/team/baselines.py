"""The simple rivals of a model: a threshold on its confidence, with a random reviewer or the best one."""

import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import record
from l2d_jax.core.scores import fit_threshold
from l2d_jax.io.costs import equal_costs
from l2d_jax.routing.assignment import best_pairs
from l2d_jax.team.model import History


def records(history: History, experts: int, costs: np.ndarray) -> np.ndarray:
    """[expert], the mean cost of their answers in the fit. Recent ones count for more, as for `bayes`."""
    reviews = history.reviews
    weight = np.ones(len(reviews)) if reviews.weight is None else reviews.weight
    cost = np.bincount(reviews.expert, weight * costs[history.labels[reviews.case], reviews.answer], experts)
    seen = np.bincount(reviews.expert, weight, experts)
    return record(cost, seen, cost.sum() / seen.sum())


def confidence_cuts(cases: Cases, history: History, is_trusted: np.ndarray) -> tuple[float, float]:
    """The best cuts for sending a case to one of its reviewers: at random, and by the best record."""
    reviews = history.reviews.at(is_trusted[history.reviews.case]).sorted()
    model_correct = cases.log_probs.argmax(axis=1) == history.labels
    gains = reviews.correct(history.labels).astype(float) - model_correct[reviews.case]
    confidence = np.exp(cases.log_probs.max(axis=1))[reviews.case]

    def cut(confidence: np.ndarray, gains: np.ndarray) -> float:
        return float(np.clip(-fit_threshold(-confidence, gains), 0, 1))

    best = best_pairs(
        reviews.case, -records(history, len(history.assessed), equal_costs(cases.classes))[reviews.expert]
    )
    return cut(confidence, gains / np.bincount(reviews.case)[reviews.case]), cut(
        confidence[best], gains[best]
    )
