from math import log, sqrt

import jax
import numpy as np
import pytest
from scipy import stats

from l2d_jax import core
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Context
from l2d_jax.deferral.methods import adapting

LABELS, ANSWERS = np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 0, 2])


def beta(right, wrong):
    return core.Profile(*stats.beta(right, wrong).stats("mv"))


@pytest.mark.parametrize(
    ("prior", "right", "wrong"),
    [
        (None, [3, 1, 2, 1], [2, 2, 1, 1]),
        ((0.5, 2), [2.5, 0.5, 1.5, 0.5], [3, 3, 2, 2]),
        ((np.array([1, 2, 3, 4]), 1), [3, 2, 4, 4], [2, 2, 1, 1]),
    ],
)
def test_a_profile_by_hand(prior, right, wrong):
    np.testing.assert_allclose(core.profile(LABELS, ANSWERS, 4, prior=prior), beta(right, wrong), rtol=1e-5)


def test_masking_an_answer_equals_deleting_it():
    mask = np.array([True, False, False, True, True])
    masked = core.profile(np.where(mask, LABELS, [0, 0, -1, 0, 0]), ANSWERS, 4, mask)
    np.testing.assert_array_equal(masked, core.profile(LABELS[mask], ANSWERS[mask], 4))
    np.testing.assert_allclose(core.profile([], [], 4), beta(np.ones(4), 1), rtol=1e-6)


def test_a_self_assessment_by_hand_gives_the_profile_that_the_method_uses():
    accuracy, weight = np.array([0.8, 0, 0.5]), np.array([10, 0, 4])
    prior = core.self_assessed_prior(accuracy, weight)
    np.testing.assert_allclose(prior, [[9, 1, 3], [3, 1, 3]], rtol=1e-6)
    context = Context(
        Cases(None, np.zeros((5, 3)), LABELS), ANSWERS, np.ones(5, bool), None, Assessments(accuracy, weight)
    )
    np.testing.assert_allclose(
        core.profile(LABELS, ANSWERS, 3, prior=prior), adapting.profile(context).moments, rtol=1e-6
    )


def test_what_is_no_prior_or_no_profile_is_refused():
    for prior in (1.0, np.ones(2), (1, 1, 1), (np.ones(3), 1), beta([1, 1], [1, 1])):
        with pytest.raises(core.ArrayError, match="prior must be the pair"):
            core.profile([0], [0], 2, prior=prior)
    with pytest.raises(core.ArrayError, match="must be a Profile"):
        core.role_state(np.ones((1, 2)), np.ones(2))
    with pytest.raises(core.ArrayError, match="answers must hold"):
        core.profile(LABELS, ANSWERS == LABELS, 4)


def test_the_state_by_hand_gives_a_tie_to_the_likelier_class_and_averages_what_remains():
    expert = beta([1, 3, 6], [1, 1, 2])  # means 1/2, 3/4 and 3/4
    second, third = 3 / 16 / 5, 3 / 16 / 9  # their variances
    expected = [
        [0.5, 0.3, 0.5, 1 / 12, 0.75, third],
        [0.4, 0.4, 0.75, (second + third) / 2, 0.75, (second + third) / 2],
    ]
    np.testing.assert_allclose(
        core.role_state([[0.5, 0.2, 0.3], [0.2, 0.4, 0.4]], expert), expected, rtol=1e-5
    )


def test_the_loss_by_hand_shares_the_weight_among_tied_classes():
    arguments = np.log([[1.0, 2, 3]] * 2), np.log([4.0, 4]), [0, 1], beta([1, 3, 3], [1, 1, 1])
    bound = 0.75 - sqrt(3 / 16 / 5)
    expected = [-log(0.1), -log(0.2) - bound / 2 * log(0.4)]
    np.testing.assert_allclose(core.ifd_loss(*arguments), expected, rtol=1e-5)
    np.testing.assert_allclose(core.ifd_loss(*arguments, alpha=9.0), -np.log([0.1, 0.2]), rtol=1e-5)


def test_the_score_by_hand():
    scores = core.ifd_score(np.log([[1.0, 2, 3], [5, 1, 1]]), np.log([4.0, 4]))
    np.testing.assert_allclose(scores, np.log([4 / 3, 4 / 5]), rtol=1e-5)


def test_renaming_the_classes_changes_nothing_though_counts_and_probabilities_tie():
    @jax.jit
    def outputs(context_labels, answers, logits, labels):
        expert = core.profile(context_labels, answers, 4)
        state = core.role_state(jax.nn.softmax(logits), expert)
        return state, core.ifd_loss(logits, state.sum(axis=1), labels, expert)

    for seed in range(100):
        random = np.random.default_rng(seed)
        context_labels, answers, labels = random.integers(4, size=(3, 6))
        logits, new_name = 1.0 * random.integers(2, size=(6, 4)), random.permutation(4)
        renamed = new_name[context_labels], new_name[answers], logits[:, new_name.argsort()], new_name[labels]
        for before, after in zip(
            outputs(context_labels, answers, logits, labels), outputs(*renamed), strict=True
        ):
            np.testing.assert_allclose(before, after, atol=1e-5)
