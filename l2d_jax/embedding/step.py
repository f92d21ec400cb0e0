"""The first step: from inputs and labels to an embedding with class probabilities (Equation 1)."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from l2d_jax.core.arguments import ArrayError
from l2d_jax.core.arrays import in_groups
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.backbone import Backbone, FineTuning
from l2d_jax.embedding.backbone_training import train_classifier
from l2d_jax.embedding.classifier import InputArrays, TemperatureClassifier
from l2d_jax.embedding.encoded import Encoded
from l2d_jax.embedding.encoder import PIXELS, Encoder, EncoderSettings
from l2d_jax.embedding.model import EmbeddingModel, EmbeddingOutputs, EmbeddingSettings, fit_models
from l2d_jax.embedding.ridge import FOLDS, assign_folds
from l2d_jax.errors import L2DError, require
from l2d_jax.files import cache_folder
from l2d_jax.io.arrays import read_answers, read_inputs, read_labels, read_validation, row_keys
from l2d_jax.settings import checked_settings
from l2d_jax.training.engine import Engine
from l2d_jax.training.monitor import with_progress
from l2d_jax.training.trainer import Trainer


class Labels(NamedTuple):
    """Of the first cases of some inputs. Any later ones, such as a test split, are never looked at."""

    labels: np.ndarray
    is_validation: np.ndarray
    classes: int


class EmbeddingJob(NamedTuple):
    name: str  # of its checkpoint
    seed: int
    settings: EmbeddingSettings
    encoded: Encoded


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """What `train_embedding` returns. Call it on inputs like those that it was trained on."""

    encoded: Encoded
    known: Labels
    model: EmbeddingModel
    classifier: TemperatureClassifier

    def __repr__(self) -> str:
        return f"Embedding({self.known.classes} classes, from {len(self.known.labels):,} cases)"

    def __call__(self, inputs: Any) -> EmbeddingOutputs:
        """The `features` [case, feature] and the calibrated `logits` [case, class]."""
        cases = self.cases(self.encode(inputs))
        return EmbeddingOutputs(cases.features, cases.log_probs)

    def encode(self, inputs: Any) -> Encoded:
        inputs, own = read_inputs(inputs), self.encoded
        any_size = own.encoder is not None and own.encoder.settings.name != PIXELS
        if not (inputs.ndim == 4 if any_size else inputs.shape[1:] == own.inputs.shape[1:]):
            raise ArrayError(
                f"inputs must be like those of the embedding, {own.inputs.shape[1:]} a case, but is of the "
                f"shape {inputs.shape}."
            )
        return own.replace(inputs=inputs)

    def read(self, inputs: Any, labels: Any, answers: Any) -> tuple[Encoded, np.ndarray, Reviews, int]:
        """A later step's arrays: the inputs, the labels, the reviews and the number of experts."""
        encoded = self.encode(inputs)
        labels = read_labels(labels, encoded.inputs, self.known.classes)
        return encoded, labels, *read_answers(answers, labels, self.known.classes)

    def outputs(self, encoded: Encoded) -> InputArrays:
        """Before any calibration."""
        return InputArrays(**self.model(encoded.features)._asdict())

    def cases(self, encoded: Encoded, labels: np.ndarray | None = None) -> Cases:
        return self.classifier(self.outputs(encoded), labels).replace(images=encoded.images)

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        """[case]: those that it was not trained on. Of cases that it has never met, a fifth."""
        keys = row_keys(inputs)
        is_new = ~np.isin(keys, self._keys)
        return np.isin(keys, self._keys[self.known.is_validation]) | (is_new & _a_fifth(len(keys)))

    @functools.cached_property
    def _keys(self) -> np.ndarray:
        return row_keys(self.encoded.inputs)


