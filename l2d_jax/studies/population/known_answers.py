"""Which of a cohort's answers a method may know. The others never get past here."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from l2d_jax.core.artificial import label_or_other_class
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import GivenContext, HeldOut, KnownCases, KnownExperts, Outcomes
from l2d_jax.core.reviews import Assessments, Context, Reviews
from l2d_jax.datasets.dataset import Cohort
from l2d_jax.deferral.methods.adapting import profile
from l2d_jax.errors import require
from l2d_jax.expertise.predictor import Expertise
from l2d_jax.expertise.selection import draw_per_class
from l2d_jax.randomness import generator
from l2d_jax.studies.population.settings import PopulationStudy


@dataclasses.dataclass(frozen=True)
class KnownAnswers:
    """Arrays are [expert, case], over the training cases and then the validation cases."""

    cases: Cases
    training: int  # how many of the cases are for training
    seed: int
    context: GivenContext
    answers: np.ndarray
    real: np.ndarray  # the answer is known, and the expert's
    observed: np.ndarray  # the answer is known or artificial
    available: np.ndarray
    assessments: Assessments | None

    @classmethod
    def of(
        cls,
        study: PopulationStudy,
        cohort: Cohort,
        known: KnownCases,
        per_class: int,
        share: float,
        seed: int,
    ) -> "KnownAnswers":
        """Reveals a context of training cases for each expert, and `share` of their other answers.

        A fixed panel's context is all that this reveals of the training cases.
        """
        cases, labels, training = known.cases, np.asarray(known.cases.labels), int(known.is_training.sum())
        available = cohort.answered[:, : len(labels)]
        real = available & (generator("queries", seed).random(available.shape) < share)
        if study.is_panel:
            (expert, case), available = np.nonzero(real[:, :training]), real
            require(len(case), "The panel has no known answer to a training case. Raise query_share.")
        else:
            context_rows = [
                draw_per_class(generator("context", seed, name), labels, answered[:training], per_class)
                for name, answered in zip(cohort.names, available, strict=True)
            ]
            case = np.concatenate(context_rows)
            expert = np.repeat(np.arange(len(context_rows)), [len(rows) for rows in context_rows])
            real[expert, case] = True
        context = GivenContext(
            Reviews(case, expert, cohort.answers[expert, case]), per_class, study.context_draws
        )
        answers = np.where(real, cohort.answers[:, : len(labels)], 0)
        assessments = None
        if cohort.self_assessed is not None and (claimed := study.specialists.self_assessment_weight):
            weight = np.full(cohort.self_assessed.shape, claimed)
            assessments = Assessments(cohort.self_assessed, weight)
        return cls(cases, training, seed, context, answers, real, real, available, assessments)

    @property
    def correct(self) -> np.ndarray:
        return self.observed & (self.answers == self.cases.labels)

    @functools.cached_property
    def experts(self) -> KnownExperts:
        """As the pipeline takes them."""
        case, expert = np.nonzero(self.real.T)
        reviews = Reviews(case, expert, self.answers[expert, case])
        case, expert = np.nonzero(self.observed[:, : self.training].T)
        training = Outcomes(case, expert, self.correct[expert, case])
        return KnownExperts(
            len(self.answers), reviews, self.assessments, self.context, training, self.validation
        )

    @functools.cached_property
    def validation(self) -> HeldOut:
        """An expert is right by their answer if that is known, and else as often as their profile says."""
        rows = self.training + np.flatnonzero(self.available[:, self.training :].any(axis=0))
        require(
            len(rows),
            "A cohort of the experts has answered no validation case. Give a larger validation split.",
        )
        p_correct = self.correct[:, rows].astype(np.float32)
        if (is_unknown := (self.available & ~self.observed)[:, rows]).any():
            by_profile = np.asarray(profile(self.padded_context()).mean)[:, self.cases.labels[rows]]
            p_correct = np.where(is_unknown, by_profile, p_correct)
        return HeldOut.of_panel(self.cases.at(rows), self.available[:, rows], p_correct)

    def padded_context(self) -> Context:
        """Without features, for the experts' profiles."""
        cases = Cases(None, self.cases.log_probs, self.cases.labels)
        length = self.context.per_class * cases.classes
        context = Context.of_reviews(cases, self.context.reviews, len(self.answers), length)
        return context.replace(assessments=self.assessments)

    def filled(self, expertises: Sequence[Expertise]) -> "KnownAnswers":
        """With artificial answers wherever there is no real one."""
        cases, p_correct = self.cases, np.stack([expertise(self.cases) for expertise in expertises])
        offsets = generator("wrong", self.seed).integers(1, cases.classes, p_correct.shape)
        filled = np.where(
            self.real, self.answers, label_or_other_class(offsets, p_correct, cases.labels, cases.classes)
        )
        # Only on cases of the kind that this cohort works on.
        observed = np.broadcast_to(self.available.any(axis=0), self.real.shape)
        return dataclasses.replace(self, answers=filled, observed=observed)
