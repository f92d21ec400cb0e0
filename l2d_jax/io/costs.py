"""The user's table of what each error costs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from l2d_jax.io.class_cells import label_aliases, read_classes
from l2d_jax.io.layout import Layout
from l2d_jax.io.sheets import Sheet, Source
from l2d_jax.notices import some, warn

MOST_COST = 1e6


def equal_costs(classes: int) -> np.ndarray:
    return 1 - np.eye(classes)


def read_costs(source: Source, classes: Sequence[str], layout: Layout) -> np.ndarray:
    """[label, decision]. An error that is not listed costs 1, and a right decision 0."""
    table = Sheet(source, "costs", (layout.label_column, "label"), layout).read(may_be_empty=True)
    decisions, cells = table.column("decision"), table.column("cost")
    table.warn_of_unused_columns("decision", "cost")
    if not len(cells):
        warn(f"{table.name} has no rows, so every error costs 1.")

    def classes_of(column: pd.Series) -> np.ndarray:
        found = read_classes(table, column, classes, label_aliases(column, classes, layout), "Correct it.")
        table.refuse(column, found < 0, "names no class. Give a row for each pair of classes.")
        return found

    label, decision, cost = classes_of(table.ids), classes_of(decisions), table.numbers(cells)
    table.refuse(cells, (cost < 0) | (cost > MOST_COST), "is not a cost from 0 to a million.")
    rows = pd.DataFrame({"label": label, "decision": decision, "cost": cost})
    differs = rows.duplicated(["label", "decision"]) & ~rows.duplicated()
    table.refuse(cells, differs, "differs from an earlier row for the same label and decision. Keep one.")
    costs = equal_costs(len(classes))
    costs[label, decision] = cost
    if (rewards_error := np.diagonal(costs) > costs.min(axis=1)).any():
        warn(
            f"{table.name}: for the label {some(np.array(classes)[rewards_error])}, the right decision costs "
            "more than a wrong one."
        )
    return costs
