"""A study's data as cases: encoded once, and embedded for each seed."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from l2d_jax.core.arrays import take
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownCases
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.people import as_cohort
from l2d_jax.embedding.backbone_training import train_classifier
from l2d_jax.embedding.classifier import (
    Calibration,
    Classifier,
    InputArrays,
    fit_classifier,
    seems_trained_on,
)
from l2d_jax.embedding.encoded import Encoded
from l2d_jax.embedding.encoder import Encoder, fingerprint_of
from l2d_jax.embedding.model import Standardiser
from l2d_jax.embedding.step import Embedding, EmbeddingJob, Labels, fine_tuned, train_embeddings
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Pool
from l2d_jax.expertise.step import pool_of
from l2d_jax.files import digest
from l2d_jax.networks.pretrained import load_network
from l2d_jax.networks.registered import BACKBONES
from l2d_jax.studies.plan import PlannedEmbedding, PlannedTraining
from l2d_jax.studies.study import IMAGENET16H, Study
from l2d_jax.training.trainer import Trainer


class Classified(NamedTuple):
    """All splits' cases as the deferral methods get them: with images only if those train on them."""

    cases: Cases
    classify: Callable[[Encoded], Cases] | None = None  # such cases, from other inputs


class Embedded(NamedTuple):
    seed: int
    cases: Cases  # of all splits, as the predictors get them
    pool: Pool
    to_defer: Classified
    known: KnownCases  # the training and validation cases of those


def _calibrate(
    calibration: Calibration, inputs: InputArrays, data: Dataset, trusts_training_split: bool = False
) -> tuple[Classifier, Cases]:
    """The classifier, calibrated without the test split, and the cases of all three splits under it."""
    known = slice(data.rows("test").start)
    is_trusted = (data.splits[known] > 0) | trusts_training_split
    known_inputs, known_labels, known_groups = take((inputs, data.labels, data.groups), known)
    if known_groups is not None:
        known_groups = np.unique(known_groups, return_inverse=True)[1]
    classifier, known_cases = fit_classifier(
        calibration, known_inputs, known_labels, len(data.classes), is_trusted, known_groups
    )
    cases = classifier(inputs, data.labels)
    cases.log_probs[known] = known_cases.log_probs  # cross-validated, where the calibration could overfit
    if data.repeats_validation:
        cases.log_probs[data.rows("test")] = cases.log_probs[data.rows("validation")]
    return classifier, cases


def _first_weights(name: str, sizes: int | Sequence[int]) -> str:
    size = int(np.ravel(sizes)[0]) if name in BACKBONES else 28  # as stored. No built-in weight depends on it
    return fingerprint_of(*load_network(name, 0, size), size, "float32")


