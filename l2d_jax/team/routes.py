"""`route`: today's assignments."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import read_available
from l2d_jax.notices import counted, some, warn
from l2d_jax.routing.assignment import assign, best_pairs
from l2d_jax.routing.audit import Audit
from l2d_jax.routing.threshold import most_deferred
from l2d_jax.team.model import Model
from l2d_jax.team.queue import Terms, candidates, read_queue, require_budget, warn_of_newcomers
from l2d_jax.team.reviewer_checks import copy_the_label
from l2d_jax.team.storage.folder import as_model

NO_HISTORY = "no history: p_expert is the population's prior"


class _Pairs(NamedTuple):
    case: np.ndarray
    expert: np.ndarray
    p_expert: np.ndarray
    margin: np.ndarray
    priority: np.ndarray  # the margin, unless the case is audited


def route(
    model: Model | str | os.PathLike[str],
    cases: Source | None = None,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: str | os.PathLike[str] | None = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    available: Source | None = None,
    rota: Source | None = None,
    budget: float = 1.0,
    costs: Source | None = None,
    fee: float = 0.0,
    surcharge: float = 0.0,
    audit: float = 0.0,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """The routes with the largest expected gain, a row for each case in the input's order."""
    require_budget(budget)
    Audit.require_share(audit, budget)
    model = as_model(model)
    table, inputs = read_queue(
        model, cases, InputSources(probabilities, features, images, text_column, feature_columns), layout
    )
    order = table.by_id()
    table, terms = table.at(order), Terms.read(model, rota, costs, layout)
    allowed = None if available is None else read_available(available, table.table, terms.directory, layout)
    names, on_duty, fees = np.array(terms.directory.names, object), terms.on_duty, terms.fees(fee, surcharge)
    sample = Audit.draw(audit, table.table.ids, names, terms.cost_matrix.max()) if audit else None
    predicted, kept = model.predict(table, inputs, terms.costs), []
    for case, expert in candidates(np.ones(len(table), bool), on_duty, allowed, rota is not None):
        p_expert, gain = model.handover(predicted, case, expert, terms.costs)
        margin = gain - fees[expert]
        priority = sample.priority(case, expert, margin) if sample else margin
        # Each case's best pair and, since a rota may need them, the others that gain anything.
        needed = (priority > 0) & (rota is not None)
        needed[best_pairs(case, priority)] = True
        kept.append([values[needed] for values in (case, expert, p_expert, margin, priority)])
    pairs = _Pairs(*map(np.concatenate, zip(*kept, strict=True)))
    deferred = assign(
        pairs.case, pairs.expert, pairs.priority, most_deferred(budget, len(table)), terms.capacity
    )

    # The figures are those of the reviewer who gets the case, and for a case that is kept, of the best one.
    best_then_deferred = np.append(best_pairs(pairs.case, pairs.margin), deferred)
    shown = pd.DataFrame(pairs._asdict()).iloc[best_then_deferred]
    shown = shown.drop_duplicates("case", keep="last").set_index("case")
    routes = pd.DataFrame({"case": table.table.ids.array})
    routes["expert"] = pd.Series(names[pairs.expert[deferred]], pairs.case[deferred], dtype="str")
    routes["prediction"] = pd.array(np.array(model.classes, object)[predicted.prediction], dtype="str")
    routes = routes.assign(p_model=predicted.p_model, p_expert=shown["p_expert"], margin=shown["margin"])
    if sample:
        routes["audit"] = sample.is_drawn & routes["expert"].notna()
    is_candidate = on_duty & np.isin(range(len(names)), allowed[1]) if allowed else on_duty
    is_new = model.without_history(len(names)) & is_candidate
    warn_of_newcomers(model, terms, np.flatnonzero(is_new), " See the column note.")
    if is_new.any():
        routes["note"] = pd.Series(NO_HISTORY, shown.index[is_new[shown["expert"]]], dtype="str")
    _warn_of_copies(model, names, pairs.expert[deferred])
    if not len(pairs.case):
        warn("No reviewer is both on duty and available, so the model decides every case.")
    return routes.iloc[np.argsort(order)].reset_index(drop=True)


def _warn_of_copies(model: Model, names: np.ndarray, chosen: np.ndarray) -> None:
    history = model.history
    copies = copy_the_label(history.reviews_of_labelled, history.labels, list(names))
    if (to_copies := copies[chosen]).any():
        warn(
            f"Routed {counted(to_copies.sum(), 'case')} to {some(names[chosen[to_copies]])}, whose answers "
            "in the fit all equal the labels. If that is no reviewer, fit again with --reviewer_columns."
        )
