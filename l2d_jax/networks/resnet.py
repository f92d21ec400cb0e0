"""ResNet (He et al. 2016) as a feature encoder, with timm's layer names."""

import flax.linen as nn
import jax

from l2d_jax.backend.convolution import max_pool
from l2d_jax.networks.convolution import Conv, Mode, batch_norm
from l2d_jax.networks.intake import Intake


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, layer in enumerate(layers, start=1):
            y = batch_norm(Conv(*layer, name=f"conv{number}")(y), f"bn{number}", mode)
            if number < len(layers):
                y = nn.relu(y)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = batch_norm(Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x), "downsample_1", mode)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Maps normalised images [batch, height, width, 3] to pooled features.

    ResNet-18 is `ResNet((2, 2, 2, 2))` and ResNet-50 is `ResNet((3, 4, 6, 3), bottleneck=True)`.
    """

    depths: tuple[int, ...]
    bottleneck: bool = False
    width: int = 64
    intake: Intake = Intake()

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode = Mode()) -> jax.Array:
        x = nn.relu(batch_norm(Conv(self.width, 7, 2, name="conv1")(images), "bn1", mode))
        x = max_pool(x)
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                stride = 2 if stage and not block else 1
                name = f"layer{stage + 1}_{block}"
                x = Block(self.width << stage, stride, self.bottleneck, name=name)(x, mode)
        return x.mean(axis=(1, 2))
