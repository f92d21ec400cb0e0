import numpy as np

from l2d_jax.training.chunks import plan_chunks


def test_every_plan_covers_all_runs_within_its_limits():
    random = np.random.default_rng(0)
    for _ in range(500):
        seeds = random.integers(random.integers(1, 7), size=random.integers(1, 60))
        capacity, devices, stack = random.integers(1, 30), random.integers(1, 9), random.random() < 0.5
        chunks = np.array(plan_chunks(seeds, capacity, devices, stack))
        _, used, lanes, width = chunks.shape
        assert set(chunks.flat) == set(range(len(seeds)))
        assert used <= devices and lanes * width <= capacity and (stack or lanes == 1)
        assert (seeds[chunks] == seeds[chunks[..., :1]]).all()
        assert sum(len(set(chunk.flat)) for chunk in chunks) == len(seeds), "a run is trained twice"


def test_one_seed_is_spread_over_the_devices():
    assert plan_chunks([0] * 8, 100, 4, False)[0].tolist() == [[[0, 1]], [[2, 3]], [[4, 5]], [[6, 7]]]
