"""`bayes`: defer by the expected gain, sum_k rho_k G(x, k, e) - max rho. Its cost is linear in the log."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.backend.pair_grid import PairGrid
from l2d_jax.bayes.answers import AnswerModel, fit_answers
from l2d_jax.bayes.hidden_labels import sample_of_cases
from l2d_jax.bayes.skill import (
    ExpertEffects,
    Population,
    adapt,
    assess,
    fit_skill,
    forget,
    p_expert,
    skill_logits,
)
from l2d_jax.core.arrays import Array, Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.formulas.answers import handover_cost
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.problem import KnownExperts
from l2d_jax.deferral.router import PairScores
from l2d_jax.randomness import generator

_AMPLE_CASES = 2000  # reviewed ones, by which caution has faded out: on such logs it only loses
_MOST_REVIEWS, _MOST_A_CASE = 60_000, 8  # to fit the answer model on: more would barely move it


@struct.dataclass
class Bayes:
    """Learns the population from the known experts' reviews, and each further expert from theirs."""

    adapts: ClassVar[bool] = True
    reads_answers: ClassVar[bool] = False
    reads_priors: ClassVar[bool] = True

    def fit_reviews(
        self, cases: Cases, reviews: Reviews, experts: int, groups: np.ndarray | None, caution: float = 0.0
    ) -> "BayesScorer":
        caution *= max(0.0, 1 - float(reviews.covers(len(cases.labels)).sum()) / _AMPLE_CASES)
        return BayesScorer(*fit_skill(cases.without_images(), reviews, experts, groups), caution=caution)


