"""What a network on images expects of its input."""

from typing import Any, NamedTuple

Network = (
    Any  # a Linen module that takes (images, Mode) and has an `intake`, or a registered stand-in for one
)


class Intake(NamedTuple):
    """By default ImageNet's.

    Attributes:
      mean, deviation: of pixels from 0 to 1, for each channel that it takes.
      size: the side at which it was trained.
    """

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)
    size: int = 224
