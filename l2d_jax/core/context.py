"""The reviews from which an expert's skill is estimated."""

import dataclasses

import jax
import numpy as np

from l2d_jax.core.arrays import Array, Replaceable
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Reviews


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Context(Replaceable):
    """Arrays with the leading axes [expert, item]. Shorter contexts are padded, and masked by `observed`.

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
