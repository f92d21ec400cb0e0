"""Outputs without a column for each class: one score for two classes, or the top classes with theirs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from l2d_jax.errors import require
from l2d_jax.io.case_table import check_classes
from l2d_jax.io.class_cells import label_aliases, read_classes
from l2d_jax.io.joins import beside_labels
from l2d_jax.io.layout import Layout
from l2d_jax.io.limits import within_limit
from l2d_jax.io.list_cells import holds_lists, items
from l2d_jax.io.names import class_key, fold, is_among, match
from l2d_jax.io.tables import Table
from l2d_jax.notices import counted, some, warn

_NEGATIVE_AND_POSITIVE = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"))
_WORDS_FOR_A_SCORE = r"p|probs?|proba|probability|score|pred|predicted|prediction|y|is|of|class|label|model"
_CONFIDENCE = re.compile("conf|max|top", re.IGNORECASE)


def find_prediction(
    table: Table,
    score: pd.Series,
    candidates: Sequence[str],
    classes: Sequence[str],
    layout: Layout,
    cases: Table | None,
) -> str | None:
    """Which of these columns of classes the `score` belongs to. None if it is that of one fixed class."""
    if layout.prediction_column or layout.positive_class != "":
        return table.find(layout.prediction_column)
    candidates = [name for name in candidates if not _is_the_label(table, name, layout, cases)]
    candidates = [name for name in candidates if "pred" in fold(name)] or candidates
    require(
        len(candidates) < 2,
        f"{table.name} has classes in the columns {some(candidates)}. "
        "Name the classifier's with --prediction_column.",
    )
    if not candidates or len(classes) > 2 or score.min() >= 0.5 or holds_lists(table.cells[candidates[0]]):
        return candidates[0] if candidates else None
    # Of two classes, the top one has half or more. A lower score is that of a fixed class, or was rescaled.
    spans = score.groupby(table.cells[candidates[0]]).agg(["min", "max"]).sort_values("min")
    follows_the_score = len(spans) == 2 and spans["max"].iloc[0] <= spans["min"].iloc[1]
    if _CONFIDENCE.search(str(score.name)) and not follows_the_score:
        return candidates[0]
    require(
        follows_the_score or len(spans) == 1,
        f"{table.name}: if {score.name!r} is the chance of the class in {candidates[0]!r}, give "
        f"--prediction_column={candidates[0]}. "
        "If it is always that of one class, name it with --positive_class.",
    )
    return None


def negative_and_positive(
    name: str, score: str, classes: Sequence[str], layout: Layout, as_fitted: Sequence[str]
) -> list[str]:
    """The usual positive class is taken only if it came last in a model's fit too."""
    require(
        len(classes) == 2,
        f"{name} has the one score {score!r}, for the classes {some(classes) or 'unknown'}. Give a column "
        "for each class, or the top class with --prediction_column, or name two classes with --classes.",
    )
    words = [word for word in _words(score) if not re.fullmatch(_WORDS_FOR_A_SCORE, word)]
    given = [] if layout.positive_class == "" else [str(layout.positive_class)]
    named = [label for label in classes if fold(score) == fold(label) or (words and words == _words(label))]
    usual = [pair[1] for pair in _NEGATIVE_AND_POSITIVE if is_among(pair, classes).all() and not words]
    usual = [label for label in usual if not as_fitted or is_among([label], as_fitted[-1:])[0]]
    positive = match([*given, *named, *usual, ""][:1], classes, class_key)[0]
    require(
        positive >= 0,
        f"{name} has the one score {score!r}. Say whether it is the chance of {classes[0]!r} or of "
        f"{classes[1]!r} with --positive_class.",
    )
    return [classes[1 - positive], classes[positive]]


def from_top_classes(
    table: Table, column: pd.Series, scores: np.ndarray, classes: Sequence[str], layout: Layout
) -> np.ndarray:
    """[row, class] from `scores` [row, place] of the classes in `column`. Others share the rest evenly."""
    check_classes(classes, "The table of cases")
    within_limit(len(column) * len(classes), "cases times classes", table.name)
    rows, places = scores.shape
    if holds_lists(column):
        lists = column.map(items)
        table.refuse(column, lists.map(len) != places, f"does not name {counted(places, 'class')}.")
        column = lists.explode().astype("str")
    aliases = label_aliases(column, classes, layout)
    named = read_classes(table, column, classes, aliases, "Correct it, or name it in --aliases or --classes.")
    table.refuse(column, named < 0, "is no class. Fill it in, or leave the case out.")
    if places == 1:
        least = 1 / len(classes)
        if too_low := int((scores < least - 0.005).sum()):
            warn(
                f"{table.name}: raised the confidence of {counted(too_low, 'row')} to {least:.2g}, "
                "the least of a top class."
            )
        scores = scores.clip(least + 1e-4)  # which keeps the class on top
    rest = (1 - scores.sum(axis=1, keepdims=True)).clip(0) / max(len(classes) - places, 1)
    probabilities = np.repeat(rest, len(classes), axis=1)
    np.put_along_axis(probabilities, named.reshape(rows, places), scores, axis=1)
    return probabilities


def _is_the_label(table: Table, name: str, layout: Layout, cases: Table | None) -> bool:
    label = cases and cases.find(layout.label_column)
    if not (cases and label) or "pred" in fold(name):
        return False
    given, true = beside_labels(table, name, cases, label)
    agrees = (given == true)[true != ""]
    return len(agrees) >= 20 and bool(agrees.all())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(name))
