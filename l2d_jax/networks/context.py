"""L2D-Pop's rejectors (Tailor et al. 2024), which read one expert's context."""

import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from l2d_jax.data.context import Context
from l2d_jax.networks.heads import MLP

ATTENTION_HEADS = 8


def _shortened(features: jax.Array) -> jax.Array:
    """At their own length, standardised features drown the answers, and the rejector ignores the expert."""
    return features * (3 / features.shape[-1] ** 0.5)


class ContextRejector(nn.Module):
    """Maps query features [case, feature] and one expert's context to deferral logits [case].

    The expert's vector is the mean over the context's items ("mean"), what each query attends to among
    them ("attention"), or absent ("none").
    """

    summary: Literal["mean", "attention", "none"]
    width: int = 128

    @nn.compact
    def __call__(self, features: jax.Array, context: Context) -> jax.Array:
        # A first layer over the joined features and vector, as a sum: `vmap` then does the features' part
        # once for all experts.
        x = nn.Dense(self.width, name="query")(_shortened(features))
        if self.summary != "none":
            x += nn.Dense(self.width, use_bias=False, name="expert")(self._vector(features, context))
        x = nn.relu(MLP((self.width, self.width), name="rejector")(nn.relu(x)))
        return nn.Dense(1, kernel_init=nn.initializers.zeros, name="output")(x)[:, 0]

    def _vector(self, features: jax.Array, context: Context) -> jax.Array:
        cases, observed = context.cases, context.observed
        embed = nn.Embed(cases.classes, self.width, embedding_init=nn.initializers.normal(1.0))
        items = jnp.concatenate(
            [_shortened(cases.features), embed(cases.labels), embed(context.answers)], axis=-1
        )
        if self.summary == "mean":
            items = MLP((self.width,) * 6, name="items")(items)
            return (observed @ items / jnp.maximum(observed.sum(), 1))[None]
        items = MLP((self.width,) * 4, name="items")(items)
        mask = observed[None, None]
        items += self._attention("self_attention")(nn.LayerNorm()(items), mask=mask)
        attended = self._attention("cross_attention")(
            features, cases.features, nn.LayerNorm()(items), mask=mask
        )
        return jnp.where(observed.any(), attended, 0)

    def _attention(self, name: str) -> nn.Module:
        width = ATTENTION_HEADS * math.ceil(self.width / ATTENTION_HEADS)
        return nn.MultiHeadAttention(ATTENTION_HEADS, qkv_features=width, out_features=self.width, name=name)
