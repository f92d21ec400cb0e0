"""`decide`, and `route` under costs."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import l2d_jax
from l2d_jax.bayes.skill import skill_logits
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.team.queue import read_queue
from tests.answers import OneCase
from tests.team.world import CLASSES, PAST, SKILL, TODAY, make_world

FULL = make_world(2, answered=1)
COSTS = pd.DataFrame({"label": "cat", "decision": ["dog", "émeu"], "cost": 6})
COST_MATRIX = np.array([[0, 6, 6], [1, 0, 1], [1, 1, 0]])


def decide(model, reviews=None, **flags):
    return l2d_jax.decide(model, None, reviews, **{"probabilities": FULL.probabilities} | flags)


def play(model, **flags):
    """The last decisions, and the answers that were asked for."""
    shown = FULL.reviews[:0]
    while True:
        decisions = decide(model, shown, **flags)
        if decisions["expert"].isna().all():
            return decisions, shown
        shown = pd.concat([shown, decisions[["case", "expert"]].dropna().merge(FULL.reviews)])
        assert not shown.duplicated(["case", "expert"]).any()


def cost_of(decided):
    return COST_MATRIX[
        np.searchsorted(CLASSES, FULL.cases["label"]), np.searchsorted(CLASSES, decided)
    ].mean()


def by_enumeration(model, probabilities):
    """Each case under the fitted parameters, with classes and reviewers in the model's order."""
    scorer, experts = model.router, len(model.experts)
    cases = model.predict(*read_queue(model, None, InputSources(probabilities), Layout())).cases
    count, answers = len(probabilities), scorer.answers
    logits = skill_logits(*scorer.on_device, cases, np.tile(range(experts), (count, 1)))
    logits = np.asarray(logits) * np.sqrt(1 + np.pi / 8 * answers.difficulty**2)
    return [
        OneCase(
            np.exp(log_probs),
            skill,
            np.exp(answers.confusion + answers.lure * log_probs),
            float(answers.difficulty),
            float(answers.concordance),
        )
        for log_probs, skill in zip(cases.log_probs, logits, strict=True)
    ]


def test_decisions_and_margins_equal_brute_force(model):
    """One reviewer has answered, so the two others are all that can be looked ahead to."""
    few, fees = FULL.probabilities[:40], dict.fromkeys(range(3), 0.03)
    given = FULL.reviews[FULL.reviews["case"].isin(few["case"])].groupby("case").sample(1, random_state=0)
    found = decide(model, given, probabilities=few, costs=COSTS, fee=0.03)
    order = np.searchsorted(CLASSES, model.classes)
    costs = COST_MATRIX[np.ix_(order, order)]
    assert 5 < found["expert"].notna().sum() < 40 and (found["answers"] == 1).all()
    for row, case, review in zip(
        found.itertuples(), by_enumeration(model, few), given.itertuples(), strict=True
    ):
        answers = {model.experts.index(review.expert): model.classes.index(review.answer)}
        posterior = case.posterior(answers) ** (1 / model.router.answers.temperature)
        posterior /= posterior.sum()
        decision = (posterior @ costs).argmin()
        assert row.decision == model.classes[decision]
        assert (row.p_decision, row.risk) == pytest.approx(
            (posterior[decision], posterior @ costs[:, decision]), 1e-4
        )
        alone, ahead = (
            {
                model.experts[e]: case.worth(answers, e, costs, fees, depth) - 0.03
                for e in fees.keys() - answers
            }
            for depth in (1, 2)
        )
        ranking = alone if max(alone.values()) > 0 else ahead
        if max(ahead.values()) <= 0:
            assert pd.isna(row.expert) and pd.isna(row.margin)
        else:
            assert (ranking[row.expert], row.margin) == pytest.approx(
                (max(ranking.values()), ahead[row.expert]), abs=3e-5
            )


