"""Moves each case towards its nearest neighbours, so that the clusters in unlabelled data stand out."""

import dataclasses

import jax
import numpy as np

from l2d_jax.core.arrays import Array
from l2d_jax.embedding.kernel import spread_sample, squared_distances

_ANCHORS, _AXES, _NEIGHBOURS = 16_384, 256, 10
_CASES_A_NEIGHBOUR = 30  # so that a small set is not averaged away
_BLOCK = 1024
_distances = jax.jit(squared_distances)


@dataclasses.dataclass(frozen=True)
class Neighbourhood:
    """Attributes:
    axes: to the principal axes, at a mean square length of 1.
    anchors: the cases among which neighbours are sought, and `means` the mean of each one's neighbours.
    """

    mean: Array
    axes: Array
    anchors: Array
    means: Array

    @classmethod
    def fit(cls, features: np.ndarray) -> "Neighbourhood":
        sample = spread_sample(features, np.arange(len(features)), _ANCHORS)
        mean = sample.mean(axis=0)
        variance, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
        axes = axes[:, -_AXES:] / np.sqrt(variance[-_AXES:].sum() or 1)
        anchors = _normalised((sample - mean) @ axes)
        return cls(mean, axes, anchors, cls(mean, axes, anchors, anchors)(sample))

    def unmoved(self, features: np.ndarray) -> np.ndarray:
        return _normalised((np.asarray(features) - self.mean) @ self.axes)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        count = int(np.clip(len(self.anchors) // _CASES_A_NEIGHBOUR, 1, _NEIGHBOURS))
        points, means = self.unmoved(features), []
        for block in np.array_split(points, 1 + len(points) // _BLOCK):
            nearest = np.asarray(_distances(block, self.anchors)).argpartition(count - 1, axis=1)[:, :count]
            means.append(self.means[nearest].mean(axis=1))
        return _normalised(np.concatenate(means))


def _normalised(points: np.ndarray) -> np.ndarray:
    """Nearly to unit length, since direction says more in many dimensions. In few, length counts too."""
    return points / np.sqrt((points**2).sum(axis=1, keepdims=True) + 4 / points.shape[1])
