"""Predictors that need no gradient steps."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from sklearn import linear_model, model_selection, svm

from l2d_jax.core.arrays import in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.core.memo import OnceForEach
from l2d_jax.embedding.kernel import rbf
from l2d_jax.embedding.ridge import FOLDS
from l2d_jax.expertise.predictor import Expertise, OneAtATime, PredictorJob, Uncalibrated
from l2d_jax.settings import static
from l2d_jax.training.cores import until_stopped
from l2d_jax.training.trainer import Trainer

_BLOCK = 256  # support vectors in one product, so that one compiled shape serves every draw
_CASES = 1024  # in that product, so that its kernel stays in a CPU's cache


def _constant(probability: float) -> Expertise:
    return lambda cases: np.full(len(cases.features), probability)


@dataclasses.dataclass(frozen=True)
class AlwaysCorrect(OneAtATime):
    def fit_one(self, job: PredictorJob) -> Expertise:
        return _constant(1.0)


@dataclasses.dataclass(frozen=True)
class ConstantRate(OneAtATime):
    """The expert's overall accuracy, on every case."""

    calibrated: ClassVar[bool] = True

    def fit_one(self, job: PredictorJob) -> Expertise:
        return _constant(float(job.correct.mean()))


@dataclasses.dataclass(frozen=True)
class ClassRate(OneAtATime):
    """The expert's accuracy in each class, smoothed towards their overall accuracy."""

    smoothing: float = static(2.0, 1e-6)  # the overall accuracy counts as so many cases

    def fit_one(self, job: PredictorJob) -> Expertise:
        labels, correct = np.asarray(job.pool.cases.labels[job.rows]), job.correct
        right = np.bincount(labels, correct, job.pool.cases.classes)
        seen = np.bincount(labels, minlength=job.pool.cases.classes)
        rates = (right + self.smoothing * correct.mean()) / (seen + self.smoothing)
        return lambda cases: np.exp(cases.log_probs) @ rates if cases.labels is None else rates[cases.labels]


@dataclasses.dataclass(frozen=True)
class EmbeddingSVM:
    """scikit-learn's RBF support vector machine, with gamma "scale".

    Its value is the sigmoid of the decision value, which is above a half on the right side. Soft answers
    are calibrated by Platt's method.
    """

    penalty: float = static(5.0, 1e-6)  # C

    views: ClassVar[tuple[str, ...]] = ()
    calibrated: ClassVar[bool] = False
    runs_alone: ClassVar[bool] = False

    @staticmethod
    def fit(jobs: Sequence[PredictorJob], trainer: Trainer) -> list[Expertise]:
        fit_draw = functools.partial(_fit_draw, max(len(job.rows) for job in jobs))
        return in_groups(jobs, lambda job: (job.pool, *job.rows.tolist()), fit_draw)


def _fit_draw(longest: int, jobs: list[PredictorJob]) -> list[Expertise]:
    """SVMs that have the same rows share their kernel, which is most of the work, in predicting too."""
    features = np.asarray(jobs[0].pool.cases.features[jobs[0].rows])
    gamma = 1 / (features.shape[1] * (float(features.var()) or 1.0))

    def gram() -> np.ndarray:
        # libsvm takes kernels one pair at a time. As matrix products they are some 50 times faster.
        return np.asarray(jax.jit(rbf)(features, features, gamma), float)

    mixed = [place for place, job in enumerate(jobs) if job.correct.any() and not job.correct.all()]
    weights, intercepts = np.zeros((len(features), len(jobs)), np.float32), np.zeros(len(jobs), np.float32)
    kernel = gram() if mixed else None
    for place in until_stopped(mixed):
        model = _machine(jobs[place]).fit(kernel, jobs[place].correct)
        weights[model.support_, place], intercepts[place] = model.dual_coef_[0], model.intercept_[0]
    is_support = weights.any(axis=1)
    support = features[is_support], weights[is_support]

    @OnceForEach
    def values(cases: Cases) -> np.ndarray:
        blocks = [_in_blocks(rows, longest) for rows in support]
        decisions = _decision_values(cases.features, gamma, *blocks, -(-len(support[0]) // _BLOCK))
        return special.expit(np.asarray(decisions) + intercepts)

    def expertise(place: int, job: PredictorJob) -> Expertise:
        if place not in mixed:
            return _constant(float(job.correct[0]))
        return Uncalibrated(lambda cases: values(cases)[:, place].copy(), _calibration(job, gram))

    return [expertise(place, job) for place, job in enumerate(jobs)]


def _machine(job: PredictorJob) -> svm.SVC:
    return svm.SVC(C=job.predictor.penalty, kernel="precomputed")


def _in_blocks(rows: np.ndarray, length: int) -> np.ndarray:
    padding = length + -length % _BLOCK - len(rows)
    return np.pad(rows, ((0, padding), (0, 0))).reshape(-1, _BLOCK, rows.shape[1])


@jax.jit
def _decision_values(
    features: jax.Array, gamma: float, vectors: jax.Array, weights: jax.Array, blocks: int
) -> jax.Array:
    """[case, machine], from the first so many blocks of support vectors."""

    def of_case(case: jax.Array) -> jax.Array:
        def with_block(block: int, total: jax.Array) -> jax.Array:
            kernel = rbf(case[None], vectors[block], gamma)[0]
            # Large weights of either sign cancel, and accelerators round by default.
            return total + jnp.matmul(kernel, weights[block], precision="highest")

        return jax.lax.fori_loop(0, blocks, with_block, jnp.zeros(weights.shape[2]))

    return jax.lax.map(of_case, features, batch_size=_CASES)


def _calibration(job: PredictorJob, gram: Callable[[], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    @functools.cache
    def platt() -> tuple[float, float]:  # only soft answers pay for the cross-validation
        return _platt_scaling(_machine(job), gram(), job.correct)

    def calibrate(values: np.ndarray) -> np.ndarray:
        slope, intercept = platt()
        return special.expit(slope * special.logit(values.clip(1e-6, 1 - 1e-6)) + intercept)

    return calibrate


def _platt_scaling(model: svm.SVC, gram: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """From held-out decision values. Where those say nothing, every case gets the overall rate."""
    if (folds := min(FOLDS, correct.sum(), (~correct).sum())) > 1:
        splits = model_selection.StratifiedKFold(int(folds), shuffle=True, random_state=0)
        decisions = model_selection.cross_val_predict(
            model, gram, correct, cv=splits, method="decision_function"
        )
        fitted = linear_model.LogisticRegression().fit(decisions[:, None], correct)
        if fitted.coef_.item() > 0:
            return fitted.coef_.item(), fitted.intercept_.item()
    return 0.0, special.logit(correct.mean())
