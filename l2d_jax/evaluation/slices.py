"""Accuracy within each value of a column, and the gaps between those."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.errors import require
from l2d_jax.io.log import Log
from l2d_jax.io.names import distinct, fold, match
from l2d_jax.io.tables import Table
from l2d_jax.io.times import as_written
from l2d_jax.report.intervals import AGE_BINS, Sample, clipped, largest_gap, mean_gap
from l2d_jax.routing.calibration import equal_bins
from l2d_jax.team.covariates import MOST_LEVELS, numeric

_COMPARED = ("team", "model", "reviewers")
_MOST_NUMBERS = 12


def slice_accuracies(
    log: Log, rows: np.ndarray, name: str, scores: dict[str, np.ndarray], sample: Sample
) -> dict[str, Any]:
    """Of these rows of the log. Cases with an empty cell are listed, and are not part of the gaps."""
    table = log.cases.table
    is_time = fold(name) == fold(log.cases.layout.time_column)
    if is_time and not (table.find(name) and table.column(name).nunique() <= _MOST_NUMBERS):
        names, level = _bins(log.times(f"--slices={name}")[rows], _as_time)
    else:
        names, level = _levels(table.at(rows), name)
    require(len(names) <= MOST_LEVELS, f"The slice {name!r} in {table.name} has over {MOST_LEVELS} values.")
    levels = [
        {"value": value, "cases": int(in_level.sum())}
        | {key: clipped(sample.at(in_level).mean(scores[key][in_level])) for key in _COMPARED}
        for number, value in enumerate(names)
        if (in_level := level == number).any()
    ]
    known = np.array(names)[level] != ""
    gaps = {
        kind: {key: measure(scores[key][known], level[known]) if known.any() else 0.0 for key in _COMPARED}
        for kind, measure in {"gap": largest_gap, "mean_gap": mean_gap}.items()
    }
    return gaps | {"values": levels}


def _levels(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    column, values = table.column(name), numeric(table, name)
    if values is None:
        names = distinct(column)
        return names, match(column, names)
    return _bins(values, "{:.12g}".format)


def _as_time(time: float) -> str:
    return as_written(time).removeprefix("the time ").removesuffix(" UTC")


def _bins(values: np.ndarray, written: Callable[[float], str]) -> tuple[list[str], np.ndarray]:
    if pd.Series(values).nunique() <= _MOST_NUMBERS:
        level = pd.factorize(values, sort=True)[0]
    else:
        level, known = np.full(len(values), -1), ~np.isnan(values)
        level[known] = equal_bins(values[known], AGE_BINS)
    spans = pd.Series(values).groupby(level).agg(["min", "max"]).reindex(range(level.max() + 1))
    names = [
        written(low) if low == high else f"{written(low)} to {written(high)}"
        for low, high in spans.to_numpy()
    ]
    return [*names, ""], np.where(level < 0, len(names), level)
