"""Fits deferral methods with the one trainer."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import cast

import jax

from l2d_jax.core.arrays import Tree, in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.method import Batch, Method, Panel, Trainable, Training, at_start
from l2d_jax.deferral.trained import TrainedRouter, with_peers
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Minibatches, Outcome, Run, StagedRun, Step
from l2d_jax.training.trainer import Trainer


@pytree_dataclass
class DeferralTask:
    method: Trainable
    training: Training

    @property
    def optimizer(self) -> Optimizer:
        return self.training.optimizer

    def init(self, step: Step) -> tuple[Tree, Tree]:
        return self.method.init(self.training, step.key, step.batch.arrays, step.inputs)

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        (rows, cases), panel = step.batch, step.inputs
        epoch = max(panel.correct.shape[1] // len(rows), 1)
        here = Panel(panel.correct[:, rows], panel.observed[:, rows], panel.contexts)
        cases = at_start(self.method, self.training, cases)
        return self.method.loss(
            self.training, params, state, Batch(cases, here, step.key, step.number % epoch == 0, rows)
        )


@dataclasses.dataclass(frozen=True)
class MethodJob:
    stage: str  # with the name, of its checkpoint
    name: str
    seed: int
    method: Method
    training: Training
    cases: Cases
    panel: Panel  # over those cases


def fit_methods(jobs: Sequence[MethodJob], trainer: Trainer) -> list[TrainedRouter]:
    """For jobs of one method. They train together, as far as they can share a program."""
    trained: Sequence[tuple[Tree, Tree]]
    if isinstance(jobs[0].method, Trainable):
        trained = trainer.train_together(list(map(_staged, jobs)))
    else:
        key = functools.cache(jax.random.key)
        trained = [job.method.init(job.training, key(job.seed), job.cases, job.panel) for job in jobs]
    fitted = [
        (job.cases, TrainedRouter(job.name, job.method, job.training, *weights))
        for job, weights in zip(jobs, trained, strict=True)
    ]
    return in_groups(
        fitted, lambda each: id(each[0]), lambda alike: with_peers([each[1] for each in alike], alike[0][0])
    )


def _staged(job: MethodJob) -> StagedRun:
    run = Run(job.name, job.seed, DeferralTask(cast(Trainable, job.method), job.training), job.panel)
    return StagedRun(job.stage, run, Minibatches(job.cases, job.training.batch_size))
