"""L2D-Pop's rejectors (Tailor et al. 2024), which read the experts' contexts."""

import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from l2d_jax.backend.kernels import product
from l2d_jax.core.reviews import Context
from l2d_jax.networks.heads import MLP, Linear, Lookup

ATTENTION_HEADS = 8


def _shortened(features: jax.Array) -> jax.Array:
    """At their own length, standardised features drown the answers, and the rejector ignores the expert."""
    return features * (3 / features.shape[-1] ** 0.5)


def _features_first(array: jax.Array) -> jax.Array:
    return array.reshape(-1, array.shape[-1]).T.reshape(-1, *array.shape[:-1])


class ContextRejector(nn.Module):
    """Maps query features [case, feature] and the experts' contexts to deferral logits [expert, case].

    An expert's vector is the mean over their context's items ("mean"), what each query attends to among
    them ("attention"), or absent ("none"). Arrays inside are [feature, expert, case or item], with a single
    expert where they serve all. `vmap` would move that axis to and fro, which is slower on a CPU.
    """

    summary: Literal["mean", "attention", "none"]
    width: int = 128

    @nn.compact
    def __call__(self, features: jax.Array, context: Context) -> jax.Array:
        # A first layer over the joined features and vector, as a sum, does the features' part once.
        x = Linear(self.width, name="query")(_features_first(_shortened(features[None])))
        if self.summary != "none":
            x += Linear(self.width, use_bias=False, name="expert")(self._vectors(features, context))
        x = nn.relu(MLP((self.width, self.width), name="rejector")(nn.relu(x)))
        logits = Linear(1, nn.initializers.zeros, name="output")(x)[0]
        return jnp.broadcast_to(logits, (len(context.observed), len(features)))

    def _vectors(self, features: jax.Array, context: Context) -> jax.Array:
        cases, observed = context.cases, context.observed
        table = nn.Embed(cases.classes, self.width, embedding_init=nn.initializers.normal(1.0)).embedding
        features_of_items = _features_first(_shortened(cases.features))
        parts = features_of_items, Lookup(table, cases.labels), Lookup(table, context.answers)
        if self.summary == "mean":
            items = MLP((self.width,) * 6, name="items")(*parts)
            return ((items * observed).sum(axis=2) / jnp.maximum(observed.sum(axis=1), 1))[..., None]
        items = MLP((self.width,) * 4, name="items")(*parts)
        normal = nn.LayerNorm(reduction_axes=0, feature_axes=0)(items)
        items += Attention(name="self_attention")(normal, normal, normal, observed)
        values = nn.LayerNorm(reduction_axes=0, feature_axes=0)(items)
        queries, keys = _features_first(features[None]), _features_first(cases.features)
        attended = Attention(name="cross_attention")(queries, keys, values, observed)
        return jnp.where(observed.any(axis=1, keepdims=True), attended, 0)


class Attention(nn.Module):
    """Multi-head attention over each expert's observed items."""

    @nn.compact
    def __call__(
        self, queries: jax.Array, keys: jax.Array, values: jax.Array, observed: jax.Array
    ) -> jax.Array:
        depth = math.ceil(len(values) / ATTENTION_HEADS)

        def heads(name: str, x: jax.Array) -> jax.Array:
            x = Linear(ATTENTION_HEADS * depth, name=name)(x)
            return x.reshape(ATTENTION_HEADS, depth, *x.shape[1:]).swapaxes(1, 2)

        query, key, value = heads("query", queries), heads("key", keys), heads("value", values)
        query = jnp.broadcast_to(query / depth**0.5, (*key.shape[:3], query.shape[3]))
        # [head, expert, item, query], so that the softmax runs along whole rows.
        scores = jnp.where(observed[..., None], product(key.mT, query), -1e30)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores).max(axis=2, keepdims=True))
        attended = product(value, weights) / weights.sum(axis=2, keepdims=True)
        return Linear(len(values), name="out")(jax.lax.collapse(attended.swapaxes(1, 2), 0, 2))
