"""The vision transformer (Dosovitskiy et al. 2021) as a feature encoder, and DINOv2 (Oquab et al. 2024)."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.kernels import attend, exact_gelu
from l2d_jax.networks.convolution import Mode
from l2d_jax.networks.intake import Intake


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
    hidden: int
    heads: int
    epsilon: float
    is_scaled: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, tokens, width = x.shape
        dense = functools.partial(nn.Dense, dtype=x.dtype)
        norm = functools.partial(nn.LayerNorm, self.epsilon, dtype=x.dtype)
        y = norm(name="norm1")(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(batch, tokens, self.heads, -1)
            for name in ("query", "key", "value")
        )
        y = dense(width, name="output")(attend(query, key, value).reshape(x.shape))
        x += self._scaled("layer_scale1", y)
        y = dense(self.hidden, name="fc1")(norm(name="norm2")(x))
        y = dense(width, name="fc2")(exact_gelu(y))
        return x + self._scaled("layer_scale2", y)

    def _scaled(self, name: str, y: jax.Array) -> jax.Array:
        return (
            self.param(name, nn.initializers.ones, y.shape[-1:]).astype(y.dtype) * y if self.is_scaled else y
        )


class ViT(nn.Module):
    """Maps normalised images to the class token. The defaults are the small DINOv2's.

    DINOv2 scales what each layer adds, and joins the mean of the patch tokens to its class token.
    """

    width: int = 384
    depth: int = 12
    positions: int = 37 * 37
    patch: int = 14
    hidden: int = 1536
    heads: int = 6
    epsilon: float = 1e-6
    is_dinov2: bool = True
    intake: Intake = Intake()

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode = Mode()) -> jax.Array:
        project = nn.Conv(
            self.width, (self.patch,) * 2, self.patch, "VALID", dtype=images.dtype, name="projection"
        )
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
            x = Layer(self.hidden, self.heads, self.epsilon, self.is_dinov2, name=f"layer_{number}")(
                x.astype(images.dtype)
            )
        x = nn.LayerNorm(self.epsilon, name="layernorm")(x)
        return jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1) if self.is_dinov2 else x[:, 0]
