"""The embedding model: a hidden layer over the frozen encoder, trained on the labels (Equation 1)."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
import optax
from flax import struct

from l2d_jax.core.arrays import Tree
from l2d_jax.networks.heads import EmbeddingNetwork
from l2d_jax.settings import static
from l2d_jax.training.cores import on_all_cores
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Minibatches, Outcome, Run, StagedRun, Step
from l2d_jax.training.trainer import Trainer

_apply = jax.jit(EmbeddingNetwork.apply, static_argnums=0)


@pytree_dataclass
class EmbeddingSettings:
    width: int = static(512, 0)
    dropout: float = static(0.3, 0.0, 0.9)
    batch_size: int = static(256, 1)
    optimizer: Optimizer = Optimizer(steps=2000, learning_rate=3e-3, weight_decay=0.3)


@pytree_dataclass
class _Classify:
    optimizer: Optimizer
    network: EmbeddingNetwork = struct.field(pytree_node=False)

    def init(self, step: Step) -> tuple[Tree, Tree]:
        return self.network.init(step.key, step.batch.arrays[0]), None

    def loss(self, params: Tree, state: Tree, step: Step) -> Outcome:
        features, labels = step.batch.arrays
        _, logits = self.network.apply(params, features, train=True, rngs={"dropout": step.key})
        return Outcome(optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean())


@dataclasses.dataclass(frozen=True)
class Standardiser:
    """Centres each feature, and scales all by one number, which keeps the geometry."""

    mean: np.ndarray
    scale: float

    @classmethod
    def fit(cls, features: np.ndarray) -> "Standardiser":
        return cls(features.mean(axis=0), float(np.sqrt(features.var(axis=0).mean())) or 1.0)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.mean
        centred /= self.scale  # in place, since a study's features take 100 MB
        return centred


class EmbeddingOutputs(NamedTuple):
    features: np.ndarray  # [case, feature], the standardised embedding
    logits: np.ndarray  # [case, class]


@dataclasses.dataclass(frozen=True)
class EmbeddingModel:
    network: EmbeddingNetwork
    params: Tree
    standardise_inputs: Standardiser
    standardise_embedding: Standardiser

    def __call__(self, features: np.ndarray) -> EmbeddingOutputs:
        """From the encoder's features."""
        embedding, logits = jax.device_get(
            _apply(self.network, self.params, self.standardise_inputs(features))
        )
        return EmbeddingOutputs(self.standardise_embedding(embedding), logits)


def fit_models(
    runs: dict[str, tuple[int, EmbeddingSettings]],
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    trainer: Trainer,
) -> dict[str, EmbeddingModel]:
    """Trains a model for each named (seed, settings)."""
    standardise_inputs = Standardiser.fit(features)
    features = standardise_inputs(features)
    networks = {name: EmbeddingNetwork(each.width, classes, each.dropout) for name, (_, each) in runs.items()}
    staged = [
        StagedRun(
            "embedding",
            Run(name, seed, _Classify(settings.optimizer, networks[name])),
            Minibatches((features, labels), settings.batch_size),
        )
        for name, (seed, settings) in runs.items()
    ]
    trained = dict(zip(runs, trainer.train_together(staged), strict=True))

    def model(name: str) -> EmbeddingModel:
        network, params = networks[name], trained[name].params
        embedding = np.asarray(_apply(network, params, features)[0])
        return EmbeddingModel(network, params, standardise_inputs, Standardiser.fit(embedding))

    return dict(zip(runs, on_all_cores(model, list(runs), trainer.engine), strict=True))
