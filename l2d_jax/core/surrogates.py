"""Surrogate losses for one expert or a fixed panel, each with its decision rule.

g_k are the class logits, g_j the deferral logit of expert j, y the label, and c_j whether that expert is
right. p is the softmax over all logits, rho the softmax over the class logits, and sp the softplus.

An answer that is not observed counts as if that expert were not on the panel for that case, whatever
`correct` and `defer_logits` hold there. A case goes to the expert with the highest score, and each paper's
rule defers where that score is at least 0. Otherwise the model predicts argmax g_k.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import as_classes, as_floats, as_mask, check_shapes, nan_for_bad_labels
from l2d_jax.core.arrays import Array
from l2d_jax.core.formulas import surrogates as formulas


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

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.softmax_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # -log 0.2 - log 0.4
    2.5257
    """
    return _loss(formulas.softmax, class_logits, defer_logits, labels, correct, observed, alpha=alpha)


def softmax_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `softmax_loss`: the estimated gain in accuracy from deferring.

        p_j / (1 - sum_i p_i) - max_k rho_k,  with i over the experts

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.softmax_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # 4/6 - 3/6
    0.1667
    """
    return _score(formulas.softmax_score, class_logits, defer_logits)


def one_vs_all_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The one-vs-all surrogate of Verma and Nalisnick 2022.

        sp(-g_y) + sum_{k != y} sp(g_k) + sum_j [c_j sp(-g_j) + (1 - c_j) sp(g_j)]

    It is Bayes-consistent.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.one_vs_all_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # log (3/2 * 2 * 4 * 5/4)
    2.7081
    """
    return _loss(formulas.one_vs_all, class_logits, defer_logits, labels, correct, observed)


def one_vs_all_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `one_vs_all_loss`: the estimated gain in accuracy from deferring.

        sigmoid(g_j) - max_k sigmoid(g_k)

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.one_vs_all_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # 4/5 - 3/4
    0.05
    """
    return _score(formulas.one_vs_all_score, class_logits, defer_logits)


def asymmetric_softmax_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The asymmetric softmax surrogate of Cao et al. 2023.

        -log rho_y - sum_j [c_j log d_j + (1 - c_j) log(1 - d_j)]
        d_j = sigmoid(g_j - logsumexp of the class logits without the largest)

    It is Bayes-consistent, and d_j estimates the chance that expert j is right.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.asymmetric_softmax_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # -log 1/3 - log 4/7
    1.6582
    """
    return _loss(formulas.asymmetric_softmax, class_logits, defer_logits, labels, correct, observed)


def asymmetric_softmax_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `asymmetric_softmax_loss`: the estimated gain in accuracy from deferring.

        d_j - max_k rho_k

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.asymmetric_softmax_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # 4/7 - 3/6
    0.0714
    """
    return _score(formulas.asymmetric_softmax_score, class_logits, defer_logits)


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

    It is not Bayes-consistent in general, so tune alpha and fit the threshold.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.
      alpha: the weight of the team's term against the classifier's.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.realizable_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # -(log 0.6 + log 1/3) / 2
    0.8047
    """
    return _loss(formulas.realizable, class_logits, defer_logits, labels, correct, observed, alpha=alpha)


def realizable_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `realizable_loss`, which only ranks cases.

        g_j - max_k g_k

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.realizable_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # log 4 - log 3
    0.2877
    """
    return _score(formulas.logit_gap_score, class_logits, defer_logits)


def mixture_of_experts_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The mixture of experts of Madras et al. 2018.

        -r_0 log rho_y + sum_j r_j (1 - c_j),  with r the softmax over 0 and the g_j

    One expert gives r_1 = sigmoid(g_1). It is not Bayes-consistent.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.mixture_of_experts_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # -0.2 log 1/3
    0.2197
    """
    return _loss(formulas.mixture_of_experts, class_logits, defer_logits, labels, correct, observed)


def mixture_of_experts_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `mixture_of_experts_loss`, which only ranks cases.

        log(r_j / r_0) = g_j

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.mixture_of_experts_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # log 4
    1.3863
    """
    return _score(formulas.gate_score, class_logits, defer_logits)


def two_stage_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The two-stage surrogate of Mao et al. 2023, over a frozen classifier h = argmax g_k.

        -1[h = y] log s_0 - sum_j c_j log s_j,  with s the softmax over max_k g_k and the g_j

    Its minimum picks whoever is likeliest right. No gradient reaches `class_logits`.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.two_stage_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # h is wrong, so -log 4/7
    0.5596
    """
    return _loss(formulas.two_stage, class_logits, defer_logits, labels, correct, observed)


