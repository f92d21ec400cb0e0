"""The settings of a network that is trained on images."""

from typing import Literal

from l2d_jax.settings import static
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass

Precision = Literal["auto", "float32", "bfloat16"]  # "auto" is bfloat16 on an accelerator


@pytree_dataclass
class Backbone:
    name: str = static(
        ""
    )  # wrn-DEPTH-WIDENING to start from scratch, or any pretrained or registered encoder
    size: int = static(32, 14, 1024)  # images are resized to this side first
    precision: Precision = static("auto")


@pytree_dataclass
class FineTuning:
    """Of the whole encoder on the labels, before the embedding model."""

    enabled: bool = static(False)
    each_seed: bool = static(True)  # if not, all the seeds of a study share the encoder of seed 0
    precision: Precision = static("auto")
    batch_size: int = static(128, 1)
    optimizer: Optimizer = Optimizer(steps=2000, learning_rate=8e-4, weight_decay=5e-4, kind="sgd")
