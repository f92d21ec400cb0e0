"""The user's tables about reviewers: who may get which case, who is on duty, and what they claim."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Assessments
from l2d_jax.io.class_cells import label_aliases, read_classes
from l2d_jax.io.joins import keyed_like, leave_out_unknown, match_cases
from l2d_jax.io.layout import Layout
from l2d_jax.io.limits import within_limit
from l2d_jax.io.names import distinct, match
from l2d_jax.io.sheets import Sheet, Source
from l2d_jax.io.tables import Table

_MOST_WEIGHT = 1e6


class Rota(NamedTuple):
    expert: np.ndarray
    capacity: np.ndarray
    cost: np.ndarray  # NaN where it is not given


class Directory:
    """Numbers reviewers as tables name them: first those already known, then newcomers."""

    def __init__(self, known: Sequence[str]) -> None:
        self.names = list(known)

    def number(self, names: Sequence[str] | pd.Series) -> np.ndarray:
        names = pd.Series(names, dtype="str")
        self.names += distinct(names[match(names, self.names) < 0])
        return match(names, self.names)

    def of_column(self, table: Table, column: pd.Series) -> np.ndarray:
        table.refuse(column, column == "", "names no reviewer. Fill it in, or delete the row.")
        numbers = self.number(column)
        within_limit(len(self.names), "reviewers", table.name, "Is it the right column?")
        return numbers


def read_available(
    source: Source, cases: Table, directory: Directory, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a case and a reviewer, sorted by case."""
    sheet = Sheet(source, "available", layout.case_names, layout)
    table = keyed_like(sheet.read(layout.expert_names, may_be_empty=True), cases)
    names = table.column(*layout.expert_names, remedy="Name it with --expert_column.")
    case = match_cases(table, cases.ids)
    leave_out_unknown(table, table.ids[case < 0])
    expert = directory.of_column(table, names[case >= 0])
    experts = len(directory.names)
    pair_numbers = np.unique(case[case >= 0].astype(int) * experts + expert)
    return np.divmod(pair_numbers, experts)


def read_rota(source: Source, directory: Directory, layout: Layout, dearest_error: float = 1.0) -> Rota:
    table = Sheet(source, "rota", layout.expert_names, layout).read(may_be_empty=True)
    column, cost_column = table.column("capacity"), table.find("cost")
    table.warn_of_unused_columns("capacity", "cost")
    table.refuse(
        table.ids,
        table.ids.str.fullmatch("(?i)(grand )?totals?:?"),
        "is a total, not a reviewer. Delete the row.",
    )
    table.refuse(
        column, column.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}"), "may mean thousands. Write digits only."
    )
    capacity = table.numbers(column)
    table.refuse(column, (capacity < 0) | (capacity % 1 != 0), "is not a whole number of cases, 0 or more.")
    costs = np.full(len(capacity), np.nan)
    if cost_column:
        cells = table.cells[cost_column]
        costs = table.numbers(cells, missing=np.nan)
        most = max(dearest_error, 1)
        table.refuse(
            cells, (costs < 0) | (costs > most), f"is not a cost from 0 to {most:g}, in units of one error."
        )
    expert = directory.of_column(table, table.ids)
    table.refuse(table.ids, pd.Series(expert).duplicated(), "stands in an earlier row too. Keep one.")
    return Rota(expert, capacity.clip(max=2**31 - 1).astype(int), costs)


def read_priors(
    source: Source, directory: Directory, classes: Sequence[str], shares: np.ndarray, layout: Layout
) -> Assessments:
    """A row without a label spreads its weight over the classes by their `shares`. Rows add up."""
    table = Sheet(source, "priors", layout.expert_names, layout).read()
    accuracy_column, weight_column = table.column("accuracy"), table.column("weight")
    table.warn_of_unused_columns("accuracy", "weight", "label", layout.label_column)
    accuracy, weight = table.numbers(accuracy_column), table.numbers(weight_column)
    table.refuse(accuracy_column, (accuracy < 0) | (accuracy > 1), "is not an accuracy from 0 to 1.")
    table.refuse(
        weight_column, (weight < 0) | (weight > _MOST_WEIGHT), "is not a number of cases, up to a million."
    )
    label = np.full(len(weight), -1)
    if name := table.find("label", layout.label_column):
        aliases = label_aliases(table.cells[name], classes, layout)
        label = read_classes(
            table, table.cells[name], classes, aliases, "Correct it, or leave it empty."
        ).clip(-1)
    expert = directory.of_column(table, table.ids)
    repeated = pd.DataFrame({"expert": expert, "label": label}).duplicated()
    table.refuse(table.ids, repeated, "has an earlier row for the same label. Keep one.")
    is_label = label[:, None] == np.arange(len(classes))
    class_weights = weight[:, None] * np.where(label[:, None] < 0, shares, is_label)  # [row, class]
    right, seen = np.zeros((2, len(directory.names), len(classes)), np.float32)
    np.add.at(right, expert, accuracy[:, None] * class_weights)
    np.add.at(seen, expert, class_weights)
    return Assessments(right / np.maximum(seen, 1e-9), seen)
