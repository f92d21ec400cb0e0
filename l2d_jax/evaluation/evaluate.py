"""`evaluate`: does deferring help? Only routes to reviewers whose answer is known are scored."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d_jax import notices
from l2d_jax.backend.compiling import make_room
from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import require
from l2d_jax.evaluation.advice import in_words
from l2d_jax.evaluation.curves import along_fees
from l2d_jax.evaluation.estimates import Estimator
from l2d_jax.evaluation.labels import reweighted
from l2d_jax.evaluation.policies import POLICIES, default_fee, run_policies
from l2d_jax.evaluation.promises import Promises, Targets
from l2d_jax.evaluation.replay import Replay
from l2d_jax.evaluation.scores import reviewed_accuracies, reviewed_cases, whole_queue
from l2d_jax.evaluation.slices import slice_accuracies
from l2d_jax.evaluation.verdict import refuted_claim
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.log import Log
from l2d_jax.io.names import fold
from l2d_jax.io.sheets import Source
from l2d_jax.notices import counted, warn
from l2d_jax.report.intervals import Sample
from l2d_jax.routing.policy import require_shares
from l2d_jax.team import diagnostics
from l2d_jax.team.model import Model
from l2d_jax.team.queue import Terms, warn_of_newcomers
from l2d_jax.team.reviewer_checks import warn_if_circular
from l2d_jax.team.storage.folder import as_model

FORMAT_VERSION = 2
_WITHOUT_LABELS = {
    "others": "they measure agreement with the other reviewers, not accuracy",
    "estimate": "they are the model's own estimates, with no true label to check them",
}


def evaluate(
    model: Model | str | os.PathLike[str],
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    slices: str | Sequence[str] = (),
    budget: float = 1.0,
    rota: Source | None = None,
    costs: Source | None = None,
    fee: float | None = None,
    surcharge: float = 0.0,
    target_error: float | None = None,
    target_recall: str | None = None,
    against_others: bool = False,
    layout: Layout = Layout(),
) -> dict[str, Any]:
    """Scores the test split, or all cases if there is no split. Returns what `evaluation.json` holds.

    Args:
      fee: every policy runs with it and pays it. By default `decide`'s, or 0 for a model without it.
      target_recall: a class and a share, such as "fraud:0.95".
    """
    require_shares(budget)
    make_room()
    model, slices = as_model(model), as_names(slices)
    targets = Targets.read(target_error, target_recall, model.classes)
    with notices.collected() as warnings:
        terms = Terms.read(model, rota, costs, layout)
        terms.fees(fee or 0, surcharge)
        further = [name for name in slices if fold(name) != fold(layout.time_column)]
        sources = model.completed(InputSources(probabilities, features, images, text_column, feature_columns))
        whole = Log.read(
            cases,
            reviews,
            sources,
            layout,
            further,
            model.classes,
            known=model.experts,
            known_copies=model.copies,
        )
        is_test = whole.is_test | (not whole.is_test.any())
        log = whole.only(is_test)
        reference = _reference(model, log, against_others)
        replay, rows = replay_log(model, log, terms, budget, reference)
        replay, rows, bias = reweighted(replay, rows)
        # The classifier would seem worse than it was in the fit, if the labels favour its errors.
        is_typical = ~np.isin(np.arange(len(is_test)), np.flatnonzero(is_test)[list(bias.surplus)])
        caveat = _caveat(model, whole.only(is_typical), log, reference) or bias.caveat
        if unreviewed := int((~replay.is_reviewed).sum()):
            by_whom = "" if rota is None else " by anyone on duty"
            warn(
                f"The model decides {counted(unreviewed, 'case')} with no review{by_whom}. Only the figures "
                "for the whole queue include those."
            )
        fee, estimator = default_fee(replay) if fee is None else fee, Estimator(replay)
        outcomes = run_policies(replay, fee, surcharge)
        queue = whole_queue(estimator, outcomes, fee, surcharge, reference)
        curves = {
            command: list(along_fees(POLICIES[command], replay, fee, target_error is not None))
            for command in queue["saving_over"]
        }
        refuted = [command for command in curves if refuted_claim(queue, command)]
        scored, right = replay.is_scored, reviewed_accuracies(replay, outcomes)
        evaluation = {
            "format_version": FORMAT_VERSION,
            "method": model.method,
            **reviewed_cases(replay, outcomes, queue),
            "reference": reference,
            "estimated": reference == "estimate",
            "caveat": caveat,
            "slices": {
                name: slice_accuracies(log, rows[scored], name, right, replay.sample.at(scored))
                for name in slices
            },
            "queue": queue,
            "cost_curve": {name: [trial.point(estimator) for trial in curves[name]] for name in curves},
            "promise": targets
            and Promises(estimator, targets, outcomes, fee, surcharge).of(
                curves, caveat or bias.obstacle_to_promise, refuted
            ),
        }
    return evaluation | in_words(evaluation) | {"warnings": warnings}


def _reference(model: Model, log: Log, against_others: bool) -> str:
    """What the cases are scored against."""
    require(
        len(log.reviews),
        "No test case has a review, so no route can be scored. Put some of the reviewed cases in the test "
        "split.",
    )
    if against_others:
        return "others"
    if (log.labels[log.reviews.case] >= 0).any():
        return "labels"
    model.weighing("To evaluate without true labels, it")
    warn("No reviewed case has a true label, so every figure is the model's own estimate.")
    return "estimate"


def _caveat(model: Model, whole: Log, scored: Log, reference: str) -> str | None:
    """Any reason not to rely on the figures."""
    obstacle = diagnostics.obstacle_to_trust(model, whole)
    diagnostics.warn_if_only_unsure(scored)
    if reference == "labels" and warn_if_circular(scored.with_labels):
        obstacle = "the labels seem circular, since they follow the reviewers' own answers"
    return _WITHOUT_LABELS.get(reference, obstacle)


def replay_log(
    model: Model, log: Log, terms: Terms, budget: float, reference: str
) -> tuple[Replay, np.ndarray]:
    """And for each of its cases, the row of the log."""
    expert = terms.directory.number(log.experts)[log.reviews.expert]
    reviews = Reviews(log.reviews.case, expert, log.reviews.answer).sorted()
    warn_of_newcomers(model, terms, expert)
    predicted, rows = model.predict(log.cases, log.inputs, terms.costs), np.arange(len(log.labels))
    ids, truth = np.asarray(log.cases.table.ids, object), log.labels[:, None] == np.arange(terms.classes)
    sample = Sample(log.cases.groups(), ((log.labels >= 0) | (reference != "labels")).astype(float))
    replay = Replay(model, terms, budget, ids, predicted, reviews, truth, sample, log.probabilities)
    if reference == "estimate":
        replay = replay.replace(truth=replay.beliefs)
    if reference == "others":
        replay, rows = _against_others(replay)
    can_work = terms.on_duty if terms.capacity is None else terms.capacity > 0
    replay = replay.replace(reviews=replay.reviews.at(can_work[replay.reviews.expert]))
    require(
        replay.is_scored.any(),
        "Nobody on the rota has answered a labelled test case, so no route can be scored.",
    )
    return replay, rows


def _against_others(replay: Replay) -> tuple[Replay, np.ndarray]:
    """Each review becomes a case of its own, whose label is the vote of the case's other reviewers."""
    votes = replay.reviews.votes(*replay.truth.shape)
    reviews = replay.reviews.at(votes.sum(axis=1)[replay.reviews.case] > 1)
    require(len(reviews), "--against_others needs cases that several reviewers have answered.")
    others = votes[reviews.case] - (reviews.answer[:, None] == np.arange(votes.shape[1]))
    leads = others == others.max(axis=1, keepdims=True)
    replay = replay.at(reviews.case, reviews.replace(case=np.arange(len(reviews))))
    return replay.replace(truth=leads / leads.sum(axis=1, keepdims=True)), reviews.case
