"""FixMatch (Sohn et al. 2020) and CoMatch (Li et al. 2021): the terms on unlabelled cases.

Hemmer et al. 2023 use them with two classes, to predict whether an expert is wrong or right. They take any
number. q is a pseudo-label, z a projection of unit length, T the temperature, and H the cross-entropy.
"""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import ABSENT, cases_first
from l2d_jax.core.arrays import Array


@cases_first(weak_logits="case class", strong_logits="case class")
def fixmatch_loss(weak_logits: Array, strong_logits: Array, threshold: float = 0.95) -> jax.Array:
    """Teaches the strong view the class of the weak view, where the model is confident of it.

        1[max q >= threshold] H(onehot(argmax q), softmax(strong_logits)),  with q = softmax(weak_logits)

    Args:
      weak_logits: [case, class]. No gradient reaches them.
      strong_logits: [case, class].
      threshold: the confidence from which a case counts.

    Returns:
      [case].

    Examples:
      >>> weak_logits = jnp.log(jnp.array([[0.99, 0.01], [0.6, 0.4]]))
      >>> losses = fixmatch_loss(weak_logits, jnp.zeros((2, 2)))
      >>> [round(loss, 4) for loss in losses.tolist()]  # log 2, and not confident
      [0.6931, 0.0]
    """
    return pseudo_label_loss.cases_last(weak_probs(weak_logits), strong_logits, threshold, hard=True)


@cases_first(pseudo_labels="case class", strong_logits="case class")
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

    Examples:
      >>> loss = pseudo_label_loss(jnp.array([[0.96, 0.04]]), jnp.log(jnp.array([[0.25, 0.75]])))
      >>> round(float(loss[0]), 4)  # -0.96 log 0.25 - 0.04 log 0.75
      1.3423
    """
    pseudo_labels = jax.lax.stop_gradient(pseudo_labels)
    targets = _likeliest(pseudo_labels) if hard else pseudo_labels
    return is_confident(pseudo_labels, threshold) * cross_entropy(strong_logits, targets)


@cases_first(probs="case class", recent_mean="class", target="class")
def align_distribution(probs: Array, recent_mean: Array, target: Array | None = None) -> jax.Array:
    """Distribution alignment, which moves the mean of the pseudo-labels towards a target.

        q_k target_k / recent_mean_k,  normalised over k

    Args:
      probs: [case, class], of the weak views.
      recent_mean: [class], their mean over the latest batches.
      target: [class], the share that each class should have. By default all have the same.

    Returns:
      [case, class].

    Examples:
      >>> aligned = align_distribution(jnp.array([[0.5, 0.5]]), jnp.array([0.2, 0.8]))
      >>> [round(prob, 4) for prob in aligned[0].tolist()]
      [0.8, 0.2]
    """
    class_scales = (1 if target is None else target) / jnp.maximum(recent_mean, 1e-12)
    scaled = probs * class_scales[:, None]
    return scaled / _class_sum(scaled)


@cases_first(
    probs="case class",
    projections="case dimension",
    memory_probs="memory class",
    memory_projections="memory dimension",
)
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

    Examples:
      >>> z = jnp.array([[0.6, 0.8]])
      >>> smoothed = comatch_pseudo_labels(jnp.array([[0.5, 0.5]]), z, jnp.array([[1.0, 0]]), z)
      >>> [round(prob, 4) for prob in smoothed[0].tolist()]
      [0.55, 0.45]
    """
    is_filled = memory_probs.any(axis=0)[:, None]
    similarities = jnp.where(is_filled, memory_projections.T @ projections / temperature, ABSENT)
    return smooth(probs, memory_votes(memory_probs, similarities, _largest(similarities)), keep)


@cases_first(
    pseudo_labels="case class", first_projections="case dimension", second_projections="case dimension"
)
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

    Examples:
      >>> losses = comatch_graph_loss(jnp.eye(2), jnp.eye(2), jnp.eye(2), temperature=1.0)
      >>> [round(loss, 4) for loss in losses.tolist()]  # -log(e / (e + 1))
      [0.3133, 0.3133]
    """
    agreements = jax.lax.stop_gradient(pseudo_labels.T @ pseudo_labels)
    similarities = second_projections.T @ first_projections / temperature
    return graph_loss(agreements, similarities, threshold, _largest(similarities))


# The parts of the formulas above, with cases last. Matrix products between cases come in as arguments, so
# that the trainer can choose how to compute them. Similarities are already divided by the temperature, and
# `shift` is a bound on them, one for all or [case], that keeps `exp` from overflowing.
#
# For the paper's two classes, sums and the softmax are written out, and so fuse with their neighbours: a
# reduction over so short an axis costs far more than its arithmetic.


def cross_entropy(logits: Array, targets: Array) -> Array:
    if len(logits) == 2:
        lead = logits[1] - logits[0]
        return _class_sum(targets) * jax.nn.softplus(lead) - targets[1] * lead
    return -(targets * jax.nn.log_softmax(logits, axis=0)).sum(axis=0)


def weak_probs(weak_logits: Array) -> Array:
    logits = jax.lax.stop_gradient(weak_logits)
    if len(logits) == 2:
        return jax.nn.sigmoid(jnp.array([[-1], [1]]) * (logits[1] - logits[0]))
    return jax.nn.softmax(logits, axis=0)


def is_confident(pseudo_labels: Array, threshold: float) -> Array:
    return _class_sum(pseudo_labels >= threshold) > 0


def memory_votes(memory_probs: Array, similarities: Array, shift: Array) -> Array:
    """[class, case], up to a factor a case, from [class, memory] and [memory, case]. Zeros cast no vote."""
    return memory_probs @ jnp.exp(similarities - shift)


def smooth(probs: Array, votes: Array, keep: float) -> Array:
    """Mixes the probabilities with the normalised votes, in the cases that have any."""
    total = votes.sum(axis=0)
    neighbour_probs = jnp.where(total > 0, votes / jnp.where(total > 0, total, 1), probs)
    return keep * probs + (1 - keep) * neighbour_probs


def graph_loss(agreements: Array, similarities: Array, threshold: float, shift: Array) -> Array:
    """The cross-entropy from the graph of the pseudo-labels to the graph of two strong views.

    `agreements` [case, case] are the products of the pseudo-labels. `similarities` has a column for each
    case's first view, and a row for each case's second.
    """
    with_self_loops = jnp.where(jnp.eye(len(similarities), dtype=bool), 1, agreements)
    edges = jnp.where(with_self_loops >= threshold, with_self_loops, 0)
    log_normaliser = jnp.log(jnp.exp(similarities - shift).sum(axis=0)) + shift
    return log_normaliser - (edges * similarities).sum(axis=0) / edges.sum(axis=0)


def _class_sum(values: Array) -> Array:
    return values[0] + values[1] if len(values) == 2 else values.sum(axis=0)


def _likeliest(probs: Array) -> Array:
    """One-hot. A tie goes to the first class."""
    chosen = (probs[1] > probs[0]).astype(int) if len(probs) == 2 else probs.argmax(axis=0)
    return jax.nn.one_hot(chosen, len(probs), axis=0)


def _largest(similarities: jax.Array) -> jax.Array:
    """Each case's. As a softmax's shift, it is safe at any temperature and any length of projections."""
    return jax.lax.stop_gradient(similarities).max(axis=0, initial=ABSENT)
