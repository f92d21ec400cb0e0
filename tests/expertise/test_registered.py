import dataclasses

import numpy as np
import pytest

from l2d_jax import L2DError, register_predictor
from l2d_jax.expertise.predictor import Pool, PredictorJob
from l2d_jax.expertise.predictors.registry import PREDICTORS
from l2d_jax.training.trainer import Trainer
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 50)
ROWS, CORRECT = np.array([4, 7, 9, 30]), np.array([True, False, True, True])
VIEWS = {"weak": CASES.features[None] + 1, "strong": CASES.features[None] + 2}


def fitted(fit, views=VIEWS, **settings):
    register_predictor("mine", fit)
    predictor = dataclasses.replace(PREDICTORS["mine"], **settings)
    job = PredictorJob("test", "a", 3, predictor, Pool(CASES, views), ROWS, CORRECT)
    return predictor.fit([job], Trainer())[0]


def test_it_learns_from_the_answered_cases_with_its_settings():
    def smoothed(features, labels, correct, pool_log_probs, strong_views, seed, *, worth=0.0):
        assert (features == CASES.features[ROWS]).all() and (labels == CASES.labels[ROWS]).all()
        assert (pool_log_probs == CASES.log_probs).all() and (strong_views == VIEWS["strong"]).all()
        rate = correct.sum() / (len(correct) + worth)
        return lambda log_probs, labels: np.full(len(log_probs), 1 / seed if labels is None else rate)

    expertise = fitted(smoothed, worth=2.0)
    assert PREDICTORS["mine"].views == ("strong",)
    assert expertise(CASES.at(slice(2))).tolist() == [0.5, 0.5]
    assert expertise(CASES.at(slice(1)).unlabelled().on_device()).tolist() == [1 / 3]


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda correct: correct.mean(), "Give a function as the result of the predictor mine, not float64"),
        (lambda: lambda correct: correct, "'correct' of the result of the predictor mine is no input"),
        (lambda: lambda log_probs: np.exp(log_probs), r"shape \(50,\), but got the shape \(50, 4\)"),
        (lambda: lambda log_probs: log_probs[:, 0], "from 0 to 1"),
        (lambda weak_views: 0, "views.source=fresh"),
        (lambda: 1 / 0, "In the predictor mine: .*ZeroDivisionError"),
    ],
)
def test_a_malformed_predictor_is_refused(fit, message):
    with pytest.raises(L2DError, match=message):
        fitted(fit, views={})(CASES)
