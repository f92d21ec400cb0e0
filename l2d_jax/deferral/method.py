"""What a deferral method is: a few pure functions on a dataclass of settings."""

from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arrays import Array, Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownCases, KnownExperts
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.router import Router
from l2d_jax.embedding.backbone import Backbone
from l2d_jax.networks.heads import Head
from l2d_jax.settings import static
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome


@pytree_dataclass
class Training:
    """The settings that every method shares, so that none has an advantage.

    Attributes:
      hidden: the width of a hidden layer under a fixed panel's deferral logits; 0 for none.
      train_classifier: whether methods that train the classifier jointly may do so. If not, they work over
        its fixed probabilities.
      from_scratch: whether they then start it from nothing, and not from the classifier trained alone.
      backbone: if it is named, each run trains this network on the images, in place of using the embedding.
      error_backbone: the name of another for the methods that leave the classifier as it is.
    """

    optimizer: Optimizer = Optimizer(steps=1000, learning_rate=5e-4)
    batch_size: int = static(256, 1)
    hidden: int = static(0, 0)
    train_classifier: bool = static(True)
    from_scratch: bool = static(False)
    backbone: Backbone = Backbone()
    error_backbone: str = static("")


@pytree_dataclass
class Panel:
    """What is known of the experts that a method trains with.

    Attributes:
      correct, observed: [expert, case].
      contexts: [draw, expert, item], for methods that adapt. Draw 0 is each expert's own context. Further
        draws come from their answered cases, and keep a network from learning the contexts by heart.
    """

    correct: Array
    observed: Array
    contexts: Context | None = None

    @property
    def accuracy(self) -> Array:
        """Of all the answers, smoothed."""
        return (jnp.sum(self.correct, where=self.observed) + 1) / (self.observed.sum() + 2)


class Batch(NamedTuple):
    cases: Cases
    panel: Panel  # at these cases
    key: Array
    starts_epoch: Array
    rows: Array = None  # of these cases, as the contexts number them


class Decision(NamedTuple):
    prediction: Array  # [case], the model's class
    scores: Array  # [expert, case], or one row for all: the higher, the more is gained by deferring
    p_model: Array = None  # [case], if a score is the chance that the expert is right less this


class Traits(Protocol):
    """What the path needs to know of a method. One that inherits this gets the usual answers."""

    adapts: ClassVar[bool] = False  # it serves experts that it never trained with, from their contexts
    reads_answers: ClassVar[bool] = True  # training reads answers beyond the contexts
    reads_context_features: ClassVar[bool] = True  # if it only counts answers, it gets longer contexts
    reads_priors: ClassVar[bool] = False  # experts' self-assessments reach it, through a profile
    reads_weights: ClassVar[bool] = False  # a review counts by its weight, so recent ones can count for more
    can_learn_answers: ClassVar[bool] = False  # its router can weigh answers, and it then needs no labels


class Method(Traits, Protocol):
    def init(self, training: Training, key: jax.Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        """Parameters and untrained state, from a few example cases and the whole panel."""

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision: ...


@runtime_checkable
class Trainable(Method, Protocol):
    """A method that takes gradient steps. Any other is fitted by its `init` alone."""

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome: ...


@runtime_checkable
class SparseMethod(Traits, Protocol):
    """A method that learns from the reviews as they are, with no dense panel. Its scores are margins."""

    def fit_reviews(
        self, known: KnownCases, experts: KnownExperts, caution: float, learns_answers: bool
    ) -> Router: ...


AnyMethod = Method | SparseMethod


def trains_classifier(method: Method, training: Training) -> bool:
    return (
        training.train_classifier
        and isinstance(method, Trainable)
        and getattr(method, "trains_classifier", True)
    )


def at_start(method: Method, training: Training, cases: Cases) -> Cases:
    """Under the classifier that the method starts from. One over a backbone always starts from nothing."""
    if not ((training.from_scratch or training.backbone.name) and trains_classifier(method, training)):
        return cases
    return cases.replace(log_probs=np.full(cases.log_probs.shape, -np.log(cases.classes), np.float32))


def init_classifier(trainable: bool, key: jax.Array, cases: Cases) -> Tree:
    return Head(cases.classes).init(key, cases.features) if trainable else None


def classify(params: Tree, cases: Cases, start: jax.Array | None = None) -> jax.Array:
    """Class logits [class, case]: those of the classifier trained alone, plus a linear correction.

    The correction starts at zero, so joint training begins from a trained classifier, and needs few steps.
    """
    start = cases.log_probs.T if start is None else start
    return start if params is None else start + jnp.asarray(Head(cases.classes).apply(params, cases.features))
