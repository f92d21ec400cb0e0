"""The user's classifier's outputs, however they were saved, as a probability for each class."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.errors import L2DError, require
from l2d_jax.io.case_table import check_classes
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.limits import within_limit
from l2d_jax.io.matrices import Matrix, as_matrix, numbers, read_array, read_rows, require_head
from l2d_jax.io.names import class_key, is_among
from l2d_jax.io.partial_scores import find_prediction, from_top_classes, negative_and_positive
from l2d_jax.io.probability_columns import find_columns, from_scores, sum_to_one
from l2d_jax.io.sheets import Sheet
from l2d_jax.io.tables import Table, spelled_numbers
from l2d_jax.notices import some, warn

_ORDER = "Name the classes in the columns' order with --classes. In scikit-learn, that is model.classes_."


def read_probabilities(
    source: Any,
    layout: Layout,
    known: Sequence[str],
    cases: Table | None = None,
    as_fitted: Sequence[str] = (),
) -> Matrix:
    """Rows that sum to 1, with the classes for columns.

    Args:
      known: the classes of the labels or of the model, which help to read the columns' names.
      as_fitted: the classes in the order of a model's fit, which an array has too, by default.
    """
    expected = as_names(layout.classes) or tuple(known)
    if matrix := read_array(source, "probabilities", layout):
        matrix = dataclasses.replace(matrix, values=from_scores(matrix.values, layout, matrix.name))
    else:
        matrix = _read_table(source, layout, expected, cases, as_fitted)
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        classes = matrix.columns or _in_order(matrix, expected, layout, as_fitted)
    else:
        classes = as_names(layout.classes) or as_fitted or as_names(range(matrix.values.shape[1]))
    values = matrix.values
    require(
        len(classes) == values.shape[1],
        f"{matrix.name} has {values.shape[1]} columns for {len(classes)} classes.",
    )
    check_classes(classes, matrix.name)
    within_limit(values.size, "cases times classes", matrix.name)
    for row in np.flatnonzero((values.min(axis=1) < 0) | ~sum_to_one(values))[:1]:
        raise L2DError(
            f"{matrix.place(row)} does not hold probabilities: it sums to {values[row].sum():.4g}. "
            f"{_cause(values)}"
        )
    return dataclasses.replace(matrix, columns=tuple(classes))


def _read_table(
    source: Any, layout: Layout, expected: Sequence[str], cases: Table | None, as_fitted: Sequence[str]
) -> Matrix:
    sheet = Sheet(source, "probabilities", layout.case_names, layout)
    require_head(sheet)
    scores, classes, of_classes = find_columns(sheet.head, expected, layout)
    table = read_rows(sheet, [*scores, *of_classes], cases)
    values, reading = from_scores(numbers(table, scores), layout, table.name), table.reading
    reading.use("probability", *scores)
    if values.shape[1] == 1 or of_classes:
        column = table.cells[scores[0]]
        is_outside = ((values < 0) | (values > 1)).any(axis=1)
        table.refuse(
            column, is_outside, "is not a probability from 0 to 1. For logits, give --scores=logits."
        )
        highest = pd.Series(values.max(axis=1), column.index, name=column.name)
        if prediction := find_prediction(table, highest, of_classes, expected, layout, cases):
            require(
                layout.scores == "probabilities" or values.shape[1] == len(expected),
                f"{table.name} has {layout.scores} of the top classes alone. Give those of every class, or "
                "name the class of a single score with --positive_class.",
            )
            classes = expected
            values = from_top_classes(table, table.cells[prediction], values, classes, layout)
            reading.layout = "the top classes with their scores, and the rest spread evenly"
            reading.use("top class", prediction)
        else:
            classes = negative_and_positive(table.name, scores[0], expected, layout, as_fitted)
            values = np.hstack([1 - values, values])
            reading.layout = f"one score, the chance of {classes[1]!r}"
        return as_matrix(source, table, classes, values, layout)
    if extra := [
        name for name in reading.unused if not np.isnan(spelled_numbers(sheet.head.cells[name])).all()
    ]:
        warn(f"{table.name}: the column {some(extra)} is not taken for a class.")
    is_named_by_flags = len(layout.probability_columns) and len(layout.classes)
    if classes is None and len(scores) > 1 and not is_named_by_flags:
        digits = [re.sub(r"\D", "", name) for name in scores]
        if len({re.sub(r"\d+", "", name) for name in scores}) > 1 or not all(digits):
            classes = scores
            if len(layout.classes):
                warn(f"{table.name} names its own classes, {some(classes)}, so --classes is not used.")
        elif not len(layout.classes) and is_among(scores, expected).any():
            classes = scores
        else:  # numbered, and perhaps sorted as text
            values = values[:, np.argsort(list(map(int, digits)))]
    reading.layout = "a column for each class" if len(scores) > 1 else "a list with a number for each class"
    return as_matrix(source, table, classes, values, layout)


def _in_order(
    matrix: Matrix, expected: Sequence[str], layout: Layout, as_fitted: Sequence[str]
) -> Sequence[str]:
    """The classes of columns that have only numbers."""
    numbered = as_names(range(matrix.values.shape[1]))
    is_as_fitted = not as_fitted or list(map(class_key, as_fitted)) == list(map(class_key, numbered))
    require(
        len(layout.classes) or (is_among(expected, numbered).all() and is_as_fitted),
        f"{matrix.name} does not say which column is which of the classes {some(expected)}. {_ORDER}",
    )
    return as_names(layout.classes) or numbered


def _cause(values: np.ndarray) -> str:
    if len(values) > 10 and sum_to_one(values).mean() > 0.9 and values.min() >= 0:
        return "The other rows do. Correct it, or delete the row."
    if values.min() < 0:
        return "It has negative values, as logits or log-probabilities do: give --scores=logits."
    if sum_to_one(values / 100).all():
        return "These look like percentages: divide them by 100."
    if values.max() > 1.001:
        return (
            "It has values above 1: give --scores=logits for logits, or name the classes' columns with "
            "--probability_columns."
        )
    return (
        "If each class has its own sigmoid, give --scores=sigmoids. Or is a class's column missing? If "
        "another column is no class, name the right ones with --probability_columns."
    )
