"""The compiled programs. Seed groups and states lead with the axes [device, group]; `pmap` splits one."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from l2d_jax.backend import compiling
from l2d_jax.core.arrays import Tree
from l2d_jax.training import hosts, parallel
from l2d_jax.training.step import Scalars, SeedGroup, TrainState, advance_group, begin_group, over_first_axis
from l2d_jax.training.task import Resident


def place(tree: Tree, devices: int, split: bool) -> Tree:
    """Puts arrays on the devices once, so that no step copies them: split by their first axis, or whole."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()[:devices]), ("device",))
    spec = jax.sharding.PartitionSpec("device") if split else jax.sharding.PartitionSpec()
    return jax.device_put(tree, jax.sharding.NamedSharding(mesh, spec))


def begin(groups: SeedGroup, source: Resident) -> TrainState:
    """It runs once for a chunk, so optimising it would not pay."""
    return _compiled(begin_group, (0, None), len(groups.seed), compiling.LIGHT)(groups, source)


def advance(
    groups: SeedGroup,
    states: TrainState,
    source: Resident,
    numbers: np.ndarray,
    end: int | None,
    shared: bool,
    optimisation: int | None,
) -> tuple[TrainState, Scalars]:
    """Donates `states`. If the batches are `shared`, every device has a copy of the same run."""
    program = _compiled(advance_group, (0, 0, None, None, None), len(groups.seed), optimisation, (1,), shared)
    return program(groups, states, source, *place((numbers, end), len(groups.seed), split=False))


@functools.cache
def _compiled(
    per_group: Callable[..., Any],
    axes: tuple[int | None, ...],
    devices: int,
    optimisation: int | None,
    donated: tuple[int, ...] = (),
    shared: bool = False,
) -> Callable[..., Any]:
    split = axes.count(0)  # the arguments with group axes come first

    def over_axis(function: Callable[..., Any]) -> Callable[..., Any]:
        def mapped(*trees: Tree) -> Tree:
            stacked, common = trees[:split], trees[split:]
            return over_first_axis(lambda *slices: function(*slices, *common))(*stacked)

        return mapped

    chosen = None if hosts.are_several() else jax.local_devices()[:devices]  # None: all, of all hosts
    if shared and devices * jax.process_count() > 1:
        return parallel.sharing_batches(
            over_axis(per_group), in_axes=axes, devices=chosen, donate_argnums=donated
        )
    if devices == 1:
        return compiling.jit(over_axis(over_axis(per_group)), optimisation, donate_argnums=donated)
    return jax.pmap(over_axis(per_group), "device", in_axes=axes, devices=chosen, donate_argnums=donated)
