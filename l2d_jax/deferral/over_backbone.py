"""Any deferral method over a backbone that is trained with it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.tree_util import Partial

from l2d_jax.core.arrays import Array, Tree, in_groups, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.fitting import DeferralTask, MethodJob, fit_methods
from l2d_jax.deferral.method import (
    Batch,
    Decision,
    Method,
    Panel,
    Trainable,
    Training,
    at_start,
    trains_classifier,
)
from l2d_jax.deferral.methods.adapting import sample_experts
from l2d_jax.deferral.trained import TrainedRouter
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.backbone_training import train_end_to_end
from l2d_jax.embedding.encoder import Encoder
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome, Run, Step
from l2d_jax.training.trainer import Trainer


class _Images(NamedTuple):
    views: dict[str, Array]
    batch: Batch  # without features or a key


@pytree_dataclass
class _Head(DeferralTask):
    def init(self, step: Step) -> tuple[Tree, Tree]:
        return self.method.init(self.training, step.key, *self._batch(step)[:2])

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        return self.method.loss(self.training, params, state, self._batch(step))

    def _batch(self, step: Step) -> Batch:
        views, batch = step.batch
        contexts = _with_features(batch.panel.contexts, views.get("plain context"))
        cases = batch.cases.replace(features=views["weak"])
        return batch._replace(cases=cases, panel=batch.panel.replace(contexts=contexts), key=step.key)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _OverBackbone(TrainedRouter):
    encoder: Encoder

    def decide(self, cases: Cases, context: Context | None = None) -> Decision:
        bare = _bare(cases, self.method, self.training)
        if context is not None:
            images = _context_images(self.method, context)
            context = context.replace(cases=_bare(context.cases, self.method, self.training))
            context = _with_features(context, None if images is None else self.encoder.encode(images))
        return super().decide(bare.replace(features=self.encoder.encode(cases.images)), context)

    def weights(self) -> Tree:
        statistics = dict(self.encoder.variables)
        return {
            "params": {"backbone": statistics.pop("params"), "head": self.params},
            "state": {"backbone": statistics, "head": self.state},
        }


def fit_over_backbones(jobs: Sequence[MethodJob], trainer: Trainer) -> list[TrainedRouter]:
    """For jobs of one method."""
    if not isinstance(jobs[0].method, Trainable):  # it has no gradient to give, so it keeps the embedding
        bare = {id(job.cases): job.cases.without_images() for job in jobs}
        return fit_methods([dataclasses.replace(job, cases=bare[id(job.cases)]) for job in jobs], trainer)
    return in_groups(jobs, lambda job: (job.stage, id(job.cases)), functools.partial(_fit_networks, trainer))


def _fit_networks(trainer: Trainer, jobs: list[MethodJob]) -> list[TrainedRouter]:
    """Of one stage, on the same cases."""
    cases = jobs[0].cases
    runs = [
        Run(job.name, job.seed, _Head(cast(Trainable, job.method), job.training), _bare_panel(job))
        for job in jobs
    ]
    backbones = [backbone_of(job.method, job.training) for job in jobs]
    picker = Partial(_pick, Cases(None, cases.log_probs, cases.labels))
    networks = train_end_to_end(trainer, jobs[0].stage, runs, backbones, cases.images, picker)
    return [
        _OverBackbone(
            job.name, job.method, job.training, network.params, network.state, encoder=network.encoder
        )
        for job, network in zip(jobs, networks, strict=True)
    ]


def backbone_of(method: Method, training: Training) -> Backbone:
    if training.error_backbone and not trains_classifier(method, training):
        return dataclasses.replace(training.backbone, name=training.error_backbone)
    return training.backbone


def _bare_panel(job: MethodJob) -> Panel:
    if (contexts := job.panel.contexts) is None:
        return job.panel
    contexts = contexts.replace(cases=_bare(contexts.cases, job.method, job.training))
    return Panel(job.panel.correct, job.panel.observed, contexts)


def _pick(cases: Cases, key: jax.Array, head: _Head, step: Step) -> _Images:
    method, training, panel = head.method, head.training, step.inputs
    (row_key, expert_key, draw_key), (experts, count) = jax.random.split(key, 3), panel.correct.shape
    rows = jax.random.randint(row_key, (training.batch_size,), 0, count)
    views, here = {"weak": rows}, Panel(panel.correct[:, rows], panel.observed[:, rows])
    if panel.contexts is not None:
        # Sampled here, so that only these experts' contexts go through the backbone.
        chosen = sample_experts(expert_key, experts, getattr(method, "sampled_experts", experts))
        draws = jax.random.randint(draw_key, chosen.shape, 0, len(panel.contexts.answers))
        contexts = take(panel.contexts, (draws[None], chosen[None]))
        here = take(here, chosen).replace(contexts=contexts)
        if method.reads_context_features:
            views["plain context"] = contexts.rows.clip(0).ravel()
    starts_epoch = step.number % max(count // len(rows), 1) == 0
    return _Images(views, Batch(_bare(cases, method, training, rows), here, None, starts_epoch, rows))


def _bare(cases: Cases, method: Method, training: Training, rows: Any = slice(None)) -> Cases:
    """These rows, without features or images."""
    return at_start(method, training, Cases(None, cases.log_probs, cases.labels).at(rows))


def _context_images(method: Method, context: Context) -> np.ndarray | None:
    if not (method.adapts and method.reads_context_features):
        return None
    return context.cases.images.reshape(-1, *context.cases.images.shape[-3:])


def _with_features(context: Context | None, features: Array | None) -> Context | None:
    if context is None or features is None:
        return context
    cases = context.cases.replace(features=features.reshape(*context.answers.shape, -1))
    return context.replace(cases=cases)
