"""Identity-free deferral (Strong et al., ICLR 2026). Nothing here depends on a class's index."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from l2d_jax.core.arrays import Array
from l2d_jax.core.formulas import surrogates


class Profile(NamedTuple):
    """What is believed of an expert's accuracy in each class: mu_k and sigma_k^2.

    Attributes:
      mean: [class].
      variance: [class].

    >>> import jax.numpy as jnp
    >>> from l2d_jax import core
    >>> expert = core.Profile(mean=jnp.array([0.9, 0.5]), variance=jnp.array([0.01, 0.05]))
    >>> int(expert.mean.argmax())
    0
    """

    mean: Array
    variance: Array


class Beta(NamedTuple):
    """Beta(right, wrong), with classes along the last axis."""

    right: Array
    wrong: Array

    @property
    def mean(self) -> Array:
        return self.right / (self.right + self.wrong)

    @property
    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / (self.right + self.wrong + 1)

    @property
    def moments(self) -> Profile:
        return Profile(self.mean, self.variance)


FLAT_PRIOR = Beta(1, 1)


def count_answers(labels: Array, correct: Array, observed: Array, classes: int) -> tuple[Array, Array]:
    """Right answers and all answers, [..., class], from [..., item]. Only observed ones may be `correct`."""
    in_class = jax.nn.one_hot(labels, classes)
    right = jnp.sum(in_class * correct[..., None], axis=-2)
    seen = jnp.sum(in_class * observed[..., None], axis=-2)
    return right, seen


def beta_posterior(right: Array, seen: Array, prior: Beta = FLAT_PRIOR) -> Beta:
    return Beta(prior.right + right, prior.wrong + seen - right)


def role_state(probs: Array, profile: Profile) -> Array:
    """[6, case], from probabilities [class, case] and one expert's profile.

    Among tied best classes, the role goes to the one that the model finds likeliest. A tie that remains is
    averaged, since an argmax would settle it by index.
    """
    top_weights = _shared_maximum(probs)
    mean_at_top = (top_weights * profile.mean[:, None]).sum(axis=0)
    variance_at_top = (top_weights * profile.variance[:, None]).sum(axis=0)

    mean_at_best = profile.mean.max()
    candidate_probs = jnp.where((profile.mean == mean_at_best)[:, None], probs, -1)
    prob_at_best = candidate_probs.max(axis=0)
    is_best = candidate_probs == prob_at_best
    summed_variance = jnp.where(is_best, profile.variance[:, None], 0).sum(axis=0)
    variance_at_best = summed_variance / is_best.sum(axis=0, dtype=float)

    state = probs.max(axis=0), prob_at_best, mean_at_top, variance_at_top, mean_at_best, variance_at_best
    return jnp.stack(jnp.broadcast_arrays(*state))


def ifd_loss(
    class_logits: Array, defer_logits: Array, labels: Array, profile: Profile, alpha: float
) -> Array:
    """The softmax surrogate, with a weight from the profile for the answer. `defer_logits` is [case]."""
    lower_bound = jnp.maximum(profile.mean - alpha * jnp.sqrt(profile.variance), 0)
    class_weights = lower_bound * _shared_maximum(profile.mean)
    weights = class_weights[labels][None]
    return surrogates.softmax(class_logits, defer_logits[None], labels, weights, jnp.ones_like(weights, bool))


def _shared_maximum(values: Array) -> Array:
    """Weights along the first axis that sum to 1, spread evenly over the largest values."""
    is_largest = values == values.max(axis=0)
    return is_largest / is_largest.sum(axis=0)
