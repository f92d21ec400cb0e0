"""Encoders against the outputs of timm and transformers, where those are at hand, and on made-up weights."""

import json
import os
import re

import jax
import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy import special, stats

from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.errors import L2DError
from l2d_jax.networks import pretrained
from l2d_jax.networks.convolution import Conv
from l2d_jax.networks.intake import Intake
from l2d_jax.networks.pretrained import load_pretrained
from l2d_jax.networks.resnet import ResNet
from l2d_jax.networks.vit import cubic_resampling
from l2d_jax.team.image_features import usual_size
from tests.samples import assert_same


@pytest.mark.usefixtures("published_weights")
@pytest.mark.parametrize(
    ("name", "size"), [("resnet18", 64), ("resnet18", 224), ("dinov2_small", 154), ("dinov2_small", 224)]
)
def test_features_match_the_publishers_code(name, size):
    arrays = np.load(os.environ["L2D_ENCODER_OUTPUTS"])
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
    with pytest.raises(L2DError, match=r"names 'bn1\..*not a plain ResNet"):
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


def save(folder, tensors, **files):
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(jax.tree.map(np.ascontiguousarray, tensors), folder / "model.safetensors")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


def as_transformers_names(name):
    name = re.sub(
        r"downsample\.(\d)", lambda m: "shortcut." + ("convolution", "normalization")[int(m[1])], name
    )
    name = re.sub(r"^(conv|bn)1", r"embedder.embedder.\1", name)
    name = re.sub(r"\.(conv|bn)(\d)", lambda m: f".layer.{int(m[2]) - 1}.{m[1]}", name)
    name = re.sub(r"^layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", name)
    name = name.replace(".conv.", ".convolution.").replace(".bn.", ".normalization.")
    return "classifier.1.weight" if name == "fc.weight" else f"resnet.{name}"


def test_a_resnet_in_transformers_layout_or_in_a_wrapper_is_the_same_network(tmp_path):
    tensors, *_ = timm_resnet(np.random.default_rng(0), True)
    plain = load_pretrained(save(tmp_path, tensors))
    for rename in (as_transformers_names, "module.model.backbone.{}".format):
        renamed = {rename(name): tensor for name, tensor in tensors.items()} | {"neck.bias": np.zeros(2)}
        network, variables = load_pretrained(save(tmp_path, renamed))
        assert network == plain[0]
        assert_same(variables, plain[1])
    two = {f"{role}.{name}": tensor for name, tensor in tensors.items() for role in ("student", "teacher")}
    with pytest.raises(L2DError, match=r"several networks, under 'student\.', 'teacher\.'"):
        load_pretrained(save(tmp_path, two))


def test_a_checkpoints_own_normalisation_size_and_single_channel(tmp_path):
    tensors, *_ = timm_resnet(np.random.default_rng(0), False)
    timm = {
        "architecture": "resnet",
        "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3, "input_size": [3, 64, 64]},
    }
    processor = {"image_mean": 0.5, "image_std": [0.25] * 3, "size": {"shortest_edge": 64}}
    folders = (
        save(tmp_path / "a", tensors, config=timm),
        save(tmp_path / "b", tensors, preprocessor_config=processor),
    )
    assert {load_pretrained(folder)[0].intake for folder in folders} == {Intake((0.5,) * 3, (0.25,) * 3, 64)}
    grey = tensors | {"conv1.weight": tensors["conv1.weight"].sum(axis=1, keepdims=True)}
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16, 1), dtype=np.uint8).repeat(3, axis=3)
    own, of_grey, usual = (
        Encoder(EncoderSettings(folder, 16, 2))
        for folder in (folders[0], save(tmp_path / "c", grey, config=timm), save(tmp_path / "d", tensors))
    )
    network, variables = load_pretrained(folders[0])
    expected = jax.jit(network.apply)(variables, (images / 255 - 0.5) / 0.25)
    assert_same([own.encode(images), of_grey.encode(images)], [expected] * 2, atol=1e-3)
    assert own.fingerprint != usual.fingerprint


def test_another_architecture_is_refused_by_name_before_its_weights_are_fetched(tmp_path, monkeypatch):
    save(tmp_path, {}, config={"model_type": "convnext"})
    monkeypatch.setattr(
        pretrained, "find_file", lambda name, file, **_: {"config.json": tmp_path / file}[file]
    )
    with pytest.raises(L2DError, match="someone/network is a convnext"):
        load_pretrained("someone/network")


def test_a_vit_in_either_layout_matches_pytorchs_layers(tmp_path):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(128, 2, 96, 0.0, "gelu", 1e-6, batch_first=True, norm_first=True)
    project, norm, image = (
        torch.nn.Conv2d(3, 128, 8, 8),
        torch.nn.LayerNorm(128, 1e-6),
        torch.randn(1, 3, 16, 16),
    )
    first, positions = torch.randn(1, 1, 128), torch.randn(1, 5, 128)
    with torch.no_grad():
        for each in (*layer.parameters(), *norm.parameters()):
            each += 0.05 * torch.randn_like(each)
        expected = norm(layer(torch.cat([first, project(image).flatten(2).mT], 1) + positions))[0, 0]
    timm = {"cls_token": first, "pos_embed": positions, "head.bias": first}
    other = {"embeddings.cls_token": first, "embeddings.position_embeddings": positions}
    for leaf in ("weight", "bias"):
        joined = timm[f"blocks.0.attn.qkv.{leaf}"] = getattr(layer.self_attn, f"in_proj_{leaf}")
        for role, part in zip(("query", "key", "value"), joined.chunk(3), strict=True):
            other[f"encoder.layer.0.attention.attention.{role}.{leaf}"] = part
        for module, timms, others in (
            (project, "patch_embed.proj", "embeddings.patch_embeddings.projection"),
            (layer.norm1, "blocks.0.norm1", "encoder.layer.0.layernorm_before"),
            (layer.self_attn.out_proj, "blocks.0.attn.proj", "encoder.layer.0.attention.output.dense"),
            (layer.norm2, "blocks.0.norm2", "encoder.layer.0.layernorm_after"),
            (layer.linear1, "blocks.0.mlp.fc1", "encoder.layer.0.intermediate.dense"),
            (layer.linear2, "blocks.0.mlp.fc2", "encoder.layer.0.output.dense"),
            (norm, "norm", "layernorm"),
        ):
            timm[f"{timms}.{leaf}"] = other[f"{others}.{leaf}"] = getattr(module, leaf)
    for tensors in (timm, {f"vit.{name}": tensor for name, tensor in other.items()}):
        network, variables = load_pretrained(
            save(tmp_path, {k: v.detach().numpy() for k, v in tensors.items()})
        )
        features = jax.jit(network.apply)(variables, image.permute(0, 2, 3, 1).numpy())[0]
        np.testing.assert_allclose(features, expected, atol=1e-4)
        assert usual_size(500, network) == usual_size(10, network) == 16
    with pytest.raises(L2DError, match="multiple of 8, such as 24"):
        Encoder(EncoderSettings(str(tmp_path), 20))