def train_embeddings(jobs: Sequence[EmbeddingJob], known: Labels, trainer: Trainer) -> list[Embedding]:
    """Jobs under one encoder train together. The validation cases set each one's temperature."""
    training, validation = np.flatnonzero(~known.is_validation), np.flatnonzero(known.is_validation)

    def train(group: list[EmbeddingJob]) -> list[Embedding]:
        encoded, runs = group[0].encoded, {job.name: (job.seed, job.settings) for job in group}
        features, embeddings = encoded.features, []
        with trainer.lock("embedding"):
            models = fit_models(runs, features[training], known.labels[training], known.classes, trainer)
        for model in (models[job.name] for job in group):
            outputs = InputArrays(**model(features[validation])._asdict())
            classifier = TemperatureClassifier.fit(
                outputs, known.labels[validation], np.ones(len(validation), bool)
            )
            embeddings.append(Embedding(encoded, known, model, classifier))
        return embeddings

    return in_groups(jobs, lambda job: job.encoded, train)


def fine_tuned(
    encoded: Encoded, known: Labels, tuning: FineTuning, seed: int, trainer: Trainer, stage: str
) -> Encoded:
    """The same inputs, under the encoder once it has been trained on their labels."""
    if encoded.encoder is None or encoded.encoder.settings.name == PIXELS:
        raise L2DError("Features and pixels have no weights to fine-tune.")
    settings, rows = encoded.encoder.settings, np.flatnonzero(~known.is_validation)
    backbone, train = (
        Backbone(settings.name, settings.size, tuning.precision),
        (encoded.inputs[rows], known.labels[rows]),
    )
    schedule = tuning.optimizer, tuning.batch_size
    encoder, _ = train_classifier(trainer, stage, seed, backbone, *schedule, train, known.classes)
    return encoded.replace(encoder=encoder)


@dataclasses.dataclass(frozen=True)
class _Settings:
    encoder: EncoderSettings = EncoderSettings()
    fine_tuning: FineTuning = FineTuning()
    embedding: EmbeddingSettings = EmbeddingSettings()
    engine: Engine = Engine()
    cache_dir: str = ""


def train_embedding(
    inputs: Any,
    labels: Any,
    *,
    encoder: str | None = None,
    seed: int = 0,
    validation: Any = None,
    classes: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Embedding:
    """Trains a classifier on the labels. Its hidden layer is the embedding that the later steps work on.

    Args:
      inputs: uint8 images [case, height, width, channel], or features [case, feature].
      labels: [case], the numbers of the true classes, from 0.
      encoder: for images, as `encoder.name` in a config. By default resnet18.
      seed: of the first weights and the minibatches.
      validation: [case], true where a case is held out to calibrate on. By default a random fifth.
      classes: their number. By default one more than the largest label.
      settings: by their paths in a config, under `embedding`, `encoder`, `fine_tuning` and `engine`.

    Returns:
      An embedding. `embedding(inputs)` has the `features` [case, feature] and the `logits` [case, class].
    """
    named = {"encoder.name": encoder} if encoder else {}
    chosen = checked_settings(_Settings(), {**(settings or {}), **named}, "train_embedding", seed)
    inputs = read_inputs(inputs)
    labels, has_images = read_labels(labels, inputs, classes), inputs.ndim == 4
    require(has_images or not encoder, "encoder is for images. With features as inputs, leave it out.")
    require(labels.min() < labels.max() and len(labels) >= FOLDS, "labels needs two classes, and five cases.")
    is_validation = _a_fifth(len(labels)) if validation is None else read_validation(validation, labels)
    known, trainer = (
        Labels(labels, is_validation, classes or int(labels.max()) + 1),
        with_progress(chosen.engine),
    )
    network = Encoder(chosen.encoder, devices=chosen.engine.devices) if has_images else None
    encoded = Encoded(inputs, network, cache_folder(chosen.cache_dir))
    if chosen.fine_tuning.enabled:
        encoded = fine_tuned(encoded, known, chosen.fine_tuning, seed, trainer, "fine_tuning")
    return train_embeddings([EmbeddingJob("embedding", seed, chosen.embedding, encoded)], known, trainer)[0]


def _a_fifth(cases: int) -> np.ndarray:
    return assign_folds(np.arange(cases)) == 0
