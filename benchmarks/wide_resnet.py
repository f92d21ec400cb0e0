"""A training step on 128 images: of WideResNet-16-2 on a CPU, and of WideResNet-28-4 on a GPU."""

import math

import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.images import ImageWork, convolve
from benchmarks.work import Setting
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.backbone_training import Classification, EndToEnd, Labelled, train_classifier
from l2d_jax.networks.pretrained import load_network
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.task import Step
from l2d_jax.training.trainer import Trainer

CLASSES, RATE, DECAY = 20, 0.01, 5e-4


class WideResNetStep(ImageWork):
    name, side, units_a_step = "wide_resnet", 32, 128
    steps, gpu_steps = 2, 500

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.backbone = Backbone(
            "wrn-16-2" if setting.device == "cpu" else "wrn-28-4", self.side, setting.precision
        )
        self.network, variables = load_network(self.backbone.name)
        self.labels = self.random.integers(CLASSES, size=len(self.images))
        shapes = {"output_weight": (CLASSES, 64 * self.network.widening), "output_bias": (CLASSES, 1)}
        head = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        self.params = {"backbone": variables["params"], "head": {"params": head}}
        self.statistics = variables["batch_stats"]

    def ours(self, steps):
        optimizer, data = Optimizer(steps, RATE, DECAY, kind="sgd"), (self.images, self.labels)
        return train_classifier(
            Trainer(), "benchmark", 0, self.backbone, optimizer, self.units_a_step, data, CLASSES, "plain"
        )

    def theirs(self, forward, steps):
        params, statistics = self.weights(self.params, trained=True), self.setting.tensors(self.statistics)
        images, labels = self._batch(slice(None))  # resident, as ours are
        batches = torch.randint(len(images), (steps, self.units_a_step), device=self.setting.device)
        self.descend(
            torch.optim.SGD(
                jax.tree.leaves(params), RATE, 0.9, weight_decay=DECAY, nesterov=True, fused=True
            ),
            lambda number: RATE * (1 + math.cos(math.pi * number / steps)) / 2,
            lambda rows: forward(params, statistics, images.index_select(0, rows), labels[rows]),
            batches,
        )
        return params

    def _batch(self, rows):
        return self.on_device(self.images[rows]), self.on_device(self.labels[rows])

    def forward(self, params, statistics, images, labels):
        def active(layers, running, name, x):
            moments, layer = running[name], layers[name]
            return functional.batch_norm(
                x, moments["mean"], moments["var"], layer["scale"], layer["bias"], True
            ).relu_()

        layers, head = params["backbone"], params["head"]["params"]
        x = convolve(layers["stem"], self.normalised(images))
        for name in sorted(name for name in layers if name.startswith("stage")):
            block, stride = layers[name], 2 if name in ("stage1_0", "stage2_0") else 1
            y = active(block, statistics[name], "bn1", x)
            x = convolve(block["shortcut"], y, stride) if "shortcut" in block else x
            x = x + convolve(
                block["conv2"], active(block, statistics[name], "bn2", convolve(block["conv1"], y, stride))
            )
        features = active(layers, statistics, "bn", x).mean(dim=(2, 3))
        logits = functional.linear(features, head["output_weight"], head["output_bias"][:, 0])
        return functional.cross_entropy(logits, labels)

    def check(self, forward):
        params, rows = self.disturbed(self.params, 0.1), np.arange(self.units_a_step)
        task = EndToEnd(Classification(Optimizer(), CLASSES), self.backbone, self.network)
        step = Step(
            Labelled({"plain": self.images[rows]}, self.labels[rows]), (None, None), jax.random.key(0), 0
        )
        ours = _loss(task, params, {"backbone": {"batch_stats": self.statistics}, "head": None}, step).loss
        theirs = forward(
            self.weights(params, True), self.setting.tensors(self.statistics), *self._batch(rows)
        )
        self.setting.assert_same(theirs, ours)


_loss = jax.jit(EndToEnd.loss)
