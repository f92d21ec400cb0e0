import numpy as np

from l2d_jax.routing.assignment import assign, best_pairs


def test_a_rota_by_hand_where_greed_would_lose():
    case, expert = np.array([0, 0, 1]), np.array([0, 1, 0])
    chosen = assign(case, expert, np.array([0.5, 0.4, 0.45]), 2, np.array([1, 1]))
    assert list(chosen) == [1, 2]


def test_the_best_available_expert_wins_and_ties_are_fair():
    assert best_pairs(np.array([0, 0, 2]), np.array([1.0, 2, -3])).tolist() == [1, 2]
    tied = best_pairs(np.repeat(range(4000), 4), np.zeros(16_000))
    np.testing.assert_allclose(np.bincount(tied % 4), 1000, atol=100)
