"""Every kind of training step lowers for a GPU and a TPU, with none of the CPU's workarounds in it."""

import jax
import numpy as np
import pytest

from l2d_jax.backend import platform
from l2d_jax.core.arrays import take
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Trainable, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.embedding.fresh import FreshViews
from l2d_jax.embedding.kernel import squared_distances
from l2d_jax.embedding.model import EmbeddingSettings, fit_models
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.training.step import SeedGroup, advance_group, begin_group
from l2d_jax.training.trainer import Trainer
from tests.contexts import gather_context
from tests.samples import clustered_cases
from tests.training import images

CASES = clustered_cases(np.random.default_rng(0), 12)


class Lowered(Exception):
    pass


class Lowering(Trainer):
    """A trainer that lowers two copies of the first run for accelerators, in place of training."""

    def train_together(self, runs):
        _, run, source = runs[0]
        tasks, inputs = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), (run.task, run.inputs))
        leaves, structure = jax.tree.flatten((SeedGroup(np.int32(0), tasks, inputs, None), source))

        def steps(*leaves):
            group, source = jax.tree.unflatten(structure, leaves)
            return jax.tree.leaves(advance_group(group, begin_group(group, source), source, np.arange(2), 1))

        raise Lowered(jax.export.export(jax.jit(steps), platforms=("cuda", "tpu"))(*leaves).mlir_module())


@pytest.fixture
def assert_lowers(monkeypatch):
    monkeypatch.setattr(platform, "on_cpu", lambda: False)

    def check(train):
        with pytest.raises(Lowered) as lowered:
            train(Lowering())
        [program] = lowered.value.args
        assert "dot_general" in program and "optimization_barrier" not in program
        return program

    return check


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if isinstance(method, Trainable)])
def test_a_method(assert_lowers, name):
    context = gather_context(CASES, CASES.labels[None], [np.arange(4)], 4)
    panel = Panel(np.ones((1, 12), np.float32), np.ones((1, 12), bool), take(context, None))
    job = MethodJob("stage", name, 0, METHODS[name], Training(batch_size=4), CASES, panel)
    assert_lowers(lambda trainer: fit_methods([job], trainer))


@pytest.mark.parametrize("name", ["embedding_nn", "embedding_fixmatch", "embedding_comatch"])
def test_a_predictor(assert_lowers, name):
    predictor = PREDICTORS[name]
    pool = Pool(CASES, dict.fromkeys(predictor.views, CASES.features[None]))
    job = PredictorJob("stage", name, 0, predictor, pool, np.arange(4), np.arange(4) > 1)
    assert_lowers(lambda trainer: predictor.fit([job], trainer))


def test_the_embedding(assert_lowers):
    data, runs = (CASES.features, CASES.labels), {"run": (0, EmbeddingSettings(width=8))}
    assert_lowers(lambda trainer: fit_models(runs, *data, CASES.classes, trainer))


@pytest.mark.slow
def test_a_backbone_under_every_augmentation(assert_lowers):
    program = assert_lowers(lambda trainer: images.PREDICTOR.fit(images.JOBS[:1], trainer))
    assert "stablehlo.convolution" in program and "bf16" in program


@pytest.mark.slow
def test_fresh_views(assert_lowers):
    predictor, encoder = PREDICTORS["embedding_fixmatch"], Encoder(EncoderSettings("wrn-10-1", 17))
    pool = Pool(images.POOL.cases, fresh=FreshViews.of(encoder, images.IMAGES, None))
    job = PredictorJob("stage", "run", 0, predictor, pool, np.arange(4), np.arange(4) > 1)
    program = assert_lowers(lambda trainer: predictor.fit([job], trainer))
    assert "stablehlo.convolution" in program and "callback" not in program


def test_distances_ask_a_gpu_for_full_precision():
    exported = jax.export.export(jax.jit(squared_distances), platforms=("cuda",))
    assert "precision = [HIGHEST, HIGHEST]" in exported(CASES.features, CASES.features).mlir_module()
