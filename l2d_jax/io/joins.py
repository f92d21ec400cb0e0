"""Joins a table to the cases by id, and refuses a join that may be the wrong one."""

import numpy as np
import pandas as pd

from l2d_jax.errors import L2DError, require
from l2d_jax.io.names import class_key, fold, match
from l2d_jax.io.tables import Table
from l2d_jax.notices import some, warn


def keyed_like(table: Table, cases: Table) -> Table:
    """Under the id that it shares with the cases, where it has several."""
    if table.has_unnamed_ids or cases.has_unnamed_ids:
        _refuse_row_numbers(table, cases)
    if (in_cases := cases.find(table.key)) == cases.key:
        return _past_own_numbers(table, cases)
    shared = table.find(cases.key)
    if shared in table.candidate_keys and _mostly_among(table.cells[shared], cases.ids):
        joined = _past_own_numbers(table.keyed_by(shared), cases)
        if not joined.ids.equals(table.ids):
            warn(
                f"{table.name} has both {table.key!r} and {shared!r}. "
                f"It was joined on {shared!r}, as the cases are."
            )
        return joined
    if in_cases in cases.candidate_keys and not cases.cells[in_cases].equals(cases.ids):
        require(
            not _mostly_among(table.ids, cases.cells[in_cases]),
            f"{cases.name} has both {cases.key!r} and {in_cases!r}, and {table.name} has only the latter. "
            f"Give --case_column={in_cases}, or rename a column.",
        )
    return table


def _past_own_numbers(table: Table, cases: Table) -> Table:
    """A column such as `id` may be the case in one table, and the number of the row in another."""
    rivals = [name for name in table.candidate_keys if name != table.key and not cases.find(name)]
    if not rivals or fold(table.key) == "case" or not table.ids.is_unique:
        return table
    for name in rivals:
        own, other = (match(ids, cases.ids.drop_duplicates()) for ids in (table.ids, table.cells[name]))
        if (other >= 0).sum() > len(other) / 2 and (own != other).any():
            require(
                (other >= 0).mean() > (own >= 0).mean() + 0.1,
                f"{table.name} has both {table.key!r} and {name!r}. Each fits the ids of the cases, but they "
                "differ. Rename or delete the one that is not the case.",
            )
            return table.keyed_by(name)
    return table


def match_cases(table: Table, ids: pd.Series) -> np.ndarray:
    """Each row's position among the ids, or -1."""
    found = match(table.ids, ids)
    unknown = table.ids[found < 0]
    table.refuse_bad_ids(unknown)
    require(
        len(unknown) < len(found) or not len(found),
        f"No id in {table.name} matches a case: it has {some(unknown[:3])}, and the cases have "
        f"{some(ids[:3])}. Ids are text, so 007 is not 7.",
    )
    table.reading.ids = table.ids.nunique()
    table.reading.matched = table.reading.ids - unknown.nunique()
    return found


def leave_out_unknown(table: Table, ids: pd.Series) -> None:
    table.reading.leave_out(len(ids), "whose id matches no case", f": {some(ids)}.")


def beside_labels(table: Table, column: str, cases: Table, label: str) -> tuple[np.ndarray, np.ndarray]:
    """For each row that has a case, its cell in `column` and that case's `label`, both as class keys."""
    case = match(table.ids, cases.ids)
    given, true = table.cells[column][case >= 0], cases.cells[label].iloc[case[case >= 0]]
    return given.map(class_key).to_numpy(object), true.map(class_key).to_numpy(object)


def are_row_numbers(table: Table) -> bool:
    return table.has_unnamed_ids and bool(table.ids.str.isdecimal().all() and table.ids.is_unique)


def _refuse_row_numbers(table: Table, cases: Table) -> None:
    """They stand in for ids only if no column that both tables have says otherwise."""
    if not (are_row_numbers(table) or are_row_numbers(cases)):
        return
    by_number = match(table.ids, cases.ids)
    for name in table.other_columns:
        rival = cases.find(name)
        if rival and cases.cells[rival].is_unique and rival not in cases.reading.parts.get("label", ()):
            by_name = match(table.cells[name], cases.cells[rival])
            if (by_name >= 0).mean() > 0.5 and (by_name != by_number)[by_name >= 0].any():
                raise L2DError(
                    f"{table.name} and {cases.name} would be joined on row numbers, but {name!r} seems to be "
                    f"their id. Give --case_column={name}."
                )


def _mostly_among(values: pd.Series, ids: pd.Series) -> bool:
    return bool((match(values, ids.drop_duplicates()) >= 0).mean() > 0.5)
