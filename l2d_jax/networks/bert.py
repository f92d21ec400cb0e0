"""BERT (Devlin et al. 2019) as a sentence encoder."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from l2d_jax.backend.kernels import attend, exact_gelu


class Layer(nn.Module):
    heads: int
    hidden_width: int
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array, is_token: jax.Array) -> jax.Array:
        batch, tokens, width = x.shape
        norm = functools.partial(nn.LayerNorm, self.epsilon, use_fast_variance=False)
        query, key, value = (
            nn.Dense(width, name=name)(x).reshape(batch, tokens, self.heads, -1)
            for name in ("query", "key", "value")
        )
        attended = attend(query, key, value, is_token).reshape(x.shape)
        x = norm(name="norm1")(x + nn.Dense(width, name="output")(attended))
        y = exact_gelu(nn.Dense(self.hidden_width, name="fc1")(x))
        return norm(name="norm2")(x + nn.Dense(width, name="fc2")(y))


class BERT(nn.Module):
    """Maps token ids [text, token] and their mask to [text, feature]. The sizes are as in `config.json`."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float = 1e-12
    takes_first_token: bool = False  # in place of the mean of all
    normalises: bool = False

    @nn.compact
    def __call__(self, ids: jax.Array, is_token: jax.Array) -> jax.Array:
        embed = functools.partial(nn.Embed, features=self.hidden_size)
        x = embed(self.vocab_size, name="word_embeddings")(ids)
        x += embed(self.max_position_embeddings, name="position_embeddings")(jnp.arange(ids.shape[1]))
        x += embed(self.type_vocab_size, name="token_type_embeddings")(jnp.zeros(1, int))
        x = nn.LayerNorm(self.layer_norm_eps, use_fast_variance=False, name="norm")(x)
        for number in range(self.num_hidden_layers):
            layer = Layer(
                self.num_attention_heads, self.intermediate_size, self.layer_norm_eps, name=f"layer_{number}"
            )
            x = layer(x, is_token)
        pooled = x[:, 0] if self.takes_first_token else x.mean(axis=1, where=is_token[..., None])
        return pooled / jnp.linalg.norm(pooled, axis=1, keepdims=True) if self.normalises else pooled
