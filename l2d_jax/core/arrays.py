"""Arrays, and trees of them."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax

Array = Any  # NumPy on the host, JAX inside a step
Tree = Any  # nested containers of arrays
Job = TypeVar("Job")
Result = TypeVar("Result")


class Replaceable:
    """Gives a frozen dataclass the `replace` that the settings have from Flax."""

    def replace(self: Any, **changes: Any) -> Any:
        return dataclasses.replace(self, **changes)


def take(arrays: Tree, index: Any) -> Tree:
    """Indexes every array of a tree in the same way."""
    return jax.tree.map(lambda array: array[index], arrays)


def in_groups(
    jobs: Sequence[Job], key: Callable[[Job], Hashable], run: Callable[[list[Job]], Sequence[Result]]
) -> list[Result]:
    """Runs the jobs that have one key together, and gives the results in the jobs' order."""
    groups: dict[Hashable, list[int]] = {}
    for position, job in enumerate(jobs):
        groups.setdefault(key(job), []).append(position)
    results: dict[int, Result] = {}
    for positions in groups.values():
        results.update(zip(positions, run([jobs[position] for position in positions]), strict=True))
    return [results[position] for position in range(len(jobs))]
