"""Arrays, and trees of them."""

import dataclasses
from typing import Any

import jax

Array = Any  # NumPy on the host, JAX inside a step
Tree = Any  # nested containers of arrays


class Replaceable:
    """Gives a frozen dataclass the `replace` that the settings have from Flax."""

    def replace(self: Any, **changes: Any) -> Any:
        return dataclasses.replace(self, **changes)


def take(arrays: Tree, index: Any) -> Tree:
    """Indexes every array of a tree in the same way."""
    return jax.tree.map(lambda array: array[index], arrays)
