"""Cuts runs into chunks that fit in memory, and lays each out over devices."""

import collections
import math
from collections.abc import Hashable, Sequence

import numpy as np


def plan_chunks(
    seeds: Sequence[Hashable], capacity: int, devices: int, stack_seeds: bool
) -> list[np.ndarray]:
    """Returns arrays [device, group, run] of positions in `seeds`, all of one shape to compile once.

    A group holds one seed. Gaps repeat a run, whose second result is the same as its first.

    Args:
      seeds: each run's seed, with whatever else its batches depend on.
      capacity: the runs that fit on one device.
      devices: the devices at hand.
      stack_seeds: whether a device may hold several groups. That gains nothing on a CPU.
    """
    by_seed = collections.defaultdict(list)
    for position, seed in enumerate(seeds):
        by_seed[seed].append(position)
    largest = max(map(len, by_seed.values()))
    parts = max(math.ceil(largest / capacity), devices // len(by_seed))
    width = math.ceil(largest / parts)
    groups = [
        repeat_last(np.array(positions[start : start + width]), width)
        for positions in by_seed.values()
        for start in range(0, len(positions), width)
    ]
    devices = min(devices, len(groups))
    most_groups = devices * (capacity // width if stack_seeds else 1)
    chunks = math.ceil(len(groups) / most_groups)
    depth = math.ceil(len(groups) / (chunks * devices))
    return list(
        repeat_last(np.array(groups), chunks * devices * depth).reshape(chunks, devices, depth, width)
    )


def repeat_last(array: np.ndarray, length: int) -> np.ndarray:
    """Fills the first axis up to this length."""
    return array[np.minimum(np.arange(length), len(array) - 1)]
