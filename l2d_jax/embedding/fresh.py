"""New views of images, augmented and embedded inside a training step."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Tree
from l2d_jax.embedding.encoder import Encoder, Frozen, numbered_view
from l2d_jax.embedding.model import EmbeddingModel, Standardiser
from l2d_jax.networks.heads import EmbeddingNetwork
from l2d_jax.training.parallel import in_blocks
from l2d_jax.training.pytree import pytree_dataclass


@pytree_dataclass
class ViewEmbedder:
    """A frozen encoder, and the embedding model over it if there is one.

    Attributes:
      weights: the model's parameters, and the fields of its two standardisers.
    """

    encoder: Frozen
    batch_size: int = struct.field(pytree_node=False)
    network: EmbeddingNetwork | None = struct.field(pytree_node=False, default=None)
    weights: Tree = None

    def __call__(self, draw: jax.Array, views: Sequence[tuple[str, jax.Array, jax.Array]]) -> list[jax.Array]:
        """Embeddings [case, feature] for each kind of view, its cases' numbers and their uint8 images."""
        augmented = [
            in_blocks(functools.partial(numbered_view, kind, draw), self.batch_size, numbers, images)
            for kind, numbers, images in views
        ]
        # Joined, so that the program holds the network only once.
        features = in_blocks(self.encoder, self.batch_size, jnp.concatenate(augmented))
        return jnp.split(self._embedded(features), np.cumsum(list(map(len, augmented)))[:-1])

    def _embedded(self, features: Tree) -> Tree:
        if self.network is None:
            return features
        params, before, after = self.weights
        embedding: Tree = self.network.apply(params, Standardiser(*before)(features))[0]
        return Standardiser(*after)(embedding)


class FreshViews(NamedTuple):
    images: np.ndarray
    embedder: ViewEmbedder

    @classmethod
    def of(cls, encoder: Encoder, images: np.ndarray, model: EmbeddingModel | None) -> "FreshViews":
        bare = encoder.frozen, encoder.batch_size
        if model is None:
            return cls(images, ViewEmbedder(*bare))
        scales = [
            (each.mean, np.float32(each.scale))
            for each in (model.standardise_inputs, model.standardise_embedding)
        ]
        return cls(images, ViewEmbedder(*bare, model.network, (model.params, *scales)))
