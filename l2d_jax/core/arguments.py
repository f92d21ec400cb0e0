"""What the public functions do with their arguments before a formula sees them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arrays import Array
from l2d_jax.errors import L2DError


class ArrayError(L2DError, AssertionError):
    """An argument has the wrong shape or type. It is an `L2DError`, and an `AssertionError` as chex's are.

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> try:
    ...     core.softmax_score(jnp.zeros((3, 5)), jnp.zeros((1, 5)))
    ... except core.ArrayError as error:
    ...     print(str(error).partition(":")[0])
    The axis 'case' has length 3 in class_logits but 1 in defer_logits
    """


def check_shapes(**arguments: tuple[Array, str]) -> None:
    """Takes each array with the names of its axes, such as "case class". A name stands for one length.

    No names ask for a scalar. An array of None is an optional argument that was left out.
    """
    given = {
        name: (np.shape(array), axes.split())
        for name, (array, axes) in arguments.items()
        if array is not None
    }
    first_use: dict[str, tuple[str, int]] = {}
    for name, (shape, axes) in given.items():
        if len(shape) != len(axes):
            raise ArrayError(f"{name} must be {_layout(axes)}, but its shape is {shape}.")
        for axis, length in zip(axes, shape, strict=True):
            first_name, first_length = first_use.setdefault(axis, (name, length))
            if length != first_length:
                first_shape, first_axes = given[first_name]
                raise ArrayError(
                    f"The axis {axis!r} has length {first_length} in {first_name} but {length} in {name}: "
                    f"{first_name} must be {_layout(first_axes)} and is {first_shape}, and {name} must be "
                    f"{_layout(axes)} and is {shape}. Cases come first and classes last. Is one transposed?"
                )


def _layout(axes: list[str]) -> str:
    return f"[{', '.join(axes)}]" if axes else "a scalar"


def as_floats(array: Array) -> jax.Array:
    """At least float32, since half precision cannot hold the logit that masks an expert."""
    array = jnp.asarray(array)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def as_classes(array: Array, name: str) -> jax.Array:
    array = jnp.asarray(array)
    if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
        raise ArrayError(
            f"{name} must hold the numbers of classes as integers, but its type is {array.dtype}."
        )
    return array.astype(int)


def as_mask(mask: Array | None, like: jax.Array) -> jax.Array:
    return jnp.ones(like.shape, bool) if mask is None else jnp.asarray(mask, bool)


def nan_for_bad_labels(losses: jax.Array, labels: jax.Array, classes: int) -> jax.Array:
    """Values cannot raise an error under `jit`, and a label out of range must not pass for a class."""
    return jnp.where((labels >= 0) & (labels < classes), losses, jnp.nan)


def namespace_of(first: Array, *others: Array) -> Any:
    """`jax.numpy` if the first argument is a JAX array or any is traced, and else NumPy.

    The host calls some functions on arrays of many lengths. NumPy compiles nothing, and has float64.
    """
    traced = any(isinstance(array, jax.core.Tracer) for array in others)
    return jnp if traced or isinstance(first, jax.Array) else np
