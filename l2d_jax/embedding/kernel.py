"""Smooth functions of an embedding: the leading eigenfunctions of an RBF kernel, from inducing points."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Array

_SAMPLE = 2048  # the cases of a group over which its functions are made uncorrelated
_RIDGE = 1e-3  # keeps the inverse of the kernel within float32's reach when inducing points nearly coincide


@struct.dataclass
class KernelBasis:
    """For each group of cases, functions that are centred and uncorrelated there, the smoothest first.

    Attributes:
      points: [group, point, feature].
      precision: [group], one over the mean squared distance between two of its cases.
      centre: [group, point], the kernel's mean.
      projection: [group, point, function].
      variance: [group, function].
    """

    points: Array
    precision: Array
    centre: Array
    projection: Array
    variance: Array

    @classmethod
    def fit(cls, features: np.ndarray, groups: Sequence[np.ndarray], size: int) -> "KernelBasis":
        """`groups` lists rows of `features`. Where one has too few, the last functions are zero."""
        fitted = (_fit_group(spread_sample(features, rows, _SAMPLE).astype(float), size) for rows in groups)
        return cls(*(np.array(arrays, np.float32) for arrays in zip(*fitted, strict=True)))

    def __call__(self, features: Array) -> Array:
        """[case, feature] -> [case, group, function]."""
        distances = (features**2).sum(axis=1)[:, None, None] + (self.points**2).sum(axis=2)
        # In full precision, which accelerators do not default to: the projection magnifies rounding.
        distances -= 2 * jnp.einsum("nd,gpd->ngp", features, self.points, precision="highest")
        kernel = jnp.exp(-self.precision[:, None] * jnp.maximum(distances, 0)) - self.centre
        return jnp.einsum("ngp,gpf->ngf", kernel, self.projection, precision="highest")


def spread_sample(features: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return features[rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]]


def _fit_group(sample: np.ndarray, size: int) -> tuple[Array, ...]:
    points, centre, projection = np.zeros((size, sample.shape[1])), np.zeros(size), np.zeros((size, size))
    variance = np.zeros(size)
    mean_square_distance = 2 * sample.var(axis=0).sum() if len(sample) else 0.0
    if mean_square_distance < 1e-9:
        return points, 0.0, centre, projection, variance
    used = min(size, len(sample))
    points[:used] = inducing = spread_sample(sample, np.arange(len(sample)), used)

    def kernel(cases: np.ndarray) -> np.ndarray:
        distances = (cases**2).sum(axis=1)[:, None] - 2 * cases @ inducing.T + (inducing**2).sum(axis=1)
        return np.exp(-distances / mean_square_distance)

    eigenvalues, eigenvectors = np.linalg.eigh(kernel(inducing))
    whitening = eigenvectors / np.sqrt(eigenvalues + _RIDGE)
    at_sample = kernel(sample)
    centre[:used] = at_sample.mean(axis=0)
    nystrom = (at_sample - centre[:used]) @ whitening
    eigenvalues, eigenvectors = np.linalg.eigh(nystrom.T @ nystrom / len(sample))
    projection[:used, :used] = whitening @ eigenvectors[:, ::-1]
    variance[:used] = eigenvalues[::-1].clip(0)
    return points, 1 / mean_square_distance, centre, projection, variance
