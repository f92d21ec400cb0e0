import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from l2d_jax import L2DError, core, register_method
from l2d_jax.core.arrays import take
from l2d_jax.core.reviews import Context
from l2d_jax.deferral.fitting import MethodJob, fit_methods
from l2d_jax.deferral.method import Batch, Panel, Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.settings import flatten
from l2d_jax.training.optimizer import Optimizer
from l2d_jax.training.trainer import Trainer
from tests.samples import assert_same, clustered_cases

RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)
CASES = clustered_cases(RANDOM, 60)
TRAINING = Training(Optimizer(steps=20, learning_rate=0.03), batch_size=32)
# Three simulated experts, each right in one class alone. Their contexts are the first twenty cases.
CORRECT = np.arange(3)[:, None] == CASES.labels
ANSWERS = np.where(CORRECT, CASES.labels, (CASES.labels + 1) % 4).astype(np.int32)
OBSERVED = RANDOM.random(CORRECT.shape) < 0.7
ROWS = np.tile(np.arange(20), (3, 1))
CONTEXT = Context(CASES.at(ROWS), ANSWERS[:, :20], ROWS >= 0, ROWS)
PANEL = Panel((CORRECT & OBSERVED).astype(np.float32), OBSERVED, take(CONTEXT, None))


class Linear(nn.Module):
    @nn.compact
    def __call__(self, features, log_probs, num_experts):
        logits = nn.Dense(4 + num_experts, kernel_init=nn.initializers.zeros)(features)
        return log_probs + logits[:, :4], logits[:, 4:]


def module_of(call):
    """A network without parameters."""

    class Network(nn.Module):
        __call__ = call

    return Network


def fit(*methods, training=TRAINING):
    jobs = [
        MethodJob("test", str(number), 0, method, training, CASES, PANEL)
        for number, method in enumerate(methods)
    ]
    return fit_methods(jobs, Trainer())


def one_step(method, training=TRAINING):
    """The loss and the decision of the untrained method."""
    params, state = method.init(training, KEY, CASES, PANEL)
    outcome = method.loss(training, params, state, Batch(CASES, PANEL, KEY, False, np.arange(60)))
    return outcome, method.decide(training, params, state, CASES.unlabelled(), CONTEXT)


def test_a_linear_network_with_the_cores_loss_is_the_built_in_method(monkeypatch):
    monkeypatch.setattr(type(METHODS["softmax"]), "first_bias", staticmethod(lambda accuracy: 0 * accuracy))
    register_method("mine", Linear, core.softmax_loss, score=core.softmax_score)
    ours = fit(*(METHODS["mine"].replace(alpha=alpha) for alpha in (0.3, 1.0)))
    built_in = fit(*(METHODS["softmax"].replace(alpha=alpha) for alpha in (0.3, 1.0)))
    for mine, theirs in zip(ours, built_in, strict=True):
        assert_same(mine.decide(CASES)[:2], theirs.decide(CASES)[:2], atol=1e-3)
    assert not np.allclose(ours[0].decide(CASES).scores, ours[1].decide(CASES).scores, atol=0.01)


def test_priors_are_offered_to_the_methods_that_read_a_profile():
    register_method("mine", module_of(lambda self, profile: None), lambda correct, observed: None)
    readers = {name for name, method in METHODS.items() if method.reads_priors}
    assert readers == {"bayes", "ifd", "plug_in", "mine"}
    register_method("mine", module_of(lambda self, context_answers: None), lambda labels: None)
    assert not METHODS["mine"].reads_priors


