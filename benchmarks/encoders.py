"""Frozen encoders at the sizes that the studies use, with random weights."""

import flax.linen as nn
import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.images import ImageWork, convolve
from benchmarks.torch_layers import attend, dense, layer_norm
from benchmarks.work import Setting
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.networks.resnet import ResNet
from l2d_jax.networks.vit import ViT


class Encoding(ImageWork):
    network: nn.Module
    compile_options = {"freezing": True}  # noqa: RUF012  (lets the compiler repack the weights once)

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.units_a_step = 32 if setting.device == "cpu" else 256
        if setting.device != "cpu":
            self.images = np.resize(self.images, (self.gpu_steps * self.units_a_step, *self.images.shape[1:]))
        shapes = jax.eval_shape(self.network.init, jax.random.key(0), self.images[:1].astype(np.float32))
        self.variables = jax.tree.map(self._random_weight, shapes)
        settings = EncoderSettings(self.name, self.side, self.units_a_step, setting.precision)
        self.encoder = Encoder(settings, (self.network, self.variables))

    def _random_weight(self, like: jax.ShapeDtypeStruct) -> np.ndarray:
        if like.ndim == 1:
            return self.random.uniform(0.2, 1, like.shape).astype(np.float32)
        return self.random.standard_normal(like.shape, np.float32) / (like.size // like.shape[-1]) ** 0.5

    def _batches(self, steps: int) -> np.ndarray:
        return self.images[: steps * self.units_a_step]

    def ours(self, steps):
        return self.encoder.encode(self._batches(steps))

    def theirs(self, forward, steps):
        forward = self.graphs.replayed(forward) if self.graphs else forward
        with torch.no_grad(), self.setting.autocast():
            batches = np.split(self._batches(steps), steps)
            return torch.cat([forward(self.on_device(images)).float() for images in batches]).cpu()

    def check(self, forward):
        self.setting.assert_same(self.theirs(forward, 1), self.ours(1))


class ResNet18(Encoding):
    name, side, steps, gpu_steps = "resnet18", 96, 6, 120
    network = ResNet((2, 2, 2, 2))

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.layers = self.weights(_folded(self.variables["params"], self.variables["batch_stats"]))

    def forward(self, images):
        x = functional.max_pool2d(convolve(self.layers["conv1"], self.normalised(images), 2).relu_(), 3, 2, 1)
        for block in (self.layers[f"layer{stage}_{place}"] for stage in range(1, 5) for place in range(2)):
            stride = 2 if "downsample_0" in block else 1
            y = convolve(block["conv2"], convolve(block["conv1"], x, stride).relu_())
            x = y.add_(convolve(block["downsample_0"], x, 2) if stride == 2 else x).relu_()
        return x.mean(dim=(2, 3))


def _folded(params, statistics):
    """Each batch norm, merged into the convolution before it."""
    layers = {name: _folded(params[name], statistics[name]) for name in params if name.startswith("layer")}
    for name, norm in {"conv1": "bn1", "conv2": "bn2", "downsample_0": "downsample_1"}.items():
        if name in params:
            gain = params[norm]["scale"] / np.sqrt(statistics[norm]["var"] + 1e-5)
            bias = params[norm]["bias"] - gain * statistics[norm]["mean"]
            layers[name] = {"kernel": gain * params[name]["kernel"], "bias": bias}
    return layers


class DINOv2Small(Encoding):
    name, side, steps, gpu_steps = "dinov2", 154, 2, 40
    network = ViT()

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.layers = self.weights(self.variables["params"])
        first, grid = self.layers["position_embeddings"].split([1, 37 * 37], dim=1)
        grid = functional.interpolate(
            grid.mT.unflatten(2, (37, 37)), self.side // self.network.patch, mode="bicubic"
        )
        self.first, self.positions = self.layers["cls_token"] + first, grid.flatten(2).mT.contiguous()

    def forward(self, images):
        projection = self.layers["projection"]
        x = functional.conv2d(
            self.normalised(images), projection["kernel"], projection["bias"], self.network.patch
        )
        x = torch.cat([self.first.expand(len(x), -1, -1), x.flatten(2).mT + self.positions], dim=1)
        for layer in (self.layers[f"layer_{number}"] for number in range(self.network.depth)):
            y = layer_norm(layer["norm1"], x)
            y = attend(*(dense(layer[name], y) for name in ("query", "key", "value")), self.network.heads)
            x = torch.addcmul(x, layer["layer_scale1"], dense(layer["output"], y))
            y = functional.gelu(dense(layer["fc1"], layer_norm(layer["norm2"], x)))
            x = torch.addcmul(x, layer["layer_scale2"], dense(layer["fc2"], y))
        x = layer_norm(self.layers["layernorm"], x)
        return torch.cat([x[:, 0], x[:, 1:].mean(dim=1)], dim=1)
