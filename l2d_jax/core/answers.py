"""Decisions from a classifier and several answers: the label's posterior, its risk, and an answer's worth.

An answer is right with a chance that depends on the case's hidden difficulty. A wrong one is drawn from a
Polya urn over the other classes, so that reviewers who err on one case tend to err alike.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import accumulate
from operator import add, or_

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arguments import (
    as_classes,
    as_floats,
    as_mask,
    check_shapes,
    namespace_of,
    nan_for_bad_labels,
)
from l2d_jax.core.arrays import Array

NEVER = 1e20  # a fee that no answer is worth. Infinity times a chance of 0 would be NaN
# Gauss-Hermite quadrature: the roots of the fifth Hermite polynomial, with weights from the fourth.
_ROOTS = np.array([-1, -1, 0, 1, 1]) * np.sqrt(5 + np.array([1, -1, 0, -1, 1]) * 10**0.5)
NODES, LOG_NODE_WEIGHTS = (
    np.float32(_ROOTS),
    np.log(4.8 / (_ROOTS**4 - 6 * _ROOTS**2 + 3) ** 2, dtype=np.float32),
)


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

    Examples:
      >>> skill = jnp.full((1, 1, 2), jnp.log(3))  # one expert, who is right three times in four
      >>> q = label_posterior(jnp.zeros((1, 2)), skill, jnp.zeros((1, 2, 2)), jnp.array([[1]]))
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

    Examples:
      >>> decision_risk(jnp.array([[0.75, 0.25]]), jnp.array([[0, 1], [10, 0]])).tolist()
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

    Examples:
      >>> probs, skill = jnp.array([[0.75, 0.25]]), jnp.full((1, 1, 2), 0.5)
      >>> handover_cost(probs, skill, jnp.zeros((1, 2, 2)), jnp.array([[0, 1], [10, 0]])).tolist()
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
    return final_answer_cost(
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

    Examples:
      >>> model = jnp.zeros((1, 2)), jnp.full((1, 1, 2), jnp.log(3)), jnp.zeros((1, 2, 2))
      >>> nobody = jnp.zeros((1, 1), int)
      >>> round(answer_worth(*model, nobody, nobody, 1 - jnp.eye(2), jnp.zeros(1)).item(), 2)
      0.25
    """
    model = class_logits, skill_logits, wrong_logits, answers, observed, difficulty, concordance
    joint, votes = _joint(*model, costs=(costs, "class class"), fees=(fees, "expert"))
    costs = as_floats(costs)
    decision = decision_risk(joint.sum(axis=0).T, costs).argmin(axis=1)
    savings = costs[:, decision][:, None] - costs[..., None]
    is_open = ~jnp.asarray(observed, bool).T
    skill = jax.nn.sigmoid(at_nodes(as_floats(skill_logits).T, difficulty))
    fees = jnp.where(is_open, as_floats(fees)[:, None], NEVER)
    worths = worth(joint, savings, skill, fees, _wrong(wrong_logits).T, votes, concordance, depth)
    return (worths * is_open).T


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
    """The posterior [node, label, case], and the votes for `worth`. `others` are only checked."""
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
    logits = at_nodes(as_floats(skill_logits), difficulty)
    terms = answer_terms(logits, is_given, wrong, repeats, concordance)
    terms = nan_for_bad_labels(terms, answers[..., None], classes)
    votes, count = is_given.sum(axis=1), observed.sum(axis=1, keepdims=True)
    log_joint = class_logits + urn_terms(count - votes, jnp.asarray(concordance), answers.shape[1])
    log_joint += jnp.where(observed[..., None], terms, 0).sum(axis=2)
    joint = jax.nn.softmax(log_joint + LOG_NODE_WEIGHTS[:, None, None], axis=(0, 2))
    return joint.swapaxes(1, 2), jnp.hstack([votes, count]).T


# The parts of the formulas above, which `bayes` shares. The axes that are named come first, and any others,
# such as cases, last. NumPy arrays stay NumPy arrays.


def at_nodes(logits: Array, deviation: Array) -> Array:
    """[node, ...]: the logits at each quadrature node of a Gaussian difficulty."""
    return logits + deviation * np.reshape(NODES, (-1, *(1,) * logits.ndim))


def answer_terms(logits: Array, is_right: Array, wrong: Array, repeats: Array, concordance: Array) -> Array:
    """The log-chance of each answer, but for `urn_terms`.

    `wrong` is its chance among the wrong ones, and `repeats` counts the same answer before it on its case.
    """
    xp = namespace_of(logits, wrong, concordance)
    if_wrong = xp.log(xp.where(is_right, 1, wrong + concordance * repeats) + 1e-30) - logits
    return xp.where(is_right, 0, if_wrong) - xp.logaddexp(0, -logits)


