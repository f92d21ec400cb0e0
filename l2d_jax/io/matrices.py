"""A row of numbers for each case, from an array, an `.npz` or a table: the user's features."""

import dataclasses
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.errors import L2DError, require, require_rows
from l2d_jax.files import local_path
from l2d_jax.io.joins import keyed_like
from l2d_jax.io.layout import Layout
from l2d_jax.io.limits import within_limit
from l2d_jax.io.list_cells import holds_vectors, vectors
from l2d_jax.io.names import MISSING, Key, fold, match
from l2d_jax.io.reading import Reading
from l2d_jax.io.sheets import Sheet, is_positional
from l2d_jax.io.tables import Table
from l2d_jax.notices import counted, some, warn


@dataclasses.dataclass(frozen=True)
class Matrix:
    """Attributes:
    ids: None for an array, whose rows are the cases in their order.
    columns: None where they have no names.
    """

    name: str
    ids: pd.Series | None
    columns: tuple[str, ...] | None
    values: np.ndarray
    reading: Reading | None = None

    def checked(self) -> "Matrix":
        """With its values as finite float32."""
        values = self.values
        require(
            values.ndim == 2 and values.size and values.dtype.kind in "biuf",
            f"{self.name} must be numbers of the shape [case, column], not {values.dtype} of {values.shape}.",
        )
        within_limit(len(values), "cases", self.name)
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
        for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]:
            raise L2DError(
                f"{self.place(row)} has a NaN or infinite value. Fill it in, or leave the case out."
            )
        return dataclasses.replace(self, values=values)

    def place(self, row: int) -> str:
        return f"{self.name}, " + (f"row {row}," if self.ids is None else f"case {self.ids.iloc[row]!r},")

    def joined(self, ids: pd.Series) -> "Matrix":
        """With ids: an array takes those of all cases."""
        if self.ids is not None:
            return self
        require(
            len(self.values) == len(ids), f"{self.name} has {len(self.values):,} rows for {len(ids):,} cases."
        )
        return dataclasses.replace(self, ids=ids)

    def rows(self, ids: pd.Series) -> np.ndarray:
        assert self.ids is not None
        found = match(ids, self.ids)
        require(
            (found >= 0).all(),
            f"{self.name} has no row for {counted(int((found < 0).sum()), 'case')}, such as "
            f"{some(ids[found < 0][:3])}. Its own ids, which are text, begin {some(self.ids[:3])}.",
        )
        return self.values[found]

    def in_order(self, columns: Sequence[str], what: str, key: Key) -> "Matrix":
        """With exactly these columns, matched by name."""
        require(self.columns, f"{self.name} must name its columns, as the {what} of the fit did.")
        assert self.columns is not None
        found = match(columns, self.columns, key)
        missing = [name for name, position in zip(columns, found, strict=True) if position < 0]
        require(not missing, f"{self.name} lacks the column {some(missing)}, one of the model's {what}.")
        extra = np.delete(self.columns, found)
        require(
            not len(extra), f"{self.name} has the column {some(extra)}, which is none of the model's {what}."
        )
        return dataclasses.replace(self, columns=tuple(columns), values=self.values[:, found])


def read_features(source: Any, layout: Layout, cases: Table | None = None) -> Matrix:
    matrix = read_array(source, "features", layout) or _read_feature_table(source, layout, cases)
    within_limit(matrix.values.shape[1], "features", matrix.name)
    return matrix


