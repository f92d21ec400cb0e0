import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from l2d_jax.networks.context import ATTENTION_HEADS, Attention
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
