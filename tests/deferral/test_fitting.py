import numpy as np
import pytest

from l2d_jax import register_loss
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Panel, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.errors import L2DError
from l2d_jax.routing.threshold import defer, fit_threshold
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same, clustered_cases

FIXED_PANEL = [name for name, method in METHODS.items() if not method.adapts and name != "confidence"]
TRAINING = Training(Optimizer(steps=250, learning_rate=0.03), batch_size=128)
RANDOM = np.random.default_rng(0)
TRAIN, VALIDATION, TEST = (clustered_cases(RANDOM, 3000, spread=1.2) for _ in range(3))


def right(cases, experts):
    """The first expert is right where the last feature is positive, and the second elsewhere."""
    return np.stack([cases.features[:, -1] > 0, cases.features[:, -1] <= 0][:experts])


def job(name, experts=1, training=TRAINING, observed=0.5, run="a"):
    seen = np.random.default_rng(1).random((experts, 3000)) < observed
    return MethodJob(
        "test",
        run,
        0,
        METHODS[name],
        training,
        TRAIN,
        Panel((right(TRAIN, experts) & seen).astype("f"), seen),
    )


@pytest.mark.parametrize("name", FIXED_PANEL)
def test_each_method_nears_the_best_team_with_half_of_the_answers(name):
    experts = 1 if name == "triage" else 2
    [fitted] = fit_methods([job(name, experts)], Trainer())

    def routed(cases):
        prediction, scores, _ = fitted.decide(cases)
        expert, score = scores.argmax(axis=0), scores.max(axis=0)
        return score, right(cases, experts)[expert, np.arange(3000)], prediction == cases.labels

    score, expert_right, model_right = routed(VALIDATION)
    threshold = fit_threshold(score, 1.0 * expert_right - model_right)
    score, expert_right, model_right = routed(TEST)
    bayes = (right(TEST, experts).any(axis=0) | (TEST.log_probs.argmax(axis=1) == TEST.labels)).mean()
    assert model_right.mean() < bayes - 0.1
    assert np.where(defer(score, threshold), expert_right, model_right).mean() > bayes - 0.03


def test_a_run_in_a_sweep_equals_the_same_run_alone():
    jobs = [job("triage", observed=share, run=str(share)) for share in (0.2, 1.0)]
    together = fit_methods(jobs, Trainer())
    assert_same(together[1].params, fit_methods(jobs[1:], Trainer())[0].params, atol=1e-4)


def test_fixed_probabilities_keep_the_classifiers_predictions():
    training = TRAINING.replace(train_classifier=False, hidden=4)
    [fitted] = fit_methods([job("one_vs_all", training=training)], Trainer())
    np.testing.assert_array_equal(fitted.decide(TEST).prediction, TEST.log_probs.argmax(axis=1))


def test_confidence_scores_by_the_observed_accuracy():
    panel = Panel(np.array([[1.0, 1, 1, 0]]), np.array([[True, True, False, True]]))
    [fitted] = fit_methods(
        [MethodJob("test", "a", 0, METHODS["confidence"], TRAINING, TRAIN.at(slice(4)), panel)], Trainer()
    )
    np.testing.assert_allclose(
        fitted.decide(TEST).scores[0], 3 / 5 - np.exp(TEST.log_probs).max(axis=1), atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "loss", "message"),
    [
        ("softmax", lambda *arguments: 0, "built-in"),
        ("a.b", lambda *arguments: 0, "letters"),
        ("mine", lambda *arguments, kind="x": 0, "needs a number"),
        ("mine", lambda *arguments, score=1.0: 0, "cannot be named"),
    ],
)
def test_a_bad_registration_is_refused(name, loss, message):
    with pytest.raises(L2DError, match=message):
        register_loss(name, loss)
