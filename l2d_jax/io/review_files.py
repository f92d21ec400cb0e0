"""A log that is a folder, or a list, with a file for each reviewer."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.errors import require
from l2d_jax.files import format_of, local_path
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.class_cells import find_classes
from l2d_jax.io.formats import suffixes
from l2d_jax.io.formats.grids import is_parquet_folder
from l2d_jax.io.layout import Layout
from l2d_jax.io.review_layouts import ReviewTable, load_reviews
from l2d_jax.io.sheets import Sheet
from l2d_jax.io.tables import Table
from l2d_jax.notices import counted, some, warn


def list_files(source: Any) -> list[Path]:
    """Those of a folder or a list, and otherwise none."""
    if isinstance(source, list | tuple) and all(isinstance(item, str | os.PathLike) for item in source):
        return list(map(local_path, source))
    if not isinstance(source, str | os.PathLike) or not (folder := local_path(source)).is_dir():
        return []
    if is_parquet_folder(folder):
        return []
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    files = [path for path in entries if path.is_file() and format_of(path) in suffixes.ALL]
    require(
        files, f"{folder} holds no table. A folder of reviews has a file for each reviewer, such as ann.csv."
    )
    if len(files) < len(entries):
        warn(
            f"{folder}: did not read {some(path.name for path in entries if path not in files)}, "
            "which is no table."
        )
    return files


def read_files(files: list[Path], source: Any, cases: CaseTable, classes: Sequence[str]) -> ReviewTable:
    """A file that names no reviewers is the work of the one whose name it has."""
    layout, tables, parts = cases.layout, [], []
    name = os.fspath(source) if np.ndim(source) == 0 else "The files of reviews"
    require(
        not len(layout.reviewer_columns),
        f"{name}: --reviewer_columns is for one wide table. Join the files into one.",
    )
    for path in files:
        sheet = Sheet(path, "reviews", layout.case_names, layout)
        expert, answer = _columns_of_one_file(sheet.head, classes, layout)
        table = load_reviews(sheet, [expert, answer], cases, may_be_empty=True)
        table.reading.use("reviewer", expert)
        table.reading.use("answer", answer)
        reviewer = table.cells[expert] if expert else path.name[: path.name.lower().rindex(format_of(path))]
        cells = table.cells.assign(case=table.ids, expert=reviewer, answer=table.cells[answer])
        parts.append(cells.set_axis([f"{path.name}, {table.unit} {row}" for row in cells.index]))
        tables.append(table)
    reading = tables[0].reading.joined(name, [table.reading for table in tables[1:]])
    reading.layout = (
        f"{counted(len(files), 'file')}, each named after its reviewer unless a column names them"
    )
    cells = pd.concat(parts).fillna("")
    table = dataclasses.replace(tables[0], name=name, cells=cells, key="case", reading=reading, unit="file")
    return ReviewTable(table, "expert", ["answer"])


def _columns_of_one_file(head: Table, classes: Sequence[str], layout: Layout) -> tuple[str | None, str]:
    """Those of the reviewer, if there is one, and of the answer."""
    expert = (
        head.find("expert") if layout.expert_column == "expert" else head.column(layout.expert_column).name
    )
    if layout.answer_column != "answer" or head.find("answer"):
        return expert, head.column(layout.answer_column).name
    others = [name for name in head.other_columns if name not in (expert, head.find(layout.time_column))]
    with_classes = [
        name for name in others if (find_classes(head.cells[name], classes, layout.aliases) >= 0).any()
    ]
    choices = with_classes or list(filter(None, [head.find(layout.label_column)])) or others
    require(
        len(choices) == 1,
        f"{head.name}: the answers could be in {some(choices) or 'no column'}. "
        "Name them with --answer_column.",
    )
    return expert, choices[0]
