"""Identity-free deferral (Strong et al., ICLR 2026). Nothing here depends on a class's index."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from l2d_jax.core.arrays import Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.ifd import Profile, ifd_loss, role_state
from l2d_jax.core.reviews import Context
from l2d_jax.core.surrogates import logit_gap_score
from l2d_jax.deferral.method import Batch, Decision, Panel, Training, Traits, classify, init_classifier
from l2d_jax.deferral.methods.adapting import profile, sample_experts
from l2d_jax.networks.heads import MLP
from l2d_jax.settings import static, traced
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome

# Brings the six numbers of the role state to about unit range. A variance is at most the flat prior's, 1/12.
CENTRE = np.array([0.5, 0.5, 0.5, 0.0, 0.5, 0.0], np.float32)
SCALE = np.array([4.0, 4.0, 4.0, 24.0, 4.0, 24.0], np.float32)


@pytree_dataclass
class IFD(Traits):
    alpha: float = traced(1.0)  # standard deviations off the mean in the lower confidence bound
    width: int = static(32, 1)  # of the rejector's two hidden layers
    sampled_experts: int = static(8, 1)  # for each minibatch
    adapts: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = False
    reads_priors: ClassVar[bool] = True
    reads_context_features: ClassVar[bool] = False

    @property
    def _rejector(self) -> MLP:
        return MLP((self.width, self.width, 1))

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        return {
            "classifier": init_classifier(training.train_classifier, key, cases),
            "rejector": self._rejector.init(key, jnp.zeros((6, 1))),
        }, None

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        log_probs = self._log_probs(params, batch.cases)
        sampled = sample_experts(batch.key, len(batch.panel.correct), self.sampled_experts)
        posteriors = profile(take(batch.panel.contexts, 0))
        profiles = take(posteriors, sampled).moments
        defer_logits = self._defer_logits(params, log_probs, profiles)
        per_expert = jax.vmap(ifd_loss.cases_last, in_axes=(None, 0, None, 0, None))
        return Outcome(per_expert(log_probs, defer_logits, batch.cases.labels, profiles, self.alpha).mean())

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        assert context is not None
        log_probs = self._log_probs(params, cases)

        def defer_logits_for(expert: Profile) -> Array:
            return self._defer_logits(params, log_probs, take(expert, None))[0]

        # One expert at a time, or the rejector's hidden layers would grow with their number.
        defer_logits = jax.lax.map(defer_logits_for, profile(context).moments)
        return Decision(log_probs.argmax(axis=0), logit_gap_score(log_probs, defer_logits))

    def _log_probs(self, params: Tree, cases: Cases) -> Array:
        # Normalised, because the rejector sees only probabilities and could not follow a shift of the logits.
        return jax.nn.log_softmax(classify(params["classifier"], cases), axis=0)

    def _defer_logits(self, params: Tree, log_probs: Array, profiles: Profile) -> Array:
        """[expert, case], from one pass of the rejector over all pairs."""
        probs = jnp.exp(jax.lax.stop_gradient(log_probs))
        states = jax.vmap(role_state.cases_last, in_axes=(None, 0), out_axes=1)(probs, profiles)
        inputs = (states - CENTRE[:, None, None]) * SCALE[:, None, None]
        return jnp.asarray(self._rejector.apply(params["rejector"], inputs))[0]
