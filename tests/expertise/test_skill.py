import jax
import numpy as np
import pytest
from scipy import special

from l2d_jax.bayes.skill import fit_skill, skill_logits
from l2d_jax.bayes.variational import Gaussian, improve
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from tests.samples import clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 800, classes=3, width=4)


def test_one_weights_posterior_matches_quadrature():
    correct, grid = np.arange(30) < 24, np.linspace(-6, 6, 4001)
    density = special.softmax(24 * special.log_expit(grid) + 6 * special.log_expit(-grid) - grid**2 / 2)
    posterior = prior = Gaussian(np.zeros(1, "f"), np.ones(1, "f"))
    step = jax.jit(
        lambda current: improve(current, prior, lambda w, _: w.repeat(30), Gaussian(0, 0), correct, 1)
    )
    for _ in range(8):
        posterior = step(posterior)
    mean = density @ grid
    assert posterior.mean[0] == pytest.approx(mean, abs=0.01)
    assert posterior.variance[0] == pytest.approx(density @ (grid - mean) ** 2, rel=0.05)
    assert posterior.probability[0] == pytest.approx(density @ special.expit(grid), abs=0.005)


def drawn(truth):
    return np.random.default_rng(1).random(truth.shape) < truth


def fitted_skill(cases, truth, answers_of_last=np.inf):
    """G at each case's label, [expert, case]."""
    expert, case = np.indices(truth.shape).reshape(2, -1)
    answers = np.where(drawn(truth), cases.labels, (cases.labels + 1) % cases.classes)
    reviews = Reviews(case, expert, answers.ravel()).at((expert < len(truth) - 1) | (case < answers_of_last))
    fitted = fit_skill(cases, reviews, len(truth)).model
    by_class = jax.nn.sigmoid(skill_logits(*fitted, cases, np.arange(len(truth))[None]))
    return np.asarray(by_class)[np.arange(len(cases.labels)), :, cases.labels].T


def test_differences_within_a_class_are_found_whatever_the_classes_are_called():
    side = CASES.features[:, -1]
    truth = special.expit(np.stack([2 * side, -2 * side, 3 * (CASES.labels == 0) - 1.0]))
    estimate = fitted_skill(CASES, truth)
    assert (abs(estimate - truth).mean(axis=1) < 0.07).all()
    new_name = np.array([2, 0, 1])
    renamed = Cases(CASES.features, CASES.log_probs[:, np.argsort(new_name)], new_name[CASES.labels])
    np.testing.assert_allclose(fitted_skill(renamed, truth), estimate, atol=5e-3)


def test_a_reviewer_with_five_answers_borrows_from_the_rest():
    truth = np.tile(np.array([0.95, 0.3, 0.7])[CASES.labels], (5, 1))
    assert abs(fitted_skill(CASES, truth, 5) - truth)[-1].mean() < 0.07


def test_an_expert_may_have_two_specialities():
    cases = clustered_cases(np.random.default_rng(0), 2400, classes=8, width=8)
    truth = np.where(cases.labels // 2 == np.arange(4)[:, None], 0.88, 0.45)
    estimate, right = fitted_skill(cases, truth), drawn(truth)
    for label in range(8):
        rows = cases.labels == label
        np.testing.assert_allclose(estimate[:, rows].mean(axis=1), right[:, rows].mean(axis=1), atol=0.04)
