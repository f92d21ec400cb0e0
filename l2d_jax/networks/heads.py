"""Small networks over cached features."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.kernels import product


class Head(nn.Module):
    """Maps features [case, feature] to logits [output, case], which start at zero.

    Weights are stored as (out, in) and cases come last, so that under `vmap` the heads of many runs
    become one matrix product, and a softmax runs along whole rows.
    """

    outputs: int
    hidden: int = 0  # the width of a ReLU layer; 0 for a linear head

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = features
        if self.hidden:
            he = nn.initializers.he_normal(in_axis=-1, out_axis=-2)
            x = nn.relu(self._layer("hidden", self.hidden, he, x)).T
        return self._layer("output", self.outputs, nn.initializers.zeros, x)

    def _layer(
        self, name: str, width: int, initializer: nn.initializers.Initializer, x: jax.Array
    ) -> jax.Array:
        weight = self.param(f"{name}_weight", initializer, (width, x.shape[-1]))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (width, 1))
        return jnp.einsum("oi,ni->on", weight, x) + bias


@dataclasses.dataclass(frozen=True)
class Lookup:
    """Rows of a table [row, feature] as an input of `Linear`, which then maps each row only once."""

    table: jax.Array
    rows: jax.Array

    def __len__(self) -> int:
        return self.table.shape[1]


class Linear(nn.Module):
    """Maps [feature, ...] to [output, ...]. In this layout no gradient needs a large transpose."""

    outputs: int
    initializer: nn.initializers.Initializer = nn.initializers.lecun_normal()
    use_bias: bool = True

    @nn.compact
    def __call__(self, first: jax.Array, *others: jax.Array | Lookup) -> jax.Array:
        """Several parts count as one joined input, and spare the copy and any gradient that is not needed."""
        sizes = [len(part) for part in (first, *others)]
        weight = self.param("weight", lambda key: self.initializer(key, (sum(sizes), self.outputs)).T)
        blocks = jnp.split(weight, np.cumsum(sizes)[:-1], axis=1)
        x = sum(map(_mapped, blocks, (first, *others)))
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.outputs, 1))
        return jnp.reshape(x, (-1, *first.shape[1:]))


def _mapped(weight: jax.Array, part: jax.Array | Lookup) -> jax.Array:
    if isinstance(part, Lookup):
        return (part.table @ weight.T)[part.rows.ravel()].T
    return product(weight, part.reshape(len(part), -1))


class MLP(nn.Module):
    """`Linear` layers with a ReLU between them."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array, *others: jax.Array | Lookup) -> jax.Array:
        *hidden, last = self.widths
        for number, width in enumerate(hidden):
            x, others = (
                nn.relu(Linear(width, nn.initializers.he_normal(), name=f"Dense_{number}")(x, *others)),
                (),
            )
        return Linear(last, name=f"Dense_{len(hidden)}")(x, *others)


class EmbeddingNetwork(nn.Module):
    """A hidden layer, which is the embedding, and the classifier over it. A width of 0 keeps the features."""

    width: int
    classes: int
    dropout: float

    @nn.compact
    def __call__(self, features: jax.Array, train: bool = False) -> tuple[jax.Array, jax.Array]:
        dropout = nn.Dropout(self.dropout, deterministic=not train)
        dense = functools.partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: product(x, kernel))
        embedding = nn.relu(dense(self.width)(dropout(features))) if self.width else features
        return embedding, dense(self.classes)(dropout(embedding))
