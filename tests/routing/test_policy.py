import itertools

import numpy as np
import pytest

from l2d_jax.routing import policy as policies
from l2d_jax.routing.policy import NOBODY, Handover, Policy, least_risk

CASES, EXPERTS = 5, 3
NO_ANSWER = np.zeros((CASES, EXPERTS), bool)
PLANS = np.array(list(itertools.product(range(EXPERTS + 1), repeat=CASES)))[..., None] == np.arange(EXPERTS)


def random_policy(random):
    """And [case, expert], the pairs that are available."""
    on_duty, allowed = random.random(EXPERTS) < 0.8, random.random((CASES, EXPERTS)) < 0.8
    has_rota, is_limited = random.random(2) < 0.6
    policy = Policy(
        np.arange(CASES),
        np.arange(EXPERTS),
        random.choice([0, 0.125, 0.25], EXPERTS),
        on_duty,
        random.integers(4, size=EXPERTS) if has_rota else None,
        np.nonzero(allowed) if is_limited else None,
        budget=random.choice([0, 0.3, 0.6, 1]),
    )
    return policy, allowed | ~is_limited


def random_gains(random):
    gains = random.normal(0.2, 0.3, (CASES, EXPERTS))
    return (8 * gains).round() / 8 if random.random() < 0.5 else gains  # with ties, and margins of 0


def assert_best(choice, policy, margins, allowed, answered=NO_ANSWER):
    """No plan within the limits has a larger total, and a case waits if it is left out although it pays."""
    capacity = np.full(EXPERTS, CASES) if policy.capacity is None else policy.capacity
    pays, chosen = allowed & ~answered & (margins > 0), choice.expert[:, None] == np.arange(EXPERTS)
    pays &= policy.on_duty | ~(allowed & policy.on_duty).any(axis=1, keepdims=True)
    plans = PLANS[(pays & policy.on_duty >= PLANS).all(axis=(1, 2))]
    plans, has_answer = plans[(plans.sum(axis=1) <= capacity).all(axis=1)], answered.any(axis=1)
    plans = plans[
        (plans.any(axis=2) | has_answer).sum(axis=1) <= max(policy.budget * CASES, has_answer.sum())
    ]
    assert (plans == chosen).all(axis=(1, 2)).any()
    assert margins[chosen].sum() == pytest.approx((plans * margins).sum(axis=(1, 2)).max(), abs=1e-6)
    np.testing.assert_array_equal(choice.margin[chosen.any(axis=1)], margins[chosen])
    np.testing.assert_array_equal(choice.is_waiting, pays.any(axis=1) & ~chosen.any(axis=1))


@pytest.mark.parametrize("pairs_at_once", [4, 100])
def test_handing_over_equals_brute_force(pairs_at_once, monkeypatch):
    monkeypatch.setattr(policies, "_PAIRS_AT_ONCE", pairs_at_once)
    for random in map(np.random.default_rng, range(200)):
        (policy, allowed), gains = random_policy(random), random_gains(random)
        choice = policy.hand_over(lambda *pairs, gains=gains: Handover(gains[pairs], 2 * gains[pairs]))
        assert_best(choice, policy, gains - policy.fees, allowed)
        has_room = allowed & policy.on_duty & (True if policy.capacity is None else policy.capacity > 0)
        best, kept = np.where(has_room, gains - policy.fees, -np.inf).max(axis=1), choice.expert == NOBODY
        np.testing.assert_array_equal(np.nan_to_num(choice.margin, nan=-np.inf)[kept], best[kept])
        [shown] = np.nonzero(has_room.any(axis=1))
        np.testing.assert_array_equal(choice.p_expert[shown], 2 * gains[shown, choice.shown[shown]])


def test_asking_equals_brute_force_and_nobody_is_asked_twice():
    for random in map(np.random.default_rng, range(200)):
        (policy, allowed), answered = random_policy(random), random.random((CASES, EXPERTS)) < 0.15
        decisions = least_risk(random.dirichlet(np.ones(3), CASES), 1 - np.eye(3))
        worths = np.minimum(random_gains(random), decisions.risk[:, None])
        choice = policy.ask_next(decisions, np.nonzero(answered), lambda *pairs, of=worths: of[pairs[:2]])
        assert_best(choice, policy, worths - policy.fees, allowed, answered)


def test_a_worth_that_exceeds_its_fee_by_rounding_alone_asks_nobody():
    policy = Policy(np.arange(2), np.arange(1), np.array([0.1]), np.ones(1, bool))
    decisions = least_risk(np.full((2, 2), 0.5), 1 - np.eye(2))
    choice = policy.ask_next(decisions, np.zeros((2, 0), int), lambda *_: 0.1 + np.array([1e-8, 1e-4]))
    assert choice.expert.tolist() == [NOBODY, 0] and not choice.is_waiting.any()


def test_a_plan_counts_only_on_those_with_room_and_a_case_may_wait_for_the_others():
    """Expert 1 has no room. An answer pays on case 0 whoever follows, and on case 1 only if they do."""

    def worth(case, expert, _):
        is_followed = np.isin(case, case[expert == 1])
        return np.where(expert == 0, np.array([0.2, 0, 0])[case] + 0.2 * (is_followed & (case < 2)), 0)

    policy = Policy(np.arange(3), np.arange(2), np.full(2, 0.1), np.ones(2, bool), np.array([3, 0]))
    choice = policy.ask_next(least_risk(np.full((3, 2), 0.5), 1 - np.eye(2)), np.zeros((2, 0), int), worth)
    assert choice.expert.tolist() == [0, NOBODY, NOBODY] and choice.margin[0] == pytest.approx(0.1)
    assert choice.is_waiting.tolist() == [False, True, False]


def test_the_least_risk_by_hand():
    found = least_risk(np.array([[0.2, 0.8], [0.1, 0.9]]), np.array([[0.5, 6], [1, 0]]))
    np.testing.assert_allclose(found, [[0, 1], [0.2, 0.9], [0.9, 0.6], [0.8, 0.55]])


def test_equals_share_the_work_and_a_case_gets_the_same_one_in_any_batch():
    def experts(ids):
        policy = Policy(ids, np.array(list("wxyz"), object), np.zeros(4), np.ones(4, bool))
        return policy.hand_over(lambda case, _: Handover(np.ones(len(case)))).expert

    ids = np.arange(4000).astype(str).astype(object)
    np.testing.assert_allclose(np.bincount(experts(ids)), 1000, atol=100)
    np.testing.assert_array_equal(experts(ids[::-7]), experts(ids)[::-7])
