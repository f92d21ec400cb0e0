"""FixMatch (Sohn et al. 2020) and CoMatch (Li et al. 2021): the terms on unlabelled cases.

Hemmer et al. 2023 use them with two classes, to predict whether an expert is wrong or right. They take any
number. q is a pseudo-label, z a projection of unit length, T the temperature, and H the cross-entropy.
"""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import as_floats, check_shapes
from l2d_jax.core.arrays import Array
from l2d_jax.core.formulas import ssl as formulas
from l2d_jax.core.formulas.surrogates import ABSENT


def fixmatch_loss(weak_logits: Array, strong_logits: Array, threshold: float = 0.95) -> jax.Array:
    """Teaches the strong view the class of the weak view, where the model is confident of it.

        1[max q >= threshold] H(onehot(argmax q), softmax(strong_logits)),  with q = softmax(weak_logits)

    Args:
      weak_logits: [case, class]. No gradient reaches them.
      strong_logits: [case, class].
      threshold: the confidence from which a case counts.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> weak_logits = jnp.log(jnp.array([[0.99, 0.01], [0.6, 0.4]]))
    >>> losses = core.fixmatch_loss(weak_logits, jnp.zeros((2, 2)))
    >>> [round(loss, 4) for loss in losses.tolist()]  # log 2, and not confident
    [0.6931, 0.0]
    """
    check_shapes(
        weak_logits=(weak_logits, "case class"),
        strong_logits=(strong_logits, "case class"),
        threshold=(threshold, ""),
    )
    pseudo_labels = formulas.weak_probs(as_floats(weak_logits).T)
    return formulas.pseudo_label_loss(_finite(strong_logits).T, pseudo_labels, threshold, hard=True)


def pseudo_label_loss(
    pseudo_labels: Array, strong_logits: Array, threshold: float = 0.95, *, hard: bool = False
) -> jax.Array:
    """CoMatch's loss on the strong view. With `hard`, it is FixMatch's for pseudo-labels that are aligned.

        1[max q >= threshold] H(q, softmax(strong_logits))

    Args:
      pseudo_labels: [case, class], probabilities. No gradient reaches them.
      strong_logits: [case, class].
      threshold: the confidence from which a case counts.
      hard: whether the target is the likeliest class in place of q. It is static under `jit`.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> loss = core.pseudo_label_loss(jnp.array([[0.96, 0.04]]), jnp.log(jnp.array([[0.25, 0.75]])))
    >>> round(float(loss[0]), 4)  # -0.96 log 0.25 - 0.04 log 0.75
    1.3423
    """
    check_shapes(
        pseudo_labels=(pseudo_labels, "case class"),
        strong_logits=(strong_logits, "case class"),
        threshold=(threshold, ""),
    )
    pseudo_labels = jax.lax.stop_gradient(as_floats(pseudo_labels))
    return formulas.pseudo_label_loss(_finite(strong_logits).T, pseudo_labels.T, threshold, hard)


def align_distribution(probs: Array, recent_mean: Array, target: Array | None = None) -> jax.Array:
    """Distribution alignment, which moves the mean of the pseudo-labels towards a target.

        q_k target_k / recent_mean_k,  normalised over k

    Args:
      probs: [case, class], of the weak views.
      recent_mean: [class], their mean over the latest batches.
      target: [class], the share that each class should have. By default all have the same.

    Returns:
      [case, class].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> aligned = core.align_distribution(jnp.array([[0.5, 0.5]]), jnp.array([0.2, 0.8]))
    >>> [round(prob, 4) for prob in aligned[0].tolist()]
    [0.8, 0.2]
    """
    check_shapes(probs=(probs, "case class"), recent_mean=(recent_mean, "class"), target=(target, "class"))
    recent_mean = as_floats(recent_mean)
    target = jnp.ones_like(recent_mean) if target is None else as_floats(target)
    return formulas.align(as_floats(probs).T, recent_mean, target).T


