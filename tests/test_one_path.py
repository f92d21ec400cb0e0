"""A study that asks for what `fit` ships gets the margins that `fit` and `route` give on the same log."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import l2d_jax
from l2d_jax.core.reviews import Reviews
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.datasets.registry import DATASETS
from l2d_jax.deferral.router import Router
from l2d_jax.deferral.settings import FOR_A_LOG
from l2d_jax.embedding.model import EmbeddingOutputs
from l2d_jax.studies import embedded
from l2d_jax.team import fitting
from tests.samples import clustered_cases, slow_but

SIZES, CLASSES = (300, 150, 100), ("a", "b", "c")
SPLITS = np.repeat(["train", "validation", "test"], SIZES)
RANDOM = np.random.default_rng(0)
CASES = clustered_cases(RANDOM, sum(SIZES), classes=3, width=4, spread=1.3)
# `fit` numbers the classes as they first occur, and a network's random weights go by those numbers.
FIRST_OF_CLASS = np.unique(CASES.labels, return_index=True)[1]
CASES = CASES.at(np.append(FIRST_OF_CLASS, np.setdiff1d(range(sum(SIZES)), FIRST_OF_CLASS)))
# Biased, and as good as perfect on the train split, like a network that has trained on it.
LOGITS = (
    2 * CASES.log_probs + [1, 0, -1] + 9 * np.eye(3)[CASES.labels] * (SPLITS == "train")[:, None]
).astype("f")
IS_CORRECT = RANDOM.random(sum(SIZES)) < np.array([0.97, 0.7, 0.4])[CASES.labels]
ANSWERS = np.where(IS_CORRECT, CASES.labels, (CASES.labels + 1) % 3)
STEPS, RATES = 60, (1e-4, 2e-2)


def study_margins(method, workdir, monkeypatch):
    """Of the limited-expert study with complete answers. The log stands in for its data and its network."""
    images = np.zeros((sum(SIZES), 2, 2, 3), np.uint8)
    reviews = Reviews(np.arange(sum(SIZES)), np.zeros_like(ANSWERS), ANSWERS)
    data = Dataset("log", images, CASES.labels, CLASSES, SIZES, reviewers=("reviewer",), reviews=reviews)
    monkeypatch.setitem(DATASETS, "log", lambda folder: data)
    outputs = EmbeddingOutputs(CASES.features, LOGITS)
    monkeypatch.setattr(embedded, "train_embeddings", lambda runs, *_: dict.fromkeys(runs, lambda _: outputs))
    original, decided = Router.margins, []

    def recorded(*arguments):
        decided.append(original(*arguments))
        return decided[-1]

    monkeypatch.setattr(Router, "margins", recorded)
    config = l2d_jax.base_config("limited")
    config.update(dataset="log", experts="reviewer", predictors="complete", methods=method, seeds=0)
    config.encoder.name, config.labels_per_class = "pixels", 2
    config.pipeline.update(calibration="matrix", context="all", criterion="aursac", margins="isotonic")
    config.pipeline.caution = FOR_A_LOG.caution
    config.deferral.optimizer.update(steps=STEPS, learning_rate=RATES)
    config.tune, config.routing.threshold = "deferral.optimizer.learning_rate", "zero"
    [row] = l2d_jax.run(config, workdir).to_dict("records")
    [(prediction, margins)] = decided
    return prediction, margins, row


def fitted_routes(method, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", STEPS)
    monkeypatch.setattr(fitting, "LEARNING_RATES", RATES)
    ids, names = pd.Index([f"{number:03}" for number in range(sum(SIZES))], name="case"), np.array(CLASSES)
    cases = pd.DataFrame({"label": names[CASES.labels], "split": SPLITS}, ids).reset_index()
    reviews = pd.DataFrame({"expert": "reviewer", "answer": names[ANSWERS]}, ids).reset_index()
    inputs = {
        "probabilities": pd.DataFrame(special.softmax(LOGITS, axis=1), ids, CLASSES).reset_index(),
        "features": pd.DataFrame(CASES.features, ids, list("wxyz")).reset_index(),
    }
    model = l2d_jax.fit(cases, reviews, method=method, **inputs)
    return l2d_jax.route(model, cases[SPLITS == "test"], **inputs)


@pytest.mark.parametrize(
    "method", slow_but(("bayes", "ifd", "softmax"), ["bayes", "ifd", "softmax", "pop_qi"])
)
def test_a_study_and_fit_give_the_same_margins(method, tmp_path, monkeypatch):
    prediction, margins, row = study_margins(method, tmp_path, monkeypatch)
    routes = fitted_routes(method, monkeypatch)
    np.testing.assert_allclose(routes["margin"], margins, atol=1e-3, rtol=0)
    assert list(routes["prediction"]) == [CLASSES[label] for label in prediction]
    assert routes["expert"].isna().mean() == pytest.approx(row["coverage"])
    assert margins.std() > 0.02, "margins that are all alike would agree by any path"
