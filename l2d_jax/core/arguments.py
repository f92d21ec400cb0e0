"""What the public functions do with their arguments before a formula sees them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arrays import Array
from l2d_jax.errors import L2DError

ABSENT = -1e30  # a logit with no weight in a softmax; unlike -inf, it keeps gradients finite
P = ParamSpec("P")


class ArrayError(L2DError, AssertionError):
    """An argument has the wrong shape or type. It is an `L2DError` and an `AssertionError`."""


class Formula(Protocol[P]):
    """A function of arrays with cases first, which has the same function with cases last."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> jax.Array: ...
    def cases_last(self, *args: P.args, **kwargs: P.kwargs) -> jax.Array: ...


def cases_first(**axes: Any) -> Callable[[Callable[P, jax.Array]], Formula[P]]:
    """Makes a public function of a body that has cases last, where a softmax runs along whole rows.

    `axes` names the axes of each array as the caller has them, such as "case class". A named tuple of arrays
    takes one of names, and any other argument is a scalar. The function checks the shapes, and transposes the
    arrays and the result. The trainer calls `function.cases_last`, which adds no operation to the body.
    """

    def decorate(body: Callable[..., jax.Array]) -> Formula[P]:
        signature = inspect.signature(body)
        reversed_axes = jax.tree.map(lambda names: " ".join(reversed(names.split())), axes)

        @functools.wraps(body)
        def function(*args: Any, **kwargs: Any) -> jax.Array:
            given = _checked(signature.bind(*args, **kwargs).arguments, axes)
            for name in axes.keys() & given.keys():
                given[name] = jax.tree.map(functools.partial(_transposed, name), axes[name], given[name])
            if "observed" in given and "defer_logits" in given:  # padding may be infinite or NaN
                given["defer_logits"] = jnp.where(given["observed"], given["defer_logits"], 0)
            result = body(**given).T
            if "labels" in given and result.dtype != bool:
                return nan_for_bad_labels(result, given["labels"], len(given["class_logits"]))
            return result

        @functools.wraps(body)
        def cases_last(*args: Any, **kwargs: Any) -> jax.Array:
            return body(**_checked(signature.bind(*args, **kwargs).arguments, reversed_axes))

        cases_last.__doc__ = f"`l2d_jax.core.{body.__name__}` with cases on the last axis of every array."
        vars(function)["cases_last"] = cases_last
        return cast(Formula[P], function)

    return decorate


def _checked(arguments: dict[str, Any], axes: dict[str, Any]) -> dict[str, Any]:
    """The arguments, without those that are None."""
    given = {name: value for name, value in arguments.items() if value is not None}
    arrays: dict[str, Any] = {}
    for name, value in given.items():
        names = axes.get(name, "")
        if isinstance(names, str):
            arrays[name] = value, names
        elif isinstance(value, type(names)):
            arrays |= {
                f"{name}.{part}": pair for part, *pair in zip(names._fields, value, names, strict=True)
            }
        else:
            raise ArrayError(f"{name} must be a {type(names).__name__}, not a {type(value).__name__}.")
    check_shapes(**arrays)
    return given


def _transposed(name: str, _axes: str, array: Array) -> jax.Array:
    """An argument's name gives its type."""
    if name == "labels":
        return as_classes(array, name)
    if name in ("observed", "deferred"):
        return jnp.asarray(array, bool).T
    if name == "strong_logits":  # a class that is ruled out by -inf would make its term 0 times infinity
        return jnp.maximum(as_floats(array), ABSENT).T
    return as_floats(array).T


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
                    f"{_layout(axes)} and is {shape}. Is one transposed?"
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
