"""Each worker's share of a plan."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from l2d_jax.studies.plan import PlannedRun, trainings_of

_SCORING = 1e8  # multiply-adds: no run is free, even if it takes no step
_TOLERANCE = 1.05  # between two workers' loads

_Group = list[PlannedRun]  # that need the same predictor, and so go to one worker


def multiply_adds(runs: Sequence[PlannedRun]) -> float:
    """Of these runs on one worker."""
    return sum(_added_costs([runs]))


def share_out(plan: Sequence[PlannedRun], workers: int) -> list[list[PlannedRun]]:
    """Cuts the plan into mostly consecutive parts of about equal cost, so that neighbours share batches.

    It depends on nothing but the plan, and so workers need not talk to each other.
    """
    by_group = collections.defaultdict(list)
    for run in plan:
        by_group[run.trainings[0]].append(run)
    groups = list(by_group.values())
    shares = _consecutive_parts(groups, workers)
    _even_out(shares)
    worker_of = {run: worker for worker, share in enumerate(shares) for runs in share for run in runs}
    return [[run for run in plan if worker_of[run] == worker] for worker in range(workers)]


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
        for training in trainings_of(runs):
            stage, cost = training.stage, training.cost
            added += cost.multiply_adds + (0 if stage in stages else cost.common_multiply_adds)
            stages.add(stage)
        yield added
