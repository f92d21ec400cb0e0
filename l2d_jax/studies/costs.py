"""Estimates of what a training takes, from its settings alone, so that every worker gets the same ones."""

from typing import Any, NamedTuple, cast

from l2d_jax.datasets.dataset import Dataset
from l2d_jax.deferral.method import AnyMethod, Trainable, Training
from l2d_jax.deferral.over_backbone import backbone_of
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.embedding.encoder import PIXELS
from l2d_jax.embedding.model import EmbeddingSettings
from l2d_jax.expertise.predictors.ssl import EmbeddingCoMatch, EmbeddingNN
from l2d_jax.networks.sizes import NetworkSize, network_size
from l2d_jax.studies.study import Study

_WITH_GRADIENTS = 3  # times the forward pass
_NUMBERS_A_WEIGHT = 4  # itself, its gradient and the optimiser's state
_NUMBERS_AN_ACTIVATION = 2  # before and after its normalisation
_CLASSES, _CONTEXT_ITEMS = 16, 128  # typical, since the data is not read
_GATHER = 8  # reading a number from a random row takes about as long as so many multiply-adds


class Cost(NamedTuple):
    steps: int = 0
    multiply_adds: float = 0.0
    bytes: float = 0.0  # on the device, besides the data
    common_multiply_adds: float = 0.0  # done once for all the trainings of a stage that one worker has
    narrowed: float = 0.0  # the bytes that an accelerator saves by computing in bfloat16

    @property
    def accelerator_bytes(self) -> float:
        return self.bytes - self.narrowed


def of_network(backbone: Backbone, steps: int, images: int) -> Cost:
    size = network_size(backbone.name, backbone.size)
    activations = _NUMBERS_AN_ACTIVATION * images * size.activations
    return Cost(
        steps,
        _WITH_GRADIENTS * steps * images * size.multiply_adds,
        4 * (_NUMBERS_A_WEIGHT * size.parameters + activations),
        narrowed=0 if backbone.precision == "float32" else 2 * activations,
    )


def of_embedding(study: Study, settings: EmbeddingSettings) -> Cost:
    weights = encoder_size(study).features * (settings.width or _CLASSES) + settings.width * _CLASSES
    return _of_head(settings.optimizer.steps, settings.batch_size, weights, encoder_size(study).features)


def of_predictor(study: Study, predictor: Any) -> Cost:
    if not isinstance(predictor, EmbeddingNN):
        return Cost()
    (labelled, unlabelled), steps = predictor.batch_sizes, predictor.optimizer.steps
    views, width = unlabelled * len(predictor.kinds), embedding_width(study)
    if backbone := getattr(predictor, "backbone", None):
        return of_network(backbone, steps, labelled + views)
    weights = width
    if isinstance(predictor, EmbeddingCoMatch):
        neighbours = (predictor.queue_batches + 1) * unlabelled // len(predictor.kinds)
        weights += width * predictor.projection_hidden + neighbours * predictor.projection_width
    head = _of_head(steps, labelled + views, weights, width)
    is_fresh = views and study.views.source == "fresh"
    a_case = encoder_size(study).multiply_adds if is_fresh else _GATHER * width
    return head._replace(
        multiply_adds=head.multiply_adds + steps * labelled * a_case,
        common_multiply_adds=steps * views * a_case,
    )


def of_method(study: Study, method: AnyMethod, training: Training) -> Cost:
    if not isinstance(method, Trainable):
        return Cost()
    steps, experts = training.optimizer.steps, getattr(method, "sampled_experts", 1)
    items = experts * _CONTEXT_ITEMS if method.adapts and method.reads_context_features else 0
    if training.backbone.name:
        return of_network(backbone_of(cast(Trainable, method), training), steps, training.batch_size + items)
    width, hidden = embedding_width(study), getattr(method, "width", training.hidden)
    weights = width * _CLASSES + (
        width * hidden + 4 * experts * hidden**2 if items else width * training.hidden
    )
    return _of_head(steps, training.batch_size + items, weights, width)


def embedded_bytes(study: Study, data: Dataset) -> int:
    """Of one seed's embeddings, with those of the views."""
    views = 0 if study.views.source == "fresh" else len(study.needed_views) * study.views.draws
    return 4 * (len(data.labels) + views * study.views.count(data.sizes[0])) * embedding_width(study)


def encoder_size(study: Study) -> NetworkSize:
    if study.encoder.name == PIXELS:
        return NetworkSize(3 * 32**2, 0, 3 * 32**2, 0)
    return network_size(study.encoder.name, study.encoder.size)


def embedding_width(study: Study) -> int:
    return study.embedding.width or encoder_size(study).features


def _of_head(steps: int, rows: int, weights: int, width: int) -> Cost:
    return Cost(
        steps, _WITH_GRADIENTS * steps * rows * weights, 4 * (_NUMBERS_A_WEIGHT * weights + rows * width)
    )
