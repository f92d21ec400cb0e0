"""Surrogate losses for one expert or a fixed panel, each with its decision rule.

g_k are the class logits, g_j the deferral logit of expert j, y the label, and c_j whether that expert is
right. p is the softmax over all logits, rho the softmax over the class logits, and sp the softplus.

Every loss takes the arrays of `softmax_loss`, and every score those of `softmax_score`. An answer that is not
observed counts as if that expert were not on the panel for that case, whatever `correct` and `defer_logits`
hold there. A case goes to the expert with the highest score, and each paper's rule defers where that score is
at least 0. Otherwise the model predicts argmax g_k.
"""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import ABSENT, as_mask, cases_first
from l2d_jax.core.arrays import Array

_LOGITS = {"class_logits": "case class", "defer_logits": "case expert"}
_ANSWERS = {"labels": "case", "correct": "case expert", "observed": "case expert"}


@cases_first(**_LOGITS, **_ANSWERS)
def softmax_loss(
    class_logits: Array,
    defer_logits: Array,
    labels: Array,
    correct: Array,
    observed: Array | None = None,
    *,
    alpha: float = 1.0,
) -> jax.Array:
    """The softmax surrogate of Mozannar and Sontag 2020, and of Verma et al. 2023 for a panel.

        -(alpha c + 1 - c) log p_y - sum_j c_j log p_j,  with c = max_j c_j

    It is Bayes-consistent at alpha = 1.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.
      alpha: the weight of the class term where an expert is right.

    Returns:
      [case].

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = softmax_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # -log 0.2 - log 0.4
      2.5257
    """
    correct, observed = _known(correct, observed)
    log_normaliser = _log_normaliser(class_logits, defer_logits, observed)
    class_weight = 1 + (alpha - 1) * (correct.max(axis=0) if len(correct) else 0)
    class_term = class_weight * (log_normaliser - at_label(class_logits, labels))
    expert_terms = correct * (log_normaliser - defer_logits)
    return class_term + expert_terms.sum(axis=0)


@cases_first(**_LOGITS)
def softmax_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `softmax_loss`: the estimated gain in accuracy from deferring.

        p_j / (1 - sum_i p_i) - max_k rho_k,  with i over the experts

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    Examples:
      >>> scores = softmax_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # 4/6 - 3/6
      0.1667
    """
    log_p_correct = jnp.minimum(defer_logits - jax.nn.logsumexp(class_logits, axis=0), 30)
    return jnp.exp(log_p_correct) - confidence(class_logits)


@cases_first(**_LOGITS, **_ANSWERS)
def picce_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """PiCCE of Liu et al. 2026: the softmax surrogate with the term of one expert alone.

        -log p_y - log p_j,  with j the expert who has the largest g_j among those who are right

    Where none is right, there is no second term. Where `correct` holds probabilities, j has the largest
    c_j p_j, and that term is weighted by c_j. It is Bayes-consistent at its lowest minimum, but not convex.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0, 1, 9]]))
      >>> loss = picce_loss(class_logits, defer_logits, jnp.array([1]), jnp.array([[1.0, 1, 0]]))
      >>> round(float(loss[0]), 4)  # -log 0.1 - log 0.2
      3.912
    """
    correct, observed = _known(correct, observed)
    ranks = jnp.where(correct > 0, defer_logits + jnp.log(correct), -jnp.inf)
    is_first = jax.lax.stop_gradient(ranks == ranks.max(axis=0, initial=-jnp.inf))
    # Equals share the term. Logits start level, and the first expert would otherwise keep the lead.
    picked = correct * is_first / jnp.maximum(is_first.sum(axis=0), 1)
    return softmax_loss.cases_last(class_logits, defer_logits, labels, picked, observed)


@cases_first(**_LOGITS)
def picce_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `picce_loss`, which is that of `softmax_loss`.

        p_j / (1 - sum_i p_i) - max_k rho_k

    It estimates the gain from the leading expert. Any other gets credit only where those before them err.

    Examples:
      >>> scores = picce_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # 4/6 - 3/6
      0.1667
    """
    return softmax_score.cases_last(class_logits, defer_logits)


@cases_first(**_LOGITS, **_ANSWERS)
def one_vs_all_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The one-vs-all surrogate of Verma and Nalisnick 2022.

        sp(-g_y) + sum_{k != y} sp(g_k) + sum_j [c_j sp(-g_j) + (1 - c_j) sp(g_j)]

    It is Bayes-consistent.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = one_vs_all_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # log (3/2 * 2 * 4 * 5/4)
      2.7081
    """
    correct, observed = _known(correct, observed)
    class_terms = jax.nn.softplus(class_logits).sum(axis=0) - at_label(class_logits, labels)
    return class_terms + binary_cross_entropy(defer_logits, correct, observed)


@cases_first(**_LOGITS)
def one_vs_all_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `one_vs_all_loss`: the estimated gain in accuracy from deferring.

        sigmoid(g_j) - max_k sigmoid(g_k)

    Examples:
      >>> scores = one_vs_all_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # 4/5 - 3/4
      0.05
    """
    return jax.nn.sigmoid(defer_logits) - jax.nn.sigmoid(class_logits.max(axis=0))


