"""95% intervals for means and shares, and calibration."""

import dataclasses
import enum
import functools
from typing import TypedDict

import numpy as np
from scipy import special

from l2d_jax.routing.calibration import equal_bins
from l2d_jax.routing.promise import effective_count

AGE_BINS = 5
_BINS = 10


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Verdict(enum.Enum):
    """On a difference, with its word in a study's tables."""

    BETTER = "ahead"
    UNSURE = "unclear"
    NO_BETTER = "behind"

    @classmethod
    def of(cls, gain: Estimate) -> "Verdict":
        """The one rule: a claim needs the whole interval on its side."""
        return cls.BETTER if gain["low"] > 0 else cls.UNSURE if gain["high"] > 0 else cls.NO_BETTER


@dataclasses.dataclass(frozen=True)
class Sample:
    """Cases, of which only some may have a label.

    Attributes:
      groups: [case], numbers from 0. The cases of one group are not independent.
      weights: [case], 0 without a label, or else in proportion to the cases that it stands for.
    """

    groups: np.ndarray
    weights: np.ndarray

    def at(self, rows: np.ndarray) -> "Sample":
        return Sample(self.groups[rows], self.weights[rows])

    @functools.cached_property
    def _quantile(self) -> float:
        labelled_groups = np.count_nonzero(np.bincount(self.groups, self.weights))
        return float(special.stdtrit(max(labelled_groups - 1, 1), 0.975))

    def mean(
        self,
        values: np.ndarray,
        predicted: np.ndarray | None = None,
        *,
        ends: tuple[float, float] = (0, 1),
        known: np.ndarray | float = 0.0,
        is_open: np.ndarray | None = None,
    ) -> Estimate:
        """Of `values` plus `known`, by prediction-powered inference (Angelopoulos et al. 2023, PPI++).

        Args:
          values: [case], read only where there is a label.
          predicted: [case], a guess at each value that used no label. A poor one gets no weight.
          ends: a low and a high value. The interval counts one further case at each, as Agresti and Coull's
            does, so that a few labels which happen to agree prove nothing.
          known: [case], a part that needs no label.
          is_open: [case], where not, the value is 0 whatever the label.
        """
        count = len(values)
        is_open = np.ones(count, bool) if is_open is None else is_open
        weights, share = self.weights * is_open, is_open.mean()
        if total := weights.sum():
            weights = weights * (is_open.sum() / total)
        guesses = np.zeros(count) if predicted is None else predicted * is_open
        guesses = guesses * _weight_of_guesses(values, guesses, weights, is_open)
        residuals, open_count = values - guesses, max(is_open.sum(), 1)
        correction = weights @ residuals / open_count
        value = np.mean(known + guesses) + share * correction

        further = 1 / (effective_count(self.groups, weights) + 2)  # the weight of each further case
        at_ends = np.array(ends) - guesses.sum() / open_count
        correction += further * (at_ends - correction).sum()
        fitted = known + guesses + is_open * correction
        deviations = (1 - 2 * further) * weights * (residuals - correction)
        influence = np.bincount(self.groups, fitted - fitted.mean() + deviations) / count
        variance = influence @ influence + ((share * further * (at_ends - correction)) ** 2).sum()
        low, high = np.sort([value, fitted.mean()]) + np.array([-1, 1]) * self._quantile * variance**0.5
        return Estimate(value=float(value), low=float(low), high=float(high))


def _weight_of_guesses(
    values: np.ndarray, guesses: np.ndarray, weights: np.ndarray, is_open: np.ndarray
) -> float:
    """From 0 to 1, the one that leaves the least variance. It is 0 where no value is missing."""
    if weights[is_open].all():
        return 0.0
    if not weights.any():
        return 1.0
    centred = guesses - np.average(guesses, weights=weights)
    variance = max(np.average(centred**2, weights=weights), guesses[is_open].var(), 1e-12)
    return float(np.clip(np.average(centred * values, weights=weights) / variance, 0, 1))


def clipped(estimate: Estimate, most: float = 1.0) -> Estimate:
    """Of something that lies between 0 and `most`."""
    value, low, high = np.clip([estimate["value"], estimate["low"], estimate["high"]], 0, most).tolist()
    return Estimate(value=value, low=low, high=high)


def complement(share: Estimate) -> Estimate:
    return Estimate(value=1 - share["value"], low=1 - share["high"], high=1 - share["low"])


def proportion(right: float, seen: float) -> Estimate | None:
    """With the interval of the Beta posterior from a flat prior, stretched to hold the share itself."""
    if not seen:
        return None
    value = float(right / seen)
    low, high = special.betaincinv(1 + right, 1 + seen - right, [0.025, 0.975]).tolist()
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def calibration(predicted: np.ndarray, right: np.ndarray) -> dict[str, object]:
    """Predicted and actual accuracy in bins of about equal size, and the mean gap between them."""
    bins = equal_bins(predicted, _BINS)
    counts = np.bincount(bins)
    mean_predicted = np.bincount(bins, predicted) / counts
    mean_actual = np.bincount(bins, right) / counts
    return {
        "error": float(np.average(abs(mean_predicted - mean_actual), weights=counts)),
        "predicted": mean_predicted.tolist(),
        "actual": mean_actual.tolist(),
        "count": counts.tolist(),
    }


def largest_gap(right: np.ndarray, groups: np.ndarray) -> float:
    return float(np.ptp(_accuracies(right, groups)))


def mean_gap(right: np.ndarray, groups: np.ndarray) -> float:
    """The mean absolute deviation of the groups' accuracies from the overall one (Hemmer et al. 2023)."""
    return float(abs(_accuracies(right, groups) - right.mean()).mean())


def _accuracies(right: np.ndarray, groups: np.ndarray) -> np.ndarray:
    groups = np.unique(groups, return_inverse=True)[1]
    return np.bincount(groups, right) / np.bincount(groups)
