from math import log

import jax
import numpy as np
import pytest

from l2d_jax import core
from l2d_jax.deferral.methods.registry import METHODS
from tests.core.calls import SURROGATES, calls

# exp(g) = (1, 2, 3) and y = 1, with two experts at exp(g_j) = (4, 10).
# So p = (.05, .1, .15, .2, .5), rho = (1/6, 1/3, 1/2), and the classes but the largest sum to 3.
CLASS_LOGITS, DEFER_LOGITS = np.log([[1.0, 2, 3]]), np.log([[4.0, 10]])


@pytest.mark.parametrize(
    ("loss", "settings", "expected"),
    [
        (core.softmax_loss, {}, -log(0.1) - log(0.2)),
        (core.softmax_loss, {"alpha": 0.5}, -0.5 * log(0.1) - log(0.2)),
        (core.one_vs_all_loss, {}, log(2 * 1.5 * 4) + log(1.25) + log(11)),
        (core.asymmetric_softmax_loss, {}, log(3) - log(4 / 7) - log(3 / 13)),
        (core.realizable_loss, {"alpha": 0.25}, -0.25 * log(0.1 + 0.2) + 0.75 * log(3)),
        (core.mixture_of_experts_loss, {}, log(3) / 15 + 10 / 15),
        (core.two_stage_loss, {}, -log(4 / 17)),
        (core.compare_confidence_loss, {}, -log(4 / 5) - log(1 / 11)),
    ],
)
def test_a_loss_by_hand_where_only_the_first_expert_is_right(loss, settings, expected):
    values = loss(CLASS_LOGITS, DEFER_LOGITS, [1], [[True, False]], **settings)
    np.testing.assert_allclose(values, [expected], rtol=1e-5)


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (core.softmax_score, [0.2 / 0.3 - 0.5, 0.5 / 0.3 - 0.5]),
        (core.one_vs_all_score, [4 / 5 - 3 / 4, 10 / 11 - 3 / 4]),
        (core.asymmetric_softmax_score, [4 / 7 - 0.5, 10 / 13 - 0.5]),
        (core.realizable_score, [log(4 / 3), log(10 / 3)]),
        (core.mixture_of_experts_score, [log(4), log(10)]),
        (core.two_stage_score, [log(4 / 3), log(10 / 3)]),
        (core.compare_confidence_score, [4 / 5 - 0.5, 10 / 11 - 0.5]),
    ],
)
def test_a_score_by_hand(score, expected):
    np.testing.assert_allclose(score(CLASS_LOGITS, DEFER_LOGITS), [expected], rtol=1e-5)


def test_the_confidence_baseline_by_hand():
    np.testing.assert_allclose(core.confidence_score(CLASS_LOGITS, [[0.9, 0.25]]), [[0.4, -0.25]], rtol=1e-5)


@pytest.mark.parametrize("name", SURROGATES)
def test_masking_an_answer_equals_deleting_it_in_value_and_gradient(name):
    loss, arguments, *_ = calls(0)[f"{name}_loss"]
    class_logits, defer_logits, labels, correct, _ = arguments.values()

    @jax.jit
    def with_gradients(class_logits, defer_logits, *answers):
        values, pullback = jax.vjp(
            lambda *logits: loss(*logits, labels, *answers), class_logits, defer_logits
        )
        return values, *pullback(np.ones(len(labels), np.float32))

    # A third expert in a different column of each case, with rubbish where their answer would be.
    observed = np.arange(3) != np.arange(len(labels))[:, None] % 3
    padded_logits, padded_correct = np.full((2, *observed.shape), np.nan, np.float32)
    padded_logits[observed], padded_correct[observed] = defer_logits.ravel(), correct.ravel()
    values, class_grad, defer_grad = with_gradients(class_logits, padded_logits, padded_correct, observed)
    masked = values, class_grad, np.asarray(defer_grad)[observed].reshape(defer_logits.shape)
    for actual, expected in zip(masked, with_gradients(class_logits, defer_logits, correct), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert not np.asarray(defer_grad)[~observed].any()


def test_a_case_with_no_observed_answer_trains_the_classifier_alone():
    for loss in (
        core.softmax_loss,
        core.asymmetric_softmax_loss,
        core.realizable_loss,
        core.mixture_of_experts_loss,
    ):
        values = loss(CLASS_LOGITS, DEFER_LOGITS, [1], [[1, 0]], [[False, False]])
        without_experts = loss(CLASS_LOGITS, np.zeros((1, 0)), [1], np.zeros((1, 0)))
        np.testing.assert_allclose([values, without_experts], log(3), rtol=1e-5)


@pytest.mark.parametrize("name", SURROGATES)
def test_the_method_of_that_name_has_the_same_loss_and_rule(name):
    loss, score = (calls(0)[f"{name}_{part}"] for part in ("loss", "score"))
    for (function, arguments, *_), engine in [(loss, METHODS[name].losses), (score, METHODS[name].score)]:
        transposed = jax.tree.map(np.transpose, arguments)
        np.testing.assert_allclose(function(**arguments), engine(**transposed).T, atol=1e-6)
