"""The user's table of cases: labels, groups, splits and further columns."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.errors import require, require_rows
from l2d_jax.io.class_cells import GAP, SKIPPED, joining_classes, label_aliases, read_classes, with_aliases
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.limits import within_limit
from l2d_jax.io.names import GAPS, class_key, distinct, fold, is_among, match
from l2d_jax.io.probability_columns import named_after_classes
from l2d_jax.io.sheets import Sheet
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import counted, some, warn

TRAIN, VALIDATION, TEST = range(3)
_SPLITS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
_SPLITS |= dict.fromkeys(("validation", "val", "valid", "dev"), VALIDATION)
_ROLES = ("label", "group", "split", "image")


@dataclasses.dataclass(frozen=True)
class CaseTable:
    table: Table
    layout: Layout
    head: Table  # the first rows, in all columns

    def __len__(self) -> int:
        return len(self.table.cells)

    def at(self, rows: np.ndarray) -> "CaseTable":
        return dataclasses.replace(self, table=self.table.at(rows))

    def by_id(self) -> np.ndarray:
        """The rows in the order of their ids. Work is done in it, so that a file's order cannot matter."""
        return self.table.ids.argsort().to_numpy()

    def optional(self, role: str) -> pd.Series | None:
        """The column of a role. Only the standard name may be absent: any other was asked for."""
        name = getattr(self.layout, f"{role}_column")
        if name in (role, "none") and not self.table.find(name):
            return None
        return self.table.column(name, remedy=f"Name it with --{role}_column.")

    def named_classes(self) -> tuple[str, ...]:
        """Those of `layout.classes`, or else those that the labels name, which may be too few."""
        if len(self.layout.classes):
            return as_names(self.layout.classes)
        labels = pd.Series(self._one_hot or self._spellings, dtype="str")
        names = distinct(with_aliases(labels, label_aliases(labels, (), self.layout)), class_key)
        return tuple(name for name in names if fold(name) not in GAPS)

    def class_names(self) -> tuple[str, ...]:
        """For when no probabilities name the classes, and the labels must."""
        classes = self.named_classes()
        check_classes(classes, "--classes" if len(self.layout.classes) else self.table.name)
        if joined := joining_classes(classes, classes):
            warn(
                f"{self.table.name}: the label {some(joined)} joins other classes, and counts as a class of "
                "its own. A case may have one class: choose it with --label_aliases, or give --skip."
            )
        return classes

    def labels(self, classes: Sequence[str]) -> np.ndarray:
        """-1 for a case without one. `layout.skip` removes no label that is one of the classes."""
        column, name = self._label_column, self.table.name
        aliases = label_aliases(self._spellings, classes, self.layout)
        skip = [value for value in as_names(self.layout.skip) if not is_among([value], classes)[0]]
        remedy = "Correct it, or give --label_aliases, or --skip if it stands for no label."
        found = read_classes(self.table, column, classes, aliases, remedy, skip)
        if not self.layout.label_aliases:
            self._warn_of_aliases(are_applied=bool(aliases))
        if (found == GAP).any():
            warn(
                f"{name}: took the label {some(column[found == GAP])} for a gap. For a class, give --classes."
            )
        if (found == SKIPPED).any():
            warn(f"{name}: took the label {some(column[found == SKIPPED])} for a gap, as --skip names it.")
        return found.clip(-1)

    def require_no_overlooked_labels(self, classes: Sequence[str]) -> None:
        """A table without the column of labels may have them under another name."""
        if self.layout.label_column != "label" or self.table.find("label") or self._one_hot:
            return
        unused = [name for name in self.table.reading.unused if name in self.head.cells]
        marks = {name: _marks(self.head.cells[name]) for name in unused}
        binary = [name for name in unused if np.isin(marks[name], (0, 1)).all()]
        for _, of_classes in named_after_classes(binary, classes):
            is_set = np.column_stack([marks[name] == 1 for name in of_classes.scores])
            require(
                (is_set.sum(axis=1) != 1).mean() > 0.5,
                f"{self.table.name} has no column 'label', but seems to have one-hot labels. Give "
                f"--label_columns={','.join(of_classes.scores)}, or --label_column=none to do without.",
            )
        for name in self.table.reading.unused:
            cells = self.head.cells.get(name, pd.Series(dtype="str"))
            require(
                not is_among(cells, classes).any(),
                f"{self.table.name} has no column 'label', but {name!r} holds classes. Name the true labels "
                "with --label_column, or give --label_column=none to do without.",
            )

    def groups(self) -> np.ndarray:
        """Integers, in the order of the cases. A case without a group stands alone."""
        group = -1 - np.arange(len(self))  # negative, so that none meets the number of a named group
        if (column := self.optional("group")) is not None:
            group = np.where(column == "", group, pd.factorize(column)[0])
        return pd.factorize(group)[0]

    def splits(self) -> np.ndarray | None:
        column = self.optional("split")
        if column is None:
            return None
        found = match(column, list(_SPLITS))
        self.table.refuse(
            column,
            found < 0,
            "is not train, validation or test. If this is no split, give --split_column=none.",
        )
        return np.array(list(_SPLITS.values()))[found]

    def _warn_of_aliases(self, are_applied: bool) -> None:
        column, name = self._label_column, self.table.name
        named = column[with_aliases(column, self.layout.aliases) != column]
        if len(named) and are_applied:
            warn(f"{name}: --aliases also renamed {counted(len(named), 'true label')}: {some(named)}.")
        elif len(named):
            warn(
                f"{name}: the labels are classes already, so --aliases renamed only answers. To rename "
                "labels, give --label_aliases."
            )

    @property
    def _one_hot(self) -> list[str]:
        names = as_names(self.layout.label_columns)
        return [self.table.column(name, remedy="It is in --label_columns.").name for name in names]

    @property
    def _label_column(self) -> pd.Series:
        column = _from_one_hot(self.table, self._one_hot) if self._one_hot else self.optional("label")
        return pd.Series("", self.table.cells.index, "str", "label") if column is None else column

    @property
    def _spellings(self) -> pd.Series:
        """The labels that `layout.skip` does not name."""
        return self._label_column[~is_among(self._label_column, self.layout.skip)]


