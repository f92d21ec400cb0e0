"""Builds the dense panel on which a method trains."""

from collections.abc import Iterator

import jax
import numpy as np

from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import GivenContext, KnownCases, KnownExperts, Outcomes
from l2d_jax.core.reviews import Context, Reviews
from l2d_jax.deferral.contexts import (
    as_context_items,
    first_of_each_class,
    least_length,
    longest_context,
    select_context,
    shuffled,
)
from l2d_jax.deferral.method import Method, Panel
from l2d_jax.randomness import generator

# A redrawn context leaves out some of an expert's answers, so that even a few leave queries to train on.
_REDRAWN_SHARE = 0.7
_MOST_DRAWS, _MOST_CONTEXT_CELLS = 8, 30_000_000  # from a log


def build_panel(method: Method, known: KnownCases, experts: KnownExperts, seed: int) -> Panel:
    """Over the training cases, in their order."""
    cases, is_training = known.cases, known.is_training
    column_of = np.cumsum(is_training, dtype=np.int32) - 1
    experts = only_training_reviews(experts, known)
    outcomes = experts.training or Outcomes.of_reviews(experts.reviews, cases.labels)
    shape = experts.count, int(is_training.sum())
    correct, observed = np.zeros(shape, np.float32), np.zeros(shape, bool)
    cells = outcomes.expert, column_of[outcomes.case]
    correct[cells], observed[cells] = outcomes.correct, True
    if not method.adapts:
        return Panel(correct, observed)

    items = as_context_items(method, cases)
    if not method.reads_answers:
        draws = [select_context(method, cases, experts)]
    elif experts.context:
        redrawn = _redrawn_by_class(known, experts, experts.context, seed)
        draws = [select_context(method, cases, experts), *redrawn]
    else:
        draws = _random_halves(method, items, experts)
    length = least_length(cases, experts)
    padded = [
        Context.of_reviews(items, draw, experts.count, length).replace(assessments=experts.assessments)
        for draw in draws
    ]
    contexts = jax.tree.map(lambda *arrays: np.stack(arrays), *padded)
    columns = np.where(contexts.observed, column_of[contexts.rows], -1)
    return Panel(correct, observed, contexts.replace(rows=columns))


def only_training_reviews(experts: KnownExperts, known: KnownCases) -> KnownExperts:
    return experts.replace(reviews=experts.reviews.at(known.is_training[experts.reviews.case]))


def _redrawn_by_class(
    known: KnownCases, experts: KnownExperts, context: GivenContext, seed: int
) -> Iterator[Reviews]:
    """Further contexts like the given one, from all the real answers."""
    for draw in range(1, context.draws):
        random = generator("redraw", draw, seed)
        offered = np.flatnonzero(random.random(len(experts.reviews)) < _REDRAWN_SHARE)
        yield first_of_each_class(
            experts.reviews.at(random.permutation(offered)), known.cases, context.per_class
        )


def _random_halves(method: Method, items: Cases, experts: KnownExperts) -> list[Reviews]:
    """At most half of an expert's answers form a context, so that the rest can be queries."""
    answered = np.bincount(experts.reviews.expert, minlength=experts.count)
    lengths = np.minimum((answered + 1) // 2, longest_context(method))
    cells_per_draw = experts.count * lengths.max() * (items.features.shape[1] + items.classes)
    count = int(np.clip(_MOST_CONTEXT_CELLS // cells_per_draw, 1, _MOST_DRAWS))
    orders = [shuffled(experts.reviews, draw) for draw in range(count)]
    return [reviews.at(reviews.places() < lengths[reviews.expert]) for reviews in orders]
