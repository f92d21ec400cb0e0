"""Encoders against the outputs of timm and transformers, where those are at hand, and on made-up weights."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from scipy import special, stats

from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.errors import L2DError
from l2d_jax.networks.convolution import Conv
from l2d_jax.networks.dinov2 import cubic_resampling
from l2d_jax.networks.pretrained import load_pretrained
from l2d_jax.networks.resnet import ResNet

REFERENCE = os.environ.get("L2D_ENCODER_OUTPUTS")


@pytest.mark.skipif(
    not REFERENCE, reason="downloads weights; set L2D_ENCODER_OUTPUTS to the reference features"
)
@pytest.mark.parametrize(
    ("name", "size"), [("resnet18", 64), ("resnet18", 224), ("dinov2_small", 154), ("dinov2_small", 224)]
)
def test_features_match_the_publishers_code(name, size):
    arrays = np.load(Path(REFERENCE))
    parts = [""] if name == "resnet18" else ["_cls", "_patch_mean"]
    expected = np.hstack([arrays[f"{name}{part}_{size}"] for part in parts])
    np.testing.assert_allclose(
        Encoder(EncoderSettings(name, size, 2)).encode(arrays[f"images_{size}"]), expected, atol=2e-4
    )


def timm_resnet(random, bottleneck):
    """Tensors of a ResNet of width 2 with one block a stage, and its features computed in NumPy."""
    tensors = {"fc.weight": np.zeros((1, 1)), "bn1.num_batches_tracked": np.zeros(1)}

    def layer(x, conv, norm, width, size, stride):
        weight = tensors[f"{conv}.weight"] = random.normal(
            0, (size**2 * x.shape[-1]) ** -0.5, (width, x.shape[-1], size, size)
        )
        scale, bias, mean, var = random.uniform([[1], [0.3], [0], [0.5]], [[2], [1], [0.3], [1]], (4, width))
        tensors.update(
            {
                f"{norm}.weight": scale,
                f"{norm}.bias": bias,
                f"{norm}.running_mean": mean,
                f"{norm}.running_var": var,
            }
        )
        return (np.einsum("hwcij,ocij->hwo", windows(x, size, stride), weight) - mean) / np.sqrt(
            var + 1e-5
        ) * scale + bias

    def windows(x, size, stride):
        padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)])
        return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]

    image = random.normal(size=(40, 40, 3))
    x = windows(layer(image, "conv1", "bn1", 2, 7, 2).clip(0), 3, 2).max(axis=(-1, -2))
    for stage, stride in enumerate((1, 2, 2, 2)):
        block, width, y = f"layer{stage + 1}.0", 2 << stage, x
        shapes = (
            [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            if bottleneck
            else [(width, 3, stride), (width, 3, 1)]
        )
        for number, shape in enumerate(shapes, start=1):
            y = layer(y.clip(0), f"{block}.conv{number}", f"{block}.bn{number}", *shape)
        if x.shape != y.shape:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", y.shape[-1], 1, stride)
        x = (x + y).clip(0)
    return tensors, image, x.mean(axis=(0, 1))


@pytest.mark.parametrize("bottleneck", [False, True])
def test_a_resnet_from_a_folder_matches_numpy(tmp_path, bottleneck):
    tensors, image, expected = timm_resnet(np.random.default_rng(0), bottleneck)
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    network, variables = load_pretrained(str(tmp_path))
    assert network == ResNet((1, 1, 1, 1), bottleneck, 2) and expected.std() > 0.1
    np.testing.assert_allclose(
        jax.jit(network.apply)(variables, image[None])[0], expected, rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (2, 1), (2, 2)])
def test_small_maps_equal_the_native_convolution(side, stride):
    x = np.random.default_rng(0).normal(size=(2, side, side, 3)).astype("f")
    y, variables = Conv(4, 3, stride).init_with_output(jax.random.key(0), x)
    layout = ("NHWC", "HWIO", "NHWC")
    native = jax.lax.conv_general_dilated(
        x, variables["params"]["kernel"], (stride,) * 2, [(1, 1)] * 2, dimension_numbers=layout
    )
    np.testing.assert_allclose(y, native, atol=1e-5)


def test_the_cubic_kernel_by_hand():
    np.testing.assert_allclose(cubic_resampling(3, 3), np.eye(3))
    np.testing.assert_allclose(cubic_resampling(4, 1)[0], [-3 / 32, 19 / 32, 19 / 32, -3 / 32])


def test_other_files_are_refused(tmp_path):
    with pytest.raises(L2DError, match="resnet18, resnet50"):
        load_pretrained("resnet81")
    (tmp_path / "model.safetensors").write_bytes(b"\x80\x04 a pickle, say")
    with pytest.raises(L2DError, match="not a readable safetensors"):
        load_pretrained(str(tmp_path))
    tensors, *_ = timm_resnet(np.random.default_rng(0), False)
    del tensors["layer3.0.bn1.bias"]
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(L2DError, match="neither timm's ResNet"):
        load_pretrained(str(tmp_path))


def test_a_dinov2_from_a_file_matches_numpy(tmp_path):
    random, tensors = np.random.default_rng(0), {"embeddings.mask_token": np.zeros(1)}

    def new(name, *shape):
        tensors[name] = random.normal(0, 0.1 if len(shape) > 1 else 0.5, shape)
        return tensors[name]

    def dense(name, x, width):
        return x @ new(f"{name}.weight", width, x.shape[-1]).T + new(f"{name}.bias", width)

    def norm(name, x):
        return stats.zscore(x, axis=-1) * new(f"{name}.weight", 128) + new(f"{name}.bias", 128)

    image, patch, layer = (
        random.normal(size=(28, 28, 3)),
        "embeddings.patch_embeddings.projection",
        "encoder.layer.0",
    )
    x = np.einsum("ripjc,ocij->rpo", image.reshape(2, 14, 2, 14, 3), new(f"{patch}.weight", 128, 3, 14, 14))
    x = np.vstack([new("embeddings.cls_token", 1, 1, 128)[0], x.reshape(4, 128) + new(f"{patch}.bias", 128)])
    x += new("embeddings.position_embeddings", 1, 5, 128)[0]
    y = norm(f"{layer}.norm1", x)
    q, k, v = (
        dense(f"{layer}.attention.attention.{n}", y, 128).reshape(5, 2, 64) for n in ("query", "key", "value")
    )
    y = np.einsum("hqk,khd->qhd", special.softmax(np.einsum("qhd,khd->hqk", q, k) / 8, axis=-1), v).reshape(
        5, 128
    )
    x += new(f"{layer}.layer_scale1.lambda1", 128) * dense(f"{layer}.attention.output.dense", y, 128)
    y = dense(f"{layer}.mlp.fc1", norm(f"{layer}.norm2", x), 512)
    x += new(f"{layer}.layer_scale2.lambda1", 128) * dense(f"{layer}.mlp.fc2", y * stats.norm.cdf(y), 128)
    x = norm("layernorm", x)
    safetensors.numpy.save_file(tensors, tmp_path / "tiny.safetensors")
    network, variables = load_pretrained(str(tmp_path / "tiny.safetensors"))
    features = jax.jit(network.apply)(variables, image[None])[0]
    np.testing.assert_allclose(features, np.concatenate([x[0], x[1:].mean(axis=0)]), atol=1e-4)
