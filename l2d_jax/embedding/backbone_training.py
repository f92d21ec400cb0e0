"""Trains a backbone under any head, on batches of images that are augmented on the device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from l2d_jax.core.arrays import Array, Tree
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.encoder import Encoder, EncoderSettings, require_whole_patches
from l2d_jax.embedding.pixels import prepared, viewed
from l2d_jax.networks.convolution import Mode
from l2d_jax.networks.heads import Head
from l2d_jax.networks.intake import Network
from l2d_jax.networks.pretrained import load_network
from l2d_jax.settings import static
from l2d_jax.training import parallel
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import ImageBatches, Outcome, Run, Step, Task
from l2d_jax.training.trainer import Trainer


@pytree_dataclass
class EndToEnd:
    """A batch is a named tuple whose `views` hold uint8 images. The head gets features in their place.

    A view's name starts with its augmentation. The run's inputs are the head's, and the starting weights.
    """

    head: Task
    backbone: Backbone
    network: Network = static(None)

    @property
    def optimizer(self) -> Optimizer:
        return self.head.optimizer

    def init(self, step: Step) -> tuple[Tree, Tree]:
        statistics = dict(step.inputs[1])
        weights = statistics.pop("params")
        params, state = self.head.init(self._encoded(weights, statistics, step)[0])
        return {"backbone": weights, "head": params}, {"backbone": statistics, "head": state}

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        step, statistics = self._encoded(params["backbone"], state["backbone"], step)
        outcome = self.head.loss(params["head"], state["head"], step)
        return outcome._replace(state={"backbone": statistics, "head": outcome.state})

    def _encoded(self, weights: Tree, statistics: Tree, step: Step) -> tuple[Step, Tree]:
        key, *keys = jax.random.split(step.key, 1 + len(step.batch.views))
        views = {}
        for view_key, (name, images) in zip(keys, step.batch.views.items(), strict=True):
            image_keys = parallel.device_part(jax.random.split(view_key, len(images)))
            views[name] = viewed(name.split()[0], image_keys, parallel.device_part(images))
        # One pass, so that all views share the batch statistics.
        images = prepared(
            jnp.concatenate(list(views.values())),
            self.backbone.size,
            self.backbone.precision,
            self.network.intake,
        )
        for_dropout = {"params": parallel.own_key(jax.random.fold_in(key, 2**31 - 1))}
        features, changed = self.network.apply(
            {"params": weights, **statistics},
            images,
            Mode(True, parallel.axis()),
            mutable=list(statistics),
            rngs=for_dropout,
        )
        parts = jnp.split(features.astype(jnp.float32), np.cumsum(list(map(len, views.values())))[:-1])
        batch = step.batch._replace(views=dict(zip(views, map(parallel.gathered, parts), strict=True)))
        return Step(batch, step.inputs[0], key, step.number), statistics | dict(changed)


# A pytree that maps a key, a head and its step to a batch whose views hold rows of the images.
Picker = Callable[[jax.Array, Any, Step], Tree]


@pytree_dataclass
class _OwnImages:
    picker: Picker
    is_shared: ClassVar[bool] = False

    def pick(self, key: jax.Array, task: Any, step: Step) -> Tree:
        return self.picker(key, task.head, step._replace(inputs=step.inputs[0]))

    def batch(self, picked: Tree, pixels: dict[str, jax.Array]) -> Tree:
        return picked._replace(views=pixels)


class TrainedNetwork(NamedTuple):
    encoder: Encoder  # the backbone
    params: Tree  # of the head
    state: Tree


def train_end_to_end(
    trainer: Trainer,
    stage: str,
    runs: Sequence[Run],
    backbones: Sequence[Backbone],
    images: np.ndarray,
    picker: Picker,
) -> list[TrainedNetwork]:
    """Trains a backbone under each run's task, which is its head."""
    loaded = functools.cache(load_network)
    networks, starts = zip(
        *(
            loaded(backbone.name, run.seed, backbone.size)
            for run, backbone in zip(runs, backbones, strict=True)
        ),
        strict=True,
    )
    for backbone, network in zip(backbones, networks, strict=True):
        require_whole_patches(network, backbone.size)
    whole = [
        Run(run.name, run.seed, EndToEnd(run.task, backbone, network), (run.inputs, start))
        for run, backbone, network, start in zip(runs, backbones, networks, starts, strict=True)
    ]
    source, results = ImageBatches(images, _OwnImages(picker)), []
    for backbone, network, (params, state) in zip(
        backbones, networks, trainer.train(stage, whole, source), strict=True
    ):
        variables = {"params": params["backbone"], **state["backbone"]}
        settings = EncoderSettings(backbone.name, backbone.size, precision=backbone.precision)
        encoder = Encoder(settings, (network, variables), trainer.engine.devices)
        results.append(TrainedNetwork(encoder, params["head"], state["head"]))
    return results


class Labelled(NamedTuple):
    views: dict[str, Any]
    labels: Any


@pytree_dataclass
class Classification:
    optimizer: Optimizer
    classes: int = static(2)

    def init(self, step: Step) -> tuple[Tree, Tree]:
        [features] = step.batch.views.values()
        return Head(self.classes).init(step.key, features), None

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        [features] = step.batch.views.values()
        logits = jnp.asarray(Head(self.classes).apply(params, features)).T
        return Outcome(optax.softmax_cross_entropy_with_integer_labels(logits, step.batch.labels).mean())


@pytree_dataclass
class _LabelledImages:
    labels: Array
    size: int = static(1)
    view: str = static("weak")

    def __call__(self, key: jax.Array, head: Classification, step: Step) -> Labelled:
        rows = jax.random.randint(key, (self.size,), 0, len(self.labels))
        return Labelled({self.view: rows}, self.labels[rows])


def train_classifier(
    trainer: Trainer,
    stage: str,
    seed: int,
    backbone: Backbone,
    optimizer: Optimizer,
    batch_size: int,
    train: tuple[np.ndarray, np.ndarray],
    classes: int,
    view: str = "weak",
) -> tuple[Encoder, Callable[[np.ndarray], np.ndarray]]:
    """From (images, labels): the backbone, and the map from its features to logits [case, class]."""
    images, labels = train
    picker = _LabelledImages(labels, batch_size, view)
    run = Run(f"seed={seed}", seed, Classification(optimizer, classes))
    with trainer.lock(stage):
        [(encoder, head, _)] = train_end_to_end(trainer, stage, [run], [backbone], images, picker)
    return encoder, lambda features: np.asarray(Head(classes).apply(head, features)).T
