"""What input a model takes, and how that becomes arrays."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from l2d_jax.embedding.classifier import InputArrays
from l2d_jax.errors import require
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.inputs import Inputs
from l2d_jax.io.log import Log
from l2d_jax.io.names import class_key, fold
from l2d_jax.team.covariates import Covariate
from l2d_jax.team.image_features import ImageFeatures
from l2d_jax.team.text_features import TextFeatures


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Attributes:
    probability_columns: in the order of the fit's input, which an array without names is taken to have.
    feature_columns: their names, if they had any.
    case_columns: those of the cases that are features, after any others.
    """

    classes: tuple[str, ...]
    probability_columns: tuple[str, ...] | None
    feature_count: int | None
    feature_columns: tuple[str, ...] | None
    images: ImageFeatures | None
    covariates: tuple[Covariate, ...]
    text: TextFeatures | None = None
    case_columns: tuple[Covariate, ...] = ()

    @classmethod
    def fit(
        cls, log: Log, covariates: Sequence[str], encoder: str | None, image_size: int | None
    ) -> "Preprocessor":
        inputs, table = log.inputs, log.cases.table
        inputs.require_any()
        require(inputs.images or image_size is None, "--image_size needs --images.")
        require(
            inputs.images or inputs.text_column or encoder is None,
            "--encoder needs --images or --text_column.",
        )
        label = table.find(log.cases.layout.label_column)
        require(
            label is None
            or label not in map(table.find, [*covariates, *inputs.feature_columns, inputs.text_column or ""]),
            "The label cannot be a covariate or an input: new cases have none.",
        )
        return cls(
            log.classes,
            inputs.probabilities.columns if inputs.probabilities else None,
            inputs.features.values.shape[1] if inputs.features else None,
            inputs.features.columns if inputs.features else None,
            ImageFeatures.fit(inputs.images, log.cases, encoder, image_size) if inputs.images else None,
            tuple(Covariate.fit(table, name) for name in covariates),
            TextFeatures.fit(inputs.text_column, encoder) if inputs.text_column else None,
            tuple(
                Covariate.fit(table, name, is_feature=True) for name in dict.fromkeys(inputs.feature_columns)
            ),
        )

    def __call__(self, cases: CaseTable, inputs: Inputs) -> InputArrays:
        for flag, fitted, given in (
            ("probabilities", self.probability_columns, inputs.probabilities),
            ("features", self.feature_count, inputs.features),
            ("images", self.images, inputs.images),
            ("text_column", self.text, inputs.text_column),
            ("feature_columns", self.case_columns, inputs.feature_columns),
        ):
            require_as_fitted(f"--{flag}", fitted, given)
        ids, probabilities, features = cases.table.ids, None, None
        if inputs.probabilities:
            probabilities = inputs.probabilities.in_order(self.classes, "classes", class_key).rows(ids)
        if matrix := inputs.features:
            if matrix.columns and self.feature_columns:
                matrix = matrix.in_order(self.feature_columns, "features", fold)
            count = matrix.values.shape[1]
            require(
                count == self.feature_count,
                f"{matrix.name} has {count} features, and the model {self.feature_count}.",
            )
            features = matrix.rows(ids)
        return self.with_columns(cases, inputs, probabilities, features)

    def with_columns(
        self, cases: CaseTable, inputs: Inputs, probabilities: np.ndarray | None, features: np.ndarray | None
    ) -> InputArrays:
        """These arrays, with what the model reads from the cases' own columns and images."""
        covariates = [covariate(cases.table) for covariate in self.covariates]
        if self.images and inputs.images:
            features = self.images(inputs.images, cases)
        if self.text and inputs.text_column:
            features = self.text(cases.table, inputs.text_column)
        if self.case_columns:
            names = [column.name for column in self.case_columns]
            require(
                set(map(fold, inputs.feature_columns)) == set(map(fold, names)),
                f"The model was fitted with --feature_columns={','.join(names)}, and remembers them. "
                "Leave the flag out.",
            )
            columns = [column(cases.table) for column in self.case_columns]
            features = np.hstack(columns if features is None else [features, *columns], dtype=np.float32)
        return InputArrays(
            probabilities, features, np.hstack(covariates, dtype=np.float32) if covariates else None
        )


def require_as_fitted(name: str, fitted: object, given: object) -> None:
    """An input is given if, and only if, the fit had it."""
    require(given or not fitted, f"The model was fitted with {name}, and needs them here too.")
    require(fitted or not given, f"The model was fitted without {name}. Leave them out, or fit again.")
