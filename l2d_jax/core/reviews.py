"""A sparse log of reviews, what experts say of themselves, and both as a padded context."""

import dataclasses
from typing import Any

import jax
import numpy as np

from l2d_jax.core.arrays import Array, Replaceable
from l2d_jax.core.cases import Cases

_PRIOR_ANSWERS = 10


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Reviews(Replaceable):
    """Integers [review]: which expert gave which class to which case.

    Attributes:
      time: [review], in seconds since 1970 or in the log's own numbers, if the log has any.
      weight: [review], how much each counts towards its expert's skill, if not all count once.
    """

    case: Array
    expert: Array
    answer: Array
    time: Array = None
    weight: Array = None

    @classmethod
    def empty(cls) -> "Reviews":
        return cls(*np.zeros((3, 0), np.int32))

    def __len__(self) -> int:
        return len(self.case)

    def at(self, rows: Any) -> "Reviews":
        return jax.tree.map(lambda array: array[rows], self)

    def plus(self, other: "Reviews") -> "Reviews":
        """Where only one has times, the other's are NaN."""

        def joined(name: str, default: object) -> np.ndarray | None:
            parts = [(getattr(reviews, name), len(reviews)) for reviews in (self, other)]
            if all(part is None for part, _ in parts):
                return None
            return np.concatenate(
                [np.full(count, default) if part is None else part for part, count in parts]
            )

        defaults = {"case": 0, "expert": 0, "answer": 0, "time": np.nan, "weight": np.float32(1)}
        return Reviews(*(joined(name, default) for name, default in defaults.items()))

    def sorted(self) -> "Reviews":
        return self.at(np.lexsort([self.expert, self.case]))

    def places(self) -> np.ndarray:
        """Each review's number among those of its expert."""
        return _earlier_equals(self.expert)

    def places_in_case(self) -> np.ndarray:
        """Each review's number among those of its case."""
        return _earlier_equals(self.case)

    def repeats(self) -> np.ndarray:
        """For each review, how many before it gave the same answer to the same case."""
        return _earlier_equals(self.case.astype(int) * (self.answer.max(initial=0) + 1) + self.answer)

    def votes(self, cases: int, classes: int) -> np.ndarray:
        """[case, class], the count of each answer."""
        cells = self.case.astype(int) * classes + self.answer
        return np.bincount(cells, minlength=cases * classes).reshape(cases, classes)

    def correct(self, labels: Array) -> Array:
        return self.answer == labels[self.case]

    def covers(self, cases: int) -> np.ndarray:
        """Whether each case has a review."""
        return np.bincount(self.case, minlength=cases) > 0

    def of_cases(self, kept: np.ndarray) -> "Reviews":
        """The reviews of the cases that a mask keeps, with those cases numbered anew."""
        reviews = self.at(kept[self.case])
        new_numbers = np.cumsum(kept, dtype=np.int32) - 1
        return reviews.replace(case=new_numbers[reviews.case])

    def counts(self, labels: np.ndarray, experts: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Right answers and all answers to labelled cases, [expert, class]."""
        cells = self.expert.astype(int) * classes + labels[self.case]
        right = np.bincount(cells[self.correct(labels)], minlength=experts * classes)
        seen = np.bincount(cells[labels[self.case] >= 0], minlength=experts * classes)
        return right.reshape(experts, classes), seen.reshape(experts, classes)


def record(total: Array, answers: Array, overall: Array) -> Array:
    """An expert's mean, drawn towards everyone's so that three right answers are not the best record."""
    return (total + _PRIOR_ANSWERS * overall) / (answers + _PRIOR_ANSWERS)


def _earlier_equals(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    return counts


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Assessments(Replaceable):
    """Self-assessments [expert, class]: an accuracy, and the number of cases that it is worth."""

    accuracy: Array
    weight: Array

    def padded(self, experts: int) -> "Assessments":
        return jax.tree.map(lambda array: np.pad(array, ((0, experts - len(array)), (0, 0))), self)

    def plus(self, other: "Assessments | None") -> "Assessments":
        if other is None:
            return self
        weight = self.weight + other.weight
        right = self.accuracy * self.weight + other.accuracy * other.weight
        return Assessments(right / np.maximum(weight, 1e-9), weight)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Context(Replaceable):
    """The reviews from which skill is estimated, as [expert, item]. `observed` masks the padding.

    Attributes:
      rows: which case each item is, or -1.
      assessments: the experts' own, if they gave any.
    """

    cases: Cases
    answers: Array
    observed: Array
    rows: Array = None
    assessments: Assessments | None = None

    @classmethod
    def of_reviews(cls, cases: Cases, reviews: Reviews, experts: int, least_length: int = 0) -> "Context":
        places = reviews.places()
        length = max(places.max(initial=0) + 1, least_length)
        rows, answers = np.full((2, experts, length), -1, np.int32)
        rows[reviews.expert, places], answers[reviews.expert, places] = reviews.case, reviews.answer
        return cls(cases.at(rows.clip(0)), answers.clip(0), rows >= 0, rows)

    @property
    def correct(self) -> Array:
        return self.observed & (self.answers == self.cases.labels)
