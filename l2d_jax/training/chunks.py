"""Cuts runs into chunks that fit in memory, and lays each out over devices."""

import collections
import math
from collections.abc import Sequence

import numpy as np


def plan_chunks(seeds: Sequence[int], capacity: int, devices: int, stack_seeds: bool) -> list[np.ndarray]:
    """Returns arrays [device, lane, run] of positions in `seeds`, all of one shape to compile once.

    A lane holds one seed. Gaps repeat a run, whose second result is the same as its first.

    Args:
      seeds: each run's seed.
      capacity: the runs that fit on one device.
      devices: the devices at hand.
      stack_seeds: whether a device may hold several lanes. That gains nothing on a CPU.
    """
    groups = collections.defaultdict(list)
    for position, seed in enumerate(seeds):
        groups[seed].append(position)
    largest = max(map(len, groups.values()))
    parts = max(math.ceil(largest / capacity), devices // len(groups))
    width = math.ceil(largest / parts)
    lanes = [
        _pad(np.array(group[start : start + width]), width)
        for group in groups.values()
        for start in range(0, len(group), width)
    ]
    devices = min(devices, len(lanes))
    most_lanes = devices * (capacity // width if stack_seeds else 1)
    chunks = math.ceil(len(lanes) / most_lanes)
    depth = math.ceil(len(lanes) / (chunks * devices))
    return list(_pad(np.array(lanes), chunks * devices * depth).reshape(chunks, devices, depth, width))


def _pad(array: np.ndarray, length: int) -> np.ndarray:
    return array[np.minimum(np.arange(length), len(array) - 1)]
