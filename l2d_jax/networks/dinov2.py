"""DINOv2 (Oquab et al. 2024) as a feature encoder."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.kernels import attend, exact_gelu
from l2d_jax.networks.convolution import Mode

HEAD_WIDTH = 64
PATCH = 14


def cubic_resampling(source: int, target: int) -> np.ndarray:
    """The [target, source] matrix of PyTorch's bicubic resize, whose kernel is not `jax.image`'s."""
    a = -0.75
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    matrix = np.zeros((target, source), np.float32)
    for offset in range(-1, 3):
        taps = np.floor(centres).astype(int) + offset
        d = np.abs(centres - taps)
        weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
        np.add.at(matrix, (np.arange(target), taps.clip(0, source - 1)), weights)
    return matrix


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, tokens, width = x.shape
        dense = functools.partial(nn.Dense, dtype=x.dtype)
        norm = functools.partial(nn.LayerNorm, dtype=x.dtype)
        y = norm(name="norm1")(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(batch, tokens, -1, HEAD_WIDTH)
            for name in ("query", "key", "value")
        )
        y = dense(width, name="output")(attend(query, key, value).reshape(x.shape))
        x += self.param("layer_scale1", nn.initializers.ones, (width,)).astype(x.dtype) * y
        y = dense(4 * width, name="fc1")(norm(name="norm2")(x))
        y = dense(width, name="fc2")(exact_gelu(y))
        return x + self.param("layer_scale2", nn.initializers.ones, (width,)).astype(x.dtype) * y


class DINOv2(nn.Module):
    """Maps normalised images to the class token joined with the mean of the patch tokens."""

    width: int = 384
    depth: int = 12
    positions: int = 37 * 37

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode = Mode()) -> jax.Array:
        project = nn.Conv(self.width, (PATCH, PATCH), PATCH, "VALID", dtype=images.dtype, name="projection")
        patches = project(images)
        batch, rows, columns, _ = patches.shape
        small = nn.initializers.normal(0.02)
        position = self.param("position_embeddings", small, (1, 1 + self.positions, self.width))
        side = math.isqrt(self.positions)
        patches += jnp.einsum(
            "ri,cj,ijw->rcw",
            cubic_resampling(side, rows),
            cubic_resampling(side, columns),
            position[0, 1:].reshape(side, side, -1),
        )
        first = self.param("cls_token", small, (1, 1, self.width)) + position[:, :1]
        x = jnp.concatenate([jnp.repeat(first, batch, 0), patches.reshape(batch, -1, self.width)], axis=1)
        for number in range(self.depth):
            x = Layer(name=f"layer_{number}")(x.astype(images.dtype))
        x = nn.LayerNorm(name="layernorm")(x)
        return jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1)
