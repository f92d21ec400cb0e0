"""The RBF kernel, and its leading eigenfunctions from inducing points: smooth functions of an embedding."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array

_SAMPLE = 2048  # the cases of a group over which its functions are made uncorrelated
_RIDGE = 1e-3  # keeps the inverse of the kernel within float32's reach when inducing points nearly coincide


def squared_distances(points: Array, others: Array) -> Array:
    """[point, other]. NumPy arrays stay on the host, in their own precision."""
    with jax.default_matmul_precision("highest"):  # the terms cancel, and accelerators round by default
        products = points @ others.T
    return ((points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * products).clip(0)


def rbf(points: Array, others: Array, gamma: Array | float) -> Array:
    """[point, other]: exp(-gamma |point - other|^2)."""
    return namespace_of(points, others).exp(-gamma * squared_distances(points, others))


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
        kernel = jax.vmap(rbf, (None, 0, 0), 1)(features, self.points, self.precision) - self.centre
        # The projection magnifies rounding.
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
    gamma = 1 / mean_square_distance
    eigenvalues, eigenvectors = np.linalg.eigh(rbf(inducing, inducing, gamma))
    whitening = eigenvectors / np.sqrt(eigenvalues + _RIDGE)
    at_sample = rbf(sample, inducing, gamma)
    centre[:used] = at_sample.mean(axis=0)
    nystrom = (at_sample - centre[:used]) @ whitening
    eigenvalues, eigenvectors = np.linalg.eigh(nystrom.T @ nystrom / len(sample))
    projection[:used, :used] = whitening @ eigenvectors[:, ::-1]
    variance[:used] = eigenvalues[::-1].clip(0)
    return points, gamma, centre, projection, variance
