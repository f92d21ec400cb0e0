"""Calibrates the classifier, and so turns its outputs into the cases that a method reads."""

import dataclasses
from typing import Literal, NamedTuple

import jax
import numpy as np
import scipy  # which loads `special` on first use: routing never needs it

from l2d_jax.backend.pair_grid import PairGrid
from l2d_jax.core.arrays import Array
from l2d_jax.core.cases import Cases
from l2d_jax.embedding.kernel import KernelBasis
from l2d_jax.embedding.model import Standardiser
from l2d_jax.embedding.ridge import Correction, assign_folds, fit_correction, fit_temperature, is_hidden

Calibration = Literal["temperature", "matrix"]

_INDUCING_POINTS = 256
_MOST_CELLS = 1_000_000  # cases times classes to fit on: more would barely move so few weights
# Of the matrix. A few cases of each class cannot tell more directions apart, and time grows with them.
_LEAST_RANK, _RANK_A_CASE = 16, 2
_LABELS_A_CLASS = 5  # on average, from which a class without any is hardly missing by chance
_LEAST_PROBABILITY = 1e-12  # under a temperature
_FEWEST_TO_COMPARE = 30  # cases in each split


class InputArrays(NamedTuple):
    """[case, column], where given. A network that is trained here gives `logits` for `probabilities`."""

    probabilities: np.ndarray | None = None
    features: np.ndarray | None = None
    covariates: np.ndarray | None = None
    logits: np.ndarray | None = None

    def with_probabilities(self) -> "InputArrays":
        if self.logits is None:
            return self
        return self._replace(probabilities=scipy.special.softmax(self.logits, axis=1), logits=None)

    def as_logits(self) -> np.ndarray:
        if self.logits is not None:
            return self.logits
        assert self.probabilities is not None
        return np.log(self.probabilities.clip(_LEAST_PROBABILITY)).astype(np.float32)


def fit_classifier(
    calibration: Calibration,
    inputs: InputArrays,
    labels: np.ndarray,
    classes: int,
    is_trusted: np.ndarray,
    groups: np.ndarray | None = None,
) -> tuple["Classifier", Cases]:
    """The calibrated classifier, and these cases under it.

    Args:
      labels: [case], or for a "matrix" also [case, class], the log-likelihood of each label.
      is_trusted: [case], whether the given classifier never trained on it. Only those cases calibrate.
      groups: [case], numbered from 0. A group stays within one fold of the cross-validation.
    """
    if calibration == "temperature":
        classifier = TemperatureClassifier.fit(inputs, labels, is_trusted)
        return classifier, classifier(inputs, labels)
    folds = assign_folds(np.arange(len(labels)) if groups is None else groups)
    return MatrixClassifier.fit(inputs.with_probabilities(), labels, classes, is_trusted, folds)


def seems_trained_on(correct: np.ndarray, is_train: np.ndarray, is_validation: np.ndarray) -> bool:
    """Whether a classifier is better on the train split than on validation, by three standard errors."""
    train, validation = correct[is_train], correct[is_validation]
    if min(len(train), len(validation)) < _FEWEST_TO_COMPARE:
        return False
    standard_error = correct.std() * (1 / len(train) + 1 / len(validation)) ** 0.5
    return bool(train.mean() - validation.mean() > 3 * standard_error)


@dataclasses.dataclass(frozen=True)
class TemperatureClassifier:
    """Divides the logits by one number, which changes no prediction. Features stay as they are.

    Attributes:
      standardiser: where there are no features, makes them of the log-probabilities.
    """

    temperature: float
    standardiser: Standardiser | None = None

    @classmethod
    def fit(cls, inputs: InputArrays, labels: np.ndarray, is_trusted: np.ndarray) -> "TemperatureClassifier":
        classifier = cls(fit_temperature(inputs.as_logits()[is_trusted], labels[is_trusted]))
        if inputs.features is not None:
            return classifier
        log_probs = classifier(inputs).log_probs
        training_log_probs = log_probs if is_trusted.all() else log_probs[~is_trusted]
        return cls(classifier.temperature, Standardiser.fit(training_log_probs))

    def __call__(self, inputs: InputArrays, labels: np.ndarray | None = None) -> Cases:
        log_probs = scipy.special.log_softmax(inputs.as_logits() / self.temperature, axis=1)
        features = self.standardiser(log_probs) if self.standardiser else inputs.features
        return Cases(features, log_probs, labels, inputs.covariates)


@dataclasses.dataclass(frozen=True)
class InputScaling:
    """Standardises the features, or where there are none, the centred log-probabilities.

    Attributes:
      floor: the least probability. A zero says only that the value was below what the file could show.
    """

    floor: float
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, inputs: InputArrays) -> "InputScaling":
        floor = 0.0
        if (probabilities := inputs.probabilities) is not None:
            floor = float(np.clip(probabilities[probabilities > 0].min() / 2, 1e-10, 0.01))
        unscaled = cls(floor, 0.0, 1.0)._unscaled(inputs)
        mean, variance = unscaled.mean(axis=0, dtype=float), unscaled.var(axis=0, dtype=float)
        if inputs.features is None:  # one scale, since log-probabilities are in one unit
            variance[:] = variance.mean()
        scale = np.where(variance > 0, np.sqrt(variance), np.inf)
        return cls(floor, mean.astype(np.float32), scale.astype(np.float32))

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        log_probs = np.log(probabilities.clip(self.floor))
        return log_probs - log_probs.mean(axis=1, keepdims=True)

    def features(self, inputs: InputArrays) -> np.ndarray:
        # Clipped, since a feature that was nearly constant in the fit can be anything later.
        return ((self._unscaled(inputs) - self.mean) / self.scale).clip(-8, 8)

    def _unscaled(self, inputs: InputArrays) -> np.ndarray:
        if inputs.features is not None:
            return inputs.features
        assert inputs.probabilities is not None
        return self.logits(inputs.probabilities)


