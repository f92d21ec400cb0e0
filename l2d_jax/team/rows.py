"""The columns of routes and of decisions (docs/files.md): a command's table, or a dispatcher's one row."""

from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.routing.policy import NOBODY, Choice, Decisions, Policy
from l2d_jax.team.model import Model, Predictions

NO_HISTORY = "no history: p_expert is the population's prior"
WAITING = "not settled: an answer is worth its fee, but no capacity or budget is left for it"

Columns = dict[str, np.ndarray]  # each [case]. An empty cell is None in text, and NaN in numbers


def route_columns(model: Model, policy: Policy, predicted: Predictions, choice: Choice) -> Columns:
    columns = {
        "case": policy.ids,
        "expert": _text(choice.expert != NOBODY, policy.names[choice.expert]),
        "prediction": np.array(model.classes, object)[predicted.prediction],
        "p_model": predicted.p_model,
        "p_expert": choice.p_expert,
        "margin": choice.margin,
    }
    if policy.audit:
        columns["audit"] = choice.is_audited
    is_new = model.without_history(len(policy.names)) & policy.is_candidate
    if is_new.any():
        columns["note"] = _text((choice.shown != NOBODY) & is_new[choice.shown], NO_HISTORY)
    return columns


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
    if choice.is_waiting.any():
        columns["note"] = _text(choice.is_waiting, WAITING)
    return columns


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
