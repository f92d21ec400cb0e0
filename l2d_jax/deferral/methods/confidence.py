"""The baseline that defers where the classifier is unsure, whoever the expert is."""

import jax.numpy as jnp
from jax import Array

from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context
from l2d_jax.core.surrogates import confidence_score
from l2d_jax.deferral.method import Decision, Panel, Training, Traits
from l2d_jax.training.pytree import pytree_dataclass


@pytree_dataclass
class Confidence(Traits):
    """Scores a case by the panel's overall accuracy less the classifier's confidence. Nothing is trained."""

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        right, seen = jnp.sum(panel.correct, where=panel.observed), panel.observed.sum()
        smoothed_accuracy = (right + 1) / (seen + 2)
        return None, smoothed_accuracy

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        scores = confidence_score.cases_last(cases.log_probs.T, jnp.full((1, len(cases.log_probs)), state))
        return Decision(cases.log_probs.argmax(axis=1), scores)