@dataclasses.dataclass(frozen=True)
class MatrixClassifier:
    """Two ridge corrections: a matrix on the log-probabilities, then a kernel model of the features.

    Attributes:
      is_learnt: [class], if the log lacked some. The corrections are of those classes alone, and any other
        keeps its given probability.
    """

    scaling: InputScaling
    recalibration: Correction | None
    kernel: KernelBasis | None
    from_features: Correction | None
    is_learnt: np.ndarray | None = None

    @classmethod
    def fit(
        cls, inputs: InputArrays, labels: np.ndarray, classes: int, is_trusted: np.ndarray, folds: np.ndarray
    ) -> tuple["MatrixClassifier", Cases]:
        """Every case comes back with probabilities that did not see its label."""
        rows = np.flatnonzero(is_trusted)
        is_learnt = None if inputs.probabilities is None else _learnable(labels[rows], classes)
        fewest = 0 if inputs.features is None else 10 * classes  # to learn each class from its features
        count = min(len(rows), max(_MOST_CELLS // classes, fewest))
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
        scaling = InputScaling.fit(inputs)
        learnt = slice(None) if is_learnt is None else is_learnt
        numbers = np.arange(classes) if is_learnt is None else is_learnt.cumsum() - 1
        targets = labels[rows][:, learnt] if labels.ndim == 2 else numbers[labels[rows]]
        features, logits = scaling.features(inputs), np.zeros((len(labels), classes), np.float32)
        recalibration = kernel = from_features = None

        def corrected(
            logits: np.ndarray, regressors: np.ndarray, rank: int | None = None
        ) -> tuple[Correction, np.ndarray]:
            correction, held_out = fit_correction(logits[rows], regressors[rows], targets, folds[rows], rank)
            logits = correction(logits, regressors)
            logits[rows] = held_out
            return correction, logits

        if inputs.probabilities is not None:
            logits = scaling.logits(inputs.probabilities[:, learnt])
            rank = max(_LEAST_RANK, _RANK_A_CASE * count // classes)
            recalibration, logits = corrected(logits, logits, rank)
        if inputs.features is not None:
            kernel = KernelBasis.fit(features, [rows], _INDUCING_POINTS)
            from_features, logits = corrected(logits, _with_kernel_features(kernel, features))
        classifier = cls(scaling, recalibration, kernel, from_features, is_learnt)
        return classifier, Cases(features, classifier._log_probs(logits, inputs), labels, inputs.covariates)

    def __call__(self, inputs: InputArrays, labels: np.ndarray | None = None) -> Cases:
        inputs = inputs.with_probabilities()
        features, logits = self.scaling.features(inputs), np.zeros(1, np.float32)
        if self.recalibration and (given := inputs.probabilities) is not None:
            logits = self.scaling.logits(given if self.is_learnt is None else given[:, self.is_learnt])
            logits = self.recalibration(logits, logits)
        if self.from_features and self.kernel:
            logits = self.from_features(logits, _with_kernel_features(self.kernel, features))
        return Cases(features, self._log_probs(logits, inputs), labels, inputs.covariates)

    def _log_probs(self, logits: np.ndarray, inputs: InputArrays) -> np.ndarray:
        """Of all classes, from the logits of the learnt ones."""
        if self.is_learnt is None or inputs.probabilities is None:
            return _log_softmax(logits)
        log_probs = _log_softmax(self.scaling.logits(inputs.probabilities))
        share = np.log(np.exp(log_probs[:, self.is_learnt]).sum(axis=1, keepdims=True))
        log_probs[:, self.is_learnt] = share + _log_softmax(logits)
        return log_probs


Classifier = TemperatureClassifier | MatrixClassifier


def classes_shown(labels: np.ndarray, answers: np.ndarray, classes: int) -> np.ndarray:
    """[class], whether a log has it. `answers` may be wrong, so they count only where the labels cannot tell.

    That is where true labels are few, or all of one class.
    """
    can_tell = len(labels) >= _LABELS_A_CLASS * classes and np.ptp(labels) > 0
    return np.bincount(labels if can_tell else np.append(labels, answers), minlength=classes) > 0


def _learnable(labels: np.ndarray, classes: int) -> np.ndarray | None:
    """None if all classes are. `labels` are as for `fit_classifier`."""
    hinted = np.zeros(0, int)
    if labels.ndim == 2:
        labels, hinted = (
            labels[~is_hidden(labels) & labels.any(axis=1)].argmax(axis=1),
            labels[is_hidden(labels)].argmax(axis=1),
        )
    is_learnt = classes_shown(labels, hinted, classes)
    return None if is_learnt.all() or not is_learnt.any() else is_learnt


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Not by SciPy, whose import would be a tenth of a small `route`."""
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True, dtype=float).astype(logits.dtype)


def _with_kernel_features(kernel: KernelBasis, features: np.ndarray) -> np.ndarray:
    """The features, and smooth functions of them. Those span much of the linear part, so it counts less."""
    linear = features * (0.3 / features.shape[1] ** 0.5)
    on_device, functions = jax.device_put(kernel), jax.jit(KernelBasis.__call__)
    smooth = PairGrid(np.arange(len(features)), 1).map(lambda rows: functions(on_device, features[rows]))
    return np.hstack([linear, smooth / np.sqrt(kernel.variance.sum() + 1e-6)])
