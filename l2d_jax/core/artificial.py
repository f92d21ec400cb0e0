"""Artificial answers (Hemmer et al. 2023), which stand in for those that an expert has not given."""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import ArrayError, as_classes, check_shapes, namespace_of
from l2d_jax.core.arrays import Array


def artificial_answers(
    key: jax.Array,
    p_correct: Array,
    labels: Array,
    num_classes: int,
    answers: Array | None = None,
    observed: Array | None = None,
) -> jax.Array:
    """One expert's answer to every case, by Equation 4 of the paper.

        y if p_correct > 1/2, else one of the other classes, drawn uniformly

    Args:
      key: a JAX random key.
      p_correct: [case], an expertise predictor's chance that the expert is right.
      labels: [case], integers: y.
      num_classes: at least 2.
      answers: [case], the real answers, which are kept where they are observed.
      observed: [case], whether each real answer is known. It goes with `answers`.

    Returns:
      [case], integers.

    Examples:
      >>> artificial_answers(jax.random.key(0), jnp.array([0.9, 0.1]), jnp.array([1, 1]), 2).tolist()
      [1, 0]
    """
    check_shapes(
        p_correct=(p_correct, "case"),
        labels=(labels, "case"),
        num_classes=(num_classes, ""),
        answers=(answers, "case"),
        observed=(observed, "case"),
    )
    if (answers is None) != (observed is None):
        raise ArrayError("Give both answers and observed, or neither: one says where the other is real.")
    if not isinstance(num_classes, jax.core.Tracer) and num_classes < 2:
        raise ArrayError(f"A wrong answer needs at least 2 classes, but num_classes is {num_classes}.")
    labels = as_classes(labels, "labels")
    offsets = jax.random.randint(key, labels.shape, 1, num_classes)
    artificial = label_or_other_class(offsets, p_correct, labels, num_classes)
    if observed is None:
        return artificial
    return jnp.where(jnp.asarray(observed, bool), as_classes(answers, "answers"), artificial)


def label_or_other_class(offsets: Array, p_correct: Array, labels: Array, classes: int) -> Array:
    """The formula, given uniform `offsets` from 1 to `classes - 1`, which the host draws with NumPy."""
    xp = namespace_of(offsets, p_correct, labels)
    labels = xp.asarray(labels)
    other_class = (labels + offsets) % classes
    return xp.where(xp.asarray(p_correct) > 0.5, labels, other_class)
