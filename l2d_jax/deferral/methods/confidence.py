"""The rules that need no training: a count of right answers, less the classifier's confidence."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context, record
from l2d_jax.core.surrogates import confidence, confidence_score
from l2d_jax.deferral.method import Decision, Panel, Training, Traits
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.training.pytree import pytree_dataclass


@pytree_dataclass
class Confidence(Traits):
    """By the panel's overall accuracy, so that it cannot tell experts apart."""

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        return None, panel.accuracy

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        scores = confidence_score.cases_last(cases.log_probs.T, self.p_expert(state, cases, context))
        return Decision(cases.log_probs.argmax(axis=1), scores, confidence(cases.log_probs.T))

    def p_expert(self, overall: Array, cases: Cases, context: Tree) -> Array:
        """[expert or 1, case]."""
        return jnp.full((1, len(cases.log_probs)), overall)


@pytree_dataclass
class ConfidenceBest(Confidence):
    """By each expert's overall accuracy in their context."""

    adapts: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = False
    reads_context_features: ClassVar[bool] = False

    def p_expert(self, overall: Array, cases: Cases, context: Tree) -> Array:
        accuracy = record(context.correct.sum(axis=1), context.observed.sum(axis=1), overall)
        return jnp.tile(accuracy[:, None], len(cases.log_probs))


@pytree_dataclass
class PlugIn(ConfidenceBest):
    """By the mean of each expert's profile, over the classes that the case may have."""

    reads_priors: ClassVar[bool] = True

    def p_expert(self, overall: Array, cases: Cases, context: Tree) -> Array:
        return jnp.matmul(profile(context).mean, jnp.exp(cases.log_probs.T), precision="highest")
