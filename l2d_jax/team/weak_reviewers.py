"""A ceiling on the chance that a weak reviewer is right, for methods whose scores can miss their level."""

import dataclasses
from typing import Self

import numpy as np

from l2d_jax.core.arrays import Array
from l2d_jax.core.reviews import Reviews

_PRIOR_ANSWERS = 4  # in each class, at the reviewer's overall accuracy
_CELLS_AT_ONCE = 2**22  # pairs times classes


@dataclasses.dataclass(frozen=True)
class SkillBound:
    """Attributes:
    model_accuracy: out of fold. A reviewer whose record is clearly below it is weak.
    has_niche: [expert], whether the method has found cases on which they beat their ceiling.
    """

    model_accuracy: float
    has_niche: Array

    def ceilings(self, reviews: Reviews, labels: np.ndarray, classes: int) -> np.ndarray:
        """[expert, class], with a last row for newcomers: a hopeful accuracy if they are weak, or else 1.

        By class, so that a specialist keeps the cases that are likely to be of their class.
        """
        shape = len(self.has_niche) + 1, classes
        cells = reviews.expert.astype(int) * classes + labels[reviews.case]
        weight = _weights(reviews)
        right, seen = (
            np.bincount(cells, values, shape[0] * classes).reshape(shape)
            for values in (weight * reviews.correct(labels), weight)
        )
        answers = seen.sum(axis=1, keepdims=True)
        overall = (right.sum(axis=1, keepdims=True) + 1) / (answers + 2)
        is_weak = (answers > 0) & (overall + 2 * _deviation(overall, answers + 2) < self.model_accuracy)
        by_class = (right + _PRIOR_ANSWERS * overall) / (seen + _PRIOR_ANSWERS)
        hopeful = (by_class + _deviation(by_class, seen + _PRIOR_ANSWERS)).clip(max=1)
        return np.where(is_weak & ~np.append(self.has_niche, False).reshape(-1, 1), hopeful, 1.0)

    def with_niches(self, reviews: Reviews, labels: np.ndarray, ceiling: np.ndarray) -> Self:
        """From held-out reviews that their `ceiling` would have kept from the reviewer.

        A record by class does not show who is good at night, or on one kind of image.
        """
        excess, variance = (
            np.bincount(reviews.expert, _weights(reviews) * values, len(self.has_niche))
            for values in (reviews.correct(labels) - ceiling, ceiling * (1 - ceiling))
        )
        return dataclasses.replace(self, has_niche=self.has_niche | (excess > 2 * variance**0.5 + 1))

    def after(self, earlier: Reviews, now: Reviews, experts: int) -> Self:
        """For so many experts. A niche is forgotten with the `earlier` answers, with which `now` begins."""
        before, kept = (
            np.bincount(earlier.expert, _weights(reviews)[: len(earlier)], experts)
            for reviews in (earlier, now)
        )
        has_niche = np.pad(self.has_niche, (0, experts - len(self.has_niche)))
        return dataclasses.replace(self, has_niche=has_niche & (kept > before / 2))


def ceiling_of_pairs(
    ceilings: np.ndarray, log_probs: np.ndarray, case: np.ndarray, expert: np.ndarray
) -> np.ndarray:
    """[pair]: the reviewer's ceiling in each class, weighed by that class's probability."""
    ceiling, bounded = np.ones(len(case)), np.flatnonzero(ceilings.min(axis=1)[expert] < 1)
    for pairs in np.array_split(bounded, 1 + len(bounded) * ceilings.shape[1] // _CELLS_AT_ONCE):
        ceiling[pairs] = (np.exp(log_probs[case[pairs]]) * ceilings[expert[pairs]]).sum(axis=1)
    return ceiling


def _weights(reviews: Reviews) -> np.ndarray:
    return np.ones(len(reviews)) if reviews.weight is None else reviews.weight


def _deviation(mean: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Of a beta distribution."""
    return np.sqrt(mean * (1 - mean) / (count + 1))
