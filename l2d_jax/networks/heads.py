"""Small networks over cached features."""

import flax.linen as nn
import jax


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
        return jax.numpy.einsum("oi,ni->on", weight, x) + bias


class MLP(nn.Module):
    """Dense layers along the last axis, with a ReLU between them."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths[:-1]:
            x = nn.relu(nn.Dense(width, kernel_init=nn.initializers.he_normal())(x))
        return nn.Dense(self.widths[-1])(x)


class EmbeddingNetwork(nn.Module):
    """A hidden layer, which is the embedding, and the classifier over it. A width of 0 keeps the features."""

    width: int
    classes: int
    dropout: float

    @nn.compact
    def __call__(self, features: jax.Array, train: bool = False) -> tuple[jax.Array, jax.Array]:
        dropout = nn.Dropout(self.dropout, deterministic=not train)
        embedding = nn.relu(nn.Dense(self.width)(dropout(features))) if self.width else features
        return embedding, nn.Dense(self.classes)(dropout(embedding))
