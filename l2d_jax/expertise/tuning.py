"""Cross-validation within a label budget, so that choosing a predictor's settings takes no further answer."""

import dataclasses

import numpy as np

from l2d_jax.embedding.ridge import FOLDS
from l2d_jax.expertise.predictor import Expertise, PredictorJob, as_probabilities


def without_fold(job: PredictorJob, fold: int | None) -> PredictorJob:
    kept = ~_is_held_out(job, fold)
    return dataclasses.replace(job, rows=job.rows[kept], correct=job.correct[kept])


def held_out_error(job: PredictorJob, fold: int | None, expertise: Expertise) -> float:
    """The sum of squares on that fold's answers, of the expertise that was fitted without them."""
    if not (held_out := _is_held_out(job, fold)).any():
        return 0.0
    p_correct = as_probabilities(expertise, expertise(job.pool.cases.at(job.rows[held_out])))
    return float(((p_correct - job.correct[held_out]) ** 2).sum())


def _is_held_out(job: PredictorJob, fold: int | None) -> np.ndarray:
    """The folds share the wrong answers evenly, since those may be few. A lone answer is in none."""
    folds = np.argsort(np.argsort(job.correct, kind="stable")) % FOLDS
    return (folds == fold) & (len(folds) > 1)
