"""No stage needs the host between two reports of the loss."""

import jax
import numpy as np
import pytest

from l2d_jax.backend import platform
from l2d_jax.core.arrays import take
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.over_backbone import fit_over_backbones
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.backbone_training import train_classifier
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.embedding.fresh import FreshViews
from l2d_jax.embedding.model import EmbeddingSettings, fit_models
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.training import devices
from l2d_jax.training.engine import Engine
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.contexts import gather_context
from tests.samples import clustered_cases, slow_but
from tests.training.test_trainer import Reports

RANDOM = np.random.default_rng(0)
CASES = clustered_cases(RANDOM, 12)
IMAGES = RANDOM.integers(256, size=(12, 14, 14, 3), dtype=np.uint8)
OPTIMIZER, BACKBONE = Optimizer(steps=7), Backbone("wrn-10-1", 14)


def embedding(trainer):
    runs = {"run": (0, EmbeddingSettings(8, batch_size=4, optimizer=OPTIMIZER))}
    fit_models(runs, CASES.features, CASES.labels, CASES.classes, trainer)


def classifier(trainer):
    train_classifier(trainer, "stage", 0, BACKBONE, OPTIMIZER, 4, (IMAGES, CASES.labels), CASES.classes)


def predictor(trainer, name, pool, **settings):
    chosen = PREDICTORS[name].replace(optimizer=OPTIMIZER, labelled_batch=2, unlabelled_batch=2, **settings)
    chosen.fit([PredictorJob("stage", "run", 0, chosen, pool, np.arange(4), np.arange(4) > 1)], trainer)


def cached_views(trainer):
    views = dict.fromkeys(("weak", "strong", "contrastive"), CASES.features[None])
    predictor(trainer, "embedding_comatch", Pool(CASES, views))


def fresh_views(trainer):
    fresh = FreshViews.of(Encoder(EncoderSettings("wrn-10-1", 14)), IMAGES, None)
    predictor(trainer, "embedding_fixmatch", Pool(CASES, fresh=fresh))


def plain_predictor(trainer):
    predictor(trainer, "fixmatch", Pool(CASES.replace(images=IMAGES)), backbone=BACKBONE)


def method(trainer, fit=fit_methods, cases=CASES):
    context = gather_context(CASES, CASES.labels[None], [np.arange(4)], 4)
    panel = Panel(np.ones((1, 12), np.float32), np.ones((1, 12), bool), take(context, None))
    training = Training(OPTIMIZER, 4, backbone=BACKBONE)
    fit([MethodJob("stage", "run", 0, METHODS["pop_qi"].replace(width=8), training, cases, panel)], trainer)


def method_over_a_backbone(trainer):
    method(trainer, fit_over_backbones, CASES.replace(images=IMAGES))


ON_FEATURES = (embedding, cached_views, method)
ON_IMAGES = (classifier, fresh_views, plain_predictor, method_over_a_backbone)


class Guarded(Trainer):
    def train_together(self, *arguments):
        with jax.transfer_guard("disallow"):
            return super().train_together(*arguments)


@pytest.mark.parametrize("stage", slow_but(ON_FEATURES, ON_FEATURES + ON_IMAGES))
def test_a_stage_takes_one_call_a_report_and_copies_nothing_implicitly(stage, monkeypatch):
    advance, calls, monitor = devices.advance, [], Reports([])

    def watched(groups, *others):
        calls.append(groups)
        return advance(groups, *others)

    monkeypatch.setattr(devices, "advance", watched)
    monkeypatch.setattr(platform, "scans_convolutions", lambda: True)
    stage(Guarded(Engine(log_steps=4), monitor=monitor))
    assert [report[:2] for report in monitor.reports] == [(0, 4), (4, 7)]
    assert len(calls) == 2 and calls[0] is calls[1] and calls[0].pixels is None


def test_the_guard_notices_a_copy_on_this_platform():
    with jax.transfer_guard("disallow"), pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed"):
        jax.jit(abs)(np.ones(2))
