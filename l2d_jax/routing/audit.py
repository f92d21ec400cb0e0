"""A random share of cases that go to a random reviewer, so that the next log is not only of doubtful ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.errors import require


class Audit(NamedTuple):
    """Drawn from the ids, so that routing a case again, or in another batch, gives the same draw."""

    is_drawn: np.ndarray  # [case]
    case_hash: np.ndarray
    expert_hash: np.ndarray
    largest_margin: float

    @staticmethod
    def require_share(share: float, budget: float) -> None:
        require(
            0 <= share <= budget,
            f"--audit is a share of the cases from 0 to the budget of {budget:g}, such as 0.02, not {share}.",
        )

    @classmethod
    def draw(
        cls, share: float, ids: Sequence[str] | pd.Series, names: np.ndarray, largest_margin: float
    ) -> "Audit":
        cases, experts = (
            pd.util.hash_array(np.asarray(words, object), categorize=False) for words in (ids, names)
        )
        return cls(cases / 2**64 < share, cases, experts, largest_margin)

    def priority(self, case: np.ndarray, expert: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """The margins, except that a drawn case's pairs come before all others, in a random order."""
        at_random = pd.util.hash_array(self.case_hash[case] + self.expert_hash[expert]) / 2**64
        return np.where(self.is_drawn[case], 2 * self.largest_margin + 1 + at_random, margin)
