"""The compiled programs. Lanes and carries lead with the axes [device, lane]; `pmap` splits the first."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from l2d_jax.training import parallel
from l2d_jax.training.step import Carry, Lane, Scalars, advance_lane, begin_lane, over_first_axis
from l2d_jax.training.task import Resident, Tree


def place(tree: Tree, devices: int, split: bool) -> Tree:
    """Puts arrays on the devices once, so that no step copies them: split by their first axis, or whole."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()[:devices]), ("device",))
    spec = jax.sharding.PartitionSpec("device") if split else jax.sharding.PartitionSpec()
    return jax.device_put(tree, jax.sharding.NamedSharding(mesh, spec))


def begin(lanes: Lane, source: Resident | None) -> Carry:
    return _compiled(begin_lane, (0, None), len(lanes.seed))(lanes, source)


def advance(
    lanes: Lane, carries: Carry, source: Resident | None, numbers: np.ndarray, shared: bool
) -> tuple[Carry, Scalars]:
    """Donates `carries`. If the batches are `shared`, every device has a copy of the same run."""
    program = _compiled(advance_lane, (0, 0, None, None), len(lanes.seed), (1,), shared)
    return program(lanes, carries, source, numbers)


@functools.cache
def _compiled(
    per_lane: Callable[..., Any],
    axes: tuple[int | None, ...],
    devices: int,
    donated: tuple[int, ...] = (),
    shared: bool = False,
) -> Callable[..., Any]:
    split = axes.count(0)  # the arguments with lane axes come first

    def over_axis(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *trees: over_first_axis(lambda *own: function(*own, *trees[split:]))(*trees[:split])

    if shared and devices * jax.process_count() > 1:
        return parallel.sharing_batches(over_axis(per_lane), axes, devices, donate_argnums=donated)
    if devices == 1:
        return jax.jit(over_axis(over_axis(per_lane)), donate_argnums=donated)
    chosen = jax.local_devices()[:devices]
    return jax.pmap(over_axis(per_lane), "device", in_axes=axes, devices=chosen, donate_argnums=donated)
