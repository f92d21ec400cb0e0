"""Ids and class names are text. An exact match comes first, and then one that ignores case and spacing."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from l2d_jax.io.layout import as_names

Key = Callable[[str], str]

FORMULA_STARTS = "=+-@\t\r"  # a spreadsheet runs a cell that starts so, unless an apostrophe comes first
GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null"})  # folded
MISSING = GAPS | {"none"}  # which is also a common finding


def fold(name: str) -> str:
    """Also takes 101.0 for 101, as a column with gaps is often saved."""
    visible = name.strip("\0\N{ZERO WIDTH SPACE}")
    folded = " ".join(unicodedata.normalize("NFC", visible).casefold().split())
    is_escaped_formula = len(folded) > 1 and folded[0] == "'" and folded[1] in FORMULA_STARTS
    folded = folded[1:] if is_escaped_formula else folded
    return folded[:-2] if folded.endswith(".0") and folded[:-2].lstrip("-").isdecimal() else folded


def class_key(name: str) -> str:
    """Also takes 3.00 and 3,0 for 3. In an id, those could be thousands."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", fold(name))


def words(name: str) -> set[str]:
    """Those of a name such as `AssignmentStatus` or `gold_label2`, in lower case."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


class Names:
    """Finds a name among known ones: as it is spelt, or else by its key if only one of them has that key."""

    def __init__(self, known: Sequence[str], key: Key = fold) -> None:
        self.known, self._key = known, key
        self._by_spelling = dict(zip(known, range(len(known)), strict=True))

    @functools.cached_property
    def _by_key(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, key in enumerate(map(self._key, self.known)):
            places[key] = -1 if key in places else place
        return places

    def find(self, name: str) -> int:
        """Its position, or -1."""
        place = self._by_spelling.get(name)
        return self._by_key.get(self._key(name), -1) if place is None else place


def match(values: Sequence[str] | pd.Series, known: Sequence[str] | pd.Index, key: Key = fold) -> np.ndarray:
    """Each value's position among the known names, or -1."""
    codes, spellings = pd.factorize(pd.Series(values, dtype="str"))
    names = Names(pd.Index(known, dtype="str").tolist(), key)
    return np.array([*map(names.find, spellings.tolist()), -1], np.int32)[codes]  # the last for a gap


def distinct(values: Sequence[str] | pd.Series, key: Key = fold) -> list[str]:
    """The sorted names among the values, each in its commonest spelling."""
    counts = pd.Series(values, dtype="str").value_counts()
    rarest_first = counts.sort_index().sort_values(kind="stable").index
    commonest = {key(spelling): spelling for spelling in rarest_first}
    return sorted(commonest.values())


def is_among(column: pd.Series | Sequence[str], names: object) -> np.ndarray:
    return match(column, distinct(as_names(names), class_key), class_key) >= 0
