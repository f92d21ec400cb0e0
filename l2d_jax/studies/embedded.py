"""A study's data as cases: encoded once, and embedded for each seed."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from l2d_jax.core.arrays import take
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownCases
from l2d_jax.datasets.dataset import Dataset, split_rows
from l2d_jax.datasets.people import as_cohort
from l2d_jax.deferral.method import Training
from l2d_jax.embedding.backbone import Backbone, FineTuning
from l2d_jax.embedding.backbone_training import train_classifier
from l2d_jax.embedding.cache import cached_features
from l2d_jax.embedding.classifier import (
    Calibration,
    Classifier,
    InputArrays,
    fit_classifier,
    seems_trained_on,
)
from l2d_jax.embedding.encoder import Encoder, EncoderSettings
from l2d_jax.embedding.model import EmbeddingModel, Standardiser, train_embeddings
from l2d_jax.embedding.views import perturb
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Pool
from l2d_jax.files import digest
from l2d_jax.studies.study import IMAGENET16H, Row, Study
from l2d_jax.training.trainer import Trainer


class Embedded(NamedTuple):
    row: Row  # the seed, and the embedding's swept settings
    cases: Cases  # of all splits, as the predictors get them
    pool: Pool
    to_defer: Cases  # as the deferral methods get them: with images only if those train on them
    embed: Callable[[np.ndarray], Cases] | None = None  # such cases, from the encoder's features
    groups: np.ndarray | None = None  # [case], where cases come in groups

    def known(self, sizes: tuple[int, int, int]) -> KnownCases:
        """The training and validation cases."""
        count = split_rows(sizes, "test").start
        groups = None if self.groups is None else self.groups[:count]
        return KnownCases(self.to_defer.at(slice(count)), np.arange(count) >= sizes[0], groups)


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
    return classifier, cases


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
        encoder = Encoder(study.encoder, devices=study.engine.devices) if has_pixels else None
        self.frozen = _Encoded(study, trainer, data, encoder, study.seeds)

    def fingerprint(self, config: Mapping[str, Any]) -> str:
        """Of the data, and of the first weights of the networks that a resolved config names."""
        data, encoder = self.dataset, self.frozen.encoder
        if config["dataset"] == IMAGENET16H and data.shift is not None:  # as the first release took it
            people = as_cohort(data, np.arange(len(data.reviewers)))
            return digest(data.labels, data.probabilities, data.shift, data.sizes, *people)
        if data.ids is not None:
            reviews = data.reviews.case, data.reviews.expert, data.reviews.answer
            names = data.ids.tolist(), data.classes, data.reviewers
            further = [data.features, data.probabilities, data.groups, data.shift, *names, *reviews]
        else:
            further = [*map(data.answers_of, data.reviewers), *data.attributes.values()]
        networks = [
            Encoder(EncoderSettings(name, 28)).fingerprint
            for path, names in config.items()
            if names and path.endswith(("backbone.name", "error_backbone"))
            for name in ([names] if isinstance(names, str) else filter(None, names))
        ]
        weights = encoder and encoder.fingerprint
        return digest(data.images, data.labels, data.subclasses, data.sizes, weights, *further, *networks)

    @property
    def features(self) -> np.ndarray:
        """The encoder's or the user's, or else the classifier's log-probabilities."""
        return self.frozen.features if self.dataset.has_features else self._given[0].features

    def embedded(self, seed: int) -> Iterator[Embedded]:
        study, data = self._study, self.dataset
        # A given context stands for independent cases. A whole log's groups count, as they do in `fit`.
        groups = data.groups if study.pipeline.context == "all" else None
        if not data.has_features:
            cases, _ = self._given
            views = _perturbed(study, cases.features[view_rows(study, data.sizes[0])])
            pool = Pool(
                cases.at(data.rows("train")), {view: np.stack(draws) for view, draws in views.items()}
            )
            yield Embedded({"seed": seed}, cases, pool, cases, groups=groups)
            return
        encoded = self._fine_tuned(seed) if study.fine_tuning.enabled else self.frozen
        alone = self._trained_alone(seed) if study.deferral.backbone.name else None
        for values, _ in study.variants("embedding."):
            row = {"seed": seed} | values
            model = encoded.models[study.run_name(row)]
            outputs = InputArrays(**model(encoded.features)._asdict())
            # The predictors get the paper's embedding model with its temperature, as they do in `impute`.
            classifier, to_defer = _calibrate("temperature", outputs, data)
            cases = dataclasses.replace(to_defer, images=data.images)
            embed: Callable[[np.ndarray], Cases] = functools.partial(_embed, model, classifier)
            if alone is not None:
                to_defer = dataclasses.replace(cases, log_probs=alone)
            elif self._classifies_as_fit_does:
                to_defer, embed = self._given
            elif study.pipeline.calibration != "temperature":
                classifier, to_defer = _calibrate(study.pipeline.calibration, outputs, data)
                embed = functools.partial(_embed, model, classifier)
            pool = encoded.pool(model, cases.at(data.rows("train")))
            yield Embedded(row, cases, pool, to_defer, embed, groups)

    @property
    def _classifies_as_fit_does(self) -> bool:
        study, data = self._study, self.dataset
        from_features = study.pipeline.calibration == "matrix" and not study.fine_tuning.enabled
        return data.probabilities is not None or (data.is_folder and from_features)

    @functools.cached_property
    def _given(self) -> tuple[Cases, Callable[[np.ndarray], Cases]]:
        """The cases under the folder's own input, with no embedding model, and such cases from features."""
        data, calibration = self.dataset, self._study.pipeline.calibration
        # One temperature needs no more than the validation split. A matrix takes all that it can trust.
        trusts_training, features = calibration == "matrix", None
        if data.probabilities is not None:
            correct = data.probabilities.argmax(axis=1) == data.labels
            trusts_training &= not seems_trained_on(correct, data.splits == 0, data.splits == 1)
        if data.has_features:
            standardise = Standardiser.fit(self.frozen.features[data.rows("train")])
            features = standardise(self.frozen.features)
        classifier, cases = _calibrate(
            calibration, InputArrays(data.probabilities, features), data, trusts_training
        )
        return cases, lambda encoded: classifier(InputArrays(features=standardise(encoded)))

    def _fine_tuned(self, seed: int) -> "_Encoded":
        study, tuning = self._study, self._study.fine_tuning
        backbone = Backbone(study.encoder.name, study.encoder.size, tuning.precision)
        encoder, _ = self._train(seed, "fine_tuning", backbone, tuning)
        return _Encoded(study, self._trainer, self.dataset, encoder, [seed])

    def _trained_alone(self, seed: int) -> np.ndarray:
        """The log-probabilities of the deferral methods' own network, trained without an expert."""
        training, data = self._study.deferral, self.dataset
        encoder, head = self._train(seed, "classifier", training.backbone, training)
        outputs = InputArrays(logits=head(encoder.encode(data.images)))
        return _calibrate(self._study.pipeline.calibration, outputs, data)[1].log_probs

    def _train(
        self, seed: int, stage: str, backbone: Backbone, schedule: FineTuning | Training
    ) -> tuple[Encoder, Callable[[np.ndarray], np.ndarray]]:
        data, rows = self.dataset, self.dataset.rows("train")
        train = data.images[rows], data.labels[rows]
        with self._trainer.lock(stage := f"seed_{seed}/{stage}"):
            return train_classifier(
                self._trainer,
                stage,
                seed,
                backbone,
                schedule.optimizer,
                schedule.batch_size,
                train,
                len(data.classes),
            )


