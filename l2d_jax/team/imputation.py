"""`impute`: artificial answers for a user's log."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.classifier import InputScaling
from l2d_jax.embedding.step import train_embedding
from l2d_jax.errors import look_up, require
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.expertise.step import ExpertiseSettings, fit_experts
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.limits import within_limit
from l2d_jax.io.log import Log
from l2d_jax.io.names import match
from l2d_jax.io.times import is_date
from l2d_jax.notices import some, warn
from l2d_jax.settings import flatten, override
from l2d_jax.team.fitting import in_first_fold
from l2d_jax.team.preprocessor import Preprocessor

# A schedule for minutes, not hours. Aligning to "uniform", as published, would pull good reviewers to 50%.
_PREDICTOR = {"optimizer.steps": 1000, "alignment": "labelled"}
_EMBEDDING = {"embedding.width": 128, "embedding.optimizer.steps": 1000}


def impute(
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    predictor: str = "bayes",
    experts: str | Sequence[str] = (),
    encoder: str | None = None,
    image_size: int | None = None,
    seed: int = 0,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """Long reviews with each reviewer's answer to each labelled case: the real one, or an artificial one.

    The cases keep their order. `fit` learns from the artificial answers if it is given `artificial=True`.
    """
    settings = look_up(PREDICTORS, predictor, "predictor")
    settings = override(
        settings, {path: value for path, value in _PREDICTOR.items() if path in flatten(settings)}
    )
    sources = InputSources(probabilities, features, images, text_column, feature_columns)
    full_log = Log.read(cases, reviews, sources, layout)
    wanted = as_names(experts) or full_log.experts
    found = match(wanted, full_log.experts)
    require(
        (found >= 0).all(), f"--experts names {some(np.array(wanted)[found < 0])}, who is not in the reviews."
    )
    log = full_log.labelled().in_canonical_order()
    training_reviews = log.reviews.at(~log.is_test[log.reviews.case])
    chosen = np.unique(match(wanted, log.experts))
    if len(silent := np.setdiff1d(chosen, training_reviews.expert)):
        warn(
            f"No artificial answers for {some(np.array(log.experts)[silent])}, who answered no case to "
            "learn from."
        )
    chosen = np.setdiff1d(chosen, silent)
    require(
        len(chosen), "No review is of a labelled case outside the test split, so there is nothing to learn."
    )
    within_limit(len(chosen) * len(log.labels), "rows", "The output", "Choose reviewers with --experts.")

    arrays = Preprocessor.fit(log, (), encoder, image_size)(log.cases, log.inputs)
    inputs, known = InputScaling.fit(arrays).features(arrays), log.only(~log.is_test)
    if arrays.probabilities is not None and arrays.features is not None:
        inputs = np.hstack([inputs, arrays.probabilities])
    embedding = train_embedding(
        inputs[~log.is_test],
        known.labels,
        seed=seed,
        validation=in_first_fold(known),
        classes=len(log.classes),
        settings=_EMBEDDING,
    )
    chosen_settings = ExpertiseSettings({predictor: settings})
    expertise = fit_experts(
        embedding, embedding.encoded, known.labels, known.reviews, list(chosen), chosen_settings, seed
    )
    embedded = embedding.cases(embedding.encode(inputs), log.labels)
    parts = [_real(full_log.reviews.at(np.isin(full_log.reviews.expert, found)), full_log)]
    for expert in chosen:
        real = log.reviews.at(log.reviews.expert == expert)
        answers, p_correct = expertise.drawn(embedded, expert)
        columns = {
            "case": log.ids.array,
            "expert": log.experts[expert],
            "answer": np.array(log.classes, object)[answers],
        }
        parts.append(pd.DataFrame(columns).assign(artificial=True, p_correct=p_correct).drop(real.case))
    table, line = pd.concat(parts, ignore_index=True), pd.Series(full_log.ids.index, full_log.ids.array)
    return table.iloc[np.lexsort([table["expert"], table["case"].map(line)])].reset_index(drop=True)


def _real(reviews: Reviews, log: Log) -> pd.DataFrame:
    columns = {
        "case": log.ids.array[reviews.case],
        "expert": np.array(log.experts, object)[reviews.expert],
        "answer": np.array(log.classes, object)[reviews.answer],
        "artificial": False,
        "p_correct": np.where(log.labels[reviews.case] < 0, np.nan, reviews.correct(log.labels)),
    }
    if (time := reviews.time) is not None:  # so that a fit to this table still sees drift, and splits alike
        columns["time"] = pd.to_datetime(time, unit="s").astype("str") if is_date(np.nanmax(time)) else time
    return pd.DataFrame(columns)
