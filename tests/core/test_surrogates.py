from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from l2d_jax import core, losses
from l2d_jax.deferral.methods.registry import METHODS
from tests.core.calls import SURROGATES, calls
from tests.samples import assert_same

ESTIMATING = ["softmax", "one_vs_all", "asymmetric_softmax", "compare_confidence"]
# exp(g) = (1, 2, 3) and y = 1, with two experts at exp(g_j) = (4, 10).
# So p = (.05, .1, .15, .2, .5), rho = (1/6, 1/3, 1/2), and the classes but the largest sum to 3.
CLASS_LOGITS, DEFER_LOGITS = np.log([[1.0, 2, 3]]), np.log([[4.0, 10]])


@pytest.mark.parametrize(
    ("loss", "settings", "expected"),
    [
        (core.softmax_loss, {}, -log(0.1) - log(0.2)),
        (core.softmax_loss, {"alpha": 0.5}, -0.5 * log(0.1) - log(0.2)),
        (core.picce_loss, {}, -log(0.1) - log(0.2)),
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


# exp(g) = (1, 2, 3), exp(g_d) = 4 and y = 1. So p = (.1, .2, .3, .4) and rho = (1/6, 1/3, 1/2).
@pytest.mark.parametrize(
    ("loss", "settings", "if_right", "if_wrong"),
    [
        (losses.softmax, {}, -log(0.2) - log(0.4), -log(0.2)),
        (losses.softmax, {"alpha": 0.5}, -0.5 * log(0.2) - log(0.4), -log(0.2)),
        (losses.one_vs_all, {}, log(2 * 1.5 * 4 * 1.25), log(2 * 1.5 * 4 * 5)),
        (losses.asymmetric_softmax, {}, log(3) - log(4 / 7), log(3) - log(3 / 7)),
        (
            losses.realizable,
            {"alpha": 0.25},
            -0.25 * log(0.6) + 0.75 * log(3),
            -0.25 * log(0.2) + 0.75 * log(3),
        ),
        (losses.mixture_of_experts, {}, 0.2 * log(3), 0.2 * log(3) + 0.8),
        (losses.two_stage, {}, -log(4 / 7), 0),
        (losses.error_model, {}, -log(0.8), -log(0.2)),
    ],
)
def test_a_loss_by_hand_for_one_expert_with_cases_last(loss, settings, if_right, if_wrong):
    logits = jnp.log(jnp.array([[1.0, 1], [2, 2], [3, 3], [4, 4]]))
    values = loss(
        logits[:3], logits[3:], jnp.array([1, 1]), jnp.array([[1.0, 0]]), jnp.ones((1, 2), bool), **settings
    )
    np.testing.assert_allclose(values, [if_right, if_wrong], atol=1e-5)


def test_a_panel_by_hand_where_two_experts_are_right():
    logits = jnp.log(jnp.array([[1.0], [2], [3], [4], [10]]))
    correct, observed = jnp.array([[1.0], [1], [0]]), jnp.ones((3, 1), bool)
    arguments = logits[:2], logits[2:], jnp.array([1]), correct, observed
    np.testing.assert_allclose(losses.softmax(*arguments), -log(0.1 * 0.15 * 0.2), rtol=1e-5)
    np.testing.assert_allclose(losses.picce(*arguments), -log(0.1 * 0.2), rtol=1e-5)
    np.testing.assert_allclose(losses.two_stage(*arguments), -log(2 * 3 * 4 / 19**3), rtol=1e-5)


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


@pytest.mark.parametrize("name", SURROGATES)
def test_losses_gradients_and_scores_stay_finite_at_huge_logits(name):
    random, method = np.random.default_rng(0), METHODS[name]
    logits = (
        jnp.array(random.choice([-1e4, 0, 1e4], (3, 300))),
        jnp.array(random.choice([-1e4, 0, 1e4], (2, 300))),
    )
    answers = (
        random.integers(3, size=300),
        random.integers(2, size=(2, 300)) * 1.0,
        random.random((2, 300)) < 0.5,
    )
    results = jax.jit(jax.value_and_grad(lambda pair: method.losses(*pair, *answers).sum()))(logits)
    assert all(np.isfinite(array).all() for array in [*jax.tree.leaves(results), method.score(*logits)])


@pytest.mark.parametrize("name", [*ESTIMATING, "two_stage"])
@pytest.mark.parametrize("experts", [1, 2])
def test_the_minimum_at_a_point_is_the_bayes_rule(name, experts):
    method = METHODS[name]
    # Every combination of the label, who is right and who is observed, as one batch.
    labels, *bits = np.indices((3, *[2] * (2 * experts))).reshape(1 + 2 * experts, -1)
    correct, observed = np.array(bits[:experts], float), np.array(bits[experts:], bool)

    def split(logits, posterior):
        return (logits[:3] if method.trains_classifier else jnp.log(posterior))[:, None], logits[3:, None]

    @jax.jit
    @jax.value_and_grad
    def risk(logits, posterior, skill, share_observed):
        chance = posterior[labels] * jnp.where(correct, skill[:, None], 1 - skill[:, None]).prod(axis=0)
        chance *= jnp.where(observed, share_observed, 1 - share_observed).prod(axis=0)
        tiled = (jnp.repeat(part, len(labels), axis=1) for part in split(logits, posterior))
        return chance @ method.losses(*tiled, labels, correct, observed)

    random = np.random.default_rng(1)
    for share_observed in [1.0, 0.5] * 6:
        posterior, skill = 0.05 + 0.85 * random.dirichlet(np.ones(3)), random.uniform(0.2, 0.95, experts)
        start = np.append(np.log(posterior) + random.normal(0, 0.01, 3), np.zeros(experts))
        point = posterior, skill, share_observed
        best = optimize.minimize(risk, start, point, jac=True, options={"gtol": 1e-6}).x
        class_logits, defer_logits = split(best, posterior)
        scores = np.asarray(method.score(class_logits, defer_logits))[:, 0]
        assert class_logits.argmax() == posterior.argmax()
        assert np.append(0, scores).argmax() == np.append(posterior.max(), skill).argmax()
        if name in ESTIMATING:
            np.testing.assert_allclose(scores, skill - posterior.max(), atol=0.01)


def test_picce_is_the_softmax_loss_for_one_expert():
    class_logits, defer_logits, labels, correct, observed = calls(0)["picce_loss"].arguments.values()
    for answers in (correct[:, :1], correct[:, :1] > 0.5):

        def total(loss, logits, answers=answers):
            return loss(*logits, labels, answers, observed[:, :1]).sum()

        both = jax.value_and_grad(total, 1)
        logits = class_logits, defer_logits[:, :1]
        assert_same(both(core.picce_loss, logits), both(core.softmax_loss, logits), atol=1e-5)


@pytest.mark.parametrize("experts", [2, 4])
def test_the_lowest_minimum_of_picce_is_the_bayes_rule_and_keeps_the_classes_share(experts):
    labels, *bits = np.indices((3, *[2] * experts)).reshape(1 + experts, -1)
    correct = np.array(bits, float).T

    @jax.jit
    @jax.value_and_grad
    def risk(logits, chance):
        tiled = jnp.tile(logits, (len(labels), 1))
        return chance @ core.picce_loss(tiled[:, :3], tiled[:, 3:], labels, correct)

    random = np.random.default_rng(2)
    for _ in range(8):
        posterior = 0.05 + 0.85 * random.dirichlet(np.ones(3))
        skill = random.permutation(np.linspace(0.2, 0.9, 8))[:experts]
        chance = posterior[labels] * np.where(correct, skill, 1 - skill).prod(axis=1)
        starts = [np.append(np.zeros(3), 2 * row) for row in np.eye(experts)]  # each expert in the lead
        found = [optimize.minimize(risk, start, (chance,), jac=True) for start in starts]
        best = min(found, key=lambda each: each.fun).x
        [scores] = np.asarray(core.picce_score(best[None, :3], best[None, 3:]))
        assert best[:3].argmax() == posterior.argmax() and scores.argmax() == skill.argmax()
        assert scores.max() == pytest.approx(skill.max() - posterior.max(), abs=0.01)
        # Under the softmax loss it would be 1 / (1 + the sum of the skills).
        assert jax.nn.softmax(best)[:3].sum() == pytest.approx(1 / (2 - (1 - skill).prod()), abs=0.01)
