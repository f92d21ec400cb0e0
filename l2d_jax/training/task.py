"""What a method hands to the trainer: a task, its runs and a source of batches."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
from flax import struct

from l2d_jax.training.optimizer import Optimizer

Tree = Any  # nested containers of arrays


class Step(NamedTuple):
    """What a loss may read at one step. All but `inputs` is shared by the runs of a seed."""

    batch: Tree
    inputs: Tree
    key: jax.Array
    number: jax.Array


class Outcome(NamedTuple):
    loss: jax.Array
    state: Tree = None  # carried to the next step and never trained: batch statistics, queues
    scalars: dict[str, jax.Array] = {}  # noqa: RUF012  (never mutated)


class Task(Protocol):
    """Pure functions on a pytree of settings. Runs whose static settings agree train together."""

    @property
    def optimizer(self) -> Optimizer: ...

    def init(self, step: Step) -> tuple[Tree, Tree]:
        """The first parameters and the first untrained state."""

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome: ...


@dataclasses.dataclass(frozen=True)
class Run:
    name: str  # unique within a stage: it identifies the run in checkpoints, logs and errors
    seed: int
    task: Task
    inputs: Tree = None  # arrays that belong to this run alone


class Trained(NamedTuple):
    params: Tree
    state: Tree


class Resident(Protocol):
    """A pytree of data on the device, from which the compiled step draws its own batch."""

    def draw(self, key: jax.Array) -> Tree:
        """The random choices of one step. They are drawn for many steps at once, so keep them small."""

    def batch(self, drawn: Tree) -> Tree: ...


@dataclasses.dataclass(frozen=True)
class Streamed:
    """Batches from the host. `load(seed, step)` must depend on nothing else, or resuming differs."""

    load: Callable[[int, int], Tree]
    shared: bool = False  # whether the devices share each batch of one run, in place of taking a run each


class Minibatch(NamedTuple):
    rows: jax.Array
    arrays: Tree  # at `rows`


@struct.dataclass
class Minibatches:
    """Rows of `arrays`, drawn uniformly with replacement."""

    arrays: Tree
    size: int = struct.field(pytree_node=False)

    def draw(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (self.size,), 0, len(jax.tree.leaves(self.arrays)[0]))

    def batch(self, drawn: jax.Array) -> Minibatch:
        return Minibatch(drawn, take(self.arrays, drawn))


def take(arrays: Tree, index: Any) -> Tree:
    """Indexes every array of a tree in the same way."""
    return jax.tree.map(lambda array: array[index], arrays)
