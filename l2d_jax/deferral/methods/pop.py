"""L2D-Pop (Tailor et al., AISTATS 2024): a rejector that adapts to an expert through their context."""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from l2d_jax.core.arrays import Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.method import Batch, Decision, Panel, Training, Traits, classify, init_classifier
from l2d_jax.deferral.methods.adapting import sample_contexts
from l2d_jax.deferral.methods.surrogates import OneVsAll, Softmax, Surrogate
from l2d_jax.networks.context import ContextRejector
from l2d_jax.settings import static, traced
from l2d_jax.training.health import MOST_GROWTH, size_of
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome


@pytree_dataclass
class PopQI(Traits):
    """Query-independent: an expert is one vector, the mean over their context."""

    surrogate: Literal["softmax", "one_vs_all"] = static("softmax")
    width: int = static(128, 1)
    sampled_experts: int = static(4, 1)  # for each minibatch
    summary: ClassVar[Literal["mean", "attention", "none"]] = "mean"
    adapts: ClassVar[bool] = True

    @property
    def _surrogate(self) -> Surrogate:
        return Softmax() if self.surrogate == "softmax" else OneVsAll()

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        rejector = ContextRejector(self.summary, self.width)
        return {
            "classifier": init_classifier(training.train_classifier, key, cases),
            "rejector": rejector.init(key, cases.features, take(panel.contexts, np.s_[0, :1])),
        }, None

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        sampled = sample_contexts(batch, self.sampled_experts, *jax.random.split(batch.key))
        return Outcome(self._losses(params, batch.cases, *sampled).mean())

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        class_logits = self._class_logits(params, cases)

        def defer_logits_for(expert_context: Context) -> Array:
            return self._defer_logits(self._adapted(params, expert_context), cases, expert_context)[0]

        # One expert at a time: attention over every query and every expert at once would not fit.
        defer_logits = jax.lax.map(defer_logits_for, take(context, np.s_[:, None]))
        return self._surrogate.decision(class_logits, defer_logits)

    def _adapted(self, params: Tree, context: Context) -> Tree:
        return params

    def _losses(self, params: Tree, cases: Cases, context: Context, correct: Array, observed: Array) -> Array:
        """[expert, case], with each expert as a panel of one."""
        class_logits = self._class_logits(params, cases)
        defer_logits = self._defer_logits(params, cases, context)[:, None]
        per_expert = jax.vmap(self._surrogate.losses, in_axes=(None, 0, None, 0, 0))
        return per_expert(class_logits, defer_logits, cases.labels, correct[:, None], observed[:, None])

    def _class_logits(self, params: Tree, cases: Cases) -> Array:
        class_start, _ = self._surrogate.start(cases.log_probs.T)
        return classify(params["classifier"], cases, class_start)

    def _defer_logits(self, params: Tree, cases: Cases, context: Context) -> Array:
        rejector = ContextRejector(self.summary, self.width)
        return jnp.asarray(rejector.apply(params["rejector"], cases.features, context))


@pytree_dataclass
class PopQC(PopQI):
    """Query-conditioned: each query attends to the context's items that resemble it."""

    summary = "attention"


@pytree_dataclass
class PopFinetune(PopQI):
    """Trains for the average expert. Each new expert's rejector takes gradient steps from there."""

    adapt_steps: int = static(20, 0)
    adapt_rate: float = traced(0.1)
    summary = "none"

    def _adapted(self, params: Tree, context: Context) -> Tree:
        def context_loss(rejector: Tree) -> Array:
            adapted = params | {"rejector": rejector}
            losses = self._losses(adapted, context.cases.at(0), context, context.correct, context.observed)
            return (losses * context.observed).sum() / jnp.maximum(context.observed.sum(), 1)

        def gradient_step(_: int, rejector: Tree) -> Tree:
            grads = jax.grad(context_loss)(rejector)
            return jax.tree.map(lambda weight, grad: weight - self.adapt_rate * grad, rejector, grads)

        rejector = jax.lax.fori_loop(0, self.adapt_steps, gradient_step, params["rejector"])
        # Exploded weights can give finite scores, which would pass for a result.
        has_exploded = size_of(rejector, jnp) > MOST_GROWTH * size_of(params["rejector"], jnp)
        return params | {
            "rejector": jax.tree.map(lambda each: jnp.where(has_exploded, jnp.nan, each), rejector)
        }
