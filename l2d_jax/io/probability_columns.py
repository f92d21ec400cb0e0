"""Works out which columns of a classifier's table hold what, from their names and first rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from l2d_jax.errors import require
from l2d_jax.io.class_cells import find_classes, label_aliases
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.list_cells import holds_lists, holds_vectors
from l2d_jax.io.names import class_key, is_among
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import some


class Columns(NamedTuple):
    """Attributes:
    scores: one for each class, one with a list of all, or one score.
    classes: those of the `scores`. None if their names do not say.
    of_classes: the columns that may name the classes to which one column of scores belongs.
    """

    scores: list[str]
    classes: Sequence[str] | None = None
    of_classes: Sequence[str] = ()


def sum_to_one(values: np.ndarray) -> np.ndarray:
    """For each row, within its rounding: two decimals are common."""
    return abs(values.sum(axis=1, dtype=float) - 1) <= min(0.02 + 0.002 * values.shape[1], 0.1)


def from_scores(values: np.ndarray, layout: Layout, name: str) -> np.ndarray:
    """[row, class] as probabilities. One logit alone is that of the positive class."""
    if layout.scores == "probabilities":
        return values
    is_in_range = values.min() >= 0 and values.max() <= 1
    if layout.scores == "sigmoids":
        require(is_in_range, f"{name} has scores outside 0 to 1, unlike sigmoids. Try --scores=logits.")
        floored = values.clip(1e-12)  # rounding may leave a row of zeros
        return values if values.shape[1] == 1 else floored / floored.sum(axis=1, keepdims=True)
    require(
        not (is_in_range and len(values) >= 20 and (values.shape[1] == 1 or sum_to_one(values).all())),
        f"{name} holds probabilities already. Leave out --scores=logits.",
    )
    return special.expit(values) if values.shape[1] == 1 else special.softmax(values, axis=1)


def find_columns(head: Table, expected: Sequence[str], layout: Layout) -> Columns:
    """`expected` are the classes as far as they are known. The table may have more."""
    named = [head.column(name).name for name in as_names(layout.probability_columns)]
    prediction = head.column(layout.prediction_column).name if layout.prediction_column else None
    columns = named or [name for name in head.other_columns if name != prediction]
    require(columns, f"{head.name} has no column besides {head.key!r}.")
    values = {name: spelled_numbers(head.cells[name]) for name in columns}
    is_class = dict(zip(columns, is_among(columns, expected), strict=True))
    numeric = named or [name for name in columns if is_class[name] or not np.isnan(values[name]).all()]

    def share_adding_up(way: Columns) -> float:
        rows = np.column_stack([values[name] for name in way.scores] or [np.zeros(1)])
        return float(sum_to_one(rows).mean()) if len(way.scores) > 1 else 0.0

    if not prediction:
        families = named_after_classes(numeric, expected)
        if families and layout.scores != "probabilities":  # no sum tells which columns are meant
            require(
                len(families) == 1,
                f"{head.name} has several sets of scores, such as "
                f"{some(ways[0].scores[0] for ways in families)}. Name one set with --probability_columns.",
            )
            whole, of_expected = families[0]
            return whole if named or whole.scores != whole.classes else of_expected
        best_ways = [max(ways, key=share_adding_up) for ways in families]
        if fitting := [way for way in best_ways if share_adding_up(way) > 0.5]:
            require(
                len(fitting) == 1,
                f"{head.name} has several sets of probabilities, such as "
                f"{some(way.scores[0] for way in fitting)}. Name one set with --probability_columns.",
            )
            return fitting[0]
        if families:
            return families[0][-1]  # to be refused, by what its rows hold
        if share_adding_up(Columns(numeric)) > 0.5 or len(named) > 1:
            return Columns(numeric)
    others = [name for name in head.other_columns if name not in named]
    if len(lists := [name for name in columns if holds_vectors(head.cells[name])]) == 1:
        of_names = [name for name in others if name not in lists and holds_lists(head.cells[name])]
        return Columns(lists, None, [prediction] if prediction else of_names)
    require(numeric, f"{head.name} has no column of numbers. Give a column for each class, or a confidence.")
    of_classes = [name for name in others if _holds_classes(head, name, expected, layout)]
    scores = named or [name for name in numeric if name not in of_classes and np.nanmax(values[name]) <= 1]
    scores = scores or numeric
    if len(scores) > 1:
        require(
            not prediction and not of_classes,
            f"{head.name} has the scores {some(scores)}. Name those to read with --probability_columns.",
        )
        return Columns(numeric)
    return Columns(
        scores, None, [prediction] if prediction else [name for name in of_classes if name not in scores]
    )


def named_after_classes(columns: Sequence[str], expected: Sequence[str]) -> list[list[Columns]]:
    """For each way to decorate a name, as in `p(cat)`: all such columns, and then the expected ones."""
    spelling = {class_key(label): label for label in expected}
    wanted = set(spelling)
    if len(wanted) < 2:
        return []
    if wanted <= set(map(class_key, columns)):
        affixes = [("", "")]
    else:
        patterns = [f"({start}){re.escape(label)}(.*)" for label in expected[:2] for start in (".*", ".*?")]
        found = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in patterns for name in columns)
        affixes = list(dict.fromkeys((match[1], match[2]) for match in found if match))
    families = []
    for prefix, suffix in affixes:
        classes = {
            name: name[len(prefix) : len(name) - len(suffix)]
            for name in columns
            if name.startswith(prefix) and name.endswith(suffix)
        }
        if prefix or suffix:
            classes = {name: spelling.get(class_key(label), label) for name, label in classes.items()}
        absent = wanted - set(map(class_key, classes.values()))
        # One label that is no class must not hide the others' columns, or the message would blame those.
        if not absent or (len(absent) == 1 < len(wanted) - 1 and not "".join(wanted).isdecimal()):
            of_expected = {name: label for name, label in classes.items() if class_key(label) in wanted}
            families.append([Columns(list(way), list(way.values())) for way in (classes, of_expected)])
    return families


def _holds_classes(head: Table, name: str, classes: Sequence[str], layout: Layout) -> bool:
    column = head.cells[name]
    return bool((find_classes(column, classes, label_aliases(column, classes, layout)) >= 0).mean() > 0.6)
