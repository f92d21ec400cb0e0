import jax
import numpy as np
import pytest
import safetensors.numpy

from l2d_jax.networks.convolution import Conv, Mode
from l2d_jax.networks.pretrained import load_network
from l2d_jax.networks.wide_resnet import WideResNet
from tests.networks.torch_efficientnet import random_b1


@pytest.mark.parametrize(("name", "published"), [("wrn-28-2", 1.5e6), ("wrn-40-4", 8.9e6)])
def test_a_wide_resnet_has_the_published_size(name, published):
    network = WideResNet(*map(int, name.split("-")[1:]))
    variables = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, 32, 32, 3), "f"))
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == pytest.approx(
        published, abs=5e4
    )


def test_bfloat16_stays_near_float32_and_keeps_its_statistics_in_float32():
    network, variables = load_network("wrn-10-1")
    images = jax.random.normal(jax.random.key(0), (8, 16, 16, 3))
    apply = jax.jit(lambda x: network.apply(variables, x, Mode(True), mutable="batch_stats"))
    (full, _), (half, statistics) = apply(images), apply(images.astype("bfloat16"))
    assert half.dtype == "bfloat16" and all(leaf.dtype == "float32" for leaf in jax.tree.leaves(statistics))
    np.testing.assert_allclose(half.astype("float32"), full, atol=0.05)


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_slices_equal_the_convolution(stride):
    images, kernel = (
        np.random.default_rng(0).normal(size=(2, 9, 8, 3)),
        np.random.default_rng(1).normal(size=(5, 5, 1, 3)),
    )
    expected = jax.lax.conv_general_dilated(
        images,
        kernel,
        (stride,) * 2,
        [(2, 2)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=3,
    )
    actual = Conv(3, 5, stride, True).apply({"params": {"kernel": kernel}}, images)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_efficientnet_b1_matches_pytorch(tmp_path):
    images = np.random.default_rng(0).normal(size=(8, 64, 64, 3)).astype("f")
    tensors, expected = random_b1(images)
    safetensors.numpy.save_file(tensors, path := tmp_path / "b1.safetensors")
    network, variables = load_network(str(path))
    assert expected.std(axis=0).mean() > 0.05
    np.testing.assert_allclose(jax.jit(network.apply)(variables, images), expected, atol=1e-3)
