"""The one table of the ways to run a queue. An entry here is replayed, scored, judged and reported."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from l2d_jax.evaluation.replay import Outcome, Replay
from l2d_jax.routing.assignment import best_pairs
from l2d_jax.routing.policy import Policy, least_risk
from l2d_jax.routing.threshold import defer
from l2d_jax.team.baselines import records
from l2d_jax.team.queue import DECIDE_FEE


class Entry(NamedTuple):
    """Attributes:
    role: a command of ours, a simple rival, or a variant of `route` that shows where its gain comes from.
    words: for tables and sentences.
    run: gives the outcome under the queue's terms.
    applies: whether it can run on this log and model.
    fee: the one at which it chooses, unless the user gives one.
    """

    role: Literal["command", "rival", "variant"]
    words: str
    run: Callable[[Replay, Policy], Outcome]
    applies: Callable[[Replay], bool] = lambda _: True
    fee: float = 0.0


def _route(replay: Replay, policy: Policy) -> Outcome:
    return replay.hand_over(policy, replay.handover.gain)


def _constant(replay: Replay, _: Policy) -> Outcome:
    counts = np.bincount(replay.model.history.labels, minlength=replay.terms.classes)
    return replay.outcome(least_risk(counts[None], replay.terms.cost_matrix).decision.repeat(len(replay)))


def _threshold(replay: Replay, _: Policy) -> Outcome:
    """Doubtful cases go to one of their reviewers at random."""
    doubt = np.where(replay.is_reviewed, replay.doubt, -np.inf)
    is_deferred = defer(doubt, -replay.model.confidence_cut, replay.most_deferred / len(replay))
    return replay.outcome(taken=replay.share * is_deferred[replay.reviews.case])


def _threshold_best_reviewer(replay: Replay, policy: Policy) -> Outcome:
    """Doubtful cases go to the available reviewer with the best record."""
    case, costs = replay.reviews.case, replay.terms.cost_matrix
    record = records(replay.model.history, len(policy.names), costs)[replay.reviews.expert]
    probs = np.exp(replay.predicted.cases.log_probs, dtype=float)
    if replay.terms.costs is not None or policy.fees.any():  # the cut of the fit was tuned for neither
        return replay.hand_over(policy, least_risk(probs, costs).risk[case] - record)
    confidence = probs.max(axis=1)[case]
    gain = np.where(confidence <= replay.model.best_reviewer_cut, 1 - confidence + 1e-4 * (2 - record), 0)
    return replay.hand_over(policy, gain)


def _route_random_reviewer(replay: Replay, policy: Policy) -> Outcome:
    """The mean over the draw of one reviewer a case, so each review takes its share of the budget."""
    margin = replay.margins(policy)
    best_first = np.argsort(-margin, kind="stable")
    spent = np.empty(len(margin))
    spent[best_first] = np.cumsum(replay.share[best_first])
    return replay.outcome(taken=replay.share * (margin > 0) * (spent <= replay.most_deferred + 1e-6))


def _best_reviewer(replay: Replay, policy: Policy) -> Outcome:
    best = best_pairs(replay.reviews.case, replay.margins(policy))
    return replay.outcome(taken=np.bincount(best, minlength=len(replay.reviews)))


# Commands stand from the least work to the most. Of rivals that do equally well, the first is the best.
POLICIES = {
    "route": Entry("command", "route", _route),
    "decide": Entry(
        "command", "decide", Replay.decide, lambda replay: replay.model.weighs_answers, DECIDE_FEE
    ),
    "model": Entry("rival", "the model alone", lambda replay, _: replay.outcome()),
    "classifier_as_given": Entry(
        "rival",
        "the classifier as given",
        lambda replay, _: replay.outcome(replay.given),
        lambda replay: replay.given is not None,
    ),
    "constant": Entry("rival", "always giving one class", _constant),
    "reviewers": Entry("rival", "the reviewers alone", lambda replay, _: replay.outcome(taken=replay.share)),
    "confidence_threshold": Entry("rival", "a threshold with a random reviewer", _threshold),
    "threshold_best_reviewer": Entry(
        "rival", "a threshold with the best past reviewer", _threshold_best_reviewer
    ),
    "team_random_reviewer": Entry("variant", "route with no choice of reviewer", _route_random_reviewer),
    "best_reviewer": Entry("variant", "the best reviewer for every case", _best_reviewer),
}


def run_policies(replay: Replay, fee: float | None, surcharge: float) -> dict[str, Outcome]:
    return {
        name: entry.run(replay, replay.policy(entry.fee if fee is None else fee, surcharge))
        for name, entry in POLICIES.items()
        if entry.applies(replay)
    }
