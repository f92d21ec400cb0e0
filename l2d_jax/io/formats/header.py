"""Finds the row of column names among a table's first rows."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from l2d_jax.io.names import fold

HEAD_ROWS = 100
Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """Attributes:
    row: the last row that is not data, from 0.
    names: one for each cell of a row, and empty where it has none.
    """

    row: int
    names: list[str]


def key_parts(key: str, names: Iterable[str]) -> list[int]:
    """The positions of the columns that make up this id, as in `query+doc`. Empty if one is absent."""
    folded = list(map(fold, names))
    parts = [fold(key)] if fold(key) in folded else [fold(part) for part in key.split("+")]
    return [folded.index(part) for part in parts] if all(part and part in folded for part in parts) else []


def has_key(names: Sequence[str], keys: Sequence[str]) -> bool:
    return any(key_parts(key, names) for key in keys)


def find_header(head: Rows, keys: Sequence[str]) -> Header:
    """The first full row that has a key. A title differs by the few cells that it fills."""
    filled = np.array([sum(map(bool, row)) for row in head])
    is_full = 2 * filled >= np.quantile(filled[filled > 0], 0.9, method="higher")
    with_key = [row for row, cells in enumerate(head) if has_key(cells, keys)]
    for row in with_key[:1]:
        # pandas writes a pivot's columns in one row, and the name of its index alone in the next.
        is_alone = _extent(head[row]) == 1 < len(head[row]) and filled[row + 1 : row + 2].sum() > 1
        if row and is_alone and is_full[row - 1] and all(head[row - 1][1:]):
            return Header(row, [head[row][0], *head[row - 1][1:]])
    if candidates := [row for row in with_key if is_full[row]][:2]:
        row = next((row for row in candidates if filled[row] > 1), candidates[0])
    else:
        candidates = np.flatnonzero(is_full).tolist()
        row = next((row for row in candidates if _extent(head[row]) > 1), candidates[0])
    names = list(head[row])
    return Header(row, ["", *names] if _has_row_names(len(names), head[row + 1 :]) else names)


def seems_to_be_data(names: Sequence[str], rows: Rows) -> bool:
    """Whether the supposed names of the columns look like the values under them."""
    columns = [[row[position] for row in rows if position < len(row)] for position in range(len(names))]
    return all(names) and any(
        name in column or (re.search(r"\d", name) and _digitless(name) in map(_digitless, column))
        for name, column in zip(names, columns, strict=True)
    )


def _has_row_names(width: int, rows: Rows) -> bool:
    """R's `write.table` gives them no name in the header."""
    rows = [row for row in rows if any(row)]
    return (
        len(rows) > 1
        and all(len(row) == width + 1 for row in rows)
        and 2 * sum(bool(row[-1]) for row in rows) > len(rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _extent(row: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _digitless(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
