"""A promise of error, by learn then test (Angelopoulos et al. 2021)."""

from collections.abc import Iterable

import numpy as np
from scipy import special

CONFIDENCE = 0.95


def error_bound(errors: np.ndarray, groups: np.ndarray) -> float:
    """The error rate that is not exceeded, with the confidence, by Clopper and Pearson's exact bound.

    Cases of one group may err together, so they count as Kish's effective number of whole groups.
    """
    sizes = np.bincount(groups)
    count = sizes.sum() ** 2 / (sizes**2).sum()
    wrong = errors.mean() * count
    return 1.0 if errors.all() else float(special.betaincinv(wrong + 1, count - wrong, CONFIDENCE))


def settings_passed(bounds: Iterable[float], target: float) -> int:
    """How many settings keep the promise, of a list that was ordered before the cases were seen.

    Stopping at the first failure is what keeps the confidence for all of them together, although the error
    need not rise steadily along the list.
    """
    passed = 0
    for bound in bounds:
        if bound > target:
            break
        passed += 1
    return passed
