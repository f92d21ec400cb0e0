"""95% intervals for accuracies, and calibration."""

from typing import TypedDict

import numpy as np
from scipy import special

from l2d_jax.randomness import generator
from l2d_jax.routing.calibration import equal_bins

AGE_BINS = 5
_DRAWS = 1000
_BINS = 10


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def bootstrap(columns: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, Estimate]:
    """Each column's mean over the cases. Whole groups are drawn, since their cases are not independent."""
    groups = np.unique(groups, return_inverse=True)[1]
    # A row for each group: its sum in each column, and last its size.
    totals = np.column_stack(
        [*(np.bincount(groups, values) for values in columns.values()), np.bincount(groups)]
    )
    # Groups with equal totals are interchangeable, which makes a large log quick.
    distinct_totals, counts = np.unique(totals, axis=0, return_counts=True)
    random, shares = generator("bootstrap"), counts / len(totals)
    resampled = np.array([random.multinomial(len(totals), shares) @ distinct_totals for _ in range(_DRAWS)])
    resampled_means = resampled[:, :-1] / resampled[:, -1:]
    low, high = np.quantile(resampled_means, [0.025, 0.975], axis=0).tolist()
    return {
        name: Estimate(value=float(np.mean(values)), low=low[column], high=high[column])
        for column, (name, values) in enumerate(columns.items())
    }


def complement(share: Estimate) -> Estimate:
    return Estimate(value=1 - share["value"], low=1 - share["high"], high=1 - share["low"])


def proportion(right: int, seen: int) -> Estimate | None:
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
