import itertools

import numpy as np
import pytest

from l2d_jax.core import fit_threshold
from l2d_jax.errors import L2DError
from l2d_jax.routing.threshold import Routing, defer


def test_the_fitted_threshold_equals_brute_force():
    random = np.random.default_rng(0)
    for _ in range(300):
        scores, gains = random.integers(6, size=12).astype(np.float32), random.normal(size=12)
        best = max(gains[scores >= threshold].sum() for threshold in range(7))
        assert np.isclose(gains[defer(scores, fit_threshold(scores, gains))].sum(), best)


def test_a_cost_defers_only_where_the_gain_covers_it():
    gains = np.linspace(-0.45, 0.45, 10)
    scores = np.exp(5 * gains)  # on another scale, but in the same order
    threshold = Routing(cost=0.2).threshold_for(scores, 0.5 + gains, np.full(10, 0.5))
    np.testing.assert_array_equal(defer(scores, threshold), gains > 0.2)
    assert Routing("zero").threshold_for(scores, gains, gains) == 0


def test_a_budget_takes_the_highest_scores_and_is_only_a_maximum():
    scores = np.array([3.0, 1, -np.inf, 2, -1])
    assert defer(scores, 0, 0.59).tolist() == [1, 0, 0, 1, 0]
    assert defer(scores, 0, 1).tolist() == [1, 1, 0, 1, 0]
    assert defer(scores, -np.inf).tolist() == [1, 1, 0, 1, 1]


@pytest.mark.parametrize("threshold", [0.1, -np.inf])
def test_fees_capacities_and_a_budget_equal_brute_force(threshold):
    routing, fees = Routing(budget=0.6, fees="0.2,0", capacities="0.2,0.4"), np.array([0.2, 0, 0.2])
    case, expert = np.divmod(np.arange(15), 3)
    for seed in range(5):
        scores = np.random.default_rng(seed).random(15)
        margins = scores.reshape(5, 3) - fees
        gains = np.column_stack([margins - max(threshold, margins.min()), np.zeros(5)])
        allowed = [
            choice
            for choice in itertools.product(range(4), repeat=5)
            if (np.bincount(choice, minlength=4)[:3] <= [1, 2, 1]).all() and choice.count(3) >= 2
        ]
        pairs, deferred = routing.choose(case, expert, scores, threshold)
        best = max(allowed, key=lambda choice: gains[range(5), choice].sum())
        assert np.where(deferred, expert[pairs], 3).tolist() == list(best)


@pytest.mark.parametrize("text", ["a", "0.1,,0.2", "30", "-1", "nan"])
def test_a_capacity_that_is_no_share_is_refused(text):
    with pytest.raises(L2DError, match="capacities takes numbers from 0 to 1"):
        Routing(capacities=text).shares("capacities")
