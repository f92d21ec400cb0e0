"""`onboard`: new answers into a model, without retraining."""

import dataclasses
import logging
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.bayes.drift import find_drift
from l2d_jax.bayes.hidden_labels import draw_labels
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.router import Forgets, Router
from l2d_jax.errors import require
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.log import Log
from l2d_jax.io.names import Names, distinct
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import Directory
from l2d_jax.notices import counted, some, warn
from l2d_jax.team.diagnostics import apart_from_reused_ids, group_keys
from l2d_jax.team.fitting import read_assessments, require_takes_priors
from l2d_jax.team.model import History, Model
from l2d_jax.team.reviewer_checks import IGNORES_TIME, USES_RECENT, warn_of_changes
from l2d_jax.team.storage.folder import as_model
from l2d_jax.team.teaching import teaching_share

_GAP, _CONFIDENCE, _MOST_LISTED = 0.17, 0.95, 20


def onboard(
    model: Model | str | os.PathLike[str],
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    priors: Source | None = None,
    layout: Layout = Layout(),
) -> Model:
    """A new model that knows these reviews too. Those that the old one knows count once."""
    model = as_model(model)
    able = [name for name, method in METHODS.items() if method.adapts]
    require(
        model.method in able,
        f"A {model.method} model must be fitted again for new answers. These methods need not: "
        f"{', '.join(able)}.",
    )
    require_takes_priors(model.method, priors)
    require(
        not isinstance(reviews, np.ndarray) or reviews.shape[-1] >= len(model.experts),
        "An array's reviewers are its columns' numbers. Give one for each known one too, or a DataFrame.",
    )
    sources = model.completed(InputSources(probabilities, features, images, text_column, feature_columns))
    log = Log.read(
        cases, reviews, sources, layout, classes=model.classes, known=model.experts, known_copies=model.copies
    )
    model.require_same_classifier(log.inputs)
    log = apart_from_reused_ids(model.history, log)
    if in_test := int(log.is_test[log.reviews.case].sum()):
        warn(f"Left out {counted(in_test, 'review')} of test cases, which are never learnt from.")
    log, directory = log.to_learn_from(needs_labels=not model.weighs_answers), Directory(model.experts)
    expert_numbers = directory.number(log.experts)
    reviews = log.reviews.replace(expert=expert_numbers[log.reviews.expert]).sorted()
    assessments = read_assessments(priors, directory, model.classes, model.history.labels, layout)
    experts = len(directory.names)
    assessed = np.pad(model.history.assessed, (0, experts - len(model.experts)))
    if (assessed_again := assessed & assessments.weight.any(axis=1)).any():
        warn(
            f"Kept the earlier self-assessment of {some(np.array(directory.names)[assessed_again])}. "
            "To replace it, fit again."
        )
        assessments = assessments.replace(weight=assessments.weight * ~assessed_again[:, None])

    log = dataclasses.replace(log, reviews=_new_reviews(model.history, log, reviews, experts))
    require(
        len(log.reviews) or assessments.weight.any(),
        "No review that can be learnt from is new to the model.",
    )
    # One case stays in any event, so that no array is empty.
    log = log.only(np.isin(range(len(log.labels)), [*log.reviews.case] or [0]))
    added = KnownExperts(experts, log.reviews, assessments if assessments.weight.any() else None)
    classified = model.classifier(model.preprocessor(log.cases, log.inputs), log.labels)
    chances = None
    if (log.labels < 0).any():
        chances = model.weighing("onboard").label_chances(classified, added, _earlier(model.history, log))
        classified = classified.replace(labels=draw_labels(chances))
    history = _extended(model.history, log, classified, assessed | assessments.weight.any(axis=1))
    if log.reviews.time is not None and len(log.reviews):
        history, router = _weighed_by_time(model, history, directory.names)
        model = model.replace(router=router)
    latest = history.reviews.at(slice(len(model.history.reviews), None))
    added = added.replace(reviews=log.reviews.replace(time=None, weight=latest.weight))
    if chances is None:
        router = model.router.updated(classified, added)
    else:
        router = model.weighing("onboard").updated_by_chances(classified, added, chances)
    updated = model.replace(experts=tuple(directory.names), router=router, history=history)
    updated = updated.replace(teaching=min(model.teaching, teaching_share(history)))
    copies = [*(name for name in model.copies if Names(log.experts).find(name) < 0), *log.copies]
    updated = updated.replace(copies=tuple(distinct(copies)))
    if model.skill_bound:
        bound = model.skill_bound.after(model.history.reviews, history.reviews, experts)
        updated = updated.with_skill_bound(bound, classified, added.reviews)
    _advise(updated, log)
    return updated


