"""Winograd's 3 x 3 convolution (Lavin and Gray 2016), with a third to a quarter of the multiplications.

Along one axis, a tile of t outputs is a product of polynomials. Kernel and inputs are evaluated at t + 2
points, multiplied there, and brought back. Each of these maps is a small matrix over a whole axis. That
covers the padding and the overlap of the tiles too, so every step and every gradient is a matrix product.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from l2d_jax.backend.kernels import product

_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)  # and infinity. Small ones keep the rounding errors near 1e-5


def transform_kernel(kernel: Array, height: int, width: int) -> Array:
    """From [3, 3, in, out] to [point, in, out], for maps of this size."""
    both_axes = jnp.asarray(np.kron(_powers(_tile(height), 3), _powers(_tile(width), 3)), kernel.dtype)
    return product(both_axes, kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


def convolve(x: Array, transformed: Array) -> Array:
    """Of [image, height, width, channel], with a stride of 1 and a padding of 1."""
    images, height, width, channels = x.shape
    (into_rows, from_rows), (into_columns, from_columns) = _maps(height), _maps(width)
    points = _tile(height) + 2
    tiles = len(into_rows) // points

    def along_first(matrix: np.ndarray, array: Array, *batch: int) -> Array:
        # The barriers keep XLA from folding the transposes into the products, which is far slower.
        array = jax.lax.optimization_barrier(array.reshape(*batch, matrix.shape[1], -1))
        return product(jnp.broadcast_to(matrix.astype(x.dtype), (*batch, *matrix.shape)), array)

    rows = along_first(into_rows, x.transpose(1, 2, 0, 3)).reshape(points, tiles, width, -1)
    at_points = along_first(into_columns, rows.swapaxes(1, 2), points)
    at_points = product(at_points.reshape(len(transformed), -1, channels), transformed)
    rows = along_first(from_columns, at_points, points).reshape(points, width, tiles, -1)
    return (
        along_first(from_rows, rows.swapaxes(1, 2)).reshape(height, width, images, -1).transpose(2, 0, 1, 3)
    )


def _tile(length: int) -> int:
    """The size that needs the fewest multiplications."""
    return min((2, 3, 4), key=lambda tile: -(-length // tile) * (tile + 2))


def _powers(tile: int, count: int) -> np.ndarray:
    """[point, coefficient]: evaluates a polynomial. At infinity, that gives its leading coefficient."""
    return np.vstack([np.vander(_POINTS[: tile + 1], count, increasing=True), np.eye(count)[-1]])


@functools.cache
def _maps(length: int) -> tuple[np.ndarray, np.ndarray]:
    """[point and tile, pixel] to the points, and [pixel, point and tile] back."""
    tile = _tile(length)
    tiles, points = -(-length // tile), tile + 2
    into, back = np.zeros((points, tiles, tiles * tile + 2)), np.zeros((tiles, tile, points, tiles))
    for number in range(tiles):
        into[:, number, number * tile :][:, :points] = np.linalg.inv(_powers(tile, points)).T
        back[number, :, :, number] = _powers(tile, tile).T
    return into.reshape(points * tiles, -1)[:, 1 : length + 1], back.reshape(-1, points * tiles)[:length]
