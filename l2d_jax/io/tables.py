"""A table of text under its header, and errors that name the cell."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from l2d_jax.errors import L2DError
from l2d_jax.io.names import GAPS, MISSING, match
from l2d_jax.io.reading import Reading
from l2d_jax.notices import some, warn

_ROUNDED = r"\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)"  # as a spreadsheet shows twelve digits or more


@dataclasses.dataclass(frozen=True)
class Table:
    """Attributes:
    name: what messages call it.
    cells: stripped text, in the columns that were loaded. The index counts in `unit`s.
    key: the column of ids, which is one of the `candidate_keys`.
    has_unnamed_ids: whether it has no id column, so that its first one or its index stands in.
    """

    name: str
    cells: pd.DataFrame
    key: str
    reading: Reading
    unit: str
    candidate_keys: tuple[str, ...]
    has_unnamed_ids: bool

    def at(self, rows: np.ndarray) -> "Table":
        return dataclasses.replace(self, cells=self.cells.iloc[rows])

    def keyed_by(self, key: str) -> "Table":
        parts = [key] if key in self.reading.columns else key.split("+")
        self.reading.use("id", *(["(the first column, unnamed)"] if self.has_unnamed_ids else parts))
        return dataclasses.replace(self, key=key)

    @property
    def ids(self) -> pd.Series:
        return self.cells[self.key]

    @property
    def other_columns(self) -> list[str]:
        """Those that are no part of the id."""
        return [name for name in self.cells.columns if name not in (self.key, *self.reading.parts["id"])]

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of these names that it has."""
        if names and names[0] in self.cells.columns:
            return names[0]
        found = match(names, self.cells.columns)
        return self.cells.columns[found[found >= 0][0]] if (found >= 0).any() else None

    def column(self, *names: str, remedy: str = "") -> pd.Series:
        found = self.find(*names)
        if found is None:
            present = some(self.reading.columns, 12)
            raise L2DError(f"{self.name} has no column {names[0]!r}, only {present}. {remedy}".strip())
        return self.cells[found]

    def warn_of_unused_columns(self, *used: str) -> None:
        """A misspelt optional column would otherwise change the result unnoticed."""
        if unused := set(self.cells.columns) - {self.key, *map(self.find, used)}:
            warn(f"{self.name}: the column {some(sorted(unused))} is not used.")

    def refuse(self, column: pd.Series, wrong: np.ndarray | pd.Series, cause: str) -> None:
        """Stops at the first wrong cell, if there is one."""
        for row, cell in column[np.asarray(wrong, bool)][:1].items():
            of_id = f" ({self.key} {self.ids.loc[[row]].iloc[0][:60]!r})" if column.name != self.key else ""
            value = repr(cell[:60]) if cell else "an empty cell"
            raise L2DError(f"{self.name}, {self.unit} {row}{of_id}, column {column.name!r}: {value} {cause}")

    def refuse_bad_ids(self, among: pd.Series) -> None:
        self.refuse(self.ids, self.ids == "", "is no id. Fill it in, or delete the row.")
        self.refuse(
            among,
            among.str.fullmatch(_ROUNDED),
            "is an id that a spreadsheet has rounded, so its digits are lost. Export the table again from "
            "its source, and import that column as text.",
        )

    def unique(self, columns: Sequence[str], fills_gaps: bool = False) -> "Table":
        """One row for each id. Rows that repeat one must agree in these columns, or else have a gap there."""
        self.refuse_bad_ids(self.ids[self.ids.duplicated()])
        if self.ids.is_unique:
            return self
        cells = self.cells.copy()
        for name in dict.fromkeys(columns):
            given = cells[name].mask(fills_gaps & cells[name].str.lower().isin(GAPS))
            first = given.groupby(self.ids).transform("first")
            differs = given.notna() & (given.str.removesuffix(".0") != first.str.removesuffix(".0"))
            self.refuse(
                self.ids,
                differs,
                f"stands in an earlier row with other values, as in the column {name!r}. {self._if_repeated}",
            )
            cells[name] = first.fillna(cells[name])
        repeats = self.ids.duplicated()
        self.reading.leave_out(repeats.sum(), f"with the {self.key} of an earlier row")
        return dataclasses.replace(self, cells=cells[~repeats])

    @property
    def _if_repeated(self) -> str:
        if len(self.candidate_keys) > 1:
            return (
                "A list in --case_column gives alternatives. If the id is these columns together, give "
                f"--case_column={'+'.join(self.candidate_keys)}."
            )
        return f"Keep one, or if the id takes two columns, give --case_column={self.key}+OTHER."

    def numbers(self, column: pd.Series, missing: float | None = None) -> np.ndarray:
        """Finite numbers. Empty cells, NA and the like become `missing`, or are refused without it."""
        try:
            values = column.astype("float64[pyarrow]").to_numpy(float, copy=True)
        except ValueError:
            commas = column.str.contains(",", regex=False) & column.str.fullmatch(r"[-+\d.,% ]*")
            thousands = column.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
            if commas.equals(thousands) or column.str.contains(".", regex=False).any():
                self.refuse(
                    column, commas, "may have a decimal or a thousands comma. Write plain numbers, as 1234.5."
                )
            values = spelled_numbers(column)
        absent = ~np.isfinite(values)
        if absent.any():
            blank = column[absent].str.lower().isin(MISSING) & (missing is not None)
            remedy = "Correct it, or delete the row."
            if absent.all() and len(column) > 1:
                remedy = "No cell of this column is: drop the column, or correct it."
            self.refuse(column[absent], ~blank, f"is not a finite number. {remedy}")
            values[absent] = missing
        return values


def spelled_numbers(column: pd.Series) -> np.ndarray:
    """With decimal commas and percent signs. NaN for a cell that is no number."""
    plain = column.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    plain = plain.str.removesuffix("%").str.strip()
    divisor = np.where(column.str.endswith("%"), 100, 1)
    return pd.to_numeric(plain, errors="coerce").to_numpy(float) / divisor