def two_stage_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `two_stage_loss`, which only ranks cases.

        log(s_j / s_0) = g_j - max_k g_k

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.two_stage_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # log 4 - log 3
    0.2877
    """
    return _score(formulas.logit_gap_score, class_logits, defer_logits)


def compare_confidence_loss(
    class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array | None = None
) -> jax.Array:
    """The loss of the model of the expert in Raghu et al. 2019.

        sum_j [c_j sp(-g_j) + (1 - c_j) sp(g_j)]

    The classifier is trained apart, so the loss does not depend on `class_logits`.

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].
      labels: [case], integers.
      correct: [case, expert]: 1 where the expert is right, 0 where wrong, or a probability.
      observed: [case, expert], whether each answer is known. By default all are.

    Returns:
      [case].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> class_logits, defer_logits = jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]]))
    >>> loss = core.compare_confidence_loss(class_logits, defer_logits, jnp.array([1]), jnp.ones((1, 1)))
    >>> round(float(loss[0]), 4)  # -log 4/5
    0.2231
    """
    return _loss(formulas.error_model, class_logits, defer_logits, labels, correct, observed)


def compare_confidence_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `compare_confidence_loss`: the estimated gain in accuracy from deferring.

        sigmoid(g_j) - max_k rho_k

    Args:
      class_logits: [case, class].
      defer_logits: [case, expert].

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.compare_confidence_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.log(jnp.array([[4.0]])))
    >>> round(float(scores[0, 0]), 4)  # 4/5 - 3/6
    0.3
    """
    return _score(formulas.error_model_score, class_logits, defer_logits)


def confidence_score(class_logits: Array, p_correct: Array) -> jax.Array:
    """The baseline that defers where the classifier is unsure. It has no loss beyond the classifier's.

        p_correct_j - max_k rho_k

    Args:
      class_logits: [case, class].
      p_correct: [case, expert], the chance that each expert is right. The baseline puts the panel's overall
        accuracy everywhere.

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> scores = core.confidence_score(jnp.log(jnp.array([[1.0, 2, 3]])), jnp.full((1, 1), 0.9))
    >>> round(float(scores[0, 0]), 4)  # 0.9 - 3/6
    0.4
    """
    check_shapes(class_logits=(class_logits, "case class"), p_correct=(p_correct, "case expert"))
    log_probs = jax.nn.log_softmax(as_floats(class_logits))
    return formulas.confidence_score(log_probs.T, as_floats(p_correct).T).T


def _loss(
    formula: Callable[..., jax.Array],
    class_logits: Array,
    defer_logits: Array,
    labels: Array,
    correct: Array,
    observed: Array | None,
    **settings: float,
) -> jax.Array:
    check_shapes(
        class_logits=(class_logits, "case class"),
        defer_logits=(defer_logits, "case expert"),
        labels=(labels, "case"),
        correct=(correct, "case expert"),
        observed=(observed, "case expert"),
        **{name: (value, "") for name, value in settings.items()},
    )
    class_logits, labels, correct = as_floats(class_logits), as_classes(labels, "labels"), as_floats(correct)
    observed = as_mask(observed, like=correct)
    defer_logits = jnp.where(observed, as_floats(defer_logits), 0)  # padding may be infinite or NaN
    if not observed.shape[1]:  # the formulas need an expert, and one who is never observed changes nothing
        defer_logits, correct, observed = (
            jnp.pad(array, ((0, 0), (0, 1))) for array in (defer_logits, correct, observed)
        )
    losses = formula(class_logits.T, defer_logits.T, labels, correct.T, observed.T, **settings)
    return nan_for_bad_labels(losses, labels, class_logits.shape[1])


def _score(formula: Callable[..., jax.Array], class_logits: Array, defer_logits: Array) -> jax.Array:
    check_shapes(class_logits=(class_logits, "case class"), defer_logits=(defer_logits, "case expert"))
    return formula(as_floats(class_logits).T, as_floats(defer_logits).T).T