class CaseSource:
    """Reading the encoder is quick, and shows bad input. Encoding waits until it is needed."""

    def __init__(self, study: Study, trainer: Trainer, data: Dataset) -> None:
        self._study, self._trainer, self.dataset = study, trainer, data
        has_pixels = data.images is not None
        require(
            has_pixels or not (study.fine_tuning.enabled or study.deferral.backbone.name),
            f"{data.name} has no pixels to train a network on.",
        )
        require(
            data.has_features or not any(path.startswith("embedding.") for path in study.sweep),
            f"{data.name} has no embedding to sweep.",
        )
        known = slice(data.rows("test").start)
        self._labels = Labels(data.labels[known], data.splits[known] > 0, len(data.classes))
        encoder = Encoder(study.encoder, devices=study.engine.devices) if has_pixels else None
        self.frozen = Encoded(data.images if has_pixels else data.features, encoder, study.cache)

    def fingerprint(self, config: Mapping[str, Any]) -> str:
        """Of the data, and of the first weights of the networks that a resolved config names."""
        data, encoder = self.dataset, self.frozen.encoder
        if (
            config["dataset"] == IMAGENET16H and data.shift is not None
        ):  # its stored digests are of these alone
            people = as_cohort(data, np.arange(len(data.reviewers)))
            return digest(data.labels, data.probabilities, data.shift, data.sizes, *people)
        if data.ids is not None:
            reviews = data.reviews.case, data.reviews.expert, data.reviews.answer
            names = data.ids.tolist(), data.classes, data.reviewers
            further = [data.features, data.probabilities, data.groups, data.shift, *names, *reviews]
        else:
            further = [*map(data.answers_of, data.reviewers), *data.attributes.values()]
        networks = [
            _first_weights(name, config[re.sub("(error_)?backbone.*", "backbone.size", path)])
            for path, names in config.items()
            if names and path.endswith(("backbone.name", "error_backbone"))
            for name in ([names] if isinstance(names, str) else filter(None, names))
        ]
        weights = encoder and encoder.fingerprint
        return digest(data.images, data.labels, data.subclasses, data.sizes, weights, *further, *networks)

    @property
    def features(self) -> np.ndarray:
        """The encoder's or the user's, or else the classifier's log-probabilities."""
        return self.frozen.features if self.dataset.has_features else self._given.cases.features

    def embedded(self, planned: Sequence[PlannedEmbedding]) -> dict[PlannedEmbedding, Embedded]:
        """Trains them all together, after any networks that they need."""
        if not self.dataset.has_features:
            return {each: self._embedded(each.seed, None, None) for each in planned}
        encoded, alone = functools.cache(self._encoded), functools.cache(self._trained_alone)
        jobs = [
            EmbeddingJob(each.name, each.seed, each.study.embedding, encoded(each.fine_tuning))
            for each in planned
        ]
        return {
            each: self._embedded(each.seed, embedding, alone(each.classifier) if each.classifier else None)
            for each, embedding in zip(
                planned, train_embeddings(jobs, self._labels, self._trainer), strict=True
            )
        }

    def _embedded(self, seed: int, embedding: Embedding | None, alone: np.ndarray | None) -> Embedded:
        study, data, known = self._study, self.dataset, self._labels
        if embedding:
            encoded, cases = embedding.encoded, embedding.cases(embedding.encoded, data.labels)
            to_defer = self._to_defer(embedding, cases, alone)
        else:
            encoded, cases, to_defer = self._of_probabilities, self._given.cases, self._given
        pool = pool_of(cases.at(data.rows("train")), encoded, embedding, study.needed_views, study.views)
        known_cases, groups = take((to_defer.cases, data.groups), slice(len(known.labels)))
        return Embedded(seed, cases, pool, to_defer, KnownCases(known_cases, known.is_validation, groups))

    def _to_defer(self, embedding: Embedding, cases: Cases, alone: np.ndarray | None) -> Classified:
        """The classifier that experts are weighed against. Predictors always get the embedding's own."""
        study, data, calibration = self._study, self.dataset, self._study.pipeline.calibration
        if alone is not None:
            return Classified(cases.replace(log_probs=alone))
        as_fit_does = data.is_folder and calibration == "matrix" and not study.fine_tuning.enabled
        if data.probabilities is not None or as_fit_does:
            return self._given
        classifier: Classifier = embedding.classifier
        if calibration != "temperature":
            classifier, cases = _calibrate(calibration, embedding.outputs(embedding.encoded), data)
        return Classified(cases.without_images(), lambda encoded: classifier(embedding.outputs(encoded)))

    @functools.cached_property
    def _given(self) -> Classified:
        """Under the folder's own input, with no embedding model."""
        data, calibration = self.dataset, self._study.pipeline.calibration
        # One temperature needs no more than the validation split. A matrix takes all that it can trust.
        trusts_training, features = calibration == "matrix", None
        if data.probabilities is not None:
            correct = data.probabilities.argmax(axis=1) == data.labels
            trusts_training &= not seems_trained_on(correct, data.splits == 0, data.splits == 1)
        if data.has_features:
            standardise = Standardiser.fit(self.frozen.features[data.rows("train")])
            features = standardise(self.frozen.features)
        inputs = InputArrays(data.probabilities, features)
        classifier, cases = _calibrate(calibration, inputs, data, trusts_training)
        return Classified(cases, lambda other: classifier(InputArrays(features=standardise(other.features))))

    @functools.cached_property
    def _of_probabilities(self) -> Encoded:
        return self.frozen.replace(inputs=self.features)

    def _encoded(self, tuning: PlannedTraining | None) -> Encoded:
        if tuning is None:
            return self.frozen
        return fine_tuned(
            self.frozen, self._labels, self._study.fine_tuning, tuning.seed, self._trainer, tuning.stage
        )

    def _trained_alone(self, planned: PlannedTraining) -> np.ndarray:
        """The network's log-probabilities."""
        training, data = self._study.deferral, self.dataset
        network = training.backbone, training.optimizer, training.batch_size
        train = take((data.images, data.labels), data.rows("train"))
        encoder, head = train_classifier(
            self._trainer, planned.stage, planned.seed, *network, train, len(data.classes)
        )
        outputs = InputArrays(logits=head(encoder.encode(data.images)))
        return _calibrate(self._study.pipeline.calibration, outputs, data)[1].log_probs
