"""The shapes and the memory of a run, found without computing anything."""

import functools
import math

import jax
import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.training.step import TrainState, begin, first_step, update
from l2d_jax.training.task import Resident, Task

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
    return jax.eval_shape(_first_state, *jax.tree.unflatten(*of))


@functools.lru_cache(maxsize=256)
def run_bytes(of: Signature) -> int:
    """From the same signature, a bound on one run's memory: its inputs and every array of one step."""

    def one_step(task: Task, inputs: Tree, resident: Resident | None, batch: Tree) -> TrainState:
        step = first_step(jax.numpy.array(0), resident, batch)._replace(inputs=inputs)
        return update(task, begin(task, step), step)[0]

    task, inputs, resident, batch = jax.tree.unflatten(*of)
    equations = jax.make_jaxpr(one_step)(task, inputs, resident, batch).eqns
    copies = [equation for equation in equations if equation.primitive.name != "reshape"]
    return bytes_of([inputs, [variable.aval for equation in copies for variable in equation.outvars]])


def _first_state(task: Task, inputs: Tree, resident: Resident | None, batch: Tree) -> TrainState:
    return begin(task, first_step(jax.numpy.array(0), resident, batch)._replace(inputs=inputs))
