"""What a benchmark is: the same training, written three ways, on made-up features of CIFAR-100's size."""

from collections.abc import Callable
from typing import NamedTuple

RUNS = 14  # one seed of the limited-expert study: 2 experts and 7 label budgets
CASES, WIDTH, CLASSES = 40_000, 512, 20


class Work(NamedTuple):
    """Each side takes every run through `steps` steps."""

    name: str
    steps: int
    ours: Callable[[int], object]
    one_at_a_time: Callable[[int], object]
    stacked: Callable[[int], object]
    check: Callable[[], None]  # raises unless all three get the same losses from the same weights and batch
