"""What the runner asks of a study: who answers what, and how a router is scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from l2d_jax.core.problem import KnownCases, KnownExperts
from l2d_jax.deferral.candidates import Candidate
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.validation import Routed
from l2d_jax.expertise.predictor import Expertise
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.plan import PlannedProblem
from l2d_jax.studies.study import Row


class Scored(NamedTuple):
    """One row of results."""

    row: Row
    router: Router  # as it was trained
    cases: np.ndarray  # the data set's rows that were routed
    routed: Routed
    experts: Sequence[str]  # their names


class Result(NamedTuple):
    """Of a planned run.

    Attributes:
      rows: one for which every candidate diverged has only the columns that name it.
      troubles: by kind, as in `training/health.py`, the trainings under this run that had it.
    """

    rows: list[Scored | Row]
    troubles: dict[str, list[str]]


class Problem(NamedTuple):
    """A planned problem, once its predictors are trained."""

    known: KnownCases
    experts: KnownExperts
    score: Callable[[Row, Candidate, Routing], Iterable[Scored]]  # on the test cases, which only it has
    chosen: Mapping[str, Any] = {}  # the values of its predictors' tuned settings


class Trial(Protocol):
    """A study's experts, under one seed's embedding."""

    def answered(self, row: Row) -> tuple[np.ndarray, np.ndarray]:
        """For the predictor with this row: the training cases that it learns from, and its targets there."""

    def problem(self, planned: PlannedProblem, expertises: Sequence[Expertise]) -> Problem: ...
