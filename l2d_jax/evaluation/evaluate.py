"""`evaluate`: does deferring help? Only routes to reviewers whose answer is known are scored."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d_jax import notices
from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import require
from l2d_jax.evaluation.curves import cost_curves, promise
from l2d_jax.evaluation.policies import run_policies
from l2d_jax.evaluation.replay import Replay
from l2d_jax.evaluation.scores import reviewed_accuracies, reviewed_cases, whole_queue
from l2d_jax.evaluation.slices import slice_accuracies
from l2d_jax.evaluation.verdict import advice, findings
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.log import Log
from l2d_jax.io.names import fold
from l2d_jax.io.sheets import Source
from l2d_jax.notices import counted, warn
from l2d_jax.routing.policy import require_shares
from l2d_jax.team import diagnostics
from l2d_jax.team.decisions import weigh
from l2d_jax.team.model import Model
from l2d_jax.team.queue import Terms, warn_of_newcomers
from l2d_jax.team.reviewer_checks import warn_if_circular
from l2d_jax.team.storage.folder import as_model

FORMAT_VERSION = 1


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
    against_others: bool = False,
    layout: Layout = Layout(),
) -> dict[str, Any]:
    """Scores the test split, or all cases if there is no split. Returns what `evaluation.json` holds."""
    require_shares(budget)
    require(
        target_error is None or 0 < target_error < 1,
        f"--target_error is a share of the cases between 0 and 1, such as 0.02, not {target_error}.",
    )
    model, slices = as_model(model), as_names(slices)
    with notices.collected() as warnings:
        terms = Terms.read(model, rota, costs, layout)
        terms.fees(fee or 0, surcharge)
        further = [name for name in slices if fold(name) != fold(layout.time_column)]
        sources = model.completed(InputSources(probabilities, features, images, text_column, feature_columns))
        log = Log.read(cases, reviews, sources, layout, further, model.classes)
        log, reference, obstacle = _to_score(model, log, against_others)
        replay, rows = replay_log(model, log, terms, budget, reference)
        reviewed = replay.is_reviewed
        if unreviewed := int((~reviewed).sum()):
            by_whom = "" if rota is None else " by anyone on duty"
            warn(
                f"The model decides {counted(unreviewed, 'case')} with no review{by_whom}. Only the figures "
                "for the whole queue include those."
            )
        outcomes = run_policies(replay, fee, surcharge)
        queue, right = whole_queue(replay, outcomes, fee, surcharge), reviewed_accuracies(replay, outcomes)
        curves = cost_curves(replay, fee, target_error is not None)
        evaluation = {
            "format_version": FORMAT_VERSION,
            "method": model.method,
            **reviewed_cases(replay, outcomes, queue),
            "reference": reference,
            "estimated": reference == "estimate",
            "caveat": obstacle,
            "slices": {
                name: slice_accuracies(log, rows[reviewed], name, right, replay.groups[reviewed])
                for name in slices
            },
            "queue": queue,
            "cost_curve": curves,
            "promise": None if target_error is None else promise(curves, target_error, obstacle),
        }
    return evaluation | {"findings": findings(evaluation), "advice": advice(evaluation), "warnings": warnings}


def _to_score(model: Model, log: Log, against_others: bool) -> tuple[Log, str, str | None]:
    """The cases, what they are scored against, and any reason not to rely on the figures."""
    diagnostics.warn_if_groups_cross(log)
    log, reference, obstacle = log.only(log.is_test) if log.is_test.any() else log, "labels", None
    if against_others:
        reference, obstacle = "others", "they measure agreement with the other reviewers, not accuracy"
    elif (log.labels < 0).all():
        model.weighing("To evaluate without true labels, it")
        reference, obstacle = (
            "estimate",
            "they are the model's own estimates, with no true label to check them",
        )
        warn("No case has a true label, so every figure is the model's own estimate, and not a measurement.")
    else:
        log = log.labelled()
    require(
        len(log.reviews),
        "No test case has a review, so no route can be scored. Put some of the reviewed cases in the test "
        "split.",
    )
    if fitted := int((model.history.positions(log.lasting_ids) >= 0).sum()):
        obstacle = obstacle or "the model has learnt from these cases"
        warn(
            f"The model has learnt from {fitted:,} of these {len(log.labels):,} cases, so the figures are "
            "too good. Add a split column with test cases, and fit again."
        )
    diagnostics.warn_if_only_unsure(log)
    if reference == "labels" and warn_if_circular(log):
        obstacle = "the labels seem circular, since they follow the reviewers' own answers"
    return log, reference, obstacle


def replay_log(
    model: Model, log: Log, terms: Terms, budget: float, reference: str
) -> tuple[Replay, np.ndarray]:
    """And for each of its cases, the row of the log."""
    expert = terms.directory.number(log.experts)[log.reviews.expert]
    reviews = Reviews(log.reviews.case, expert, log.reviews.answer).sorted()
    warn_of_newcomers(model, terms, expert)
    predicted, rows = model.predict(log.cases, log.inputs, terms.costs), np.arange(len(log.labels))
    given = None if log.probabilities is None else log.probabilities.argmax(axis=1)
    truth = log.labels[:, None] == np.arange(terms.classes)
    if reference == "estimate":
        truth = weigh(model, predicted.cases, reviews).probs.clip(max=1)
    ids = np.asarray(log.cases.table.ids, object)
    replay = Replay(model, terms, budget, ids, predicted, reviews, truth, log.cases.groups(), given)
    if reference == "others":
        replay, rows = _against_others(replay)
    replay = replay.replace(reviews=replay.reviews.at(terms.on_duty[replay.reviews.expert]))
    require(len(replay.reviews), "Nobody on the rota has answered a test case, so no route can be scored.")
    return replay, rows


def _against_others(replay: Replay) -> tuple[Replay, np.ndarray]:
    """Each review becomes a case of its own, whose label is the vote of the case's other reviewers."""
    votes = replay.reviews.votes(*replay.truth.shape)
    reviews = replay.reviews.at(votes.sum(axis=1)[replay.reviews.case] > 1)
    require(len(reviews), "--against_others needs cases that several reviewers have answered.")
    others = votes[reviews.case] - (reviews.answer[:, None] == np.arange(votes.shape[1]))
    leads = others == others.max(axis=1, keepdims=True)
    rows = reviews.case
    return replay.replace(
        ids=replay.ids[rows],
        predicted=replay.predicted.at(rows),
        reviews=reviews.replace(case=np.arange(len(rows))),
        truth=leads / leads.sum(axis=1, keepdims=True),
        groups=replay.groups[rows],
        given=None if replay.given is None else replay.given[rows],
    ), rows
