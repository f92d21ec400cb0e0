"""`bayes` as a deferral method."""

import dataclasses
from typing import ClassVar

import numpy as np
from flax import struct

from l2d_jax.bayes.answer_router import AnswerRouter
from l2d_jax.bayes.answers import fit_answers
from l2d_jax.bayes.hidden_labels import Completed, completed
from l2d_jax.bayes.router import SkillRouter
from l2d_jax.bayes.shared_errors import held_out_cases, posterior_temperature
from l2d_jax.bayes.skill import fit_skill
from l2d_jax.core.problem import KnownCases, KnownExperts
from l2d_jax.core.reviews import Reviews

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
        is_reviewed, is_labelled = reviews.covers(len(cases.labels)), known.is_labelled
        labelled = float(is_labelled[is_reviewed].mean())
        # Where answers are all that is known of most cases, holding back would keep the log from improving.
        caution *= labelled * max(0.0, 1 - float(is_reviewed.sum()) / _AMPLE_CASES)
        log, groups = _to_fit(known, reviews)
        held_out = held_out_cases(is_labelled, is_reviewed, cases.classes) if learns_answers else []
        of_reviews = [mask[log.origin][log.reviews.case] for mask in held_out]
        fit = fit_skill(log.cases, log.reviews, experts.count, groups, held_out=of_reviews)
        router = SkillRouter(*fit.model, caution)
        if experts.assessments is not None:
            router = router.updated(
                cases, KnownExperts(experts.count, reviews.at(slice(0)), experts.assessments)
            )
        if not learns_answers:
            return router
        answers = fit_answers(log.cases, log.weight, log.reviews, fit.logits)
        refits = [AnswerRouter(*model, 0.0, answers) for model in fit.refits]
        temperature = posterior_temperature(refits, held_out, cases, reviews, labelled)
        answers = dataclasses.replace(answers, temperature=temperature)
        return AnswerRouter(router.population, router.experts, caution, answers)


def _to_fit(known: KnownCases, reviews: Reviews) -> tuple[Completed, np.ndarray | None]:
    """The log with a label for every case, and its groups."""
    cases, groups, count = known.cases.without_images(), known.groups, len(known.cases.labels)
    if known.inferred is None:
        return Completed(cases, np.arange(count), np.ones(count), reviews), groups
    is_label = cases.labels[:, None] == np.arange(cases.classes)
    log = completed(cases, reviews, np.where(known.is_labelled[:, None], is_label, known.inferred))
    if groups is None or len(np.unique(groups[log.origin])) == len(np.unique(log.origin)):
        return log, None  # or the copies of one case would pass for a group
    return log, groups[log.origin]
