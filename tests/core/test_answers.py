import itertools

import jax
import numpy as np
import pytest
from scipy import special

from l2d_jax import core
from tests.answers import OneCase

CASES, EXPERTS = 12, 4
answer_worth = jax.jit(core.answer_worth, static_argnames="depth")


def tiny(classes, seed=0):
    """The arguments of `label_posterior`, each case as `OneCase` with its answers, and costs."""
    random = np.random.default_rng(seed)
    arguments = {
        "class_logits": random.normal(size=(CASES, classes)),
        "skill_logits": random.normal(1.2, 1, (CASES, EXPERTS, classes)),
        "wrong_logits": random.normal(size=(CASES, classes, classes)),
        "answers": random.integers(classes, size=(CASES, EXPERTS)),
        "observed": np.arange(EXPERTS) < np.arange(CASES)[:, None] % EXPERTS,
        "difficulty": 0.9,
        "concordance": 0.4,
    }
    cases = [
        (OneCase(special.softmax(prior), skill, np.exp(wrong), 0.9, 0.4), dict(enumerate(answers[observed])))
        for prior, skill, wrong, answers, observed in zip(*list(arguments.values())[:5], strict=True)
    ]
    return arguments, cases, random.uniform(0.5, 4, (classes, classes)) * (1 - np.eye(classes))


def test_the_enumeration_is_a_distribution_over_answers():
    _, [(case, _), *_], _ = tiny(3)
    every = itertools.product(range(3), repeat=EXPERTS)
    assert sum(case.joint(dict(enumerate(answers))).sum() for answers in every) == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_the_posterior_equals_brute_force(classes):
    arguments, cases, _ = tiny(classes)
    expected = [case.posterior(answers) for case, answers in cases]
    np.testing.assert_allclose(jax.jit(core.label_posterior)(**arguments), expected, atol=1e-5)


def test_the_order_of_answers_and_of_classes_changes_nothing():
    arguments, _, _ = tiny(3)
    experts, classes = [2, 0, 3, 1], [1, 2, 0]
    reordered = arguments | {
        "class_logits": arguments["class_logits"][:, classes],
        "skill_logits": arguments["skill_logits"][:, experts][..., classes],
        "wrong_logits": arguments["wrong_logits"][:, classes][..., classes],
        "answers": np.argsort(classes)[arguments["answers"][:, experts]],
        "observed": arguments["observed"][:, experts],
    }
    posterior = jax.jit(core.label_posterior)
    np.testing.assert_allclose(posterior(**reordered), posterior(**arguments)[:, classes], atol=1e-6)


def test_an_answer_out_of_range_spoils_only_its_own_case_and_only_if_observed():
    arguments, _, _ = tiny(3)
    arguments["answers"][:2, 0] = 7  # observed in the second case alone
    is_nan = np.isnan(jax.jit(core.label_posterior)(**arguments)).any(axis=1)
    assert np.flatnonzero(is_nan).tolist() == [1]


@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (3, 1), (2, 2), (3, 2), (2, 3)])
def test_the_worth_of_an_answer_equals_brute_force(classes, depth):
    """It is exact where there is no choice of who comes next, and else no more than the best choice gives."""
    arguments, cases, costs = tiny(classes)
    fees = np.array([0.01, 0.05, 0.02, 0.03])
    found = np.asarray(answer_worth(**arguments, costs=costs, fees=fees, depth=depth))
    assert (found > 0.01).sum() >= 5
    for row, (case, answers) in zip(found, cases, strict=True):
        best, one = (
            [
                0 if expert in answers else case.worth(answers, expert, costs, dict(enumerate(fees)), ahead)
                for expert in range(EXPERTS)
            ]
            for ahead in (depth, 1)
        )
        if depth == 1 or len(answers) >= EXPERTS - 2:
            np.testing.assert_allclose(row, best, atol=1e-5)
        assert (np.array(one) - 1e-5 <= row).all() and (row <= np.array(best) + 1e-5).all()


def test_two_answers_can_be_worth_asking_for_where_one_is_not():
    """The odds are 4 to 1, and an answer's are 3 to 1. Two against come with chances of 1/16 and 9/16."""
    model = np.log([[0.8, 0.2]]), np.full((1, 2, 2), np.log(3)), np.zeros((1, 2, 2))
    nobody = np.zeros((1, 2), int)
    worths = [answer_worth(*model, nobody, nobody, 1 - np.eye(2), np.full(2, 0.1), depth=d) for d in (1, 2)]
    second_fee = 0.1 * (0.8 / 4 + 0.2 * 3 / 4)
    np.testing.assert_allclose(worths[0], 0, atol=1e-7)
    np.testing.assert_allclose(worths[1], 0.2 * 9 / 16 - 0.8 / 16 - second_fee, atol=1e-6)


def test_risk_and_the_cost_of_handing_over_equal_brute_force():
    arguments, cases, costs = tiny(3)
    costs[1, 1] = 0.2
    probs, skill = (
        special.softmax(arguments["class_logits"], axis=1),
        special.expit(arguments["skill_logits"]),
    )
    plain = [OneCase(case.prior, case.skill_logits, case.wrong, 0, 0) for case, _ in cases]
    expected = [
        [
            sum(case.joint({expert: answer}) @ costs[:, answer] for answer in range(3))
            for expert in range(EXPERTS)
        ]
        for case in plain
    ]
    np.testing.assert_allclose(
        core.handover_cost(probs, skill, arguments["wrong_logits"], costs), expected, 1e-5
    )
    by_hand = [
        [sum(row[label] * costs[label, choice] for label in range(3)) for choice in range(3)] for row in probs
    ]
    np.testing.assert_allclose(core.decision_risk(probs, costs), by_hand, 1e-5)