@cases_first(**_LOGITS, **_ANSWERS)
def asymmetric_softmax_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The asymmetric softmax surrogate of Cao et al. 2023.

        -log rho_y - sum_j [c_j log d_j + (1 - c_j) log(1 - d_j)]
        d_j = sigmoid(g_j - logsumexp of the class logits without the largest)

    It is Bayes-consistent, and d_j estimates the chance that expert j is right.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = asymmetric_softmax_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # -log 1/3 - log 4/7
      1.6582
    """
    correct, observed = _known(correct, observed)
    expert_terms = binary_cross_entropy(defer_logits - log_rest(class_logits), correct, observed)
    return cross_entropy(class_logits, labels) + expert_terms


@cases_first(**_LOGITS)
def asymmetric_softmax_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `asymmetric_softmax_loss`: the estimated gain in accuracy from deferring.

        d_j - max_k rho_k

    Examples:
      >>> scores = asymmetric_softmax_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # 4/7 - 3/6
      0.0714
    """
    return jax.nn.sigmoid(defer_logits - log_rest(class_logits)) - confidence(class_logits)


@cases_first(**_LOGITS, **_ANSWERS)
def realizable_loss(
    class_logits: Array,
    defer_logits: Array,
    labels: Array,
    correct: Array,
    observed: Array | None = None,
    *,
    alpha: float = 0.5,
) -> jax.Array:
    """The realizable surrogate of Mozannar et al. 2023.

        -alpha log(p_y + sum_j c_j p_j) - (1 - alpha) log rho_y

    It is not Bayes-consistent in general, so tune `alpha`, the team's weight, and fit the threshold.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = realizable_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # -(log 0.6 + log 1/3) / 2
      0.8047
    """
    correct, observed = _known(correct, observed)
    weighted_logits = defer_logits + jnp.log(jnp.where(correct > 0, correct, 1))
    log_correct_mass = _log_normaliser(at_label(class_logits, labels)[None], weighted_logits, correct > 0)
    team_loss = _log_normaliser(class_logits, defer_logits, observed) - log_correct_mass
    return alpha * team_loss + (1 - alpha) * cross_entropy(class_logits, labels)


@cases_first(**_LOGITS)
def realizable_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `realizable_loss`, which only ranks cases.

        g_j - max_k g_k

    Examples:
      >>> scores = realizable_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # log 4 - log 3
      0.2877
    """
    return logit_gap_score(class_logits, defer_logits)


@cases_first(**_LOGITS, **_ANSWERS)
def mixture_of_experts_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The mixture of experts of Madras et al. 2018.

        -r_0 log rho_y + sum_j r_j (1 - c_j),  with r the softmax over 0 and the g_j

    One expert gives r_1 = sigmoid(g_1). It is not Bayes-consistent.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = mixture_of_experts_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # -0.2 log 1/3
      0.2197
    """
    correct, observed = _known(correct, observed)
    log_normaliser = _log_normaliser(jnp.zeros((1, len(labels))), defer_logits, observed)
    expert_gates = jnp.exp(jnp.where(observed, defer_logits, ABSENT) - log_normaliser)
    model_gate = jnp.exp(-log_normaliser)
    return model_gate * cross_entropy(class_logits, labels) + (expert_gates * (1 - correct)).sum(axis=0)


@cases_first(**_LOGITS)
def mixture_of_experts_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `mixture_of_experts_loss`, which only ranks cases.

        log(r_j / r_0) = g_j

    Examples:
      >>> scores = mixture_of_experts_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # log 4
      1.3863
    """
    return defer_logits


@cases_first(**_LOGITS, **_ANSWERS)
def two_stage_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The two-stage surrogate of Mao et al. 2023, over a frozen classifier h = argmax g_k.

        -1[h = y] log s_0 - sum_j c_j log s_j,  with s the softmax over max_k g_k and the g_j

    Its minimum picks whoever is likeliest right. No gradient reaches `class_logits`.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = two_stage_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # h is wrong, so -log 4/7
      0.5596
    """
    correct, observed = _known(correct, observed)
    model_logit = jax.lax.stop_gradient(class_logits).max(axis=0)
    log_normaliser = _log_normaliser(model_logit[None], defer_logits, observed)
    model_correct = class_logits.argmax(axis=0) == labels
    model_term = model_correct * (log_normaliser - model_logit)
    expert_terms = correct * (log_normaliser - defer_logits)
    return model_term + expert_terms.sum(axis=0)


