"""Corrections to logits: a temperature, or softmax regression under a cross-validated ridge penalty.

Where labels are not known, `labels` is [case, class]: the log-likelihood of what is known under each label.
What is maximised is then the marginal likelihood.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # which loads `optimize` on first use: routing never needs it

from l2d_jax.core.arrays import Array
from l2d_jax.randomness import generator
from l2d_jax.training.lbfgs import minimise

FOLDS = 5
IMPOSSIBLE = np.float32(-1e4)  # a log-likelihood. Infinity would make gradients NaN
# Prior variances of a logit's share from the inputs. The first leaves the logits as good as alone.
_PRIOR_VARIANCES = (1e-4, 0.01, 0.04, 0.16, 0.64, 2.5, 10.0, 40.0, 160.0, 640.0)
# For a temperature, all hidden labels together count as so many true ones, since they tend to confirm it.
_ALL_HIDDEN_LABELS = 100
_SCALE_VARIANCE = 1.0  # of the factor on the logits, around 1


@dataclasses.dataclass(frozen=True)
class Correction:
    """Turns logits into `scale * logits + inputs @ weights + bias`."""

    scale: float
    weights: Array
    bias: Array

    def __call__(self, logits: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return np.float32(self.scale) * logits + inputs @ self.weights + self.bias


class _Problem(NamedTuple):
    logits: Array  # [class, case]
    design: Array  # [case, column]
    labels: Array
    trains_on: Array  # [model, case]: one model for each fold, and a last one for all


class _Fit(NamedTuple):
    """Under one penalty."""

    losses: np.ndarray  # [case], held out
    held_out_logits: np.ndarray  # [case, class]
    scale: float  # of the model for all cases, as are the weights
    weights: np.ndarray  # [column, class]


def assign_folds(groups: np.ndarray) -> np.ndarray:
    """Each case's fold, from its group's number."""
    return generator("folds").permutation(groups.max() + 1)[groups] % FOLDS


def is_hidden(labels: np.ndarray) -> np.ndarray:
    """[case], whether these log-likelihoods say something of its label, and yet leave it open."""
    return ((labels > IMPOSSIBLE / 2).sum(axis=1) > 1) & labels.any(axis=1)


def fit_temperature(
    logits: np.ndarray, labels: np.ndarray, usual: float = 1.0, deviation: float = 0.5
) -> float:
    """The likeliest divisor of the logits, if its logarithm has this `deviation` around the `usual` one's."""
    logits, weights = logits.astype(float), np.ones(len(labels))
    if labels.ndim == 2:
        hidden = is_hidden(labels)
        weights[hidden] = min(1, _ALL_HIDDEN_LABELS / max(hidden.sum(), 1))

    def loss(log_temperature: float) -> float:
        log_probs = scipy.special.log_softmax(logits / np.exp(log_temperature), axis=-1)
        if labels.ndim == 2:
            of_labels = scipy.special.logsumexp(log_probs + labels, axis=1)
        else:
            of_labels = log_probs[np.arange(len(labels)), labels]
        return ((log_temperature - np.log(usual)) / deviation) ** 2 / 2 - of_labels @ weights

    if not len(labels):
        return usual
    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-2, 3), method="bounded").x))


def fit_correction(
    logits: np.ndarray, inputs: np.ndarray, labels: np.ndarray, folds: np.ndarray, rank: int | None = None
) -> tuple[Correction, np.ndarray]:
    """The correction, and each case's corrected logits from a fit to the other folds.

    With a `rank`, it reads only so many principal axes of the inputs.
    """
    (count, classes), mean = logits.shape, inputs.mean(axis=0)
    centred = inputs - mean
    # On the principal axes the penalty is the same, and the curvature is nearly diagonal.
    axis_variance, axes = np.linalg.eigh((centred.T @ centred).astype(float) / count)
    total_variance = axis_variance.sum() or 1.0
    axis_variance, axes = axis_variance[::-1][:rank], axes[:, ::-1][:, :rank]
    axes = (axes / np.sqrt(total_variance)).astype(np.float32)
    design = np.column_stack([centred @ axes, np.ones(count, np.float32)])
    column_variance = np.append(axis_variance.clip(0) / total_variance, 1.0)
    # A parameter's unit comes from a rough curvature of the data's loss, and from that of its penalty.
    scale_unit = (0.03 * count * float(logits.var(axis=1).mean()) ** 0.5 + 1 / _SCALE_VARIANCE) ** -0.5
    weight_curvature = 0.3 * count / classes * column_variance
    problem = jax.device_put(_Problem(logits.T, design, labels, folds != np.arange(FOLDS + 1)[:, None]))

    scales, weights = np.zeros((FOLDS + 1, 1, 1)), np.zeros((FOLDS + 1, classes, design.shape[1]))
    best = None
    for prior_variance in _PRIOR_VARIANCES:
        units = scale_unit, (weight_curvature + 1 / prior_variance) ** -0.5
        scales, weights = minimise(_objective, (scales, weights), units, problem, prior_variance)
        held_out, losses = jax.device_get(_held_out(problem, scales, weights, folds))
        fit = _Fit(losses, held_out.T, 1 + scales[-1].item(), weights[-1].T)
        if best is None:
            best = fit
            continue
        # A looser penalty has to win by more than chance, so that a good classifier is left alone.
        gains = best.losses - losses
        standard_error = np.sqrt(count) * gains.std()
        if gains.sum() > 0.5 * standard_error:
            best = fit
        elif -gains.sum() > standard_error:
            break
    assert best is not None
    # A penalty that suits the directions of the weights leaves them too short, and the model underconfident.
    temperature = fit_temperature(best.held_out_logits, labels)
    axis_weights, intercept = best.weights[:-1] / temperature, best.weights[-1] / temperature
    correction = Correction(
        best.scale / temperature, axes @ axis_weights, intercept - mean @ axes @ axis_weights
    )
    return correction, best.held_out_logits / temperature


def _corrected(problem: _Problem, scales: Array, weights: Array) -> Array:
    return (1 + scales) * problem.logits + jnp.einsum("mkc,nc->mkn", weights, problem.design)


def _losses(logits: Array, labels: Array) -> Array:
    if labels.ndim == 2:
        return jax.nn.logsumexp(logits, axis=-2) - jax.nn.logsumexp(logits + labels.T, axis=-2)
    is_label = jnp.arange(logits.shape[-2])[:, None] == labels
    return jax.nn.logsumexp(logits, axis=-2) - jnp.sum(logits * is_label, axis=-2)


def _objective(params: tuple[Array, Array], problem: _Problem, prior_variance: float) -> Array:
    scales, weights = params
    data_loss = jnp.sum(_losses(_corrected(problem, scales, weights), problem.labels) * problem.trains_on)
    return data_loss + ((scales**2).sum() / _SCALE_VARIANCE + (weights**2).sum() / prior_variance) / 2


@jax.jit
def _held_out(problem: _Problem, scales: Array, weights: Array, folds: Array) -> tuple[Array, Array]:
    logits = jnp.take_along_axis(_corrected(problem, scales, weights), folds[None, None], axis=0)[0]
    return logits, _losses(logits, problem.labels)
