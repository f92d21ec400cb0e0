"""JSON and JSON Lines as a table. A nested field's column is named by its path, as in `meta.id`."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from l2d_jax.errors import L2DError, require, require_rows
from l2d_jax.io.formats import label_studio
from l2d_jax.io.formats.grids import Body, Grid, as_text, header_of
from l2d_jax.io.formats.header import Header, Rows, has_key
from l2d_jax.io.formats.text_files import TextFile

Record = dict[str, Any]
_loads = json.JSONDecoder(parse_int=str, parse_float=str).decode  # so that a long id stays whole


class RecordGrid(Grid):
    def __init__(self, records: Callable[[], Iterable[tuple[int, Record]]], unit: str, size: int) -> None:
        """`records` gives each with its number. It is called for every pass, so that none need be kept."""
        self._records, self.unit, self.size = records, unit, size
        self._fields = list(dict.fromkeys(name for _, record in records() for name in _flattened(record)))
        self.head: Rows = [header_of(self._fields)]

    def body(self, header: Header, positions: Sequence[int], most_rows: int | None = None) -> Body:
        numbers, rows = [], []
        for number, record in itertools.islice(self._records(), most_rows):
            flat = _flattened(record)
            numbers.append(number)
            rows.append([flat.get(self._fields[position]) for position in positions])
        cells = as_text(pd.DataFrame(rows, columns=positions, dtype=object))
        return Body(cells.set_axis(positions, axis=1).set_axis(numbers))


def read_json(file: TextFile, keys: Sequence[str]) -> RecordGrid:
    """Whatever its suffix, a file whose first two lines are objects is JSON Lines."""
    # One document may have any number of lines.
    size = 0 if file.format == ".json" else file.count_rows()
    first_two = list(itertools.islice(filter(None, map(str.strip, file.lines())), 2))
    require(first_two, f"{file.path} is empty.")
    if len(first_two) == 2 and all(line[0] + line[-1] == "{}" for line in first_two):
        if not label_studio.is_task(_parsed(first_two[0], file, 1)):
            return RecordGrid(functools.partial(_by_line, file), "line", size or file.count_rows())
        numbered = list(_by_line(file))
    else:
        numbered = list(enumerate(_as_records(_parsed(file.lines().read(), file, 1), file, keys), 1))
    if any(label_studio.is_task(record) for _, record in numbered):
        numbered = label_studio.annotations(numbered, str(file.path))
    return RecordGrid(lambda: numbered, "record", len(numbered))


def _by_line(file: TextFile) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            record = _parsed(line.rstrip(), file, number)
            if not isinstance(record, dict):
                raise L2DError(f"{file.path}, line {number}, is not a JSON object.")
            yield number, record


def _parsed(text: str, file: TextFile, first_line: int) -> Any:
    try:
        return _loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise L2DError(
            f"{file.path}, line {line}, is not valid JSON: {error.msg} (column {error.colno})."
        ) from error


def _as_records(document: Any, file: TextFile, keys: Sequence[str]) -> list[Record]:
    """From a list of objects, or from an object in one of the layouts of `DataFrame.to_json`."""
    if isinstance(document, dict) and document:
        values = list(document.values())
        if len(lists := list(filter(_is_list_of_objects, values))) == 1:
            document = lists[0]
        elif _is_split(document):
            rows = zip(document.get("index") or itertools.count(), document["data"], strict=False)
            document = [
                dict(zip(["", *document["columns"]], [index, *row], strict=False)) for index, row in rows
            ]
        elif all(isinstance(value, dict) for value in values):
            document = [{"": row} | cells for row, cells in _by_row(document, file, keys).items()]
        elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            document = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        else:
            document = [document]
    require_rows(document != [], f"{file.path} holds an empty list, and so no rows.")
    require(
        _is_list_of_objects(document),
        f"{file.path} holds no table. Save a list of objects, one for each row, as in "
        '[{"case": "a", "label": "cat"}].',
    )
    return document


def _by_row(nested: dict[str, Record], file: TextFile, keys: Sequence[str]) -> dict[str, Record]:
    """An object of objects may be by column or by row. Without an id to tell, the rows are the more."""
    outer, inner = list(nested), list(dict.fromkeys(name for cells in nested.values() for name in cells))
    require(
        not all(name.isdecimal() for name in outer + inner),
        f"{file.path} has numbers for both its rows and its columns, so it is unclear which are the cases. "
        "Save it as CSV.",
    )
    if has_key(inner, keys) or (not has_key(outer, keys) and len(outer) >= len(inner)):
        return nested
    return {row: {column: cells.get(row) for column, cells in nested.items()} for row in inner}


def _is_split(document: Record) -> bool:
    names, rows = document.get("columns"), document.get("data")
    if not (isinstance(names, list) and isinstance(rows, list)):
        return False
    return all(isinstance(name, str) for name in names) and all(isinstance(row, list) for row in rows)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _flattened(record: Record, prefix: str = "") -> Record:
    """A list of objects becomes a list for each of their fields, all of one length."""
    if not prefix and {dict, list}.isdisjoint(map(type, record.values())):
        return record
    flat: Record = {}
    for name, value in record.items():
        if _is_list_of_objects(value):
            items = list(map(_flattened, value))
            value = {
                field: [item.get(field) for item in items] for field in dict.fromkeys(itertools.chain(*items))
            }
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat
