"""`bayes` with its answer model: costs, second opinions, and cases whose label nobody knows."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.backend.pair_grid import PairGrid
from l2d_jax.bayes.answers import AnswerModel, Answers
from l2d_jax.bayes.hidden_labels import completed
from l2d_jax.bayes.router import SkillRouter
from l2d_jax.bayes.skill import skill_logits
from l2d_jax.bayes.worth import Posterior, block_worth
from l2d_jax.core import answers as formulas
from l2d_jax.core.arrays import Array
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts
from l2d_jax.core.reviews import Reviews
from l2d_jax.routing.policy import Worth

_CELLS_AT_ONCE = 2**20  # answers times classes
_MOST_KEPT_CELLS = 2**26  # pairs times classes
_ROUNDS = 4  # of inferring labels and the experts' skill in turn


@dataclasses.dataclass(frozen=True, eq=False)
class AnswerRouter(SkillRouter):
    """`deferral.router.WeighsAnswers` says what each method gives."""

    answers: AnswerModel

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
            logits = grid.map(functools.partial(self._skill, cases), self.numbered(part.expert))
            log_joint = (log_probs + self.answers.log_likelihood(log_probs, logits, answers)).swapaxes(0, 1)
            joint[rows] = np.exp(log_joint - log_joint.max(axis=(1, 2), keepdims=True))
        joint, votes = joint / joint.sum(axis=(1, 2), keepdims=True), reviews.votes(count, classes)
        power = np.where(votes.any(axis=1, keepdims=True), 1 / self.answers.temperature, 1)
        probs = joint.sum(axis=1, dtype=float) ** power
        return Posterior(joint, votes, probs / probs.sum(axis=1, keepdims=True))

    def worth(self, cases: Cases, known: Posterior, costs: np.ndarray) -> Worth:
        answers, costs = self._answers_on_device, costs.astype(np.float32)

        def of_block(rows: np.ndarray, experts: np.ndarray, fees: np.ndarray) -> Array:
            logits = self._skill(cases, rows, experts)
            return block_worth(answers, cases.log_probs[rows], known.at(rows), logits, costs, fees)

        def of_pairs(case: np.ndarray, expert: np.ndarray, fee: np.ndarray) -> np.ndarray:
            if not len(case):
                return np.zeros(0)
            grid = PairGrid(case, cases.classes, keep_together=True)
            return grid.map(of_block, self.numbered(expert), (fee.astype(np.float32), formulas.NEVER))

        return of_pairs

    def for_pairs(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> tuple["AnswerRouter", Cases]:
        if len(case) * cases.classes > _MOST_KEPT_CELLS:
            return self, cases
        numbered = self.numbered(expert)
        grid = PairGrid(case, cases.classes, keep_together=True)
        logits = grid.map(functools.partial(self._skill, cases), numbered)
        keys, rows = np.unique(_pair_keys(case, numbered[0]), return_index=True)
        known = _KnownSkill(
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(self)},
            keys=keys,
            logits=logits[rows],
        )
        # The features bear only on the skill, so each case's number can take their place.
        return known, cases.replace(features=np.arange(len(cases.log_probs))[:, None])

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
        copies = completed(cases, added.reviews, chances)
        return self.updated(copies.cases, added.replace(reviews=copies.reviews))

    @functools.cached_property
    def _answers_on_device(self) -> AnswerModel:
        return jax.device_put(self.answers)

    def _skill(self, cases: Cases, rows: np.ndarray, experts: np.ndarray) -> Array:
        return _logits(self, cases, rows, experts)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _KnownSkill(AnswerRouter):
    """Looks the skill up. A block's padding gets some other pair's."""

    keys: np.ndarray  # [pair], sorted
    logits: np.ndarray  # [pair, class]

    def _skill(self, cases: Cases, rows: np.ndarray, experts: np.ndarray) -> Array:
        places = self.keys.searchsorted(_pair_keys(cases.features[rows], experts))
        return self.logits.take(places, axis=0, mode="clip")


def _pair_keys(case: np.ndarray, expert: np.ndarray) -> np.ndarray:
    return (case.astype(np.int64) << 32) + expert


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