def _marks(column: pd.Series) -> np.ndarray:
    """The cells of a one-hot column as numbers, with 0 for a gap."""
    words = [is_among(column, "true"), is_among(column, ("false", *GAPS))]
    return np.select(words, [1, 0], spelled_numbers(column))


def _from_one_hot(table: Table, names: Sequence[str]) -> pd.Series:
    """A row in which none is set has no label."""
    labels = pd.Series("", table.cells.index, "str", "label")
    for name in names:
        column = table.cells[name]
        is_set = (marks := _marks(column)) == 1
        table.refuse(column, ~is_set & (marks != 0), "is neither 0 nor 1.")
        table.refuse(column, is_set & (labels != ""), "marks a second class, and a case may have one.")
        labels = labels.mask(is_set, name)
    return labels


def read_cases(
    source: Any, layout: Layout, further: Sequence[str] = (), with_images: bool = False, drops: bool = False
) -> CaseTable:
    """From a table, or from labels alone, whose ids are their index. `further` columns must be there.

    Args:
      drops: whether `layout.drop_rows` may leave cases out. A queue must keep all of its own.
    """
    require_some_rows(source, "cases")
    if isinstance(source, pd.Series | np.ndarray | list | tuple):
        require(np.ndim(source) == 1, "Give cases as a table, or as one label for each case.")
        source = pd.Series(source).to_frame(layout.label_column)
    sheet = Sheet(source, "cases", layout.case_names, layout)
    roles, further = role_columns(sheet.head, layout), [sheet.head.column(name).name for name in further]
    if not with_images:  # the column may hold the images themselves
        roles.pop("image", None)
    one_hot = list(filter(None, map(sheet.head.find, as_names(layout.label_columns))))
    of_case, rules = [*roles.values(), *one_hot, *further], layout.drop_rules if drops else []
    table = sheet.read([*of_case, layout.time_column, *(name for name, _ in rules)])
    table = _without_dropped_cases(table, rules, layout).unique(of_case, fills_gaps=True)
    within_limit(len(table.cells), "cases", table.name)
    for role, column in roles.items():
        table.reading.use(role, column)
    table.reading.use("label", *one_hot)
    table.reading.use("input or covariate", *further)
    return CaseTable(table, layout, sheet.head)


def _without_dropped_cases(table: Table, rules: Sequence[tuple[str, str]], layout: Layout) -> Table:
    """Those whose every row is dropped. A rule about a reviewer says nothing of their cases."""
    for name, value in rules:
        if (found := table.find(name)) and found != table.find(*layout.expert_names):
            is_dropped = pd.Series(is_among(table.cells[found], value))
            is_dropped = is_dropped.groupby(table.ids.to_numpy()).transform("all").to_numpy()
            require(not is_dropped.all(), f"{table.name}: every row has {name}={value}.")
            table.reading.use("filter", *table.reading.parts.get("filter", ()), found)
            table.reading.leave_out(is_dropped.sum(), f"with {name}={value}")
            table = table.at(~is_dropped)
    return table


def require_some_rows(source: Any, role: str) -> None:
    """Of a table or an array in memory, which may be empty without even a header."""
    shape = (len(source),) if isinstance(source, list | tuple) else getattr(source, "shape", ())
    require_rows(shape[:1] != (0,), f"The {role} have no rows.")


def role_columns(table: Table, layout: Layout) -> dict[str, str]:
    """Those of the label, the group, the split and the image that the table has."""
    found = {role: table.find(getattr(layout, f"{role}_column")) for role in _ROLES}
    return {role: column for role, column in found.items() if column}


def check_classes(classes: Sequence[str], where: str) -> tuple[str, ...]:
    within_limit(len(classes), "classes", where, "Is it the right column?")
    require(
        len(classes) > 1, f"{where} has the classes {some(classes) or 'none'}, and two or more are needed."
    )
    require(len(set(classes)) == len(classes), f"{where} names a class twice.")
    return tuple(classes)
