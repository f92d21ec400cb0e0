"""No method sends cases to a simulated reviewer whom the log shows to be far worse than the model."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.core.reviews import Reviews
from l2d_jax.team import fitting
from l2d_jax.team.weak_reviewers import SkillBound, ceiling_of_pairs
from tests.team.world import CLASSES, SKILL, make_world

WEAK = {"weak": (0.3, 0.4, 0.35)}
SIGNAL = (0.3, 3)  # the model is right on 45% of every other case, and on 97% of the rest


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 150)
    monkeypatch.setattr(fitting, "LEARNING_RATES", (0.01,))


def fitted(skill, method="ifd"):
    past, today = (make_world(seed, skill=skill, signal=SIGNAL) for seed in (0, 1))
    return l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities, method=method), today


def test_ceilings_by_hand():
    # The first is right on 16 of 16 cases of class 0 and on none of 32 others. The second is never wrong.
    labels = np.repeat([0, 1], [16, 32])
    reviews = Reviews(np.tile(np.arange(48), 2), np.repeat([0, 1], 48), np.append(0 * labels, labels))
    ceilings = SkillBound(0.9, np.zeros(2, bool)).ceilings(reviews, labels, 2)
    # Overall 17 / 50, so (16 + 4 * 0.34) / 20 = 0.868 and 4 * 0.34 / 36 = 0.038, plus one deviation each.
    np.testing.assert_allclose(ceilings, [[0.942, 0.069], [1, 1], [1, 1]], atol=1e-3)
    of_pairs = ceiling_of_pairs(ceilings, np.log([[0.25, 0.75]]), np.zeros(2, int), np.arange(2))
    np.testing.assert_allclose(of_pairs, [0.287, 1], atol=1e-3)


@pytest.mark.parametrize("method", ["bayes", "ifd", "mixture_of_experts", "confidence"])
def test_a_weak_reviewer_costs_nothing_when_the_good_one_is_away(method):
    skill = {"good": (0.9,) * 3} | WEAK
    model, today = fitted(skill, method)
    rota = pd.DataFrame({"expert": ["weak"], "capacity": [600]})
    routes, alone = (
        l2d_jax.route(model, probabilities=today.probabilities, rota=rota, budget=budget) for budget in (1, 0)
    )
    assert today.true_accuracy(routes, skill) > today.true_accuracy(alone, skill) - 0.01
    assert routes["p_expert"].mean() < 0.45 and (model.skill_bound is None) == (method == "bayes")


@pytest.mark.parametrize("skill", [SKILL, {"fair": (0.62,) * 3}], ids=["specialists", "fair"])
def test_the_ceiling_costs_nothing_where_a_weak_reviewer_helps(skill):
    model, today = fitted(skill, "ifd" if skill is SKILL else "confidence")
    bounded, unbounded = (
        today.true_accuracy(l2d_jax.route(each, probabilities=today.probabilities), skill)
        for each in (model, model.replace(skill_bound=None))
    )
    assert (model._ceilings < 1).any()
    assert bounded > max(unbounded - 0.002, today.posterior.max(axis=1).mean() + 0.05)


def test_a_reviewer_who_is_good_only_at_night_keeps_those_cases():
    past, today = make_world(0, signal=1.6), make_world(1, signal=1.6)
    shift = np.resize(["day", "night"], 600)
    wrong = past.cases["label"].map(dict(zip(CLASSES, np.roll(CLASSES, 1), strict=True)))
    reviews = past.cases[["case"]].assign(owl=past.cases["label"].where(shift == "night", wrong))
    options = {"probabilities": past.probabilities, "covariates": "shift", "method": "softmax"}
    model = l2d_jax.fit(past.cases.assign(shift=shift), reviews, **options)
    routes = l2d_jax.route(model, today.cases.assign(shift=shift), probabilities=today.probabilities)
    by_day, by_night = routes["expert"].notna().to_numpy().reshape(-1, 2).mean(axis=0)
    assert by_day < 0.05 and by_night > 0.6


def test_an_onboarded_weak_reviewer_gets_a_ceiling():
    model, today = fitted({"good": (0.9,) * 3} | WEAK)
    later = make_world(2, skill={"new": (0.35,) * 3}, signal=SIGNAL)
    model = l2d_jax.onboard(model, later.cases, later.reviews, probabilities=later.probabilities)
    rota = pd.DataFrame({"expert": ["new"], "capacity": [600]})
    assert l2d_jax.route(model, probabilities=today.probabilities, rota=rota)["p_expert"].max() < 0.5


def test_answers_from_before_a_change_neither_raise_the_ceiling_nor_keep_a_niche():
    labels, right_until_halfway = np.zeros(200, int), np.repeat([0, 1], 100)
    earlier = Reviews(np.arange(200), labels, right_until_halfway)
    now = earlier.replace(weight=0.01 + 0.99 * right_until_halfway * (np.arange(200) > 120))
    bound = SkillBound(0.9, np.ones(1, bool))
    assert bound.after(earlier, earlier, 2).has_niche.tolist() == [True, False]
    bound = bound.after(earlier, now, 1).with_niches(now, labels, np.full(200, 0.1))
    assert bound.ceilings(now, labels, 2)[0, 0] < 0.05
