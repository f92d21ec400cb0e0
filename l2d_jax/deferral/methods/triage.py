"""Differentiable triage (Okati et al. 2021)."""

import jax
import jax.numpy as jnp
from jax import Array

from l2d_jax.backend.kernels import sort_keys
from l2d_jax.core import triage
from l2d_jax.core.arrays import Tree
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.method import Batch, Decision, Panel, Training, Traits, classify, init_classifier
from l2d_jax.errors import require
from l2d_jax.networks.heads import Head
from l2d_jax.settings import traced
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome


def assign(saving: Array, budget: float) -> Array:
    """Whether each case goes to the expert, from the float32 loss that this would save."""
    return triage.assignment(sort_keys(triage.positive_part(saving)), budget)


@pytree_dataclass
class Triage(Traits):
    """The classifier trains on the cases where it beats the expert, and a gate learns that assignment.

    The two share no weights, so the gate trains in the same pass, on the assignment as it settles.
    """

    budget: float = traced(1.0, 0.0, 1.0)  # the largest share of a batch that goes to the expert

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        require(len(panel.correct) == 1, f"triage serves one expert, not a panel of {len(panel.correct)}.")
        classifier = init_classifier(training.train_classifier, key, cases)
        gate = Head(1, training.hidden).init(key, cases.features)
        return {"classifier": classifier, "gate": gate}, classifier

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        cases, correct, observed = batch.cases, batch.panel.correct[0], batch.panel.observed[0]
        current = jax.lax.stop_gradient(params["classifier"])
        at_epoch_start = jax.tree.map(
            lambda new, old: jnp.where(batch.starts_epoch, new, old), current, state
        )
        saving = triage.saving(classify(at_epoch_start, cases), cases.labels, correct, observed)
        deferred = assign(saving, self.budget)
        class_logits, gate_logits = classify(params["classifier"], cases), self._gate(training, params, cases)
        classifier_loss, gate_loss = triage.losses(
            class_logits, gate_logits, cases.labels, deferred, batch.panel.observed
        )
        loss = classifier_loss.mean(where=~deferred) + gate_loss.mean()
        return Outcome(loss, at_epoch_start, {"deferred": deferred.mean()})

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        prediction = classify(params["classifier"], cases).argmax(axis=0)
        return Decision(prediction, self._gate(training, params, cases))

    def _gate(self, training: Training, params: Tree, cases: Cases) -> Array:
        return jnp.asarray(Head(1, training.hidden).apply(params["gate"], cases.features))
