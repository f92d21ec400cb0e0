import numpy as np
import pytest

from l2d_jax.report.intervals import largest_gap, mean_gap
from l2d_jax.routing.calibration import equal_bins


def test_gaps_by_hand():
    bins = equal_bins(np.array([20, 21, 30, 31, 40, 41, 50, 51, 90, 400]), 5)
    right = np.array([1, 1, 1, 1, 1, 0, 1, 0, 0, 0])
    assert list(bins) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert largest_gap(right, bins) == 1
    assert mean_gap(right, bins) == pytest.approx((0.4 + 0.4 + 0.1 + 0.1 + 0.6) / 5)
