"""Differentiable triage (Okati et al. 2021), for one expert.

The classifier trains on the cases of a batch where it beats the expert, and a gate with the logit g_d learns
that assignment. rho is the softmax over the class logits, y the label, c whether the expert is right, and sp
the softplus.
"""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import as_mask, cases_first, nan_for_bad_labels
from l2d_jax.core.arrays import Array
from l2d_jax.core.surrogates import binary_cross_entropy, cross_entropy

SMOOTHING = 5e-4
MOST_DEFERRED = 0.8  # the classifier always trains on the best fifth of a batch


@cases_first(correct="case")
def triage_expert_loss(correct: Array, num_classes: int) -> jax.Array:
    """The negative log-likelihood of the label under the expert's answer, smoothed by e = 5e-4.

        log(1 + K e) - c log(1 + e) - (1 - c) log e

    Args:
      correct: [case]: 1 where the expert is right, 0 where wrong, or a probability.
      num_classes: K.

    Returns:
      [case].

    Examples:
      >>> losses = triage_expert_loss(jnp.array([1.0, 0]), num_classes=20)
      >>> [round(loss, 4) for loss in losses.tolist()]  # -log(1.0005 / 1.01), -log(0.0005 / 1.01)
      [0.0095, 7.6109]
    """
    log_normaliser = jnp.log1p(num_classes * SMOOTHING)
    return log_normaliser - correct * jnp.log1p(SMOOTHING) - (1 - correct) * jnp.log(SMOOTHING)


@cases_first(class_logits="case class", labels="case", correct="case", observed="case")
def triage_assignment(
    class_logits: Array, labels: Array, correct: Array, observed: Array | None = None, budget: float = 1.0
) -> jax.Array:
    """Whether each case of a batch goes to the expert: those with the largest positive savings.

        saving = -log rho_y - triage_expert_loss(c)

    The classifier keeps at least a fifth of the batch, and every case whose answer is not observed. A tie
    across the edge of the budget stays with it too.

    Args:
      class_logits: [case, class]. The paper takes them from the weights at the epoch's start.
      labels: [case], integers.
      correct: [case]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case], whether each answer is known. By default all are.
      budget: the largest share of the batch that goes to the expert.

    Returns:
      [case], booleans.

    Examples:
      >>> class_logits = jnp.log(jnp.array([[0.2, 0.8], [0.6, 0.4], [0.2, 0.8]]))
      >>> triage_assignment(class_logits, jnp.zeros(3, int), jnp.array([1, 1, 0]), budget=0.4).tolist()
      [True, False, False]
    """
    savings = saving(class_logits, labels, correct, as_mask(observed, like=labels))
    return assignment(positive_part(nan_for_bad_labels(savings, labels, len(class_logits))), budget)


@cases_first(class_logits="case class", defer_logits="case", labels="case", deferred="case", observed="case")
def triage_loss(
    class_logits: Array, defer_logits: Array, labels: Array, deferred: Array, observed: Array | None = None
) -> jax.Array:
    """The classifier's loss on the cases that it keeps, plus the gate's on the assignment a.

        -(1 - a) log rho_y + a sp(-g_d) + (1 - a) sp(g_d)

    A case whose answer is not observed is the classifier's, and teaches the gate nothing. The method `triage`
    averages the first term over the kept cases alone, which changes only that term's scale.

    Args:
      class_logits: [case, class].
      defer_logits: [case], the gate's.
      labels: [case], integers.
      deferred: [case], from `triage_assignment`.
      observed: [case], whether each answer is known. By default all are.

    Returns:
      [case].

    Examples:
      >>> deferred = jnp.array([True, False])
      >>> losses = triage_loss(jnp.zeros((2, 3)), jnp.zeros(2), jnp.zeros(2, int), deferred)
      >>> [round(loss, 4) for loss in losses.tolist()]  # log 2, log 3 + log 2
      [0.6931, 1.7918]
    """
    observed = as_mask(observed, like=labels)
    deferred = deferred & observed
    classifier_loss, gate_loss = losses(class_logits, defer_logits[None], labels, deferred, observed[None])
    return jnp.where(deferred, 0, classifier_loss) + gate_loss


@cases_first(class_logits="case class", defer_logits="case")
def triage_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `triage_loss`: the gate alone decides, and defers where this is at least 0.

        g_d

    Args:
      class_logits: [case, class].
      defer_logits: [case], the gate's.

    Returns:
      [case].

    Examples:
      >>> triage_score(jnp.zeros((2, 3)), jnp.array([1.5, -1])).tolist()
      [1.5, -1.0]
    """
    return defer_logits


# The parts of the formulas above, with cases last.


def saving(class_logits: Array, labels: Array, correct: Array, observed: Array) -> Array:
    """The classifier's loss less the expert's, [case], or 0 where the answer is not known."""
    difference = cross_entropy(class_logits, labels) - triage_expert_loss.cases_last(
        correct, len(class_logits)
    )
    return jnp.where(observed, difference, 0)


def positive_part(saving: Array) -> Array:
    return jnp.where(saving > 0, jax.lax.stop_gradient(saving), 0.0)


def assignment(priority: Array, budget: float) -> Array:
    """Whether each case goes to the expert: those that save most loss, up to the budget's share.

    `priority` is the positive part of the saving, or any numbers in the same order.
    """
    cases = len(priority)
    allowed = jnp.floor(jnp.minimum(budget, MOST_DEFERRED) * cases + 1e-3).astype(jnp.int32)
    highest_kept = jnp.sort(priority, stable=False)[cases - 1 - allowed]
    return priority > highest_kept


def losses(
    class_logits: Array, gate_logits: Array, labels: Array, deferred: Array, observed: Array
) -> tuple[Array, Array]:
    """The classifier's and the gate's, each [case]. `gate_logits` and `observed` are [1, case]."""
    return cross_entropy(class_logits, labels), binary_cross_entropy(gate_logits, deferred[None], observed)
