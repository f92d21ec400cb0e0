"""Fits deferral methods with the one trainer."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import jax

from l2d_jax.core.arrays import Tree, in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.method import Batch, Method, Panel, Trainable, Training
from l2d_jax.deferral.trained import TrainedRouter, with_peers
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Minibatches, Outcome, Run, Step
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
        return self.method.loss(
            self.training, params, state, Batch(cases, here, step.key, step.number % epoch == 0, rows)
        )


@dataclasses.dataclass(frozen=True)
class MethodJob:
    name: str
    seed: int
    method: Method
    training: Training
    panel: Panel


def fit_methods(jobs: Sequence[MethodJob], cases: Cases, trainer: Trainer, stage: str) -> list[TrainedRouter]:
    """Trains each job on `cases`, which its panel covers. The jobs are of one method."""

    def train(group: list[MethodJob]) -> Sequence[tuple[Tree, Tree]]:
        if not isinstance(group[0].method, Trainable):
            return [
                job.method.init(job.training, jax.random.key(job.seed), cases, job.panel) for job in group
            ]
        runs = [
            Run(job.name, job.seed, DeferralTask(cast(Trainable, job.method), job.training), job.panel)
            for job in group
        ]
        return trainer.train(stage, runs, Minibatches(cases, group[0].training.batch_size))

    trained = zip(jobs, in_groups(jobs, lambda job: job.training.batch_size, train), strict=True)
    routers = [TrainedRouter(job.name, job.method, job.training, *weights) for job, weights in trained]
    return with_peers(routers, cases)
