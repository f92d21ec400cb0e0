"""What is known of the cases themselves: probabilities, features, images, or columns of their table."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from l2d_jax.errors import NoRowsError, require
from l2d_jax.files import local_path
from l2d_jax.io.arrays import read_images
from l2d_jax.io.case_table import require_some_rows
from l2d_jax.io.image_folder import ImageFolder
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.matrices import Matrix, read_features
from l2d_jax.io.probabilities import read_probabilities
from l2d_jax.io.tables import Table


@dataclasses.dataclass(frozen=True)
class InputSources:
    """A command's arguments, not yet read.

    Attributes:
      array_classes: those of an array of probabilities, whose columns have no names.
    """

    probabilities: Any = None
    features: Any = None
    images: Any = None
    text_column: str | None = None
    feature_columns: str | Sequence[str] = ()
    covariates: Sequence[str] = ()
    array_classes: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        """Those that the cases must have."""
        return [*self.covariates, *filter(None, [self.text_column]), *as_names(self.feature_columns)]

    def read(self, layout: Layout, classes: Sequence[str], cases: Table | None = None) -> "Inputs":
        """`classes` as far as they are known. Arrays get the ids of the `cases`, in their order."""
        require(
            sum(source is not None for source in (self.features, self.images, self.text_column)) < 2,
            "Give only one of --features, --images and --text_column.",
        )
        probabilities = features = None
        try:
            require_some_rows(self.probabilities, "probabilities")
            if (source := self.probabilities) is not None:
                probabilities = read_probabilities(source, layout, classes, cases, self.array_classes)
            require_some_rows(self.features, "features")
            if self.features is not None:
                features = read_features(self.features, layout, cases)
            require_some_rows(self.images, "images")
        except NoRowsError as error:
            require(cases is None and probabilities is None, str(error))  # else cases lack their input
            raise
        images: Path | Matrix | None = None
        if isinstance(self.images, str | os.PathLike):
            images = local_path(self.images)
        elif self.images is not None:
            images = Matrix("The array of images", None, None, read_images(self.images, "images"))
        inputs = Inputs(probabilities, features, images, self.text_column, as_names(self.feature_columns))
        return inputs if cases is None else inputs.joined(cases.ids)


@dataclasses.dataclass(frozen=True)
class Inputs:
    probabilities: Matrix | None
    features: Matrix | None
    images: Path | Matrix | None  # a folder, or an array
    text_column: str | None
    feature_columns: tuple[str, ...]

    def require_any(self) -> None:
        require(
            self.probabilities or self.features or self.images or self.text_column or self.feature_columns,
            "Give --probabilities, --features, --images, --text_column or --feature_columns.",
        )

    def case_table(self) -> pd.DataFrame:
        """A table of the cases that the input holds, in its order."""
        self.require_any()
        first = self.probabilities or self.features or self.images
        if isinstance(first, Path):
            return pd.DataFrame({"case": ImageFolder(first).cases()})
        assert first is not None
        return pd.DataFrame({"case": range(len(first.values)) if first.ids is None else first.ids})

    def joined(self, ids: pd.Series) -> "Inputs":
        """Gives arrays the ids of all cases, in the order of the user's table."""
        arrays: dict[str, Any] = {
            name: value.joined(ids) for name, value in vars(self).items() if isinstance(value, Matrix)
        }
        return dataclasses.replace(self, **arrays)
