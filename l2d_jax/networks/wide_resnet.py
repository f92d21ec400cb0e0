"""WideResNet (Zagoruyko and Komodakis 2016) for small images."""

import flax.linen as nn
import jax

from l2d_jax.networks.convolution import Conv, Mode, batch_norm
from l2d_jax.networks.intake import Intake


class Block(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        active = nn.relu(batch_norm(x, "bn1", mode))
        y = nn.relu(batch_norm(Conv(self.width, 3, self.stride, name="conv1")(active), "bn2", mode))
        if self.stride > 1 or x.shape[-1] != self.width:
            x = Conv(self.width, 1, self.stride, name="shortcut")(active)
        return x + Conv(self.width, 3, name="conv2")(y)


class WideResNet(nn.Module):
    """Maps normalised images to 64 times `widening` pooled features."""

    depth: int  # 6 n + 4, for n blocks a stage
    widening: int
    intake: Intake = Intake()

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode = Mode()) -> jax.Array:
        x = Conv(16, 3, name="stem")(images)
        for stage in range(3):
            for block in range((self.depth - 4) // 6):
                stride = 2 if stage and not block else 1
                x = Block((16 * self.widening) << stage, stride, name=f"stage{stage}_{block}")(x, mode)
        return nn.relu(batch_norm(x, "bn", mode)).mean(axis=(1, 2))
