"""From stored images to a network's input, for frozen encoders and trained backbones alike."""

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend import platform
from l2d_jax.embedding.backbone import Precision
from l2d_jax.networks.intake import Intake

VIEWS = ("plain", "weak", "strong", "contrastive")  # a view's place here seeds its randomness
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def viewed(view: str, keys: jax.Array, images: jax.Array) -> jax.Array:
    """Floats in [0, 1] from uint8 images, each augmented with its own key."""
    if view == "plain":
        return images / 255
    from l2d_jax.embedding import augment  # only here: it needs dm_pix, which is not of JAX's own stack

    return jax.vmap(getattr(augment, view))(keys, images / 255)


def prepared(images: jax.Array, size: int, precision: Precision, intake: Intake) -> jax.Array:
    """Float images in [0, 1], resized and normalised. Networks compute in the type of their input."""
    channels, mean, deviation = len(intake.mean), *np.array([intake.mean, intake.deviation], np.float32)
    if channels < images.shape[-1]:
        images = (images * _LUMA).sum(axis=-1, keepdims=True)
    # By planes. With channels last, XLA fuses their transpose into a product that it cannot tile on a GPU.
    planes = jnp.moveaxis(images, -1, 1)
    images = jnp.moveaxis(jax.image.resize(planes, (*planes.shape[:2], size, size), "cubic"), 1, -1)
    shape = (*images.shape[:3], channels)  # a grey image may get three
    # By whole rows, since a last axis of three is too short for vector instructions.
    rows = jnp.broadcast_to(images, shape).reshape(-1, channels * size).clip(0, 1)
    rows = (rows - np.tile(mean, size)) / np.tile(deviation, size)
    return rows.reshape(shape).astype(platform.precision(precision))
