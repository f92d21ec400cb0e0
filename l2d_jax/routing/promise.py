"""A promise of error or of recall, by learn then test (Angelopoulos et al. 2021)."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np
from scipy import special

CONFIDENCE = 0.95

Setting = TypeVar("Setting")


def effective_count(groups: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Cases of one group may err together, so they count as Kish's effective number of whole groups."""
    sizes = np.bincount(groups, weights)
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if sizes.any() else 0.0


def error_bound(errors: np.ndarray, groups: np.ndarray, confidence: float = CONFIDENCE) -> float:
    """The error rate that is not exceeded, with the confidence, by Clopper and Pearson's exact bound."""
    if errors.all():
        return 1.0
    count = effective_count(groups)
    wrong = errors.mean() * count
    return float(special.betaincinv(wrong + 1, count - wrong, confidence))


def fewest_cases(target: float) -> int:
    """The independent ones that a bound within the `target` needs, even with no error."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - target))


def settings_passed(
    sequences: Sequence[Iterable[Setting]], keeps: Callable[[Setting, float], bool]
) -> list[Setting]:
    """Those that keep the promise, of sequences that were ordered before the cases were seen.

    `keeps(setting, confidence)` is the test. Stopping at a sequence's first failure is what keeps the
    confidence for all of its settings together, although the error need not rise steadily along it. The
    sequences share the chance of a mistake equally.
    """
    confidence = 1 - (1 - CONFIDENCE) / len(sequences)
    return [
        setting
        for sequence in sequences
        for setting in takewhile(lambda setting: keeps(setting, confidence), sequence)
    ]
