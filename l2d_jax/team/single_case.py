"""One case's input as a service has it, in dicts and lists. A table reader would be far too slow."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.embedding.classifier import InputArrays
from l2d_jax.errors import L2DError, require
from l2d_jax.files import local_path
from l2d_jax.io.arrays import read_images
from l2d_jax.io.case_table import read_cases
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.images import load_images, resized
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.names import Names, class_key, fold
from l2d_jax.io.probability_columns import from_scores, sum_to_one
from l2d_jax.notices import some
from l2d_jax.team.model import Model
from l2d_jax.team.preprocessor import require_as_fitted


class CaseReader:
    def __init__(self, model: Model, images: str | os.PathLike[str] | None, layout: Layout) -> None:
        self._model, self._fitted, self._layout = model, model.preprocessor, layout
        if images:
            require_as_fitted("images", self._fitted.images, images)
        self._folder = ImageFolder(local_path(images)) if images else None
        self._encoder = self._fitted.images.loaded(batch_size=1) if self._fitted.images else None
        self._sources = model.completed(InputSources())
        self._columns = self._sources.columns
        self._classes = Names(model.classes, class_key)
        self._features = Names(self._fitted.feature_columns or ())
        self._listed = Names(self._fitted.probability_columns or (), class_key)
        self._order = np.array([self._listed.find(name) for name in model.classes])
        self._aliases = {class_key(str(other)): name for other, name in layout.aliases.items()}

    def __call__(
        self, probabilities: Any, features: Any, image: Any, columns: Mapping[str, Any] | None, case: object
    ) -> InputArrays:
        fitted = self._fitted
        require_as_fitted("probabilities", fitted.probability_columns, probabilities is not None)
        require_as_fitted("features", fitted.feature_count, features is not None)
        if probabilities is not None:
            as_listed = _row(probabilities, self._listed, len(self._order), "probabilities")
            probabilities = from_scores(as_listed[:, self._order], self._layout, "The case")
            if probabilities.min() < 0 or not sum_to_one(probabilities).all():
                raise L2DError(
                    f"The probabilities must be 0 or more and sum to 1. "
                    f"They sum to {probabilities.sum():.4g}."
                )
        if features is not None:
            features = _row(features, self._features, fitted.feature_count or 0, "features")
        columns = {} if columns is None else dict(columns)
        if fitted.images or image is not None:
            features = self._encoded(image, columns, case)
        if not self._columns:
            return InputArrays(probabilities, features)
        require(columns or not self._columns, f"The model needs {some(self._columns)}: give them in columns.")
        cells = pd.DataFrame([{"case": "case" if case is None else str(case), **columns}])
        table = read_cases(cells, self._layout, self._columns)
        return fitted.with_columns(
            table, self._sources.read(self._layout, self._model.classes), probabilities, features
        )

    def _encoded(self, image: Any, columns: Mapping[str, Any], case: object) -> np.ndarray:
        """[1, feature]. Nothing is cached, since a case seldom comes twice."""
        require_as_fitted("images", fitted := self._fitted.images, image is not None or self._folder)
        assert fitted and self._encoder
        if image is not None:
            return self._encoder.encode(resized(read_images([image], "image")[0], fitted.size)[None])
        named = [
            cell for column, cell in columns.items() if fold(str(column)) == fold(self._layout.image_column)
        ]
        name = named[0] if named else case
        require(name is not None, "Give the case's image, its id, or the name of its file in columns.")
        assert self._folder
        return self._encoder.encode(load_images(self._folder.find([str(name)]), fitted.size, fitted.scale))

    def class_number(self, answer: object) -> int:
        number = self._classes.find(str(self._aliases.get(class_key(str(answer)), answer)))
        if number < 0:
            raise L2DError(
                f"The answer {answer!r} is not one of the classes ({some(sorted(self._model.classes), 6)})."
            )
        return number


def _row(given: Any, names: Names, count: int, what: str) -> np.ndarray:
    """[1, column]."""
    if isinstance(given, Mapping | pd.Series):
        by_place = {names.find(str(name)): value for name, value in given.items()}
        if -1 in by_place or not len(by_place) == len(given) == count:
            remedy = (
                f"They must name each of {some(names.known, 12)} once"
                if names.known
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
