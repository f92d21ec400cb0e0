"""Differentiable triage (Okati et al. 2021), for one expert.

The classifier trains on the cases of a batch where it beats the expert, and a gate with the logit g_d learns
that assignment. rho is the softmax over the class logits, y the label, c whether the expert is right, and sp
the softplus.
"""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import as_classes, as_floats, as_mask, check_shapes, nan_for_bad_labels
from l2d_jax.core.arrays import Array
from l2d_jax.core.formulas import triage as formulas
from l2d_jax.core.formulas.surrogates import gate_score


def triage_expert_loss(correct: Array, num_classes: int) -> jax.Array:
    """The negative log-likelihood of the label under the expert's answer, smoothed by e = 5e-4.

        log(1 + K e) - c log(1 + e) - (1 - c) log e

    Args:
      correct: [case]: 1 where the expert is right, 0 where wrong, or a probability.
      num_classes: K.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> losses = core.triage_expert_loss(jnp.array([1.0, 0]), num_classes=20)
    >>> [round(loss, 4) for loss in losses.tolist()]  # -log(1.0005 / 1.01), -log(0.0005 / 1.01)
    [0.0095, 7.6109]
    """
    check_shapes(correct=(correct, "case"), num_classes=(num_classes, ""))
    return formulas.expert_loss(as_floats(correct), num_classes)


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

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits = jnp.log(jnp.array([[0.2, 0.8], [0.6, 0.4], [0.2, 0.8]]))
    >>> core.triage_assignment(class_logits, jnp.zeros(3, int), jnp.array([1, 1, 0]), budget=0.4).tolist()
    [True, False, False]
    """
    check_shapes(
        class_logits=(class_logits, "case class"),
        labels=(labels, "case"),
        correct=(correct, "case"),
        observed=(observed, "case"),
        budget=(budget, ""),
    )
    class_logits, labels = as_floats(class_logits), as_classes(labels, "labels")
    saving = formulas.saving(class_logits.T, labels, as_floats(correct), as_mask(observed, like=labels))
    saving = nan_for_bad_labels(saving, labels, class_logits.shape[1])
    return formulas.assignment(formulas.positive_part(saving), budget)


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

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> deferred = jnp.array([True, False])
    >>> losses = core.triage_loss(jnp.zeros((2, 3)), jnp.zeros(2), jnp.zeros(2, int), deferred)
    >>> [round(loss, 4) for loss in losses.tolist()]  # log 2, log 3 + log 2
    [0.6931, 1.7918]
    """
    check_shapes(
        class_logits=(class_logits, "case class"),
        defer_logits=(defer_logits, "case"),
        labels=(labels, "case"),
        deferred=(deferred, "case"),
        observed=(observed, "case"),
    )
    class_logits, labels = as_floats(class_logits), as_classes(labels, "labels")
    observed = as_mask(observed, like=labels)
    deferred = jnp.asarray(deferred, bool) & observed
    defer_logits = jnp.where(observed, as_floats(defer_logits), 0)  # padding may be infinite or NaN
    classifier_loss, gate_loss = formulas.losses(
        class_logits.T, defer_logits[None], labels, deferred, observed[None]
    )
    losses = jnp.where(deferred, 0, classifier_loss) + gate_loss
    return nan_for_bad_labels(losses, labels, class_logits.shape[1])


def triage_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `triage_loss`: the gate alone decides, and defers where this is at least 0.

        g_d

    Args:
      class_logits: [case, class].
      defer_logits: [case], the gate's.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> core.triage_score(jnp.zeros((2, 3)), jnp.array([1.5, -1])).tolist()
    [1.5, -1.0]
    """
    check_shapes(class_logits=(class_logits, "case class"), defer_logits=(defer_logits, "case"))
    return gate_score(as_floats(class_logits).T, as_floats(defer_logits))
