"""The router of `bayes`: defer by the expected gain, sum_k rho_k G(x, k, e) - max rho."""

import dataclasses
import functools
from typing import Self

import jax
import numpy as np

from l2d_jax.backend.pair_grid import PairGrid
from l2d_jax.bayes.skill import ExpertEffects, Population, adapt, assess, forget, p_expert, padded_count
from l2d_jax.core.arrays import Array, Replaceable, Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownExperts, PairScores
from l2d_jax.core.reviews import Reviews


@dataclasses.dataclass(frozen=True, eq=False)
class SkillRouter(Replaceable):
    """Routes by the skill model, at a cost that is linear in the pairs.

    Attributes:
      caution: how many posterior variances a skill's logit is lowered by, where a case is handed over.
    """

    population: Population
    experts: ExpertEffects
    caution: float

    def predict(self, cases: Cases) -> np.ndarray:
        return np.asarray(cases.log_probs).argmax(axis=1)

    def margins(self, cases: Cases, case: np.ndarray, expert: np.ndarray) -> PairScores:
        cases = jax.device_get(cases.unlabelled().without_images())
        p_model = np.exp(cases.log_probs.max(axis=1), dtype=float)

        def of_block(rows: np.ndarray, experts: np.ndarray) -> Array:
            return p_expert(*self.on_device, cases.at(rows), experts, self.caution)

        p_right = PairGrid(case, cases.classes).map(of_block, self.numbered(expert))
        return PairScores(self.predict(cases)[case], p_right - p_model[case], p_right.astype(float))

    def forgetting(self, kept: np.ndarray) -> Self:
        experts, rows = self._with_newcomers(len(kept)), np.flatnonzero(kept < 1)
        _write_rows(experts, rows, take(forget(self.population, experts, kept), rows))
        return self.replace(experts=experts)

    def updated(self, cases: Cases, added: KnownExperts) -> Self:
        """Experts with nothing new keep their weights exactly."""
        experts = self._with_newcomers(added.count)
        if added.assessments is not None and added.assessments.weight.any():
            rows = np.flatnonzero(added.assessments.weight.any(axis=1))
            _write_rows(
                experts, rows, assess(self.population, take(experts, rows), take(added.assessments, rows))
            )
        if len(reviews := added.context_reviews):
            rows, renumbered = np.unique(reviews.expert, return_inverse=True)
            padded = _padded_reviews(cases, reviews.replace(expert=renumbered))
            _write_rows(experts, rows, adapt(self.population, take(experts, rows), *padded))
        return self.replace(experts=experts)

    def for_other_experts(self, cases: Cases, experts: KnownExperts) -> Self:
        return self.replace(experts=take(self.experts, slice(0))).updated(cases, experts)

    def weights(self) -> Tree:
        return {"params": {"population": self.population, "experts": self.experts}}

    def numbered(self, expert: np.ndarray) -> tuple[np.ndarray, int]:
        """For a `PairGrid`, with their padding. All newcomers are one."""
        return np.minimum(expert, len(self.experts.speciality)).astype(np.int32), 0

    @functools.cached_property
    def on_device(self) -> tuple[Population, ExpertEffects]:
        return jax.device_put((self.population, self._with_newcomers(len(self.experts.speciality) + 1)))

    def _with_newcomers(self, count: int) -> ExpertEffects:
        """A copy on the host, with `count` experts in all."""
        newcomers = self.population.newcomers(count - len(self.experts.speciality))
        return jax.tree.map(lambda *parts: np.concatenate(parts), self.experts, newcomers)


def _padded_reviews(cases: Cases, reviews: Reviews) -> tuple[Cases, Reviews, np.ndarray]:
    """The reviewed cases, the reviews and their weights, in rounded sizes that similar logs will share."""
    reviewed, case = np.unique(reviews.case, return_inverse=True)
    rows = np.arange(_rounded_up(len(reviews)))
    padded = Reviews(case, reviews.expert, reviews.answer).at(rows % len(reviews))
    padded_cases = cases.without_images().at(
        np.resize(reviewed, _rounded_up(padded_count(len(reviewed), len(reviews))))
    )
    weight = np.ones(len(reviews)) if reviews.weight is None else reviews.weight
    return padded_cases, padded, np.pad(weight, (0, len(rows) - len(reviews))).astype(np.float32)


def _rounded_up(count: int) -> int:
    """By at most a quarter."""
    return count + -count % 2 ** max(count.bit_length() - 3, 0)


def _write_rows(experts: ExpertEffects, rows: np.ndarray, update: ExpertEffects) -> None:
    for weights, new_weights in zip(jax.tree.leaves(experts), jax.tree.leaves(update), strict=True):
        weights[rows] = new_weights
