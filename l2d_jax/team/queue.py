"""What `route`, `decide` and `evaluate` run under: the cases, who is on duty, and what things cost."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from l2d_jax.errors import require
from l2d_jax.io.case_table import CaseTable, read_cases
from l2d_jax.io.costs import equal_costs, read_costs
from l2d_jax.io.inputs import Inputs, InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import Directory, Rota, read_rota
from l2d_jax.notices import some, warn
from l2d_jax.routing.policy import Policy
from l2d_jax.team.model import Model

DECIDE_FEE = 0.02  # by default. At 0, nearly every case would go round all reviewers


@dataclasses.dataclass(frozen=True)
class Terms:
    """Attributes:
    directory: numbers the reviewers, and grows as further tables name new ones.
    costs: [label, decision], or None if every error costs 1.
    """

    directory: Directory
    rota: Rota | None
    costs: np.ndarray | None
    classes: int

    @classmethod
    def read(cls, model: Model, rota: Source | None, costs: Source | None, layout: Layout) -> Self:
        if costs is not None:
            model.weighing("--costs")
        matrix = None if costs is None else read_costs(costs, model.classes, layout)
        return cls.with_rota(model, rota, matrix, layout)

    @classmethod
    def with_rota(cls, model: Model, rota: Source | None, costs: np.ndarray | None, layout: Layout) -> Self:
        directory, dearest = Directory(model.experts), 1.0 if costs is None else costs.max()
        shifts = None if rota is None else read_rota(rota, directory, layout, dearest)
        return cls(directory, shifts, costs, len(model.classes))

    @functools.cached_property
    def cost_matrix(self) -> np.ndarray:
        return equal_costs(self.classes) if self.costs is None else self.costs

    @property
    def capacity(self) -> np.ndarray | None:
        if self.rota is None:
            return None
        capacity = np.zeros(len(self.directory.names), int)
        capacity[self.rota.expert] = self.rota.capacity
        return capacity

    @property
    def on_duty(self) -> np.ndarray:
        """[expert]. All who are on the rota are, even with a capacity of 0: a case can wait for them."""
        experts = np.arange(len(self.directory.names))
        return np.isin(experts, experts if self.rota is None else self.rota.expert)

    @property
    def has_prices(self) -> bool:
        return self.rota is not None and not np.isnan(self.rota.cost).all()

    def fees(self, fee: float, surcharge: float = 0.0) -> np.ndarray:
        """[expert]: the rota's cost or else `fee`, and `surcharge` on top."""
        for flag, value in {"fee": fee, "surcharge": surcharge}.items():
            require(
                0 <= value < math.inf,
                f"--{flag} is a price of 0 or more in units of one error, such as 0.02, not {value}.",
            )
        fees = np.full(len(self.directory.names), float(fee))
        if self.rota is not None:
            fees[self.rota.expert] = np.nan_to_num(self.rota.cost, nan=fee)
        return fees + surcharge

    def policy(self, ids: Sequence[str] | pd.Series, fee: float, surcharge: float) -> Policy:
        """For these cases and the reviewers named so far, with no budget and no audit."""
        return Policy(
            np.asarray(ids, object),
            np.array(self.directory.names, object),
            self.fees(fee, surcharge),
            self.on_duty,
            self.capacity,
            dearest_error=self.cost_matrix.max(),
        )


def read_queue(
    model: Model, cases: Source | None, sources: InputSources, layout: Layout
) -> tuple[CaseTable, Inputs]:
    """Raises `NoRowsError` only on a day without cases."""
    sources = model.completed(sources)
    columns = sources.columns
    if cases is not None:
        table = read_cases(cases, layout, columns, sources.images is not None)
        return table, sources.read(layout, model.classes, table.table)
    require(not columns, f"The model needs the column {some(columns)} as a covariate or input: give --cases.")
    inputs = sources.read(layout, model.classes)
    table = read_cases(inputs.case_table(), layout)
    return table, inputs.joined(table.table.ids)


def warn_of_newcomers(model: Model, terms: Terms, experts: np.ndarray) -> None:
    """Of those among these reviewers who have no history."""
    names, experts = np.array(terms.directory.names, object), np.unique(experts).astype(int)
    if len(new := names[experts[model.without_history(len(names))[experts]]]):
        warn(f"No history for {some(new)}: their figures are the population's prior.")
