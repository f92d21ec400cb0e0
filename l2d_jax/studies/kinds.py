"""The studies by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.report.content import Report
from l2d_jax.report.limited import limited_report
from l2d_jax.report.population import population_report
from l2d_jax.studies.embedded import CaseSource, Embedded
from l2d_jax.studies.limited.plan import plan_limited
from l2d_jax.studies.limited.settings import LimitedStudy
from l2d_jax.studies.limited.trial import LimitedExperts
from l2d_jax.studies.plan import PlannedRun
from l2d_jax.studies.population.plan import plan_population
from l2d_jax.studies.population.settings import PopulationStudy
from l2d_jax.studies.population.trial import Rosters
from l2d_jax.studies.study import Study
from l2d_jax.studies.trial import Trial


class Kind(NamedTuple):
    settings: type[Study]
    plan: Callable[[Any, Dataset], list[PlannedRun]]
    experts: Callable[[Any, CaseSource], Callable[[Embedded], Trial]]
    report: Callable[..., Report]


STUDIES = {
    LimitedStudy.name: Kind(LimitedStudy, plan_limited, LimitedExperts, limited_report),
    PopulationStudy.name: Kind(PopulationStudy, plan_population, Rosters, population_report),
}
