"""Runs `route` and `decide` over a log. Only a reviewer whose answer is known can be asked."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from l2d_jax.core.reviews import Reviews
from l2d_jax.routing.assignment import assign
from l2d_jax.routing.threshold import most_deferred
from l2d_jax.team.baselines import records
from l2d_jax.team.decisions import Standing
from l2d_jax.team.model import Handover, Model, Predictions
from l2d_jax.team.queue import Terms


class Outcome(NamedTuple):
    decision: np.ndarray  # [case]
    asked: np.ndarray  # the reviews that were used


@dataclasses.dataclass(frozen=True)
class Replay:
    """Attributes:
    reviews: those of reviewers on duty, sorted by case and then reviewer.
    truth: [case, class], 1 at the label, or each label's chance where it is not known.
    given: [case], the top class of the user's own classifier, if there is one.
    """

    model: Model
    terms: Terms
    budget: float
    predicted: Predictions
    reviews: Reviews
    truth: np.ndarray
    groups: np.ndarray
    given: np.ndarray | None

    def __len__(self) -> int:
        return len(self.truth)

    def only(self, kept: np.ndarray) -> "Replay":
        return self.at(np.flatnonzero(kept), self.reviews.of_cases(kept))

    def at(self, rows: np.ndarray, reviews: Reviews) -> "Replay":
        cases, prediction, p_model = self.predicted
        return dataclasses.replace(
            self,
            predicted=Predictions(cases.at(rows), prediction[rows], p_model[rows]),
            reviews=reviews,
            truth=self.truth[rows],
            groups=self.groups[rows],
            given=None if self.given is None else self.given[rows],
        )

    def is_right(self, decision: np.ndarray) -> np.ndarray:
        return self.truth[np.arange(len(self)), decision].astype(float)

    def cost(self, decision: np.ndarray) -> np.ndarray:
        if self.terms.costs is None:
            return 1 - self.is_right(decision)
        return np.einsum("nk,nk->n", self.truth, self.terms.costs.T[decision])

    @functools.cached_property
    def handover(self) -> Handover:
        return self.model.handover(self.predicted, self.reviews.case, self.reviews.expert, self.terms.costs)

    @functools.cached_property
    def confidence(self) -> np.ndarray:
        return np.exp(self.predicted.cases.log_probs.max(axis=1), dtype=float)

    def route(self, fees: np.ndarray) -> Outcome:
        return self._handed_over(self.handover.gain - fees[self.reviews.expert])

    def threshold_best_reviewer(self, fees: np.ndarray) -> Outcome:
        """Doubtful cases go to the available reviewer with the best record."""
        case, expert, model = self.reviews.case, self.reviews.expert, self.model
        record = records(model.history, len(fees), self.terms.cost_matrix)[expert]
        if self.terms.costs is not None or fees.any():  # the cut of the fit was tuned for neither
            risks = np.exp(self.predicted.cases.log_probs) @ self.terms.cost_matrix
            return self._handed_over(risks.min(axis=1)[case] - record - fees[expert])
        cut = model.best_reviewer_cut
        doubt = 1 - self.confidence[case] + 1e-4 * (2 - record)
        return self._handed_over(np.where(self.confidence[case] <= cut, doubt, 0))

    def decide(self, fees: np.ndarray) -> Outcome:
        """Round after round until nobody is asked. Capacities and the budget are for all rounds together."""
        log, capacity, most = self.reviews, self.terms.capacity, most_deferred(self.budget, len(self))
        decision, is_shown = np.zeros(len(self), int), np.zeros(len(log), bool)
        is_open = np.ones(len(self), bool)
        while is_open.any():
            rows, reviews = np.flatnonzero(is_open[log.case]), log.of_cases(is_open)
            cases = self.predicted.cases.at(is_open)
            standing = Standing.of(self.model, cases, reviews.at(is_shown[rows]), self.terms.cost_matrix)
            decision[is_open] = standing.decision
            on_duty = self.terms.on_duty if capacity is None else capacity > 0
            questions = standing.questions(
                fees, on_duty, (reviews.case, reviews.expert), capacity is not None
            )
            asked = questions.at(assign(*questions, most, capacity))
            pairs = reviews.case.astype(int) * len(fees) + reviews.expert
            answered = rows[np.searchsorted(pairs, asked.case.astype(int) * len(fees) + asked.expert)]
            is_shown[answered], is_open = True, log.at(answered).covers(len(self))
            if capacity is not None:
                capacity = capacity - np.bincount(asked.expert, minlength=len(capacity))
        return Outcome(decision, np.flatnonzero(is_shown))

    def _handed_over(self, priority: np.ndarray) -> Outcome:
        reviews, most = self.reviews, most_deferred(self.budget, len(self))
        deferred = assign(reviews.case, reviews.expert, priority, most, self.terms.capacity)
        decision = self.predicted.prediction.copy()
        decision[reviews.case[deferred]] = reviews.answer[deferred]
        return Outcome(decision, deferred)
