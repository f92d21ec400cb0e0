"""The first line advises only what the test cases bear out."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.evaluation import curves
from l2d_jax.evaluation.report import summarise
from tests.evaluation.running import COSTS, FULL, decided_by, evaluate, handed_over, labelled_where, run
from tests.team.world import CLASSES, PAST, SKILL, make_world

LABELS = FULL.cases["label"]
GOOD = make_world(2, skill=dict.fromkeys(SKILL, (0.97,) * 3), answered=1)


def first(count, world=FULL):
    return labelled_where(world, np.arange(600) < count)


def reviews_of(world, is_reviewed):
    return world.reviews[world.reviews["case"].isin(world.cases["case"][is_reviewed])]


def with_posterior(world, posterior):
    columns = dict(zip(CLASSES, (posterior / posterior.sum(axis=1, keepdims=True)).T, strict=True))
    return dataclasses.replace(world, probabilities=world.probabilities.assign(**columns))


def test_typing_out_the_default_fee_changes_nothing(model):
    evaluation = evaluate(model)
    assert evaluation == evaluate(model, fee=0.02)
    for policy in evaluation["queue"]["policies"].values():
        assert policy["total"]["value"] == pytest.approx(policy["error"]["value"] + 0.02 * policy["reviews"])


@pytest.mark.parametrize("flags", [{}, {"budget": 0.3}, {"costs": COSTS, "fee": 0.1, "surcharge": 0.01}])
def test_the_advised_command_gives_the_advised_figures(model, flags):
    advice = evaluate(model, **flags)["advice"]
    _, command, *words = advice["action"].partition("(")[2].rstrip(").").split(",")[0].split()
    typed = {word[2:].split("=")[0]: float(word.split("=")[1]) for word in words}
    assert ("with the same costs" in advice["action"]) == ("costs" in flags) and command == advice["policy"]
    decided, reviews = run(command, model, **typed, costs=flags.get("costs"))
    after = advice["after"]
    assert (after["error"], after["reviews"]) == pytest.approx(((decided != LABELS).mean(), reviews))


def test_claimed_errors_are_those_of_the_commands_own_output(model, tmp_path):
    evaluation, (_, routes) = evaluate(model), handed_over(model, fee=0.02)
    expected = {
        "classifier_as_given": FULL.posterior.max(axis=1),
        "model": routes["p_model"],
        "route": routes["p_model"].where(routes["expert"].isna(), routes["p_expert"]),
        "decide": decided_by(model)[0]["p_decision"],
    }
    l2d_jax.write_report(evaluation, tmp_path)
    for name, chances in expected.items():
        claimed = evaluation["queue"]["policies"][name]["claimed_error"]
        assert claimed == pytest.approx(1 - chances.mean(), abs=1e-4)
        assert f" {100 * claimed:.1f} " in summarise(evaluation)
        assert f">{100 * claimed:.1f}<" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("count", [0, 1, 4])
def test_with_too_few_labels_the_first_line_says_how_many_more(model, count, tmp_path):
    evaluation = evaluate(model, cases=first(count))
    advice, more = evaluation["advice"], evaluation["advice"]["labels_needed"]
    assert summarise(evaluation).startswith(
        f"What to do: Too few labels to tell whether reviews pay. Label about {more} "
    )
    assert advice["policy"] is advice["after"] is None and (
        advice["action"] == evaluation["findings"][0] or not count
    )
    l2d_jax.write_report(evaluation, tmp_path)
    first_screen = (tmp_path / "report.html").read_text().split("How sure")[0]
    assert "Errors" not in first_screen and f">{count}<" in first_screen and f">{more}<" in first_screen
    if count > 1:
        assert evaluate(model, cases=first(count + more))["advice"]["policy"] in ("route", "decide")


def test_unlabelled_cases_narrow_the_interval_around_the_truth(model):
    truth = evaluate(model)["queue"]["saving_over"]["decide"]["model"]["value"]
    with_all, without = (
        evaluate(model, cases=cases)["queue"]["saving_over"]["decide"]["model"]
        for cases in (first(100), FULL.cases[:100])
    )
    assert with_all["low"] < truth < with_all["high"]
    assert with_all["high"] - with_all["low"] < 0.9 * (without["high"] - without["low"])


def test_where_reviews_help_few_labels_never_turn_the_advice_against_them(model, monkeypatch):
    monkeypatch.setattr(curves, "_FEES_A_DECADE", 0.1)
    advised = [
        evaluate(model, world, cases=first(count, world), fee=0.05)["advice"]["policy"]
        for seed, count in enumerate([4, 10, 20, 40, 200] * 2)
        for world in [make_world(60 + seed, answered=1)]
    ]
    assert not {"model", "classifier_as_given"} & set(advised)
    assert None in advised and all(advised[4::5])


def test_labels_that_favour_disputed_cases_are_weighted_back_and_promise_nothing(model):
    given = CLASSES[FULL.posterior.argmax(axis=1)]
    answers = FULL.reviews.pivot(index="case", columns="expert", values="answer").to_numpy()
    is_disputed = (answers != given[:, None]).all(axis=1) & (answers == answers[:, :1]).all(axis=1)
    cases = labelled_where(FULL, is_disputed | (np.arange(600) % 6 == 0))
    evaluation, truth = evaluate(model, cases=cases, target_error=0.9), (given != LABELS).mean()
    error = evaluation["queue"]["policies"]["classifier_as_given"]["error"]
    assert error["low"] < truth < error["high"] < (given != LABELS)[cases["label"] != ""].mean() + 0.03
    assert "not drawn at random" in evaluation["promise"]["obstacle"] and evaluation["caveat"] is None
    only_disputed = evaluate(model, cases=labelled_where(FULL, is_disputed))["advice"]
    assert only_disputed["policy"] is None and "random sample" in only_disputed["action"]


def test_labels_on_only_the_reviewed_cases_still_give_a_verdict(model):
    is_reviewed = FULL.posterior.max(axis=1) < 0.7
    reviews = reviews_of(FULL, is_reviewed)
    evaluation = evaluate(model, cases=labelled_where(FULL, is_reviewed), reviews=reviews)
    assert evaluation["advice"]["policy"] == "decide" and evaluation["queue"]["cases"] == is_reviewed.sum()


def test_the_budget_is_a_share_of_all_cases_and_the_figures_say_which_they_cover(model, tmp_path):
    is_reviewed = FULL.posterior.max(axis=1) < 0.7
    cases, reviews = labelled_where(FULL, is_reviewed), reviews_of(FULL, is_reviewed)
    evaluation = evaluate(model, cases=cases, reviews=reviews, budget=0.2)
    for name in ("route", "confidence_threshold"):
        assert evaluation["queue"]["policies"][name]["reviews"] * is_reviewed.sum() == pytest.approx(120)
    part, action = f"the {is_reviewed.sum()} of 600 test cases", evaluation["advice"]["action"]
    assert "--budget=0.2)" in action and f"cover only {part}" in action
    l2d_jax.write_report(evaluation, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert f"In every 100 of {part}" in page and f"Only {part}" in page and "The whole queue" not in page


def test_a_rival_must_keep_each_reviewers_capacity(model):
    """Drawn at random, each of the three would get 200 of the 600 cases."""
    rota, random = pd.DataFrame({"expert": list(SKILL)}), {"reviewers", "confidence_threshold"}
    even = evaluate(model, GOOD, rota=rota.assign(capacity=200))
    assert random <= even["queue"]["rivals_saving_over"].keys()
    uneven = evaluate(model, GOOD, rota=rota.assign(capacity=[598, 1, 1]))
    assert not random & {
        *uneven["queue"]["rivals_saving_over"],
        uneven["best_rival"],
        uneven["advice"]["policy"],
    }


@pytest.mark.parametrize("labelled", ["all", "the reviewed"])
def test_reviewing_every_case_is_not_advised_on_the_figures_of_reviewing_some(model, labelled):
    is_reviewed = GOOD.posterior.max(axis=1) < 0.7
    cases = GOOD.cases if labelled == "all" else labelled_where(GOOD, is_reviewed)
    # With one answer a case, decide cannot beat the reviewers by asking several.
    reviews = reviews_of(GOOD, is_reviewed).sample(frac=1, random_state=0).drop_duplicates("case")
    advice = evaluate(model, GOOD, cases=cases, reviews=reviews)["advice"]
    assert advice["policy"] == "reviewers" and advice["action"].startswith(
        "Keep the reviews that are made now"
    )


def test_the_model_alone_is_advised_only_once_reviews_are_shown_not_to_pay(model):
    sure = make_world(3, answered=1, signal=2.5)
    assert evaluate(model, sure, fee=0.9)["advice"]["policy"] in ("model", "classifier_as_given")
    assert evaluate(model, sure, fee=0.3, cases=first(5, sure))["advice"]["policy"] is None


def test_reviewers_who_beat_both_commands_are_advised_unless_the_budget_bars_them(model):
    better = make_world(2, skill=dict.fromkeys(SKILL, (0.97,) * 3), answered=0.34)
    reviewed = better.cases[better.cases["case"].isin(better.reviews["case"])]
    advice = evaluate(model, better, cases=reviewed)["advice"]
    assert advice["policy"] == "reviewers" and advice["after"]["error"] < 0.05
    assert advice["action"].startswith("Let a reviewer decide every case")
    assert evaluate(model, better, cases=reviewed, budget=0.5)["advice"]["policy"] in ("route", "decide")


def test_a_model_that_spoils_the_classifier_is_not_advised():
    """In its log the classifier seemed to take every émeu for a dog and back, and it no longer does."""
    past, today = make_world(0, signal=2.5), make_world(2, answered=1, signal=2.5)
    past = with_posterior(past, past.posterior[:, [0, 2, 1]])
    model = l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities)
    evaluation = evaluate(model, today, target_error=0.9)
    assert evaluation["advice"]["policy"] == "classifier_as_given"
    assert evaluation["advice"]["after"] == evaluation["advice"]["before"]
    assert evaluation["promise"]["route"] is evaluation["promise"]["decide"] is None


def test_refuted_probabilities_are_not_advised_although_reviews_gain(model):
    overconfident = with_posterior(FULL, FULL.posterior**12)
    evaluation = evaluate(model, overconfident)
    assert evaluation["queue"]["policies"]["model"]["is_refuted"]
    assert evaluation["advice"]["policy"] not in ("model", "route", "decide")
    assert "helps" not in " ".join(evaluation["findings"])
    assert not any(policy["is_refuted"] for policy in evaluate(model)["queue"]["policies"].values())


def test_reviewers_who_have_become_useless_call_for_a_new_fit(model):
    harmed = evaluate(model, make_world(2, skill=dict.fromkeys(SKILL, (0.1,) * 3), answered=1))["advice"]
    assert harmed["policy"] == "model" and harmed["action"].startswith("Do not pick reviews by this model")


@pytest.mark.parametrize("cause", ["learnt from these cases", "share their groups", "trained on", "circular"])
def test_figures_that_flatter_give_no_promise_and_no_gain(model, cause, tmp_path):
    world, past = FULL, PAST
    if cause == "learnt from these cases":
        world = PAST
    elif cause == "circular":
        world = dataclasses.replace(FULL, cases=FULL.cases.assign(label=FULL.reviews["answer"][:600]))
    else:
        if cause == "trained on":
            past = make_world(0, signal=2.5)  # far more often right, though its probabilities are as today's
            past = with_posterior(past, past.posterior ** (1.1 / 2.5))
        else:  # in files of their own
            past, world = (
                dataclasses.replace(each, cases=each.cases.assign(group=range(600))) for each in (PAST, FULL)
            )
        model = l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities)
    evaluation = evaluate(model, world, target_error=0.9)
    advice = evaluation["advice"]
    assert advice["action"].startswith("Do not act on these figures") and cause in advice["action"]
    assert advice["policy"] is advice["after"] is evaluation["promise"]["route"] is None
    l2d_jax.write_report(evaluation, tmp_path)
    for text in summarise(evaluation), (tmp_path / "report.html").read_text():
        assert not re.search(r" helps| beats| saves|keeps an error|>after<", text)
