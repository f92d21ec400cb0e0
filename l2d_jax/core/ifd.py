"""Identity-free deferral (Strong et al., ICLR 2026), which serves experts that it never trained with.

Each function takes one expert: `vmap` it for several. mu_k and sigma_k^2 are the mean and variance of the
expert's accuracy in class k. rho is the softmax over the class logits g_k, and p the softmax over those and
the deferral logit g_d. No result depends on how the classes are numbered, even where counts tie.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arguments import ArrayError, as_classes, as_floats, as_mask, cases_first, check_shapes
from l2d_jax.core.arrays import Array
from l2d_jax.core.surrogates import logit_gap_score, softmax_loss


class Profile(NamedTuple):
    """What is believed of an expert's accuracy in each class: mu_k and sigma_k^2.

    Attributes:
      mean: [class].
      variance: [class].

    Examples:
      >>> expert = Profile(mean=jnp.array([0.9, 0.5]), variance=jnp.array([0.01, 0.05]))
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
_BY_CLASS = Profile("class", "class")


def profile(
    labels: Array,
    answers: Array,
    num_classes: int,
    mask: Array | None = None,
    prior: tuple[Array, Array] | None = None,
) -> Profile:
    """An expert's accuracy in each class, from their context: the mean and variance of the posterior.

        Beta(a + t_k, b + n_k - t_k),  with t_k right answers to the n_k items of class k

    Args:
      labels: [item], integers. An item whose label is out of range counts in no class.
      answers: [item], the classes that the expert gave.
      num_classes: a Python integer, so static under `jit`.
      mask: [item], whether each item counts, for contexts that are padded to one length. By default all do.
      prior: the pair (a, b), each positive and a scalar or [class]. By default (1, 1), which is flat.

    Returns:
      A `Profile` of two arrays [class].

    Examples:
      >>> expert = profile(jnp.array([0, 0, 1, 1]), jnp.array([0, 0, 1, 0]), num_classes=2)
      >>> expert.mean.tolist()  # of Beta(3, 1) and Beta(2, 2)
      [0.75, 0.5]
    """
    check_shapes(labels=(labels, "item"), answers=(answers, "item"), mask=(mask, "item"))
    labels, answers = as_classes(labels, "labels"), as_classes(answers, "answers")
    observed = as_mask(mask, like=labels)
    right, seen = count_answers(labels, observed & (answers == labels), observed, num_classes)
    return beta_posterior(right, seen, _as_prior(prior, num_classes)).moments


def self_assessed_prior(accuracy: Array, weight: Array) -> tuple[jax.Array, jax.Array]:
    """The `prior` of `profile` for an expert who states an accuracy r that is worth s cases.

        (1 + s r, 1 + s (1 - r))

    Args:
      accuracy: r, a scalar or [class].
      weight: s, a scalar or [class].

    Returns:
      The pair (a, b), each [class], or a scalar if both arguments are.

    Examples:
      >>> a, b = self_assessed_prior(jnp.array([0.75, 0.5]), weight=8)
      >>> a.tolist(), b.tolist()
      ([7.0, 5.0], [3.0, 5.0])
    """
    check_shapes(
        accuracy=(accuracy, "class" if np.ndim(accuracy) else ""),
        weight=(weight, "class" if np.ndim(weight) else ""),
    )
    accuracy, weight = as_floats(accuracy), as_floats(weight)
    right, wrong = beta_posterior(weight * accuracy, weight)
    return right, wrong


