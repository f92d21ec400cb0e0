"""Opens a user's table of any format, so that a reader can look at its head and then load what it needs."""

import contextlib
import itertools
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow
import python_calamine

from l2d_jax.errors import L2DError, require, require_rows
from l2d_jax.files import local_path
from l2d_jax.io.formats import suffixes
from l2d_jax.io.formats.delimited import DelimitedGrid
from l2d_jax.io.formats.grids import FrameGrid, Grid, ParquetGrid, WorksheetGrid, is_parquet_folder
from l2d_jax.io.formats.header import HEAD_ROWS, has_key, key_parts, seems_to_be_data
from l2d_jax.io.formats.json_records import read_json
from l2d_jax.io.formats.text_files import TextFile
from l2d_jax.io.layout import Layout
from l2d_jax.io.limits import LIMITS, within_limit
from l2d_jax.io.names import fold
from l2d_jax.io.reading import Reading
from l2d_jax.io.tables import Table
from l2d_jax.notices import some, warn

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | list[dict[str, Any]]

_DAMAGE = (
    pyarrow.ArrowException,
    python_calamine.CalamineError,
    EOFError,
    OSError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
)
_UNNAMED = ("", "Unnamed: 0")  # the second is what pandas calls an index that it has read back
_BY_CASE = ("cases", "probabilities", "features")  # whose every id is a case
_EXAMPLES = {"cases": "case,label", "reviews": "case,expert,answer", "rota": "expert,capacity"}


class Sheet:
    """A table whose header has one of the `keys`, which name its ids. `role` is such as "cases"."""

    def __init__(self, source: Source, role: str, keys: Sequence[str], layout: Layout = Layout()) -> None:
        self._grid: Grid
        if isinstance(source, list) and source and all(isinstance(row, dict) for row in source):
            source = pd.DataFrame(source)
        if isinstance(source, pd.DataFrame):
            self.name, self._grid = f"The table of {role}", FrameGrid(source)
        elif not isinstance(source, str | os.PathLike):
            raise L2DError(f"Give {role} as a DataFrame or the path of a table.")
        else:
            self.name = os.fspath(source)
            with self._naming_damage():
                self._grid = _open(local_path(source), role, keys, layout)
        self._role, self._header = role, self._grid.header(keys)
        self._names = ["" if name in _UNNAMED else name for name in self._header.names]
        self._keys = self._find_keys(keys)
        self.has_unnamed_ids = not self._names[next(iter(self._keys.values()))[0]]
        self.head = self._load(self._names, HEAD_ROWS)
        if self.has_unnamed_ids and not isinstance(source, pd.DataFrame):
            warn(f"{self.name} has no column {keys[0]!r}, so its unnamed first column is taken for the ids.")

    def read(self, columns: Iterable[str | None] | None = None, may_be_empty: bool = False) -> Table:
        """The ids, and those of these columns that it has. By default all."""
        names = (
            self._names if columns is None else list(filter(None, map(self.head.find, filter(None, columns))))
        )
        twice = pd.Index(self._names)[pd.Index(self._names).duplicated()].intersection([*names, *self._keys])
        require(
            not any(twice),
            f"{self.name} has the column {some(filter(None, twice))} twice. Rename or delete one.",
        )
        if self._role in _BY_CASE and self._grid.size > LIMITS["cases"]:  # refuse before all are loaded
            first = self._load([], LIMITS["cases"] + HEAD_ROWS).cells
            within_limit(first[list(self._keys)].nunique().min(), "cases", self.name)
        table = self._load(self._names if self.has_unnamed_ids else names)  # where any may be the real id
        within_limit(len(table.cells), "rows", self.name)
        require_rows(len(table.cells) or may_be_empty, f"{self.name} has no rows under its header.")
        return table

    def _find_keys(self, keys: Sequence[str]) -> dict[str, list[int]]:
        """The positions that make up each id that the table has, by its name."""
        found = filter(None, (key_parts(key, self._names) for key in keys))
        if named := {"+".join(self._names[position] for position in parts): parts for parts in found}:
            return named
        if keys[-1] == "case" and self._names and not self._names[0]:
            return {"case": [0]}
        if seems_to_be_data(self._names, self._grid.head[self._header.row + 1 :]):
            example = _EXAMPLES.get(self._role, f"{keys[-1]},...")
            raise L2DError(
                f"{self.name} seems to have no header: it begins with {some(self._names, 6)}. Add a first "
                f"row that names the columns in their order, such as {example}."
            )
        raise L2DError(
            f"{self.name} has no column {keys[0]!r}, only {some(filter(None, self._names), 12)}. "
            f"Name it with --{keys[-1]}_column."
        )

    def _load(self, columns: Sequence[str], most_rows: int | None = None) -> Table:
        first_position = {name: position for position, name in reversed(list(enumerate(self._names)))}
        of_keys = [position for parts in self._keys.values() for position in parts]
        wanted = [*columns, *(self._names[position] for position in of_keys)]
        named = sorted({first_position[name] for name in wanted if name})
        # Unnamed columns in front are indexes. A later one must be empty, or a row's cells have slipped.
        from_first_named = itertools.dropwhile(lambda column: not column[1], enumerate(self._names))
        unnamed = [position for position, name in from_first_named if not name]
        with self._naming_damage():
            cells, empty_rows = self._grid.body(
                self._header, [*dict.fromkeys(of_keys + named + unnamed)], most_rows
            )
        is_header = self._repeats_header(cells)
        cells = cells[~is_header] if is_header.any() else cells
        for position in unnamed:
            self._require_empty(cells[position])
        ids = {key: _joined([cells[position] for position in parts]) for key, parts in self._keys.items()}
        cells = pd.DataFrame(ids | {self._names[position]: cells[position] for position in named})

        reading = Reading(self.name, self._role, list(dict.fromkeys(filter(None, self._names))))
        reading.rows = reading.entries = len(cells)
        passed_over = {
            "above the header": self._header.row,
            "empty": empty_rows,
            "the header again": is_header.sum(),
        }
        reading.passed_over = {kind: int(count) for kind, count in passed_over.items() if count}
        table = Table(self.name, cells, "", reading, self._grid.unit, tuple(self._keys), self.has_unnamed_ids)
        return table.keyed_by(next(iter(self._keys)))

    def _repeats_header(self, cells: pd.DataFrame) -> np.ndarray:
        """[row], as where files were joined."""
        names = [self._header.names[position] for position in cells.columns]
        repeats = (cells.iloc[:, 0] == names[0]).to_numpy(copy=True)
        if repeats.any():
            repeats[repeats] = (cells[repeats] == names).all(axis=1)
        return repeats

    def _require_empty(self, unnamed: pd.Series) -> None:
        for row, cell in unnamed[unnamed != ""][:1].items():
            raise L2DError(
                f"{self.name}, {self._grid.unit} {row}: {cell[:60]!r} stands under no column name. "
                "Name the column, or quote values that hold the separator."
            )

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise L2DError(
                f"{self.name} cannot be read as a table ({cause}). Save it again as CSV."
            ) from error


