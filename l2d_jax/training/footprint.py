"""The shapes and the memory of a run, found without computing anything."""

import collections
import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.training.step import SeedGroup, TrainState, advance_group, begin, first_step, update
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
    """From the signature of a task, its inputs, the resident data and any images that the host sends."""
    return jax.eval_shape(lambda *arguments: _start(*arguments)[0], *jax.tree.unflatten(*of))


@functools.lru_cache(maxsize=256)
def run_bytes(of: Signature) -> int:
    """From the same signature, a bound on one run's memory: its inputs and every array of one step."""
    task, inputs, *data = jax.tree.unflatten(*of)
    one_step = jax.make_jaxpr(lambda task, *rest: update(task, *_start(task, *rest))[0])(task, inputs, *data)
    copies = [equation for equation in one_step.eqns if equation.primitive.name != "reshape"]
    return bytes_of([inputs, [variable.aval for equation in copies for variable in equation.outvars]])


def capacity(of: Signature, seeds: Sequence[Hashable], room: float, compiles: bool) -> int:
    """How many of the runs with these seeds fit in so many bytes, besides the data.

    `run_bytes` is quick but loose: it knows nothing of fused or reused arrays, and charges every run for the
    batch that a seed's runs share. Where it would split the runs, the compiler is asked, if it `compiles`.
    """
    surely, width = max(1, int(room / run_bytes(of))), max(collections.Counter(seeds).values())
    if surely >= len(seeds) or not compiles:
        return surely
    try:
        whole = group_bytes(of, width)
        if whole <= room or width == 1:
            return width * max(1, int(room / whole))
        alone = group_bytes(of, 1)
    except jax.errors.JaxRuntimeError:  # a TPU refuses to compile what does not fit
        return surely
    # What the runs share is needed however few they are, and each further chunk would compute it again.
    spare, a_run = max(room - alone, alone / 10), max(whole - alone, 1) / (width - 1)
    return min(width, 1 + int(spare / a_run))


@functools.lru_cache(maxsize=256)
def group_bytes(of: Signature, runs: int) -> int:
    """The memory of the compiled step of so many runs of one seed, besides the data."""
    task, inputs, resident, pixels = jax.tree.unflatten(*of)
    tasks, inputs, states = jax.tree.map(
        lambda like: jax.ShapeDtypeStruct((runs, *like.shape), like.dtype), (task, inputs, state_shapes(of))
    )
    group = SeedGroup(jax.numpy.array(0), tasks, inputs, pixels)
    step = jax.jit(advance_group, donate_argnums=1)
    scratch = compiled(step, group, states, resident, np.zeros(1, np.int32)).memory_analysis()
    return scratch.temp_size_in_bytes + bytes_of((group, states))


def compiled(function: Any, *arguments: Tree) -> Any:
    """A jitted function, from its arguments' shapes. With no autotuning, it is the same on every host."""
    structure, shapes = signature(arguments)
    placed = [like.update(sharding=jax.sharding.SingleDeviceSharding(_device())) for like in shapes]
    return function.lower(*jax.tree.unflatten(structure, placed)).compile({"xla_gpu_autotune_level": 0})


def _device() -> Any:
    return jax.local_devices()[0]


def _start(task: Task, inputs: Tree, resident: Resident, pixels: Tree) -> tuple[TrainState, Step]:
    step = first_step(jax.numpy.array(0), resident, pixels)._replace(inputs=inputs)
    return begin(task, step), step
