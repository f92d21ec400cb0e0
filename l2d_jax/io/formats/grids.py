"""Rows and columns before any is known to be a header. Cells are text, so that ids such as 007 are kept."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from l2d_jax.io.formats.header import HEAD_ROWS, Header, Rows, find_header
from l2d_jax.io.limits import within_limit


class Body(NamedTuple):
    """Attributes:
    cells: stripped text, in columns named by position. The index counts in the grid's `unit`.
    """

    cells: pd.DataFrame
    empty_rows: int = 0


class Grid(Protocol):
    unit: str  # what a message calls a row
    head: Rows  # the first rows, titles and header included
    size: int  # the rows, or somewhat more
    may_have_titles: bool = False  # if not, the first row is the header

    def header(self, keys: Sequence[str]) -> Header:
        return find_header(self.head, keys) if self.may_have_titles else Header(0, list(self.head[0]))

    def body(self, header: Header, positions: Sequence[int], most_rows: int | None = None) -> Body:
        """The rows under the header. The first of the `positions` holds the ids."""


class WorksheetGrid(Grid):
    unit = "row"
    may_have_titles = True

    def __init__(self, sheet: pd.DataFrame) -> None:
        self._cells = as_text(sheet)
        self._cells.index += 1
        self.size = len(sheet)
        self.head: Rows = self._cells.iloc[:HEAD_ROWS].to_numpy(object).tolist()

    def body(self, header: Header, positions: Sequence[int], most_rows: int | None = None) -> Body:
        cells = self._cells.iloc[header.row + 1 :].iloc[:most_rows]
        is_empty = (cells == "").all(axis=1)
        return Body(cells.loc[~is_empty, list(positions)], int(is_empty.sum()))


class FrameGrid(Grid):
    """With the index in front, as `to_csv` would write it."""

    unit = "data row"

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.size = frame, len(frame)
        self.head: Rows = [header_of([*frame.index.names, *frame.columns.get_level_values(-1)])]

    def body(self, header: Header, positions: Sequence[int], most_rows: int | None = None) -> Body:
        index = self._frame.index[:most_rows]
        of_columns = [position for position in positions if position >= index.nlevels]
        columns = self._columns([position - index.nlevels for position in of_columns], most_rows)
        cells = as_text(columns).set_axis(of_columns, axis=1).reindex(range(len(index)))
        for level in set(positions) - set(of_columns):
            cells[level] = _column_as_text(pd.Series(index.get_level_values(level)))
        cells.index += 1
        return Body(cells[list(positions)])

    def _columns(self, positions: list[int], most_rows: int | None) -> pd.DataFrame:
        return self._frame.iloc[:most_rows, positions]


class ParquetGrid(FrameGrid):
    """Loads a column only once it is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = pyarrow.parquet.ParquetFile(path)
        within_limit(self._file.metadata.num_rows, "rows", str(path))
        schema = self._file.schema_arrow
        of_index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._names = [name for name in schema.names if name not in of_index]
        index = self._file.read([], use_pandas_metadata=True).to_pandas(types_mapper=pd.ArrowDtype).index
        if len(index) != self._file.metadata.num_rows:
            index = pd.RangeIndex(self._file.metadata.num_rows)
        super().__init__(pd.DataFrame(index=index))
        self.head = [header_of([*index.names, *self._names])]

    def _columns(self, positions: list[int], most_rows: int | None) -> pd.DataFrame:
        names = [self._names[position] for position in positions]
        first = most_rows and next(self._file.iter_batches(most_rows, columns=names), None)
        table = first or self._file.read(names)
        columns = (pd.arrays.ArrowExtensionArray(table[name]) for name in names)
        return pd.DataFrame(dict(enumerate(columns)))


def header_of(names: Sequence[Any]) -> list[str]:
    return _column_as_text(pd.Series(list(names), dtype=object)).tolist()


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """In columns named by position. A list or a dict in a cell becomes JSON."""
    return pd.DataFrame(
        {position: _column_as_text(column) for position, (_, column) in enumerate(frame.items())}
    )


def _column_as_text(column: pd.Series) -> pd.Series:
    kind = column.dtype.pyarrow_dtype if isinstance(column.dtype, pd.ArrowDtype) else pyarrow.null()
    if pd.api.types.is_float_dtype(column):
        numbers = pyarrow.array(column, from_pandas=True)
        with contextlib.suppress(pyarrow.ArrowInvalid):  # ids with a gap, which would get an exponent
            numbers = numbers.cast("int64")
        column = numbers.cast("string").to_pandas()
    elif kind.num_fields == 1 and pyarrow.types.is_floating(getattr(kind, "value_type", kind)):
        items = pyarrow.array(column).cast(pyarrow.list_(pyarrow.string()))  # embeddings, too many for JSON
        column = "[" + pyarrow.compute.binary_join(items, ",").to_pandas().astype("str") + "]"
    elif column.dtype == object or kind.num_fields or "binary" in str(kind):
        column = pd.Series([_plain(cell) for cell in column], dtype=object)
    return column.astype("str").fillna("").str.strip().reset_index(drop=True)


def _plain(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, list | dict | np.ndarray):
        cell = json.dumps(cell, ensure_ascii=False, default=_for_json)
    if isinstance(cell, str) and not cell.isascii():  # JSON may hold half an emoji
        return cell.encode(errors="backslashreplace").decode()
    return cell


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
