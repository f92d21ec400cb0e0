"""`route`: today's assignments."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from l2d_jax.errors import NoRowsError
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import read_available
from l2d_jax.notices import warn
from l2d_jax.routing.policy import NOBODY, require_shares
from l2d_jax.team.model import Model
from l2d_jax.team.queue import Terms, read_queue, warn_of_newcomers
from l2d_jax.team.rows import as_table, no_routes, route_columns
from l2d_jax.team.storage.folder import as_model


def route(
    model: Model | str | os.PathLike[str],
    cases: Source | None = None,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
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
    require_shares(budget, audit)
    model = as_model(model)
    terms = Terms.read(model, rota, costs, layout)
    sources = InputSources(probabilities, features, images, text_column, feature_columns)
    try:
        table, inputs = read_queue(model, cases, sources, layout)
    except NoRowsError:
        return no_routes(model, terms.policy([], fee, surcharge)._replace(audit=audit))
    order = table.by_id()
    table = table.at(order)
    allowed = None if available is None else read_available(available, table.table, terms.directory, layout)
    policy = terms.policy(table.table.ids, fee, surcharge)
    policy = model.without_copies(policy._replace(available=allowed, budget=budget, audit=audit), layout)
    predicted = model.predict(table, inputs, terms.costs)
    choice = policy.hand_over(functools.partial(model.handover, predicted, costs=terms.costs))

    warn_of_newcomers(model, terms, choice.shown[choice.shown != NOBODY])
    if allowed is not None and not len(allowed[0]):
        warn("No reviewer is available, so the model decides every case.")
    return as_table(route_columns(model, policy, predicted.prediction, predicted.p_model, choice), order)