def urn_terms(wrong_answers: Array, concordance: Array, most: int) -> Array:
    """What normalises the urn's draws on a case with so many wrong answers, up to `most`."""
    xp = namespace_of(concordance, wrong_answers)
    earlier = np.arange(-1, most, dtype=np.float32).clip(0)
    return -xp.cumsum(xp.log1p(concordance * earlier))[wrong_answers]


def final_answer_cost(probs: Array, skill: Array, cost_if_right: Array, cost_if_wrong: Array) -> Array:
    """The expected cost of an answer that is final. Unlike elsewhere here, classes come last."""
    return (probs * (skill * cost_if_right + (1 - skill) * cost_if_wrong)).sum(axis=-1)


def worth(
    joint: Array,
    savings: Array,
    skill: Array,
    fees: Array,
    wrong: Array,
    votes: Array,
    concordance: Array,
    depth: int,
) -> Array:
    """[expert, case]: the expected saving from an answer, after which others are asked where that pays.

    The classes may be only some of all. An answer outside them then counts as saving nothing.

    Args:
      joint: [node, label, case], the chance of each difficulty and label, given the answers so far.
      savings: [label, decision, case], against the present decision.
      skill: [node, label, expert, case], the chance of a right answer.
      fees: [expert, case], or `NEVER` for one who cannot be asked.
      wrong: [answer, label, case], 0 where they are the same.
      votes: [answer + 1, case], the counts of each answer so far, and last of all answers.
      depth: the most answers in all.
    """
    xp = namespace_of(joint, savings, skill, fees, wrong, votes, concordance)
    later = _followers(usefulness(joint, savings, skill) - fees, depth - 1) if depth > 1 else []
    joint, savings, wrong, votes = (array[..., None, :] for array in (joint, savings, wrong, votes))
    skills = [skill, *(_of_experts(skill, *follower) for follower in later)]
    fees = [_of_experts(fees, *follower) for follower in later]
    classes = len(savings)
    is_right = np.eye(classes, dtype=np.float32)[..., None, None]
    one_more = np.column_stack([np.eye(classes), np.ones(classes)]).astype(np.float32)[..., None, None]

    def expected(joint: Array, votes: Array, step: int) -> Array:
        """`joint` is [node, history, label, ...] and `votes` [history, answer + 1, ...]."""
        is_last = step == len(fees)
        right = joint * skills[step][:, None]
        if is_last:  # no later answer depends on the difficulty
            joint, right = _total(joint)[None], _total(right)[None]
        counts = votes[:, :-1]
        drawn = wrong + concordance * counts[:, :, None] * (1 - is_right)
        drawn = drawn / (1 + concordance * (votes[:, -1:] - counts))[:, None]
        after = right[:, :, None] * is_right + (joint - right)[:, :, None] * drawn
        after = after.reshape(len(after), -1, *after.shape[3:])
        by_label = _total(after).swapaxes(0, 1)
        by_decision = _total(by_label[label] * savings[label][:, None] for label in range(classes))
        saving = reduce(xp.maximum, by_decision)
        if not is_last:
            further = expected(after, (votes[:, None] + one_more).reshape(-1, *votes.shape[1:]), step + 1)
            saving = xp.maximum(saving, further - fees[step] * _total(by_label))
        return _total(saving.reshape(-1, classes, *saving.shape[1:]).swapaxes(0, 1))

    return expected(joint[:, None], votes[None], 0)[0]


def usefulness(joint: Array, savings: Array, skill: Array) -> Array:
    """The risk that an expert's right answers would remove, and as much for confirming a right decision."""
    xp = namespace_of(joint, savings, skill)
    joint, savings = joint[..., None, :], savings[..., None, :]
    probs = _total(joint)
    at_stake = xp.stack([savings[label, label] for label in range(len(savings))])
    is_decision = (savings == 0).all(axis=0)
    weights = at_stake + is_decision * _total(probs * at_stake) / (probs + 1e-9)
    return _total(_total(joint * skill) * weights)


def _followers(ranking: Array, steps: int) -> list[tuple[Array, Array, Array]]:
    """For each step: the next two experts [1, case], and which experts are passed and so get the second."""
    xp, experts = namespace_of(ranking), np.arange(len(ranking))[:, None]
    ranked = []
    for _ in range(min(steps + 1, len(ranking))):
        ranked.append(ranking.argmax(axis=0)[None])
        ranking = xp.where(experts == ranked[-1], -xp.inf, ranking)
    are_passed = accumulate((experts == expert for expert in ranked), or_)
    return list(zip(ranked, ranked[1:], are_passed, strict=False))


def _of_experts(values: Array, first: Array, second: Array, is_passed: Array) -> Array:
    xp, axes = namespace_of(values, first), (None,) * (values.ndim - 2)
    return xp.where(is_passed, *(xp.take_along_axis(values, expert[axes], -2) for expert in (second, first)))


def _total(terms: Iterable[Array]) -> Array:
    """Term by term, which XLA fuses on a CPU, where it would not fuse a reduction over a short axis."""
    return reduce(add, terms)
