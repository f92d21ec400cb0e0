"""From stored images to a network's input, for frozen encoders and trained backbones alike."""

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend import platform
from l2d_jax.embedding.backbone import Precision

VIEWS = ("plain", "weak", "strong", "contrastive")  # a view's place here seeds its randomness
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def viewed(view: str, keys: jax.Array, images: jax.Array) -> jax.Array:
    """Floats in [0, 1] from uint8 images, each augmented with its own key."""
    if view == "plain":
        return images / 255
    from l2d_jax.embedding import augment  # only here: it needs dm_pix, which is not of JAX's own stack

    return jax.vmap(getattr(augment, view))(keys, images / 255)


def prepared(images: jax.Array, size: int, precision: Precision) -> jax.Array:
    """Float images in [0, 1], resized and normalised. Networks compute in the type of their input."""
    # By planes. With channels last, XLA fuses their transpose into a product that it cannot tile on a GPU.
    planes = jnp.moveaxis(images, -1, 1)
    images = jnp.moveaxis(jax.image.resize(planes, (*planes.shape[:2], size, size), "cubic"), 1, -1)
    shape = (*images.shape[:3], 3)  # a grey image gets three channels
    # By whole rows, since a last axis of three is too short for vector instructions.
    rows = jnp.broadcast_to(images, shape).reshape(-1, 3 * size).clip(0, 1)
    rows = (rows - np.tile(IMAGENET_MEAN, size)) / np.tile(IMAGENET_DEVIATION, size)
    return rows.reshape(shape).astype(platform.precision(precision))
