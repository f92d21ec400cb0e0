"""Which reviews a method that adapts reads an expert's skill from, and those as padded arrays."""

import dataclasses

import jax
import numpy as np

from l2d_jax.core.arrays import Replaceable
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts
from l2d_jax.core.reviews import Assessments, Context, Reviews
from l2d_jax.deferral.method import Method
from l2d_jax.randomness import generator

# Of a context from a log. Reading an item's features costs time. Counting its answer costs next to none.
_LONGEST_WITH_FEATURES, _LONGEST_WITHOUT = 64, 2048


@dataclasses.dataclass(frozen=True)
class Contexts(Replaceable):
    """Each expert's context, sparse, with only the cases that those reviews are of.

    Attributes:
      least_length: to which they are padded in any case, so that a study's contexts share one program.
    """

    cases: Cases
    reviews: Reviews
    experts: int
    assessments: Assessments | None
    least_length: int = 0

    @classmethod
    def of(cls, method: Method, cases: Cases, experts: KnownExperts) -> "Contexts":
        reviews = select_context(method, cases, experts).replace(time=None, weight=None)
        is_used = reviews.covers(len(cases.labels))
        is_used[0] |= not is_used.any()  # padding needs a case to repeat
        return cls(
            as_context_items(method, cases, is_used),
            reviews.of_cases(is_used),
            experts.count,
            experts.assessments,
            least_length(cases, experts),
        )

    def extended(self, method: Method, cases: Cases, added: KnownExperts) -> "Contexts":
        """With further reviews, and perhaps further experts. Where a context is full, its oldest go."""
        assessments = added.assessments
        if self.assessments is not None:
            assessments = self.assessments.padded(added.count).plus(assessments)
        new = Contexts.of(method, cases, added)
        cases = jax.tree.map(lambda *parts: np.concatenate(parts), self.cases, new.cases)
        renumbered = new.reviews.replace(case=new.reviews.case + len(self.cases.labels))
        reviews = _latest(self.reviews.plus(renumbered), longest_context(method))
        is_used = reviews.covers(len(cases.labels))
        return Contexts(cases.at(is_used), reviews.of_cases(is_used), added.count, assessments)

    def padded(self, newcomers: int = 0) -> Context:
        """With so many empty rows at the end."""
        experts = self.experts + newcomers
        context = Context.of_reviews(self.cases, self.reviews, experts, self.least_length)
        return context.replace(assessments=self.assessments and self.assessments.padded(experts))


def select_context(method: Method, cases: Cases, experts: KnownExperts) -> Reviews:
    if experts.context is None:
        return _latest(shuffled(experts.reviews), longest_context(method))
    if not method.reads_context_features:
        return experts.context.reviews
    # Its cost grows with the context.
    return first_of_each_class(experts.context.reviews, cases, experts.context.per_class)


def as_context_items(method: Method, cases: Cases, rows: np.ndarray | slice = slice(None)) -> Cases:
    """These rows, with only what the method reads of them."""
    if method.reads_context_features:
        return with_covariates_as_features(cases.at(rows))
    return Cases(cases.features[:, :0], cases.log_probs, cases.labels).at(rows)


def with_covariates_as_features(cases: Cases) -> Cases:
    if cases.covariates is None:
        return cases
    return cases.replace(features=np.hstack([cases.features, cases.covariates]), covariates=None)


def longest_context(method: Method) -> int:
    return _LONGEST_WITH_FEATURES if method.reads_context_features else _LONGEST_WITHOUT


def least_length(cases: Cases, experts: KnownExperts) -> int:
    return experts.context.per_class * cases.classes if experts.context else 0


def shuffled(reviews: Reviews, draw: int = 0) -> Reviews:
    return reviews.sorted().at(generator("contexts", draw).permutation(len(reviews)))


def first_of_each_class(reviews: Reviews, cases: Cases, count: int) -> Reviews:
    """Each expert's first so many reviews in each class, in the order of the classes."""
    expert_and_class = reviews.expert * cases.classes + cases.labels[reviews.case]
    sizes = np.bincount(expert_and_class)
    # In the narrowest type, since NumPy sorts those of 16 bits in linear time.
    order = np.argsort(expert_and_class.astype(np.min_scalar_type(len(sizes))), kind="stable")
    places = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return reviews.at(order[places < count])


def _latest(reviews: Reviews, count: int) -> Reviews:
    """Each expert's last so many."""
    places_from_end = reviews.at(slice(None, None, -1)).places()[::-1]
    return reviews.at(places_from_end < count)
