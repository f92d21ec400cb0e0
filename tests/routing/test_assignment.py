import numpy as np

from l2d_jax.routing.assignment import assign, best_pairs


def test_a_rota_by_hand_where_greed_would_lose():
    case, expert = np.array([0, 0, 1]), np.array([0, 1, 0])
    chosen = assign(case, expert, np.array([0.5, 0.4, 0.45]), 2, np.array([1, 1]))
    assert list(chosen) == [1, 2]


def test_a_huge_margin_does_not_blur_the_small_ones():
    case, expert = np.array([0, 1, 1, 2, 2]), np.array([2, 0, 1, 0, 1])
    for small, best in ([2e-4, 1e-4, 4e-4, 1e-4], [0, 2, 3]), ([4e-4, 1e-4, 2e-4, 1e-4], [0, 1, 4]):
        assert list(assign(case, expert, np.array([1e6, *small]), 3, np.ones(3, int))) == best


def test_the_best_available_expert_wins_and_ties_are_fair():
    assert best_pairs(np.array([0, 0, 2]), np.array([1.0, 2, -3])).tolist() == [1, 2]
    tied = best_pairs(np.repeat(range(4000), 4), np.zeros(16_000))
    np.testing.assert_allclose(np.bincount(tied % 4), 1000, atol=100)
