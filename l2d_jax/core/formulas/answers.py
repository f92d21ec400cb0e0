"""The answer model: what reviewers' answers say of a label, and what a further one is worth.

An answer is right with a chance that depends on the case's hidden difficulty. A wrong one is drawn from a
Polya urn over the other classes, so that reviewers who err on one case tend to err alike. The axes that are
named come first, and any others, such as cases, last. NumPy arrays stay NumPy arrays.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import accumulate
from operator import add, or_

import numpy as np

from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array

NEVER = 1e20  # a fee that no answer is worth. Infinity times a chance of 0 would be NaN
# Gauss-Hermite quadrature: the roots of the fifth Hermite polynomial, with weights from the fourth.
_ROOTS = np.array([-1, -1, 0, 1, 1]) * np.sqrt(5 + np.array([1, -1, 0, -1, 1]) * 10**0.5)
NODES, LOG_NODE_WEIGHTS = (
    np.float32(_ROOTS),
    np.log(4.8 / (_ROOTS**4 - 6 * _ROOTS**2 + 3) ** 2, dtype=np.float32),
)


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


def handover_cost(probs: Array, skill: Array, cost_if_right: Array, cost_if_wrong: Array) -> Array:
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
