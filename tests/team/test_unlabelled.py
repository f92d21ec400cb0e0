"""Logs with few true labels or none."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import make_world

ACCURACY = {"a": 0.95, "b": 0.85, "c": 0.7, "d": 0.55}
LOG = make_world(3, skill={name: (value,) * 3 for name, value in ACCURACY.items()}, answered=1)
INPUT, IDS = {"probabilities": LOG.probabilities}, LOG.cases[["case"]]


def skill(model, name):
    rota = pd.DataFrame({"expert": [name], "capacity": 600})
    return l2d_jax.route(model, rota=rota, **INPUT)["p_expert"].mean()


@pytest.fixture(scope="module")
def model():
    return l2d_jax.fit(IDS, LOG.reviews, **INPUT)


def test_the_fit_recovers_each_reviewers_skill(model):
    assert {name: skill(model, name) for name in ACCURACY} == pytest.approx(ACCURACY, abs=0.05)


def test_decide_on_the_whole_log_gives_better_labels_than_a_vote(model):
    vote = LOG.reviews.groupby("case")["answer"].agg(lambda answers: answers.value_counts().idxmax())
    consensus = l2d_jax.decide(model, IDS, LOG.reviews, **INPUT)
    is_right = consensus["decision"] == LOG.cases["label"]
    assert is_right.mean() > (vote.to_numpy() == LOG.cases["label"]).mean()
    # With no label to show that these reviewers err apart, it allows for the errors that real ones share.
    assert is_right.mean() - 0.04 < consensus["p_decision"].mean() < is_right.mean()


def test_a_few_labels_are_kept_and_the_other_cases_count(tmp_path):
    cases = LOG.cases.assign(label=LOG.cases["label"].where(LOG.cases.index < 12))
    l2d_jax.save_model(l2d_jax.fit(cases, LOG.reviews, **INPUT), tmp_path)
    model = l2d_jax.load_model(tmp_path)
    assert [model.classes[label] for label in model.history.labels[:12]] == cases["label"][:12].tolist()
    assert model.history.is_inferred.sum() == 588
    assert {name: skill(model, name) for name in ACCURACY} == pytest.approx(ACCURACY, abs=0.05)


def test_features_alone_do_and_the_answers_name_the_classes():
    model = l2d_jax.fit(IDS, LOG.reviews, features=LOG.features)
    predictions = l2d_jax.route(model, features=LOG.features)["prediction"]
    best = LOG.probabilities.set_index("case").idxmax(axis=1).to_numpy()
    assert (predictions == best).mean() > 0.85


def test_new_reviewers_are_onboarded_without_labels(model):
    more = make_world(4, 150, {"a": (0.95,) * 3, "good": (0.95,) * 3, "poor": (0.45,) * 3}, answered=1)
    updated = l2d_jax.onboard(model, more.cases[["case"]], more.reviews, probabilities=more.probabilities)
    assert (skill(updated, "good"), skill(updated, "poor")) == pytest.approx((0.95, 0.45), abs=0.08)
    assert skill(updated, "b") == skill(model, "b")
    assert updated.teaching == pytest.approx(model.teaching * 600 / 750)


def test_check_ranks_reviewers_by_agreement():
    summary = l2d_jax.check(IDS, LOG.reviews, **INPUT)
    agreement = {row["expert"]: row["agreement"]["value"] for row in summary["reviewers"]}
    assert sorted(agreement, key=agreement.get) == ["d", "c", "b", "a"]
    assert (summary["labelled_cases"], summary["classifier_accuracy"], summary["warnings"]) == (0, None, [])


def test_evaluate_marks_its_figures_as_estimates_and_promises_nothing(model, tmp_path):
    today = make_world(5, skill={name: (value,) * 3 for name, value in ACCURACY.items()}, answered=1)
    estimated, measured = (
        l2d_jax.evaluate(model, cases, today.reviews, probabilities=today.probabilities, target_error=0.3)
        for cases in (today.cases[["case"]], today.cases)
    )
    assert estimated["estimated"] and not measured["estimated"]
    assert estimated["promise"]["route"] is None and measured["promise"]["route"]
    for name in "team", "model", "reviewers":
        assert estimated["accuracy"][name]["value"] == pytest.approx(
            measured["accuracy"][name]["value"], abs=0.03
        )
    l2d_jax.write_report(estimated, tmp_path)
    assert (
        "own estimate" in estimated["findings"][0]
        and "own estimate" in (tmp_path / "report.html").read_text()
    )


@pytest.mark.parametrize(
    ("reviews", "reason"),
    [
        (LOG.reviews.groupby("case").sample(1, random_state=0), "none of them has several answers"),
        (LOG.reviews.assign(answer=np.random.default_rng(0).permutation(LOG.reviews["answer"])), "of chance"),
    ],
)
def test_a_log_from_which_nothing_can_be_learnt_is_refused_with_the_reason(reviews, reason):
    with pytest.raises(l2d_jax.L2DError, match=reason):
        l2d_jax.fit(IDS, reviews, **INPUT)
    assert any(reason in warning for warning in l2d_jax.check(IDS, reviews, **INPUT)["warnings"])


def test_another_method_names_bayes():
    with pytest.raises(l2d_jax.L2DError, match="--method=bayes"):
        l2d_jax.fit(IDS, LOG.reviews, method="softmax", **INPUT)
