"""The skill model as an expertise predictor."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np

from l2d_jax.bayes.effects import FOR_FEW_ANSWERS
from l2d_jax.bayes.skill import fit_skill, p_expert, skill_at_labels
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.expertise.predictor import Expertise, OneAtATime, Pool, PredictorJob


@dataclasses.dataclass(frozen=True)
class BayesPredictor(OneAtATime):
    calibrated: ClassVar[bool] = True

    def fit_one(self, job: PredictorJob) -> Expertise:
        return fit_one(job.pool, job.rows, job.correct)

    def fit_jointly(self, pool: Pool, reviews: Reviews, experts: int) -> list[Expertise]:
        """Each expert borrows from the others."""
        return _fit_jointly(pool, reviews, experts)


def fit_one(pool: Pool, rows: np.ndarray, correct: np.ndarray) -> Expertise:
    answers = np.where(correct, pool.cases.labels[rows], -1)
    return _fit_jointly(pool, Reviews(rows, np.zeros_like(rows), answers), 1)[0]


def _fit_jointly(pool: Pool, reviews: Reviews, experts: int) -> list[Expertise]:
    geometry = pool.geometry
    fitted = fit_skill(
        geometry.pool, reviews, experts, effects=geometry.effects, hyperprior=FOR_FEW_ANSWERS
    ).model

    def expertise(expert: int, cases: Cases) -> np.ndarray:
        smoothed, columns = geometry.smoothed(cases)
        if cases.labels is None:
            return np.asarray(p_expert(*fitted, smoothed, np.full((1, 1), expert)))[:, 0]
        return np.asarray(skill_at_labels(*fitted, columns, smoothed.labels, expert))

    return [functools.partial(expertise, expert) for expert in range(experts)]
