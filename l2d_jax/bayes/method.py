"""`bayes` as a deferral method."""

from typing import ClassVar

from flax import struct

from l2d_jax.bayes.answer_router import AnswerRouter
from l2d_jax.bayes.router import SkillRouter
from l2d_jax.bayes.skill import fit_skill
from l2d_jax.core.problem import KnownCases, KnownExperts

_AMPLE_CASES = 2000  # reviewed ones, by which caution has faded out: on such logs it only loses


@struct.dataclass
class Bayes:
    """Learns the population from the known experts' reviews, and each further expert from theirs."""

    adapts: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = False
    reads_context_features: ClassVar[bool] = True
    reads_priors: ClassVar[bool] = True
    reads_weights: ClassVar[bool] = True
    can_learn_answers: ClassVar[bool] = True

    def fit_reviews(
        self, known: KnownCases, experts: KnownExperts, caution: float, learns_answers: bool
    ) -> SkillRouter:
        cases, reviews = known.cases.without_images(), experts.context_reviews
        caution *= max(0.0, 1 - float(reviews.covers(len(cases.labels)).sum()) / _AMPLE_CASES)
        router = SkillRouter(*fit_skill(cases, reviews, experts.count, known.groups), caution)
        if experts.context:  # as any method that adapts, it reads an expert from that context alone
            router = router.for_other_experts(cases, experts)
        elif experts.assessments is not None:
            router = router.updated(cases, experts.replace(reviews=reviews.at(slice(0))))
        return AnswerRouter.fit(router, cases, reviews) if learns_answers else router
