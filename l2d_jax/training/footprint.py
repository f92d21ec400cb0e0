"""The shapes and the memory of a run, found without computing anything."""

import functools
import math

import jax
import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.training.step import TrainState, begin, first_step, update
from l2d_jax.training.task import Resident, Step, Task

Signature = tuple[jax.tree_util.PyTreeDef, tuple[jax.ShapeDtypeStruct, ...]]


def signature(tree: Tree) -> Signature:
    """Equal for trees that can share a compiled program."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(
        jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf)) for leaf in leaves
    )


def bytes_of(tree: Tree) -> int:
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in jax.tree.leaves(tree))


@functools.lru_cache(maxsize=256)
def state_shapes(of: Signature) -> TrainState:
    """From the signature of a task, its inputs, the resident data and a streamed batch."""
    return jax.eval_shape(lambda *arguments: _start(*arguments)[0], *jax.tree.unflatten(*of))


@functools.lru_cache(maxsize=256)
def run_bytes(of: Signature) -> int:
    """From the same signature, a bound on one run's memory: its inputs and every array of one step."""
    task, inputs, *data = jax.tree.unflatten(*of)
    one_step = jax.make_jaxpr(lambda task, *rest: update(task, *_start(task, *rest))[0])(task, inputs, *data)
    copies = [equation for equation in one_step.eqns if equation.primitive.name != "reshape"]
    return bytes_of([inputs, [variable.aval for equation in copies for variable in equation.outvars]])


def _start(task: Task, inputs: Tree, resident: Resident | None, batch: Tree) -> tuple[TrainState, Step]:
    step = first_step(jax.numpy.array(0), resident, batch)._replace(inputs=inputs)
    return begin(task, step), step
