"""The experts' accuracy in each class, from their contexts."""

from l2d_jax.core.context import Context
from l2d_jax.core.ifd import Beta, beta_posterior, count_answers


def profile(context: Context) -> Beta:
    """The posterior [expert, class] from a flat prior. A self-assessment counts as so many more answers."""
    cases = context.cases
    right, seen = count_answers(cases.labels, context.correct, context.observed, cases.classes)
    if context.prior_accuracy is not None and context.prior_weight is not None:
        right, seen = right + context.prior_weight * context.prior_accuracy, seen + context.prior_weight
    return beta_posterior(right, seen)
