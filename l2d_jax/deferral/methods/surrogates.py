"""Methods that minimise a surrogate loss over class logits and a deferral logit for each expert."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit

from l2d_jax.core import surrogates
from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context, record
from l2d_jax.deferral.method import Batch, Decision, Panel, Training, Traits, classify, init_classifier
from l2d_jax.networks.heads import Head
from l2d_jax.settings import traced
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome

Loss = Callable[..., Array]  # with the arguments of those in `l2d_jax.losses`, and its settings as keywords
Score = Callable[[Array, Array], Array]  # (class logits, deferral logits) -> [expert, case]


def _apply_head(params: Tree, hidden: int, cases: Cases) -> Array:
    outputs = len(params["params"]["output_bias"])
    return jnp.asarray(Head(outputs, hidden).apply(params, cases.features))


@pytree_dataclass
class Surrogate(Traits):
    """A subclass names a loss, and its fields are that loss's keyword arguments.

    Where a loss estimates probabilities, its score is P(the expert is right) - P(the model is right).
    """

    per_case: ClassVar[Loss]
    trains_classifier: ClassVar[bool] = True

    @staticmethod
    def start(log_probs: Array) -> tuple[Array, Array | float]:
        """The class and deferral logits before training, on this loss's scale, from the classifier's."""
        return log_probs, 0.0

    @staticmethod
    def first_bias(accuracy: Array, /) -> Array:
        """The deferral logit that suits an expert's record. A few answers could not move it there in time."""
        return jnp.zeros_like(accuracy)

    @staticmethod
    def score(class_logits: Array, defer_logits: Array) -> Array:
        return surrogates.logit_gap_score(class_logits, defer_logits)

    @staticmethod
    def p_model(class_logits: Array) -> Array | None:
        """None if the score only ranks."""
        return None

    def decision(self, class_logits: Array, defer_logits: Array) -> Decision:
        scores = self.score(class_logits, defer_logits)
        return Decision(class_logits.argmax(axis=0), scores, self.p_model(class_logits))

    def losses(
        self, class_logits: Array, defer_logits: Array, labels: Array, correct: Array, observed: Array
    ) -> Array:
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values = type(self).per_case(class_logits, defer_logits, labels, correct, observed, **settings)
        chex.assert_shape(values, labels.shape, custom_message="A loss must return one value a case.")
        return values

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        rejector: Tree = Head(len(panel.correct), training.hidden).init(key, cases.features)
        right, seen = jnp.sum(panel.correct, axis=1, where=panel.observed), panel.observed.sum(axis=1)
        rejector["params"]["output_bias"] += self.first_bias(record(right, seen, panel.accuracy))[:, None]
        classifier = init_classifier(training.train_classifier and self.trains_classifier, key, cases)
        return {"classifier": classifier, "rejector": rejector}, None

    def logits(self, training: Training, params: Tree, cases: Cases) -> tuple[Array, Array]:
        class_start, defer_start = self.start(cases.log_probs.T)
        if params["classifier"] is not None and not training.hidden:
            # As one head, the two read the features once.
            joined_head = jax.tree.map(
                lambda *parts: jnp.concatenate(parts), params["classifier"], params["rejector"]
            )
            logits = _apply_head(joined_head, 0, cases)
            return class_start + logits[: cases.classes], defer_start + logits[cases.classes :]
        defer_logits = _apply_head(params["rejector"], training.hidden, cases)
        return classify(params["classifier"], cases, class_start), defer_start + defer_logits

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        logits = self.logits(training, params, batch.cases)
        per_case = self.losses(*logits, batch.cases.labels, batch.panel.correct, batch.panel.observed)
        return Outcome(per_case.mean())

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        return self.decision(*self.logits(training, params, cases))


@pytree_dataclass
class Softmax(Surrogate):
    alpha: float = traced(1.0)  # the weight of the class term where an expert is right
    per_case = staticmethod(surrogates.softmax_loss.cases_last)
    first_bias = staticmethod(jnp.log)
    score = staticmethod(surrogates.softmax_score.cases_last)
    p_model = staticmethod(surrogates.confidence)


@pytree_dataclass
class PiCCE(Surrogate):
    per_case = staticmethod(surrogates.picce_loss.cases_last)
    first_bias = staticmethod(jnp.log)
    score = staticmethod(surrogates.picce_score.cases_last)
    p_model = staticmethod(surrogates.confidence)


@pytree_dataclass
class OneVsAll(Surrogate):
    per_case = staticmethod(surrogates.one_vs_all_loss.cases_last)
    first_bias = staticmethod(logit)
    score = staticmethod(surrogates.one_vs_all_score.cases_last)

    @staticmethod
    def start(log_probs: Array) -> tuple[Array, float]:
        log_complement = jnp.log(jnp.maximum(-jnp.expm1(log_probs), 1e-6))
        return log_probs - log_complement, 0.0

    @staticmethod
    def p_model(class_logits: Array) -> Array:
        return jax.nn.sigmoid(class_logits.max(axis=0))


@pytree_dataclass
class AsymmetricSoftmax(Surrogate):
    per_case = staticmethod(surrogates.asymmetric_softmax_loss.cases_last)
    first_bias = staticmethod(logit)
    score = staticmethod(surrogates.asymmetric_softmax_score.cases_last)
    p_model = staticmethod(surrogates.confidence)

    @staticmethod
    def start(log_probs: Array) -> tuple[Array, Array]:
        return log_probs, surrogates.log_rest(log_probs)


@pytree_dataclass
class Realizable(Surrogate):
    alpha: float = traced(0.5, 0.0, 1.0)  # the weight of the team's term against the classifier's
    per_case = staticmethod(surrogates.realizable_loss.cases_last)


@pytree_dataclass
class MixtureOfExperts(Surrogate):
    per_case = staticmethod(surrogates.mixture_of_experts_loss.cases_last)
    score = staticmethod(surrogates.mixture_of_experts_score.cases_last)

    @staticmethod
    def start(log_probs: Array) -> tuple[Array, Array]:
        # The gate's score is all that routes, and a linear gate cannot work out the model's doubt for itself.
        return log_probs, jnp.maximum(surrogates.log_rest(log_probs), -5)


@pytree_dataclass
class TwoStage(Surrogate):
    per_case = staticmethod(surrogates.two_stage_loss.cases_last)
    first_bias = staticmethod(jnp.log)
    trains_classifier = False


@pytree_dataclass
class CompareConfidence(Surrogate):
    per_case = staticmethod(surrogates.compare_confidence_loss.cases_last)
    first_bias = staticmethod(logit)
    score = staticmethod(surrogates.compare_confidence_score.cases_last)
    p_model = staticmethod(surrogates.confidence)
    trains_classifier = False
