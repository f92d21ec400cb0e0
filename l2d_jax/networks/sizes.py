"""How large a network is, known from its name alone, so that a study can be planned without weights."""

from typing import NamedTuple

from l2d_jax.networks.pretrained import wide_resnet_named
from l2d_jax.networks.published import SHORT_NAMES


class NetworkSize(NamedTuple):
    features: int
    parameters: float
    multiply_adds: float  # of one image's forward pass
    activations: float  # the outputs of its convolutions and matrix products


_AT_224_PIXELS = {
    "resnet18": NetworkSize(512, 11.2e6, 1.81e9, 2.5e6),
    "resnet50": NetworkSize(2048, 23.5e6, 4.09e9, 11.1e6),
    "efficientnet_b1": NetworkSize(1280, 6.5e6, 0.57e9, 9.4e6),
    "dinov2_small": NetworkSize(768, 22.1e6, 6.1e9, 16.7e6),
    "dinov2_base": NetworkSize(1536, 86.6e6, 23.2e9, 33.4e6),
}


def network_size(name: str, side: int) -> NetworkSize:
    """On images of this side. A network from a folder, or of another name, counts as a ResNet-50."""
    if network := wide_resnet_named(name):
        return _wide_resnet(network.depth, network.widening, side)
    short_name = {full: short for short, full in SHORT_NAMES.items()}.get(name, name)
    size, area = _AT_224_PIXELS.get(short_name, _AT_224_PIXELS["resnet50"]), (side / 224) ** 2
    return size._replace(multiply_adds=size.multiply_adds * area, activations=size.activations * area)


def _wide_resnet(depth: int, widening: int, side: int) -> NetworkSize:
    layers, before = [(27 * 16, 16, float(side**2))], 16  # each has weights, channels and pixels
    for stage in range(3):
        width, pixels = (16 * widening) << stage, side**2 / 4**stage
        layers += [(9 * before * width, width, pixels)]
        layers += [(before * width, width, pixels)] * (before != width)  # the shortcut
        layers += [(9 * width**2, width, pixels)] * ((depth - 4) // 3 - 1)
        before = width
    return NetworkSize(
        before,
        sum(weights for weights, _, _ in layers),
        sum(weights * pixels for weights, _, pixels in layers),
        sum(channels * pixels for _, channels, pixels in layers),
    )
