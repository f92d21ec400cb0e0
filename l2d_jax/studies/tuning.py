"""Turns a study's sweep into the pipeline's candidates, and those that win into rows."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

from l2d_jax.core.problem import KnownCases, KnownExperts
from l2d_jax.deferral.step import Candidate, DeferralJob, choose, train_routers
from l2d_jax.routing.threshold import Routing
from l2d_jax.studies.plan import Wanted, reported_name
from l2d_jax.studies.study import Row, Study
from l2d_jax.training.trainer import Trainer


class Problem(Protocol):
    @property
    def row(self) -> Row: ...

    @property
    def planned(self) -> Row:
        """The part of the row by which the plan knows it."""

    @property
    def experts(self) -> KnownExperts: ...


P = TypeVar("P", bound=Problem)


def fit_sweep(
    study: Study, method: str, wanted: Wanted, problems: Sequence[P], known: KnownCases, trainer: Trainer
) -> Iterator[tuple[str, P, Row, Candidate, Routing]]:
    """For each row of one seed's wanted runs: the run's name, its problem, the row and the best candidate."""
    trials, candidates = [], []
    for values, variant in study.variants("deferral.", f"method.{method}."):
        for problem in problems:
            name = reported_name(study, problem.planned | {"method": method} | values)
            if wanted.has_run(name):
                row = problem.row | {"method": method} | values
                trials.append((name, problem, row))
                candidates.append(
                    DeferralJob(
                        f"seed_{wanted.runs[0].seed}/{method}",
                        study.run_name(row),
                        wanted.runs[0].seed,
                        variant.method[method],
                        variant.deferral,
                        study.pipeline,
                        known,
                        problem.experts,
                    )
                )
    if not candidates:
        return
    fitted = train_routers(candidates, trainer)
    rivals: dict[str, list[int]] = {}
    for position, (_, _, row) in enumerate(trials):
        rivals.setdefault(reported_name(study, row), []).append(position)
    for positions in rivals.values():
        for values, variant in study.variants("routing."):
            best = positions[choose([fitted[position] for position in positions], variant.routing)]
            name, problem, row = trials[best]
            yield name, problem, row | values, fitted[best], variant.routing
