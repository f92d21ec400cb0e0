"""What an answer teaches the next fit. Without that, a queue that doubts its reviewers never finds out."""

import numpy as np

from l2d_jax.team.model import History

_OF_A_SMALL_LOG = 0.08
_SMALL_LOG = 200  # reviewed cases, beyond which each further one teaches ever less


def teaching_share(history: History) -> float:
    """The later loss that one more answer is expected to save, as a share of its case's risk.

    It is all that the next fit will know of a case without a true label, so it counts by the share of those.
    """
    if history.is_inferred is None:
        return 0.0
    hidden = history.is_inferred[history.reviews.covers(len(history.ids))]
    return float(_OF_A_SMALL_LOG * np.mean(hidden) * min(1, _SMALL_LOG / len(hidden)))
