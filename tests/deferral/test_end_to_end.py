"""Red and green images under the classes 0 and 1. Blue ones could be either, and only the expert can tell."""

import jax
import numpy as np
import pytest

from l2d_jax.core.arrays import take
from l2d_jax.core.cases import Cases
from l2d_jax.deferral.fitting import MethodJob
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.over_backbone import fit_over_backbones
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.contexts import gather_context
from tests.samples import slow_but

LABELS, BLUE = np.arange(64) % 2, np.arange(64) % 8 < 2
COLOURS = 150 * np.eye(3)[np.where(BLUE, 2, LABELS)][:, None, None]
IMAGES = (COLOURS + np.random.default_rng(0).integers(100, size=(64, 14, 14, 3))).astype(np.uint8)
ALONE = np.log(np.where(BLUE[:, None], 0.5, 0.1 + 0.8 * np.eye(2)[LABELS])).astype("f")
CASES = Cases(np.zeros((64, 1), "f"), ALONE, LABELS, images=IMAGES)
CONTEXT = gather_context(CASES, np.where(BLUE, LABELS, 1 - LABELS)[None], [np.arange(8)], 8)


# The other surrogates differ from `softmax` only in a formula, and `pop_qi` is `pop_qc` with less.
KINDS = ("softmax", "two_stage", "compare_confidence", "triage", "ifd", "pop_qc", "pop_finetune")


@pytest.mark.parametrize("name", slow_but(("softmax", "ifd"), KINDS))
def test_each_kind_of_method_learns_from_the_pixels(name):
    method = METHODS[name].replace(width=16) if METHODS[name].adapts else METHODS[name]
    training = Training(Optimizer(60, 0.01), 16, backbone=Backbone("wrn-10-1", 14))
    panel = Panel(
        BLUE[None].astype("f"), np.ones((1, 64), bool), take(CONTEXT, None) if method.adapts else None
    )
    [fitted] = fit_over_backbones([MethodJob("test", "a", 0, method, training, CASES, panel)], Trainer())
    prediction, [scores], _ = jax.device_get(fitted.decide(CASES, CONTEXT))
    assert (prediction == LABELS)[~BLUE].all()
    assert scores[BLUE].mean() > scores[~BLUE].mean()
