"""Writes a table in the format that its suffix names, so that ids stay text."""

import os
import sys
from pathlib import Path
from typing import TextIO

import pandas as pd

from l2d_jax.errors import require
from l2d_jax.files import atomically, format_of, local_path
from l2d_jax.io.formats import suffixes
from l2d_jax.io.names import FORMULA_STARTS
from l2d_jax.notices import some, warn

STANDARD_OUTPUT = "-"
_SHEET_ROWS = 2**20 - 1
_TEXT, _BINARY = (*suffixes.DELIMITED, ".json", ".jsonl"), (".parquet", ".xlsx")
# An unknown suffix gets CSV, but these promise another format, as do those that are only read.
_FOREIGN = ".arrow .feather .npy .npz .pkl .pickle .h5 .db .sqlite .html .xml .yaml .yml .pdf"


def require_table_path(path: str | os.PathLike[str]) -> None:
    target = local_path(path)
    require(not target.is_dir(), f"{target} is a folder. Name a file, such as {target / 'out.csv'}.")
    suffix = format_of(target)
    is_known = suffix in (*suffixes.ALL, *_FOREIGN.split())
    require(
        suffix in _TEXT or target.suffix.lower() in _BINARY or not is_known,
        f"{target} cannot be written. Use .csv, .tsv, .json, .jsonl, .parquet or .xlsx.",
    )


def write_table(table: pd.DataFrame, path: str | os.PathLike[str], *, verbatim: bool = False) -> None:
    """Writes `.xlsx`, `.parquet`, `.json`, `.jsonl`, `.tsv` or else CSV. Text is gzipped under `.gz`.

    The path `-` stands for standard output. In CSV and TSV, text that a spreadsheet would run as a formula
    gets an apostrophe, unless `verbatim`.
    """
    if os.fspath(path) == STANDARD_OUTPUT:
        return _write_delimited(table, sys.stdout, ",", "Standard output", verbatim)
    require_table_path(path)
    target = local_path(path)
    suffix = format_of(target)
    separator = "\t" if suffix == ".tsv" else ","
    if target.is_char_device() or target.is_fifo() or target == Path("/dev/stdout"):
        return _write_delimited(table, target, separator, str(target), verbatim)  # which must not be replaced
    with atomically(target) as scratch:
        if suffix == ".xlsx":
            require(
                len(table) <= _SHEET_ROWS, f"{len(table):,} rows do not fit a sheet. Write .csv or .parquet."
            )
            as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
            with scratch.open("wb") as file:
                table.to_excel(file, index=False, engine="xlsxwriter", engine_kwargs=as_text)
        elif suffix == ".parquet":
            table.to_parquet(scratch, index=False)
        elif suffix in suffixes.JSON:
            table.to_json(
                scratch, orient="records", lines=suffix != ".json", double_precision=6, force_ascii=False
            )
        else:
            _write_delimited(table, scratch, separator, str(target), verbatim)


def _write_delimited(
    table: pd.DataFrame, file: Path | TextIO, separator: str, name: str, verbatim: bool
) -> None:
    table, formulas = (table, []) if verbatim else escaped(table)
    if formulas:
        warn(
            f"{name}: put an apostrophe before {some(formulas)}, which a spreadsheet would run as a formula. "
            "Give --verbatim to leave it out."
        )
    table.to_csv(file, sep=separator, index=False, lineterminator="\n", float_format="%.6f")


def escaped(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """With an apostrophe before each text that a spreadsheet would run as a formula, and those texts."""
    table, formulas = table.copy(), []
    for name, column in table.select_dtypes(["object", "string"]).astype("str").items():
        is_number = column.str.fullmatch(r"[-+]?\d+(\.\d+)?")
        is_formula = column.str.startswith(tuple(FORMULA_STARTS)) & ~is_number
        formulas += list(column[is_formula].unique())
        table[name] = column.mask(is_formula, "'" + column)
    return table, formulas
