"""Whether the user's classifier looks better in the log than it is, as one that trained on the log does."""

import dataclasses
from typing import Self

import numpy as np
import pandas as pd
import scipy  # which loads `special` and `optimize` on first use: routing never needs them

from l2d_jax.core.cases import Cases
from l2d_jax.embedding.classifier import Classifier, InputArrays, MatrixClassifier
from l2d_jax.embedding.ridge import Correction, fit_temperature
from l2d_jax.io.log import Log
from l2d_jax.io.names import match

REMEDY = (
    "Mark some cases that are like the test cases, and that the classifier has not seen, as the validation "
    "split, or give out-of-fold probabilities. Then fit again."
)
_FEWEST_CASES = 30  # on each side
_MOST_CELLS = 300_000  # cases times classes, to fit one temperature on
_OVERCLAIM = 1.25  # real errors for each one claimed


@dataclasses.dataclass(frozen=True)
class ClassifierRecord:
    """Of the classifier as given, on the labelled cases that recalibrate it.

    Attributes:
      temperature: the one that calibrates it there.
    """

    right: int
    seen: int
    temperature: float

    @classmethod
    def of(cls, log: Log) -> Self | None:
        if (log := scored(log)).probabilities is None or len(log.labels) < _FEWEST_CASES:
            return None
        rows = slice(None, None, 1 + log.probabilities.size // _MOST_CELLS)
        temperature = fit_temperature(InputArrays(log.probabilities[rows]).as_logits(), log.labels[rows])
        return cls(int((log.probabilities.argmax(axis=1) == log.labels).sum()), len(log.labels), temperature)

    @property
    def is_too_good(self) -> bool:
        return self.seen >= 100 and self.right > 0.998 * self.seen

    def refutation(self, test: Log) -> str | None:
        """In words, if the classifier is clearly worse on these cases, and its confidence does not show it.

        Harder cases on which it is duly less sure refute nothing.
        """
        if (test := scored(test)).probabilities is None or len(test.labels) < _FEWEST_CASES:
            return None
        correct, groups = test.probabilities.argmax(axis=1) == test.labels, test.cases.groups()
        logits = InputArrays(test.probabilities).as_logits()
        claimed = scipy.special.softmax(logits / self.temperature, axis=1).max(axis=1)
        accuracy, pooled = self.right / self.seen, (self.right + correct.sum()) / (self.seen + len(correct))
        # Cases of one group err together, so they count as fewer, by Kish's design effect.
        design = (np.bincount(groups, correct - correct.mean()) ** 2).sum() / (
            len(correct) * correct.var() + 1e-9
        )
        variance = max(design, 1) * pooled * (1 - pooled) * (1 / self.seen + 1 / len(correct))
        is_worse = accuracy - correct.mean() > 3 * variance**0.5
        errors, expected = (~correct).sum(), (1 - claimed).sum()
        if not (is_worse and errors > max(_OVERCLAIM * expected, expected + 2 * expected**0.5)):
            return None
        return (
            f"The classifier is right on {accuracy:.1%} of the cases that the model learns from, but on "
            f"{correct.mean():.1%} of the test cases. Either it trained on the former, or the test cases are "
            "harder than its confidence shows."
        )


def no_surer_than_given(
    classifier: Classifier, cases: Cases, given: np.ndarray, is_trusted: np.ndarray
) -> tuple[Classifier, Cases]:
    """Tempered until its mean confidence on the trusted cases is at most that of the `given` probabilities.

    Cases that flatter a classifier can show that it is too sure, but never that it should be surer.
    """
    assert isinstance(classifier, MatrixClassifier)

    def excess(factor: float) -> float:
        confidence = scipy.special.softmax(factor * cases.log_probs[is_trusted], axis=1).max(axis=1)
        return float(confidence.mean() - given[is_trusted].max(axis=1).mean())

    if not excess(0) < 0 < excess(1):
        return classifier, cases
    factor = float(scipy.optimize.brentq(excess, 0, 1, xtol=1e-4))

    def tempered(last: Correction | None) -> Correction:
        assert last is not None
        return dataclasses.replace(
            last, scale=factor * last.scale, weights=factor * last.weights, bias=factor * last.bias
        )

    cases = cases.replace(log_probs=scipy.special.log_softmax(factor * cases.log_probs, axis=1))
    if classifier.from_features:
        return dataclasses.replace(classifier, from_features=tempered(classifier.from_features)), cases
    return dataclasses.replace(classifier, recalibration=tempered(classifier.recalibration)), cases


def scored(log: Log) -> Log:
    """The cases with a label and probabilities. A command needs those only for the split that it uses."""
    log, matrix = log.with_labels, log.inputs.probabilities
    return log.only(match(log.ids, pd.Index(matrix.ids)) >= 0) if matrix else log
