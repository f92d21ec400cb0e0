"""Takes a study's plan through the trainer, and hands over each program that would take its steps."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax

from l2d_jax.core.arrays import take
from l2d_jax.settings import override
from l2d_jax.studies.embedded import CaseSource
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.plan import PlannedCandidate, PlannedRun, embeddings_of, trainings_of
from l2d_jax.studies.runner import prepare
from l2d_jax.studies.stages import carry_out
from l2d_jax.studies.study import Study
from l2d_jax.training import devices
from l2d_jax.training.health import Health
from l2d_jax.training.step import advance_group
from l2d_jax.training.sweep import Reached, Sweep
from l2d_jax.training.task import StagedRun
from l2d_jax.training.trainer import Trainer


class Program(NamedTuple):
    stage: str
    function: Any  # jitted
    arguments: tuple[Any, ...]  # those of `advance_group`

    @property
    def runs(self) -> int:
        """That train together."""
        return jax.tree.leaves(self.arguments[0].tasks)[0].size

    @property
    def steps(self) -> int:
        """In one call."""
        return len(self.arguments[3])


class _FirstStep(Exception):
    """Carries the program and its arguments out of the sweep."""


class _StageDone(Exception):
    """What follows would only score runs that were never trained."""


def rehearse(study: Study, found: Callable[[Program], None], stages: Sequence[str] = ()) -> None:
    """Of these stages or of all, on one device. No step is taken, so later stages get untrained weights."""

    def is_wanted(stage: str) -> bool:
        return not stages or stage in stages

    def hand_over(program: Program) -> None:
        if is_wanted(program.stage):
            found(program)

    study, data, plan, _ = prepare(override(study, {"engine.devices": 1, "engine.cores": 1}), None)
    needed = {part.kind for embedding in embeddings_of(plan) for part in embedding.trainings}
    trainer = Trainer(study.engine)
    source = CaseSource(study, trainer, data)
    experts = STUDIES[study.name].experts(study, source)
    with _without_steps(hand_over, needed):
        embedded = source.embedded(embeddings_of(plan))
        with mock.patch.object(source, "embedded", return_value=embedded):
            trainings = sorted(trainings_of(plan), key=lambda each: isinstance(each, PlannedCandidate))
            for kind in filter(is_wanted, dict.fromkeys(each.kind for each in trainings if each.cost.steps)):
                with contextlib.suppress(_StageDone):
                    carry_out(_leading_to(kind, plan), source, experts, trainer, lambda *_: None)


def _leading_to(kind: str, plan: Sequence[PlannedRun]) -> list[PlannedRun]:
    """The runs that train this predictor or method, with no other predictor before it."""

    @functools.cache
    def alone(problem: Any) -> Any:
        return dataclasses.replace(problem, predictors=tuple(p for p in problem.predictors if p.kind == kind))

    return [
        dataclasses.replace(
            run,
            candidates=[dataclasses.replace(each, problem=alone(each.problem)) for each in run.candidates],
        )
        for run in plan
        if any(training.kind == kind for training in run.trainings)
    ]


@contextlib.contextmanager
def _without_steps(found: Callable[[Program], None], needed: set[str]) -> Iterator[None]:
    real_compiled, real_sweep, real_stage, stages = devices._compiled, Sweep.train, Trainer.train_together, []

    def compiled(per_group: Callable[..., Any], *options: Any) -> Callable[..., Any]:
        def stop(*arguments: Any) -> None:
            raise _FirstStep(function, arguments)

        function = real_compiled(per_group, *options)
        return stop if per_group is advance_group else function

    def sweep(self: Sweep) -> list[Reached]:
        try:
            return real_sweep(self)
        except _FirstStep as first:
            found(program := Program(stages[-1], *first.args))
        reached = Reached(take(jax.device_get(program.arguments[1]), (0, 0, 0)), Health())
        return [reached] * len(self.runs)

    def stage(self: Trainer, runs: Sequence[StagedRun]) -> Any:
        stages.append(runs[0].stage.rpartition("/")[2])
        trained = real_stage(self, runs)
        if stages[-1] not in needed:
            raise _StageDone
        return trained

    with (
        mock.patch.object(devices, "_compiled", compiled),
        mock.patch.object(Sweep, "train", sweep),
        mock.patch.object(Trainer, "train_together", stage),
    ):
        yield
