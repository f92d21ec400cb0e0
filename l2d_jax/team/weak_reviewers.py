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
        weight = np.ones(len(reviews)) if reviews.weight is None else reviews.weight
        right, seen = (
            np.bincount(cells, values, shape[0] * classes).reshape(shape)
            for values in (weight * reviews.correct(labels), weight)
        )
        answers = seen.sum(axis=1, keepdims=True)
        overall = (right.sum(axis=1, keepdims=True) + 1) / (answers + 2)
        is_weak = (answers > 0) & (overall + 2 * _deviation(overall, answers + 2) < self.model_accuracy)
        by_class = (right + _PRIOR_ANSWERS * overall) / (seen + _PRIOR_ANSWERS)
        hopeful = (by_class + _deviation(by_class, seen + _PRIOR_ANSWERS)).clip(max=1)
        return np.where(is_weak & ~np.append(self.has_niche, False)[:, None], hopeful, 1.0)

    def with_niches(self, expert: np.ndarray, correct: np.ndarray, ceiling: np.ndarray) -> Self:
        """From held-out reviews that their `ceiling` would have kept from the reviewer.

        A record by class does not show who is good at night, or on one kind of image.
        """
        excess, variance = (
            np.bincount(expert, values, len(self.has_niche))
            for values in (correct - ceiling, ceiling * (1 - ceiling))
        )
        return dataclasses.replace(self, has_niche=self.has_niche | (excess > 2 * variance**0.5 + 1))


def ceiling_of_pairs(
    ceilings: np.ndarray, log_probs: np.ndarray, case: np.ndarray, expert: np.ndarray
) -> np.ndarray:
    """[pair]: the reviewer's ceiling in each class, weighed by that class's probability."""
    ceiling, bounded = np.ones(len(case)), np.flatnonzero((ceilings < 1).any(axis=1)[expert])
    for pairs in np.array_split(bounded, 1 + len(bounded) * ceilings.shape[1] // _CELLS_AT_ONCE):
        ceiling[pairs] = (np.exp(log_probs[case[pairs]]) * ceilings[expert[pairs]]).sum(axis=1)
    return ceiling


def _deviation(mean: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Of a beta distribution."""
    return np.sqrt(mean * (1 - mean) / (count + 1))
