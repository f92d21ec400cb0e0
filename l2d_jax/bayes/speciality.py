"""Each expert may have one class in which their logit is higher by a bonus that all experts share.

Gaussian effects alone shrink such a peak away. The bonus is learnt, and is small where nobody has a peak.
"""

import jax
import jax.numpy as jnp

from l2d_jax.bayes.variational import Gaussian
from l2d_jax.core.arrays import Array

_BONUSES = (0.0, 0.3, 0.6, 1.0, 1.4, 1.8, 2.3, 3.0, 4.0)  # equally likely beforehand


def bonus_logit(bonus: Array, evidence: Array) -> Gaussian:
    """[expert, class], from each class's log-odds of being the expert's speciality."""
    probability = jax.nn.softmax(evidence, axis=-1)
    return Gaussian(bonus * probability, bonus**2 * probability * (1 - probability))


def bonus_evidence(
    bonus: Array, other_logit: Gaussian, correct: Array, count: Array, cells: Array, variance_ratio: Array
) -> Array:
    """The log-likelihood [expert, class] that a bonus there gains.

    Args:
      other_logit: each review's logit without its cell's constant, and `cells` its place in [expert, class].
      variance_ratio: [expert, class], that constant's posterior variance over its prior variance. It is the
        share of a peak that the constant could not explain instead.
    """
    without_bonus = jax.nn.softplus(other_logit.shrinkage * other_logit.mean)
    with_bonus = jax.nn.softplus(other_logit.shrinkage * (other_logit.mean + bonus))
    gains = count * (correct * bonus - (with_bonus - without_bonus) / other_logit.shrinkage)
    return variance_ratio * jnp.bincount(cells, gains, length=variance_ratio.size).reshape(
        variance_ratio.shape
    )


def learn_bonus(
    other_logit: Gaussian, correct: Array, count: Array, cells: Array, variance_ratio: Array
) -> Array:
    """Its posterior mean."""

    def log_likelihood(bonus: Array) -> Array:
        evidence = bonus_evidence(bonus, other_logit, correct, count, cells, variance_ratio)
        return jax.nn.logsumexp(evidence, axis=1, b=1 / evidence.shape[1]).sum()

    bonuses = jnp.array(_BONUSES)
    return jax.nn.softmax(jax.lax.map(log_likelihood, bonuses)) @ bonuses
