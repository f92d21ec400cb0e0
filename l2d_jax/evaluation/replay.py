"""Runs the policy over a log, and scores what comes of it. Only those whose answer is known can be asked."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from l2d_jax.core.arrays import Replaceable
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.report.intervals import Sample
from l2d_jax.routing.policy import NOBODY, Handover, Policy, least_risk, most_deferred
from l2d_jax.team.decisions import decide_cases, weigh
from l2d_jax.team.model import Model, Predictions
from l2d_jax.team.queue import Terms


class Outcome(NamedTuple):
    """Of one way to run the queue. Where that draws reviewers at random, these are means over the draw."""

    asked: np.ndarray  # [review], whether it was used
    chances: sparse.coo_array  # [case, class], of each decision
    right: np.ndarray  # [case], 0 without a label
    claimed: np.ndarray | None = None  # [case], its own chance of being right, if it gives one

    def scored(self, table: np.ndarray) -> np.ndarray:
        """[case], from a `table` [case, decision]."""
        return _scored(self.chances, table)

    def differs_from(self, other: "Outcome") -> np.ndarray:
        """[case], in the decision."""
        return abs(self.chances - other.chances).sum(axis=1) > 1e-6


@dataclasses.dataclass(frozen=True)
class Replay(Replaceable):
    """Attributes:
    reviews: those of reviewers on duty, sorted by case and then reviewer.
    truth: [case, class], 1 at the label, or each label's chance. It is 0 for a case that has no label.
    given: [case, class], the probabilities of the user's own classifier, if there is one.
    left_out: how many more cases the queue has, of kinds with no label. The budget is a share of all.
    """

    model: Model
    terms: Terms
    budget: float
    ids: np.ndarray
    predicted: Predictions
    reviews: Reviews
    truth: np.ndarray
    sample: Sample
    given: np.ndarray | None
    left_out: int = 0

    def __len__(self) -> int:
        return len(self.truth)

    def at(self, rows: np.ndarray, reviews: Reviews) -> "Replay":
        """Of these cases, with `reviews` that number them anew."""
        return self.replace(
            ids=self.ids[rows],
            predicted=self.predicted.at(rows),
            reviews=reviews,
            truth=self.truth[rows],
            sample=self.sample.at(rows),
            given=None if self.given is None else self.given[rows],
        )

    def under(self, costs: np.ndarray) -> "Replay":
        """In which the policies choose by other `costs`."""
        cases = self.predicted.cases
        prediction, p_model, risk, _ = least_risk(np.exp(cases.log_probs, dtype=float), costs)
        terms = dataclasses.replace(self.terms, costs=costs)
        return self.replace(terms=terms, predicted=Predictions(cases, prediction, p_model, risk))

    @functools.cached_property
    def is_labelled(self) -> np.ndarray:
        return self.sample.weights > 0

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        """[case, class], each label's chance by the model and all answers. No label has a say."""
        if not self.model.weighs_answers:
            return np.exp(self.predicted.cases.log_probs, dtype=float)
        return weigh(*self._weighing, self.reviews).probs.clip(max=1)

    @functools.cached_property
    def _weighing(self) -> tuple[Model, Cases]:
        """The same reviews are weighed in every round at every fee, so their skill is worked out once."""
        model, reviews = self.model, self.reviews
        router, cases = model.weighing("decide").for_pairs(
            self.predicted.cases, reviews.case, model.numbered(reviews.expert)
        )
        return model.replace(router=router), cases

    @functools.cached_property
    def is_reviewed(self) -> np.ndarray:
        return self.reviews.covers(len(self))

    @functools.cached_property
    def is_scored(self) -> np.ndarray:
        """[case], whether a reviewer can be judged on it."""
        return self.is_reviewed & self.is_labelled

    @functools.cached_property
    def share(self) -> np.ndarray:
        """[review], its chance if one of its case's reviews is drawn."""
        return 1 / np.bincount(self.reviews.case)[self.reviews.case]

    @functools.cached_property
    def correct(self) -> np.ndarray:
        """[review]."""
        return self.truth[self.reviews.case, self.reviews.answer].astype(float)

    @functools.cached_property
    def handover(self) -> Handover:
        """[review]."""
        return self.model.handover(self.predicted, self.reviews.case, self.reviews.expert, self.terms.costs)

    @property
    def doubt(self) -> np.ndarray:
        """[case], the negative of the confidence, which under costs is not that of the prediction."""
        if self.terms.costs is None:
            return -self.predicted.p_model
        return -np.exp(self.predicted.cases.log_probs.max(axis=1), dtype=float)

    @property
    def most_deferred(self) -> int:
        """The cases that the budget and all capacities together allow."""
        most, capacity = most_deferred(self._budget_here, len(self)), self.terms.capacity
        return most if capacity is None else min(most, int(capacity.sum()))

    @property
    def _budget_here(self) -> float:
        """As a share of the cases that are replayed."""
        return min(self.budget * (1 + self.left_out / len(self)), 1.0)

    def allows(self, rival: Outcome) -> bool:
        """Whether it keeps the budget and each reviewer's capacity, on average if it draws reviewers."""
        capacity = self.terms.capacity
        if capacity is not None:
            loads = np.bincount(self.reviews.expert, rival.asked, len(capacity))
            if (loads > capacity + 1e-6).any():
                return False
        return bool(rival.asked.sum() <= self.most_deferred + 1e-6)

    def policy(self, fee: float, surcharge: float = 0.0) -> Policy:
        policy = self.terms.policy(self.ids, fee, surcharge)
        return policy._replace(available=(self.reviews.case, self.reviews.expert), budget=self._budget_here)

    def margins(self, policy: Policy) -> np.ndarray:
        """[review]."""
        return self.handover.gain - policy.fees[self.reviews.expert]

    def per_case(self, values: np.ndarray) -> np.ndarray:
        """The sum over each case's reviews."""
        return np.bincount(self.reviews.case, values, len(self))

    def hand_over(self, policy: Policy, gain: np.ndarray) -> Outcome:
        """By the `gain` of each review."""
        choice = policy.hand_over(lambda *_: Handover(gain))  # all reviews are candidates, in their order
        return self.outcome(taken=choice.expert[self.reviews.case] == self.reviews.expert)

    def decide(self, policy: Policy) -> Outcome:
        """Round after round until nobody is asked. Capacities and the budget are for all rounds together."""
        decision, is_asked = np.zeros(len(self), int), np.zeros(len(self.reviews), bool)
        is_open, claimed = np.ones(len(self), bool), np.zeros(len(self))
        model, all_cases = self._weighing
        while is_open.any():
            rows, reviews = np.flatnonzero(is_open[self.reviews.case]), self.reviews.of_cases(is_open)
            policy = policy._replace(ids=self.ids[is_open], available=(reviews.case, reviews.expert))
            cases, answers = all_cases.at(is_open), reviews.at(is_asked[rows])
            decisions, choice = decide_cases(model, policy, cases, answers, self.terms.cost_matrix)
            decision[is_open], claimed[is_open] = decisions.decision, decisions.p_decision
            is_asked[rows] |= choice.expert[reviews.case] == reviews.expert
            is_open[is_open.copy()] = is_sent = choice.expert != NOBODY
            policy = policy._replace(budget=1.0)  # the cases that go on are in the budget already
            if policy.capacity is not None:
                left = policy.capacity - np.bincount(choice.expert[is_sent], minlength=len(policy.names))
                policy = policy._replace(capacity=left)
        return self.outcome(decision)._replace(asked=is_asked, claimed=claimed)

    def outcome(self, decision: np.ndarray | None = None, taken: np.ndarray | None = None) -> Outcome:
        """Of these decisions or else the model's, except where a review is `taken`, with that chance."""
        decision = self.predicted.prediction if decision is None else decision
        taken = np.zeros(len(self.reviews)) if taken is None else taken
        kept = (1 - self.per_case(taken)).round(9)  # thirds must add up to one
        chance, decision = np.append(kept, taken), np.append(decision, self.reviews.answer)
        case = np.append(np.arange(len(self)), self.reviews.case)
        chances = sparse.coo_array((chance, (case, decision)), self.truth.shape)
        return Outcome(taken, chances, _scored(chances, self.truth))


def _scored(chances: sparse.coo_array, table: np.ndarray) -> np.ndarray:
    return np.bincount(chances.row, chances.data * table[chances.coords], len(table))
