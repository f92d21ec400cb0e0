"""The columns of routes and of decisions (docs/files.md): a command's table, or a dispatcher's one row."""

from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.routing.policy import NOBODY, Choice, Decisions, Policy
from l2d_jax.team.model import Model

WAITING = "not settled: an answer is wanted, but no capacity or budget is left for it"
_NO_NUMBERS = np.zeros(0, int)
_NO_CHOICE = Choice(_NO_NUMBERS, _NO_NUMBERS, *np.zeros((2, 0)), *np.zeros((2, 0), bool))

Columns = dict[str, np.ndarray]  # each [case]. An empty cell is None in text, and NaN in numbers


def route_columns(
    model: Model, policy: Policy, prediction: np.ndarray, p_model: np.ndarray, choice: Choice
) -> Columns:
    columns = {
        "case": policy.ids,
        "expert": _text(choice.expert != NOBODY, policy.names[choice.expert]),
        "prediction": np.array(model.classes, object)[prediction],
        "p_model": p_model,
        "p_expert": choice.p_expert,
        "margin": choice.margin,
    }
    return columns | _remarks(model, policy, choice, Reviews.empty())


def decision_columns(
    model: Model, policy: Policy, answers: Reviews, decisions: Decisions, choice: Choice
) -> Columns:
    is_asked = choice.expert != NOBODY
    columns = {
        "case": policy.ids,
        "decision": np.array(model.classes, object)[decisions.decision],
        "p_decision": decisions.p_decision,
        "risk": decisions.risk,
        "answers": np.bincount(answers.case, minlength=len(policy.ids)),
        "expert": _text(is_asked, policy.names[choice.expert]),
        "margin": np.where(is_asked, choice.margin, np.nan),
    }
    return columns | _remarks(model, policy, choice._replace(shown=choice.expert), answers)


def _remarks(model: Model, policy: Policy, choice: Choice, answers: Reviews) -> Columns:
    """The last columns. `no_history` names those in a row's figures who have only the population's prior."""
    columns = {"audit": choice.is_audited} if policy.audit else {}
    columns["note"] = _text(choice.is_waiting, WAITING)
    expert = np.concatenate([answers.expert, choice.shown])
    if np.count_nonzero(of_new := model.without_history(len(policy.names))[expert] & (expert != NOBODY)):
        case = np.concatenate([answers.case, np.arange(len(policy.ids))])
        names = columns["no_history"] = np.full(len(policy.ids), None)
        for row, name in sorted(zip(case[of_new].tolist(), policy.names[expert[of_new]], strict=True)):
            names[row] = name if names[row] is None else f"{names[row]}, {name}"
    return columns


def no_routes(model: Model, policy: Policy) -> pd.DataFrame:
    return as_table(route_columns(model, policy, _NO_NUMBERS, np.zeros(0), _NO_CHOICE), _NO_NUMBERS)


def no_decisions(model: Model, policy: Policy) -> pd.DataFrame:
    decisions = Decisions(_NO_NUMBERS, *np.zeros((3, 0)))
    return as_table(decision_columns(model, policy, Reviews.empty(), decisions, _NO_CHOICE), _NO_NUMBERS)


def as_table(columns: Columns, order: np.ndarray) -> pd.DataFrame:
    """In the input's order, of which the columns hold the rows `order`."""
    rows = np.argsort(order)
    table = pd.DataFrame({name: values[rows] for name, values in columns.items()})
    return table.astype({name: "str" for name, values in columns.items() if values.dtype == object})


def as_row(columns: Columns) -> dict[str, Any]:
    """Of the only case, in plain Python values."""
    cells = {name: values.item() for name, values in columns.items()}
    return {name: cell if cell == cell else None for name, cell in cells.items()}  # NaN is not itself


def _text(is_filled: np.ndarray, text: str | np.ndarray) -> np.ndarray:
    return np.where(is_filled, np.asarray(text, object), np.array(None))
