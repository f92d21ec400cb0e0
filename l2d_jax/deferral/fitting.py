"""Fits deferral methods with the one trainer."""

import collections
import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from flax import struct

from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.context import Context
from l2d_jax.deferral.method import Batch, Decision, Method, Panel, Trainable, Training
from l2d_jax.errors import require
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Minibatches, Outcome, Run, Step
from l2d_jax.training.trainer import Trainer


@struct.dataclass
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


@dataclasses.dataclass(frozen=True)
class Fitted:
    name: str
    method: Method
    training: Training
    params: Tree
    state: Tree

    def decide(self, cases: Cases, context: Context | None = None) -> Decision:
        """Predictions and scores, made without the labels. A method that adapts needs the context."""
        context = context if self.method.adapts else None
        decision = jax.device_get(
            _decide(
                self.method,
                self.training,
                self.params,
                self.state,
                cases.unlabelled().without_images(),
                context,
            )
        )
        require(
            np.isfinite(decision.scores).all(),
            f"The run {self.name!r} gives scores that are not finite. Lower its rates, in a new workdir.",
        )
        return decision

    def weights(self) -> Tree:
        return {"params": self.params, "state": self.state}


def fit_methods(jobs: Sequence[MethodJob], cases: Cases, trainer: Trainer, stage: str) -> list[Fitted]:
    """Trains each job on `cases`, which its panel covers."""
    results: dict[str, tuple[Tree, Tree]] = {}
    by_batch_size = collections.defaultdict(list)
    for job in jobs:
        if isinstance(job.method, Trainable):
            run = Run(job.name, job.seed, DeferralTask(job.method, job.training), job.panel)
            by_batch_size[job.training.batch_size].append(run)
        else:
            results[job.name] = job.method.init(job.training, jax.random.key(job.seed), cases, job.panel)
    for batch_size, runs in by_batch_size.items():
        trained = trainer.train(stage, runs, Minibatches(cases, batch_size))
        results.update(zip((run.name for run in runs), trained, strict=True))
    return [Fitted(job.name, job.method, job.training, *results[job.name]) for job in jobs]


@jax.jit
def _decide(
    method: Method, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
) -> Decision:
    return method.decide(training, params, state, cases, context)
