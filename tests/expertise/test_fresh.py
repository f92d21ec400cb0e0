"""Fresh views, which the step itself augments and embeds."""

import dataclasses

import jax
import numpy as np
import pytest

from l2d_jax.backend import platform
from l2d_jax.core.cases import Cases
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.embedding.fresh import FreshViews
from l2d_jax.embedding.model import EmbeddingModel, Standardiser
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.batches import FreshSampler
from l2d_jax.expertise.predictors.ssl import EmbeddingFixMatch, as_runs
from l2d_jax.networks.heads import EmbeddingNetwork
from l2d_jax.training.engine import Engine
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same, python
from tests.training.test_trainer import Interrupt

IMAGES = np.random.default_rng(0).integers(256, size=(30, 8, 8, 3), dtype=np.uint8)
ENCODER = Encoder(EncoderSettings("pixels", batch_size=4))
PREDICTOR = EmbeddingFixMatch(Optimizer(6, 0.03, kind="sgd"), 5, 7, threshold=0.0)
# Two experts with the same cases, and one with others. The last four images are of another split.
ROWS = np.array([3, 25, 8]), np.array([3, 25, 8]), np.arange(10, 24)
JOBS = [
    PredictorJob("stage", str(n), 0, PREDICTOR, None, rows, (rows + n) % 2 > 0) for n, rows in enumerate(ROWS)
]


def pool_under(model):
    return Pool(Cases(None, None, np.zeros(26, int)), {}, FreshViews.of(ENCODER, IMAGES, model), 9)


def train(jobs=JOBS, folder=None, monitor=None):
    trainer = Trainer(Engine(log_steps=2, checkpoint_seconds=0), folder, monitor)
    pool = pool_under(None)
    jobs = [dataclasses.replace(job, pool=pool) for job in jobs]
    return [expertise.args[0] for expertise in PREDICTOR.fit(jobs, trainer)]


def test_each_run_gets_the_embeddings_that_the_host_makes_of_its_own_cases():
    network, features = EmbeddingNetwork(6, 2, 0.3), ENCODER.encode(IMAGES)
    params = network.init(jax.random.key(0), features)
    model = EmbeddingModel(network, params, Standardiser.fit(features), Standardiser(np.arange(6.0), 2.0))
    answers = [run.inputs for run in as_runs(JOBS)]
    source = FreshSampler.batches(pool_under(model), answers, PREDICTOR.views, PREDICTOR.batch_sizes)

    @jax.jit
    def batch_of(source, key):
        picked = source.sampler.pick(key, None, None)
        return picked, source.sampler.batch(picked, jax.tree.map(source.images.__getitem__, picked.views))

    draws = set()
    for seed in range(4):
        picked, batch = jax.device_get(batch_of(source, jax.random.key(seed)))
        weak, strong = (model(ENCODER.encode(IMAGES, view, picked.draw)).features for view in PREDICTOR.views)
        rows = picked.views["unlabelled"]
        assert rows.max() < 9 and len(picked.views["labelled"]) == 3 + 5
        assert_same([batch.unlabelled["weak"], batch.unlabelled["strong"]], [weak[rows], strong[rows]], 1e-4)
        for slot, job in enumerate(JOBS):
            features, targets = batch.labelled(answers[slot])
            gaps = np.abs(features[:, None] - weak[job.rows]).max(axis=-1)
            assert gaps.min(axis=1).max() < 1e-4
            assert targets[1].tolist() == job.correct[gaps.argmin(axis=1)].tolist()
        draws.add(int(picked.draw))
    assert len(draws) == 4


@pytest.mark.slow
def test_a_run_resumes_to_the_same_bits(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(JOBS, tmp_path, Interrupt(1))
    assert_same(train(JOBS, tmp_path), train())


@pytest.mark.slow
def test_a_run_alone_equals_itself_in_a_sweep():
    assert_same(train(JOBS[2:]), train()[2:], atol=1e-5)


@pytest.mark.slow
def test_images_from_the_host_give_the_same_result(monkeypatch):
    resident = train()
    monkeypatch.setattr(platform, "device_bytes", lambda: 1)
    assert_same(train(), resident, atol=1e-5)


@pytest.mark.slow
def test_three_devices_that_share_the_encoding_equal_one(tmp_path):
    script = f"""
from {__name__} import *
assert jax.device_count() == 3
np.savez({str(tmp_path / "three")!r}, *jax.tree.leaves(train()))
"""
    assert python("-c", script, devices=3).wait() == 0
    assert_same(list(np.load(tmp_path / "three.npz").values()), jax.tree.leaves(train()), atol=1e-5)