def test_fields_are_settings_and_dropout_and_batch_statistics_act_only_in_training():
    class Normalised(nn.Module):
        rate: float = 0.5
        momentum: float = 0.9
        activation: object = nn.tanh

        @nn.compact
        def __call__(self, features, train):
            features = nn.BatchNorm(not train, momentum=self.momentum)(features)
            return nn.Dropout(self.rate, deterministic=not train)(features[:, :3])

    def share_dropped(defer_logits, weight=1.0):
        return weight * (defer_logits == 0).mean(axis=1)

    register_method("mine", Normalised(momentum=0.0), share_dropped, trains_classifier=False)
    assert flatten(METHODS["mine"]) == {"rate": 0.5, "momentum": 0.0, "weight": 1.0}
    assert jax.tree.leaves(METHODS["mine"]) == [1.0]  # only the loss's float is traced
    outcome, decision = one_step(METHODS["mine"].replace(rate=0.8))
    assert outcome.loss == pytest.approx(0.8, abs=0.1)
    statistics = outcome.state["collections"]["batch_stats"]["BatchNorm_0"]
    np.testing.assert_allclose(statistics["mean"], CASES.features.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(decision.scores, CASES.features.T[:3] - CASES.log_probs.max(axis=1), atol=1e-3)


def test_a_study_that_fixes_the_classifier_fixes_a_registered_one_too():
    contrary = module_of(lambda self, log_probs: (-log_probs, log_probs[:, :3]))
    register_method("mine", contrary, core.softmax_loss)
    for trains, expected in ((True, CASES.log_probs.argmin(axis=1)), (False, CASES.log_probs.argmax(axis=1))):
        _, decision = one_step(METHODS["mine"], TRAINING.replace(train_classifier=trains))
        np.testing.assert_array_equal(decision.prediction, expected)


def test_a_method_that_takes_the_profile_adapts_and_sees_each_expert_alone():
    expected_accuracy = module_of(lambda self, log_probs, profile: jnp.exp(log_probs) @ profile.mean)
    register_method(
        "mine",
        expected_accuracy,
        core.ifd_loss,
        score=lambda defer_logits: defer_logits,
        trains_classifier=False,
    )
    method = METHODS["mine"]
    assert method.adapts and not method.reads_answers and not method.reads_context_features
    counts = np.bincount(CASES.labels[:20])
    means = (1 + np.eye(3, 4) * counts) / (2 + counts)
    np.testing.assert_allclose(one_step(method)[1].scores, means @ np.exp(CASES.log_probs).T, atol=1e-5)


def test_a_case_in_the_context_is_no_query():
    def accuracy(self, features, context_features, context_labels, context_answers, context_mask):
        assert context_features.shape == (20, 8)
        return jnp.full((len(features), 1), (context_labels == context_answers).mean(where=context_mask))

    def known_right(correct, observed):
        return (correct * observed)[:, 0]

    register_method("mine", module_of(accuracy), known_right, trains_classifier=False)
    assert METHODS["mine"].reads_answers and METHODS["mine"].reads_context_features
    outcome, decision = one_step(METHODS["mine"])
    assert outcome.loss == pytest.approx((CORRECT & OBSERVED)[:, 20:].sum() / CORRECT.size)
    expected = CORRECT[:, :20].mean(axis=1, keepdims=True) - CASES.log_probs.max(axis=1)
    np.testing.assert_allclose(decision.scores, expected, atol=1e-5)


class Sized(nn.Module):
    width: int


@pytest.mark.parametrize(
    ("name", "network", "loss", "message"),
    [
        ("ifd", Linear, core.softmax_loss, "built-in method"),
        ("mine", lambda features: features, core.softmax_loss, "must be a flax.linen.Module"),
        ("mine", Sized, core.softmax_loss, "a default, or register an instance"),
        ("mine", Sized(2), core.softmax_loss, "with a __call__"),
        ("mine", module_of(lambda self, x: x), core.softmax_loss, "'x' of the network .* is no input"),
        ("mine", module_of(lambda self, labels: 0), core.softmax_loss, "'labels' of the network"),
        ("mine", Linear, lambda defer_logits, correct: 0, "without `observed`"),
        ("mine", module_of(lambda self, alpha=2.0: 0), core.softmax_loss, "two defaults"),
        ("mine", Linear, lambda labels, adapts=True: 0, "cannot be named 'adapts'"),
    ],
)
def test_a_malformed_method_is_refused_at_registration(name, network, loss, message):
    with pytest.raises(L2DError, match=message):
        register_method(name, network, loss)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (lambda self, log_probs: log_probs, {}, "trains_classifier=False"),
        (
            lambda self, log_probs: (log_probs.T, log_probs[:, :3]),
            {},
            r"class logits .* got the shape \(4, 60\)",
        ),
        (
            lambda self, log_probs: (log_probs, log_probs[:, :1]),
            {},
            r"\(60, 3\), but got the shape \(60, 1\)",
        ),
        (lambda self, log_probs, profile: (log_probs, log_probs), {}, "one expert's deferral logits"),
        (
            lambda self, log_probs, profile: (log_probs * profile.mean, log_probs[:, 0]),
            {},
            "depend on the expert",
        ),
        (lambda self, log_probs: log_probs.nothing, {}, r"In the network .*test_registered.py, line \d+"),
        (None, {"loss": lambda defer_logits: defer_logits.mean()}, "a loss for each case"),
        (None, {"score": lambda defer_logits: defer_logits.T}, "scores like the deferral logits"),
    ],
)
def test_a_wrong_result_is_refused_at_first_use(call, options, message):
    network = module_of(call or (lambda self, log_probs: (log_probs, log_probs[:, :3])))
    register_method("mine", network, **{"loss": lambda labels: 1.0 * labels} | options)
    with pytest.raises(L2DError, match=message):
        one_step(METHODS["mine"])
