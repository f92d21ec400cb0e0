"""A study as a list of runs, and each worker's share of it."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from l2d_jax.embedding.backbone import Backbone
from l2d_jax.studies import costs
from l2d_jax.studies.study import Row, Study

_SCORING = 1e8  # multiply-adds: no run is free, even if it takes no step
_TOLERANCE = 1.05  # between two workers' loads


class PlannedTraining(NamedTuple):
    stage: str  # its folder of checkpoints
    name: str  # there
    cost: costs.Cost


class PlannedProblem(NamedTuple):
    """One panel of experts, with the answers that a deferral method gets."""

    row: Row
    predictors: tuple[PlannedTraining, ...] = ()


class PlannedRun(NamedTuple):
    """One setting of a method on one problem, with every value that it is tuned over. It has one record.

    Attributes:
      group: runs that need the same predictor are one group, which goes to one worker.
      row: the columns that all its rows share. A tuned setting is None here.
      scope: the settings of which it covers every value, with those values.
    """

    name: str
    seed: int
    problem: str
    trainings: tuple[PlannedTraining, ...]
    group: str
    row: Row
    scope: dict[str, tuple[Any, ...]]


_Group = list[PlannedRun]


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The runs that an experiment is asked for."""

    runs: Sequence[PlannedRun]

    def has_problem(self, name: str) -> bool:
        return name in self._problems

    def has_run(self, name: str) -> bool:
        return name in self._names

    @functools.cached_property
    def _problems(self) -> set[str]:
        return {run.problem for run in self.runs}

    @functools.cached_property
    def _names(self) -> set[str]:
        return {run.name for run in self.runs}


def reported_name(study: Study, row: Row) -> str:
    """A run's name has no tuned setting, since it reports only the best value."""
    return study.run_name({key: value for key, value in row.items() if key not in study.tune})


def seed_stages(study: Study, seed: int) -> Iterator[PlannedTraining]:
    """What all the runs of a seed need. The first worker to need one trains it."""
    name = study.run_name({"seed": seed})
    if study.fine_tuning.enabled:
        backbone, tuning = Backbone(study.encoder.name, study.encoder.size), study.fine_tuning
        cost = costs.of_network(backbone, tuning.optimizer.steps, tuning.batch_size)
        yield PlannedTraining(f"seed_{seed}/fine_tuning", name, cost)
    if (training := study.deferral).backbone.name:
        cost = costs.of_network(training.backbone, training.optimizer.steps, training.batch_size)
        yield PlannedTraining(f"seed_{seed}/classifier", name, cost)
    for values, variant in study.variants("embedding."):
        cost = costs.of_embedding(study, variant.embedding)
        yield PlannedTraining("embedding", study.run_name({"seed": seed} | values), cost)


def method_runs(study: Study, method: str, seed: int, problems: Sequence[PlannedProblem]) -> list[PlannedRun]:
    """In the order of `fit_sweep`."""
    runs: dict[str, PlannedRun] = {}
    for values, variant in study.variants("deferral.", f"method.{method}."):
        cost = costs.of_method(variant, variant.method[method], variant.deferral)
        tuned = {path: study.sweep[path] for path in values if path in study.tune}
        for problem in problems:
            row, problem_name = problem.row | {"method": method} | values, study.run_name(problem.row)
            name = reported_name(study, row)
            group = problem.predictors[0].name if problem.predictors else name
            shared, scope = row | dict.fromkeys(tuned), tuned | study.scope()
            run = runs.get(
                name, PlannedRun(name, seed, problem_name, problem.predictors, group, shared, scope)
            )
            training = PlannedTraining(f"seed_{seed}/{method}", study.run_name(row), cost)
            runs[name] = run._replace(trainings=(*run.trainings, training))
    return list(runs.values())


def trainings_of(runs: Iterable[PlannedRun]) -> list[PlannedTraining]:
    return list(dict.fromkeys(training for run in runs for training in run.trainings))


def multiply_adds(runs: Sequence[PlannedRun]) -> float:
    """Of these runs on one worker."""
    return sum(_added_costs([runs]))


def share_out(plan: Sequence[PlannedRun], workers: int) -> list[list[PlannedRun]]:
    """Cuts the plan into mostly consecutive parts of about equal cost, so that neighbours share batches.

    It depends on nothing but the plan, and so workers need not talk to each other.
    """
    by_group = collections.defaultdict(list)
    for run in plan:
        by_group[run.group].append(run)
    groups = list(by_group.values())
    shares = _consecutive_parts(groups, workers)
    _even_out(shares)
    worker_of = {runs[0].group: worker for worker, share in enumerate(shares) for runs in share}
    return [[run for run in plan if worker_of[run.group] == worker] for worker in range(workers)]


def _consecutive_parts(groups: list[_Group], workers: int) -> list[list[_Group]]:
    """None passes the mean by much, but for the last, which takes what is left."""
    parts, mean = [], sum(_added_costs(groups)) / workers
    for later_workers in range(workers - 1, 0, -1):
        load, count = 0.0, 0
        for added in _added_costs(groups):
            is_full = load + added / 2 > mean or load + added > _TOLERANCE * mean
            if count and (is_full or len(groups) - count <= later_workers):
                break
            load, count = load + added, count + 1
        parts.append(groups[:count])
        groups = groups[count:]
    return [*parts, groups]


def _even_out(shares: list[list[_Group]]) -> None:
    """Where large groups leave the parts uneven, the lightest takes small ones from the heaviest."""
    while True:
        loads = [sum(_added_costs(share)) for share in shares]
        heaviest, lightest = shares[loads.index(max(loads))], shares[loads.index(min(loads))]
        if max(loads) <= _TOLERANCE * min(loads) or sum(_added_costs([*lightest, heaviest[-1]])) >= max(
            loads
        ):
            return
        lightest.append(heaviest.pop())


def _added_costs(groups: Iterable[Sequence[PlannedRun]]) -> Iterator[float]:
    """What each group adds to a worker who has those before it."""
    stages: set[str] = set()
    for runs in groups:
        added = _SCORING * len(runs)
        for stage, _, cost in trainings_of(runs):
            added += cost.multiply_adds + (0 if stage in stages else cost.common_multiply_adds)
            stages.add(stage)
        yield added
