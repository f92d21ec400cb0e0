"""`decide`: each case's decision from the answers so far, and whom to ask next."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.bayes.worth import ROUNDING, Posterior
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.review_table import read_reviews
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import read_available
from l2d_jax.routing.assignment import assign, best_pairs
from l2d_jax.team.model import Model
from l2d_jax.team.queue import DECIDE_FEE, Pairs, Terms, candidates, read_queue, warn_of_newcomers
from l2d_jax.team.storage.folder import as_model

WAITING = "not settled: an answer is worth its fee, but nobody has capacity left"


class Questions(NamedTuple):
    """Pairs of a case and a reviewer whose answer is worth its fee, sorted by case."""

    case: np.ndarray
    expert: np.ndarray
    margin: np.ndarray

    def at(self, rows: np.ndarray) -> "Questions":
        return Questions(*(values[rows] for values in self))


class Standing(NamedTuple):
    """Where cases stand after the answers so far."""

    model: Model
    cases: Cases
    reviews: Reviews
    costs: np.ndarray
    known: Posterior
    decision: np.ndarray
    p_decision: np.ndarray
    risk: np.ndarray
    avoidable: np.ndarray  # the part of the risk that knowing the label would remove

    @classmethod
    def of(cls, model: Model, cases: Cases, reviews: Reviews, costs: np.ndarray) -> "Standing":
        reviews = reviews.sorted()
        numbered = reviews.replace(expert=model.numbered(reviews.expert))
        known = model.weighing("decide").posterior(cases, numbered)
        probs = known.probs
        risks, rows = probs @ costs, np.arange(len(probs))
        decision = risks.argmin(axis=1)
        risk, p_decision = risks[rows, decision], probs[rows, decision].clip(max=1)
        return cls(
            model, cases, reviews, costs, known, decision, p_decision, risk, risk - probs @ costs.min(axis=1)
        )

    def margins(self, case: np.ndarray, expert: np.ndarray, fee: np.ndarray) -> np.ndarray:
        """Each pair's worth less its fee, or 0 where asking does not pay. The pairs are sorted by case."""
        margin, may_pay = np.zeros(len(case)), self.avoidable[case] > fee
        case, expert, fee = case[may_pay], self.model.numbered(expert[may_pay]), fee[may_pay]
        scorer = self.model.weighing("decide")
        margin[may_pay] = scorer.worth(self.cases, self.known, self.costs, case, expert, fee) - fee
        return np.where(margin > ROUNDING * self.costs.max(), margin, 0)

    def questions(
        self, fees: np.ndarray, on_duty: np.ndarray, allowed: Pairs | None, has_rota: bool
    ) -> Questions:
        """Each case's best one and, since a rota may need them, its others. Nobody is asked twice."""
        is_open, found = self.avoidable > fees[on_duty].min(initial=np.inf), []
        answered = self.reviews.case.astype(int) * len(fees) + self.reviews.expert
        for case, expert in candidates(is_open, on_duty, allowed, has_rota):
            if len(answered):
                is_new = ~np.isin(case.astype(int) * len(fees) + expert, answered)
                case, expert = case[is_new], expert[is_new]
            pairs = Questions(case, expert, self.margins(case, expert, fees[expert]))
            pairs = pairs.at(pairs.margin > 0)
            found.append(pairs if has_rota else pairs.at(best_pairs(pairs.case, pairs.margin)))
        return Questions(*map(np.concatenate, zip(*found, strict=True)))


def decide(
    model: Model | str | os.PathLike[str],
    cases: Source | None = None,
    reviews: Any = None,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: str | os.PathLike[str] | None = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    costs: Source | None = None,
    fee: float = DECIDE_FEE,
    surcharge: float = 0.0,
    available: Source | None = None,
    rota: Source | None = None,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """Each case's decision from the `reviews` so far, and whom to ask next, in the input's order.

    It keeps no state. Call it again as answers come in, until it asks nobody.
    """
    model = as_model(model)
    model.weighing("decide")
    given, inputs = read_queue(
        model, cases, InputSources(probabilities, features, images, text_column, feature_columns), layout
    )
    order = given.by_id()
    table, terms = given.at(order), Terms.read(model, rota, costs, layout)
    allowed = None if available is None else read_available(available, table.table, terms.directory, layout)
    on_duty, answers = terms.on_duty, Reviews.empty()
    if reviews is not None and not (isinstance(reviews, list | pd.DataFrame) and len(reviews) == 0):
        experts, answers, _ = read_reviews(reviews, given, model.classes, may_be_empty=True)
        expert = terms.directory.number(experts)[answers.expert]
        answers = Reviews(np.argsort(order)[answers.case], expert, answers.answer)
    names, fees = np.array(terms.directory.names, object), terms.fees(fee, surcharge)
    on_duty = np.pad(on_duty, (0, len(names) - len(on_duty)))  # to have answered is not to be on duty
    standing = Standing.of(model, model.predict(table, inputs).cases, answers, terms.cost_matrix)
    questions = standing.questions(fees, on_duty, allowed, rota is not None)
    asked = questions.at(assign(*questions, len(table), terms.capacity))
    warn_of_newcomers(model, terms, np.append(answers.expert, asked.expert))
    decisions = pd.DataFrame({"case": table.table.ids.array}).assign(
        decision=pd.array(np.array(model.classes, object)[standing.decision], dtype="str"),
        p_decision=standing.p_decision,
        risk=standing.risk,
        answers=standing.known.votes.sum(axis=1),
        expert=pd.Series(names[asked.expert], asked.case, dtype="str"),
        margin=pd.Series(asked.margin, asked.case),
    )
    if len(waiting := np.setdiff1d(questions.case, asked.case)):
        decisions["note"] = pd.Series(WAITING, waiting, dtype="str")
    return decisions.iloc[np.argsort(order)].reset_index(drop=True)