class _Encoded:
    """The data under one encoder, or with the user's features, and with these seeds' embedding models."""

    def __init__(
        self, study: Study, trainer: Trainer, dataset: Dataset, encoder: Encoder | None, seeds: Sequence[int]
    ) -> None:
        self._study, self._trainer, self._data, self._seeds = study, trainer, dataset, seeds
        self.encoder, self._rows = encoder, view_rows(study, dataset.sizes[0])

    def encode(self, images: np.ndarray, view: str = "plain", draw: int = 0) -> np.ndarray:
        assert self.encoder is not None
        return cached_features(self._study.cache / "features", self.encoder, images, view, draw)

    @functools.cached_property
    def features(self) -> np.ndarray:
        return self.encode(self._data.images) if self._data.features is None else self._data.features

    @functools.cached_property
    def models(self) -> dict[str, EmbeddingModel]:
        runs = {
            self._study.run_name({"seed": seed} | values): (seed, variant.embedding)
            for seed in self._seeds
            for values, variant in self._study.variants("embedding.")
        }
        data, train = self._data, self._data.rows("train")
        features = self.features[train]
        with self._trainer.lock("embedding"):
            return train_embeddings(runs, features, data.labels[train], len(data.classes), self._trainer)

    def pool(self, model: EmbeddingModel, cases: Cases) -> Pool:
        def fresh(rows: np.ndarray, view: str, step: int) -> np.ndarray:
            assert self.encoder is not None
            distinct, places = np.unique(rows, return_inverse=True)  # the runs of a seed share many
            encoded = self.encoder.encode(self._data.images[distinct], view, step, distinct)
            return model(encoded[places]).features

        if self._study.views.source == "fresh" and self.encoder:
            return Pool(cases, {}, fresh, self._rows.stop)
        views = {
            view: np.stack([model(draw).features for draw in draws]) for view, draws in self._views.items()
        }
        return Pool(cases, views, None, self._rows.stop)

    @functools.cached_property
    def _views(self) -> dict[str, list[np.ndarray]]:
        study = self._study
        if study.views.source != "images" or self.encoder is None:
            return _perturbed(study, self.features[self._rows])
        images = self._data.images[self._rows]
        return {
            view: [self.encode(images, view, draw) for draw in range(study.views.draws)]
            for view in needed_views(study)
        }


def _perturbed(study: Study, features: np.ndarray) -> dict[str, list[np.ndarray]]:
    return {
        view: [perturb(features, view, draw, study.views) for draw in range(study.views.draws)]
        for view in needed_views(study)
    }


def _embed(model: EmbeddingModel, classifier: Classifier, features: np.ndarray) -> Cases:
    return classifier(InputArrays(**model(features)._asdict()))


def needed_views(study: Study) -> list[str]:
    return sorted({view for predictor in study.predictor.values() for view in predictor.views})


def view_rows(study: Study, training_cases: int) -> slice:
    return slice(min(study.views.cases or training_cases, training_cases))
