import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from l2d_jax.networks.context import ATTENTION_HEADS, Attention
from l2d_jax.networks.heads import EmbeddingNetwork
from tests.gradients import assert_same_with_gradients, normal


def test_attention_is_flaxs_own():
    queries, items = normal((16, 1, 3), (16, 2, 5))
    observed = np.arange(5) < np.array([[5], [2]])
    weights = normal(*[(16, 16)] * 4)
    params = {
        name: {"weight": weight / 4, "bias": np.zeros((16, 1))}
        for name, weight in zip(("query", "key", "value", "out"), weights, strict=True)
    }

    def reference(queries, items):
        query, key, value = (
            jnp.einsum("oi,ien->eno", params[name]["weight"], x).reshape(2, -1, ATTENTION_HEADS, 2)
            for name, x in {"query": jnp.repeat(queries, 2, 1), "key": items, "value": items}.items()
        )
        attended = nn.dot_product_attention(query, key, value, mask=observed[:, None, None])
        return jnp.einsum("oi,eni->oen", params["out"]["weight"], attended.reshape(2, 3, 16))

    assert_same_with_gradients(
        lambda queries, items: Attention().apply({"params": params}, queries, items, items, observed),
        reference,
        queries,
        items,
    )


def test_dropout_keeps_its_rate_and_the_mean_and_its_masks_are_independent():
    network, ones = EmbeddingNetwork(0, 200, 0.3), np.ones((500, 200), np.float32)
    identity = {"params": {"Dense_0": {"kernel": np.eye(200, dtype=np.float32), "bias": np.zeros(200)}}}
    np.testing.assert_array_equal(network.apply(identity, ones)[1], ones)
    first, second = (np.asarray(network.apply(identity, ones, jax.random.key(seed))[1]) for seed in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005) and first.mean() == pytest.approx(1, abs=0.01)
    pairs = [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]
    pairs += [(first[:, 1:], second[:, :-1]), (first[:, :-1], second[:, 1:])]
    assert max(abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) for a, b in pairs) < 0.015
