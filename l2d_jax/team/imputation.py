"""`impute`: artificial answers for a user's log."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.embedding.classifier import InputArrays, InputScaling, fit_classifier
from l2d_jax.embedding.model import EmbeddingSettings, train_embeddings
from l2d_jax.embedding.views import ViewSettings, perturb
from l2d_jax.errors import look_up, require
from l2d_jax.expertise.artificial import artificial_answers
from l2d_jax.expertise.predictor import Expertise, JointPredictor, Pool, Predictor, PredictorJob
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.limits import within_limit
from l2d_jax.io.log import Log
from l2d_jax.io.names import match
from l2d_jax.notices import some, warn
from l2d_jax.randomness import generator
from l2d_jax.settings import flatten, override
from l2d_jax.team.fitting import in_first_fold
from l2d_jax.team.preprocessor import Preprocessor
from l2d_jax.training.monitor import ProgressMonitor
from l2d_jax.training.trainer import Trainer

# A schedule for minutes, not hours. Aligning to "uniform", as published, would pull good reviewers to 50%.
_SETTINGS = {"optimizer.steps": 1000, "alignment": "labelled"}
_EMBEDDING = override(EmbeddingSettings(width=128), {"optimizer.steps": 1000})


def impute(
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: str | os.PathLike[str] | None = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    predictor: str = "bayes",
    experts: str | Sequence[str] = (),
    encoder: str | None = None,
    image_size: int | None = None,
    layout: Layout = Layout(),
) -> pd.DataFrame:
    """Long reviews with each reviewer's answer to each labelled case: the real one, or an artificial one."""
    settings = look_up(PREDICTORS, predictor, "predictor")
    settings = override(
        settings, {path: value for path, value in _SETTINGS.items() if path in flatten(settings)}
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

    trainer = Trainer(monitor=ProgressMonitor(None))
    embedded = _embed(log, Preprocessor.fit(log, (), encoder, image_size), trainer)
    pool = _pool(embedded.at(~log.is_test) if log.is_test.any() else embedded, settings)
    expertises = _fit(settings, pool, training_reviews.of_cases(~log.is_test), chosen, log, trainer)
    parts = [_real(full_log.reviews.at(np.isin(full_log.reviews.expert, found)), full_log)]
    for expert, expertise in zip(chosen, expertises, strict=True):
        real, p_correct = log.reviews.at(log.reviews.expert == expert), expertise(embedded).astype(float)
        random = generator("wrong", int(expert))
        # Drawn, where that is possible, so that a reviewer who is right 70% of the time stays so.
        correct = random.random(len(p_correct)) < p_correct if settings.calibrated else p_correct
        answers = artificial_answers(random, correct, log.labels, len(log.classes), real.case, real.answer)
        columns = {
            "case": log.ids.array,
            "expert": log.experts[expert],
            "answer": np.array(log.classes, object)[answers],
        }
        parts.append(pd.DataFrame(columns).assign(artificial=True, p_correct=p_correct).drop(real.case))
    return pd.concat(parts).sort_values(["case", "expert"], ignore_index=True)


def _fit(
    predictor: Predictor, pool: Pool, reviews: Reviews, chosen: np.ndarray, log: Log, trainer: Trainer
) -> list[Expertise]:
    if isinstance(predictor, JointPredictor):
        everyone = predictor.fit_jointly(pool, reviews, len(log.experts))
        return [everyone[expert] for expert in chosen]
    answered = {log.experts[expert]: reviews.at(reviews.expert == expert) for expert in chosen}
    jobs = [
        PredictorJob(name, 0, predictor, expert_reviews.case, expert_reviews.correct(pool.cases.labels))
        for name, expert_reviews in answered.items()
    ]
    return predictor.fit(jobs, pool, trainer, "expertise")


def _real(reviews: Reviews, log: Log) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "case": log.ids.array[reviews.case],
            "expert": np.array(log.experts, object)[reviews.expert],
            "answer": np.array(log.classes, object)[reviews.answer],
            "artificial": False,
            "p_correct": np.where(log.labels[reviews.case] < 0, np.nan, reviews.correct(log.labels)),
        }
    )


def _embed(log: Log, preprocessor: Preprocessor, trainer: Trainer) -> Cases:
    """The paper's first step: an embedding trained on the labels."""
    inputs, classes = preprocessor(log.cases, log.inputs), len(log.classes)
    features = InputScaling.fit(inputs).features(inputs)
    if inputs.probabilities is not None and inputs.features is not None:
        features = np.hstack([features, inputs.probabilities])
    is_validation = np.zeros(len(log.labels), bool)
    is_validation[~log.is_test] = in_first_fold(log.only(~log.is_test))
    is_training = ~log.is_test & ~is_validation
    runs = {"embedding": (0, _EMBEDDING)}
    model = train_embeddings(runs, features[is_training], log.labels[is_training], classes, trainer)[
        "embedding"
    ]
    outputs = InputArrays(**model(features)._asdict())
    return fit_classifier("temperature", outputs, log.labels, classes, is_validation)[1]


def _pool(cases: Cases, predictor: Predictor) -> Pool:
    return Pool(
        cases, {view: perturb(cases.features, view, 0, ViewSettings())[None] for view in predictor.views}
    )
