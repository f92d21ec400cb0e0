import json

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import PAST, TODAY, make_world


def evaluate(model, cases=TODAY.cases, reviews=TODAY.reviews, probabilities=TODAY.probabilities, **options):
    return l2d_jax.evaluate(model, cases, reviews, probabilities=probabilities, **options)


@pytest.mark.parametrize("budget", [1, 0.2])
def test_the_figures_are_those_of_routing_among_the_reviewers_who_answered(model, budget):
    cases = TODAY.cases[TODAY.cases["case"].isin(TODAY.reviews["case"])]
    flags = {"budget": budget, "fee": 0.02}
    routes = l2d_jax.route(model, probabilities=TODAY.probabilities, available=TODAY.reviews, **flags)
    routes = routes.merge(cases).merge(TODAY.reviews, how="left")
    assert routes["answer"].notna().equals(routes["expert"].notna())
    right = TODAY.reviews.merge(cases).eval("right = answer == label")
    expected = {
        "team": (routes["answer"].fillna(routes["prediction"]) == routes["label"]).mean(),
        "model": (routes["prediction"] == routes["label"]).mean(),
        "reviewers": right.groupby("case")["right"].mean().mean(),
    }
    result = evaluate(model, budget=budget)
    assert {name: result["accuracy"][name]["value"] for name in expected} == pytest.approx(expected)
    assert {row["expert"]: row["load"] for row in result["reviewers"]} == dict(
        routes["expert"].value_counts()
    )
    assert result["findings"][0].startswith("Deferring helps") and "no review" in result["warnings"][0]


def test_intervals_count_whole_groups(model):
    def copies(table):
        return pd.concat(table.assign(group=table["case"], case=table["case"] + mark) for mark in "abcd")

    def width(result):
        return result["accuracy"]["model"]["high"] - result["accuracy"]["model"]["low"]

    others = copies(TODAY.reviews), copies(TODAY.probabilities).drop(columns="group")
    once = evaluate(model)
    accuracy = once["accuracy"]["model"]["value"]
    assert width(once) == pytest.approx(3.92 * np.sqrt(accuracy * (1 - accuracy) / once["cases"]), rel=0.1)
    assert width(evaluate(model, copies(TODAY.cases), *others)) == pytest.approx(width(once), rel=0.1)
    ungrouped = evaluate(model, copies(TODAY.cases).drop(columns="group"), *others)
    assert width(ungrouped) == pytest.approx(width(once) / 2, rel=0.1)


def test_slices_show_a_planted_gap(model, routes):
    cases = TODAY.cases.assign(
        site=np.where(routes["prediction"] == TODAY.cases["label"], "easy", "hard"), age=np.arange(600)
    )
    slices = evaluate(model, cases, slices=["site", "age"])["slices"]
    assert slices["site"]["gap"]["model"] == 1 and len(slices["age"]["values"]) == 5


@pytest.mark.parametrize(("skill", "said"), [(0.02, "never defers"), (0.95, "always defers")])
def test_it_says_when_the_model_defers_never_or_always(skill, said):
    past, today = (make_world(seed, skill={"a": (skill,) * 3}, answered=1) for seed in (0, 1))
    model = l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities)
    cases = today.cases[today.posterior.max(axis=1) < 0.55]
    evaluation = evaluate(model, cases, today.reviews, today.probabilities, fee=0)
    assert said in " ".join(evaluation["findings"])


def test_it_says_when_deferring_does_not_help(model):
    assert "does not help" in evaluate(model, fee=0.9)["findings"][0]


def test_it_warns_of_a_log_of_unsure_cases_and_of_cases_that_were_fitted(model):
    unsure = TODAY.cases["case"][TODAY.posterior.max(axis=1) < 0.6]
    assert "unsure" not in " ".join(evaluate(model)["warnings"])
    assert (
        "unsure" in evaluate(model, reviews=TODAY.reviews[TODAY.reviews["case"].isin(unsure)])["warnings"][0]
    )
    assert "too good" in evaluate(model, PAST.cases, PAST.reviews, PAST.probabilities)["warnings"][0]


def test_names_stay_text_in_the_report(model, tmp_path):
    name = "<script>$\\input{x}_&"
    result = evaluate(model, TODAY.cases.assign(site=name), TODAY.reviews.replace({"a": name}), slices="site")
    l2d_jax.write_report(result, tmp_path)
    assert json.loads((tmp_path / "evaluation.json").read_text()) == result
    page, latex = ((tmp_path / file).read_text() for file in ("report.html", "tables.tex"))
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "\\input{" not in latex and "input\\{x\\}\\_\\&" in latex


def test_a_users_own_file_is_never_replaced_by_a_report(model, tmp_path):
    (tmp_path / "evaluation.json").write_text("mine")
    with pytest.raises(l2d_jax.L2DError, match="did not write"):
        l2d_jax.write_report(evaluate(model), tmp_path)
    assert (tmp_path / "evaluation.json").read_text() == "mine"
