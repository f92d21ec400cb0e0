"""Plain FixMatch and CoMatch: the same losses, over a network that is trained on the images."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from jax.tree_util import Partial

from l2d_jax.core.arrays import in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.backbone_training import TrainedNetwork, train_end_to_end
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Expertise, PredictorJob
from l2d_jax.expertise.predictors.batches import pick_views, unlabelled_count
from l2d_jax.expertise.predictors.ssl import PUBLISHED, EmbeddingCoMatch, EmbeddingFixMatch, as_runs
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.trainer import Trainer


def _predict(predictor: EmbeddingFixMatch, network: TrainedNetwork, cases: Cases) -> np.ndarray:
    return predictor.p_correct(network.params, cases.replace(features=network.encoder.encode(cases.images)))


@pytree_dataclass
class _OnImages:
    optimizer: Optimizer = dataclasses.replace(PUBLISHED, steps=153_600)
    backbone: Backbone = Backbone("wrn-28-2")
    views: ClassVar[tuple[str, ...]] = ()
    feature_length: ClassVar[float | None] = None
    runs_alone: ClassVar[bool] = True

    @staticmethod
    def fit(jobs: Sequence[PredictorJob], trainer: Trainer) -> list[Expertise]:
        return in_groups(jobs, lambda job: (job.stage, job.pool), functools.partial(_fit_networks, trainer))


def _fit_networks(trainer: Trainer, jobs: list[PredictorJob]) -> list[Expertise]:
    """Of one stage and pool."""
    pool, backbones = jobs[0].pool, [job.predictor.backbone for job in jobs]
    images, picker = pool.cases.images, Partial(pick_views, unlabelled_count(pool))
    require(images is not None, "fixmatch and comatch need a study's images. Choose another predictor.")
    # Padded together, so that all budgets share a program. Each has a batch of its own, and so slot 0.
    runs = [dataclasses.replace(run, inputs=run.inputs._replace(slot=0)) for run in as_runs(jobs)]
    networks = train_end_to_end(trainer, jobs[0].stage, runs, backbones, images, picker)
    return [
        functools.partial(_predict, job.predictor, network)
        for job, network in zip(jobs, networks, strict=True)
    ]


@pytree_dataclass
class FixMatch(_OnImages, EmbeddingFixMatch):
    pass


@pytree_dataclass
class CoMatch(_OnImages, EmbeddingCoMatch):
    pass
