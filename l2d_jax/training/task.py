"""What a method hands to the trainer: a task, its runs and a source of batches."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Tree, take
from l2d_jax.training.optimizer import Optimizer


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
    """Batches from the host. `load(run, step)` must depend on nothing else, or resuming differs.

    Without `images`, the runs of a seed share their batches, and `load` may read only the run's seed. With
    them, each run has its own: a named tuple whose `views` hold rows of `images`. The task gets those images.
    """

    load: Callable[[Run, int], Tree]
    images: np.ndarray | None = None


@struct.dataclass
class ImageTable:
    """Looks a batch's images up, on the device where they fit there, and else on the host."""

    images: Any

    def batch(self, drawn: Tree) -> Tree:
        return drawn._replace(views={name: self.images[rows] for name, rows in drawn.views.items()})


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