def is_positional(source: object, keys: Sequence[str]) -> bool:
    """Whether it is an array, or a DataFrame with neither an id column nor an index of its own."""
    if not isinstance(source, pd.DataFrame | pd.Series):
        return not isinstance(source, str | os.PathLike)
    names = list(map(str, [*source.index.names, *getattr(source, "columns", ())]))
    return source.index.equals(pd.RangeIndex(len(source))) and not has_key(names, keys)


def _joined(parts: list[pd.Series]) -> pd.Series:
    """An id of several columns, which is empty if all of them are."""
    if len(parts) == 1:
        return parts[0]
    first, *others = (part.str.removesuffix(".0").str.replace("+", r"\+") for part in parts)
    return first.str.cat(others, sep="+").replace("+" * len(others), "")


def _open(path: Path, role: str, keys: Sequence[str], layout: Layout) -> Grid:
    require(path.exists(), f"{path} does not exist.")
    require(not path.is_dir() or is_parquet_folder(path), f"{path} is a folder, not a table.")
    within_limit(path.stat().st_size, "bytes", str(path))
    if path.suffix.lower() in suffixes.WORKBOOKS:
        with pd.ExcelFile(path, engine="calamine") as file:
            visible = python_calamine.SheetVisibleEnum.Visible
            shown = {sheet.name for sheet in file.book.sheets_metadata if sheet.visible == visible}
            titles = [title for title in file.sheet_names if title in shown]
            sheets = pd.read_excel(file, titles, header=None, dtype=object, na_filter=False)
        return _choose_sheet(
            {title: WorksheetGrid(sheet) for title, sheet in sheets.items()}, path, role, keys
        )
    if path.is_dir() or path.suffix.lower() in suffixes.PARQUET:
        return ParquetGrid(path)
    file = TextFile(path, layout.encoding)
    if file.format in suffixes.JSON:
        return read_json(file, keys)
    return DelimitedGrid(file, keys, layout.stray_quotes)


def _choose_sheet(sheets: dict[str, WorksheetGrid], path: Path, role: str, keys: Sequence[str]) -> Grid:
    sheets = {title: grid for title, grid in sheets.items() if any(map(any, grid.head))}
    require(sheets, f"{path} is empty.")
    with_key = [title for title, grid in sheets.items() if has_key(grid.header(keys).names, keys)]
    titles = [title for title in sheets if fold(title) == role] or with_key or list(sheets)[:1]
    require(
        len(titles) == 1,
        f"{path} has several sheets that could be the {role}: {some(titles)}. Name one {role!r}.",
    )
    return sheets[titles[0]]