def _earlier(history: History, log: Log) -> Reviews:
    """The reviews that the model already has of the log's cases."""
    positions, old = history.positions(log.lasting_ids), history.reviews
    case = np.full(len(history.ids) + 1, -1)
    case[positions] = np.arange(len(positions))
    return old.replace(case=case[old.case]).at(case[old.case] >= 0)


def _weighed_by_time(model: Model, history: History, names: list[str]) -> tuple[History, Router]:
    """Weighs anew the answers of those who have new ones, and lets the router forget as much of the old."""
    reviews, old, router = history.reviews, model.history.reviews, model.router
    # Known for the later cases alone, it would explain away any change between the earlier ones and those.
    p_label = None if np.isnan(history.p_label).any() else history.p_label
    drift, is_old = find_drift(reviews, history.labels, p_label), np.arange(len(reviews)) < len(old)
    has_new = np.isin(range(len(names)), reviews.expert[~is_old])
    changes = [change for change in drift.changes if has_new[change.expert]]
    warn_of_changes(changes, names, USES_RECENT if isinstance(router, Forgets) else IGNORES_TIME)
    before = np.ones(len(reviews), np.float32) if reviews.weight is None else reviews.weight
    weight = np.where(has_new[reviews.expert], np.minimum(drift.weight, before), before)
    now, then = (np.bincount(old.expert, values[is_old], len(names)) + 1e-9 for values in (weight, before))
    router = router.forgetting(now / then) if isinstance(router, Forgets) else router
    return history.replace(reviews=reviews.replace(weight=weight)), router


def _new_reviews(history: History, log: Log, reviews: Reviews, experts: int) -> Reviews:
    old = history.reviews
    pairs = history.positions(log.lasting_ids)[reviews.case] * experts + reviews.expert
    found = pd.Index(old.case.astype(int) * experts + old.expert).get_indexer(pairs)
    if known := int((found >= 0).sum()):
        changed = (old.answer[found] != reviews.answer)[found >= 0].sum()
        differ = (
            f" {changed:,} of them now have another answer: to correct those, fit again." if changed else ""
        )
        warn(f"Left out {counted(known, 'review')} that the model already knows.{differ}")
    return reviews.at(found < 0)


def _extended(history: History, log: Log, cases: Cases, assessed: np.ndarray) -> History:
    ids = log.lasting_ids
    positions = history.positions(ids)
    new = positions < 0
    positions[new] = len(history.ids) + np.arange(new.sum())

    def extended(
        old: np.ndarray | None, default: float, values: np.ndarray, is_needed: bool
    ) -> np.ndarray | None:
        if old is None and not is_needed:
            return None
        return np.append(np.full(len(history.ids), default) if old is None else old, values[new])

    p_label = np.exp(cases.log_probs[np.arange(len(ids)), cases.labels])
    return History(
        (*history.ids, *(name for name, is_new in zip(ids, new, strict=True) if is_new)),
        np.append(history.labels, cases.labels[new]),
        history.reviews.plus(log.reviews.replace(case=positions.astype(np.int32)[log.reviews.case])),
        assessed,
        extended(history.p_label, np.nan, p_label, log.reviews.time is not None),
        extended(history.is_inferred, False, log.labels < 0, -1 in log.labels),
        group_keys(log, history.groups),
        history.is_circular,
    )


def _advise(model: Model, log: Log) -> None:
    logger = logging.getLogger(__name__)
    history, classes = model.history, len(model.classes)
    right, seen = history.reviews.counts(history.labels, len(model.experts), classes)
    added = np.bincount(log.reviews.expert, minlength=len(model.experts))
    by_inference = "" if history.is_inferred is None else ", by labels of which some were inferred"
    for expert in np.flatnonzero(added)[:_MOST_LISTED]:
        logger.info(
            f"{model.experts[expert]}: {counted(added[expert], 'new answer')}. In all, "
            f"{right[expert].sum():,} of {seen[expert].sum():,} are right, over {(seen[expert] > 0).sum()} "
            f"of the {classes} classes{by_inference}."
        )
    needed = math.ceil(2 * math.log(2 * classes / (1 - _CONFIDENCE)) / _GAP**2)
    logger.info(
        f"A few answers show a reviewer's overall level. To be {_CONFIDENCE:.0%} sure of their best class, "
        f"when it leads by {_GAP}, can take {needed} answers a class."
    )
