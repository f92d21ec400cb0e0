"""The layouts of a table of reviews: long or wide."""

import dataclasses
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
from l2d_jax.io.probability_columns import Columns, named_after_classes
from l2d_jax.io.rejected import status_columns
from l2d_jax.io.sheets import Sheet, is_positional
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import counted, some, warn

IF_LONG = "If the table has a row for each review, give --expert_column and --answer_column."
_ROWS_TO_TELL = 30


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
            require(
                not all(map(cases.head.find, names)),
                f"{table.name} has the columns of the cases, so it seems to hold one reviewer's answers to "
                f"several questions. If those in {label!r} are meant, give --reviewer_columns={label}. "
                f"{IF_LONG}",
            )
            require(len(names) > 1 and table.ids.is_unique, cause)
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
        *as_names(layout.label_columns),
        *(name for name, _ in layout.drop_rules),
        *status_columns(head),
    ]
    of_cases = {*head.candidate_keys, *map(head.find, in_use), *role_columns(head, layout).values()}
    names = [name for name in head.other_columns if name not in of_cases]
    require(
        not _are_counts(head, names, cases, classes),
        f"{head.name} seems to count the votes for each class, and so does not say who answered. Give a row "
        "for each review. If its columns are reviewers, name them with --reviewer_columns.",
    )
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


def _are_counts(head: Table, names: Sequence[str], cases: CaseTable, classes: Sequence[str]) -> bool:
    """Reviewers may be numbered as the classes are, and then only the cells can tell."""
    numbers = {name: spelled_numbers(head.cells[name].replace("", "0")) for name in names}
    numeric = [name for name in names if np.isfinite(numbers[name]).all() and head.cells[name].any()]
    families = [ways[-1] for ways in named_after_classes(numeric, classes)]
    label = cases.table.find(cases.layout.label_column)
    for columns, of_columns, _ in families or [Columns(numeric)]:
        if len(columns) < 2 or len(head.cells) < (1 if of_columns else _ROWS_TO_TELL):
            continue
        values = np.column_stack([numbers[name] for name in columns])
        if of_columns and np.isnan(spelled_numbers(pd.Series(classes, dtype="str"))).all():
            return not _kinds_of_cell(head.cells[columns], classes, cases.layout)[0].any()
        is_full = (head.cells[columns] != "").all(axis=None) and len(values) >= _ROWS_TO_TELL
        if is_full and np.ptp(values, axis=0).any() and np.ptp(values.sum(axis=1)) < 1e-6:
            return True
        if of_columns and label:
            is_top = (values == values.max(axis=1, keepdims=True)) & (np.ptp(values, axis=1) > 0)[:, None]
            voted = head.cells.assign(**{columns[0]: np.array(of_columns)[is_top.argmax(axis=1)]})
            by_votes = dataclasses.replace(head, cells=voted[is_top.sum(axis=1) == 1])
            as_answers = [np.equal(*beside_labels(head, name, cases.table, label)).sum() for name in columns]
            as_votes = np.equal(*beside_labels(by_votes, columns[0], cases.table, label)).sum()
            if as_votes > max(max(as_answers), len(values) / 2, _ROWS_TO_TELL / 2):
                return True
    return False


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
        sheet.head.column(name, remedy="It is in --drop_rows.").name for name, _ in cases.layout.drop_rules
    ]
    further = [*filters, *status_columns(sheet.head), "artificial", cases.layout.time_column]
    table = sheet.read([*columns, *further], may_be_empty)
    table.reading.use("filter", *filters)
    return keyed_like(table, cases.table)
