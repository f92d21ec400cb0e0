"""Operations other than convolutions that have a faster form on a CPU."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from l2d_jax.backend import platform


def sort_keys(values: jax.Array) -> jax.Array:
    """Numbers in the order of these float32 values, none of which may be negative.

    Such floats are in the order of their bits, and on a CPU XLA sorts integers six times as fast.
    """
    return values.view(jnp.int32) if platform.on_cpu() else values


def one_run_at_a_time(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Loops under `vmap` on a CPU, whose cache holds one run's arrays but not a sweep's. No gradients."""
    return sequential_vmap(function) if platform.on_cpu() else function


def exact_gelu(x: jax.Array) -> jax.Array:
    """`nn.gelu` goes by the slower erfc."""
    return x * (0.5 + 0.5 * jax.lax.erf(x / 2**0.5))


def attend(query: jax.Array, key: jax.Array, value: jax.Array, is_key: jax.Array | None = None) -> jax.Array:
    """Dot-product attention on [case, token, head, feature]. `is_key` [case, token] is false for padding."""
    mask = None if is_key is None else is_key[:, None, None, :]
    if not platform.on_cpu():
        return jax.nn.dot_product_attention(query, key, value, mask=mask)
    # Left to itself, XLA on a CPU merges the transposes into the products, and takes three times as long.
    unfused = jax.lax.optimization_barrier
    scores = unfused(unfused(query.swapaxes(1, 2)) @ unfused(key.transpose(0, 2, 3, 1)))
    scores = scores if mask is None else jnp.where(mask, scores, -jnp.inf)
    weights = unfused(jnp.exp((scores - scores.max(axis=-1, keepdims=True)) / query.shape[-1] ** 0.5))
    attended = unfused(weights @ unfused(value.swapaxes(1, 2)))
    return (attended / weights.sum(axis=-1, keepdims=True)).swapaxes(1, 2)


def product(small: jax.Array, large: jax.Array) -> jax.Array:
    """`small @ large`, for operands with the same leading axes. On a CPU it has no forward mode."""
    return _cpu_product(small, large) if platform.on_cpu() else small @ large


@jax.custom_vjp
def _cpu_product(small: jax.Array, large: jax.Array) -> jax.Array:
    """XLA folds a transpose of the left operand into the product, which then takes up to five times as long.

    The barrier makes it copy the small operand instead.
    """
    return jax.lax.optimization_barrier(small) @ large


def _backward(operands: tuple[jax.Array, jax.Array], grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    small, large = operands
    is_flat = (
        grad.ndim > 2 and grad.shape[-2] < large.shape[-2]
    )  # as in attention, where this halves the time
    of_small = (
        jax.lax.optimization_barrier(large @ jax.lax.optimization_barrier(grad.mT)).mT
        if is_flat
        else grad @ large.mT
    )
    return of_small, _cpu_product(small.mT, grad)


_cpu_product.defvjp(lambda *operands: (_cpu_product(*operands), operands), _backward)
