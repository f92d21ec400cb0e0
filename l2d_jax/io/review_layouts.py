"""The layouts of a table of reviews: long or wide."""

import fnmatch
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.errors import require
from l2d_jax.io.case_table import CaseTable, role_columns
from l2d_jax.io.class_cells import UNKNOWN, find_classes
from l2d_jax.io.joins import are_row_numbers, beside_labels, keyed_like
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.list_cells import holds_lists, unpacked
from l2d_jax.io.names import fold
from l2d_jax.io.rejected import status_columns
from l2d_jax.io.sheets import Sheet, is_positional
from l2d_jax.io.tables import Table
from l2d_jax.notices import counted, some, warn

IF_LONG = "If the table has a row for each review, give --expert_column and --answer_column."


class ReviewTable(NamedTuple):
    """Attributes:
    expert_column: None in a wide table, where each of the `answer_columns` is a reviewer.
    """

    table: Table
    expert_column: str | None
    answer_columns: list[str]


def read_log_table(
    source: Any, cases: CaseTable, classes: Sequence[str], may_be_empty: bool = False
) -> ReviewTable:
    """An array is a wide table [case, reviewer] in the order of the cases."""
    layout, ids = cases.layout, cases.table.ids
    if is_positional(source, layout.case_names):
        require(
            np.ndim(source) == 2 and len(source) == len(ids),
            f"Reviews with no column {layout.case_names[0]!r} need a row for each of {len(ids):,} cases.",
        )
        source = pd.DataFrame(source).set_axis(pd.Index(ids, name="case"))
    sheet = Sheet(source, "reviews", layout.case_names, layout)
    if _is_long(sheet.head, classes, layout):
        return _read_long(sheet, cases, may_be_empty)
    return _read_wide(sheet, cases, classes, may_be_empty)


def _is_long(head: Table, classes: Sequence[str], layout: Layout) -> bool:
    if len(layout.reviewer_columns):
        return False
    if (layout.expert_column, layout.answer_column) != ("expert", "answer") or head.find("answer"):
        return True
    if (expert := head.find("expert")) is None:
        return False
    # It may be one reviewer's name.
    has_class, has_other = _kinds_of_cell(head.cells[[expert]], classes, layout)
    return not head.ids.is_unique or (has_other[expert] and not has_class[expert])


def _read_long(sheet: Sheet, cases: CaseTable, may_be_empty: bool) -> ReviewTable:
    layout = cases.layout
    remedy = "Name it with --{}_column. If the table has a column for each reviewer, give --reviewer_columns."
    expert = sheet.head.column(layout.expert_column, remedy=remedy.format("expert")).name
    answer = sheet.head.column(layout.answer_column, remedy=remedy.format("answer")).name
    table = load_reviews(sheet, [expert, answer], cases, may_be_empty)
    reading = table.reading
    reading.layout = "long, with a row for each review"
    reading.use("reviewer", expert)
    reading.use("answer", answer)
    if are_row_numbers(table) and table.ids.astype(float).diff().iloc[1:].eq(1).all():
        require(
            len(table.cells) <= len(cases) and (len(table.cells) == len(cases) or not reading.unused),
            f"{table.name} has no column {layout.case_names[0]!r}, and its row numbers are no cases. Name "
            f"the ids with --case_column. Its other columns are {some(reading.unused, 12) or 'none'}.",
        )
    if holds_lists(table.cells[expert]) and holds_lists(table.cells[answer]):
        table = unpacked(table, [expert, answer])
        reading.layout, reading.entry_noun = "a list of reviewers and a list of answers in each row", "answer"
        reading.entries = len(table.cells)
    return ReviewTable(table, expert, [answer])


