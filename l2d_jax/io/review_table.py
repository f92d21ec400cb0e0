"""The user's log of reviews. Each answer in it is used, or left out and counted under one reason."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.errors import L2DError, require
from l2d_jax.io.case_table import CaseTable, check_classes
from l2d_jax.io.class_cells import EMPTY, GAP, SKIPPED, UNKNOWN, find_classes, read_classes, with_aliases
from l2d_jax.io.joins import leave_out_unknown, match_cases
from l2d_jax.io.layout import Layout
from l2d_jax.io.limits import within_limit
from l2d_jax.io.names import GAPS, class_key, distinct, is_among, match
from l2d_jax.io.reading import Reading
from l2d_jax.io.rejected import is_rejected, status_columns
from l2d_jax.io.review_files import list_files, read_files
from l2d_jax.io.review_layouts import IF_LONG, ReviewTable, read_log_table
from l2d_jax.io.times import read_times
from l2d_jax.notices import counted, some, warn

_REMEDY = "Correct it, or name it in --skip, --aliases or --classes."


class ReadReviews(NamedTuple):
    experts: tuple[str, ...]  # those without an answer included
    reviews: Reviews
    reading: Reading
    artificial: Reviews  # none unless they were asked for


class _Answers(NamedTuple):
    names: pd.Series  # of the reviewers, as the table spells them
    row: np.ndarray  # [answer], of the table
    name_position: np.ndarray  # [answer], among the names
    answer: np.ndarray  # [answer], a class, or what the cell holds instead
    gaps: list[str]  # the words that were taken for no answer


def read_reviews(
    source: Any,
    cases: CaseTable,
    classes: Sequence[str],
    may_be_empty: bool = False,
    with_artificial: bool = False,
) -> ReadReviews:
    layout, ids = cases.layout, cases.table.ids
    opened = _without_dropped_rows(
        _open(source, cases, classes, may_be_empty), classes, layout, with_artificial
    )
    table, reading = opened.table, opened.table.reading
    found = _long_answers if opened.expert_column else _wide_answers
    names, row, name_position, answer, gaps = found(opened, classes, layout)
    experts = distinct(names[names != ""])
    within_limit(len(experts), "reviewers", table.name, "Is it the right column?")
    within_limit(len(experts) * len(classes), "reviewers times classes", table.name)
    if respelled := sorted(set(names.unique()) - {"", *experts}):
        warn(
            f"{table.name}: took {some(respelled)} for the reviewers whose names differ only in how "
            "they are written."
        )
    case, expert = match_cases(table, ids)[row], match(names, experts)[name_position]
    reading.leave_out((answer == EMPTY).sum(), "without an answer")
    reading.leave_out((answer == SKIPPED).sum(), "that --skip names")
    reading.leave_out(
        (answer == GAP).sum(), "marked as missing", f": {some(gaps)}. For a class, give --classes."
    )
    leave_out_unknown(table, table.ids.iloc[row[(case < 0) & (answer >= 0)]])
    times = read_times(table, layout.time_column, are_needed=layout.split_time != "")
    reviews = Reviews(case, expert, answer, None if times is None else times[row])
    is_usable, is_artificial = (case >= 0) & (answer >= 0), _is_artificial(opened)[row]
    real, artificial = (
        _without_repeats(reviews.at(is_usable & kind), reading, layout.conflicts, ids, experts)
        for kind in (~is_artificial, is_artificial)
    )
    require(len(real) or may_be_empty, f"{table.name} holds no answer to any of the cases.")
    pairs = [part.case.astype(int) * len(experts) + part.expert for part in (artificial, real)]
    artificial = artificial.at(~np.isin(*pairs)).replace(time=None)  # a real answer may have come since
    return ReadReviews(tuple(experts), real, reading, artificial)


def answered_classes(source: Any, cases: CaseTable) -> tuple[str, ...]:
    """Those that the answers name, for a log with neither labels nor probabilities."""
    layout, opened = cases.layout, _open(source, cases, (), False)
    cells = pd.concat([opened.table.cells[name] for name in opened.answer_columns]).drop_duplicates()
    found = find_classes(cells, (), {}, layout.skip)
    cells = cells[(found == UNKNOWN) | ((found == GAP) & ~is_among(cells, GAPS))]  # as among labels
    return check_classes(distinct(with_aliases(cells, layout.aliases), class_key), opened.table.name)


def _open(source: Any, cases: CaseTable, classes: Sequence[str], may_be_empty: bool) -> ReviewTable:
    if files := list_files(source):
        return read_files(files, source, cases, classes)
    return read_log_table(source, cases, classes, may_be_empty)


def _is_artificial(opened: ReviewTable) -> np.ndarray:
    """[row], as `impute` marks them."""
    table = opened.table
    if not (opened.expert_column and (flags := table.find("artificial"))):
        return np.zeros(len(table.cells), bool)
    table.reading.use("filter", *dict.fromkeys([*table.reading.parts.get("filter", ()), flags]))
    return is_among(table.cells[flags], ["true", "1"])


def _without_dropped_rows(
    opened: ReviewTable, classes: Sequence[str], layout: Layout, with_artificial: bool
) -> ReviewTable:
    table, reading = opened.table, opened.table.reading
    entries = np.ones(len(table.cells), int)  # in each row
    if not opened.expert_column:
        entries = (table.cells[opened.answer_columns] != "").sum(axis=1).to_numpy()
        reading.entries = int(entries.sum())
    kept = np.ones(len(entries), bool)
    for name, value in layout.drop_rules:
        rule, dropped = f"{name}={value}", is_among(table.column(name), value)
        if not dropped.any():
            warn(f"{table.name}: no row has {rule}. That column holds {some(table.column(name), 6)}.")
        reading.leave_out(entries[kept & dropped].sum(), f"with {rule}")
        kept &= ~dropped
    for name in _status_columns(opened) if layout.rejected == "drop" else ():
        if (dropped := kept & is_rejected(table, name, classes, layout)).any():
            reading.use("status", *reading.parts.get("status", ()), name)
            detail = f": {some(table.cells[name][dropped])}. To use that work, give --rejected=keep."
            reading.leave_out(entries[dropped].sum(), f"marked as rejected in {name!r}", detail)
            kept &= ~dropped
    artificial = _is_artificial(opened) & (not with_artificial)
    remedy = ". Only fit can learn from those, if it is given --artificial."
    reading.leave_out((kept & artificial).sum(), "with an artificial answer", remedy)
    kept &= ~artificial
    return opened if kept.all() else opened._replace(table=table.at(kept))


def _status_columns(opened: ReviewTable) -> list[str]:
    in_use = [opened.expert_column, *opened.answer_columns, *opened.table.reading.parts.get("answer", ())]
    return [name for name in status_columns(opened.table) if name not in in_use]


def _long_answers(opened: ReviewTable, classes: Sequence[str], layout: Layout) -> _Answers:
    table = opened.table
    names, column = table.cells[opened.expert_column], table.cells[opened.answer_columns[0]]
    answer = read_classes(table, column, classes, layout.aliases, _REMEDY, layout.skip)
    table.refuse(names, (names == "") & (answer >= 0), "names no reviewer. Fill it in, or delete the row.")
    rows = np.arange(len(names))
    return _Answers(names, rows, rows, answer, list(column[answer == GAP].unique()))


def _wide_answers(opened: ReviewTable, classes: Sequence[str], layout: Layout) -> _Answers:
    table, names = opened.table, opened.answer_columns
    rows = [np.flatnonzero(table.cells[name] != "") for name in names]
    columns = [table.cells[name].iloc[filled] for name, filled in zip(names, rows, strict=True)]
    cells, name_position = pd.concat(columns), np.repeat(range(len(names)), list(map(len, rows)))
    answer = find_classes(cells, classes, layout.aliases, layout.skip)
    for position in name_position[answer == UNKNOWN][:1]:
        sound = [name for number, name in enumerate(names) if number not in name_position[answer == UNKNOWN]]
        example = f"={','.join(sound)}" if 0 < len(sound) < 8 else ""
        remedy = (
            f"{_REMEDY} If the column is no reviewer's, name those that are with "
            f"--reviewer_columns{example}. {IF_LONG}"
        )
        read_classes(table, columns[position], classes, layout.aliases, remedy, layout.skip)
    return _Answers(
        pd.Series(names), np.concatenate(rows), name_position, answer, list(cells[answer == GAP].unique())
    )


def _without_repeats(
    reviews: Reviews, reading: Reading, rule: str, ids: pd.Series, experts: list[str]
) -> Reviews:
    pair = pd.Series(reviews.case.astype(int) * len(experts) + reviews.expert)
    repeated = pair.duplicated(keep=False).to_numpy()
    if not repeated.any():
        return reviews
    rows = pd.DataFrame({"case": reviews.case, "expert": reviews.expert, "answer": reviews.answer})
    repeats = rows[repeated]
    differing = repeats.groupby(["case", "expert"])["answer"].transform("nunique") > 1
    conflicts = repeats[differing].drop_duplicates(["case", "expert"])
    if len(conflicts) and rule == "error":
        case, expert, _ = conflicts.iloc[0]
        raise L2DError(
            f"{reading.name}: the reviewer {experts[expert]!r} gave different answers to the case "
            f"{ids.iloc[case]!r} "
            f"({counted(len(conflicts), 'such pair')}). Choose a rule: --conflicts=first, last or drop."
        )
    in_turn = pair  # an export may begin with its newest row
    if reviews.time is not None:
        in_turn = pair.iloc[np.argsort(np.nan_to_num(reviews.time, nan=-np.inf), kind="stable")]
    dropped = in_turn.duplicated(keep="last" if rule == "last" else "first").sort_index()
    if rule == "drop":
        dropped[repeats.index[differing]] = True
    in_conflict = int(dropped[repeats.index[differing]].sum())
    reading.leave_out(in_conflict, "in conflict with the reviewer's other answer", f", by the rule {rule!r}.")
    reading.leave_out(dropped.sum() - in_conflict, "as an exact repeat")
    return reviews.at(~dropped.to_numpy())
