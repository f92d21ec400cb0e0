"""What a method hands to the trainer: a task, its runs and a source of batches."""

import dataclasses
from typing import ClassVar, NamedTuple, Protocol

import jax
from flax import struct

from l2d_jax.core.arrays import Array, Tree, take
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass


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


class StagedRun(NamedTuple):
    """A run with its data. Runs whose data have the same shapes can train together, whatever their stage."""

    stage: str  # its folder of checkpoints
    run: Run
    source: Resident

    @property
    def key(self) -> tuple[str, str]:
        return self.stage, self.run.name

    @property
    def batches(self) -> tuple[int, ...]:
        """Equal for runs that draw the same batches."""
        return self.run.seed, *self.data

    @property
    def data(self) -> tuple[int, ...]:
        """Equal for sources of the very same arrays."""
        return tuple(map(id, jax.tree.leaves(self.source)))


class Sampler(Protocol):
    """A pytree of data on the device, which says what images a step needs, and makes a batch of them."""

    is_shared: ClassVar[bool]  # whether the runs of a seed get the same batch, which is then made only once

    def pick(self, key: jax.Array, task: Task, step: Step) -> Tree:
        """A named tuple whose `views` hold rows of the images. The step has no batch yet."""

    def batch(self, picked: Tree, pixels: dict[str, jax.Array]) -> Tree:
        """From the images at each of those views' rows."""


@pytree_dataclass
class ImageBatches:
    """A source whose images stay on the device if they fit there. If not, the host sends each step's."""

    images: Array
    sampler: Sampler

    def draw(self, key: jax.Array) -> jax.Array:
        return key

    def batch(self, drawn: jax.Array) -> "Unpicked":
        return Unpicked(self, drawn)


class Unpicked(NamedTuple):
    """Stands for a batch of images until the run is known, since its answers may say which are needed."""

    source: ImageBatches
    key: jax.Array
    pixels: dict[str, jax.Array] | None = None  # from the host


class Minibatch(NamedTuple):
    rows: jax.Array
    arrays: Tree  # at `rows`


@pytree_dataclass
class Minibatches:
    """Rows of `arrays`, drawn uniformly with replacement."""

    arrays: Tree
    size: int = struct.field(pytree_node=False)

    def draw(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (self.size,), 0, len(jax.tree.leaves(self.arrays)[0]))

    def batch(self, drawn: jax.Array) -> Minibatch:
        return Minibatch(drawn, take(self.arrays, drawn))
