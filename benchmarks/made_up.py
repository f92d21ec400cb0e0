"""Stand-ins of the real shapes for what a study would download or encode.

python -m benchmarks.made_up run ... is `l2d run ...` with them in place.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import flax.linen as nn
import jax
import numpy as np

from l2d_jax.cli.main import console
from l2d_jax.core.reviews import Reviews
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.embedding.encoder import Encoder
from l2d_jax.errors import look_up
from l2d_jax.networks import pretrained
from l2d_jax.networks.efficientnet import EfficientNet, Shape
from l2d_jax.networks.resnet import ResNet
from l2d_jax.randomness import generator
from l2d_jax.studies.limited.settings import LimitedStudy

# Each stage's kernel, expansion, width and blocks.
_B1 = (
    (3, 1, 16, 2),
    (3, 6, 24, 3),
    (5, 6, 40, 3),
    (3, 6, 80, 4),
    (5, 6, 112, 4),
    (5, 6, 192, 5),
    (3, 6, 320, 2),
)
_SIGNAL = 0.15  # a subclass's distance from the centre, in deviations of each feature


def _efficientnet_b1() -> EfficientNet:
    blocks, before = [], 32
    for stage, (kernel, expansion, width, count) in enumerate(_B1):
        for number in range(count):
            blocks.append(Shape(stage, number, kernel, expansion * before, before // 4, width))
            before = width
    return EfficientNet(32, tuple(blocks), 1280)


@functools.cache
def network(name: str) -> tuple[nn.Module, dict[str, Any]]:
    """The published architecture, with constant weights."""
    known = {"resnet18": ResNet((2, 2, 2, 2)), "efficientnet_b1": _efficientnet_b1()}
    module = look_up(known, name, "made-up network")
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))
    return module, jax.tree.map(lambda like: np.full(like.shape, 0.01, like.dtype), shapes)


def _cases(name: str, sizes: tuple[int, int, int], side: int, classes: int, subclasses: int) -> Dataset:
    """An image's first pixel is its subclass, and its second sets it apart from the others."""
    fine = np.arange(sum(sizes), dtype=np.int32) % subclasses
    images = np.zeros((len(fine), side, side, 3), np.uint8)
    images[:, 0, 0, 0], images[:, 0, 1] = fine, generator("made-up images").integers(256, size=(len(fine), 3))
    return Dataset(name, images, fine % classes, tuple(map(str, range(classes))), sizes, fine)


def _cifar100(study: LimitedStudy) -> Dataset:
    return _cases("made-up CIFAR-100", (40_000, 10_000, 10_000), 32, 20, 100)


def _nih(study: LimitedStudy) -> Dataset:
    data = _cases("made-up X-rays", (1650, 240, 470), study.encoder.size, 2, 10)
    cases = np.arange(len(data.labels))
    reviews = Reviews(cases, np.zeros_like(cases), np.where(cases % 7, data.labels, 1 - data.labels))
    return Dataset(**vars(data) | {"reviewers": study.experts, "reviews": reviews, "subclasses": None})


def _dataset(study: LimitedStudy) -> Dataset:
    return look_up({"cifar100": _cifar100, "nih": _nih}, study.dataset, "made-up data set")(study)


@functools.cache
def _centres(module: nn.Module) -> np.ndarray:
    image = np.zeros((1, 32, 32, 3), np.float32)
    features, _ = jax.eval_shape(module.init_with_output, jax.random.key(0), image)
    return _SIGNAL * generator("made-up centres").standard_normal((256, features.shape[1]), np.float32)


def _features(encoder: Encoder, images: np.ndarray, view: str = "plain", *_: Any) -> np.ndarray:
    centres = _centres(encoder._network)[images[:, 0, 0, 0]]
    random = generator("made-up features", view, int(images[:, 0, 1].sum()))
    return centres + random.standard_normal(centres.shape, np.float32)


@contextlib.contextmanager
def stand_ins() -> Iterator[None]:
    """For the limited-expert study. Give it a cache of its own, which will hold the made-up features."""
    with (
        mock.patch.object(LimitedStudy, "_read_dataset", _dataset),
        mock.patch.object(pretrained, "load_pretrained", network),
        mock.patch.object(Encoder, "encode", _features),
    ):
        yield


if __name__ == "__main__":
    with stand_ins():
        console()