def test_the_posterior_is_near_that_of_the_true_skills(model):
    skill = np.array([SKILL[name] for name in FULL.reviews["expert"]])
    likelihood = np.where(FULL.reviews["answer"].to_numpy()[:, None] == CLASSES, skill, (1 - skill) / 2)
    by_case = pd.DataFrame(np.log(likelihood)).groupby(FULL.reviews["case"]).sum().to_numpy()
    truth = special.softmax(by_case + np.log(FULL.posterior), axis=1)
    found = decide(model, FULL.reviews)
    of_decision = truth[np.arange(len(truth)), np.searchsorted(CLASSES, found["decision"])]
    assert list(found) == ["case", "decision", "p_decision", "risk", "answers", "expert", "margin", "note"]
    assert found["expert"].isna().all() and (found["answers"] == 3).all()
    assert of_decision.mean() > truth.max(axis=1).mean() - 0.01
    assert found["p_decision"].mean() == pytest.approx(of_decision.mean(), abs=0.03)


def test_the_order_of_rows_and_the_names_of_classes_change_nothing(model):
    given, names = FULL.reviews.sample(700, random_state=0), {"cat": "z", "dog": "3", "émeu": "A"}
    expected = decide(model, given, costs=COSTS)
    renamed = l2d_jax.fit(
        PAST.cases.replace(names),
        PAST.reviews.replace(names)[::-1],
        probabilities=PAST.probabilities.rename(columns=names),
    )
    backwards = FULL.probabilities.rename(columns=names).iloc[::-1, ::-1]
    found = decide(renamed, given.replace(names)[::-1], probabilities=backwards, costs=COSTS.replace(names))
    expected = expected.assign(decision=expected["decision"].replace(names))
    pd.testing.assert_frame_equal(found[::-1].reset_index(drop=True), expected, atol=1e-4)


def test_the_loop_ends_and_a_lower_fee_buys_more_answers_and_fewer_errors(model):
    played = [play(model, fee=fee) for fee in (1, 0.1, 0.01)]
    answers = [len(shown) for _, shown in played]
    errors = [(decisions["decision"] != FULL.cases["label"]).mean() for decisions, _ in played]
    assert 0 == answers[0] < answers[1] < answers[2] < len(FULL.reviews)
    assert errors[0] > errors[1] > errors[2] and played[2][0]["answers"].max() == 3


def test_availability_capacities_and_the_rotas_fees_are_honoured(model):
    rota = pd.DataFrame({"expert": ["a", "b", "007"], "capacity": [20, 600, 600], "cost": [0, 0.05, 0.9]})
    available = FULL.reviews.sample(frac=0.5, random_state=0)[["case", "expert"]]
    asked = decide(model, rota=rota, available=available).dropna(subset="expert")
    assert len(asked.merge(available)) == len(asked)
    assert (asked["expert"] == "a").sum() == 20 and set(asked["expert"]) == {"a", "b"}
    free, tight = (decide(model, rota=rota[:1].assign(capacity=capacity)) for capacity in (600, 20))
    assert free["note"].isna().all() and tight["note"].notna().equals(
        free["expert"].notna() & tight["expert"].isna()
    )
    alone = [decide(model, rota=rota[1:2].assign(cost=fee))["margin"] for fee in (0.05, 0.07)]
    np.testing.assert_allclose((alone[0] - alone[1]).dropna(), 0.02, atol=1e-6)
    assert decide(model, rota=rota.assign(capacity=0))["expert"].isna().all()


def test_a_stranger_who_has_answered_counts_and_is_not_put_on_duty(model, warnings):
    found = decide(
        model, pd.DataFrame({"case": FULL.cases["case"][:1], "expert": "zed", "answer": "cat"}), fee=0
    )
    assert found["answers"].sum() == 1 and "zed" not in set(found["expert"])
    assert found["p_decision"][0] != decide(model)["p_decision"][0]
    assert found["no_history"].dropna().to_dict() == {0: "zed"}
    assert any("No history for 'zed'" in warning for warning in warnings)


def test_costs_move_routes_and_decisions_towards_the_dear_class(model):
    def handed_over(**flags):
        routes = l2d_jax.route(model, probabilities=FULL.probabilities, **flags)
        return routes.merge(FULL.reviews, how="left")["answer"].fillna(routes["prediction"]), routes

    (plain, _), (priced, routes) = handed_over(), handed_over(costs=COSTS)
    assert cost_of(priced) < min(cost_of(plain), cost_of(routes["prediction"]))
    assert (routes["prediction"] == CLASSES[(FULL.posterior @ COST_MATRIX).argmin(axis=1)]).mean() > 0.93
    assert cost_of(play(model, costs=COSTS)[0]["decision"]) < cost_of(priced)


