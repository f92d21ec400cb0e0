"""CSV and its relatives. Every line becomes a row, is part of one, or is counted as empty."""

import collections
import csv
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from l2d_jax.errors import L2DError, require
from l2d_jax.io.formats.grids import Body, Grid
from l2d_jax.io.formats.header import HEAD_ROWS, Header, Rows, find_header, has_key
from l2d_jax.io.formats.text_files import TextFile

_SEPARATORS = ",\t;|"
_HEAD_CHARACTERS = 2**19
_ROWS_AT_ONCE = 5_000

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a cell may hold a whole document


class DelimitedGrid(Grid):
    unit = "line"
    may_have_titles = True

    def __init__(self, file: TextFile, keys: Sequence[str], stray_quotes: str) -> None:
        self._file, self._stray_quotes = file, stray_quotes
        self.size = file.count_rows(besides=1)
        self._lines = file.lines().readlines(_HEAD_CHARACTERS)
        if "\0" in "".join(self._lines[:1]):
            raise file.not_text()
        fits = {separator: self._fit(separator, keys) for separator in _SEPARATORS}
        self._separator = max(fits, key=fits.__getitem__)
        found_key, has_columns, _ = fits[self._separator]
        if not found_key and not has_columns:  # spaces, as R writes them, are too common in cells to compete
            self._separator = " "
        self.head: Rows = self._head(self._separator)
        require(any(map(any, self.head)), f"{file.path} is empty.")

    def body(self, header: Header, positions: Sequence[int], most_rows: int | None = None) -> Body:
        width, empty_rows, chunks = len(header.names), 0, []
        records = self._records(header, positions[0])
        lines: list[int] = []
        rows: list[list[str]] = []
        for line, cells in itertools.islice(
            records, header.row + 1, most_rows and header.row + 1 + most_rows
        ):
            if not any(map(str.strip, cells)):
                empty_rows += 1
                continue
            if len(cells) != width:
                self._refuse_overflow(line, cells[width:])
                cells += [""] * (width - len(cells))
            lines.append(line)
            rows.append([cells[position] for position in positions])
            if len(rows) == _ROWS_AT_ONCE:
                chunks.append(pd.DataFrame(rows, lines, positions, dtype="str"))
                lines, rows = [], []
        table = pd.concat([*chunks, pd.DataFrame(rows, pd.Index(lines, dtype=int), positions, dtype="str")])
        return Body(
            pd.DataFrame({position: table[position].str.strip() for position in positions}), empty_rows
        )

    def _head(self, separator: str) -> Rows:
        rows = list(itertools.islice(_parsed(self._lines, separator), HEAD_ROWS))
        return [[cell.strip() for cell in row] for row in rows]

    def _fit(self, separator: str, keys: Sequence[str]) -> tuple[bool, bool, int]:
        """The right separator shows the id column, and as many cells in the rows as in the header."""
        head = self._head(separator)
        if not any(map(any, head)):
            return False, True, 0
        row, names = find_header(head, keys)
        return has_key(names, keys), len(names) > 1, sum(len(cells) == len(names) for cells in head[row:])

    def _records(self, header: Header, id_position: int) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line and cells."""
        is_row = _row_test(self.head[header.row + 1 :], id_position, self._separator)
        usual_width = statistics.mode([len(row) for row in self.head[header.row + 1 :] if row] or [0])
        source, line = self._file.lines(), 1
        again: collections.deque[str] = collections.deque()
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while text := again.popleft() if again else source.readline():
                taken.append(text)
                yield text

        def hides_rows_or_cells(cells: list[str]) -> bool:
            if len(taken) > 1:
                return sum(map(is_row, taken)) > 1
            return len(cells) < usual_width == taken[0].count(self._separator) + 1

        reader = _parsed(lines(), self._separator)
        while (cells := next(reader, None)) is not None:
            if self._stray_quotes != "quote" and hides_rows_or_cells(cells):
                require(
                    self._stray_quotes == "text",
                    f"{self._file.path}, line {line}: a double quote opens a cell that runs to line "
                    f"{line + len(taken) - 1}, over what looks like other cells. If they are, give "
                    "--stray_quotes=text. If they belong to that cell, give --stray_quotes=quote.",
                )
                cells = taken[0].split(self._separator)
                again.extendleft(reversed(taken[1:]))
                del taken[1:]
                reader = _parsed(lines(), self._separator)  # the last one may have reached the end
            yield line, cells
            line += len(taken)
            taken.clear()

    def _refuse_overflow(self, line: int, cells: list[str]) -> None:
        for cell in filter(None, map(str.strip, cells)):
            remedy = "Name the column, or quote values that hold the separator."
            if '\\"' in next(itertools.islice(self._file.lines(), line - 1, None)):
                remedy = 'A quote within a cell must be doubled, not escaped. In R, give qmethod="double".'
            raise L2DError(
                f"{self._file.path}, line {line}: {cell[:60]!r} stands under no column name. {remedy}"
            )


def _parsed(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _row_test(rows: Rows, id_position: int, separator: str) -> Callable[[str], bool]:
    """Whether a line has as many cells as these rows, and in the ids' place, their kinds of character."""
    rows = [row for row in rows if len(row) > id_position and row[id_position]]
    kinds = [_kinds_of_character(row[id_position]) for row in rows] or [set()]
    always, ever = set.intersection(*kinds), set.union(*kinds)
    fewest_cells = max(min(map(len, rows), default=0), id_position + 1)

    def is_row(line: str) -> bool:
        cells = line.split(separator)
        return (
            len(cells) >= fewest_cells
            and always <= _kinds_of_character(cells[id_position].strip(' \n"')) <= ever
        )

    return is_row


def _kinds_of_character(cell: str) -> set[str]:
    return set(re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", cell)))
