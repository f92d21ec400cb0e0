"""The columns of results.csv that every study has."""

from collections.abc import Callable

import numpy as np

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.deferral.validation import Routed
from l2d_jax.report.intervals import calibration
from l2d_jax.report.rivals import BLOCKS
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.study import Row


def team_scores(routed: Routed, routing: Routing) -> Row:
    is_estimated, count = ~np.isnan(routed.p_expert), len(routed.case)
    p_expert, right = routed.p_expert[is_estimated], routed.expert_correct[is_estimated]
    return {
        "system_accuracy": routed.team_correct.mean(),
        "net_accuracy": routed.net_correct(routing).mean(),
        "joint_classifier_accuracy": routed.model_correct.mean(),
        "coverage": 1 - routed.deferred.mean(),
        "largest_load": np.bincount(routed.expert[routed.deferred], minlength=1).max() / count,
        "ece": calibration(p_expert, right)["error"] if len(right) else None,
        "brier": ((p_expert - right) ** 2).mean() if len(right) else None,
    }


def blocks_of(data: Dataset, cases: np.ndarray) -> np.ndarray:
    """[case], with each group within one block."""
    return (cases if data.groups is None else data.groups[cases]) % BLOCKS


def luck_of_mean(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """[block]: how far each pulls the mean, on a scale where the blocks count as equal samples of it."""
    return (np.bincount(blocks, values - values.mean(), BLOCKS) * BLOCKS / len(values)).round(5)


def luck_of(score: Callable[[np.ndarray], float], blocks: np.ndarray) -> np.ndarray:
    """The same for any score of a mask of the cases, by the jackknife."""
    if np.ptp(blocks) == 0:
        return np.zeros(BLOCKS)
    without = np.array([score(blocks != block) for block in range(BLOCKS)])
    return ((BLOCKS - 1) * (without.mean() - without)).round(5)
