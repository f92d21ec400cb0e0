"""`decide`: each case's decision from the answers so far, and whom to ask next."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.bayes.worth import Posterior
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import NoRowsError
from l2d_jax.io.copies import without_copies
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.review_table import read_reviews
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import read_available
from l2d_jax.routing.policy import NOBODY, Choice, Decisions, Policy, least_risk, require_shares
from l2d_jax.team.model import Model
from l2d_jax.team.queue import DECIDE_FEE, Terms, read_queue, warn_of_newcomers
from l2d_jax.team.rows import as_table, decision_columns, no_decisions
from l2d_jax.team.storage.folder import as_model


def decide(
    model: Model | str | os.PathLike[str],
    cases: Source | None = None,
    reviews: Any = None,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    costs: Source | None = None,
    fee: float = DECIDE_FEE,
    surcharge: float = 0.0,
    available: Source | None = None,
    rota: Source | None = None,
    budget: float = 1.0,
    audit: float = 0.0,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """Each case's decision from the `reviews` so far, and whom to ask next, in the input's order.

    It keeps no state. Call it again as answers come in, until it asks nobody. A case with a `note` is not
    settled, but waits for capacity or budget.

    Args:
      budget: the largest share of the cases that get any answer. Those that have one count, and may go on.
      audit: the share of the cases, drawn by their ids, whose first answer is from a reviewer at random.
    """
    require_shares(budget, audit)
    model = as_model(model)
    model.weighing("decide")
    terms = Terms.read(model, rota, costs, layout)
    sources = InputSources(probabilities, features, images, text_column, feature_columns)
    try:
        given, inputs = read_queue(model, cases, sources, layout)
    except NoRowsError:
        return no_decisions(model, terms.policy([], fee, surcharge)._replace(audit=audit))
    order = given.by_id()
    table = given.at(order)
    allowed = None if available is None else read_available(available, table.table, terms.directory, layout)
    on_duty, answers = terms.on_duty, Reviews.empty()
    if reviews is not None and not (isinstance(reviews, list | pd.DataFrame) and len(reviews) == 0):
        read = read_reviews(reviews, given, model.classes, may_be_empty=True)
        experts, answers, *_ = without_copies(
            read, given, model.classes, inputs.probabilities, terms.directory.names, known_copies=model.copies
        )
        expert = terms.directory.number(experts)[answers.expert]
        answers = Reviews(np.argsort(order)[answers.case], expert, answers.answer)
    policy = terms.policy(table.table.ids, fee, surcharge)
    on_duty = np.pad(on_duty, (0, len(policy.names) - len(on_duty)))  # to have answered is not to be on duty
    policy = policy._replace(on_duty=on_duty, available=allowed, budget=budget, audit=audit)
    policy = model.without_copies(policy, layout)
    predicted = model.predict(table, inputs)
    decisions, choice = decide_cases(model, policy, predicted.cases, answers, terms.cost_matrix)
    warn_of_newcomers(model, terms, np.append(answers.expert, choice.expert[choice.expert != NOBODY]))
    return as_table(decision_columns(model, policy, answers, decisions, choice), order)


def decide_cases(
    model: Model, policy: Policy, cases: Cases, answers: Reviews, costs: np.ndarray
) -> tuple[Decisions, Choice]:
    """One round, on arrays: the model weighs the answers so far, and the policy decides and asks."""
    known = weigh(model, cases, answers)
    worth, decisions = model.weighing("decide").worth(cases, known, costs), least_risk(known.probs, costs)
    return decisions, policy.ask_next(
        decisions,
        (answers.case, answers.expert),
        lambda case, expert, fee: worth(case, model.numbered(expert), fee),
    )


def weigh(model: Model, cases: Cases, answers: Reviews) -> Posterior:
    numbered = Reviews(answers.case, model.numbered(answers.expert), answers.answer)
    return model.weighing("decide").posterior(cases, numbered.sorted())
