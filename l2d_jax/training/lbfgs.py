"""L-BFGS as one program on the device, for small models that are fitted to all their data at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from l2d_jax.backend import compiling
from l2d_jax.core.arrays import Array, Tree

_MOST_STEPS, _MOST_HALVINGS = 60, 15
_LEAST_GAIN = 1e-6  # as a share of the loss: some ten times what float32 can tell apart
_MANY_CELLS = 20_000  # from which optimising a program in full takes less time than it saves


class _State(NamedTuple):
    step: Array
    point: Array
    direction: Array
    memory: optax.OptState
    search: optax.ScaleByBacktrackingLinesearchState  # with the loss and its gradient at the point
    is_falling: Array


def minimise(loss: Callable[..., Array], start: Tree, units: Tree, *data: Tree) -> Tree:
    """The parameters at a minimum of `loss(params, *data)`, which is compiled once for data of one shape.

    `units` broadcast to the parameters, and are roughly their posterior deviations. The search ends when a
    step gains next to nothing, and it never moves to where the loss is higher or NaN.
    """
    optimisation = compiling.LIGHT if max(map(np.size, jax.tree.leaves(data))) < _MANY_CELLS else None
    return jax.device_get(compiling.jit(_minimise, optimisation, static_argnums=0)(loss, start, units, data))


@jax.default_matmul_precision("highest")  # or an accelerator's rounding would pass for the end of the fall
def _minimise(loss: Callable[..., Array], start: Tree, units: Tree, data: tuple[Tree, ...]) -> Tree:
    point, unravel = ravel_pytree(jax.tree.map(jnp.divide, start, units))
    lbfgs = optax.lbfgs(linesearch=None)
    line_search = optax.scale_by_backtracking_linesearch(
        _MOST_HALVINGS, decrease_factor=0.5, increase_factor=np.inf, store_grad=True
    )
    no_memory = lbfgs.init(point)

    def params_at(point: Array) -> Tree:
        return jax.tree.map(jnp.multiply, unravel(point), units)

    def step(state: _State) -> _State:
        value, grad = state.search.value, state.search.grad
        move, search = line_search.update(
            state.direction,
            state.search,
            state.point,
            value=value,
            grad=grad,
            value_fn=lambda point: loss(params_at(point), *data),
        )
        point = jnp.where(search.value < value, state.point + move, state.point)
        # After a step on which the loss curves downwards, the memory would point uphill.
        memory = optax.tree.where(move @ (search.grad - grad) > 0, state.memory, no_memory)
        direction, memory = lbfgs.update(search.grad, memory, point)
        is_falling = value - search.value > _LEAST_GAIN * jnp.maximum(abs(search.value), 1)
        return _State(state.step + 1, point, direction, memory, search, is_falling)

    # Step 0 has no direction, and only finds the loss at the start. So the program holds the loss once.
    first = _State(jnp.array(0), point, 0 * point, no_memory, line_search.init(point), jnp.array(True))
    last = jax.lax.while_loop(lambda state: state.is_falling & (state.step <= _MOST_STEPS), step, first)
    return params_at(last.point)