@cases_first(probs="case class", profile=_BY_CLASS)
def role_state(probs: Array, profile: Profile) -> jax.Array:
    """The six numbers that IFD's rejector sees, read at the model's top class and at the expert's best.

        (rho_top, rho_best, mu_top, sigma_top^2, mu_best, sigma_best^2)

    Among tied best classes, the role goes to the one that the model finds likeliest. A tie that remains is
    averaged, since an argmax would settle it by index.

    Args:
      probs: [case, class], rho. The method `ifd` stops their gradient first.
      profile: one expert's, of two arrays [class].

    Returns:
      [case, 6].

    Examples:
      >>> expert = Profile(mean=jnp.array([0.5, 0.875]), variance=jnp.array([0.0625, 0.03125]))
      >>> role_state(jnp.array([[0.75, 0.25]]), expert).tolist()
      [[0.75, 0.25, 0.5, 0.0625, 0.875, 0.03125]]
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


@cases_first(class_logits="case class", defer_logits="case", labels="case", profile=_BY_CLASS)
def ifd_loss(
    class_logits: Array, defer_logits: Array, labels: Array, profile: Profile, alpha: float = 1.0
) -> jax.Array:
    """IFD's loss, which needs no answer to the cases that it trains on.

        -log p_y - max(mu_y - alpha sigma_y, 0) 1[y is the expert's best class] log p_d

    Tied best classes share the weight.

    Args:
      class_logits: [case, class]. Pass log-probabilities: a rejector that sees only the role state cannot
        follow a shift of a case's logits.
      defer_logits: [case], the rejector's output on `role_state`.
      labels: [case], integers.
      profile: one expert's, of two arrays [class].
      alpha: the standard deviations off the mean in the lower confidence bound.

    Returns:
      [case].

    Examples:
      >>> expert = Profile(mean=jnp.array([0.5, 0.9]), variance=jnp.array([0.04, 0.01]))
      >>> losses = ifd_loss(jnp.zeros((2, 2)), jnp.zeros(2), jnp.array([0, 1]), expert)
      >>> [round(loss, 4) for loss in losses.tolist()]  # log 3, (1 + 0.8) log 3
      [1.0986, 1.9775]
    """
    lower_bound = jnp.maximum(profile.mean - alpha * jnp.sqrt(profile.variance), 0)
    class_weights = lower_bound * _shared_maximum(profile.mean)
    weights = class_weights[labels][None]
    return softmax_loss.cases_last(class_logits, defer_logits[None], labels, weights)


@cases_first(class_logits="case class", defer_logits="case")
def ifd_score(class_logits: Array, defer_logits: Array) -> jax.Array:
    """The rule of `ifd_loss`. It ranks cases and experts but is not calibrated at 0, so fit a threshold.

        g_d - max_k g_k

    Args:
      class_logits: [case, class], as the loss took them.
      defer_logits: [case], for one expert.

    Returns:
      [case].

    Examples:
      >>> ifd_score(jnp.array([[-1.0, -0.5]]), jnp.array([0.25])).tolist()
      [0.75]
    """
    return logit_gap_score(class_logits, defer_logits)


def count_answers(labels: Array, correct: Array, observed: Array, classes: int) -> tuple[Array, Array]:
    """Right answers and all answers, [..., class], from [..., item]. Only observed ones may be `correct`."""
    in_class = jax.nn.one_hot(labels, classes)
    right = jnp.sum(in_class * correct[..., None], axis=-2)
    seen = jnp.sum(in_class * observed[..., None], axis=-2)
    return right, seen


def beta_posterior(right: Array, seen: Array, prior: Beta = FLAT_PRIOR) -> Beta:
    return Beta(prior.right + right, prior.wrong + seen - right)


def _shared_maximum(values: Array) -> Array:
    """Weights along the first axis that sum to 1, spread evenly over the largest values."""
    is_largest = values == values.max(axis=0)
    return is_largest / is_largest.sum(axis=0)


def _as_prior(prior: tuple[Array, Array] | None, classes: int) -> Beta:
    if prior is None:
        return FLAT_PRIOR
    # A Profile is a pair too, but of other quantities.
    is_pair = isinstance(prior, tuple | list) and len(prior) == 2 and not isinstance(prior, Profile)
    if not (is_pair and all(np.shape(part) in [(), (classes,)] for part in prior)):
        raise ArrayError(
            f"prior must be the pair (a, b) of a Beta distribution, each a scalar or of shape ({classes},)."
        )
    return Beta(*map(as_floats, prior))
