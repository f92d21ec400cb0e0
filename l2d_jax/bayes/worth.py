"""The worth of one more answer to a case, with those that may follow it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.bayes.answers import AnswerModel
from l2d_jax.core import answers as formulas
from l2d_jax.core.arrays import Array
from l2d_jax.routing import policy

_SHORTLIST = 4  # the classes over which several answers are looked ahead
_DEPTH = {2: 4, 3: 3, 4: 2}  # answers looked ahead, by the length of that list
_PLANNED = 8  # the most reviewers of a case for whom later answers are looked ahead to


class Posterior(NamedTuple):
    """An answer's worth comes from `joint`, since no further answer mends an error that all share."""

    joint: np.ndarray  # [case, node, label], the chance of each difficulty and label by the answer model
    votes: np.ndarray  # [case, class]
    probs: np.ndarray  # [case, label], which allow for shared errors too

    def at(self, rows: np.ndarray) -> "Posterior":
        return Posterior(*(values[rows] for values in self))


@jax.jit
def block_worth(
    answers: AnswerModel, log_probs: Array, known: Posterior, logits: Array, costs: Array, fees: Array
) -> Array:
    """[row, expert]."""
    count, classes = log_probs.shape
    probs, rows = known.joint.sum(axis=1), jnp.arange(count)
    decision = jnp.matmul(probs, costs, precision="highest").argmin(axis=1)
    at_stake = costs.T[decision] - jnp.diagonal(costs)  # [row, label], what knowing it would save
    is_decision = jnp.arange(classes) == decision[:, None]
    listed = jax.lax.top_k(jnp.where(is_decision, jnp.inf, probs * at_stake), min(classes, _SHORTLIST))[1].T
    wrong = answers.wrong_answers(log_probs)
    on_list = functools.partial(jnp.take_along_axis, indices=listed.T[:, None], axis=-1)
    rounding = policy.rounding((probs * at_stake).sum(axis=1), costs.max())  # [row]
    worth = _looking_ahead(
        on_list(known.joint).transpose(1, 2, 0),
        costs[listed, decision][:, None] - costs[listed[:, None], listed],
        jax.nn.sigmoid(answers.at_nodes(on_list(logits).T)),
        fees.T,
        (
            wrong.chance(rows, listed, listed[:, None]),
            jnp.vstack([known.votes[rows, listed], known.votes.sum(axis=1)]),
            answers.concordance,
        ),
        rounding,
    ).T
    skill = jax.nn.sigmoid(logits)
    if classes > len(listed):
        # An answer that is not on the list can only be taken as it stands, in place of the present decision.
        mistaken = wrong.chance(rows[:, None], decision[:, None], jnp.arange(classes))
        harm = mistaken * probs[rows, decision, None] * (costs[decision] - costs[decision, decision, None])
        saving = (probs * at_stake)[:, None] * skill - harm[:, None] * (1 - skill[rows, :, decision, None])
        is_listed = (jnp.arange(classes) == listed[..., None]).any(axis=0)
        worth += jnp.where(is_listed[:, None], 0, jnp.maximum(saving, 0)).sum(axis=2)
    # Where two would both be asked, either may go first. The more accurate does, and rounding has no say.
    is_tied = worth - fees >= (worth - fees).max(axis=1, keepdims=True) - rounding[:, None]
    accuracy = jnp.where(is_tied, (probs[:, None] * skill).sum(axis=2), 0)
    return worth - 2 * rounding[:, None] * (is_tied & (accuracy < accuracy.max(axis=1, keepdims=True)))


def _looking_ahead(
    joint: Array, savings: Array, skill: Array, fees: Array, urn: tuple[Array, Array, Array], rounding: Array
) -> Array:
    """[expert, row]: each answer's own worth, or that of the plan which it may lead. See `formulas.worth`."""
    alone, depth = formulas.worth(joint, savings, skill, fees, *urn, 1), _DEPTH[len(savings)]
    best_alone = (alone - fees).max(axis=0)
    leads_alone = (best_alone > rounding) & (alone - fees >= best_alone - rounding)
    ranking = formulas.usefulness(joint, savings, skill) - fees + 4 * jnp.abs(savings).max() * leads_alone
    planned = jax.lax.top_k(ranking.T, min(len(fees), _PLANNED))[1].T, jnp.arange(fees.shape[1])
    skill, fees = skill[:, :, *planned], fees[planned]
    shorter, longer = (
        formulas.worth(joint, savings, skill, fees, *urn, ahead) for ahead in (depth - 1, depth)
    )
    # Where one answer pays by itself, the best such one leads: plans that begin with cheap and weak answers
    # lean too hard on their independence. Elsewhere a reviewer must add to those who would follow, or under
    # a rota a useless one would be asked whenever those are busy.
    adds = longer - fees >= (shorter - fees).max(axis=0) - rounding
    may_lead = jnp.where(best_alone > rounding, leads_alone[planned], adds)
    return alone.at[planned].set(jnp.where(may_lead, longer, alone[planned]))
