"""A convolution with PyTorch's padding that avoids XLA's slow cases on a CPU, and its batch norm.

Both compute in the type of their input, with weights in float32.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp


class Mode(NamedTuple):
    train: bool = False
    axis: str | None = None  # of the devices that share a batch


def batch_norm(x: jax.Array, name: str, mode: Mode) -> jax.Array:
    return nn.BatchNorm(not mode.train, momentum=0.9, dtype=x.dtype, axis_name=mode.axis, name=name)(x)


class Conv(nn.Module):
    features: int
    size: int
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        size, stride, pad = self.size, self.stride, self.size // 2
        _, height, width, channels = x.shape
        shape = size, size, 1 if self.depthwise else channels, self.features
        kernel = self.param("kernel", nn.initializers.he_normal(), shape).astype(x.dtype)
        if (self.depthwise or min(height, width) < size) and jax.default_backend() == "cpu":
            # XLA's CPU convolution is about 20 times slower by channel, or on a map smaller than its kernel.
            x = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
            taps = [
                x[:, row : row + height : stride, column : column + width : stride]
                for row in range(size)
                for column in range(size)
            ]
            weights = kernel.reshape(-1, self.features)
            if self.depthwise:
                return jnp.asarray(sum(tap * weight for tap, weight in zip(taps, weights, strict=True)))
            return jnp.concatenate(taps, axis=-1) @ weights
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            (stride, stride),
            [(pad, pad)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=channels if self.depthwise else 1,
        )