def read_array(source: Any, role: str, layout: Layout) -> Matrix | None:
    """None for a table."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        return Matrix(f"The array of {role}", None, None, np.asarray(source)).checked()
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".npz", ".npy"):
        return _read_npz(local_path(source), role, layout)
    return None


def require_head(sheet: Sheet) -> None:
    """The first rows tell which column is what."""
    if not len(sheet.head.cells):
        sheet.read(())  # which refuses a table that has no rows at all
        raise L2DError(f"{sheet.name} begins with too many empty rows. Delete them.")


def read_rows(sheet: Sheet, columns: Sequence[str], cases: Table | None) -> Table:
    """One for each id."""
    table = sheet.read(columns)
    return (table if cases is None else keyed_like(table, cases)).unique(columns)


def as_matrix(
    source: Any, table: Table, columns: Sequence[str] | None, values: np.ndarray, layout: Layout
) -> Matrix:
    ids = None if is_positional(source, layout.case_names) else table.ids
    return Matrix(table.name, ids, tuple(columns) if columns else None, values, table.reading).checked()


def numbers(table: Table, columns: Sequence[str]) -> np.ndarray:
    """[row, column], or the items of one column of lists."""
    if len(columns) == 1 and holds_vectors(table.cells[columns[0]]):
        return vectors(table, table.cells[columns[0]])
    return np.column_stack([table.numbers(table.cells[name]) for name in columns])


def _read_feature_table(source: Any, layout: Layout, cases: Table | None) -> Matrix:
    sheet = Sheet(source, "features", layout.case_names, layout)
    require_head(sheet)
    head = sheet.head
    columns = [name for name in head.other_columns if name not in head.candidate_keys]
    require(columns, f"{head.name} has no column besides {head.key!r}.")
    embeddings = [name for name in columns if holds_vectors(head.cells[name])]
    require(
        len(embeddings) < 2,
        f"{head.name} has the lists of numbers {some(embeddings)}. Keep one column of them.",
    )
    columns = embeddings or columns
    require(
        fold(layout.label_column) not in map(fold, columns),
        f"{head.name} has the column {layout.label_column!r}. The label cannot be a feature: remove it.",
    )
    texts = [name for name in columns if not embeddings and _holds_only_text(head.cells[name])]
    if 0 < len(texts) < len(columns):
        warn(
            f"{head.name}: the column {some(texts)} holds text, and is not used. "
            "For categories, see --feature_columns."
        )
        columns = [name for name in columns if name not in texts]
    table = read_rows(sheet, columns, cases)
    table.reading.use("features", *columns)
    return as_matrix(source, table, None if embeddings else columns, numbers(table, columns), layout)


def _holds_only_text(column: pd.Series) -> bool:
    words = column[~column.str.lower().isin(MISSING)]
    return len(words) > 1 and not words.str.match(r"\W?[-+.\d]+").any()


def _read_npz(path: Path, role: str, layout: Layout) -> Matrix:
    require(path.is_file(), f"{path} does not exist.")
    remedy = f'Save it with numpy.savez("{role}.npz", case=numpy.array(ids, dtype=str), {role}=matrix).'
    require(
        zipfile.is_zipfile(path),
        f"{path} is not an .npz file with the cases' ids, so it cannot be joined. {remedy}",
    )
    try:
        with np.load(path, allow_pickle=False) as arrays:
            names = [name for name in layout.case_names if name in arrays]
            require(names and role in arrays, f"{path} has the arrays {some(arrays)}. {remedy}")
            ids, values = arrays[names[0]], arrays[role]
            reading = Reading(str(path), role, list(arrays), rows=ids.size, entries=ids.size)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise L2DError(
            f"{path} is damaged, or holds pickled objects, which are never loaded. {remedy}"
        ) from error
    require(ids.ndim == 1 and ids.shape == values.shape[:1], f"{path} needs one id for each row of {role}.")
    require_rows(len(ids), f"{path} has no rows.")
    reading.parts = {"id": names[:1], role: [role]}
    table = Sheet(pd.DataFrame({"case": ids}), f"ids in {path}", ["case"]).read()
    require(len(table.ids) == len(ids) and (table.ids != "").all(), f"{path} has an empty id.")
    table.refuse(table.ids, table.ids.duplicated(), "stands in an earlier row too. Keep one.")
    return Matrix(str(path), table.ids, None, values, reading).checked()
