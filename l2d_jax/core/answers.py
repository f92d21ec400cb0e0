"""Decisions from a classifier and several answers: the label's posterior, its risk, and an answer's worth."""

import jax
import jax.numpy as jnp

from l2d_jax.core.arguments import as_classes, as_floats, as_mask, check_shapes, nan_for_bad_labels
from l2d_jax.core.arrays import Array
from l2d_jax.core.formulas import answers as formulas


def label_posterior(
    class_logits: Array,
    skill_logits: Array,
    wrong_logits: Array,
    answers: Array,
    observed: Array | None = None,
    difficulty: Array = 0.0,
    concordance: Array = 0.0,
) -> jax.Array:
    """The chance of each label, given the classifier and the answers so far.

        q(y) ~ rho_y E_d prod_e A(a_e | y, d), with A = G if a = y, else (1 - G) W(a | y)

    G is sigmoid(skill_logits + d), and d is a Gaussian that all answers to a case share. After m wrong
    answers, n of which were a, W(a | y) becomes (W + concordance n) / (1 + concordance m).

    Args:
      class_logits: [case, class], the logits of rho.
      skill_logits: [case, expert, class], the log-odds of a right answer if the label is that class.
      wrong_logits: [case, class, class], the logits of W by label and answer. The diagonal is not used.
      answers: [case, expert], integers.
      observed: [case, expert], whether each answer has been given. By default all have.
      difficulty: the deviation of d, which is integrated over five Gauss-Hermite nodes.
      concordance: how much more alike than by chance the wrong answers to one case are.

    Returns:
      [case, class], or NaN where an observed answer is out of range.

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> skill = jnp.full((1, 1, 2), jnp.log(3))  # one expert, who is right three times in four
    >>> q = core.label_posterior(jnp.zeros((1, 2)), skill, jnp.zeros((1, 2, 2)), jnp.array([[1]]))
    >>> [round(p, 2) for p in q[0].tolist()]
    [0.25, 0.75]
    """
    joint, _ = _joint(class_logits, skill_logits, wrong_logits, answers, observed, difficulty, concordance)
    return joint.sum(axis=0).T


def decision_risk(probs: Array, costs: Array) -> jax.Array:
    """The expected cost of each decision. The least of them is the case's risk.

        sum_y q(y) L[y, decision]

    Args:
      probs: [case, class]: q.
      costs: [class, class]: L, by label and decision.

    Returns:
      [case, class].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> core.decision_risk(jnp.array([[0.75, 0.25]]), jnp.array([[0, 1], [10, 0]])).tolist()
    [[2.5, 0.75]]
    """
    check_shapes(probs=(probs, "case class"), costs=(costs, "class class"))
    return jnp.matmul(as_floats(probs), as_floats(costs), precision="highest")


def handover_cost(probs: Array, skill: Array, wrong_logits: Array, costs: Array) -> jax.Array:
    """The expected cost of taking an expert's answer as final.

        sum_y q(y) (G L[y, y] + (1 - G) sum_a W(a | y) L[y, a])

    Args:
      probs: [case, class]: q.
      skill: [case, expert, class]: G, the chance of a right answer if the label is that class.
      wrong_logits: [case, class, class], as for `label_posterior`.
      costs: [class, class]: L, by label and decision.

    Returns:
      [case, expert].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> probs, skill = jnp.array([[0.75, 0.25]]), jnp.full((1, 1, 2), 0.5)
    >>> core.handover_cost(probs, skill, jnp.zeros((1, 2, 2)), jnp.array([[0, 1], [10, 0]])).tolist()
    [[1.625]]
    """
    check_shapes(
        probs=(probs, "case class"),
        skill=(skill, "case expert class"),
        wrong_logits=(wrong_logits, "case class class"),
        costs=(costs, "class class"),
    )
    costs = as_floats(costs)
    if_wrong = (_wrong(wrong_logits) * costs).sum(axis=-1)
    return formulas.handover_cost(
        as_floats(probs)[:, None], as_floats(skill), jnp.diagonal(costs), if_wrong[:, None]
    )


