from math import log

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from l2d_jax import losses
from l2d_jax.deferral.methods.registry import METHODS

ALL = [
    "softmax",
    "one_vs_all",
    "asymmetric_softmax",
    "realizable",
    "mixture_of_experts",
    "two_stage",
    "compare_confidence",
]
ESTIMATING = ["softmax", "one_vs_all", "asymmetric_softmax", "compare_confidence"]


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
def test_a_case_worked_by_hand(loss, settings, if_right, if_wrong):
    logits = jnp.log(jnp.array([[1.0, 1], [2, 2], [3, 3], [4, 4]]))
    values = loss(
        logits[:3], logits[3:], jnp.array([1, 1]), jnp.array([[1.0, 0]]), jnp.ones((1, 2), bool), **settings
    )
    np.testing.assert_allclose(values, [if_right, if_wrong], atol=1e-5)


def test_a_panel_worked_by_hand():
    logits = jnp.log(jnp.array([[1.0], [2], [3], [4], [10]]))
    correct, observed = jnp.array([[1.0], [1], [0]]), jnp.ones((3, 1), bool)
    arguments = logits[:2], logits[2:], jnp.array([1]), correct, observed
    np.testing.assert_allclose(losses.softmax(*arguments), -log(0.1 * 0.15 * 0.2), rtol=1e-5)
    np.testing.assert_allclose(losses.two_stage(*arguments), -log(2 * 3 * 4 / 19**3), rtol=1e-5)


@pytest.mark.parametrize("name", ALL)
def test_masking_an_expert_equals_deleting_them(name):
    random = np.random.default_rng(0)
    classes, defer, labels = (
        random.normal(size=(4, 9)),
        random.normal(size=(3, 9)),
        random.integers(4, size=9),
    )
    correct, observed = random.integers(2, size=(3, 9)).astype(float), np.ones((3, 9), bool)
    correct[2], observed[2] = np.nan, False
    masked = METHODS[name].losses(classes, defer, labels, correct, observed)
    np.testing.assert_allclose(
        masked, METHODS[name].losses(classes, defer[:2], labels, correct[:2], observed[:2]), atol=1e-5
    )


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("share_observed", [0, 0.5, 1])
def test_losses_gradients_and_scores_stay_finite_at_huge_logits(name, share_observed):
    random, method = np.random.default_rng(0), METHODS[name]
    logits = (
        jnp.array(random.choice([-1e4, 0, 1e4], (3, 300))),
        jnp.array(random.choice([-1e4, 0, 1e4], (2, 300))),
    )
    answers = (
        random.integers(3, size=300),
        random.integers(2, size=(2, 300)) * 1.0,
        random.random((2, 300)) < share_observed,
    )
    results = jax.jit(jax.value_and_grad(lambda pair: method.losses(*pair, *answers).sum()))(logits)
    assert all(np.isfinite(array).all() for array in [*jax.tree.leaves(results), method.score(*logits)])


@pytest.mark.parametrize("name", [*ESTIMATING, "two_stage"])
@pytest.mark.parametrize("experts", [1, 2])
@pytest.mark.parametrize("share_observed", [1.0, 0.5])
def test_the_minimum_at_a_point_is_the_bayes_rule(name, experts, share_observed):
    method = METHODS[name]
    # Every combination of the label, who is right and who is observed, as one batch.
    labels, *bits = np.indices((3, *[2] * (2 * experts))).reshape(1 + 2 * experts, -1)
    correct, observed = np.array(bits[:experts], float), np.array(bits[experts:], bool)

    def split(logits, posterior):
        return (logits[:3] if method.trains_classifier else jnp.log(posterior))[:, None], logits[3:, None]

    @jax.jit
    @jax.value_and_grad
    def risk(logits, posterior, skill):
        chance = posterior[labels] * jnp.where(correct, skill[:, None], 1 - skill[:, None]).prod(axis=0)
        chance *= jnp.where(observed, share_observed, 1 - share_observed).prod(axis=0)
        tiled = (jnp.repeat(part, len(labels), axis=1) for part in split(logits, posterior))
        return chance @ method.losses(*tiled, labels, correct, observed)

    random = np.random.default_rng(1)
    for _ in range(12):
        posterior, skill = 0.05 + 0.85 * random.dirichlet(np.ones(3)), random.uniform(0.2, 0.95, experts)
        start = np.append(np.log(posterior) + random.normal(0, 0.01, 3), np.zeros(experts))
        best = optimize.minimize(risk, start, (posterior, skill), jac=True, options={"gtol": 1e-6}).x
        class_logits, defer_logits = split(best, posterior)
        scores = np.asarray(method.score(class_logits, defer_logits))[:, 0]
        assert class_logits.argmax() == posterior.argmax()
        assert np.append(0, scores).argmax() == np.append(posterior.max(), skill).argmax()
        if name in ESTIMATING:
            np.testing.assert_allclose(scores, skill - posterior.max(), atol=0.01)


def test_logits_with_cases_first_are_refused():
    with pytest.raises(AssertionError):
        losses.softmax(
            jnp.zeros((5, 3)), jnp.zeros((5, 1)), jnp.zeros(5, int), jnp.zeros((5, 1)), jnp.ones((5, 1), bool)
        )
