"""Data parallelism: the devices of one host, or of several, share each batch of one run.

Only the backbone's pass is split. Its features are gathered, and every device computes the loss on the whole
batch, so losses that relate cases to each other give the same result as on one device.
"""

import contextvars
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from l2d_jax.core.arrays import take
from l2d_jax.errors import require

_AXIS = "batch"
_axis: contextvars.ContextVar[str | None] = contextvars.ContextVar("axis", default=None)


def sharing_batches(step: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`pmap` over devices that each have a copy of the same run."""

    def traced(*arguments: Any) -> Any:
        token = _axis.set(_AXIS)
        try:
            return step(*arguments)
        finally:
            _axis.reset(token)

    return jax.pmap(traced, _AXIS, **options)


def axis() -> str | None:
    """For BatchNorm, while a step is traced."""
    return _axis.get()


def device_part(array: jax.Array) -> jax.Array:
    if axis() is None:
        return array
    devices = jax.lax.axis_size(_AXIS)
    require(
        len(array) % devices == 0,
        f"A batch of {len(array)} images cannot be shared by {devices} devices. "
        "Change its size, or set engine.split=runs.",
    )
    return array.reshape(devices, -1, *array.shape[1:])[jax.lax.axis_index(_AXIS)]


def own_key(key: jax.Array) -> jax.Array:
    """So that each device's part of a batch gets other masks."""
    return key if axis() is None else jax.random.fold_in(key, jax.lax.axis_index(_AXIS))


def gathered(array: jax.Array) -> jax.Array:
    return array if axis() is None else jax.lax.all_gather(array, _AXIS, tiled=True)


def in_blocks(function: Callable[..., jax.Array], most: int, *arrays: jax.Array) -> jax.Array:
    """Applies a function of single cases to at most so many at a time, shared out over the devices."""
    count, devices = len(arrays[0]), 1 if axis() is None else jax.lax.axis_size(_AXIS)
    blocks = devices * math.ceil(count / (devices * most))
    rows = device_part(jnp.arange(blocks * math.ceil(count / blocks)).reshape(blocks, -1).clip(max=count - 1))
    results = jax.lax.map(lambda block: function(*take(arrays, block)), rows)
    return jax.lax.collapse(gathered(results), 0, 2)[:count]


def averaged(grads: Any) -> Any:
    return grads if axis() is None else jax.lax.pmean(grads, _AXIS)
