"""The experts of one minibatch."""

import jax
import jax.numpy as jnp


def sample_experts(key: jax.Array, experts: int, count: int) -> jax.Array:
    """Indices of `count` different experts, or of all if there are no more than that."""
    return jnp.arange(experts) if experts <= count else jax.random.permutation(key, experts)[:count]
