"""EfficientNet (Tan and Le 2019) as a feature encoder, with timm's layer names."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax

from l2d_jax.networks.convolution import Conv, Mode, batch_norm
from l2d_jax.networks.intake import Intake

_STRIDES = (1, 2, 2, 2, 1, 2, 1)  # of each stage's first block


class Shape(NamedTuple):
    stage: int
    number: int
    kernel: int
    expanded: int
    squeezed: int
    width: int


class SqueezeExcite(nn.Module):
    squeezed: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        pooled = x.mean(axis=(1, 2), keepdims=True)
        y = nn.Conv(self.squeezed, (1, 1), dtype=x.dtype, name="conv_reduce")(pooled)
        return x * nn.sigmoid(nn.Conv(x.shape[-1], (1, 1), dtype=x.dtype, name="conv_expand")(nn.silu(y)))


class Block(nn.Module):
    shape: Shape

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        stage, number, kernel, expanded, squeezed, width = self.shape
        stride, norms, y = 1 if number else _STRIDES[stage], iter(("bn1", "bn2", "bn3")), x
        if stage:  # the first stage does not expand
            y = nn.silu(batch_norm(Conv(expanded, 1, name="conv_pw")(y), next(norms), mode))
        y = nn.silu(batch_norm(Conv(expanded, kernel, stride, True, name="conv_dw")(y), next(norms), mode))
        y = Conv(width, 1, name="conv_pwl" if stage else "conv_pw")(SqueezeExcite(squeezed, name="se")(y))
        y = batch_norm(y, next(norms), mode)
        return x + y if stride == 1 and x.shape[-1] == width else y


class EfficientNet(nn.Module):
    """Maps normalised images to pooled features."""

    stem: int
    blocks: tuple[Shape, ...]
    features: int
    intake: Intake = Intake()

    @classmethod
    def fitting(cls, params: dict[str, Any]) -> "EfficientNet":
        """The network that these weights are for, such as B1."""
        blocks = []
        for name, block in params.items():
            if name.startswith("blocks_"):
                stage, number = map(int, name.split("_")[1:])
                kernel, _, _, expanded = block["conv_dw"]["kernel"].shape
                width = block["conv_pwl" if stage else "conv_pw"]["kernel"].shape[-1]
                blocks.append(
                    Shape(stage, number, kernel, expanded, len(block["se"]["conv_reduce"]["bias"]), width)
                )
        return cls(len(params["bn1"]["bias"]), tuple(sorted(blocks)), len(params["bn2"]["bias"]))

    @nn.compact
    def __call__(self, images: jax.Array, mode: Mode = Mode()) -> jax.Array:
        x = nn.silu(batch_norm(Conv(self.stem, 3, 2, name="conv_stem")(images), "bn1", mode))
        for shape in self.blocks:
            x = Block(shape, name=f"blocks_{shape.stage}_{shape.number}")(x, mode)
        return nn.silu(batch_norm(Conv(self.features, 1, name="conv_head")(x), "bn2", mode)).mean(axis=(1, 2))
