"""What the methods that adapt share: an expert's profile, and the experts of one minibatch."""

import jax
import jax.numpy as jnp

from l2d_jax.core.arrays import Array, take
from l2d_jax.core.ifd import Beta, beta_posterior, count_answers
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.method import Batch


def profile(context: Context) -> Beta:
    """The posterior [expert, class] from a flat prior. A self-assessment counts as so many more answers."""
    cases = context.cases
    right, seen = count_answers(cases.labels, context.correct, context.observed, cases.classes)
    if claimed := context.assessments:
        right, seen = right + claimed.weight * claimed.accuracy, seen + claimed.weight
    return beta_posterior(right, seen)


def sample_experts(key: jax.Array, experts: int, count: int) -> jax.Array:
    """Indices of `count` different experts, or of all if there are no more than that."""
    return jnp.arange(experts) if experts <= count else jax.random.permutation(key, experts)[:count]


def sample_contexts(
    batch: Batch, count: int, expert_key: jax.Array, draw_key: jax.Array
) -> tuple[Context, Array, Array]:
    """Some experts, each with one of their contexts, and their `correct` and `observed` [expert, case]."""
    panel = batch.panel
    assert panel.contexts is not None
    experts = sample_experts(expert_key, len(panel.correct), count)
    draws = jax.random.randint(draw_key, experts.shape, 0, len(panel.contexts.answers))
    contexts = take(panel.contexts, (draws, experts))
    # A query in the context would teach the rejector to look its answer up, as no test case can be.
    in_context = (batch.rows == contexts.rows[..., None]).any(axis=1)
    return contexts, panel.correct[experts], panel.observed[experts] & ~in_context
