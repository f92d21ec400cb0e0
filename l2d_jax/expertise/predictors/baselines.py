"""Predictors that need no gradient steps."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from sklearn import linear_model, model_selection, svm

from l2d_jax.core.cases import Cases
from l2d_jax.embedding.kernel import rbf
from l2d_jax.embedding.ridge import FOLDS
from l2d_jax.expertise.predictor import Expertise, OneAtATime, Pool, PredictorJob, Uncalibrated
from l2d_jax.settings import static

_BLOCK = 512  # support vectors in one product, so that one compiled shape serves every model


def _constant(probability: float) -> Expertise:
    return lambda cases: np.full(len(cases.features), probability)


@dataclasses.dataclass(frozen=True)
class AlwaysCorrect(OneAtATime):
    def fit_one(self, job: PredictorJob, pool: Pool) -> Expertise:
        return _constant(1.0)


@dataclasses.dataclass(frozen=True)
class ConstantRate(OneAtATime):
    """The expert's overall accuracy, on every case."""

    calibrated: ClassVar[bool] = True

    def fit_one(self, job: PredictorJob, pool: Pool) -> Expertise:
        return _constant(float(job.correct.mean()))


@dataclasses.dataclass(frozen=True)
class ClassRate(OneAtATime):
    """The expert's accuracy in each class, smoothed towards their overall accuracy."""

    smoothing: float = static(2.0, 1e-6)  # the overall accuracy counts as so many cases

    def fit_one(self, job: PredictorJob, pool: Pool) -> Expertise:
        labels, correct = np.asarray(pool.cases.labels[job.rows]), job.correct
        right = np.bincount(labels, correct, pool.cases.classes)
        seen = np.bincount(labels, minlength=pool.cases.classes)
        rates = (right + self.smoothing * correct.mean()) / (seen + self.smoothing)
        return lambda cases: np.exp(cases.log_probs) @ rates if cases.labels is None else rates[cases.labels]


@dataclasses.dataclass(frozen=True)
class EmbeddingSVM(OneAtATime):
    """scikit-learn's RBF support vector machine, with gamma "scale".

    Its value is the sigmoid of the decision value, which is above a half on the right side. Soft answers
    are calibrated by Platt's method.
    """

    penalty: float = static(5.0, 1e-6)  # C

    def fit_one(self, job: PredictorJob, pool: Pool) -> Expertise:
        correct = job.correct
        if correct.all() or not correct.any():
            return _constant(float(correct[0]))
        features = np.asarray(pool.cases.features[job.rows])
        gamma = 1 / (features.shape[1] * (float(features.var()) or 1.0))
        # libsvm takes kernels one pair at a time. As matrix products they are some 50 times faster.
        gram = np.asarray(jax.jit(rbf)(features, features, gamma))
        model = svm.SVC(C=self.penalty, kernel="precomputed").fit(gram, correct)
        padding = -len(model.support_) % _BLOCK
        support_vectors = np.pad(features[model.support_], ((0, padding), (0, 0)))
        vectors = support_vectors.reshape(-1, _BLOCK, features.shape[1])
        weights = np.pad(model.dual_coef_[0], (0, padding)).reshape(-1, _BLOCK)

        def expertise(cases: Cases) -> np.ndarray:
            of_block = functools.partial(_decision_values, jnp.asarray(cases.features), gamma)
            decision = sum(map(of_block, vectors, weights)) + model.intercept_[0]
            return np.asarray(jax.nn.sigmoid(decision))

        @functools.cache
        def platt() -> tuple[float, float]:  # only soft answers pay for the cross-validation
            return self._platt_scaling(np.asarray(jax.jit(rbf)(features, features, gamma)), correct)

        def calibrate(values: np.ndarray) -> np.ndarray:
            slope, intercept = platt()
            return special.expit(slope * special.logit(values.clip(1e-6, 1 - 1e-6)) + intercept)

        return Uncalibrated(expertise, calibrate)

    def _platt_scaling(self, gram: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
        """From held-out decision values. Where those say nothing, every case gets the overall rate."""
        if (folds := min(FOLDS, correct.sum(), (~correct).sum())) > 1:
            model = svm.SVC(C=self.penalty, kernel="precomputed")
            splits = model_selection.StratifiedKFold(int(folds), shuffle=True, random_state=0)
            decisions = model_selection.cross_val_predict(
                model, gram, correct, cv=splits, method="decision_function"
            )
            fitted = linear_model.LogisticRegression().fit(decisions[:, None], correct)
            if fitted.coef_.item() > 0:
                return fitted.coef_.item(), fitted.intercept_.item()
        return 0.0, special.logit(correct.mean())


@jax.jit
def _decision_values(features: jax.Array, gamma: float, vectors: jax.Array, weights: jax.Array) -> jax.Array:
    return rbf(features, vectors, gamma) @ weights
