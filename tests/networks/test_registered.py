import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from PIL import Image

import l2d_jax
from l2d_jax import L2DError, register_backbone
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.backbone_training import train_classifier
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.networks.convolution import Mode
from l2d_jax.networks.pretrained import load_network
from l2d_jax.networks.registered import BACKBONES
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import ROOT, assert_same, coloured_images, python, write_medmnist

IMAGES = np.random.default_rng(0).integers(256, size=(8, 14, 14, 3), dtype=np.uint8)


class Linen(nn.Module):
    dropout: float = 0.0
    activation: object = nn.tanh

    @nn.compact
    def __call__(self, images, train):
        x = nn.Dense(6, use_bias=False)(images.reshape(len(images), -1))
        return nn.Dropout(self.dropout)(self.activation(nn.BatchNorm(not train, momentum=0.5)(x)), not train)


class NNX(nnx.Module):
    def __init__(self, dropout=0.0, activation=nn.tanh):
        rngs = nnx.Rngs(0)
        self.dense = nnx.Linear(14 * 14 * 3, 6, use_bias=False, rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(6, momentum=0.5, rngs=rngs), nnx.Dropout(dropout, rngs=rngs)
        self.activation = activation

    def __call__(self, images):
        return self.drop(self.activation(self.norm(self.dense(images.reshape(len(images), -1)))))


def encoder():
    return Encoder(EncoderSettings("mine", 14, 8))


def trained(kind):
    register_backbone("mine", kind())
    schedule, data = (Optimizer(3, 0.1, kind="sgd"), 8), (IMAGES, np.arange(8) % 2)
    return train_classifier(Trainer(), "stage", 0, Backbone("mine", 14), *schedule, data, 2, "plain")[
        0
    ].variables


def test_both_kinds_start_from_their_own_weights_and_normalisation():
    module = NNX(dropout=0.5)
    kernel, variables = (
        np.array(module.dense.kernel[...]),
        Linen().init(jax.random.key(0), IMAGES / 255, False),
    )
    variables["params"]["Dense_0"]["kernel"] = kernel
    expected = np.tanh(((IMAGES / 255 - [0.1, 0.2, 0.3]) / 2).reshape(8, -1) @ kernel / np.sqrt(1 + 1e-5))
    for module_and_weights in ({"module": module}, {"module": Linen(0.5), "variables": variables}):
        register_backbone("mine", **module_and_weights, mean=(0.1, 0.2, 0.3), deviation=2)
        np.testing.assert_allclose(encoder().encode(IMAGES), expected, atol=1e-4)


@pytest.mark.parametrize("kind", [Linen, NNX])
def test_training_moves_the_statistics_and_each_key_drops_other_features(kind):
    assert all(np.ptp(leaf) for leaf in jax.tree.leaves(trained(kind)["batch_stats"]))
    register_backbone("mine", kind(dropout=0.5))
    network, variables = load_network("mine", size=14)
    step = jax.jit(
        lambda key: network.apply(variables, IMAGES / 255, Mode(True), ["batch_stats"], {"params": key})
    )
    first, again, second = (step(jax.random.key(seed))[0] == 0 for seed in (0, 0, 1))
    assert 0.25 < first.mean() < 0.75 and (first == again).all() and (first != second).any()


@pytest.mark.parametrize("kind", [Linen, NNX])
def test_the_fingerprint_follows_the_code_and_the_normalisation_but_not_the_instance(kind):
    def fingerprint(module, **options):
        register_backbone("mine", module, **options)
        return encoder().fingerprint

    assert fingerprint(kind(activation=nn.relu)) == fingerprint(kind(activation=nn.relu))
    modules = kind(), kind(0.1), kind(0.2), kind(activation=nn.relu)
    assert len({*map(fingerprint, modules), fingerprint(kind(), mean=0.5)}) == 5


@pytest.mark.slow
def test_devices_that_share_a_batch_share_its_statistics(tmp_path):
    script = f"""
from tests.networks.test_registered import *
assert jax.device_count() == 2
np.savez({str(tmp_path / "two")!r}, *jax.tree.leaves([trained(Linen), trained(NNX)]))
"""
    assert python("-c", script, devices=2).wait() == 0
    one = jax.tree.leaves([trained(Linen), trained(NNX)])
    assert_same(list(np.load(tmp_path / "two.npz").values()), one, atol=1e-4)


def test_mistakes_are_named():
    class Unpooled(nn.Module):
        def __call__(self, images):
            return images

    with pytest.raises(L2DError, match=r"Net\(\) and not Net"):
        register_backbone("mine", Linen)
    with pytest.raises(L2DError, match="built-in"):
        register_backbone("resnet18", Linen())
    register_backbone("mine", Unpooled())
    with pytest.raises(L2DError, match=r"\[case, feature\] from the backbone mine.*\(2, 14, 14, 3\)"):
        encoder()
    register_backbone("mine", NNX())
    with pytest.raises(L2DError, match=r"In the backbone mine: .*test_registered.py, line"):
        Encoder(EncoderSettings("mine", 20))


@pytest.mark.slow
def test_a_model_needs_the_backbone_that_it_was_fitted_with(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    for case, label in enumerate(labels):
        Image.fromarray(random.integers(60, size=(14, 14, 3), dtype=np.uint8) + 150 * int(label)).save(
            tmp_path / f"{case}.png"
        )
    cases = pd.DataFrame({"case": range(60), "label": labels})
    reviews = pd.DataFrame({"case": range(60), "expert": "ann", "answer": labels ^ (random.random(60) < 0.2)})
    register_backbone("mine", Linen())
    l2d_jax.save_model(
        l2d_jax.fit(cases, reviews, images=tmp_path, encoder="mine", image_size=14), tmp_path / "m"
    )
    register_backbone("mine", Linen())
    assert (l2d_jax.route(tmp_path / "m", cases, images=tmp_path)["prediction"].astype(int) == labels).all()
    register_backbone("mine", Linen(activation=nn.relu))
    with pytest.raises(L2DError, match="has changed"):
        l2d_jax.route(tmp_path / "m", cases, images=tmp_path)
    del BACKBONES["mine"]
    with pytest.raises(L2DError, match="Call register_backbone"):
        l2d_jax.route(tmp_path / "m", cases, images=tmp_path)


@pytest.mark.slow
def test_the_example_learns_and_its_workdir_notices_another_network(tmp_path):
    def coloured(random, kinds, shape):
        return coloured_images(random, kinds, (108,)).reshape(-1, 3, 6, 6).transpose(0, 2, 3, 1)

    write_medmnist(tmp_path / "bloodmnist_64.npz", 6, per_class=(40, 10, 10), images=coloured)
    config = l2d_jax.load_config(ROOT / "examples/own_backbone.py")
    config.dataset = "bloodmnist_64"
    config.data_dir, config.embedding.width, config.embedding.optimizer.steps = tmp_path, 8, 50
    for stage in (config.fine_tuning, config.deferral):
        stage.batch_size, stage.optimizer.steps, stage.optimizer.learning_rate = 16, 60, 0.01
    config.seeds, config.fine_tuning.each_seed = (0, 1), False
    rows = l2d_jax.run(config, tmp_path / "run")
    assert rows["classifier_accuracy"].min() > 0.6 and rows["system_accuracy"].min() > 0.6
    assert len(list((tmp_path / "run/checkpoints").glob("*/fine_tuning*"))) == 1
    register_backbone("small", Linen())
    with pytest.raises(L2DError, match="new workdir"):
        l2d_jax.run(config, tmp_path / "run")