def test_equal_costs_route_as_no_costs_do(model, routes):
    priced = l2d_jax.route(model, probabilities=TODAY.probabilities, costs=COSTS.assign(cost=1))
    pd.testing.assert_frame_equal(priced, routes, atol=1e-5)


def test_one_huge_cost_leaves_the_other_questions_as_brute_force_has_them(model):
    """One reviewer is on duty, so there is nothing to look ahead to."""
    few, rota = FULL.probabilities[:40], pd.DataFrame({"expert": ["a"], "capacity": 40})
    huge = pd.DataFrame({"label": ["cat"], "decision": "dog", "cost": 1e6})
    costs = 1 - np.eye(3)
    costs[model.classes.index("cat"), model.classes.index("dog")] = 1e6
    expert = model.experts.index("a")
    margins = [case.worth({}, expert, costs, {expert: 0.02}, 1) - 0.02 for case in by_enumeration(model, few)]
    found = decide(model, probabilities=few, costs=huge, rota=rota)
    np.testing.assert_allclose(found["margin"].fillna(0), np.maximum(margins, 0), atol=1e-4)
    assert found["expert"].count() > 10


def test_a_budget_holds_over_all_rounds_and_its_cases_may_go_on(model):
    free, (decisions, shown) = decide(model), play(model, budget=0.1)
    is_chosen = free.index.isin(free["margin"].nlargest(60).index)
    assert set(shown["case"]) == set(free["case"][is_chosen]) and decisions["answers"].max() > 1
    assert decisions["note"].notna().equals(free["expert"].notna() & ~is_chosen)
    overspent = decide(model, shown.drop_duplicates("case"), budget=0.05)
    assert overspent["expert"][is_chosen].count() == overspent["expert"].count() > 0


def test_an_audited_case_gets_one_answer_at_random_and_is_marked_in_every_round(model):
    first = decide(model, audit=0.2, fee=1)  # at which no answer pays
    drawn = first["audit"]
    assert drawn.equals(l2d_jax.route(model, probabilities=FULL.probabilities, audit=0.2)["audit"])
    assert first["expert"].notna().equals(drawn) and first["expert"].value_counts().min() > 20
    last, _ = play(model, audit=0.2, fee=1)
    assert last["audit"].equals(drawn) and last["answers"].equals(drawn.astype(int))
    tight = decide(model, audit=0.2, budget=0.3)
    assert tight["expert"][drawn].equals(first["expert"][drawn]) and tight["expert"].count() == 180


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"costs": COSTS.assign(label="cow")}, "cow"),
        ({"costs": COSTS.assign(cost=-1)}, "not a cost"),
        ({"costs": COSTS.assign(cost="")}, "cost"),
        ({"costs": COSTS.assign(decision="dog", cost=[2, 3])}, "differs from an earlier row"),
        ({"costs": COSTS.drop(columns="decision")}, "decision"),
        ({"fee": -0.1}, "--fee"),
        ({"budget": 20}, "--budget"),
        ({"budget": 0.1, "audit": 0.2}, "--audit"),
        ({"surcharge": float("nan")}, "--surcharge"),
        ({"reviews": FULL.reviews.assign(answer="cow")}, "cow"),
    ],
)
def test_bad_input_is_refused_by_name(model, flags, message):
    with pytest.raises(l2d_jax.L2DError, match=message):
        decide(model, **flags)


def test_an_audit_takes_a_steady_random_share_whatever_the_margins(model, routes):
    audited = l2d_jax.route(model, probabilities=TODAY.probabilities, audit=0.2)
    drawn = audited["audit"]
    assert drawn.mean() == pytest.approx(0.2, abs=0.05) and audited["expert"][drawn].value_counts().min() > 20
    assert audited["p_model"][drawn].mean() == pytest.approx(routes["p_model"].mean(), abs=0.04)
    pd.testing.assert_frame_equal(audited[~drawn].drop(columns="audit"), routes[~drawn])
    tight = l2d_jax.route(model, probabilities=TODAY.probabilities[:300], audit=0.2, budget=0.3)
    assert tight["audit"].equals(drawn[:300]) and tight["expert"].notna().sum() == 90
