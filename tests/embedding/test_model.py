import numpy as np
import pytest

from l2d_jax.embedding.classifier import InputArrays, fit_classifier
from l2d_jax.embedding.model import EmbeddingSettings, fit_models
from l2d_jax.embedding.ridge import fit_temperature
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import clustered_cases

TRAIN, VALIDATION, TEST = (clustered_cases(np.random.default_rng(seed), 4000) for seed in range(3))


def test_the_temperature_undoes_overconfidence():
    assert fit_temperature(3 * TEST.log_probs, TEST.labels) == pytest.approx(3, rel=0.06)


def test_the_classifier_nears_the_bayes_posterior_over_a_standardised_embedding():
    runs = {"a": (0, EmbeddingSettings(32, 0.1, 128, Optimizer(500, 0.01)))}
    model = fit_models(runs, TRAIN.features, TRAIN.labels, 4, Trainer())["a"]
    validation, test = (InputArrays(**model(cases.features)._asdict()) for cases in (VALIDATION, TEST))
    classifier, _ = fit_classifier("temperature", validation, VALIDATION.labels, 4, np.ones(4000, bool))
    cases = classifier(test)
    assert np.abs(np.exp(cases.log_probs) - np.exp(TEST.log_probs)).mean() < 0.03
    assert cases.features.shape == (4000, 32) and (cases.features**2).mean() == pytest.approx(1, abs=0.1)
