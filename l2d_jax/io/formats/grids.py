"""Rows and columns before any is known to be a header. Cells are text, so that ids such as 007 are kept."""

import contextlib
import decimal
import json
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute
import pyarrow.dataset

from l2d_jax.io.formats.header import HEAD_ROWS, Header, Rows, find_header
from l2d_jax.io.formats.suffixes import PARQUET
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
    """A file, or a folder of parts. Loads a column only once it is asked for."""

    def __init__(self, path: Path) -> None:
        self._parts = pyarrow.dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
        rows, schema = self._parts.count_rows(), self._parts.schema
        within_limit(rows, "rows", str(path))
        of_index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._names = [name for name in schema.names if name not in of_index]
        stored = self._parts.to_table([name for name in schema.names if name in of_index])
        index = stored.to_pandas(types_mapper=pd.ArrowDtype).index
        super().__init__(pd.DataFrame(index=index if len(index) == rows else pd.RangeIndex(rows)))
        self.head = [header_of([*index.names, *self._names])]

    def _columns(self, positions: list[int], most_rows: int | None) -> pd.DataFrame:
        names = [self._names[position] for position in positions]
        if most_rows:  # without reading ahead, since a column may hold images
            table = self._parts.head(most_rows, names, batch_size=most_rows, batch_readahead=0)
        else:
            table = self._parts.to_table(names)
        columns = (pd.arrays.ArrowExtensionArray(table[name]) for name in names)
        return pd.DataFrame(dict(enumerate(columns)))


def is_parquet_folder(path: Path) -> bool:
    """One table in parts, as Spark, Dask and DuckDB write it."""
    marks = ("_SUCCESS", "part[-.]*.parquet", "*=*/*.parquet")
    return path.is_dir() and (path.suffix.lower() in PARQUET or any(any(path.glob(mark)) for mark in marks))


def header_of(names: Sequence[Any]) -> list[str]:
    return _column_as_text(pd.Series(list(names), dtype=object)).tolist()


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """In columns named by position. A list or a dict in a cell becomes JSON."""
    return pd.DataFrame(
        {position: _column_as_text(column) for position, (_, column) in enumerate(frame.items())}
    )


def _column_as_text(column: pd.Series) -> pd.Series:
    kind = column.dtype.pyarrow_dtype if isinstance(column.dtype, pd.ArrowDtype) else pyarrow.null()
    if (plainer := _plainer(column, kind)) is not None:
        return _column_as_text(pd.Series(pd.arrays.ArrowExtensionArray(plainer)))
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


def _plainer(column: pd.Series, kind: pyarrow.DataType) -> pyarrow.Array | None:
    """For the types that pandas makes no text of, or the wrong one."""
    if getattr(kind, "extension_name", "") == "arrow.uuid" or pyarrow.types.is_decimal(kind):
        return pyarrow.array(map(_plain, pyarrow.array(column).to_pylist()), pyarrow.string())
    if isinstance(kind, pyarrow.BaseExtensionType):
        return pyarrow.array(column).cast(kind.storage_type)
    if str(kind) in ("string_view", "binary_view"):
        return pyarrow.array(column).cast(str(kind).removesuffix("_view"))
    return None


def _plain(cell: Any) -> Any:
    if isinstance(cell, decimal.Decimal):  # without its scale's zeros, or 0 would be 0E-9
        return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{cell:f}")
    if isinstance(cell, uuid.UUID):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, list | dict | np.ndarray):
        cell = json.dumps(cell, ensure_ascii=False, default=_for_json)
    if isinstance(cell, str) and not cell.isascii():  # JSON may hold half an emoji
        return cell.encode(errors="backslashreplace").decode()
    return cell


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
