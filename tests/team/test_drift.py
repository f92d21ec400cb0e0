"""Reviews with times, on simulated reviewers of whom one collapses in the last sixth of the log."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import TODAY, make_world

SKILL = {"star": (0.97,) * 3, "b": (0.86,) * 3, "c": (0.84,) * 3}
STEADY = make_world(6, skill=SKILL, answered=1)
DAYS = pd.Series(pd.date_range("2025-01-01", periods=600).strftime("%Y-%m-%d"), STEADY.cases["case"])
TIMED = STEADY.reviews.assign(time=STEADY.reviews["case"].map(DAYS))
IS_LATE = TIMED["time"] >= DAYS.iloc[500]
_WEAK = make_world(6, skill=SKILL | {"star": (0.6,) * 3}, answered=1).reviews
COLLAPSED = TIMED.assign(answer=_WEAK["answer"].where(IS_LATE, TIMED["answer"]))
INPUT = {"probabilities": STEADY.probabilities}


def routed(model):
    return l2d_jax.route(model, probabilities=TODAY.probabilities)


def share_of_star(model):
    return (routed(model)["expert"].dropna() == "star").mean()


def test_a_reviewer_who_has_collapsed_loses_the_deferrals(warnings):
    assert share_of_star(l2d_jax.fit(STEADY.cases, COLLAPSED.drop(columns="time"), **INPUT)) > 0.8
    assert share_of_star(l2d_jax.fit(STEADY.cases, COLLAPSED, **INPUT)) < 0.1
    assert [warning[:31] for warning in warnings] == ["The reviewer 'star' has changed"]


@pytest.mark.parametrize("past", [COLLAPSED, COLLAPSED.drop(columns="time")], ids=["timed", "untimed"])
def test_onboarding_the_recent_answers_does_the_same(past, tmp_path):
    l2d_jax.save_model(l2d_jax.fit(STEADY.cases[:500], past[~IS_LATE], **INPUT), tmp_path)
    assert share_of_star(tmp_path) > 0.9
    assert share_of_star(l2d_jax.onboard(tmp_path, STEADY.cases, COLLAPSED[IS_LATE], **INPUT)) < 0.1


def test_times_cost_nothing_where_nobody_changes(warnings):
    timed, plain = (
        routed(l2d_jax.fit(STEADY.cases, reviews, **INPUT)) for reviews in (TIMED, STEADY.reviews)
    )
    assert TODAY.true_accuracy(timed, SKILL) > TODAY.true_accuracy(plain, SKILL) - 0.002
    assert not warnings


@pytest.mark.parametrize("columns", [["case", "label"], ["case"]])
def test_check_names_who_has_changed_and_when_with_labels_or_without(columns):
    [warning] = l2d_jax.check(STEADY.cases[columns], COLLAPSED, **INPUT)["warnings"]
    assert "'star' has changed" in warning and ("before 2026-05" in warning or "before 2026-04" in warning)
    assert l2d_jax.check(STEADY.cases[columns], TIMED, **INPUT)["warnings"] == []


def test_a_queue_that_grows_harder_for_everyone_is_no_change():
    """A reviewer is right more often where the classifier is, and the cases come easiest first."""
    p_label = STEADY.posterior[np.arange(600), np.searchsorted(["cat", "dog", "émeu"], STEADY.cases["label"])]
    hardness = STEADY.reviews["case"].map(pd.Series(1 - p_label, STEADY.cases["case"]))
    errs = np.random.default_rng(0).random(len(hardness)) < 0.6 * hardness
    other = STEADY.reviews["answer"].map({"cat": "dog", "dog": "émeu", "émeu": "cat"})
    reviews = STEADY.reviews.assign(answer=other.where(errs, STEADY.reviews["answer"]), time=hardness)
    assert l2d_jax.check(STEADY.cases, reviews, **INPUT)["warnings"] == []


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d %b %Y"])
def test_times_are_read_as_people_write_them(form):
    written = COLLAPSED.assign(time=pd.to_datetime(COLLAPSED["time"]).dt.strftime(form))
    found, expected = (l2d_jax.check(STEADY.cases, reviews)["warnings"] for reviews in (written, COLLAPSED))
    assert found == expected != []


@pytest.mark.parametrize(
    ("times", "cause"), [("01/02/2025", "day or the month first"), ("1/31/25", "year of four digits")]
)
def test_times_that_cannot_be_read_are_refused_or_passed_over_with_the_cause(times, cause):
    reviews = TIMED.assign(time=times)
    assert cause in l2d_jax.check(STEADY.cases, reviews)["warnings"][0]
    with pytest.raises(l2d_jax.L2DError, match=cause):
        l2d_jax.check(
            STEADY.cases, reviews.rename(columns={"time": "at"}), layout=l2d_jax.Layout(time_column="at")
        )


def test_how_long_a_review_took_is_not_taken_for_when_it_was_given():
    is_wrong = TIMED.merge(STEADY.cases).eval("answer != label").to_numpy()
    seconds = np.random.default_rng(0).lognormal(2 + 0.7 * is_wrong, 0.5)
    [warning] = l2d_jax.check(STEADY.cases, TIMED.assign(time=seconds))["warnings"]
    assert "how long each took" in warning
    numbered = COLLAPSED.assign(time=COLLAPSED["time"].rank()).sample(frac=1, random_state=0)
    assert "'star' has changed" in l2d_jax.check(STEADY.cases, numbered)["warnings"][0]


def test_evaluate_splits_and_slices_by_time():
    layout = l2d_jax.Layout(split_time=DAYS.iloc[500])
    model = l2d_jax.fit(STEADY.cases, COLLAPSED, layout=layout, **INPUT)
    evaluation = l2d_jax.evaluate(model, STEADY.cases, COLLAPSED, slices="time", layout=layout, **INPUT)
    assert len(model.history.ids) == 500 and evaluation["cases"] == 100 and evaluation["caveat"] is None
    assert evaluation["reviewers"][0]["accuracy"]["value"] < 0.7
    assert sum(period["cases"] for period in evaluation["slices"]["time"]["values"]) == 100
