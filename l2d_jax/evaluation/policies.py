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
    action: the advice to take it up, if a user can.
    fee: its own default.
    """

    role: Literal["command", "rival", "variant"]
    words: str
    run: Callable[[Replay, Policy], Outcome]
    applies: Callable[[Replay], bool] = lambda _: True
    action: str = ""
    fee: float = 0.0


def _route(replay: Replay, policy: Policy) -> Outcome:
    outcome, p_model = replay.hand_over(policy, replay.handover.gain), replay.predicted.p_model
    rise = replay.handover.p_expert - p_model[replay.reviews.case]
    return outcome._replace(claimed=p_model + replay.per_case(outcome.asked * rise))


def _model(replay: Replay, _: Policy) -> Outcome:
    return replay.outcome()._replace(claimed=replay.predicted.p_model)


def _classifier(replay: Replay, _: Policy) -> Outcome:
    given = np.asarray(replay.given)
    return replay.outcome(given.argmax(axis=1))._replace(claimed=given.max(axis=1).astype(float))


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


# Of policies that do equally well, the first is the best.
POLICIES = {
    "route": Entry(
        "command",
        "route",
        _route,
        action="Hand the cases that the model picks to the reviewers that it names",
    ),
    "decide": Entry(
        "command",
        "decide",
        Replay.decide,
        lambda replay: replay.model.weighs_answers,
        "Ask the reviewers that the model names, and let it weigh their answers",
        DECIDE_FEE,
    ),
    "model": Entry("rival", "the model alone", _model, action="Let the model decide alone"),
    "classifier_as_given": Entry(
        "rival",
        "the classifier as given",
        _classifier,
        lambda replay: replay.given is not None,
        "Let your own classifier decide, without the model",
    ),
    "constant": Entry("rival", "always giving one class", _constant),
    "reviewers": Entry(
        "rival",
        "the reviewers alone",
        lambda replay, _: replay.outcome(taken=replay.share),
        action="Let a reviewer decide every case",
    ),
    "confidence_threshold": Entry(
        "rival",
        "a threshold with a random reviewer",
        _threshold,
        action="Hand a case to any reviewer if the model's confidence is {confidence_cut:.3f} or less",
    ),
    "threshold_best_reviewer": Entry(
        "rival",
        "a threshold with the best past reviewer",
        _threshold_best_reviewer,
        action="Hand a case to the reviewer with the best record if the model is the likelier to err",
    ),
    "team_random_reviewer": Entry("variant", "route with no choice of reviewer", _route_random_reviewer),
    "best_reviewer": Entry("variant", "the best reviewer for every case", _best_reviewer),
}
# Whatever is advised must hold its own against these. The last two do not rest on the model.
BASELINES = ("model", "classifier_as_given", "reviewers")


def applicable(replay: Replay) -> dict[str, Entry]:
    return {name: entry for name, entry in POLICIES.items() if entry.applies(replay)}


def default_fee(replay: Replay) -> float:
    """One for all, since policies can be compared only at one price. `decide` needs one above 0."""
    return max(entry.fee for entry in applicable(replay).values())


def run_policies(replay: Replay, fee: float, surcharge: float) -> dict[str, Outcome]:
    policy = replay.policy(fee, surcharge)
    return {name: entry.run(replay, policy) for name, entry in applicable(replay).items()}
