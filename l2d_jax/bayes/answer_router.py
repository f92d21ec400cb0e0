"""`bayes` with its answer model: costs, second opinions, and cases whose label nobody knows."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.pair_grid import PairGrid
from l2d_jax.bayes.answers import AnswerModel, Answers, fit_answers
from l2d_jax.bayes.hidden_labels import sample_of_cases, under_each_label
from l2d_jax.bayes.router import SkillRouter
from l2d_jax.bayes.skill import skill_logits
from l2d_jax.bayes.worth import Posterior, block_worth
from l2d_jax.core import answers as formulas
from l2d_jax.core.arrays import Array
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts
from l2d_jax.core.reviews import Reviews
from l2d_jax.randomness import generator
from l2d_jax.routing.policy import Worth

_MOST_REVIEWS, _MOST_A_CASE = 60_000, 8  # to fit the answer model on: more would barely move it
_CELLS_AT_ONCE = 2**20  # answers times classes
_ROUNDS = 4  # of inferring labels and the experts' skill in turn


@dataclasses.dataclass(frozen=True, eq=False)
class AnswerRouter(SkillRouter):
    """`deferral.router.WeighsAnswers` says what each method gives."""

    answers: AnswerModel

    @classmethod
    def fit(cls, skill: SkillRouter, cases: Cases, reviews: Reviews) -> Self:
        # Many answers to a few cases would show little of which classes are confused.
        shuffled = reviews.at(generator("answers of a case").permutation(len(reviews)))
        reviews = shuffled.first_of_each_case(_MOST_A_CASE)
        kept = sample_of_cases(reviews, _MOST_REVIEWS, np.zeros(len(cases.labels), bool))
        cases, reviews = cases.at(kept), reviews.of_cases(kept).sorted()

        def at_labels(rows: np.ndarray, experts: np.ndarray) -> np.ndarray:
            logits = np.asarray(_logits(skill, cases, rows, experts))
            return logits[np.arange(len(rows)), :, cases.labels[rows]]

        logits = PairGrid(reviews.case, cases.classes).map(at_labels, skill.numbered(reviews.expert))
        answers = fit_answers(cases.log_probs, cases.labels, logits, reviews)
        return cls(skill.population, skill.experts, skill.caution, answers)

    def handover(self, cases: Cases, case: np.ndarray, expert: np.ndarray, costs: np.ndarray) -> np.ndarray:
        def of_block(rows: np.ndarray, experts: np.ndarray) -> Array:
            logits = _logits(self, cases, rows, experts, self.caution)
            return _handover(self._answers_on_device, cases.log_probs[rows], logits, costs.astype(np.float32))

        return PairGrid(case, cases.classes).map(of_block, self.numbered(expert)).T

    def posterior(self, cases: Cases, reviews: Reviews) -> Posterior:
        count, classes = cases.log_probs.shape
        joint = np.exp(formulas.LOG_NODE_WEIGHTS[:, None] + cases.log_probs[:, None])
        part_of_case = np.bincount(reviews.case, minlength=count).cumsum() * classes // _CELLS_AT_ONCE
        for number in np.unique(part_of_case[reviews.case]):
            part = reviews.at(part_of_case[reviews.case] == number)
            rows, case = np.unique(part.case, return_inverse=True)
            answers = Answers.of(
                part.replace(case=case), np.tile(np.arange(classes), (len(rows), 1)), classes
            )
            grid, log_probs = PairGrid(part.case, classes, keep_together=True), cases.log_probs[rows]
            logits = grid.map(functools.partial(_logits, self, cases), self.numbered(part.expert))
            log_joint = (log_probs + self.answers.log_likelihood(log_probs, logits, answers)).swapaxes(0, 1)
            joint[rows] = np.exp(log_joint - log_joint.max(axis=(1, 2), keepdims=True))
        return Posterior(joint / joint.sum(axis=(1, 2), keepdims=True), reviews.votes(count, classes))

    def worth(self, cases: Cases, known: Posterior, costs: np.ndarray) -> Worth:
        answers, costs = self._answers_on_device, costs.astype(np.float32)

        def of_block(rows: np.ndarray, experts: np.ndarray, fees: np.ndarray) -> Array:
            logits = _logits(self, cases, rows, experts)
            return block_worth(answers, cases.log_probs[rows], known.at(rows), logits, costs, fees)

        def of_pairs(case: np.ndarray, expert: np.ndarray, fee: np.ndarray) -> np.ndarray:
            if not len(case):
                return np.zeros(0)
            grid = PairGrid(case, cases.classes, keep_together=True)
            return grid.map(of_block, self.numbered(expert), (fee.astype(np.float32), formulas.NEVER))

        return of_pairs

    def label_chances(self, cases: Cases, added: KnownExperts, earlier: Reviews) -> np.ndarray:
        reviews, known = added.reviews.plus(earlier).sorted(), cases.labels[:, None]

        def under(router: Self) -> np.ndarray:
            inferred = router.posterior(cases, reviews).probs
            return np.where(known < 0, inferred, known == np.arange(cases.classes))

        chances = under(self)
        for _ in range(_ROUNDS - 1):
            chances = under(self.updated_by_chances(cases, added, chances))
        return chances

    def updated_by_chances(self, cases: Cases, added: KnownExperts, chances: np.ndarray) -> Self:
        copies, reviews = under_each_label(cases, added.reviews, chances)
        return self.updated(copies, added.replace(reviews=reviews))

    @functools.cached_property
    def _answers_on_device(self) -> AnswerModel:
        return jax.device_put(self.answers)


def _logits(
    router: SkillRouter, cases: Cases, rows: np.ndarray, experts: np.ndarray, caution: float = 0.0
) -> Array:
    """Of the skill [row, expert, class], for one block of a `PairGrid`."""
    return skill_logits(*router.on_device, cases.at(rows).unlabelled(), experts, caution)


@jax.jit
def _handover(answers: AnswerModel, log_probs: Array, logits: Array, costs: Array) -> Array:
    probs, skill = jnp.exp(log_probs)[:, None], jax.nn.sigmoid(logits)
    cost_if_wrong = answers.wrong_answers(log_probs).cost(costs)[:, None]
    cost = formulas.final_answer_cost(probs, skill, jnp.diagonal(costs), cost_if_wrong)
    return jnp.stack([(probs * skill).sum(axis=-1), cost], axis=-1)
