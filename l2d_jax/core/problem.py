"""What a method is given to learn from. All of it is sparse: only a method that needs a panel gets one."""

import dataclasses
from typing import NamedTuple

import numpy as np

from l2d_jax.core.arrays import Replaceable
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Reviews


@dataclasses.dataclass(frozen=True, eq=False)
class KnownCases(Replaceable):
    """The labelled cases outside the test split, under the calibrated classifier.

    Attributes:
      is_validation: [case], whether it is held out to tune on.
      groups: [case], where cases come in groups.
      is_in_scope: [case], if gradient steps are to be taken on only some of the other cases.
      inferred: [case, class], each label's chance if some were inferred. A true label's row is all zeros.
    """

    cases: Cases
    is_validation: np.ndarray
    groups: np.ndarray | None = None
    is_in_scope: np.ndarray | None = None
    inferred: np.ndarray | None = None

    @property
    def is_labelled(self) -> np.ndarray:
        """[case], whether its label is a true one."""
        return (
            np.ones(len(self.is_validation), bool)
            if self.inferred is None
            else self.inferred.sum(axis=1) == 0
        )

    @property
    def is_training(self) -> np.ndarray:
        return ~self.is_validation if self.is_in_scope is None else ~self.is_validation & self.is_in_scope

    def split(self, reviews: Reviews) -> tuple["Outcomes", "HeldOut"]:
        """What these answers give to train on, and to tune on."""
        training, validation = reviews.at(self.is_training[reviews.case]), self.cases.at(self.is_validation)
        held_out = Outcomes.of_reviews(reviews.of_cases(self.is_validation), validation.labels)
        return Outcomes.of_reviews(training, self.cases.labels), HeldOut(validation, held_out)


class Outcomes(NamedTuple):
    """Pairs of a case and an expert, sorted by case.

    Attributes:
      correct: whether the expert is right there, or the probability of that.
    """

    case: np.ndarray
    expert: np.ndarray
    correct: np.ndarray

    @classmethod
    def of_reviews(cls, reviews: Reviews, labels: np.ndarray) -> "Outcomes":
        reviews = reviews.sorted()
        return cls(reviews.case, reviews.expert, reviews.correct(labels))


class PairScores(NamedTuple):
    prediction: np.ndarray  # [pair], the model's class for the pair's case
    scores: np.ndarray  # [pair]: the higher, the more is gained by deferring
    p_expert: np.ndarray  # [pair], the chance that the expert is right. NaN if the method only ranks


class HeldOut(NamedTuple):
    """Labelled cases, with the experts to whom each may go. The expert -1 stands for nobody."""

    cases: Cases
    outcomes: Outcomes

    @classmethod
    def of_panel(cls, cases: Cases, available: np.ndarray, correct: np.ndarray) -> "HeldOut":
        """From arrays [expert, case]. A case that nobody can take stays with the model."""
        case, expert = np.nonzero(np.vstack([~available.any(axis=0), available]).T)
        return cls(cases, Outcomes(case, expert - 1, (expert > 0) * correct[expert - 1, case]))


class GivenContext(NamedTuple):
    """The reviews that a study's protocol names as the experts' contexts.

    Attributes:
      per_class: the most cases of a class in one context, for a method that also reads other answers.
      draws: how many contexts such a method gets for each expert in training.
    """

    reviews: Reviews
    per_class: int
    draws: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class KnownExperts(Replaceable):
    """What is known of some experts. A case is a row of the `KnownCases`.

    Attributes:
      reviews: the real answers.
      context: by default, any of the real answers may serve.
      training: real and artificial answers to train on. By default, the real ones to training cases.
      validation: what to tune on. By default, the real answers to validation cases.
    """

    count: int
    reviews: Reviews
    assessments: Assessments | None = None
    context: GivenContext | None = None
    training: Outcomes | None = None
    validation: HeldOut | None = None

    @property
    def context_reviews(self) -> Reviews:
        return self.context.reviews if self.context else self.reviews