def _read_wide(sheet: Sheet, cases: CaseTable, classes: Sequence[str], may_be_empty: bool) -> ReviewTable:
    head, layout = sheet.head, cases.layout
    names = _named_reviewers(head, layout) or _likely_reviewers(head, cases, classes)
    label = None if len(layout.reviewer_columns) else head.find(layout.label_column)
    table = load_reviews(sheet, [*names, label], cases, may_be_empty)
    table.reading.layout, table.reading.entry_noun = "wide, with a column for each reviewer", "answer"
    table.reading.use("reviewers", *names)
    if label and (of_cases := cases.table.find(layout.label_column)):
        given, true = beside_labels(table, label, cases.table, of_cases)
        if differing := int(((given != true) & (given != "") & (true != "")).sum()):
            cause = (
                f"{table.name} was read as wide, without its column {label!r}, which differs from the true "
                f"label in {counted(differing, 'row')}. {IF_LONG} If it is wide, name --reviewer_columns."
            )
            # Columns that the cases have too are rather one reader's answers to other questions.
            is_own = [name for name in names if not cases.head.find(name)]
            require(len(names) > 1 and is_own and table.ids.is_unique, cause)
            warn(cause)
    if len(names) == 1 and not len(layout.reviewer_columns) and not table.ids.is_unique:
        warn(
            f"{table.name} was read as wide, with the one reviewer {names[0]!r}, but its ids repeat. "
            f"{IF_LONG}"
        )
    return ReviewTable(table, None, names)


def _named_reviewers(head: Table, layout: Layout) -> list[str]:
    names: list[str] = []
    for pattern in as_names(layout.reviewer_columns):
        by_pattern = [name for name in head.other_columns if fnmatch.fnmatchcase(fold(name), fold(pattern))]
        names += by_pattern if by_pattern and not head.find(pattern) else [head.column(pattern).name]
    return list(dict.fromkeys(names))


def _likely_reviewers(head: Table, cases: CaseTable, classes: Sequence[str]) -> list[str]:
    """A table may hold the cases and the answers together, and the labels are no reviewer's."""
    layout = cases.layout
    in_use = [
        *cases.table.reading.parts.get("input or covariate", ()),
        *_filter_columns(layout),
        *status_columns(head),
    ]
    of_cases = {*head.candidate_keys, *map(head.find, in_use), *role_columns(head, layout).values()}
    names = [name for name in head.other_columns if name not in of_cases]
    has_class, has_other = _kinds_of_cell(head.cells[names], classes, layout)
    names = [name for name in names if name != head.find(layout.time_column) or not has_other[name]]
    others = [name for name in names if has_other[name] and not has_class[name]]
    # Beside one column of answers, a column of single words may be the reviewers of a long table.
    if has_class.sum() < 2 or not head.ids.is_unique:
        others = [name for name in others if _holds_sentences(head.cells[name])]
    require(len(names) > len(others), f"{head.name} has no column of answers. {IF_LONG}")
    if others:
        warn(
            f"{head.name}: the column {some(others)} is not taken for a reviewer, since its first rows hold "
            "no class. If it is one, name it in --reviewer_columns."
        )
    return [name for name in names if name not in others]


def _kinds_of_cell(
    cells: pd.DataFrame, classes: Sequence[str], layout: Layout
) -> tuple[pd.Series, pd.Series]:
    """By column, whether any cell is a class, and whether any is neither that nor a gap."""
    flat = pd.Series(cells.to_numpy(object).ravel(), dtype="str")
    found = pd.DataFrame(
        find_classes(flat, classes, layout.aliases, layout.skip).reshape(cells.shape), columns=cells.columns
    )
    return (found >= 0).any(), (found == UNKNOWN).any()


def _holds_sentences(column: pd.Series) -> bool:
    return bool(column[column != ""].str.contains(r"\s\S+\s").mean() > 0.5)


def load_reviews(
    sheet: Sheet, columns: Sequence[str | None], cases: CaseTable, may_be_empty: bool = False
) -> Table:
    filters = [
        sheet.head.column(name, remedy="It is in --drop_rows.").name for name in _filter_columns(cases.layout)
    ]
    further = [*filters, *status_columns(sheet.head), "artificial", cases.layout.time_column]
    table = sheet.read([*columns, *further], may_be_empty)
    table.reading.use("filter", *filters)
    return keyed_like(table, cases.table)


def _filter_columns(layout: Layout) -> list[str]:
    return [rule.partition("=")[0] for rule in as_names(layout.drop_rows)]
