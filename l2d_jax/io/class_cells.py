"""Cells that name a class: true labels, and reviewers' answers."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.list_cells import is_list, items
from l2d_jax.io.names import MISSING, class_key, is_among, match
from l2d_jax.io.tables import Table
from l2d_jax.notices import some

# What a cell holds if not a class.
EMPTY, GAP, SKIPPED, UNKNOWN = range(-1, -5, -1)
Aliases = Mapping[object, object]


def find_classes(
    column: pd.Series, classes: Sequence[str], aliases: Aliases, skip: object = ()
) -> np.ndarray:
    """Each cell's class, or what it holds instead. NA and the like are a `GAP` unless they are a class."""
    codes, spellings = pd.factorize(column)
    cells = pd.Series(spellings, dtype="str")
    in_brackets = is_list(cells) & ~is_among(with_aliases(cells, aliases), classes)
    cells = cells.mask(in_brackets, cells[in_brackets].map(_only_item))
    names = with_aliases(cells, aliases)
    found = match(names, classes, class_key)
    found[found < 0] = np.where(match(names[found < 0], sorted(MISSING)) >= 0, GAP, UNKNOWN)
    found[cells == ""] = EMPTY
    found[is_among(cells, skip) & (cells != "")] = SKIPPED
    return found[codes]


def read_classes(
    table: Table, column: pd.Series, classes: Sequence[str], aliases: Aliases, remedy: str, skip: object = ()
) -> np.ndarray:
    """As `find_classes`, and refuses what is unknown."""
    found = find_classes(column, classes, aliases, skip)
    for cell in column[found == UNKNOWN][:1]:
        table.refuse(column, found == UNKNOWN, _cause(cell, classes, remedy))
    return found


def label_aliases(labels: pd.Series, classes: Sequence[str], layout: Layout) -> Aliases:
    """Answers that count from 1 need aliases which would ruin labels that count from 0."""
    if layout.label_aliases or not layout.aliases:
        return layout.label_aliases
    known = [*(classes or as_names(list(layout.aliases.values()))), *MISSING]
    return {} if is_among(labels, known).all() else layout.aliases


def with_aliases(column: pd.Series, aliases: Aliases) -> pd.Series:
    if not aliases:
        return column
    found = match(column, as_names(list(aliases)), class_key)
    return column.mask(found >= 0, np.array(as_names(list(aliases.values())))[found])


def joining_classes(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Those such as `cat#dog`, which is how tools write a case with several labels."""
    keys = set(map(class_key, classes))

    def joins(name: str) -> bool:
        ways = [items(name)] if name[:1] + name[-1:] == "[]" else []
        ways += [re.split(rf"\s*{separator}\s*", name) for separator in (*map(re.escape, "#|;,+/&"), r"\s")]
        return any(len(parts) > 1 and keys.issuperset(map(class_key, parts)) for parts in ways)

    return list(filter(joins, names))


def _only_item(cell: str) -> str:
    return "".join(listed) if len(listed := items(cell)) < 2 else cell


def _cause(cell: str, classes: Sequence[str], remedy: str) -> str:
    if re.match(r"""\[?\s*\{\s*["']""", cell):
        return "is JSON, not a class. Unpack it, so that each cell holds only the name of one class."
    if joining_classes([cell], classes):
        return (
            "holds several classes, and a cell may hold one. Choose one with --aliases, or name it in --skip."
        )
    return f"is not one of the classes ({some(sorted(classes), 6)}). {remedy}"
