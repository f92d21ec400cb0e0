"""What an experiment gives for one row of results."""

from typing import NamedTuple

import numpy as np

from l2d_jax.deferral.router import Router
from l2d_jax.deferral.validation import Routed
from l2d_jax.studies.study import Row


class Scored(NamedTuple):
    run: str  # its name
    row: Row
    scorer: Router  # as it was trained
    cases: np.ndarray  # the data set's rows that were routed
    routed: Routed
    deferred: np.ndarray