@cases_first(**_LOGITS)
def two_stage_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `two_stage_loss`, which only ranks cases.

        log(s_j / s_0) = g_j - max_k g_k

    Examples:
      >>> scores = two_stage_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # log 4 - log 3
      0.2877
    """
    return logit_gap_score(class_logits, defer_logits)


@cases_first(**_LOGITS, **_ANSWERS)
def compare_confidence_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The loss of the model of the expert in Raghu et al. 2019.

        sum_j [c_j sp(-g_j) + (1 - c_j) sp(g_j)]

    The classifier is trained apart, so the loss does not depend on `class_logits`.

    Examples:
      >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
      >>> loss = compare_confidence_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
      >>> round(float(loss[0]), 4)  # -log 4/5
      0.2231
    """
    correct, observed = _known(correct, observed)
    return binary_cross_entropy(defer_logits, correct, observed)


@cases_first(**_LOGITS)
def compare_confidence_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `compare_confidence_loss`: the estimated gain in accuracy from deferring.

        sigmoid(g_j) - max_k rho_k

    Examples:
      >>> scores = compare_confidence_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
      >>> round(float(scores[0, 0]), 4)  # 4/5 - 3/6
      0.3
    """
    return jax.nn.sigmoid(defer_logits) - confidence(class_logits)


@cases_first(class_logits="case class", p_correct="case expert")
def confidence_score(class_logits: Array, p_correct: Array) -> jax.Array:
    """The baseline that defers where the classifier is unsure. It has no loss beyond the classifier's.

        p_correct_j - max_k rho_k

    Args:
      class_logits: [case, class].
      p_correct: [case, expert], the chance that each expert is right. The baseline puts the panel's overall
        accuracy everywhere.

    Returns:
      [case, expert].

    Examples:
      >>> scores = confidence_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.full((1, 1), 0.9))
      >>> round(float(scores[0, 0]), 4)  # 0.9 - 3/6
      0.4
    """
    return p_correct - confidence(class_logits)


# The parts of the formulas above, with cases last.


def logit_gap_score(class_logits: Array, defer_logits: Array) -> Array:
    """g_j - max g, the rule of any loss that has no other."""
    return defer_logits - class_logits.max(axis=0)


def cross_entropy(class_logits: Array, labels: Array) -> Array:
    """-log rho_y, [case]."""
    return jax.nn.logsumexp(class_logits, axis=0) - at_label(class_logits, labels)


def binary_cross_entropy(logits: Array, targets: Array, observed: Array) -> Array:
    """sp(g_j) - c_j g_j, with sp the softplus, summed over the experts whose answer is observed: [case]."""
    return jnp.where(observed, jax.nn.softplus(logits) - targets * logits, 0).sum(axis=0)


def at_label(values: Array, labels: Array) -> Array:
    """Each case's value at its label: [case], from [class, case]."""
    # As a masked sum, since the gradient of a gather is a slow scatter.
    return jnp.where(jnp.arange(len(values))[:, None] == labels, values, 0).sum(axis=0)


def log_rest(class_logits: Array) -> Array:
    """The logsumexp of the class logits without the largest, [case]."""
    largest = jnp.arange(len(class_logits))[:, None] == class_logits.argmax(axis=0)
    return jax.nn.logsumexp(jnp.where(largest, ABSENT, class_logits), axis=0)


def confidence(class_logits: Array) -> Array:
    """max rho, [case]."""
    return jax.nn.softmax(class_logits, axis=0).max(axis=0)


def _log_normaliser(logits: Array, defer_logits: Array, present: Array) -> Array:
    """The log of a softmax's normaliser, over `logits` and the deferral logits that are present."""
    if not len(defer_logits):
        return _logsumexp(logits)
    defer_logits = jnp.where(present, defer_logits, ABSENT)
    # In two parts, so that under `vmap` over experts the classes are summed once.
    return jnp.logaddexp(_logsumexp(logits), _logsumexp(defer_logits))


def _logsumexp(logits: Array) -> Array:
    """`logsumexp` without its care for infinities, which adds a third to the time."""
    if len(logits) == 1:
        return logits[0]
    shift = jax.lax.stop_gradient(logits).max(axis=0)
    return shift + jnp.log(jnp.exp(logits - shift).sum(axis=0))


def _known(correct: Array, observed: Array | None) -> tuple[Array, Array]:
    """`correct` with zeros where it is not observed, and the mask."""
    observed = as_mask(observed, like=correct)
    return jnp.where(observed, correct, 0.0), observed