def comatch_pseudo_labels(
    probs: Array,
    projections: Array,
    memory_probs: Array,
    memory_projections: Array,
    keep: float = 0.9,
    temperature: float = 0.2,
) -> jax.Array:
    """Smooths each case's probabilities by those of its neighbours in a memory of earlier cases.

        keep q + (1 - keep) softmax(z Z^T / T) Q

    Args:
      probs: [case, class], q, of the weak views.
      projections: [case, dimension], z, of the weak views.
      memory_probs: [memory, class], Q. A row of zeros is empty, and an empty memory leaves q as it is.
      memory_projections: [memory, dimension], Z.
      keep: the share of a pseudo-label that comes from the case itself.
      temperature: T.

    Returns:
      [case, class].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> z = jnp.array([[0.6, 0.8]])
    >>> smoothed = core.comatch_pseudo_labels(jnp.array([[0.5, 0.5]]), z, jnp.array([[1.0, 0]]), z)
    >>> [round(prob, 4) for prob in smoothed[0].tolist()]
    [0.55, 0.45]
    """
    check_shapes(
        probs=(probs, "case class"),
        projections=(projections, "case dimension"),
        memory_probs=(memory_probs, "memory class"),
        memory_projections=(memory_projections, "memory dimension"),
        keep=(keep, ""),
        temperature=(temperature, ""),
    )
    memory_probs = as_floats(memory_probs)
    filled = memory_probs.any(axis=1, keepdims=True)
    similarities = jnp.where(filled, _similarities(memory_projections, projections, temperature), ABSENT)
    votes = formulas.memory_votes(memory_probs.T, similarities, _largest(similarities))
    return formulas.smooth(as_floats(probs).T, votes, keep).T


def comatch_graph_loss(
    pseudo_labels: Array,
    first_projections: Array,
    second_projections: Array,
    threshold: float = 0.8,
    temperature: float = 0.2,
) -> jax.Array:
    """Draws together the projections of the cases in a batch whose pseudo-labels agree.

        H(W_i / sum_j W_ij, softmax_j(z_i . z'_j / T))
        W_ij = 1 if i = j, else q_i . q_j if that reaches the threshold, else 0

    Args:
      pseudo_labels: [case, class], q. No gradient reaches them.
      first_projections: [case, dimension], z, of one strong view.
      second_projections: [case, dimension], z', of another.
      threshold: the agreement from which two cases are linked.
      temperature: T.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> losses = core.comatch_graph_loss(jnp.eye(2), jnp.eye(2), jnp.eye(2), temperature=1.0)
    >>> [round(loss, 4) for loss in losses.tolist()]  # -log(e / (e + 1))
    [0.3133, 0.3133]
    """
    check_shapes(
        pseudo_labels=(pseudo_labels, "case class"),
        first_projections=(first_projections, "case dimension"),
        second_projections=(second_projections, "case dimension"),
        threshold=(threshold, ""),
        temperature=(temperature, ""),
    )
    pseudo_labels = jax.lax.stop_gradient(as_floats(pseudo_labels))
    agreements = pseudo_labels @ pseudo_labels.T
    similarities = _similarities(second_projections, first_projections, temperature)
    return formulas.graph_loss(agreements, similarities, threshold, _largest(similarities))


def _finite(logits: Array) -> jax.Array:
    """A class that is ruled out by -inf would make its term 0 times infinity."""
    return jnp.maximum(as_floats(logits), ABSENT)


def _similarities(neighbours: Array, projections: Array, temperature: float) -> jax.Array:
    """[neighbour, case]."""
    return as_floats(neighbours) @ as_floats(projections).T / temperature


def _largest(similarities: jax.Array) -> jax.Array:
    """Each case's. As a softmax's shift, it is safe at any temperature and any length of projections."""
    return jax.lax.stop_gradient(similarities).max(axis=0, initial=ABSENT)
