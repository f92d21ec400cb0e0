"""Which cases an expert is asked about."""

import numpy as np

from l2d_jax.errors import require
from l2d_jax.randomness import generator


def asked_cases(
    seed: int, labels: np.ndarray, answered: np.ndarray, per_class: int | None = None
) -> np.ndarray:
    """A seed's draw of the `answered` rows within a label budget, or all of them in that draw's order."""
    return draw_per_class(generator("asked", seed), labels, answered, per_class or len(labels))


def draw_per_class(
    random: np.random.Generator, labels: np.ndarray, allowed: np.ndarray, count: int
) -> np.ndarray:
    """Up to `count` rows of each class from those `allowed`. Equal generators give nested draws."""
    return first_per_class(random.permutation(np.flatnonzero(allowed)), labels, count)


def first_per_class(rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate(
        [rows[:0], *(rows[labels[rows] == label][:count] for label in np.unique(labels[rows]))]
    )


def require_enough(labels: np.ndarray, count: int, setting: str) -> None:
    rarest = np.unique(labels, return_counts=True)[1].min()
    require(
        count <= rarest, f"{setting} asks for {count} cases a class, but the rarest has {rarest} to train on."
    )
