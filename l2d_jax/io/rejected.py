"""Work that a platform or its requester has marked as not to be used."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.names import MISSING, is_among, words
from l2d_jax.io.tables import Table, spelled_numbers

_REJECTED = (
    *("rejected", "reject", "discarded", "cancelled", "canceled", "ignore", "skipped"),
    *("expired", "returned", "timed-out", "timed out", "draft"),
)
_STATUS = {"status", "state", "action"}
_FLAG = {"reject", "rejected", "rejection", "discard", "discarded", "cancelled", "canceled", "tainted"}
# A name with any other word, such as `loan_status`, is about the case.
_OF_WORK = {"assignment", "submission", "annotation", "response", "responses", "judgment", "work", "hit"}
_NEUTRAL = {"review", "answer", "task", "approval", "qa", "last", "is", "was", "time", "at", "reason"}


def status_columns(table: Table) -> list[str]:
    """Those in which a tool may mark work as rejected. Prodigy's is `answer`."""

    def is_one(name: str) -> bool:
        own = words(name.rpartition(".")[2])
        return own == {"answer"} or (
            bool(own & (_STATUS | _FLAG)) and own <= _STATUS | _FLAG | _OF_WORK | _NEUTRAL
        )

    return list(filter(is_one, table.other_columns))


def is_rejected(table: Table, name: str, classes: Sequence[str], layout: Layout) -> np.ndarray:
    """[row], by one of the `status_columns`."""
    column, own = table.cells[name], words(name)
    if own & _FLAG and not own & _STATUS:  # which holds a mark, a time or a reason
        spellings = pd.Series(column.unique(), dtype="str")
        numbers = spelled_numbers(spellings)
        is_no = is_among(spellings, [*MISSING, "false", "no", "f", "n", "-", "nat"]) | (numbers < 1)
        marked = column.isin(spellings[~is_no]).to_numpy()
    else:
        marked = is_among(column, _REJECTED)
    if marked.any() and not own & _OF_WORK and _is_about_the_case(table, marked, own, classes, layout):
        return np.zeros(len(column), bool)
    return marked


def _is_about_the_case(
    table: Table, marked: np.ndarray, own: set[str], classes: Sequence[str], layout: Layout
) -> bool:
    """Where reviewers accept or reject things, or where all reviews of a case share the mark."""
    if is_among([*classes, *as_names(list(layout.aliases))], ["reject", "rejected"]).any():
        return True
    by_case = pd.Series(marked).groupby(pd.factorize(table.ids)[0]).agg(["sum", "size"])
    by_case = by_case[(by_case["sum"] > 0) & (by_case["size"] > 1)]
    return own <= _STATUS and len(by_case) >= 5 and bool((by_case["sum"] == by_case["size"]).all())