@dataclasses.dataclass(frozen=True)
class BayesScorer:
    """Attributes:
    answers: what costs and second opinions need. A study has no use for it, and a model of format 1 lacks it.
    caution: how many posterior variances a skill's logit is lowered by, where a case is handed over.
    """

    population: Population
    experts: ExpertEffects
    answers: AnswerModel | None = None
    caution: float = 0.0

    def predict(self, cases: Cases) -> np.ndarray:
        return np.asarray(cases.log_probs).argmax(axis=1)

    def score(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        cases = jax.device_get(cases.unlabelled().without_images())
        p_model = np.exp(cases.log_probs.max(axis=1), dtype=float)

        def of_block(rows: np.ndarray, experts: np.ndarray) -> Array:
            return p_expert(*self._on_device, cases.at(rows), experts, self.caution)

        p_right = PairGrid(case, cases.classes).map(of_block, (self.numbered(expert), 0))
        return PairScores(self.predict(cases)[case], p_right - p_model[case])

    def handover(self, cases: Cases, case: np.ndarray, expert: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """[2, pair]: the chance that the expert is right, and the expected cost of their answer."""
        answers, costs = self.answers_on_device, costs.astype(np.float32)

        def of_block(rows: np.ndarray, experts: np.ndarray) -> Array:
            logits = self.block_logits(cases.at(rows), experts, self.caution)
            return _handover(answers, cases.log_probs[rows], logits, costs)

        return PairGrid(case, cases.classes).map(of_block, (self.numbered(expert), 0)).T

    def skill_logits(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> np.ndarray:
        """[pair, class], for pairs sorted by case."""
        return PairGrid(case, cases.classes, keep_together=True).map(
            lambda rows, experts: self.block_logits(cases.at(rows), experts), (self.numbered(expert), 0)
        )

    def block_logits(self, cases: Cases, experts: np.ndarray, caution: float = 0.0) -> Array:
        return skill_logits(*self._on_device, cases.unlabelled(), experts, caution)

    def numbered(self, expert: np.ndarray) -> np.ndarray:
        """All newcomers are one."""
        return np.minimum(expert, len(self.experts.speciality)).astype(np.int32)

    def with_answer_model(self, cases: Cases, reviews: Reviews) -> "BayesScorer":
        # Many answers to a few cases would show little of which classes are confused.
        reviews = reviews.at(generator("answers of a case").permutation(len(reviews))).first_of_each_case(
            _MOST_A_CASE
        )
        kept = sample_of_cases(reviews, _MOST_REVIEWS, np.zeros(len(cases.labels), bool))
        cases, reviews = cases.at(kept), reviews.of_cases(kept).sorted()

        def at_labels(rows: np.ndarray, experts: np.ndarray) -> np.ndarray:
            logits = np.asarray(self.block_logits(cases.at(rows), experts))
            return logits[np.arange(len(rows)), :, cases.labels[rows]]

        logits = PairGrid(reviews.case, cases.classes).map(at_labels, (self.numbered(reviews.expert), 0))
        return dataclasses.replace(self, answers=fit_answers(cases.log_probs, cases.labels, logits, reviews))

    def forgetting(self, kept: np.ndarray) -> "BayesScorer":
        """With each known expert's answers so far counting for only the share `kept`."""
        experts, rows = self._with_newcomers(len(kept)), np.flatnonzero(kept < 1)
        _write_rows(experts, rows, take(forget(self.population, experts, kept), rows))
        return dataclasses.replace(self, experts=experts)

    def updated(self, cases: Cases, added: KnownExperts) -> "BayesScorer":
        """Experts with nothing new keep their weights exactly."""
        experts = self._with_newcomers(added.count)
        if added.assessments is not None and added.assessments.weight.any():
            rows = np.flatnonzero(added.assessments.weight.any(axis=1))
            _write_rows(
                experts, rows, assess(self.population, take(experts, rows), take(added.assessments, rows))
            )
        if len(reviews := added.context_reviews):
            rows, renumbered = np.unique(reviews.expert, return_inverse=True)
            padded = _padded_reviews(cases, dataclasses.replace(reviews, expert=renumbered))
            _write_rows(experts, rows, adapt(self.population, take(experts, rows), *padded))
        return dataclasses.replace(self, experts=experts)

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> "BayesScorer":
        return dataclasses.replace(self, experts=take(self.experts, slice(0))).updated(cases, experts)

    def weights(self) -> Tree:
        return {"params": {"population": self.population, "experts": self.experts}}

    @functools.cached_property
    def answers_on_device(self) -> AnswerModel:
        assert self.answers is not None
        return jax.device_put(self.answers)

    @functools.cached_property
    def _on_device(self) -> tuple[Population, ExpertEffects]:
        return jax.device_put((self.population, self._with_newcomers(len(self.experts.speciality) + 1)))

    def _with_newcomers(self, count: int) -> ExpertEffects:
        """A copy on the host, with `count` experts in all."""
        newcomers = self.population.newcomers(count - len(self.experts.speciality))
        return jax.tree.map(lambda *parts: np.concatenate(parts), self.experts, newcomers)


@jax.jit
def _handover(answers: AnswerModel, log_probs: Array, logits: Array, costs: Array) -> Array:
    probs, skill = jnp.exp(log_probs)[:, None], jax.nn.sigmoid(logits)
    cost_if_wrong = answers.wrong_answers(log_probs).cost(costs)[:, None]
    cost = handover_cost(probs, skill, jnp.diagonal(costs), cost_if_wrong)
    return jnp.stack([(probs * skill).sum(axis=-1), cost], axis=-1)


def _padded_reviews(cases: Cases, reviews: Reviews) -> tuple[Cases, Reviews, np.ndarray]:
    """The reviewed cases, the reviews and their weights, in rounded sizes that similar logs will share."""
    reviewed, case = np.unique(reviews.case, return_inverse=True)
    rows = np.arange(_rounded_up(len(reviews)))
    padded = Reviews(case, reviews.expert, reviews.answer).at(rows % len(reviews))
    padded_cases = cases.without_images().at(np.resize(reviewed, _rounded_up(len(reviewed))))
    weight = np.ones(len(reviews)) if reviews.weight is None else reviews.weight
    return padded_cases, padded, np.pad(weight, (0, len(rows) - len(reviews))).astype(np.float32)


def _rounded_up(count: int) -> int:
    """By at most a quarter."""
    return count + -count % 2 ** max(count.bit_length() - 3, 0)


def _write_rows(experts: ExpertEffects, rows: np.ndarray, update: ExpertEffects) -> None:
    for weights, new_weights in zip(jax.tree.leaves(experts), jax.tree.leaves(update), strict=True):
        weights[rows] = new_weights
