"""One case's input as a service has it, in dicts and lists. A table reader would be far too slow."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.embedding.classifier import InputArrays
from l2d_jax.errors import L2DError, require
from l2d_jax.io.case_table import read_cases
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.names import Key, class_key, fold
from l2d_jax.io.probability_columns import sum_to_one
from l2d_jax.notices import some
from l2d_jax.team.model import Model


class Names:
    """Finds one name at a time, by the rule of `io.names.match`."""

    def __init__(self, names: Sequence[str], key: Key = fold) -> None:
        self.names, self._key = names, key
        self._exact = {name: place for place, name in enumerate(names)}
        self._by_key: dict[str, int | None] = {}
        for place, name in enumerate(names):
            self._by_key[key(name)] = None if key(name) in self._by_key else place

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: object) -> int | None:
        place = self._exact.get(str(name))
        return self._by_key.get(self._key(str(name))) if place is None else place


class CaseReader:
    def __init__(self, model: Model, images: str | os.PathLike[str] | None, layout: Layout) -> None:
        self._model, self._fitted, self._layout = model, model.preprocessor, layout
        require(
            images or not self._fitted.images,
            "The model was fitted with images. Give their folder as images.",
        )
        self._sources = model.completed(InputSources(images=images))
        self._columns = [*(covariate.name for covariate in self._fitted.covariates), *self._sources.columns]
        self._classes, self._features = (
            Names(model.classes, class_key),
            Names(self._fitted.feature_columns or ()),
        )
        self._listed = Names(self._fitted.probability_columns or (), class_key)
        self._order = np.array([self._listed.find(name) for name in model.classes])
        self._aliases = {class_key(str(other)): name for other, name in layout.aliases.items()}

    def __call__(
        self, probabilities: Any, features: Any, columns: Mapping[str, Any] | None, case: object
    ) -> InputArrays:
        fitted = self._fitted
        for name, is_needed, given in (
            ("probabilities", fitted.probability_columns, probabilities),
            ("features", fitted.feature_count, features),
        ):
            require(
                given is not None or not is_needed,
                f"The model was fitted with {name}, and needs them here too.",
            )
            require(
                given is None or is_needed,
                f"The model was fitted without {name}. Leave them out, or fit again.",
            )
        if probabilities is not None:
            as_listed = _row(probabilities, self._listed, len(self._listed), "probabilities")
            probabilities = as_listed[:, self._order]
            if probabilities.min() < 0 or not sum_to_one(probabilities).all():
                raise L2DError(
                    f"The probabilities must be 0 or more and sum to 1. "
                    f"They sum to {probabilities.sum():.4g}."
                )
        if features is not None:
            features = _row(features, self._features, fitted.feature_count or 0, "features")
        if not (self._columns or fitted.images):
            return InputArrays(probabilities, features)
        columns = {} if columns is None else dict(columns)
        require(columns or not self._columns, f"The model needs {some(self._columns)}: give them in columns.")
        cells = pd.DataFrame([{"case": "case" if case is None else str(case), **columns}])
        table = read_cases(cells, self._layout, self._columns, fitted.images is not None)
        return fitted.with_columns(
            table, self._sources.read(self._layout, self._model.classes), probabilities, features
        )

    def class_number(self, answer: object) -> int:
        number = self._classes.find(self._aliases.get(class_key(str(answer)), answer))
        if number is None:
            raise L2DError(
                f"The answer {answer!r} is not one of the classes ({some(sorted(self._model.classes), 6)})."
            )
        return number


def _row(given: Any, names: Names, count: int, what: str) -> np.ndarray:
    """[1, column]."""
    if isinstance(given, Mapping | pd.Series):
        by_place = {names.find(name): value for name, value in given.items()}
        if None in by_place or not len(by_place) == len(given) == count:
            remedy = (
                f"They must name each of {some(names.names, 12)} once"
                if names.names
                else "Give them as a list"
            )
            raise L2DError(f"The {what} name {some(given.keys(), 12) or 'nothing'}. {remedy}.")
        given = [by_place[place] for place in range(count)]
    try:
        values = np.asarray(given, np.float32).reshape(1, -1)
    except (TypeError, ValueError) as error:
        raise L2DError(f"The {what} must be numbers: {error}.") from error
    require(values.shape[1] == count, f"There are {values.shape[1]} {what}, and the model takes {count}.")
    require(np.isfinite(values).all(), f"The {what} have a missing or infinite value.")
    return values
