"""A labelled data set, in the one shape that every reader returns, and experts' answers to its cases."""

import dataclasses
from typing import Literal, NamedTuple, get_args

import jax
import numpy as np

from l2d_jax.core.arrays import Array
from l2d_jax.core.reviews import Reviews
from l2d_jax.randomness import generator

Split = Literal["train", "validation", "test"]
_NOT_BY_CASE = ("name", "classes", "sizes", "reviewers", "reviews", "repeats_validation")


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Cases in the order train, validation, test, so that a split is a slice.

    Attributes:
      name: what the report calls it.
      images: uint8 [case, height, width, channel], perhaps as `LazyImages`. A folder may have features or
        probabilities instead.
      labels: [case], indices into `classes`.
      classes: the names of the classes.
      sizes: the number of cases in the three splits.
      subclasses: [case], a finer labelling on which simulated experts are built.
      reviewers, reviews: the real experts' ids, and their answers.
      attributes: [case] "sex" and "age", across which accuracy is compared.
      ids, groups: [case], for the cases of a folder.
      shift: [case], a number that sets `ood` cases apart, such as their noise.
      repeats_validation: whether the test split is a copy of the validation split.
    """

    name: str
    images: Array
    labels: np.ndarray
    classes: tuple[str, ...]
    sizes: tuple[int, int, int]
    subclasses: np.ndarray | None = None
    reviewers: tuple[str, ...] = ()
    reviews: Reviews = dataclasses.field(default_factory=Reviews.empty)
    attributes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    features: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    ids: np.ndarray | None = None
    groups: np.ndarray | None = None
    shift: np.ndarray | None = None
    repeats_validation: bool = False

    @property
    def is_folder(self) -> bool:
        return self.ids is not None

    @property
    def has_features(self) -> bool:
        """Given, or from the images. If not, all that is known of a case is its probabilities."""
        return self.images is not None or self.features is not None

    @property
    def splits(self) -> np.ndarray:
        """[case]: 0, 1 or 2."""
        return np.repeat(range(3), self.sizes)

    def answers_of(self, reviewer: str) -> np.ndarray:
        """[case], with -1 where they gave none."""
        reviews = self.reviews.at(self.reviews.expert == self.reviewers.index(reviewer))
        answers = np.full(len(self.labels), -1, reviews.answer.dtype)
        answers[reviews.case] = reviews.answer
        return answers

    def answer_counts(self) -> np.ndarray:
        """[reviewer, split]."""
        cells = 3 * self.reviews.expert.astype(int) + self.splits[self.reviews.case]
        return np.bincount(cells, minlength=3 * len(self.reviewers)).reshape(-1, 3)

    def first(self, count: int) -> "Dataset":
        """At most so many cases of each split. A folder's are drawn at random, as its ids may go by class."""
        places = generator("most cases").permutation if self.is_folder else np.arange
        kept = np.concatenate([places(size) < count for size in self.sizes])
        train, validation, test = (min(size, count) for size in self.sizes)
        return self._at(kept, (train, validation, test), self.reviews.of_cases(kept))

    def with_validation_as_test(self) -> "Dataset":
        """The test split gives way to a second copy of the validation split."""
        train, validation, _ = self.sizes
        known = self.reviews.at(self.reviews.case < train + validation)
        copies = known.at(known.case >= train)
        reviews = known.plus(copies.replace(case=copies.case + validation))
        rows = np.r_[: train + validation, self.rows("validation")]
        repeated = self._at(rows, (train, validation, validation), reviews)
        return dataclasses.replace(repeated, repeats_validation=True)

    def _at(self, rows: np.ndarray, sizes: tuple[int, int, int], reviews: Reviews) -> "Dataset":
        by_case = {name: value for name, value in vars(self).items() if name not in _NOT_BY_CASE}
        arrays = jax.tree.map(lambda array: array[rows], by_case)
        return dataclasses.replace(self, **arrays, sizes=sizes, reviews=reviews)

    def rows(self, split: Split) -> slice:
        position = get_args(Split).index(split)
        return slice(sum(self.sizes[:position]), sum(self.sizes[: position + 1]))


@dataclasses.dataclass(frozen=True)
class Expert:
    answers: np.ndarray  # [case], with -1 where a person gave none
    strong: np.ndarray  # [case]: whether its subclass is a strength. For a person, whether they were right


class Cohort(NamedTuple):
    names: tuple[str, ...]
    answers: np.ndarray  # [expert, case]
    answered: np.ndarray  # [expert, case]: whether there is an answer, and so whether a route can be scored
    self_assessed: np.ndarray | None = None  # [expert, class]: the accuracy that each claims

    def first(self, count: int) -> "Cohort":
        return Cohort._make(None if values is None else values[:count] for values in self)


class Roster(NamedTuple):
    training: Cohort
    unseen: dict[str, Cohort]  # by shift: "id" and "ood". A fixed panel has none
