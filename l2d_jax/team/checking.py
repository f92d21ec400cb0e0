"""`check`: what the files hold, and what looks wrong in them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax import notices
from l2d_jax.bayes.drift import find_drift
from l2d_jax.errors import require
from l2d_jax.files import local_path
from l2d_jax.io.copies import vote_of_the_others
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.log import Log
from l2d_jax.io.names import match
from l2d_jax.notices import some, warn
from l2d_jax.report.intervals import proportion
from l2d_jax.team import diagnostics
from l2d_jax.team.covariates import Covariate
from l2d_jax.team.image_checks import check_images
from l2d_jax.team.reviewer_checks import warn_of_changes, warn_of_reviewers
from l2d_jax.team.text_features import read_texts


def check(
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    samples: str | os.PathLike[str] | None = None,
    layout: Layout = Layout(),
) -> dict[str, Any]:
    """Reads the files as `fit` does, and returns how, the counts, the accuracies and the warnings.

    Args:
      samples: a new .png file, for a sheet of some of the folder's images as the network will see them.
    """
    with notices.collected() as warnings:
        sources = InputSources(probabilities, features, images, text_column, feature_columns)
        log = Log.read(cases, reviews, sources, layout)
        all_ids, log = log.ids, log.informative()
        if isinstance(folder := log.inputs.images, Path):
            check_images(ImageFolder(folder).paths_of(log.cases), local_path(samples) if samples else None)
        require(isinstance(folder, Path) or not samples, "--samples needs a folder as --images.")
        diagnostics.warn_if_groups_cross(log)
        diagnostics.appraise_classifier(log)
        diagnostics.warn_if_only_unsure(log)
        summary = _summary(log) | {"files": _readings(log, all_ids)}
    return summary | {"warnings": warnings}


def _readings(log: Log, ids: pd.Series) -> list[dict[str, Any]]:
    readings = [log.cases.table.reading, log.reading]
    for matrix in filter(None, (log.inputs.probabilities, log.inputs.features)):
        if (reading := matrix.reading) and matrix.ids is not None:
            reading.ids, reading.matched = len(matrix.ids), len(set(match(ids, matrix.ids).tolist()) - {-1})
            reading.leave_out(reading.ids - reading.matched, "whose id matches no case", quietly=True)
            readings.append(reading)
    return [reading.as_dict() for reading in readings if reading]


def _summary(log: Log) -> dict[str, Any]:
    inputs, splits = log.inputs, log.splits
    if inputs.features:
        inputs.features.rows(log.ids)
    if inputs.text_column:
        read_texts(log.cases.table, inputs.text_column)
    for name in inputs.feature_columns:
        Covariate.fit(log.cases.table, name, is_feature=True)
    counts = log.reviews.counts(log.labels, len(log.experts), len(log.classes))
    right, seen = (by_class.sum(axis=1) for by_class in counts)
    labelled, answers = log.with_labels, np.bincount(log.reviews.expert, minlength=len(log.experts))
    by_class = np.bincount(labelled.labels, minlength=len(log.classes))
    vote = vote_of_the_others(log.reviews, fewest_others=1)
    agreed, compared = (
        np.bincount(log.reviews.expert[mask], minlength=len(log.experts))
        for mask in (vote == log.reviews.answer, vote >= 0)
    )
    diagnostics.warn_of_absent_classes(log)
    if len(idle := np.array(log.experts)[answers == 0]):
        warn(f"No answer is by {some(idle)}, who will get the population's prior.")
    warn_of_reviewers(log)
    if obstacle := diagnostics.obstacle_to_learning(log):
        warn(f"fit would have nothing to learn from. {obstacle}")
    if log.reviews.time is not None:
        _warn_of_drift(log, vote)
    if log.is_test.any() and not log.is_test[log.reviews.case].any():
        warn("No test case has a review, so evaluate will have nothing to score.")
    split_sizes, classifier_accuracy = {}, None
    if splits is not None:
        sizes = np.bincount(splits, minlength=3).tolist()
        split_sizes = dict(zip(("train", "validation", "test"), sizes, strict=True))
    if log.probabilities is not None:
        is_right = log.probabilities.argmax(axis=1) == log.labels
        classifier_accuracy = float(is_right[log.labels >= 0].mean()) if len(labelled.labels) else None
    return {
        "cases": len(log.labels),
        "labelled_cases": len(labelled.labels),
        "reviewed_cases": int(log.reviewed.sum()),
        "reviews": len(log.reviews),
        "splits": split_sizes,
        "classes": dict(sorted(zip(log.classes, by_class.tolist(), strict=True))),
        "classifier_accuracy": classifier_accuracy,
        "reviewers": [
            {
                "expert": name,
                "answers": int(answers[expert]),
                "accuracy": proportion(right[expert], seen[expert]),
                "agreement": proportion(agreed[expert], compared[expert]),
            }
            for expert, name in enumerate(log.experts)
        ],
    }


def _warn_of_drift(log: Log, vote: np.ndarray) -> None:
    """Where a case has no label, each answer is held against the `vote` [review] of the others."""
    reviews = log.reviews
    reference = np.where(log.labels[reviews.case] >= 0, log.labels[reviews.case], vote)
    p_label = None if log.probabilities is None else log.probabilities[reviews.case, reference]
    drift = find_drift(reviews.replace(case=np.arange(len(reviews))), reference, p_label)
    warn_of_changes(drift.changes, log.experts, "fit will count their answers since then for more.")
