"""Variational inference for a logistic model with many Gaussian weights.

The posterior is a Gaussian for each weight. All means move together by a Newton step, since updating crossed
effects in turn converges slowly. Nothing is sampled, so the order of the observations cannot matter.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.sparse.linalg import cg

from l2d_jax.core.arrays import Array, Tree

# (weights, power) -> a logit for each observation, linear in the weights, with the inputs to that power.
Linear = Callable[[Tree, int], Array]

_STEP_SIZES = (1.0, 0.5, 0.2, 0.05, 0.0)
_SOLVER_STEPS = 20
_MOST_VARIANCE = 4.0  # answers that are all right would otherwise drive it up without end


@struct.dataclass
class Gaussian:
    mean: Tree
    variance: Tree

    def __add__(self, independent: "Gaussian") -> "Gaussian":
        return Gaussian(self.mean + independent.mean, self.variance + independent.variance)

    @property
    def shrinkage(self) -> Array:
        """The probit approximation: E sigmoid(z) is about sigmoid(shrinkage * mean)."""
        return jax.lax.rsqrt(1 + jnp.pi / 8 * self.variance)

    @property
    def probability(self) -> Array:
        return jax.nn.sigmoid(self.shrinkage * self.mean)


def improve(
    posterior: Gaussian, prior: Gaussian, linear: Linear, offset: Gaussian, correct: Array, count: Array
) -> Gaussian:
    """One step towards the posterior, given that each observation stands for `count` cases."""
    logit = offset + Gaussian(linear(posterior.mean, 1), linear(posterior.variance, 2))
    probability, shrinkage = logit.probability, logit.shrinkage
    curvature = count * shrinkage * probability * (1 - probability)

    def to_weights(values: Array, power: int) -> Tree:
        return jax.linear_transpose(lambda weights: linear(weights, power), posterior.mean)(values)[0]

    def over_prior_variance(weights: Tree) -> Tree:
        return jax.tree.map(jnp.divide, weights, prior.variance)

    def hessian_product(direction: Tree) -> Tree:
        of_data = to_weights(curvature * linear(direction, 1), 1)
        return jax.tree.map(jnp.add, of_data, over_prior_variance(direction))

    def posterior_variance(data_precision: Array, prior_variance: Array) -> Array:
        return 1 / (data_precision + 1 / prior_variance)

    variance = jax.tree.map(posterior_variance, to_weights(curvature, 2), prior.variance)
    deviation = jax.tree.map(jnp.subtract, posterior.mean, prior.mean)
    likelihood_gradient = to_weights(count * (correct - probability), 1)
    gradient = jax.tree.map(jnp.subtract, likelihood_gradient, over_prior_variance(deviation))

    def preconditioner(residual: Tree) -> Tree:
        return jax.tree.map(jnp.multiply, residual, variance)

    newton_step, _ = cg(hessian_product, gradient, M=preconditioner, maxiter=_SOLVER_STEPS, tol=1e-3)
    logit_change = linear(newton_step, 1)

    def loss_change(size: Array) -> Array:
        # Term by term, because a difference of two large sums would be lost to rounding.
        def penalty_change(start: Array, step: Array, prior_variance: Array) -> Array:
            return (size * step * (start + size * step / 2) / prior_variance).sum()

        before = jax.nn.softplus(shrinkage * logit.mean)
        after = jax.nn.softplus(shrinkage * (logit.mean + size * logit_change))
        of_data = (count * ((after - before) / shrinkage - correct * size * logit_change)).sum()
        of_prior = jax.tree.map(penalty_change, deviation, newton_step, prior.variance)
        return of_data + sum(jax.tree.leaves(of_prior))

    sizes = jnp.array(_STEP_SIZES)
    size = sizes[jax.lax.map(loss_change, sizes).argmin()]
    return Gaussian(
        jax.tree.map(lambda mean, step: mean + size * step, posterior.mean, newton_step), variance
    )


def learn_variance(
    mean: Array, variance: Array, prior: Array, initial: Array, component: Array, pseudo_count: float
) -> Array:
    """MacKay's update of the prior variance [column] of weights [group, column], drawn towards `initial`.

    Columns with the same `component` share one variance.
    """
    same_component = component[:, None] == component
    squares = jnp.sum(same_component * (mean**2).sum(axis=0), axis=1)
    well_determined = jnp.sum(same_component * (1 - variance / prior).sum(axis=0), axis=1)
    return jnp.minimum((squares + pseudo_count * initial) / (well_determined + pseudo_count), _MOST_VARIANCE)