def answer_worth(
    class_logits: Array,
    skill_logits: Array,
    wrong_logits: Array,
    answers: Array,
    observed: Array,
    costs: Array,
    fees: Array,
    difficulty: Array = 0.0,
    concordance: Array = 0.0,
    depth: int = 1,
) -> jax.Array:
    """The fall in risk that asking each expert is expected to bring, before their own fee.

        R(q) - E_a min(R(q_a), fee of the next expert + the same expectation after their answer)

    One answer may be unable to change the decision where two can. With a `depth` above 1, further experts
    are therefore asked wherever that pays. They come in the order of the risk that their right answers
    would remove, less their fee. Time grows as the number of classes to the power of `depth + 2`.

    Args:
      class_logits: [case, class], as for `label_posterior`.
      skill_logits: [case, expert, class], as there.
      wrong_logits: [case, class, class], as there.
      answers: [case, expert], as there.
      observed: [case, expert], whether each answer has been given.
      costs: [class, class], by label and decision.
      fees: [expert], the price of an answer, in the units of `costs`.
      difficulty: as for `label_posterior`.
      concordance: as there.
      depth: the most answers to look ahead. It is static under `jit`.

    Returns:
      [case, expert], which is 0 for an expert who has answered.

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> model = jnp.zeros((1, 2)), jnp.full((1, 1, 2), jnp.log(3)), jnp.zeros((1, 2, 2))
    >>> nobody = jnp.zeros((1, 1), int)
    >>> round(core.answer_worth(*model, nobody, nobody, 1 - jnp.eye(2), jnp.zeros(1)).item(), 2)
    0.25
    """
    model = class_logits, skill_logits, wrong_logits, answers, observed, difficulty, concordance
    joint, votes = _joint(*model, costs=(costs, "class class"), fees=(fees, "expert"))
    costs = as_floats(costs)
    decision = decision_risk(joint.sum(axis=0).T, costs).argmin(axis=1)
    savings = costs[:, decision][:, None] - costs[..., None]
    is_open = ~jnp.asarray(observed, bool).T
    skill = jax.nn.sigmoid(formulas.at_nodes(as_floats(skill_logits).T, difficulty))
    fees = jnp.where(is_open, as_floats(fees)[:, None], formulas.NEVER)
    worth = formulas.worth(joint, savings, skill, fees, _wrong(wrong_logits).T, votes, concordance, depth)
    return (worth * is_open).T


def _wrong(wrong_logits: Array) -> jax.Array:
    logits = as_floats(wrong_logits)
    return jax.nn.softmax(logits, where=~jnp.eye(logits.shape[-1], dtype=bool))


def _joint(
    class_logits: Array,
    skill_logits: Array,
    wrong_logits: Array,
    answers: Array,
    observed: Array | None,
    difficulty: Array,
    concordance: Array,
    **others: tuple[Array, str],
) -> tuple[jax.Array, jax.Array]:
    """The posterior [node, label, case], and the votes for `formulas.worth`. `others` are only checked."""
    check_shapes(
        class_logits=(class_logits, "case class"),
        skill_logits=(skill_logits, "case expert class"),
        wrong_logits=(wrong_logits, "case class class"),
        answers=(answers, "case expert"),
        observed=(observed, "case expert"),
        difficulty=(difficulty, ""),
        concordance=(concordance, ""),
        **others,
    )
    class_logits, answers = as_floats(class_logits), as_classes(answers, "answers")
    observed, classes = as_mask(observed, answers), class_logits.shape[1]
    answers = jnp.where(observed, answers, 0)
    is_given = (answers[..., None] == jnp.arange(classes)) & observed[..., None]  # [case, expert, class]
    repeats = ((is_given.cumsum(axis=1) - 1) * is_given).sum(axis=2, keepdims=True)
    wrong = jnp.take_along_axis(_wrong(wrong_logits), answers[:, None], axis=2).swapaxes(1, 2)
    logits = formulas.at_nodes(as_floats(skill_logits), difficulty)
    terms = formulas.answer_terms(logits, is_given, wrong, repeats, concordance)
    terms = nan_for_bad_labels(terms, answers[..., None], classes)
    votes, count = is_given.sum(axis=1), observed.sum(axis=1, keepdims=True)
    log_joint = class_logits + formulas.urn_terms(count - votes, jnp.asarray(concordance), answers.shape[1])
    log_joint += jnp.where(observed[..., None], terms, 0).sum(axis=2)
    joint = jax.nn.softmax(log_joint + formulas.LOG_NODE_WEIGHTS[:, None, None], axis=(0, 2))
    return joint.swapaxes(1, 2), jnp.hstack([votes, count]).T
